"""Intervals of a mixture over sigma at a cost, for each row, that is free of the number of nodes.

When the data outweigh the prior, every row's mixture has nearly one shape: no shift between the
nodes, and variances in proportion to sigma². Its quantiles are found once. A row's own follow by
a first-order correction, which is linear in the row and its squares, as is a bound on the rest.
"""

import numpy as np

from bayeslin._posterior.conditionals import Nodes
from bayeslin._posterior.marginals import Mixed

_TOLERANCE = 1e-6  # of a quantile, in sds
_BLOCK_CELLS = 1 << 15


class Shortcut:
    def __init__(
        self,
        centre: np.ndarray,
        basis: np.ndarray,
        weights: np.ndarray,
        sigmas: np.ndarray,
        nodes: Nodes,
    ) -> None:
        mean = weights @ nodes.means
        self._mean, self._basis, self._weights = centre + basis @ mean, basis, weights
        self._offsets = nodes.means - mean
        # The last source of variance is the noise.
        sources = np.column_stack([nodes.variances, sigmas**2])
        self._variances = weights @ sources
        self._shape = sources[:, -1] / self._variances[-1]
        self._departures = sources - np.outer(self._shape, self._variances)
        # The offsets follow sigma along a nearly straight line, so few directions hold them.
        _, sizes, axes = np.linalg.svd(np.sqrt(weights)[:, None] * self._offsets, False)
        kept = sizes > 1e-6 * np.sqrt(self._variances[:-1].min())
        self._between = basis @ (axes[kept].T * sizes[kept])

    def bands(
        self, rows: np.ndarray, prob: float, noise: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return mean, sd, lower and upper, (4, N), and the numbers of the rows that they miss."""
        zeros = np.zeros((1, len(self._shape)))
        z = Mixed(self._weights, zeros, self._shape[None], 1e-14).interval(prob)[1][0]
        # Each node's share of the density at the quantile, which is its say in moving it.
        say = self._weights * np.exp(-z * z / (2 * self._shape)) / np.sqrt(self._shape)
        say /= say.sum()
        relative = self._departures / self._shape[:, None]
        # Second-order terms come from the nodes with a say there, and from the sd itself.
        both = (say + self._weights) / self._shape
        linear = np.column_stack([self._mean, self._basis @ (say @ self._offsets), self._between])
        quadratic = np.array(
            [
                self._variances,
                z / 2 * say @ relative,
                (1 + z * z) / 3 * np.sqrt(say @ relative**2),
            ]
        )
        excess = np.sqrt(both @ self._offsets**2).max() ** 2
        excess /= max((self._weights @ self._offsets**2).max(), 1e-300)
        table, rough = np.empty((4, len(rows))), np.empty(len(rows), bool)
        step = max(_BLOCK_CELLS // rows.shape[1], 256)
        for at in (slice(start, start + step) for start in range(0, len(rows), step)):
            block = rows[at].T
            mean, skew, *parts = linear.T @ block
            sums = quadratic[:, :-1] @ np.square(self._basis.T @ block)
            if noise is not None:
                sums += quadratic[:, -1:] * noise[at]
            within, stretch, bend = sums
            between = sum(part * part for part in parts)
            root = np.sqrt(within)
            half = z * root + stretch / np.maximum(root, 1e-300)
            table[:, at] = mean, np.sqrt(within + between), mean + skew - half, mean + skew + half
            scale = np.maximum(within, 1e-300)
            rough[at] = z * (excess * between / scale + (bend / scale) ** 2) > 2 * _TOLERANCE
        return table, np.flatnonzero(rough)
