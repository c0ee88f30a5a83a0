"""Where rows lie among a basis's knots, to tell when later rows have outgrown it.

The sufficient statistics fix the basis, so `update` and a stream cannot move its knots. The counts
here add up over batches, which makes the verdict the same however the later rows are split.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lgamma, log
from typing import NamedTuple

import numpy as np

from bayeslin._terms.bases import Basis, Breaks, State
from bayeslin._terms.smooths import Smooth
from bayeslin._terms.smooths.coverage import Coverage
from bayeslin._terms.summaries import Histogram

_TAILS = 15  # an outlier lies this many lengths of the first rows' outer tenth beyond them
_CHANCE = 1e-4  # of so many rows beyond the range, were they exchangeable with the first
_BEYOND = 0.1  # the fraction of all rows that may lie beyond the range, even by chance
_ENOUGH_KNOTS = 10  # mgcv's default basis size


class Support(NamedTuple):
    """One input's counts in each bin. The last bin is of the rows that lie on a knot."""

    cuts: np.ndarray  # the breaks, then on either side their margin and the limit for outliers
    first_rows: np.ndarray
    first_values: np.ndarray  # distinct ones
    rows: np.ndarray
    values: np.ndarray  # distinct within each batch

    @classmethod
    def of(cls, breaks: Breaks, x: Histogram) -> "Support":
        ends = np.array([min(breaks.at[0], x.low), max(breaks.at[-1], x.high)])
        margins = np.multiply(breaks.margins, np.ptp(ends))
        far = np.maximum(margins + np.ptp(ends), _TAILS * abs(x.quantiles(np.r_[0.1, 0.9]) - ends))
        cuts = np.r_[ends[0] - [far[0], margins[0]], breaks.at, ends[1] + [margins[1], far[1]]]
        first = _counts(cuts := np.nan_to_num(cuts), x.values, x.counts)
        return cls(cuts, *first, *np.zeros_like(first))

    def outgrown(self, wanted: int) -> str | None:
        """Say how the later rows outgrow the breaks, of which ``wanted`` were asked for."""
        if not (later := self.rows.sum()):
            return None
        knots, first = self.cuts[2:-2], self.first_values.sum()
        beyond = self.rows[[0, 1, -3, -2]].sum()
        # The log probability, under exchangeability, that the most extreme rows are all later ones.
        chance = lgamma(later + 1) - lgamma(later - beyond + 1)
        chance -= lgamma(later + first + 1) - lgamma(later + first - beyond + 1)
        many = beyond > max(2, _BEYOND * (later + self.first_rows.sum()))
        if many or chance < log(_CHANCE) or self.rows[[0, -2]].any():
            return f"{beyond:,.0f} of them lie well beyond the range that it covers"
        few = len(knots) < min(0.7 * wanted, _ENOUGH_KNOTS)
        if few and self.rows[-1] < 0.8 * later and self.values[:-1].sum() >= len(knots) / 4:
            return f"they bring new values, and it has only {len(knots)} knots"
        # One fit of all the rows would put about six knots in an interval with this fraction.
        m, inner = len(knots) - 1, slice(3, -4)
        limit = max(min(6 / (m + 5), 1 / m + 0.3), 0.08)
        wide = np.diff(knots) / np.ptp(knots) > min(2 / m, 0.4)
        values = self.first_values + self.values
        crowded = values[inner] / values.sum() > np.where(wide, limit, max(limit, 0.6))
        shift = self.rows / later - self.first_rows / self.first_rows.sum()
        if (crowded & (shift[inner] > limit / 2)).any():
            return "they crowd between two of its knots"
        return None


def _counts(cuts: np.ndarray, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the rows and the distinct values in each bin."""
    bins = np.where(np.isin(values, cuts[2:-2]), len(cuts) + 1, cuts.searchsorted(values))
    return np.array([np.bincount(bins, each, len(cuts) + 2) for each in (rows, None)], float)


def supports(basis: Basis, state: State) -> list[Support]:
    """Return one for each input, or none if the rows decided nothing that limits the basis."""
    if "support" in state:
        return [Support(*map(np.array, each)) for each in state["support"]]
    # Formats 1 and 2 kept no counts, so the knots stand for the quantiles of 1,000 rows.
    found = []
    for breaks in basis.breaks(state):
        at = np.linspace(0, len(breaks.at) - 1, 1000)
        at = at.round() if len(breaks.at) < breaks.wanted else at
        x = np.interp(at, np.arange(len(breaks.at)), breaks.at)
        found.append(Support.of(breaks, Histogram.of(x, None)))
    return found


def support_state(found: Sequence[Support]) -> State:
    return {"support": [[part.tolist() for part in each] for each in found]} if found else {}


def check_support(text: str, basis: Basis, state: State) -> None:
    for support, breaks in zip(supports(basis, state), basis.breaks(state), strict=True):
        if reason := support.outgrown(breaks.wanted):
            raise ValueError(
                f"The later rows outgrow the basis of `{text}`, which the first rows fixed: "
                f"{reason}. Fit all the rows in one call, as a table, a list of tables or a path"
                + (f", or from the start give the term {basis.stated}." if basis.stated else ".")
            )


@dataclass(frozen=True, eq=False)
class BinCounts:
    """Where some later rows lie, for one basis."""

    counts: list[np.ndarray]  # for each input, as `_counts`
    ends: np.ndarray  # (inputs, 2)
    plane: Coverage | None

    @classmethod
    def of(cls, basis: Basis, state: State, inputs: list[np.ndarray]) -> "BinCounts":
        counts = [
            _counts(support.cuts, *np.unique(x, return_counts=True))
            for support, x in zip(supports(basis, state), inputs, strict=True)
        ]
        surface = isinstance(basis, Smooth) and basis.coverage(state)
        ends = np.array([[x.min(), x.max()] for x in inputs])
        return cls(counts, ends, Coverage.of(*inputs) if surface else None)

    def merge(self, other: "BinCounts") -> "BinCounts":
        counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        plane = self.plane and other.plane and self.plane.merge(other.plane)
        return BinCounts(counts, _hull(self.ends, other.ends), plane)

    def added_to(self, basis: Basis, state: State) -> State:
        grown = state | support_state(
            [
                old._replace(rows=old.rows + rows, values=old.values + values)
                for old, (rows, values) in zip(supports(basis, state), self.counts, strict=True)
            ]
        )
        if "range" in state:
            grown["range"] = _hull(self.ends, np.array(state["range"])).tolist()
        return grown | (Coverage.from_state(state).merge(self.plane).state if self.plane else {})


def _hull(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.column_stack([np.minimum(a, b)[:, 0], np.maximum(a, b)[:, 1]])
