"""Sufficient statistics of a mixed model, whose size is linear in the number of levels.

A cell is the rows that share a level of every grouping. Rotating them leaves a few that hold all
that the random effects can explain. The rest are 0 in those effects, and join one common triangle.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayeslin._numerics.triangular import r_factor
from bayeslin._sufficient.array_pass import factor_of, weight_of
from bayeslin._sufficient.blocks import Matrix
from bayeslin._sufficient.factor import Factor, Frame, absorb, positions
from bayeslin._sufficient.sparse import triangle_of
from bayeslin._terms import Design
from bayeslin._terms.groups import GroupRows, level_columns
from bayeslin._terms.limits import check_width
from bayeslin._threads import blas_for

MAX_NUMBERS = 250_000_000  # 2 GB
_ROUNDING = 1e-11  # a column with less of its norm left in a cell is linearly dependent there


class CellQR(NamedTuple):
    """Rows after modified Gram-Schmidt within each cell, on their first q columns."""

    heads: np.ndarray  # (width, q, cells): each cell's triangular rows; zeros if it has fewer
    units: np.ndarray  # (q, n): the directions taken out
    rest: np.ndarray  # (width - q, n): what is left of the other columns


def gram_schmidt(columns: np.ndarray, cell: np.ndarray, cells: int, q: int) -> CellQR:
    """Run modified Gram-Schmidt in all cells at once. ``columns``, (width, n), is overwritten."""
    heads = np.zeros((len(columns), q, cells))
    sizes = [np.bincount(cell, column * column, cells) for column in columns[:q]]
    for j, unit in enumerate(columns[:q]):
        squares = np.bincount(cell, unit * unit, cells)
        kept = squares > _ROUNDING**2 * sizes[j]
        heads[j, j] = np.sqrt(squares) * kept
        unit *= np.divide(1, heads[j, j], out=np.zeros(cells), where=kept)[cell]
        for k in range(j + 1, len(columns) if kept.any() else 0):
            heads[k, j] = np.bincount(cell, unit * columns[k], cells)
            columns[k] -= unit * heads[k, j][cell]
    return CellQR(heads, columns[:q], columns[q:])


def _cells_of(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the combinations of (groupings, n) codes, as `pandas.factorize` does."""
    cell = codes[0]
    for more in codes[1:]:
        cell = pd.factorize(cell * (more.max() + 1) + more)[0]
    return pd.factorize(cell)


def _check_size(cells: int, numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise ValueError(
            f"The groupings' levels meet in at least {cells:,} combinations, whose statistics "
            f"would pass the limit of {MAX_NUMBERS:,} numbers. Use fewer terms, or fewer levels."
        )


def check_cells(design: Design, n: int, chunks: Iterable[Sequence[GroupRows]]) -> None:
    """Refuse n rows whose statistics are sure to pass the limit, before any of it is built."""
    width = 2 + design.width + sum(len(each.effects) for each in design.groupings)
    if design.groupings and n * width > MAX_NUMBERS:
        cells = len(_cells_of(np.hstack([[each.codes for each in chunk] for chunk in chunks]))[1])
        _check_size(cells, cells * width)


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows with the cross-products of ``sqrt(weight) * ([1, effects' values, x, y] - shift)``."""

    codes: np.ndarray  # (groupings, m)
    columns: np.ndarray  # (1 + effects + p + 1, m)
    within: np.ndarray  # (p + 1, p + 1): the triangle of x and y within the cells
    shift: np.ndarray  # (effects + p + 1,)
    sizes: tuple[int, ...]  # each grouping's number of effects
    counts: tuple[np.ndarray, ...]  # of rows, by level; it may stop short of the last
    packed_size: int = 0  # how many rows there were when last packed

    def packed(self) -> "Cells":
        """Return as few rows as the cells need. Ours are overwritten."""
        (cell, found), q = _cells_of(self.codes), 1 + sum(self.sizes)
        codes = np.empty((len(self.codes), len(found)), np.intp)
        codes[:, cell] = self.codes
        heads, _, rest = gram_schmidt(self.columns, cell, len(found), q)
        with blas_for(len(rest)):
            within = absorb(np.array(self.within, order="F"), rest.T)
        row, at = np.nonzero(heads[range(q), range(q)])
        _check_size(len(found), len(at) * len(heads))
        columns = np.ascontiguousarray(heads[:, row, at])
        return replace(
            self, codes=codes[:, at], columns=columns, within=within, packed_size=len(at)
        )

    def merge(self, other: "Cells", fraction: float) -> "Cells":
        """``fraction`` is the other's part of the weight."""
        shift = self.shift + fraction * (other.shift - self.shift)
        counts = []
        for mine, theirs in zip(self.counts, other.counts, strict=True):
            longer, shorter = (mine, theirs) if len(mine) > len(theirs) else (theirs, mine)
            counts.append(longer + np.pad(shorter, (0, len(longer) - len(shorter))))
        both = Cells(
            np.hstack([self.codes, other.codes]),
            np.hstack([self.about(shift), other.about(shift)]),
            absorb(np.array(self.within, order="F"), np.array(other.within, order="F")),
            shift,
            self.sizes,
            tuple(counts),
            max(self.packed_size, other.packed_size),
        )
        return both.packed() if both.codes.shape[1] >= 2 * both.packed_size else both

    def about(self, shift: np.ndarray) -> np.ndarray:
        """Return the columns with another shift."""
        return self.columns + np.outer(np.append(0, self.shift - shift), self.columns[0])

    def span(self, k: int) -> slice:
        """Where grouping k's values lie in ``shift``."""
        return slice(*list(pairwise(np.cumsum([0, *self.sizes])))[k])

    def members(self, frames: Sequence[Frame] = ()) -> list[GroupRows]:
        """Return the compressed rows' part in each grouping, in its frame or else as written."""
        found = []
        for k, codes in enumerate(self.codes):
            at = self.span(k)
            centre, rotation = frames[k] if frames else (0.0, np.eye(self.sizes[k]))
            values = self.columns[1:][at] + np.outer(self.shift[at] - centre, self.columns[0])
            found.append(GroupRows(codes, values.T @ rotation))
        return found

    def fixed_columns(self, shift: np.ndarray) -> np.ndarray:
        """Return the compressed rows' ``[1, x, y]`` less this shift, (p + 2, m)."""
        q = sum(self.sizes)
        ones, rest = self.columns[:1], self.columns[1 + q :]
        return np.vstack([ones, rest + (self.shift[q:] - shift)[:, None] * ones])


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedFactor(Factor):
    """The factor of the fixed effects' and smooths' columns, and the cells."""

    cells: Cells

    @staticmethod
    def of(factor: Factor, cells: Cells) -> "GroupedFactor":
        return GroupedFactor(
            factor.r,
            factor.shift,
            factor.n,
            factor.log_weight,
            factor.ends,
            factor.lagged,
            cells=cells,
        )

    def merge(self, other: Factor) -> Factor:
        if not isinstance(other, GroupedFactor):
            return super().merge(other)  # which has no rows
        whole = super().merge(other)
        return self.of(whole, self.cells.merge(other.cells, (other.r[0, 0] / whole.r[0, 0]) ** 2))

    def grown(self, old: Design, new: Design) -> Factor:
        cells, counts, codes, moved = self.cells, [], [], [0]
        for k, (before, after) in enumerate(zip(old.groupings, new.groupings, strict=True)):
            at = np.array(positions(before.levels, after.levels))
            codes.append(at[cells.codes[k]])
            counts.append(np.bincount(at, self.level_counts(old, k), len(after.levels)))
            start = 1 + sum(len(each.effects) for each in new.groupings[:k])
            moved += [start + j for j in positions(before.effects, after.effects)]
        sizes = tuple(len(each.effects) for each in new.groupings)
        fixed = np.array([*positions(old.names[: old.width], new.names[: new.width]), new.width])
        at = np.append(moved, 1 + sum(sizes) + fixed)
        columns = np.zeros((sum(sizes) + new.width + 2, cells.columns.shape[1]))
        shift, within = np.zeros(len(columns) - 1), np.zeros((new.width + 1,) * 2)
        columns[at], shift[at[1:] - 1], within[: len(fixed), fixed] = (
            cells.columns,
            cells.shift,
            cells.within,
        )
        within = r_factor(within)
        cells = Cells(
            np.array(codes), columns, within, shift, sizes, tuple(counts), cells.packed_size
        )
        return self.of(super().grown(old, new), cells)

    def one_hot(self, design: Design, frames: Sequence[Frame] = ()) -> Factor:
        p, width = len(design.names), design.width
        check_width(
            "This method gives each level's effect a column, and the model",
            p,
            'Use `method="collapsed"` with Gaussian noise and Normal priors, or fewer levels.',
        )
        fixed = np.hstack(
            [self.cells.fixed_columns(self.shift), np.pad(self.cells.within.T, ((1, 0), (0, 0)))]
        )
        padded = np.arange(fixed.shape[1]) >= self.cells.codes.shape[1]
        groups = [members.spread(padded) for members in self.cells.members(frames)]
        rows = level_columns(fixed.T, groups, design.groupings, shift=2)
        columns = np.r_[: width + 1, p + 1, width + 1 : p + 1]
        order = np.argsort(np.bincount(rows.indices, minlength=p + 2), kind="stable")
        shift = np.r_[self.shift[:-1], np.zeros(p - width), self.shift[-1]]
        r = triangle_of(csr_array(rows[:, order]), columns[order])
        return Factor(r, shift, self.n, self.log_weight, self.ends)

    def effects(self, design: Design, k: int) -> Factor:
        at = np.r_[self.cells.span(k), len(self.cells.shift) - 1]
        return self._of(self.cells.columns[np.append(0, at + 1)].T, self.cells.shift[at])

    def level_counts(self, design: Design, k: int) -> np.ndarray:
        counts = self.cells.counts[k]
        return np.pad(counts, (0, len(design.groupings[k].levels) - len(counts)))


def grouped_factor(
    x: np.ndarray,
    groups: Sequence[GroupRows],
    y: np.ndarray,
    precision: np.ndarray | None = None,
    counts: np.ndarray | None = None,
) -> Factor:
    """Return what `factor_of` does, with the cells if there are groups."""
    factor = factor_of(x, y, precision, counts)
    if not (groups and factor.n and np.isfinite(factor.r).all()):
        return factor
    weight, values = weight_of(precision, counts), np.hstack([each.values for each in groups])
    centre = Matrix(values, y, weight, np.zeros(values.shape[1] + 1)).centred().shift[:-1]
    shift = np.append(centre, factor.shift)
    columns = np.vstack([np.ones(len(y)), values.T, x.T, y])
    columns[1:] -= shift[:, None]
    if weight is not None:
        columns *= np.sqrt(weight)
    cells = Cells(
        np.array([each.codes for each in groups]),
        np.ascontiguousarray(columns),
        np.zeros((x.shape[1] + 1,) * 2),
        shift,
        tuple(each.values.shape[1] for each in groups),
        tuple(np.bincount(each.codes, counts).astype(float) for each in groups),
    )
    return GroupedFactor.of(factor, cells.packed())
