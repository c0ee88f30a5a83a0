"""The package's warnings, which point at the caller's line."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SILENCED: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


class BayeslinWarning(UserWarning):
    """Base class of every warning that bayeslin gives."""


class DataWarning(BayeslinWarning):
    """Rows were dropped or skipped, or the data cannot inform part of the model."""


class ExtrapolationWarning(BayeslinWarning):
    """A prediction lies where the training rows say little."""


class ConvergenceWarning(BayeslinWarning):
    """A sampler or an optimiser may not have reached the answer."""


@contextmanager
def silenced(category: type[BayeslinWarning] = BayeslinWarning) -> Iterator[None]:
    """Drop our warnings of one kind, in this thread alone. Python's filters are the process's."""
    token = _SILENCED.set((*_SILENCED.get(), category))
    try:
        yield
    finally:
        _SILENCED.reset(token)


def warn(message: str, category: type[BayeslinWarning] = DataWarning) -> None:
    """Warn at the first line on the stack that is outside this package."""
    if issubclass(category, _SILENCED.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "bayeslin":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
