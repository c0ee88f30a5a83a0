"""Eliminate nested groupings level by level, at many hyperparameters at once.

An array is (nodes, columns, rows, levels): a small matrix for each node and level, laid out so that
each step of the arithmetic runs along all the levels. A grouping's columns are its own q effects,
then those of the groupings that it is nested in, then the dense block: all the others, and y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayeslin._hyperparameters import Hypers
from bayeslin._model.covariances import Covariance


def summing(codes: np.ndarray, count: int) -> csr_array:
    """Return the (count, n) matrix that adds up the entries with each code."""
    n = len(codes)
    return csr_array((np.ones(n), codes, np.arange(n + 1)), (n, count)).T


def summed(by: csr_array, values: np.ndarray) -> np.ndarray:
    """Apply `summing` along the last axis."""
    flat = values.reshape(np.prod(values.shape[:-1], dtype=int), values.shape[-1])
    return (by @ flat.T).T.reshape(*values.shape[:-1], by.shape[0])


def whitened(matrix: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return L⁻¹ ``right`` and the sum of log det, where L Lᵀ = I + ``matrix``. Overwrites it."""
    found = np.empty((len(matrix), *right.shape[1:]))
    log_determinant = np.zeros(len(matrix))
    for a in range(matrix.shape[1]):
        # Rounding must not take the pivot below its least possible value.
        pivot = np.maximum(matrix[:, a, a], 0) + 1
        log_determinant += np.log(pivot).sum(axis=1)
        row, scale = right[:, :, a], 1 / np.sqrt(pivot)[:, None]
        for b in range(a):
            row = row - matrix[:, a : a + 1, b] * found[:, :, b]
        np.multiply(row, scale, out=found[:, :, a])
        below = matrix[:, a + 1 :, a]
        below *= scale
        matrix[:, a + 1 :, a + 1 :] -= below[:, :, None] * below[:, None]
    return found, log_determinant


def times_root(root: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Return the array with its q columns multiplied by each node's (q, q) root."""
    if root.shape[1] == 1:
        return root[..., None] * array
    return (root.mT @ array.reshape(*array.shape[:2], -1)).reshape(len(root), *array.shape[1:])


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return each level's leftᵀ right, with right's columns as its columns."""
    return np.einsum("kcej,krej->kcrj", right, left)


@dataclass(frozen=True, eq=False)
class Effects:
    """A grouping's q effects at each of its levels."""

    name: str
    places: np.ndarray  # (q, levels), in phi
    sets: tuple[Covariance, ...]
    hypers: Hypers
    codes: np.ndarray  # of the equivalent rows
    values: np.ndarray  # (q, equivalent rows)

    @property
    def q(self) -> int:
        return len(self.places)

    @property
    def levels(self) -> int:
        return self.places.shape[1]

    def root(self, hyper: np.ndarray) -> np.ndarray:
        """Return a root of one level's covariance over sigma², (K, q, q)."""
        found, start = np.zeros((len(hyper), self.q, self.q)), 0
        for covariance in self.sets:
            own = slice(start, start := start + covariance.effects)
            found[:, own, own] = covariance.root(self.hypers.own(covariance, hyper))
        return found / self.hypers.sigma(hyper)[:, None, None]

    def parents_in(self, other: "Effects") -> np.ndarray | None:
        """Return the other's level that holds each of ours, if there is always just one."""
        parents = np.zeros(self.levels, np.intp)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None

    def columns(self) -> csr_array:
        """Return the equivalent rows with a column for each effect of each level."""
        at = self.codes + self.levels * np.arange(self.q)[:, None]
        starts = self.q * np.arange(len(self.codes) + 1)
        shape = (len(self.codes), self.places.size)
        return csr_array((self.values.T.ravel(), at.T.ravel(), starts), shape)


class Grams(NamedTuple):
    """The cross products that are yet to be eliminated."""

    nested_levels: list[np.ndarray]  # each (K, columns, q, levels)
    dense: np.ndarray  # (K, r, r)

    def add(self, rows: np.ndarray, sums: Sequence[csr_array], sign: float = 1.0) -> None:
        """Add those of rows that each lie in one level of the outer groupings, as in ``sums``."""
        for gram, by in zip(
            self.nested_levels[len(self.nested_levels) - len(sums) :], sums, strict=True
        ):
            gram += sign * summed(by, products(rows[:, : gram.shape[2]], rows))
            rows = rows[:, gram.shape[2] :]
        flat = rows.reshape(*rows.shape[:2], -1)
        self.dense[...] += sign * (flat @ flat.mT)

    def repeated(self, count: int) -> "Grams":
        return Grams(
            [np.repeat(g, count, 0) for g in self.nested_levels], np.repeat(self.dense, count, 0)
        )


@dataclass(frozen=True, eq=False)
class NestedLevel:
    effects: Effects
    above: tuple[tuple[Effects, np.ndarray], ...]  # each outer grouping, with each level's parent

    @cached_property
    def sums(self) -> list[csr_array]:
        return [summing(parents, other.levels) for other, parents in self.above]

    def factor(self, gram: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return F, and log det. Given the later columns, a level's covariance is sigma² FᵀF."""
        inner = times_root(root, times_root(root, gram).swapaxes(1, 2))
        return whitened(inner, np.broadcast_to(root[..., None], inner.shape))


def nest(groups: Sequence[Effects]) -> tuple[list[NestedLevel], list[Effects]]:
    """Return the chain of nested groupings that holds the most effects, and the other groupings."""
    ordered = sorted(groups, key=lambda each: -each.levels)
    chains: list[list[Effects]] = [[]]
    for k, own in enumerate(ordered):
        inside = [c for c in chains[1 : k + 1] if c[-1].parents_in(own) is not None]
        chains.append([*max(inside, key=_size, default=[]), own])
    chain = max(chains, key=_size)
    nested_levels = [
        NestedLevel(own, tuple((other, own.parents_in(other)) for other in chain[k + 1 :]))  # type: ignore[misc]
        for k, own in enumerate(chain)
    ]
    return nested_levels, [each for each in groups if each not in chain]


def _size(chain: list[Effects]) -> int:
    return sum(each.places.size for each in chain)
