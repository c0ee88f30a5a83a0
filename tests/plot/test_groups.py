"""Pictures of fits with groups, and of the answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.plot.drawn import band, bars, key, line, note, parts, points, ticks
from tests.studies import panel


@pytest.fixture(scope="module")
def data():
    return panel(200, 8)


@pytest.fixture(scope="module")
def fit(data):
    return bl.fit("y ~ x + f + (x | g) + (1 | h)", data, seed=0)


def test_the_band_is_the_populations_and_says_so(fit, data):
    ax = bl.plot.predictive(fit, data.drop(columns=["g", "h"]))
    at, lower, upper = band(ax, "mean")
    expected = fit.predict({"x": at, "f": ["a"] * len(at)}, groups="population")
    assert_allclose([lower, upper], expected[["mean_lower", "mean_upper"]].T)
    assert_allclose(band(ax, "obs")[2], expected["obs_upper"])
    assert key(ax)[1:] == ["95% for the population's mean", "95% for an observation in a new group"]


def test_a_grouping_is_kept_if_named_or_asked_for(fit, data):
    for options in ({"at": {"h": data["h"].mode()[0]}}, {"groups": ["h"]}):
        at, mean = line(ax := bl.plot.predictive(fit, data, **options), "curve")
        new = {"x": at, "f": ["a"] * len(at), "h": [data["h"].mode()[0]] * len(at)}
        assert_allclose(mean, fit.predict(new, groups=["h"])["mean"])
        assert "in the population of g;" in note(ax)
    ax = bl.plot.predictive(fit, data, x="h", groups="population")
    assert np.ptp(line(ax, "curve")[1]) < 1e-12


def test_the_points_and_the_outer_band_can_be_left_out(fit, data):
    ax = bl.plot.predictive(fit, data, points=False, observations=False)
    assert [len(parts(ax, gid)) for gid in ("rows", "obs", "mean")] == [0, 0, 1]


def test_each_panel_has_a_levels_rows_and_curve_and_the_populations(fit, data):
    axes = bl.plot.panels(fit, data, "g", levels=["g5", "g2"])
    assert [ax.get_title() for ax in axes] == ["g = g5", "g = g2"]
    at, mean = line(axes[1], "curve")
    assert_allclose(points(axes[1]), data.loc[data["g"] == "g2", ["x", "y"]].T)
    general = fit.coef["Intercept"] + fit.coef["x"] * at
    assert_allclose(line(axes[1], "population")[1], general)
    assert_allclose(mean, general + fit.coef["1|g[g2]"] + fit.coef["x|g[g2]"] * at)
    with pytest.raises(ValueError, match="must be a category"):
        bl.plot.panels(fit, data, "x")


@pytest.mark.parametrize(("levels", "drawn", "named"), [(50, 50, 50), (90, 90, 0), (900, 400, 0)])
def test_levels_are_all_named_or_none(levels, drawn, named):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(levels, 1)) + rng.normal(size=(levels, 3))
    fit = bl.fit("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(3 * levels) // 3})
    ax, effects = bl.plot.group_effects(fit, "g"), fit.coef.filter(like="|g")
    found = line(ax, "estimate")[0]
    assert (len(found), len(ticks(ax, "y"))) == (drawn, named)
    assert_allclose(found[[0, -1]], [effects.max(), effects.min()])


def test_a_slopes_effects_are_the_tables(fit):
    ax, table = bl.plot.group_effects(fit, "g", "x"), fit.group_effects("g").xs("x", level="effect")
    assert_allclose(bars(ax, "outer")[:, :, 0], table.loc[ticks(ax, "y"), ["lower", "upper"]])


def test_means_are_the_tables(fit, data):
    ax, table = bl.plot.means(fit, "f", data, by="h", prob=0.8), fit.means("f", data, "h", prob=0.8)
    assert (ticks(ax, "x"), key(ax)[1]) == (["a", "b", "c"], "h = h1")
    assert_allclose(bars(ax, "interval", 1)[:, :, 1], table.loc["h1", ["lower", "upper"]])
    assert_allclose(line(bl.plot.means(fit, "x", data, at=[12, 19]), "estimate")[0], [12, 19])


def test_qq_has_the_studentised_residuals(table, classical):
    import statsmodels.formula.api as smf

    t = smf.ols("y ~ x", table).fit().get_influence().resid_studentized_external
    expected, scores = points(bl.plot.qq(classical("y ~ x", table), table))
    assert_allclose(scores, np.sort(stats.norm.ppf(stats.t.cdf(t, 57))))
    assert_allclose(expected, stats.probplot(t, fit=False)[0], atol=2e-3)


def test_a_correlations_density_stays_in_its_range_and_has_its_mean(fit):
    (ax,) = bl.plot.prior_posterior(fit, "cor(1,x|g)")
    at, height = line(ax, "posterior")
    assert np.abs(at).max() <= 1
    assert abs(np.average(at, weights=height) - fit.correlations.iloc[0]) < 0.01


def test_the_sample_of_rows_is_not_tied_to_data_made_with_a_common_seed():
    rng = np.random.default_rng(0)
    data = {"x": rng.random(20_000), "y": rng.normal(size=20_000)}
    assert np.ptp(points(bl.plot.predictive(bl.fit("y ~ x", data), data))[0]) > 0.99


def test_a_series_and_a_noise_smooths_coefficients_stay_out_of_sight(data):
    rows = data.assign(t=data.groupby("g").cumcount())
    fit = bl.fit("y ~ x", rows, noise="~ s(x, k=4) + ar(t, by=g)", method="map")
    assert note(bl.plot.predictive(fit, rows)) == ""
    smooth_sd = fit.noise.filter(like="[s(x").index[0]
    assert ("ar[1]" in repr(fit), smooth_sd in repr(fit)) == (True, False)


@pytest.fixture(scope="module")
def pupils():
    """Each pupil has one school, sex and age."""
    rng, pupil = np.random.default_rng(0), np.repeat(np.arange(12), 5)
    data = pd.DataFrame({"pupil": pupil, "term": np.tile(np.arange(5.0), 12), "school": pupil // 3})
    data = data.assign(sex=np.where(pupil % 3, "f", "m"), age=8.0 + pupil % 4)
    effects = rng.normal(0, 4, 4)[pupil // 3] + rng.normal(size=12)[pupil] + rng.normal(0, 0.4, 60)
    data["y"] = data.eval("term + 5 * (sex == 'm') + 2 * age") + effects
    return data, bl.fit("y ~ term + sex + age + (1 | school) + (1 | pupil)", data)


def test_a_groups_curve_is_at_its_own_values_and_in_its_own_school(pupils):
    data, fit = pupils
    ends = fit.predict(data)["mean"].to_numpy().reshape(12, 5)[:, [0, -1]]
    axes, both = bl.plot.panels(fit, data, "pupil"), bl.plot.predictive(fit, data, by="pupil")
    assert_allclose([line(ax, "curve")[1, [0, -1]] for ax in axes], ends)
    assert_allclose([line(both, "curve", k)[1, [0, -1]] for k in range(12)], ends)
    assert "each pupil's own" in note(both)
    one = bl.plot.predictive(fit, data, at={"pupil": 9})
    assert_allclose(line(one, "curve")[1, [0, -1]], ends[9])
    along = bl.plot.predictive(fit, data, x="pupil")
    assert_allclose(line(along, "curve")[1], ends.mean(axis=1))


def test_a_stated_value_is_held_for_every_group(pupils):
    data, fit = pupils
    (ax,) = bl.plot.panels(fit, data, "pupil", levels=[0], at={"sex": "f"})
    expected = fit.predict(data[:1].assign(sex="f"))["mean"]
    assert_allclose(line(ax, "curve")[1, 0], expected)


def test_means_say_when_each_level_has_its_own_rows(pupils):
    data, fit = pupils
    assert "each sex's own rows" in note(bl.plot.means(fit, "term", data, "sex", at=[0, 4]))
    adjusted = bl.plot.means(fit, "term", data, at={"term": [0, 4], "sex": ["f", "m"]})
    assert "own" not in note(adjusted)
    gap = line(adjusted, "estimate", 1)[1] - line(adjusted, "estimate")[1]
    assert_allclose(gap, fit.coef["sex[T.m]"])
