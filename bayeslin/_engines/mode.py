"""MAP. Variance components take their marginal mode, which under flat priors is REML."""

from functools import partial

import numpy as np
from scipy.special import softmax

from bayeslin._engines import collapsed, joint_mode
from bayeslin._engines.settings import Settings
from bayeslin._model import Problem
from bayeslin._numerics import mode_search, newton
from bayeslin._posterior import FiniteMoments, MarginalMode, Mode, Posterior
from bayeslin._priors import LKJ, Flat
from bayeslin._progress import progress_bar
from bayeslin._solve import Nested, solver
from bayeslin._warnings import ConvergenceWarning, imported, warn

SMALL = 600  # up to this many coefficients, a column for each costs little


def infer(problem: Problem, settings: Settings) -> tuple[Problem, Posterior]:
    if collapsed.obstacle(problem):
        return problem, imported("bayeslin._engines.nuts.mode").infer(problem)  # it brings in JAX
    if problem.only_sigma:
        return problem, joint_mode.infer(problem)
    hypers, solved = problem.hypers, solver(problem)
    collapsed.check_work(problem, solved.cost)
    with progress_bar(settings.progress, "Optimising", " nodes") as bar:

        def logp(points: np.ndarray) -> np.ndarray:
            bar.update(len(points))
            values = hypers.folded(points)
            return solved.log_likelihood(values) + hypers.log_prior(values, mode=True)

        modes = _modes(problem, solved)
        starts = [hypers.as_folded(at) for at in [mode.at for mode in modes] or hypers.starts()]
        maxima = [newton.maximise(logp, at, cost=solved.cost, precise=True) for at in starts]
    best = int(np.argmax([maximum.value for maximum in maxima]))
    _check(problem, modes, best, maxima[best])
    values, one = hypers.folded(maxima[best].at[None]), np.ones(1)
    found = MarginalMode(
        FiniteMoments((), ()), solved, values, one, values, one, np.nan, hypers=hypers
    )
    if (
        problem.count > max(SMALL, problem.size)
        or hypers.of_kind("correlation")
        or not problem.noise.constant
    ):
        return problem, found
    return problem.one_hot(), Mode(found.finite_moments, *found.moments(), values[0], hypers=hypers)


def _modes(problem: Problem, solved: Nested) -> list[newton.Maximum]:
    """A prior in conflict with the data makes a second mode. Flat priors have no such conflict."""
    priors = [each.prior for each in problem.hypers.parameters if not each.known]
    priors += [block.prior for block in problem.blocks if not block.estimated]
    if all(isinstance(prior, Flat | LKJ) for prior in priors):
        return []
    logp = partial(collapsed.log_density, problem, solved)
    return mode_search.find_modes(logp, problem.hypers.starts(), solved.cost)


def _check(
    problem: Problem, modes: list[newton.Maximum], best: int, maximum: newton.Maximum
) -> None:
    if reason := collapsed.rounding_failure(problem, problem.hypers.folded(maximum.at[None])[0]):
        warn(f"MAP may be inexact: {reason}.", ConvergenceWarning)
    elif not maximum.converged:
        joint_mode.warn_not_converged()
    hypers = problem.hypers
    for k, mass in enumerate(
        softmax([mode_search.log_mass(mode) for mode in modes]) if modes else ()
    ):
        if k != best and mass > joint_mode.SECOND_MODE:
            values = hypers.reported(hypers.bound(modes[k].at[None])[0])[0]
            place = ", ".join(f"{name} = {values[j]:.3g}" for j, name in hypers.estimated.items())
            joint_mode.warn_multimodal(mass, place)
            return
