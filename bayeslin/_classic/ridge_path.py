"""Ridge regression at many penalties from one decomposition."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from bayeslin._classic.inputs import fixed_effects_dataset

_EPS = np.finfo(float).eps
_BLOCK = 4096  # rows at a time, so that rows × penalties is never held


@dataclass(frozen=True, eq=False, repr=False)
class RidgePath:
    """Ridge fits at m penalties.

    Attributes:
        penalties: Shape (m,), in the order given.
        coef: A row per penalty and a column per coefficient, intercept first.
        loo_rmse: Root mean square leave-one-out error by penalty, in the units of the response.
        best_penalty: The penalty with the least ``loo_rmse``.
        response: The formula's left side.
    """

    penalties: np.ndarray
    coef: pd.DataFrame
    loo_rmse: pd.Series
    best_penalty: float
    response: str

    def __repr__(self) -> str:
        return (
            f"RidgePath of {self.response}: {len(self.penalties)} penalties from "
            f"{self.penalties.min():.4g} to {self.penalties.max():.4g}; best "
            f"{self.best_penalty:.4g}, with leave-one-out RMS error {self.loo_rmse.min():.4g}"
        )


def ridge_path(
    formula: Any,
    data: Any,
    penalties: ArrayLike | None = None,
    *,
    intercept: bool = True,
    missing: str = "drop",
    functions: Mapping[str, Callable] | None = None,
) -> RidgePath:
    """Minimise RSS + penalty·‖coef‖² at each penalty, and score each by exact leave-one-out.

    Takes a formula and a table, or ``X`` and ``y``, as ``fit`` does. The intercept is not
    penalised and the columns are used as given, so each row of ``coef`` is the MAP fit with
    ``prior=Ridge(penalty)``. The default is 100 penalties, from hardly any shrinkage to nearly
    complete shrinkage.

    >>> path = ridge_path("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]}, [0, 10])
    >>> path.coef["x"].round(6).tolist()
    [0.8, 0.4]
    """
    grid = None if penalties is None else _checked(penalties)
    dataset, source = fixed_effects_dataset(
        "ridge_path", formula, data, intercept=intercept, missing=missing, functions=functions
    )
    rows, centred = dataset.rows(*source), dataset.design.intercept
    if len(rows.y) < 2:
        raise ValueError("Leave-one-out needs at least 2 rows; found 1.")
    (x, x_mean), (y, y_mean) = _centre(rows.x, centred), _centre(rows.y - rows.offset, centred)
    u, s, vt = _decompose(x)
    if grid is None:
        grid = np.geomspace(s.min() ** 2 / 1e4, s.max() ** 2 * 1e3, 100)
    if len(s) < x.shape[1] and not grid.all():
        raise ValueError(
            f"Penalty 0 has no single answer: only {len(s)} of the {x.shape[1]} columns are "
            "independent. Use penalties above 0."
        )
    coef = (u.T @ y * s / (s**2 + grid[:, None])) @ vt
    if centred:
        coef = np.column_stack([y_mean - coef @ x_mean, coef])
    error = _loo_rmse(u, s, y, grid, centred)
    index = pd.Index(grid, name="penalty")
    grid.flags.writeable = False
    return RidgePath(
        penalties=grid,
        coef=pd.DataFrame(coef, index, pd.Index(dataset.design.coefficient_names)),
        loo_rmse=pd.Series(error, index, name="loo_rmse"),
        best_penalty=float(grid[error.argmin()]),
        response=dataset.design.response,
    )


def _checked(penalties: ArrayLike) -> np.ndarray:
    grid = np.array(penalties, dtype=float, ndmin=1)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"`penalties` must be a list of numbers; found shape {grid.shape}.")
    if (bad := grid[~np.isfinite(grid) | (grid < 0)]).size:
        raise ValueError(f"`penalties` must be finite and 0 or more; found {bad[0]}.")
    return grid


def _centre(values: np.ndarray, centred: bool) -> tuple[np.ndarray, Any]:
    if not centred:
        return values, 0.0
    shifted = values - values[0]  # makes a constant column exactly zero
    mean = shifted.mean(axis=0)
    shifted -= mean
    return shifted, values[0] + mean


def _decompose(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the thin SVD of ``x`` without its null space, whatever the columns' units."""
    norms = np.linalg.norm(x, axis=0)
    if not norms.any():
        raise ValueError("No predictor varies, so there is nothing to penalise. Add a predictor.")
    # Rank is judged on unit columns, so that a column in small units is not taken for rounding.
    unit = np.divide(x, np.where(norms > 0, norms, 1), order="F")
    q, r, order = linalg.qr(unit, mode="economic", pivoting=True, overwrite_a=True)
    rank = np.count_nonzero(np.abs(np.diag(r)) > _EPS * (100 + np.sqrt(x.size)))
    r = r[:rank, np.argsort(order)] * norms
    u, s, vt = linalg.svd(r, full_matrices=False)
    if s[-1] < 1e-6 * s[0]:
        # Slower, but on a triangle graded from large to small it keeps the small values' digits.
        rotation, graded, order = linalg.qr(r, mode="economic", pivoting=True)
        u, s, vt = linalg.svd(graded, full_matrices=False, lapack_driver="gesvd")
        u, vt = rotation @ u, vt[:, np.argsort(order)]
    return q[:, :rank] @ u, s, vt


def _loo_rmse(
    u: np.ndarray, s: np.ndarray, y: np.ndarray, grid: np.ndarray, centred: bool
) -> np.ndarray:
    """Return the RMS of residual / (1 − leverage), by penalty.

    Both are written as their least-squares value plus what shrinkage adds, which does not
    cancel when the fit nearly interpolates.
    """
    shrinkage, projection = grid / (s[:, None] ** 2 + grid), u.T @ y
    total = np.zeros(len(grid))
    for start in range(0, len(y), _BLOCK):
        block = u[start : start + _BLOCK]
        slack = 1 - centred / len(y) - (block**2).sum(axis=1)
        residual = y[start : start + _BLOCK] - block @ projection
        interpolated = slack < 1e-13
        slack[interpolated] = residual[interpolated] = 0
        numerator = residual[:, None] + (block * projection) @ shrinkage
        denominator = slack[:, None] + block**2 @ shrinkage
        # Unpenalised, a row that alone sets a coefficient cannot be predicted without it.
        errors = np.divide(
            numerator, denominator, out=np.full_like(numerator, np.inf), where=denominator > 0
        )
        total += (errors**2).sum(axis=0)
    return np.sqrt(total / len(y))
