"""MAP by Newton's method on the JAX log density, for priors and noise that are not Gaussian."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayeslin._engines.joint_mode import SECOND_MODE, has_no_joint_mode, warn_not_converged
from bayeslin._engines.nuts.compiled import compiled
from bayeslin._engines.nuts.multimodality import search_modes
from bayeslin._engines.nuts.target import Target
from bayeslin._engines.nuts.whiten import whiten
from bayeslin._jax import float64
from bayeslin._model import Problem
from bayeslin._posterior import FiniteMoments, Mode

_MAX_STEPS = 200  # a guard: Newton's method takes tens
_TOLERANCE = 1e-10  # of the gradient, in posterior sds
_PLATEAU = 1e-7  # a gradient this small, with a long step still to go, is a boundary mode's
_ACCEPTABLE = 1e-4  # the largest gradient that counts as converged


def infer(problem: Problem) -> Mode:
    """Return the joint mode or, where that is degenerate, the hyperparameters' marginal mode."""
    unbounded = has_no_joint_mode(problem)
    _check_has_mode(problem, unbounded)
    with float64():
        whitened = whiten(problem, integrate=unbounded)
        # Below a knot, one Newton step could leap past the mode to the plateau near a scale of 0.
        straight = replace(whitened.target, axes=whitened.target.axes._replace(knot=None))
        target = jax.device_put(straight)
        position, noise = np.zeros(whitened.dimension), np.zeros(problem.size)
        found, axes = search_modes(problem, whitened), straight.axes
        if position.size:
            starts = np.tile(position, (1 + len(found.modes), 1))
            for start, mode in zip(starts[1:], found.modes, strict=True):
                start[found.axes] = (mode.at - axes.start[found.axes]) / axes.step[found.axes]
            expand = compiled(_expansion, target, position)
            position = _highest(lambda at: jax.device_get(expand(target, at)), starts)
        describe = compiled(_describe, target, position, noise)
        u, values, root = jax.device_get(describe(target, position, noise))
    hyper, free = np.split(values, [len(problem.hypers)])
    found.check(free[None], "MAP", min_mass=SECOND_MODE)
    phi = whitened.centre + whitened.basis @ u
    return Mode(FiniteMoments((), ()), phi, whitened.basis @ root, hyper, hypers=problem.hypers)


def _check_has_mode(problem: Problem, unbounded: bool) -> None:
    for block in problem.blocks:
        if block.prior._has_cusp:
            raise ValueError(
                f"MAP is not offered under {block.prior}: its density has a cusp at 0 (for "
                "Laplace the mode is the lasso), which Newton's method cannot find. Use "
                '`method="nuts"` for the posterior, or scikit-learn\'s Lasso for the point.'
            )
    if not problem.noise.constant:
        raise ValueError(
            "MAP is not offered for a `noise` formula under a NumPyro prior. Use a prior of "
            'bayeslin\'s own, or `method="nuts"`.'
        )
    if (problem.estimated or unbounded) and not problem.gaussian:
        raise ValueError(
            "MAP is not offered here: the joint density is highest at a scale of 0, and only "
            'Gaussian coefficients and noise can be integrated out. Use `method="nuts"`.'
        )


def _expansion(target: Target, position: Any) -> tuple[Any, Any, Any]:
    """Return minus the log density, with its gradient and Hessian."""

    def derivatives(at: Any) -> tuple[Any, Any]:
        value, gradient = jax.value_and_grad(lambda x: -target.log_density(x, False))(at)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(derivatives, has_aux=True)(position)
    return value, gradient, hessian


def _describe(target: Target, position: Any, noise: Any) -> tuple[Any, Any, Any]:
    """Return u, the hyperparameters, and a root of u's inverse Hessian with those fixed."""
    u, hyper = target.parameters(position, noise)
    if target.joint is None:
        return u, hyper, jax.jacfwd(lambda z: target.parameters(position, z)[0])(noise)
    curvature = -jax.hessian(target.joint.log_density, 1)(target.scales(position)[0], u)
    return u, hyper, jnp.linalg.inv(jnp.linalg.cholesky(curvature)).T


def _highest(expand: Callable[[np.ndarray], Any], starts: np.ndarray) -> np.ndarray:
    """Return the mode from the first start, unless another's is clearly higher."""
    position, value, gradient = _newton(expand, starts[0])
    for start in starts[1:]:
        other = _newton(expand, start)
        if other[1] < np.nan_to_num(value, nan=np.inf) - 1e-3 - 1e-14 * abs(other[1]):
            position, value, gradient = other
    if not np.abs(gradient).max() < _ACCEPTABLE:
        warn_not_converged()
    return position


def _newton(expand: Callable[[np.ndarray], Any], position: np.ndarray) -> tuple[Any, Any, Any]:
    """Minimise by damped Newton steps; return the position, the value and the gradient.

    SciPy's trust regions stop once the value no longer resolves a step, at half the digits.
    Here the gradient decides from there on.
    """
    value, gradient, hessian = expand(position)
    radius = 4.0
    for _ in range(_MAX_STEPS):
        largest = np.abs(gradient).max()
        if not largest > _TOLERANCE or radius < _TOLERANCE:
            break
        curvatures, vectors = np.linalg.eigh(hessian)
        step = -vectors @ (vectors.T @ gradient / np.maximum(np.abs(curvatures), 1e-12))
        if largest < _PLATEAU and np.linalg.norm(step) > 0.1:
            break  # the mode is at a scale of 0, and going nearer would only lose digits
        step *= min(1.0, radius / np.linalg.norm(step))
        trial = expand(position + step)
        rounding = 1e-11 * (1 + abs(value))
        better = trial[0] < value - rounding or (
            trial[0] < value + rounding and np.abs(trial[1]).max() < largest
        )
        if better and np.isfinite(trial[2]).all():
            position, (value, gradient, hessian) = position + step, trial
            radius = max(radius, 2 * np.linalg.norm(step))
        else:
            radius = np.linalg.norm(step) / 4
    return position, value, gradient
