"""A saved fit knows the response only through its sufficient statistics."""

import json
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayeslin as bl
from bayeslin._model import build_problem, resolve_priors
from bayeslin._solve import solver
from bayeslin._storage import pooling_noise
from bayeslin._storage.pooling import pooled
from bayeslin._sufficient import compress
from bayeslin._terms.noise import with_noise
from tests.storage.editing import VERSION1, record_of
from tests.storage.models import table

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")

MAP = {"method": "map", "draws": 4}


def trial(n=192, seed=0):
    """Subjects `a` cross items `b`, and no pair repeats. Schools hold subjects."""
    rng, k = np.random.default_rng(seed), np.arange(n)
    rows = pd.DataFrame({"a": k % 24, "b": k // 24, "school": k % 6, "pair": k // 2})
    rows["x"], rows["w"] = rng.normal(50, 3, n), rng.uniform(0.5, 2, n)
    rows["arm"], rows["dose"] = np.resize(["p", "q", "r"], n), np.resize([1.5, 2.5, 4.0], n)
    rows["k"], rows["twice"] = rng.integers(1, 4, n), 2 * rows.x
    effects = rng.normal(size=24)[rows.a] + rng.normal(size=n)[rows.b]
    return rows.assign(y=20 + 0.3 * rows.x + effects + rng.normal(size=n))


def panel(series, length, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": np.repeat(range(series), length), "t": [*range(length)] * series})
    noise = rng.normal(size=len(rows) + 1)
    rows["x"], rows["arm"] = rng.normal(size=len(rows)), np.where(rows.id % 2, "p", "q")
    rows["y"] = 7 + rows.x + np.sin(rows.id) + noise[1:] + 0.6 * noise[:-1]
    return rows[rng.uniform(size=len(rows)) >= missing]


def numbers(path):
    """Every number in the file but the draws, which follow from the posterior."""
    found = []
    with h5py.File(path) as file:
        json.loads(file["bayeslin/record"][:].tobytes(), parse_float=found.append)
        arrays = [each[:] for each in file["bayeslin"].values() if each.dtype == float]
    return np.concatenate([np.array(found, float), *arrays])


def disclosed(path, y):
    """Which responses stand in the file, about any of its shifts and with either sign."""
    factor, stored = record_of(path)["factor"], np.abs(numbers(path))
    parts = [factor, *(factor[key] for key in ("cells", "lagged") if key in factor)]
    centred = np.abs(np.subtract.outer(np.asarray(y), [0, *(each["shift"][-1] for each in parts)]))
    return (np.abs(centred[..., None] - stored) < 1e-9).any(axis=(1, 2))


def dummies(rows, *names):
    return pd.get_dummies(rows[list(names)].astype(str).agg(":".join, axis=1)).to_numpy(float)


def columns_of(rows, terms):
    """A term is labels, and perhaps `*` and a number that they multiply."""
    parts = []
    for labels, _, number in (term.partition("*") for term in terms.split()):
        base = dummies(rows, *labels.split(":")) if labels else np.ones((len(rows), 1))
        parts.append(base * (rows[[number]].to_numpy() if number else 1))
    return np.hstack(parts)


@pytest.mark.parametrize(
    ("right", "terms", "options"),
    [
        ("0 + arm + x + twice", "arm *x", {"method": "exact"}),
        ("x + (1 | a) + (1 | b)", "a b *x", {}),
        ("x + (1 | a) + (1 | b)", "a b *x", {"weights": "w", "counts": "k"}),
        ("x + (1 | a) + (1 | b)", "a b *x", {"method": "collapsed", "sigma": 1.0}),
        ("x + (x | a) + (1 | b)", "a a*x b", {}),
        ("x + (x | b) + (1 | pair)", "pair b*x", {}),
        ("dose + (0 + x | a)", "a*x arm", {}),
        ("x + (1 | a) + (x || school)", "a school*x", {}),
        ("x", "arm arm*x", {"noise": "~ arm", "weights": "w"}),
        ("x + (1 | a) + (1 | b)", "a arm:b arm*x", {"noise": "~ arm"}),
        ("x + (1 | a) + (1 | b)", "a arm:b arm*x", {"noise": "~ dose"}),
    ],
)
def test_responses_with_the_same_statistics_give_the_same_file(right, terms, options, tmp_path):
    rows, path, files = trial(), tmp_path / "fit.nc", []
    root = np.sqrt(
        rows[[options[key] for key in ("weights", "counts") if key in options]].prod(axis=1)
    )
    x = columns_of(rows, terms)
    fitted = x @ np.linalg.lstsq(x * root.to_numpy()[:, None], rows.y * root)[0]
    for y in (rows.y, 2 * fitted - rows.y):
        fit = bl.fit(f"y ~ {right}", rows.assign(y=y), **(MAP | options))
        fit.save(path)
        files.append(np.abs(numbers(path)))  # the curvature's root has arbitrary signs
        assert not disclosed(path, y).any()
        assert_frame_equal(bl.load(path).predict(rows), fit.predict(rows), rtol=1e-9)
    assert_allclose(*files, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("method", ["exact", "map"])
def test_the_mean_of_all_rows_but_one_is_not_kept(method, reloaded, tmp_path):
    fit = bl.fit("y ~ x", rows := trial(1025), method=method)
    assert_frame_equal(reloaded(fit).summary(), fit.summary(), rtol=1e-9)
    but_one = (rows.y.sum() - rows.y.to_numpy()) / 1024
    assert np.abs(np.subtract.outer(but_one, numbers(tmp_path / "fit.nc"))).min() > 1e-11


def assert_alike(one, other, new):
    assert_allclose(one.summary()["mean"], other.summary()["mean"], rtol=1e-4, atol=1e-4)
    assert_frame_equal(one.predict(new), other.predict(new), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("noise", [None, "~ arm"])
def test_crossed_groups_refit_and_update_after_loading(noise, reloaded):
    rows, formula = trial(240), "y ~ x + (x || a) + (1 | b)"
    fit = bl.fit(formula, rows[:192], noise=noise, **MAP)
    loaded = reloaded(reloaded(fit))
    assert_alike(loaded.refit(sigma=2), fit.refit(sigma=2), rows[:9])
    assert_alike(reloaded(loaded.update(rows[192:])), fit.update(rows[192:]), rows[:9])
    assert_frame_equal(loaded.loo(rows[:192]), fit.loo(rows[:192]), rtol=1e-7)


@pytest.mark.parametrize(
    ("right", "noise", "rows"),
    [
        ("x + t", "ar(t)", panel(1, 60)),
        ("x + t", "ar(t)", panel(1, 200).query("t % 10 != 4")),
        ("x + t", "ar(t, p=2)", panel(1, 140).query("t % 7 < 5")),
        ("x", "arm + ar(t, by=id)", panel(40, 8).query("t != 3 or id < 20")),
        ("x", "ar(t, p=2, by=id, step=1)", panel(30, 14).query("t not in (1, 4, 6)")),
        ("x + (1 | t)", "ar(t, by=id)", panel(30, 8)),
        ("x + (1 | id)", "ar(t, by=id)", panel(12, 12)),
    ],
)
def test_series_keep_only_their_ends(right, noise, rows, reloaded, tmp_path):
    old, new = (rows[side] for side in (rows.t < rows.t.max() - 1, rows.t >= rows.t.max() - 1))
    fit = bl.fit(f"y ~ {right}", old, noise=f"~ {noise}", **MAP)
    loaded, by = reloaded(fit), old.groupby("id")
    ends = by.cumcount(ascending=False) < 1 + ("p=2" in noise)
    if "id)" in right or by.ngroups == 1:
        ends |= by.cumcount() < 1 + ("p=2" in noise)
    assert not disclosed(tmp_path / "fit.nc", old.y)[~ends].any()
    ahead = old.groupby("id").tail(1).eval("t = t + 3")
    assert_alike(loaded.refit(), fit, ahead)
    assert_alike(reloaded(reloaded(loaded).update(new)), fit.update(new), ahead)


def test_rows_before_a_pooled_series_end_need_keep_rows(tmp_path):
    rows, path = panel(20, 8), tmp_path / "fit.nc"
    fit = bl.fit("y ~ x", rows.query("t != 3"), noise="~ ar(t, by=id)", **MAP)
    fit.save(path)
    with pytest.raises(ValueError, match=r"only rows that are later in `t`.*keep_rows=True"):
        bl.load(path).update(rows.query("t == 3"))
    fit.save(path, keep_rows=True)
    whole = bl.fit("y ~ x", rows, noise="~ ar(t, by=id)", **MAP)
    assert_alike(bl.load(path).update(rows.query("t == 3")), whole, rows[:5])


@pytest.mark.parametrize(
    ("right", "noise", "rows", "cause"),
    [
        ("x", "~ ar(t)", panel(1, 30).query("t not in (4, 11, 12, 20, 21, 22)"), "beside a gap"),
        ("x", "~ ar(t)", panel(1, 300).query("t != 150"), "beside a gap"),
        ("x + (1 | id)", "~ C(t)", panel(20, 3), "share their noise"),
        ("x + (1 | t)", "~ x + ar(t, by=id)", panel(8, 6), "share their noise"),
    ],
)
def test_rows_that_cannot_be_pooled_need_keep_rows(right, noise, rows, cause, tmp_path):
    fit, path = bl.fit(f"y ~ {right}", rows, noise=noise, **MAP), tmp_path / "fit.nc"
    with pytest.raises(ValueError, match=rf"fit\.nc.*give away.*{cause}.*`keep_rows=True`"):
        fit.save(path)
    with pytest.raises(TypeError, match="True or False"):
        fit.save(path, keep_rows="no")
    assert not path.exists()
    fit.save(path, keep_rows=True)
    assert_alike(bl.load(path).refit(), fit, rows)
    with pytest.raises(ValueError, match="keep_rows"):
        bl.load(path).save(path)


def test_small_groups_under_noise_that_follows_a_number(reloaded):
    """Least squares on each group's weighted sums at the nodes would give its four responses."""
    rows, options = panel(10, 4), {"noise": "~ x", "draws": 50}
    fit = bl.fit("y ~ x + (1 | id)", rows, **options)
    with pytest.raises(ValueError, match=r"about 40 of the 40 rows.*small groups.*keep_rows"):
        reloaded(fit)
    for fit in (
        bl.fit("y ~ x + (1 | id)", rows, method="map", **options),
        bl.fit("y ~ x + (1 | id)", panel(4, 30), **options),
    ):
        assert_frame_equal(reloaded(fit).predict(rows[:9]), fit.predict(rows[:9]), rtol=1e-9)


def test_the_sums_at_the_nodes_cannot_be_solved_for_the_responses(reloaded, tmp_path):
    """Each node gives X'Wy, for weights that follow from its noise coefficient."""
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 16)
    y = x + np.exp(x) * rng.normal(size=16)
    rows, x_columns = pd.DataFrame({"x": x, "y": y}), np.vander(x, 5, increasing=True)
    formula = "y ~ x + I(x**2) + I(x**3) + I(x**4)"

    def solved(fit):
        reloaded(fit)
        record = record_of(tmp_path / "fit.nc")
        with h5py.File(tmp_path / "fit.nc") as file:
            nodes, sums = (
                file[each["variable"]][:].reshape(each["shape"])
                for each in (record["result"]["nodes"], record["result"]["rows"]["columns"])
            )
        shift, turn = record["factor"]["lagged"]["shift"], record["priors"]["noise"]["turn"][0][0]
        weights = np.exp(-2 * turn * nodes[:, -1:] * x)
        equations = np.vstack(weights[:, None] * (x_columns - [0, *shift[:-1]]).T)
        known = np.einsum("kim,km->ki", sums[:, :-1], sums[:, -1]).ravel()
        tries = [np.linalg.lstsq(equations, known, 10.0**-k)[0] for k in range(1, 15)]
        return max((np.abs(each + shift[-1] - y) < 0.02 * np.exp(x)).sum() for each in tries)

    fit = bl.fit(formula, rows, noise="~ x", method="collapsed")
    with mock.patch("bayeslin._engines.fitted.rounded", lambda *both: both):
        exact = bl.fit(formula, rows, noise="~ x", method="collapsed")
    assert solved(exact) == 16
    assert solved(fit) <= 5
    assert_frame_equal(reloaded(fit).summary(), fit.summary(), rtol=1e-9)
    one, other = fit.summary(), exact.summary()
    assert ((one - other)[["mean", "sd"]].abs().max(axis=1) < 0.008 * other["sd"]).all()


def test_an_old_file_is_pooled_when_saved_again(tmp_path):
    old = VERSION1.with_name("version2") / "noise_levels.nc"
    bl.load(old).save(path := tmp_path / "fit.nc")
    packed = record_of(path)["factor"]["lagged"]["packed"]
    residuals = np.array(packed["columns"])[0, -1, -2:]
    rows, squares = table(), []
    for _, own in rows.groupby("h"):
        x = np.column_stack([np.ones(len(own)), own.x, own.z]) * np.sqrt(own[["w"]].to_numpy())
        squares += list(np.linalg.lstsq(x, own.y * np.sqrt(own.w))[1])
    assert_allclose(residuals**2, squares)


def log_likelihoods(dataset):
    design, factor = dataset.design, dataset.factor
    problem = build_problem(design, factor, resolve_priors(design, factor))
    points = np.random.default_rng(0).normal(0, 0.7, (3, len(problem.hypers.estimated)))
    return solver(problem).log_likelihood(problem.hypers.bound(points)[0])


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.integers(1, 3),
    st.sampled_from([0, 0.1, 0.4]),
    st.sampled_from(["x", "0 + x", "t + (1 | t)", "x + (x | id)", "x + (0 + x | arm)"]),
    st.sampled_from(["", "arm +"]),
)
def test_pooling_keeps_the_likelihood_whatever_the_gaps(seed, p, missing, right, also):
    rows = panel(40, 12, missing, seed).eval("w = 1 + t % 2")
    noise = f"~ {also} ar(t, by=id, p={p}, step=1)"
    first = compress(with_noise(f"y ~ {right}", noise), rows.query("t < 9 and id > 1"), weights="w")
    later = rows.query("t >= 9 or id <= 1")
    with mock.patch.object(pooling_noise, "_refuse_disclosure"):
        saved = pooled(first, None)[0]
        again = pooled(saved.update(later), None)[0]
    assert_allclose(log_likelihoods(saved), log_likelihoods(first), rtol=1e-9)
    assert_allclose(log_likelihoods(again), log_likelihoods(first.update(later)), rtol=1e-9)
