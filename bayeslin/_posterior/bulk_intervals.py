"""Credible and predictive intervals for very many rows, by a reduced quadrature rule.

Over the nodes, the rows' means and variances are nearly of low rank. So a dozen nodes, with weights
fitted to some rows, serve for the rest. That rule is then validated against all the nodes, on other
rows and on the most extreme ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin._numerics.thinning import cubature
from bayeslin._posterior.base import FiniteMoments, Interval, Posterior
from bayeslin._posterior.marginals import QUANTILE_TOLERANCE, Mixed
from bayeslin._posterior.mixture import Mixture
from bayeslin._posterior.mixture_quantiles import (
    Extras,
    LowRankVariances,
    ReducedMixture,
    regressors,
)
from bayeslin._posterior.weighted import Weighted
from bayeslin._terms.groups import BlockRows

_MIN_ROWS = 2000  # up to this many rows, every node is used
_FIT_TOLERANCE, _TEST_TOLERANCE = 0.002, 0.006  # in sds; the manual promises 0.01
_FINER = 0.01  # times those, where sigma alone is integrated: its nodes differ so little
_PILOT, _TRAINING, _SAMPLED, _EXTREMES = 10_000, 100, 32, 3  # rows
_CACHED_ROWS = 1 << 15
_MAX_NODES, _MAX_LOW_RANK, _ROUNDS = 100, 800, 8
_RANK_CUTOFFS = (1e-3, 3e-4, 1e-4, 0.0)  # on relative singular values, by failed validations


class _Reference(NamedTuple):
    """Some rows under all the nodes."""

    tables: np.ndarray  # (extras, 4, N)
    parts: list[Mixed]  # one for each `extra`
    variances: np.ndarray  # (N, K), with no `extra`


class Bands:
    """Gives `Posterior.bands` for block after block of rows, with several ``extras`` at once."""

    def __init__(self, posterior: Posterior, prob: float) -> None:
        self._posterior, self._prob = posterior, prob
        self._conditions: list[np.ndarray] = []
        self._rule: ReducedMixture | None = None
        self._reducible = posterior.nodes > 1 and isinstance(posterior, Mixture | Weighted)
        self._sigma_only = isinstance(posterior, Mixture) and not posterior.has_variance_component
        self._scale = _FINER if self._sigma_only else 1.0
        self._training: list[_Reference] = []

    @property
    def _mixture(self) -> Mixture | Weighted:
        assert isinstance(self._posterior, Mixture | Weighted)
        return self._posterior

    def __call__(self, rows: BlockRows, extras: Extras) -> list[Interval]:
        whole = self._posterior
        if self._reducible and len(rows) > (_MIN_ROWS if self._rule is None else _TRAINING):
            if (tables := self._validated(rows, extras)) is not None:
                if min(whole.finite_moments.orders, default=np.inf) > 2:
                    return [Interval(*table) for table in tables]
                joined = rows.whole()
                orders = [whole.finite_moments.order_of(joined, extra) for extra in extras]
                return [
                    FiniteMoments.censor(Interval(*t), o)
                    for t, o in zip(tables, orders, strict=True)
                ]
            self._reducible = False
        joined = rows.whole()
        return [whole.bands(joined, self._prob, extra) for extra in extras]

    def _validated(self, rows: BlockRows, extras: Extras) -> np.ndarray | None:
        rng, n = np.random.default_rng(0), len(rows)
        if self._rule is None and n > 4 * _PILOT:
            at = rng.integers(n, size=_PILOT)
            if self._validated(rows[at], [e if e is None else e[at] for e in extras]) is None:
                return None
        elif self._rule is None:
            self._train_on(self._reference(rows, extras, rng.integers(n, size=_TRAINING)))
        for _ in range(_ROUNDS):
            if (rule := self._rule or self._fitted(rows.own.shape[1])) is None:
                break
            tables = rule.tables(rows, extras, self._prob)
            # A rule that needs many nodes serves rows of many kinds, so more of them are tried.
            sample = rng.integers(n, size=max(_SAMPLED, len(rule.weights) ** 2 // 4))
            at = np.unique(np.concatenate([sample, _extremes(tables), _furthest(rows)]))
            reference = self._reference(rows, extras, at)
            allowed = self._scale * _TEST_TOLERANCE * reference.tables[:, 1:2]
            if (np.abs(tables[..., at] - reference.tables) <= allowed).all():
                self._rule = rule
                return tables
            self._rule = None
            self._train_on(reference)
            # The rows so far count for more, so that the next rule has a margin for the others.
            self._conditions = [1.4 * each for each in self._conditions]
        return None

    def _train_on(self, reference: _Reference) -> None:
        self._conditions.append(_moment_conditions(reference.tables, reference.parts))
        self._training.append(reference)

    def _reference(self, rows: BlockRows, extras: Extras, at: np.ndarray) -> _Reference:
        whole, parts, tolerance = self._mixture, [], self._scale * QUANTILE_TOLERANCE
        curve = whole.marginal(whole.taken(rows[at].whole()))
        for extra in extras:
            more = 0 if extra is None else extra[at] @ whole.hypers.variances(whole.node_values).T
            variances = curve.variances + np.maximum(more, 0)
            parts.append(replace(curve, variances=variances, tolerance=tolerance))
        tables = np.array([[each.mean, each.sd, *each.interval(self._prob)] for each in parts])
        return _Reference(tables, parts, curve.variances)

    def _fitted(self, p: int) -> ReducedMixture | None:
        whole = self._mixture
        # Far nodes, which few rows could check, are penalised.
        penalty = 1e-8 / np.sqrt(whole.node_weights / whole.node_weights.max())
        aim, failures = self._scale * _FIT_TOLERANCE, len(self._conditions) - 1
        # A regression can correct the ends, so then only the means and sds make conditions.
        regressed = self._sigma_only and failures < _ROUNDS // 2
        conditions = np.vstack(
            [part for each in self._conditions for part in each[: 4 - 2 * regressed]]
        )
        chosen, weights, error = cubature(conditions, aim, _MAX_NODES, penalty)
        if error > aim:
            return None
        means, covariance, variance_of = whole.at_nodes(chosen)

        def variances(rows: BlockRows) -> np.ndarray:
            return variance_of(rows.whole()).T

        if means.shape[1] <= _MAX_LOW_RANK and not self._sigma_only:
            covariances = np.stack([covariance(k) for k in range(len(chosen))])
            seen = np.vstack([each.variances[:, chosen] for each in self._training])
            kept = _RANK_CUTOFFS[min(failures, len(_RANK_CUTOFFS) - 1)]
            variances = LowRankVariances.of(covariances, p, seen, kept)
        added = whole.hypers.variances(whole.node_values[chosen])
        means = np.column_stack([(means - whole.mean).T, whole.mean])
        regression = self._regression(chosen, failures > 0) if regressed else None
        return ReducedMixture(
            weights, means, variances, added, regression, failures >= _ROUNDS // 2
        )

    def _regression(self, chosen: np.ndarray, quadratic: bool) -> np.ndarray:
        """Regress the standardised ends on the chosen nodes' standardised means and variances."""
        features, ends = [], []
        for reference in self._training:
            for (mean, sd, *both), part in zip(
                reference.tables[..., None], reference.parts, strict=True
            ):
                sd = np.maximum(sd, 1e-150)
                shifts, variances = part.means[:, chosen] - mean, part.variances[:, chosen]
                features.append(
                    np.vstack(regressors(shifts.T / sd.T, variances.T / sd.T**2, quadratic)).T
                )
                ends.append((np.hstack(both) - mean) / sd)
        return np.linalg.lstsq(np.vstack(features), np.vstack(ends), rcond=1e-9)[0].T


@np.errstate(all="ignore")
def _moment_conditions(tables: np.ndarray, parts: list[Mixed]) -> np.ndarray:
    """Return the moment conditions that a reduced quadrature rule must satisfy.

    They are (4, N, K): for the rows' means, their sds and the two ends.
    """
    conditions = []
    for (mean, sd, *ends), found in zip(tables[..., None], parts, strict=True):
        shifts = (found.means - mean) / sd
        own = [shifts, (shifts**2 + found.variances / sd**2) / 2]
        for end in ends:
            density = (np.exp(found.log_densities(end[:, 0])) @ found.weights)[:, None] * sd
            own.append(found.cdfs(end[:, 0]) / density)
        conditions.append(own)
    stacked = np.concatenate(conditions, axis=1)
    stacked[~np.isfinite(stacked).all(axis=2)] = 0
    return stacked - (stacked @ parts[0].weights)[..., None]


def _furthest(rows: BlockRows) -> np.ndarray:
    """Return the rows with the largest entry of each of the first columns, levels' included."""
    first = rows.columns < rows.own.shape[1] + _TRAINING
    row, columns, sizes = first.nonzero()[0], rows.columns[first], np.abs(rows.values[first])
    largest, holder = np.zeros((2, rows.own.shape[1] + _TRAINING))
    np.maximum.at(largest, columns, sizes)
    top = sizes == largest[columns]
    holder[columns[top]] = row[top]
    outer = [np.abs(column).argmax() for column in rows.own.T[:_TRAINING]]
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
