"""The QR factor of [1, X, y]: the sufficient statistic of a Gaussian linear model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtpqrt

from bayeslin._sufficient.response_extremes import Extremes, merge_extremes
from bayeslin._terms import Design


class Frame(NamedTuple):
    """In inference, a grouping's effects multiply ``(values - centre) @ rotation``."""

    centre: np.ndarray
    rotation: np.ndarray


@dataclass(frozen=True, eq=False)
class Factor:
    """R from the QR of ``sqrt(precision * count) * [1, x - shift[:p], y - shift[p]]``.

    The column of ones is always there, so ``r[1:, 1:]`` is the factor of the centred columns. The
    shift lies near their means: it keeps a large common offset from costing digits.
    """

    r: np.ndarray  # (p + 2, p + 2), upper triangular, with no negative number on the diagonal
    shift: np.ndarray  # (p + 1,)
    n: int  # sum of counts
    log_weight: float  # sum of count * log(precision)
    ends: Extremes | None = None  # of the response; never saved, since they are rows' values
    lagged: Any = None  # the `Lagged` statistics that a noise formula needs

    @classmethod
    def empty(cls, p: int) -> "Factor":
        """Return the factor of no rows."""
        return cls(np.zeros((p + 2, p + 2)), np.zeros(p + 1), 0, 0.0)

    @property
    def means(self) -> np.ndarray:
        """The weighted means of the columns of x and of y, (p + 1,)."""
        return self.shift + self.r[0, 1:] / self.r[0, 0]

    def merge(self, other: "Factor") -> "Factor":
        """Return the factor of both sets of rows, in O(p^3)."""
        if self.r.shape != other.r.shape:
            raise ValueError(
                f"Cannot merge factors of {len(self.r) - 2} and {len(other.r) - 2} columns."
            )
        if not (self.n and other.n):
            return self if self.n else other
        # Moving to the joint mean keeps the digits even when the first rows were far from the rest.
        fraction = (other.r[0, 0] / np.hypot(self.r[0, 0], other.r[0, 0])) ** 2
        shift = self.shift + fraction * (other.shift - self.shift)
        r = absorb(self._about(shift), other._about(shift), triangular=True)
        n, log_weight = self.n + other.n, self.log_weight + other.log_weight
        lagged = self.lagged and other.lagged and self.lagged.merge(other.lagged)
        return Factor(
            positive(r), shift, n, log_weight, merge_extremes(self.ends, other.ends), lagged
        )

    def widen(self, positions: Sequence[int], p: int) -> "Factor":
        """Move column k to ``positions[k]`` among ``p`` columns, the others being all zero."""
        at = np.array([0, *(k + 1 for k in positions), p + 1])
        r, shift = np.zeros((p + 2, p + 2), order="F"), np.zeros(p + 1)
        r[np.ix_(at, at)], shift[at[1:] - 1] = self.r, self.shift
        if (np.diff(at) < 0).any():
            r = positive(absorb(np.zeros_like(r), r))
        return Factor(r, shift, self.n, self.log_weight, self.ends)

    def grown(self, old: Design, new: Design) -> "Factor":
        """Return the factor with room for the new design's levels."""
        coded = len(self.shift) - 1 == old.width
        before, after = (d.names[: d.width] if coded else d.names for d in (old, new))
        return self if before == after else self.widen(positions(before, after), len(after))

    def one_hot(self, design: Design, frames: Sequence[Frame] = ()) -> "Factor":
        """Return the factor with a column for each random effect, after the design's own."""
        return self

    def fixed_part(self, design: Design) -> "Factor":
        """Return the factor of the design's own columns alone."""
        if len(self.shift) - 1 == design.width:
            return self
        kept = np.r_[: design.width, -1]
        return self._of(self.r[:, np.r_[: design.width + 1, -1]], self.shift[kept])

    def effects(self, design: Design, k: int) -> "Factor":
        """Return the factor of the values that grouping k's effects multiply, and y."""
        at = design.groupings[k].columns
        # A row is in one level, so the levels' columns add up to the value.
        rows = np.column_stack([self.r[:, 0], self.r[:, at + 1].sum(axis=2), self.r[:, -1]])
        return self._of(rows, np.append(self.shift[at].sum(axis=1), self.shift[-1]))

    def level_counts(self, design: Design, k: int) -> np.ndarray:
        """Return how many rows each level of grouping k has; NaN if that is not known."""
        grouping, even = design.groupings[k], np.isclose(self.r[0, 0] ** 2, self.n)
        if "1" not in grouping.effects or self.log_weight or not even:
            return np.full(len(grouping.levels), np.nan)
        return np.round(self.n * self.means[grouping.columns[grouping.effects.index("1")]])

    def _of(self, rows: np.ndarray, shift: np.ndarray) -> "Factor":
        r = absorb(np.zeros((len(shift) + 1,) * 2, order="F"), np.array(rows, order="F"))
        return Factor(positive(r), shift, self.n, self.log_weight)

    def _about(self, shift: np.ndarray) -> np.ndarray:
        r = np.array(self.r, order="F")
        r[0, 1:] += r[0, 0] * (self.shift - shift)
        return r


def positions(old: Sequence[str], new: Sequence[str]) -> list[int]:
    position = {name: k for k, name in enumerate(new)}
    return [position[name] for name in old]


def absorb(r: np.ndarray, rows: np.ndarray, *, triangular: bool = False) -> np.ndarray:
    """Return R of the triangle ``r`` stacked on ``rows``. Both may be overwritten."""
    width = len(r)
    panel = min(width, 4 if width < 100 else 32)
    return dtpqrt(width * triangular, panel, r, rows, overwrite_a=True, overwrite_b=True)[0]


def positive(r: np.ndarray) -> np.ndarray:
    """Flip rows in place so that the diagonal is not negative, which makes R unique."""
    r *= np.where(r.diagonal() < 0, -1.0, 1.0)[:, None]
    return r
