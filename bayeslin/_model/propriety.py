"""Whether the posterior exists, and which of its moments do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from bayeslin._model.problem import Block, Problem
from bayeslin._model.tails import Tails
from bayeslin._priors import Flat, Horseshoe, Jeffreys, Ridge
from bayeslin._warnings import warn

# Columns that agree to this share of their size differ by rounding alone.
_RANK_TOLERANCE = 1e-13
_EPS = np.finfo(float).eps


def check_problem(problem: Problem, names: Sequence[str], normalised: bool) -> Problem:
    """Refuse a problem with no answer, and keep sigma above 0 where the data have no noise.

    A mode needs less than a distribution does: ``normalised`` asks for the latter.
    """
    _check_flat_directions(problem, names)
    for block in problem.learnt:
        _check_learnt_scale(problem, block, normalised)
    if isinstance(problem.sigma, float):
        return problem
    if (_sigma_order(problem) if normalised else problem.n - _flat_count(problem)) <= 0:
        raise ValueError(
            f"The posterior is improper: {problem.n} row(s) leave too little to learn sigma once "
            f"{_flat_count(problem)} coefficient(s) with a flat prior are fitted. Add rows, give "
            "the coefficients or sigma a proper prior, or pass a known `sigma`."
        )
    if isinstance(problem.sigma, Jeffreys) and fits_any_response(problem):
        raise ValueError(
            f"The posterior is improper: the model can pass through all {problem.n} rows, and "
            "Jeffreys() then puts infinite mass at sigma = 0. Give sigma a proper prior."
        )
    return _with_noise(problem)


def fits_any_response(problem: Problem) -> bool:
    """Whether the coefficients can pass through every row with no cost that grows as sigma → 0."""
    if problem.n > problem.size:
        return False
    others = [b for b in problem.blocks if not isinstance(b.prior, Flat | Ridge)]
    directions = np.hstack([problem.flat_directions, *map(problem.directions, others)])
    return _rank(problem, directions) >= problem.n


def find_tails(problem: Problem) -> Tails:
    """Return the order below which each scale has moments, and the coefficients that share it."""
    orders, directions = [np.inf], [np.empty((problem.size, 0))]
    if not isinstance(problem.sigma, float) and (order := _sigma_order(problem)) <= 2:
        ridges = [problem.directions(b) for b in problem.blocks if isinstance(b.prior, Ridge)]
        orders, directions = [order], [np.hstack([problem.flat_directions, *ridges])]
    for block in problem.learnt:
        orders.append(_scale_order(problem, block))
        unseen = np.empty((problem.size, 0))
        if orders[-1] <= 2:
            unseen = _null_directions(problem, _with_flat(problem, block))
        directions.append(unseen)
    return Tails(tuple(orders), tuple(directions))


def _flat_count(problem: Problem) -> int:
    return problem.flat_directions.shape[1]


def _with_flat(problem: Problem, block: Block) -> np.ndarray:
    return np.hstack([problem.flat_directions, problem.directions(block)])


def _sigma_order(problem: Problem) -> float:
    assert not isinstance(problem.sigma, float)
    # A flat scale can grow along with sigma, which takes one power off the tail.
    flat_scales = sum(isinstance(getattr(b.prior, "scale", 0), Flat) for b in problem.learnt)
    return problem.n - _flat_count(problem) + problem.sigma._tail - 1 - flat_scales


def _scale_order(problem: Problem, block: Block) -> float:
    if isinstance(block.prior, Horseshoe) or block.prior.scale._tail > 3:
        return np.inf
    seen = _rank(problem, _with_flat(problem, block)) - _flat_count(problem)
    return seen + block.prior.scale._tail - 1


def _check_learnt_scale(problem: Problem, block: Block, normalised: bool) -> None:
    if isinstance(getattr(block.prior, "scale", None), Jeffreys):
        raise ValueError(
            f"The posterior is improper: Jeffreys() puts infinite mass at {block.scale_name} = 0, "
            "which no data can rule out. Use HalfNormal, HalfCauchy or Flat there."
        )
    if _scale_order(problem, block) <= (0 if normalised else -1):
        raise ValueError(
            f"The posterior is improper: `{block.name}` has too few levels or columns of its own "
            "to learn their sd under Flat(). Give that sd a proper prior."
        )


def _check_flat_directions(problem: Problem, names: Sequence[str]) -> None:
    null = _null_directions(problem, problem.flat_directions)
    if not null.shape[1]:
        return
    cure = "give the coefficients a proper prior (the default, Normal or Ridge)"
    if problem.n < _flat_count(problem):
        raise ValueError(
            f"The posterior is improper: {problem.n} row(s) cannot determine "
            f"{_flat_count(problem)} coefficients with a flat prior. Add rows, or {cure}."
        )
    share = np.abs(problem.coordinates.reported()[0] @ null[:, 0]) * _raw_norms(problem)[:-1]
    involved = [f"`{names[k]}`" for k in np.flatnonzero(share > 1e-6 * share.max()).tolist()]
    listed = ", ".join(involved[:12]) + (", ..." if len(involved) > 12 else "")
    found = "are collinear" if len(involved) > 1 else "is 0 in every row"
    raise ValueError(
        f"The posterior is improper: {listed} {found}, and a flat prior cannot settle what the "
        f"data do not. Remove or rescale a term, or {cure}."
    )


def _with_noise(problem: Problem) -> Problem:
    """Put the residual at rounding level if it is below that, so that sigma stays positive."""
    rounding = 8 * _EPS * _raw_norms(problem)[-1]
    if abs(problem.data[-1, -1]) > 64 * rounding:
        return problem
    q, _, _, rank = _pivoted(problem, np.eye(problem.size))
    if rank >= problem.n or np.linalg.norm(problem.data[:, -1] @ q[:, rank:]) > 64 * rounding:
        return problem
    warn(
        "The model fits the rows exactly, so sigma and the intervals reflect only rounding. "
        "Check that the response is not computed from the predictors, or pass a known `sigma`."
    )
    data = problem.data.copy()
    # Along directions that the rows leave open, a smaller sigma would take rounding for data.
    data[-1, -1] = max(abs(data[-1, -1]), rounding * (1e5 if rank < problem.size else 1))
    return replace(problem, data=data)


def _raw_norms(problem: Problem) -> np.ndarray:
    """The size of each column before centring, which is what its rounding error follows."""
    where = problem.coordinates
    shift = np.r_[[0.0] * where.intercept, where.centre, where.level]
    norms = np.hypot(np.linalg.norm(problem.data, axis=0), np.sqrt(problem.total_weight) * shift)
    return np.where(norms > 0, norms, 1)


def _pivoted(
    problem: Problem, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return Q, R, the directions as scaled and reordered, and the rank of the data along them."""
    directions = directions / (_raw_norms(problem)[:-1] @ np.abs(directions))
    q, r, order = qr(problem.data[:, :-1] @ directions, pivoting=True)
    rank = int((np.abs(np.diag(r)) > _RANK_TOLERANCE).sum())
    return q, r, directions[:, order], min(rank, problem.n)


def _rank(problem: Problem, directions: np.ndarray) -> int:
    return _pivoted(problem, directions)[3] if directions.shape[1] else 0


def _null_directions(problem: Problem, directions: np.ndarray) -> np.ndarray:
    """Return the combinations of ``directions`` that change no fitted value."""
    if not directions.shape[1]:
        return directions
    _, r, ordered, rank = _pivoted(problem, directions)
    mix = solve_triangular(r[:rank, :rank], r[:rank, rank:])
    return ordered[:, rank:] - ordered[:, :rank] @ mix
