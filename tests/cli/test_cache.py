import os

import pytest

from bayeslin.cli._cache import private_folder

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")


@pytest.fixture
def base(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path.resolve() / "cache"


def test_the_folder_is_made_private(base):
    assert private_folder() == base / "bayeslin"
    assert (base / "bayeslin").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("opened", ["bayeslin", "."])
def test_a_folder_that_others_could_change_is_not_used(base, opened):
    assert private_folder()
    (base / opened).chmod(0o777)
    assert private_folder() is None


def test_a_link_or_a_file_in_its_place_is_not_used(base, tmp_path):
    base.mkdir(mode=0o700)
    (base / "bayeslin").symlink_to(tmp_path)
    assert private_folder() is None
    (base / "bayeslin").unlink()
    (base / "bayeslin").touch()
    assert private_folder() is None
