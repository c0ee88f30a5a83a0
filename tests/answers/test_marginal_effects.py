"""Means, differences and slopes, against least squares and sums written out by hand."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.studies import FLAT, REML, panel

ENDS = ["mean", "lower", "upper"]


@pytest.fixture(scope="module")
def data():
    rows = panel(150)
    rng = np.random.default_rng(1)
    return rows.assign(
        e=rng.choice(["u", "v"], 150, p=[0.7, 0.3]),
        d=rng.choice([4, 6, 8], 150),
        t=rng.random(150) < 0.3,
        n=rng.integers(0, 4, 150),
    )


def classical(formula, data, *signed):
    """Return the estimate and t interval of a signed sum of average predictions."""
    from patsy import build_design_matrices

    ols = smf.ols(formula, data).fit()
    info = getattr(ols.model.data, "design_info", None) or ols.model.data.model_spec
    row = sum(k * np.mean(build_design_matrices([info], rows)[0], 0) for k, rows in signed)
    test = ols.t_test(np.asarray(row))
    return [test.effect[0], *test.conf_int()[0]]


def test_means_and_differences_are_the_classical_ones_when_unbalanced(data):
    formula = "y ~ f * e + f * x"
    fit = bl.fit(formula, data, **FLAT)
    means, pairs = fit.means("f", data.drop(columns=["y", "f"])), fit.differences("f", data, by="e")
    assert list(means) == ["mean", "sd", "lower", "upper"]
    for level in "abc":
        assert_allclose(means.loc[level, ENDS], classical(formula, data, (1, data.assign(f=level))))
    assert list(pairs.index) == list(product("uv", ["b - a", "c - a", "c - b"]))
    own = data[data["e"] == "v"]
    expected = classical(formula, data, (1, own.assign(f="c")), (-1, own.assign(f="a")))
    assert_allclose(pairs.loc[("v", "c - a"), ENDS], expected)
    beyond = fit.differences("f", data, by="e", threshold=expected[2])
    assert_allclose(beyond.loc[("v", "c - a"), "prob_greater"], 0.025)


@pytest.mark.parametrize("right", ["f * e + e * C(d) + C(d) * x + t + h", "f + e * C(d) * t + h:x"])
def test_equal_weights_are_the_whole_grid_of_the_other_categories(data, right):
    fit, grid = bl.fit(f"y ~ {right}", data, **FLAT), data[["x"]]
    for name in "edth":
        grid = grid.merge(data[[name]].drop_duplicates(), how="cross")
    expected = classical(fit.formula, data, (1, grid.assign(f="b")))
    assert_allclose(fit.means("f", data, equal=True).loc["b", ENDS], expected)
    expected = classical(fit.formula, data, (1, grid.assign(f="b", d=6)))
    assert_allclose(fit.means("f", data, by="d", equal=True).loc[(6, "b"), ENDS], expected)
    assert_allclose(fit.means("f", data, at={"d": 6}, equal=True).loc[(6, "b"), ENDS], expected)


def test_equal_weights_reach_inside_a_smooth_by_a_category(data):
    fit = bl.fit("y ~ e + s(x, k=5, by=f) + t", data, seed=0)
    grid = data[["x"]].merge(pd.DataFrame(product("abc", [0, 1]), columns=["f", "t"]), how="cross")
    expected = fit.predict(grid.assign(e="v"))["mean"].mean()
    assert_allclose(fit.means("e", data, equal=True).loc["v", "mean"], expected)


def test_a_split_plot_has_the_textbook_standard_errors():
    blocks, wholes, parts = 5, 3, 4
    rng = np.random.default_rng(0)
    y = sum(rng.normal(0, 2, s) for s in [(5, 1, 1), (5, 3, 1), (1, 3, 4)]) + rng.normal(
        size=(5, 3, 4)
    )
    rows = pd.DataFrame(product("vwxyz", "abc", "pqrs"), columns=["block", "A", "B"])
    fit = bl.fit("y ~ A * B + (1 | block/A)", rows.assign(y=y.ravel()), **REML)
    plots = y.mean(2) - y.mean((1, 2))[:, None] - y.mean((0, 2)) + y.mean()
    within = y - y.mean(2, keepdims=True) - y.mean(0) + y.mean((0, 2))[:, None]
    major = parts * (plots**2).sum() / ((blocks - 1) * (wholes - 1))
    minor = (within**2).sum() / (wholes * (blocks - 1) * (parts - 1))
    for variable, by, variance in [
        ("A", None, 2 * major / (blocks * parts)),
        ("B", None, 2 * minor / (blocks * wholes)),
        ("B", "A", 2 * minor / blocks),
        ("A", "B", 2 * (major + (parts - 1) * minor) / (blocks * parts)),
    ]:
        assert_allclose(fit.differences(variable, rows, by)["sd"], variance**0.5, rtol=1e-5)
    assert_allclose(fit.means("A", rows)["mean"], y.mean((0, 2)))


def test_slopes_go_through_powers_logs_interactions_and_offsets(data):
    fit = bl.fit("y ~ f * x + I(x**2) + log(x) + offset(x / 4)", data, **FLAT)
    rows = pd.DataFrame(0.0, data.index, fit.coef.index)
    rows["x"], rows["I(x ** 2)" if "I(x ** 2)" in rows else "I(x**2)"] = 1.0, 2 * data["x"]
    rows["log(x)"] = 1 / data["x"]
    rows["f[T.b]:x"], rows["f[T.c]:x"] = 1.0 * (data["f"] == "b"), 1.0 * (data["f"] == "c")
    for found, along in [
        (fit.slopes("x", data), rows.mean().to_frame().T),
        (fit.slopes("x", data, by="e"), rows.groupby(data["e"]).mean()),
    ]:
        assert_allclose(found["mean"], along @ fit.coef + 0.25, rtol=1e-7)
        assert_allclose(found["sd"] ** 2, np.diag(along @ fit.cov @ along.T), rtol=1e-7)


def test_slopes_of_a_smooth_add_up_to_its_rise(data):
    fit, (nodes, weights) = bl.fit("y ~ s(x)", data), np.polynomial.legendre.leggauss(200)
    found = fit.slopes("x", data, at=15 + 4 * nodes)["mean"] @ weights * 4
    assert_allclose(found, np.diff(fit.predict({"x": [11, 19]})["mean"])[0], rtol=1e-5)


@pytest.mark.parametrize("origin", [0, 1e9, pd.Timestamp("2020-01-01")])
def test_a_slope_keeps_its_digits_far_from_the_origin_and_is_per_day(data, origin):
    steps = pd.to_timedelta(data["x"], "D") if isinstance(origin, pd.Timestamp) else data["x"]
    rows = data.assign(x=origin + steps)
    fit = bl.fit("y ~ x", rows)
    assert_allclose(fit.slopes("x", rows).loc["x"], fit.summary().loc["x"], rtol=1e-6)


@pytest.mark.parametrize(
    "method", ["collapsed", "map", pytest.param("nuts", marks=pytest.mark.slow)]
)
def test_answers_are_about_the_population_unless_groups_are_kept(data, method):
    fit = bl.fit("y ~ x + f + (x | g)", data, method=method, seed=0)
    table = fit.summary().iloc[:, :4]
    assert_allclose(fit.slopes("x", data).loc["x"], table.loc["x"], rtol=1e-6)
    assert_allclose(fit.differences("f", data).iloc[0, :4], table.loc["f[T.b]"], rtol=1e-6)
    own = fit.slopes("x", data, by="g", groups=["g"])["mean"]
    assert_allclose(own, [fit.coef["x"] + fit.coef[f"x|g[{g}]"] for g in own.index], rtol=1e-7)
    found = fit.means("g", data, groups=["g"]).loc["g3", "mean"]
    assert_allclose(found, fit.predict(data.assign(g="g3"))["mean"].mean())


def test_counts_are_repeated_rows(data):
    fit, long = (
        bl.fit("y ~ f * poly(x, 2)", data, counts="n"),
        data.loc[data.index.repeat(data["n"])],
    )
    for ask, name in [(fit.means, "f"), (fit.differences, "f"), (fit.slopes, "x")]:
        expected = ask(name, long, by="e", counts=1)
        assert_allclose(ask(name, data, by="e"), expected, rtol=1e-7)
        assert_allclose(ask(name, data.drop(columns="n"), "e", counts=data["n"]), expected, 1e-7)


def test_any_source_of_rows_will_do(data, tmp_path):
    fit = bl.fit("y ~ C(d) * x", data)
    data.to_csv(tmp_path / "rows.csv", index=False)
    expected = fit.means("d", data)
    assert list(expected.index) == [4, 6, 8]
    for rows in (
        tmp_path / "rows.csv",
        pl.DataFrame(data[["x", "d"]].to_dict("list")),
        [data[:9], data[9:]],
    ):
        pd.testing.assert_frame_equal(fit.means("d", rows), expected)
    X = data[["x", "d"]].to_numpy()
    plain = bl.fit(X, data["y"])
    assert_allclose(plain.slopes("x1", X).iloc[0], plain.summary().loc["x1"], rtol=1e-7)


def test_rows_with_missing_values_are_dropped_with_a_warning(data):
    fit = bl.fit("y ~ f * x", data)
    with pytest.warns(bl.DataWarning, match="Dropped 1 of 150"):
        found = fit.means("f", data.assign(x=data["x"].mask(data.index == 0)))
    assert_allclose(found, fit.means("f", data[1:]))


def test_a_mean_that_needs_an_empty_cell_is_named(data):
    rows = data[(data["f"] != "c") | (data["e"] != "v")]
    with pytest.warns(bl.DataWarning):
        fit = bl.fit("y ~ f * e + x", rows)
    with pytest.warns(bl.DataWarning, match="do not determine 'c': .* f = c, e = v"):
        fit.means("f", rows)
    with pytest.warns(bl.DataWarning, match=r"determine \('v', 'c - a'\), \('v', 'c - b'\):"):
        fit.differences("f", rows, by="e")
    fit.means("f", rows, at=["a", "b"])
    fit.differences("x", rows, at=[10, 20], equal=True)  # the empty cell cancels


def test_an_interval_has_the_asked_probability(data):
    found = bl.fit("y ~ f", data, prior=bl.Flat(), sigma=2).means("f", data, prob=0.8)
    cells = data.groupby("f")["y"]
    assert_allclose(found["upper"], stats.norm.ppf(0.9, cells.mean(), 2 / cells.size() ** 0.5))


@pytest.mark.parametrize(
    ("ask", "variable", "options", "message"),
    [
        ("means", "log(x)", {}, "must name a predictor's column"),
        ("means", "x", {}, "Give its values"),
        ("means", "g", {}, "only labels groups"),
        ("means", "g", {"groups": "g", "at": ["new"]}, "no level 'new'"),
        ("means", "f", {"at": ["z"]}, "has not seen"),
        ("means", "f", {"at": {"y": 1}}, "`at` sets `y`"),
        ("means", "x", {"at": [1, np.nan]}, "needs a list of values"),
        ("means", "f", {"by": "f"}, "cannot be in `by`"),
        ("means", "f", {"by": "E"}, "Did you mean `e`"),
        ("differences", "x", {"at": 3}, "0 pairs"),
        ("slopes", "f", {}, "is a category"),
        ("slopes", "x", {"at": [12, 15]}, "jumps at x = 15"),
        ("slopes", "n", {}, "it ends there"),
    ],
)
def test_a_question_without_an_answer_is_refused(data, ask, variable, options, message):
    fit = bl.fit("y ~ f + log(x) + I(x > 15) + sqrt(n) + (1 | g)", data)
    with pytest.raises(ValueError, match=message):
        getattr(fit, ask)(variable, data, **options)


def test_by_takes_names_and_not_labels(data):
    with pytest.raises(TypeError, match="Put labels in `data`"):
        bl.fit("y ~ f", data).means("f", data, by=data["x"] > 15)


def test_differences_against_a_control():
    rows = panel()
    fit = bl.fit("y ~ x * f", rows)
    found = fit.differences("f", rows, at={"x": [11, 19]}, against="b")
    assert list(found.loc[11].index) == ["a - b", "c - b"]
    for (x, pair), row in found.iterrows():
        sides = ({"x": [x], "f": [level]} for level in pair.split(" - "))
        assert_allclose(row, fit.contrast(*sides))
    assert list(fit.differences("x", rows, at=[12.0, 15, 18], against=15).index) == [
        "12 - 15",
        "18 - 15",
    ]
    with pytest.raises(ValueError, match=r"`against`.*'a', 'b', 'c'"):
        fit.differences("f", rows, against="d")
