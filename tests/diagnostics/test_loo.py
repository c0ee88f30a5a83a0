import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._diagnostics import loo
from tests.oracles import CLASSICAL, az

FIXED = {"prior": bl.Normal(0, 2), "intercept_prior": bl.Normal(0, 5), "sigma": bl.HalfCauchy(1)}
MODELS = {
    "classical": ("y ~ x", CLASSICAL),
    "known sigma": ("y ~ x", FIXED | {"sigma": 0.8}),
    "conjugate": (
        "y ~ x",
        {
            "prior": bl.Ridge(2),
            "intercept_prior": bl.Ridge(1),
            "sigma": bl.InverseGammaOnVariance(2, 1),
        },
    ),
    "quadrature": ("y ~ x + offset(w)", FIXED),
    "wide": ("y ~ poly(sin(x), cos(x), w, degree=3, raw=True)", FIXED),
    "groups": ("y ~ x + (1 | g)", FIXED | {"scale_prior": bl.HalfNormal(1)}),
}


def table(n=12, seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=n), rng.uniform(0.5, 2, n)
    columns = {"y": 1 + x + rng.normal(size=n) / np.sqrt(w), "x": x, "w": w}
    g = np.minimum(np.arange(n) // 4 + (np.arange(n) > 0), 3)  # the first row is a group alone
    return pd.DataFrame(columns | {"g": g, "c": 1 + np.arange(n) % 2}, 100 + np.arange(n))


@pytest.mark.parametrize("outlier", [0, 10, 1e5])
@pytest.mark.parametrize("name", MODELS)
def test_loo_equals_refits(name, outlier):
    (formula, options), data = MODELS[name], table()
    data.loc[104, "y"] += outlier
    if name == "wide":
        data["c"] = 1  # a curve through every row would leave repeated rows no noise
    found = bl.fit(formula, data, weights="w", counts="c", **options).loo(data)
    assert found.index.equals(data.index)
    for label in data.index[:6]:
        row, rest = data.loc[[label]], data.assign(c=data["c"] - (data.index == label))
        refit = bl.fit(formula, rest, weights="w", counts="c", **options)
        mean, elpd = refit.predict(row)["mean"].item(), refit.score(row)["log_density"]
        assert_allclose(found.loc[label], [mean, row["y"].item() - mean, elpd], 1e-6, 1e-6)


def test_loo_of_map_is_the_press_residual():
    data = table()
    X = np.vander(data["x"], 2)
    hat = X @ np.linalg.pinv(X)
    fit = bl.fit("y ~ x", data, prior=bl.Flat(), sigma=bl.Flat(), method="map")
    assert_allclose(fit.loo(data)["residual"], (data["y"] - hat @ data["y"]) / (1 - np.diag(hat)))


def test_loo_of_nuts_is_arvizs_and_near_the_exact():
    data = table(40)
    exact = bl.fit("y ~ x", data, weights="w")
    fit = exact.refit(method="nuts", seed=0, draws=900)  # ArviZ's versions round other tails apart
    peer = az.loo(fit.to_arviz(data), pointwise=True, reff=1.0)
    expected = peer.elpd_i if "elpd_i" in dir(peer) else peer.loo_i
    # They also differ on whether a repeated draw at the tail's cutoff is in the tail.
    assert np.isclose(fit.loo(data)["elpd"], expected, rtol=1e-7, atol=0).mean() > 0.75
    assert_allclose(fit.loo(data)["elpd"], expected, atol=1e-3)
    assert_allclose(fit.loo(data), exact.loo(data), atol=0.05)


def influential():
    data = table(40)
    data.loc[100, ["x", "y"]] = 30, -30
    return data


def test_a_row_beyond_importance_sampling_is_integrated():
    exact = bl.fit("y ~ x", data := influential())
    found = exact.refit(method="nuts", seed=0).loo(data)
    assert_allclose(found.loc[100], exact.loo(data).loc[100])


@pytest.mark.slow
@pytest.mark.parametrize("model", [{"prior": bl.Laplace(0, 2)}, {"likelihood": bl.StudentT(30)}])
def test_or_else_refitted(model, monkeypatch):
    data, options = influential(), FIXED | model | {"seed": 0}
    data.loc[100, "y"] = 15  # within the tail that the other rows' draws reach
    fit, row = bl.fit("y ~ x", data, **options), data.loc[[100]]
    rest = bl.fit("y ~ x", data.drop(100), **options)
    found, expected = fit.loo(data).loc[100], rest.predict(row).iloc[0]
    assert abs(found["mean"] - expected["mean"]) < 4 * expected["mean_sd"] * (2 / 1000) ** 0.5
    assert found["elpd"] == pytest.approx(rest.score(row)["log_density"], abs=0.5)
    monkeypatch.setattr(loo, "_MAX_REFITS", 0)
    with pytest.warns(bl.ConvergenceWarning, match="unreliable in row 100"):
        fit.loo(data)


def test_loo_of_a_category_of_one():
    data = table()
    with pytest.warns(bl.DataWarning, match="NaN in row 100"):
        found = bl.fit("y ~ C(g)", data, **CLASSICAL).loo(data)
    assert found["elpd"].isna().tolist() == [True] + [False] * 11


@pytest.mark.parametrize(
    "other", [table(seed=1), table()[1:], table().assign(y=lambda d: d.y + 1e-3)]
)
def test_loo_refuses_other_rows(other):
    with pytest.raises(ValueError, match="not the same rows"):
        bl.fit("y ~ x", table()).loo(other)


def test_score():
    data, new = table(), table(200, seed=1)
    fit = bl.fit("y ~ x", data, prior=bl.Flat(), sigma=0.6, weights="w")
    X, rows = np.vander(data["x"], 2), np.vander(new["x"], 2)
    cov = np.linalg.inv(X.T * data["w"].to_numpy() @ X)
    error = new["y"] - rows @ cov @ X.T @ (data["w"] * data["y"])
    sd = 0.6 * np.sqrt((rows @ cov * rows).sum(axis=1) + 1 / new["w"])
    inside = np.abs(error) < stats.norm.ppf(0.9) * sd
    expected = [np.sqrt(np.mean(error**2)), stats.norm.logpdf(error, 0, sd).mean(), inside.mean()]
    assert_allclose(fit.score(new, prob=0.8), expected)


@pytest.mark.slow
def test_intervals_cover_at_their_rate():
    covered = []
    for seed in range(300):
        data = table(13, seed)
        fit = bl.fit("y ~ x", data[1:], weights="w")
        row, slope = fit.predict(data[:1]).iloc[0], fit.summary().loc["x"]
        y = data["y"].iloc[0]
        covered.append(
            [row["obs_lower"] < y < row["obs_upper"], slope["lower"] < 1 < slope["upper"]]
        )
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 300))


def test_compare():
    data = table(60)
    fits = {"flat": bl.fit("y ~ 1", data, prior=bl.Flat()), "line": bl.fit("y ~ x", data)}
    found, (flat, line) = bl.compare(fits, data), (f.loo(data)["elpd"] for f in fits.values())
    assert list(found.index) == ["line", "flat"]
    assert_allclose(found["elpd"], [line.sum(), flat.sum()])
    assert_allclose(found["elpd_diff"], [0, (flat - line).sum()])
    assert_allclose(found["diff_se"], [0, 60 * stats.sem(flat - line)])
    assert_allclose(found["log_evidence"], [fits["line"].log_evidence, np.nan])


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize(
    ("formula", "rows", "reason"),
    [
        ("y ~ x", 11, "not the same rows"),
        ("y ~ incomplete", 12, "different rows"),
        ("w ~ x", 12, "different responses"),
    ],
)
def test_compare_refuses_different_rows(formula, rows, reason):
    data = table().assign(incomplete=lambda d: d["x"].where(d.index > 100))
    with pytest.raises(ValueError, match=reason):
        bl.compare({"a": bl.fit("y ~ x", data), "b": bl.fit(formula, data[:rows])}, data)
