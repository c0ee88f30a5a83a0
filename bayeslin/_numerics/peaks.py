"""Find the peaks of a density over a few hyperparameters, such as the logs of sds.

A prior in conflict with the data gives one peak where a scale explains its part of the variance,
and another where it is small and the other scales take that part over. No straight line need join
them, so from each peak every coordinate in turn is held far down while the rest settle, then freed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]  # (K, d) -> (K,)

_PUSHES = np.array([-16.0, -4.0])
_SCAN = np.outer([-1, 1], [0.5, 1, 1.5, 2, 3, 4, 5, 6.5, 8, 10, 13, 16, 20])
_REACH = 40.0  # from the first start
_WIDEST, _LONGEST_STEP = 1.0, 4.0
_HELD_SWEEPS, _SWEEPS = 10, 60
_SETTLED = 0.02  # the gain of a sweep, in nats
_MOST_EXPLORED = 4


class Peak(NamedTuple):
    at: np.ndarray  # (d,)
    height: float
    widths: np.ndarray  # (d,): each coordinate's sd with the others held, at most 1

    @property
    def log_mass(self) -> float:
        """Roughly, and up to a constant."""
        return self.height + float(np.log(self.widths).sum())


def find_peaks(
    log_density: LogDensity, starts: np.ndarray, pushed: np.ndarray | None = None
) -> list[Peak]:
    """Return the distinct peaks found from ``starts`` (S, d), the heaviest first.

    A unit step should be a large one, as in a log. Places are good to a fraction of a width. The
    density may be NaN or −inf; where it is so from every start, there are no peaks. Only the
    ``pushed`` coordinates, if they are given, are held far off.
    """
    starts = np.array(starts, dtype=float, ndmin=2)
    origin, axes = starts[0].copy(), np.arange(starts.shape[1]) if pushed is None else pushed

    def height(points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, len(origin))
        found, inside = np.full(len(flat), -np.inf), np.abs(flat - origin).max(axis=1) < _REACH
        if inside.any():
            found[inside] = log_density(flat[inside])
        return np.where(np.isfinite(found), found, -np.inf).reshape(points.shape[:-1])

    peaks: list[Peak] = []
    with np.errstate(all="ignore"):
        for explored in range(_MOST_EXPLORED + 1):
            for found in _climb(height, starts, peaks):
                if np.isfinite(found.height) and _is_new(height, found, peaks):
                    peaks.append(found)
            if explored == min(len(peaks), _MOST_EXPLORED):
                break
            peaks[explored:] = sorted(peaks[explored:], key=lambda peak: -peak.log_mass)
            starts = _starts_around(height, peaks[explored], axes)
    return sorted(peaks, key=lambda peak: -peak.log_mass)


def nearest(peaks: list[Peak], points: np.ndarray) -> np.ndarray:
    """Return the index of the peak that each of (K, d) points is fewest widths from."""
    return np.argmin([(((points - p.at) / p.widths) ** 2).sum(axis=1) for p in peaks], axis=0)


def _starts_around(height: LogDensity, peak: Peak, axes: np.ndarray) -> np.ndarray:
    """Return the other tops along each axis, and where the rest settle as each is pushed down."""
    eye = np.eye(len(peak.at))
    lines = peak.at + eye[axes, None, None] * _SCAN[..., None]
    ends = ((0, 0), (0, 0), (1, 1))
    rises = np.diff(np.pad(height(lines), ends, constant_values=(peak.height, -np.inf))) > 0
    starts = [*lines[rises[..., :-1] & ~rises[..., 1:]]]
    if len(eye) > 1:
        pushed = (peak.at + eye[axes, None] * _PUSHES[:, None]).reshape(-1, len(eye))
        held = np.repeat(axes, len(_PUSHES))
        starts += [found.at for found in _climb(height, pushed, [], held)]
    return np.reshape(starts, (-1, len(eye)))


def _climb(
    height: LogDensity, starts: np.ndarray, known: list[Peak], held: np.ndarray | None = None
) -> list[Peak]:
    """Climb from all starts at once, a coordinate at a time; drop those that near a known peak.

    Each coordinate keeps a step of its own, since their widths can differ a millionfold.
    """
    at, value, steps = starts.copy(), height(starts), np.full(starts.shape, 0.5)
    active, kept = np.isfinite(value), np.isfinite(value)
    for _ in range(_SWEEPS if held is None else _HELD_SWEEPS):
        before, was, old_steps = at.copy(), value.copy(), steps.copy()
        for k, axis in enumerate(np.eye(at.shape[1])):
            own = np.flatnonzero(active if held is None else active & (held != k))
            step = steps[own, k]
            moved, value[own], width = _step(height, at[own], value[own], step[:, None] * axis)
            at[own], steps[own, k] = moved, np.minimum(step * width, _LONGEST_STEP)
        if at.shape[1] > 1:
            # Going on as the whole sweep went follows a ridge, which single coordinates zigzag up.
            ahead = at[active] + (at - before)[active] * np.array([1, 4])[:, None, None]
            at[active], value[active] = _best(at[active], value[active], ahead, height(ahead))
        gaining = value - was > _SETTLED + 1e-15 * np.abs(value)
        active &= gaining | ((steps < old_steps / 2).any(axis=1) & (held is None))
        for peak in known:
            near = (np.abs(at - peak.at) < 2 * peak.widths).all(axis=1)
            kept &= ~near | (value > peak.height + 1)
        if not (active := active & kept).any():
            break
    order = np.flatnonzero(kept)[np.argsort(-value[kept])]
    return [Peak(at[j], float(value[j]), np.minimum(steps[j], _WIDEST)) for j in order]


def _step(
    height: LogDensity, at: np.ndarray, value: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Try a step each way, then the parabola's top. Return the best, and the next step's ratio."""
    low, high = height(np.stack([at - step, at + step]))
    bend = 2 * value - low - high
    inside = value >= np.maximum(low, high)
    top = at + step * np.nan_to_num(np.where(inside, (high - low) / (2 * bend), 0))[:, None]
    top = np.where(inside[:, None], top, at + step * np.where(high > low, 2, -2)[:, None])
    tried = np.stack([at - step, at + step, top])
    ratio = np.where(inside, np.clip(bend**-0.5, 1 / 8, 2), 2)
    return *_best(at, value, tried, np.stack([low, high, height(top)])), ratio


def _best(
    at: np.ndarray, value: np.ndarray, tried: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values = np.vstack([value[None], values])
    return np.vstack([at[None], tried])[values.argmax(axis=0), range(len(at))], values.max(axis=0)


def _is_new(height: LogDensity, found: Peak, peaks: list[Peak]) -> bool:
    """Say whether a valley parts ``found`` from each peak, and replace one that it only betters."""
    for k, peak in enumerate(peaks):
        between = peak.at + np.array([[0.03], [0.25], [0.5], [0.75], [0.97]]) * (found.at - peak.at)
        if height(between).min() > min(peak.height, found.height) - 0.5:
            peaks[k] = max(peak, found, key=lambda each: each.height)
            return False
    return True
