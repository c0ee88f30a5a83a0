"""EP's approximations at the nodes, and the rows on which they are checked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.propagate import Propagator
from bayeslin._engines.ep.sites import RowLikelihoods, Sites
from bayeslin._numerics import weighted_sample
from bayeslin._posterior.base import draw_blocks
from bayeslin._solve.conditional_gaussian import ConditionalGaussian

_CHECKED_ROWS = 1500  # whose exact likelihood is evaluated at every draw; a sample stands for more
SKEWED = 0.15  # from which an interval's end is off by 0.07 sd
_MAX_SKEWNESS = 2.5  # beyond which a lognormal has no likeness to a level's posterior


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
        log_ratios = solved.log_total - found.log_likelihood
        if 0 < checked.weights.size < rows.n:  # a sample stands only for what varies among draws
            totals = rows.tilted(batch, found.sites, solved.means, found.rows.sds).log_total
            log_ratios += totals.sum(axis=1) - totals[:, checked.at] @ checked.weights
        for k in range(len(batch)):
            sites, log_ratio = found.sites.at((k, checked.at)), log_ratios[k]
            skewness = None if found.skewness is None else found.skewness[k]
            parts = means[k], log_ratio, skewness, changes[k], found.rows.converged[k]
            nodes.append(Node(rows, batch[[k]], conditional.at(k), sites, *parts))
    return nodes, checked


def _checked(propagator: Propagator, hyper: np.ndarray) -> Checked:
    """The sites' third cumulants add up to the coefficients', each by its correlation cubed."""
    rows, found = propagator.rows, propagator.approximate(hyper).rows
    solver, none = rows.solver, (np.empty(0, int), np.empty(0))
    if rows.n > _CHECKED_ROWS and (found.sds < SKEWED * rows.resolution(hyper)).all():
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
    if not skewness > SKEWED:
        return Checked(*none, skewness)
    taken = np.unique(weighted_sample.systematic(sizes, _CHECKED_ROWS))
    return Checked(taken, 1 / np.minimum(_CHECKED_ROWS * sizes[taken] / sizes.sum(), 1), skewness)


def _skewed(z: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """Take standard Normal values to shifted lognormal ones, with the same mean and variance."""
    variation = 2 * np.sinh(np.arcsinh(skewness.clip(-_MAX_SKEWNESS, _MAX_SKEWNESS) / 2) / 3)
    variation = np.where(np.abs(variation) > 1e-4, variation, 1e-4)
    sd = np.copysign(np.sqrt(np.log1p(variation**2)), variation)
    return np.expm1(sd * z - sd**2 / 2) / variation
