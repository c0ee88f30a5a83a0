"""`groups=`: the population's curve, and a member of a new group."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.fit.studies import REML, panel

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
def test_the_curve_is_that_of_the_plain_coefficients(data, formula, options):
    fit, rows = bl.fit(formula, data, **options), np.vander(NEW["x"], 2, True)
    found = fit.predict(NEW, groups="population")
    assert_allclose(found["mean"], rows @ fit.coef[:2], rtol=1e-9)
    if not options:
        sd = np.sqrt(np.diag(rows @ fit.cov.to_numpy()[:2, :2] @ rows.T))
        assert_allclose(found["mean_sd"], sd, rtol=1e-6)
    strangers = fit.predict(NEW.assign(g="new", h="new"))
    assert_allclose(found.filter(like="obs"), strangers.filter(like="obs"), rtol=1e-9)
    assert (found["mean_sd"] < strangers["mean_sd"]).all()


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


def test_score_takes_each_row_as_a_stranger(fit, data):
    found = fit.score(data[["x", "y"]], groups="population")
    assert_allclose(found, fit.score(data.assign(g="new", h="new")), rtol=1e-9)


def test_a_contrast_of_the_population_is_the_slope(fit):
    found = fit.contrast({"x": [11]}, {"x": [10]}, groups="population")
    assert_allclose(found[:4], fit.summary().loc["x"][:4], rtol=1e-6)


@pytest.mark.parametrize("labels", [{}, {"g": "new"}])
def test_a_contrast_says_when_it_is_about_particular_levels(fit, data, labels):
    rows = data.assign(**labels)
    with pytest.warns(bl.BayeslinWarning, match="levels of `g`, so"):
        found = fit.contrast(rows.assign(x=11), rows.assign(x=10))
    assert found.equals(fit.contrast(rows.assign(x=11), rows.assign(x=10), groups=["g", "h"]))


def test_a_contrast_in_which_the_levels_cancel_is_quiet(data):
    fit = bl.fit("y ~ x + (1 | g)", data)
    found = fit.contrast(data.assign(x=11), data.assign(x=10)[::-1])
    assert_allclose(found["sd"], fit.summary().loc["x", "sd"], rtol=1e-8)


@pytest.mark.parametrize("groups", ["Population", ["g", "x"], True, 0])
def test_an_unknown_grouping_is_refused(fit, groups):
    with pytest.raises(ValueError, match=r"Use \"population\" or a name among \['g', 'h'\]"):
        fit.predict(NEW, groups=groups)


def test_a_model_without_groups_is_its_own_population(five_rows):
    for fit in (bl.fit("y ~ x", five_rows), bl.fit(five_rows[["x"]], five_rows["y"])):
        assert fit.predict(NEW, groups="population").equals(fit.predict(NEW))
