"""Results on stdout, as a table, CSV or JSON."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin.cli._messages import printable

_PART_ROWS = 50_000  # printed at a time
_FIXED = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f", "z_mean": ".2f", "z_sd": ".2f"}
_SPREADS = ("sd", "mean_sd", "exact_sd", "collapsed_sd", "diff_se")
_DIGITS = 4


def print_named_rows(
    table: pd.DataFrame, form: str, label: str, key: str, title: str, **facts: Any
) -> None:
    """Print a row per name. JSON has the ``facts``, and the rows by name under ``key``."""
    if form == "json":
        rows = dict(zip(map(str, table.index), _records(table), strict=True))
        if len(rows) < len(table):
            twice = table.index[table.index.duplicated()][0]
            raise ValueError(f"Two rows are named {twice!r}. Rename the column, or print CSV.")
        click.echo(json.dumps({**facts, key: rows}, indent=2, allow_nan=False))
    elif form == "csv":
        _print_csv(table.rename_axis(label).reset_index())
    else:
        if title:
            click.echo("\n".join(map(printable, title.split("\n"))) + "\n")
        _print_table(rounded(table).rename_axis(label).reset_index(), left=1)


def print_predictions(
    inputs: pd.DataFrame, predictions: pd.DataFrame, form: str, exact: Iterable[str] = ()
) -> None:
    """Print each row's inputs and then its predictions, whose ``exact`` columns are not rounded."""
    taken = {*inputs.columns, *predictions.columns}
    for name in inputs.columns.intersection(predictions.columns):
        free = f"input_{name}"
        while free in taken:
            free = f"input_{free}"
        inputs = inputs.rename(columns={name: free})
    if form == "table":
        inputs = inputs.astype(object).where(inputs.notna(), "").map(_text)
        predictions = rounded(predictions).assign(**{k: predictions[k].map(_text) for k in exact})
    table = pd.concat([part.reset_index(drop=True) for part in (inputs, predictions)], axis=1)
    if form == "json":
        click.echo("[", nl=False)
        for number, part in enumerate(_parts(table)):
            lines = ",\n".join(map(json.dumps, _records(part)))
            click.echo("," * bool(number) + "\n" + lines, nl=False)
        click.echo("\n]")
    elif form == "csv":
        _print_csv(table)
    else:
        _print_table(table, left=0)


def _text(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _cells(column: pd.Series) -> list[Any]:
    """Return Python numbers, truth values and text, with None where missing."""
    cells = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.kind in "biuf":
        return cells
    return [c if c is None or isinstance(c, int | float) else _text(c) for c in cells]


def _records(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for row in zip(*(_cells(column) for _, column in table.items()), strict=True):
        # JSON has no token for infinity.
        cells = (None if isinstance(c, float) and math.isinf(c) else c for c in row)
        yield dict(zip(table.columns, cells, strict=True))


def _csv_text(text: str) -> str:
    """Quote text if it needs it, and keep a spreadsheet from taking it for a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    # Some spreadsheets split at semicolons or tabs.
    return '"{}"'.format(text.replace('"', '""')) if re.search('[",;\t\r\n]', text) else text


def _csv_cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":  # Arrow spells numbers exactly, and far faster than Python.
        return pa.array(column, from_pandas=True).cast(pa.string())
    codes, distinct = pd.factorize(column)
    cells = pa.array([_csv_text(_text(value)) for value in distinct], pa.string())
    return cells.take(pa.array(codes, mask=codes < 0))


def _print_csv(table: pd.DataFrame) -> None:
    print(",".join(map(_csv_text, table.columns)))
    for part in _parts(table):
        columns = [_csv_cells(column).fill_null("") for _, column in part.items()]
        print("\n".join(pc.binary_join_element_wise(*columns, ",").to_pylist()), flush=True)


def _parts(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[at : at + _PART_ROWS] for at in range(0, len(table), _PART_ROWS))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)


def _print_table(table: pd.DataFrame, left: int) -> None:
    """Align the first ``left`` columns of text to the left, and the rest to the right."""
    columns = []
    for at, (name, column) in enumerate(table.items()):
        cells = [printable(str(cell)) for cell in (name, *column)]
        width = max(map(_width, cells))
        padded = ((cell, " " * (width - _width(cell))) for cell in cells)
        columns.append([cell + pad if at < left else pad + cell for cell, pad in padded])
    click.echo("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return text with four significant digits, and more where a small sd needs them."""
    spread = next((table[name] for name in _SPREADS if name in table), np.zeros(len(table)))
    columns = {
        name: [_figure(*pair, _FIXED.get(str(name))) for pair in zip(column, spread, strict=True)]
        for name, column in table.items()
    }
    text = pd.DataFrame(columns, index=table.index, dtype=object)
    if {"mean", "sd", "lower", "upper"} <= set(table):  # a mode may have no spread
        bare = (table["mean"].notna() & table["lower"].isna()).to_numpy()
        text.loc[bare, ["sd", "lower", "upper"]] = ""
    return text


def _figure(value: Any, spread: float, form: str | None) -> str:
    if not isinstance(value, float) or not math.isfinite(value):
        return str(value)
    if form or not value:
        return format(value, form or ".0f")
    size, digits = math.floor(math.log10(abs(value))), _DIGITS
    if 0 < spread < math.inf:
        digits = min(12, max(digits, size - math.floor(math.log10(spread)) + 2))
    if -5 < size < 9:
        return f"{value:.{max(0, digits - 1 - size)}f}"
    return f"{value:.{digits - 1}e}"
