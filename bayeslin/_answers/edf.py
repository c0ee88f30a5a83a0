"""The smooths' effective degrees of freedom.

Given the hyperparameters, each penalised coefficient adds 1 − posterior variance / prior variance.
The sum is the trace of the smooth's part of the hat matrix.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines import collapsed
from bayeslin._engines.fitted import Fitted
from bayeslin._model import Problem
from bayeslin._model.effective_parameters import coefficient_edf, prior_sds
from bayeslin._posterior import Draws, Weighted
from bayeslin._posterior.independent_draws import IndependentDraws
from bayeslin._solve import solver
from bayeslin._threads import blas_for

# Printing a fit shows the edf, so the draws of the hyperparameters must cost little.
_SECONDS, _MIN_DRAWS, _MAX_DRAWS = 0.02, 20, 2000

# Weights (K,) and hyperparameters (K, H), with the coefficients' variances given those, (K, p).
_Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]


def edf(fitted: Fitted) -> pd.Series:
    design, problem = fitted.dataset.design, fitted.problem
    found = pd.Series({t.name: t.null_dimension for t in design.smooths}, dtype=float, name="edf")
    if not design.smooths:
        return found
    if isinstance(fitted.posterior, IndependentDraws):
        each: Any = fitted.posterior.edf
    else:
        with blas_for(problem.size):
            each = sum(weights @ coefficient_edf(problem, *at) for weights, *at in _nodes(fitted))
    return found.add([each[np.add(t.columns, design.intercept)].sum() for t in design.smooths])


def _nodes(fitted: Fitted) -> Iterator[_Nodes]:
    problem, posterior, rng = fitted.problem, fitted.posterior, np.random.default_rng(0)
    if isinstance(posterior, Weighted):
        variances = (posterior.conditional.own_root**2).sum(axis=2)
        yield posterior.node_weights, posterior.node_values, variances
    elif posterior.is_point:
        variances = posterior.variance_of(problem.padded(np.eye(problem.size)))
        yield np.ones(1), posterior.sample_hyper(rng, 1), variances[None]
    elif isinstance(posterior, Draws) and (
        fitted.from_user_draws
        or not problem.noise.additive
        or collapsed.obstacle(problem)
        or not problem.noise.constant
    ):
        yield _from_draws(problem, *posterior.pooled)
    else:
        solved = solver(problem)
        count = int(np.clip(_SECONDS / solved.cost, _MIN_DRAWS, _MAX_DRAWS))
        for values in solved.batches(posterior.sample_hyper(rng, count)):
            variances = (solved.conditional(values).own_root ** 2).sum(axis=2)
            yield np.full(len(values), 1 / count), values, variances


def _from_draws(problem: Problem, phi: np.ndarray, values: np.ndarray) -> _Nodes:
    """Estimate conditional variances as residuals from a cubic in the hyperparameters' ranks."""
    count, sds = len(values), prior_sds(problem, values)
    ranks = values[:, list(problem.hypers.estimated)].argsort(axis=0).argsort(axis=0) / count - 0.5
    known = np.hstack([np.ones((count, 1)), ranks, ranks**2, ranks**3])[:, : max(count // 4, 1)]
    span, white = np.linalg.qr(known)[0], phi[:, : problem.size] / sds
    squares = (white - span @ (span.T @ white)) ** 2 * count / max(count - span.shape[1], 1)
    return np.full(count, 1 / count), values, squares * sds**2
