"""Fits in passes, against the same rows in memory and against SciPy's optimiser."""

from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import bayeslin as bl
from bayeslin._sufficient import held, passes

N = 8000


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    """Any source but a table counts as large, and none can be read into memory after all."""
    monkeypatch.setattr(held, "SMALL_CELLS", 100)
    monkeypatch.setattr(passes, "_SAMPLE_ROWS", 800)
    monkeypatch.setattr(passes.LargeSource, "cells", 1e9)


@cache
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(50, 3, N), "t": rng.uniform(0, 6, N)})
    rows["g"], rows["h"] = np.sort(rng.integers(0, 12, N)), rng.integers(0, 6, N)
    rows["arm"], rows["k"] = rng.choice(list("pqr"), N), rng.integers(1, 4, N)
    effects = rng.normal(0, 0.6, 12)[rows.g] + rng.normal(0, 0.3, 6)[rows.h]
    eta = 0.15 * (rows.x - 50) + 0.5 * np.sin(rows.t) + effects
    rows["answer"] = np.where(rng.random(N) < expit(eta), "yes", "no")
    rows["visits"], rows["won"] = rng.poisson(np.exp(eta) * rows.k), rng.binomial(5, expit(eta))
    rows["catch"] = rng.poisson(rng.gamma(2, np.exp(eta + 1))) * (rng.random(N) > 0.3)
    rows["grade"] = np.digitize(eta + rng.logistic(size=N), [-1, 0, 1.5])
    rows["life"] = np.exp(eta + 3) * rng.weibull(1.5, N)
    rows["time"], rows["died"] = rows.life.clip(upper=40), rows.life < 40
    return rows.assign(y=1000 + 100 * (eta + rng.normal(size=N)))


def parts(rows):
    return [rows[:3000], rows[:0], rows[3000:3001], rows[3001:]]


def assert_agree(found, expected):
    one, other = found.summary(), expected.summary()
    assert list(one.index) == list(other.index)
    assert (found.n, found.method) == (expected.n, expected.method)
    assert_allclose((one.iloc[:, 0] - other.iloc[:, 0]) / other["sd"], other["sd"] * 0, atol=0.1)
    assert_allclose(one["sd"], other["sd"], rtol=0.1)
    assert_allclose(found.edf, expected.edf, rtol=0.03)
    with pytest.raises(ValueError, match="read them in passes"):
        found.refit()


@pytest.mark.parametrize(
    ("formula", "likelihood", "options"),
    [
        ("answer ~ x + s(t, k=6) + (1 | g)", "binomial", {}),
        ("cbind(won, 5 - won) ~ x * arm", "binomial", {"link": "cloglog"}),
        ("visits ~ x + offset(log(k)) + (1 | g) + (1 | h)", "poisson", {}),
        ("catch ~ x + (1 | g)", "zero_inflated_negative_binomial", {}),
        ("grade ~ x + arm", "ordinal", {}),
        ("Surv(time, died) ~ x + arm", "weibull", {"counts": "k"}),
        ("censored(y, low=950) ~ 0 + arm + x", None, {}),
        ("life ~ x + (1 | g)", "gamma", {"method": "map"}),
        ("grade ~ x", "ordinal", {"method": "map", "prior": bl.Flat()}),
        ("visits ~ x + t + (t | g)", "poisson", {"method": "map"}),
    ],
)
def test_a_fit_in_passes_agrees_with_the_fit_in_memory(formula, likelihood, options, tmp_path):
    options = {"likelihood": likelihood, "method": "collapsed"} | options
    found, expected = (bl.fit(formula, data, **options) for data in (parts(table()), table()))
    assert_agree(found, expected)
    found.save(tmp_path / "fit.nc")
    assert repr(bl.load(tmp_path / "fit.nc")) == repr(found)
    if found.method == "collapsed":
        assert found.log_evidence == pytest.approx(expected.log_evidence, abs=0.1)


def test_map_from_a_sorted_file_is_the_maximum_likelihood(tmp_path):
    rows = table().sort_values("answer", ascending=False)
    for k, part in enumerate(np.array_split(np.arange(N), 4)):
        rows.iloc[part].to_csv(tmp_path / f"{k}.csv", index=False)
    options = {"likelihood": "binomial", "method": "map", "prior": bl.Flat()}
    fit = bl.fit("answer ~ I(x - 50)", tmp_path / "*.csv", **options)
    x, sign = np.column_stack([np.ones(N), rows.x - 50]), np.where(rows.answer == "yes", 1, -1)
    best = minimize(lambda b: -log_expit(sign * (x @ b)).mean(), [0, 0], tol=1e-12).x
    assert_allclose(fit.coef, best, atol=1e-5)
    weights = expit(x @ best) * expit(-x @ best)
    assert_allclose(fit.cov, np.linalg.inv(x.T * weights @ x), rtol=1e-2)
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(bl.load(tmp_path / "fit.nc").predict(rows[:3]), fit.predict(rows[:3]))


def test_a_level_that_the_sample_misses_is_found():
    """Its first Newton step overshoots by about e⁵."""
    rows = table().assign(
        rare=np.arange(N) == 17, visits=table().visits.mask(table().index == 17, 400)
    )
    options = {"likelihood": "poisson", "prior": bl.Normal(0, 10)}
    assert_agree(*(bl.fit("visits ~ rare", data, **options) for data in (parts(rows), rows)))


@pytest.mark.parametrize("kind", ["dask frame", "dask arrays", "dask columns", "memmap"])
def test_dask_and_arrays_on_disk(kind, tmp_path):
    da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
    rows = table()[["x", "t", "answer", "k"]].assign(x=table().x.mask(table().index % 100 == 0))
    frame, x, y = dd.from_pandas(rows, 3), rows[["x", "t"]].to_numpy(), rows.answer == "yes"
    np.save(tmp_path / "x.npy", x)
    large, small = {
        "dask frame": (("answer ~ x + t", frame), ("answer ~ x + t", rows)),
        "dask arrays": ((da.from_array(x, 3000), da.from_array(y.to_numpy(), 1700)), (x, y)),
        "dask columns": ((frame[["x", "t"]], frame.answer), (rows[["x", "t"]], rows.answer)),
        "memmap": ((np.load(tmp_path / "x.npy", mmap_mode="r"), y), (x, y)),
    }[kind]
    fits = []
    for data in (large, small):
        with pytest.warns(bl.DataWarning, match="80 of"):
            fits.append(bl.fit(*data, likelihood="binomial", counts=rows.k.to_numpy()))
    assert_agree(*fits)
    assert_allclose(
        *([each.loc, each.scale] for each in (fit.priors["Intercept"].prior for fit in fits))
    )


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("answer ~ (1 | id)", {}, "under 20 rows for each random effect"),
        ("answer ~ x + rare", {}, "posterior sd of .*rare levels"),
        ("I(x > 50) ~ I(x > 50 + 0)", {"prior": bl.Flat()}, "separation|did not converge"),
        ("answer ~ x + t", {"prior": bl.Laplace(0, 1)}, "has no closed form"),
        ("k ~ x", {"likelihood": "negative_binomial"}, "`shape` is too poorly determined"),
    ],
)
def test_where_the_approximation_fails_the_rows_are_needed(formula, options, cause):
    rows = table().assign(id=np.arange(N) // 4, rare=np.arange(N) < 5)
    with pytest.raises(ValueError, match=rf"all its rows in memory, since .*({cause}).*a sample"):
        bl.fit(formula, parts(rows), **({"likelihood": "binomial"} | options))


def test_rows_that_are_needed_are_read_if_memory_holds_them(monkeypatch):
    monkeypatch.setattr(passes.LargeSource, "cells", 1e6)
    rows = table()[:3500].assign(rare=np.arange(3500) % 300 == 0)
    found, expected = (
        bl.fit("answer ~ rare", data, likelihood="binomial") for data in (parts(rows), rows)
    )
    assert_frame_equal(found.refit().summary(), expected.summary(), rtol=1e-4, atol=1e-4)


def test_a_source_that_cannot_be_read_in_passes_says_why():
    with mock.patch.object(held, "MAX_CELLS", 1000):
        with pytest.raises(ValueError, match="can be read only once"):
            bl.fit("answer ~ x", iter(parts(table())), likelihood="binomial")
        with pytest.raises(ValueError, match="only the collapsed method and MAP"):
            bl.fit("answer ~ x", parts(table()), likelihood="binomial", method="nuts")


def test_an_impossible_response_is_found_beyond_the_sample():
    rows = table().assign(visits=table().visits.mask(table().index == 7001, -1))
    with pytest.raises(ValueError, match=r"`visits` is .*first in row 7001"):
        bl.fit("visits ~ x", parts(rows), likelihood="poisson")
