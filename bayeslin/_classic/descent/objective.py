"""The least-squares objective, and the Hessian eigenvalues that bound the step size."""

from dataclasses import dataclass

import numpy as np

from bayeslin._sufficient import Factor


@dataclass(frozen=True, eq=False)
class Objective:
    """J(coef) = ½‖a·coef − b‖², which equals ½·RSS + ½·Σ penalties·coef² at no cost in n."""

    a: np.ndarray  # (rows, p)
    b: np.ndarray  # (rows,)
    penalties: np.ndarray  # (p,)
    best_residual: np.ndarray  # a·coef − b at the minimum
    max_eigenvalue: float  # the Hessian's largest eigenvalue
    min_eigenvalue: float  # and its smallest one above zero

    def loss(self, coef: np.ndarray) -> np.ndarray:
        """Return J for coefficients of shape (..., p)."""
        return 0.5 * ((coef @ self.a.T - self.b) ** 2).sum(axis=-1)

    def distance(self, coef: np.ndarray) -> np.ndarray:
        """Return √(2·(J − min J)), without the cancellation of that difference."""
        return np.linalg.norm(coef @ self.a.T - self.b - self.best_residual, axis=-1)


def objective_of(factor: Factor, intercept: bool, penalty: float) -> Objective:
    """Return J for the features as given, not centred."""
    r = np.array(factor.r)
    r[0, 1:] += r[0, 0] * factor.shift
    a, b = r[:, 0 if intercept else 1 : -1], r[:, -1]
    if not a.any():
        raise ValueError("The model has no column that is not zero. Add a predictor.")
    penalties = np.full(a.shape[1], penalty)
    penalties[: int(intercept)] = 0
    if penalty:
        a, b = np.vstack([a, np.diag(np.sqrt(penalties))]), np.append(b, np.zeros(len(penalties)))
    # On unit columns, a feature in small units is not mistaken for rounding error.
    norms = np.linalg.norm(a, axis=0)
    unit = a / np.where(norms > 0, norms, 1)
    solution, _, rank, _ = np.linalg.lstsq(unit, b, rcond=1e-13)
    curvatures = np.linalg.svd(a, compute_uv=False) ** 2
    min_eigenvalue = max(curvatures[rank - 1], curvatures[0] * 1e-32)
    return Objective(a, b, penalties, unit @ solution - b, curvatures[0], min_eigenvalue)


def batch_curvature(objective: Objective, x: np.ndarray, batch_size: int) -> float:
    """Return a bound on the largest Hessian eigenvalue of any batch of the rows ``x``."""
    longest = np.sort(np.einsum("ij,ij->i", x, x))[-batch_size:].sum()
    return min(objective.max_eigenvalue, longest + objective.penalties.max() * batch_size / len(x))
