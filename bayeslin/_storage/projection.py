"""Least-squares residuals on a design with random effects, which may be crossed and singular."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from bayeslin._sufficient.cells import gram_schmidt
from bayeslin._terms.groups import Grouping

_RANK_TOLERANCE = 1e-12  # smaller singular values, relative to the largest, are rounding
_ORTHOGONAL = 1e-10  # the relative error that pooling may leave in the sufficient statistics


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct columns of (k, m) keys. Also return where each first occurs."""
    padded = np.vstack([np.zeros(keys.shape[1]), keys])
    _, first, number = np.unique(padded, axis=1, return_index=True, return_inverse=True)
    return number.ravel(), first


@dataclass(frozen=True, eq=False)
class Projection:
    """Each stratum of rows has coefficients of its own, for the design's columns at every lag."""

    basis: sparse.csr_array  # orthonormal within each grouping, so that LSQR converges quickly
    stratum: np.ndarray

    @classmethod
    def of(
        cls,
        columns: np.ndarray,
        codes: np.ndarray,
        stratum: np.ndarray,
        groupings: Sequence[Grouping],
        shift: np.ndarray,
    ) -> "Projection":
        """``columns`` (lags, w, m), ``codes`` (lags, groupings, m) and ``shift`` of a row block."""
        blocks, start = list[sparse.csr_array](), 1
        for k, grouping in enumerate(groupings):
            stop = start + len(grouping.effects)
            values = columns[:, [0, *range(start, stop)]]
            if "1" not in grouping.effects:
                values = values[:, 1:] + shift[start - 1 : stop - 1, None] * values[:, :1]
            blocks += _by_level(values, codes[:, k], stratum)
            start = stop
        fixed = columns[:, [0, *range(start, columns.shape[1] - 1)]].reshape(-1, len(stratum))
        order = np.argsort(stratum, kind="stable")
        parts = np.split(fixed.T[order], np.bincount(stratum).cumsum()[:-1])
        own = sparse.csr_array(
            sparse.block_diag([sparse.coo_array(_orthonormal(part)) for part in parts])
        )
        return cls(sparse.hstack([*blocks, own[np.argsort(order)]], format="csr"), stratum)

    def residuals(self, responses: np.ndarray) -> np.ndarray:
        """Take and return (k, m)."""
        return np.array([self._residual(y) for y in responses])

    def noise(self, k: int) -> np.ndarray:
        """Return the residuals of k seeded Normal vectors: 0 in the rows whose leverage is 1."""
        return self.residuals(np.random.default_rng(0).standard_normal((k, len(self.stratum))))

    def _residual(self, y: np.ndarray) -> np.ndarray:
        size = np.sqrt(np.bincount(self.stratum, y * y))[self.stratum]
        y, limit = y / np.where(size > 0, size, 1), 1000 + 100 * min(self.basis.shape)
        coef = lsqr(self.basis, y, atol=1e-14, btol=0, conlim=0, iter_lim=limit)[0]
        residual = y - self.basis @ coef
        if np.linalg.norm(residual @ self.basis) > _ORTHOGONAL * np.linalg.norm(y):
            raise ValueError(
                "The design is too ill-conditioned to pool its rows' responses. Pass "
                "`keep_rows=True` to save a file that holds them."
            )
        return residual * size


def _by_level(
    values: np.ndarray, codes: np.ndarray, stratum: np.ndarray
) -> Iterator[sparse.csr_array]:
    """Yield orthonormal columns for one grouping. Lags that share their levels go together."""
    alike = np.array([(codes == own).all(axis=1).argmax() for own in codes])
    for lag in np.unique(alike):
        cell = np.unique(stratum * (codes.max() + 1) + codes[lag], return_inverse=True)[1]
        own = values[alike == lag].reshape(-1, len(cell))
        for unit in gram_schmidt(own, cell, int(cell.max()) + 1, len(own)).units:
            if unit.any():
                yield sparse.csr_array((unit, (np.arange(len(cell)), cell)))


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    sizes = np.linalg.norm(rows, axis=0)
    left, singular, _ = np.linalg.svd(rows / np.where(sizes > 0, sizes, 1), full_matrices=False)
    return left[:, singular > _RANK_TOLERANCE * singular[0]]
