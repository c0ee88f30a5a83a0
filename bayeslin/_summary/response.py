"""A tally of a response that holds whole numbers, which a Gaussian model may suit badly."""

from dataclasses import dataclass

import numpy as np

_GLANCE = 64


@dataclass(frozen=True)
class Ends:
    """The least and the greatest value, and how often each occurs. The default is of no rows."""

    low: float = np.inf
    high: float = -np.inf
    at_low: float = 0
    at_high: float = 0


def ends_of(y: np.ndarray, counts: np.ndarray | None) -> Ends | None:
    """Return None unless every value is whole; for measurements, the first few settle that."""
    if not len(y):
        return Ends()
    if any((np.rint(part) != part).any() for part in (y[:_GLANCE], y)):
        return None
    ends = float(y.min()), float(y.max())
    times = [np.count_nonzero(y == v) if counts is None else counts[y == v].sum() for v in ends]
    return Ends(*ends, *map(float, times))


def both(a: Ends | None, b: Ends | None) -> Ends | None:
    if a is None or b is None:
        return None
    low, high = min(a.low, b.low), max(a.high, b.high)
    at_low = a.at_low * (a.low == low) + b.at_low * (b.low == low)
    return Ends(low, high, at_low, a.at_high * (a.high == high) + b.at_high * (b.high == high))
