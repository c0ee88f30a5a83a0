"""Leave-one-out and leave-one-group-out predictions under a likelihood with a link.

Given the hyperparameters, EP's cavity distribution approximates a row's linear predictor given the
other rows. The cavities are mixed over draws of the hyperparameters, reweighted for the missing
row. Under priors that EP cannot take, the draws go through Pareto-smoothed importance sampling.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from bayeslin._diagnostics.leave_group_out import HeldOutGroups
from bayeslin._engines.collapsed import prior_obstacle
from bayeslin._engines.ep.propagate import Propagator
from bayeslin._engines.fitted import Fitted
from bayeslin._model import Problem, build_problem
from bayeslin._numerics import pareto
from bayeslin._numerics.gauss_hermite import rule
from bayeslin._posterior import Draws
from bayeslin._sufficient import Rows
from bayeslin._threads import blas_for

_SECONDS, _MOST_SECONDS = 2.0, 600.0  # estimated: for EP at the nodes, and before `by` is refused
_FEWEST_NODES, _MOST_NODES = 16, 400  # a sum of log densities then errs by about 0.05 at best
_NODES_FOR_RESIDUALS = 24  # a residual depends little on the hyperparameters
_POINTS = 31  # of Gauss-Hermite quadrature, the most that EP itself uses
_GRID = np.linspace(-6, 6, 33)[:, None, None]  # in sds; the midpoint rule adds 1% to a variance
_BLOCK_CELLS = 1 << 13  # nodes times rows, so that a quadrature stays in cache
_IMPROPER = 1e-7  # a cavity's precision over the marginal's, at which only rounding is left
_FAINT = 1e-4  # the same, as a share of its largest at any node, at which few digits are left
_IMPLAUSIBLE = 40.0  # in the log likelihood, below the draws' median


class Predictive(NamedTuple):
    """Some rows' linear predictors given the other rows, as (Q, K, rows) weighted points."""

    at: slice
    eta: np.ndarray
    weights: np.ndarray
    values: dict[str, Any]  # the likelihood's parameters and auxiliary columns
    log_density: np.ndarray
    unreliable: np.ndarray

    def expect(self, quantity: np.ndarray) -> np.ndarray:
        return np.where(self.weights == 0, 0, self.weights * quantity).sum(axis=(0, 1))


class Pit(NamedTuple):
    """Each row's leave-one-out probability integral transform is uniform between two ends.

    They differ where the response is discrete or censored.
    """

    low: np.ndarray
    high: np.ndarray
    zero: np.ndarray  # the probability of a response of 0 or less

    def randomised(self, at: Any = slice(None)) -> np.ndarray:
        low, high = self.low[at], self.high[at]
        return low + np.random.default_rng(0).random(len(low)) * (high - low)


@np.errstate(all="ignore")
def leave_rows_out(fitted: Fitted, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's predicted mean, its log density and whether importance sampling failed."""
    _refuse_map(fitted)
    table = np.empty((3, len(rows.y)))
    with blas_for(fitted.problem.size):
        likelihood, parts = _predictives(fitted, rows, _MOST_NODES, stepwise=False)
        for part in parts:
            mean = part.expect(likelihood.mean(part.eta, part.values))
            table[:, part.at] = mean, part.log_density, part.unreliable
    return table[0] * rows.auxiliary.get("trials", 1), table[1], table[2] > 0


@np.errstate(all="ignore")
def pit(fitted: Fitted, rows: Rows) -> Pit:
    """For MAP it keeps the coefficients' uncertainty, so that the residuals are calibrated."""
    table = np.empty((3, len(rows.y)))
    with blas_for(fitted.problem.size):
        likelihood, parts = _predictives(fitted, rows, _NODES_FOR_RESIDUALS, stepwise=True)
        for part in parts:
            y, given = rows.y[part.at], (part.eta, part.values)
            low = high = part.expect(likelihood.cdf(y, *given))
            zero = 0 * high
            if likelihood.discrete:
                low = high - part.expect(np.exp(likelihood.log_density(y, *given)))
                zero = part.expect(likelihood.cdf(0 * y, *given))
            side = part.values.get("censored", 0)
            table[:, part.at] = np.where(side < 0, 0, low), np.where(side > 0, 1, high), zero
    return Pit(*table.clip(0, 1))


def residual(rows: Rows, mean: np.ndarray) -> np.ndarray:
    """A censored row has none if the prediction is beyond its limit too."""
    return np.where(rows.auxiliary.get("censored", 0) * (rows.y - mean) < 0, 0, rows.y - mean)


@np.errstate(all="ignore")
def leave_groups_out(fitted: Fitted, rows: Rows, codes: np.ndarray) -> HeldOutGroups:
    """A group's density given the rest is a ratio of two marginal likelihoods, each by EP."""
    _refuse_map(fitted)
    if prior_obstacle(fitted.problem):
        return _groups_by_draws(fitted, rows, codes)
    problem, found = _identified(fitted), HeldOutGroups.blank(codes)
    whole, (x, w) = Propagator(problem, rows), rule(_POINTS)
    cost = whole.cost * len(found.elpd)
    nodes = _nodes(fitted, problem, cost / 10, _MOST_NODES)
    if cost * len(nodes) > _MOST_SECONDS:
        raise ValueError(
            f"Leaving out each of {len(found.elpd):,} groups would take too long. Give `by` a "
            "label for each row that puts the groups in about ten folds."
        )
    kept = _plausible(total := whole.log_likelihood(nodes))
    nodes, total = nodes[kept], total[kept]
    for number in range(len(found.elpd)):
        own = codes == number
        held, rest = rows.take(own), Propagator(problem, replace(rows, counts=rows.counts * ~own))
        logs, means = [], []
        for batch in rest.batches(nodes):
            solved = rest.approximate(batch)
            eta = solved.rows.means[:, own] + x[:, None, None] * solved.rows.sds[:, own]
            values = problem.likelihood_values(batch) | dict(held.auxiliary)
            mean = problem.noise.mean(eta + rest.solver.origin[own], values)
            means.append(np.tensordot(w, mean, 1) * values.get("trials", 1))
            logs.append(solved.log_likelihood)
        ratios = np.concatenate(logs) - total
        weights = softmax(ratios)
        found.elpd[number] = np.log(len(nodes)) - logsumexp(ratios)
        found.error[number] = np.sqrt(max(weights @ weights - 1 / len(nodes), 0))
        found.residual[own] = residual(held, weights @ np.vstack(means))
    return found


def _refuse_map(fitted: Fitted) -> None:
    if fitted.is_point:
        raise ValueError(
            f"Leave-one-out is not offered for MAP under the {fitted.problem.noise.title} "
            'likelihood. Fit with method="auto", or `score` this fit on held-out rows.'
        )


def _identified(fitted: Fitted) -> Problem:
    problem = build_problem(fitted.dataset.design, fitted.dataset.factor, fitted.priors)
    return replace(problem, likelihood=fitted.problem.likelihood.identified())


def _nodes(fitted: Fitted, problem: Problem, cost: float, most: int) -> np.ndarray:
    """Return as many draws of the hyperparameters as the time allows."""
    count = min(max(int(_SECONDS / cost), _FEWEST_NODES), most)
    count = count if problem.hypers.estimated and not fitted.is_point else 1
    nodes = np.array(fitted.posterior.sample_hyper(np.random.default_rng(0), count))
    for k, parameter in enumerate(problem.hypers.parameters):
        if parameter.known:  # such as the thresholds' mean, which the intercept now holds
            nodes[:, k] = parameter.prior
    return nodes


def _plausible(log_likelihoods: np.ndarray) -> np.ndarray:
    """A surrogate can leave a rare draw where the posterior is nil, which would dominate."""
    logs = np.nan_to_num(log_likelihoods, nan=-np.inf, neginf=-np.inf)
    return logs >= np.median(logs) - _IMPLAUSIBLE


def _blocks(rows: Rows, nodes: int) -> Iterator[tuple[slice, Rows]]:
    step = max(_BLOCK_CELLS // nodes, 16)
    for start in range(0, len(rows.y), step):
        yield (at := slice(start, start + step)), rows.take(at)


def _predictives(
    fitted: Fitted, rows: Rows, most: int, stepwise: bool
) -> tuple[Any, Iterator[Predictive]]:
    """With ``stepwise`` the points also resolve a cdf, which can be far steeper than a cavity."""
    if prior_obstacle(fitted.problem):
        return fitted.problem.noise, _by_draws(fitted, rows)
    problem = _identified(fitted)
    propagator = Propagator(problem, rows)
    nodes = _nodes(fitted, problem, propagator.cost + 3e-6 * len(rows.y), most)
    return problem.noise, _by_cavities(problem, propagator, rows, nodes, stepwise)


def _solved(propagator: Propagator, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the plausible nodes, and their sites' weights and shifts, means and sds, (4, K, n)."""
    solved = [propagator.propagate(each) for each in propagator.batches(nodes)]
    kept = _plausible(np.concatenate([each.log_likelihood for each in solved]))
    table = np.concatenate([[*each.sites, each.means, each.sds] for each in solved], axis=1)
    return nodes[kept], table[:, kept]


def _by_cavities(
    problem: Problem, propagator: Propagator, rows: Rows, nodes: np.ndarray, stepwise: bool
) -> Iterator[Predictive]:
    nodes, table = _solved(propagator, nodes)
    x, w = (each[:, None, None] for each in rule(_POINTS))
    for at, block in _blocks(rows, len(nodes)):
        weight, shift, mean, sd = table[:, :, at]
        ratio = 1 - sd**2 * weight / block.counts  # one occurrence leaves
        width = sd / np.sqrt(np.where(ratio > _IMPROPER, ratio, np.nan))
        mean = mean + propagator.solver.origin[at]
        centre = mean - width**2 * (shift - weight * table[2, :, at]) / block.counts
        values = problem.likelihood_values(nodes) | dict(block.auxiliary)
        # The marginal has the integrand's own width, however wide the cavity is.
        eta = mean + x * sd
        terms = problem.noise.log_likelihood(block.y, eta, values) + np.log(w * sd / width)
        densities = logsumexp(terms + (x**2 - ((eta - centre) / width) ** 2) / 2, axis=0)
        # Rounding can take a cavity at a node of tiny noise; an improper one is lost at them all.
        lost = np.isnan(densities) | (ratio < _FAINT * ratio.max(axis=0))
        densities[lost & ~lost.all(axis=0)] = np.inf
        log_density = np.log((~lost).sum(axis=0)) - logsumexp(-densities, axis=0)
        eta, weights = centre + x * width, w
        if stepwise:
            eta = np.sort(np.vstack([centre + _GRID * width, mean + _GRID * sd]), axis=0)
            edges = ndtr(((eta[1:] + eta[:-1]) / 2 - centre) / width)
            weights = np.diff(edges, axis=0, prepend=0, append=1)
        shares = softmax(-densities, axis=0)
        unreliable = (shares.max(axis=0) > 0.5) & (len(nodes) > 1)
        weights = np.where(shares == 0, 0, weights * shares)
        yield Predictive(at, eta, weights, values, log_density, unreliable)


def _draws_at(fitted: Fitted, rows: Rows) -> tuple[np.ndarray, dict[str, Any], np.ndarray]:
    """Return the draws' linear predictors (S, n), the likelihood's values, and log likelihoods."""
    problem, posterior = fitted.problem, fitted.posterior
    assert isinstance(posterior, Draws)
    where, (phi, hyper) = problem.coordinates, posterior.pooled
    eta = (where.rows(rows.x, rows.groups) @ phi.T).T + where.level + rows.offset
    values = problem.likelihood_values(hyper) | dict(rows.auxiliary)
    return eta, values, problem.noise.log_likelihood(rows.y, eta, values)


def _by_draws(fitted: Fitted, rows: Rows) -> Iterator[Predictive]:
    for at, block in _blocks(rows, _BLOCK_CELLS // 64):
        eta, values, densities = _draws_at(fitted, block)
        logs, shape = pareto.smooth(-densities.T)
        log_density = logsumexp(logs.T + densities, axis=0)
        weights = np.exp(logs.T)[None]
        yield Predictive(at, eta[None], weights, values, log_density, ~(shape < pareto.MAX_K))


def _groups_by_draws(fitted: Fitted, rows: Rows, codes: np.ndarray) -> HeldOutGroups:
    found = HeldOutGroups.blank(codes)
    for number in range(len(found.elpd)):
        held = rows.take(own := codes == number)
        eta, values, densities = _draws_at(fitted, held)
        (logs,), shape = pareto.smooth(-(density := densities @ held.counts)[None])
        found.elpd[number] = logsumexp(logs + density)
        found.error[number] = 0 if shape[0] < pareto.MAX_K else np.inf
        mean = np.exp(logs) @ fitted.problem.noise.mean(eta, values)
        found.residual[own] = residual(held, mean * values.get("trials", 1))
    return found
