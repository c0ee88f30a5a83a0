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
from bayeslin._numerics.weighted_sample import effective_size, resample

# Of the correction's log: an sd that leaves 70% of the effective size, and a residual sd, which
# bounds the error in any posterior mean, in sds.
_MAX_SD, _MAX_RESIDUAL = 0.6, 0.1


@dataclass(frozen=True)
class _Uncorrected:
    propagator: Propagator

    @property
    def cost(self) -> float:
        return self.propagator.uncorrected_cost

    def log_likelihood(self, hyper: np.ndarray) -> np.ndarray:
        batches = self.propagator.batches(hyper)
        return np.concatenate([self.propagator.propagate(each).log_likelihood for each in batches])


def integrate(propagator: Propagator, settings: Settings, size: int) -> Integral:
    """``size`` is the effective size to report if there is nothing to integrate."""
    problem = propagator.rows.problem
    if not problem.hypers.estimated:
        total = float(collapsed.log_density(problem, propagator, np.empty((1, 0)))[0])
        return Integral(np.empty((1, 0)), np.ones(1), total, size, np.nan, 0, True, "")
    if propagator.solver.groups:
        plain = collapsed.integral(problem, _Uncorrected(propagator), settings, noise=TOLERANCE)
        if found := _reweighted(propagator, plain):
            return found
    return collapsed.integral(problem, propagator, settings, noise=TOLERANCE)


def _reweighted(propagator: Propagator, found: Integral) -> Integral | None:
    hypers = propagator.rows.problem.hypers
    values = hypers.bound(found.points)[0]
    count = 4 + 5 * len(hypers.estimated)  # over twice the regression's coefficients
    chosen = resample(found.weights, count, np.random.default_rng(0))
    parts = map(propagator.approximate, propagator.batches(values[chosen]))
    logs = np.concatenate([each.log_likelihood - each.rows.log_likelihood for each in parts])
    if not (logs.std() < _MAX_SD and len(np.unique(chosen)) > count / 2):
        return None
    x = values[:, list(hypers.estimated)]
    x = (x - x[chosen].mean(axis=0)) / (x[chosen].std(axis=0) + 1e-300)
    # Beyond the points that were corrected, the quadratic goes on as a line.
    design = np.column_stack([np.ones(len(x)), x, x.clip(-2.5, 2.5) ** 2])
    fitted = design @ np.linalg.lstsq(design[chosen], logs)[0]
    residual = np.linalg.norm(logs - fitted[chosen]) / np.sqrt(count - design.shape[1])
    if not residual < _MAX_RESIDUAL:
        return None
    log_weights = np.log(found.weights) + fitted.clip(logs.min() - 1, logs.max() + 1)
    weights = softmax(log_weights)
    return found._replace(
        weights=weights,
        log_total=found.log_total + float(logsumexp(log_weights)),
        ess=found.ess * min(effective_size(weights) / effective_size(found.weights), 1),
        error=float(np.hypot(found.error, residual / 2)),
    )
