"""The package's warnings, which point at the caller's line."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import ModuleType

_SILENCED: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())
# Said on import, of no concern to our caller: tqdm's, for widgets that we do not use, and ArviZ's.
_IMPORT_NOTICES = r"IProgress not found|\sArviZ is undergoing"
# Filters that importing NumPyro and SciPy would leave behind.
_IMPORT_FILTERS = (
    ".*Attempting to hash a tracer.*",
    "the matrix subclass is not the recommended way",
)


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


@cache
def imported(name: str) -> ModuleType:
    """Import a module without its libraries' notices, and leave the filters as they were.

    Only the filters named above are touched, since another thread may be setting its own.
    """
    before = list(warnings.filters)
    warnings.filterwarnings("ignore", _IMPORT_NOTICES)
    try:
        return import_module(name)
    finally:
        for each in list(warnings.filters):
            ours = getattr(each[1], "pattern", None) in (_IMPORT_NOTICES, *_IMPORT_FILTERS)
            if ours and each not in before:
                with suppress(ValueError):  # another thread was first
                    warnings.filters.remove(each)  # type: ignore[attr-defined]


def warn(message: str, category: type[BayeslinWarning] = DataWarning) -> None:
    """Warn at the first line on the stack that is outside this package."""
    if issubclass(category, _SILENCED.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "bayeslin":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
