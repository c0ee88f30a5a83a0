"""Averages of the mean response over sets of rows, and the difference between two."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.queries import query_of
from bayeslin._summary import NewRows
from bayeslin._warnings import BayeslinWarning, warn

_ROUNDING = 1e-9  # of a sum: what the order of its terms may leave

Counted = Iterable[tuple[NewRows, np.ndarray]]


class Average(NamedTuple):
    row: np.ndarray  # (count,)
    offset: float
    new: dict[tuple[int, Any], Any]  # what each new label's effects multiply, by covariance

    def less(self, other: "Average") -> "Average":
        """A new label on both sides has one effect, which cancels."""
        keys = self.new | other.new
        new = {key: self.new.get(key, 0) - other.new.get(key, 0) for key in keys}
        return Average(self.row - other.row, self.offset - other.offset, new)


def check_threshold(threshold: Any) -> float:
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise ValueError(f"`threshold` must be one finite number; found {threshold!r}.")
    return float(threshold)


def contrast(
    fitted: Fitted, a: Counted, b: Counted, threshold: float, prob: float, groups: Any
) -> pd.Series:
    first, second = average(fitted, a, "rows_a"), average(fitted, b, "rows_b")
    gap = first.less(second)
    if groups is None and (names := _groupings_in(fitted, gap, first)):
        warn(
            f"This contrast holds the effects of particular levels of {' and '.join(names)}, so it "
            'is about those levels alone. For the population, pass groups="population"; to keep '
            f"the levels, pass groups={[each.name for each in fitted.dataset.design.groupings]}.",
            BayeslinWarning,
        )
    problem, extra = fitted.problem, np.zeros((1, len(fitted.problem.hypers)))
    for (k, _), multipliers in gap.new.items():
        covariance = problem.covariances[k]
        extra[:, problem.hypers.places[covariance]] += covariance.shares(multipliers[None])
    row, offset = problem.padded(gap.row[None]), np.array([gap.offset])
    return summarise(fitted, row, offset, prob, threshold, extra).iloc[0].rename(None)


def _groupings_in(fitted: Fitted, gap: Average, whole: Average) -> list[str]:
    problem, touched = fitted.problem, np.abs(gap.row) > _ROUNDING * np.abs(whole.row)
    for key, multipliers in gap.new.items():
        left = np.abs(multipliers) > _ROUNDING * np.abs(whole.new.get(key, 0))
        touched[problem.covariances[key[0]].block.columns[0]] |= left.any()
    where = problem.coordinates
    return [f"`{g.name}`" for g in where.groupings if touched[g.columns + where.intercept].any()]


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
    for block, counts in blocks:
        if (gaps := block.missing & (counts > 0) | np.isnan(counts)).any():
            raise ValueError(
                f"`{name}` has a missing value in row {block.index[gaps.argmax()]}. "
                "Drop that row, or fill it in."
            )
        query = query_of(fitted, block)
        row, count = row + counts @ query.rows, count + counts.sum()
        offset += 0.0 if block.offset is None else np.nansum(counts * block.offset)
        for k, (labels, multipliers) in query.unseen.items():
            totals = pd.DataFrame(counts[:, None] * multipliers).groupby(labels).sum()
            for label, total in zip(totals.index, totals.to_numpy(), strict=True):
                new[k, label] = new.get((k, label), 0) + total
    if not count:
        raise ValueError(f"`{name}` has no rows. Check what selected them, and their counts.")
    return Average(row / count, offset / count, {key: sums / count for key, sums in new.items()})
