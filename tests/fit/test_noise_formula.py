"""Noise formulas through the routes that rows take, and with bad input."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

import bayeslin as bl
from tests.dense_noise import table

REML = {"prior": bl.Flat(), "sigma": bl.Flat(), "noise_prior": bl.Flat(), "method": "map"}
BOTH = "~ g + ar(t, p=2, by=id)"


def series(n=120, rho=0.7, seed=0):
    rng = np.random.default_rng(seed)
    noise = lfilter([1], [1, -rho], rng.normal(size=n + 2000))[2000:]
    return pd.DataFrame({"t": np.arange(n), "x": (x := rng.normal(size=n)), "y": x + noise})


def assert_same(one, other, tolerance=1e-5):
    assert_allclose(one.summary()["mean"], other.summary()["mean"], tolerance, tolerance)


@settings(max_examples=5)
@given(st.integers(0, 1000), st.integers(2, 6), st.booleans())
def test_order_and_chunks_change_nothing(seed, count, shuffled):
    rows = table(length=30, lost=0.1).sort_values(["t", "id"])
    whole = bl.fit("y ~ x + (1 | id)", rows, noise=BOTH, **REML)
    rows = rows.sample(frac=1, random_state=seed) if shuffled else rows
    parts = [rows.iloc[at] for at in np.array_split(range(len(rows)), count)]
    assert_same(bl.fit("y ~ x + (1 | id)", parts, noise=BOTH, **REML), whole)


@pytest.mark.parametrize("route", ["update", "stream", "dask", "dask update"])
def test_new_series_and_levels_may_come_later(route):
    rows = table(length=30, lost=0.1)
    first = rows.eval("id > 0 and id < 4 and t < 20 and g != 'b'")
    old, new = rows[first], rows[~first]
    formula, options = "y ~ x + g + (1 | id)", {"noise": BOTH, **REML}
    if route == "stream":
        found = bl.fit(formula, iter([old, new]), **options)
    elif route == "dask":
        found = bl.fit(formula, dd.from_pandas(rows, 3), **options)
    else:
        found = bl.fit(formula, old, **options).update(
            new if route == "update" else dd.from_pandas(new, 2)
        )
    whole = bl.fit(formula, rows, **options)
    assert_allclose(found.noise[whole.noise.index], whole.noise, atol=1e-5)
    later = rows.query("t > 27").assign(t=31)
    assert_frame_equal(found.predict(later), whole.predict(later), atol=1e-4)


@pytest.mark.parametrize("noise", ["~ x", "~ s(x)", "~ g", BOTH, "~ x + ar(t, by=id)"])
@pytest.mark.parametrize(
    ("formula", "method"), [("y ~ x", "collapsed"), ("y ~ x + (1 | id)", "map")]
)
def test_a_saved_fit_answers_as_it_did(formula, method, noise, tmp_path):
    fit = bl.fit(formula, rows := table(), noise=noise, method=method, draws=100)
    fit.save(tmp_path / "fit.nc", keep_rows="g" in noise)  # some rows are alone in their cells
    new = rows.assign(t=rows.t + 8)
    for again in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(again.summary(), fit.summary())
        assert_frame_equal(again.predict(new), fit.predict(new))
        assert again.priors == fit.priors
    assert np.isfinite(fit.sample_predictive(new, 5, prior=True)).all()


def test_a_fit_keeps_no_rows():
    rows = series(20_000)
    for noise in ("~ x", "~ ar(t, p=2)"):
        assert len(pickle.dumps(bl.fit("y ~ x", rows, noise=noise, **REML))) < 30_000
    fit = bl.fit("y ~ x", rows[:50], noise="~ x", **REML)
    for attempt in (fit.refit, lambda: fit.update(rows[50:60])):
        with pytest.raises(ValueError, match="needs the rows themselves"):
            attempt()


def test_a_missing_value_leaves_a_gap():
    rows = series()
    holes = rows.assign(y=rows.y.where(rows.t % 7 != 3))
    with pytest.warns(bl.DataWarning):
        fit = bl.fit("y ~ x", holes, noise="~ ar(t)", **REML)
    assert_same(fit, bl.fit("y ~ x", holes.dropna(), noise="~ ar(t, step=1)", **REML))
    closed = holes.dropna().assign(t=lambda kept: range(len(kept)))
    assert abs(fit.noise - bl.fit("y ~ x", closed, noise="~ ar(t)", **REML).noise).item() > 0.005


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2001-01-01", periods=123, freq="MS"),
        pd.date_range("2001-01-31", periods=123, freq="ME"),
        pd.date_range("2001-01-31 18:00", periods=123, freq="ME"),
        pd.date_range("2001-01-01", periods=123, freq="MS", tz="Asia/Tokyo"),
        pd.date_range("2001-01-01", periods=123, freq="MS", tz="Europe/London"),
        pd.date_range("2001-01-01 18:00", periods=123, freq="MS") + pd.Timedelta(days=27),
        pd.date_range("2001-01-01", periods=123, freq="BME"),
        pd.date_range("2001-01-01", periods=123, freq="WOM-1MON"),
        pd.date_range("2001-01-01", periods=123, freq="30D"),
        pd.date_range("1901-01-01", periods=123, freq="YS"),
        pd.period_range("2001Q1", periods=123, freq="Q"),
        pd.date_range("2001-02-01", periods=123, freq="D", tz="Europe/Paris"),
        pd.date_range("2001-02-01", periods=123, freq="28D"),
        pd.date_range("2024-02-01", periods=123, freq="10s"),
        np.round(1990 + np.arange(123) / 12, 3),
        1e9 + 0.1 * np.arange(123),
    ],
    ids=lambda times: str(times[1]),
)
def test_calendars_count_as_even(times):
    rows = series(123).drop([40, 41, 77])
    counted, dated = rows, rows.assign(t=times[rows.t])
    fits = [bl.fit("y ~ x", each[:-2], noise="~ ar(t, p=2)", **REML) for each in (counted, dated)]
    assert_same(*fits)
    assert_frame_equal(fits[0].predict(counted[-2:]), fits[1].predict(dated[-2:]), atol=1e-4)


def test_a_step_that_skips_every_odd_lag_still_determines_the_sign():
    rows = series()
    halves = bl.fit("y ~ x", rows, noise="~ ar(t, step=0.5)").summary().loc["ar[1]"]
    whole = bl.fit("y ~ x", rows, noise="~ ar(t)").summary().loc["ar[1]"]
    assert abs(halves["mean"] ** 2 - whole["mean"]) < whole["sd"] / 4


def test_the_population_needs_no_labels_of_series():
    fit = bl.fit("y ~ x", table(), noise="~ ar(t, by=id)", **REML)
    new = pd.DataFrame({"x": [0.5], "t": 14})
    assert_frame_equal(fit.predict(new, groups="population"), fit.predict(new.assign(id=99)))


def test_check_names_only_formulas_that_fit_quietly():
    rng = np.random.default_rng(0)
    years = 1800 + np.r_[0:400:2, 399]
    noise = lfilter([1], [1, -1.2, 0.5], rng.normal(size=201)) * np.exp((years - 2000) / 150)
    rows = pd.DataFrame({"year": 4000 + years, "y": noise})
    found = bl.fit("y ~ year", rows).check(rows)["finding"]
    assert 'noise="~ ar(year)"' in found["independence"]
    assert "center(year)" in found["constant noise"]


def test_a_correlation_near_one():
    rows = series(3000, 0.999)
    found = bl.fit("y ~ x", rows, noise="~ ar(t)", method="collapsed").summary()
    assert found.loc["ar[1]", "lower"] < 0.999 < found.loc["ar[1]", "upper"]
    assert_allclose(found.loc["x", "sd"], (2 * 3000) ** -0.5, rtol=0.05)


@pytest.mark.filterwarnings("ignore:Sigma is the noise")
def test_the_origin_and_units_of_a_noise_column_change_nothing():
    rows = series().eval("y = x + (y - x) * exp(0.5 * x)")
    fits = [
        bl.fit("y ~ x", rows.assign(z=z), noise="~ z + I(z**2)")
        for z in (rows.x, 2000 + 10 * rows.x)
    ]
    one, other = (
        fit.predict({"x": [0, 0], "z": z})
        for fit, z in zip(fits, ([-1, 1], [1990, 2010]), strict=True)
    )
    assert_allclose(one["obs_sd"], other["obs_sd"], rtol=0.01)


def test_a_far_origin_is_told_of():
    with pytest.warns(bl.DataWarning, match=r"write center\(year\)"):
        bl.fit("y ~ x", series().eval("year = 1900 + t"), noise="~ year", method="map")


def test_counts_are_repeated_rows():
    rows = table().assign(times=lambda rows: 1 + rows.phase)
    counted = bl.fit("y ~ x", rows, noise="~ g + x", counts="times", method="map")
    assert_same(
        counted,
        bl.fit("y ~ x", rows.loc[rows.index.repeat(rows.times)], noise="~ g + x", method="map"),
    )


def test_a_reading_is_inverted_with_its_own_noise():
    x = np.tile(np.linspace(1, 10, 20), 20)
    y = 2 * x + 0.05 * np.exp(0.3 * x) * np.random.default_rng(0).normal(size=400)
    fit = bl.fit("y ~ x", {"x": x, "y": y}, noise="~ x")
    for at, readings in ((2, [4]), (8, [16]), (8, [15.6, 16.4, 15.8, 16.2])):
        found = fit.inverse_predict(readings, "x")
        noise = fit.sigma * np.exp(fit.noise.item() * at)
        assert_allclose(found["sd"], noise / fit.coef["x"] / len(readings) ** 0.5, rtol=0.15)


@pytest.mark.parametrize(
    ("change", "finding", "remedy"),
    [
        (lambda rows, e: e * np.where(rows.g == "b", 3, 1), "constant noise", "~ g"),
        (lambda rows, e: e * np.exp(0.6 * rows.x), "constant noise", "~ x"),
        (lambda rows, e: e * np.exp(np.cos(2 * rows.x)), "constant noise", "~ s(x)"),
        (
            lambda rows, e: lfilter([1], [1, -0.7], e.reshape(10, -1)).ravel(),
            "independence",
            "~ ar(day, by=id)",
        ),
    ],
)
def test_check_names_the_remedy_and_then_passes(change, finding, remedy):
    rng = np.random.default_rng(0)
    days = np.tile(pd.date_range("2020-01-01", periods=40), 10)
    rows = pd.DataFrame(
        {"id": np.repeat(list("abcdefghij"), 40), "day": days, "x": rng.uniform(-2, 2, 400)}
    )
    rows["g"] = rng.choice(list("abc"), 400)
    rows["y"] = rows.x + change(rows, rng.normal(size=400))
    assert f'noise="{remedy}"' in bl.fit("y ~ x + g", rows).check(rows).loc[finding, "finding"]
    assert bl.fit("y ~ x + g", rows, noise=remedy).check(rows)["ok"].all()


@pytest.mark.parametrize(
    ("noise", "options", "message"),
    [
        ("~ ar(t)", {}, r"one time in one series: `t` is 0.*by="),
        ("~ ar(phase, by=id)", {}, r"`phase` is 0 where `id` is '0'"),
        ("~ ar(t, by=id)", {"counts": 2}, "one time in one series"),
        ("~ ar(g)", {}, "`g` must hold numbers"),
        ("~ ar(t, p=14, by=id)", {}, r"longest series in `t` has \d+ row.*Lower `p`"),
        ("~ ar(t, p=2, by=id, step=0.5)", {}, "multiple of 2 steps.*Leave `step` out"),
        ("~ ar(t, p=0)", {}, "`p` of ar"),
        ("~ ar(t, q=1)", {}, r"ar\(t, p=2, by=g"),
        ("~ ar(x, p=2)", {}, "`x` has gaps that are no whole number.*p=1"),
        ("~ ar(t, by=id, step='day')", {}, "`t` holds numbers"),
        ("~ ar(when)", {}, "no column `when`"),
        ("~ g:ar(t)", {}, "a term of its own"),
        ("y ~ g", {}, "no left side"),
        ("g", {}, "no left side"),
        (0.5, {}, "`sigma=`"),
        ("~ y", {}, "cannot follow the response"),
        ("~ (1 | g)", {}, "'~ g'"),
        ("~ I(0 * x)", {}, "does not vary"),
        ("~ g", {"method": "exact"}, "collapsed"),
        ("~ g", {"likelihood": bl.StudentT()}, "Student-t"),
        ("~ g", {"prior": bl.Laplace()}, "Laplace"),
        ("~ g", {"noise_prior": {"h": bl.Flat()}}, "names 'h'"),
        ("~ g", {"noise_prior": bl.Ridge(1)}, "takes Flat"),
        ("~ C(id)", {"noise_prior": bl.Flat()}, r"C\(id\)\[T.4\]` has one row"),
        (None, {"noise_prior": bl.Normal()}, "has none"),
    ],
)
def test_refusals(noise, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bl.fit("y ~ x", table(), noise=noise, **options)


def test_a_repeated_time_shows_after_its_first_row_is_compressed():
    fit = bl.fit("y ~ x", rows := series(), noise="~ ar(t)", **REML)
    with pytest.raises(ValueError, match="`t` is 60"):
        fit.update(rows[60:61])


def test_a_level_of_one_row_and_an_absent_column_are_told_of():
    with pytest.warns(bl.DataWarning, match="has one row"):
        fit = bl.fit("y ~ x", table(), noise="~ C(id)", method="map")
    with pytest.warns(bl.DataWarning, match="no column `id`"):
        found = fit.predict({"x": [1.0]})
    assert found.isna().any().to_dict() == {name: name.startswith("obs") for name in found}
    assert np.isfinite(fit.sample_predictive({"x": [1.0]}, 2, noise=False)).all()
    assert_allclose(fit.contrast({"x": [1.0]}, {"x": [0.0]})["mean"], fit.coef["x"])


@pytest.mark.slow
def test_forecasts_cover():
    inside = []
    for seed in range(150):
        rows = series(80, 0.8, seed)
        found = bl.fit("y ~ x", rows[:60], noise="~ ar(t)", draws=200).predict(
            new := rows.iloc[[60, 79]]
        )
        inside.append(new.y.between(found["obs_lower"], found["obs_upper"]).to_numpy())
    assert_allclose(np.mean(inside, axis=0), 0.95, atol=3 * (0.95 * 0.05 / 150) ** 0.5)


@pytest.mark.parametrize("piece", [1, 7, 32])
@pytest.mark.parametrize("noise", ["~ ar(t, by=g)", "~ g + ar(t, p=3, by=g)"])
def test_a_long_series_is_summed_in_pieces_without_loss(noise, piece, monkeypatch):
    rng = np.random.default_rng(0)
    rows = {"g": np.repeat(list("abc"), 50), "t": np.tile(np.arange(50), 3)}
    data = pd.DataFrame(rows).assign(x=rng.normal(size=150), y=rng.normal(size=150).cumsum())
    data, later = data.sample(130, random_state=0), pd.DataFrame({"g": ["b"], "t": 51, "x": 0.0})
    options = {"noise": noise, "method": "map"}
    whole = bl.fit("y ~ x", data, **options)
    monkeypatch.setattr("bayeslin._sufficient.lagged._PIECE", piece)
    pieced = bl.fit("y ~ x", data, **options)
    assert_allclose(pieced.noise, whole.noise, atol=1e-6)
    assert_allclose(pieced.predict(later), whole.predict(later), rtol=1e-5)
    with pytest.raises(ValueError, match="Two rows are at one time"):
        bl.fit("y ~ x", pd.concat([data, data[:1]]), **options)
