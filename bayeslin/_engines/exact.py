"""The exact method: conjugate closed forms, and quadrature over at most two sds. No JAX."""

from functools import partial
from math import lgamma

import numpy as np

from bayeslin._engines import collapsed, quadrature
from bayeslin._model import Problem
from bayeslin._model.propriety import find_finite_moments
from bayeslin._posterior import Conjugate, Mixture
from bayeslin._posterior.grid import Axis
from bayeslin._priors import Flat, InverseGammaOnVariance, Jeffreys
from bayeslin._solve.decompose import arrow, pencil
from bayeslin._solve.few_scales import Arrow, Pencil

# Within this factor of its reference sigma, a pencil keeps all but a few of its digits.
_NEAR = 30.0


def obstacle(problem: Problem) -> str | None:
    """Return why the problem has no exact posterior, if it has none."""
    if reason := collapsed.obstacle(problem):
        return reason
    if not problem.noise.constant:
        return "a `noise` formula has no closed form"
    if len(problem.hypers) > 2:
        names = ", ".join(name for k, name in problem.hypers.estimated.items() if k)
        return (
            f"quadrature covers sigma and one variance component, and this model estimates {names}"
        )
    return None


def require(problem: Problem) -> None:
    if reason := obstacle(problem):
        other = "nuts" if collapsed.obstacle(problem) else "collapsed"
        raise ValueError(f'There is no exact posterior: {reason}. Use `method="{other}"`.')


def infer(problem: Problem) -> Conjugate | Mixture:
    """Return the exact posterior."""
    require(problem)
    conjugate = isinstance(problem.sigma, Flat | Jeffreys | InverseGammaOnVariance)
    if not problem.estimated and (
        problem.sigma_known or (conjugate and not len(problem.fixed_rows))
    ):
        return _closed_form(problem)
    family, axes = locate(problem)
    finite_moments = find_finite_moments(problem)
    log_joint = partial(_log_density, problem, family)
    return Mixture(
        finite_moments,
        family,
        *quadrature.integrate(log_joint, axes, finite_moments.orders),
        log_joint,
    )


def locate(problem: Problem) -> tuple[Pencil | Arrow, tuple[Axis, ...]]:
    """Factorise the problem near the posterior mode of its sds, and return axes through it."""
    guess = np.array([problem.typical_sigma(), *map(problem.typical_sd, problem.estimated)])
    free = [k for k, prior in enumerate(_scale_priors(problem)) if not isinstance(prior, float)]
    family = (
        arrow(problem, problem.estimated[0]) if problem.estimated else pencil(problem, guess[0])
    )
    for _ in range(12):
        axes = quadrature.find_mode(partial(_log_density, problem, family), guess, free)
        mode = np.array([axis.centre for axis in axes])
        if np.abs(np.log(mode / guess)).max() < np.log(_NEAR):
            break
        guess = np.where(mode == guess, guess, 2.0 ** np.round(np.log2(mode)))
        if not problem.estimated:
            family = pencil(problem, guess[0])
    return family, axes


def _scale_priors(problem: Problem) -> list:
    return [problem.sigma, *(block.prior.scale for block in problem.estimated)]


def _log_density(problem: Problem, family: Pencil | Arrow, sds: np.ndarray) -> np.ndarray:
    total = family.log_likelihood(sds)
    for prior, sd in zip(_scale_priors(problem), sds.T, strict=True):
        if not isinstance(prior, float):
            total += prior._log_density(sd) + np.log(sd)
    return total


def _closed_form(problem: Problem) -> Conjugate:
    prior, finite_moments = problem.sigma, find_finite_moments(problem)
    family = pencil(problem, problem.typical_sigma())
    at_reference = np.array([[family.reference]])
    centre = family.centre + family.basis @ family.at(at_reference).means[0]
    if isinstance(prior, float):
        evidence = float(family.log_likelihood(at_reference)[0])
        return Conjugate(finite_moments, centre, family.basis, prior, None, evidence)
    power = problem.scaled_count - problem.size
    df, squares, evidence = (
        power + prior._tail_power - 1,
        family.data_rest * family.reference**2,
        np.nan,
    )
    if isinstance(prior, InverseGammaOnVariance):
        squares += 2 * prior.rate
        evidence = (
            family.constant
            + power * np.log(family.reference)
            + (prior.concentration * np.log(prior.rate) - lgamma(prior.concentration))
            - (df / 2 * np.log(squares / 2) - lgamma(df / 2))
        )
    if not squares:
        raise ValueError(
            "The posterior is improper: the prior's mean passes through every row, which leaves "
            f"nothing to keep sigma from 0 under {prior}. Give sigma a proper prior."
        )
    scale = float(np.sqrt(squares / df))
    return Conjugate(
        finite_moments, centre, family.basis * (scale / family.reference), scale, df, evidence
    )
