"""The likelihood and draws of stationary autoregressive noise, by the Kalman filter."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._numpyro.distributions import STATIC, pytree
from bayeslin._terms.noise import NoiseRows
from bayeslin._terms.series import TimeIndex, in_order, runs

_UNROLLED = 3  # a filter of this few steps is quicker unrolled


def inner(a: Any, b: Any) -> Any:
    """Return aᵀb for stacks of small matrices, whose last axis runs over the stack."""
    return (a[:, :, None] * b[:, None]).sum(axis=0)


class Recursion(NamedTuple):
    """Each value is ``weights`` times the p before it, the latest first, plus an innovation.

    The process has variance 1. `of` is the Durbin-Levinson recursion.
    """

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
class Segments:
    """Rows to predict, laid out in lanes that are filtered in parallel.

    Each comes after its history, which starts at the last p consecutive times or with its series.
    """

    rows: Any  # (steps, lanes)
    moves: Any  # (steps, lanes): which gap comes before each; one past the last for a fresh start
    wanted: Any  # the flat positions of the rows to predict
    gaps: Any  # the distinct ones, in time steps
    bits: int = field(metadata=STATIC)  # of the longest gap

    @classmethod
    def of(cls, gaps: np.ndarray, wanted: np.ndarray, p: int) -> "Segments":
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
        found = (starts[history] + wanted - first[history]) * shape[1] + lane[history]
        return cls._laid_out(rows, before, found, p)

    @classmethod
    def in_one_lane(cls, gaps: np.ndarray, p: int) -> "Segments":
        """For simulation, in which each row needs the draws before it."""
        rows = np.arange(len(gaps))
        return cls._laid_out(rows[:, None], gaps[:, None], rows, p)

    @classmethod
    def _laid_out(cls, rows: Any, before: Any, wanted: Any, p: int) -> "Segments":
        distinct, moves = np.unique(before, return_inverse=True)
        distinct = np.minimum(distinct[:-1], 2.0**52)
        bits = int(distinct.max(initial=0)).bit_length() * (p > 1)
        return cls(rows, moves.reshape(rows.shape), wanted, distinct, bits)

    def _transitions(self, weights: Any) -> Any:
        """Return (p, p, gaps + 1): the transposes of the state's transition matrices."""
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
        errors, variances = self._filter(recursion, values, simulate=False)
        return errors * jax.lax.rsqrt(variances), variances

    def simulate(self, recursion: Recursion, noise: Any) -> Any:
        """Take (w, rows) standard Normal noise to paths of the process."""
        return self._filter(recursion, noise, simulate=True)[0]

    def _filter(self, recursion: Recursion, values: Any, simulate: bool) -> tuple[Any, Any]:
        p, lanes = len(recursion.weights), self.rows.shape[1]
        stationary = recursion.correlations[np.abs(np.subtract.outer(range(p), range(p))), None]

        def step(state: Any, given: Any) -> tuple[Any, Any]:
            (mean, explained), (move, value) = state, given
            mean, explained = inner(move, mean), inner(move, inner(explained, move))
            covariance = (stationary - explained)[:, 0]
            error = value * jnp.sqrt(covariance[0]) if simulate else value - mean[0]
            gain, found = (covariance / covariance[0])[:, None], error + simulate * mean[0]
            return (mean + gain * error, explained + gain * covariance), (found, covariance[0])

        start = jnp.zeros((p, len(values), lanes)), jnp.zeros((p, p, lanes))
        given = self._transitions(recursion.weights)[..., self.moves], values[:, self.rows]
        steps = tuple(jnp.moveaxis(part, -2, 0) for part in given)
        found, variances = jax.lax.scan(step, start, steps, unroll=len(self.rows) <= _UNROLLED)[1]
        found = found.swapaxes(0, 1).reshape(len(values), -1)[:, self.wanted]
        return found, variances.ravel()[self.wanted]


class Series(NamedTuple):
    """How some rows follow each other in time."""

    order: Any  # sorts them by series and time
    rank: Any  # undoes that
    parallel: Segments
    sequential: Segments

    @classmethod
    def of(cls, clock: TimeIndex, rows: NoiseRows) -> "Series":
        series = np.unique(rows.labels, return_inverse=True)[1]
        order = in_order(series, rows.steps)
        gaps = clock.gaps(series[order], rows.steps[order])
        for k in order[gaps == 0][:1]:
            raise clock.repeated(rows.series[k], rows.steps[k])
        if clock.p > 1 and (gaps[np.isfinite(gaps)] % 1).any():
            raise clock.what.uneven(clock.name)
        parallel = Segments.of(gaps, np.arange(len(gaps)), clock.p)
        return cls(order, order.argsort(), parallel, Segments.in_one_lane(gaps, clock.p))


class Autoregressive(dist.Distribution):
    """Normal rows with autoregressive errors.

    `log_prob` is the prediction error decomposition: each row's density given the earlier ones.
    """

    support = dist.constraints.real
    pytree_data_fields = ("loc", "scale", "recursion", "series")

    def __init__(self, loc: Any, scale: Any, recursion: Recursion, series: Series) -> None:
        self.loc, self.scale, self.recursion, self.series = loc, scale, recursion, series
        super().__init__(loc.shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        residuals, series = (value - self.loc) / self.scale, self.series
        ordered = residuals.reshape(-1, len(series.order))[:, series.order]
        errors, variances = series.parallel.innovations(self.recursion, ordered)
        density = -(errors**2 + jnp.log(2 * jnp.pi * variances)) / 2
        return density[:, series.rank].reshape(residuals.shape) - jnp.log(self.scale)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        shape, series = self.shape(sample_shape), self.series
        noise = jax.random.normal(key, shape).reshape(-1, shape[-1])
        paths = series.sequential.simulate(self.recursion, noise)[:, series.rank]
        return self.loc + self.scale * paths.reshape(shape)
