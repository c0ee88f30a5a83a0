"""Joint draws from the prior, for prior predictive checks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin._model.problem import Block, Problem
from bayeslin._priors import Foreign, Prior


def check_proper(problem: Problem, names: Sequence[str] = ()) -> None:
    """Name the priors that cannot be drawn from. ``names`` are the coefficients'."""
    found = []
    for block in problem.blocks:
        flat: Any = np.full(len(block.columns), _improper(block.prior))
        if block.prior._scales_with_sigma:
            flat = block.precision_root[1].any(axis=1)
        if flat.any():
            listed = [names[k] for k in block.columns[flat][:5]] if names else [block.name]
            found.append(
                f"{block.prior} on `{'`, `'.join(listed)}`" + ", ..." * int(flat.sum() > 5)
            )
    for each in problem.hypers.parameters:
        # A flat prior on a bounded range is uniform.
        if _improper(each.prior) and np.isinf(each.support.ends).any():
            found.append(f"{each.prior} on `{each.name}`")
    if found:
        raise ValueError(
            f"An improper prior has no draws, and the model has {'; '.join(found[:5])}. Use proper "
            "priors there, such as the defaults."
        )


def _improper(prior: Any) -> bool:
    if isinstance(prior, Foreign):
        return type(prior.distribution).__name__ == "ImproperUniform"
    return isinstance(prior, Prior) and not prior._proper


def draw_prior(
    problem: Problem, rng: np.random.Generator, size: int, levels: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return phi, with or without the sparse random effects, and the hyperparameters."""
    check_proper(problem)
    hypers, count = problem.hypers, problem.count if levels else problem.size
    values, hyper = np.empty((size, count)), np.empty((size, len(hypers)))
    hyper[:, hypers.places[problem.noise]] = problem.noise.draw(rng, size)
    covariances, sigma = {each.block: each for each in problem.covariances}, hypers.sigma(hyper)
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
    problem.without_intercept(values, hyper)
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
    return block.loc + noise * (sigma[:, None] if prior._scales_with_sigma else 1)
