"""Reduce a large weighted sample to a few quadrature nodes that keep its moments."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from bayeslin._numerics.weighted_sample import quantiles, systematic

_POOL = 1000  # candidates: more made no rule smaller
# Beyond these, the moment conditions would outnumber the candidates.
_MOST_FOR_TRIPLES, _MOST_PRODUCTS = 8, 120


class Rule(NamedTuple):
    """A quadrature rule on some of a sample's points."""

    chosen: np.ndarray
    weights: np.ndarray
    error: float  # the largest in a moment condition, which is roughly in posterior sds


def thin(
    points: np.ndarray, weights: np.ndarray, tolerance: float, most: int, resampled: int = 0
) -> Rule:
    """Return a rule of at most ``most`` nodes, beside a systematic resample of ``resampled``.

    A narrow sample takes a handful, and one with an sd that may be 0 or huge takes dozens. The
    resample enters the rule as one more node, whose small errors the others correct. It is for
    uses that no moment condition foresees, such as reweighting.
    """
    if len(points) <= most + resampled:
        return Rule(np.arange(len(points)), weights, 0.0)
    conditions, pool = _responses(points, weights), np.unique(systematic(weights**0.7, _POOL))
    if not resampled:
        chosen, shares, error = cubature(conditions[pool].T, tolerance, most, 1e-2)
        return Rule(pool[chosen], shares, error)
    # Far points are taken more often, at less weight, or a heavy tail would rest on one node.
    sizes = np.einsum("ij,ij->i", conditions, conditions)
    boost = np.sqrt(1 + sizes / (weights @ sizes))
    base = systematic(weights * boost, resampled)
    even = 1 / boost[base] / (1 / boost[base]).sum()
    columns = np.column_stack([even @ conditions[base], conditions[pool].T])
    chosen, shares, error = cubature(columns, tolerance, most, 1e-2, first=0)
    even *= shares[chosen == 0].sum()
    nodes, which = np.unique(np.append(base, pool[chosen[chosen > 0] - 1]), return_inverse=True)
    shares = np.bincount(which, np.append(even, shares[chosen > 0]))
    return Rule(nodes[shares > 0], shares[shares > 0], error)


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
    lessons: np.ndarray,
    tolerance: float,
    most: int,
    wariness: np.ndarray | float,
    first: int | None = None,
) -> Rule:
    """Pick nodes, and weights under which each of the (L, K) lessons has a mean near 0.

    This is orthogonal matching pursuit with non-negative weights, from a ``first`` node if one is
    given. ``wariness``, (K,), holds back a node that adds little but its size.
    """
    from scipy.optimize import nnls

    system = np.vstack([lessons, np.full(lessons.shape[1], 100.0)])
    target = np.append(np.zeros(len(lessons)), 100)
    sizes = (system**2).sum(axis=0) + wariness * (lessons**2).sum(axis=0) + 1e-9
    left, span, chosen = target, system[:, :0], list[int]()
    for _ in range(3 * most):
        gains = left @ system / np.sqrt(sizes - ((span.T @ system) ** 2).sum(axis=0))
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()) if chosen or first is None else first)
        shares = nnls(system[:, chosen], target, maxiter=100 * len(chosen))[0]
        chosen, shares = np.array(chosen)[shares > 0].tolist(), shares[shares > 0]
        left = target - system[:, chosen] @ shares
        if np.abs(left).max() < tolerance or len(chosen) >= min(most, len(sizes)):
            break
        span = np.linalg.qr(system[:, chosen])[0]
    return Rule(np.array(chosen), shares / shares.sum(), float(np.abs(left).max()))
