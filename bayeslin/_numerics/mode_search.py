"""A first look at a density: where its peaks are, and what shape each has."""

import numpy as np
from scipy.special import ndtr

from bayeslin._numerics import newton
from bayeslin._numerics.newton import LogDensity, Maximum
from bayeslin._numerics.proposal import SCORES, Bend, Proposal

_PUSHES = np.array([-4.0, -16.0, 3.0])
_HELD, _FREED = 4, 3  # steps
_SEARCH, _DEAREST_SEARCH = 0.1, 1.5  # seconds: for all the pushes, and for the first alone
_MOST_PEAKS = 4
_NEGLIGIBLE = 14.0  # nats of mass
_BETWEEN = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9])[:, None]
_STRIDE, _DEEP = 1.2, 4.2  # in Normal scores


def find_modes(
    logp: LogDensity, starts: np.ndarray, cost: float, axes: np.ndarray | None = None
) -> list[Maximum]:
    """Return the peaks that hold any mass, the heaviest first.

    A second peak is a second account of the same variance. So from each peak every coordinate in
    turn, or each of ``axes``, is held far off while the rest take over its part, and is then freed.
    """
    d, logp = starts.shape[1], newton.guarded(logp)
    axes = np.arange(d) if axes is None else axes
    each_push = cost * max(len(axes), 1) * (2 * d + 4) * (_HELD + _FREED)
    pushes = _PUSHES[: max(int(_SEARCH / each_push), each_push < _DEAREST_SEARCH)]
    tops: list[Maximum] = []
    for explored in range(_MOST_PEAKS + 1):
        for top in sorted(newton.climb(logp, starts, cost=cost), key=lambda top: -top.value):
            if np.isfinite(top.value) and _apart(logp, [top], tops):
                tops.append(top)
        if explored == min(len(tops), _MOST_PEAKS) or not pushes.size * axes.size:
            break
        pushed = (tops[explored].at + np.eye(d)[axes, None] * pushes[:, None]).reshape(-1, d)
        held = np.repeat(axes, len(pushes))
        found = newton.climb(logp, pushed, cost=cost, gain=0.1, rough=_HELD, held=held)
        found = newton.climb(logp, _places(found, d), cost=cost, gain=0.1, rough=_FREED)
        starts = _places(_apart(logp, found, tops), d)
    tops.sort(key=lambda top: -log_mass(top))
    return [top for top in tops if log_mass(top) > log_mass(tops[0]) - _NEGLIGIBLE]


def nearest(tops: list[Maximum], points: np.ndarray) -> np.ndarray:
    """Return the index of the peak that each of (K, d) points is fewest widths from."""
    return np.argmin([(((points - top.at) / top.widths) ** 2).sum(axis=1) for top in tops], axis=0)


def _places(tops: list[Maximum], d: int) -> np.ndarray:
    return np.reshape([top.at for top in tops if np.isfinite(top.value)], (-1, d))


def _apart(logp: LogDensity, found: list[Maximum], known: list[Maximum]) -> list[Maximum]:
    """Return those that are higher than each known peak, or parted from it by a valley."""
    for top in known:
        at = _places(found, len(top.at))
        found = [each for each in found if np.isfinite(each.value)]
        value = np.array([each.value for each in found])
        line = np.vstack([value, logp(at + _BETWEEN[..., None] * (top.at - at))])
        valley = (line < np.minimum(np.maximum.accumulate(line), top.value) - 0.5).any(axis=0)
        found = [found[k] for k in np.flatnonzero(valley | (value > top.value + 1))]
    return found


def _covariance(top: Maximum) -> np.ndarray:
    """Return Laplace's, held to a finite size where the peak is flat."""
    bends, axes = np.linalg.eigh(top.curvature)
    return axes / np.maximum(np.abs(bends), 0.2) @ axes.T


def log_mass(top: Maximum) -> float:
    """Roughly, and up to a constant."""
    return top.value + np.linalg.slogdet(_covariance(top))[1] / 2


def outline(logp: LogDensity, top: Maximum) -> Proposal:
    """Return a proposal whose margins follow the density down both sides of a peak on each axis."""
    d, covariance = len(top.at), _covariance(top)
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    axis, sign = np.tile(np.arange(d), 2), np.repeat([-1, 1], d)
    # A depth is the Normal score at which a Normal density would have fallen as far.
    offset, depth, stride = np.zeros(2 * d), np.zeros(2 * d), np.minimum(_STRIDE * sd[axis], 0.8)
    slope, seen = 1 / sd[axis], [[(0.0, 0.0)] for _ in range(d)]
    for _ in range(8):
        own = np.flatnonzero((depth < _DEEP) & (offset < 25))
        offset[own] += stride[own]
        # The others follow the depth, not the offset: they stop caring about an sd that is near 0.
        expected = np.minimum(depth + slope * stride, offset / sd[axis])
        shifts = (correlation * sd)[axis] * expected[:, None]
        shifts[range(2 * d), axis] = offset
        drops = top.value - logp(top.at + (sign[:, None] * shifts)[own])
        found = np.sqrt(2 * drops.clip(0, 200))
        slope[own], depth[own] = np.maximum((found - depth[own]) / stride[own], 1e-3), found
        stride[own] = np.minimum(_STRIDE / slope[own], 2 * stride[own])
        for k in own:
            seen[axis[k]].append((sign[k] * offset[k], sign[k] * depth[k]))
    values = top.at[:, None] + [_margin(*np.array(sorted(each)).T) for each in seen]
    return Proposal(Bend.through(values), np.ones(1), np.zeros((1, d)), correlation[None])


def _margin(offsets: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return the quantiles at `SCORES` of the density whose depths lie on a cubic spline."""
    knots = offsets / np.ptp(offsets)

    def basis(x: np.ndarray) -> np.ndarray:
        return np.column_stack([np.abs(x[:, None] - knots) ** 3, np.ones(len(x)), x])

    system = basis(knots)
    system = np.vstack([system, np.pad(system[:, -2:].T, ((0, 0), (0, 2)))])
    spline = np.linalg.solve(system, np.append(np.arcsinh(depths / 2), [0, 0]))
    ends = np.concatenate([[3 * knots[0] - 2 * knots[1]], knots, [3 * knots[-1] - 2 * knots[-2]]])
    grid = np.interp(np.linspace(0, len(ends) - 1, 500), range(len(ends)), ends)
    middles = (grid[1:] + grid[:-1]) / 2
    mass = np.exp(-2 * np.sinh((basis(middles) @ spline).clip(-2, 2)) ** 2) * np.diff(grid)
    return np.interp(ndtr(SCORES), np.append(0, mass.cumsum() / mass.sum()), grid) * np.ptp(offsets)
