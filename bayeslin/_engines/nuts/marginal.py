"""The model of the scales alone, with the Gaussian coefficients integrated out.

The precision of u is eliminated in order. First come "waves": learnt blocks whose precision is
diagonal and stays so, such as a group's intercepts and then its slopes. They cost O(size).
What is left is dense, and small unless large factors are crossed.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from bayeslin._engines.nuts.scales import Scales
from bayeslin.models import _laws
from bayeslin.models._laws import static

# Up to this size, inline arithmetic beats calling LAPACK from the sampler's loop.
_INLINE = 6


class Wave(NamedTuple):
    """q columns of the Gram matrix. Each meets at most one column, its parent, of a later wave."""

    diagonal: Any  # (q,)
    dense: Any  # (q, f + 1): against the dense columns, then y
    parents: tuple[Any, ...]  # (q,) for each later wave; None where column j meets column j
    links: tuple[Any, ...]  # (q,) for each later wave


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Marginal:
    """The Gram matrix of the residuals with sd sigma, and that of the Normal priors."""

    waves: tuple[Wave, ...]
    scaled: Any  # (f + 1, f + 1): the dense columns, then y
    fixed: Any  # (f + 1, f + 1)
    count: Any
    order: tuple[int, ...] = static()  # learnt blocks as they lie in u: waves, then dense ones
    sizes: tuple[int, ...] = static()  # in that order


class Eliminated(NamedTuple):
    """The precision of u, times sigma², with its waves eliminated."""

    waves: list[Wave]  # with each diagonal replaced by its pivot
    log_pivots: Any  # their sum
    dense: Any  # (f + 1, f + 1): what is left of the dense columns and y


def log_likelihood(marginal: Any, scales: Scales) -> Any:
    """The log likelihood of the scales, up to a constant. It has no funnel."""
    found = eliminate(marginal, scales)
    squares, log_determinant = _solve_dense(found.dense)
    # The least sum is a difference, whose rounding must not pass for a perfect fit.
    squares = jnp.abs(squares) + 1e-15 * marginal.scaled[-1, -1]
    size = sum(len(wave.diagonal) for wave in marginal.waves) + len(found.dense) - 1
    fit = _laws.normal_log_likelihood(squares, marginal.count - size, scales.sigma)
    prior = sum(
        size * jnp.mean(jnp.log(scales.sds[k]))
        for k, size in zip(marginal.order, marginal.sizes, strict=True)
    )
    return fit - prior - 0.5 * (found.log_pivots + log_determinant)


def eliminate(marginal: Marginal, scales: Scales) -> Eliminated:
    ridges = [
        jnp.broadcast_to((scales.sigma / scales.sds[k]) ** 2, size)
        for k, size in zip(marginal.order, marginal.sizes, strict=True)
    ]
    waves, count = list(marginal.waves), len(marginal.waves)
    unlearnt = jnp.zeros(len(marginal.scaled) - sum(marginal.sizes[count:]))
    dense = marginal.scaled + scales.sigma**2 * marginal.fixed
    if len(ridges) > count:
        dense += jnp.diag(jnp.concatenate([*ridges[count:], unlearnt]))
    log_pivots = jnp.zeros(())
    for k in range(count):
        wave = waves[k] = waves[k]._replace(diagonal=waves[k].diagonal + ridges[k])
        log_pivots += jnp.log(wave.diagonal).sum()
        dense -= _cross(wave.dense, wave.dense / wave.diagonal[:, None])
        for j, later in enumerate(waves[k + 1 :]):
            waves[k + 1 + j] = _after(wave, j, later)
    return Eliminated(waves, log_pivots, dense)


@jax.custom_jvp
def _solve_dense(matrix: Any) -> tuple[Any, Any]:
    """Return the least sum of squares, and the log determinant of the dense columns."""
    lower, squares = _cholesky(matrix)
    return squares, _log_determinant(lower)


@_solve_dense.defjvp
def _solve_dense_slopes(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """By hand, which saves a fifth of a sampler's step over differentiating the factorisation."""
    (matrix,), (change,) = primals, tangents
    lower, squares = _cholesky(matrix)
    root = _solve_transposed(lower[:-1], jnp.eye(lower.shape[1]))
    best = jnp.append((root * lower[-1]).sum(axis=1), -1.0)
    inverse = _cross(root.T, root.T)
    slopes = (best[:, None] * best * change).sum(), (inverse * change[:-1, :-1]).sum()
    return (squares, _log_determinant(lower)), slopes


def _log_determinant(lower: Any) -> Any:
    return 2 * jnp.log(jnp.diag(lower)).sum()


def _cross(a: Any, b: Any) -> Any:
    return (a[:, :, None] * b[:, None, :]).sum(axis=0) if a.shape[1] <= _INLINE else a.T @ b


def _after(wave: Wave, j: int, later: Wave) -> Wave:
    """Return what is left of the j-th later wave once ``wave`` is eliminated."""
    share, parents = wave.links[j] / wave.diagonal, wave.parents[j]

    def gather(values: Any) -> Any:
        if parents is None:
            return values
        return jax.ops.segment_sum(values, parents, len(later.diagonal))

    links = zip(later.links, wave.links[j + 1 :], strict=True)
    return later._replace(
        diagonal=later.diagonal - gather(share * wave.links[j]),
        dense=later.dense - gather(share[:, None] * wave.dense),
        links=tuple(own - gather(share * through) for own, through in links),
    )


def _cholesky(matrix: Any) -> tuple[Any, Any]:
    """Factorise all but the last row and column; return the factor and what remains of those."""
    f = len(matrix) - 1
    if f > _INLINE:
        # Doubling the corner keeps it positive, and is undone below.
        lower = jnp.linalg.cholesky(matrix.at[f, f].mul(2).at[f, f].add(1e-300))[:, :f]
        return lower, matrix[f, f] - lower[f] @ lower[f]
    columns = [jnp.empty((f + 1, 0))]
    for j in range(f):
        column = jnp.where(jnp.arange(f + 1) >= j, matrix[:, j], 0) * jax.lax.rsqrt(matrix[j, j])
        matrix -= column[:, None] * column
        columns.append(column[:, None])
    return jnp.hstack(columns), matrix[f, f]


def coefficients(found: Eliminated, sigma: Any, z: Any) -> tuple[Any, Any]:
    """Map standard Normal ``z`` to u given the scales; return it and the log Jacobian."""
    lower = _cholesky(found.dense)[0]
    stop = len(z) - lower.shape[1]
    last = _solve_transposed(lower[:-1], lower[-1] + sigma * z[stop:])
    parts: list[Any] = []
    for wave in reversed(found.waves):
        target = wave.dense[:, -1] - (wave.dense[:, :-1] * last).sum(axis=1)
        for later, parents, link in zip(parts, wave.parents, wave.links, strict=True):
            target -= link * (later if parents is None else later[parents])
        noise = z[stop - len(target) : stop] * jax.lax.rsqrt(wave.diagonal)
        parts.insert(0, target / wave.diagonal + sigma * noise)
        stop -= len(target)
    shrinkage = 0.5 * (found.log_pivots + _log_determinant(lower))
    return jnp.concatenate([*parts, last]), len(z) * jnp.log(sigma) - shrinkage


def _solve_transposed(lower: Any, target: Any) -> Any:
    if len(lower) > _INLINE:
        return solve_triangular(lower, target, trans="T", lower=True)
    solved = [target[:0]]
    for j in reversed(range(len(lower))):
        solved.insert(0, target[j : j + 1] / lower[j, j])
        target -= jnp.multiply.outer(lower[j], solved[0][0])
    return jnp.concatenate(solved)
