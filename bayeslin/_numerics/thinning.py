"""Stand a few weighted nodes in for a large weighted sample, keeping its low moments."""

import numpy as np
from scipy.special import softmax

from bayeslin._numerics.weighted import systematic

_CHOICES = 12  # for each node
_MOST_POINTS = 8192
_MOST_PRODUCTS = 120


def thin(points: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most ``count`` of the (N, d) points, with positive weights that sum to 1.

    They match the means of the values, their exps and their squares first, then products and cubes.
    """
    points, weights = points[weights > 0], weights[weights > 0]
    if len(points) <= count:
        return points, weights / weights.sum()
    features = _features(points, weights)
    # Far points are taken more often, at less weight, or a heavy tail would rest on one node.
    boost = np.sqrt(1 + np.einsum("ij,ij->i", features, features) / (weights @ features**2).sum())
    pool = systematic(weights * boost, count * _CHOICES).reshape(_CHOICES, count).T
    chosen = pool[range(count), _balance(features[pool] / boost[pool, None])]
    chosen, repeats = np.unique(chosen, return_counts=True)
    return points[chosen], _tilt(features[chosen], repeats / boost[chosen])


def _features(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (N, F) functions whose means are 0, each scaled by how much it matters."""

    def standard(values: np.ndarray) -> np.ndarray:
        values = values - weights @ values
        return values / (np.sqrt(weights @ values**2) + 1e-12)

    plain = standard(points)
    grown = standard(np.exp(np.minimum(points - weights @ points, 30)))
    # What a variance does to an estimate levels off at both ends.
    level = standard(np.tanh(grown / 2))
    i, j = (index[:_MOST_PRODUCTS] for index in np.triu_indices(points.shape[1], 1))
    second = standard(np.hstack([plain**2, grown**2]))
    third = standard(np.hstack([level[:, i] * level[:, j], level**2, level * level * level]))
    return np.hstack([plain, grown, level, 0.5 * second, 0.2 * third])


def _balance(choices: np.ndarray) -> np.ndarray:
    """Pick one of each row of (count, choices, F) vectors, so that the picks sum to nearly 0."""
    picks = np.arange(len(choices)) % choices.shape[1]
    total = choices[range(len(choices)), picks].sum(axis=0)
    halves = (choices**2).sum(axis=2) / 2
    for _ in range(max(1, 256 // len(choices))):
        before = picks.copy()
        for k, row in enumerate(choices):
            total -= row[picks[k]]
            picks[k] = (row @ total + halves[k]).argmin()
            total += row[picks[k]]
        if (picks == before).all():
            break
    return picks


def _tilt(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Change the weights as little, in entropy, as brings the features' means close to 0."""
    ridge, logs, tilt = 1e-3, np.log(weights), np.zeros(features.shape[1])
    for _ in range(30):
        weights = softmax(logs + features @ tilt)
        mean = weights @ features
        spread = (features - mean).T * weights @ (features - mean) + ridge * np.eye(len(tilt))
        step = np.linalg.solve(spread, mean + ridge * tilt)
        longest = np.abs(features @ step).max()
        tilt -= step / max(longest, 1)
        if longest < 1e-4:
            break
    return weights
