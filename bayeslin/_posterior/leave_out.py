"""What the other rows predict for each training row, from the posterior of all of them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayeslin._model import Problem
from bayeslin._model.problem import Observations
from bayeslin._numerics import pareto
from bayeslin._posterior import Conjugate, Draws, Mixture, Mode, Pinned, Posterior, Weighted
from bayeslin._posterior.marginals import Mixed, Scaled, standard_log_density
from bayeslin._summary import Factor, factor_of

_CANCELLED = 1e-8  # a difference this small a share of its terms has too few digits left


class LeftOut(NamedTuple):
    """One value for each row. NaN: without the row, the posterior is improper."""

    mean: np.ndarray
    log_density: np.ndarray
    cdf: np.ndarray
    doubtful: np.ndarray  # whether importance sampling failed


@dataclass(frozen=True, eq=False)
class _Rows:
    rows: np.ndarray  # in the posterior's coordinates
    y: np.ndarray
    noise: np.ndarray  # (N, scales), as `Posterior.marginal` takes it

    def __getitem__(self, at: Any) -> "_Rows":
        return _Rows(self.rows[at], self.y[at], self.noise[at])


def leave_out(problem: Problem, posterior: Posterior, seen: Observations, solve: Any) -> LeftOut:
    """Leave out one occurrence of each row. ``solve`` takes a problem to its posterior.

    It is called only for a row that so sways the fit that the formulas would lose their digits.
    """
    where = problem.coordinates
    seen = seen.spelled_out(where)
    noise = np.zeros((len(seen.y), len(problem.hypers)))
    noise[:, 0] = 1 / seen.precision
    rows = _Rows(where.rows(seen.x, seen.groups), seen.y - where.level, noise)
    table = np.empty((4, len(seen.y)))
    step = _WAYS[type(posterior)]
    for block in posterior.blocks(len(seen.y)):
        with np.errstate(all="ignore"):
            marginal, table[3, block] = step(posterior, rows[block])
            table[:3, block] = _read(marginal, rows.y[block])
    doubtful = table[3] > 0
    if not isinstance(posterior, Draws | Weighted):
        hard = np.flatnonzero(doubtful)
        rest = _factor(seen, np.flatnonzero(~doubtful), -1) if hard.size else None
        for row in hard.tolist():
            assert rest is not None
            factor = rest.merge(_factor(seen, hard, row))
            table[:3, row : row + 1] = _without(problem, factor, rows[[row]], posterior, solve)
        doubtful[:] = False
    return LeftOut(table[0] + where.level, table[1], table[2], doubtful)


def _read(marginal: Any, y: np.ndarray) -> np.ndarray:
    return np.array([marginal.mean, marginal.log_density(y), marginal.cdf(y)])


def _factor(seen: Observations, rows: np.ndarray, less: int) -> Factor:
    counts = seen.counts[rows] - (rows == less)
    rows, counts = rows[counts > 0], counts[counts > 0]
    if not rows.size:
        return Factor.empty(seen.x.shape[1])
    return factor_of(seen.x[rows], seen.y[rows], seen.precision[rows], counts)


def _without(problem: Problem, factor: Factor, row: _Rows, whole: Posterior, solve: Any) -> Any:
    try:
        rest = solve(problem.with_rows(factor)) if factor.n else None
    except ValueError:
        rest = None
    if rest is None:
        return np.nan
    found = _read(rest.marginal(row.rows, row.noise), row.y)
    if isinstance(whole, Mixture):
        found[1] = whole.log_evidence - rest.log_evidence  # each on the grid that it needs
    return found


def _closed_form(posterior: Conjugate | Mode, at: _Rows) -> tuple[Any, np.ndarray]:
    if isinstance(posterior, Mode) and posterior.heavy_noise:
        raise ValueError('Leave-one-out under Student-t noise needs draws. Fit with method="nuts".')
    sigma, df = (
        (posterior.hyper[0], None)
        if isinstance(posterior, Mode)
        else (posterior.scale, posterior.df)
    )
    fitted, noise = posterior.marginal(at.rows), at.noise[:, 0] * sigma**2
    left, residual = 1 - fitted.scale**2 / noise, at.y - fitted.mean
    variance, hard = noise / left, ~(left > _CANCELLED)
    if df is not None:
        squares = df - residual**2 / (noise * left)
        hard |= ~(squares * left > _CANCELLED * df) | (df <= 1)
        variance, df = variance * squares / (df - 1), df - 1
    return Scaled(at.y - residual / left, np.sqrt(variance), df), hard


def _mixture(posterior: Mixture, at: _Rows) -> tuple[Any, np.ndarray]:
    found, lost = _at_each_node(posterior.marginal(at.rows), posterior.support.sds[:, 0], at)
    return found, posterior.support.strained(found.weights) | lost


def _weighted(posterior: Weighted, at: _Rows) -> tuple[Any, np.ndarray]:
    fitted = posterior.marginal(at.rows)
    found, lost = _at_each_node(fitted, posterior.node_values[:, 0], at)
    # The weights' chi-squared distance: beyond this, the other rows want nodes that are not there.
    distance = found.weights**2 @ (1 / fitted.weights) - 1
    return found, lost | ~(distance < max(posterior.nodes / 20, 1))


def _at_each_node(fitted: Mixed, sigma: np.ndarray, at: _Rows) -> tuple["_Reweighted", np.ndarray]:
    """Take the row out at each node, and weigh the nodes as the other rows would."""
    noise = at.noise[:, :1] * sigma**2
    left = 1 - fitted.variances / noise
    lost = ~(left > _CANCELLED)
    left[lost] = 1
    residual, variance = (at.y[:, None] - fitted.means) / left, noise / left
    own = standard_log_density(residual / np.sqrt(variance)) - np.log(variance) / 2
    log_weights = np.where(lost, -np.inf, np.log(fitted.weights) - own)
    weights = np.exp(log_weights - logsumexp(log_weights, axis=1, keepdims=True))
    parts = replace(fitted, means=at.y[:, None] - residual, variances=variance)
    return _Reweighted(weights, parts), lost @ fitted.weights > 1e-8


def _importance(posterior: Draws, at: _Rows) -> tuple[Any, np.ndarray]:
    each = posterior.marginal(at.rows, at.noise)
    log_weights, shape = pareto.smooth(-each.log_densities(at.y))
    return _Reweighted(np.exp(log_weights), each), ~(shape < pareto.MAX_K)


@dataclass(frozen=True, eq=False)
class _Reweighted:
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


_WAYS: dict[type, Any] = {
    Conjugate: _closed_form,
    Mode: _closed_form,
    Mixture: _mixture,
    Draws: _importance,
    Weighted: _weighted,
    Pinned: _weighted,
}
