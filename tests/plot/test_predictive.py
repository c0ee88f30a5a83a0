import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import dates
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import band, bars, key, line, note, parts, points, ticks


def test_bands_are_the_classical_ones_at_typical_values(table, classical):
    ax = bl.plot.predictive(classical("y ~ g + x + z", table), table, prob=0.8)
    at, mean = line(ax, "curve")
    new = pd.DataFrame({"x": at, "z": table.z.mean(), "g": "b"})
    right = smf.ols("y ~ g + x + z", table).fit().get_prediction(new).summary_frame(alpha=0.2)
    assert_allclose(at[[0, -1]], [table.x.min(), table.x.max()])
    assert_allclose(mean, right["mean"])
    for part in ("mean", "obs"):
        assert_allclose(band(ax, part)[1:], right[[f"{part}_ci_lower", f"{part}_ci_upper"]].T)
    assert_allclose(points(ax), table[["x", "y"]].T)
    assert ((parts(ax, "rows")[0].get_alpha() > 0.5) == (table.g == "b")).all()
    assert note(ax).startswith(f"For g = b, z = {table.z.mean():.4g}")
    assert key(ax) == ["mean", "80% for the mean", "80% for a new observation"]


def test_a_split_draws_each_level_over_its_own_rows(table, classical):
    ax = bl.plot.predictive(classical("y ~ g * x + z", table), table, by="g", at={"z": 3})
    model = smf.ols("y ~ g * x + z", table).fit()
    for k, (level, rows) in enumerate(table.groupby("g")):
        at, mean = line(ax, "curve", k)
        assert_allclose(at[[0, -1]], [rows.x.min(), rows.x.max()])
        assert_allclose(mean, model.predict(pd.DataFrame({"x": at, "g": level, "z": 3})))
        assert_allclose(parts(ax, "rows")[k].get_offsets(), rows[["x", "y"]])
    assert key(ax)[:3] == ["g = a", "g = b", "g = c"]


def test_a_number_splits_at_low_middle_and_high_values(table):
    ax = bl.plot.predictive(bl.fit("y ~ x * z", table), table, by="z")
    values = [float(name.removeprefix("z = ")) for name in key(ax)[:3]]
    assert_allclose([(table.z < value).mean() for value in values], [0.1, 0.5, 0.9], atol=0.03)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [4, 6, 8], [False, True, True]])
def test_a_category_gives_intervals(table, classical, labels):
    data = table.assign(g=table.g.map(dict(zip("abc", labels, strict=True))))
    ax = bl.plot.predictive(classical("y ~ C(g)", data), data)
    levels = pd.DataFrame({"g": sorted(set(labels))})
    right = smf.ols("y ~ C(g)", data).fit().get_prediction(levels).summary_frame()
    assert ticks(ax, "x") == [str(level) for level in levels.g]
    assert_allclose(bars(ax, "obs")[:, :, 1], right[["obs_ci_lower", "obs_ci_upper"]])
    assert_allclose(points(ax)[0].round(), pd.factorize(data.g)[0])


def test_sampled_curves_spread_as_the_mean_does(table):
    fit = bl.fit("y ~ x", table)
    drawn = np.array(
        [c.get_ydata()[0] for c in parts(bl.plot.predictive(fit, None, curves=300), "draw")]
    )
    assert len(drawn) == 300
    sd = fit.predict({"x": [table.x.min()]})["mean_sd"][0]
    assert drawn.std() == pytest.approx(sd, rel=4 / np.sqrt(2 * 300))


def test_missing_values_repeated_labels_and_a_transformed_response(table):
    fit = bl.fit("log(y) ~ x", table)
    data = table.assign(x=table.x.mask(table.index < 5)).set_axis([7] * 60)
    ax = bl.plot.predictive(fit, data)
    assert_allclose(points(ax), [table.x[5:], np.log(table.y[5:])])
    assert ax.get_ylabel() == "log(y)"


def test_the_outer_band_is_for_a_stated_weight(table, classical):
    model = smf.wls("y ~ x", table, weights=table.w).fit()
    for weights, typical in (("w", table.w.median()), (table.w, table.w.mean())):
        ax = bl.plot.predictive(classical("y ~ x", table, weights=weights), table)
        at, _, upper = band(ax, "obs")
        right = model.get_prediction(pd.DataFrame({"x": at}), weights=np.full(len(at), typical))
        assert_allclose(upper, right.conf_int(obs=True)[:, 1])
        assert note(ax) == f"A new observation has weight {typical:.3g}"


def test_a_group_term_stands_for_the_population_unless_split(table):
    data = table.assign(g=np.arange(60) // 5)
    fit = bl.fit("y ~ x + (1 | g)", data)
    ax = bl.plot.predictive(fit, data)
    at, mean = line(ax, "curve")
    assert_allclose(mean, fit.coef["Intercept"] + fit.coef["x"] * at)
    assert note(ax) == "For the population of g"
    ax = bl.plot.predictive(fit, data, by="g")
    at, mean = line(ax, "curve", 11)
    assert_allclose(mean, fit.predict({"x": at, "g": [11] * len(at)})["mean"])
    assert not parts(ax, "obs")


def test_dates_lie_on_a_date_axis_in_their_zone_and_every_cycle_is_drawn():
    when = pd.date_range("2024-01-01", periods=2400, freq="h", tz="Asia/Tokyo")
    data = pd.DataFrame({"when": when, "y": np.sin(np.arange(2400) * np.pi / 12)})
    ax = bl.plot.predictive(bl.fit("y ~ fourier(when, 1, 1)", data, sigma=0.1), data)
    at, mean = line(ax, "curve")
    assert_allclose(points(ax)[0], dates.date2num(when), rtol=1e-12)
    assert_allclose(np.interp(dates.date2num(when), at, mean), data.y, atol=0.02)
    assert ax.format_xdata(at[0]) == "2024-01-01 00:00:00"


def test_arrays_are_taken_as_the_fit_took_them(table):
    x, y = table[["x", "z"]].to_numpy(), table.y.to_numpy()
    fit = bl.fit(x, y)
    assert_allclose(points(bl.plot.predictive(fit, x, y)), [table.x, y])
    assert_allclose(points(bl.plot.predictive(fit, x, "x1", y=y)), [table.z, y])
    with pytest.raises(TypeError, match="pass `y`"):
        bl.plot.predictive(fit, x)


def test_many_rows_are_sampled_evenly_from_all_chunks():
    x = np.arange(30_000.0)
    chunks = [{"x": part, "y": np.sin(part)} for part in np.split(x, 10)]
    ax = bl.plot.predictive(bl.fit("y ~ x", chunks), iter(chunks))
    at, y = points(ax)
    assert_allclose(y, np.sin(at))
    assert_allclose(np.histogram(at, 5)[0], 1000, atol=4 * np.sqrt(1000))
    assert note(ax) == "Showing a random 5,000 of 30,000 rows"


@pytest.mark.parametrize("method", ["local", "neighbors"])
def test_smoothers_are_drawn_too(table, method):
    fit = getattr(bl, method)("y ~ x", table)
    at, lower, _ = band(bl.plot.predictive(fit, table), "mean")
    assert_allclose(lower, fit.predict({"x": at})["mean_lower"])
    with pytest.raises(ValueError, match="posterior"):
        bl.plot.predictive(fit, table, curves=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "w"}, r"`x` must name .*\['x', 'g'\]"),
        ({"x": "g", "by": "g"}, "different predictors"),
        ({"at": {"g": ["a", "b"]}}, "one value"),
        ({"at": {"g": "new"}}, "has not seen"),
        ({"curves": 10**6}, "at most"),
        ({"prob": 95}, "`prob`"),
        ({"ax": "left"}, "`ax`"),
    ],
)
def test_bad_input_is_explained(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bl.plot.predictive(bl.fit("y ~ x + g", table), table, **options)
