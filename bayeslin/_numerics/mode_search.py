"""Search a log density for its modes, and profile each for a first importance proposal."""

import numpy as np
from scipy.special import ndtr

from bayeslin._numerics import newton
from bayeslin._numerics.newton import LogDensity, Maximum
from bayeslin._numerics.proposal import SCORES, MarginalTransform, Proposal

_DISPLACEMENTS = np.array([-4.0, -16.0, 3.0])  # in a log sd: small, as good as 0, and large
_HELD_STEPS, _FREE_STEPS = 4, 3  # enough to leave one basin for another
_SECONDS, _MAX_SECONDS = 0.1, 1.5  # allowed for all the displacements, and for the first alone
_MAX_MODES = 4
_NEGLIGIBLE = 14.0  # in log mass: under a millionth
_BETWEEN = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9])[:, None]  # where to look for an antimode
_STRIDE, _MAX_ROOT = 1.2, 4.2  # in Normal scores: a profile's spacing, and its end (a tail of 10⁻⁵)
_CORRELATED = 0.3  # below this, moving the other coordinates changes a profile by under a tenth


def find_modes(
    logp: LogDensity, starts: np.ndarray, cost: float, axes: np.ndarray | None = None
) -> list[Maximum]:
    """Return the modes with any mass, in order of mass.

    A second mode assigns the same variance to other components. So from each mode every coordinate
    in turn, or each of ``axes``, is fixed far away while the rest are optimised, and then released.
    """
    d, logp = starts.shape[1], newton.guarded(logp)
    axes = np.arange(d) if axes is None else axes
    each_cost = cost * max(len(axes), 1) * (2 * d + 4) * (_HELD_STEPS + _FREE_STEPS)
    displacements = _DISPLACEMENTS[: max(int(_SECONDS / each_cost), each_cost < _MAX_SECONDS)]
    modes: list[Maximum] = []
    for explored in range(_MAX_MODES + 1):
        for mode in sorted(newton.ascend(logp, starts, cost=cost), key=lambda mode: -mode.value):
            if np.isfinite(mode.value) and _distinct(logp, [mode], modes):
                modes.append(mode)
        if explored == min(len(modes), _MAX_MODES) or not displacements.size * axes.size:
            break
        displaced = (modes[explored].at + np.eye(d)[axes, None] * displacements[:, None]).reshape(
            -1, d
        )
        held = np.repeat(axes, len(displacements))
        found = newton.ascend(
            logp, displaced, cost=cost, tolerance=0.1, diagonal_steps=_HELD_STEPS, held=held
        )
        found = newton.ascend(
            logp, _locations(found, d), cost=cost, tolerance=0.1, diagonal_steps=_FREE_STEPS
        )
        starts = _locations(_distinct(logp, found, modes), d)
    modes.sort(key=lambda mode: -log_mass(mode))
    return [mode for mode in modes if log_mass(mode) > log_mass(modes[0]) - _NEGLIGIBLE]


def nearest(modes: list[Maximum], points: np.ndarray) -> np.ndarray:
    """Return the index of the mode that each of (K, d) points is fewest sds from."""
    return np.argmin(
        [(((points - mode.at) / mode.widths) ** 2).sum(axis=1) for mode in modes], axis=0
    )


def _locations(modes: list[Maximum], d: int) -> np.ndarray:
    return np.reshape([mode.at for mode in modes if np.isfinite(mode.value)], (-1, d))


def _distinct(logp: LogDensity, found: list[Maximum], known: list[Maximum]) -> list[Maximum]:
    """Return those that are higher than each known mode, or parted from it by an antimode."""
    for mode in known:
        at = _locations(found, len(mode.at))
        found = [each for each in found if np.isfinite(each.value)]
        value = np.array([each.value for each in found])
        line = np.vstack([value, logp(at + _BETWEEN[..., None] * (mode.at - at))])
        valley = (line < np.minimum(np.maximum.accumulate(line), mode.value) - 0.5).any(axis=0)
        found = [found[k] for k in np.flatnonzero(valley | (value > mode.value + 1))]
    return found


def _covariance(mode: Maximum) -> np.ndarray:
    """Return the Laplace approximation's, bounded where the mode is flat."""
    eigenvalues, axes = np.linalg.eigh(mode.curvature)
    return axes / np.maximum(np.abs(eigenvalues), 0.2) @ axes.T


def log_mass(mode: Maximum) -> float:
    """Return the Laplace approximation to a mode's log mass, up to a constant."""
    return mode.value + np.linalg.slogdet(_covariance(mode))[1] / 2


def initial_proposal(logp: LogDensity, mode: Maximum) -> Proposal:
    """Return a Gaussian copula whose marginals follow the density's profile along each axis."""
    d, covariance = len(mode.at), _covariance(mode)
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    axis, sign = np.tile(np.arange(d), 2), np.repeat([-1, 1], d)
    # `root` is the root deviance: the Normal score at which the density falls as far.
    offset, root, stride = np.zeros(2 * d), np.zeros(2 * d), np.minimum(_STRIDE * sd[axis], 0.8)
    slope, seen = 1 / sd[axis], [[(0.0, 0.0)] for _ in range(d)]
    # The others move along their regression on the axis, by `moved` of its sds.
    regression = sign[:, None] * ((correlation - np.eye(d)) * sd)[axis]
    moved, correlated = np.zeros(2 * d), np.abs(regression / sd).max(axis=1) > _CORRELATED
    for _ in range(8):
        own = np.flatnonzero((root < _MAX_ROOT) & (offset < 25))
        offset[own] += stride[own]
        origins = mode.at + (sign * offset)[own, None] * np.eye(d)[axis[own]]
        # They follow the root, not the offset: an sd near 0 no longer affects them.
        expected = np.minimum(slope * stride, stride / sd[axis])[own]
        moved[own], values = _along_ridge(
            logp, origins, regression[own], moved[own] + expected, expected, correlated[own]
        )
        drops = mode.value - values
        found = np.sqrt(2 * drops.clip(0, 200))
        slope[own], root[own] = np.maximum((found - root[own]) / stride[own], 1e-3), found
        stride[own] = np.minimum(_STRIDE / slope[own], 2 * stride[own])
        for k in own:
            seen[axis[k]].append((sign[k] * offset[k], sign[k] * root[k]))
    values = mode.at[:, None] + [_marginal_quantiles(*np.array(sorted(each)).T) for each in seen]
    # The Hessian's correlations hold near the mode alone, so a skewed axis keeps less of them.
    low, middle, high = values[:, np.searchsorted(SCORES, [-2.01, -0.01, 1.99])].T
    kept = np.sqrt(1 - ((high + low - 2 * middle) / (high - low)) ** 2)
    correlation = np.where(np.eye(d), 1, correlation * np.outer(kept, kept))
    transform = MarginalTransform.through(values)
    # This mean puts the copula's mode at the density's, which skewed marginals would move.
    mean = transform.to_scores(mode.at[None])[0] @ (np.eye(d) - correlation)
    return Proposal(transform, np.ones(1), mean, correlation[None])


@np.errstate(all="ignore")
def _along_ridge(
    logp: LogDensity,
    origins: np.ndarray,
    directions: np.ndarray,
    lengths: np.ndarray,
    steps: np.ndarray,
    search: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths along some lines, and the log densities there.

    Where ``search`` holds, a parabolic line search improves them. A straight profile would fall off
    a curved ridge, as where two variance components trade off, and so miss a long tail.
    """
    values = logp(origins + lengths[:, None] * directions)
    origins, directions, middle, steps = (a[search] for a in (origins, directions, lengths, steps))
    steps = np.maximum(steps, 0.2)
    tried = middle + np.array([[-0.5], [0.5]]) * steps
    low, high = (logp(origins + each[:, None] * directions) for each in tried)
    shift = (high - low) / np.maximum(2 * values[search] - low - high, 1e-9) / 4
    vertex = middle + np.nan_to_num(shift).clip(-2, 2) * steps
    found = np.array([values[search], low, high, logp(origins + vertex[:, None] * directions)])
    lengths[search] = np.choose(found.argmax(axis=0), [middle, *tried, vertex])
    values[search] = found.max(axis=0)
    return lengths, values


def _marginal_quantiles(offsets: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return the quantiles at `SCORES` of the density whose root deviance is a cubic spline."""
    knots = offsets / np.ptp(offsets)

    def basis(x: np.ndarray) -> np.ndarray:
        return np.column_stack([np.abs(x[:, None] - knots) ** 3, np.ones(len(x)), x])

    system = basis(knots)
    system = np.vstack([system, np.pad(system[:, -2:].T, ((0, 0), (0, 2)))])
    spline = np.linalg.solve(system, np.append(np.arcsinh(roots / 2), [0, 0]))
    ends = np.concatenate([[3 * knots[0] - 2 * knots[1]], knots, [3 * knots[-1] - 2 * knots[-2]]])
    grid = np.interp(np.linspace(0, len(ends) - 1, 500), range(len(ends)), ends)
    middles = (grid[1:] + grid[:-1]) / 2
    mass = np.exp(-2 * np.sinh((basis(middles) @ spline).clip(-2, 2)) ** 2) * np.diff(grid)
    return np.interp(ndtr(SCORES), np.append(0, mass.cumsum() / mass.sum()), grid) * np.ptp(offsets)
