"""No call changes what belongs to the whole process."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import bayeslin as bl

FIRST_USES = """
import warnings
import matplotlib.pyplot, numpy as np, pandas, scipy.stats, xarray
before = list(warnings.filters), np.geterr()
import bayeslin as bl
data = bl.datasets.sine()
fit = bl.fit("y ~ x", data, method="nuts", seed=0)
fit.check(data), fit.save("fit.nc"), bl.load("fit.nc").to_arviz(data)
added = [each for each in warnings.filters if each not in before[0]]
assert not [each for each in added if each[0] == "ignore"], added
import jax
assert np.geterr() == before[1] and not jax.config.jax_enable_x64
"""


def test_only_the_command_line_swaps_the_filters():
    """A race shows only by luck, so its one cause is looked for in the source."""
    root = Path(bl.__file__).parent
    for path in root.rglob("*.py"):
        names = {getattr(node, "attr", None) for node in ast.walk(ast.parse(path.read_bytes()))}
        assert "catch_warnings" not in names or root / "cli" in path.parents, path


@pytest.mark.slow
def test_first_uses_import_no_filter_that_hides_warnings(tmp_path):
    run = subprocess.run([sys.executable, "-c", FIRST_USES], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
