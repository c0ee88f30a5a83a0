"""Tables, files, iterables of either and Dask DataFrames, all read as a run of pandas frames."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslin._io.formats import find_files
from bayeslin._io.tables import as_frame, is_table


def is_dask(value: Any) -> bool:
    """Say whether this is a Dask array, DataFrame or Series, without importing Dask."""
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "_meta")


def is_dask_frame(value: Any) -> bool:
    return is_dask(value) and hasattr(type(value), "assign")


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


class Source:
    """The rows of ``data``, a frame at a time.

    Attributes:
        columns: The names in the first table.
        repeatable: Whether `frames` can be called more than once.
        rows: How many there are, if that is known without reading them.
    """

    def __init__(self, data: Any) -> None:
        self.rows: int | None = None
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
        self._reported: set[Path] = set()
        self.columns = self._peek(_opened(parts))

    def frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield every row. Only ``columns`` are read from files; tables come whole."""
        parts, self._started = self._started or _opened(self._parts), None
        for part in parts:
            if isinstance(part, Path):
                yield from self._read(part, columns or _header(part)[:1])
            else:
                yield part

    def _peek(self, parts: Iterator[pd.DataFrame | Path]) -> tuple[str, ...]:
        for first in parts:
            if isinstance(first, Path) or first.shape != (0, 0):
                self._started = chain(iter([first]), parts)
                return _header(first) if isinstance(first, Path) else tuple(first.columns)
        raise ValueError("The data have no rows. If they are an iterator, it may be used up.")

    def _read(self, path: Path, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        from bayeslin._io.files import read_chunks

        yield from read_chunks(path, columns=columns, quiet=path in self._reported)
        self._reported.add(path)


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


def _header(path: Path) -> tuple[str, ...]:
    from bayeslin._io.files import read_header

    return read_header(path)


def _not_a_table(found: Any, inside: str = "") -> TypeError:
    return TypeError(
        "A formula needs named columns: a pandas, Polars or Arrow table, a dict of arrays, a path "
        f"or glob, an iterable of those, or a Dask DataFrame; found {inside}{type(found).__name__}."
    )
