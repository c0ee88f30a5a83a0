"""Joint draws from the prior, for prior predictive checks."""

import numpy as np

from bayeslin._model.problem import Block, Problem


def draw_prior(
    problem: Problem, rng: np.random.Generator, size: int, levels: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return phi, with or without the sparse random effects, and the hyperparameters."""
    if problem.flat_directions.size:
        raise ValueError(
            "A flat prior on a coefficient is improper, so the prior has no draws. Give every "
            "coefficient a proper prior; with Ridge or the default, the intercept's is one."
        )
    hypers, count = problem.hypers, problem.count if levels else problem.size
    values, hyper = np.empty((size, count)), np.empty((size, len(hypers)))
    hyper[:, hypers.places[problem.noise]] = problem.noise.draw(rng, size)
    covariances, sigma = {each.block: each for each in problem.covariances}, hyper[:, 0]
    for block in dict.fromkeys([*problem.blocks, *covariances]):
        shape = (size, len(block.columns))
        if (covariance := covariances.get(block)) is None:
            values[:, block.columns] = _coefficients(block, sigma, rng, shape)
        elif block.prior._local:
            hyper[:, hypers.places[covariance]], sd = _horseshoe(problem, block, sigma, rng)
            values[:, block.columns] = sd * rng.standard_normal(shape)
        else:
            own = hyper[:, hypers.places[covariance]] = covariance.draw(rng, size)
            if block.columns[0] >= count:
                continue
            noise = rng.standard_normal((*shape, 1))
            covariance.times_root(own, np.ones(size), noise)
            values[:, block.columns] = block.loc + noise[..., 0]
    dense = values[:, : problem.size]
    dense[:] = problem.phi_of((dense - problem.prior_map[1]).T).T
    return values, hyper


def _horseshoe(
    problem: Problem, block: Block, sigma: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    size, (ratio, slab) = len(sigma), problem.horseshoe_scales(block)
    shared = (ratio * sigma * np.abs(rng.standard_cauchy(size)))[:, None]
    free = shared * rng.standard_cauchy((size, len(block.columns)))
    precision = free**-2 + rng.gamma(2, 0.5, (size, 1)) / slab**2
    return shared, precision**-0.5 / problem.spread[block.columns]


def _coefficients(
    block: Block, sigma: np.ndarray, rng: np.random.Generator, shape: tuple[int, int]
) -> np.ndarray:
    prior = block.prior
    if not block.gaussian:
        return prior._draw(rng, shape)
    noise = np.linalg.solve(block.precision_root[0], rng.standard_normal(shape).T).T
    return block.loc + noise * (sigma[:, None] if prior._with_sigma else 1)
