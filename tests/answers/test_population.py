"""`groups=`: the population's curve, and a member of a new group."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.studies import REML, panel

NEW = pd.DataFrame({"x": [10.0, 13, 19]})


@pytest.fixture(scope="module")
def data():
    return panel()


@pytest.fixture(scope="module")
def fit(data):
    return bl.fit("y ~ x + (x | g) + (1 | h)", data, seed=0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + (1 | g)", {}), ("y ~ x + (x | g) + (1 | h)", {}), ("y ~ x + (x | g)", REML)],
)
def test_the_curve_is_that_of_the_fixed_effects(data, formula, options):
    fit, rows = bl.fit(formula, data, **options), np.vander(NEW["x"], 2, True)
    found = fit.predict(NEW, groups="population")
    assert_allclose(found["mean"], rows @ fit.coef[:2], rtol=1e-9)
    if not options:
        sd = np.sqrt(np.diag(rows @ fit.cov.to_numpy()[:2, :2] @ rows.T))
        assert_allclose(found["mean_sd"], sd, rtol=1e-6)
    new_groups = fit.predict(NEW.assign(g="new", h="new"))
    assert_allclose(found.filter(like="obs"), new_groups.filter(like="obs"), rtol=1e-9)
    assert (found["mean_sd"] < new_groups["mean_sd"]).all()


def test_a_list_keeps_those_groupings(fit):
    expected = fit.coef["Intercept"] + fit.coef["x"] * NEW["x"] + fit.coef["1|h[h1]"]
    for groups in (["h"], "h"):
        assert_allclose(fit.predict(NEW.assign(h="h1"), groups=groups)["mean"], expected)
    both = NEW.assign(g="g2", h="h1")
    pd.testing.assert_frame_equal(fit.predict(both, groups=["g", "h"]), fit.predict(both))


@pytest.mark.parametrize(("noise", "column"), [(False, "mean_sd"), (True, "obs_sd")])
def test_draws_have_the_spread_of_the_table(fit, noise, column):
    draws = fit.sample_predictive(NEW, 20_000, 1, noise, groups="population")
    table = fit.predict(NEW, groups="population")
    assert (abs(draws.mean(0) - table["mean"]) < 4 * table[column] / 20_000**0.5).all()
    error = ((draws - draws.mean(0)) ** 2).std(0) / 20_000**0.5
    assert (abs(draws.var(0) - table[column] ** 2) < 4 * error).all()


def test_score_takes_each_row_as_of_a_new_group(fit, data):
    found = fit.score(data[["x", "y"]], groups="population")
    assert_allclose(found, fit.score(data.assign(g="new", h="new")), rtol=1e-9)


def test_a_contrast_of_the_population_is_the_slope(fit):
    found = fit.contrast({"x": [11]}, {"x": [10]}, groups="population")
    assert_allclose(found[:4], fit.summary().loc["x"][:4], rtol=1e-6)


def test_a_contrast_is_about_the_population_by_default(fit, data):
    for rows in (data, data[["x"]]):
        found = fit.contrast(rows.assign(x=11), rows.assign(x=10))
        assert_allclose(found[:4], fit.summary().loc["x"][:4], rtol=1e-6)


def test_a_contrast_of_one_level_is_that_levels_own(fit, data):
    rows = data.assign(g="g3")
    found = fit.contrast(rows.assign(x=11), rows.assign(x=10))
    assert_allclose(found["mean"], fit.coef["x"] + fit.coef["x|g[g3]"])
    stranger = fit.contrast({"x": [11], "g": ["new"]}, {"x": [10], "g": ["new"]})
    assert stranger["sd"] > fit.scales["sd(x|g)"]


def test_rows_that_differ_only_in_their_labels_compare_those(fit):
    a, b = ({"x": [12, 12], "h": labels} for labels in (["h0", "h1"], ["h2", "h3"]))
    expected = fit.coef[[f"1|h[h{k}]" for k in range(4)]] @ [0.5, 0.5, -0.5, -0.5]
    assert_allclose(fit.contrast(a, b)["mean"], expected)
    assert fit.contrast(a, b, groups="population")["mean"] == 0


def test_by_a_grouping_gives_each_levels_own_answer(fit, data):
    found = fit.slopes("x", data, by="g")["mean"]
    assert_allclose(found, fit.coef["x"] + fit.coef[[f"x|g[{g}]" for g in found.index]])
    assert_allclose(fit.slopes("x", data, by="g", groups="population")["mean"], fit.coef["x"])


def test_a_levels_own_answer_has_the_groups_that_it_is_nested_in(data):
    data = data.assign(top=data["g"].str[-1].astype(int) % 4).eval("y = y + 9 * top")
    fit = bl.fit("y ~ x + (1 | top) + (1 | g) + (1 | h)", data)
    rows = data.sort_values("g").drop_duplicates("g").assign(x=15)
    expected = fit.predict(rows, groups=["top", "g"])["mean"]
    assert_allclose(fit.means("x", data, by="g", at=15)["mean"], expected)


@pytest.mark.parametrize("index", ["g", ["g", "f"], "x"])
def test_an_index_with_a_columns_name_changes_nothing(data, index):
    fit, indexed = bl.fit("y ~ x + f + (1 | g)", data), data.set_index(index, drop=False)
    for ask in (
        lambda rows: fit.loo(rows, by="g"),
        lambda rows: fit.loo(rows, by=rows["f"]),
        lambda rows: fit.differences("f", rows, by="g"),
        lambda rows: fit.slopes("x", rows, by=["g", "f"]),
        lambda rows: fit.contrast(rows.assign(x=1), rows),
    ):
        assert_allclose(ask(indexed), ask(data))


@pytest.mark.parametrize("method", ["score", "r2", "to_arviz"])
def test_rows_with_a_missing_value_are_not_dropped_in_silence(fit, data, method):
    with pytest.warns(bl.DataWarning, match="Dropped 110 of 120"):
        getattr(fit, method)(data.assign(x=data["x"][:10]))


def test_a_contrast_in_which_the_levels_cancel_is_the_same(data):
    fit = bl.fit("y ~ x + (1 | g)", data)
    found = fit.contrast(data.assign(x=11), data.assign(x=10)[::-1])
    assert_allclose(found["sd"], fit.summary().loc["x", "sd"], rtol=1e-8)


@pytest.mark.parametrize("groups", ["Population", ["g", "x"], True, 0])
def test_an_unknown_grouping_is_refused(fit, groups):
    with pytest.raises(ValueError, match=r"\"typical\" or a name among \['g', 'h'\]"):
        fit.predict(NEW, groups=groups)


def test_a_model_without_groups_is_its_own_population(five_rows):
    for fit in (bl.fit("y ~ x", five_rows), bl.fit(five_rows[["x"]], five_rows["y"])):
        assert fit.predict(NEW, groups="population").equals(fit.predict(NEW))
