"""Quantiles of a likelihood mixed over its linear predictor, by a safeguarded secant method."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin._answers.linear_predictor import Mixture
from bayeslin._answers.response_draws import ResponseDraws
from bayeslin._likelihoods.links import Link, Log, Logit

# A smooth cdf takes about five secant steps. On a jagged one, every other step is then a bisection.
_SECANT_STEPS, _MAX_STEPS = 8, 100
_MAX_LOG = 290.0  # within what `Log.inverse` gives


class _Log1p(Link):
    def __call__(self, mean: Any) -> Any:
        return np.log1p(mean)

    def inverse(self, eta: Any) -> Any:
        return np.expm1(eta)


def response_quantile(
    draws: ResponseDraws,
    mixture: Mixture,
    given: dict[str, np.ndarray],
    moments: tuple[np.ndarray, np.ndarray],
    prob: float,
    tolerance: float,
) -> np.ndarray:
    """Return the least y whose cdf reaches ``prob``, starting from the response's mean and sd.

    The search is on a scale where y is about Normal, and ``tolerance`` is in sds there. Categories
    are searched by their position.
    """
    likelihood, (mean, sd), target = draws.likelihood, moments, ndtri(prob)
    discrete, scores, values = likelihood.discrete, draws.scores, draws.values(mixture.hyper)
    floor, ceiling = likelihood.support
    scale = Link() if np.isinf(floor) else Log() if np.isinf(ceiling) else Logit()
    if discrete:
        scale, floor = _Log1p(), -1.0
        ceiling = len(scores) - 1 if len(scores) else ceiling * given.get("trials", 1)
        mean = np.interp(mean, scores, np.arange(len(scores))) if len(scores) else mean
    found, rows = np.zeros(len(mean)), np.arange(len(mean))
    low, high = found + floor, np.nan_to_num(found + ceiling, posinf=np.inf)
    # The first step is by the delta method, and later ones by the secant's slope.
    step = np.nan_to_num((scale(mean + 1e-3 * sd) - scale(mean)) * 1e3, nan=1.0)
    limit = np.inf if np.isinf(floor) else _MAX_LOG
    step = step.clip(1e-12, limit / 100)
    t, last, last_error = np.nan_to_num(scale(mean)) + target * step, found * np.nan, found * np.nan
    left, right = found - np.inf, found + np.inf  # the bracket on t, as y may round to its limit
    for count in range(_MAX_STEPS):
        y = scale.inverse(t := t.clip(-limit, limit))
        if discrete:
            t = scale(y := np.ceil(y - 0.5).clip(low + 1, np.maximum(high - 1, 0)))
        at = values | {name: each[rows] for name, each in given.items()}
        eta = mixture.eta if len(rows) == len(found) else mixture.eta[..., rows]
        below = mixture.expect(likelihood.cdf(scores[y.astype(int)] if len(scores) else y, eta, at))
        error = ndtri(below.clip(1e-12, 1 - 1e-12)) - target
        low, high = np.where(error < 0, y, low), np.where(error < 0, high, y)
        left, right = np.where(error < 0, t, left), np.where(error < 0, right, t)
        if discrete:
            found[rows], done = high, high - low <= np.maximum(1, tolerance * step * y)
        else:
            done = np.abs(error) < tolerance
            found[rows] = np.where(done | np.isinf(right), y, high)
        stuck = (np.abs(t) == limit) & (t * error < 0) | (t == last) | np.isnan(error)
        if (done := done | stuck).all():
            break
        rows, t, error, step, last, last_error = (
            each[~done] for each in (rows, t, error, step, last, last_error)
        )
        low, high, left, right = (each[~done] for each in (low, high, left, right))
        secant = np.where(np.isnan(last), step, (t - last) / (error - last_error))
        step = np.where(secant > 0, np.minimum(secant, 4 * step), 4 * step)
        last, last_error, t = t, error, t - error * step
        slow = count > _SECANT_STEPS and count % 2 == 0
        bisected = ((t <= left) | (t >= right) | slow) & np.isfinite(left + right)
        t = np.where(bisected, (left + right) / 2, t)
    return scores[found.astype(int)] if len(scores) else found
