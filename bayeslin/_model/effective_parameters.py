"""Each penalised coefficient's effective degrees of freedom: 1 − posterior / prior variance."""

import numpy as np

from bayeslin._model.problem import Problem


def coefficient_edf(problem: Problem, values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Take (K, H) hyperparameters, and the coefficients' variances given those, to (K, size)."""
    prior = prior_sds(problem, values) ** 2
    at_zero = prior < 1e-100 * problem.hypers.sigma(values)[:, None] ** 2  # a mode may lie there
    return (prior - variances[:, : problem.size]) / np.where(at_zero, np.inf, prior)


def prior_sds(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Return (K, size); only the smooths' columns are of use."""
    sds = np.ones((len(values), problem.size))
    for each in problem.covariances:
        if each.effects == 1 and (at := each.block.columns)[0] < problem.size:
            sds[:, at] = each.sds(problem.hypers.own(each, values))
    return sds
