"""Intervals for very many rows, from a few of a mixture's nodes.

How a row's mean and variance change from node to node is nearly the same few patterns in all rows.
So a dozen nodes, with weights fitted to some rows, serve for the rest. That is then tested against
all the nodes, on other rows and on the most extreme ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin._numerics.thinning import cubature
from bayeslin._posterior.base import FiniteMoments, Interval, Posterior
from bayeslin._posterior.marginals import UNEXPANDED, Mixed
from bayeslin._posterior.mixture import Mixture
from bayeslin._posterior.mixture_quantiles import Extras, FewNodes, Tabled, regressors
from bayeslin._posterior.weighted import Weighted
from bayeslin._terms.groups import Parted

_MANY = 2000  # up to this many rows, every node is used
_FITTED, _TESTED = 0.002, 0.006  # in sds; the manual promises 0.01
_FINER = 0.01  # times those, where sigma alone is integrated: its nodes differ so little
_REHEARSED, _TAUGHT, _SAMPLED, _EXTREMES = 10_000, 100, 32, 3  # rows
_CACHED_ROWS = 1 << 15
_MOST_NODES, _MOST_TABLED, _ROUNDS = 100, 800, 8
_FORMS = (1e-3, 3e-4, 1e-4, 0.0)  # the least share of the variances a form keeps, by failed tests


class _InFull(NamedTuple):
    """Some rows under all the nodes."""

    tables: np.ndarray  # (extras, 4, N)
    parts: list[Mixed]  # one for each `extra`
    variances: np.ndarray  # (N, K), with no `extra`


class Bands:
    """Gives `Posterior.bands` for block after block of rows, with several ``extras`` at once."""

    def __init__(self, posterior: Posterior, prob: float) -> None:
        self._posterior, self._prob = posterior, prob
        self._lessons: list[np.ndarray] = []
        self._rule: FewNodes | None = None
        self._hopeful = posterior.nodes > 1 and isinstance(posterior, Mixture | Weighted)
        self._plain = isinstance(posterior, Mixture) and not posterior.learns
        self._scale = _FINER if self._plain else 1.0
        self._taught: list[_InFull] = []

    @property
    def _mixture(self) -> Mixture | Weighted:
        assert isinstance(self._posterior, Mixture | Weighted)
        return self._posterior

    def __call__(self, rows: Parted, extras: Extras) -> list[Interval]:
        whole = self._posterior
        if self._hopeful and len(rows) > (_MANY if self._rule is None else _TAUGHT):
            if (tables := self._tested(rows, extras)) is not None:
                if min(whole.tails.orders, default=np.inf) > 2:
                    return [Interval(*table) for table in tables]
                joined = rows.whole()
                orders = [whole.tails.order_of(joined, extra) for extra in extras]
                return [
                    FiniteMoments.censor(Interval(*t), o)
                    for t, o in zip(tables, orders, strict=True)
                ]
            self._hopeful = False
        joined = rows.whole()
        return [whole.bands(joined, self._prob, extra) for extra in extras]

    def _tested(self, rows: Parted, extras: Extras) -> np.ndarray | None:
        rng, n = np.random.default_rng(0), len(rows)
        if self._rule is None and n > 4 * _REHEARSED:
            at = rng.integers(n, size=_REHEARSED)
            if self._tested(rows[at], [e if e is None else e[at] for e in extras]) is None:
                return None
        elif self._rule is None:
            self._learn(self._in_full(rows, extras, rng.integers(n, size=_TAUGHT)))
        for _ in range(_ROUNDS):
            if (rule := self._rule or self._fitted(rows.own.shape[1])) is None:
                break
            tables = rule.tables(rows, extras, self._prob)
            # A rule that needs many nodes serves rows of many kinds, so more of them are tried.
            sample = rng.integers(n, size=max(_SAMPLED, len(rule.weights) ** 2 // 4))
            at = np.unique(np.concatenate([sample, _extremes(tables), _furthest(rows)]))
            right = self._in_full(rows, extras, at)
            allowed = self._scale * _TESTED * right.tables[:, 1:2]
            if (np.abs(tables[..., at] - right.tables) <= allowed).all():
                self._rule = rule
                return tables
            self._rule = None
            self._learn(right)
            # The rows so far count for more, so that the next rule has a margin for the others.
            self._lessons = [1.4 * each for each in self._lessons]
        return None

    def _learn(self, right: _InFull) -> None:
        self._lessons.append(_lesson(right.tables, right.parts))
        self._taught.append(right)

    def _in_full(self, rows: Parted, extras: Extras, at: np.ndarray) -> _InFull:
        whole, parts = self._mixture, []
        curve = whole.marginal(whole.taken(rows[at].whole()))
        for extra in extras:
            more = 0 if extra is None else extra[at] @ whole.hypers.variances(whole.node_values).T
            variances = curve.variances + np.maximum(more, 0)
            parts.append(replace(curve, variances=variances, tolerance=UNEXPANDED))
        tables = np.array([[each.mean, each.sd, *each.interval(self._prob)] for each in parts])
        return _InFull(tables, parts, curve.variances)

    def _fitted(self, p: int) -> FewNodes | None:
        whole = self._mixture
        # Far nodes, which few rows could check, are held back.
        wariness = 1e-8 / np.sqrt(whole.node_weights / whole.node_weights.max())
        aim, failures = self._scale * _FITTED, len(self._lessons) - 1
        # A regression can mend the ends, so then only the means and sds make conditions.
        regressed = self._plain and failures < _ROUNDS // 2
        lessons = np.vstack([part for each in self._lessons for part in each[: 4 - 2 * regressed]])
        chosen, weights, miss = cubature(lessons, aim, _MOST_NODES, wariness)
        if miss > aim:
            return None
        means, covariance, variance_of = whole.at_nodes(chosen)

        def variances(rows: Parted) -> np.ndarray:
            return variance_of(rows.whole()).T

        if means.shape[1] <= _MOST_TABLED and not self._plain:
            covariances = np.stack([covariance(k) for k in range(len(chosen))])
            seen = np.vstack([each.variances[:, chosen] for each in self._taught])
            kept = _FORMS[min(failures, len(_FORMS) - 1)]
            variances = Tabled.of(covariances, p, seen, kept)
        added = whole.hypers.variances(whole.node_values[chosen])
        means = np.column_stack([(means - whole.mean).T, whole.mean])
        regression = self._regression(chosen, failures > 0) if regressed else None
        return FewNodes(weights, means, variances, added, regression, failures >= _ROUNDS // 2)

    def _regression(self, chosen: np.ndarray, quadratic: bool) -> np.ndarray:
        """Regress the standardised ends on the chosen nodes' standardised means and variances."""
        features, ends = [], []
        for right in self._taught:
            for (mean, sd, *both), part in zip(right.tables[..., None], right.parts, strict=True):
                sd = np.maximum(sd, 1e-150)
                shifts, variances = part.means[:, chosen] - mean, part.variances[:, chosen]
                features.append(
                    np.vstack(regressors(shifts.T / sd.T, variances.T / sd.T**2, quadratic)).T
                )
                ends.append((np.hstack(both) - mean) / sd)
        return np.linalg.lstsq(np.vstack(features), np.vstack(ends), rcond=1e-9)[0].T


@np.errstate(all="ignore")
def _lesson(tables: np.ndarray, parts: list[Mixed]) -> np.ndarray:
    """Return functions of the node whose means a rule must keep at 0.

    They are (4, N, K): for the rows' means, their sds and the two ends.
    """
    lessons = []
    for (mean, sd, *ends), found in zip(tables[..., None], parts, strict=True):
        shifts = (found.means - mean) / sd
        own = [shifts, (shifts**2 + found.variances / sd**2) / 2]
        for end in ends:
            slope = np.exp(found.log_density(end[:, 0]))[:, None] * sd
            own.append(found.cdfs(end[:, 0]) / slope)
        lessons.append(own)
    lesson = np.concatenate(lessons, axis=1)
    lesson[~np.isfinite(lesson).all(axis=2)] = 0
    return lesson - (lesson @ parts[0].weights)[..., None]


def _furthest(rows: Parted) -> np.ndarray:
    """Return the rows with the largest entry of each of the first columns, levels' included."""
    first = rows.columns < rows.own.shape[1] + _TAUGHT
    row, columns, sizes = first.nonzero()[0], rows.columns[first], np.abs(rows.values[first])
    largest, holder = np.zeros((2, rows.own.shape[1] + _TAUGHT))
    np.maximum.at(largest, columns, sizes)
    top = sizes == largest[columns]
    holder[columns[top]] = row[top]
    outer = [np.abs(column).argmax() for column in rows.own.T[:_TAUGHT]]
    return np.append(outer, holder).astype(int)


def _extremes(tables: np.ndarray) -> np.ndarray:
    """Return the rows with the least and greatest sds, skews and tails."""
    found, step = [], min(-(-tables.shape[2] // _EXTREMES), _CACHED_ROWS)
    for start in range(0, tables.shape[2], step):
        mean, sd, lower, upper = tables[..., start : start + step].swapaxes(0, 1)
        scale = 1 / (sd + 1e-300)
        for values in (sd, (upper + lower - 2 * mean) * scale, (upper - lower) * scale):
            found += [values.argmin(axis=1) + start, values.argmax(axis=1) + start]
    return np.concatenate(found)
