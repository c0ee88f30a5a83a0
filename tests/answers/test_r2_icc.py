"""R², the intraclass correlation, the groups' table, and predictions on y's own scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._posterior import weighted
from tests.studies import FLAT, REML, panel

DRAWS = 8000  # behind `r2` and `icc`


@pytest.fixture(scope="module")
def data():
    return panel()


def assert_same_law(found, draws):
    error = draws.std() * np.hypot(DRAWS**-0.5, len(draws) ** -0.5)
    assert_allclose(found[["mean", "sd"]], [draws.mean(), draws.std()], atol=4 * error)
    assert_allclose(found[["lower", "upper"]], np.quantile(draws, [0.025, 0.975]), atol=16 * error)


def test_r2_of_a_line_is_that_of_draws_made_by_hand(data):
    x, y, n, rng = data["x"], data["y"], len(data), np.random.default_rng(0)
    line = stats.linregress(x, y)
    variance = ((y - line.intercept - line.slope * x) ** 2).sum() / rng.chisquare(n - 2, 200_000)
    explained = rng.normal(line.slope, np.sqrt(variance / (n - 1) / x.var())) ** 2 * x.var()
    found = bl.fit("y ~ x", data, **FLAT).r2(data)
    assert_same_law(found.loc["marginal"], explained / (explained + variance))
    assert_allclose(found.loc["conditional"], found.loc["marginal"])


def test_r2_is_as_smooth_when_draws_share_a_few_nodes(data, monkeypatch):
    fit = bl.fit("y ~ x + (1 | g) + (1 | h)", data)
    full = fit.r2(data)
    monkeypatch.setattr(weighted, "_SUMMARY_SECONDS", 0)
    errors = (fit.r2(data) - full).div(full["sd"], axis=0).abs()
    assert (errors < [0.07, 0.07, 0.2, 0.2]).all(axis=None)  # 4 Monte Carlo errors of a difference


def test_r2_and_icc_of_reml_are_nakagawas(data):
    fit = bl.fit("y ~ x + offset(x / 9) + (x | g) + (1 | h)", data, **REML)
    a, b, c = fit.scales[["sd(1|g)", "sd(x|g)", "sd(1|h)"]]
    x = data["x"]
    plain = ((fit.coef["x"] + 1 / 9) * x).var()
    groups = np.mean(a**2 + 2 * fit.correlations.iloc[0] * a * b * x + (b * x) ** 2) + c**2
    expected = np.array([plain, plain + groups]) / (plain + groups + fit.sigma**2)
    assert_allclose(fit.r2(data)["mean"], expected)
    found, middle = fit.icc(), x.mean()
    a = np.sqrt(a**2 + 2 * fit.correlations.iloc[0] * a * b * middle + (b * middle) ** 2)
    assert_allclose(found["mean"][["g", "h"]], np.array([a, c]) ** 2 / (a**2 + c**2 + fit.sigma**2))
    assert found.iloc[:, 1:].isna().all(axis=None)


@pytest.mark.parametrize("method", ["exact", "collapsed"])
def test_icc_of_a_balanced_design_is_that_of_its_two_sums_of_squares(method):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(15, 1)) + rng.normal(size=(15, 4))
    rows = {"y": y.ravel(), "g": np.repeat(np.arange(15), 4)}
    fit = bl.fit(
        "y ~ (1 | g)", rows, **FLAT, intercept_prior=bl.Flat(), scale_prior=bl.Flat(), method=method
    )
    within = 4 * y.var(axis=1).sum() / rng.chisquare(45, 400_000)
    between = (60 * y.mean(axis=1).var() / rng.chisquare(14 - 1, 400_000) - within) / 4
    within, between = within[between > 0], between[between > 0]
    weights = np.sqrt((between + within / 4) / between).clip(max=50)  # to a flat prior on the sd
    kept = rng.random(len(weights)) < weights / weights.max()
    assert_same_law(fit.icc().loc["g"], (between / (between + within))[kept])


def test_r2_honours_counts_and_weights(data):
    rows = data.assign(n=np.arange(120) % 3, w=4.0)
    long = rows.loc[rows.index.repeat(rows["n"])]
    found = bl.fit("y ~ x + (1 | g)", rows, counts="n", weights="w", **REML).r2(rows)
    assert_allclose(found, bl.fit("y ~ x + (1 | g)", long, **REML).r2(long), rtol=1e-5)


def test_r2_counts_the_whole_variance_of_heavy_noise(data):
    fit = bl.fit("y ~ x", data, likelihood=bl.StudentT(4), method="map")
    plain = (fit.coef["x"] * data["x"]).var()
    assert_allclose(fit.r2(data)["mean"], plain / (plain + stats.t(4, 0, fit.sigma).var()))


def test_icc_needs_intercepts(data):
    with pytest.raises(ValueError, match="no term like"):
        bl.fit("y ~ x + (0 + center(x) | g)", data).icc()


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + (1 | h) + (x | g)"])
def test_group_effects_are_the_summarys_rows_with_their_counts(data, formula):
    fit = bl.fit(formula, data, weights=data["x"])
    found = fit.group_effects("g", 0.8)
    names = [f"{effect}|g[{level}]" for level, effect in found.index]
    assert sorted(names) == sorted(fit.coef.filter(like="|g[").index)
    assert_allclose(found.iloc[:, :4], fit.summary(0.8).loc[names].iloc[:, :4], rtol=1e-7)
    assert found["n"].xs("1", level="effect").to_dict() == data["g"].value_counts().to_dict()
    with pytest.raises(ValueError, match="not a grouping"):
        fit.group_effects("x")


@pytest.mark.parametrize(
    ("left", "forward"),
    [
        ("y", lambda y: y),
        ("log(y)", np.log),
        ("log10(y + 1)", lambda y: np.log10(y + 1)),
        ("log1p(y / 1000)", lambda y: np.log1p(y / 1000)),
        ("sqrt(y)", np.sqrt),
        ("I(100 / y)", lambda y: 100 / y),
        ("I(5 - y ** (1 / 3))", lambda y: 5 - np.cbrt(y)),
        ("scale(log2(y))", None),
    ],
)
def test_the_left_side_takes_predict_response_back_to_predict(data, left, forward):
    rows = data.assign(y=data["y"] + 40)
    logs = np.log2(rows["y"])
    forward = forward or (lambda y: (np.log2(y) - logs.mean()) / logs.std())
    fit, new = bl.fit(f"{left} ~ x + (1 | g)", rows), pd.DataFrame({"x": [11, np.nan]}, [7, 3])
    found, plain = fit.predict_response(new, groups="population"), fit.predict(new, groups=[])
    assert list(found) == ["median", "median_lower", "median_upper", "obs_lower", "obs_upper"]
    assert found.loc[7].argsort().tolist() == [3, 1, 0, 2, 4]
    assert_allclose(np.sort(forward(found.loc[7])), np.sort(plain.loc[7].iloc[[0, 2, 3, 5, 6]]))
    assert found.loc[3].isna().all()


@pytest.mark.parametrize(("left", "end", "limit"), [("sqrt(y)", 3, 0), ("I(1 / y)", 4, np.inf)])
def test_an_end_beyond_the_transforms_range_stops_at_its_limit(left, end, limit):
    fit = bl.fit(f"{left} ~ 1", {"y": [0.01, 0.1, 1, 9, 30]})
    assert fit.predict_response({"x": [0]}).iloc[0, end] == limit


@pytest.mark.parametrize("left", ["abs(y)", "I(y**2)", "log(x / I(y + 40))", "pmax(y, 3)"])
def test_a_left_side_that_cannot_be_undone_is_refused(data, left):
    with pytest.raises(ValueError, match="cannot undo"):
        bl.fit(f"{left} ~ f", data).predict_response(data)


def test_answers_under_a_noise_formula(data):
    rows = data.assign(t=data.groupby("g").cumcount(), z=np.arange(120) / 60)
    fit = bl.fit("y ~ x + (1 | g)", rows, noise="~ z + ar(t, by=g)", **REML)
    noise = np.mean((fit.sigma * np.exp(fit.noise["log_sigma[z]"] * rows["z"])) ** 2)
    plain = (fit.coef["x"] * rows["x"]).var()
    assert_allclose(fit.r2(rows)["mean"].iloc[0], plain / (plain + fit.scales.iloc[0] ** 2 + noise))
    assert_allclose(fit.slopes("x", rows[["x"]]).loc["x"], fit.summary().loc["x"], rtol=1e-6)
    with pytest.raises(ValueError, match="its own ICC"):
        fit.icc()
    with pytest.raises(ValueError, match="must name a predictor"):
        fit.means("z", rows, at=[0, 1])
