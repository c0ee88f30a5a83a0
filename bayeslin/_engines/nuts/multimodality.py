"""Search for modes of the hyperparameters' posterior, and warn if a method has missed one."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayeslin._engines.nuts.compiled import compiled
from bayeslin._engines.nuts.target import Axes, Target
from bayeslin._engines.nuts.whiten import Whitened
from bayeslin._model import Problem
from bayeslin._numerics.mode_search import find_modes, log_mass, nearest
from bayeslin._numerics.newton import Maximum
from bayeslin._warnings import ConvergenceWarning, warn

_MIN_MASS = 0.01  # a mode's probability: less than this barely moves a 95% interval
_CALL_SECONDS = 1e-4  # points are not batched, and each is a call into compiled code


@dataclass(frozen=True, eq=False)
class Modes:
    """The hyperparameters' modes, the most probable first."""

    axes: list[int]  # which of the target's axes were searched
    modes: list[Maximum]  # in unconstrained values
    places: list[str]  # the same, in words

    def centred(self, axes: Axes) -> Axes:
        """Return the axes through the main mode, with steps that start the chains near it."""
        if not self.modes:
            return axes
        start, step = axes.start.copy(), axes.step.copy()
        start[self.axes], widths = self.modes[0].at, self.modes[0].widths
        step[self.axes] = np.clip(step[self.axes], widths / 1.5, 1.5 * widths)
        if axes.knot is None:
            return Axes(start, step, None)
        return Axes(start, step, np.minimum((axes.knot * axes.step + axes.start - start) / step, 1))

    def check(self, free: np.ndarray, method: str, min_mass: float = _MIN_MASS) -> None:
        """Warn of a mode with far fewer of the (K, axes) unconstrained draws than it is due."""
        if len(self.modes) < 2:
            return
        masses = softmax([log_mass(mode) for mode in self.modes])
        visits = nearest(self.modes, free[:, self.axes])
        seen = np.bincount(visits, minlength=len(masses)) / len(free)
        for k in np.flatnonzero((masses > min_mass) & (seen < masses / 4))[:1]:
            warn(
                f"The posterior has more than one mode, and {method} leaves out one with roughly "
                f"{masses[k]:.0%} of the probability, at {self.places[k]}. A prior in conflict "
                'with the data does this: widen it, or use `method="exact"` if the model has it.',
                ConvergenceWarning,
            )


def search_modes(problem: Problem, whitened: Whitened) -> Modes:
    """Search from the target's start. A horseshoe's many scales are fixed, not searched."""
    target, hypers, guesses = whitened.target, problem.hypers, whitened.guesses
    axes = [k for k, guess in enumerate(guesses) if guess.held is None]
    free = np.array([guess.start if guess.held is None else guess.held for guess in guesses], float)
    if len(axes) <= bool(problem.estimated) * len(hypers.of_kind("sigma")):
        return Modes([], [], [])
    unscaled = jax.device_put(
        replace(target, axes=Axes(np.zeros(len(free)), np.ones(len(free)), None))
    )
    noise = np.zeros(0 if target.joint is None else problem.size)
    evaluate = compiled(_log_marginal, unscaled, np.append(free, noise))

    def at(point: np.ndarray) -> np.ndarray:
        position = np.append(free, noise)
        position[axes] = point
        return np.asarray(evaluate(unscaled, position))

    def place(mode: Maximum) -> str:
        values = hypers.reported(at(mode.at)[None, :-1])[0]
        return ", ".join(f"{name} = {values[k]:.3g}" for k, name in hypers.estimated.items())

    def logps(points: np.ndarray) -> np.ndarray:
        return np.array([at(point)[-1] for point in points])

    probed = np.flatnonzero([guesses[k].probed for k in axes])
    modes = find_modes(logps, free[None, axes], _CALL_SECONDS, probed)
    return Modes(axes, modes, [place(mode) for mode in modes])


def _log_marginal(target: Target, position: Any) -> Any:
    """Return the hyperparameters, then the log density.

    With the coefficients at their conditional mean, that is the marginal posterior: exactly so
    if the model is Gaussian, and by Laplace's approximation if not.
    """
    return jnp.append(target.scales(position)[0].hyper, target.log_density(position))
