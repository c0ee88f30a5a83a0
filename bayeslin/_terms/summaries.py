"""Mergeable summaries of a column, so that the chunking of rows cannot change a design."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayeslin._terms.limits import MAX_COLUMNS, check_levels
from bayeslin._terms.single_precision import shortened
from bayeslin._terms.values import Labels

_MAX_BINS = 2**17  # 3 MB a column, and far finer than any knots


@dataclass(frozen=True)
class Moments:
    n: float
    mean: float
    squares: float  # about the mean
    low: float
    high: float

    @classmethod
    def of(cls, x: np.ndarray, counts: np.ndarray | None) -> "Moments":
        low, high = float(x.min()), float(x.max())
        n = len(x) if counts is None else float(counts.sum())
        with np.errstate(over="ignore", invalid="ignore"):
            mean = min(max(float(x.sum() if counts is None else x @ counts) / n, low), high)
            centred = x - mean
            squares = float(centred @ (centred if counts is None else centred * counts))
        return cls(n, mean, squares, low, high)

    def merge(self, other: "Moments") -> "Moments":
        n, shift = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + shift * shift * self.n * other.n / n
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(n, self.mean + shift * other.n / n, squares, low, high)


@dataclass(frozen=True, eq=False)
class Histogram:
    """The distinct values with their counts.

    Past `_MAX_BINS` of them, values that differ only in their last ``dropped`` bits share a bin
    at their mean. Such bins nest, so the result depends on the values and not on their order.
    """

    values: np.ndarray  # ascending
    counts: np.ndarray
    keys: np.ndarray  # the bits of one value of each bin
    dropped: int
    low: float
    high: float

    @classmethod
    def of(cls, x: np.ndarray, counts: np.ndarray | None) -> "Histogram":
        x = x + 0.0  # turns -0.0 into 0.0
        if counts is None:
            x, counts = np.sort(x), np.ones(len(x))  # several times as fast as finding the order
        else:
            x, counts = x[order := x.argsort()], counts[order]
        return cls._binned(x, counts, x.view(np.uint64), 0, float(x[0]), float(x[-1]))

    def merge(self, other: "Histogram") -> "Histogram":
        order = np.append(self.keys, other.keys).view(float).argsort(kind="stable")
        return self._binned(
            np.append(self.values, other.values)[order],
            np.append(self.counts, other.counts)[order],
            np.append(self.keys, other.keys)[order],
            max(self.dropped, other.dropped),
            min(self.low, other.low),
            max(self.high, other.high),
        )

    @classmethod
    def _binned(
        cls, values: np.ndarray, counts: np.ndarray, keys: np.ndarray, dropped: int, *ends: float
    ) -> "Histogram":
        """Take values in ascending order."""
        changes = keys[1:] ^ keys[:-1]
        if len(changes) >= _MAX_BINS:
            dropped = max(dropped, int(np.partition(changes, -_MAX_BINS)[-_MAX_BINS]).bit_length())
        first = np.append(True, changes >> np.uint64(dropped) != 0)
        starts = np.flatnonzero(first)
        totals = np.add.reduceat(counts, starts)
        excess = np.add.reduceat(counts * (values - values[starts][first.cumsum() - 1]), starts)
        means = values[starts] + excess / totals
        return cls(means, totals, keys[starts], dropped, *ends)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return what `numpy.quantile` would on the repeated values."""
        ends = self.counts.cumsum()
        at = probabilities * (ends[-1] - 1)
        below, above = (
            self.values[np.searchsorted(ends, f(at), side="right")] for f in (np.floor, np.ceil)
        )
        return below + (at - np.floor(at)) * (above - below)


@dataclass(frozen=True, eq=False)
class LevelCounts:
    name: str
    counts: Counter[str]
    declared: tuple[str, ...] | None  # the user's order, if every chunk gave the same one
    categories: tuple[tuple[str, ...], ...]  # as in `Labels`
    labels_only: bool = False  # as for a grouping, whose levels are not columns of X

    def __post_init__(self) -> None:
        check_levels(self.name, len(self.counts))
        if len(self.counts) > MAX_COLUMNS and not self.labels_only:
            raise ValueError(
                f"`{self.name}` has at least {len(self.counts):,} levels, each a column, and the "
                f"limit is {MAX_COLUMNS:,} columns. If it is an ID, leave it out or make it a "
                "grouping; if it holds numbers or dates as text, convert it; or merge its rare "
                "levels."
            )

    @classmethod
    def of(
        cls, name: str, labels: Labels, counts: np.ndarray | None, labels_only: bool = False
    ) -> "LevelCounts":
        totals = np.bincount(labels.codes, counts, len(labels.names))
        check_levels(name, int(np.count_nonzero(totals)))
        names, found = [*map(shortened, labels.names)], Counter[str]()
        for label, total in zip(names, totals.tolist(), strict=True):
            if total:
                found[label] = found.get(label, 0) + int(total)
        # `astype("category")` sorts the labels, which states no order.
        stated = labels.dtype and (labels_only or labels.dtype.ordered or names != in_order(names))
        declared = tuple(dict.fromkeys(names)) if stated else None
        return cls(name, found, declared, labels.categories, labels_only)

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        declared = self.declared if self.declared == other.declared else None
        return LevelCounts(
            self.name, self.counts + other.counts, declared, self.categories, self.labels_only
        )

    def levels(self) -> list[str]:
        """Return the levels that occur, in order."""
        if self.declared is None:
            return in_order(self.counts)
        return [level for level in self.declared if level in self.counts]


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort labels: by value if they are all numbers, else as text."""
    labels = sorted(labels)
    return sorted(labels, key=float) if all(map(is_number, labels)) else labels


def is_number(label: str) -> bool:
    try:
        return math.isfinite(float(label)) and "_" not in label
    except ValueError:
        return False
