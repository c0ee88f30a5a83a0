"""Pictures of smooths, held to the fit's own predictions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import key, line, note, parts, points


def mean(fit, **columns):
    return fit.predict(pd.DataFrame(columns))["mean"].to_numpy()


def test_a_curve_for_each_level_or_for_one(table):
    fit = bl.fit("y ~ z + s(x, by=g, k=6)", table, seed=0)
    ax = bl.plot.term(fit, "s(x, by=g, k=6)")
    assert key(ax)[:3] == ["g = a", "g = b", "g = c"]
    curves = [line(ax, "curve", k) for k in range(3)]
    rest = [mean(fit, x=at, z=10, g=g) - y for g, (at, y) in zip("abc", curves, strict=True)]
    assert np.ptp(np.concatenate(rest)) < 1e-8
    ax = bl.plot.term(fit, "s(x, by=g, k=6)[b]", table)
    at, effect = line(ax, "curve")
    assert_allclose(mean(fit, x=at, z=10, g="b") - effect, rest[0][0])
    assert_allclose(points(ax)[0], table.x[table.g == "b"])
    assert "for g = b" in note(ax)


def test_a_varying_coefficient_is_drawn_as_a_slope(table):
    fit = bl.fit("y ~ s(x, k=5) + s(x, by=z, k=5)", table, seed=0)
    ax = bl.plot.term(fit, "s(x, by=z, k=5)", table)
    at, slope = line(ax, "curve")
    assert_allclose(slope, mean(fit, x=at, z=11) - mean(fit, x=at, z=10), atol=1e-8)
    assert ax.get_ylabel() == "slope of y on z"


@pytest.mark.parametrize("season", ["fourier(t, 'year')", "s(t, period='year')"])
def test_trend_season_and_step_are_drawn_apart(season):
    t = pd.date_range("2016-01-01", "2021-12-31", freq="5D")
    days = dates.date2num(t)

    def trend(day):
        return ((day - days.mean()) / 700) ** 2

    def wave(day):
        return np.sin(2 * np.pi * day / 365.25)

    y = np.random.default_rng(0).normal(trend(days) + wave(days) + (t > "2019-01-01"), 0.02)
    table = pd.DataFrame({"t": t, "y": y})
    fit = bl.fit(f"y ~ s(t) + {season} + I(t > '2019-01-01')", table, seed=0)
    at, effect = line(bl.plot.term(fit, "s(t)"), "curve")
    assert_allclose(effect, trend(at) - trend(days).mean(), atol=0.05)
    ax = bl.plot.term(fit, season, table)
    (at, effect), (folded, dots) = line(ax, "curve"), points(ax)
    assert_allclose(np.ptp(at), 365.25)
    assert_allclose(effect, wave(at), atol=0.05)
    assert_allclose(dots, wave(folded), atol=0.1)
    assert folded.max() <= at.max()
    at, effect = line(bl.plot.term(fit, "t"), "curve")
    assert np.ptp(mean(fit, t=pd.to_datetime(at, unit="D")) - effect) < 1e-6


def test_a_surface_is_a_contour_plot_that_is_blank_where_there_are_no_rows():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 900))
    table = pd.DataFrame({"a": a, "b": 1e3 * b, "y": rng.normal(np.sin(3 * a) + 2 * b, 0.1)})
    table = table[(a < 0.5) | (b < 0.5)]
    fit = bl.fit("y ~ te(a, b, k=5)", table, seed=0)
    ax = bl.plot.term(fit, "te(a, b, k=5)", table)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert_allclose(points(ax), [table.a, table.b])
    filled = np.vstack([path.vertices for path in parts(ax, "surface")[0].get_paths()]) / [1, 1e3]
    assert 0.5 < filled.min(axis=1).max() < 0.65
    contours, level = parts(ax, "contours")[0], fit.predict(table)["mean"].mean()
    drawn = [(h, p.vertices) for h, p in zip(contours.levels, contours.get_paths(), strict=True)]
    drawn = [(height, at) for height, at in drawn if len(at)]
    assert len(drawn) > 5
    for height, at in drawn:
        assert_allclose(mean(fit, a=at[:, 0], b=at[:, 1]) - level, height, atol=1e-3)


def test_a_surface_by_level_is_drawn_one_level_at_a_time(table):
    fit = bl.fit("y ~ te(x, z, by=g, k=3)", table, seed=0)
    with pytest.raises(ValueError, match=r"Draw one level, as `te\(x, z, by=g, k=3\)\[a\]`"):
        bl.plot.term(fit, "te(x, z, by=g, k=3)")
    ax = bl.plot.term(fit, "te(x, z, by=g, k=3)[c]", table)
    assert_allclose(points(ax)[0], table.x[table.g == "c"])
