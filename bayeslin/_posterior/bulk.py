"""Intervals for very many rows, from a few of a mixture's nodes.

How a row's mean and variance change from node to node is nearly the same few patterns in all rows.
So a dozen nodes, with weights fitted to some rows, serve for the rest. That is then tested against
all the nodes, on other rows and on the most extreme ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from bayeslin._numerics.thinning import cubature
from bayeslin._posterior.base import Interval, Posterior, Tails
from bayeslin._posterior.marginals import Mixed
from bayeslin._posterior.mixture import Mixture
from bayeslin._posterior.weighted import Weighted
from bayeslin._threads import on_all_cores

_MANY = 2000  # up to this many rows in a block, every node is used
_FITTED, _TESTED = 0.002, 0.006  # in sds; the manual promises 0.01
_REHEARSED, _TAUGHT, _SAMPLED, _EXTREMES = 10_000, 100, 32, 3  # rows
_MOST_NODES, _MOST_TABLED, _ROUNDS = 100, 800, 8
_BLOCK_CELLS = 1 << 16

Extras = Sequence[np.ndarray | None]


class _Rule(NamedTuple):
    weights: np.ndarray  # (K,)
    means: np.ndarray  # (count, K + 1): at each node, then the whole posterior's
    variance_of: Callable[[Any], np.ndarray]  # rows -> (N, K)
    added: np.ndarray  # (K, H): the variance that each entry of an `extra` adds


class Bands:
    """Gives `Posterior.bands` for block after block of rows, with several ``extras`` at once."""

    def __init__(self, posterior: Posterior, prob: float) -> None:
        self._posterior, self._prob = posterior, prob
        self._lessons: list[np.ndarray] = []
        self._rule: _Rule | None = None
        self._hopeful = posterior.nodes > 1 and (
            isinstance(posterior, Weighted) or (isinstance(posterior, Mixture) and posterior.learns)
        )

    @property
    def _mixture(self) -> Mixture | Weighted:
        assert isinstance(self._posterior, Mixture | Weighted)
        return self._posterior

    def __call__(self, rows: Any, extras: Extras) -> list[Interval]:
        whole = self._posterior
        if self._hopeful and rows.shape[0] > _MANY:
            if (tables := self._tested(rows, extras)) is not None:
                pairs = zip(tables, extras, strict=True)
                return [Tails.censor(Interval(*t), whole.tails.order_of(rows, e)) for t, e in pairs]
            self._hopeful = False
        return [whole.bands(rows, self._prob, extra) for extra in extras]

    def _tested(self, rows: Any, extras: Extras) -> np.ndarray | None:
        rng, n = np.random.default_rng(0), rows.shape[0]
        if self._rule is None and n > 4 * _REHEARSED:
            at = rng.integers(n, size=_REHEARSED)
            if self._tested(rows[at], [e if e is None else e[at] for e in extras]) is None:
                return None
        elif self._rule is None:
            self._lessons.append(self._in_full(rows, extras, rng.integers(n, size=_TAUGHT))[1])
        for _ in range(_ROUNDS):
            if (rule := self._rule or self._fitted()) is None:
                break
            tables = self._applied(rule, rows, extras)
            # A rule that needs many nodes serves rows of many kinds, so more of them are tried.
            sample = rng.integers(n, size=max(_SAMPLED, len(rule.weights) ** 2 // 4))
            at = np.unique(np.concatenate([sample, _extremes(tables), _furthest(rows)]))
            right, lesson = self._in_full(rows, extras, at)
            if (np.abs(tables[..., at] - right) <= _TESTED * right[:, 1:2]).all():
                self._rule = rule
                return tables
            self._rule = None
            # The rows so far count for more, so that the next rule has a margin for the others.
            self._lessons = [1.4 * each for each in (*self._lessons, lesson)]
        return None

    def _in_full(self, rows: Any, extras: Extras, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows' tables, and functions of the node whose means a rule must keep at 0."""
        whole, tables, lessons = self._mixture, [], []
        for extra in extras:
            found = whole.marginal(whole.taken(rows[at]), None if extra is None else extra[at])
            ends, sd = found.interval(self._prob), found.sd[:, None]
            tables.append([found.mean, found.sd, *ends])
            with np.errstate(all="ignore"):
                shifts = (found.means - found.mean[:, None]) / sd
                lessons += [shifts, (shifts**2 + found.variances / sd**2) / 2]
                for end in ends:
                    slope = np.exp(found.log_density(end))[:, None] * sd
                    lessons.append(found.cdfs(end) / slope)
        lesson = np.vstack(lessons)
        lesson = lesson[np.isfinite(lesson).all(axis=1)]
        return np.array(tables), lesson - (lesson @ whole.node_weights)[:, None]

    def _fitted(self) -> _Rule | None:
        whole = self._mixture
        # Far nodes, which few rows could check, are held back.
        wariness = 1e-8 / np.sqrt(whole.node_weights / whole.node_weights.max())
        chosen, weights, miss = cubature(np.vstack(self._lessons), _FITTED, _MOST_NODES, wariness)
        if miss > _FITTED:
            return None
        means, covariance, variance_of = whole.at_nodes(chosen)
        if means.shape[1] <= _MOST_TABLED:
            variance_of = _Tabled(np.stack([covariance(k) for k in range(len(chosen))], axis=2))
        added = whole.hypers.variances(whole.node_values[chosen])
        return _Rule(weights, np.column_stack([means.T, whole.mean]), variance_of, added)

    def _applied(self, rule: _Rule, rows: Any, extras: Extras) -> np.ndarray:
        """Return (extras, 4, N). Nodes run down the arrays, so that NumPy's loops are long."""
        tables = np.empty((len(extras), 4, rows.shape[0]))
        # After two failed tests, suspect the expansion of the quantiles, which this rules out.
        tolerance = _FITTED / 2 if len(self._lessons) < 3 else 1e-4

        def fill(at: slice) -> None:
            own = rows[at]
            means = np.asfortranarray(own @ rule.means)
            variances = np.asfortranarray(np.maximum(rule.variance_of(own), 0))
            curve = Mixed(rule.weights, means[:, :-1], variances, tolerance)
            for table, extra in zip(tables, extras, strict=True):
                found = curve
                if extra is not None:
                    more = np.maximum(rule.added @ extra[at].T, 0).T
                    found = replace(curve, variances=variances + more)
                table[:, at] = means[:, -1], found.sd, *found.interval(self._prob)

        step = _BLOCK_CELLS // len(rule.weights)
        on_all_cores(fill, [slice(start, start + step) for start in range(0, rows.shape[0], step)])
        return tables


def _furthest(rows: Any) -> np.ndarray:
    """Return the rows with the largest entry of each of the first columns."""
    return np.ravel(abs(rows[:, :_TAUGHT]).argmax(axis=0))


def _extremes(tables: np.ndarray) -> np.ndarray:
    """Return the rows with the least and greatest sds, skews and tails."""
    mean, sd, lower, upper = tables.swapaxes(0, 1)
    shapes = np.vstack([upper + lower - 2 * mean, upper - lower]) / np.tile(sd + 1e-300, (2, 1))
    parts = np.array_split(np.arange(sd.shape[1]), _EXTREMES)
    return np.concatenate(
        [
            pick(values[:, part[0] : part[-1] + 1], axis=1) + part[0]
            for part in parts
            for values in (sd, shapes)
            for pick in (np.argmin, np.argmax)
        ]
    )


class _Tabled:
    """The variances of rows, from the coefficients' covariances at the nodes, (count, count, K)."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    def __call__(self, rows: Any) -> np.ndarray:
        (n, count), nodes = rows.shape, self._table.shape[2]
        if issparse(rows):
            full = np.bincount(rows.indices, minlength=count) > n / 4
            p = int(np.append(full, False).argmin())  # the leading columns that most rows have
            x, rest = rows[:, :p].toarray(), rows[:, p:]
        else:
            p, x, rest = count, rows, None
        pulled = x @ self._table[:p, :p].reshape(p, p * nodes)
        if rest is None:
            return np.einsum("nik,ni->nk", pulled.reshape(n, p, nodes), x)
        pulled += rest @ (2 * self._table[p:, :p]).reshape(count - p, p * nodes)
        found = np.einsum("nik,ni->nk", pulled.reshape(n, p, nodes), x)
        return found + _pairs(rest, p, count) @ self._table.reshape(-1, nodes)


def _pairs(rows: csr_array, shift: int, count: int) -> csr_array:
    """Return each row's products of two entries, in the columns of a flattened square table."""
    lengths = np.diff(rows.indptr)
    slots = np.arange(lengths.max())
    at = np.minimum(rows.indptr[:-1, None] + slots, max(rows.nnz - 1, 0))
    values, columns = rows.data[at] * (slots < lengths[:, None]), rows.indices[at] + shift
    a, b = np.triu_indices(len(slots))
    products = values[:, a] * values[:, b] * np.where(a == b, 1, 2)
    places, starts = columns[:, a] * count + columns[:, b], len(a) * np.arange(len(lengths) + 1)
    return csr_array((products.ravel(), places.ravel(), starts), (len(lengths), count**2))
