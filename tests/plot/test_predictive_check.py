import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.plot.drawn import key, line, note, parts


@pytest.mark.parametrize(("formula", "suits"), [("y ~ 1", False), ("y ~ g", True)])
def test_the_predictive_check_shows_a_missed_second_mode(formula, suits):
    g = np.arange(400) % 2
    data = {"g": g, "y": 8 * g + np.random.default_rng(0).normal(size=400)}
    ax = bl.plot.predictive_check(bl.fit(formula, data), data)
    at, observed = line(ax, "observed")
    simulated = np.array([draw.get_ydata() for draw in parts(ax, "draw")])
    middle = np.abs(at - 4).argmin()
    assert np.trapezoid(observed, at) == pytest.approx(1, abs=0.01)
    assert (simulated[:, middle].min() < observed[middle] < simulated[:, middle].max()) == suits


def test_the_p_value_of_the_mean_is_the_normal_one(table):
    options = {"intercept_prior": bl.Normal(10, 0.5), "sigma": 3.0}
    fit = bl.fit("y ~ 1", table, prior_only=True, seed=0, **options)
    ax = bl.plot.predictive_check(fit, table, stat="mean", draws=4000)
    expected = stats.norm.sf(table.y.mean(), 10, np.sqrt(0.25 + 9 / 60))
    assert note(ax).startswith("Prior predictive check")
    assert abs(float(note(ax).split("= ")[1]) - expected) < 4 * np.sqrt(expected / 4000)
    assert_allclose(line(ax, "observed")[0], table.y.mean())


def test_panels_show_a_column_that_the_formula_leaves_out(table):
    fit = bl.fit("y ~ x + z", table)
    axes = bl.plot.predictive_check(fit, iter([table[:9], table[9:]]), stat=np.mean, by="g")
    assert_allclose([line(ax, "observed")[0, 0] for ax in axes], table.groupby("g").y.mean())
    p_values = [float(ax.get_title().split()[-1]) for ax in axes]
    assert p_values[1] < 0.05 < 0.9 < min(p_values[0], p_values[2])
    (ax,) = bl.plot.predictive_check(fit, table, by="g", levels=["c"], draws=7)
    assert (ax.get_title(), len(parts(ax, "draw"))) == ("g = c", 7)


@pytest.mark.parametrize("stat", [None, "sd"])
def test_a_prior_needs_no_response(table, stat):
    planned, prior = table[["x"]], bl.Normal(0, 1)
    fit = bl.fit("y ~ x", planned, prior=prior, intercept_prior=prior, sigma=1.0, prior_only=True)
    ax = bl.plot.predictive_check(fit, planned, stat=stat, draws=1000)
    assert (key(ax), parts(ax, "observed")) == (["1,000 replicated from the prior"], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stat": "mode"}, "`stat` must be a function or one of"),
        ({"stat": np.sort}, "must return one number"),
        ({"stat": lambda y: np.nan}, "no finite value"),
        ({"by": "h"}, "`by` names 'h'"),
        ({"levels": ["a"]}, "name that column too"),
    ],
)
def test_a_wrong_option_is_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        bl.plot.predictive_check(bl.fit("y ~ x", table), table, **options)
