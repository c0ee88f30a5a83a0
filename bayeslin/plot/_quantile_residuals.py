"""Randomised quantile residuals: leave-one-out for the training rows, or else by simulation."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bayeslin._answers.queries import training_rows
from bayeslin._diagnostics.loo import left_out
from bayeslin._fit import fitted_of
from bayeslin.plot._replicates import replicate
from bayeslin.plot._rows import SEED, read_by

_REPLICATES = 1000  # which resolve Normal scores out to about 3


class QuantileResiduals(NamedTuple):
    """All arrays are (n,)."""

    mean: np.ndarray  # the expected response, for one trial
    cdf: np.ndarray  # the probability integral transform, uniform if the model is right
    y: np.ndarray
    trials: np.ndarray
    censored: np.ndarray
    counts: np.ndarray
    description: str


def quantile_residuals(fit: Any, data: Any, y: Any, counts: Any) -> QuantileResiduals:
    """Leaving rows out matters with random effects, whose estimates follow their own rows."""
    fitted, data = fitted_of(fit), list(data) if isinstance(data, Iterator) else data
    rows: Any = None
    if not fitted.from_user_draws:
        with suppress(ValueError):  # they are other rows, or have a fault that `read_by` will name
            rows = training_rows(fitted, data, y, counts=counts)
    if rows is not None:
        found, trials = left_out(fitted, rows), rows.auxiliary.get("trials", 1)
        mean, cdf = found.mean / np.maximum(trials, 1), found.cdf
        description = f"{rows.counts.sum():,.0f} rows, each left out in turn"
    else:
        rows = read_by(fit, data, y, counts=counts)[0]
        mean = fit.sample_predictive(rows.table, _REPLICATES, 0, noise=False).mean(axis=0)
        cdf, description = (
            _simulated(fit, rows),
            f"The whole fit's predictions of {rows.description}",
        )
    ones = np.ones(len(mean))
    trials, censored = rows.auxiliary.get("trials", ones), rows.auxiliary.get("censored", 0 * ones)
    columns, usable = (mean, cdf, rows.y, trials, censored, rows.counts), np.isfinite(mean + cdf)
    return QuantileResiduals._make([*(each[usable] for each in columns), description])


def _simulated(fit: Any, rows: Any) -> np.ndarray:
    """Return each row's rank among its replicates, uniform over ties and censored ranges."""
    replicated, side = replicate(fit, rows, _REPLICATES, 0), rows.auxiliary.get("censored", 0)
    low = np.where(side < 0, 0, (replicated < rows.y).sum(axis=0))
    high = np.where(side > 0, _REPLICATES, (replicated <= rows.y).sum(axis=0)) + 1
    return np.random.default_rng(SEED).uniform(low, high) / (_REPLICATES + 1)
