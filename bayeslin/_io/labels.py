"""Notice one category that was typed in two ways."""

import unicodedata

import numpy as np
import pandas as pd

from bayeslin._io.options import hint, quote

_MOST = 2000  # a column with more labels holds names or free text


def folded(label: str) -> str:
    """Return the label without its case, spacing, character width or final full stop."""
    plain = unicodedata.normalize("NFKC", label).casefold().replace(" ", "")
    return "".join(filter(str.isprintable, plain)).rstrip(".")


class SeenLabels:
    """The distinct labels of a column, each with the line on which it first stands."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._lines: dict[str, int] = {}

    def add(self, labels: pd.Series, lines: np.ndarray) -> None:
        if len(self._lines) <= _MOST:
            distinct = labels.set_axis(lines).dropna().drop_duplicates()
            for label, line in zip(distinct.iloc[: _MOST + 1], distinct.index, strict=False):
                self._lines.setdefault(label, line)

    def note(self) -> str:
        """Describe the first two labels that look like one, if there are any."""
        by_form: dict[str, str] = {}
        for label, line in self._lines.items() if len(self._lines) <= _MOST else ():
            if (first := by_form.setdefault(folded(label), label)) != label:
                return (
                    f"{quote(first)} (line {self._lines[first]}) and {quote(label)} (line {line}) "
                    f"in column {self._column!r} were read as two categories. If they are one, "
                    f"spell them alike; if not, say so with {hint('labels', [self._column])}."
                )
        return ""
