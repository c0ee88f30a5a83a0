"""A Gaussian approximation to the problem. It only chooses coordinates, never the answer."""

from dataclasses import replace

import numpy as np

from bayeslin._engines.exact import locate
from bayeslin._likelihoods import Gaussian
from bayeslin._model import Block, Problem
from bayeslin._model.covariances import Covariance
from bayeslin._priors import Flat, Foreign, HalfCauchy, Laplace, Normal
from bayeslin._sufficient import factor_of

_MAX_ROUNDS = 40  # a guard: stopping early costs only speed
_TYPICAL_DF = 4.0  # where it is unknown: heavy tails, but a finite variance


def gaussian_surrogate(problem: Problem) -> Problem:
    """Replace heavy tails by reweighted Normals, as in iteratively reweighted least squares."""
    if isinstance(problem.sigma, Flat | Foreign):
        problem = replace(problem, sigma=HalfCauchy(problem.typical_sigma()))
    if problem.gaussian:
        return problem
    tails = {block: _t_approximation(block) for block in problem.blocks if not block.gaussian}
    # Start wide, so that a coefficient far out in its prior's tail is found there.
    normals = {part.block: _wide(problem, part) for part in problem.covariances} | {
        block: Normal(
            loc, np.maximum(scale, 10 * problem.spread[-1] / problem.spread[block.columns])
        )
        for block, (_, loc, scale) in tails.items()
    }
    data, phi = problem.data, None
    matrix, shift = problem.prior_map
    for _ in range(_MAX_ROUNDS):
        current = _with_normals(problem, normals, data)
        family, axes = locate(current)
        sigma, previous = axes[0].centre, phi
        node = family.at(np.array([[sigma]]))
        phi = family.centre + family.basis @ node.means[0]
        variance = (matrix @ family.basis) ** 2 @ node.variances[0]
        if previous is not None and np.all((matrix @ (phi - previous)) ** 2 < 0.01 * variance):
            break
        for block, (df, loc, scale) in tails.items():
            square = ((matrix @ phi + shift)[block.columns] - loc) ** 2 + variance[block.columns]
            if isinstance(block.prior, Laplace):
                normals[block] = Normal(loc, np.sqrt(scale * np.sqrt(square)))
            else:
                normals[block] = Normal(loc, np.sqrt((df * scale**2 + square) / (df + 1)))
        data = _reweighted(problem, phi, sigma)
    return _with_normals(problem, {block: normals[block] for block in tails}, data)


def _wide(problem: Problem, part: Covariance) -> Normal:
    own = np.split(part.block.columns, part.effects)
    sds = [problem.typical_sd(replace(part.block, columns=columns)) for columns in own]
    return Normal(part.block.loc, 10 * np.repeat(sds, len(own[0])))


def _with_normals(problem: Problem, normals: dict[Block, Normal], data: np.ndarray) -> Problem:
    blocks = (replace(b, prior=normals[b]) if b in normals else b for b in problem.blocks)
    return replace(problem, blocks=tuple(blocks), data=data, likelihood=Gaussian())


def _t_approximation(block: Block) -> tuple[np.ndarray | float, np.ndarray, np.ndarray]:
    """Return a df, location and scale that describe the block's prior roughly."""
    prior = block.prior
    if not isinstance(prior, Foreign):
        return getattr(prior, "df", _TYPICAL_DF), block.loc, prior.scale
    try:
        draws = prior._draw(np.random.default_rng(0), (1000, len(block.columns)))
    except ValueError:
        return _TYPICAL_DF, block.loc, np.asarray(1e3)  # an improper prior has no draws
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    return _TYPICAL_DF, middle, (high - low) / 2


def _reweighted(problem: Problem, phi: np.ndarray, sigma: float) -> np.ndarray:
    rows, where = problem.observations, problem.coordinates
    if problem.noise.gaussian or rows is None:
        return problem.data
    given = problem.noise.parameters[-1]
    df = given.prior if given.known else _TYPICAL_DF
    square = rows.precision * ((rows.y - where.level - where.rows(rows.x) @ phi) / sigma) ** 2
    precision = rows.precision * (df + 1) / (df + square)
    return where.triangle(factor_of(rows.x, rows.y, precision, rows.counts))
