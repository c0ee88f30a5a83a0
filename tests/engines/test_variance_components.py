"""Several variance components at once, their units, and the horseshoe's slab."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from tests.engines.nuts.test_nuts import groups
from tests.oracles import DenseMixture, assert_draws_match, assert_sampled, chains_of, slow

AUTO_AND_NUTS = ["auto", slow("nuts")]
PRIORS = {
    "intercept_prior": bl.Normal(0, 2),
    "prior": bl.Normal(0, 2),
    "scale_prior": bl.HalfNormal(1),
    "sigma": 1.2,
}


def by_dense_quadrature(y, plain, blocks, size):
    """Means and sds of the coefficients and then the blocks' sds, under `PRIORS`."""
    points, weights = np.polynomial.legendre.leggauss(size)
    sds = 2.5 * (points + 1)
    at = np.array(list(product(range(size), repeat=len(blocks))))
    log_mass = (np.log(weights) + stats.halfnorm.logpdf(sds))[at].sum(axis=1)
    widths = [block.shape[1] for block in (plain, *blocks)]
    nodes = (
        (mass, np.diag(np.repeat([2, *node], widths) ** 2), 1.2)
        for mass, node in zip(log_mass, sds[at], strict=True)
    )
    dense = DenseMixture(np.hstack([plain, *blocks]), y.to_numpy(), np.zeros(sum(widths)), nodes)
    means = dense.mass @ sds[at]
    variances = [*np.diag(dense.cov), *(dense.mass @ sds[at] ** 2 - means**2)]
    return {"mean": [*dense.mean, *means], "sd": np.sqrt(variances)}


def one_hot(labels):
    return pd.get_dummies(labels).to_numpy(float)


def basis_of(formula, data):
    """Recover the design, which maps any fit's coefficients to its means."""
    noise = np.random.default_rng(0).normal(size=(12, len(data)))
    fits = [bl.fit(formula, data.assign(y=y), **PRIORS) for y in noise]
    means = [fit.predict(data)["mean"] for fit in fits]
    return np.linalg.lstsq([fit.coef for fit in fits], means)[0].T


@pytest.mark.parametrize("method", AUTO_AND_NUTS)
def test_a_smooth_with_a_group_equals_dense_quadrature(method):
    data = groups(n=40).eval("y = y + 2 * sin(2 * x)")
    basis = basis_of("y ~ s(x, k=6)", data)
    expected = by_dense_quadrature(data.y, basis[:, :2], [basis[:, 2:], one_hot(data.g)], 24)
    fit = bl.fit("y ~ s(x, k=6) + (1 | g)", data, method=method, seed=0, **PRIORS)
    assert_sampled(fit, pd.DataFrame(expected, fit.summary().index))


@pytest.mark.parametrize("method", AUTO_AND_NUTS)
def test_three_scales_equal_dense_quadrature(method):
    data = groups(n=30)
    g, x = one_hot(data.g), data[["x"]].to_numpy()
    expected = by_dense_quadrature(data.y, np.c_[np.ones(30), x], [g, g * x, one_hot(data.h)], 14)
    fit = bl.fit("y ~ x + (x || g) + (1 | h)", data, method=method, seed=0, **PRIORS)
    assert_sampled(fit, pd.DataFrame(expected, fit.summary().index))


def standard_error(fit):
    """Return the largest Monte Carlo error of a posterior mean, in posterior sds."""
    if fit.method == "collapsed":
        return fit.diagnostics["error"]
    return fit.summary().ess_bulk.min() ** -0.5


@pytest.mark.parametrize(
    ("right", "method"),
    [
        ("x + (1 | g)", "exact"),
        ("x + (0 + x || g)", "exact"),
        ("s(x, k=8)", "exact"),
        ("s(x, k=8) + (x || g) + (1 | h)", "map"),
        slow("x + (x || g) + (1 | h)", "auto"),
        slow("s(x, k=8) + (x || g)", "nuts"),
    ],
)
def test_estimated_scales_are_free_of_units(right, method):
    data = groups().eval("y = y + 2 * sin(2 * x)")
    plain = bl.fit(f"y ~ {right}", data, method=method, seed=0)
    table, expected = plain.summary(), plain.predict(data)
    for of_x, of_y in [(1e-7, 1e9), (1e11, 1e-5)]:
        other = data.assign(x=data.x * of_x, y=data.y * of_y)
        fit = bl.fit(f"y ~ {right}", other, method=method, seed=0)
        apart = abs(fit.predict(other)["mean"] / of_y - expected["mean"])
        if fit.method in ("collapsed", "nuts"):
            errors = 4 * np.hypot(standard_error(plain), standard_error(fit))
            assert (apart < errors * expected["mean_sd"]).all()
            assert abs(fit.sigma / of_y - plain.sigma) < errors * table.sd["sigma"]
        else:
            assert apart.max() < 1e-5 * plain.sigma
            assert_allclose(fit.predict(other)["obs_sd"] / of_y, expected["obs_sd"], rtol=1e-5)


def horseshoe_variances(X, slab, size):
    """Draw the prior variances as the manual gives them, for 2 signals and a sigma of 1."""
    rng, (n, p) = np.random.default_rng(0), X.shape
    shared = 2 / (p - 2) / np.sqrt(n) * rng.standard_cauchy((size, 1))
    free = (shared * rng.standard_cauchy((size, p))) ** 2
    bound = slab**2 * 4 / rng.chisquare(4, (size, 1))
    return free * bound / (free + bound) / X.var(axis=0, ddof=1)


def by_importance_sampling(X, y, slab):
    """Return the slopes' means, sds, and a bound on the Monte Carlo errors of both."""
    X, y = X - X.mean(axis=0), y - y.mean()
    variances = horseshoe_variances(X, slab, 200_000)
    covs = np.linalg.inv(X.T @ X + np.eye(X.shape[1]) / variances[:, None])
    means = covs @ (X.T @ y)
    log_mass = means @ (X.T @ y) + np.linalg.slogdet(covs)[1] - np.log(variances).sum(axis=1)
    mass = special.softmax(log_mass / 2)
    mean = mass @ means
    sd = np.sqrt(mass @ (np.einsum("kii->ki", covs) + (means - mean) ** 2))
    return mean, sd, sd * np.linalg.norm(mass)


@pytest.fixture(scope="module")
def cancelling():
    """Two columns that nearly cancel, so that their slopes are large enough to meet the slab."""
    rng = np.random.default_rng(0)
    common, apart, other, noise = rng.normal(size=(4, 20))
    X, y = np.column_stack([common, common + apart / 8, other]), 2 * apart + noise
    options = {"prior": bl.Horseshoe(2), "intercept_prior": bl.Normal(0, 100), "sigma": 1}
    return X, y, bl.fit(X, y, seed=0, target_accept=0.99, **options)


@pytest.mark.slow
def test_the_horseshoes_slab_bounds_the_posterior(cancelling):
    X, y, fit = cancelling
    mean, sd, error = by_importance_sampling(X, y, 2 * y.std(ddof=1))
    for k in range(3):
        assert_draws_match(chains_of(fit)[f"x{k}"], mean[k], sd[k], errors=(error[k],) * 2)
    wider, _, error = by_importance_sampling(X, y, 4 * y.std(ddof=1))
    assert wider[1] - fit.coef["x1"] > 4 * np.hypot(fit.summary().mcse_mean["x1"], error[1])


@pytest.mark.slow
def test_the_horseshoes_slab_bounds_the_prior(cancelling):
    X, y, fit = cancelling
    at = fit.sample_predictive([[0, 0, 0], [1, 0, 0]], 100_000, seed=0, noise=False, prior=True)
    sds = np.sqrt(horseshoe_variances(X, 2 * y.std(ddof=1), 200_000)[:, 0])
    for size in (0.1, 1, 4, 8):
        share = 2 * stats.norm.sf(size / sds).mean()
        assert abs((abs(at[:, 1] - at[:, 0]) > size).mean() - share) < 5 * np.sqrt(share / 100_000)
