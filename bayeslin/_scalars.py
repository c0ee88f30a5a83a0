"""Checks of single-number arguments."""

import math
from numbers import Real


def check_number(name: str, value: object, *, zero: bool = False) -> float:
    """Return ``value`` as a finite float above 0, or from 0 up if ``zero``."""
    number = _real(name, value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        bound = "0 or more" if zero else "above 0"
        raise ValueError(f"`{name}` must be a finite number, {bound}; found {value}.")
    return number


def check_count(name: str, value: object, *, least: int = 1) -> int:
    """Return ``value`` as an int of at least ``least``."""
    number = _real(name, value)
    if not number.is_integer() or number < least:
        raise ValueError(f"`{name}` must be a whole number, {least} or more; found {value}.")
    return int(number)


def check_prob(prob: object) -> float:
    """Return the probability of an interval."""
    number = _real("prob", prob)
    if not 0 < number < 1:
        raise ValueError(f"`prob` must be between 0 and 1, such as 0.95; found {prob}.")
    return number


def _real(name: str, value: object) -> float:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"`{name}` must be one number; found {type(value).__name__}.")
    return float(value)
