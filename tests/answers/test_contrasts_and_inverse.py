"""Contrasts and inverse prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayeslin as bl
from tests.oracles import CLASSICAL


def line(noise=0.5, seed=0, n=12):
    x = np.linspace(0, 10, n)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + np.random.default_rng(seed).normal(0, noise, n)})


def test_a_classical_contrast_is_the_t_test():
    rng = np.random.default_rng(0)
    a, b = rng.normal(1, 1, 9), rng.normal(0, 1, 14)
    fit = bl.fit("y ~ arm", {"y": np.r_[a, b], "arm": ["a"] * 9 + ["b"] * 14}, **CLASSICAL)
    found = fit.contrast({"arm": ["a"]}, {"arm": ["b"]}, threshold=0.5)
    assert_allclose(found[["lower", "upper"]], stats.ttest_ind(a, b).confidence_interval(), 1e-10)
    expected = stats.ttest_ind(a - 0.5, b, alternative="less").pvalue
    assert_allclose(found["prob_greater"], expected, rtol=1e-10)


def test_a_contrast_averages_rows_offsets_and_new_labels():
    data = line(n=30).assign(g=np.arange(30) % 6, o=np.arange(30.0))
    fit = bl.fit("y ~ x + offset(o) + (1 | g)", data)
    new = pd.DataFrame({"x": [1, 2, 3, 4, 5], "o": [0, 1, 0, 5, 0], "g": [0, 7, 7, 7, 8]})
    draws = fit.sample_predictive(new, 20_000, seed=0, noise=False)
    differences = draws[:, :3].mean(axis=1) - draws[:, 3:].mean(axis=1)
    found = fit.contrast(new[:3], new[3:], groups=["g"])
    assert abs(found["mean"] - differences.mean()) < 4 * stats.sem(differences)
    assert abs((differences < found["lower"]).mean() - 0.025) < 4 * np.sqrt(0.025 / 20_000)
    assert_allclose(found["sd"], differences.std(), rtol=0.04)


@pytest.mark.parametrize(("rows", "reason"), [({"x": []}, "no rows"), ({"x": [np.nan]}, "missing")])
def test_a_contrast_needs_whole_rows(rows, reason):
    with pytest.raises(ValueError, match=reason):
        bl.fit("y ~ x", line()).contrast(rows, {"x": [1]})


def brute_force(data, readings, low, high):
    X = np.vander(data["x"], 2)
    coef, (squares,), *_ = np.linalg.lstsq(X, data["y"])
    df, x = len(X) - 2, np.linspace(low, high, 20_001)
    rows, m = np.vander(x, 2), len(readings)
    shared = (rows @ np.linalg.inv(X.T @ X) * rows).sum(axis=1)
    shape = squares / df * (np.eye(m) + shared[:, None, None])
    left = np.array(readings) - (rows @ coef)[:, None]
    quadratic = np.einsum("ki,kij,kj->k", left, np.linalg.inv(shape), left)
    density = np.linalg.det(shape) ** -0.5 * (1 + quadratic / df) ** (-(df + m) / 2)
    cdf = integrate.cumulative_simpson(density, x=x, initial=0)
    mean = integrate.simpson(x * density, x=x) / cdf[-1]
    sd = np.sqrt(integrate.simpson((x - mean) ** 2 * density, x=x) / cdf[-1])
    return np.array([mean, sd, *np.interp([0.025, 0.975], cdf / cdf[-1], x)])


@pytest.mark.parametrize("readings", [[0], [0, 1, -0.5]])
@pytest.mark.parametrize("noise", [0.5, 1e-5])
def test_inverse_prediction_equals_brute_force(readings, noise):
    data, readings = line(noise), 9.123 + noise * np.array(readings)
    expected = brute_force(
        data, readings, max(4.0615 - 40 * noise, 0), min(4.0615 + 40 * noise, 10)
    )
    found = bl.fit("y ~ x", data, **CLASSICAL).inverse_predict(readings, "x")
    assert_allclose(found, expected, rtol=0, atol=1e-4 * expected[1])


@pytest.mark.slow
def test_inverse_prediction_by_nuts():
    fit = bl.fit("y ~ x", line(n=40), method="nuts", seed=0, **CLASSICAL)
    expected = brute_force(line(n=40), [9, 10, 8], 0, 10)
    found = fit.inverse_predict([9, 10, 8], "x")
    assert_allclose(found, expected, atol=4 * expected[1] / np.sqrt(2000))


@pytest.mark.filterwarnings("ignore:The answer is outside")
@pytest.mark.slow
def test_inverse_prediction_covers():
    rng, covered = np.random.default_rng(0), []
    for seed in range(200):
        x = rng.uniform(0, 10)
        fit = bl.fit("y ~ x", line(seed=seed), **CLASSICAL)
        found = fit.inverse_predict(rng.normal(1 + 2 * x, 0.5, 2), "x", prob=0.8)
        covered.append(found["lower"] < x < found["upper"])
    assert abs(np.mean(covered) - 0.8) < 3 * np.sqrt(0.16 / 200)


@pytest.mark.parametrize(
    ("formula", "reading", "message"),
    [
        ("y ~ x", 21, "presses"),
        ("I(y - 2 * x) ~ x", 1, "flat"),
        ("I((y - 11)**2) ~ poly(x, 2)", 30, "monotone"),
    ],
)
def test_inverse_prediction_warns(formula, reading, message):
    with pytest.warns(bl.BayeslinWarning, match=message):
        bl.fit(formula, line()).inverse_predict(reading, "x", (0, 10))


@pytest.mark.parametrize("reading", [-30, 1.2, 21, 60])
@pytest.mark.filterwarnings("ignore:The answer is outside the training range")
def test_default_bounds_do_not_shape_the_answer(reading):
    fit = bl.fit("y ~ x", line())
    wide = fit.inverse_predict(reading, "x", (-100, 100))
    assert_allclose(fit.inverse_predict(reading, "x"), wide, atol=0.01 * wide["sd"])


def test_default_bounds_stop_where_the_model_does():
    x = np.geomspace(1, 100, 12)
    fit = bl.fit("y ~ log(x)", {"x": x, "y": np.log(x)}, prior=bl.Flat(), sigma=0.01)
    with pytest.warns(bl.ExtrapolationWarning, match="outside the training range"):
        assert_allclose(fit.inverse_predict(-3, "x")["mean"], np.exp(-3), rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "reading"), [("I(y - 2 * x) ~ x", 1), ("y ~ I(1 / (x + 1))", 40)]
)
def test_a_reading_that_confines_nothing_needs_bounds(formula, reading):
    with pytest.raises(ValueError, match="bounds="):
        bl.fit(formula, line()).inverse_predict(reading, "x")


def test_inverse_prediction_with_known_noise_and_other_predictors():
    data = line().assign(u=1e-6, batch=list("ab") * 6).eval("y = 2 * x + (batch == 'b')")
    fit = bl.fit("y ~ x + batch", data, sigma="u", prior=bl.Flat())
    found = fit.inverse_predict([8.9, 9.1], "x", at={"batch": "b"}, sigma=0.2)
    assert_allclose(found[["mean", "sd"]], [4, 0.1 / np.sqrt(2)], rtol=1e-5)
    with pytest.raises(ValueError, match="depends on batch"):
        fit.inverse_predict(9, "x", sigma=0.2)
    with pytest.raises(ValueError, match="`sigma=`"):
        fit.inverse_predict(9, "x", at={"batch": "b"})


def test_inverse_prediction_of_a_date():
    data = line(0.01, n=11).assign(x=pd.date_range("2024-01-01", periods=11))
    found = bl.fit("y ~ x", data).inverse_predict(9, "x", bounds=("2023-12-01", "2024-02-01"))
    assert abs(found["mean"] - pd.Timestamp("2024-01-05")) < 3 * found["sd"] < pd.Timedelta("1h")
