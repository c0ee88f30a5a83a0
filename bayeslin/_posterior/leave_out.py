"""Leave-one-out predictive distributions, from the full posterior by downdating or reweighting."""

from typing import Any, NamedTuple

import numpy as np

from bayeslin._model import Problem
from bayeslin._model.problem import Observations
from bayeslin._numerics import pareto
from bayeslin._posterior import (
    Conjugate,
    Draws,
    MarginalMode,
    Mixture,
    Mode,
    Posterior,
    Weighted,
    leave_out_weights,
)
from bayeslin._posterior.leave_out_weights import CANCELLATION, HeldOut, Reweighted, evaluate
from bayeslin._posterior.marginals import Scaled
from bayeslin._sufficient import Factor, factor_of


class LeftOut(NamedTuple):
    """One value for each row. NaN: without the row, the posterior is improper."""

    mean: np.ndarray
    log_density: np.ndarray
    cdf: np.ndarray
    unreliable: np.ndarray  # whether importance sampling failed


def leave_out(problem: Problem, posterior: Posterior, seen: Observations, solve: Any) -> LeftOut:
    """Leave out one occurrence of each row. ``solve`` takes a problem to its posterior.

    It is called only for a row so influential that the formulas would lose their digits.
    """
    where = problem.coordinates
    seen = seen.as_dense(where)
    noise = np.zeros((len(seen.y), len(problem.hypers)))
    noise[:, problem.hypers.place("sigma")] = 1 / seen.precision
    rows = HeldOut(where.rows(seen.x, seen.groups), seen.y - where.level, noise)
    table = np.empty((4, len(seen.y)))
    step = _METHODS[type(posterior)]
    for block in posterior.blocks(len(seen.y)):
        with np.errstate(all="ignore"):
            marginal, table[3, block] = step(posterior, rows[block])
            table[:3, block] = evaluate(marginal, rows.y[block])
    unreliable = table[3] > 0
    influential = np.flatnonzero(unreliable)
    if isinstance(posterior, Weighted) and influential.size:
        with np.errstate(all="ignore"):
            improved = table[:3, influential]
            unreliable[influential] = leave_out_weights.of_sample(
                posterior, rows[influential], improved
            )
            table[:3, influential] = improved
    elif not isinstance(posterior, Draws):
        rest = _factor(seen, np.flatnonzero(~unreliable), -1) if influential.size else None
        for row in influential.tolist():
            assert rest is not None
            factor = rest.merge(_factor(seen, influential, row))
            table[:3, row : row + 1] = _without(problem, factor, rows[[row]], posterior, solve)
        unreliable[:] = False
    return LeftOut(table[0] + where.level, table[1], table[2], unreliable)


def _factor(seen: Observations, rows: np.ndarray, less: int) -> Factor:
    counts = seen.counts[rows] - (rows == less)
    rows, counts = rows[counts > 0], counts[counts > 0]
    if not rows.size:
        return Factor.empty(seen.x.shape[1])
    return factor_of(seen.x[rows], seen.y[rows], seen.precision[rows], counts)


def _without(problem: Problem, factor: Factor, row: HeldOut, whole: Posterior, solve: Any) -> Any:
    try:
        rest = solve(problem.with_rows(factor)) if factor.n else None
    except ValueError:
        rest = None
    if rest is None:
        return np.nan
    found = evaluate(rest.marginal(row.rows, row.noise), row.y)
    if isinstance(whole, Mixture):
        found[1] = whole.log_evidence - rest.log_evidence  # each on the grid that it needs
    return found


def _closed_form(posterior: Conjugate | Mode, at: HeldOut) -> tuple[Any, np.ndarray]:
    if isinstance(posterior, Mode) and "df" in posterior.hypers:
        raise ValueError('Leave-one-out under Student-t noise needs draws. Fit with method="nuts".')
    sigma, df = (
        (posterior.hypers.sigma(posterior.hyper), None)
        if isinstance(posterior, Mode)
        else (posterior.scale, posterior.df)
    )
    fitted, noise = posterior.marginal(at.rows), posterior.hypers.sigma(at.noise) * sigma**2
    one_minus_leverage, residual = 1 - fitted.scale**2 / noise, at.y - fitted.mean
    variance, influential = noise / one_minus_leverage, ~(one_minus_leverage > CANCELLATION)
    if df is not None:
        squares = df - residual**2 / (noise * one_minus_leverage)
        influential |= ~(squares * one_minus_leverage > CANCELLATION * df) | (df <= 1)
        variance, df = variance * squares / (df - 1), df - 1
    return Scaled(at.y - residual / one_minus_leverage, np.sqrt(variance), df), influential


def _importance(posterior: Draws, at: HeldOut) -> tuple[Any, np.ndarray]:
    each = posterior.marginal(at.rows, at.noise)
    log_weights, shape = pareto.smooth(-each.log_densities(at.y))
    return Reweighted(np.exp(log_weights), each), ~(shape < pareto.MAX_K)


_METHODS: dict[type, Any] = {
    Conjugate: _closed_form,
    Mode: _closed_form,
    Mixture: leave_out_weights.of_grid,
    Draws: _importance,
    Weighted: leave_out_weights.of_nodes,
    MarginalMode: leave_out_weights.of_nodes,
}
