import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import infer, optim
from numpyro.infer.util import log_density
from scipy import stats

import bayeslin as bl
from tests.engines.test_exact import rows
from tests.oracles import assert_draws_match

PRIORS = {"prior": bl.Normal(0, 1), "intercept_prior": bl.Normal(0, 10), "sigma": bl.Exponential(1)}


@pytest.mark.parametrize(("n", "p"), [(40, 3), (3, 7)])
@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (bl.Normal(1, 2), stats.norm(1, 2)),
        (bl.Ridge(4), stats.norm(0, 0.35)),
        (bl.Laplace(0, 2), stats.laplace(0, 2)),
    ],
)
def test_both_models_have_scipys_density(n, p, prior, distribution):
    X, y, _ = rows(n, p)
    at = {"intercept": 0.3, "coef": np.linspace(-1, 1, p), "sigma": 0.7}
    expected = (
        stats.norm.logpdf(y, 0.3 + X @ at["coef"], 0.7).sum()
        + distribution.logpdf(at["coef"]).sum()
    )
    expected += stats.norm.logpdf(0.3, 0, 10) + stats.expon.logpdf(0.7)
    factor, options = bl.models.triangular_factor(X, y), PRIORS | {"prior": prior}
    with jax.enable_x64(True):
        by_row = log_density(bl.models.linear_regression, (X, y[:, None]), options, at)[0]
        on_factor = log_density(bl.models.factor_regression, (factor, n), options, at)[0]
    assert_allclose([by_row, on_factor], expected, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"sigma": 900.0}])
@pytest.mark.parametrize(("wide", "rtol"), [(True, 1e-9), (False, 1e-4)])
def test_the_defaults_are_those_of_fit(options, wide, rtol):
    X, y, _ = rows(40, 3)
    X, y = 50 * (X[:, :1] + X / 20) + 200, 300 * y + 5000
    fit = bl.fit(X, y, **options)
    priors, coef, level = fit.priors, fit.coef.to_numpy()[-3:], fit.coef.get("Intercept", 0.0)
    at = {"intercept": level, "coef": coef, "sigma": fit.sigma}
    expected = stats.norm.logpdf(y, level + X @ coef, fit.sigma).sum()
    expected += stats.norm.logpdf(coef, 0, [priors[f"x{k}"].scale for k in range(3)]).sum()
    if centre := priors.get("Intercept"):
        expected += stats.norm.logpdf(level + X.mean(axis=0) @ coef, centre.loc, centre.scale)
    if "sigma" not in options:
        expected += stats.expon.logpdf(fit.sigma, scale=1 / priors["sigma"].rate)

    def by_row(X, y):
        return log_density(bl.models.linear_regression, (X, y), options, at)[0]

    def on_factor(factor):
        return log_density(bl.models.factor_regression, (factor, 40), options, at)[0]

    factor = bl.models.triangular_factor(X, y)
    with jax.enable_x64(wide):
        found = [by_row(X, y), jax.jit(by_row)(X, y), on_factor(factor), jax.jit(on_factor)(factor)]
    assert_allclose(found, expected, rtol=rtol)


def test_one_new_row_is_predicted_from_draws_in_raw_units():
    draws = {
        "intercept": np.full(4, -5e3),
        "coef": np.full((4, 1), 50.0),
        "sigma": np.full(4, 0.01),
    }
    found = infer.Predictive(bl.models.linear_regression, draws)(jax.random.key(0), np.array([200]))
    assert_allclose(found["y"], 5000, atol=0.1)


@pytest.mark.slow
def test_in_a_users_own_mcmc_and_predictive():
    X, y, _ = rows(40, 2)
    X, y = 30 * X + 100, 500 * y + 4000
    kernel = infer.NUTS(bl.models.linear_regression, dense_mass=True)
    exact = bl.fit(X, y).summary()
    mcmc = infer.MCMC(kernel, num_warmup=1000, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    draws = mcmc.get_samples()
    assert_draws_match(np.reshape(np.array(draws["coef"])[:, 1], (4, -1)), *exact.loc["x1", :"sd"])
    predicted = infer.Predictive(bl.models.linear_regression, draws)(jax.random.key(1), X[:5])
    assert predicted["y"].shape == (4000, 5)


@pytest.mark.slow
def test_in_a_users_own_svi():
    X, y, _ = rows(40, 2)
    model = bl.models.linear_regression
    guide = infer.autoguide.AutoDelta(model)
    svi = infer.SVI(model, guide, optim.Adam(0.02), infer.Trace_ELBO())
    mode = guide.median(svi.run(jax.random.key(0), 1500, X, y, progress_bar=False).params)
    assert_allclose(mode["coef"], bl.fit(X, y, method="map").coef[1:], atol=1e-3)
