"""Trapezoidal quadrature over one or two log sds, with the step halved until it converges."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayeslin._posterior.grid import Axis, Grid, grid_points
from bayeslin._warnings import ConvergenceWarning, warn

# Takes sds (K, axes) to the log density of their logarithms, (K,).
LogDensity = Callable[[np.ndarray], np.ndarray]

REACH = 28.0  # in log(sd), either side of the guess
_DEPTH = 32.0  # a node this far below the mode, in log weight, is lost in rounding
_MAX_NODES = 80_000  # bounds the cost of every later answer
# The change on dropping every other node. Halving the step roughly squares the error.
_TOLERANCE = {1: 1e-7, 2: 1e-5}


def find_mode(log_density: LogDensity, guess: np.ndarray, free: Sequence[int]) -> tuple[Axis, ...]:
    """Return a coarse axis through the highest point for each scale, searching one at a time."""
    axes = [Axis(float(sd), 0.0, np.zeros(1)) for sd in guess]
    for k in list(free) * len(free):

        def line(x: np.ndarray, k: int = k) -> np.ndarray:
            sds = np.tile([axis.centre for axis in axes], (len(x), 1))
            sds[:, k] = guess[k] * np.exp(x)
            return log_density(sds)

        mode, width, zone = _search_line(line)
        ends = np.arcsinh((np.array([-REACH, REACH]) - np.clip(mode, 1 - REACH, REACH - 1)) / zone)
        step = max(width / zone, np.ptp(ends) / (2 * _MAX_NODES) ** (1 / len(free)))
        t = step * np.arange(np.floor(ends[0] / step), np.ceil(ends[1] / step) + 1)
        axes[k] = Axis(float(guess[k] * np.exp(mode)), zone, t)
    return tuple(axes)


def _search_line(line: LogDensity) -> tuple[float, float, float]:
    """Return the main mode, the smallest sd, and a zone that holds every mode with any mass."""
    x = np.linspace(-REACH, REACH, 113)
    value = np.pad(line(x), 1, constant_values=-np.inf)
    maxima = np.flatnonzero((value[1:-1] >= value[:-2]) & (value[1:-1] > value[2:]))
    maxima = maxima[np.argsort(-value[maxima + 1])[:3]]
    modes = np.array([_zoom(line, x[top], x[1] - x[0]) for top in maxima])
    best = modes[modes[:, 1].argmax()]
    # A prior in conflict with the data gives a second mode, which even spacing must reach.
    others = modes[modes[:, 1] > best[1] - _DEPTH]
    width = others[:, 2].min()
    return best[0], width, max(4 * width, np.abs(others[:, 0] - best[0]).max())


def _zoom(line: LogDensity, at: float, step: float) -> tuple[float, float, float]:
    """Return the location, log density and sd of the mode within ``step`` of ``at``."""
    for _ in range(12):
        x = at + step * np.linspace(-1, 1, 17)
        value = line(x)
        top = int(np.clip(value.argmax(), 1, 15))
        at, step = x[top], x[1] - x[0]
        curvature = 2 * value[top] - value[top - 1] - value[top + 1]
        if curvature < 1:
            break
    return at, value[top], min(step / np.sqrt(max(curvature, 1e-12)), 0.5)


def integrate(
    log_density: LogDensity, axes: tuple[Axis, ...], orders: Sequence[float]
) -> tuple[Grid, float]:
    """Return the converged grid and the log of the integral.

    ``orders`` says below which order each scale has moments; the grid is made to hold those.
    """
    powers = [2 if order > 2 else 1 if order > 1 else 0 for order in orders]
    free = [k for k, axis in enumerate(axes) if len(axis.t) > 1]
    while True:
        shape = [len(axis.t) for axis in axes]
        value = log_density(grid_points([axis.sd(axis.t) for axis in axes])).reshape(shape)
        for k in free:
            t = axes[k].t
            value += _along(np.log(axes[k].zone * np.cosh(t) * (t[1] - t[0])), k, value)
        axes, value = _trim(axes, value, free, powers)
        # Subtract the maximum first: with many rows the total has too few digits to normalise by.
        top, value = value.max(), value - value.max()
        mass = np.log(np.exp(value).sum())
        grid, total = Grid(axes, value - mass), top + mass
        # The log density of a billion rows is itself known to only so many digits.
        tolerance = max(_TOLERANCE[len(free)], 1e-15 * abs(total))
        errors = {k: _coarse_error(grid, k, powers[k]) for k in free}
        grid = replace(grid, error=max(errors.values()))
        unconverged = [k for k in free if errors[k] > tolerance]
        if tolerance > 0.5:
            warn(
                "With this many rows, rounding blurs the posterior of the sds, so their errors and "
                "intervals are rough. Check that `counts` are numbers of rows, and not `weights`.",
                ConvergenceWarning,
            )
            return grid, float(total)
        if not unconverged:
            return grid, float(total)
        if value.size * 2 ** len(unconverged) > _MAX_NODES:
            if grid.error > 1e-3:
                warn(
                    "The integral over the scales did not converge, so the fit may be inexact. "
                    'Compare it with `method="nuts"`.',
                    ConvergenceWarning,
                )
            return grid, float(total)
        axes = tuple(_halve(axis) if k in unconverged else axis for k, axis in enumerate(axes))


def _along(line: np.ndarray, k: int, like: np.ndarray) -> np.ndarray:
    return line.reshape([-1 if j == k else 1 for j in range(like.ndim)])


def _halve(axis: Axis) -> Axis:
    return replace(axis, t=np.linspace(axis.t[0], axis.t[-1], 2 * len(axis.t) - 1))


def _trim(
    axes: tuple[Axis, ...], value: np.ndarray, free: list[int], powers: list[int]
) -> tuple[tuple[Axis, ...], np.ndarray]:
    """Drop the outer nodes that count for nothing, in the mass or in a moment."""
    counts = value > value.max() - _DEPTH
    for k in free:
        tilted = value + _along(powers[k] * axes[k].zone * np.sinh(axes[k].t), k, value)
        counts |= tilted > tilted.max() - _DEPTH
    kept = tuple(slice(max(at.min() - 1, 0), at.max() + 2) for at in np.nonzero(counts))
    return tuple(replace(a, t=a.t[part]) for a, part in zip(axes, kept, strict=True)), value[kept]


def _coarse_error(grid: Grid, k: int, power: int) -> float:
    """How far sums over the odd and the even nodes of one axis disagree."""
    t = grid.axes[k].t
    sign = _along(np.where(np.arange(len(t)) % 2, -1.0, 1.0), k, grid.log_weights)
    weights = np.moveaxis(sign * np.exp(grid.log_weights), k, -1).reshape(-1, len(t))
    # The factor t catches a mode that lies midway between nodes, where odd and even agree.
    spread = np.sqrt(grid.marginal_weights(k) @ t**2) + (t[1] - t[0])
    moment = (grid.axes[k].sd(t) / grid.axes[k].centre) ** power
    tests = np.column_stack(
        [np.ones_like(t), t / spread, moment / (grid.marginal_weights(k) @ moment)]
    )
    return float(np.abs(weights @ tests).sum(axis=0).max())
