"""The Gaussian bandwidth with the least leave-one-out error."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._classic.local.estimates import some_rows
from bayeslin._classic.local.kernels import Gaussian
from bayeslin._classic.local.polynomial import LocalPolynomial, polynomial_of
from bayeslin._progress import progress_bar

_EXACT_ROWS = 2000  # leave-one-out costs rows² for each bandwidth tried
_PROBES = 400  # rows that estimate a mean or median to a few per cent


def best_bandwidth(smoother: LocalPolynomial, progress: bool | None) -> float:
    """Return the leave-one-out bandwidth: exact on few rows, scaled from a sample on many."""
    n, dimensions = smoother.x.shape
    with progress_bar(progress, "Choosing the bandwidth", " trials") as bar:
        if n <= _EXACT_ROWS:
            return _search(smoother, bar)
        rows = some_rows(n, _EXACT_ROWS)
        sample = polynomial_of(
            smoother.x[rows], smoother.y[rows], np.ones(dimensions), smoother.degree, Gaussian(1)
        )
        # Bias grows as bandwidth^order and variance as 1 / (n·bandwidth^dimensions).
        order = 2 * (smoother.degree // 2 + 1)
        start = _search(sample, bar) * (_EXACT_ROWS / n) ** (1 / (2 * order + dimensions))
        return _narrow(smoother, start, bar)


def _squared_errors(
    smoother: LocalPolynomial, bandwidth: float, rows: np.ndarray, bar: Any
) -> np.ndarray:
    bar.update()
    trial = replace(smoother, kernel=Gaussian(bandwidth))
    return (smoother.y[rows] - trial.leave_out(rows).mean) ** 2


def spacing_of(x: np.ndarray) -> float:
    """Return the typical distance between neighbouring distinct points."""
    from scipy.spatial import KDTree

    points = np.unique(x, axis=0)
    if len(points) == 1:
        return 1.0  # every bandwidth gives the same fit
    probes = points[some_rows(len(points), _PROBES)]
    return float(np.median(KDTree(points).query(probes, k=2)[0][:, 1]))


def _search(smoother: LocalPolynomial, bar: Any) -> float:
    """Scan from under the rows' spacing to past their extent, then refine the best."""
    from scipy.optimize import minimize_scalar

    rows, spacing = np.arange(len(smoother.y)), spacing_of(smoother.x)
    extent = max(float(np.linalg.norm(np.ptp(smoother.x, axis=0))), spacing)

    def error(log_ratio: float) -> float:
        return float(_squared_errors(smoother, extent * np.exp(log_ratio), rows, bar).mean())

    grid = np.arange(np.log(4), np.log(max(spacing / extent, 1e-12) / 6), -np.log(1.6))
    errors = np.array([error(point) for point in grid])
    # Among errors equal but for rounding, as on noiseless data, the smoothest fit wins.
    rounding = 1e-24 * np.mean(smoother.y**2)
    best = int(np.argmax(errors <= errors.min() * (1 + 1e-9) + rounding))
    if best == 0:
        return float(4 * extent)
    bounds = grid[min(best + 1, len(grid) - 1)], grid[best - 1]
    refined = minimize_scalar(error, bounds=bounds, method="bounded", options={"xatol": 0.005})
    return float(extent * np.exp(refined.x if refined.fun < errors[best] else grid[best]))


def _narrow(smoother: LocalPolynomial, start: float, bar: Any) -> float:
    """Look for detail too fine for the sample: halve the bandwidth where that clearly helps."""
    rows, floor = some_rows(len(smoother.y), _PROBES), spacing_of(smoother.x) / 2
    best, least = start, _squared_errors(smoother, start, rows, bar)
    trial = start / 2
    while trial > floor:
        errors = _squared_errors(smoother, trial, rows, bar)
        gain = least - errors
        margin = 2.5 * gain.std() / np.sqrt(len(gain))
        if gain.mean() > margin:
            best, least = trial, errors
        elif errors.mean() > 1.2 * least.mean():
            break  # variance has taken over, and only grows from here
        trial /= 2
    return best
