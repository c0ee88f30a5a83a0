import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.oracles import slow
from tests.plot.drawn import key, line, parts, points, ticks

KINDS = {
    "known errors": ("y ~ x + offset(z)", {"sigma": "w"}),
    "no intercept": ("y ~ 0 + x + g", {}),
    "smooth and weights": ("y ~ s(x, k=5)", {"weights": "w"}),
    "group slopes": ("y ~ x + (0 + center(z) | g)", {}),
    "map": ("y ~ x", {"method": "map"}),
    "student": ("y ~ x", {"likelihood": bl.StudentT(4), "seed": 0}),
}


@pytest.mark.parametrize("kind", [slow(kind) if kind == "student" else kind for kind in KINDS])
def test_every_plot_of_a_fit_draws_it(table, kind):
    formula, options = KINDS[kind]
    fit = bl.fit(formula, table, **options)
    ax = bl.plot.predictive(fit, table)
    assert np.isfinite(line(ax, "curve")).all()
    assert (len(parts(ax, "obs")), len(parts(ax, "mean"))) == (1, 1)
    assert any("plug-in" in text for text in key(ax)) == (kind == "map")
    ax = bl.plot.residuals(fit, table)
    assert len(points(ax, "inside").T) == round(60 * fit.score(table)["coverage"])
    assert line(bl.plot.coefficients(fit), "estimate")[0, 0] == pytest.approx(fit.coef["x"])
    assert_allclose(points(bl.plot.term(fit, "x", table))[0], table.x)
    assert len(parts(bl.plot.predictive_check(fit, table, draws=5), "draw")) == 5
    at, height = line(bl.plot.prior_posterior(fit, "x")[0], "posterior")
    assert abs(at[height.argmax()] - fit.coef["x"]) < fit.summary().loc["x", "sd"]
    if kind == "student":
        figure = bl.plot.methods(fit, seed=1)[0].figure
        assert key(figure) == ["NUTS"]
        assert figure.get_supxlabel() == "Not available from this fit: closed form, MAP."


def test_a_model_with_no_predictor(table):
    fit = bl.fit("y ~ 1", table)
    assert_allclose(line(bl.plot.predictive(fit, table), "curve"), [[0], fit.coef])
    assert ticks(bl.plot.coefficients(fit), "y") == ["Intercept"]


def test_names_stay_text_and_settings_stay_put(table):
    before = dict(matplotlib.rcParams)
    data = table.rename(columns={"x": "_x $^$", "y": r"$\oops$", "g": "_g"})
    data["_g"] = data["_g"].map({"a": "$_$", "b": "_b", "c": "c"})
    formula = r"`$\oops$` ~ `_x $^$` + _g"
    fit, figure = bl.fit(formula, data), Figure()
    axes = figure.subplots(3, 3).ravel()
    assert "_g = _b" in key(bl.plot.predictive(fit, data, by="_g", ax=axes[0]))
    assert "$_$" in ticks(bl.plot.predictive(fit, data, "_g", ax=axes[1]), "x")
    assert "_x $^$" in key(bl.plot.ridge_path(bl.ridge_path(formula, data), axes[2]))
    assert "_x $^$" in ticks(bl.plot.coefficients(fit, axes[3]), "y")
    bl.plot.residuals(fit, data, axes[4])
    bl.plot.term(fit, "_x $^$", data, axes[5])
    bl.plot.prior_posterior(fit, "_x $^$", axes[6])
    bl.plot.predictive_check(fit, data, axes[7])
    bl.plot.complexity({"$^$": fit}, data, data, axes[8])
    figure.savefig(io.BytesIO(), format="svg")  # none of these names would parse as mathematics
    assert not any(t.get_parse_math() for t in figure.findobj(Text) if "$^$" in t.get_text())
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("name", ["coefficients", "methods", "descent", "ridge_path"])
def test_another_kind_of_result_is_refused(table, name):
    with pytest.raises(TypeError, match=r"must be the result of bl\..*found NeighborsFit"):
        getattr(bl.plot, name)(bl.neighbors("y ~ x", table))
