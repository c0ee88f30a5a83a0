"""Gaussian and tricube kernel weights. The nearest row has weight 1, so nothing underflows."""

from dataclasses import dataclass

import numpy as np

_CUTOFF = 36.0  # Gaussian weights below exp(−36), about machine precision, are zero
_FAR_BANDWIDTHS = 5.0  # there, even the nearest row's kernel weight is below 10⁻⁵
_FAR_FRACTION = 0.9  # of a tricube neighbourhood's radius


@dataclass(frozen=True)
class Gaussian:
    """exp(−distance² / 2·bandwidth²)."""

    bandwidth: float

    def radius(self, x: np.ndarray, queries: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Return, for each query, a distance past which the weights are zero."""
        return np.hypot(nearest, np.sqrt(2 * _CUTOFF) * self.bandwidth)

    def weights(self, squared: np.ndarray, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn squared distances (m, n), least (m, 1), into weights; also say which are far."""
        squared -= least
        with np.errstate(over="ignore"):
            squared *= -0.5 / np.clip(self.bandwidth, 1e-150, 1e150) ** 2
        inside = squared > -_CUTOFF
        weights = np.exp(np.maximum(squared, -_CUTOFF, out=squared), out=squared)
        weights *= inside
        return weights, np.sqrt(least[:, 0]) > _FAR_BANDWIDTHS * self.bandwidth


@dataclass(frozen=True)
class Tricube:
    """(1 − (distance / radius)³)³, where the radius reaches the ``size``-th nearest row."""

    size: int
    stretch: float  # multiplies the radius, for spans above 1
    spacing: float  # between distinct rows; a query this close to one is never far

    def radius(self, x: np.ndarray, queries: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Return, for each query, a distance past which the weights are zero."""
        if x.shape[1] > 1 or self.size >= len(x):
            return np.full(len(queries), np.inf)
        # Any run of size + 1 sorted rows bounds the radius, even with one of them left out.
        line, at = x[:, 0], queries[:, 0]
        first = np.clip(np.searchsorted(line, at) - self.size // 2, 0, len(x) - self.size - 1)
        return np.maximum(np.abs(at - line[first]), np.abs(line[first + self.size] - at))

    def weights(self, squared: np.ndarray, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn squared distances (m, n), least (m, 1), into weights; also say which are far."""
        edge = np.partition(squared, self.size - 1, axis=1)[:, self.size - 1, None]
        if np.isinf(edge).any():  # the span takes every row, and one of them is left out
            edge = squared.max(axis=1, keepdims=True, where=np.isfinite(squared), initial=0)
        edge *= self.stretch**2
        # If even the nearest row is on the edge, all the rows tied with it count equally.
        tied = (edge <= least * (1 + 1e-12))[:, 0]
        ties = squared[tied] <= edge[tied] * (1 + 1e-12)
        far = (least > np.maximum(_FAR_FRACTION**2 * edge, self.spacing**2))[:, 0]
        squared /= np.where(tied[:, None], 1.0, edge)
        np.minimum(squared, 1, out=squared)
        squared *= np.sqrt(squared)
        np.subtract(1, squared, out=squared)
        weights = squared * squared * squared
        weights[tied] = ties
        weights /= weights.max(axis=1, keepdims=True)
        return weights, far
