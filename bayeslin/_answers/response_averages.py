"""Draws of the mean response averaged over rows, where a link makes it nonlinear.

A large set of rows uses a difference estimator: the part that is linear in the coefficients is
summed over all the rows, and the small remainder over a systematic sample of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayeslin._answers.new_levels import NewLevels
from bayeslin._answers.queries import Query
from bayeslin._answers.response_draws import ResponseDraws, blocks
from bayeslin._engines.fitted import Fitted, check_size
from bayeslin._likelihoods.links import Link
from bayeslin._posterior import Interval

_SAMPLE = 200  # rows of a block for each average: the remainder's error is then near 0.01 sd
_STEP = 1e-4  # of the linear predictor, for a gradient that only has to be close

# Queries of the same rows, each with its factor in a sum: one for a mean, and two for a slope.
Terms = Sequence[tuple[Query, Any]]


class Averager:
    def __init__(self, fitted: Fitted) -> None:
        self.draws = draws = ResponseDraws(fitted)
        self._levels = NewLevels(fitted.problem, draws.hyper, np.random.default_rng(0))
        self._centre = draws.phi[:, 0] if draws.is_point else draws.phi.mean(axis=1)

    def zeros(self, count: int) -> np.ndarray:
        check_size(self.draws.size * count, "Draws of the answers", "Ask for fewer at a time.")
        return np.zeros((count, self.draws.size)).T

    def add(self, totals: np.ndarray, terms: Terms, target: Any, weights: np.ndarray) -> None:
        """Add each row's weighted mean response to its ``target`` among the (S, m) totals."""
        draws, first, mean = self.draws, terms[0][0], self.draws.likelihood.mean
        if first.unseen and draws.is_point:
            raise ValueError(
                "These rows have a new group label, whose effect MAP cannot carry through the "
                'link. Pass groups="population", or use `refit(method="auto")`.'
            )
        target, sampled = np.broadcast_to(target, weights.shape), weights
        if not first.unseen:
            sampled = _systematic(target, weights, first.parts.whole() @ self._centre + first.level)
        for query, factor in terms:
            rows, kept = query.parts.whole(), np.flatnonzero(sampled)
            for at in (kept[each] for each in blocks(len(kept), draws.size)):
                eta = draws.linear_predictor(rows[at], query.level[at])
                self._levels.add(eta, query, at)
                values = draws.averaged(mean, eta, query.members[at], draws.hyper)
                _add(totals, values.T, target[at], (sampled * factor)[at])
            if (at := np.flatnonzero(sampled != weights)).size:
                centre = rows[at] @ self._centre
                eta = centre + query.level[at] + np.array([0, _STEP])[:, None, None]
                value, above = draws.averaged(mean, eta, query.members[at], draws.centre)[:, 0]
                gradient, rest = (above - value) / _STEP, ((weights - sampled) * factor)[at]
                used, summing = _summing(target[at], rest * gradient)
                totals[:, used] += ((summing @ rows[at]) @ draws.phi).T
                _add(totals, (value - gradient * centre)[:, None], target[at], rest)

    def table(
        self, values: np.ndarray, prob: float, link: Link, threshold: float | None = None
    ) -> pd.DataFrame:
        found = self.draws.summarise(values, prob, link).T
        table = pd.DataFrame(found, columns=list(Interval._fields))
        if threshold is not None:
            table["prob_greater"] = self.draws.prob_greater(values, threshold, link)
        return table


def _summing(target: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, csr_array]:
    used, place = np.unique(target, return_inverse=True)
    return used, csr_array((weights, (place, np.arange(len(place)))))


def _add(totals: np.ndarray, values: np.ndarray, target: np.ndarray, weights: np.ndarray) -> None:
    used, summing = _summing(target, weights)
    totals[:, used] += (summing @ values).T


def _systematic(target: np.ndarray, weights: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Return weights with the same sums, on at most `_SAMPLE` rows a target, spread along key."""
    found, order, sizes = weights.copy(), np.lexsort((key, target)), np.bincount(target)
    stops = sizes.cumsum()
    for k in np.flatnonzero(sizes > _SAMPLE):
        own = order[stops[k] - sizes[k] : stops[k]]
        if step := (ends := weights[own].cumsum())[-1] / _SAMPLE:
            found[own] = step * np.diff(np.floor(ends / step + 0.5), prepend=0)
    return found
