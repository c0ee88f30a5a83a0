"""What a factor must satisfy, worked out from the rows with no QR."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular


def cross_products(factor):
    """Return AᵀWA for the unshifted A = [1, x, y]."""
    r = factor.r + factor.r[:, :1] * np.append(0, factor.shift)
    return r.T @ r


def assert_products_equal(found, expected, tolerance):
    lengths = np.sqrt(np.where(expected.diagonal() > 0, expected.diagonal(), 1))
    scale = np.outer(lengths, lengths)
    assert_allclose(found / scale, expected / scale, rtol=0, atol=tolerance)


def assert_factor_of(factor, x, y, precision=1.0, counts=1):
    a = np.column_stack([np.ones(len(y)), x, y]).astype(float)
    precision, counts = np.broadcast_to(precision, len(y)), np.broadcast_to(counts, len(y))
    assert not np.tril(factor.r, -1).any()
    assert_products_equal(cross_products(factor), a.T * (precision * counts) @ a, 1e-12)
    assert factor.n == counts.sum()
    assert_allclose(factor.log_weight, counts @ np.log(precision), atol=1e-9)


def assert_same_dataset(found, expected):
    assert found.design.names == expected.design.names
    assert found.factor.n == expected.factor.n
    assert_products_equal(cross_products(found.factor), cross_products(expected.factor), 1e-10)
    assert_allclose(found.factor.log_weight, expected.factor.log_weight, atol=1e-9)


def least_squares(factor):
    """Return the intercept and the slopes."""
    coef = solve_triangular(factor.r[:-1, :-1], factor.r[:-1, -1])
    coef[0] += factor.shift[-1] - coef[1:] @ factor.shift[:-1]
    return coef


def assert_same_fit(found, expected):
    assert found.n == expected.n
    assert list(found.coef.index) == list(expected.coef.index)
    assert_allclose(found.coef, expected.coef, rtol=1e-8, atol=1e-8)
    assert_products_equal(found.cov.to_numpy(), expected.cov.to_numpy(), 1e-8)
    assert_allclose(found.sigma, expected.sigma, rtol=1e-8)
