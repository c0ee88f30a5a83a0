"""A horseshoe on more columns than rows."""

import numpy as np
import pytest
from scipy import special

import bayeslin as bl
from tests.oracles import assert_draws_match, chains_of


def sparse(n, p, effects):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, : len(effects)] @ effects + rng.normal(size=n)


def by_importance_sampling(X, y, size=400_000):
    """Weight draws of the manual's prior, for 3 signals, by n × n Normal densities.

    Return the weights, and draws of two slopes and of the logs of sigma and the global scale.
    """
    rng, (n, p) = np.random.default_rng(1), X.shape
    sigma = abs(rng.normal(0, 1.5, (size, 1)))
    shared = 3 / (p - 3) / np.sqrt(n) * sigma * abs(rng.standard_cauchy((size, 1)))
    free = (shared * rng.standard_cauchy((size, p))) ** 2
    bound = 4 * y.var(ddof=1) * 4 / rng.chisquare(4, (size, 1))
    variances = free * bound / (free + bound) / X.var(axis=0, ddof=1)
    total = (variances @ np.einsum("ij,kj->jik", X, X).reshape(p, -1)).reshape(size, n, n)
    total += 2**2 + sigma[..., None] ** 2 * np.eye(n)
    inverse = np.linalg.inv(total)
    weights = special.softmax(-(inverse @ y @ y + np.linalg.slogdet(total)[1]) / 2)
    found = {"sigma": np.log(sigma[:, 0]), "global_scale(coef)": np.log(shared[:, 0])}
    for k in (0, 5):
        own, seen = variances[:, k], inverse @ X[:, k]
        found[f"x{k}"] = rng.normal(own * (seen @ y), np.sqrt(own - own**2 * (seen @ X[:, k])))
    return weights, found


@pytest.mark.slow
def test_a_wide_horseshoe_equals_importance_sampling():
    X, y = sparse(8, 30, [2.0])
    priors = {"intercept_prior": bl.Normal(0, 2), "sigma": bl.HalfNormal(1.5)}
    fit = bl.fit(X, y, prior=bl.Horseshoe(3), draws=10_000, target_accept=0.99, seed=0, **priors)
    chains, (weights, expected) = chains_of(fit), by_importance_sampling(X, y)
    for name, values in expected.items():
        mean = weights @ values
        squares = (values - mean) ** 2
        sd = np.sqrt(weights @ squares)
        errors = np.linalg.norm(weights * [values - mean, (squares - sd**2) / (2 * sd)], axis=1)
        draws = chains[name] if name.startswith("x") else np.log(chains[name])
        assert_draws_match(draws, mean, sd, errors=errors)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "p"), [(60, 100), (200, 30)])
def test_the_signals_are_found_with_the_default_settings(n, p):
    """With 200 rows, the chains start thousands of log units below the posterior."""
    effects = [3, -2, 2, -1.5, 1]
    table = bl.fit(*sparse(n, p, effects), prior=bl.Horseshoe(5), seed=0).summary()[1:6]
    assert (abs(table["mean"] - effects) < 4 * table["sd"]).all()
    assert (table["lower"] * table["upper"] > 0).all()
