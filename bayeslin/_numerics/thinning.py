"""Reduce a large weighted sample to a few quadrature nodes that keep its moments."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from bayeslin._numerics.weighted_sample import quantiles, systematic

_POOL = 1000  # candidates: more made no rule smaller
# Beyond these, the moment conditions would outnumber the candidates.
_MAX_DIMENSION_FOR_TRIPLES, _MAX_PRODUCTS = 8, 120


class Rule(NamedTuple):
    """A quadrature rule on some of a sample's points."""

    chosen: np.ndarray
    weights: np.ndarray
    error: float  # the largest in a moment condition, which is roughly in posterior sds


def thin(
    points: np.ndarray, weights: np.ndarray, tolerance: float, max_nodes: int, resampled: int = 0
) -> Rule:
    """Return a rule of at most ``max_nodes`` nodes, beside a systematic resample of ``resampled``.

    A narrow sample takes a handful, and one with an sd that may be 0 or huge takes dozens. The
    resample enters the rule as one more node, whose small errors the others correct. It is for
    uses that no moment condition foresees, such as reweighting.
    """
    if len(points) <= max_nodes + resampled:
        return Rule(np.arange(len(points)), weights, 0.0)
    conditions, pool = (
        _moment_conditions(points, weights),
        np.unique(systematic(weights**0.7, _POOL)),
    )
    if not resampled:
        chosen, node_weights, error = cubature(conditions[pool].T, tolerance, max_nodes, 1e-2)
        return Rule(pool[chosen], node_weights, error)
    # Far points are taken more often, at less weight, or a heavy tail would rest on one node.
    sizes = np.einsum("ij,ij->i", conditions, conditions)
    boost = np.sqrt(1 + sizes / (weights @ sizes))
    base = systematic(weights * boost, resampled)
    even = 1 / boost[base] / (1 / boost[base]).sum()
    columns = np.column_stack([even @ conditions[base], conditions[pool].T])
    chosen, node_weights, error = cubature(columns, tolerance, max_nodes, 1e-2, first=0)
    even *= node_weights[chosen == 0].sum()
    nodes, which = np.unique(np.append(base, pool[chosen[chosen > 0] - 1]), return_inverse=True)
    node_weights = np.bincount(which, np.append(even, node_weights[chosen > 0]))
    return Rule(nodes[node_weights > 0], node_weights[node_weights > 0], error)


def _moment_conditions(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (N, F) functions with means of 0, shaped like a shrinkage factor in a log sd."""
    u, d = points - quantiles(points, weights, np.array([0.5])), points.shape[1]
    z = points - weights @ points
    z /= np.sqrt(weights @ z**2) + 1e-12
    # A variance rises with an sd's square, and levels off at a place that the data decide.
    rising = np.hstack([expit(2 * (u - midpoint)) for midpoint in (-1.5, -0.5, 0.5, 1.5, 2.5, 5)])
    rising /= weights @ rising
    tails = 6 * ndtr(-2 / np.sqrt(0.85 * rising + 0.15))
    t, a = expit(1.5 * (u - 1)), np.tanh(u)
    t, a = t / (weights @ t) - 1, a - weights @ a
    i, j = (index[:_MAX_PRODUCTS] for index in np.triu_indices(d, 1))
    halved = [rising, t[:, i] * t[:, j], t[:, i] * a[:, j], a[:, i] * t[:, j]]
    triples = combinations(range(d if d <= _MAX_DIMENSION_FOR_TRIPLES else 0), 3)
    found = [np.hstack(halved) / 2, tails, z / 5, z * z / 20]
    whole = np.column_stack([*found, *(0.3 * t[:, at].prod(axis=1) for at in triples)])
    return whole - weights @ whole


def cubature(
    conditions: np.ndarray,
    tolerance: float,
    max_nodes: int,
    penalty: np.ndarray | float,
    first: int | None = None,
) -> Rule:
    """Pick nodes, and weights under which each of the (L, K) conditions has a mean near 0.

    This is orthogonal matching pursuit with non-negative weights, from a ``first`` node if one is
    given. ``penalty``, (K,), discourages a node whose conditions are merely large.
    """
    from scipy.optimize import nnls

    system = np.vstack([conditions, np.full(conditions.shape[1], 100.0)])
    target = np.append(np.zeros(len(conditions)), 100)
    sizes = (system**2).sum(axis=0) + penalty * (conditions**2).sum(axis=0) + 1e-9
    residual, span, chosen = target, system[:, :0], list[int]()
    for _ in range(3 * max_nodes):
        gains = residual @ system / np.sqrt(sizes - ((span.T @ system) ** 2).sum(axis=0))
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()) if chosen or first is None else first)
        node_weights = nnls(system[:, chosen], target, maxiter=100 * len(chosen))[0]
        chosen, node_weights = (
            np.array(chosen)[node_weights > 0].tolist(),
            node_weights[node_weights > 0],
        )
        residual = target - system[:, chosen] @ node_weights
        if np.abs(residual).max() < tolerance or len(chosen) >= min(max_nodes, len(sizes)):
            break
        span = np.linalg.qr(system[:, chosen])[0]
    return Rule(np.array(chosen), node_weights / node_weights.sum(), float(np.abs(residual).max()))
