"""The covariance of all the coefficients under a mixture of conditional Gaussians.

It is a low-rank part, from the nodes' means and the dense block, plus a block-diagonal part for
each nested grouping. Neither needs a full matrix at each node.
"""

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.sparse import csr_array

from bayeslin._solve.conditional_gaussian import ConditionalGaussian

_BATCH_CELLS = 1 << 23  # 64 MB of loadings for each matrix product


def mixture_covariance(
    nodes: ConditionalGaussian, weights: np.ndarray, matrix: csr_array | None = None
) -> np.ndarray:
    """Return the covariance of phi, or of ``matrix @ phi`` if that mixes no two levels' effects."""
    count, dense = nodes.count, nodes.root.shape[1]

    def weighted(at: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """Take (K, S, count) deviations of phi to (count, K·S) loadings."""
        found = (deviations * np.sqrt(weights[at])[:, None, None]).reshape(-1, count).T
        return np.ascontiguousarray(found if matrix is None else matrix @ found)

    def loadings(at: np.ndarray, normals: np.ndarray) -> np.ndarray:
        normals = np.broadcast_to(normals, (len(at), *normals.shape))
        return weighted(at, nodes.at(at).deviations(normals))

    every, total = np.arange(len(weights)), np.zeros((count, count))
    _add_product(total, weighted(every, (nodes.means - weights @ nodes.means)[:, None]))
    for at in np.array_split(
        every, min(len(every), 1 + len(every) * dense * count // _BATCH_CELLS)
    ):
        _add_product(total, loadings(at, np.eye(dense, count)))
    start = dense
    for depth, step in reversed(list(enumerate(nodes.steps))):
        q, levels = step.nested_level.effects.places.shape
        # No coefficient depends on two of a grouping's levels, so one probe serves for all.
        probes = np.zeros((q, count))
        probes[:, start : (start := start + q * levels)] = np.repeat(np.eye(q), levels, axis=1)
        by_level = loadings(every, probes)
        for members in _members(nodes, depth):
            own = by_level[members]
            total[np.ix_(members, members)] += own @ own.T
    return total


def _add_product(total: np.ndarray, root: np.ndarray) -> None:
    """Add ``root @ root.T`` in place."""
    if root.size:
        dgemm(1.0, root.T, root.T, 1.0, total.T, trans_a=True, overwrite_c=True)


def _members(nodes: ConditionalGaussian, depth: int) -> list[np.ndarray]:
    """Return, for each level of a grouping, its effects and those of the levels nested in it."""
    own = nodes.steps[depth].nested_level.effects
    owner = np.full(nodes.count, -1)
    owner[own.places] = np.arange(own.levels)
    for k, step in enumerate(nodes.steps[:depth]):
        owner[step.nested_level.effects.places] = step.nested_level.above[depth - k - 1][1]
    order = owner.argsort()
    return np.split(order, owner[order].searchsorted(np.arange(own.levels)))[1:]
