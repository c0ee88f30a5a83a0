"""k-nearest-neighbour regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._classic.local.estimates import Estimates

_BLOCK = 2**20  # neighbours held at once
_LARGEST_K = 2000  # that leave-one-out tries


@dataclass(frozen=True, eq=False)
class Nearest:
    """A k-nearest-neighbour smoother on Euclidean distances."""

    tree: Any  # a KD-tree of the predictors
    y: np.ndarray
    k: int

    def at(self, queries: np.ndarray) -> Estimates:
        """Return the estimates at predictors of shape (m, d)."""
        mean = np.empty(len(queries))
        for block, found in _neighbours(self.tree, queries, self.k):
            mean[block] = self.y[found].mean(axis=1)
        return self._estimates(mean, self.k)

    def leave_out(self, rows: np.ndarray) -> Estimates:
        """Return the estimate at each of these training rows from all the other rows."""
        k = min(self.k, len(self.y) - 1)
        means = [self.y[found].mean(axis=1) for _, found in _others(self.tree, rows, k)]
        return self._estimates(np.concatenate(means), k)

    def _estimates(self, mean: np.ndarray, k: int) -> Estimates:
        variance, never = np.full(len(mean), 1 / k), np.zeros(len(mean), bool)
        # At the best k, squared bias is dimensions / 4 of the variance.
        return Estimates(mean, variance, variance * min(self.tree.m / 4, 1), never, never)


def best_k(tree: Any, y: np.ndarray, rows: np.ndarray) -> int:
    """Return the k with the least leave-one-out error on ``rows``; one query scores every k."""
    sizes = np.arange(1, min(len(y) - 1, _LARGEST_K) + 1)
    errors = np.zeros(len(sizes))
    for own, found in _others(tree, rows, len(sizes)):
        errors += (((y[found] - y[own, None]).cumsum(axis=1) / sizes) ** 2).sum(axis=0)
    return int(sizes[errors.argmin()])


def _neighbours(tree: Any, queries: np.ndarray, k: int) -> Iterator[tuple[slice, np.ndarray]]:
    size = max(1, _BLOCK // k)
    for start in range(0, len(queries), size):
        block = slice(start, start + size)
        yield block, tree.query(queries[block], k=k, workers=-1)[1].reshape(-1, k)


def _others(tree: Any, rows: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of training rows with their k nearest rows but themselves."""
    for block, found in _neighbours(tree, tree.data[rows], k + 1):
        # Among ties a row need not come first, nor be found at all.
        own = found == rows[block, None]
        own[:, -1] |= ~own.any(axis=1)
        yield rows[block], found[~own].reshape(-1, k)
