"""Tables, files, iterables of either and Dask DataFrames, as a sequence of pandas frames."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayeslin._io.formats import find_files
from bayeslin._io.options import Reading
from bayeslin._io.rules import Rule, Rules, rules_of
from bayeslin._io.tables import as_frame, is_table

if TYPE_CHECKING:
    from bayeslin._io.reader import Reader


def is_dask(value: Any) -> bool:
    """Say whether this is a Dask array, DataFrame or Series, without importing Dask."""
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "_meta")


def is_dask_frame(value: Any) -> bool:
    return is_dask(value) and hasattr(type(value), "assign")


def paired(**inputs: Any) -> dict[str, Any]:
    """Return inputs whose rows go together, computed at once if Dask could reorder them."""
    if not any(map(is_dask, inputs.values())):
        return inputs
    from bayeslin._io.partitions import computed_together

    return computed_together(inputs)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


class Source:
    """The rows of ``data``, a frame at a time.

    Attributes:
        columns: The names in the first table.
        index: Those of them that a Parquet file declares as its index.
        categories, empty_rows: See `Reader`.
        repeatable: Whether `frames` can be called more than once.
        found: How the columns that came from files were read, so far.
        rows: How many there are, if that is known without reading them.
    """

    def __init__(self, data: Any, rules: Rules | None = None) -> None:
        self.rows: int | None = None
        self.index: tuple[str, ...] = ()
        self.categories: Collection[str] = ()
        self.empty_rows = False
        self._rules = rules or {}
        self.found: dict[str, Rule] = {}
        if is_dask_frame(data):
            self._parts: Iterable[Any] = _DaskFrames(data)
        elif is_path(data):
            self._parts = find_files(data)
        elif not isinstance(data, Iterator) and is_table(data):
            frame = as_frame(data)
            self._parts, self.rows = [frame], len(frame)
        elif isinstance(data, Iterable) and not hasattr(data, "shape"):
            self._parts = data
        else:
            raise _not_a_table(data)
        parts = iter(self._parts)
        self.repeatable = parts is not self._parts
        self._started: Iterator[pd.DataFrame | Path] | None = None
        self.columns = self._peek(_opened(parts))

    def frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield every row. Only ``columns`` are read from files; tables come whole."""
        parts, self._started = self._started or _opened(self._parts), None
        for part in parts:
            frames: Iterable[pd.DataFrame] = [part]
            if isinstance(part, Path):
                reader = self._reader
                reader.categories, reader.empty_rows = self.categories, self.empty_rows
                frames = reader.chunks(part, columns or reader.header(part)[0][:1])
            for frame in frames:
                for name, rule in rules_of(frame).items():
                    self.found[name] = rule.showing(*self.found.get(name, rule).styles)
                yield frame

    def _peek(self, parts: Iterator[pd.DataFrame | Path]) -> tuple[str, ...]:
        for first in parts:
            if isinstance(first, Path) or first.shape != (0, 0):
                self._started = chain(iter([first]), parts)
                if not isinstance(first, Path):
                    return tuple(first.columns)
                names, self.index = self._reader.header(first)
                return names
        raise ValueError("The data have no rows. If they are an iterator, it may be used up.")

    @cached_property
    def _reader(self) -> "Reader":
        from bayeslin._io.reader import Reader

        listed = self._parts if isinstance(self._parts, Collection) else ()
        paths = [path for part in listed if is_path(part) for path in find_files(part)]
        return Reader(paths, Reading(), self._rules)


class _DaskFrames:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (part.compute() for part in self._frame.to_delayed())


def _opened(parts: Iterable[Any]) -> Iterator[pd.DataFrame | Path]:
    for part in parts:
        if is_path(part):
            yield from find_files(part)
        elif is_table(part):
            yield as_frame(part)
        else:
            raise _not_a_table(part, "an iterable that holds ")


def _not_a_table(found: Any, inside: str = "") -> TypeError:
    return TypeError(
        "A formula needs named columns: a pandas, Polars or Arrow table, a dict of arrays, a path "
        f"or glob, an iterable of those, or a Dask DataFrame; found {inside}{type(found).__name__}."
    )
