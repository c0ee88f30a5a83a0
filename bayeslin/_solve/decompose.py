"""Factorise a Gaussian problem so that the coefficients are cheap to solve for at any scales."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular, svd

from bayeslin._model import Block, Problem
from bayeslin._numerics.triangular import r_factor
from bayeslin._solve.few_scales import Arrow, Pencil


def residuals(rows: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Return b − a·phi for rows ``[a | b]``, with 0 where it is only rounding error.

    An ill-conditioned basis would otherwise magnify that error into a correction.
    """
    left = rows[:, -1] - rows[:, :-1] @ phi
    rounding = 2 * np.finfo(float).eps * (np.abs(rows[:, :-1]) @ np.abs(phi))
    return np.where(np.abs(left) > rounding, left, 0)


def _constant(problem: Problem) -> float:
    """The part of the log evidence that no scale affects. It holds only for proper priors."""
    rows = np.vstack([problem.scaled_rows[len(problem.data) :], problem.fixed_rows])[:, :-1]
    rows = rows[:, rows.any(axis=0)]
    prior = np.linalg.slogdet(rows)[1] if rows.shape[0] == rows.shape[1] else 0.0
    return float(prior + (problem.log_weight - problem.n * np.log(2 * np.pi)) / 2)


def pencil(problem: Problem, sigma: float) -> Pencil:
    """Diagonalise the data's and the prior's precision together, most accurately near ``sigma``."""
    scaled, fixed, p = problem.scaled_rows / sigma, problem.fixed_rows, problem.size
    stacked = np.vstack([scaled, fixed])
    q, r = np.linalg.qr(stacked[:, :-1])
    centre = solve_triangular(r, q.T @ stacked[:, -1])
    left, data, right = q[: len(scaled)], np.ones(p), np.eye(p)
    if len(fixed):
        left, data, right = svd(left, full_matrices=False)
    prior = q[len(scaled) :] @ right.T
    data_residual, prior_residual = residuals(scaled, centre), residuals(fixed, centre)
    target = left.T @ data_residual
    volume = np.log(np.abs(np.diag(r))).sum() + problem.scaled_count * np.log(sigma)
    return Pencil(
        centre=centre,
        basis=solve_triangular(r, right.T),
        reference=sigma,
        data=data,
        target=target,
        data_rest=float(np.sum((data_residual - left @ target) ** 2)),
        prior=np.linalg.norm(prior, axis=0),
        pull=prior.T @ prior_residual,
        prior_rest=float(prior_residual @ prior_residual),
        count=problem.scaled_count,
        constant=_constant(problem) - float(volume),
    )


def arrow(problem: Problem, block: Block) -> Arrow:
    """Make the columns with an estimated sd orthogonal, by their SVD."""
    if apart := problem.apart():
        found, rotation = arrow(apart[0], block), apart[1]
        return replace(found, centre=rotation @ found.centre, basis=rotation @ found.basis)
    q, p = len(block.columns), problem.size
    others = np.setdiff1d(np.arange(p + 1), block.columns)
    centre, basis = np.zeros(p), np.zeros((p, p))
    centre[block.columns] = block.loc
    rest = problem.scaled_rows[:, others]
    rest[:, -1] -= problem.scaled_rows[:, :-1] @ centre
    left, singular, right = svd(problem.scaled_rows[:, block.columns])
    # Rounding must not pass for information when the sd is huge.
    singular[singular < 1e-14 * singular[0]] = 0
    basis[block.columns, :q] = right.T
    basis[others[:-1], q:] = np.eye(p - q)
    rotated = left.T @ rest
    return Arrow(
        centre=centre,
        basis=basis,
        singular=singular,
        linked=rotated[:q],
        unlinked=r_factor(rotated[q:]),
        fixed=problem.fixed_rows[:, others],
        count=problem.scaled_count,
        constant=_constant(problem),
    )
