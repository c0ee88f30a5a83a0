"""`compare` across transformations of the response, against Jacobians worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.uniform(0, 9, 60), "n": rng.uniform(1, 2, 60), "g": [*"abc"] * 20})
DATA = DATA.assign(y=np.exp(DATA["x"] - 6 + rng.normal(0, 2, 60)), c=[1, 2] * 30)
Y, OWN = DATA["y"], {"cube_root": np.cbrt}


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    ("left", "derivative"),
    [
        ("log(y)", 1 / Y),
        ("log10(y / n)", 1 / Y / np.log(10)),
        ("log(y + 1)", 1 / (1 + Y)),
        ("I(-y ** -0.2)", 0.2 * Y**-1.2),
        ("cube_root(y)", Y ** (-2 / 3) / 3),
    ],
)
def test_the_jacobian_is_added(left, derivative, by):
    functions = OWN if "cube" in left else None
    fits = {"y": bl.fit("y ~ x", DATA, counts="c")}
    fits[left] = fit = bl.fit(f"{left} ~ x", DATA, counts="c", functions=functions)
    found, shift = bl.compare(fits, DATA, by=by).loc[left], DATA["c"] @ np.log(derivative)
    alone = bl.compare({left: fit}, DATA, by=by).loc[left]
    columns = ["elpd", "log_evidence"]
    assert_allclose(found[columns], alone[columns] + shift, atol=1e-4)
    assert found[["rmse", "loo_rmse"]].isna().all()


def test_a_change_of_units_changes_nothing():
    found = bl.compare({k: bl.fit(f"{k} ~ x", DATA) for k in ("y", "scale(y)", "I(-y / 9)")}, DATA)
    assert_allclose(found["elpd_diff"], 0, atol=1e-4)
    assert np.ptp(found["log_evidence"]) < 1e-4


@pytest.mark.parametrize(
    ("left", "message"),
    [
        ("abs(y - 1)", "not monotone"),
        ("floor(y + 0.5)", "derivative"),
        ("sqrt(y)", "derivative at y = 0"),
        ("n", "no column in common"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
def test_a_left_side_with_no_density_is_refused(left, message):
    data = DATA.assign(y=Y.mask(Y.index == 7, 0))
    with pytest.raises(ValueError, match=message):
        bl.compare({k: bl.fit(f"{k} ~ x", data) for k in ("y", left)}, data)
