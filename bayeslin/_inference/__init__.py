"""The three methods. Each module's ``infer`` takes a problem and settings to a posterior."""

import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType

from bayeslin._inference.exact import log_evidence, obstacle
from bayeslin._inference.settings import Settings, check_seed
from bayeslin._model import Problem
from bayeslin._model.propriety import check_problem
from bayeslin._posterior import Posterior
from bayeslin._threads import blas_for

__all__ = ["Settings", "check_method", "check_seed", "infer", "log_evidence"]

_METHODS = ("auto", "exact", "map", "nuts")


def check_method(method: str) -> None:
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(f"`method` must be one of {_METHODS}, but it is {method!r}.")


@cache
def _module(method: str) -> ModuleType:
    """Import a method on demand, since MAP and NUTS bring in JAX."""
    with warnings.catch_warnings():
        # In a notebook, NumPyro's import asks for widgets that our progress bar does not use.
        warnings.filterwarnings("ignore", "IProgress not found")
        return import_module(f"{__name__}.{method}")


def infer(
    problem: Problem, names: Sequence[str], method: str, settings: Settings
) -> tuple[str, Problem, Posterior]:
    """Return the method that ran, the problem as checked, and its posterior."""
    if method == "auto":
        method = "nuts" if obstacle(problem) else "exact"
    module = _module(method)
    with blas_for(problem.size):
        problem = check_problem(problem, names, normalised=method != "map")
        return method, problem, module.infer(problem, settings)
