"""Make the model of a problem, with its sites rescaled by a Normal approximation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._model import Block, Problem
from bayeslin._model.covariances import Covariance, Shrinkage, Tensor
from bayeslin._numpyro.design import ModelData, dense_size, random_places, to_phi
from bayeslin._numpyro.distributions import Density
from bayeslin._numpyro.fixed_effects import FixedEffects
from bayeslin._numpyro.model import Regression
from bayeslin._numpyro.penalised import HorseshoeScales, Penalised, SmoothScales
from bayeslin._numpyro.random_effects import SD_SPREAD, RandomEffects
from bayeslin._numpyro.rescaling import Site, unconstrained
from bayeslin._numpyro.response import NoiseFormula, Response
from bayeslin._priors import Foreign

_SIGMA_SPREAD = 0.25  # of log(sigma): a start within a factor of 1.6 of the estimate
_WIDE = 10.0  # a prior whose scale is not known counts as this many times sd(y) / sd(x)


@dataclass(frozen=True, eq=False)
class Approximation:
    """Penalised least squares for all but the random effects, as their priors take them."""

    problem: Problem

    @cached_property
    def _likelihood(self) -> np.ndarray:
        """Rows ``[a | b]`` for residuals a·value − b with sd sigma."""
        (matrix, shift), rows = to_phi(self.problem), self.problem.data
        columns = rows[:, : len(shift)]
        return np.column_stack([columns @ matrix, rows[:, -1] - columns @ shift])

    @cached_property
    def blocks(self) -> list[Block]:
        size = dense_size(self.problem)
        return [block for block in self.problem.blocks if block.columns[0] < size]

    def _prior_root(self, block: Block, sigma: float) -> np.ndarray:
        problem, size = self.problem, len(block.columns)
        if isinstance(block.prior, Foreign) or block.prior._local:
            return np.diag(problem.spread[block.columns] / (_WIDE * problem.spread[-1]))
        if block.estimated:
            return np.eye(size) / (_WIDE * problem.typical_sd(block))
        return block.prior._t_approximation(size)[0] / (sigma if block.prior._with_sigma else 1)

    def prior_rows(self, sigma: float) -> np.ndarray:
        """The priors as Normal residuals with sd 1."""
        parts = [np.empty((0, self._likelihood.shape[1]))]
        for block in self.blocks:
            root = self._prior_root(block, sigma)
            parts.append(np.zeros((len(root), self._likelihood.shape[1])))
            parts[-1][:, block.columns], parts[-1][:, -1] = root, root @ block.loc
        return np.vstack(parts)

    def solve(self, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean, and a root of the precision."""
        rows = np.vstack([self._likelihood / sigma, self.prior_rows(sigma)])
        root, sizes = rows[:, :-1], np.linalg.norm(rows[:, :-1], axis=0)
        return np.linalg.lstsq(root / sizes, rows[:, -1])[0] / sizes, root

    @cached_property
    def sigma(self) -> float:
        """The residual sd within groups, where the rows leave degrees of freedom for it."""
        problem, guess = self.problem, self.problem.typical_sigma()
        if problem.sigma_known or problem.count == problem.size:
            return guess
        rows = problem.ungrouped_rows
        if (spare := problem.n - problem.cells.shape[1] - problem.size) < 5:
            return guess
        sizes = np.linalg.norm(rows[:, :-1], axis=0)
        x = rows[:, :-1] / np.where(sizes > 0, sizes, 1)
        residual = np.linalg.norm(rows[:, -1] - x @ np.linalg.lstsq(x, rows[:, -1])[0])
        return float(residual / np.sqrt(spare)) or guess

    def information_root(self, block: Block) -> np.ndarray:
        """Return a root of the data's information about a block, given the fixed effects."""
        fixed = [k for each in self.blocks if not each.estimated for k in each.columns]
        basis = np.linalg.qr(self._likelihood[:, fixed])[0][:, : self.problem.n - 1]
        own = self._likelihood[:, block.columns]
        return (own - basis @ (basis.T @ own)) / self.sigma


def build(problem: Problem, name: str, spread: float = _SIGMA_SPREAD) -> Regression:
    """``name`` is the response's, and ``spread`` roughly the posterior sd of log(sigma)."""
    near, size = Approximation(problem), dense_size(problem)
    mean, root = near.solve(problem.typical_sigma())
    fixed, bounded, columns = _fixed_effects(near.blocks, mean, root)
    dense = [part for part in problem.covariances if part.block.columns[0] < size]
    columns += [part.block.columns for part in dense]
    places = random_places(problem)
    groupings = problem.coordinates.groupings
    random = tuple(RandomEffects.of(part, groupings[k].name) for part, (k, _) in places.items())
    kind: Any = Response if problem.noise.constant else NoiseFormula
    sampled = [problem.hypers.places[part] for part in (problem.noise, *dense, *places)]
    return Regression(
        name=name,
        response=kind.of(problem.noise, near.sigma, spread),
        fixed=fixed,
        bounded=bounded,
        penalised=tuple(_penalised(near, part, mean) for part in dense),
        columns=tuple(tuple(each.tolist()) for each in columns),
        random=random,
        random_places=tuple(places.values()),
        hyper_order=tuple(np.concatenate(sampled).argsort().tolist()),
    )


def for_any_likelihood(model: Regression, problem: Problem) -> Regression:
    """Return the model rescaled for a likelihood that may not be the formula's.

    The rows then count as one observation, so samplers start within the priors.
    """
    near = Approximation(problem)
    sigma, weak = problem.typical_sigma(), problem.spread[-1] * np.sqrt(problem.total_weight)
    mean, root = near.solve(weak)[0], near.solve(sigma)[1]
    # The shape stays that of the posterior. It widens until it meets the narrowest prior.
    lengths = np.linalg.norm(
        near.prior_rows(sigma)[:, :-1] @ np.linalg.inv(np.linalg.qr(root, "r")), axis=1
    )
    widening = min(np.sqrt(problem.n), 1 / lengths.max(initial=1e-300))
    fixed, bounded, _ = _fixed_effects(near.blocks, mean, root / widening)
    penalised = tuple(replace(each, location=0 * each.location) for each in model.penalised)
    return replace(model, fixed=fixed, bounded=bounded, penalised=penalised)


def partially_centred(model: Regression, data: ModelData, sigma: float) -> Regression:
    """Return the model with each level's effects centred as far as its rows inform them."""
    weights = (1 if data.counts is None else data.counts) / (sigma * data.relative_sd) ** 2
    random = []
    for term, (k, own) in zip(model.random, model.random_places, strict=True):
        rows, information = data.groups[k], np.zeros((term.levels, len(own)))
        np.add.at(information, rows.codes, weights[:, None] * rows.values[:, own] ** 2)
        random.append(replace(term, root_information=np.sqrt(information)))
    return replace(model, random=tuple(random))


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


def _penalised(near: Approximation, part: Covariance, mean: np.ndarray) -> Penalised:
    problem, block, rotation = near.problem, part.block, None
    root, estimate = near.information_root(block), mean[block.columns] - block.loc
    scales: Any
    if isinstance(part, Shrinkage):
        ratio, slab = problem.horseshoe_scales(block)
        spread, estimate = problem.spread[block.columns], 0 * estimate
        scales = HorseshoeScales(block.name, ratio, slab, spread, np.log(ratio * near.sigma))
    else:
        scales = SmoothScales(tuple(Site.of(sd, SD_SPREAD) for sd in part.parameters))
        if isinstance(part, Tensor):
            scales = replace(scales, penalties=block.prior.shares)
        else:
            rotation = np.linalg.eigh(root.T @ root)[1]
    information = np.linalg.norm(root if rotation is None else root @ rotation, axis=0)
    if rotation is None:
        location = estimate * information
    else:
        location = rotation @ (estimate @ rotation * information)
    return Penalised(block.name, scales, block.loc, rotation, information, location)
