"""A cheap stand-in for a costly density: an outline, corrected by regression on a few points."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from bayeslin._numerics.proposal import Proposal

_BUMPS = np.arange(-4.0, 4.5)
_MOST_FOR_CUBICS = 10
_RIDGES = 10.0 ** np.arange(-5, 1.5, 0.5)


@dataclass(frozen=True, eq=False)
class Surrogate:
    outline: Proposal
    coef: np.ndarray
    level: float
    misses: np.ndarray  # (N,): at each point, in nats, the miss of a fit that left that point out

    @classmethod
    def fitted(cls, outline: Proposal, points: np.ndarray, logps: np.ndarray) -> Self:
        base, features = _expand(outline, points)
        level = float(np.median(logps - base))
        target = logps - base - level
        # Where both agree that there is next to no mass, a miss matters little.
        best = np.maximum(logps, base + level)
        care = np.exp(np.minimum(best - np.quantile(best, 0.3), 0) / 3) / (1 + (target / 3) ** 2)
        left, spectrum, right = np.linalg.svd(features * care[:, None], full_matrices=False)
        kept = spectrum**2 / (spectrum**2 + _RIDGES[:, None])
        rotated = left.T @ (target * care)
        misses = (target * care - kept * rotated @ left.T) / (1 - kept @ left.T**2)
        k = (misses**2).sum(axis=1).argmin()
        coef = spectrum / (spectrum**2 + _RIDGES[k]) * rotated @ right
        return cls(outline, coef, level, misses[k] / np.maximum(care, 1e-300))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        base, features = _expand(self.outline, points)
        return base + features @ self.coef + self.level


def _expand(outline: Proposal, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the outline's log density without its heavy tails, and (N, F) bounded functions.

    Each function is scaled by how large its coefficient is likely to be.
    """
    scores, log_jacobian = outline.bend.to_scores(points)
    precision = np.linalg.inv(outline.covariances[0])
    base = log_jacobian - np.einsum("ij,ij->i", scores @ precision, scores) / 2
    d = scores.shape[1]
    u = np.ascontiguousarray(5 * np.tanh(scores.T / 5))
    variances, axes = np.linalg.eigh(precision)
    white = 5 * np.tanh(axes * np.sqrt(variances) @ axes.T @ scores.T / 5)
    bumps = np.exp(-((scores.T.clip(-5, 5) - _BUMPS[:, None, None]) ** 2) / 1.5)
    i, j = np.triu_indices(d, 1)
    squares = white**2 - 1
    features = [np.full((1, len(points)), 10), white, 0.5 * squares, 0.5 * white[i] * white[j]]
    features.append(bumps.reshape(-1, len(points)))
    if d <= _MOST_FOR_CUBICS:
        a, b, c = np.array(list(combinations(range(d), 3)), int).reshape(-1, 3).T
        cubes = u * (u * u - 3)
        features += [0.15 * squares[i] * white[j], 0.15 * white[i] * squares[j]]
        features += [0.1 * white[a] * white[b] * white[c], 0.04 * squares[i] * squares[j]]
        features += [0.04 * cubes[i] * white[j], 0.04 * white[i] * cubes[j]]
    return base, np.vstack(features).T
