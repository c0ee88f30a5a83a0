"""Stand a few weighted nodes in for a large weighted sample, keeping its low moments."""

from itertools import combinations

import numpy as np
from scipy.special import expit, ndtr, softmax

from bayeslin._numerics.weighted import quantiles, systematic

_CHOICES = 12  # for each node
_POOL, _MOST_FOR_TRIPLES = 1000, 8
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


def fewest(
    points: np.ndarray, weights: np.ndarray, tolerance: float, most: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return as few points as keep the means of `_responses`, their weights, and the worst miss.

    So a narrow sample takes a handful, and one with an sd that may be 0 or huge takes dozens.
    """
    if len(points) <= most:
        return points, weights, 0.0
    pool = np.unique(systematic(weights**0.7, _POOL))
    lessons = _responses(points, weights)[pool].T
    chosen, shares, miss = cubature(lessons, tolerance, most, np.full(len(pool), 1e-2))
    return points[pool[chosen]], shares, miss


def _responses(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (N, F) functions with means of 0, shaped as an estimate's response to a log sd."""
    u, d = points - quantiles(points, weights, np.array([0.5])), points.shape[1]
    z = points - weights @ points
    z /= np.sqrt(weights @ z**2) + 1e-12
    # A variance rises with an sd's square, and levels off at a place that the data decide.
    rising = np.hstack([expit(2 * (u - knee)) for knee in (-1.5, -0.5, 0.5, 1.5, 2.5, 5)])
    rising /= weights @ rising
    tails = 6 * ndtr(-2 / np.sqrt(0.85 * rising + 0.15))
    t, a = expit(1.5 * (u - 1)), np.tanh(u)
    t, a = t / (weights @ t) - 1, a - weights @ a
    i, j = (index[:_MOST_PRODUCTS] for index in np.triu_indices(d, 1))
    halved = [rising, t[:, i] * t[:, j], t[:, i] * a[:, j], a[:, i] * t[:, j]]
    triples = combinations(range(d if d <= _MOST_FOR_TRIPLES else 0), 3)
    found = [np.hstack(halved) / 2, tails, z / 5, z * z / 20]
    whole = np.column_stack([*found, *(0.3 * t[:, at].prod(axis=1) for at in triples)])
    return whole - weights @ whole


def cubature(
    lessons: np.ndarray, tolerance: float, most: int, wariness: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Pick nodes, and weights under which each of the (L, K) lessons has a mean near 0.

    Also return the worst miss. ``wariness``, (K,), holds back a node that adds little but its size.
    """
    from scipy.optimize import nnls

    system = np.vstack([lessons, np.full(len(wariness), 100.0)])
    target = np.append(np.zeros(len(lessons)), 100)
    sizes = (system**2).sum(axis=0) + wariness * (lessons**2).sum(axis=0) + 1e-9
    left, span, chosen = target, system[:, :0], list[int]()
    for _ in range(3 * most):
        gains = left @ system / np.sqrt(sizes - ((span.T @ system) ** 2).sum(axis=0))
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        shares = nnls(system[:, chosen], target, maxiter=100 * len(chosen))[0]
        chosen, shares = np.array(chosen)[shares > 0].tolist(), shares[shares > 0]
        left = target - system[:, chosen] @ shares
        if np.abs(left).max() < tolerance or len(chosen) >= min(most, len(wariness)):
            break
        span = np.linalg.qr(system[:, chosen])[0]
    return np.array(chosen), shares / shares.sum(), float(np.abs(left).max())
