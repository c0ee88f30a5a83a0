import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayeslin._engines.nuts.marginal import _solve_dense


@pytest.mark.parametrize("columns", [0, 1, 6, 7, 20])  # both sides of the switch to LAPACK
@pytest.mark.slow
def test_the_dense_part_has_the_derivatives_of_least_squares(columns):
    """A wrong gradient would only slow NUTS down, so no test of its draws would show it."""
    rows, direction = np.random.default_rng(columns).normal(size=(2, 30, columns + 1))

    def expected(step):
        X, y = np.split(rows + step * direction, [columns], axis=1)
        residuals = y - X @ np.linalg.lstsq(X, y)[0]
        return np.array([np.sum(residuals**2), np.linalg.slogdet(X.T @ X)[1]])

    def found(step):
        moved = rows + step * direction
        return jax.numpy.stack(_solve_dense(moved.T @ moved))

    def both(step):
        return found(step), jax.jacrev(found)(step), jax.hessian(found)(step)

    with jax.enable_x64(True):
        value, derivative, curvature = map(np.asarray, jax.jit(both)(0.0))
    low, middle, high = map(expected, (-1e-4, 0, 1e-4))
    assert_allclose(value, middle, rtol=1e-12)
    assert_allclose(derivative, (high - low) / 2e-4, rtol=1e-5)
    assert_allclose(curvature, (high - 2 * middle + low) / 1e-8, rtol=1e-5, atol=1e-4)
