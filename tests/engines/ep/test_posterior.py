"""The collapsed method's posterior against sums over a grid of the exact density."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

import bayeslin as bl
from bayeslin._engines.ep import integral


def assert_matches(fit, grid, log_density):
    """To the manual's tolerance: 0.15 sd in a mean, 10% in an sd and 0.25 sd at an end."""
    volume = np.prod([axis[1] - axis[0] for axis in grid.values()])
    assert fit.log_evidence == pytest.approx(logsumexp(log_density) + np.log(volume), abs=0.15)
    mass, summary = np.exp(log_density - logsumexp(log_density)), fit.summary()
    for k, (name, axis) in enumerate(grid.items()):
        own = np.moveaxis(mass, k, 0).reshape(len(axis), -1).sum(axis=1)
        mean = own @ axis
        sd = np.sqrt(own @ (axis - mean) ** 2)
        ends = np.interp([0.025, 0.975], own.cumsum() - own / 2, axis)
        errors = (summary.loc[name, ["mean", "sd", "lower", "upper"]] - [mean, sd, *ends]) / sd
        assert (errors.abs() < [0.15, 0.1, 0.25, 0.25]).all(), errors


def mesh(grid):
    return [each[..., None] for each in np.meshgrid(*grid.values(), indexing="ij", sparse=True)]


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


@pytest.mark.parametrize("copies", [1, 200])
def test_separation(copies):
    """With many copies, the draws are checked on a sample of the rows."""
    x = np.linspace(-1, 1.5, 12)
    data = pd.DataFrame({"x": x, "y": x > 0.1})
    priors = {"prior": bl.Normal(0, 20), "intercept_prior": bl.Normal(0, 5)}
    fit = bl.fit("y ~ x", pd.concat([data] * copies), likelihood="binomial", **priors)
    grid = {"Intercept": midpoints(-40, 20, 300), "x": midpoints(0, 170, 300)}
    a, b = mesh(grid)
    total = copies * log_expit((2 * data["y"].to_numpy() - 1) * (a + b * x)).sum(axis=-1)
    total += (stats.norm.logpdf(a, 0, 5) + stats.norm.logpdf(b, 0, 20))[..., 0]
    assert_matches(fit, grid, total)


def pairs(count, sd):
    rng = np.random.default_rng(1)
    y = rng.random((count, 2)) < expit(rng.normal(-1, sd, (count, 1)))
    return pd.DataFrame({"y": y.ravel(), "g": np.arange(2 * count) // 2})


def test_binary_pairs_with_a_large_sd():
    data = pairs(300, 3)
    priors = {"intercept_prior": bl.Normal(0, 5), "scale_prior": bl.HalfNormal(5)}
    fit = bl.fit("y ~ 1 + (1 | g)", data, likelihood="binomial", method="collapsed", **priors)
    grid = {"Intercept": midpoints(-3.5, 1, 60), "sd(1|g)": midpoints(1, 8, 70)}
    (a, sd), z = mesh(grid), midpoints(-7, 7, 200)
    p, weights = expit(a + sd * z), stats.norm.pdf(z) * (z[1] - z[0])
    counts = np.bincount(data.groupby("g")["y"].sum())
    total = sum(n * np.log(p**k * (1 - p) ** (2 - k) @ weights) for k, n in enumerate(counts))
    total += (stats.norm.logpdf(a, 0, 5) + stats.halfnorm.logpdf(sd, 0, 5))[..., 0]
    assert_matches(fit, grid, total)


def test_thresholds():
    counts = np.array([9, 1, 4])
    data = pd.DataFrame({"y": np.repeat([1, 2, 3], counts)})
    fit = bl.fit("y ~ 1", data, likelihood="ordinal", intercept_prior=bl.Normal(1, 2))
    grid = {"threshold[1|2]": midpoints(-4, 5, 300), "threshold[2|3]": midpoints(-4, 6, 333)}
    a, b = (each[..., 0] for each in mesh(grid))
    middle = np.log(np.maximum(expit(b) - expit(a), 1e-300))
    total = counts[0] * log_expit(a) + counts[1] * middle + counts[2] * log_expit(-b)
    assert_matches(
        fit, grid, total + np.log(2) + stats.norm.logpdf(a, 1, 2) + stats.norm.logpdf(b, 1, 2)
    )


def test_extra_zeros_which_are_not_log_concave():
    y = np.repeat([0, 1, 2, 3, 5], [22, 3, 4, 2, 1])
    fit = bl.fit(
        "y ~ 1", {"y": y}, likelihood="zero_inflated_poisson", intercept_prior=bl.Normal(0, 2)
    )
    grid = {"Intercept": midpoints(-2, 2.5, 200), "zero_prob": midpoints(0, 1, 200)}
    a, zero = mesh(grid)
    total = np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(a))).sum(axis=-1)
    assert_matches(fit, grid, total + stats.norm.logpdf(a, 0, 2)[..., 0])


def test_groups_of_zeros_which_may_be_extra_or_not():
    rng = np.random.default_rng(60)
    y = rng.poisson(np.exp(rng.normal(2, 2, (60, 1))) + np.zeros(3)) * (rng.random((60, 3)) > 0.5)
    data = {"y": y.ravel(), "g": np.arange(180) // 3}
    priors = {"intercept_prior": bl.Normal(0, 5), "scale_prior": bl.HalfNormal(3)}
    priors["likelihood_prior"] = {"zero_prob": 0.5}
    fit = bl.fit("y ~ 1 + (1 | g)", data, likelihood="zero_inflated_poisson", **priors)
    grid = {"Intercept": midpoints(-1, 4, 50), "sd(1|g)": midpoints(1, 4.5, 50)}
    (a, sd), eta = mesh(grid), midpoints(-20, 10, 2500)
    rows = 0.5 * (y[..., None] == 0) + 0.5 * stats.poisson.pmf(y[..., None], np.exp(eta))
    total = np.log(stats.norm.pdf(eta, a, sd) @ rows.prod(axis=1).T * (eta[1] - eta[0])).sum(
        axis=-1
    )
    total += (stats.norm.logpdf(a, 0, 5) + stats.halfnorm.logpdf(sd, 0, 3))[..., 0]
    assert_matches(fit, grid, total)


def test_a_detection_limit_in_large_units():
    y = np.maximum(np.random.default_rng(0).normal(5e4, 2e3, 15), 5e4)
    priors = {"intercept_prior": bl.Normal(5e4, 1e4), "sigma": bl.HalfNormal(4e3)}
    fit = bl.fit("censored(y, low=50000) ~ 1", {"y": y}, **priors)
    grid = {"Intercept": midpoints(3.8e4, 5.5e4, 300), "sigma": midpoints(0, 1.3e4, 300)}
    a, sigma = mesh(grid)
    terms = np.where(y > 5e4, stats.norm.logpdf(y, a, sigma), stats.norm.logcdf(y, a, sigma))
    prior = stats.norm.logpdf(a, 5e4, 1e4) + stats.halfnorm.logpdf(sigma, 0, 4e3)
    assert_matches(fit, grid, terms.sum(axis=-1) + prior[..., 0])


def test_effects_shrink_with_their_sd():
    """With next to no information, effect / sd is standard Normal however small the sd is."""
    data = pd.DataFrame({"y": np.arange(400) % 2, "g": np.arange(400) // 2})
    draws = bl.fit("y ~ 1 + (1 | g)", data, likelihood="binomial").draws()
    smallest = draws.nsmallest(100, "sd(1|g)")
    scores = smallest.filter(like="1|g[").div(smallest["sd(1|g)"], axis=0)
    assert scores.to_numpy().std() == pytest.approx(1, abs=0.03)


def test_the_default_priors_ignore_units_and_origins():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=30), "t": rng.uniform(1, 2, 30), "y": rng.poisson(1, 30)}
    )
    moved = data.assign(x=1e9 + 1e3 * data["x"], t=3600 * data["t"])
    a, b = (bl.fit("y ~ x + offset(log(t))", each, likelihood="poisson") for each in (data, moved))
    assert b.coef["x"] * 1e3 == pytest.approx(a.coef["x"], rel=1e-4)
    assert b.log_evidence == pytest.approx(a.log_evidence, abs=1e-4)


def test_a_large_estimated_error_is_reported():
    """Thousands of pairs determine an sd of 8 more closely than the correction can."""
    with pytest.warns(bl.ConvergenceWarning, match="estimated error"):
        fit = bl.fit("y ~ 1 + (1 | g)", pairs(1500, 8), likelihood="binomial", method="collapsed")
    assert fit.diagnostics["error"] > 0.12


@pytest.mark.slow
def test_auto_goes_on_to_nuts_and_says_so(monkeypatch):
    monkeypatch.setattr("bayeslin._engines.ep.posterior.MAX_ERROR", 0)
    with pytest.warns(bl.ConvergenceWarning, match="Going on to NUTS"):
        fit = bl.fit("y ~ 1 + (1 | g)", pairs(40, 1), likelihood="binomial", seed=0)
    assert fit.method == "nuts"


def test_a_detection_limit_at_a_far_origin():
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    near, far = (
        bl.fit("censored(y, high=top) ~ x", {"x": x, "y": at + x + noise, "top": 0 * x + at + 1})
        for at in (0, 1e9)
    )
    shifted = far.summary()["mean"] - [1e9, 0, 0]
    assert ((shifted - near.summary()["mean"]).abs() < 0.05 * near.summary()["sd"]).all()


def test_reweighting_agrees_with_correcting_every_point(monkeypatch):
    rng, g = np.random.default_rng(3), np.arange(200) // 8
    x = rng.normal(size=200)
    y = rng.random(200) < expit(rng.normal(size=25)[g] + x * rng.normal(1, 0.5, 25)[g])
    model = "y ~ x + (x | g)", {"x": x, "y": y, "g": g}
    original, taken = integral._reweighted, []
    monkeypatch.setattr(integral, "_reweighted", lambda *a: taken.append(original(*a)) or taken[0])
    quick = bl.fit(*model, likelihood="binomial", method="collapsed")
    assert taken[0] is not None
    monkeypatch.setattr(integral, "_reweighted", lambda *a: None)
    full = bl.fit(*model, likelihood="binomial", method="collapsed")
    errors = (quick.summary() - full.summary()).div(full.summary()["sd"], axis=0)
    assert errors[["mean", "sd"]].abs().max(axis=None) < 0.1
    assert quick.log_evidence == pytest.approx(full.log_evidence, abs=0.1)
