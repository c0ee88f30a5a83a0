"""Randomised quantile residuals: leave-one-out for the training rows, or else by simulation."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayeslin._answers.queries import query_of, training_rows
from bayeslin._diagnostics import generalised_loo
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import fitted_of
from bayeslin._sufficient import Rows
from bayeslin.plot._replicates import replicate
from bayeslin.plot._rows import SEED, PlottedRows, read_by, systematic_sample

_REPLICATES = 1000  # which resolve Normal scores out to about 3
_MAX_REPEATS = 10**6  # of rows with counts, to bound the memory


class QuantileResiduals(NamedTuple):
    """All arrays are (n,)."""

    mean: np.ndarray  # the expected response, for one trial
    cdf: np.ndarray  # the probability integral transform, uniform if the model is right
    y: np.ndarray
    trials: np.ndarray
    censored: np.ndarray
    counts: np.ndarray
    pattern: np.ndarray  # equal in the rows that have the same covariate pattern
    description: str


def quantile_residuals(fit: Any, data: Any, y: Any, counts: Any) -> QuantileResiduals:
    """Leaving rows out matters with random effects, whose estimates follow their own rows."""
    fitted, data = fitted_of(fit), list(data) if isinstance(data, Iterator) else data
    rows: Any = None
    if not (fitted.from_user_draws or fitted.is_point):
        with suppress(ValueError):  # they are other rows, or have a fault that `read_by` will name
            rows = training_rows(fitted, data, y, counts=counts)
    if rows is not None:
        description, (at, cdf) = f"{rows.counts.sum():,.0f} rows", repeated_pit(fitted, rows)
        mean = generalised_loo.leave_rows_out(fitted, rows)[0]
        mean = (mean / np.maximum(rows.auxiliary.get("trials", 1), 1))[at]
        description += ", each left out in turn"
        rows = replace(rows.take(at), counts=np.full(len(at), rows.counts.sum() / len(at)))
        query = query_of(fitted, rows)
        pattern = query.rows @ fitted.posterior.mean + query.level
    else:
        rows = read_by(fit, data, y, counts=counts)[0]
        mean = pattern = fit.sample_predictive(rows.table, _REPLICATES, 0, False).mean(axis=0)
        cdf, description = _simulated(fit, rows), f"The fit's predictions of {rows.description}"
    ones = np.ones(len(mean))
    trials, censored = rows.auxiliary.get("trials", ones), rows.auxiliary.get("censored", 0 * ones)
    columns = mean, cdf, rows.y, trials, censored, rows.counts, pattern.round(10)
    usable = np.isfinite(mean + cdf)
    return QuantileResiduals._make([*(each[usable] for each in columns), description])


def repeated_pit(fitted: Fitted, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return row numbers, each as often as its count, and a leave-one-out PIT value for each."""
    at = systematic_sample(rows.counts, max(_MAX_REPEATS, len(rows.y)))
    return at, generalised_loo.pit(fitted, rows).randomised(at)


def _simulated(fit: Any, rows: PlottedRows) -> np.ndarray:
    """Return each row's rank among its replicates, uniform over ties and censored ranges."""
    replicated, side = replicate(fit, rows, _REPLICATES, 0), rows.auxiliary.get("censored", 0)
    low = np.where(side < 0, 0, (replicated < rows.y).sum(axis=0))
    high = np.where(side > 0, _REPLICATES, (replicated <= rows.y).sum(axis=0)) + 1
    return np.random.default_rng(SEED).uniform(low, high) / (_REPLICATES + 1)
