"""A mixed model whose groups are kept as level codes, so that its size follows their levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayeslin._model.blocks import Block
from bayeslin._model.problem import Problem
from bayeslin._numerics.triangular import r_factor
from bayeslin._terms.groups import GroupRows

# With this many more levels than other coefficients, an sd has a variance under any prior.
_SPARE_LEVELS = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Multilevel(Problem):
    """``data``, ``blocks`` and ``size`` are those of the fixed effects and smooths alone."""

    grouped: tuple[Block, ...]
    groups: tuple[GroupRows, ...]
    equivalent_rows: np.ndarray
    within: np.ndarray  # (·, size + 1): rows that no random effect reaches
    as_dense: Callable[[], Problem]

    @property
    def count(self) -> int:
        return self.size + sum(len(block.columns) for block in self.grouped)

    @property
    def estimated(self) -> tuple[Block, ...]:
        return *super().estimated, *self.grouped

    @property
    def members(self) -> tuple[GroupRows, ...]:
        return self.groups

    @property
    def cells(self) -> np.ndarray:
        return self.equivalent_rows

    @property
    def ungrouped_rows(self) -> np.ndarray:
        return np.vstack([self.within, self.scaled_rows[len(self.data) :]])

    def padded(self, rows: np.ndarray) -> csr_array:
        found = csr_array(rows)
        found.resize(len(rows), self.count)
        return found

    def one_hot(self) -> Problem:
        return self.as_dense()

    @cached_property
    def _effects(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """The equivalent rows' codes and values for each effect, by its first place in phi."""
        pairs = zip(self.coordinates.groupings, self.members, strict=True)
        return {
            start + self.coordinates.intercept: (members.codes, values)
            for grouping, members in pairs
            for start, values in zip(grouping.starts, members.values.T, strict=True)
        }

    def typical_sd(self, block: Block) -> float:
        if block.columns[0] < self.size:
            return super().typical_sd(block)
        size = np.linalg.norm(self._effects[block.columns[0]][1]) or np.sqrt(self.total_weight)
        noise = 0.4 * self.typical_sigma() if self.likelihood.additive else 0.7 * self.spread[-1]
        return float(noise * np.sqrt(self.n) / size)

    def holding(self, block: Block) -> tuple[Problem, Block, np.ndarray] | None:
        if block.columns[0] < self.size:
            return super().holding(block)
        codes, values = self._effects[block.columns[0]]
        if np.count_nonzero(np.bincount(codes, values != 0)) > self.size + _SPARE_LEVELS:
            return None
        used, codes = np.unique(codes * (values != 0), return_inverse=True)
        rows = np.insert(
            np.vstack([self.equivalent_rows.T, self.within]), [-1] * len(used), 0, axis=1
        )
        rows[np.arange(len(codes)), self.size + codes] = values
        own = replace(block, columns=self.size + np.arange(len(used)))
        where, more = self.coordinates, (0, len(used))
        dense = replace(
            Problem(**self.fields()),
            data=r_factor(np.pad(rows, (more, (0, 0)))),
            coordinates=replace(where, centre=np.pad(where.centre, more), groupings=(), frames=()),
            intercept_at=np.pad(self.intercept_at, more),
            blocks=(*self.blocks, own),
        )
        return dense, own, np.append(np.arange(self.size), block.columns[used])

    def with_scatter(self, squares: float, count: int) -> Problem:
        row = np.append(np.zeros(self.size), np.sqrt(squares))
        found = super().with_scatter(squares, count)
        assert isinstance(found, Multilevel)
        return replace(found, within=np.vstack([self.within, row]))
