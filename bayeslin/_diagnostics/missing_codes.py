"""Detect missing-value codes, such as -9999, that were read as measurements."""

import re
from collections.abc import Iterator

import numpy as np

from bayeslin._engines.fitted import Fitted
from bayeslin._sufficient import Rows


def far_codes(fitted: Fitted) -> Iterator[str]:
    """Find all-nines codes from each column's range, mean and variance, without its rows."""
    design, factor = fitted.dataset.design, fitted.dataset.factor
    ranges = {
        name: (each.low, each.high, each.typical)
        for name, each in design.variables.items()
        if each.kind == "number" and not each.levels
    }
    if factor.ends is not None:
        ranges[design.response] = factor.ends.low, factor.ends.high, factor.means[-1]
    for name, (low, high, mean) in ranges.items():
        for code, end in ((low, high), (high, low)):
            if -9 < code <= 9 or code == end or not _all_nines(code):
                continue
            # A predictor inside a transform has no variance here, and is found if the code is rare.
            centre, variance = float(mean), 0.0
            names = design.names[: design.width]
            if name == design.response or name in names:
                k = names.index(name) if name in names else len(factor.shift) - 1
                centre = factor.means[k]
                variance = np.sum((factor.r[1:, k + 1] / factor.r[0, 0]) ** 2)
            # The mean with each row weighted by its distance from the code: that of the others.
            others = centre + variance / (centre - code or np.inf)
            if abs(others - end) < _spread_allowed(code, end, others) * abs(others - code):
                yield _finding(name, code, "")


def _spread_allowed(code: float, end: float, others: float) -> float:
    """Return how far the other values may reach from their mean, over its distance from the code.

    Uniform values reach 0.5. Prices, and skewed values that start near 0, can end in nines.
    """
    if code <= -99:
        return 0.4
    return 0.25 if code >= 999 and code != 999.99 and end > 0.3 * others else 0.07


def codes_in_rows(fitted: Fitted, rows: Rows) -> Iterator[str]:
    """Find any value that repeats far from the rest. Many copies mask each other as outliers."""
    design = fitted.dataset.design
    columns = {design.response: rows.y}
    for name, variable in design.variables.items():
        if variable.kind == "number" and name in design.names[: design.width]:
            columns[name] = rows.x[:, design.names.index(name)]
    for name, column in columns.items():
        for value in (column.min(), column.max()):
            times = rows.counts[column == value].sum()
            alone = abs(value) > 900 and _all_nines(value)
            if (times > 2 or alone) and _is_code(value, np.unique(column), column is rows.y):
                yield _finding(name, value, f" in {times:.0f} row{'s' * int(times > 1)}")


def _all_nines(value: float) -> bool:
    digits = f"{value:.0f}" if value == round(value) else str(np.float32(value))
    return bool(re.fullmatch(r"-?9+(\.9+)?", digits))


def _is_code(value: float, distinct: np.ndarray, is_response: bool) -> bool:
    others = distinct[1:] if value == distinct[0] else distinct[-2::-1]  # the nearest first
    if len(others) < 3:
        return False
    distance, many = abs(others[0] - value), len(others) >= 10
    nines = bool(re.fullmatch(r"-?9(9+|9*[78])(\.9+)?", f"{value:.12g}"))
    negative = value < 0 and value == round(value)
    if distance > np.ptp(others):  # a predictor can be so by design, as doses are
        return nines or negative or (is_response and many and value != 0)
    separated = many and distance > abs(others[max(len(others) // 10, 5)] - others[0])
    return separated and (nines or (negative and others[0] >= 0))


def _finding(name: str, code: float, where: str) -> str:
    text = f"{code:.0f}" if code == round(code) else f"{code:.7g}"
    return (
        f"`{name}` is exactly {text}{where}, far from its other values. If that stands for a "
        "missing value, set it to NaN, or give its text to `read_table` in `missing_marks`."
    )
