"""The solver for mixed models whose groupings cross with many levels.

The largest grouping is eliminated level by level. That fills in the others, so they are dense.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from bayeslin._model import Problem
from bayeslin._solve.conditional_gaussian import Entries, Spread, Step
from bayeslin._solve.nested import Nested
from bayeslin._solve.nested_levels import Effects, Grams, products, whitened

_MOST_PAIRS = 12_000_000
_PAIR_COST = 40  # in terms of the dense product, as `Crossed.cost` has it
_BLOCK_CELLS = 1 << 20


class Crossed(Nested):
    """The innermost grouping's rows are a sparse (q × levels, dense) matrix."""

    def _read(self, problem: Problem, crossed: Sequence[Effects]) -> None:
        lead, c = self.nested_levels[0].effects, self.dense.crossed
        rest = self._rotate_rows(self._columns(problem, ()))
        others = hstack([each.columns() for each in crossed], format="csr")
        units = replace(lead, values=self._units).columns()
        heads = csr_array(units.T @ others)
        rows = np.vstack([self.dense.in_basis(problem.ungrouped_rows), rest.T])
        self._base = self._empty(1)
        base = self._base.dense[0]
        base[:c, :c] = (others.T @ others - heads.T @ heads).toarray()
        base[:c, c:], base[c:, c:] = others.T @ rest.T, rows.T @ rows
        base[c:, :c] = base[:c, c:].T
        self._sparse, self._fixed = heads, self._heads.reshape(-1, lead.places.size).T.copy()
        # Cholesky reads one triangle, but correlations mix the two.
        self._plan = _pairs(heads, lead.q, self.width, any(each.q > 1 for each in crossed))

    @property
    def cells(self) -> int:
        return self.width**2 + self._heads.size + 2 * self._own.size

    @property
    def cost(self) -> float:
        rows = 5e-11 * self._sparse.shape[0] * self.width**2
        filling = rows if self._plan is None else 2e-9 * self._plan.nnz
        filling += 5e-11 * self._fixed.size * self._fixed.shape[1]
        return 2e-4 + filling + 6e-9 * self.cells + 1.2e-11 * self.width**3

    def _grams(self, hyper: np.ndarray) -> tuple[Grams, np.ndarray]:
        lead, c = self.nested_levels[0].effects, self.dense.crossed
        eye = np.broadcast_to(np.eye(lead.q)[None, ..., None], self._own.shape)
        inverse, log_determinant = whitened(self._spread(hyper), eye)
        weights = products(inverse, inverse)
        parts = [self._filled(*each) for each in zip(weights, inverse, strict=True)]
        dense = parts[0][None] if len(parts) == 1 else np.array(parts)
        for gram, own in zip(dense, weights, strict=True):
            weighted = _block_diagonal(own) @ self._fixed
            gram[:c, c:] = self._sparse.T @ weighted
            gram[c:, :c], gram[c:, c:] = gram[:c, c:].T, self._fixed.T @ weighted
        dense += self._base.dense
        return Grams([], dense), log_determinant

    def _filled(self, weights: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """Return one node's dense block with the crossed columns' weighted cross products in it."""
        if self._plan is not None:
            return (self._plan @ weights.ravel()).reshape(self.width, self.width)
        gram, c = np.zeros((self.width, self.width)), self.dense.crossed
        rows, step = _block_diagonal(inverse) @ self._sparse, max(_BLOCK_CELLS // c, 256)
        for start in range(0, rows.shape[0], step):
            block = rows[start : start + step].toarray()
            gram[:c, :c] += block.T @ block
        return gram

    def _first_step(self, hyper: np.ndarray) -> list[Step]:
        (step,) = super()._first_step(hyper)
        links = _block_diagonal(self._own[0]).T @ self._sparse
        return [CrossedStep(step.nested_level, step.factor, step.links, csr_array(links))]


@dataclass(frozen=True, eq=False)
class CrossedStep(Step):
    """``links`` leaves out the crossed columns, which are in ``sparse``."""

    sparse: csr_array  # (q × levels, crossed columns)

    def pull(self, dense: np.ndarray) -> np.ndarray:
        c = self.sparse.shape[1]
        more = (self.sparse @ dense[..., :c].reshape(-1, c).T).T
        return super().pull(dense[..., c:]) + more.reshape(*dense.shape[:2], *self.factor.shape[2:])

    def dense_spreads(
        self, direct: csr_array, loaded: np.ndarray, root: np.ndarray, entries: Entries, m: int
    ) -> Iterator[Spread]:
        (row, level, back), n = entries, direct.shape[0]
        q, levels = self.nested_level.effects.places.shape
        used, at = np.unique(level + levels * np.arange(q)[:, None], return_inverse=True)
        dense = self.links[0, :-1].reshape(-1, q * levels).T
        links = hstack([self.sparse[used], csr_array(dense[used])], format="csr")
        step = m * max(_BLOCK_CELLS // (8 * m * root.shape[1]), 1)
        for k, own in enumerate(root):
            mix = csr_array((back[k].ravel(), (np.tile(row, q), at.ravel())), (n, len(used)))
            through = links @ own
            for start in range(0, n, step):
                part = slice(start, start + step)
                spread = direct[part] @ own
                spread -= mix[part] @ through
                yield slice(k, k + 1), part, spread.T[None]


def _block_diagonal(blocks: np.ndarray) -> csr_array:
    """Take (columns, rows, levels) to the matrix that applies each level's block to its rows."""
    q, _, levels = blocks.shape
    columns = np.tile(np.arange(q * levels).reshape(q, levels).T.ravel(), q)
    starts = q * np.arange(q * levels + 1)
    return csr_array((blocks.transpose(1, 2, 0).ravel(), columns, starts), (q * levels,) * 2)


def _pairs(heads: csr_array, q: int, width: int, whole: bool) -> csc_array | None:
    """Return the matrix from the levels' (q, q) weights to the flattened cross products.

    It has an entry for each pair of columns that meet in a level. None if those are too many.
    """
    levels, lengths = heads.shape[0] // q, np.diff(heads.indptr).astype(np.int64)
    a, b, level = np.indices((q, q, levels)).reshape(3, -1)
    first, second = a * levels + level, b * levels + level
    counts = lengths[first] * lengths[second]
    if counts.sum() > min(_MOST_PAIRS, heads.shape[0] * width**2 / _PAIR_COST):
        return None
    owner = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    i, j = np.divmod(
        np.arange(len(owner)) - (counts.cumsum() - counts)[owner], lengths[second][owner]
    )
    i += heads.indptr[first][owner]
    j += heads.indptr[second][owner]
    if not whole:
        kept = heads.indices[i] >= heads.indices[j]
        i, j, owner = i[kept], j[kept], owner[kept]
    at = (heads.indices[i] * width + heads.indices[j]).astype(np.int32)
    starts = np.append(0, np.bincount(owner, minlength=len(counts)).cumsum()).astype(np.int32)
    return csc_array((heads.data[i] * heads.data[j], at, starts), (width**2, len(counts)))
