"""The inference methods and the choice among them. Each takes a problem to its posterior."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from bayeslin._engines import collapsed, exact, generalised, mode
from bayeslin._engines.settings import Settings, check_seed
from bayeslin._model import Problem
from bayeslin._model.propriety import check_problem
from bayeslin._posterior import Posterior
from bayeslin._threads import blas_for
from bayeslin._warnings import ConvergenceWarning, DataWarning, imported, silenced, warn

__all__ = ["METHODS", "Settings", "check_method", "check_seed", "choose", "infer", "log_evidence"]

# For `auto` to go on to NUTS: coefficients, and the seconds of each of its 10⁵ or so solves.
_MAX_FOR_NUTS, _MAX_GRADIENT_SECONDS = 2000, 0.01


def _exact(problem: Problem, settings: Settings) -> tuple[Problem, Posterior]:
    return problem, exact.infer(problem)


def _nuts(problem: Problem, settings: Settings) -> tuple[Problem, Posterior]:
    return problem, imported(f"{__name__}.nuts.engine").infer(problem, settings)  # it brings in JAX


_ENGINES: dict[str, Callable[[Problem, Settings], tuple[Problem, Posterior]]] = {
    "exact": _exact,
    "collapsed": collapsed.infer,
    "map": mode.infer,
    "nuts": _nuts,
}
METHODS = ("auto", *_ENGINES)


def check_method(method: str) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"`method` must be one of {METHODS}, but it is {method!r}.")


def infer(
    problem: Problem, names: Sequence[str], method: str, settings: Settings
) -> tuple[str, Problem, Posterior]:
    """Return the method that ran, the problem as checked, and its posterior."""
    if not problem.noise.additive:
        return generalised.infer(problem, names, method, settings, _nuts)
    chosen = choose(problem) if method == "auto" else method
    if chosen == "exact":
        exact.require(problem)
    if chosen in ("exact", "nuts") or (chosen == "map" and collapsed.obstacle(problem)):
        problem = problem.one_hot()
    with blas_for(problem.size):
        checked = check_problem(problem, names, normalised=chosen != "map")
        if chosen != "collapsed" or method == chosen or problem.count > _MAX_FOR_NUTS:
            return chosen, *_ENGINES[chosen](checked, settings)
        posterior, failure = collapsed.attempt(checked, settings)
    if failure:
        if posterior.solver.cost < _MAX_GRADIENT_SECONDS:
            with suppress(ValueError):  # NUTS refuses some models that the collapsed method takes
                return _nuts_instead(problem, names, settings, failure)
        collapsed.warn_of(failure)
    return chosen, checked, posterior


def _nuts_instead(
    problem: Problem, names: Sequence[str], settings: Settings, failure: str
) -> tuple[str, Problem, Posterior]:
    with silenced(DataWarning):  # said already
        found = infer(problem, names, "nuts", settings)
    warn(
        f"The collapsed method failed its diagnostics ({failure}), so this fit is by NUTS. "
        'Pass `method="nuts"` to go straight there.',
        ConvergenceWarning,
    )
    return found


def choose(problem: Problem) -> str:
    """Return the first method that applies, and whose cost does not grow as levels cubed."""
    if not problem.noise.additive:
        return "nuts" if collapsed.prior_obstacle(problem) else "collapsed"
    if not exact.obstacle(problem) and problem.count <= max(mode.SMALL, problem.size):
        return "exact"
    return "nuts" if collapsed.obstacle(problem) else "collapsed"


def log_evidence(problem: Problem, posterior: Posterior) -> float:
    """Return log p(y), whichever method gave ``posterior``."""
    estimated = [each for each in problem.hypers.parameters if not each.known]
    improper = [each.prior for each in estimated if each.kind != "noise" and not each.prior._proper]
    if improper or problem.flat_directions.size or problem.noise.improper:
        what = f"{improper[0]} on an sd" if improper else "a flat prior on a coefficient"
        raise ValueError(
            f"The evidence is undefined under an improper prior, and the model has {what}. "
            "Use proper priors, or compare fits by leave-one-out with bl.compare."
        )
    additive = problem.noise.additive
    if reason := (collapsed.obstacle if additive else collapsed.prior_obstacle)(problem):
        raise ValueError(f"The evidence needs an exact posterior, but {reason}. Use `loo` instead.")
    if not additive and not hasattr(posterior, "log_evidence"):
        if problem.rows is None:
            raise ValueError(
                "The evidence needs the rows, and this fit has none. Fit with "
                'method="collapsed", which keeps its evidence.'
            )
        posterior = generalised.infer(problem, (), "collapsed", Settings(), _nuts)[2]
    if posterior.is_point or not hasattr(posterior, "log_evidence"):
        if problem.lagged and problem.lagged.ends_only:
            raise ValueError(
                "The evidence integrates over the `noise` parameters, which needs the rows, and "
                'this fit has let them go. Fit with method="collapsed", or use bl.compare.'
            )
        posterior = (
            collapsed.infer(problem, Settings())[1]
            if choose(problem) != "exact"
            else exact.infer(problem.one_hot())
        )
    return float(posterior.log_evidence)  # type: ignore[attr-defined]
