"""Leave-one-out under a mixture of Normals: downdate at each node, then reweight the nodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayeslin._numerics import importance, thinning
from bayeslin._numerics.weighted_sample import systematic
from bayeslin._posterior.marginals import Mixed
from bayeslin._posterior.mixture import Mixture
from bayeslin._posterior.weighted import Weighted

CANCELLATION = 1e-8  # a difference this small a fraction of its terms has too few digits left
_LOOSE_CANCELLATION = 1e-11  # the same, where Monte Carlo error is all that is asked
_MAX_CHI_SQUARED = 0.1  # the chi-squared distance of weights that the usual nodes can follow
_ERROR = 0.05  # the standard error allowed in a log density
_MORE_NODES, _MORE_SECONDS, _REINTEGRATION_SECONDS = 4000, 0.2, 10.0  # budgets of work


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Training rows, as a posterior takes them."""

    rows: Any
    y: np.ndarray
    noise: np.ndarray  # (N, H), as `Posterior.marginal` takes it

    def __getitem__(self, at: Any) -> "HeldOut":
        return HeldOut(self.rows[at], self.y[at], self.noise[at])


@dataclass(frozen=True, eq=False)
class Reweighted:
    """A `Mixed` in which each row has weights of its own."""

    weights: np.ndarray
    parts: Mixed

    @property
    def mean(self) -> np.ndarray:
        return (self.weights * self.parts.means).sum(axis=1)

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return (self.weights * self.parts.cdfs(value)).sum(axis=1)

    def log_density(self, value: np.ndarray) -> np.ndarray:
        return logsumexp(self.parts.log_densities(value), b=self.weights, axis=1)


def evaluate(marginal: Any, y: np.ndarray) -> np.ndarray:
    return np.array([marginal.mean, marginal.log_density(y), marginal.cdf(y)])


def _at_each_node(fitted: Mixed, noise: np.ndarray, y: np.ndarray, least: float) -> Mixed:
    """Return what the other rows predict, with NaN where too few digits are left."""
    one_minus_leverage = 1 - fitted.variances / noise
    one_minus_leverage[~(one_minus_leverage > least)] = np.nan
    means = y[:, None] - (y[:, None] - fitted.means) / one_minus_leverage
    return replace(fitted, means=means, variances=noise / one_minus_leverage)


def _reweighted(parts: Mixed, y: np.ndarray) -> tuple[Reweighted, np.ndarray]:
    """Weigh the nodes as the other rows would. Also return the weight of those that are lost."""
    lost = np.isnan(parts.variances)
    parts.means[lost], parts.variances[lost] = 0, 1
    log_weights = np.where(lost, -np.inf, np.log(parts.weights) - parts.log_densities(y))
    weights = np.exp(log_weights - logsumexp(log_weights, axis=1, keepdims=True))
    return Reweighted(weights, parts), lost @ parts.weights


def of_grid(posterior: Mixture, at: HeldOut) -> tuple[Reweighted, np.ndarray]:
    """Return the predictions, and which of them need a grid of their own."""
    weights, sds, *_ = posterior.support
    noise = np.outer(posterior.hypers.sigma(at.noise), posterior.hypers.sigma(sds) ** 2)
    parts = _at_each_node(posterior.marginal(at.rows), noise, at.y, CANCELLATION)
    if (lost := np.isnan(parts.variances)).any():
        # Where the model can pass through a row, digits run out as sigma nears 0. By then sigma
        # no longer matters to the prediction, so the next larger one on the grid gives it.
        order, (rows, nodes) = np.lexsort(sds.T), np.nonzero(lost)
        ranks = np.where(lost[:, order], len(order) - 1, np.arange(len(order)))
        nearest = np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1]
        donors = order[nearest[rows, order.argsort()[nodes]]]
        alike = (sds[donors, 1:] == sds[nodes, 1:]).all(axis=1) & (lost @ weights < 0.5)[rows]
        for values in (parts.means, parts.variances):
            values[rows[alike], nodes[alike]] = values[rows[alike], donors[alike]]
    found, missing = _reweighted(parts, at.y)
    return found, posterior.support.truncated(found.weights) | (missing > CANCELLATION)


def _downdated(posterior: Weighted, at: HeldOut) -> Mixed:
    noise = np.outer(
        posterior.hypers.sigma(at.noise), posterior.hypers.sigma(posterior.node_values) ** 2
    )
    return _at_each_node(posterior.marginal(at.rows), noise, at.y, _LOOSE_CANCELLATION)


def of_nodes(posterior: Weighted, at: HeldOut) -> tuple[Reweighted, np.ndarray]:
    """Return the predictions, and which of them need more nodes."""
    found, missing = _reweighted(_downdated(posterior, at), at.y)
    return found, (found.weights**2 @ (1 / posterior.node_weights) > 1 + _MAX_CHI_SQUARED) | (
        missing > 1e-3
    )


def with_more_nodes(posterior: Weighted, affordable: float) -> Weighted:
    """Return the posterior on more of its sample, if over twice its nodes can be had."""
    # Far points are taken more often, at less weight, since influential rows depend on them.
    chances, count = np.sqrt(posterior.weights), min(_MORE_NODES, int(affordable))
    if min(count, len(chances)) <= 2 * posterior.nodes:
        return posterior
    taken, repeats = np.unique(systematic(chances, count), return_counts=True)
    weights = repeats * chances[taken]
    return posterior.with_nodes(posterior.values[taken], weights / weights.sum())


def of_sample(posterior: Weighted, held: HeldOut, table: np.ndarray) -> np.ndarray:
    """Improve `evaluate` for rows that need more nodes, within a budget. Say which still do."""
    cost = posterior.solver.cost
    posterior = with_more_nodes(posterior, _MORE_SECONDS / cost)
    errors = np.empty(len(held.y))
    for block in posterior.blocks(len(held.y)):
        found, missing = _reweighted(_downdated(posterior, held[block]), held.y[block])
        table[:, block] = evaluate(found, held.y[block])
        errors[block] = np.linalg.norm(found.weights - posterior.node_weights, axis=1) + missing
    errors[np.isnan(table[0])] = 0  # no prediction exists

    def without(row: int, values: np.ndarray) -> Mixed:
        return _downdated(posterior.with_nodes(values, np.ones(len(values))), held[[row]])

    for row in least_accurate(posterior, errors / _ERROR):
        again = reintegrate(posterior, partial(without, row), held.y[[row]])
        if again is not None:
            table[:, row], errors[row] = again, 0
    return errors > 2 * _ERROR


def least_accurate(posterior: Weighted, errors: np.ndarray) -> list[int]:
    """Return the rows whose errors pass 1, as many as there is time to `reintegrate`."""
    each = 0.2 + posterior.solver.cost * 1500 * len(posterior.hypers.estimated)
    return np.argsort(-errors)[
        : min((errors > 1).sum(), int(_REINTEGRATION_SECONDS / each))
    ].tolist()


def reintegrate(
    posterior: Weighted, predictive: Callable[[np.ndarray], Mixed], y: np.ndarray
) -> np.ndarray | None:
    """Integrate over the hyperparameters again, with one row's own density divided out.

    ``predictive`` takes hyperparameters to that row's distribution given the others.
    """
    hypers, solver = posterior.hypers, posterior.solver

    def log_density(points: np.ndarray) -> np.ndarray:
        placed, reframing = hypers.reframed(points)
        values, log_jacobian = hypers.bound(placed)
        own = np.hstack([predictive(part).log_densities(y)[0] for part in solver.batches(values)])
        own[own < -1 / CANCELLATION] = np.nan  # the difference below would be rounding alone
        return (
            solver.log_likelihood(values)
            + hypers.log_prior(values)
            + log_jacobian
            + reframing
            - own
        )

    found = importance.integrate(
        log_density,
        hypers.starts(),
        cost=3 * solver.cost + 1e-5,
        rng=np.random.default_rng(0),
        size=1000,
        natural=np.tanh,
    )
    if not found.reliable:
        return None
    points = hypers.reframed(found.points)[0]
    chosen, weights, _ = thinning.thin(points, found.weights, _ERROR / 10, 20, resampled=80)
    parts = predictive(hypers.bound(points[chosen])[0])
    mean, _, cdf = evaluate(replace(parts, weights=weights), y)[:, 0]
    # The row may lie further out than any of these nodes reach, but not the whole fit's.
    return np.array([mean, posterior.log_evidence - found.log_total, cdf])
