"""Penalised splines, and the choice among them that `s(...)` makes."""

from typing import Any

from bayeslin._terms.smooths.base import Smooth
from bayeslin._terms.smooths.curve import Curve
from bayeslin._terms.smooths.cycle import Cycle
from bayeslin._terms.smooths.surface import Surface

__all__ = ["USAGE", "Curve", "Smooth", "smooth_of"]

USAGE = "A smooth is s(x, k=20), s(x, period=12) or s(a, b, k=10), and each may have by=column"


def smooth_of(inputs: int, k: Any = None, *, period: Any = None) -> Smooth:
    """Return the smooth of so many columns."""
    size = {} if k is None else {"k": k}
    if inputs > 2:
        raise ValueError("A smooth takes one column or two. Add up smooths of fewer.")
    if period is None:
        return Curve(**size) if inputs == 1 else Surface(**size)
    if inputs == 2:
        raise ValueError("Only a curve can have a `period`. Write s(a, period=...) + s(b).")
    return Cycle(period, **size)
