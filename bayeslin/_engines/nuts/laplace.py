"""Laplace's approximation to a generalised linear model. It chooses coordinates, not the answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.newton import Mode, find_mode
from bayeslin._engines.ep.sites import RowLikelihoods
from bayeslin._model import Block, Problem
from bayeslin._numerics import newton
from bayeslin._numerics.triangular import r_factor
from bayeslin._numpyro.design import to_phi
from bayeslin._numpyro.estimate import Estimate
from bayeslin._priors import Foreign, Normal
from bayeslin._terms.rows import Rows
from bayeslin._threads import blas_for

_WIDE = 2.5  # for a prior whose scale is not known: the default's, in the link's units for one sd
_MOST_SPREAD = 0.5  # of a log hyperparameter, so that no chain starts far out in a tail
_NOISE = 1e-3  # of the log marginal likelihood, from stopping the inner Newton steps


class Laplace(NamedTuple):
    """A row's log likelihood is about ``shift * eta - weight * eta² / 2``."""

    estimate: Estimate
    phi: np.ndarray  # the mode
    weights: np.ndarray
    shifts: np.ndarray


def approximate(problem: Problem, rows: Rows) -> Laplace:
    """Expand about the coefficients' mode, at the hyperparameters' marginal mode."""
    blocks = tuple(_as_normal(problem, block) for block in problem.blocks)
    normal = replace(problem, blocks=blocks, likelihood=problem.likelihood.identified())
    with blas_for(problem.size):
        top, values, mode = _marginal_mode(likelihoods := RowLikelihoods(normal, rows))
    (matrix, shift), conditional = to_phi(problem), mode.solved.conditional
    phi, spreads = conditional.means[0], np.minimum(top.widths, _MOST_SPREAD)
    mean = np.linalg.solve(matrix, phi[: len(shift)] - shift)
    precision_root = np.linalg.solve(r_factor(conditional.own_root[0].T).T, matrix)
    estimated = zip(normal.hypers.estimated.items(), spreads, strict=True)
    hyper = {name: (values[k], spread) for (k, name), spread in estimated}
    delta, weights = mode.solved.means[0], mode.sites.weights[0].clip(0)
    shifts = mode.sites.gradient(delta)[0] + weights * (delta + likelihoods.solver.origin)
    sigma = float(np.sqrt(problem.n / max(weights.sum(), 1e-6)))
    return Laplace(Estimate(mean, precision_root, hyper, sigma), phi, weights, shifts)


def _as_normal(problem: Problem, block: Block) -> Block:
    prior = block.prior
    if isinstance(prior, Foreign) or prior._local:
        scale = _WIDE * problem.spread[-1] / problem.spread[block.columns]
        return replace(block, prior=Normal(_inside(prior, scale), scale))
    return block if block.gaussian else replace(block, prior=Normal(prior.loc, 2 * prior.scale))


def _inside(prior: object, scale: np.ndarray) -> np.ndarray:
    """Return the point of the prior's support that is nearest to 0."""
    return np.clip(0 * scale, *prior.bounds) if isinstance(prior, Foreign) else 0 * scale


def _marginal_mode(rows: RowLikelihoods) -> tuple[newton.Maximum, np.ndarray, Mode]:
    hypers = rows.problem.hypers
    start = np.zeros((1, len(hypers.estimated)))
    delta = find_mode(rows, hypers.bound(start)[0]).solved.means

    def log_marginal(values: np.ndarray) -> np.ndarray:
        mode = find_mode(rows, values, np.repeat(delta, len(values), axis=0), _NOISE**2)
        return mode.log_density - mode.solved.log_peak + mode.solved.log_total

    def log_density(points: np.ndarray) -> np.ndarray:
        values, log_jacobian = hypers.bound(points)
        found = np.concatenate([log_marginal(each) for each in rows.solver.batches(values)])
        return found + hypers.log_prior(values) + log_jacobian

    top = newton.Maximum(start[0], 0.0, np.empty((0, 0)), True)
    if start.size:
        cost = 5 * rows.solver.cost + 1e-4
        top = newton.ascend(newton.guarded(log_density), start, cost=cost, noise=_NOISE)[0]
    values = hypers.bound(top.at[None])[0]
    return top, values[0], find_mode(rows, values, delta)
