"""Stationary autoregressions with a variance of 1, by Kalman's filter."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayeslin._engines.nuts.levels import inner
from bayeslin._terms.series import runs
from bayeslin.models._distributions import pytree, static

_UNROLLED = 3  # a filter of this few steps is quicker written out


class Recursion(NamedTuple):
    """Each value is ``weights`` times the p before it, the latest first, plus an innovation."""

    weights: Any
    variance: Any  # the innovation's
    correlations: Any  # at lags 0 to p

    @classmethod
    def of(cls, partials: list[Any]) -> "Recursion":
        weights, variance, correlations = list[Any](), 1.0, [1.0]
        for partial in partials:
            weights = [a - partial * b for a, b in zip(weights, weights[::-1], strict=True)]
            weights.append(partial)
            variance *= 1 - partial**2
            correlations.append(
                sum(a * b for a, b in zip(weights, correlations[::-1], strict=True))
            )
        return cls(jnp.array(weights), variance, jnp.array(correlations))


@pytree
@dataclass(frozen=True)
class Lanes:
    """The rows that do not follow p unbroken steps, laid out to be filtered side by side.

    Each comes after its history, which starts at the last p unbroken rows or with its series.
    """

    rows: Any  # (steps, lanes)
    moves: Any  # (steps, lanes): which gap comes before each; one past the last for a fresh start
    wanted: Any  # the places in those of the rows to predict
    gaps: Any
    bits: int = static()  # of the longest gap

    @classmethod
    def of(cls, gaps: np.ndarray, wanted: np.ndarray, p: int) -> "Lanes":
        """``gaps`` come before each row, and are infinite where a series starts."""
        at = np.arange(len(gaps))
        known = np.append(False, runs(gaps == 1)[:-1] >= p - 1)
        first = np.maximum.accumulate(np.where(np.isinf(gaps), at, np.where(known, at - p, 0)))
        first, history = np.unique(first[wanted], return_inverse=True)
        lengths = np.zeros(len(first), int)
        np.maximum.at(lengths, history, wanted + 1 - first[history])
        starts = np.cumsum(lengths) - lengths
        lane = starts // lengths.max()
        starts -= starts[np.searchsorted(lane, lane)]
        own = np.repeat(np.arange(len(first)), lengths)
        rank = runs(np.diff(own, prepend=-1) == 0)
        shape, places = ((starts + lengths).max(), lane[-1] + 1), (starts[own] + rank, lane[own])
        rows, before = np.zeros(shape, int), np.full(shape, np.inf)
        rows[places] = first[own] + rank
        before[places] = np.where(rank > 0, gaps[rows[places]], np.inf)
        distinct, moves = np.unique(before, return_inverse=True)
        found = (starts[history] + wanted - first[history]) * shape[1] + lane[history]
        distinct = np.minimum(distinct[:-1], 2.0**52)
        bits = int(distinct.max(initial=0)).bit_length() * (p > 1)
        return cls(rows, moves.reshape(shape), found, distinct, bits)

    def _carried(self, weights: Any) -> Any:
        """Return (p, p, gaps + 1): the transposes of the matrices that carry the state's mean."""
        p, whole = len(weights), jnp.round(self.gaps).astype(int)
        if p == 1:
            sign = jnp.where(whole % 2, jnp.sign(weights), 1)
            return jnp.append(sign * jnp.abs(weights) ** self.gaps, 0)[None, None]
        power = jnp.vstack([weights, jnp.eye(p - 1, p)]).T[..., None]
        found = jnp.eye(p)[..., None] * jnp.ones_like(self.gaps)
        for bit in range(self.bits):
            found = jnp.where((whole >> bit) % 2, inner(power.swapaxes(0, 1), found), found)
            power = inner(power.swapaxes(0, 1), power)
        return jnp.pad(found, ((0, 0), (0, 0), (0, 1)))

    def innovations(self, recursion: Recursion, values: Any) -> tuple[Any, Any]:
        """Take (w, rows) values to the wanted rows' standardised errors, and their variances."""
        p, lanes = len(recursion.weights), self.rows.shape[1]
        whole = recursion.correlations[np.abs(np.subtract.outer(range(p), range(p))), None]

        def step(state: Any, given: Any) -> tuple[Any, Any]:
            (mean, explained), (move, seen) = state, given
            mean, explained = inner(move, mean), inner(move, inner(explained, move))
            link, error = (whole - explained)[:, 0], seen - mean[0]
            gain = (link / link[0])[:, None]
            return (mean + gain * error, explained + gain * link), (error, link[0])

        start = jnp.zeros((p, len(values), lanes)), jnp.zeros((p, p, lanes))
        given = self._carried(recursion.weights)[..., self.moves], values[:, self.rows]
        steps = tuple(jnp.moveaxis(part, -2, 0) for part in given)
        errors, variances = jax.lax.scan(step, start, steps, unroll=len(self.rows) <= _UNROLLED)[1]
        variances = variances.ravel()[self.wanted]
        errors = errors.swapaxes(0, 1).reshape(len(values), -1)[:, self.wanted]
        return errors * jax.lax.rsqrt(variances), variances
