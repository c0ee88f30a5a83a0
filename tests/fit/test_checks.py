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
def test_quiet_with_a_learnt_scale(right, truth):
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
