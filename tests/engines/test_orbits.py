"""The steps that sample a horseshoe on many columns."""

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin._engines.nuts.engine import _tuning
from bayeslin._engines.nuts.kernels import STATS, Stock
from bayeslin._engines.nuts.orbits import Orbits
from bayeslin._engines.nuts.whiten import whiten
from bayeslin._engines.settings import Settings
from bayeslin._jax import float64
from tests.engines.test_nuts_density import problem_of
from tests.oracles import assert_draws_match, chains_of

SHARED, SIZE = (0, 7), 12
# Positions are MIXING @ independent values: every third local scale hangs on both shared ones.
MIXING = np.diag(np.linspace(0.3, 1.5, SIZE))
MIXING[2::3, 0], MIXING[2::3, 7], MIXING[7, 0] = 0.6, -0.8, 0.5
UNMIXING = np.linalg.inv(MIXING)


def run(energy, draws, start=0.0, accept=0.85, warmup=200):
    """Return four chains' last states, independent values and statistics."""

    def potential(at):
        return energy(UNMIXING @ at).sum()

    @jax.jit
    def chain(pushes, keys):
        first, step = Orbits(SHARED).begin(potential, jnp.full(SIZE, start), warmup, accept, None)

        def body(state, noise):
            state, found = step(state, *noise)
            return state, (UNMIXING @ state.z, dict(zip(STATS, found, strict=True)))

        last, record = jax.lax.scan(body, first, (pushes, keys))
        return last, *jax.tree.map(lambda each: each[warmup:], record)

    with float64():
        pushes = np.random.default_rng(0).normal(size=(4, warmup + draws, SIZE))
        keys = jax.random.split(jax.random.key(0), pushes.shape[:2])
        chains = jax.device_get([chain(*each) for each in zip(pushes, keys, strict=True)])
    return jax.tree.map(lambda *parts: np.stack(parts), *chains)


def log_gamma(values):
    """Minus the log density of the log of a Gamma(2), which is skewed."""
    return jnp.exp(values) - 2 * values


def test_a_skewed_target_is_sampled_exactly_even_by_coarse_steps(monkeypatch):
    monkeypatch.setattr("bayeslin._engines.nuts.orbits._LARGEST_STEP", 1.0)
    _, values, found = run(log_gamma, 50_000, accept=0.7)
    assert 0.5 < found["acceptance_rate"].mean() < 0.8  # so the correction has work to do
    assert (found["step_size"] == found["step_size"][:, :1]).all()
    assert_allclose(found["lp"], (2 * values - np.exp(values)).sum(axis=2))
    law = stats.loggamma(2)
    for k in range(SIZE):
        assert_draws_match(values[..., k], law.mean(), law.std())
    # Pooled over the values, a slight bias shows.
    assert_draws_match(values.mean(axis=2), law.mean(), law.std() / np.sqrt(SIZE))
    assert_draws_match(np.exp(values).mean(axis=2), 2, np.sqrt(2 / SIZE))
    kinetic = found["energy"] + found["lp"]
    assert_draws_match(kinetic, SIZE / 2, np.sqrt(SIZE / 2))


def test_the_slopes_take_the_noise_out_of_a_normals_shear():
    normal = run(lambda values: values**2 / 2, 4)[0].normal
    local, covariance = np.setdiff1d(range(SIZE), SHARED), MIXING @ MIXING.T
    exact = np.linalg.solve(covariance[np.ix_(SHARED, SHARED)], covariance[SHARED, :])
    found = np.linalg.solve(normal.shear[..., SHARED], normal.shear)
    # A plain regression on the last window's 70 steps would err by about this much.
    plain = MIXING.diagonal()[local] * np.sqrt(
        np.linalg.inv(covariance[SHARED, :][:, SHARED])[1, 1] / 70
    )
    assert np.sqrt((((found - exact)[:, 1, local] / plain) ** 2).mean()) < 0.5


def test_a_step_beyond_the_densitys_end_is_refused_and_reported():
    _, values, found = run(lambda values: jnp.where(values > -2.5, values**2 / 2, jnp.nan), 2000)
    assert found["diverging"].any()
    law = stats.truncnorm(-2.5, np.inf)
    assert values.min() > -2.5
    assert_draws_match(values[..., 0], law.mean(), law.std())


def sparse(n, p, effects):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, : len(effects)] @ effects + rng.normal(size=n)


@pytest.mark.parametrize(
    ("columns", "more", "options", "kernel"),
    [
        (30, "", {}, Orbits((0, 1, 32))),
        (30, "", {"sigma": 1.0}, Orbits((0, 31))),
        (29, "", {}, Stock("diagonal")),
        (30, " + (1 | g)", {}, Stock("diagonal")),
        (30, "", {"likelihood": bl.StudentT(4)}, Stock("diagonal")),
    ],
)
def test_only_a_large_gaussian_horseshoe_leaves_nuts(columns, more, options, kernel):
    X, y = sparse(40, columns, [1.0])
    data = pd.DataFrame(X).add_prefix("x")
    right, data = " + ".join(data) + more, data.assign(y=y, g=list("abcd") * 10)
    problem = problem_of(right, data, prior=bl.Horseshoe(2), **options).one_hot()
    with float64():
        assert _tuning(problem, whiten(problem), Settings()).kernel == kernel


def by_importance_sampling(X, y, size=400_000):
    """Weigh draws of the manual's prior, for 3 signals, by n × n Normal densities.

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
@pytest.mark.parametrize(
    ("n", "p", "effects"),
    # In the second, the chains start thousands of log units below the posterior.
    [(60, 100, [3, -2, 2, -1.5, 1]), (200, 30, [3, -2, 2, -1.5, 1])],
)
def test_the_global_scale_takes_few_gradients_for_an_effective_draw(n, p, effects):
    fit = bl.fit(*sparse(n, p, effects), prior=bl.Horseshoe(5), seed=0)
    gradients = fit.to_arviz().sample_stats["n_steps"].to_numpy().sum()
    # NUTS with a diagonal mass takes about 40.
    assert gradients / az.ess(chains_of(fit)["global_scale(coef)"]) < 15
