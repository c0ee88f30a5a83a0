"""Round a table of results for reading."""

import math
from typing import Any

import numpy as np
import pandas as pd

_FIXED = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f", "z_mean": ".2f", "z_sd": ".2f"}
_SPREADS = ("sd", "mean_sd", "exact_sd", "diff_se")
_DIGITS = 4


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return text with four significant digits, and more where a small sd needs them."""
    spread = next((table[name] for name in _SPREADS if name in table), np.zeros(len(table)))
    columns = {
        name: [_cell(*pair, _FIXED.get(str(name))) for pair in zip(column, spread, strict=True)]
        for name, column in table.items()
    }
    return pd.DataFrame(columns, index=table.index, dtype=object)


def _cell(value: Any, spread: float, form: str | None) -> str:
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
