"""The NumPyro model of each likelihood, against the NumPy density that the fast methods use."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers, infer
from scipy import stats

import bayeslin as bl
from bayeslin._jax import float64
from tests.models.test_formula import KEY, traced
from tests.models.test_formula_density import random_points
from tests.oracles import case_id, slow


def table(n=40):
    rng = np.random.default_rng(0)
    x, g = rng.normal(100, 2, n), np.arange(n) % 5
    mean = np.exp(1 + 0.2 * (x - 100) + 0.3 * rng.normal(size=5)[g])
    columns = {"x": x, "g": g, "k": rng.integers(1, 4, n), "e": rng.uniform(1, 2, n)}
    columns |= {"count": rng.poisson(mean) * (rng.random(n) > 0.2), "time": rng.gamma(3, mean / 3)}
    columns |= {"yes": rng.integers(2, size=n), "share": rng.beta(mean, 3)}
    return pd.DataFrame(columns).assign(grade=lambda d: 10 * d["count"].clip(0, 3))


@pytest.mark.parametrize(
    ("left", "likelihood", "options"),
    [
        ("cbind(count, k)", "binomial", {"link": "probit"}),
        ("grade", "ordinal", {}),
        slow("grade", "ordinal", {"link": "probit", "intercept_prior": bl.Normal(1, 30)}),
        slow("yes", "ordinal", {}),
        slow("yes", "binomial", {}),
        slow("yes", "binomial", {"link": "cloglog"}),
        slow("count", "poisson", {}),
        slow("count", "negative_binomial", {}),
        slow("count", "zero_inflated_poisson", {"likelihood_prior": {"zero_prob": bl.Beta(2, 5)}}),
        slow("count", "zero_inflated_negative_binomial", {"likelihood_prior": {"shape": 4}}),
        slow("share", "beta", {"likelihood_prior": {"precision": dist.Gamma(2.0, 0.2)}}),
        slow("Surv(time, yes)", "weibull", {}),
        *(
            slow("censored(time, low=1.5, high=4)", name, {})
            for name in ("weibull", "lognormal", "gamma", "gaussian")
        ),
    ],
    ids=case_id,
)
def test_the_density_is_that_of_the_fast_methods(left, likelihood, options):
    data, formula = table(), f"{left} ~ x + offset(log(e)) + (1 | g)"
    model = bl.models.from_formula(formula, data, likelihood=likelihood, counts="k", **options)
    problem, rows = model._problem, model._dataset.rows(data)
    phi, hyper, found = random_points(model, data)
    eta = phi @ problem.coordinates.rows(rows.x, rows.groups).T + rows.offset
    at = problem.likelihood_values(hyper) | rows.auxiliary
    expected = problem.noise.log_likelihood(rows.y, eta, at) @ rows.counts
    expected += problem.hypers.log_prior(hyper)
    matrix, shift = problem.prior_map
    for block, values in zip(problem.blocks, (phi[:, :2] @ matrix.T + shift).T, strict=True):
        expected += stats.norm.logpdf(values, block.prior.loc, block.prior.scale)
    sd = problem.hypers.value("sd(1|g)", hyper)
    expected += stats.norm.logpdf(phi[:, 2:], 0, sd[:, None]).sum(axis=1)
    assert_allclose(found, expected, rtol=1e-8)


def test_an_ordinal_model_shows_thresholds_and_no_intercept():
    data, rng = table(), np.random.default_rng(0)
    model = bl.models.from_formula("grade ~ x", data, likelihood="ordinal")
    draws = {"fixed_effects": rng.normal(0, 0.1, (9, 2)), "threshold_gaps": rng.random((9, 2))}
    with float64():
        sites = jax.device_get(infer.Predictive(model, draws)(KEY, data))
        density = np.asarray(infer.log_likelihood(model, draws, data)["grade"])
    edges = np.pad(sites["thresholds"], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    places, eta = data.grade // 10, sites["coef"] * data.x.to_numpy()
    low, high = (stats.logistic.cdf(edges[:, places + k] - eta) for k in (0, 1))
    assert_allclose(density, np.log(high - low), rtol=1e-8)
    means = model.with_draws(draws).summary()["mean"]
    assert_allclose(means.filter(like="threshold"), sites["thresholds"].mean(axis=0))
    assert_allclose(means["x"], sites["coef"].mean())


def test_new_rows_take_their_trials_and_are_not_censored():
    data, at = table(), {"fixed_effects": np.array([0.5]), "sigma": 2.0}
    model = bl.models.from_formula("cbind(count, k) ~ 1", data, likelihood="binomial")
    new, name = pd.DataFrame({"n": [5, 50]}), "cbind(count, k)"
    site = traced(handlers.substitute(model, at), new, trials="n")[name]
    assert_allclose(site["fn"].mean, new.n * stats.logistic.cdf(0.5), rtol=1e-6)
    with pytest.raises(ValueError, match="`trials` is for"):
        model.encode(data, trials=3)
    model = bl.models.from_formula("censored(time, low=1.5) ~ 1", data)
    site = traced(handlers.substitute(model, at), data)["censored(time, low=1.5)"]
    assert stats.kstest(site["fn"].sample(KEY, (50,)).ravel(), stats.norm(0.5, 2).cdf).pvalue > 1e-3


def test_rows_are_checked_as_in_a_fit():
    data = table()
    model = bl.models.from_formula("count ~ x", data, likelihood="poisson")
    with pytest.raises(ValueError, match="negative"):
        model.encode(data.assign(count=-1))
    with pytest.raises(ValueError, match="enable_x64"):
        model.encode(data.assign(count=10**6))
    with pytest.raises(ValueError, match="separation"):
        bl.models.from_formula("I(x > 100) ~ x", data, likelihood="binomial", prior=bl.Flat())
