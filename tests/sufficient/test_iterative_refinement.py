"""Refinement in doubled precision, against least squares in exact fractions."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from bayeslin._numerics.double_double import Doubled
from bayeslin._sufficient import compress

FLAT = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}
QUINTIC = "y ~ poly(x, 5, raw=True)"


def fractions(values):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values, float))


def solve_exactly(columns, y, weights=1, penalty=0):
    """Gauss-Jordan elimination on the normal equations, which fractions make harmless."""
    x = np.column_stack(np.broadcast_arrays(*columns))
    table = (x.T * weights) @ np.column_stack([x, y])
    table[np.diag_indices(len(table))] += penalty
    for k in range(len(table)):
        pivot = table[k] / Fraction(table[k, k])
        table -= np.outer(table[:, k], pivot)
        table[k] = pivot
    return table[:, -1].astype(float)


def powers(x, degree):
    return [fractions(x) ** k for k in range(degree + 1)]


def assert_digits(fit, expected):
    assert_allclose(fit.coef, expected, rtol=1e-14)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(20, 23, (2, 40))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "y": 3 + np.sin(x) + rng.normal(size=40) / 10,
            "g": ["a", "b"] * 20,
            "w": rng.uniform(0.1, 10, 40),
            "c": rng.integers(1, 9, 40),
        }
    )


@pytest.fixture(scope="module")
def quintic(data):
    return solve_exactly(powers(data.x, 5), fractions(data.y))


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("x + I(x**2) + I(x^3) + np.power(x, 4)", lambda x, z, b: [1, x, x**2, x**3, x**4]),
        ("0 + x + I(x*x) + I(1/x) + I(x**-2)", lambda x, z, b: [x, x * x, 1 / x, x**-2]),
        ("poly(x / 3 + 1, 4, raw=True)", lambda x, z, b: [(x / 3 + 1) ** k for k in range(5)]),
        ("poly(x, z, 2, raw=True)", lambda x, z, b: [1, x, z, x * x, x * z, z * z]),
        ("x + square(x) + x:z + square(x):z", lambda x, z, b: [1, x, x * x, x * z, x * x * z]),
        (
            "g * poly(x, 3, raw=True)",
            lambda x, z, b: [1, b, x, x**2, x**3, b * x, b * x**2, b * x**3],
        ),
    ],
)
def test_arithmetic_in_a_formula_is_not_rounded(data, right, columns):
    x, z, b, y = map(fractions, (data.x, data.z, data.g == "b", data.y))
    assert_digits(bl.fit(f"y ~ {right}", data, **FLAT), solve_exactly(columns(x, z, b), y))


def test_weights_counts_offsets_and_missing_values(data):
    spare = data.head(3).assign(x=[np.nan, 1, 2], w=[1, 0, 1], c=[1, 1, 0])
    rows = pd.concat([spare, data], ignore_index=True)
    with pytest.warns(bl.DataWarning):
        fit = bl.fit(f"{QUINTIC} + offset(z**2)", rows, weights="w", counts="c", **FLAT)
    y, weights = fractions(data.y) - fractions(data.z) ** 2, fractions(data.w) * fractions(data.c)
    assert_digits(fit, solve_exactly(powers(data.x, 5), y, weights))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("closeness", [1e-3, 1e-7, 1e-11])
def test_arrays_with_nearly_dependent_columns(closeness, intercept):
    rng = np.random.default_rng(1)
    X = 5 + rng.normal(size=(50, 1)) + closeness * rng.normal(size=(50, 4))
    y, w = X @ [1, 2, 3, 4] + rng.normal(size=50), rng.uniform(1, 2, 50)
    X[7, 2], kept = np.nan, np.arange(50) != 7
    with pytest.warns(bl.DataWarning):
        fit = bl.fit(X, y, weights=w, intercept=intercept, **FLAT)
    columns = [1] * intercept + list(fractions(X[kept]).T)
    assert_digits(fit, solve_exactly(columns, fractions(y[kept]), fractions(w[kept])))


def test_a_residual_that_dwarfs_the_fit():
    x = np.repeat(np.random.default_rng(2).normal(size=15), 2)
    y = 1 + x + np.tile([1e9, -1e9], 15)
    assert_digits(bl.fit(x, y, **FLAT), solve_exactly(powers(x, 1), fractions(y)))


def test_many_rows_in_several_chunks(data, quintic):
    rows = pd.concat([data] * 1500, ignore_index=True)
    assert_digits(bl.fit(QUINTIC, rows, **FLAT), quintic)


def test_a_file_and_a_list_of_tables(data, quintic, tmp_path):
    data.to_csv(tmp_path / "rows.csv", index=False)
    for source in (tmp_path / "rows.csv", [data[:9], data[:0], data[9:]]):
        assert_digits(bl.fit(QUINTIC, source, **FLAT), quintic)


@pytest.mark.parametrize("sigma", [None, 0.1, bl.Jeffreys()])
def test_a_flat_refit_of_a_saved_default_fit(data, quintic, sigma, tmp_path):
    bl.fit(QUINTIC, data).save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc").refit(prior=bl.Flat(), sigma=sigma)
    assert_digits(fit, quintic)
    assert_array_equal(fit.summary()["mean"][:6], fit.coef)


def test_saving_keeps_the_digits(data, tmp_path):
    fit = bl.fit(QUINTIC, data, **FLAT)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert_array_equal(loaded.coef, fit.coef)
    assert_allclose(loaded.predict(data), fit.predict(data), rtol=1e-14)


@pytest.mark.parametrize("sigma", [None, bl.Jeffreys()])
def test_predictions_follow_the_refined_coefficients(data, quintic, sigma):
    # Far from the rows nothing cancels, so a prediction shows the coefficients' own error.
    fit = bl.fit(QUINTIC, data, prior=bl.Flat(), sigma=sigma)
    found = fit.predict({"x": [0.0, -30.0]})["mean"]
    assert_allclose(found, np.polyval(quintic[::-1], [0, -30]), rtol=1e-13)


def test_predictions_far_from_the_origin_keep_their_digits():
    rng = np.random.default_rng(3)
    X = 1e9 + rng.normal(size=(30, 1)) + rng.normal(size=(30, 2)) / 100
    y = rng.normal(size=30)
    far, near = (bl.fit(x, y, **FLAT).predict(x)["mean"] for x in (X, X - 1e9))
    assert_allclose(far, near, atol=1e-11)


def test_a_prior_that_pulls_is_not_overruled(data):
    fit = bl.fit(QUINTIC, data, prior=bl.Flat(), intercept_prior=bl.Normal(0, 2), sigma=1.0)
    penalty = [Fraction(1, 4), 0, 0, 0, 0, 0]
    expected = solve_exactly(powers(data.x, 5), fractions(data.y), penalty=penalty)
    assert_allclose(fit.coef, expected, rtol=1e-4)


def test_update_answers_for_all_the_rows(data, quintic):
    assert_allclose(bl.fit(QUINTIC, data[:25], **FLAT).update(data[25:]).coef, quintic, rtol=1e-5)


@pytest.mark.parametrize("n", [20, 200, 20_000])
@pytest.mark.parametrize("formula", ["y ~ a + b + c + g", "y ~ year + a * g", "b ~ poly(a, 3)"])
def test_ordinary_fits_do_no_doubled_arithmetic(n, formula, monkeypatch):
    monkeypatch.delattr(Doubled, "dot")
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
        rows = rows.assign(g=np.arange(n) % 3 == 0, year=rng.integers(1990, 2020, n))
        rows["y"] = 3 * rows.a + rng.normal(size=n)
        assert bl.fit(formula, rows, **FLAT).n == n
    with pytest.raises(AttributeError, match="dot"):
        bl.fit("y ~ poly(year, 4, raw=True)", rows, **FLAT)


@pytest.mark.parametrize(("degree", "refined"), [(2, False), (5, True)])
def test_a_large_table_has_ten_digits_under_other_priors(data, degree, refined):
    rows, formula = pd.concat([data] * 200), f"y ~ poly(x, {degree}, raw=True)"
    assert compress(formula, rows, refined=True).solution is not None
    dataset = compress(formula, rows, refined=True, flat=False)
    assert (dataset.solution is not None) == refined
    expected = solve_exactly(powers(data.x, degree), fractions(data.y))
    assert_allclose(bl.fit(formula, rows).refit(**FLAT).coef, expected, rtol=1e-10)


@given(st.integers(0, 2**32), st.integers(2, 6), st.floats(-4, 3), st.integers(-20, 20))
def test_any_raw_polynomial_has_thirteen_digits(seed, degree, noise, unit):
    rng = np.random.default_rng(seed)
    t = rng.uniform(-1, 1, 25)
    x, y = (t + 30) * 3.0**unit, np.cos(t) + 10**noise * rng.normal(size=25)
    fit = bl.fit(f"y ~ poly(x, {degree}, raw=True)", {"x": x, "y": y}, **FLAT)
    assert_allclose(fit.coef, solve_exactly(powers(x, degree), fractions(y)), rtol=1e-13)


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(-4, 9))
def test_doubled_arithmetic_has_thirty_digits(seed, width, power):
    a, b, c = np.random.default_rng(seed).lognormal(0, 5, (3, 2, width))
    found = ((Doubled.of(a) / b + c) ** power).dot(Doubled.of(a[0]) * c[0])
    a, b, c = map(fractions, (a, b, c))
    expected = (a / b + c) ** power @ (a[0] * c[0])
    assert max(abs((fractions(found.high) + fractions(found.low)) / expected - 1)) < 1e-30
