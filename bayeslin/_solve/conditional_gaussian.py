"""The coefficients' Normal posterior at K nodes, held in the order of their elimination.

Nothing here has the size of levels², so any number of levels can be asked about.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from bayeslin._solve.dense_block import DenseBlock
from bayeslin._solve.nested_levels import NestedLevel, summed, summing

_BLOCK_CELLS = 1 << 19

# Some nodes, some rows, and what those load on independent standard Normals, (K, normals, N).
Spread = tuple[slice, slice, np.ndarray]


class Entries(NamedTuple):
    """E pairs of a row and a level that it loads on."""

    row: np.ndarray
    level: np.ndarray
    values: np.ndarray  # (K, q, E): the loading, times F or FᵀF


@dataclass(frozen=True, eq=False)
class Step:
    """A level's effects are Fᵀ(F·links·[−later columns, 1] + sigma·z), for standard Normal z."""

    nested_level: NestedLevel
    factor: np.ndarray  # F
    links: np.ndarray  # the cross products with the later columns, then y

    @property
    def _with_dense(self) -> np.ndarray:
        return self.links[:, sum(other.q for other, _ in self.nested_level.above) : -1]

    def pull(self, dense: np.ndarray) -> np.ndarray:
        """Return the links times (K, S, r) values of the dense block, (K, S, q, levels)."""
        links, shape = self._with_dense, self.factor.shape[2:]
        flat = links.reshape(*links.shape[:2], shape[0] * shape[1])
        return (dense @ flat).reshape(*dense.shape[:2], *shape)

    def pushed(self, level: np.ndarray, back: np.ndarray) -> np.ndarray:
        """Return what E entries load on the later columns through their levels, (K, columns, E)."""
        return -np.einsum("kwce,kce->kwe", self.links.take(level, -1)[:, :-1], back)

    def dense_spreads(
        self, direct: csr_array, loaded: np.ndarray, root: np.ndarray, entries: Entries, m: int
    ) -> Iterator[Spread]:
        """As the last step, yield the rows' spread through the dense block, in whole runs of m.

        Rows load on it directly, through the earlier steps, and through this one's entries.
        """
        own = summed(summing(entries.row, direct.shape[0]), self.pushed(*entries[1:]))
        yield slice(None), slice(None), root.mT @ (direct.T.toarray() + loaded + own)


@dataclass(frozen=True, eq=False)
class ConditionalGaussian:
    dense: DenseBlock
    count: int
    sigma: np.ndarray  # (K,)
    steps: list[Step]
    mean: np.ndarray  # (K, r), of the dense block
    root: np.ndarray  # (K, r, r)

    @cached_property
    def means(self) -> np.ndarray:
        """(K, count)."""
        found = self._back_substitute(self.mean[:, None], None)[:, 0]
        found[:, : len(self.dense.centre)] += self.dense.centre
        return found

    def at(self, nodes: int | np.ndarray) -> "ConditionalGaussian":
        """Return one node, or several."""
        own: Any = slice(nodes, nodes + 1) if isinstance(nodes, int) else nodes
        steps = [
            replace(s, factor=s.factor[own], links=s.links[own] if len(s.links) > 1 else s.links)
            for s in self.steps
        ]
        return ConditionalGaussian(
            self.dense, self.count, self.sigma[own], steps, self.mean[own], self.root[own]
        )

    def deviations(self, z: np.ndarray) -> np.ndarray:
        """Take standard Normal (K, S, count) values to phi less its mean."""
        return self._back_substitute(
            z[..., : self.root.shape[1]] @ self.root.mT, z[..., self.root.shape[1] :]
        )

    @property
    def own_root(self) -> np.ndarray:
        """A root of the covariance of the coefficients that are not random effects, (K, p, p)."""
        return self.dense.basis @ self.root[:, self.dense.crossed :, self.dense.crossed :]

    def _back_substitute(self, dense: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        """Substitute back from the dense block's values: with y, or else with z alone."""
        phi, c = np.zeros((*dense.shape[:2], self.count)), self.dense.crossed
        phi[..., self.dense.places[:c]] = dense[..., :c]
        phi[..., : len(self.dense.basis)] = dense[..., c:] @ self.dense.basis.T
        for step in reversed(self.steps):
            target, start = -step.pull(dense), 0
            for other, parents in step.nested_level.above:
                links = step.links[:, start : (start := start + other.q)]
                target -= np.einsum("kwcj,kswj->kscj", links, phi[..., other.places[:, parents]])
            if z is None:
                target += step.links[:, -1:]
            white = np.einsum("kcej,kscj->ksej", step.factor, target)
            if z is not None:
                noise, z = np.split(z, [step.nested_level.effects.places.size], axis=-1)
                white += self.sigma[:, None, None, None] * noise.reshape(white.shape)
            phi[..., step.nested_level.effects.places] = np.einsum(
                "kcej,ksej->kscj", step.factor, white
            )
        return phi

    def variance_of(self, rows: Any) -> np.ndarray:
        """Return the variance of ``rows @ phi`` at each node, (N, K). With groups, rows are CSR."""
        cells = self.steps[0].links.shape[1] if self.steps else self.mean.shape[1]
        step = max(_BLOCK_CELLS // (cells * len(self.mean)), 64)
        starts = range(0, max(rows.shape[0], 1), step)
        return np.hstack([self._variance(rows[at : at + step]) for at in starts]).T

    def covariance_of(self, rows: Any, m: int) -> np.ndarray:
        """Return the covariance within each run of m rows, (K, N / m, m, m)."""
        levels, spreads = self._spreads(rows, m)
        total = np.zeros((len(self.root), rows.shape[0], m))

        def add(nodes: slice, at: slice, spread: np.ndarray) -> None:
            runs = spread.reshape(*spread.shape[:2], spread.shape[2] // m, m).swapaxes(1, 2)
            total[nodes, at] += (runs.mT @ runs).reshape(len(runs), -1, m)

        for row, level, white in (each for each in levels if len(each[0])):
            # Runs are apart, so each can number from 0 the levels that it reaches.
            pairs, which = np.unique(row // m * np.int64(self.count) + level, return_inverse=True)
            rank = which - pairs.searchsorted(row // m * np.int64(self.count))
            spread = np.zeros((*white.shape[:2], rank.max() + 1, rows.shape[0]))
            spread[..., rank, row] = white * self.sigma[:, None, None]
            add(slice(None), slice(None), spread.reshape(len(white), -1, rows.shape[0]))
        for each in spreads:
            add(*each)
        return total.reshape(len(total), -1, m, m)

    def _variance(self, rows: Any) -> np.ndarray:
        levels, spreads = self._spreads(rows, 1)
        total = np.zeros((len(self.root), n := rows.shape[0]))
        for row, _, white in levels:
            total += self.sigma[:, None] ** 2 * summed(summing(row, n), (white**2).sum(axis=1))
        for nodes, at, spread in spreads:
            total[nodes, at] += np.einsum("kin,kin->kn", spread, spread)
        return total

    def _spreads(self, rows: Any, m: int) -> tuple[list[Entries], Iterator[Spread]]:
        """Return the rows' loadings on each step's Normals, over sigma, and the dense block's."""
        c, n = self.dense.crossed, rows.shape[0]
        loading = rows[:, : len(self.dense.basis)] @ self.dense.basis
        if not self.steps:
            crossed = csr_array(rows[:, self.dense.places[:c]]).toarray()
            loading = np.hstack([crossed, loading]) if c else loading
            return [], iter([(slice(None), slice(None), self.root.mT @ loading.T)])
        loading = hstack([rows[:, self.dense.places[:c]], csr_array(loading)], format="csr")
        loaded = np.zeros(())
        waiting: list[list[tuple[np.ndarray, ...]]] = [[] for _ in self.steps]
        levels = []
        for k, step in enumerate(self.steps):
            row, level, values = self._entries(rows, step, waiting[k])
            factor = step.factor.take(level, -1)
            white = np.einsum("kcfe,kce->kfe", factor, values)
            back = np.einsum("kcfe,kfe->kce", factor, white)
            levels.append(Entries(row, level, white))
            if not step.nested_level.above:
                entries = Entries(row, level, back)
                return levels, step.dense_spreads(loading, loaded, self.root, entries, m)
            pushed = step.pushed(level, back)
            for later, (other, parents) in zip(
                waiting[k + 1 :], step.nested_level.above, strict=True
            ):
                later.append((row, parents[level], pushed[:, : other.q]))
                pushed = pushed[:, other.q :]
            loaded = loaded + summed(summing(row, n), pushed)
        raise AssertionError("the last grouping has none above it")

    def _entries(
        self, rows: csr_array, step: Step, waiting: list[tuple[np.ndarray, ...]]
    ) -> tuple[np.ndarray, ...]:
        """Return each pair of a row and a level that it loads on, with the (K, q, E) loadings."""
        q, levels = step.nested_level.effects.places.shape
        own = rows[:, step.nested_level.effects.places.ravel()].tocoo()
        effect, level = np.divmod(own.col, levels)
        parts = [(own.row, level), *(each[:2] for each in waiting)]
        keys = [row.astype(np.int64) * levels + level for row, level in parts]
        pairs, which = np.unique(np.concatenate(keys), return_inverse=True)
        first, *later = np.split(which, np.cumsum([len(each) for each in keys])[:-1])
        values = np.zeros((1, q, len(pairs)))
        values[0, effect, first] = own.data
        for at, (_, _, more) in zip(later, waiting, strict=True):
            values = values + summed(summing(at, len(pairs)), more)
        return *np.divmod(pairs, levels), values
