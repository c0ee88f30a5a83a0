"""The extremes of the response, from which `fit` warns of 0/1 data, counts and missing codes."""

from dataclasses import dataclass

import numpy as np

_FIRST_VALUES = 64


@dataclass(frozen=True)
class Extremes:
    """The least and the greatest value. The default is of no rows."""

    low: float = np.inf
    high: float = -np.inf
    at_low: float = 0  # how often each occurs, if all values are whole
    at_high: float = 0
    whole: bool = True


def extremes_of(y: np.ndarray, counts: np.ndarray | None) -> Extremes:
    if not len(y):
        return Extremes()
    low, high = float(y.min()), float(y.max())
    # For measurements, the first few values decide it.
    if any((np.rint(part) != part).any() for part in (y[:_FIRST_VALUES], y)):
        return Extremes(low, high, whole=False)
    at_low, at_high = (
        float(np.count_nonzero(y == v) if counts is None else counts[y == v].sum())
        for v in (low, high)
    )
    return Extremes(low, high, at_low, at_high)


def merge_extremes(a: Extremes | None, b: Extremes | None) -> Extremes | None:
    if a is None or b is None:
        return None
    low, high = min(a.low, b.low), max(a.high, b.high)
    at_low = a.at_low * (a.low == low) + b.at_low * (b.low == low)
    at_high = a.at_high * (a.high == high) + b.at_high * (b.high == high)
    return Extremes(low, high, at_low, at_high, a.whole and b.whole)
