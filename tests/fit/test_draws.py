"""`draws`, `design_matrix`, `diagnostics` and the short summary, by every method."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayeslin as bl
from tests.studies import panel

DATA = panel().assign(u=lambda rows: np.sin(rows.index), t=lambda rows: rows.index)
MODELS = {
    "exact": ("y ~ x + f", {}),
    "one sd": ("y ~ x + (1 | g)", {}),
    "collapsed": ("y ~ x + (x | g) + (1 | h)", {}),
    "noise": ("y ~ x", {"noise": "~ f + ar(t)"}),
}


@pytest.mark.parametrize("model", MODELS)
def test_draws_are_independent_and_match_the_summary(model):
    formula, options = MODELS[model]
    fit = bl.fit(formula, DATA, seed=0, **options)
    draws, summary = fit.draws(seed=0), fit.summary()
    assert list(draws) == list(summary.index)
    z = (draws - summary["mean"]) / summary["sd"]
    assert (z.mean().abs() < 4.5 / 4000**0.5).all()
    assert (((z**2).mean() - 1).abs() < 4.5 * (z**2).std() / 4000**0.5).all()
    assert (z.apply(pd.Series.autocorr).abs() < 4.5 / 4000**0.5).all()
    assert_frame_equal(fit.draws(9, seed=1), fit.draws(9, seed=1))


def test_draws_are_joint():
    """Given its sd, a level with no information has a standard Normal effect."""
    data = DATA.assign(w=np.where(DATA["g"] == "g0", 1e-9, 1), g=DATA["g"].str[:2])
    data = data[data["g"] < "g5"]
    draws = bl.fit("y ~ x + (1 | g) + (1 | h)", data, weights="w", seed=0).draws(seed=0)
    assert abs((draws["1|g[g0]"] / draws["sd(1|g)"]).std() - 1) < 4 / 8000**0.5


def test_too_many_draws_are_refused():
    with pytest.raises(ValueError, match=r"GB of memory.*Lower `n`"):
        bl.fit("y ~ x", DATA).draws(10**10)


@pytest.mark.parametrize("right", ["x * f + offset(u)", "0 + s(x) + (x | g) + (1 | h)"])
def test_the_design_matrix_gives_the_linear_predictor(right):
    fit, new = bl.fit(f"y ~ {right}", DATA, method="map"), DATA[::9].drop(columns="y")
    new.loc[9, "x"], new.loc[18, "g"] = np.nan, "new"
    offset = new["u"] * ("offset" in right)
    assert_allclose(fit.design_matrix(new) @ fit.coef + offset, fit.predict(new)["mean"])
    assert fit.design_matrix(new).index.equals(new.index)
    population = fit.design_matrix(new, groups="population") @ fit.coef + offset
    assert_allclose(population, fit.predict(new, groups="population")["mean"])


def test_the_design_matrix_is_formulaics():
    found = bl.fit("y ~ x * f", DATA).design_matrix(DATA)
    assert_allclose(found, model_matrix("x * f", DATA)[list(found)])


def test_the_short_summary_is_the_population_level_rows():
    fit = bl.fit("y ~ f + s(x) + (1 | g)", DATA, seed=0)
    names = ["Intercept", "f[T.b]", "f[T.c]", "sigma", "sd(s(x))", "sd(1|g)"]
    assert_frame_equal(fit.summary(0.8, group_effects=False), fit.summary(0.8).loc[names])


@pytest.mark.parametrize(
    ("formula", "options", "names"),
    [
        ("y ~ x", {"prior": bl.Flat(), "sigma": bl.Jeffreys()}, []),
        ("y ~ x", {}, ["error", "nodes"]),
        ("y ~ (x | g)", {}, ["ess", "error", "pareto_k", "nodes"]),
        ("y ~ (x | g)", {"method": "map"}, []),
        ("y ~ x", {"prior_only": True}, []),
    ],
)
def test_only_markov_chains_have_their_diagnostics(formula, options, names):
    fit = bl.fit(formula, DATA, seed=0, **options)
    assert list(fit.diagnostics.index) == names
    assert np.isfinite(fit.diagnostics).all()
    assert not {"r_hat", "ess_bulk", "ess_tail"} & set(fit.summary())


def test_nuts_has_its_diagnostics_and_says_when_draws_repeat():
    fit = bl.fit("y ~ x", DATA, method="nuts", seed=0)
    summary = fit.summary()
    worst = [summary["r_hat"].max(), summary["ess_bulk"].min(), summary["ess_tail"].min(), 0]
    assert_allclose(fit.diagnostics[["r_hat", "ess_bulk", "ess_tail", "divergences"]], worst)
    assert_allclose(fit.draws().mean(), summary["mean"])
    assert fit.to_arviz().sample_stats["diverging"].shape == (4, 1000)
    with pytest.warns(bl.ConvergenceWarning, match="repeat"):
        fit.draws(4001)


@pytest.mark.slow
def test_compared_methods_are_named():
    table = bl.fit("y ~ x + (1 | g) + (1 | h)", DATA, seed=0).compare_methods(seed=0)
    assert list(table)[:3] == ["collapsed_mean", "collapsed_sd", "map"]
