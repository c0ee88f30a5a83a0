"""Eliminate one learnt block from the precision, at a cost that follows its structure.

A block's effects are root @ v at each level, where v has the prior Normal(0, 1) and the root is
over sigma. So no covariance is inverted, and an sd of 0 or a correlation of 1 is a point like any
other. Arrays hold the m levels last.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from bayeslin._numpyro.autoregression import inner

# Up to this size, inline arithmetic beats calling BLAS or LAPACK from the sampler's loop.
INLINE = 6


class Wave(NamedTuple):
    """Levels that do not meet each other. Each meets one level, its parent, of a later wave."""

    own: Any  # (q, q, m): each level's Gram matrix
    dense: Any  # (q, f + 1, m): against the dense columns, then y
    parents: tuple[Any, ...]  # (m,) for each later wave; None where level j meets level j
    links: tuple[Any, ...]  # (q, its q, m) for each later wave

    def eliminate(self, root: Any, later: list["Wave"]) -> tuple["Solved", Any, list["Wave"]]:
        """Return the wave solved, what it adds to the dense part, and the later waves."""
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
            wave._after(parents, [inner(links[j], each) for each in (dense, *links[j:])])
            for j, (wave, parents) in enumerate(zip(later, self.parents, strict=True))
        ]
        if dense.shape[1] <= INLINE:
            taken = inner(dense, dense).sum(axis=2)
        else:
            taken = jnp.einsum("aim,ajm->ij", dense, dense)
        return Solved(log_determinant, spread, dense, self.parents, tuple(links)), -taken, left

    def _after(self, parents: Any, taken: list[Any]) -> "Wave":
        dense, own, *links = (
            whole - part if parents is None else jnp.asarray(whole).at[..., parents].add(-part)
            for whole, part in zip((self.dense, self.own, *self.links), taken, strict=True)
        )
        return Wave(own, dense, self.parents, tuple(links))


class Solved(NamedTuple):
    log_determinant: Any
    spread: Any  # (q, q, m): a root of the effects' covariance given all later ones, over sigma
    dense: Any  # the wave's, times the transpose of that
    parents: tuple[Any, ...]
    links: tuple[Any, ...]  # likewise

    def effects(self, noise: Any, last: Any, later: list[Any]) -> Any:
        """Return the (q, m) effects, given the dense coefficients and the later waves'."""
        target = noise + self.dense[:, -1] - (self.dense[:, :-1] * last[:, None]).sum(axis=1)
        for values, parents, link in zip(later, self.parents, self.links, strict=True):
            target -= times(link, values if parents is None else values[:, parents])
        return times(self.spread, target)


class Wide(NamedTuple):
    """m columns, each with its own sd, that span only r < m rows. A step costs O(r²m)."""

    own: Any  # (r, m)
    dense: Any  # (r, f + 1): the same rows of the dense columns, then y

    def eliminate(self, root: Any, later: list[Wave]) -> tuple["SolvedWide", Any, list[Wave]]:
        sds = jnp.broadcast_to(root[0, 0], self.own.shape[1:])
        added, log_determinant = _through_rows(self, sds)
        return SolvedWide(log_determinant, self, sds), added, later

    def factor(self, sds: Any) -> tuple[Any, Any]:
        """Return the scaled columns, and the Cholesky factor of the rows' covariance."""
        scaled = self.own * sds
        covariance = scaled @ scaled.T + jnp.eye(len(scaled))
        return scaled, jax.lax.linalg.cholesky(covariance, symmetrize_input=False)


class SolvedWide(NamedTuple):
    log_determinant: Any
    block: Wide
    sds: Any

    def effects(self, noise: Any, last: Any, later: list[Any]) -> Any:
        """The root of the covariance is that of Andrews' (1968) square-root Kalman filter."""
        scaled, lower = self.block.factor(self.sds)
        left = solve_triangular(lower, self.block.dense @ jnp.append(-last, 1.0), lower=True)
        left -= solve_triangular(lower + jnp.eye(len(lower)), scaled @ noise[0], lower=True)
        return self.sds * (noise + solve_triangular(lower, left, trans="T", lower=True) @ scaled)


@jax.custom_jvp
def _through_rows(block: Wide, sds: Any) -> tuple[Any, Any]:
    """Return the dense columns' Gram matrix under the rows' covariance, and its log determinant."""
    lower = block.factor(sds)[1]
    dense = solve_triangular(lower, block.dense, lower=True)
    return dense.T @ dense, 2 * jnp.log(jnp.diag(lower)).sum()


@_through_rows.defjvp
def _through_rows_slopes(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """By hand, for one triangular solve in all. The block is data, and has no slope."""
    (block, sds), lower = primals, Wide.factor(*primals)[1]
    solved = solve_triangular(lower, jnp.hstack(block), lower=True)
    own, dense = solved[:, : len(sds)], solved[:, len(sds) :]
    cross, change = dense.T @ own, 2 * sds * tangents[1]
    slopes = -(cross * change) @ cross.T, ((own**2).sum(axis=0) * change).sum()
    return (dense.T @ dense, 2 * jnp.log(jnp.diag(lower)).sum()), slopes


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


def log_volume(root: Any, levels: int) -> Any:
    """Return the log determinant of all the levels' roots."""
    return levels * sum(jnp.log(root[j, j]).mean() for j in range(len(root)))
