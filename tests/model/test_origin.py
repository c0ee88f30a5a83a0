"""The default priors depend on neither the origin nor the units of a predictor."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.engines.nuts.test_nuts import groups
from tests.storage.editing import VERSION1
from tests.sufficient.samples import dask_frame

ABSORBING = [
    "x * z",
    "z:x + x + z",
    "x * z * u",
    "x * g",
    "x * g * h",
    "g + g:x",
    "g:h + g:x",
    "0 + g + x",
    "0 + g + g:x + z",
    "C(g, contr.sum) * x",
    "I(x**2) + x",
    "x + square(x) + I(x**3 / 6)",
    "x + z + I(x * z)",
    "x + g + I(x * (g == 'a'))",
    "g + x:I(1 * (g != 'b'))",
    "x * I(g == 'a')",
    "(x + I(x**2)) * z",
    "poly(x, 3, raw=True) * h",
    "poly(x, z, degree=2, raw=True)",
    "poly(x, 2) + z + x:z",
    "center(x) + I(x**2)",
    "bs(x, df=4) * z",
    "s(x, k=5) + z + x:z",
    "x * z + (1 | g)",
]


def table(n=60):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "u"])
    rows["g"], rows["h"] = np.resize(list("abc"), n), np.resize(list("pq"), n)
    rows["y"] = 3 + rows.x * rows.z + rows.x**2 + (rows.g == "b") * rows.x + rng.normal(size=n)
    return rows


def assert_same_predictions(formula, rows, moved, tolerance=1e-5, **options):
    first, second = (bl.fit(formula, t, **options).predict(t) for t in (rows, moved))
    assert_allclose(second, first, atol=tolerance * first.mean_sd.min(), rtol=0)


@pytest.mark.parametrize("terms", ABSORBING)
@settings(max_examples=4)
@given(
    shifts=st.lists(st.floats(-300, 300), min_size=3, max_size=3),
    unit=st.sampled_from([1e-6, -2.0, 1e5]),
)
def test_shifting_and_rescaling_change_no_prediction(terms, shifts, unit):
    rows = table()
    moved = rows.assign(x=(rows.x + shifts[0]) * abs(unit), z=(rows.z + shifts[1]) * unit)
    assert_same_predictions(f"y ~ {terms}", rows, moved.assign(u=rows.u + shifts[2]))


@pytest.mark.parametrize("method", ["map", "nuts"])
def test_every_method_ignores_the_origin(method):
    rows = table()
    moved = rows.assign(x=rows.x + 2000)
    exact = bl.fit("y ~ x * z", rows, method="map" if method == "map" else "exact").predict(rows)
    fit = bl.fit("y ~ x * z", moved, method=method, seed=0)
    error = 1e-5 if method == "map" else 4 / np.sqrt(fit.summary().ess_bulk.min())
    assert (abs(fit.predict(moved)["mean"] - exact["mean"]) <= error * exact.mean_sd + 1e-7).all()


@pytest.mark.parametrize("terms", ["x + (x | g)", "x * z + s(u, k=5) + (x | g) + (1 | h)"])
def test_correlated_slopes_ignore_the_origin(terms):
    rows = groups().assign(z=np.sin(np.arange(120)), u=np.arange(120) % 11)
    moved = rows.assign(x=3 * (rows.x + 2000))
    first, second = (bl.fit(f"y ~ {terms}", t, method="map").predict(t) for t in (rows, moved))
    assert_allclose(second, first, atol=1e-5 * first.obs_sd.min(), rtol=0)


def test_a_estimated_scale_on_the_interaction_ignores_the_origin():
    rows, prior = table(), {"x:g": bl.Normal(0, bl.HalfNormal(1))}
    assert_same_predictions("y ~ x * g", rows, rows.assign(x=rows.x + 2000), prior=prior)


def test_a_level_with_one_row_ignores_the_origin():
    rows = table()
    rows.loc[0, "g"] = "lone"
    new = rows.assign(g="lone")
    with pytest.warns(bl.DataWarning, match="collinear|separates"):
        fits = [bl.fit("y ~ x * g", rows.assign(x=rows.x + shift)) for shift in (0, 2000)]
    assert_allclose(fits[1].predict(new.assign(x=new.x + 2000)), fits[0].predict(new), rtol=1e-5)


@pytest.mark.parametrize("dated", [False, True])
def test_a_year_crossed_with_a_treatment(dated):
    year, t = np.tile(np.arange(2011, 2021), 2), np.repeat([0, 1], 10)
    y = t * (year - 2015.5) + np.resize([0.1, -0.1], 20)
    when = pd.to_datetime(year.astype(str)) if dated else year
    fit = bl.fit("y ~ year * t", {"year": when, "t": t, "y": y})
    assert fit.coef["year:t"] * (365.25 if dated else 1) == pytest.approx(1, abs=0.005)


def test_the_posterior_is_that_of_the_stated_priors_on_residual_columns():
    rows = table().assign(x=lambda t: t.x + 50)
    fit = bl.fit("y ~ x * z", rows, sigma=1.5)
    low = np.column_stack([np.ones(len(rows)), rows.x - rows.x.mean(), rows.z - rows.z.mean()])
    product = rows.x * rows.z
    columns = np.column_stack([low, product - low @ np.linalg.lstsq(low, product)[0]])
    sds = 2.5 * rows.y.std() / np.append(1, columns[:, 1:].std(axis=0, ddof=1))
    precision = columns.T @ columns / 1.5**2 + np.diag(sds**-2)
    mean = np.linalg.solve(precision, columns.T @ (rows.y - rows.y.mean()) / 1.5**2)
    assert_allclose(fit.predict(rows)["mean"], rows.y.mean() + columns @ mean)
    assert_allclose([fit.priors[name].scale for name in fit.coef.index], sds)
    assert [type(fit.priors[name]) for name in ("x", "x:z")] == [bl.AtMeans, bl.Normal]
    stated = fit.refit(prior={name: fit.priors[name] for name in fit.coef.index})
    assert_allclose(stated.summary(), fit.summary())
    draws = fit.sample_predictive(rows, 4000, seed=0, noise=False, prior=True)
    assert_allclose(draws.std(axis=0), np.sqrt(columns**2 @ sds**2), rtol=4 / np.sqrt(8000))


def test_updates_streams_dask_and_files_equal_one_fit(tmp_path):
    rows = table().assign(x=lambda t: t.x + 2000)
    formula = "y ~ x * g + I(x**2)"
    whole = bl.fit(formula, rows)
    whole.save(tmp_path / "fit.nc")
    for other in (
        bl.fit(formula, dask_frame([rows[:7], rows[7:40], rows[40:]])),
        bl.fit(formula, rows[:30]).update(dask_frame([rows[30:45], rows[45:]])),
        bl.fit(formula, rows[:30]).update(rows[30:]),
        bl.fit(formula, iter([rows[:30], rows[30:]])),
        bl.load(tmp_path / "fit.nc"),
    ):
        assert_allclose(other.predict(rows), whole.predict(rows), atol=1e-6)


def test_known_errors_set_a_floor_under_the_scale():
    sds = np.array([0.2, 0.25, 0.3])
    fit = bl.fit("y ~ 1", {"y": [0.30, 0.32, 0.31]}, sigma=sds)
    assert fit.summary().sd["Intercept"] == pytest.approx((sds**-2).sum() ** -0.5, rel=0.03)


def test_an_old_file_keeps_its_priors_until_asked():
    old = bl.load(VERSION1 / "dated.nc")
    assert old.refit(method="map").priors == old.priors
    assert isinstance(old.refit(prior=None).priors["day"], bl.AtMeans)
