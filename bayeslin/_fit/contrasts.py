"""Averages of the mean response over sets of rows, and the difference between two."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.queries import query_of
from bayeslin._summary import NewRows

Counted = Iterable[tuple[NewRows, np.ndarray]]


class Average(NamedTuple):
    row: np.ndarray  # (count,)
    offset: float
    new: dict[tuple[int, Any], np.ndarray]  # what each new label's effects multiply, by covariance


def contrast(fitted: Fitted, a: Counted, b: Counted, threshold: float, prob: float) -> pd.Series:
    first, second = average(fitted, a, "rows_a"), average(fitted, b, "rows_b")
    problem, level = fitted.problem, first.offset - second.offset
    row = problem.padded((first.row - second.row)[None])
    extra = np.zeros((1, len(problem.hypers)))
    for key in first.new | second.new:  # a new label on both sides has one effect, which cancels
        covariance, gap = (
            problem.covariances[key[0]],
            first.new.get(key, 0) - second.new.get(key, 0),
        )
        extra[:, problem.hypers.places[covariance]] += covariance.shares(np.array([gap]))
    found = fitted.posterior.interval(row, prob, extra)
    below = fitted.posterior.marginal(row, extra).cdf(np.array([threshold - level]))
    table = pd.Series(np.concatenate(found) + level * np.array([1, 0, 1, 1]), list(found._fields))
    table["prob_greater"] = np.clip(1 - below[0], 0, 1)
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
