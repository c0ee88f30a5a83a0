"""Block elimination of one variance component from the precision, using its sparsity.

Each level's effects are root @ v, where v has the prior Normal(0, 1) and root is the covariance's
Cholesky factor over sigma: lme4's spherical random effects. No covariance is inverted, so an sd of
0 or a correlation of 1 is a point like any other. Arrays hold the m levels last.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from bayeslin._numpyro.autoregression import inner

# Up to this size, inline arithmetic beats calling BLAS or LAPACK from the sampler's loop.
INLINE = 6


class BlockDiagonal(NamedTuple):
    """Mutually orthogonal levels. Each is nested in one level, its parent, of each later block."""

    own: Any  # (q, q, m): each level's Gram matrix
    dense: Any  # (q, f + 1, m): against the dense columns, then y
    parents: tuple[Any, ...]  # (m,) for each later block; None where level j's parent is level j
    links: tuple[Any, ...]  # (q, its q, m) for each later block

    def eliminate(
        self, root: Any, later: list["BlockDiagonal"]
    ) -> tuple["Eliminated", Any, list["BlockDiagonal"]]:
        """Return it eliminated, the dense part's update, and the later blocks updated."""
        q = len(root)
        pivot = inner(root, inner(self.own, root)) + jnp.eye(q)[..., None]
        rows = jnp.concatenate([pivot, jnp.broadcast_to(root.swapaxes(0, 1), pivot.shape)], axis=1)
        columns, log_determinant = [], jnp.zeros(())
        for j in range(q):
            log_determinant += jnp.log(rows[j, j]).sum()
            row = rows[j] * jax.lax.rsqrt(rows[j, j])
            rows -= row[:q, None] * row
            columns.append(row[q:])
        spread = jnp.stack(columns, axis=1)
        dense, links = inner(spread, self.dense), [inner(spread, link) for link in self.links]
        left = [
            diagonal._after(parents, [inner(links[j], each) for each in (dense, *links[j:])])
            for j, (diagonal, parents) in enumerate(zip(later, self.parents, strict=True))
        ]
        if dense.shape[1] <= INLINE:
            taken = inner(dense, dense).sum(axis=2)
        else:
            taken = jnp.einsum("aim,ajm->ij", dense, dense)
        return Eliminated(log_determinant, spread, dense, self.parents, tuple(links)), -taken, left

    def _after(self, parents: Any, taken: list[Any]) -> "BlockDiagonal":
        dense, own, *links = (
            whole - part if parents is None else jnp.asarray(whole).at[..., parents].add(-part)
            for whole, part in zip((self.dense, self.own, *self.links), taken, strict=True)
        )
        return BlockDiagonal(own, dense, self.parents, tuple(links))


class Eliminated(NamedTuple):
    log_determinant: Any
    spread: Any  # (q, q, m): a root of the effects' conditional covariance, over sigma
    dense: Any  # the block's, times the transpose of that
    parents: tuple[Any, ...]
    links: tuple[Any, ...]  # likewise

    def effects(self, noise: Any, last: Any, later: list[Any]) -> Any:
        """Return the (q, m) effects, given the dense coefficients and the later blocks'."""
        target = noise + self.dense[:, -1] - (self.dense[:, :-1] * last[:, None]).sum(axis=1)
        for values, parents, link in zip(later, self.parents, self.links, strict=True):
            target -= times(link, values if parents is None else values[:, parents])
        return times(self.spread, target)


class LowRank(NamedTuple):
    """m columns, each with its own sd, that span only r < m rows. A step costs O(r²m)."""

    own: Any  # (r, m)
    dense: Any  # (r, f + 1): the same rows of the dense columns, then y

    def eliminate(
        self, root: Any, later: list[BlockDiagonal]
    ) -> tuple["EliminatedLowRank", Any, list[BlockDiagonal]]:
        sds = jnp.broadcast_to(root[0, 0], self.own.shape[1:])
        added, log_determinant = _woodbury(self, sds)
        return EliminatedLowRank(log_determinant, self, sds), added, later

    def factor(self, sds: Any) -> tuple[Any, Any]:
        """Return the scaled columns, and the Cholesky factor of the rows' covariance."""
        scaled = self.own * sds
        covariance = scaled @ scaled.T + jnp.eye(len(scaled))
        return scaled, jax.lax.linalg.cholesky(covariance, symmetrize_input=False)


class EliminatedLowRank(NamedTuple):
    log_determinant: Any
    block: LowRank
    sds: Any

    def effects(self, noise: Any, last: Any, later: list[Any]) -> Any:
        """The root of the covariance is that of Andrews' (1968) square-root Kalman filter."""
        scaled, lower = self.block.factor(self.sds)
        left = solve_triangular(lower, self.block.dense @ jnp.append(-last, 1.0), lower=True)
        left -= solve_triangular(lower + jnp.eye(len(lower)), scaled @ noise[0], lower=True)
        return self.sds * (noise + solve_triangular(lower, left, trans="T", lower=True) @ scaled)


@jax.custom_jvp
def _woodbury(block: LowRank, sds: Any) -> tuple[Any, Any]:
    """Return the dense columns' Gram matrix under the rows' covariance, and its log determinant."""
    lower = block.factor(sds)[1]
    dense = solve_triangular(lower, block.dense, lower=True)
    return dense.T @ dense, 2 * jnp.log(jnp.diag(lower)).sum()


@_woodbury.defjvp
def _woodbury_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The derivative by hand, in one triangular solve. The block is data, so it is constant."""
    (block, sds), lower = primals, LowRank.factor(*primals)[1]
    solved = solve_triangular(lower, jnp.hstack(block), lower=True)
    own, dense = solved[:, : len(sds)], solved[:, len(sds) :]
    cross, change = dense.T @ own, 2 * sds * tangents[1]
    tangent = -(cross * change) @ cross.T, ((own**2).sum(axis=0) * change).sum()
    return (dense.T @ dense, 2 * jnp.log(jnp.diag(lower)).sum()), tangent


def times(matrices: Any, vectors: Any) -> Any:
    """Return (i, j, m) matrices times (j, m) vectors."""
    return (matrices * vectors).sum(axis=1)


def standardised(root: Any, effects: Any) -> Any:
    """Return the v for which the (q, m) effects are root @ v."""
    found = []
    for j in range(len(root)):
        found.append(effects[j] / root[j, j])
        effects -= root[:, j] * found[-1]
    return jnp.stack(found)


def log_determinant_of(root: Any, levels: int) -> Any:
    """Return the log determinant of all the levels' roots."""
    return levels * sum(jnp.log(root[j, j]).mean() for j in range(len(root)))
