"""Detect one level that is spelt in two ways, and two levels that parse as one number."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.options import hint, quote

_MOST = 2000  # a column with more labels holds names or free text


def folded(label: str) -> str:
    """Return the label without its case, spacing, character width or final full stop."""
    bare = unicodedata.normalize("NFKC", label).casefold().replace(" ", "")
    return "".join(filter(str.isprintable, bare)).rstrip(".")


class SeenLabels:
    """The distinct labels of a column, each with the line on which it first stands."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._lines: dict[str, str] = {}

    def add(self, labels: pd.Series, lines: np.ndarray, path: Path) -> None:
        if len(self._lines) <= _MOST:
            distinct = labels.set_axis(lines).dropna().drop_duplicates()
            for label, line in zip(distinct.iloc[: _MOST + 1], distinct.index, strict=False):
                self._lines.setdefault(label, f"line {line} of {path.name}")

    def note(self) -> str:
        """Describe the first two labels that look like one, if there are any."""
        by_form: dict[str, str] = {}
        for label, line in self._lines.items() if len(self._lines) <= _MOST else ():
            if (first := by_form.setdefault(folded(label), label)) != label:
                return (
                    f"{quote(first)} ({self._lines[first]}) and {quote(label)} ({line}) "
                    f"in column {self._column!r} were read as two categories. If they are one, "
                    f"spell them alike; if not, say so with {hint('labels', [self._column])}."
                )
        return ""


def check_spellings(
    name: str, cells: Any, values: pd.Series, lines: np.ndarray, seen: dict[Any, str]
) -> None:
    """Refuse labels such as 1.1 and 1.10, or 7 and 007, that are one number. ``seen`` grows."""
    distinct = cells.to_pandas()[values.notna()].drop_duplicates()
    for at, cell, value in zip(distinct.index, distinct, values[distinct.index], strict=True):
        cell = re.sub(r"\.0*$", "", cell.strip().replace(",", "."))
        if (first := seen.setdefault(value, cell)) != cell:
            raise ValueError(
                f"{quote(first)} and {quote(cell)} (line {lines[at]}) in column {name!r} are one "
                f"number, but may be two levels. If they are two, use {hint('labels', [name])}; "
                "if not, spell them alike."
            )
