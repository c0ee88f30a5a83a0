import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import band, bars, line, points, ticks


def test_coefficients_have_the_classical_intervals(table, classical):
    ax = bl.plot.coefficients(classical("y ~ x + g", table))
    model, names = smf.ols("y ~ x + g", table).fit(), ["x", "g[T.b]", "g[T.c]"]
    assert ticks(ax, "y") == names
    assert_allclose(line(ax, "estimate"), [model.params[names], range(3)])
    assert_allclose(bars(ax, "outer")[:, :, 0], model.conf_int(0.05).loc[names])
    assert_allclose(bars(ax, "inner")[:, :, 0], model.conf_int(0.5).loc[names])


def test_a_term_is_centred_and_its_dots_are_partial_residuals(table, classical):
    formula = "y ~ x + z + g"
    ax = bl.plot.term(classical(formula, table), "z", table)
    model = smf.ols(formula, table).fit()
    at, lower, upper = band(ax, "mean")
    ends = np.sort(np.outer(at - table.z.mean(), model.conf_int().loc["z"]))
    assert_allclose([lower, upper], ends.T)
    assert_allclose(points(ax)[1], model.params["z"] * (table.z - table.z.mean()) + model.resid)


@pytest.mark.parametrize(
    ("terms", "name"), [("s(x)", "s(x)"), ("s(x)", "x"), ("x + I(x**2)", "I(x**2)")]
)
def test_a_curve_includes_its_linear_part(table, terms, name):
    fit = bl.fit(f"y ~ z + {terms}", table)
    at, effect = line(bl.plot.term(fit, name), "curve")
    whole = fit.predict({"x": at, "z": np.zeros(len(at))})["mean"]
    assert_allclose(effect, whole - fit.predict(table.assign(z=0))["mean"].mean(), atol=1e-9)


def test_a_group_term_lists_its_levels_by_size(table):
    fit = bl.fit("y ~ z + (1 | g)", table)
    ax = bl.plot.term(fit, "(1 | g)")
    effects = line(ax, "estimate")[0]
    assert ticks(ax, "y")[0] == "b"
    assert_allclose(effects, fit.coef[[f"1|g[{level}]" for level in ticks(ax, "y")]])
    assert (np.diff(effects) < 0).all()


@pytest.mark.parametrize(("name", "message"), [("w", "one of the terms"), ("x:z:g", "room for 2")])
def test_a_term_that_cannot_be_drawn_is_explained(table, name, message):
    with pytest.raises(ValueError, match=message):
        bl.plot.term(bl.fit("y ~ x:z:g", table), name)
