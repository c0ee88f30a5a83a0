"""Rows kept in memory, for a likelihood that has no sufficient statistics.

Their factor is of the predictors alone, with zeros for the response.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.missing_values import MissingCounts
from bayeslin._io.numbers import as_array, as_column
from bayeslin._io.roles import Given, named_columns
from bayeslin._io.sources import paired
from bayeslin._sufficient.arrays import Arrays, Part, design_for, rows_of_arrays, with_ranges
from bayeslin._sufficient.blocks import Ranges
from bayeslin._sufficient.cells import check_cells
from bayeslin._sufficient.factor import Factor, positions
from bayeslin._sufficient.qr_accumulator import QRAccumulator, design_chunks
from bayeslin._sufficient.tables import Batch, Tables, category_columns, design_from
from bayeslin._terms import Design, used_columns
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.expressions import Column
from bayeslin._terms.formula import parse_formula
from bayeslin._terms.groups import GroupRows
from bayeslin._terms.response import FORMS, Auxiliary, Categories, Outcome
from bayeslin._terms.rows import Rows, joined
from bayeslin._terms.values import as_labels, as_numbers, kind_of

Coding = Callable[[str, Categories], dict[str, float]]  # a likelihood's `categories`
Held = tuple[Design, Factor, MissingCounts, Rows]

_MAX_COPIED = 1e7  # numbers
# In numbers held: a row takes its columns, and about ten more in the vectors that go with them.
MAX_CELLS, ROW_CELLS = 4e8, 10  # fitting takes about three times their 3.2 GB
SMALL_CELLS = 1.5e7  # a larger source is read in passes if it can be, which stays under 1 GB


class TooLarge(ValueError):
    """The rows are more than may be held."""


def hold_tables(
    formula: str, tables: Tables, missing: str, functions: Any, coding: Coding, limit: float
) -> Held:
    columns, exclude = tables.source.columns, (*named_columns(tables.given), *tables.source.index)
    used = used_columns(formula, columns, functions, exclude)
    if tables.source.rows is None:
        parsed = parse_formula(formula, columns, functions or {}, exclude)
        tables.source.categories = category_columns(parsed)
    batches, dropped = _read(tables, used, missing, limit)

    def gather(summarise: Callable[[pd.DataFrame], Any]) -> Any:
        return reduce(lambda a, b: a.merge(b), (summarise(each.for_design()) for each in batches))

    design = design_from(formula, columns, tables.given, functions, gather, tables.source.index)
    n = sum(len(each.frame) for each in batches)
    check_size(n * (design.width + ROW_CELLS), limit, _reason(tables))
    frames = [each.frame[list(used)] if len(batches) > 1 else each.frame for each in batches]
    found = categories_of(design, pd.concat(frames) if len(frames) > 1 else frames[0])
    coded = with_outcome(design, coding, found)
    return _held(coded, joined([each.rows(coded) for each in batches]), dropped)


def categories_of(design: Design, frame: pd.DataFrame) -> Categories:
    """Without a formula, the frame is y."""
    if not isinstance(design, FormulaDesign):
        return ArrayResponse(np.zeros(len(frame)), frame, {}).categories()
    boolean = isinstance(node := design.parsed.response, Column) and _is_boolean(frame[node.text])
    return Categories(design.raw_response(frame)[0], frame.index, boolean)


def with_outcome(design: Design, coding: Coding, found: Categories) -> Design:
    scores = coding(design.response, found)
    return replace(design, outcome=Outcome(tuple(scores), tuple(scores.values())))


def more_tables(design: Design, old: Rows, tables: Tables, missing: str) -> Held:
    batches, dropped = _read(tables, design.columns, missing, MAX_CELLS)
    grown = reduce(lambda so_far, batch: so_far.extend(batch.frame), batches, design)
    grown.check_bases()
    new = [rows for each in batches for rows in each.encoded(grown)]
    return _held(grown, joined([_regrown(old, design, grown), *new]), dropped)


def hold_arrays(
    X: Any, y: Any, given: Given, missing: str, intercept: bool, coding: Coding
) -> Held:
    name = getattr(y, "name", None)
    response = ArrayResponse(X, y, given)
    design = design_for(response.arrays.x, given, intercept)
    design = replace(design, response=name if isinstance(name, str) else "y")
    design = with_outcome(design, coding, response.categories())
    rows = response.rows(design, missing, warn=True)
    # The caller may change their X before a refit. A large one is checked then, and not copied.
    x = rows.x.copy("K") if rows.x.size < _MAX_COPIED else rows.x
    return _held(design, replace(rows, x=x), MissingCounts())


def more_arrays(design: Design, old: Rows, X: Any, y: Any, given: Given, missing: str) -> Held:
    new = ArrayResponse(X, y, given).rows(design, missing, warn=True)
    return _held(design, joined([old, new]), MissingCounts())


class ArrayResponse:
    """y as numbers, labels, or two columns of successes and failures."""

    def __init__(self, X: Any, y: Any, given: Given, start: int = 0) -> None:
        given = paired(X=X, y=y, **given)
        X, y = given.pop("X"), given.pop("y")
        y = (
            y.to_pandas()
            if hasattr(y, "to_pandas")
            else y.compute()
            if hasattr(y, "compute")
            else y
        )
        if np.ma.isMaskedArray(y):
            y = as_array("`y`", y).astype(float).filled(np.nan)  # type: ignore[attr-defined]
        if np.ndim(y) not in (1, 2) or np.shape(y)[1:] > (2,):
            as_column("`y`", np.zeros(np.shape(y)))  # names the shape
        self.table = pd.DataFrame(y)
        self._complete = self.table.notna().all(axis=1).to_numpy()
        # The rows' numbers go through the arrays' own checks, and say which rows were kept.
        numbers: Any = np.where(self._complete, np.arange(len(self.table)), np.nan)
        numbers = (
            pd.Series(numbers, y.index) if isinstance(y, pd.Series | pd.DataFrame) else numbers
        )
        self.arrays = Arrays(X, numbers, given, start)

    def _raw(self, at: np.ndarray) -> tuple[Any, Auxiliary]:
        table = self.table if len(at) == len(self.table) else self.table.iloc[at]
        columns = [column for _, column in table.items()]
        if len(columns) == 1 and kind_of(columns[0]) == "category":
            return as_labels("y", columns[0]), {}
        numbers = [as_numbers("y", column).copy() for column in columns]
        return (
            (numbers[0], {}) if len(numbers) == 1 else FORMS["cbind"].read(numbers, [], table.index)
        )

    def categories(self) -> Categories:
        at = np.flatnonzero(self._complete)
        return Categories(
            self._raw(at)[0], self.arrays.index[at], _is_boolean(self.table.iloc[:, 0])
        )

    def rows(self, design: Design, missing: str, warn: bool) -> Rows:
        return self.coded(design, rows_of_arrays(design, self.arrays, missing, warn))

    def coded(self, design: Design, rows: Rows) -> Rows:
        """Take rows of `arrays`, whose y is their number, to rows with the response."""
        assert design.outcome is not None
        raw, auxiliary = self._raw(rows.y.astype(np.intp))
        return replace(
            rows, y=design.outcome.coded(design.response, raw, rows.index), auxiliary=auxiliary
        )


def _is_boolean(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "boolean"


def check_size(cells: float, limit: float, reason: str) -> None:
    if cells > limit:
        raise TooLarge(
            f"This model needs all its rows in memory, since {reason}. They are at least "
            f"{cells:.1e} numbers, and the limit is {limit:.0e}. Fit a sample of the rows, or "
            "merge equal rows and pass `counts=`."
        )


def _reason(tables: Tables) -> str:
    if tables.source.repeatable:
        return "only the collapsed method and MAP can read them in passes, and only in bl.fit"
    return "the data can be read only once (files, a list or a Dask DataFrame are read in passes)"


def _read(
    tables: Tables, used: Sequence[str], missing: str, limit: float
) -> tuple[list[Batch], MissingCounts]:
    kept, dropped, cells = [], MissingCounts(), 0
    for batch in tables.batches(used, missing):
        cells += len(batch.frame) * (len(used) + ROW_CELLS)
        check_size(cells, limit, _reason(tables))
        dropped += batch.dropped
        kept += [batch] * bool(len(batch.frame))
    if not kept:
        raise dropped.nothing_usable()
    return kept, dropped


def _held(design: Design, rows: Rows, dropped: MissingCounts) -> Held:
    assert design.outcome is not None
    rows = replace(rows, y=rows.y.copy(), counts=rows.counts.copy())
    accumulator, ranges = QRAccumulator(Factor.empty(design.width)), Ranges(design.width)
    chunks = [rows.take(at) for at in design_chunks(len(rows.y), design)] if rows.groups else [rows]
    check_cells(design, len(rows.y), (each.groups for each in chunks))
    for each in chunks:
        counts = each.counts if (each.counts != 1).any() else None
        seen = ranges if design.formula is None else None
        accumulator.add(each.x, np.zeros(len(each.y)), None, counts, seen, groups=each.groups)
    factor = replace(accumulator.factor(), ends=None)
    if design.formula is None:
        design = with_ranges(design, Part(factor, dropped, ranges), old=False)
    return replace(design, outcome=design.outcome.summarising(rows)), factor, dropped, rows  # type: ignore[union-attr]


def _regrown(rows: Rows, old: Design, new: Design) -> Rows:
    """Return the rows in the columns and levels of a design that has more of them."""

    def widened(values: np.ndarray, before: Any, after: Any) -> np.ndarray:
        found = np.zeros((len(values), len(after)))
        found[:, positions(before, after)] = values
        return found

    groups = tuple(
        GroupRows(
            np.array(positions(a.levels, b.levels))[each.codes],
            widened(each.values, a.effects, b.effects),
        )
        for each, a, b in zip(rows.groups, old.groupings, new.groupings, strict=True)
    )
    return replace(
        rows, x=widened(rows.x, old.names[: old.width], new.names[: new.width]), groups=groups
    )
