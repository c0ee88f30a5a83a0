"""Data sets replicated from a fit, and censored as the observed rows are."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayeslin._answers.predictions import sample_predictive
from bayeslin._answers.queries import new_rows
from bayeslin._engines import check_seed
from bayeslin._fit import fitted_of
from bayeslin.plot._rows import PlottedRows, noise_options


def replicate(fit: Any, rows: PlottedRows, draws: int, seed: int | None) -> np.ndarray:
    """Return (draws, n) uncensored responses, with each row's own precision or trials."""
    fitted = fitted_of(fit)
    if "trials" not in rows.auxiliary:
        noise = noise_options(fitted.dataset, rows.precision)
        return np.asarray(fit.sample_predictive(rows.table, draws, seed, **noise))
    blocks = list(new_rows(fitted, rows.table))  # those of arrays do not hold their trials
    trials = np.split(rows.auxiliary["trials"], np.cumsum([len(each.x) for each in blocks])[:-1])
    blocks = [replace(b, auxiliary={"trials": n}) for b, n in zip(blocks, trials, strict=True)]
    rng = np.random.default_rng(check_seed(seed))
    return sample_predictive(fitted, blocks, rng, draws, noise=True, prior=False)


def has_follow_up(rows: PlottedRows) -> bool:
    """Whether the rows are right-censored times, whose limits are known only where they bind."""
    return "censored" in rows.auxiliary and "high" not in rows.auxiliary


def kaplan_meier(time: np.ndarray, censored: np.ndarray) -> Any:
    """Return SciPy's product-limit estimate of the survival function."""
    return stats.ecdf(stats.CensoredData.right_censored(time, censored > 0)).sf


def censor(replicated: np.ndarray, rows: PlottedRows, seed: int | None) -> np.ndarray:
    """Return what would have been recorded of each replicated response."""
    if not has_follow_up(rows):
        return replicated.clip(
            rows.auxiliary.get("low", -np.inf), rows.auxiliary.get("high", np.inf)
        )
    if not rows.observed:
        return replicated
    # An event's censoring time is drawn from the reverse Kaplan-Meier estimate, beyond the event.
    censored = rows.auxiliary["censored"]
    followed = kaplan_meier(rows.y, 1 - censored)
    rng = np.random.default_rng(seed).spawn(1)[0]
    uniform = rng.random(replicated.shape) * followed.evaluate(rows.y)
    at = np.searchsorted(-followed.probabilities, -uniform).clip(max=len(followed.quantiles) - 1)
    limits = np.maximum(followed.quantiles[at], rows.y)
    return np.minimum(replicated, np.where(censored > 0, rows.y, limits))
