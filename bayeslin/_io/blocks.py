"""Split a text file or a sheet into blocks of text cells, with their line numbers."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayeslin._io.formats import foreign
from bayeslin._io.layout import (
    Row,
    TableLayout,
    as_name,
    filled_length,
    find_layout,
    find_separator,
    prepare,
    split,
)
from bayeslin._io.options import Reading, hint

BLOCK_SIZE = 1 << 22  # characters: enough to hide each block's fixed cost, yet little memory
HEAD_LINES = 300  # searched for the header


@dataclass(frozen=True)
class CellBlock:
    """Consecutive rows, as written."""

    cells: list[pa.Array]  # strings, an array per column
    lines: np.ndarray  # (n,) where each row starts
    lengths: np.ndarray  # (n,) cells in each row; len(cells) wherever the row fits the header

    def row(self, i: int) -> list[str]:
        return [column[i].as_py().strip() for column in self.cells]

    def keep(self, mask: np.ndarray) -> "CellBlock":
        if mask.all():
            return self
        return CellBlock([c.filter(mask) for c in self.cells], self.lines[mask], self.lengths[mask])

    def with_empty(self, lines: list[int]) -> "CellBlock":
        """Return the block with an empty row at each of these lines."""
        n, width = len(lines), len(self.cells)
        empty = CellBlock([pa.array([""] * n)] * width, np.array(lines), np.full(n, width))
        order = np.argsort((both := self.join(empty)).lines)
        return CellBlock([c.take(order) for c in both.cells], both.lines[order], both.lengths)

    def last(self, n: int) -> "CellBlock":
        return CellBlock([c[-n:] for c in self.cells], self.lines[-n:], self.lengths[-n:])

    def join(self, other: "CellBlock") -> "CellBlock":
        return CellBlock(
            [pa.concat_arrays(pair) for pair in zip(self.cells, other.cells, strict=True)],
            np.concatenate([self.lines, other.lines]),
            np.concatenate([self.lengths, other.lengths]),
        )


def _block_of(rows: Iterable[Row], layout: TableLayout) -> CellBlock:
    width = len(layout.names)
    lines, lengths, table = [], [], []
    for line, cells in rows:
        trailing = len(cells) == layout.row_length > width >= filled_length(cells)
        lines.append(line)
        lengths.append(width if trailing else len(cells))
        table.append(cells if len(cells) == width else (cells + [""] * width)[:width])
    columns = zip(*table, strict=True) if table else [()] * width
    arrays = [pa.array(column, pa.string()) for column in columns]
    return CellBlock(arrays, np.array(lines, dtype=int), np.array(lengths, dtype=int))


class TextFile:
    """Delimited text, perhaps compressed."""

    note = ""

    def __init__(self, path: Path, options: Reading) -> None:
        options.refuse("a text file", "sheet")
        self.path, self.encoding = path, options.encoding
        with self._open() as file:
            head = list(islice(file, HEAD_LINES + (options.header_line or 0)))
        head = [head[0].removeprefix("\ufeff"), *head[1:]] if head else [""]
        if "\0" in head[0]:
            raise self._not_text()
        self.separator = options.separator or find_separator(head, options)
        self.layout = find_layout(split(head, self.separator), self.separator, options)
        # R quotes every name and label, so there a bare NA is a missing value.
        self.quotes_labels = any(f'"{self.layout.names[-1]}"' in line for line in head)

    def _not_text(self) -> ValueError:
        return ValueError(
            foreign(self.path)
            or f"The file is not {self.encoding} text. Name its encoding: Excel on Windows often "
            f"needs {hint('encoding', 'cp1252')}, and its 'Unicode text' is utf-16."
        )

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self.encoding) as file:
                yield file
        except UnicodeError:
            raise self._not_text() from None

    def blocks(self) -> Iterator[CellBlock]:
        with self._open() as file:
            line = 1 + sum(1 for _ in islice(file, self.layout.first_line - 1))
            while text := file.read(BLOCK_SIZE) + file.readline():
                text = text.replace("\ufeff", "")  # joined files each bring a byte-order mark
                self.quotes_labels = self.quotes_labels and '"' in text and '"NA"' not in text
                count = text.count("\n") + (not text.endswith("\n"))
                block = self._regular_block(text, line, count)
                if block is None:
                    rows, count = self._rows(chain(io.StringIO(text), file), line, count)
                    block = _block_of(rows, self.layout)
                line += count
                yield block

    def _regular_block(self, text: str, line: int, count: int) -> CellBlock | None:
        """Let Arrow split the text, many times faster, if it is one full row to a line."""
        separator, width = self.separator, len(self.layout.names)
        if separator == " " or not separator.isascii():
            return None
        if '"' in text and (text.count('"') % 2 or ' "' in text):
            return None
        data = text.encode()
        names = [str(i) for i in range(max(width, self.layout.row_length))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        cells = [column.combine_chunks() for column in table.columns]
        if len(table) != count or any(c.unique().to_pylist() != [""] for c in cells[width:]):
            return None
        return CellBlock(cells[:width], np.arange(line, line + count), np.full(count, width))

    def _rows(self, lines: Iterator[str], first: int, count: int) -> tuple[list[Row], int]:
        """Split `count` lines, and any more that the last row needs. Also say how many it took."""
        pending: list[str] = []

        def feed() -> Iterator[str]:
            for line in lines:
                pending.append(prepare(line, self.separator))
                yield pending[-1]

        reader = csv.reader(feed(), delimiter=self.separator, skipinitialspace=True)
        rows: list[Row] = []
        while reader.line_num < count:
            line = first + reader.line_num
            try:
                rows.append((line, next(reader)))
                if len(pending) > 1:  # A stray quote must not swallow the rows below it.
                    next(csv.reader(pending, reader.dialect, strict=True))
            except csv.Error:
                raise ValueError(
                    f"Line {line} has a quote that is never closed, or a cell of more than "
                    f"{csv.field_size_limit():,} characters. Correct that line."
                ) from None
            pending.clear()
        return rows, reader.line_num


class Sheet:
    """One sheet of a workbook, which is read whole."""

    separator, quotes_labels = "", False

    def __init__(self, path: Path, options: Reading) -> None:
        from bayeslin._io.workbooks import read_sheet

        rows, others = read_sheet(path, options)
        self.rows = list(enumerate(rows, start=1))
        head = self.rows[: HEAD_LINES + (options.header_line or 0)]
        self.layout = find_layout(head, None, options)
        names = {name.casefold() for name in self.layout.names if name}
        for other, top in others.items():
            shared = (names & {as_name(str(cell)).casefold() for cell in row} for row in top)
            if max(map(len, shared)) >= min(2, len(names)):
                raise ValueError(
                    f"Sheet {other!r} has columns of the same names as the first table. Choose "
                    f"one with {hint('sheet', other)}, or stack them in one sheet."
                )
        self.note = "".join(
            f"Read only the first sheet with a table. For another, use {hint('sheet', other)}."
            for other in list(others)[:1]
        )

    def blocks(self) -> Iterator[CellBlock]:
        yield _block_of(self.rows[self.layout.first_line - 1 :], self.layout)
