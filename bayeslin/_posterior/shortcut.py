"""Intervals of a mixture over sigma at a cost, for each row, that is free of the number of nodes.

When the data outweigh the prior, every row's mixture has nearly one shape: no shift between the
nodes, and variances in proportion to sigma². Its quantile z is found once. A row departs from that
shape, in units of its sd, by a shift d and a relative change r in variance at each node. Both are
linear in the row or its squares, and its quantile is z plus an expansion to second order in them.
"""

from typing import NamedTuple

import numpy as np

from bayeslin._posterior.marginals import Mixed
from bayeslin._solve.conditionals import Nodes
from bayeslin._threads import on_all_cores

_TOLERANCE = 5e-6  # of a quantile, in sds
_NEGLIGIBLE = 1e-6
_BLOCK_CELLS = 1 << 17


class _Expansion(NamedTuple):
    """With a and b the coordinates of d and r, the quantiles are

    (d's first-order term + a·cross·b) ± (z + r's first-order term + a·shifts·a + b·changes·b).
    """

    z: float
    of_rows: np.ndarray  # gives the mean, d's first-order term, and a
    of_squares: np.ndarray  # gives the variance within nodes, r's first-order term, and b
    shifts: np.ndarray
    changes: np.ndarray
    cross: np.ndarray
    between: np.ndarray  # a·between·a is the variance between nodes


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
        sources = np.column_stack([nodes.variances, sigmas**2])  # the last is the noise
        self._variances = weights @ sources
        self._shape = sources[:, -1] / self._variances[-1]
        self._departures = sources / self._shape[:, None] - self._variances
        self._last: tuple[float, _Expansion] | None = None

    def bands(
        self, rows: np.ndarray, prob: float, noise: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return mean, sd, lower and upper, (4, N), and the numbers of the rows that they miss."""
        if (last := self._last) is None or last[0] != prob:
            last = self._last = prob, self._expand(prob)
        terms = last[1]
        # Third-order terms are about (1 + z²) / 2 times the cube of the departure's size.
        largest = (2 * _TOLERANCE / (1 + terms.z**2)) ** (2 / 3)
        table, rough = np.empty((4, len(rows))), np.empty(len(rows), bool)
        step = max(_BLOCK_CELLS // rows.shape[1], 256)

        def fill(at: slice) -> None:
            linear = terms.of_rows @ rows[at].T
            sums = terms.of_squares[:, :-1] @ np.square(self._basis.T @ rows[at].T)
            if noise is not None:
                sums[0] += self._variances[-1] * noise[at]  # the noise has the common shape
            root, inverse = np.sqrt(sums[0]), 1 / np.maximum(sums[0], 1e-300)
            a, b = linear[2:] * (root * inverse), sums[2:] * inverse
            middle = linear[0] + linear[1] + root * _form(a, terms.cross, b)
            second = _form(a, terms.shifts, a) + _form(b, terms.changes, b)
            half = root * (terms.z + sums[1] * inverse + second)
            sd = root * np.sqrt(1 + _form(a, terms.between, a))
            table[:, at] = linear[0], sd, middle - half, middle + half
            rough[at] = np.einsum("ij,ij->j", a, a) + np.einsum("ij,ij->j", b, b) > largest

        on_all_cores(fill, [slice(start, start + step) for start in range(0, len(rows), step)])
        return table, np.flatnonzero(rough)

    def _expand(self, prob: float) -> _Expansion:
        weights, shape = self._weights, self._shape
        z = Mixed(weights, np.zeros((1, len(shape))), shape[None], 1e-14).interval(prob)[1][0]
        # Each node's share of the density at the quantile, which is its say in moving it.
        say = weights * np.exp(-z * z / (2 * shape)) / np.sqrt(shape)
        say /= say.sum()
        metric = np.sqrt((say / shape + weights) / 2)
        d, to_a = _few_profiles(self._offsets, np.sqrt(self._variances[:-1]), metric)
        r, to_b = _few_profiles(self._departures, self._variances, metric)
        d, bend = d - say @ d, z / 2 * say / shape
        centred = r - say @ r
        changes = z * z / 4 * centred.T * bend @ centred + r.T * say @ (
            z / 4 * say @ r - 3 * z / 8 * r
        )
        spread = d - weights @ d
        return _Expansion(
            z=z,
            of_rows=np.vstack([self._mean, np.vstack([say @ self._offsets, to_a]) @ self._basis.T]),
            of_squares=np.vstack([self._variances, z / 2 * say @ self._departures, to_b]),
            shifts=d.T * bend @ d,
            changes=changes,
            cross=z * d.T * bend @ centred - d.T * say @ r / 2,
            between=spread.T * weights @ spread,
        )


def _few_profiles(
    values: np.ndarray, units: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Factorise (nodes, sources) values. They are smooth in sigma, so their rank is low."""
    _, sizes, axes = np.linalg.svd(metric[:, None] * values / units, full_matrices=False)
    sizes, axes = sizes[sizes > _NEGLIGIBLE], axes[sizes > _NEGLIGIBLE]
    return (values / units) @ axes.T / sizes, sizes[:, None] * axes * units


def _form(left: np.ndarray, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, matrix @ right)
