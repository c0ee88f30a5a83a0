"""Sufficient statistics from X and y. A numeric array is read in place."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.missing_values import MissingCounts, complete_cases
from bayeslin._io.numbers import (
    as_array,
    as_column,
    as_floats,
    check_length,
    is_plain,
    refuse,
    shared_index,
)
from bayeslin._io.roles import (
    Given,
    RowWeights,
    check_named,
    cut,
    named_columns,
    weigh,
    with_arrays,
)
from bayeslin._io.sources import is_dask, paired
from bayeslin._io.tables import as_frame, is_table
from bayeslin._sufficient.array_pass import factor_of
from bayeslin._sufficient.blocks import Ranges
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.qr_accumulator import QRAccumulator, chunk_slices, is_sparse
from bayeslin._terms import Design, array_design
from bayeslin._terms.rows import Rows, filled, joined

_VIEW_CELLS = 2**26  # read in place between two steps of the progress bar
_VIEW_ROWS = 2**21  # bounds the vectors that go with them
_COPY_CELLS = 2**20  # 8 MB, where rows must be copied
_INFINITE = "Replace infinite values, or set them to NaN to drop their rows."


@dataclass(frozen=True, eq=False)
class Part:
    """The statistics of some of the rows."""

    factor: Factor
    dropped: MissingCounts
    ranges: Ranges | None = None  # of the columns of X

    def merge(self, other: "Part") -> "Part":
        ranges = None
        if self.ranges is not None and other.ranges is not None:
            ranges = Ranges(len(self.ranges.low))
            ranges.include(self.ranges)
            ranges.include(other.ranges)
        return Part(self.factor.merge(other.factor), self.dropped + other.dropped, ranges)


class Arrays:
    """X as a matrix or a frame, with y and the roles, all checked to be of one length."""

    def __init__(self, X: Any, y: Any, given: Given, start: int = 0) -> None:
        given = paired(X=X, y=y, **given)
        X, y = given.pop("X"), given.pop("y")
        index = shared_index(X=X, y=y, **given)
        self.x = as_predictors(X)
        n = len(self.x)
        self.index = pd.RangeIndex(start, start + n) if index is None else index
        self.y = None if y is None else as_column("`y`", y)
        if self.y is not None:
            check_length("`y`", len(self.y), n)
        self.given = with_arrays(given, n)

    def chunks(self, design: Design, cells: int = _COPY_CELLS) -> Iterator[tuple[slice, Any]]:
        """Yield row numbers and those rows of X; there is at least one chunk."""
        for rows in chunk_slices(len(self.x), len(design.names), cells):
            yield rows, self.x.iloc[rows] if isinstance(self.x, pd.DataFrame) else self.x[rows]

    def checked_chunks(self, design: Design, missing: str) -> Iterator["_Chunk"]:
        assert self.y is not None
        is_frame, p = isinstance(self.x, pd.DataFrame), len(design.names)
        check_named(self.given, tuple(self.x.columns) if is_frame else ())
        whole = _view(self.x, design)
        cells = _COPY_CELLS if whole is None else min(_VIEW_CELLS, _VIEW_ROWS * (p + 2))
        for rows, part in self.chunks(design, cells):
            index = self.index[rows]
            x = design.encode(part).x if whole is None else whole[rows]
            row_weights = weigh(cut(self.given, rows), part if is_frame else None, index)
            yield _Chunk(design, x, as_floats("`y`", self.y[rows]), row_weights, index, missing)


def as_predictors(X: Any) -> Any:
    """Return a DataFrame, or an array of shape (n, p)."""
    if is_dask(X):
        X = X.compute()
    if is_table(X):
        return as_frame(X)
    x = as_array("`X`", X)
    if x.ndim not in (1, 2):
        found = f"shape {x.shape}" if x.ndim else f"{X!r:.60}"
        raise ValueError(
            f"`X` must be a table, or an array of shape (n,) or (n, p); found {found}."
        )
    return x if x.ndim == 2 else x[:, None]


def design_for(x: Any, given: Given, intercept: bool) -> Design:
    """Return the design, with no ranges yet. A column that holds a role is not a predictor."""
    if isinstance(x, pd.DataFrame):
        check_named(given, tuple(x.columns))
        top: Any = x.iloc[:1].drop(columns=list(named_columns(given)))
    else:
        top = np.zeros((1, x.shape[1]))
    return array_design(top, intercept=intercept)


def with_ranges(design: Design, part: Part, old: bool) -> Design:
    """Return the design with the ranges of these rows, and of its ``old`` ones too."""
    assert part.ranges is not None
    variables = {}
    summary = (part.ranges.low.tolist(), part.ranges.high.tolist(), part.factor.means[:-1].tolist())
    for (name, was), low, high, mean in zip(design.variables.items(), *summary, strict=True):
        if old:
            low, high = min(low, was.low), max(high, was.high)
        variables[name] = replace(was, low=low, high=high, typical=min(max(mean, low), high))
    return replace(design, variables=variables)


def compress_arrays(
    design: Design, arrays: Arrays, missing: str, done: Callable[[int], object] = int
) -> Part:
    p = len(design.names)
    accumulator, ranges, dropped = QRAccumulator(Factor.empty(p)), Ranges(p), MissingCounts()
    for part in arrays.checked_chunks(design, missing):
        dropped += part.add_to(accumulator, ranges)
        done(len(part.y))
    return Part(accumulator.factor(), dropped, ranges)


def rows_of_arrays(design: Design, arrays: Arrays, missing: str, warn: bool) -> Rows:
    rows, dropped = usable_rows(design, arrays, missing)
    if not len(rows.y):
        raise dropped.nothing_usable()
    if warn:
        dropped.warn()
    return rows


def usable_rows(design: Design, arrays: Arrays, missing: str) -> tuple[Rows, MissingCounts]:
    parts, dropped = [], MissingCounts()
    for part in arrays.checked_chunks(design, missing):
        keep, found = part.usable()
        dropped += found
        n, rows = int(keep.sum()), slice(None) if keep.all() else keep
        precision, counts = (filled(values, n, 1.0) for values in part.row_weights.take(rows))
        x = part.x[rows].astype(float, copy=False)
        parts.append(Rows(x, part.y[rows], np.zeros(n), precision, counts, part.index[rows], ()))
    return joined(parts), dropped


def _view(x: Any, design: Design) -> np.ndarray | None:
    """Return X's own memory if that is the design's matrix; the design reads whatever is not."""
    if not design.numeric:
        return None
    if isinstance(x, pd.DataFrame):
        if tuple(x.columns) != design.names or set(x.dtypes) != {np.dtype(float)}:
            return None
        # A frame gives a view only when its columns lie in one block.
        one_block = np.may_share_memory(x.iloc[:1].to_numpy(), x.iloc[:1, 0].to_numpy())
        return x.to_numpy() if one_block else None
    return x if is_plain(x) and x.shape[1] == len(design.names) else None


@dataclass(frozen=True, eq=False)
class _Chunk:
    design: Design
    x: np.ndarray
    y: np.ndarray
    row_weights: RowWeights
    index: pd.Index
    missing: str

    def add_to(self, accumulator: QRAccumulator, ranges: Ranges) -> MissingCounts:
        sparse = is_sparse(self.x)
        if not sparse and self.row_weights.wanted.all():
            # Most arrays are clean, and the factor shows if this one is: that saves a pass.
            seen = Ranges(self.x.shape[1])
            factor = factor_of(self.x, self.y, *self.row_weights.take(slice(None)), ranges=seen)
            if np.isfinite(factor.r).all():
                accumulator.merge(factor)
                accumulator.tally(self.y, self.row_weights.counts)
                ranges.include(seen)
                return MissingCounts(len(self.y))
        keep, dropped = self.usable()
        at = np.flatnonzero(keep)
        if sparse:
            for rows in (at[chunk] for chunk in chunk_slices(len(at), self.x.shape[1])):
                accumulator.add(self.x[rows], self.y[rows], *self.row_weights.take(rows), ranges)
        else:
            accumulator.merge(
                factor_of(self.x, self.y[at], *self.row_weights.take(at), ranges=ranges, at=at)
            )
            accumulator.tally(self.y[at], self.row_weights.take(at)[1])
        return dropped

    def usable(self) -> tuple[np.ndarray, MissingCounts]:
        """Return which rows to keep. Infinity is an error, unless its row is left out anyway."""
        missing_at, infinite = defaultdict[str, list[np.ndarray]](list), []
        for name, values, rows in self._not_finite():
            missing_at[name].append(rows[np.isnan(values[rows])])
            if len(missing_at[name][-1]) < len(rows):
                infinite.append((name, values, rows))
        by_column = {name: np.concatenate(rows) for name, rows in missing_at.items()}
        by_column |= self.row_weights.missing_rows
        keep, dropped = complete_cases(by_column, self.row_weights.wanted, self.index, self.missing)
        for name, values, rows in infinite:
            refuse(f"`{name}`", keep[rows], values[rows], self.index[rows], _INFINITE)
        return keep, dropped

    def _not_finite(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield a column's name and values, and numbers of rows in which it is not finite."""
        for rows in chunk_slices(len(self.x), self.x.shape[1], _COPY_CELLS):
            finite = np.isfinite(self.x[rows])
            suspects = np.flatnonzero(~finite.all(axis=1))
            bad = ~finite[suspects]
            for k in np.flatnonzero(bad.any(axis=0)):
                yield self.design.names[k], self.x[:, k], rows.start + suspects[bad[:, k]]
        yield self.design.response, self.y, np.flatnonzero(~np.isfinite(self.y))
