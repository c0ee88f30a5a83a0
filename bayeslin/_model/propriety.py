"""Whether the posterior exists, and which of its moments do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular

from bayeslin._hyperparameters import Parameter
from bayeslin._model.finite_moments import FiniteMoments
from bayeslin._model.problem import Block, Problem
from bayeslin._priors import Flat, Jeffreys, Ridge
from bayeslin._warnings import warn

# Columns that agree to this share of their size differ by rounding alone.
_RANK_TOLERANCE = 1e-13
_EXACT = (
    "The model fits the rows exactly, so sigma and the intervals reflect only rounding. "
    "Check that the response is not computed from the predictors, or pass a known `sigma`."
)
_MOST_SPELLED = 2000
_EPS = np.finfo(float).eps


def check_problem(problem: Problem, names: Sequence[str], normalised: bool) -> Problem:
    """Refuse a problem with no answer, and keep sigma above 0 where the data have no noise.

    A mode needs less than a distribution does: ``normalised`` asks for the latter.
    """
    _check_flat_directions(problem, names)
    for scale in _scales(problem):
        _check_estimated_scale(problem, scale, normalised)
    if problem.sigma_known:
        return problem
    if (_sigma_order(problem) if normalised else problem.n - _flat_count(problem)) <= 0:
        raise ValueError(
            f"The posterior is improper: {problem.n} row(s) cannot determine sigma once "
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
    if problem.n > problem.count:
        return False
    if problem.count > problem.size:
        return problem.n <= problem.cells.shape[1] + problem.size and (
            problem.count > _MOST_SPELLED or fits_any_response(problem.one_hot())
        )
    others = [b for b in problem.blocks if not b.prior._scales_with_sigma]
    directions = np.hstack([problem.flat_directions, *map(problem.directions, others)])
    return _rank(problem, directions) >= problem.n


def find_finite_moments(problem: Problem) -> FiniteMoments:
    """Return the order below which each scale has moments, and the coefficients that share it."""
    sigma = int(problem.noise.additive)
    orders, directions = [np.inf] * sigma, [np.empty((problem.count, 0))] * sigma
    if not problem.sigma_known and (order := _sigma_order(problem)) <= 2:
        ridges = [problem.directions(b) for b in problem.blocks if isinstance(b.prior, Ridge)]
        along = np.hstack([problem.flat_directions, *ridges])
        orders, directions = [order], [np.pad(along, ((0, problem.count - problem.size), (0, 0)))]
    for scale in _scales(problem):
        orders.append(_scale_order(problem, scale))
        unseen = np.empty((problem.count, 0))
        if orders[-1] <= 2 and scale.block and (held := problem.holding(scale.block)):
            null = _null_directions(held[0], _with_flat(*held[:2]))
            unseen = np.zeros((problem.count, null.shape[1]))
            unseen[held[2]] = null
        directions.append(unseen)
    return FiniteMoments(tuple(orders), tuple(directions))


def undetermined(problem: Problem, columns: list[int]) -> Callable[[Any], np.ndarray]:
    """Return a test of which rows need a mix of these columns that the data say nothing of."""
    sizes = _raw_norms(problem)[columns]
    null = _null_directions(problem, np.eye(problem.size)[:, columns])[columns]
    if not null.shape[1]:
        return lambda rows: np.zeros(rows.shape[0], bool)
    across = np.linalg.qr(null * sizes[:, None])[0] / sizes[:, None]
    return lambda rows: (
        np.linalg.norm(rows[:, columns] @ across, axis=1)
        > 1e-7 * (abs(rows[:, columns]) @ (1 / sizes))
    )


def _scales(problem: Problem) -> list[Parameter]:
    return [each for each in problem.hypers.parameters if each.kind == "scale"]


def _flat_count(problem: Problem) -> int:
    return problem.flat_directions.shape[1]


def _with_flat(problem: Problem, block: Block) -> np.ndarray:
    return np.hstack([problem.flat_directions, problem.directions(block)])


def _sigma_order(problem: Problem) -> float:
    assert not isinstance(problem.sigma, float)
    # A flat scale can grow along with sigma, which takes one power off the tail.
    flat_scales = sum(isinstance(scale.prior, Flat) for scale in _scales(problem))
    return problem.n - _flat_count(problem) + problem.sigma._tail_power - 1 - flat_scales


def _scale_order(problem: Problem, scale: Parameter) -> float:
    if (
        scale.block is None
        or scale.prior._tail_power > 3
        or not (held := problem.holding(scale.block))
    ):
        return np.inf
    return (
        _rank(held[0], _with_flat(*held[:2])) - _flat_count(problem) + scale.prior._tail_power - 1
    )


def _check_estimated_scale(problem: Problem, scale: Parameter, normalised: bool) -> None:
    if isinstance(scale.prior, Jeffreys):
        raise ValueError(
            f"The posterior is improper: Jeffreys() puts infinite mass at {scale.name} = 0, "
            "which no data can rule out. Use HalfNormal, HalfCauchy or Flat there."
        )
    if scale.block and _scale_order(problem, scale) <= (0 if normalised else -1):
        raise ValueError(
            f"The posterior is improper: `{scale.block.name}` has too few levels or columns of its "
            "own to estimate their sd under Flat(). Give that sd a proper prior."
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
    share = np.abs(problem.coordinates.at_origin()[0] @ null[:, 0]) * _raw_norms(problem)[:-1]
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
    if problem.count > problem.size:
        within = problem.ungrouped_rows / _raw_norms(problem)
        fit, _, rank, _ = np.linalg.lstsq(within[:, :-1], within[:, -1], _RANK_TOLERANCE)
        left = np.linalg.norm(within[:, -1] - within[:, :-1] @ fit)
        if (
            left > 512 * _EPS
            or problem.n <= problem.cells.shape[1] + rank
            or not _one_chain(problem)
        ):
            return problem
        warn(_EXACT)
        # The solvers square the ratio of an effect to sigma, so sigma must stay above its root.
        return problem.with_scatter(max(1e5 * rounding, 1e-5 * abs(problem.data[-1, -1])) ** 2, 0)
    if abs(problem.data[-1, -1]) > 64 * rounding:
        return problem
    q, _, _, rank = _pivoted(problem, np.eye(problem.size))
    if rank >= problem.n or np.linalg.norm(problem.data[:, -1] @ q[:, rank:]) > 64 * rounding:
        return problem
    warn(_EXACT)
    data = problem.data.copy()
    # Along directions that the rows leave open, a smaller sigma would take rounding for data.
    data[-1, -1] = max(abs(data[-1, -1]), rounding * (1e5 if rank < problem.size else 1))
    return replace(problem, data=data)


def _one_chain(problem: Problem) -> bool:
    """Whether one grouping's effects alone can pass through all the cells."""
    sizes = (np.minimum(np.bincount(m.codes), m.values.shape[1]).sum() for m in problem.members)
    return bool(max(sizes) == problem.cells.shape[1])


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
    mix[np.abs(mix) < 1e-10] = 0  # or rounding would draw in coefficients that take no part
    return ordered[:, rank:] - ordered[:, :rank] @ mix
