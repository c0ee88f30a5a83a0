"""The plots that suit each kind of response."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from bayeslin import plot
from bayeslin.plot._response import Count, Proportion, Rating, response_of

Pictures = dict[str, Callable[..., Any]]


def of_predictions(
    fit: Any, data: pd.DataFrame, x: str | None, by: str | None, prob: float
) -> Pictures:
    """Return functions of ``ax`` by title. The first is the one for ``--plot``."""
    found: Pictures = {
        "Data and predictions": partial(plot.predictive, fit, data, x, by, prob=prob)
    }
    if isinstance(response := response_of(fit), Rating):
        stacked: Pictures = {"Category probabilities": partial(plot.probabilities, fit, data, x)}
        return found | stacked if by else stacked | found
    if response.design.response.startswith("Surv("):
        curves: Pictures = {"Survival": partial(plot.survival, fit, data, by, prob=prob)}
        return found | curves if x else curves | found
    return found


def of_frequencies(fit: Any, data: pd.DataFrame, prob: float) -> Pictures:
    """Return the check of a discrete response's frequencies, in the same form."""
    if isinstance(response := response_of(fit), Proportion):
        return {"Calibration": partial(plot.calibration, fit, data, prob=prob)}
    if isinstance(response, Count) and not isinstance(response, Rating):  # thresholds fit those
        return {"Rootogram": partial(plot.rootogram, fit, data, prob=prob)}
    return {}
