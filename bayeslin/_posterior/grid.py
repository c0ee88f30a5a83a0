"""The posterior of one or two sds, on a quadrature grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import sici

from bayeslin._posterior.base import Interval

_SAMPLING_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Axis:
    """Nodes at log(sd / centre) = zone·sinh(t) for evenly spaced t.

    They are even within ``zone`` of the mode and sparser beyond, so long tails cost little.
    A known sd is an axis of one node.
    """

    centre: float
    zone: float
    t: np.ndarray

    def sd(self, t: np.ndarray) -> np.ndarray:
        return self.centre * np.exp(self.zone * np.sinh(t))


def grid_points(values: list[np.ndarray]) -> np.ndarray:
    """Return every combination of the values, one to a row."""
    return np.stack(np.meshgrid(*values, indexing="ij"), axis=-1).reshape(-1, len(values))


@dataclass(frozen=True, eq=False)
class Grid:
    """``log_weights`` has a dimension for each axis, and its exponentials sum to 1."""

    axes: tuple[Axis, ...]
    log_weights: np.ndarray
    error: float = np.nan  # the change in its sums on dropping every other node

    @cached_property
    def sds(self) -> np.ndarray:
        return grid_points([axis.sd(axis.t) for axis in self.axes])

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights).ravel()

    def marginal_weights(self, k: int) -> np.ndarray:
        others = tuple(j for j in range(len(self.axes)) if j != k)
        return np.exp(self.log_weights).sum(axis=others)

    def interval(self, prob: float) -> Interval:
        rows = []
        for k, axis in enumerate(self.axes):
            weights, sd = self.marginal_weights(k), axis.sd(axis.t)
            mean = weights @ sd
            ends = axis.sd(_quantiles(axis.t, weights, np.array([1 - prob, 1 + prob]) / 2))
            rows.append([mean, np.sqrt(weights @ (sd - mean) ** 2), *ends])
        return Interval(*np.array(rows).T)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Return continuous draws, (size, axes), from an interpolation of the log weights."""
        from scipy.interpolate import CubicSpline

        free = [k for k, axis in enumerate(self.axes) if len(axis.t) > 1]
        cells = min(round(_SAMPLING_CELLS ** (1 / len(free))), 4096)
        fine, t = np.maximum(self.log_weights, -80), np.zeros((size, len(self.axes)))
        lines = {k: np.linspace(self.axes[k].t[0], self.axes[k].t[-1], cells) for k in free}
        for k, line in lines.items():
            fine = CubicSpline(self.axes[k].t, fine, axis=k)(line)
        weights = np.exp(fine).ravel()
        chosen = rng.choice(weights.size, size, p=weights / weights.sum())
        cell = np.unravel_index(chosen, fine.shape)
        for k, line in lines.items():
            t[:, k] = line[cell[k]] + (line[1] - line[0]) * rng.uniform(-0.5, 0.5, size)
        return np.column_stack([axis.sd(t[:, k]) for k, axis in enumerate(self.axes)])


def _quantiles(t: np.ndarray, weights: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """Invert the integral of the sinc interpolant, which is as accurate as the grid's sums."""
    if len(t) == 1:
        return np.repeat(t, len(probs))
    index = np.arange(len(t))
    at = np.interp(probs, np.cumsum(weights) - weights / 2, index)
    for _ in range(6):
        distance = at[:, None] - index
        excess = 0.5 + sici(np.pi * distance)[0] @ weights / np.pi - probs
        at -= np.clip(excess / np.maximum(np.sinc(distance) @ weights, 1e-300), -0.3, 0.3)
    return np.interp(at, index, t)
