import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._priors import Flat, HalfNormal, Normal
from bayeslin.basics import JointTable, bayes_rule, coin, gaussian_mle, normal_mean

X = np.array([1.2, -0.4, 2.5, 0.9])


def grid_moments(grid, density):
    mean = np.average(grid, weights=density)
    return mean, np.average((grid - mean) ** 2, weights=density) ** 0.5


@pytest.fixture
def boxes():
    """Bishop, section 1.2."""
    return JointTable.from_conditional(
        {"red": 0.4, "blue": 0.6},
        {"blue": {"orange": 0.25, "apple": 0.75}, "red": {"apple": 0.25, "orange": 0.75}},
        names=("box", "fruit"),
    )


def test_gaussian_mle_matches_scipy_far_from_zero():
    loc, scale = stats.norm.fit(X)
    assert_allclose(gaussian_mle(X[:, None] + 1e8), [loc + 1e8, scale**2], rtol=1e-7)


@pytest.mark.parametrize("prior", [Normal(3, 0.5), Flat()])
def test_normal_mean_matches_prior_times_likelihood(prior):
    grid = np.linspace(-10, 10, 4001)
    density = stats.norm.pdf(X[:, None], grid, 1.5).prod(axis=0)
    if isinstance(prior, Normal):
        density *= stats.norm.pdf(grid, 3, 0.5)
    posterior = normal_mean(X, 1.5, prior)
    assert_allclose([posterior.mean(), posterior.std()], grid_moments(grid, density), rtol=1e-9)


@given(st.lists(st.floats(-100, 100), max_size=8), st.integers(0, 8))
def test_normal_mean_in_two_steps_equals_one(x, cut):
    first = normal_mean(x[:cut], 2, Normal(1, 3))
    second = normal_mean(x[cut:], 2, Normal(first.mean(), first.std()))
    assert_allclose(second.stats(), normal_mean(x, 2, Normal(1, 3)).stats(), atol=1e-10)


def test_coin_matches_prior_times_likelihood():
    grid = np.linspace(0, 1, 4001)
    density = stats.binom.pmf(7, 10, grid) * stats.beta.pdf(grid, 2, 3)
    posterior = coin(7, 10, a=2, b=3)
    assert_allclose([posterior.mean(), posterior.std()], grid_moments(grid, density), rtol=1e-9)


def test_boxes_of_fruit(boxes):
    assert boxes.marginal("fruit").to_dict() == pytest.approx({"apple": 0.55, "orange": 0.45})
    assert boxes.conditional("box", given="orange")["red"] == pytest.approx(2 / 3)
    assert boxes.conditional("fruit", given="red")["apple"] == pytest.approx(0.25)
    assert boxes.expectation(lambda box, fruit: box == "red" and fruit == "apple") == (
        pytest.approx(0.1)
    )


def test_bayes_rule_matches_by_label():
    posterior = bayes_rule({"red": 0.4, "blue": 0.6}, {"blue": 0.25, "red": 0.75})
    assert posterior.to_dict() == pytest.approx({"red": 2 / 3, "blue": 1 / 3})


def test_moments_of_a_crosstab_equal_those_of_its_rows():
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (50, 2)), columns=["a", "b"])
    joint = JointTable(pd.crosstab(rows.a, rows.b))
    assert joint.expectation("b") == pytest.approx(rows.b.mean())
    assert joint.variance("a", given=0) == pytest.approx(rows.a[rows.b == 0].var(ddof=0))
    assert joint.variance(lambda a, b: a - 2 * b) == pytest.approx(np.var(rows.a - 2 * rows.b))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gaussian_mle([]), "empty"),
        (lambda: gaussian_mle([1, np.nan]), "first at row 1"),
        (lambda: gaussian_mle(np.ones((3, 2))), "one column"),
        (lambda: gaussian_mle(["a"]), "only numbers"),
        (lambda: normal_mean(X, 0, Flat()), "`sigma`"),
        (lambda: normal_mean([], 1, Flat()), "empty"),
        (lambda: normal_mean(X, 1, HalfNormal(1)), "bl.Normal"),
        (lambda: normal_mean(X, 1, Normal(0, HalfNormal(1))), "`scale`"),
        (lambda: coin(5, 3), "exceeds"),
        (lambda: coin(0.5, 3), "whole number"),
        (lambda: coin(1, 3, a=0), "`a`"),
        (lambda: bayes_rule({"a": 1}, {"b": 1}), "same labels"),
        (lambda: bayes_rule({"a": 1, "b": 0}, {"a": 0, "b": 1}), "impossible"),
        (lambda: JointTable([[1, -1]]), "found -1"),
        (lambda: JointTable([[1, 0]]).conditional("x", given=1), "probability 0"),
        (lambda: JointTable([[1, 0]]).marginal("z"), "no variable 'z'"),
        (lambda: JointTable({"a": [1]}).expectation("y"), "not numbers"),
        (lambda: JointTable.from_conditional({"a": 1}, {"a": {"b": 0.5}}), "sum to 1"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def assert_draws_follow(draws, distribution):
    """``draws`` has shape (chain, draw)."""
    import arviz as az

    assert az.ess(draws) > 400
    assert abs(draws.mean() - distribution.mean()) < 4 * az.mcse(draws, method="mean")
    assert abs(draws.std() - distribution.std()) < 4 * az.mcse(draws, method="sd")


@pytest.mark.slow
def test_nuts_finds_the_posterior_of_a_gaussian_mean():
    prior = Normal(3, 0.5)
    fit = bl.fit("y ~ 1", {"y": X}, intercept_prior=prior, sigma=1.5, method="nuts", seed=0)
    draws = fit.to_arviz().posterior["Intercept"].to_numpy()
    assert_draws_follow(draws, normal_mean(X, 1.5, prior))


@pytest.mark.slow
def test_nuts_finds_the_posterior_of_a_coin():
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    def model():
        chance = numpyro.sample("chance", dist.Beta(2, 3))
        numpyro.sample("heads", dist.Binomial(10, chance), obs=7)

    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws = np.asarray(mcmc.get_samples(group_by_chain=True)["chance"], float)
    assert_draws_follow(draws, coin(7, 10, a=2, b=3))
