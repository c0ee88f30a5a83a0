"""All of `Fit` on multilevel models: other routes to the same fit, checks, limits and bad cases."""

import pickle
import tracemalloc
from copy import deepcopy
from functools import cache, reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayeslin as bl
from bayeslin import _engines, _solve
from bayeslin._numerics import importance
from bayeslin._sufficient import cells
from tests.dense_multilevel import PRIORS, REML, errors, table
from tests.oracles import az, slow
from tests.storage.editing import put_record, record_of

FORMULA = "y ~ x + f + (x | g) + (1 | h)"
DATA = table(150, g=12)
NEW = table(8, seed=3, g=8).assign(g=["g0", "g1", "g5", "g11", "new", "new", "g7", "other"])


@cache
def fitted(method="auto"):
    return bl.fit(FORMULA, DATA, method=method)


def assert_same_mode(fit, other, new=NEW):
    assert_allclose(fit.predict(new), other.predict(new), rtol=1e-5, atol=1e-6)


@settings(max_examples=8)
@given(st.floats(-1e6, 1e6), st.floats(-6, 6), st.floats(-1e4, 1e4), st.floats(-6, 6))
def test_the_default_priors_ignore_origins_and_units(shift, power, lift, y_power):
    def moved(data):
        return data.assign(x=(data["x"] + shift) * 10**power, y=(data["y"] + lift) * 10**y_power)

    found = bl.fit(FORMULA, moved(DATA), method="map").predict(moved(NEW)) / 10**y_power
    found.loc[:, ~found.columns.str.endswith("sd")] -= lift
    assert_allclose(found, fitted("map").predict(NEW), rtol=1e-4, atol=1e-4)


def test_the_posterior_ignores_them_too():
    def moved(data):
        return data.assign(x=(data["x"] + 2000) * 1e-3)

    found = bl.fit(FORMULA, moved(DATA)).predict(moved(NEW))
    assert errors(found, fitted().predict(NEW)).max() < 1


def test_default_priors_are_at_the_means_and_stated_ones_as_reported():
    default = fitted().priors
    assert all(isinstance(default[name], bl.AtMeans) for name in ("1|g", "x|g", "cor(1,x|g)"))
    assert default["cor(1,x|g)"].prior.concentration == 2
    stated = fitted().refit(correlation_prior={"g": bl.LKJ(3)}, method="map").priors
    assert stated["cor(1,x|g)"].concentration == 3
    assert isinstance(stated["1|g"], bl.Normal)


def test_a_stream_and_an_update_that_bring_new_levels():
    ordered = DATA.sort_values("g")
    parts = [ordered[:40], ordered[40:41], ordered[41:]]
    whole = bl.fit(FORMULA, DATA, **REML)  # whose priors do not mind which level is the baseline
    assert_same_mode(bl.fit(FORMULA, iter(parts), **REML), whole)
    assert_same_mode(bl.fit(FORMULA, parts[0], **REML).update(parts[1]).update(parts[2]), whole)


def test_dask():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(DATA.sort_values("h").reset_index(drop=True), npartitions=4)
    assert_same_mode(bl.fit(FORMULA, frame, method="map"), fitted("map"))


def test_counts_are_repeated_rows():
    repeated = DATA.loc[DATA.index.repeat(DATA["c"])]
    assert_same_mode(bl.fit(FORMULA, DATA, counts="c", **REML), bl.fit(FORMULA, repeated, **REML))


def test_refit_is_a_fresh_fit():
    assert_same_mode(fitted().refit(**REML), bl.fit(FORMULA, DATA, **REML))


def test_one_estimated_sd_agrees_with_the_exact_method():
    exact = bl.fit("y ~ x + (1 | g)", DATA)
    collapsed = exact.refit(method="collapsed")
    assert (exact.method, collapsed.method) == ("exact", "collapsed")
    assert errors(collapsed.summary(), exact.summary()).max() < 1
    assert collapsed.log_evidence == pytest.approx(exact.log_evidence, abs=0.01)
    assert_allclose(collapsed.loo(DATA), exact.loo(DATA), atol=0.02)


@pytest.mark.parametrize("method", ["auto", "map"])
def test_saving_and_pickling_keep_every_answer(method, tmp_path):
    fit = fitted(method)
    fit.save(tmp_path / "fit.nc")
    for copy in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (copy.method, repr(copy.priors)) == (fit.method, repr(fit.priors))
        assert_frame_equal(copy.summary(), fit.summary(), rtol=1e-9)
        assert_frame_equal(copy.predict(NEW), fit.predict(NEW), rtol=1e-9)
        assert_allclose(copy.sample_predictive(NEW, 5, 0), fit.sample_predictive(NEW, 5, 0))
        assert_same_mode(*(each.refit(method="map").update(NEW) for each in (copy, fit)))


def _leaves(node, path=()):
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _leaves(value, (*path, key))
    yield path


@pytest.mark.parametrize(
    "junk", [None, [[1.0, 2.0]], *map(slow, [-1, 10**12, "a", [], {}, [-1.0], True])]
)
def test_a_damaged_record_is_refused_or_still_answers(junk, tmp_path):
    fit, file = fitted("map"), tmp_path / "fit.nc"
    fit.save(file)
    whole = record_of(file)
    paths = [path for path in _leaves(whole) if path and path[0] in ("factor", "result")]
    assert len(paths) > 10
    for *parents, last in paths:
        record = deepcopy(whole)
        reduce(getitem, parents, record)[last] = junk
        put_record(file, record)
        try:
            loaded = bl.load(file)
        except ValueError as error:
            assert "fit.nc" in str(error)  # noqa: PT017
        else:
            assert np.isfinite(loaded.predict(NEW)).all(axis=None), (parents, last)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_has_the_posterior_that_the_summary_has():
    fit = fitted()
    tree, summary = fit.to_arviz(DATA, seed=0), fit.summary()
    draws = np.dstack(list(tree.posterior.data_vars.values()))
    assert draws.shape == (1, 4000, len(summary))
    assert (np.abs(draws.mean((0, 1)) - summary["mean"]) < 4 * summary["sd"] / 4000**0.5).all()
    assert_allclose(draws.std((0, 1)), summary["sd"], rtol=0.1)
    found = az.loo(tree, pointwise=True)
    elpd = found.elpd_i if hasattr(found, "elpd_i") else found.loo_i
    shared = found.pareto_k.to_numpy() < 0.4  # draws cannot leave out a level's only row
    assert shared.mean() > 0.8
    assert_allclose(elpd.to_numpy()[shared], fit.loo(DATA)["elpd"][shared], atol=0.1)


@pytest.mark.parametrize(
    ("options", "blamed"),
    [
        ({"scale_prior": {"1|h": bl.HalfNormal(0.005)}}, "sd(1|h)"),
        ({"sigma": bl.HalfNormal(0.02)}, "sigma"),
        ({"prior": {"x": bl.Normal(30, 0.1)}}, "x"),
    ],
)
def test_check_names_a_prior_in_conflict(options, blamed):
    found = fitted().refit(**options, method="collapsed").check(DATA).loc["prior"]
    assert not found["ok"]
    assert f"The prior on `{blamed}`" in found["finding"]


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
@pytest.mark.parametrize(
    ("levels", "rows", "sd"), [(3, 20, 0), (20, 50, 0.1), (40, 2, 0.7), (500, 3, 0.6)]
)
def test_check_passes_a_right_model(levels, rows, sd, seed):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.arange(levels * rows) % levels)
    (x, noise), effects = rng.normal(size=(2, len(g))), rng.normal(0, sd, (2, levels))[:, g]
    data = pd.DataFrame({"g": g, "x": x + 2000, "y": effects[0] + effects[1] * x + noise})
    found = bl.fit("y ~ x + (x | g)", data).check(data)
    assert found["ok"].all(), found["finding"][~found["ok"]].tolist()


def _noiseless(noise=0.0):
    """One level has one row, so the prior alone parts its intercept from its slope."""
    data = table(60)
    level = data["g"].str[1].astype(int)
    return data.assign(y=level**2 + np.sin(level) * data["x"] + noise * data["z"])


def test_an_exact_fit_within_the_groups():
    with pytest.warns(bl.DataWarning, match="fits the rows exactly"):
        fit = bl.fit("y ~ x + (x | g)", _noiseless(), **PRIORS)
    known = bl.fit("y ~ x + (x | g)", _noiseless(), **PRIORS | {"sigma": 1e-3})
    fit, known = (each.summary().loc[known.coef.index] for each in (fit, known))
    assert errors(fit, known).max() < 1.5  # each has its own error


@pytest.mark.parametrize("method", ["collapsed", "map"])
def test_effects_that_dwarf_the_noise_get_a_warning(method):
    with pytest.warns(bl.ConvergenceWarning, match="over a million times the noise"):
        bl.fit("y ~ x + (x | g)", _noiseless(1e-9), method=method)


def test_few_levels_under_a_flat_prior():
    flat = {"prior": bl.Flat(), "scale_prior": bl.Flat()}
    with pytest.raises(ValueError, match=r"improper: `1\|g` has too few levels"):
        bl.fit("y ~ x + (1 | g) + (1 | h)", table(60, g=2, h=8), **flat)
    found = bl.fit("y ~ x + (1 | g) + (1 | h)", table(60, g=4, h=8), **flat).summary()
    assert found.loc[["Intercept", "sd(1|g)"], "sd"].tolist() == [np.inf] * 2
    assert np.isfinite(found.loc[["x", "sd(1|h)"]]).all(axis=None)


def test_where_its_diagnostics_fail_collapsed_warns_and_auto_goes_on_to_nuts(monkeypatch):
    monkeypatch.setattr(importance, "_MIN_POINTS", 200)
    monkeypatch.setattr(importance, "_MAX_POINTS", 200)
    with pytest.warns(bl.ConvergenceWarning, match="may be inexact"):
        bl.fit(FORMULA, DATA, method="collapsed")

    def refusal(problem, settings):
        raise ValueError("too large")

    monkeypatch.setitem(_engines._ENGINES, "nuts", refusal)
    with pytest.warns(bl.ConvergenceWarning, match="may be inexact") as caught:
        assert bl.fit(FORMULA, DATA).method == "collapsed"
    assert "nuts" not in str(caught[0].message).lower()
    monkeypatch.setitem(_engines._ENGINES, "nuts", _engines._ENGINES["map"])  # compiles nothing
    with pytest.warns(bl.ConvergenceWarning, match="failed its diagnostics.*by NUTS"):
        assert bl.fit(FORMULA, DATA).method == "nuts"


@pytest.mark.parametrize(("method", "label"), [("auto", "Integrating"), ("map", "Optimising")])
def test_progress_is_shown_and_an_interrupt_gets_through(method, label, monkeypatch, capsys):
    calls, solve = iter(range(3)), _solve.Nested.log_likelihood

    def interrupted(self, hyper):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return solve(self, hyper)

    monkeypatch.setattr(_solve.Nested, "log_likelihood", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bl.fit(FORMULA, DATA, method=method, progress=True)
    assert label in capsys.readouterr().err


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def wide(n, **levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.permutation(n) % count for name, count in levels.items()})
    x, (effects, slopes) = rng.normal(size=n), rng.normal(size=(2, levels["g"]))[:, data["g"]]
    return data.assign(x=x, y=effects + slopes * x + rng.normal(size=n))


def test_too_large_a_crossed_part_is_refused_before_its_memory_is_taken():
    data = wide(20_000, g=6000, h=5001)

    def refused():
        with pytest.raises(ValueError, match=r"`h` would have 5,001 effects.* limit is 5,000"):
            bl.fit("y ~ x + (1 | g) + (1 | h)", data)

    assert peak_of(refused) < 8 * 5001**2 / 5


@pytest.mark.parametrize("streamed", [False, True])
def test_too_large_sufficient_statistics_are_refused(streamed, monkeypatch):
    data = wide(4000, g=500, h=400)
    monkeypatch.setattr(cells, "MAX_NUMBERS", 10_000)
    if not streamed:
        monkeypatch.setattr(cells, "gram_schmidt", None)  # none of it is built
    rows = (data[start : start + 500] for start in range(0, 4000, 500)) if streamed else data
    with pytest.raises(ValueError, match="limit of 10,000 numbers"):
        bl.fit("y ~ x + (1 | g) + (1 | h)", rows)


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr("bayeslin._terms.limits.MAX_LEVELS", 11)
    with pytest.raises(ValueError, match="`g` has at least 12 levels, and the limit is 11"):
        bl.fit(FORMULA, DATA)


@pytest.mark.slow
def test_many_levels_take_nothing_of_size_levels_squared_or_draws_by_levels(tmp_path):
    data, fits = wide(100_000, g=20_000), []

    def everything():
        fit = bl.fit("y ~ x + (x | g)", data)
        fit.save(tmp_path / "fit.nc")
        fits.extend([fit, bl.load(tmp_path / "fit.nc")])
        assert len(repr(fit).splitlines()) < 12
        fit.summary(), fit.loo(data), fit.sample_predictive(data[:5])
        fit.sample_predictive(data[:5], prior=True)

    assert peak_of(everything) < 8 * 1000 * 40_000 / 2
    assert_frame_equal(*(fit.predict(data[:9]) for fit in fits))
    truth = pd.Series({"sigma": 1, "sd(1|g)": 1, "sd(x|g)": 1, "cor(1,x|g)": 0})
    found = fits[0].summary().loc[truth.index]
    assert (np.abs(found["mean"] - truth) < 4 * found["sd"]).all()
    with pytest.raises(ValueError, match="`cov` would have 40,002 rows"):
        _ = fits[0].cov


@pytest.mark.parametrize("method", ["auto", "map"])
def test_draws_take_little_more_memory_than_they_fill(method):
    fit, rows = fitted(method), DATA.sample(2000, replace=True, random_state=0)
    fit.to_arviz(DATA[:2])
    for prior in (False, True):
        assert peak_of(lambda p=prior: fit.sample_predictive(rows, prior=p)) < 1.5 * 8 * 1000 * 2000
    assert peak_of(lambda: fit.to_arviz(rows[:300])) < 1.5 * 8 * 4000 * 600
