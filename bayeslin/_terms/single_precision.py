"""Fractions that have been through single precision, where 0.1 is 0.10000000149..."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

_FRACTION = re.compile(r"(?<![^:])-?\d{1,8}(?:\.\d+|(?:\.\d+)?e-\d+)(?![^:])")  # alone, or in a:b
_LONG = 10  # characters; a shorter number is likelier to have been typed than rounded


def shortened(label: str) -> str:
    """Return the label with each fraction as it was before it was rounded to single precision."""

    def typed(value: float) -> float:
        short = float(f"{value:.7g}")
        return short if single(short) == value else value

    return _changed(label, typed)


def spelt_as(levels: Sequence[str], labels: Collection[str]) -> list[str]:
    """Replace each label that is a level in another precision by that level."""
    if (known := set(levels)).issuperset(labels):
        return list(labels)
    equivalents = {form: level for level in levels for form in (_widened(level), shortened(level))}

    def level_of(label: str) -> str:
        wide = _widened(label)
        return equivalents.get(shortened(label), wide if wide in known else label)

    return [label if label in known else level_of(label) for label in labels]


def as_typed(x: np.ndarray) -> np.ndarray:
    """Return single-precision values as the decimals of 7 digits that round to them, if any do."""
    scale = 10.0 ** np.clip(6 - np.floor(np.log10(np.abs(x) + (x == 0))), 0, 22)
    short = np.round(x * scale) / scale
    return np.where(short.astype(np.float32) == x, short, x)


def single(value: float) -> float:
    """Return the fraction in single precision, unless that looks like a number typed as such."""
    rounded = float(np.float32(value))
    return rounded if rounded % 1 > 0 and len(repr(rounded)) > _LONG else value


def _widened(label: str) -> str:
    return _changed(label, single)


def _changed(label: str, change: Callable[[float], float]) -> str:
    def fraction(match: re.Match[str]) -> str:
        value = float(match[0])
        return repr(change(value)) if repr(value) == match[0] else match[0]  # "1.10" is text

    return _FRACTION.sub(fraction, label) if "." in label or "e-" in label else label
