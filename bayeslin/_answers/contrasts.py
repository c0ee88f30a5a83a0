"""Contrasts: the difference between the mean responses of two sets of rows."""

import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._answers.queries import as_table, counted_rows, label_columns, query_of
from bayeslin._answers.response_averages import Averager
from bayeslin._answers.response_draws import warn_of_long_tails
from bayeslin._engines.fitted import Fitted
from bayeslin._io.sources import Source
from bayeslin._likelihoods.links import Link
from bayeslin._sufficient import NewRows
from bayeslin._warnings import silenced

_ROUNDING = 1e-9  # relative: above the rounding error of a sum over many rows
_NO_COUNTS = (
    "The fit's counts were an array, so these rows have none, and the answer depends on them. "
    "Pass `counts=`, or `counts=1` to weigh the rows equally."
)

Counted = Iterable[tuple[NewRows, np.ndarray]]


class Average(NamedTuple):
    row: np.ndarray  # (count,)
    offset: float
    new: dict[tuple[int, Any], Any]  # each new level's random-effects design row, by covariance
    single: np.ndarray  # for each grouping, whether all the rows are of one level

    def less(self, other: "Average") -> "Average":
        """A new label on both sides has one effect, which cancels."""
        keys = self.new | other.new
        new = {key: self.new.get(key, 0) - other.new.get(key, 0) for key in keys}
        single = self.single | other.single
        return Average(self.row - other.row, self.offset - other.offset, new, single)


def check_threshold(threshold: Any) -> float:
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise ValueError(f"`threshold` must be one finite number; found {threshold!r}.")
    return float(threshold)


def check_counts(fitted: Fitted, rows: Any, change: Any, shift: np.ndarray) -> None:
    """Refuse answers that other counts would move by ``change @ phi + shift``."""
    posterior = fitted.posterior
    moved = (change @ posterior.mean + shift) ** 2 + posterior.variance_of(change)
    if (
        moved > 1e-8 * posterior.variance_of(rows) + (_ROUNDING * fitted.problem.spread[-1]) ** 2
    ).any():
        raise ValueError(_NO_COUNTS)


def check_same_draws(draws: np.ndarray, reweighted: np.ndarray) -> None:
    """Refuse answers whose draws other counts would change."""
    if not np.allclose(draws, reweighted, rtol=1e-6, atol=0):
        raise ValueError(_NO_COUNTS)


def contrast(
    fitted: Fitted,
    tables: tuple[Any, Any],
    counts: tuple[Any, Any],
    threshold: float,
    prob: float,
    groups: Any,
) -> pd.Series:
    design = fitted.dataset.design
    sides = [list(t) if isinstance(t, Iterator) else as_table(design, t) for t in tables]

    def counted(kept: Any, arbitrary: bool) -> Iterator[Counted]:
        for rows, times in zip(sides, counts, strict=True):
            blocks = counted_rows(fitted, rows, times, kept)
            if arbitrary and times is None:
                rng = np.random.default_rng(0)  # the same for both, which may be the same rows
                blocks = ((block, n * rng.uniform(0.1, 1, len(n))) for block, n in blocks)
            yield blocks

    def difference(kept: Any, arbitrary: bool = False) -> Average:
        both = zip(counted(kept, arbitrary), ("rows_a", "rows_b"), strict=True)
        first, second = (average(fitted, blocks, name) for blocks, name in both)
        return first.less(second)

    if groups is None and design.groupings:
        groups = _default_groups(fitted, sides, difference)
    change = difference(groups)
    uncounted = fitted.dataset.roles.counts is True and any(each is None for each in counts)
    if not fitted.is_linear:
        averager = Averager(fitted)
        with silenced():  # the rows have had their warnings
            draws = _response_difference(fitted, averager, counted(groups, False))
            if uncounted:
                reweighted = _response_difference(fitted, averager, counted(groups, True))
                check_same_draws(draws, reweighted)
        table = averager.table(draws, prob, Link(), threshold)
        warn_of_long_tails(fitted, table.to_numpy().T)
        return table.iloc[0].rename(None)
    if uncounted:
        other = difference(groups, arbitrary=True)
        row, moved = (fitted.problem.padded(r[None]) for r in (change.row, other.row - change.row))
        check_counts(fitted, row, moved, np.array([other.offset - change.offset]))
    problem, extra = fitted.problem, np.zeros((1, len(fitted.problem.hypers)))
    for (k, _), multipliers in change.new.items():
        covariance = problem.covariances[k]
        extra[:, problem.hypers.places[covariance]] += covariance.variance_weights(
            multipliers[None]
        )
    row, offset = problem.padded(change.row[None]), np.array([change.offset])
    return summarise(fitted, row, offset, prob, threshold, extra).iloc[0].rename(None)


def _response_difference(fitted: Fitted, averager: Averager, sides: Iterable[Counted]) -> Any:
    totals, sizes = averager.zeros(2), np.zeros(2)
    for side, blocks in enumerate(sides):
        for block, counts in blocks:
            averager.add(totals, [(query_of(fitted, block), 1.0)], side, counts.astype(float))
            sizes[side] += counts.sum()
    return totals / sizes @ [[1], [-1]]


def _default_groups(fitted: Fitted, sides: list[Any], difference: Any) -> list[str]:
    """Return no groupings, for the population, unless the rows ask about particular levels.

    They do if either side is all of one level, or if the sides differ only in their labels.
    """
    shared = set.intersection(*(set(Source(rows).columns) for rows in sides))
    labels, problem = label_columns(fitted.dataset.design), fitted.problem
    if not (labelled := [name for name, columns in labels.items() if shared.issuperset(columns)]):
        return []
    change, groupings = difference(labelled), problem.coordinates.groupings
    width = fitted.dataset.design.width + problem.coordinates.intercept
    sizes = np.append(problem.spread[:width], problem.spread[-1])
    if (np.abs(np.append(change.row[:width], change.offset)) < _ROUNDING * sizes).all():
        return labelled
    singles = zip(groupings, change.single, strict=True)
    return [each.name for each, single in singles if single and each.name in labelled]


def summarise(
    fitted: Fitted,
    rows: Any,
    offset: np.ndarray,
    prob: float,
    threshold: float | None = None,
    extra: np.ndarray | None = None,
) -> pd.DataFrame:
    """Summarise ``rows @ phi + offset`` and, given a threshold, add ``prob_greater``."""
    posterior = fitted.posterior
    table = pd.DataFrame(posterior.interval(rows, prob, extra)._asdict())
    table += np.outer(offset, [1, 0, 1, 1])
    if threshold is not None:
        below = [
            posterior.marginal(rows[at], None if extra is None else extra[at]).cdf(
                threshold - offset[at]
            )
            for at in posterior.blocks(len(offset))
        ]
        table["prob_greater"] = np.clip(1 - np.concatenate(below), 0, 1)
    return table


def average(fitted: Fitted, blocks: Counted, name: str) -> Average:
    row, offset, count = np.zeros(fitted.problem.count), 0.0, 0
    new: dict[tuple[int, Any], np.ndarray] = {}
    levels: list[set[Any]] = [set() for _ in fitted.dataset.design.groupings]
    for block, counts in blocks:
        if (missing := block.missing & (counts > 0) | np.isnan(counts)).any():
            raise ValueError(
                f"`{name}` has a missing value in row {block.index[missing.argmax()]}. "
                "Drop that row, or fill it in."
            )
        query = query_of(fitted, block)
        for seen, members in zip(levels, block.groups, strict=True):
            new_labels = () if members.new is None else pd.unique(members.new[counts > 0])
            seen.update({*np.unique(members.codes[counts > 0])[-2:], *new_labels} - {-1, None})
        row, count = row + counts @ query.rows, count + counts.sum()
        offset += 0.0 if block.offset is None else np.nansum(counts * block.offset)
        for k, (labels, multipliers) in query.unseen.items():
            totals = pd.DataFrame(counts[:, None] * multipliers).groupby(labels).sum()
            for label, total in zip(totals.index, totals.to_numpy(), strict=True):
                new[k, label] = new.get((k, label), 0) + total
    if not count:
        raise ValueError(f"`{name}` has no rows. Check what selected them, and their counts.")
    new, single = {key: sums / count for key, sums in new.items()}, [len(s) == 1 for s in levels]
    return Average(row / count, offset / count, new, np.array(single, bool))
