"""`read_table`: a DataFrame from delimited text, a workbook or Parquet."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal

import pandas as pd

from bayeslin._io.formats import find_files
from bayeslin._io.options import Reading
from bayeslin._io.reader import Reader
from bayeslin._io.rules import with_rules
from bayeslin._io.tables import stacked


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
    first_year: int | None = None,
    missing_marks: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, space-separated, workbook or Parquet file into a DataFrame.

    Titles, notes and rows of units are skipped with a warning. What can be read in two ways,
    and a typo among numbers or dates, is a ValueError that gives the line and the way out.
    A fit to the table reads later files as this one was read.

    Args:
        path: A file, a pattern such as ``runs/*.csv`` or a folder of Parquet files. Text may be
            compressed (``.gz``, ``.bz2``, ``.zst``).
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
        first_year: Two-digit years fall in the hundred years from this one.
        missing_marks: More cell texts that mean a missing value, such as ``"-999"``.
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
    options = Reading(
        encoding=encoding,
        sheet=sheet,
        separator=separator,
        header_line=header_line,
        skip_lines=tuple(skip_lines),
        totals=totals,
        decimal=decimal,
        date_order=date_order,
        first_year=first_year,
        missing_marks=_strings(missing_marks),
        labels=_strings(labels),
    )
    reader = Reader(paths := find_files(path), options, {})
    wanted = None if columns is None else _strings(columns)
    table = stacked(chunk for path in paths for chunk in reader.chunks(path, wanted))
    if wanted is None and (index := reader.header(paths[0])[1]):
        table = table.set_index(list(index))
    elif len(paths) > 1:
        table = table.reset_index(drop=True)
    return with_rules(table, reader.rules)


def _strings(values: Iterable[object]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))
