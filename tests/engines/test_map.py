import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import linear_model

import bayeslin as bl
from bayeslin._engines.nuts import mode
from tests.engines.test_exact import rows
from tests.oracles import slow


def test_least_squares_and_the_maximum_likelihood_sigma():
    X, y, _ = rows(30, 3)
    coef, squares, *_ = np.linalg.lstsq(np.c_[np.ones(30), X], y)
    fit = bl.fit(X, y, prior=bl.Flat(), sigma=bl.Flat(), method="map")
    assert_allclose(fit.coef, coef, rtol=1e-11)
    assert_allclose(fit.sigma, np.sqrt(squares / 30), rtol=1e-10)
    found = fit.predict(X[:2])
    assert_allclose(found["obs_upper"] - found["mean"], stats.norm.ppf(0.975) * fit.sigma)


@pytest.mark.parametrize("method", ["map", "exact"])
@pytest.mark.parametrize(("n", "p"), [(30, 3), (8, 20)])
@pytest.mark.parametrize("penalty", [1e-3, 10])
def test_ridge_equals_scikit_learn(n, p, penalty, method):
    X, y, w = rows(n, p)
    peer = linear_model.Ridge(penalty, solver="svd").fit(X, y, w)
    fit = bl.fit(X, y, weights=w, prior=bl.Ridge(penalty), intercept_prior=bl.Flat(), method=method)
    assert_allclose(fit.coef, [peer.intercept_, *peer.coef_], rtol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(30, 3), (8, 20)])
def test_ridge_by_its_short_call(n, p):
    X, y, _ = rows(n, p)
    peer = linear_model.Ridge(5, solver="svd").fit(X, y)
    fit = bl.fit(X, y, prior=bl.Ridge(5), method="map")
    assert_allclose(fit.coef, [peer.intercept_, *peer.coef_], rtol=1e-7)


@pytest.mark.filterwarnings("ignore:The model can pass through every row")
@pytest.mark.parametrize(
    ("n", "p", "options"),
    [
        (30, 3, {}),
        (30, 3, {"prior": bl.Normal(50, 1)}),
        slow(30, 3, {"prior": bl.MultivariateNormal(1, np.eye(3) + 1), "sigma": 2}),
        slow(30, 3, {"prior": bl.Ridge(3, 1), "sigma": bl.HalfStudentT(4, 1)}),
        slow(5, 3, {"prior": bl.Flat(), "sigma": bl.Jeffreys()}),
        slow(8, 20, {"sigma": bl.InverseGammaOnVariance(2, 3)}),
        (8, 20, {"prior": bl.Normal(0, 0.01), "sigma": bl.HalfCauchy(1)}),
    ],
    ids=str,
)
def test_the_gaussian_mode_equals_the_numpyro_models(n, p, options):
    X, y, w = rows(n, p)
    fitted = bl.fit(X, y, weights=w, method="map", **options)._fitted
    found, expected = fitted.posterior, mode.infer(fitted.problem)
    assert_allclose(found.hyper, expected.hyper, rtol=1e-9)
    assert_allclose(found.centre, expected.centre, rtol=1e-9, atol=1e-12)
    assert_allclose(found.covariance(), expected.covariance(), rtol=1e-8, atol=1e-12)


def test_with_no_joint_mode_sigma_may_end_at_zero():
    X, y, _ = rows(8, 20)
    with pytest.warns(bl.DataWarning, match="no mode above sigma = 0"):
        fit = bl.fit(X, y, intercept=False, prior=bl.Normal(0, 100), method="map")
    assert fit.sigma < 1e-5
    assert_allclose(fit.coef, np.linalg.pinv(X) @ y, atol=1e-9)


def test_the_gaussian_mode_imports_no_jax():
    code = """
import sys, bayeslin as bl
bl.fit([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 7], method="map").summary()
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_estimated_ridge_equals_bayesian_ridge():
    X, y, _ = rows(40, 8)
    vague = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = linear_model.BayesianRidge(fit_intercept=False, tol=1e-12, **vague).fit(X, y)
    fit = bl.fit(
        X, y, intercept=False, prior=bl.Normal(0, bl.Flat()), sigma=bl.Flat(), method="map"
    )
    assert_allclose(fit.coef, peer.coef_, rtol=1e-7)
    assert_allclose([fit.sigma, *fit.scales], [peer.alpha_**-0.5, peer.lambda_**-0.5], rtol=1e-7)
    assert_allclose(fit.cov, peer.sigma_, rtol=1e-6)


@pytest.mark.parametrize("df", [None, 4])
def test_the_mode_has_no_jacobian(df):
    X, y, w = rows(12, 2)
    noise = stats.norm() if df is None else stats.t(df)

    def loss(at):
        sd = at[-1] / np.sqrt(w)
        fit = noise.logpdf((y - at[0] - X @ at[1:3]) / sd) - np.log(sd)
        prior = stats.norm.logpdf(at[0], 0, 2) + stats.t.logpdf(at[1:3], 3, 0, 0.5).sum()
        return -(fit.sum() + prior + stats.expon.logpdf(at[-1], scale=0.5))

    options = {"xatol": 1e-9, "fatol": 1e-14, "maxiter": 5000}
    expected = optimize.minimize(loss, [2, 0, 0, 1], method="Nelder-Mead", options=options).x
    priors = {
        "prior": bl.StudentT(3, 0, 0.5),
        "intercept_prior": bl.Normal(0, 2),
        "sigma": bl.Exponential(2),
    }
    fit = bl.fit(X, y, weights=w, likelihood=df and bl.StudentT(df), method="map", **priors)
    assert_allclose(fit.summary()["mean"], expected, atol=1e-6)


@pytest.mark.parametrize("seed", [0, 2, 9])
def test_estimated_ridge_of_wide_data_stops_near_zero_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 200 if seed % 2 else 40))
    y = 3 * X[:, 0] + rng.normal(size=20)
    fit = bl.fit(
        X, y, intercept=False, prior=bl.Normal(0, bl.Flat()), sigma=bl.Flat(), method="map"
    )
    assert fit.sigma < 0.01
    assert_allclose(fit.coef, np.linalg.pinv(X) @ y, atol=1e-5)


def test_a_group_scale_whose_mode_is_zero():
    y = np.array([1, 2, 3, 3, 2, 1.1, 2, 1, 3])
    flat = {"prior": bl.Flat(), "sigma": bl.Flat(), "scale_prior": bl.Flat()}
    fit = bl.fit("y ~ (1 | g)", {"y": y, "g": np.repeat([1, 2, 3], 3)}, method="map", **flat)
    assert fit.scales.item() < 1e-3
    assert_allclose(fit.sigma, y.std(ddof=1), rtol=1e-6)


@pytest.mark.parametrize("prior", [bl.Laplace(), bl.Horseshoe(1)])
def test_a_corner_is_refused(prior):
    with pytest.raises(ValueError, match="lasso"):
        bl.fit(*rows(12, 3)[:2], prior=prior, method="map")
