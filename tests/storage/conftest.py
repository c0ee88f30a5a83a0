import shutil

import pytest

import bayeslin as bl
from tests.storage.editing import VERSION1


@pytest.fixture
def reloaded(tmp_path):
    def reload(fit, **arguments):
        fit.save(tmp_path / "fit.nc")
        return bl.load(tmp_path / "fit.nc", **arguments)

    return reload


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copyfile(VERSION1 / f"{name}.nc", tmp_path / "my fit.nc")
