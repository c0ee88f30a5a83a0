"""The covariance of all the coefficients under a mixture of conditional Gaussians.

It is a low-rank part, from the nodes' means and the dense block, plus a block-diagonal part for
each nested grouping. Neither needs a full matrix at each node.
"""

import numpy as np

from bayeslin._solve.conditional_gaussian import ConditionalGaussian

_BATCH_CELLS = 1 << 23  # 64 MB of loadings for each matrix product


def mixture_covariance(nodes: ConditionalGaussian, weights: np.ndarray) -> np.ndarray:
    """Return (count, count), in at most twice that much memory beyond a fixed allowance."""
    count, dense = nodes.count, nodes.root.shape[1]
    between = (nodes.means - weights @ nodes.means) * np.sqrt(weights)[:, None]
    total = between.T @ between
    batches = min(len(weights), 1 + len(weights) * dense * count // _BATCH_CELLS)
    for at in np.array_split(np.arange(len(weights)), batches):
        loadings = _loadings(nodes.at(at), weights[at], np.eye(dense, count))
        total += loadings.T @ loadings
    start = dense
    for depth, step in reversed(list(enumerate(nodes.steps))):
        q, levels = step.nested_level.effects.places.shape
        # No coefficient depends on two of a grouping's levels, so one probe serves for all.
        probes = np.zeros((q, count))
        probes[:, start : (start := start + q * levels)] = np.repeat(np.eye(q), levels, axis=1)
        loadings = _loadings(nodes, weights, probes).T.copy()
        for members in _members(nodes, depth):
            own = loadings[members]
            total[np.ix_(members, members)] += own @ own.T
    return total


def _loadings(nodes: ConditionalGaussian, weights: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return phi's weighted deviations at (S, count) standard Normal values, (K·S, count)."""
    found = nodes.deviations(np.broadcast_to(probes, (len(weights), *probes.shape)))
    return (found * np.sqrt(weights)[:, None, None]).reshape(-1, nodes.count)


def _members(nodes: ConditionalGaussian, depth: int) -> list[np.ndarray]:
    """Return, for each level of a grouping, its effects and those of the levels nested in it."""
    own = nodes.steps[depth].nested_level.effects
    owner = np.full(nodes.count, -1)
    owner[own.places] = np.arange(own.levels)
    for k, step in enumerate(nodes.steps[:depth]):
        owner[step.nested_level.effects.places] = step.nested_level.above[depth - k - 1][1]
    order = owner.argsort()
    return np.split(order, owner[order].searchsorted(np.arange(own.levels)))[1:]
