import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import band, key, line, note, parts, points


def test_each_fit_has_its_own_curve_and_bands(table, classical):
    fits = {"line": classical("y ~ x", table), "adjusted": classical("y ~ x + z", table)}
    ax = bl.plot.predictive(fits, iter([table]), at={"z": 9}, prob=0.8)
    at = line(ax, "curve")[0]
    first, second = (
        smf.ols(fit.formula, table).fit().get_prediction(pd.DataFrame({"x": at, "z": 9}))
        for fit in fits.values()
    )
    assert_allclose(line(ax, "curve", 0)[1], first.predicted_mean)
    assert_allclose(line(ax, "curve", 1)[1], second.predicted_mean)
    for part in ("mean", "obs"):
        assert_allclose(band(ax, part)[1:], first.conf_int(part == "obs", 0.2).T)
        edges = [line(ax, part, k)[1] for k in (1, 2)]
        assert_allclose(edges, second.conf_int(part == "obs", 0.2).T)
    assert_allclose(points(ax), [table.x, table.y])
    assert key(ax)[:2] == list(fits)
    assert note(ax).startswith("adjusted: for z = 9;")


@pytest.mark.parametrize(("options", "curves"), [({"by": "g"}, 6), ({"x": "g"}, 2)])
def test_categories_keep_the_fits_apart(table, options, curves):
    fit = bl.fit("y ~ x + g", table)
    ax = bl.plot.predictive({"exact": fit, "MAP": fit.refit(method="map")}, table, **options)
    styles = {(c.get_color(), c.get_linestyle(), c.get_marker()) for c in parts(ax, "curve")}
    assert len(styles) == curves
    assert "MAP: the outer band is plug-in" in note(ax)


def test_arrays_and_smoothers(table):
    X = table[["x"]].to_numpy()
    ax = bl.plot.predictive({1: bl.fit(X, table.y), 2: bl.fit(X, table.y, sigma=1.0)}, X, table.y)
    assert key(ax)[:2] == ["1", "2"]
    ax = bl.plot.predictive({"a": bl.fit("y ~ x", table), "b": bl.local("y ~ x", table)}, table)
    assert np.isfinite(line(ax, "curve", 1)).all()


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("log(y) ~ x + g", 60, "same response"),
        ("y ~ z + g", 60, "For the fit 'other': `x` must name"),
        ("y ~ x + g", 45, "different levels of `g`"),
    ],
)
def test_fits_that_cannot_share_axes_are_refused(table, formula, rows, message):
    fits = {"one": bl.fit("y ~ x + g", table), "other": bl.fit(formula, table[:rows])}
    with pytest.raises(ValueError, match=message):
        bl.plot.predictive(fits, table, by="g")
