"""Look for the peaks in a target's scales, and say when a method has left one out."""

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

_MATTERS = 0.01  # a peak's share of the posterior
_CALL_SECONDS = 1e-4  # points are not batched, and each is a call into compiled code


@dataclass(frozen=True, eq=False)
class Landscape:
    """The peaks over the hyper parameters, the heaviest first."""

    axes: list[int]  # which of the target's axes were searched
    peaks: list[Maximum]  # in unconstrained values
    places: list[str]  # the same, in words

    def centred(self, axes: Axes) -> Axes:
        """Return the axes through the main peak, with steps that keep the chains' starts on it."""
        if not self.peaks:
            return axes
        start, step = axes.start.copy(), axes.step.copy()
        start[self.axes], widths = self.peaks[0].at, self.peaks[0].widths
        step[self.axes] = np.clip(step[self.axes], widths / 1.5, 1.5 * widths)
        if axes.knee is None:
            return Axes(start, step, None)
        return Axes(start, step, np.minimum((axes.knee * axes.step + axes.start - start) / step, 1))

    def check(self, free: np.ndarray, method: str, matters: float = _MATTERS) -> None:
        """Warn of a peak that has far fewer of the (K, axes) unconstrained draws than its share."""
        if len(self.peaks) < 2:
            return
        shares = softmax([log_mass(peak) for peak in self.peaks])
        visits = nearest(self.peaks, free[:, self.axes])
        seen = np.bincount(visits, minlength=len(shares)) / len(free)
        for k in np.flatnonzero((shares > matters) & (seen < shares / 4))[:1]:
            warn(
                f"The posterior has more than one peak, and {method} leaves out one with roughly "
                f"{shares[k]:.0%} of the probability, at {self.places[k]}. A prior in conflict "
                'with the data does this: widen it, or use `method="exact"` if the model has it.',
                ConvergenceWarning,
            )


def survey(problem: Problem, whitened: Whitened) -> Landscape:
    """Search from the target's start. A horseshoe's many scales are held, not searched."""
    target, hypers, guesses = whitened.target, problem.hypers, whitened.guesses
    axes = [k for k, guess in enumerate(guesses) if guess.held is None]
    free = np.array([guess.start if guess.held is None else guess.held for guess in guesses], float)
    if len(axes) <= bool(problem.estimated) * len(hypers.of_kind("sigma")):
        return Landscape([], [], [])
    plain = jax.device_put(
        replace(target, axes=Axes(np.zeros(len(free)), np.ones(len(free)), None))
    )
    noise = np.zeros(0 if target.joint is None else problem.size)
    evaluate = compiled(_height, plain, np.append(free, noise))

    def at(point: np.ndarray) -> np.ndarray:
        position = np.append(free, noise)
        position[axes] = point
        return np.asarray(evaluate(plain, position))

    def place(peak: Maximum) -> str:
        values = hypers.reported(at(peak.at)[None, :-1])[0]
        return ", ".join(f"{name} = {values[k]:.3g}" for k, name in hypers.estimated.items())

    def logps(points: np.ndarray) -> np.ndarray:
        return np.array([at(point)[-1] for point in points])

    pushed = np.flatnonzero([guesses[k].pushed for k in axes])
    peaks = find_modes(logps, free[None, axes], _CALL_SECONDS, pushed)
    return Landscape(axes, peaks, [place(peak) for peak in peaks])


def _height(target: Target, position: Any) -> Any:
    """Return the hyper parameters, then the log density.

    With the coefficients at their guide's mean, that is the scales' marginal density: exactly so
    if the model is Gaussian, and by Laplace's approximation if not.
    """
    return jnp.append(target.scales(position)[0].hyper, target.log_density(position))
