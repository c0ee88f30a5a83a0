"""Damped Newton ascent by finite differences, taken in batches and sized to the peak's widths."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]  # (K, d) -> (K,)

COSTLY = 1e-4  # seconds a point, from which points count for more than calls
_LONGEST = 2.0  # of a step along any one direction
_LENGTHS = np.array([0.005, 0.03, 0.1, 0.25, 0.45, 0.7, 1, 1.4, 2, 4])
_MOST_STEPS = 100
_EPS = np.finfo(float).eps


class Maximum(NamedTuple):
    at: np.ndarray  # (d,)
    value: float
    curvature: np.ndarray  # (d, d): minus the Hessian, at or close to `at`; may be singular
    converged: bool

    @property
    def widths(self) -> np.ndarray:
        """Each coordinate's sd with the others held, at most 1."""
        return np.maximum(np.abs(np.diag(self.curvature)), 1) ** -0.5


def maximise(
    log_density: LogDensity, start: np.ndarray, *, cost: float = 0.0, precise: bool = False
) -> Maximum:
    """Climb from ``start`` (d,) to within about a hundredth of a width of a maximum.

    A unit step should be a large one, as in a log. ``cost`` is the seconds that a point takes, and
    ``precise`` goes on as far as rounding allows. The density may be NaN or −inf in places.
    """
    logp = guarded(log_density)
    top = climb(logp, np.array([start], float), cost=cost, gain=1e-6 if precise else 2e-3)[0]
    if precise and not top.converged and np.isfinite(top.value) and cost < 100 * COSTLY:
        return _crawl(logp, top)
    return _polish(logp, top, cost) if precise and top.converged else top


def _crawl(logp: LogDensity, top: Maximum) -> Maximum:
    """Follow a curved and nearly level ridge, which straight steps fall off, by a simplex."""
    from scipy.optimize import minimize

    options = {"xatol": 1e-6, "fatol": 1e-8, "adaptive": True, "maxfev": 1000 * len(top.at)}
    found = minimize(lambda at: -logp(at[None])[0], top.at, method="Nelder-Mead", options=options)
    return top._replace(at=found.x, value=-float(found.fun), converged=bool(found.success))


def guarded(log_density: LogDensity) -> LogDensity:
    """Return the density for points of any leading shape, with −inf wherever it is not finite."""

    def logp(points: np.ndarray) -> np.ndarray:
        if not np.prod(points.shape[:-1]):
            return np.empty(points.shape[:-1])
        with np.errstate(all="ignore"):
            found = log_density(points.reshape(-1, points.shape[-1]))
        return np.where(np.isfinite(found), found, -np.inf).reshape(points.shape[:-1])

    return logp


@np.errstate(all="ignore")
def climb(
    logp: LogDensity,
    starts: np.ndarray,
    *,
    cost: float,
    gain: float = 2e-3,
    rough: int = 0,
    held: np.ndarray | None = None,
) -> list[Maximum]:
    """Climb from all ``starts`` (S, d) at once, until a step promises less than ``gain`` nats.

    Or take only so many ``rough`` steps, which leave out the cross terms; in those, each start may
    have a coordinate that is ``held`` (S,).
    """
    at, value = starts.copy(), logp(starts)
    count, d = at.shape
    widths, curvature = np.full((count, d), 0.3), np.zeros((count, d, d))
    active, converged = np.isfinite(value) & (d > 0), np.isfinite(value) & (d == 0)
    moved, stalls = np.full(count, np.inf), np.zeros(count, int)
    for turn in range(rough or _MOST_STEPS):
        if not (own := np.flatnonzero(active)).size:
            break
        steps = widths[own] * _share(value[own])[:, None]
        slope, bend, high = _along_axes(logp, at[own], value[own], steps)
        # The cross terms take the most points: skip them far out, and keep them over a short step.
        stale = (cost < COSTLY) | ((turn > 0) & ((turn == 1) | (moved[own] > 0.3)))
        stale &= not rough
        fresh = own[stale]
        curvature[fresh] = _across(logp, at[fresh], value[fresh], steps[stale], high[stale])
        curvature[own[:, None], range(d), range(d)] = bend
        found = np.minimum(np.abs(bend) ** -0.5, 1)
        walled = ~np.isfinite(bend)
        sized = (found > widths[own] / 10).all(axis=1) & ~walled.any(axis=1)
        widths[own] = np.where(walled, widths[own] / 8, np.maximum(found, widths[own] / 1000))
        curvature[own] = np.nan_to_num(curvature[own], posinf=0, neginf=0)
        if held is not None:
            slope[range(len(own)), held[own]] = curvature[own, held[own], held[own]] = 0
        step, promise = _newton_step(slope, curvature[own], widths[own])
        enough = gain + 100 * _EPS * np.abs(value[own])
        search = _try_all if cost < COSTLY else _try_in_turn
        length, reached = search(logp, at[own], value[own], step, promise)
        at[own] += length[:, None] * step
        moved[own], value[own] = reached - value[own], reached
        stalls[own] = np.where(moved[own] <= enough, stalls[own] + 1, 0)
        stuck = stalls[own] >= 4
        converged[own] = (sized & (promise < enough) & (stalls[own] > 0)) | (
            stuck & (promise < 0.01) & sized
        )
        active[own] = ~converged[own] & ~stuck
    return [Maximum(at[k], float(value[k]), curvature[k], bool(converged[k])) for k in range(count)]


def _share(value: np.ndarray) -> np.ndarray:
    """Return the share of a width to step by, so that differences stand clear of rounding."""
    return np.clip(1000 * np.sqrt(_EPS * np.abs(value)), 0.01, 0.3)


def _along_axes(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slopes, minus the second derivatives, and the rises a step up each axis."""
    shifts = steps[:, :, None] * np.eye(at.shape[1])
    low, high = logp(at[:, None] + np.stack([-shifts, shifts])) - value[:, None]
    one_sided = np.where(np.isfinite(high), high, -low)
    slope = np.where(np.isfinite(high - low), (high - low) / 2, one_sided) / steps
    return np.nan_to_num(slope, posinf=0, neginf=0), -(low + high) / steps**2, high


def _across(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, steps: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return minus the mixed second derivatives, from one more point for each pair of axes."""
    shifts = steps[:, :, None] * np.eye(at.shape[1])
    i, j = np.triu_indices(at.shape[1], 1)
    both = logp(at[:, None] + shifts[:, i] + shifts[:, j]) - value[:, None]
    mixed = np.zeros(shifts.shape)
    mixed[:, i, j] = mixed[:, j, i] = (high[:, i] + high[:, j] - both) / (steps[:, i] * steps[:, j])
    return mixed


def _newton_step(
    slope: np.ndarray, curvature: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a step uphill, even from a saddle or along a flat, and the gain that it promises."""
    bends, axes = np.linalg.eigh(curvature * widths[:, :, None] * widths[:, None])
    axes = axes * widths[:, :, None]
    rises = np.einsum("sij,si->sj", axes, slope)
    lengths = np.abs(rises) / np.maximum(np.abs(bends), 1e-5)
    lengths = np.where(bends < -1e-3, np.maximum(lengths, 0.5), lengths)
    lengths = np.copysign(np.minimum(lengths, _LONGEST / np.abs(axes).max(axis=1)), rises)
    promise = (rises * lengths - bends * lengths**2 / 2).sum(axis=1)
    return np.einsum("sij,sj->si", axes, lengths), promise


def _try_all(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, step: np.ndarray, promise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best multiple of each step short of any valley, and the height there."""
    found = np.vstack([value, logp(at + _LENGTHS[:, None, None] * step)])
    found[np.logical_or.accumulate(found < np.maximum.accumulate(found) - 0.5)] = -np.inf
    return np.append(0, _LENGTHS)[found.argmax(axis=0)], found.max(axis=0)


def _try_in_turn(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, step: np.ndarray, promise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Do the same in few points: go further after more gain than promised, less far after less."""
    first = logp(at + step)
    length, best = np.where(first > value, 1.0, 0.0), np.maximum(first, value)
    share = (first - value) / promise
    factor = np.where(share > 1, 1.6, np.where(share > 0, 0.6, 0.35))
    trial, going = factor.copy(), ((share > 1.1) | (share < 0.6)) & (promise > 1e-4)
    for _ in range(6):
        own = np.flatnonzero(going)
        found = logp(at[own] + trial[own, None] * step[own])
        better = found > best[own]
        length[own[better]], best[own[better]] = trial[own[better]], found[better]
        going[own] = (better | (length[own] == 0)) & (trial[own] < 4)
        trial *= factor
    return length, best


@np.errstate(all="ignore")
def _polish(logp: LogDensity, top: Maximum, cost: float) -> Maximum:
    """Step on by slopes of the fourth order, where heights no longer tell better from worse."""
    at, value = top.at[None], np.array([top.value])
    widths = top.widths[None]
    steps = widths * _share(value)
    for _ in range(1 if cost >= 100 * COSTLY else 4):
        slope = _along_axes(logp, at, value, steps)[0]
        slope += (slope - _along_axes(logp, at, value, 2 * steps)[0]) / 3
        step = _newton_step(slope, top.curvature[None], widths)[0]
        found = logp(at + step)
        if found[0] < value[0] - 1e-11 - 100 * _EPS * abs(value[0]):
            break
        at, value = at + step, found
        if np.abs(step / widths).max() < 1e-6:
            break
    return top._replace(at=at[0], value=float(value[0]))
