"""Align a Dask collection with its per-row values, and tree-reduce over its partitions.

Tasks are pure, so one that the scheduler runs again after losing a worker counts no row twice.
"""

import operator
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd

try:
    import dask
    import dask.array as da
except ImportError:
    raise ImportError("Dask input needs the package dask: pip install 'dask[dataframe]'") from None
from tqdm.dask import TqdmCallback

from bayeslin._io.numbers import as_column, check_length
from bayeslin._io.sources import is_dask
from bayeslin._progress import progress_bar

Result = TypeVar("Result")

_FAN_IN = 4  # a worker holds this many results at once
# The shuffles whose rows come in another order each time that they run.
_SHUFFLE = re.compile(r"diskshuffle|p2pshuffle|shuffle.p2p|hash.?join.?p2p")


@dataclass(frozen=True, eq=False)
class Partition:
    """What a task is given."""

    rows: Any
    beside: dict[str, Any]
    number: int
    start: int  # how many rows come before, or 0 if they were not counted


class Partitions:
    """The rows of a Dask DataFrame or array, with ``beside``: by name, a value for each row.

    Values are paired with rows by position, since Dask's own alignment silently mixes up rows whose
    index repeats. Column names and single numbers go to every partition as they are.
    """

    def __init__(self, data: Any, beside: Mapping[str, Any], progress: bool | None) -> None:
        (self._common,) = dask.compute({k: v for k, v in beside.items() if _is_one_value(v)})
        by_row = {k: v for k, v in beside.items() if k not in self._common}
        # Optimised apart, each collection would run its own copy of a shuffle that they share.
        optimise = not (by_row and _share_a_shuffle({"data": data, **by_row}))
        self._progress, self._parts = progress, _parts(data, optimise)
        self._starts = _starts(data, self._parts) if by_row else [0] * len(self._parts)
        self._aligned = {k: _cut(f"`{k}`", v, self._starts, optimise) for k, v in by_row.items()}

    def reduce(
        self,
        label: str,
        work: Callable[[Partition], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Merge the results of ``work``, earlier partitions on the left."""
        task = self._task(work)
        level = [task(number) for number in range(len(self._parts))]
        fold = dask.delayed(partial(reduce, merge), name=f"merge-{uuid4().hex}")
        while len(level) > 1:
            level = [fold(level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        with TqdmCallback(tqdm_class=partial(progress_bar, self._progress, label, " tasks")):
            return level[0].compute()

    def carry(
        self, work: Callable[[Partition, Result], Result], value: Result, numbers: Sequence[int]
    ) -> Result:
        """Pass a value through ``work`` on some of the partitions in turn."""
        if not numbers:
            return value
        task, carried = self._task(work), _datum(value)
        for number in numbers:
            carried = task(number, carried)
        return carried.compute()

    def _task(self, work: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function from a partition's number, and more arguments, to its lazy result."""
        shared = _datum(partial(_call, work, self._common))

        def task(k: int, *more: Any) -> Any:
            aligned = {name: values[k] for name, values in self._aligned.items()}
            arguments = self._parts[k], aligned, k, self._starts[k], *more
            return dask.delayed(operator.call)(shared, *arguments)

        return task


def computed_together(inputs: dict[str, Any]) -> dict[str, Any]:
    """Return the inputs, computed from one run of any shuffle that they share."""
    by_row = {k: v for k, v in inputs.items() if not _is_one_value(v)}
    if len(by_row) < 2 or not _share_a_shuffle(by_row):
        return inputs
    # `dask.compute` of the collections themselves would optimise each, and so repeat the shuffle.
    (parts,) = dask.compute({k: _parts(v, optimise=False) for k, v in by_row.items()})
    return inputs | {k: _joined(each, 0, None) for k, each in parts.items()}


def _share_a_shuffle(inputs: Mapping[str, Any]) -> bool:
    """Say whether the inputs come from a shuffle, and refuse if not all from the same ones."""
    shuffles = [_shuffles(value) for value in inputs.values()]
    # One in common is not enough: a merge shuffles both its sides.
    if any(each != shuffles[0] for each in shuffles):
        *others, last = (f"`{name}`" for name in inputs)
        raise ValueError(
            f"The rows of {', '.join(others)} and {last} cannot be paired: after a shuffle "
            "(`set_index`, `merge`, `sort_values`), Dask gives them in another order each time. "
            "Pass columns of one Dask DataFrame, or call `persist()` on it before taking arrays."
        )
    return any(shuffles)


def _shuffles(value: Any) -> set[str]:
    keys = value.__dask_graph__() if is_dask(value) else ()
    return set(filter(_SHUFFLE.match, {key[0] for key in keys if isinstance(key, tuple)}))


def _parts(data: Any, optimise: bool) -> list[Any]:
    if not isinstance(data, da.Array):
        return data.to_delayed(optimize_graph=optimise)
    if data.npartitions > data.numblocks[0]:
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    # Optimising X and y apart would compute twice whatever they share.
    return list(data.to_delayed(optimize_graph=False).flat)


def _starts(data: Any, parts: list[Any]) -> list[int]:
    """Return the number of rows before each part, and then of all."""
    known = isinstance(data, da.Array) and not np.isnan(data.shape[0])
    lengths = data.chunks[0] if known else dask.compute(*map(dask.delayed(len), parts))
    return [0, *accumulate(lengths)]


def _cut(name: str, values: Any, starts: list[int], optimise: bool) -> list[Any]:
    """Return the values from each start to the next."""
    if not is_dask(values):
        values = values if isinstance(values, pd.Series) else as_column(name, values)
        check_length(name, len(values), starts[-1])
        return [_datum(_rows(values, start, stop)) for start, stop in pairwise(starts)]
    parts = _parts(values, optimise)
    edges = _starts(values, parts)
    check_length(name, edges[-1], starts[-1])
    aligned = []
    for start, stop in pairwise(starts):
        first = min(bisect_right(edges, start), len(parts)) - 1
        covering = parts[first : max(bisect_left(edges, stop), first + 1)]
        aligned.append(dask.delayed(_joined)(covering, start - edges[first], stop - edges[first]))
    return aligned


def _joined(parts: list[Any], start: int, stop: int | None) -> Any:
    if len(parts) == 1:
        return _rows(parts[0], start, stop)
    if hasattr(parts[0], "iloc"):
        return _rows(pd.concat(parts), start, stop)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)[start:stop]


def _rows(values: Any, start: int, stop: int | None) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def _is_one_value(value: Any) -> bool:
    return not value.ndim if hasattr(value, "ndim") else not pd.api.types.is_list_like(value)


def _datum(value: Any) -> Any:
    """Put a value in the graph once, whole and unhashed."""
    return dask.delayed(value, name=f"bayeslin-{uuid4().hex}", traverse=False)


def _call(
    work: Callable[..., Result],
    common: dict[str, Any],
    rows: Any,
    aligned: dict[str, Any],
    number: int,
    start: int,
    *more: Any,
) -> Result:
    return work(Partition(rows, common | aligned, number, start), *more)
