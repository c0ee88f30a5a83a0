"""A loaded fit is the fit that was saved."""

import os
from fractions import Fraction
from types import MappingProxyType

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import bayeslin as bl
from tests.storage.editing import put_record, record_of
from tests.storage.models import FUNCTIONS, MODELS, answers, new_rows, table


def assert_same(one, other, new, rtol=1e-12, atol=0):
    assert_frame_equal(one.summary(), other.summary(), rtol=rtol, atol=atol)
    assert_frame_equal(one.predict(new), other.predict(new), rtol=rtol, atol=atol)
    assert repr(one.priors) == repr(other.priors)
    if not atol:
        assert one.priors == other.priors
        assert repr(one) == repr(other)


@pytest.mark.filterwarnings("ignore:.*exactly collinear")  # the bases overlap
@pytest.mark.parametrize("name", ["conjugate", "default", "bases", "groups", "weights", "own"])
def test_a_loaded_fit_updates_and_refits_as_the_original(name, reloaded):
    fit = MODELS[name](table())
    more = pd.concat([new_rows(), new_rows().assign(y=9.0, g="a" if name == "bases" else "new")])
    loaded = reloaded(fit, functions=FUNCTIONS)
    # Saving triangulates an exactly collinear factor anew, which changes its rounding.
    tolerance = {"rtol": 1e-9, "atol": 1e-9} if name == "bases" else {}
    assert_same(loaded, fit, new_rows(), **tolerance)
    assert_same(loaded.update(more), fit.update(more), new_rows(), **tolerance)
    assert_same(loaded.refit(sigma=2), fit.refit(sigma=2), new_rows(), **tolerance)
    assert_frame_equal(loaded.loo(table()), fit.loo(table()), rtol=1e-10)


@pytest.mark.parametrize("method", ["exact", "map", "nuts"])
def test_a_large_offset_costs_no_digits(method, reloaded):
    rows = table().eval("x = x + 1e9").eval("y = y + 1e6")
    fit = bl.fit("y ~ x + z", rows, method=method, seed=1)
    loaded = reloaded(fit)
    assert_same(loaded, fit, rows)
    assert_array_equal(*(each.sample_predictive(rows, 5, seed=0) for each in (loaded, fit)))


def test_stored_priors_are_used_and_kept_by_refit(copy_of):
    path = copy_of("default")
    before, record = bl.load(path), record_of(path)
    record["priors"]["sigma"] = {"family": "HalfNormal", "scale": 0.01}
    put_record(path, record)
    loaded = bl.load(path)
    assert loaded.priors["sigma"] == bl.HalfNormal(0.01)
    assert loaded.sigma < before.sigma
    assert loaded.refit(method="map").priors == loaded.priors


def test_a_result_stored_about_another_centre_means_the_same(copy_of):
    path = copy_of("map")
    before, record = answers(bl.load(path)), record_of(path)
    result, step = record["result"], np.array([0.0, 2.0, -3.0])
    result["centre"] = (result["centre"] + step[1:]).tolist()
    result["level"] += 7
    result["mode"][0] += step @ result["mode"] - 7
    result["root"][0] = (result["root"][0] + step @ result["root"]).tolist()
    put_record(path, record)
    after = answers(bl.load(path))
    assert_allclose([after["coef"], after["sd"]], [before["coef"], before["sd"]], rtol=1e-12)


@settings(max_examples=6)
@given(st.lists(st.text(min_size=1, max_size=6), min_size=3, max_size=3, unique=True))
def test_any_text_is_a_name_or_a_level(tmp_path_factory, labels):
    path, rows = tmp_path_factory.mktemp("names") / "fit.nc", table(12)
    X = rows[["x", "z"]].set_axis([f"{label}." for label in labels[:2]], axis=1)
    rows["g"] = pd.Categorical.from_codes(
        np.arange(12) % 3, [f"<{v}>{k}" for k, v in enumerate(labels)]
    )
    for fit, new in [
        (bl.fit(X, rows.y.rename(labels[2]), sigma=1, draws=4), X),
        (bl.fit("y ~ g", rows, sigma=1, draws=4), rows),
    ]:
        fit.save(path)
        assert_same(bl.load(path), fit, new)


def test_awkward_names_in_a_formula(reloaded):
    names = {"x": "km/h", "z": 'say "é"', "g": "群/组\0", "y": "kg/m²", "w": "w'"}
    rows = table().rename(columns=names)[[*names.values()]]
    fit = bl.fit("`kg/m²` ~ .", rows, weights="w'", prior={"km/h": bl.Normal(0, 3)})
    assert_same(reloaded(fit), fit, rows)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: bl.fit("y ~ 1", rows),
        lambda rows: bl.fit("y ~ 0 + x", rows, sigma=np.float32(0.3)),
        lambda rows: bl.fit("scale(y) ~ day + C(k) + k:z", rows, sigma=Fraction(1, 3)),
        pytest.param(
            lambda rows: bl.fit("y ~ x + (1 | g:h)", rows, counts=np.full(60, 2**50)),
            marks=pytest.mark.filterwarnings("ignore:With this many rows"),
        ),
        lambda rows: bl.fit("y ~ C(g, contr.treatment('e')) + I(h == 'low') + I(x > 1)", rows),
        lambda rows: bl.fit("y ~ poly(scale(x), 2) + bs(z, knots=[0], degree=1)", rows),
        lambda rows: bl.fit("y ~ x + z", rows, prior=bl.Normal(0, bl.HalfNormal(1))),
        lambda rows: bl.fit("y ~ x + z", rows[:2], chains=1, draws=4, progress=0),
        lambda rows: bl.fit("y ~ x", rows, prior=MappingProxyType({"x": bl.Flat()})),
        lambda rows: bl.fit("y ~ x", rows, prior={"Intercept": bl.AtMeans(bl.Normal(0, 9))}),
        lambda rows: bl.fit("y ~ x", rows, prior={}),
    ],
)
def test_corner_models(make, reloaded):
    fit = make(table())
    assert_same(reloaded(fit), fit, table())


def test_the_response_and_roles_of_arrays_are_kept(reloaded):
    rows = table()
    X = pd.DataFrame(rows[["x", "z"]].to_numpy())
    loaded = reloaded(bl.fit(X, rows.y.rename("yield"), weights=rows.w))
    assert list(loaded.to_arviz(X, rows.y, weights=rows.w).observed_data) == ["yield"]
    with pytest.raises(ValueError, match="`weights` is needed"):
        loaded.update(X, rows.y)


def test_a_warning_about_the_data_is_not_repeated(reloaded):
    with pytest.warns(bl.DataWarning, match="fits the rows exactly"):
        fit = bl.fit("y ~ x", table().eval("y = 2 * x"))
    assert_same(reloaded(fit), fit, new_rows())


def test_a_long_seed_still_gives_its_draws(reloaded):
    fit = bl.fit("y ~ x", table(), seed=2**128 - 1, draws=4)
    assert_array_equal(*(each.to_arviz().posterior["x"] for each in (fit, reloaded(fit))))


def test_a_big_state_and_a_big_prior(reloaded, tmp_path):
    rows = table(400)
    prior = {"cr(x, df=150)": bl.MultivariateNormal(0, np.eye(150) + 0.5)}
    fit = bl.fit("y ~ cr(x, df=150)", rows, prior=prior, draws=4)
    assert_same(reloaded(fit), fit, rows[:5], atol=1e-12)  # some coefficients are near 0
    with h5py.File(tmp_path / "fit.nc") as file:
        assert file["bayeslin/record"].size > 2**16  # past what an attribute holds


def test_the_file_grows_with_the_columns_and_not_the_rows(tmp_path):
    rng, sizes = np.random.default_rng(0), {}
    for n, p in [(100, 2), (100_000, 2), (600, 500)]:
        bl.fit(rng.normal(size=(n, p)), rng.normal(size=n), sigma=1).save(tmp_path / "fit.nc")
        sizes[n] = os.path.getsize(tmp_path / "fit.nc")
    assert sizes[100_000] < 1.05 * sizes[100] < 150_000
    assert sizes[600] < 8 * (500**2 / 2 + 500_000)


def test_own_functions_must_come_again_and_be_the_same(copy_of):
    path = copy_of("own")
    with pytest.raises(ValueError, match=r"my fit\.nc.*functions=\{'waves': \.\.\.\}"):
        bl.load(path)
    with pytest.raises(ValueError, match=r"my fit\.nc.*`waves` do not give the values"):
        bl.load(path, {"waves": lambda x, k: np.cos(np.outer(x, np.arange(1, k + 1)))})
    with pytest.raises(TypeError, match="dict from name to function"):
        bl.load(path, [np.sin])


def test_a_function_defined_only_on_the_rows_is_saved(reloaded):
    functions = {"lookup": lambda k: np.array([{1: 0.0, 2: 5.0, 3: 6.0}[v] for v in k])}
    fit = bl.fit("y ~ lookup(k)", table(), functions=functions)
    assert_same(reloaded(fit, functions=functions), fit, new_rows())
