"""Sufficient statistics on Dask: each partition is reduced in place, and only factors travel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bayeslin._io.missing_values import MissingCounts
from bayeslin._io.partitions import Partition, Partitions
from bayeslin._io.roles import Given, check_named, named_columns
from bayeslin._io.tables import as_frame
from bayeslin._sufficient.arrays import Arrays, Part, compress_arrays
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.qr_accumulator import QRAccumulator
from bayeslin._sufficient.tables import Batch, Tables, design_from
from bayeslin._terms import Design, Variable, used_columns
from bayeslin._terms.support import BinCounts


def compress_partitions(
    formula: str, data: Any, given: Given, missing: str, functions: Any, progress: bool | None
) -> tuple[Design, Factor, MissingCounts]:
    """Build the design from all the partitions of a DataFrame, then compress them."""
    columns = tuple(as_frame(data._meta).columns)
    used = used_columns(formula, columns, functions, named_columns(given))
    frame = DaskBatches.of_frame(data, used, given, missing, progress)

    def gather(summarise: Callable[[Any], Any]) -> Any:
        found, dropped = frame.reduce("Scanning", partial(_summarised, summarise))
        if found is None:
            raise dropped.nothing_usable()
        return found

    design = design_from(formula, columns, given, functions, gather)
    return design, *frame.reduce("Compressing", partial(_factor, design))


def update_partitions(
    design: Design, factor: Factor, data: Any, given: Given, missing: str, progress: bool | None
) -> tuple[Design, Factor, MissingCounts]:
    frame = DaskBatches.of_frame(data, design.columns, given, missing, progress)
    changes, dropped = frame.reduce("Scanning", partial(_DesignChanges.of, design))
    if changes is None:
        return design, factor, dropped
    # The design visits, one after another, just the partitions that bring it new columns.
    grown = frame.extend(design, sorted(set(changes.first_seen.values()))).covering(changes.covers)
    grown.check_bases()
    variables = {
        name: replace(changes.ranges[name], levels=variable.levels)
        for name, variable in grown.variables.items()
    }
    accumulator = QRAccumulator(factor)
    accumulator.grow(design, grown)
    added, dropped = frame.reduce("Compressing", partial(_factor, grown))
    accumulator.merge(added)
    return replace(grown, variables=variables), accumulator.factor(), dropped


def compress_blocks(
    design_of: Callable[[Any], Design],
    X: Any,
    y: Any,
    given: Given,
    missing: str,
    progress: bool | None,
) -> tuple[Design, Part]:
    """Compress X, a Dask array, DataFrame or Series, with y."""
    top = Arrays(
        np.empty((0, *X.shape[1:]), X.dtype) if hasattr(X, "chunks") else X._meta, None, {}
    )
    design = design_of(top.x)
    partitions = Partitions(X, {"y": y, **given}, progress)
    return design, partitions.reduce("Compressing", partial(_part, design, missing), Part.merge)


class DaskBatches:
    """A Dask collection, as batches of usable rows."""

    def __init__(self, partitions: Partitions, read: Callable[[Partition], Any]) -> None:
        self._partitions, self._read = partitions, read
        self._rows: int | None = None

    @classmethod
    def of_frame(
        cls, data: Any, used: Sequence[str], given: Given, missing: str, progress: bool | None
    ) -> "DaskBatches":
        names = tuple(as_frame(data._meta).columns)
        check_named(given, names)
        if set(needed := (*used, *named_columns(given))) <= set(data.columns):
            data = data[list(dict.fromkeys(needed))]  # lets Dask skip the rest of a Parquet file
        return cls(Partitions(data, given, progress), partial(_batch, used, missing))

    @classmethod
    def of_arrays(
        cls, X: Any, beside: Given, read: Callable[[Any, Given, int], Any], progress: bool | None
    ) -> "DaskBatches":
        return cls(Partitions(X, beside, progress), partial(_spread, read))

    def reduce(self, label: str, work: Callable[[Batch, int], Any]) -> tuple[Any, MissingCounts]:
        """Merge the results of ``work``; None if no row is usable."""
        found, dropped = self._partitions.reduce(
            label, partial(_tallied, self._read, work), _merged
        )
        if self._rows not in (None, dropped.rows):
            raise ValueError(
                f"The data gave {self._rows} rows when first computed and {dropped.rows} when "
                "computed again. Call `persist()` on them first."
            )
        self._rows = dropped.rows
        return found, dropped

    def extend(self, design: Design, numbers: Sequence[int]) -> Design:
        return self._partitions.carry(partial(_extended, self._read), design, numbers)


@dataclass(frozen=True, eq=False)
class _DesignChanges:
    """What more rows would change in a design."""

    first_seen: dict[str, int]  # by new column, the first partition that has it
    ranges: Mapping[str, Variable]
    covers: Mapping[str, BinCounts]

    @classmethod
    def of(cls, design: Design, batch: Batch, number: int) -> "_DesignChanges":
        grown = design.with_levels(batch.frame)
        new = dict.fromkeys(_known(grown) - _known(design), number)
        return cls(new, grown.variables, design.covered(batch.frame))

    def merge(self, later: "_DesignChanges") -> "_DesignChanges":
        ranges = {
            name: replace(a, low=min(a.low, b.low), high=max(a.high, b.high))
            for (name, a), b in zip(self.ranges.items(), later.ranges.values(), strict=True)
        }
        covers = {text: each.merge(later.covers[text]) for text, each in self.covers.items()}
        return _DesignChanges(later.first_seen | self.first_seen, ranges, covers)


def _known(design: Design) -> set[Any]:
    """Return a name for each column and each series."""
    if (noise := design.noise) is None:
        return set(design.names)
    series = noise.clock.levels if noise.clock else []
    return {*design.names, *product(["noise"], noise.names), *product(["series"], series)}


def _batch(used: Sequence[str], missing: str, part: Partition) -> Batch:
    if not len(part.rows):
        return Batch(part.rows, None, None, MissingCounts())
    (batch,) = Tables(part.rows, part.beside).batches(used, missing)
    return batch


def _spread(read: Callable[[Any, Given, int], Any], part: Partition) -> Any:
    return read(part.rows, part.beside, part.start)


def _tallied(
    read: Callable[[Partition], Batch], work: Callable[[Batch, int], Any], part: Partition
) -> tuple[Any, MissingCounts]:
    batch = read(part)
    return work(batch, part.number) if len(batch.frame) else None, batch.dropped


def _merged(
    first: tuple[Any, MissingCounts], second: tuple[Any, MissingCounts]
) -> tuple[Any, MissingCounts]:
    a, b = first[0], second[0]
    return b if a is None else a if b is None else a.merge(b), first[1] + second[1]


def _summarised(summarise: Callable[[Any], Any], batch: Batch, _: int) -> Any:
    return summarise(batch.for_design())


def _factor(design: Design, batch: Batch, _: int) -> Factor:
    accumulator = QRAccumulator(Factor.empty(design.width))
    batch.add_to(accumulator, design)
    return accumulator.factor()


def _extended(read: Callable[[Partition], Batch], part: Partition, design: Design) -> Design:
    return design.with_levels(read(part).frame)


def _part(design: Design, missing: str, part: Partition) -> Part:
    given = dict(part.beside)
    y = given.pop("y")
    return compress_arrays(design, Arrays(part.rows, y, given, part.start), missing)
