"""Slow, obvious ways to the right answers. They share no code with the package."""

import re
import warnings

import numpy as np
import pytest
from scipy import special, stats

import bayeslin as bl

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz as az

CLASSICAL = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}


def slow(*values):
    """Return one case of a parametrised test, marked as slow."""
    return pytest.param(*values, marks=pytest.mark.slow)


def case_id(value):
    """Leave out any address, since parallel workers must agree on the tests' names."""
    return re.sub(r" object at 0x[^>]*", "", str(value))


def chains_of(fit):
    """Return (chain, draw) arrays, by the names in the summary."""
    draws = np.dstack(list(fit.to_arviz().posterior.data_vars.values()))
    return dict(zip(fit.summary().index, draws.transpose(2, 0, 1), strict=True))


def assert_draws_match(draws, mean, sd, least_ess=400, errors=(0, 0)):
    """``errors`` are the Monte Carlo errors of ``mean`` and ``sd`` themselves."""
    z = (draws - mean) / sd
    assert az.ess(z) > least_ess  # or a stuck chain would pass on its wide error bars
    assert len(z) == 1 or az.rhat(z) < 1.01  # independent draws come as one chain
    assert abs(z.mean()) < 4 * np.hypot(az.mcse(z, method="mean"), errors[0] / sd)
    assert abs(z.std() - 1) < 4 * np.hypot(az.mcse(z, method="sd"), errors[1] / sd)


def assert_sampled(fit, expected, least_ess=400):
    for name, draws in chains_of(fit).items():
        assert_draws_match(draws, *expected.loc[name, ["mean", "sd"]], least_ess)


class DenseMixture:
    """The posterior over a plain grid of scales, with n × n matrices at every node.

    ``nodes`` yields the log prior mass, the coefficients' prior covariance and sigma.
    """

    def __init__(self, X, y, prior_mean, nodes, weights=None):
        noise = np.eye(len(y)) if weights is None else np.diag(1 / weights)
        log_mass, self.means, self.covs, self.sigmas = [], [], [], []
        for log_prior, cov, sigma in nodes:
            total = X @ cov @ X.T + sigma**2 * noise
            left = y - X @ prior_mean
            quadratic = left @ np.linalg.solve(total, left)
            log_mass.append(log_prior - (quadratic + np.linalg.slogdet(2 * np.pi * total)[1]) / 2)
            gain = np.linalg.solve(total, X @ cov).T
            self.means.append(prior_mean + gain @ left)
            self.covs.append(cov - gain @ X @ cov)
            self.sigmas.append(sigma)
        self.means, self.covs, self.sigmas = map(np.array, (self.means, self.covs, self.sigmas))
        self.log_evidence = special.logsumexp(log_mass)
        self.mass = special.softmax(log_mass)
        self.mean = self.mass @ self.means
        apart = self.means - self.mean
        self.cov = np.einsum("k,kij->ij", self.mass, self.covs) + apart.T * self.mass @ apart

    def parts(self, row, noise=0.0):
        return stats.norm(self.means @ row, np.sqrt(row @ self.covs @ row + noise * self.sigmas**2))

    def cdf(self, row, value, noise=0.0):
        return self.mass @ self.parts(row, noise).cdf(value)

    def log_density(self, row, value, noise=1.0):
        return special.logsumexp(self.parts(row, noise).logpdf(value), b=self.mass)


def log_grid(law, low, high, size):
    """Return sds evenly spaced in their logarithm, each with its log prior mass."""
    sds = np.geomspace(low, high, size)
    return list(zip(sds, law.logpdf(sds) + np.log(sds * np.log(sds[1] / sds[0])), strict=True))
