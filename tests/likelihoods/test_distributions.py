"""Each likelihood's functions against SciPy's distributions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayeslin as bl
from bayeslin._likelihoods import LIKELIHOODS
from bayeslin._likelihoods.resolve import resolve_likelihood, with_link
from bayeslin._terms.response import Outcome

CUTS = np.array([-1.0, 0.2, 1.5])


def inflated(counts):
    y = np.arange(2000)
    mass = 0.7 * counts.pmf(y) + 0.3 * (y == 0)
    return stats.rv_discrete(values=(y, mass / mass.sum()))


def cumulative(latent):
    def distribution(eta):
        mass = np.diff(latent.cdf(CUTS - eta), prepend=0, append=1)
        return stats.rv_discrete(values=([1, 2, 5, 6], mass))

    return distribution


def overdispersed(eta):
    return stats.nbinom(2.5, 2.5 / (2.5 + np.exp(eta)))


SHAPE, ZEROS, ORDINAL = {"shape": 2.5}, {"zero_prob": 0.3}, {"thresholds": CUTS}
CASES = [
    ("gaussian", None, {"sigma": 2.0}, lambda eta: stats.norm(eta, 2)),
    (bl.StudentT(), None, {"sigma": 2.0, "df": 9.0}, lambda eta: stats.t(9, eta, 2)),
    ("binomial", None, {}, lambda eta: stats.bernoulli(expit(eta))),
    ("binomial", "probit", {}, lambda eta: stats.bernoulli(stats.norm.cdf(eta))),
    ("binomial", "cloglog", {}, lambda eta: stats.bernoulli(stats.gumbel_l.cdf(eta))),
    ("binomial", None, {"trials": 7}, lambda eta: stats.binom(7, expit(eta))),
    ("poisson", None, {}, lambda eta: stats.poisson(np.exp(eta))),
    ("negative_binomial", None, SHAPE, overdispersed),
    ("gamma", None, SHAPE, lambda eta: stats.gamma(2.5, scale=np.exp(eta) / 2.5)),
    ("beta", None, {"precision": 9.0}, lambda eta: stats.beta(9 * expit(eta), 9 * expit(-eta))),
    ("ordinal", None, ORDINAL, cumulative(stats.logistic)),
    ("ordinal", "probit", ORDINAL, cumulative(stats.norm)),
    ("weibull", None, SHAPE, lambda eta: stats.weibull_min(2.5, scale=np.exp(eta))),
    ("lognormal", None, {"sigma": 0.6}, lambda eta: stats.lognorm(0.6, scale=np.exp(eta))),
    ("zero_inflated_poisson", None, ZEROS, lambda eta: inflated(stats.poisson(np.exp(eta)))),
    ("zero_inflated_negative_binomial", None, SHAPE | ZEROS, lambda e: inflated(overdispersed(e))),
]


def made(name, link):
    found = with_link(resolve_likelihood(name), link)
    return found.for_response(Outcome(tuple("abcd"), (1, 2, 5, 6)))


def test_every_likelihood_has_a_case():
    assert LIKELIHOODS.keys() <= {case[0] for case in CASES}


@pytest.mark.parametrize(("name", "link", "at", "oracle"), CASES)
@pytest.mark.parametrize("eta", [-1.2, 0.8])
def test_against_scipy(name, link, at, oracle, eta):
    likelihood, oracle = made(name, link), oracle(eta)
    y = oracle.ppf(np.array([0.02, 0.3, 0.6, 0.97]))
    etas = np.full((1, len(y)), eta)
    density = oracle.logpmf if likelihood.discrete else oracle.logpdf
    assert_allclose(likelihood.log_density(y, etas, at)[0], density(y), rtol=1e-9)
    assert_allclose(likelihood.cdf(y, etas, at)[0], oracle.cdf(y), rtol=1e-9)
    assert_allclose(likelihood.mean(etas, at) * at.get("trials", 1), oracle.mean(), rtol=1e-9)
    assert_allclose(likelihood.variance(etas, at), oracle.var(), rtol=1e-9)
    if not likelihood.discrete:
        found = likelihood.log_likelihood(y, etas, at | {"censored": np.array([-1, 1, 0, 1])})[0]
        expected = [oracle.logcdf(y[0]), oracle.logsf(y[1]), density(y[2]), oracle.logsf(y[3])]
        assert_allclose(found, expected, rtol=1e-9)
    draws = likelihood.draw_response(np.random.default_rng(0), np.full((20_000, 1), eta), at)
    shares = oracle.cdf(y)
    errors = np.sqrt(shares * (1 - shares).clip(0) / len(draws))
    assert (np.abs((draws <= y).mean(axis=0) - shares) <= 4 * errors + 1e-12).all()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(CASES), st.floats(-2000, 2000))
def test_far_linear_predictors_give_no_nan(case, eta):
    name, link, at, oracle = case
    y = oracle(0.0).ppf(np.array([0.1, 0.9]))
    with np.errstate(all="ignore"):
        found = made(name, link).log_density(y, np.full((1, 2), eta), at)
        below = made(name, link).cdf(y, np.full((1, 2), eta), at)
    assert np.isfinite(found).all()
    assert 0 <= below[0, 0] <= below[0, 1] <= 1


def test_a_negative_binomial_reaches_the_poisson():
    y, eta = np.array([0.0, 3, 1e6]), np.log([[0.1, 4, 1.001e6]])
    found = made("negative_binomial", None).log_density(y, eta, {"shape": 1e15})
    assert_allclose(found, stats.poisson.logpmf(y, np.exp(eta)), atol=1e-6)
