"""Look for the peaks in a target's scales, and say when a method has left one out."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayeslin._engines.nuts.compiled import compiled
from bayeslin._engines.nuts.target import Axes, Target
from bayeslin._model import Problem
from bayeslin._numerics.peaks import Peak, find_peaks, nearest
from bayeslin._priors import Horseshoe
from bayeslin._warnings import ConvergenceWarning, warn

_MATTERS = 0.01  # a peak's share of the posterior
_UNSHRUNK = 5.0  # a horseshoe's log scales, so large that only its slab holds the coefficients


@dataclass(frozen=True, eq=False)
class Survey:
    """The peaks over sigma and the learnt sds, the heaviest first."""

    axes: list[int]  # which of the target's axes those are
    columns: list[int]  # and which hyper parameters
    names: list[str]
    peaks: list[Peak]  # in unconstrained values
    logs: list[Peak]  # the same, in the logs of the sds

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

    def check(self, hyper: np.ndarray, method: str, matters: float = _MATTERS) -> None:
        """Warn of a peak that has far fewer of the (K, H) draws than its share."""
        if len(self.logs) < 2:
            return
        shares = softmax([peak.log_mass for peak in self.peaks])
        visits = nearest(self.logs, np.log(hyper[:, self.columns]))
        seen = np.bincount(visits, minlength=len(shares)) / len(hyper)
        for k in np.flatnonzero((shares > matters) & (seen < shares / 4))[:1]:
            sds = zip(self.names, np.exp(self.logs[k].at), strict=True)
            warn(
                f"The posterior has more than one peak, and {method} leaves out one with roughly "
                f"{shares[k]:.0%} of the probability, at "
                f"{', '.join(f'{name} = {sd:.3g}' for name, sd in sds)}. A prior in conflict with "
                'the data does this: widen it, or use `method="exact"` if the model has it.',
                ConvergenceWarning,
            )


def survey(problem: Problem, target: Target) -> Survey:
    """Search from the target's start. A horseshoe's many scales are held, not searched."""
    scales = [] if isinstance(problem.sigma, float) else [(0, 0, "sigma")]
    free, used = target.axes.start.copy(), len(scales)
    for column, block in enumerate(problem.learnt, 1):
        if isinstance(block.prior, Horseshoe):
            free[used : used + len(block.columns) + 1] = _UNSHRUNK
            used += len(block.columns) + 2
        else:
            scales.append((used, column, problem.hypers.learnt[column]))
            used += 1
    axes, columns, names = [s[0] for s in scales], [s[1] for s in scales], [s[2] for s in scales]
    if not any(columns) and (problem.learnt or not scales):
        return Survey([], [], [], [], [])
    plain = jax.device_put(
        replace(target, axes=Axes(np.zeros(len(free)), np.ones(len(free)), None))
    )
    noise = np.zeros(0 if target.joint is None else problem.size)
    evaluate = compiled(_height, plain, np.append(free, noise))

    def at(point: np.ndarray) -> np.ndarray:
        position = np.append(free, noise)
        position[axes] = point
        return np.asarray(evaluate(plain, position))

    def in_logs(peak: Peak) -> Peak:
        middle, edge = (np.log(at(x)[columns]) for x in (peak.at, peak.at + peak.widths))
        return Peak(middle, peak.height, edge - middle)

    peaks = find_peaks(lambda points: np.array([at(point)[-1] for point in points]), free[axes])
    return Survey(axes, columns, names, peaks, [in_logs(peak) for peak in peaks])


def _height(target: Target, position: Any) -> Any:
    """Return the hyper parameters, then the log density.

    With the coefficients at their guide's mean, that is the scales' marginal density: exactly so
    if the model is Gaussian, and by Laplace's approximation if not.
    """
    return jnp.append(target.scales(position)[0].hyper, target.log_density(position))
