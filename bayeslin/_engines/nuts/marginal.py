"""The marginal likelihood of the hyperparameters, with the Gaussian coefficients integrated out.

The precision of u is factorised by block elimination. First come the variance components whose
part of it is block diagonal, such as nested groups, which cost O(levels). The Schur complement is
dense, and small unless large factors are crossed.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from bayeslin._engines.nuts.elimination import (
    INLINE,
    BlockDiagonal,
    LowRank,
    inner,
    log_determinant_of,
)
from bayeslin._engines.nuts.scales import Scales
from bayeslin._numpyro import distributions
from bayeslin._numpyro.distributions import STATIC, pytree


class Span(NamedTuple):
    """A variance component's place in u: the levels of one effect, then those of the next."""

    block: int
    start: int
    effects: int
    levels: int

    @property
    def stop(self) -> int:
        return self.start + self.effects * self.levels

    def of(self, u: Any, start: int = 0) -> Any:
        """Return its (effects, levels) entries along the last axis of ``u[..., start:]``."""
        own = u[..., self.start - start : self.stop - start]
        return own.reshape(*u.shape[:-1], self.effects, self.levels)


@pytree
@dataclass(frozen=True)
class Marginal:
    """The Gram matrix of the residuals with sd sigma, and that of the Normal priors."""

    sparse_blocks: tuple[BlockDiagonal | LowRank, ...]
    scaled: Any  # (f + 1, f + 1): the dense columns, then y
    fixed: Any  # (f + 1, f + 1)
    count: Any
    # The sparse blocks, then the dense variance components.
    spans: tuple[Span, ...] = field(metadata=STATIC)

    @property
    def first_dense(self) -> int:
        return self.spans[len(self.sparse_blocks) - 1].stop if self.sparse_blocks else 0

    def eliminate(self, scales: Scales) -> tuple[list[Any], Any]:
        """Return the eliminated blocks, and the Schur complement with y, times sigma²."""
        sparse_blocks: list[Any] = list(self.sparse_blocks)
        dense, solved = self.scaled + scales.sigma**2 * self.fixed, list[Any]()
        for span in self.spans[: len(sparse_blocks)]:
            diagonal, added, sparse_blocks = sparse_blocks[0].eliminate(
                _root(scales, span), sparse_blocks[1:]
            )
            dense, solved = dense + added, [*solved, diagonal]
        if len(self.spans) > len(solved):
            dense = self._times_roots(self._times_roots(dense, scales, True).T, scales, True)
            dense += np.diag(np.arange(len(dense)) < self.spans[-1].stop - self.first_dense)
        return solved, dense

    def _times_roots(self, values: Any, scales: Scales, transposed: bool = False) -> Any:
        """Multiply the dense variance components' entries, on the last axis, by their factors."""
        parts, first = [], self.first_dense
        for span in self.spans[len(self.sparse_blocks) :]:
            root = _root(scales, span).swapaxes(0, int(transposed))
            own = (root * span.of(values, first)[..., None, :, :]).sum(axis=-2)
            parts.append(own.reshape(*values.shape[:-1], -1))
        return jnp.hstack([*parts, values[..., sum(part.shape[-1] for part in parts) :]])

    def log_likelihood(self, scales: Scales) -> Any:
        """The log marginal likelihood, up to a constant."""
        solved, dense = self.eliminate(scales)
        squares, log_determinant = _solve_dense(dense)
        # The residual sum is a difference, whose rounding must not pass for a perfect fit.
        squares = jnp.abs(squares) + 1e-15 * self.scaled[-1, -1]
        estimated = self.spans[-1].stop if self.spans else 0
        unpenalised = self.first_dense + len(dense) - 1 - estimated
        fit = distributions.normal_log_likelihood(squares, self.count - unpenalised, scales.sigma)
        return fit - 0.5 * sum((diagonal.log_determinant for diagonal in solved), log_determinant)

    def coefficients(self, scales: Scales, z: Any) -> tuple[Any, Any]:
        """Map standard Normal ``z`` to a conditional draw of u; return it and the log Jacobian."""
        solved, dense = self.eliminate(scales)
        lower, noise = _cholesky(dense)[0], scales.sigma * z
        last = _solve_transposed(lower[:-1], lower[-1] + noise[self.first_dense :])
        last, parts = self._times_roots(last, scales), list[Any]()
        for span, diagonal in reversed(list(zip(self.spans, solved, strict=False))):
            parts.insert(0, diagonal.effects(span.of(noise), last, parts))
        shrinkage = sum((diagonal.log_determinant for diagonal in solved), _log_determinant(lower))
        volume = sum(log_determinant_of(_root(scales, span), span.levels) for span in self.spans)
        jacobian = len(z) * jnp.log(scales.sigma) + volume - 0.5 * shrinkage
        return jnp.concatenate([*(part.ravel() for part in parts), last]), jacobian


def _root(scales: Scales, span: Span) -> Any:
    return scales.roots[span.block] / scales.sigma


@jax.custom_jvp
def _solve_dense(matrix: Any) -> tuple[Any, Any]:
    """Return the residual sum of squares, and the log determinant of the dense columns."""
    lower, squares = _cholesky(matrix)
    return squares, _log_determinant(lower)


@_solve_dense.defjvp
def _solve_dense_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The derivative by hand: a sampler's step takes a fifth less than by autodiff."""
    (matrix,), (change,) = primals, tangents
    lower, squares = _cholesky(matrix)
    root = _solve_transposed(lower[:-1], jnp.eye(lower.shape[1]))
    best = jnp.append((root * lower[-1]).sum(axis=1), -1.0)
    inverse = inner(root.T, root.T) if len(root) <= INLINE else root @ root.T
    tangent = (best[:, None] * best * change).sum(), (inverse * change[:-1, :-1]).sum()
    return (squares, _log_determinant(lower)), tangent


def _log_determinant(lower: Any) -> Any:
    return 2 * jnp.log(jnp.diag(lower)).sum()


def _cholesky(matrix: Any) -> tuple[Any, Any]:
    """Factorise all but the last row and column; return the factor and what remains of those."""
    f = len(matrix) - 1
    if f > INLINE:
        # Doubling the corner keeps it positive, and is undone below.
        lower = jnp.linalg.cholesky(matrix.at[f, f].mul(2).at[f, f].add(1e-300))[:, :f]
        return lower, matrix[f, f] - lower[f] @ lower[f]
    columns = [jnp.empty((f + 1, 0))]
    for j in range(f):
        column = jnp.where(jnp.arange(f + 1) >= j, matrix[:, j], 0) * jax.lax.rsqrt(matrix[j, j])
        matrix -= column[:, None] * column
        columns.append(column[:, None])
    return jnp.hstack(columns), matrix[f, f]


def _solve_transposed(lower: Any, target: Any) -> Any:
    if len(lower) > INLINE:
        return solve_triangular(lower, target, trans="T", lower=True)
    solved = [target[:0]]
    for j in reversed(range(len(lower))):
        solved.insert(0, target[j : j + 1] / lower[j, j])
        target -= jnp.multiply.outer(lower[j], solved[0][0])
    return jnp.concatenate(solved)
