"""Maximise a log density by Newton's method with a line search, on batched finite differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]  # (K, d) -> (K,)

EXPENSIVE = 1e-4  # seconds a point, from which the points cost more than Python's calls
_MAX_STEP = 2.0  # along any coordinate: a factor of 7 in an sd
_STEP_LENGTHS = np.array([0.005, 0.03, 0.1, 0.25, 0.45, 0.7, 1, 1.4, 2, 4])  # of Newton's step
_MAX_ITERATIONS = 100
_EPS = np.finfo(float).eps


class Maximum(NamedTuple):
    at: np.ndarray  # (d,)
    value: float
    curvature: np.ndarray  # (d, d): minus the Hessian, at or close to `at`; may be singular
    converged: bool

    @property
    def widths(self) -> np.ndarray:
        """Each coordinate's conditional sd, at most 1."""
        return np.maximum(np.abs(np.diag(self.curvature)), 1) ** -0.5


def maximise(
    log_density: LogDensity, start: np.ndarray, *, cost: float = 0.0, precise: bool = False
) -> Maximum:
    """Go from ``start`` (d,) to within about a hundredth of an sd of a local maximum.

    A unit step should be a large one, as in a log. ``cost`` is the seconds that a point takes, and
    ``precise`` goes on as far as rounding allows. The density may be NaN or −inf in places.
    """
    logp = guarded(log_density)
    mode = ascend(logp, np.array([start], float), cost=cost, tolerance=1e-6 if precise else 2e-3)[0]
    if precise and not mode.converged and np.isfinite(mode.value) and cost < 100 * EXPENSIVE:
        return _nelder_mead(logp, mode)
    return _polish(logp, mode, cost) if precise and mode.converged else mode


def _nelder_mead(logp: LogDensity, mode: Maximum) -> Maximum:
    """Follow a curved and nearly flat ridge, on which Newton's steps stall."""
    from scipy.optimize import minimize

    options = {"xatol": 1e-6, "fatol": 1e-8, "adaptive": True, "maxfev": 1000 * len(mode.at)}
    found = minimize(lambda at: -logp(at[None])[0], mode.at, method="Nelder-Mead", options=options)
    return mode._replace(at=found.x, value=-float(found.fun), converged=bool(found.success))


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
def ascend(
    logp: LogDensity,
    starts: np.ndarray,
    *,
    cost: float,
    tolerance: float = 2e-3,
    diagonal_steps: int = 0,
    held: np.ndarray | None = None,
    noise: float = 0.0,
) -> list[Maximum]:
    """Run from all ``starts`` (S, d) at once, until the predicted increase is under ``tolerance``.

    Or take only so many ``diagonal_steps``, with the Hessian's diagonal alone; in those, each start
    may have a coordinate that is ``held`` fixed (S,). ``noise`` is any error in the density
    beyond rounding.
    """
    at, value = starts.copy(), logp(starts)
    count, d = at.shape
    widths, curvature = np.full((count, d), 0.3), np.zeros((count, d, d))
    active, converged = np.isfinite(value) & (d > 0), np.isfinite(value) & (d == 0)
    moved, stalls = np.full(count, np.inf), np.zeros(count, int)
    for iteration in range(diagonal_steps or _MAX_ITERATIONS):
        if not (own := np.flatnonzero(active)).size:
            break
        steps = widths[own] * _relative_step(value[own], noise)[:, None]
        gradient, diagonal, high = _central_differences(logp, at[own], value[own], steps)
        # Mixed partials take the most points: skip them far out, and reuse them after a short step.
        stale = (cost < EXPENSIVE) | ((iteration > 0) & ((iteration == 1) | (moved[own] > 0.3)))
        stale &= not diagonal_steps
        fresh = own[stale]
        curvature[fresh] = _mixed_partials(logp, at[fresh], value[fresh], steps[stale], high[stale])
        curvature[own[:, None], range(d), range(d)] = diagonal
        found = np.minimum(np.abs(diagonal) ** -0.5, 1)
        at_boundary = ~np.isfinite(diagonal)
        well_scaled = (found > widths[own] / 10).all(axis=1) & ~at_boundary.any(axis=1)
        widths[own] = np.where(at_boundary, widths[own] / 8, np.maximum(found, widths[own] / 1000))
        curvature[own] = np.nan_to_num(curvature[own], posinf=0, neginf=0)
        if held is not None:
            gradient[range(len(own)), held[own]] = curvature[own, held[own], held[own]] = 0
        step, predicted = _newton_step(gradient, curvature[own], widths[own])
        enough = tolerance + noise + 100 * _EPS * np.abs(value[own])
        search = _batched_line_search if cost < EXPENSIVE else _sequential_line_search
        length, reached = search(logp, at[own], value[own], step, predicted)
        at[own] += length[:, None] * step
        moved[own], value[own] = reached - value[own], reached
        stalls[own] = np.where(moved[own] <= enough, stalls[own] + 1, 0)
        stuck = stalls[own] >= 4
        converged[own] = (
            well_scaled & (predicted < enough) & ((stalls[own] > 0) | (noise > 0))
        ) | (stuck & (predicted < 0.01 + 20 * noise) & well_scaled)
        active[own] = ~converged[own] & ~stuck
    return [Maximum(at[k], float(value[k]), curvature[k], bool(converged[k])) for k in range(count)]


def _relative_step(value: np.ndarray, noise: float = 0.0) -> np.ndarray:
    """Return the finite-difference step, in sds, that stands clear of rounding error."""
    return np.clip(1000 * np.sqrt(_EPS * np.abs(value)), 0.01, 0.3) + 6 * np.sqrt(noise)


def _central_differences(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradient, minus the Hessian's diagonal, and the forward differences."""
    shifts = steps[:, :, None] * np.eye(at.shape[1])
    low, high = logp(at[:, None] + np.stack([-shifts, shifts])) - value[:, None]
    one_sided = np.where(np.isfinite(high), high, -low)
    gradient = np.where(np.isfinite(high - low), (high - low) / 2, one_sided) / steps
    return np.nan_to_num(gradient, posinf=0, neginf=0), -(low + high) / steps**2, high


def _mixed_partials(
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
    gradient: np.ndarray, curvature: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return an ascent step, even at a saddle or on a plateau, and its predicted increase."""
    eigenvalues, axes = np.linalg.eigh(curvature * widths[:, :, None] * widths[:, None])
    axes = axes * widths[:, :, None]
    projected = np.einsum("sij,si->sj", axes, gradient)
    lengths = np.abs(projected) / np.maximum(np.abs(eigenvalues), 1e-5)
    lengths = np.where(eigenvalues < -1e-3, np.maximum(lengths, 0.5), lengths)
    lengths = np.copysign(np.minimum(lengths, _MAX_STEP / np.abs(axes).max(axis=1)), projected)
    predicted = (projected * lengths - eigenvalues * lengths**2 / 2).sum(axis=1)
    return np.einsum("sij,sj->si", axes, lengths), predicted


def _batched_line_search(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, step: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best multiple of each step within the same basin, and the log density there."""
    found = np.vstack([value, logp(at + _STEP_LENGTHS[:, None, None] * step)])
    found[np.logical_or.accumulate(found < np.maximum.accumulate(found) - 0.5)] = -np.inf
    return np.append(0, _STEP_LENGTHS)[found.argmax(axis=0)], found.max(axis=0)


def _sequential_line_search(
    logp: LogDensity, at: np.ndarray, value: np.ndarray, step: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Do the same in few points: expand if the increase beats its prediction, else backtrack."""
    first = logp(at + step)
    length, best = np.where(first > value, 1.0, 0.0), np.maximum(first, value)
    ratio = (first - value) / predicted
    factor = np.where(ratio > 1, 1.6, np.where(ratio > 0, 0.6, 0.35))
    trial, going = factor.copy(), ((ratio > 1.1) | (ratio < 0.6)) & (predicted > 1e-4)
    for _ in range(6):
        own = np.flatnonzero(going)
        found = logp(at[own] + trial[own, None] * step[own])
        better = found > best[own]
        length[own[better]], best[own[better]] = trial[own[better]], found[better]
        going[own] = (better | (length[own] == 0)) & (trial[own] < 4)
        trial *= factor
    return length, best


@np.errstate(all="ignore")
def _polish(logp: LogDensity, mode: Maximum, cost: float) -> Maximum:
    """Go on by fourth-order gradients (Richardson), where the log density is flat to rounding."""
    at, value = mode.at[None], np.array([mode.value])
    widths = mode.widths[None]
    steps = widths * _relative_step(value)
    for _ in range(1 if cost >= 100 * EXPENSIVE else 4):
        gradient = _central_differences(logp, at, value, steps)[0]
        gradient += (gradient - _central_differences(logp, at, value, 2 * steps)[0]) / 3
        step = _newton_step(gradient, mode.curvature[None], widths)[0]
        found = logp(at + step)
        if found[0] < value[0] - 1e-11 - 100 * _EPS * abs(value[0]):
            break
        at, value = at + step, found
        if np.abs(step / widths).max() < 1e-6:
            break
    return mode._replace(at=at[0], value=float(value[0]))
