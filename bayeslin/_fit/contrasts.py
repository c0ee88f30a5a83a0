"""The difference in mean response between two sets of rows."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.queries import query_of
from bayeslin._summary import NewRows

Counted = Iterable[tuple[NewRows, np.ndarray]]


def contrast(fitted: Fitted, a: Counted, b: Counted, threshold: float, prob: float) -> pd.Series:
    row_a, level_a, new_a = _average(fitted, a, "rows_a")
    row_b, level_b, new_b = _average(fitted, b, "rows_b")
    row, level = (row_a - row_b)[None], level_a - level_b
    extra = np.zeros((1, 1 + len(fitted.problem.learnt)))
    for key in new_a | new_b:  # a new label on both sides has one effect, which cancels
        extra[0, key[0]] += (new_a.get(key, 0) - new_b.get(key, 0)) ** 2
    found = fitted.posterior.interval(row, prob, extra)
    below = fitted.posterior.marginal(row, extra).cdf(np.array([threshold - level]))
    table = pd.Series(np.concatenate(found) + level * np.array([1, 0, 1, 1]), list(found._fields))
    table["prob_greater"] = np.clip(1 - below[0], 0, 1)
    return table


def _average(
    fitted: Fitted, blocks: Counted, name: str
) -> tuple[np.ndarray, float, dict[Any, float]]:
    """Return the mean row, the mean offset and the mean multiplier of each new label's effect."""
    row, offset, count = np.zeros(fitted.problem.size), 0.0, 0
    new: dict[Any, float] = defaultdict(float)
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
            for label, total in pd.Series(counts * multipliers).groupby(labels).sum().items():
                new[k, label] += total
    if not count:
        raise ValueError(f"`{name}` has no rows. Check what selected them, and their counts.")
    return row / count, offset / count, {key: total / count for key, total in new.items()}
