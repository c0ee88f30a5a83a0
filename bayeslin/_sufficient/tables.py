"""Sufficient statistics from a formula and tables, read in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.missing_values import MissingCounts, complete_cases
from bayeslin._io.numbers import check_length, shared_index
from bayeslin._io.roles import Given, check_named, cut, named_columns, weigh, with_arrays
from bayeslin._io.rules import Rules
from bayeslin._io.sources import Source, paired
from bayeslin._progress import progress_bar
from bayeslin._sufficient.cells import check_cells
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._sufficient.qr_accumulator import QRAccumulator, design_chunks, row_counter
from bayeslin._terms import Design, build_design_by, used_columns
from bayeslin._terms.categories import Category
from bayeslin._terms.expressions import Call, Column
from bayeslin._terms.formula import Formula, parse_formula
from bayeslin._terms.rows import Rows, filled, joined
from bayeslin._terms.values import column_of

COUNTS = "<counts>"  # the column in which a design is told of repeated rows
_KEPT_CELLS = 2**22  # a source this small (32 MB) is kept in memory and read only once


@dataclass(frozen=True, eq=False)
class Batch:
    """The usable rows of one frame."""

    frame: pd.DataFrame
    precision: np.ndarray | None
    counts: np.ndarray | None
    dropped: MissingCounts

    def for_design(self) -> pd.DataFrame:
        return self.frame if self.counts is None else self.frame.assign(**{COUNTS: self.counts})

    def encoded(self, design: Design) -> Iterator[Rows]:
        """Yield the design's rows in chunks of bounded size."""
        return (self.rows(design, at) for at in design_chunks(len(self.frame), design))

    def rows(self, design: Design, at: slice = slice(None)) -> Rows:
        whole = len(range(len(self.frame))[at]) == len(self.frame)
        frame = self.frame if whole else self.frame.iloc[at]
        n, encoded = len(frame), design.encode(frame)
        precision, counts = (
            np.ones(n) if v is None else v[at] for v in (self.precision, self.counts)
        )
        (y, auxiliary), offset = design.observe_all(frame), filled(encoded.offset, n, 0.0)
        parts = frame.index, encoded.groups, encoded.noise, auxiliary
        return Rows(encoded.x, y, offset, precision, counts, *parts)

    def add_to(
        self, accumulator: QRAccumulator, design: Design, done: Callable[[int], object] = int
    ) -> None:
        check_cells(design, len(self.frame), (rows.groups for rows in self.encoded(design)))
        for rows in self.encoded(design):
            precision = None if self.precision is None else rows.precision
            counts = None if self.counts is None else rows.counts
            accumulator.add(
                rows.x, rows.y, precision, counts, offset=rows.offset, groups=rows.groups
            )
            if design.noise is not None:
                accumulator.add_lagged(lagged_of(design, rows))
            done(len(rows.y))


def usable(frame: pd.DataFrame, used: Sequence[str], given: Given, missing: str) -> Batch:
    """Drop the rows that have a missing value in a used column or role, or a zero weight."""
    if not len(frame):
        return Batch(frame, None, None, MissingCounts())
    check_named(given, tuple(frame.columns) if given else ())
    row_weights = weigh(given, frame, frame.index)
    missing_at = {name: np.flatnonzero(pd.isna(column_of(frame, name).array)) for name in used}
    keep, dropped = complete_cases(
        missing_at | row_weights.missing_rows, row_weights.wanted, frame.index, missing
    )
    if keep.all():
        return Batch(frame, row_weights.precision, row_weights.counts, dropped)
    return Batch(frame[list(used)].iloc[keep], *row_weights.take(keep), dropped)


class Tables:
    """A source with its roles."""

    def __init__(self, data: Any, given: Given, rules: Rules | None = None) -> None:
        given = paired(data=data, **given)
        shared_index(**given)
        self.source = Source(given.pop("data"), rules)
        self.given = with_arrays(given, self.source.rows)
        self.held: list[Batch] | None = None  # all the rows, if compressing kept them in memory

    def frames(self, used: Sequence[str]) -> Iterator[tuple[pd.DataFrame, Given]]:
        """Yield each frame with its part of the roles."""
        check_named(self.given, self.source.columns)
        start = 0
        for frame in self.source.frames(tuple(dict.fromkeys((*used, *named_columns(self.given))))):
            yield frame, cut(self.given, slice(start, start := start + len(frame)))
        for role, value in self.given.items():
            if not isinstance(value, str) and value.ndim:
                check_length(f"`{role}`", len(value), start)

    def batches(self, used: Sequence[str], missing: str) -> Iterator[Batch]:
        return (usable(frame, used, given, missing) for frame, given in self.frames(used))


def category_columns(parsed: Formula) -> tuple[str, ...]:
    """Return the columns that are groupings or stand in ``C()``."""
    calls = (atom for atom in parsed.atoms if isinstance(atom, Call))
    inputs = (each for call in calls if isinstance(call.what, Category) for each in call.inputs)
    return tuple(each.text for each in inputs if isinstance(each, Column))


def design_from(
    formula: str,
    columns: Sequence[str],
    given: Given,
    functions: Any,
    gather: Any,
    index: Sequence[str] = (),
) -> Design:
    """Build a design. ``gather`` merges the tallies of each batch's `Batch.for_design`."""
    counts, exclude = COUNTS if "counts" in given else None, (*named_columns(given), *index)
    return build_design_by(formula, columns, gather, functions, counts=counts, exclude=exclude)


def compress_tables(
    formula: str, tables: Tables, missing: str, functions: Any, progress: bool | None
) -> tuple[Design, Factor, MissingCounts]:
    """Build the design from all the rows, or from the first ones if they can be read only once."""
    columns = tables.source.columns
    exclude = (*named_columns(tables.given), *tables.source.index)
    used = used_columns(formula, columns, functions, exclude)
    if tables.source.rows is None:
        parsed = parse_formula(formula, columns, functions or {}, exclude)
        tables.source.categories = category_columns(parsed)
    head, rest = _head(tables.batches(used, missing), tables.source)
    tables.held = head if rest is None else None

    def learn_from(frames: Callable[[], Iterable[pd.DataFrame]]) -> Design:
        def gather(summarise: Callable[[pd.DataFrame], Any]) -> Any:
            return reduce(lambda a, b: a.merge(b), map(summarise, frames()))

        return design_from(formula, columns, tables.given, functions, gather, tables.source.index)

    if rest is None or not tables.source.repeatable:
        design = learn_from(lambda: [batch.for_design() for batch in head if len(batch.frame)])
        total = None if rest else sum(batch.dropped.rows for batch in head)
        batches: Iterator[Batch] = chain(head, rest or ())
        seen = len(head)
    else:
        del head, rest
        passes = Passes(lambda: tables.batches(used, missing), progress)
        design = learn_from(passes.frames)
        total, batches, seen = passes.rows, passes.batches(), None
    return _add(design, Factor.empty(design.width), batches, seen, total, progress)


def update_tables(
    design: Design, factor: Factor, tables: Tables, missing: str, progress: bool | None
) -> tuple[Design, Factor, MissingCounts]:
    batches = tables.batches(design.columns, missing)
    return _add(design, factor, batches, 0, tables.source.rows, progress)


def rows_of_tables(design: Design, tables: Tables, missing: str, warn: bool) -> Rows:
    parts, dropped = list[Rows](), MissingCounts()
    for batch in tables.batches(design.columns, missing):
        dropped += batch.dropped
        parts += batch.encoded(design) if len(batch.frame) else ()
    if not parts:
        raise dropped.nothing_usable()
    if warn:
        dropped.warn()
    return joined(parts)


def _head(batches: Iterator[Batch], source: Source) -> tuple[list[Batch], Iterator[Batch] | None]:
    """Read until some rows are usable and, if repeatable, too many to keep; None if that is all."""
    head, cells = [], 0
    for batch in batches:
        head.append(batch)
        cells += batch.frame.size
        if source.rows is None and cells > _KEPT_CELLS * source.repeatable:
            return head, batches
    if not cells:
        raise sum((batch.dropped for batch in head), MissingCounts()).nothing_usable()
    return head, None


class Passes:
    """Repeated reads of a source, which must give as many rows each time."""

    def __init__(self, read: Callable[[], Iterator[Batch]], progress: bool | None) -> None:
        self._read, self._progress = read, progress
        self.rows: int | None = None

    def batches(self) -> Iterator[Batch]:
        rows = 0
        for batch in self._read():
            rows += batch.dropped.rows
            yield batch
        if self.rows not in (None, rows):
            raise ValueError(
                f"The data gave {self.rows} rows when first read and {rows} when read again. "
                "If they can be read only once, pass `iter(data)`."
            )
        self.rows = rows

    def reduce(self, label: str, work: Callable[[Batch, int], Any]) -> tuple[Any, MissingCounts]:
        """Merge the results of ``work``; None if no row is usable."""
        found, dropped = None, MissingCounts()
        with progress_bar(self._progress, label, " rows", self.rows) as bar:
            for number, batch in enumerate(self.batches()):
                if len(batch.frame):
                    own = work(batch, number)
                    found = own if found is None else found.merge(own)
                dropped += batch.dropped
                bar.update(batch.dropped.rows)
        return found, dropped

    def frames(self) -> Iterator[pd.DataFrame]:
        with progress_bar(self._progress, "Scanning", " rows", self.rows) as bar:
            for batch in self.batches():
                if len(batch.frame):
                    yield batch.for_design()
                bar.update(batch.dropped.rows)


def _add(
    design: Design,
    factor: Factor,
    batches: Iterable[Batch],
    seen: int | None,
    total: int | None,
    progress: bool | None,
) -> tuple[Design, Factor, MissingCounts]:
    """Add the batches to a factor. The design knows the first ``seen``, or all if None."""
    accumulator, dropped = QRAccumulator(factor), MissingCounts()
    with row_counter(progress, total) as done:
        for number, batch in enumerate(batches):
            dropped += batch.dropped
            done(batch.dropped.rows - len(batch.frame))
            if not len(batch.frame):
                continue
            if seen is not None and number >= seen:
                old, design = design, design.extend(batch.frame)
                accumulator.grow(old, design)
            batch.add_to(accumulator, design, done)
    design.check_bases()
    return design, accumulator.factor(), dropped
