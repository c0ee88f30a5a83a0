"""Choose and run a method for a generalised linear model, whose noise is not additive."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayeslin._engines.collapsed import prior_obstacle
from bayeslin._engines.ep import mode, posterior
from bayeslin._engines.ep.propagate import Propagator
from bayeslin._engines.settings import Settings
from bayeslin._model import Problem
from bayeslin._model.propriety import check_problem
from bayeslin._posterior import Draws, Mode, Posterior
from bayeslin._threads import blas_for
from bayeslin._warnings import ConvergenceWarning, warn

Sampler = Callable[[Problem, Settings], tuple[Problem, Posterior]]

_MAX_FOR_NUTS = 5e5  # rows plus ten times the coefficients, for `auto` to go on to it: an hour


def infer(
    problem: Problem, names: Sequence[str], method: str, settings: Settings, nuts: Sampler
) -> tuple[str, Problem, Posterior]:
    """Return the method that ran, the problem as solved, and its posterior."""
    inner = replace(problem, likelihood=problem.likelihood.identified())
    method, inner, found = _infer(inner, names, method, settings, nuts)
    problem = replace(inner, likelihood=problem.likelihood)
    assert isinstance(found, Mode | Draws)
    problem.without_intercept(found.centre if isinstance(found, Mode) else found.phi, found.hyper)
    return method, problem, replace(found, hypers=problem.hypers)


def _infer(
    problem: Problem, names: Sequence[str], method: str, settings: Settings, nuts: Sampler
) -> tuple[str, Problem, Posterior]:
    assert problem.rows is not None
    reason = prior_obstacle(problem)
    if method == "exact":
        raise ValueError(
            f"There is no exact posterior: the {problem.noise.title} likelihood has no closed "
            f'form. Use `method="{"nuts" if reason else "collapsed"}"`.'
        )
    if reason and method in ("collapsed", "map"):
        raise ValueError(
            f"Under this likelihood, the {method} method needs Normal or flat priors, and "
            f'{reason}. Use `method="nuts"`.'
        )
    _check_bounded(problem, normalised=method != "map")
    with blas_for(problem.size):
        problem = check_problem(problem, names, normalised=method != "map")
        if reason or (method == "nuts" and not problem.flat_directions.size):
            return "nuts", *nuts(problem, settings)
        assert problem.rows is not None
        propagator = Propagator(problem, problem.rows)
        mode.check_separation(propagator.rows, names)
        if method == "map":
            return method, problem, mode.infer(propagator, settings)
        found, failure = (None, "") if method == "nuts" else posterior.attempt(propagator, settings)
    affordable = len(problem.rows.y) + 10 * problem.count < _MAX_FOR_NUTS
    if failure and method == "auto" and affordable:
        warn(
            f"The collapsed method is not accurate enough here, as {failure}. Going on to NUTS, "
            "which takes longer.",
            ConvergenceWarning,
        )
    elif found is not None:
        if failure:
            warn(
                f'The collapsed method may be inexact here, as {failure}. `method="nuts"` has no '
                "such error, but takes far longer.",
                ConvergenceWarning,
            )
        return "collapsed", problem, found
    return "nuts", *nuts(problem, settings)


def _check_bounded(problem: Problem, normalised: bool) -> None:
    """Refuse a likelihood whose own parameter would run off to infinity."""
    likelihood, rows = problem.noise, problem.rows
    assert rows is not None
    constant = len(rows.y) > 1 and not (np.ptp(rows.y) or np.ptp(rows.offset))
    for each in (each for each in likelihood.parameters if not each.known):
        if constant and not likelihood.discrete:
            raise ValueError(
                f"The response is {rows.y[0]:g} in every row, so its `{each.name}` cannot be "
                f"estimated. Check the column, or pass likelihood_prior={{{each.name!r}: 1}}."
            )
        if normalised and each.name in likelihood.levels_off and not each.prior._proper:
            raise ValueError(
                f"The posterior is improper under {each.prior} on `{each.name}`, since the "
                f"{likelihood.title} likelihood levels off as that grows. Use the default prior, "
                'or method="map".'
            )
