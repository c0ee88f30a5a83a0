"""The joint predictive density of replicate readings, for inverse prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayeslin._model import Problem
from bayeslin._posterior import Draws, Posterior

# Takes rows, their `extra` for one reading, and what to take from the readings.
Density = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def joint_log_density(
    problem: Problem, posterior: Posterior, readings: np.ndarray, precision: float, solve: Any
) -> Density:
    """Return the log density as a function of the row, up to a constant.

    Under Gaussian noise their mean is sufficient for the row, and their scatter informs sigma.
    """
    count, mean = len(readings), readings.mean()
    scatter = precision * float(((readings - mean) ** 2).sum())
    if count > 1 and not isinstance(posterior, Draws) and not problem.sigma_known:
        if not problem.noise.gaussian:
            raise ValueError('Replicates under Student-t noise need draws. Fit with method="nuts".')
        posterior = solve(problem.with_scatter(scatter, count - 1))

    def of_block(rows: np.ndarray, extra: np.ndarray, level: np.ndarray) -> np.ndarray:
        of_mean = extra.copy()
        of_mean[:, problem.hypers.place("sigma")] /= count
        if not isinstance(posterior, Draws):
            return posterior.marginal(rows, of_mean).log_density(mean - level)
        if "df" in problem.hypers:
            one = posterior.marginal(rows, extra)
            return logsumexp(sum(one.log_densities(y - level) for y in readings), axis=1)
        sigma = problem.hypers.sigma(posterior.pooled[1])
        within = -(count - 1) * np.log(sigma) - scatter / (2 * sigma**2)
        return logsumexp(posterior.marginal(rows, of_mean).log_densities(mean - level) + within, 1)

    def density(rows: np.ndarray, extra: np.ndarray, level: np.ndarray) -> np.ndarray:
        blocks = posterior.blocks(len(level))
        return np.concatenate([of_block(rows[at], extra[at], level[at]) for at in blocks])

    return density
