"""Line up a Dask collection with the values that go with its rows, and reduce over it in a tree.

Tasks are pure, so one that the scheduler runs again after losing a worker counts no row twice.
"""

import operator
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
    raise ImportError('Dask input needs an extra: pip install "bayeslin[dask]".') from None
from tqdm.dask import TqdmCallback

from bayeslin._compress.numbers import as_array, as_column, check_length
from bayeslin._data.sources import is_dask
from bayeslin._progress import progress_bar

Result = TypeVar("Result")

_FAN_IN = 4  # a worker holds this many results at once


@dataclass(frozen=True, eq=False)
class Partition:
    """What a task is given."""

    rows: Any
    beside: dict[str, Any]
    number: int
    start: int  # how many rows come before, or 0 if they were not counted


class Partitions:
    """The rows of a Dask DataFrame or array, with ``beside``: by name, a value for each row.

    Column names and single numbers among those go to every partition as they are.
    """

    def __init__(self, data: Any, beside: Mapping[str, Any], progress: bool | None) -> None:
        self._progress = progress
        is_frame = not isinstance(data, da.Array)
        if _is_series(data):
            data = data.to_frame(data.name if isinstance(data.name, str) else "x0")
        # Dask may cut a Series and its frame at different rows unless they are one collection.
        inside = {k: v for k, v in beside.items() if is_frame and _is_series(v)}
        if inside:
            data = data.assign(**{f"<{name}>": series for name, series in inside.items()})
        self._parts, self._inside = _parts(data), tuple(inside)
        others = {k: v for k, v in beside.items() if k not in inside}
        self._common = {k: v for k, v in others.items() if _is_one_value(k, v)}
        by_row = {k: v for k, v in others.items() if k not in self._common}
        known = not is_frame and not np.isnan(data.shape[0])
        lengths = data.chunks[0] if known else self._lengths() if by_row else None
        self._starts = [0] * len(self._parts) if lengths is None else [0, *accumulate(lengths)]
        self._shares = {k: self._cut(f"`{k}`", v) for k, v in by_row.items()}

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
        shared = _datum(partial(_call, work, self._inside, self._common))

        def task(k: int, *more: Any) -> Any:
            shares = {name: values[k] for name, values in self._shares.items()}
            arguments = self._parts[k], shares, k, self._starts[k], *more
            return dask.delayed(operator.call)(shared, *arguments)

        return task

    def _lengths(self) -> tuple[int, ...]:
        return dask.compute(*map(dask.delayed(len), self._parts))

    def _cut(self, name: str, values: Any) -> list[Any]:
        """Return the share of each partition, by position."""
        if is_dask(values):
            values = values.copy() if isinstance(values, da.Array) else values.to_dask_array()
            if np.isnan(values.shape).any():
                values = values.compute_chunk_sizes()
        elif not isinstance(values, pd.Series):  # which keeps its index, to be checked
            values = as_column(name, values)
        check_length(name, len(values), self._starts[-1])
        spans = list(pairwise(self._starts))
        if not is_dask(values):
            rows = getattr(values, "iloc", values)
            return [_datum(rows[start:stop]) for start, stop in spans]
        sizes = tuple(stop - start for start, stop in spans if stop > start)
        parts = iter(_parts(values.rechunk({0: sizes})) if sizes else ())
        return [next(parts) if stop > start else np.empty(0) for start, stop in spans]


def _parts(data: Any) -> list[Any]:
    if not isinstance(data, da.Array):
        return data.to_delayed()
    if data.npartitions > data.numblocks[0]:
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    # Optimising X and y apart would compute twice whatever they share.
    return list(data.to_delayed(optimize_graph=False).flat)


def _is_series(value: Any) -> bool:
    return is_dask(value) and hasattr(value, "to_frame")


def _is_one_value(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return True
    return not (value if is_dask(value) else as_array(f"`{name}`", value)).ndim


def _datum(value: Any) -> Any:
    """Put a value in the graph once, whole and unhashed."""
    return dask.delayed(value, name=f"bayeslin-{uuid4().hex}", traverse=False)


def _call(
    work: Callable[..., Result],
    inside: tuple[str, ...],
    common: dict[str, Any],
    rows: Any,
    shares: dict[str, Any],
    number: int,
    start: int,
    *more: Any,
) -> Result:
    beside = common | shares | {name: rows[f"<{name}>"] for name in inside}
    if inside:
        rows = rows.drop(columns=[f"<{name}>" for name in inside])
    return work(Partition(rows, beside, number, start), *more)
