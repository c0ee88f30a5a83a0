"""Fits with a noise formula against the dense covariance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._posterior.leave_out_series import Neighbours
from tests.dense_noise import WIDTH, Joint, table

NORMAL = {"prior": bl.Normal(0, WIDTH), "intercept_prior": bl.Normal(0, WIDTH), "weights": "w"}
FLAT = {"sigma": bl.Flat(), "noise_prior": bl.Flat(), "method": "map"}
MODELS = [
    ("x", "g"),
    ("x + (1 | id)", "g + x"),
    ("x + (1 | id) + (1 | phase)", "g"),
    ("x", "ar(t, by=id)"),
    ("x", "ar(t, p=3, by=id)"),
    ("x + (1 | id)", "g + ar(t, p=2, by=id)"),
    ("x + (1 | id) + (1 | phase)", "x + ar(t, p=2, by=id)"),
]


def mode(right, noise, rows):
    scales = {"scale_prior": bl.Flat()} if "|" in right else {}
    fit = bl.fit(f"y ~ {right}", rows, noise=f"~ {noise}", **NORMAL, **FLAT, **scales)
    return fit, fit.summary()["mean"].iloc[len(fit.coef) :]


def left_out_at_the_mode(fit, table):
    """Return each row's mean and log density given the others, at fixed hyperparameters."""
    rows = fit._fitted.dataset.rows(table)
    fitted = fit._fitted.with_rows(rows)
    found = Neighbours(fitted.problem, rows).leave_out(fitted.posterior)
    return found.mean + fitted.problem.coordinates.level, found.log_density


@pytest.mark.parametrize(("right", "noise"), MODELS)
def test_the_mode_and_leave_one_out(right, noise):
    fit, values = mode(right, noise, rows := table())
    top = Joint(rows, values)
    for step in np.vstack([np.eye(len(values)), -np.eye(len(values))]):
        assert Joint(rows, values + 1e-4 * step).log_density() < top.log_density() + 1e-11
    assert_allclose(left_out_at_the_mode(fit, rows), top.left_out(), atol=1e-7)


@pytest.mark.parametrize("p", [1, 2])
def test_a_series_with_every_other_time_lost(p):
    rows = table(1, series=1, length=200, lost=0).query("t % 2 == 0 or t > 180")
    fit, values = mode("x", f"ar(t, p={p}, by=id, step=1)", rows)
    assert_allclose(left_out_at_the_mode(fit, rows), Joint(rows, values).left_out(), atol=1e-7)


@pytest.mark.parametrize(("noise", "p"), [("", 2), ("g + ", 3), ("", 5)])
def test_series_with_no_weekends(noise, p):
    rows = table(1, series=7, length=30, lost=0.03).query("t % 7 < 5")
    fit, values = mode("x", f"{noise}ar(t, p={p}, by=id)", rows)
    top = Joint(rows, values)
    for step in np.vstack([np.eye(len(values)), -np.eye(len(values))]):
        assert Joint(rows, values + 1e-4 * step).log_density() < top.log_density() + 1e-11
    assert_allclose(left_out_at_the_mode(fit, rows), top.left_out(), atol=1e-7)


def test_uneven_times_take_the_correlation_to_the_power_of_the_gap():
    rows = table(2, lost=0.1)
    rows["t"] = rows.t + np.random.default_rng(0).uniform(0, 0.8, len(rows))
    fit, values = mode("x", "ar(t, by=id, step=1)", rows)
    top = Joint(rows, values)
    for step in ([0, 1e-4], [0, -1e-4]):
        assert Joint(rows, values + step).log_density() < top.log_density()
    assert_allclose(left_out_at_the_mode(fit, rows), top.left_out(), atol=1e-7)


@pytest.fixture(scope="module")
def gridded():
    """A fit with two partial autocorrelations to learn, and the dense models on a grid of them."""
    rows = table(3, series=3, lost=0).query("t != 5").reset_index(drop=True)
    fit = bl.fit("y ~ x", rows, noise="~ ar(t, p=2, by=id)", sigma=2.5, seed=0, **NORMAL)
    new = pd.DataFrame(
        {"id": [0, 0, 1, 3, 9], "t": [14, 17, 15, 12, 2], "x": 0.5, "g": "a", "w": 2.0}
    )
    line = np.linspace(-0.96, 0.96, 25)
    grid = [{"sigma": 2.5, "ar[1]": a * (1 - b), "ar[2]": b} for a in line for b in line]
    logs = np.array([Joint(rows, values).log_density() for values in grid])
    grid = [values for values, log in zip(grid, logs, strict=True) if log > logs.max() - 12]
    logs = logs[logs > logs.max() - 12]
    both = pd.concat([rows, new.assign(y=0.0, phase=0)])
    return fit, rows, new, pd.DataFrame(grid), logs, [Joint(both, values) for values in grid]


def test_the_posterior_and_the_evidence(gridded):
    fit, rows, _, grid, logs, _ = gridded
    mass = np.exp(logs) / np.exp(logs).sum()
    mean = mass @ grid[["ar[1]", "ar[2]"]]
    sd = np.sqrt(mass @ (grid[mean.index] - mean) ** 2)
    found = fit.summary().loc[mean.index]
    assert (np.abs(found["mean"] - mean) < 4 * found["mcse_mean"]).all()
    assert (np.abs(found["sd"] - sd) < 4 * found["mcse_sd"]).all()
    assert_allclose(fit.log_evidence, np.log(np.exp(logs).sum() * 0.08**2 / 4), atol=0.02)
    each = np.array([Joint(rows, values).left_out()[1] for _, values in grid.iterrows()])
    ratio = mass @ np.exp(-each)
    error = np.sqrt((mass @ np.exp(-2 * each) / ratio**2 - 1) / 400)  # of as many nodes
    assert (np.abs(fit.loo(rows)["elpd"] + np.log(ratio)) < 3 * error).all()


def test_forecasts_are_conditional_on_the_series(gridded):
    fit, rows, new, _, logs, joints = gridded
    mass = np.exp(logs) / np.exp(logs).sum()
    means, covs = map(np.array, zip(*(each.given_first(len(rows)) for each in joints), strict=True))
    mean = mass @ means
    cov = np.tensordot(mass, covs, 1) + (means - mean).T * mass @ (means - mean)
    found, sd = fit.predict(new), np.sqrt(cov.diagonal())
    assert_allclose((found["obs_mean"] - mean) / sd, 0, atol=0.01)
    assert_allclose(found["obs_sd"], sd, rtol=0.01)
    draws = fit.sample_predictive(new, 20_000, seed=0)
    assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=4 / 20_000**0.5)
    assert_allclose((np.cov(draws.T) - cov) / np.outer(sd, sd), 0, atol=4 * (2 / 20_000) ** 0.5)
    sds = np.sqrt(np.diagonal(covs, axis1=1, axis2=2))
    density = np.log(mass @ stats.norm.pdf(1.0, means, sds)).mean()
    assert_allclose(fit.score(new.assign(y=1.0))["log_density"], density, atol=0.01)


def test_forecasts_with_groups_and_unequal_noise():
    rows = table(4, lost=0)
    fit, values = mode("x + (1 | id)", "g + ar(t, p=2, by=id)", rows)
    new = rows.query("t == 13").assign(t=15, g="b", y=0.0)
    expected = Joint(pd.concat([rows, new]), values).given_first(len(rows))[0]
    assert_allclose(fit.predict(new)["obs_mean"], expected, atol=1e-7)


def test_rows_within_a_series_get_the_marginal_interval(gridded):
    fit, _, new, *_ = gridded
    found = fit.predict(new.assign(t=[-3, 5, 13, -1, 0]))
    assert_allclose(found["obs_mean"], found["mean"])
    assert_allclose(found["obs_sd"] ** 2, found["mean_sd"] ** 2 + 2.5**2 / 2)


def test_arviz_gets_each_row_given_the_others(gridded):
    fit, rows, *_ = gridded
    tree = fit.to_arviz(rows, seed=0)
    *coef, first, second = np.dstack(list(tree.posterior.data_vars.values()))[0, 0]
    precision = np.linalg.inv(Joint(rows, {"sigma": 2.5, "ar[1]": first, "ar[2]": second}).noise)
    residuals = precision @ (rows.y - coef[0] - coef[1] * rows.x) / precision.diagonal()
    expected = stats.norm.logpdf(residuals, 0, precision.diagonal() ** -0.5)
    assert_allclose(tree.log_likelihood["y"].values[0, 0], expected, atol=1e-8)
