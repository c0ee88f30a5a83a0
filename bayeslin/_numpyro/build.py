"""Make the model of a problem, with its sites rescaled by a Normal approximation."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._model import Block
from bayeslin._model.covariances import Covariance, Shrinkage, Tensor
from bayeslin._numpyro.design import dense_size, random_places
from bayeslin._numpyro.distributions import Density
from bayeslin._numpyro.estimate import Estimate, LeastSquares
from bayeslin._numpyro.fixed_effects import FixedEffects
from bayeslin._numpyro.model import Regression
from bayeslin._numpyro.penalised import HorseshoeScales, Penalised, SmoothScales
from bayeslin._numpyro.random_effects import RandomEffects
from bayeslin._numpyro.rescaling import Site, unconstrained
from bayeslin._numpyro.response import response_of
from bayeslin._priors import Foreign


def build(linear: LeastSquares, estimate: Estimate, name: str) -> Regression:
    """``name`` is the response's. Of ``estimate``, only `sigma` enters any site's definition."""
    problem, size = linear.problem, dense_size(linear.problem)
    fixed, bounded, columns = _fixed_effects(linear.blocks, estimate.mean, estimate.precision_root)
    dense = [part for part in problem.covariances if part.block.columns[0] < size]
    columns += [part.block.columns for part in dense]
    places, groupings = random_places(problem), problem.coordinates.groupings
    sampled = [problem.hypers.places[part] for part in (problem.noise, *dense, *places)]
    return Regression(
        name=name,
        response=response_of(problem.noise, estimate),
        fixed=fixed,
        bounded=bounded,
        penalised=tuple(_penalised(linear, estimate, part) for part in dense),
        columns=tuple(tuple(each.tolist()) for each in columns),
        random=tuple(
            RandomEffects.of(part, groupings[k].name, estimate) for part, (k, _) in places.items()
        ),
        random_places=tuple(places.values()),
        hyper_order=tuple(np.concatenate(sampled).argsort().tolist()),
    )


def for_any_likelihood(model: Regression, linear: LeastSquares) -> Regression:
    """Return the model rescaled for a linear predictor that may not be on the response's scale.

    The rows then count as one observation, so samplers start within the priors.
    """
    problem = linear.problem
    if not problem.noise.additive:
        return model
    sigma, weak = problem.typical_sigma(), problem.spread[-1] * np.sqrt(problem.total_weight)
    mean, root = linear.solve(weak)[0], linear.solve(sigma)[1]
    # The shape stays that of the posterior. It widens until it meets the narrowest prior.
    priors = linear.prior_rows(sigma)[:, :-1] @ np.linalg.inv(np.linalg.qr(root, "r"))
    widening = 1 / np.linalg.norm(priors, axis=1).max(initial=problem.n**-0.5)
    fixed, bounded, _ = _fixed_effects(linear.blocks, mean, root / widening)
    penalised = tuple(replace(each, location=0 * each.location) for each in model.penalised)
    return replace(model, fixed=fixed, bounded=bounded, penalised=penalised)


def _fixed_effects(
    blocks: list[Block], mean: np.ndarray, root: np.ndarray
) -> tuple[FixedEffects | None, tuple[Site, ...], list[np.ndarray]]:
    """Return the site of the unbounded ones, those of the bounded ones, and each site's columns."""
    free, sites, columns = [], [], []
    for block in (each for each in blocks if not each.estimated):
        at, prior = block.columns, block.prior
        if not isinstance(prior, Foreign) or all(np.isinf(end).all() for end in prior.bounds):
            free.append((prior, at))
            continue
        affine = unconstrained(mean[at], 1 / np.linalg.norm(root[:, at], axis=0), *prior.bounds)
        sites.append(Site(f"fixed_effects[{block.name}]", Density.of(prior), *affine))
        columns.append(at)
    if not free:
        return None, tuple(sites), columns
    columns.insert(0, np.sort(np.concatenate([at for _, at in free])))
    return FixedEffects.of("fixed_effects", free, mean, root), tuple(sites), columns


def _penalised(linear: LeastSquares, estimate: Estimate, part: Covariance) -> Penalised:
    problem, block, rotation = linear.problem, part.block, None
    root = linear.residual_columns(block) / estimate.sigma
    mean = estimate.mean[block.columns] - block.loc
    scales: Any
    if isinstance(part, Shrinkage):
        ratio, slab = problem.horseshoe_scales(block)
        typical = ratio * (estimate.sigma if problem.noise.additive else 1.0)
        spread, mean = problem.spread[block.columns], 0 * mean
        scales = HorseshoeScales(block.name, ratio, slab, spread, np.log(typical))
    else:
        scales = SmoothScales(tuple(map(estimate.site, part.parameters)))
        if isinstance(part, Tensor):
            scales = replace(scales, penalties=block.prior.penalties)
        else:
            rotation = np.linalg.eigh(root.T @ root)[1]
    information = np.linalg.norm(root if rotation is None else root @ rotation, axis=0)
    location = (
        mean * information if rotation is None else rotation @ (mean @ rotation * information)
    )
    return Penalised(block.name, scales, block.loc, rotation, information, location)
