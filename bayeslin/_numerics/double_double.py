"""Double-double arithmetic (Dekker's): arrays of about 32 digits, each a sum of two floats.

Unlike ``np.longdouble`` it is the same on every platform. Beyond about 1e300 it gives NaN.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

_SPLITTER = 2.0**27 + 1  # splits a 53-bit significand in half


@dataclass(frozen=True, eq=False)
class Doubled:
    """``high + low``, of one shape, where ``high`` is the nearest float or next to it."""

    high: np.ndarray
    low: np.ndarray

    @classmethod
    def of(cls, values: Any) -> "Doubled":
        if isinstance(values, Doubled):
            return values
        values = np.asarray(values, float)
        return cls(values, np.zeros_like(values))

    def __getitem__(self, at: Any) -> "Doubled":
        return Doubled(self.high[at], self.low[at])

    def __neg__(self) -> "Doubled":
        return Doubled(-self.high, -self.low)

    def __add__(self, other: Any) -> "Doubled":
        other = Doubled.of(other)
        total, error = _two_sum(self.high, other.high)
        return Doubled(*_two_sum(total, error + (self.low + other.low)))

    def __sub__(self, other: Any) -> "Doubled":
        return self + -Doubled.of(other)

    def __mul__(self, other: Any) -> "Doubled":
        product, error = _product(self, Doubled.of(other))
        high = product + error
        return Doubled(high, error - (high - product))

    def __truediv__(self, other: Any) -> "Doubled":
        other = Doubled.of(other)
        first = self.high / other.high
        return Doubled(*_two_sum(first, (self - other * first).high / other.high))

    def __pow__(self, power: int) -> "Doubled":
        if power <= 0:
            one = Doubled.of(np.ones_like(self.high))
            return one / self**-power if power else one
        if power == 1:
            return self
        half = self ** (power // 2)
        return half * half * self if power % 2 else half * half

    def transposed(self) -> "Doubled":
        return Doubled(self.high.T, self.low.T)

    def dot(self, vector: "Doubled") -> "Doubled":
        """Return ``self @ vector`` for a matrix, to 32 digits of the terms that are summed."""
        terms, errors = _product(self, vector)
        low = errors.sum(axis=1)
        while (width := terms.shape[1]) > 1:
            half = width // 2
            sums, errors = _two_sum(terms[:, :half], terms[:, width - half :])
            low += errors.sum(axis=1)
            terms[:, :half] = sums
            terms = terms[:, : width - half]
        return Doubled(*_two_sum(terms.sum(axis=1), low))


def _two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rounded sum and its exact rounding error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split into two numbers of 26 bits, whose products need no rounding."""
    scaled = _SPLITTER * a
    top = scaled - (scaled - a)
    return top, a - top


def _product(a: Doubled, b: Doubled) -> tuple[np.ndarray, np.ndarray]:
    (a1, a2), (b1, b2), product = _halves(a.high), _halves(b.high), a.high * b.high
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return product, error + (a.high * b.low + a.low * b.high)
