"""The package's warnings, which point at the caller's line."""

import inspect
import warnings


class BayeslinWarning(UserWarning):
    """Base class of every warning that bayeslin gives."""


class DataWarning(BayeslinWarning):
    """Rows were dropped or skipped, or the data cannot inform part of the model."""


class ExtrapolationWarning(BayeslinWarning):
    """A prediction lies where the training rows say little."""


class ConvergenceWarning(BayeslinWarning):
    """A sampler or an optimiser may not have reached the answer."""


def warn(message: str, category: type[BayeslinWarning] = DataWarning) -> None:
    """Warn at the first line on the stack that is outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "bayeslin":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
