"""Draws from a problem's priors."""

from typing import Any

import numpy as np

from bayeslin._model.problem import Block, Problem
from bayeslin._priors import Foreign, Horseshoe, Laplace, Ridge, StudentT


def draw_prior(
    problem: Problem, rng: np.random.Generator, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return phi and the hyper parameters, as `Posterior.sample` does."""
    if problem.flat_directions.size:
        raise ValueError(
            "A flat prior on a coefficient is improper, so the prior has no draws. Give every "
            "coefficient a proper prior; with Ridge or the default, the intercept's is one."
        )
    hyper = [_scale(problem.sigma, rng, size)]
    values = np.empty((size, problem.size))
    for block in problem.blocks:
        shape = (size, len(block.columns))
        if block.learnt:
            shared, sd = _learnt_scales(problem, block, hyper[0], rng)
            values[:, block.columns] = block.loc + sd * rng.standard_normal(shape)
            hyper.append(shared)
        else:
            values[:, block.columns] = _coefficients(block, hyper[0], rng, shape)
    if (noise := problem.likelihood) is not None:
        hyper.append(
            2 + rng.gamma(2, 10, size) if noise.df is None else _scale(noise.df, rng, size)
        )
    return problem.phi_of((values - problem.prior_map[1]).T).T, np.array(hyper).T


def _scale(prior: Any, rng: np.random.Generator, size: int) -> np.ndarray:
    return np.full(size, prior) if isinstance(prior, float) else prior._draw(rng, size)


def _learnt_scales(
    problem: Problem, block: Block, sigma: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    size = len(sigma)
    if not isinstance(block.prior, Horseshoe):
        shared = _scale(block.prior.scale, rng, size)
        return shared, shared[:, None]
    ratio, slab = problem.horseshoe_scales(block)
    shared = ratio * sigma * np.abs(rng.standard_cauchy(size))
    free = shared[:, None] * rng.standard_cauchy((size, len(block.columns)))
    precision = free**-2 + rng.gamma(2, 0.5, (size, 1)) / slab**2
    return shared, precision**-0.5 / problem.spread[block.columns]


def _coefficients(
    block: Block, sigma: np.ndarray, rng: np.random.Generator, shape: tuple[int, int]
) -> np.ndarray:
    prior = block.prior
    if isinstance(prior, Foreign):
        return prior._draw(rng, shape)
    if isinstance(prior, Laplace):
        return rng.laplace(prior.loc, prior.scale, shape)
    if isinstance(prior, StudentT):
        return prior.loc + prior.scale * rng.standard_t(prior.df, shape)
    noise = np.linalg.solve(block.precision_root[0], rng.standard_normal(shape).T).T
    return block.loc + noise * (sigma[:, None] if isinstance(prior, Ridge) else 1)
