import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayeslin as bl


def simulated(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x, g = np.sort(rng.uniform(0, 4, n)), np.sort(rng.integers(5, size=n))
    return pd.DataFrame({"x": x, "g": g, "u": rng.uniform(0.2, 3, n), "e": rng.normal(size=n)})


def failures(formula, data, **options):
    table = bl.fit(formula, data, **options).check(data)
    return set(table.index[~table["ok"]])


@pytest.mark.parametrize("n", [8, 40, 1000])
@pytest.mark.parametrize(
    ("formula", "truth", "options"),
    [
        ("y ~ x", "1 + 2 * x + e", {}),
        ("y ~ 1", "e", {}),
        ("y ~ x", "x + u * e", {"sigma": "u"}),
        ("y ~ poly(x, 2) + u", "x**2 + e", {"prior": bl.Flat(), "sigma": bl.Jeffreys()}),
    ],
)
def test_quiet_when_the_model_is_right(formula, truth, options, n):
    data = [simulated(n, seed).eval(f"y = {truth}") for seed in range(30)]
    assert sum(bool(failures(formula, each, **options)) for each in data) <= 1


@pytest.mark.parametrize(("right", "truth"), [("s(x)", "3 * sin(2 * x)"), ("(1 | g)", "g")])
def test_quiet_with_a_variance_component(right, truth):
    for seed in range(4):
        assert not failures(f"y ~ {right}", simulated(100, seed).eval(f"y = {truth} + e"))


@pytest.mark.parametrize(
    ("check", "y", "options"),
    [
        ("coverage", lambda d: d.x + d.e, {"sigma": 0.5}),
        ("outliers", lambda d: d.x + d.e + 8 * (d.index == 7), {}),
        ("shape", lambda d: d.x**2 + d.e, {}),
        ("constant noise", lambda d: d.x * (3 + d.e), {}),
        ("independence", lambda d: d.x + lfilter([1], [1, -0.6], d.e), {}),
        ("prior", lambda d: 50 * d.x + d.e, {"prior": bl.Normal(0, 1)}),
        ("prior", lambda d: 50 * d.x + d.e, {"prior": bl.Normal(0, 0.001)}),
        ("prior", lambda d: d.x + 30 * d.e, {"sigma": bl.HalfNormal(0.5)}),
    ],
)
def test_each_fault_is_named(check, y, options):
    assert check in failures("y ~ x", simulated().assign(y=y), **options)


def test_a_row_that_decides_the_slope():
    data = simulated().eval("y = x + e")
    data.loc[7, ["x", "y"]] = 400
    table = bl.fit("y ~ x", data).check(data)
    assert "row 7" in table.loc["leverage", "finding"]


@pytest.mark.filterwarnings("ignore:.*far from its other values")
@pytest.mark.parametrize(("column", "code"), [("y", -200), ("y", 999), ("y", -9), ("x", -99)])
def test_a_missing_value_code_is_named(column, code):
    data = simulated().eval("y = 40 + 8 * x + 5 * e")
    data.loc[::5, column] = code
    ok, finding = bl.fit("y ~ x", data).check(data).loc["outliers"]
    assert not ok
    assert f"`{column}` is exactly {code} in 40 rows" in finding
    assert "missing_marks" in finding


def test_doses_and_ratings_are_no_codes():
    data = simulated().assign(dose=lambda d: 10**d.g, side=lambda d: d.g - 2)
    assert "outliers" not in failures("y ~ dose + side", data.assign(y=(3 + data.e).round()))


@pytest.mark.parametrize(
    ("left", "y", "offered"),
    [
        ("y", lambda d: np.exp(d.x / 2 + d.e / 4), True),
        ("y", lambda d: -np.exp(d.x / 2 + d.e / 4), False),
        ("y", lambda d: 1.0 * (d.x + d.e > 3.5), False),
        ("y", lambda d: 20 + 3 * d.x + (4 - d.x) * d.e, False),
        ("y", lambda d: 100 + d.x + d.x * d.e, False),
        ("log(y)", lambda d: np.exp(np.exp(d.x / 2 + d.e / 4)), False),
        ("log_y", lambda d: np.exp(d.x / 2 + d.e / 4), False),
    ],
)
def test_a_log_is_offered_only_where_it_would_help(left, y, offered):
    data = simulated(500).assign(y=y, log_y=y)
    ok, finding = (
        bl.fit(f"{left} ~ x", data, likelihood="gaussian").check(data).loc["constant noise"]
    )
    assert not ok
    assert ("log response" in finding or '"log(y) ~' in finding) == offered
