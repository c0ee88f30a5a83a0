"""Integrate EP's marginal likelihood over the hyperparameters.

The correction by level costs several times what EP does, and often varies little. So EP alone is
integrated first, and that sample is reweighted by a regression of the correction at a few of its
points. If the regression will not do, every point is corrected.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslin._engines import collapsed
from bayeslin._engines.ep.propagate import TOLERANCE, Propagator
from bayeslin._engines.settings import Settings
from bayeslin._numerics.importance import Integral
from bayeslin._numerics.weighted_sample import systematic

_LEAST_KEPT = 0.7  # of the effective sample size, after reweighting
_MAX_RESIDUAL = 0.1  # the regression's sd, which bounds the error in any posterior mean, in sds
_EMPHASIS, _REACH = 0.3, 4.0  # times a squared z score, up to this z: it widens a Normal by 60%


@dataclass(frozen=True)
class _Uncorrected:
    propagator: Propagator

    @property
    def cost(self) -> float:
        return self.propagator.uncorrected_cost

    def log_likelihood(self, hyper: np.ndarray) -> np.ndarray:
        batches = self.propagator.batches(hyper)
        return np.concatenate([self.propagator.propagate(each).log_likelihood for each in batches])


def integrate(propagator: Propagator, settings: Settings) -> Integral:
    problem = propagator.rows.problem
    if propagator.solver.groups and problem.hypers.estimated:
        plain = collapsed.integral(problem, _Uncorrected(propagator), settings, noise=TOLERANCE)
        if found := _reweighted(propagator, plain):
            return found
    return collapsed.integral(problem, propagator, settings, noise=TOLERANCE)


def _reweighted(propagator: Propagator, found: Integral) -> Integral | None:
    hypers = propagator.rows.problem.hypers
    values = hypers.bound(found.points)[0]
    x = values[:, list(hypers.estimated)]
    x = x - found.weights @ x
    x /= np.sqrt(found.weights @ x**2) + 1e-300
    # Far points are favoured, since the correction grows with an sd and so decides its upper tail.
    chances = found.weights * np.exp(_EMPHASIS * np.minimum((x**2).max(axis=1), _REACH**2))
    count = 4 + 5 * len(hypers.estimated)  # over twice the regression's coefficients
    order = x[:, 0].argsort()  # so that the systematic sample is even along that axis
    chosen = order[systematic(chances[order], count)]
    if len(np.unique(chosen)) < 0.8 * count:
        return None
    parts = map(propagator.approximate, propagator.batches(values[chosen]))
    logs = np.concatenate([each.log_likelihood - each.rows.log_likelihood for each in parts])
    if not np.isfinite(logs).all():
        return None
    # Beyond the points that were corrected, the regression levels off.
    x = x.clip(x[chosen].min(axis=0) - 1, x[chosen].max(axis=0) + 1)
    design = np.column_stack([np.ones(len(x)), x, x**2])
    fitted = design @ np.linalg.lstsq(design[chosen], logs)[0]
    residual = np.linalg.norm(logs - fitted[chosen]) / np.sqrt(count - design.shape[1])
    ratios = np.exp(fitted - fitted.max())
    kept = (found.weights @ ratios) ** 2 / (found.weights @ ratios**2)
    if not (residual < _MAX_RESIDUAL and kept > _LEAST_KEPT):
        return None
    log_weights = np.log(found.weights) + fitted
    return found._replace(
        weights=softmax(log_weights),
        log_total=found.log_total + float(logsumexp(log_weights)),
        ess=found.ess * kept,
        error=float(np.hypot(found.error, residual / 2)),
    )
