"""The quick ways for many rows, and for leaving out rows that the model can pass through."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._engines.fitted import Fitted
from bayeslin._posterior import bulk_intervals
from tests.dense_multilevel import table
from tests.oracles import slow


def errors_in_bulk(fit, new, prob=0.95):
    """Return the largest error, in sds, against predictions made a few rows at a time."""
    found = fit.predict(new, prob)
    at = np.r_[:300, found["mean_sd"].nlargest(20).index, found["mean_sd"].nsmallest(20).index]
    right = fit.predict(new.loc[at], prob)
    assert_allclose(found.loc[at, "mean"], right["mean"], rtol=1e-9, atol=1e-9)
    sds = right[["mean_sd"] * 4 + ["obs_sd"] * 3].to_numpy()
    assert (found.loc[at].isna() == right.isna()).all(axis=None)
    return np.nanmax(np.abs(found.loc[at] - right) / sds)


def rows_to_predict():
    """With rows far outside the data, new labels and missing values."""
    new = table(3000, seed=1, g=7)
    new.loc[::50, ["x", "z"]] *= 5
    new.loc[7, "x"] = np.nan
    return new


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning", "ignore::bayeslin.ExtrapolationWarning")
@pytest.mark.parametrize(
    ("formula", "prob", "tabled"),
    [
        ("y ~ s(x)", 0.95, True),
        ("y ~ x + (1 | g)", 0.5, True),
        ("y ~ x + (1 | g)", 0.999, False),
        ("y ~ x + (x | g)", 0.95, True),
        ("y ~ x + (x | g)", 0.9, False),
        slow("y ~ 0 + (x | g)", 0.95, True),
    ],
)
def test_many_rows_are_within_a_hundredth_of_an_sd(formula, prob, tabled, monkeypatch):
    monkeypatch.setattr(bulk_intervals, "_MAX_LOW_RANK", 800 * tabled)
    # Above rounding, or the few nodes were never used.
    assert 1e-6 < errors_in_bulk(bl.fit(formula, table(80)), rows_to_predict(), prob) < 0.01


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning", "ignore::bayeslin.ExtrapolationWarning")
@pytest.mark.slow
def test_many_rows_of_a_model_with_nine_hyperparameters():
    fit = bl.fit("y ~ f * x + s(z) + (f | g) + (1 | h)", table(80))
    assert errors_in_bulk(fit, rows_to_predict()) < 0.01


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning", "ignore::bayeslin.ExtrapolationWarning")
def test_a_rule_that_fails_its_test_is_not_used(monkeypatch):
    monkeypatch.setattr(bulk_intervals, "cubature", lambda *_: (np.array([50]), np.ones(1), 0))
    assert errors_in_bulk(bl.fit("y ~ x + (1 | g)", table(80)), rows_to_predict()) < 1e-6


@pytest.mark.filterwarnings("ignore::bayeslin.ExtrapolationWarning")
def test_a_smooth_that_may_be_straight_keeps_to_few_nodes():
    """Its mixtures' tails are too heavy for the quantiles' expansion."""
    rng, (a, b) = np.random.default_rng(0), np.random.default_rng(9).normal(size=(2, 20))
    g, (x, _, noise) = rng.permutation(400) % 20, rng.normal(size=(3, 400))
    y = np.sin(x) + a[g] + (1 + 0.3 * a[g] + 0.4 * b[g]) * x + noise
    fit, new = bl.fit("y ~ s(x)", {"x": x, "y": y}), pd.DataFrame({"x": rng.normal(size=3000)})
    assert 1e-6 < errors_in_bulk(fit, new) < 0.01


@pytest.mark.filterwarnings("ignore::bayeslin.ExtrapolationWarning")
@pytest.mark.parametrize(("n", "rows"), [(12, 3000), (40, 3000), (1000, 500), (1000, 3000)])
@pytest.mark.parametrize("prob", [0.5, 0.95, 0.999])
def test_plain_regression_is_within_a_ten_thousandth_of_an_sd(n, rows, prob):
    fit, new = bl.fit("y ~ x + z", table(n)), table(rows, seed=1)
    new.loc[:20, ["x", "z"]] *= 8
    found, exact = fit.predict(new, prob)[:100], fit.predict(new[:100], prob)
    assert (abs(found - exact) / exact[["mean_sd"] * 4 + ["obs_sd"] * 3].to_numpy() < 1e-4).all(
        axis=None
    )


def peak_and_result(work):
    tracemalloc.start()
    try:
        result = work()
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


def test_predictions_take_no_column_for_each_level():
    fit, new = bl.fit("y ~ x + (1 | g)", table(1500, g=400)), table(50_000, g=400)
    assert fit.method == "exact"
    assert peak_and_result(lambda: fit.predict(new))[0] < len(new) * 400 * 8 / 2


@pytest.mark.filterwarnings("ignore:`g` has one row")
@pytest.mark.parametrize("wide", [False, True])
def test_leave_one_out_needs_no_refit_where_the_model_can_pass_through_the_rows(wide, monkeypatch):
    data, half_normal = table(30, g=30), stats.halfnorm(scale=1.5)
    y, priors = data["y"].to_numpy(), {"prior": bl.Normal(0, 2), "sigma": bl.HalfNormal(1.5)}
    priors["intercept_prior"] = priors["prior"]
    sigmas = np.geomspace(1e-7, 20, 150)
    if wide:
        X, sds = np.random.default_rng(0).normal(size=(30, 80)), np.zeros(1)
        rows, masses = (X, y), half_normal.pdf(sigmas) * sigmas
        fit = bl.fit(*rows, **priors)
    else:
        X, sds, rows = data[["x"]].to_numpy(), sigmas, (data,)
        masses = np.outer(*[half_normal.pdf(sigmas) * sigmas] * 2).ravel()
        fit = bl.fit("y ~ x + (1 | g)", data, scale_prior=bl.HalfNormal(1.5), **priors)
    monkeypatch.setattr(Fitted, "solve", None)
    found, noise = fit.loo(*rows), np.add.outer(sigmas**2, sds**2).ravel()

    def evidence(kept):
        values, axes = np.linalg.eigh(4 * (1 + X[kept] @ X[kept].T))
        spread = np.sqrt(values.clip(0) + noise[:, None])
        return np.log(masses @ np.exp(stats.norm.logpdf(y[kept] @ axes, 0, spread).sum(axis=1)))

    expected = [evidence(np.arange(30)) - evidence(np.arange(30) != k) for k in range(30)]
    assert_allclose(found["elpd"], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::bayeslin.ExtrapolationWarning")
def test_a_mixtures_interval_holds_its_stated_mass():
    """Far out, a level's skew and kurtosis are small but its higher cumulants are not."""
    fit = bl.fit("y ~ x + (x | g)", table(80))
    posterior = fit._fitted.posterior
    far = fit._fitted.dataset.design.encode(table(80).assign(x=25.0))
    rows = fit._fitted.problem.coordinates.rows(far.x, far.groups)
    parts, found = posterior.marginal(rows), posterior.bands(rows, 0.99)
    below = stats.norm.cdf(found.upper[:, None], parts.means, parts.variances**0.5) @ parts.weights
    assert_allclose(below, 0.995, atol=2e-5)
