"""Rows that are too many to hold, read in passes, for a likelihood with no sufficient statistics.

A pass maps each chunk of rows to something with a `merge` method, so it can run on Dask.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayeslin._io.missing_values import MissingCounts
from bayeslin._io.numbers import check_length
from bayeslin._io.roles import Given, cut, named_columns, with_arrays
from bayeslin._io.sources import is_dask, is_dask_frame
from bayeslin._sufficient import held
from bayeslin._sufficient.arrays import Part, as_predictors, design_for, usable_rows, with_ranges
from bayeslin._sufficient.blocks import Ranges
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.qr_accumulator import QRAccumulator, chunk_slices, design_chunks
from bayeslin._sufficient.tables import Batch, Passes, Tables, design_from
from bayeslin._terms import Design, used_columns
from bayeslin._terms.response import Outcome
from bayeslin._terms.rows import Rows, joined

_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2_000_000  # enough to start within a few Newton steps
_MAX_DISTINCT = 50  # responses in a batch; no likelihood takes so many categories


class Reducible(Protocol):
    def reduce(self, label: str, work: Callable[[Any, int], Any]) -> tuple[Any, MissingCounts]:
        """Merge ``work`` of each batch that has usable rows and of its number."""


@dataclass(frozen=True, eq=False)
class LargeSource:
    batches: Reducible
    design: Design
    size: int  # usable rows
    sample: Rows

    @property
    def cells(self) -> int:
        return self.size * (self.design.width + held.ROW_CELLS)

    def reduce(self, label: str, work: Callable[[Rows], Any]) -> Any:
        return self.batches.reduce(label, partial(_by_chunk, self.design, work))[0]

    def load(self, reason: str) -> Rows:
        """Return all the rows, for a model that for this ``reason`` cannot be fitted in passes."""
        held.check_size(self.cells, held.MAX_CELLS, reason)
        return joined(self.reduce("Reading", _Listed.of).items)


def scan_tables(
    formula: str,
    data: Any,
    tables: Tables,
    missing: str,
    functions: Any,
    coding: held.Coding,
    progress: bool | None,
) -> tuple[LargeSource, Factor, MissingCounts]:
    source, given = tables.source, tables.given
    used = used_columns(formula, source.columns, functions, (*named_columns(given), *source.index))
    batches: Reducible = Passes(lambda: tables.batches(used, missing), progress)
    if is_dask_frame(data):
        from bayeslin._sufficient.distributed import DaskBatches

        batches = DaskBatches.of_frame(data, used, given, missing, progress)

    def gather(summarise: Callable[[pd.DataFrame], Any]) -> Any:
        return batches.reduce("Scanning", partial(_for_learning, summarise))[0]

    design = design_from(formula, source.columns, given, functions, gather, source.index)
    first = next(each.frame[:1].copy() for each in tables.batches(used, missing) if len(each.frame))
    with suppress(ValueError):  # unless one row settles the response's coding, scan for it
        design = held.with_outcome(design, coding, held.categories_of(design, first))
    return _summarised(batches, design, coding)


def scan_arrays(
    X: Any,
    y: Any,
    given: Given,
    missing: str,
    intercept: bool,
    coding: held.Coding,
    progress: bool | None,
) -> tuple[LargeSource, Factor, MissingCounts]:
    """X is a Dask collection or a memory-mapped array."""
    top = np.empty((0, *X.shape[1:]), X.dtype) if not hasattr(X, "index") else X._meta
    design = design_for(as_predictors(top), given, intercept)
    name = getattr(y, "name", None) if hasattr(y, "index") else None  # a Dask array's is its key
    design = replace(design, response=name if isinstance(name, str) else "y")
    read = partial(_ArrayBatch.of, design, missing)
    if is_dask(X):
        from bayeslin._sufficient.distributed import DaskBatches

        batches: Reducible = DaskBatches.of_arrays(X, {"y": y, **given}, read, progress)
        return _summarised(batches, design, coding)
    check_length("`y`", len(y), len(X))
    given, slices = with_arrays(given, len(X)), list(chunk_slices(len(X), design.width))

    def chunks() -> Iterator[Any]:
        for at in slices:
            yield read(X[at], {"y": getattr(y, "iloc", y)[at], **cut(given, at)}, at.start)

    return _summarised(Passes(chunks, progress), design, coding)


@dataclass(frozen=True, eq=False)
class _ArrayBatch:
    """What `Batch` is to a formula."""

    response: held.ArrayResponse
    numbered: Rows
    frame: pd.DataFrame  # y alone
    dropped: MissingCounts

    @classmethod
    def of(cls, design: Design, missing: str, X: Any, beside: Given, start: int) -> "_ArrayBatch":
        given = dict(beside)
        response = held.ArrayResponse(X, given.pop("y"), given, start)
        rows, dropped = usable_rows(design, response.arrays, missing)
        return cls(response, rows, response.table.iloc[rows.y.astype(np.intp)], dropped)

    def encoded(self, design: Design) -> Iterator[Rows]:
        rows = self.response.coded(design, self.numbered)
        return map(rows.take, design_chunks(len(rows.y), design))


def _summarised(
    batches: Reducible, design: Design, coding: held.Coding
) -> tuple[LargeSource, Factor, MissingCounts]:
    if design.outcome is None:
        firsts, dropped = batches.reduce("Scanning", partial(_distinct, design))
        if firsts is None:
            raise dropped.nothing_usable()
        categories = held.categories_of(design, pd.concat(firsts.items))
        design = held.with_outcome(design, coding, categories)
    found, dropped = batches.reduce("Compressing", partial(_Summary.of_batch, design))
    if design.formula is None:
        design = with_ranges(design, found.part, old=False)
    design = replace(design, outcome=found.outcome)
    source = LargeSource(batches, design, found.size, joined(found.sample.pruned().parts))
    return source, replace(found.part.factor, ends=None), dropped


def _merged(parts: Iterable[Any]) -> Any:
    return reduce(lambda a, b: a.merge(b), parts)


def _by_chunk(design: Design, work: Callable[[Rows], Any], batch: Batch, _: int) -> Any:
    return _merged(map(work, batch.encoded(design)))


def _for_learning(summarise: Callable[[pd.DataFrame], Any], batch: Batch, _: int) -> Any:
    return summarise(batch.for_design())


def _distinct(design: Design, batch: Batch, _: int) -> "_Listed":
    """Return the first row that has each value of the response."""
    raw = held.categories_of(design, batch.frame).raw
    values = raw if isinstance(raw, np.ndarray) else raw.codes
    at = np.unique(values, return_index=True)[1][:_MAX_DISTINCT]
    return _Listed.of(batch.frame.iloc[np.sort(at)])


@dataclass(frozen=True, eq=False)
class _Listed:
    items: list[Any]

    @classmethod
    def of(cls, item: Any) -> "_Listed":
        return cls([item])

    def merge(self, other: "_Listed") -> "_Listed":
        return _Listed(self.items + other.items)


@dataclass(frozen=True, eq=False)
class _Sample:
    """A uniform sample that merges: the rows whose random keys are the least (bottom-k)."""

    size: int
    parts: list[Rows]
    keys: np.ndarray
    bound: float = 1.0  # no row with a larger key can be among them

    def merge(self, other: "_Sample") -> "_Sample":
        at = np.flatnonzero(other.keys <= self.bound)
        parts = [*self.parts, joined(other.parts).take(at)]
        both = replace(self, parts=parts, keys=np.append(self.keys, other.keys[at]))
        return both.pruned() if len(both.keys) > 2 * self.size else both

    def pruned(self) -> "_Sample":
        if len(self.keys) <= self.size:
            return self
        at = np.sort(self.keys.argpartition(self.size)[: self.size])
        return _Sample(self.size, [joined(self.parts).take(at)], self.keys[at], self.keys[at].max())


@dataclass(frozen=True, eq=False)
class _Summary:
    part: Part  # of the predictors alone
    outcome: Outcome
    size: int
    sample: _Sample

    @classmethod
    def of_batch(cls, design: Design, batch: Batch, number: int) -> "_Summary":
        return _merged(cls._of_chunks(design, batch.encoded(design), np.random.default_rng(number)))

    @classmethod
    def _of_chunks(
        cls, design: Design, chunks: Iterable[Rows], rng: np.random.Generator
    ) -> Iterator["_Summary"]:
        assert design.outcome is not None
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (design.width + 1))
        for rows in chunks:
            n, accumulator = len(rows.y), QRAccumulator(Factor.empty(design.width))
            counts = rows.counts if (rows.counts != 1).any() else None
            ranges = Ranges(design.width) if design.formula is None else None
            accumulator.add(rows.x, np.zeros(n), None, counts, ranges, groups=rows.groups)
            part = Part(accumulator.factor(), MissingCounts(), ranges)
            sample = _Sample(size, [rows], rng.random(n)).pruned()
            yield cls(part, design.outcome.summarising(rows), n, sample)

    def merge(self, other: "_Summary") -> "_Summary":
        both = self.outcome, other.outcome
        n = np.array([self.part.factor.n, other.part.factor.n], float)
        totals = np.array([each.mean * max(each.trials, 1) for each in both])
        trials, means = sum(each.trials for each in both), totals / n
        squares = np.array([each.sd for each in both]) ** 2 + (means - totals.sum() / n.sum()) ** 2
        outcome = replace(
            self.outcome,
            mean=float(totals.sum() / max(trials, 1)),
            sd=float(np.sqrt(np.average(squares, weights=n))),
            mean_offset=float(np.average([each.mean_offset for each in both], weights=n)),
            trials=trials,
            censored=sum(each.censored for each in both),
            checksum=-1,  # which does not merge
        )
        part, sample = self.part.merge(other.part), self.sample.merge(other.sample)
        return _Summary(part, outcome, self.size + other.size, sample)
