"""Read tables from files, as people save them."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bayeslin._io import spelling
from bayeslin._io.blocks import CellBlock, Sheet, TextFile
from bayeslin._io.columns import (
    AmbiguousError,
    Marks,
    Rule,
    choose_rule,
    decimal_of,
    read_column,
    settle,
    tidy,
)
from bayeslin._io.formats import WORKBOOKS, is_parquet
from bayeslin._io.labels import SeenLabels
from bayeslin._io.layout import Row, describe
from bayeslin._io.options import Reading, find_columns
from bayeslin._io.rows import data_rows
from bayeslin._io.tables import as_series, stacked
from bayeslin._warnings import warn

_CHUNK_CELLS = 1 << 21  # of a Parquet file


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    separator: str | None = None,
    header_line: int | None = None,
    skip_lines: Sequence[int] = (),
    totals: Literal["drop", "keep"] | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    missing_marks: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, space-separated, workbook or Parquet file into a DataFrame.

    Titles, notes and rows of units are skipped with a warning. What can be read in two ways,
    and a typo among numbers or dates, is a ValueError that gives the line and the way out.

    Args:
        path: The file. Text may be compressed (``.gz``, ``.bz2``, ``.zst``).
        columns: Read only these, in this order. Faults in other columns then do not matter.
        encoding: Of a text file. A byte-order mark is allowed.
        sheet: A workbook's sheet, by name or counted from 1. Default: the first visible
            one with a table.
        separator: One character; ``" "`` means any white space.
        header_line: The line of the column names, counted from 1. With 0 there is none, and the
            columns are called ``column_1``, ``column_2``, ...
        skip_lines: Lines to leave out, counted from 1.
        totals: What to do with rows that look like totals.
        decimal: The decimal mark. The other of the two then sets off thousands.
        date_order: How to read a date such as 03/04/2020.
        missing_marks: More cell texts that mean a gap, such as ``"-999"``.
        labels: Columns to keep as text, just as written.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "doses.csv")
        ...     _ = path.write_text("dose;effect\\n0,5;1.200,5\\n1,5;n/a\\n")
        ...     read_table(path)
           dose  effect
        0   0.5  1200.5
        1   1.5     NaN
    """
    chunks = read_chunks(
        path,
        columns=columns,
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header_line=header_line,
        skip_lines=tuple(skip_lines),
        totals=totals,
        decimal=decimal,
        date_order=date_order,
        missing_marks=_strings(missing_marks),
        labels=_strings(labels),
    )
    return stacked(chunks)


def read_chunks(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    by_line: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Iterator[pd.DataFrame]:
    """Yield `read_table`'s rows a few megabytes at a time; there is at least one chunk.

    To fit a model, get the names from `read_header` and pass the used ones as `columns`: that is
    faster, and a typo or an ambiguity in another column does not stop the fit. A column has one
    kind in all chunks, but whole numbers are int64 only in chunks where they have no gap. The index
    runs on from chunk to chunk; `by_line` makes it the file's line numbers (Parquet's rows from 1).
    `quiet` gives no warnings, for a pass after the first.
    """
    settings = Reading(**options)
    wanted = None if columns is None else _strings(columns)
    with _reading(path) as file:
        if is_parquet(file):
            for frame in _parquet_chunks(file, wanted):
                yield frame.set_axis(frame.index + 1) if by_line else frame
        else:
            notes = yield from _cell_chunks(_open(file, settings, quiet), wanted, settings, by_line)
            for note in () if quiet else notes:
                warn(f"{file.name}: {note}")


def read_header(path: str | os.PathLike[str], **options: Any) -> tuple[str, ...]:
    """Return the names of `read_table`'s columns, from only the top of a text or Parquet file."""
    settings = Reading(**options)
    with _reading(path) as file:
        if is_parquet(file):
            return _parquet_names(file)
        return tuple(filter(None, _names(_open(file, settings))))


def _strings(values: Iterable[object]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))


@contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Check that there is a file, and put its name before any complaint about it."""
    file = Path(path).expanduser()
    if not file.exists():
        raise FileNotFoundError(f"There is no file {str(file)!r}.")
    if not file.is_file():
        raise ValueError(f"{file} is a folder or a pipe. Give the path of a file.")
    try:
        yield file
    except PermissionError:
        raise
    except (ValueError, OSError, pa.ArrowException) as error:  # Arrow's word for bad gzip: OSError
        raise ValueError(f"{file}: {error}") from None


def _open(path: Path, options: Reading, quiet: bool = False) -> TextFile | Sheet:
    source = (Sheet if path.suffix.lower() in WORKBOOKS else TextFile)(path, options)
    if source.note and not quiet:
        warn(source.note)
    return source


def _names(source: TextFile | Sheet) -> list[str]:
    """An unnamed first column holds row names, and stays unnamed."""
    names = source.layout.names
    return [name or (f"column_{i + 1}" if i else "") for i, name in enumerate(names)]


def _cell_chunks(
    source: TextFile | Sheet, wanted: tuple[str, ...] | None, options: Reading, by_line: bool
) -> Generator[pd.DataFrame, None, list[str]]:
    """Yield the rows, then return what the user should know of how they were read."""
    names = _names(source)
    find_columns(names, options.labels)
    positions = find_columns(names, filter(None, names) if wanted is None else wanted)
    skipped = list(source.layout.skipped)
    blocks = data_rows(source.blocks(), source.layout, options, skipped)
    first = next(blocks, None)
    if first is None or not len(first.lines):
        raise ValueError("There are column names, but no rows below them.")

    def onward(block: CellBlock, number: int) -> Iterator[CellBlock]:
        again = data_rows(source.blocks(), source.layout, options, [])
        return chain([block], islice(again, number + 1, None))

    @cache
    def usual() -> tuple[str, ...]:
        mark = decimal_of(tidy(cells, options) for cells in first.cells[:50])
        return (mark,) if mark else source.decimals

    rules = _choose_rules(onward(first, 0), positions, options)
    labels = {
        n: SeenLabels(n) for n, r in rules.items() if r.kind == "label" and n not in options.labels
    }
    notes: dict[str, str] = {}
    start = 0
    for number, block in enumerate(chain([first], blocks)):
        for name, i in positions.items():
            if (rule := rules[name]).leaves_open(block.cells[i]):
                rules[name] = _settled(name, i, onward(block, number), rule, options, usual)
            unsaid = rule.note and name not in notes
            if unsaid and spelling.matches(tidy(block.cells[i], options), rule.cue).any():
                notes[name] = rule.note
        frame = pd.DataFrame(
            {
                name: read_column(name, block.cells[i], block.lines, rules[name], options)
                for name, i in positions.items()
            },
            index=pd.RangeIndex(len(block.lines)),
        )
        if by_line:
            frame.index = pd.Index(block.lines)
        else:
            frame.index = frame.index + start if names[0] else _row_names(block.cells[0])
        start += len(frame)
        for name, seen in labels.items():
            seen.add(frame[name], block.lines)
        yield frame
    said = [_skipped_note(skipped), *notes.values(), *(seen.note() for seen in labels.values())]
    return list(filter(None, said))


def _row_names(cells: pa.Array) -> pd.Index:
    try:
        return pd.Index(cells.cast(pa.int64()).to_pandas())
    except pa.ArrowInvalid:
        return pd.Index(cells.to_pandas())


def _choose_rules(
    blocks: Iterable[CellBlock], positions: dict[str, int], options: Reading
) -> dict[str, Rule]:
    """Take each column's kind from the first block in which it is not all gaps."""
    rules: dict[str, Rule | None] = dict.fromkeys(positions)
    for block in blocks:
        for name, i in positions.items():
            rules[name] = rules[name] or choose_rule(name, tidy(block.cells[i], options), options)
        if all(rules.values()):
            break
    return {name: rule or Rule("number") for name, rule in rules.items()}


def _settled(
    name: str, at: int, blocks: Iterable[CellBlock], rule: Rule, options: Reading, usual: Marks
) -> Rule:
    """Settle a style on the first of the blocks; if that is ambiguous, on any later one."""
    doubts: list[AmbiguousError] = []
    for block in blocks:
        try:
            rule = settle(name, tidy(block.cells[at], options), block.lines, rule, usual)
        except AmbiguousError as doubt:
            doubts = doubts or [doubt]
        if rule.style or not doubts:
            return rule
    raise doubts[0]


def _skipped_note(skipped: list[Row]) -> str:
    shown = [f"line {line} ({describe(cells)})" for line, cells in sorted(skipped)[:5]]
    more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
    return f"skipped as not data: {', '.join(shown)}{more}." if skipped else ""


def _parquet_names(path: Path) -> tuple[str, ...]:
    with pq.ParquetFile(path) as file:
        return tuple(n for n in file.schema_arrow.names if not n.startswith("__index_level_"))


def _parquet_chunks(path: Path, wanted: tuple[str, ...] | None) -> Iterator[pd.DataFrame]:
    known = _parquet_names(path)
    names = list(find_columns(known, known if wanted is None else wanted))
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        batches = file.iter_batches(max(1000, _CHUNK_CELLS // max(1, len(names))), columns=names)
        start, declared = 0, file.schema_arrow.pandas_metadata is not None
        for batch in batches if file.metadata.num_rows else [file.read(names)]:
            frame = pd.DataFrame({n: as_series(batch[n], declared) for n in names}, copy=False)
            frame.index = pd.RangeIndex(start, start := start + len(batch))
            yield frame
