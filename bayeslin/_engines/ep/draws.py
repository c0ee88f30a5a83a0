"""Draw the coefficients from EP's approximations, and check them against the exact likelihood.

Importance weights measure how far the approximation is from the posterior. Where they show a
difference, as under separation or with few rows, the draws are resampled by them and then moved by
elliptical slice sampling, which leaves the exact posterior as it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayeslin._engines.ep.nodes import Cells
from bayeslin._engines.ep.propagate import Propagator
from bayeslin._engines.ep.sites import RowLikelihoods, Sites
from bayeslin._numerics import pareto, weighted_sample
from bayeslin._posterior.base import draw_blocks
from bayeslin._solve.conditional_gaussian import ConditionalGaussian

_CHECKED_ROWS = 1500  # whose exact likelihood is evaluated at every draw; a sample stands for more
_SKEWED = 0.15  # from which an interval's end is off by 0.07 sd
_SHIFTED = 0.04  # in sds, beyond three Monte Carlo errors: a change worth resampling for
_MIN_ESS = 0.08  # as a share of the draws, below which the weights say little
_MOVES, _MAX_SHRINKS = 10, 30
_MAX_SKEWNESS = 2.5


class Checked(NamedTuple):
    """The rows on which draws are checked."""

    at: np.ndarray | slice
    weights: np.ndarray  # the inverse of each one's chance of being among them
    skewness: float  # the largest of a fixed effect or a smooth's coefficient, given the node


@dataclass(frozen=True, eq=False)
class Node:
    """EP's approximation at one value of the hyperparameters."""

    rows: RowLikelihoods
    hyper: np.ndarray  # (1, H)
    conditional: ConditionalGaussian
    sites: Sites  # of the checked rows
    means: np.ndarray  # likewise
    log_ratio: float  # of the sites' marginal likelihood to the one that was integrated
    skewness: np.ndarray | None  # of each level of the finest grouping
    correction: np.ndarray  # what that by level did to the log likelihood, then the first means
    converged: bool

    def deviations(self, z: np.ndarray, skewed: bool = False) -> np.ndarray:
        """Take (S, count) standard Normal values to phi less its mean."""
        if skewed and self.skewness is not None:
            first = z.shape[1] - self.rows.solver.nested_levels[0].effects.places.size
            own = slice(first, first + len(self.skewness))
            z[:, own] = _skewed(z[:, own], self.skewness)
        return self.conditional.deviations(z[None])[0]

    def log_weights(self, changes: np.ndarray, checked: Checked) -> np.ndarray:
        """Take (S, rows) changes in δ to the log of the exact likelihood over the sites."""
        found = np.empty(len(changes))
        for at in draw_blocks(len(changes), 8 * changes.shape[1]):
            delta = self.means + changes[at]
            ratios = self.rows.log_likelihood(self.hyper, delta, checked.at) - self.sites.log(delta)
            found[at] = ratios @ checked.weights
        return np.nan_to_num(found + self.log_ratio, nan=-np.inf)

    def moved(
        self, deviations: np.ndarray, checked: Checked, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the draws after some steps of elliptical slice sampling."""
        solver, size = self.rows.solver, len(deviations)
        changes = solver.predictors(deviations, checked.at)
        current = self.log_weights(changes, checked)
        for _ in range(_MOVES):
            other = self.deviations(rng.standard_normal(deviations.shape))
            across, floor = solver.predictors(other, checked.at), current + np.log(rng.random(size))
            angle = rng.uniform(0, 2 * np.pi, size)
            low, high, own = angle - 2 * np.pi, angle.copy(), np.arange(size)
            for _ in range(_MAX_SHRINKS):
                tried = changes[own] * np.cos(angle[own, None]) + across[own] * np.sin(
                    angle[own, None]
                )
                inside = (found := self.log_weights(tried, checked)) > floor[own]
                changes[own[inside]], current[own[inside]] = tried[inside], found[inside]
                if not (own := own[~inside]).size:
                    break
                low[own] = np.where(angle[own] < 0, angle[own], low[own])
                high[own] = np.where(angle[own] < 0, high[own], angle[own])
                angle[own] = rng.uniform(low[own], high[own])
            angle[own] = 0
            deviations = deviations * np.cos(angle[:, None]) + other * np.sin(angle[:, None])
        return deviations


class Drawn(NamedTuple):
    phi: np.ndarray  # (count, S)
    chosen: np.ndarray  # (S,): whose hyperparameters each draw has
    log_factor: float  # to add to the log evidence
    ess: float
    error: float | None  # in sds, if importance sampling could measure it
    skewness: float  # what is left uncorrected


@np.errstate(all="ignore")
def nodes_at(propagator: Propagator, hyper: np.ndarray, main: int) -> tuple[list[Node], Checked]:
    """``main`` is the node from which the rows to check are chosen."""
    rows, p, nodes = propagator.rows, propagator.rows.problem.size, []
    checked = _checked(propagator, hyper[[main]])
    for batch in propagator.batches(hyper):
        found = propagator.approximate(batch)
        solved = rows.solver.solve(batch, *found.sites)
        conditional, changes = solved.conditional, np.zeros((len(batch), 1 + p))
        if found.skewness is not None:
            before = rows.solver.solve(batch, *found.rows.sites).conditional.means[:, :p]
            changes = np.column_stack(
                [
                    found.log_likelihood - found.rows.log_likelihood,
                    conditional.means[:, :p] - before,
                ]
            )
        means = solved.means[:, checked.at] if checked.weights.size else np.empty((len(batch), 0))
        for k in range(len(batch)):
            sites, log_ratio = (
                found.sites.at((k, checked.at)),
                solved.log_total[k] - found.log_likelihood[k],
            )
            skewness = None if found.skewness is None else found.skewness[k]
            parts = means[k], log_ratio, skewness, changes[k], found.rows.converged[k]
            nodes.append(Node(rows, batch[[k]], conditional.at(k), sites, *parts))
    return nodes, checked


def _checked(propagator: Propagator, hyper: np.ndarray) -> Checked:
    """The sites' third cumulants add up to the coefficients', each by its correlation cubed."""
    rows, found = propagator.rows, propagator.propagate(hyper)
    solver, none = rows.solver, (np.empty(0, int), np.empty(0))
    if rows.n > _CHECKED_ROWS and (found.sds < _SKEWED * rows.resolution(hyper)).all():
        return Checked(*none, 0.0)  # no skewness exceeds the largest sd
    conditional = solver.solve(hyper, *found.sites).conditional
    third = rows.tilted(hyper, found.sites, found.means, found.sds, fewest=7).third_cumulant[0]
    root = conditional.own_root[0]
    z = np.zeros((len(root), solver.count))
    z[:, solver.dense.crossed : solver.width - 1] = root / np.linalg.norm(
        root, axis=1, keepdims=True
    )
    covariances, totals, sizes = (
        conditional.deviations(z[None])[0],
        np.zeros(len(z)),
        np.empty(rows.n),
    )
    for at in rows.blocks(max(len(z) // 8, 1)):
        correlations = solver.predictors(covariances, at) / found.sds[0, at]
        terms = correlations * correlations * (correlations * third[at])
        totals, sizes[at] = totals + terms.sum(axis=1), np.abs(terms).max(axis=0, initial=0)
    skewness = float(np.abs(totals).max(initial=0))
    if rows.n <= _CHECKED_ROWS:
        return Checked(slice(None), np.ones(rows.n), skewness)
    if not skewness > _SKEWED:
        return Checked(*none, skewness)
    at = np.unique(weighted_sample.systematic(sizes, _CHECKED_ROWS))
    return Checked(at, 1 / np.minimum(_CHECKED_ROWS * sizes[at] / sizes.sum(), 1), skewness)


def _skewed(z: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """Take standard Normal values to shifted lognormal ones, with the same mean and variance."""
    variation = 2 * np.sinh(np.arcsinh(skewness.clip(-_MAX_SKEWNESS, _MAX_SKEWNESS) / 2) / 3)
    variation = np.where(np.abs(variation) > 1e-4, variation, 1e-4)
    sd = np.copysign(np.sqrt(np.log1p(variation**2)), variation)
    return np.expm1(sd * z - sd**2 / 2) / variation


def _normals(
    rng: np.random.Generator, owners: np.ndarray, nodes: list[Node], skewed: bool
) -> np.ndarray:
    """Return (count, S) deviations. The fixed effects' Normal values have their exact moments."""
    solver, size = nodes[0].rows.solver, len(owners)
    first = rng.standard_normal((size, len(solver.fixed)))
    if 10 * first.shape[1] < size:
        first = np.linalg.qr(np.column_stack([np.ones(size), first]))[0][:, 1:] * np.sqrt(size)
    found = np.empty((solver.count, size))
    for k, node in enumerate(nodes):
        own = np.flatnonzero(owners == k)
        for block in draw_blocks(len(own), solver.count // 4 + 1):
            z = rng.standard_normal((len(at := own[block]), solver.count))
            z[:, solver.dense.crossed : solver.width - 1] = first[at]
            found[:, at] = node.deviations(z, skewed).T
    return found


@np.errstate(all="ignore")
def draw(nodes: list[Node], checked: Checked, cells: Cells, rng: np.random.Generator) -> Drawn:
    owners, size = cells.owners, len(cells.owners)
    means = np.array([node.conditional.means[0] for node in nodes])
    chosen, deviations, log_factor, ess, error = np.arange(size), None, 0.0, float(size), None
    skewness = checked.skewness
    if checked.weights.size:
        weighed = _weighed(nodes, checked, cells, means, rng)
        if weighed.ess > _MIN_ESS * size:
            error = weighed.shift
            log_factor = weighed.log_mean if isinstance(checked.at, slice) else 0.0
            if skewness > _SKEWED or weighed.shift > _SHIFTED:
                chosen = weighted_sample.resample(weighed.weights, size, rng)
                deviations, ess, skewness = weighed.deviations[:, chosen], weighed.ess, 0.0
                error, owners = ess**-0.5, owners[chosen]
                for k in np.unique(owners):
                    own = np.flatnonzero(owners == k)
                    deviations[:, own] = nodes[k].moved(deviations[:, own].T, checked, rng).T
                    chosen[own] = np.resize(
                        rng.permutation(np.flatnonzero(cells.owners == k)), len(own)
                    )
    phi = _normals(rng, owners, nodes, skewed=True) if deviations is None else deviations
    within, slopes = cells.shifts(means)
    for at in draw_blocks(len(phi), size):
        phi[at] += means[owners, at].T + slopes[:, at].T @ within[chosen].T
    return Drawn(phi, chosen, log_factor, ess, error, skewness)


class _Weighed(NamedTuple):
    deviations: np.ndarray  # (count, S)
    weights: np.ndarray
    log_mean: float
    ess: float
    shift: float  # the largest change in a mean or an sd that is not chance, in sds


def _weighed(
    nodes: list[Node], checked: Checked, cells: Cells, means: np.ndarray, rng: np.random.Generator
) -> _Weighed:
    solver, owners = nodes[0].rows.solver, cells.owners
    deviations, log_weights = _normals(rng, owners, nodes, skewed=False), np.empty(len(owners))
    for k, node in enumerate(nodes):
        own = np.flatnonzero(owners == k)
        log_weights[own] = node.log_weights(
            solver.predictors(deviations[:, own].T, checked.at), checked
        )
    weights = np.exp(pareto.smooth(log_weights)[0])
    p = len(solver.fixed)
    z = np.hstack([deviations[:p].T + means[owners, :p], cells.places])
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    moments, excess = np.hstack([z, (z * z - 1) / 2]), weights - 1 / len(weights)
    shifts = np.abs(excess @ moments) - 3 * np.sqrt(excess**2 @ moments**2)
    log_mean = float(logsumexp(log_weights) - np.log(len(weights)))
    ess = weighted_sample.effective_size(weights)
    return _Weighed(deviations, weights, log_mean, ess, float(shifts.max(initial=0)))
