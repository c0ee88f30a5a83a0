import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.oracles import CLASSICAL, DenseMixture, log_grid


class RootOfInverseGamma:
    def logpdf(self, sd):
        return stats.invgamma.logpdf(sd**2, 2, scale=3) + np.log(2 * sd)


SCALE_PRIORS = [
    (bl.HalfNormal(2), stats.halfnorm(scale=2)),
    (bl.HalfCauchy(0.5), stats.halfcauchy(scale=0.5)),
    (bl.Exponential(3), stats.expon(scale=1 / 3)),
    (bl.HalfStudentT(1, 2), stats.halfcauchy(scale=2)),
    (bl.InverseGammaOnVariance(2, 3), RootOfInverseGamma()),
]


def rows(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (n, p))
    return X, 2 + X @ rng.normal(size=p) + rng.normal(size=n), rng.uniform(0.5, 3, n)


def assert_same_posterior(fit, dense, X):
    assert_allclose(fit.coef, dense.mean, rtol=1e-6, atol=1e-8)
    assert_allclose(fit.cov, dense.cov, rtol=1e-5, atol=1e-8)
    assert_allclose(fit.sigma, dense.mass @ dense.sigmas, rtol=1e-6)
    assert_allclose(fit.log_evidence, dense.log_evidence, atol=1e-6)
    for unit, (lower, upper) in zip(
        np.eye(X.shape[1]), fit.summary(0.9)[["lower", "upper"]].to_numpy(), strict=False
    ):
        assert_allclose([dense.cdf(unit, lower), dense.cdf(unit, upper)], [0.05, 0.95], atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_classical_intervals_equal_statsmodels(weighted):
    X, y, w = rows(30, 3)
    w = w if weighted else np.ones(30)
    fit, peer = bl.fit(X, y, weights=w, **CLASSICAL), sm.WLS(y, sm.add_constant(X), w).fit()
    assert_allclose(fit.summary(0.9)[["lower", "upper"]][:-1], peer.conf_int(0.1), rtol=1e-10)
    expected = peer.get_prediction(sm.add_constant(X + 1), weights=w).summary_frame()
    found = fit.predict(X + 1, weights=w).drop(columns=["mean_sd", "obs_sd"])
    assert_allclose(found, expected.drop(columns="mean_se"), rtol=1e-10)


@pytest.mark.parametrize(("n", "p"), [(12, 2), (4, 6)])
@pytest.mark.parametrize(
    ("prior", "distribution"), SCALE_PRIORS, ids=lambda value: type(value).__name__
)
def test_quadrature_over_sigma(prior, distribution, n, p):
    X, y, w = rows(n, p)
    scale, loc = np.linspace(0.5, 2, p), np.linspace(-1, 1, p)
    priors = {"prior": bl.Normal(loc, scale), "intercept_prior": bl.Normal(1, 3), "sigma": prior}
    fit, design = bl.fit(X, y, weights=w, **priors), sm.add_constant(X)
    cov = np.diag(np.r_[3, scale] ** 2)
    nodes = [
        (mass, cov, sd) for sd, mass in log_grid(distribution, 1e-8 if n < p else 0.02, 1e3, 400)
    ]
    dense = DenseMixture(design, y, np.r_[1, loc], nodes, w)
    assert_same_posterior(fit, dense, design)
    new = fit.predict(X[:1] + 1, weights=2).iloc[0]
    row = np.r_[1, X[0] + 1]
    assert_allclose(dense.cdf(row, new["obs_lower"], noise=0.5), 0.025, atol=1e-6)
    assert_allclose(dense.cdf(row, new["mean_upper"]), 0.975, atol=1e-6)


@pytest.mark.parametrize("n", [3, 40, 2000])
def test_predicted_bands_hold_their_probability(n):
    X, y, _ = rows(n, 2)
    fit = bl.fit(
        X, y, prior=bl.Normal(0, 2), intercept_prior=bl.Normal(0, 5), sigma=bl.HalfNormal(2)
    )
    new = np.array([[1, 1], [0, 3], [-40, 25.0]])
    for prob in (0.5, 0.99):
        for row, found in zip(new, fit.predict(new, prob).itertuples(), strict=True):
            for end in (found.obs_lower, found.obs_upper):
                inside = fit.score([row], [end], prob=prob + 1e-6)["coverage"]
                outside = fit.score([row], [end], prob=prob - 1e-6)["coverage"]
                assert (inside, outside) == (1, 0)


@pytest.mark.parametrize("n", [4, 12, 40, 2000])
def test_many_rows_are_within_a_ten_thousandth_of_an_sd(n):
    fit = bl.fit(*rows(n, 2)[:2], prior=bl.Normal(0, 2), sigma=bl.HalfNormal(2))
    new = np.random.default_rng(0).standard_t(2, (5000, 2))
    many = fit.predict(new)
    few = np.vstack([fit.predict(part) for part in np.split(new, 5)])
    sds = many[["mean_sd"] * 4 + ["obs_sd"] * 3].to_numpy()
    assert np.abs((many.to_numpy() - few) / sds).max() < 1e-4


def test_the_default_prior_is_as_documented():
    X, y, _ = rows(15, 2)
    design, spread = sm.add_constant(X), y.std(ddof=1)
    from_centred = np.eye(3)
    from_centred[0, 1:] = -X.mean(axis=0)
    root = from_centred * 2.5 * spread / np.r_[1, X.std(axis=0, ddof=1)]
    grid = log_grid(stats.expon(scale=spread), 0.05, 100, 300)
    nodes = [(mass, root @ root.T, sd) for sd, mass in grid]
    assert_same_posterior(
        bl.fit(X, y), DenseMixture(design, y, np.r_[y.mean(), 0, 0], nodes), design
    )


def test_group_scale_and_sigma():
    rng = np.random.default_rng(1)
    g, x = np.arange(20) % 5, rng.normal(size=20)
    y = x + 2 * rng.normal(size=5)[g] + rng.normal(size=20)
    normal, half = bl.Normal(0, 2), bl.HalfNormal(2)
    priors = {"prior": normal, "intercept_prior": normal, "sigma": half, "scale_prior": half}
    fit = bl.fit("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, **priors)
    distribution, design = stats.halfnorm(scale=2), np.column_stack([np.ones(20), x, np.eye(5)[g]])
    grid = [
        (s, t, a + b)
        for s, a in log_grid(distribution, 0.2, 10, 40)
        for t, b in log_grid(distribution, 1e-6, 20, 120)
    ]
    nodes = [(mass, np.diag([4, 4, *[tau**2] * 5]), sd) for sd, tau, mass in grid]
    dense, taus = DenseMixture(design, y, np.zeros(7), nodes), np.array(grid)[:, 1]
    assert_same_posterior(fit, dense, design)
    assert_allclose(fit.scales, dense.mass @ taus, rtol=1e-6)
    new = fit.predict({"x": [0], "g": ["new"]})
    assert_allclose(new["mean_sd"] ** 2, dense.cov[0, 0] + dense.mass @ taus**2, rtol=1e-6)


def test_normal_inverse_gamma_evidence_is_a_student_density():
    X, y, w = rows(9, 3)
    penalty = np.array([[2, 1, 0], [1, 3, 0], [0, 0, 0.5]])
    priors = {"prior": bl.Ridge(penalty, 0.3), "intercept_prior": bl.Ridge(0.1, 1)}
    fit = bl.fit(X, y, weights=w, sigma=bl.InverseGammaOnVariance(3, 2), **priors)
    shape = 2 / 3 * (np.diag(1 / w) + 10 + X @ np.linalg.inv(penalty) @ X.T)
    expected = stats.multivariate_t(1 + 0.3 * X.sum(axis=1), shape, df=6).logpdf(y)
    assert_allclose(fit.log_evidence, expected, rtol=1e-12)


def test_multivariate_normal_evidence():
    X, y, _ = rows(9, 2)
    cov = np.array([[2, -1], [-1, 3]])
    fit = bl.fit(X, y, intercept=False, prior=bl.MultivariateNormal([1, 0], cov), sigma=0.7)
    expected = stats.multivariate_normal(X[:, 0], X @ cov @ X.T + 0.49 * np.eye(9)).logpdf(y)
    assert_allclose(fit.log_evidence, expected, rtol=1e-12)


def test_a_prior_in_conflict_gives_two_modes():
    y = 9 + np.random.default_rng(0).normal(size=12) * 0.3
    fit = bl.fit(np.ones(12), y, intercept=False, prior=bl.Normal(0, 1), sigma=bl.HalfCauchy(1))
    nodes = [(mass, np.eye(1), sd) for sd, mass in log_grid(stats.halfcauchy(), 0.03, 1e3, 600)]
    dense = DenseMixture(np.ones((12, 1)), y, np.zeros(1), nodes)
    assert 0.01 < dense.mass[dense.sigmas < 2].sum() < 0.99
    assert_same_posterior(fit, dense, np.ones((12, 1)))


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_values_whose_squares_are_out_of_range(five_rows, size):
    with pytest.raises(ValueError, match=r"`y`.*units"):
        bl.fit("y ~ x", five_rows.assign(y=five_rows["y"] * size))


def test_a_perfect_fit_with_a_group_for_each_row():
    x = np.arange(40)
    with pytest.warns(bl.BayeslinWarning):
        fit = bl.fit("y ~ x + (1 | g)", {"x": x, "y": x, "g": x})
    assert_allclose(fit.coef[:2], [0, 1], atol=1e-6)


def test_moments_that_do_not_exist(five_rows):
    two, one = (bl.fit("y ~ x", five_rows[:n], **CLASSICAL).summary() for n in (4, 3))
    assert np.isinf(two["sd"]).all()
    assert np.isfinite(two["mean"]).all()
    assert not np.isfinite(one[["mean", "sd"]]).any().any()
    assert np.isfinite(one[["lower", "upper"]]).all().all()


@pytest.mark.parametrize(
    ("rows", "options", "reason"),
    [
        (2, CLASSICAL, "cannot determine sigma"),
        (3, {"prior": bl.Flat(), "sigma": bl.Flat()}, "cannot determine sigma"),
        (1, {"prior": bl.Flat(), "sigma": 1}, "cannot determine"),
        (2, {"sigma": bl.Jeffreys()}, "infinite mass at sigma = 0"),
        (5, {"prior": bl.Normal(0, bl.Jeffreys())}, "infinite mass"),
        (5, {"prior": bl.Normal(0, bl.Flat())}, "too few levels or columns"),
    ],
)
@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_an_improper_posterior_says_why(five_rows, rows, options, reason, method):
    with pytest.raises(ValueError, match=f"improper.*{reason}"):
        bl.fit("y ~ x", five_rows[:rows], method=method, **options)


@pytest.mark.parametrize("options", [{"prior": bl.Flat()}, {"sigma": bl.Jeffreys()}])
def test_no_evidence_under_an_improper_prior(five_rows, options):
    with pytest.raises(ValueError, match="improper"):
        _ = bl.fit("y ~ x", five_rows, **options).log_evidence


@given(st.integers(0, 1000), st.integers(-8, 8), st.integers(-8, 8), st.floats(-1e4, 1e4))
def test_defaults_are_free_of_units_and_origin(seed, x_power, y_power, origin):
    X, y, w = rows(12, 2, seed)
    base = bl.fit(X, y, weights=w).predict(X, weights=w)
    moved = (X + origin) * 10.0**x_power
    found = bl.fit(moved, y * 10.0**y_power, weights=7 * w).predict(moved, weights=7 * w)
    assert_allclose(found / 10.0**y_power, base, atol=1e-6)


@given(st.lists(st.integers(1, 4), min_size=8, max_size=8))
def test_counts_equal_repeated_rows(counts):
    X, y, _ = rows(8, 1)
    data = pd.DataFrame({"x": X[:, 0], "y": y})
    formula = "y ~ poly(x, 2) + scale(sin(x))"
    fit, repeated = (
        bl.fit(formula, data, counts=counts),
        bl.fit(formula, data.loc[data.index.repeat(counts)]),
    )
    assert_allclose(fit.summary(), repeated.summary(), rtol=1e-7, atol=1e-9)
    assert_allclose(fit.log_evidence, repeated.log_evidence)
