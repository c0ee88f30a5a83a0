"""`loo(by=)` against the densities of all the rows and of the rest, by n × n matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin import _solve
from bayeslin._diagnostics import leave_group_out, loo_by_group
from bayeslin._solve import downdate
from tests.dense_multilevel import LOC, PRIORS, SCALE, SD, Dense, table
from tests.studies import FLAT, panel

UNCORRELATED = PRIORS | {"correlation_prior": None}


def without(fit, data, by, hyper, log_prior):
    """Return each group's log density and mean residual, given the rest, on a grid of hypers."""
    whole, found = Dense(fit, data, "w"), {}
    total = special.logsumexp(whole.log_likelihood(hyper) + log_prior)
    for level, own in data.groupby(by):
        rest = Dense(fit, data.drop(own.index), "w")
        logs = rest.log_likelihood(hyper) + log_prior
        mean = rest.columns(own) @ (special.softmax(logs) @ rest.conditional(hyper)[0])
        left = own["y"] - mean
        found[level] = total - special.logsumexp(logs), left.mean(), np.sqrt(np.mean(left**2))
    return pd.DataFrame(found, ["elpd", "residual", "rmse"]).T


@pytest.fixture
def one_node(monkeypatch):
    """Give a MAP fit the full posterior's method, with the mode as its only node."""

    def nodes(fitted, cost):
        mode = fitted.posterior.sample_hyper(np.random.default_rng(0), 1)
        return leave_group_out._Nodes(mode, np.ones(1), np.inf)

    monkeypatch.setattr(leave_group_out, "_nodes", nodes)
    monkeypatch.setattr(loo_by_group, "cross_validate", leave_group_out.leave_groups_out)


@pytest.mark.usefixtures("one_node")
@pytest.mark.parametrize("most", [1000, 0], ids=["downdated", "solved"])
@pytest.mark.parametrize(
    ("right", "by", "crossed"),
    [
        ("x + (x | g)", "g", False),
        ("x + (x | g) + (1 | h)", "k", False),
        ("x + (1 | top) + (x || g)", "top", False),
        ("s(x, k=4) + (1 | g) + (z | h)", "f", False),
        ("x + (x | g) + (1 | h)", "h", True),
    ],
)
def test_at_one_node_it_is_a_ratio_of_normal_densities(monkeypatch, right, by, crossed, most):
    monkeypatch.setattr(downdate, "MOST_ROWS", most)
    if crossed:
        monkeypatch.setattr(_solve, "_MOST_CELLS", 0)
    data = table()
    priors = UNCORRELATED if "||" in right else PRIORS
    fit = bl.fit(f"y ~ {right}", data, weights="w", method="map", **priors)
    hyper = {name: np.array([value]) for name, value in fit.summary()["mean"].items()}
    expected = without(fit, data, by, hyper, 0)
    assert_allclose(fit.loo(data, by=by)[list(expected)], expected, rtol=1e-6)


@pytest.fixture(scope="module")
def integrated():
    data = table(30)
    data.loc[data["g"] == "g5", "y"] += 6  # without it, the levels' sd is much smaller
    fit = bl.fit("y ~ x + (1 | g)", data, weights="w", **UNCORRELATED)
    sigma, tau = (
        each.ravel() for each in np.meshgrid(np.geomspace(0.15, 6, 60), np.arange(0.05, 8, 0.1))
    )
    log_prior = stats.halfnorm.logpdf([sigma, tau], scale=SD).sum(axis=0) + np.log(sigma)
    hyper = {"sigma": sigma, "sd(1|g)": tau}
    return data, fit, {by: without(fit, data, by, hyper, log_prior) for by in "gh"}


@pytest.mark.parametrize("by", "gh")
@pytest.mark.parametrize(
    ("method", "error"),
    [("exact", 1e-4), ("collapsed", 0.06), pytest.param("nuts", 0.12, marks=pytest.mark.slow)],
)
def test_the_scales_are_estimated_again_without_each_group(integrated, method, error, by):
    data, fit, expected = integrated
    found = fit.refit(method=method, seed=0).loo(data, by=by)
    assert_allclose(found[list(expected[by])], expected[by], atol=error)
    assert found["n"].to_dict() == data[by].value_counts().to_dict()


def test_under_flat_priors_it_is_the_multivariate_t_of_least_squares():
    data = panel(60).assign(n=np.arange(60) % 3 + 1)
    found = bl.fit("y ~ x", data, counts="n", **FLAT).loo(data, by="g")
    long = data.loc[data.index.repeat(data["n"])]
    X, y = np.vander(long["x"], 2), long["y"].to_numpy()
    for level in found.index:
        out = (long["g"] == level).to_numpy()
        coef, squares, *_ = np.linalg.lstsq(X[~out], y[~out])
        shape = np.eye(out.sum()) + X[out] @ np.linalg.solve(X[~out].T @ X[~out], X[out].T)
        expected = stats.multivariate_t(
            X[out] @ coef, shape * squares / (df := (~out).sum() - 2), df
        )
        assert_allclose(
            found.loc[level, ["mean", "elpd"]], [expected.loc.mean(), expected.logpdf(y[out])]
        )


@pytest.mark.parametrize("most", [1000, 0])
def test_groups_of_one_row_are_ordinary_leave_one_out_under_default_priors(monkeypatch, most):
    monkeypatch.setattr(downdate, "MOST_ROWS", most)
    data = panel(30, 5)
    data.loc[3, "x"] = np.nan
    with pytest.warns(bl.DataWarning, match="Dropped"):
        fit = bl.fit("y ~ x + offset(x / 2) + (1 | g)", data)
    assert_allclose(fit.loo(data, by=data.index).iloc[:, :3], fit.loo(data), atol=1e-5)


def test_the_labels_may_be_an_array_or_several_columns():
    data = panel(60)
    expected = bl.fit("y ~ x", data).loo(data, by="f:h")
    arrays = bl.fit(data[["x"]].to_numpy(), data["y"].to_numpy())
    found = arrays.loo(data[["x"]].to_numpy(), data["y"].to_numpy(), by=list(data["f"] + data["h"]))
    assert_allclose(found, expected)
    assert expected.index.names == ["f", "h"]


def test_a_group_with_a_flat_coefficient_of_its_own_has_no_prediction():
    data = panel(60).eval("own = 1.0 * (h == 'h2')")
    with pytest.warns(bl.DataWarning, match="NaN for 'h2':"):
        found = bl.fit("y ~ x + own", data, **FLAT).loo(data, by="h")
    assert list(found.index[found["elpd"].isna()]) == ["h2"]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("one", "one level"),
        ("difference", "missing value"),
        ("G", "Did you mean"),
        ([1, 2], "`by` has 2"),
    ],
)
def test_bad_labels_are_refused(by, message):
    data = panel(30).assign(one=1, difference=[None, *"ab" * 14, "a"])
    with pytest.raises(ValueError, match=message):
        bl.fit("y ~ x", data).loo(data, by=by)


def test_compare_counts_groups_and_not_rows():
    data = panel()
    fits = {"pooled": bl.fit("y ~ x", data), "grouped": bl.fit("y ~ x + (1 | g)", data)}
    found, each = bl.compare(fits, data, by="g"), [fit.loo(data, by="g") for fit in fits.values()]
    difference = each[0]["elpd"] - each[1]["elpd"]
    assert_allclose(
        found.loc["pooled", ["elpd_diff", "diff_se"]],
        [difference.sum(), difference.std() * 12**0.5],
    )
    assert (
        found.loc["grouped", "loo_rmse"] > 1.3 * bl.compare(fits, data).loc["grouped", "loo_rmse"]
    )


@pytest.mark.slow
def test_heavy_tails_with_many_degrees_of_freedom_are_nearly_gaussian():
    data = panel(200).assign(pair=np.arange(200) // 2)
    heavy = bl.fit("y ~ x", data, likelihood=bl.StudentT(1e4), seed=0).loo(data, by="pair")
    assert_allclose(heavy, bl.fit("y ~ x", data).loo(data, by="pair"), atol=0.06)


def with_noise(data, hyper):
    """Return the (K, n, n) covariance of `y ~ x + (1 | g)` under `f + ar(t, by=g)`, or a part."""
    zero, same = np.zeros(len(hyper)), data["g"].to_numpy()[:, None] == data["g"].to_numpy()
    logs = np.array([hyper.get(f"log_sigma[f[T.{f}]]", zero) for f in data["f"]]).T
    sds, lags = (
        hyper[["sigma"]].to_numpy() * np.exp(logs),
        abs(np.subtract.outer(*[data["t"].to_numpy()] * 2)),
    )
    ar, tau = (np.array(hyper.get(k, zero))[:, None, None] for k in ("ar[1]", "sd(1|g)"))
    X = np.vander(data["x"], 2)
    return SCALE**2 * X @ X.T + same * (tau**2 + sds[..., None] * sds[:, None] * ar**lags), X


@pytest.mark.usefixtures("one_node")
@pytest.mark.parametrize("by", ["g", "h"], ids=["whole series", "cut series"])
@pytest.mark.parametrize("noise", ["~ f", "~ f + ar(t, by=g)"])
def test_noise_formulas_at_one_node(noise, by):
    data = table().assign(f=list("abc") * 16)
    data["t"] = data.groupby("g").cumcount()
    fit = bl.fit("y ~ x + (1 | g)", data, noise=noise, method="map", **UNCORRELATED)
    (cov,), X = with_noise(data, fit.summary()[["mean"]].T)
    found, left = fit.loo(data, by=by), data["y"].to_numpy() - LOC * X.sum(axis=1)
    for level in found.index:
        out = (data[by] == level).to_numpy()
        gain = np.linalg.solve(cov[~out][:, ~out], cov[~out][:, out]).T
        expected = stats.multivariate_normal(
            gain @ left[~out], cov[out][:, out] - gain @ cov[~out][:, out]
        )
        assert_allclose(found.loc[level, "elpd"], expected.logpdf(left[out]), rtol=1e-6)
        if by == "g" or "ar" not in noise:
            assert_allclose(
                found.loc[level, "residual"], np.mean(left[out] - expected.mean), rtol=1e-6
            )


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["~ ar(t, by=g)", "~ z"])
def test_noise_parameters_are_estimated_again_without_each_group(noise):
    data = table(60)
    data["t"] = data.groupby("g").cumcount()
    options = UNCORRELATED | {"noise": noise, "noise_prior": bl.Normal(0, 0.5), "seed": 0}
    fit, rest = (
        bl.fit("y ~ x + (1 | g)", rows, **options) for rows in (data, data[data["g"] != "g1"])
    )
    found = fit.loo(data, by="g").loc["g1", "elpd"]
    assert_allclose(found, fit.log_evidence - rest.log_evidence, atol=0.08)
