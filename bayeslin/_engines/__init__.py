"""The three methods. Each module's ``infer`` takes a problem and settings to a posterior."""

from collections.abc import Sequence

from bayeslin._engines.exact import log_evidence, obstacle
from bayeslin._engines.settings import Settings, check_seed
from bayeslin._model import Problem
from bayeslin._model.propriety import check_problem
from bayeslin._posterior import Posterior
from bayeslin._threads import blas_for
from bayeslin._warnings import imported

__all__ = ["Settings", "check_method", "check_seed", "infer", "log_evidence"]

# Imported on demand, since some bring in JAX.
_ENGINES = {"exact": "exact", "map": "nuts.mode", "nuts": "nuts.engine"}
_METHODS = ("auto", *_ENGINES)


def check_method(method: str) -> None:
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(f"`method` must be one of {_METHODS}, but it is {method!r}.")


def infer(
    problem: Problem, names: Sequence[str], method: str, settings: Settings
) -> tuple[str, Problem, Posterior]:
    """Return the method that ran, the problem as checked, and its posterior."""
    if method == "auto":
        method = "nuts" if obstacle(problem) else "exact"
    module = imported(f"{__name__}.{_ENGINES[method]}")
    with blas_for(problem.size):
        problem = check_problem(problem, names, normalised=method != "map")
        return method, problem, module.infer(problem, settings)
