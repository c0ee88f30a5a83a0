import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info, threadpool_limits

from bayeslin._sufficient import Factor, array_pass, factor_of
from bayeslin._sufficient.blocks import Ranges
from bayeslin._sufficient.sparse import sparse_factor
from tests.sufficient.oracle import assert_factor_of, least_squares

TALL = 40_000
DIGITS = {
    "Norris": 12,
    "Pontius": 12,
    "Longley": 12,
    "Wampler2": 12,
    "NoInt1": 14,
    "NoInt2": 14,
    "Wampler1": 9,
    "Wampler3": 9,
    "Wampler4": 7.5,
    "Filip": 7,
    "Wampler5": 5.5,
}


@pytest.fixture
def routes(monkeypatch):
    """Record, for each tall matrix, whether the Gram route took it."""
    taken, real = [], array_pass.gram_factor

    def spy(*args):
        r = real(*args)
        taken.append("qr" if r is None else "gram")
        return r

    monkeypatch.setattr(array_pass, "gram_factor", spy)
    return taken


@pytest.mark.parametrize("name", DIGITS)
def test_nist_digits(reference, name):
    truth = json.loads((reference / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(reference / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    y, x = table[:, 0], table[:, 1:]
    factor = factor_of(x ** np.arange(1, truth["degree"] + 1) if x.shape[1] == 1 else x, y)
    if truth["intercept"]:
        coef = least_squares(factor)
    else:
        r = np.linalg.qr(factor.r[:, 1:] + factor.r[:, :1] * factor.shift, mode="r")
        coef = solve_triangular(r[:-1, :-1], r[:-1, -1])
    assert_allclose(coef, np.array(truth["coef"], float), rtol=10 ** -DIGITS[name])


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0), (1, 2), (3, 7), (40, 3), (3000, 5), (TALL, 0), (TALL, 6)]
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_factor_has_the_rows_cross_products(n, p, order):
    rng = np.random.default_rng(0)
    x, y = np.asarray(rng.normal(3, 2, (n, p)), order=order), rng.normal(size=n)
    precision, counts = rng.uniform(0.1, 5, n), rng.integers(1, 4, n).astype(float)
    ranges = Ranges(p)
    assert_factor_of(factor_of(x, y, precision, counts, ranges=ranges), x, y, precision, counts)
    assert_array_equal([ranges.low, ranges.high], [x.min(axis=0), x.max(axis=0)])
    assert_factor_of(factor_of(x, y), x, y)


@given(cuts=st.lists(st.integers(0, 30), max_size=6), seed=st.integers(0, 99))
def test_merging_in_any_order_is_one_pass(cuts, seed):
    rng = np.random.default_rng(seed)
    x, y, w = np.sort(rng.normal(size=(30, 3)), axis=0), rng.normal(size=30), rng.uniform(1, 9, 30)
    parts = [factor_of(x[at], y[at], w[at]) for at in np.split(np.arange(30), sorted(cuts))]
    total = Factor.empty(3)
    for k in rng.permutation(len(parts)):
        total = total.merge(parts[k])
    assert_factor_of(total, x, y, w)


@pytest.mark.parametrize("positions", [[0, 1, 2], [0, 2, 4], [4, 0, 2]])
def test_widening_adds_columns_of_zeros(positions):
    rng = np.random.default_rng(0)
    x, y = np.zeros((20, 5)), rng.normal(size=20)
    x[:, positions] = rng.normal(5, 1, (20, 3))
    assert_factor_of(factor_of(x[:, positions], y).widen(positions, 5), x, y)


@pytest.mark.parametrize(("degree", "route"), [(1, "gram"), (4, "gram"), (6, "gram"), (11, "qr")])
def test_tall_sorted_polynomial_keeps_the_digits_of_qr(degree, route, routes):
    # Each row comes twice, with opposite noise, and all is exact in binary: the answer is known.
    rng = np.random.default_rng(0)
    t = np.repeat(np.arange(16) / 16, TALL // 16)
    x = t[:, None] ** np.arange(1, degree + 1)
    noise = np.repeat(rng.integers(1, 64, TALL // 2) / 2**12, 2) * np.tile([1, -1], TALL // 2)
    y = 1 + x.sum(axis=1) + noise
    factor = factor_of(x, y)
    r = np.linalg.qr(np.column_stack([np.ones(TALL), x, y]), mode="r")
    by_qr = solve_triangular(r[:-1, :-1], r[:-1, -1])
    assert routes == [route]
    assert np.abs(least_squares(factor) - 1).max() < 5 * np.abs(by_qr - 1).max()
    assert_allclose(factor.r[-1, -1], np.linalg.norm(noise), rtol=1e-12)


@pytest.mark.parametrize("dependent", ["x", "y"])
def test_exact_dependence_stays_at_rounding_level(dependent, routes):
    x = np.random.default_rng(0).normal(size=(TALL, 5))
    column = {"x": 3, "y": 4}[dependent]
    x[:, column] = 0.3 * x[:, 0] - 1.7 * x[:, 1] + 2
    r = factor_of(x[:, :4], x[:, 4]).r
    assert routes == ["qr"]
    assert r[column + 1, column + 1] < 1e-14 * np.linalg.norm(r[:, column + 1])


def test_rows_that_the_sample_misses_cannot_spoil_the_answer(routes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(TALL, 3))
    x[12_345] = 1e7  # makes the columns nearly parallel
    y = x @ [1.0, 2, 3] + rng.normal(size=TALL)
    expected = np.linalg.lstsq(np.column_stack([np.ones(TALL), x]), y)[0]
    assert_allclose(least_squares(factor_of(x, y)), expected, atol=1e-8)
    assert routes == ["qr"]


@pytest.mark.parametrize("n", [7, TALL])
def test_a_constant_column_is_exactly_zero_even_after_a_merge(n):
    rng = np.random.default_rng(0)
    x, y = np.column_stack([np.full(n, 0.1), rng.normal(size=n)]), np.full(n, 1 / 3)
    factor = factor_of(x, y, rng.uniform(1, 2, n)).merge(factor_of(x[:3], y[:3]))
    assert not factor.r[:, [1, 3]].any()


@pytest.mark.parametrize("n", [50, TALL])
@pytest.mark.parametrize("unit", [1e-170, 1e-100, 1e100, 1e170])
def test_extreme_units(n, unit):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(n, 2)), rng.normal(size=n)
    scaled = factor_of(x * [unit, 1], y / unit)
    expected = least_squares(factor_of(x[:, 1:], y))
    assert_allclose(least_squares(factor_of(x[:, 1:] * unit, y * unit)) / [unit, 1], expected)
    assert_allclose(scaled.r / [1, unit, 1, 1 / unit], factor_of(x, y).r, atol=1e-9)


@pytest.mark.parametrize("n", [50, TALL])
def test_one_very_heavy_row_pins_the_line(n):
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=n), rng.normal(size=n), np.ones(n)
    w[n // 3] = 1e30
    dx, dy = x - x[n // 3], y - y[n // 3]
    assert_allclose(least_squares(factor_of(x[:, None], y, w))[1], dx @ dy / (dx @ dx), rtol=1e-11)


@pytest.mark.parametrize("n", [5, 6000])
def test_sparse_route(n):
    rng = np.random.default_rng(0)
    groups, crossed = np.eye(60)[rng.integers(60, size=n)], np.eye(9)[rng.integers(9, size=n)]
    t = rng.normal(100, 1, (n, 1))
    x, y, w = np.hstack([t, groups, crossed, groups * t]), rng.normal(size=n), rng.uniform(1, 9, n)
    factor = sparse_factor(csr_array(x), y, w, np.full(n, 2.0))
    assert_factor_of(factor, x, y, w, np.full(n, 2.0))
    dummies = factor.r[:, 2:62].sum(axis=1) + factor.r[:, 0] * factor.shift[1:61].sum()
    assert_allclose(dummies, factor.r[:, 0], atol=1e-13 * factor.r[0, 0])


def test_threads_change_neither_the_result_nor_blas():
    x = np.random.default_rng(0).normal(size=(TALL, 9))
    with threadpool_limits(1):
        alone = factor_of(x[:, 1:], x[:, 0])
    with threadpool_limits(2):
        before = threadpool_info()
        assert_array_equal(factor_of(x[:, 1:], x[:, 0]).r, alone.r)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: factor_of(x[:, 1:], x[:, 0]), range(12)))
        assert threadpool_info() == before
