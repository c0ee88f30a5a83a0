"""Complete-case analysis: drop the rows that have a missing value, and count them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayeslin._warnings import warn

_NAMED = 10  # columns in a message


@dataclass(frozen=True)
class MissingCounts:
    rows: int = 0  # read, whether used or not
    dropped: int = 0
    by_column: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "MissingCounts") -> "MissingCounts":
        by_column = self.by_column + other.by_column
        return MissingCounts(self.rows + other.rows, self.dropped + other.dropped, by_column)

    def warn(self) -> None:
        if self.dropped:
            warn(
                f"Dropped {self.dropped} of {self.rows} rows for a missing value in "
                f'{self._columns()}. Pass missing="raise" to make this an error.'
            )

    def nothing_usable(self) -> ValueError:
        """Return the error for a source that left nothing to work with."""
        if not self.rows:
            return ValueError("The data have no rows.")
        reasons = [f"a missing value in {self._columns()}"] if self.dropped else []
        if self.dropped < self.rows:
            reasons.append("a weight or count of zero")
        return ValueError(
            f"There are no usable rows: each of the {self.rows} has {' or '.join(reasons)}. "
            "Fill in the values, or leave those columns out."
        )

    def _columns(self) -> str:
        named = [f"`{name}` ({count})" for name, count in self.by_column.most_common(_NAMED)]
        more = len(self.by_column) - _NAMED
        return ", ".join(named) + (f" and {more} more columns" if more > 0 else "")


def complete_cases(
    missing_rows: Mapping[str, np.ndarray], wanted: np.ndarray, index: pd.Index, missing: str
) -> tuple[np.ndarray, MissingCounts]:
    """Return which ``wanted`` rows are complete, given each column's missing row numbers."""
    keep, by_column = wanted.copy(), Counter[str]()
    for name, rows in missing_rows.items():
        if not len(rows := rows[wanted[rows]]):
            continue
        if missing == "raise":
            raise ValueError(
                f"`{name}` has a missing value, first in row {index[rows[0]]}. "
                'Fill it in, or pass missing="drop" to leave such rows out.'
            )
        keep[rows], by_column[name] = False, len(rows)
    dropped = int(np.count_nonzero(wanted) - np.count_nonzero(keep))
    return keep, MissingCounts(len(keep), dropped, by_column)
