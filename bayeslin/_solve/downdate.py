"""The density of a set of rows given all the others, at fixed hyperparameters, by a downdate.

With A the set's whitened rows, C the coefficients' covariance over sigma² given every row, and r
the residual, P = I − A C Aᵀ is the precision of the set given the others, and P⁻¹r their error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayeslin._solve.conditional_gaussian import ConditionalGaussian

_CANCELLED = 1e-8  # a difference this small a share of its terms has too few digits left
_BLOCK_CELLS = 1 << 20
MOST_ROWS = 1000  # of a set, once rotated, if its rows reach that many random effects


class Downdate(NamedTuple):
    """For K nodes and B sets. NaN where the digits are lost, as when the rest is improper."""

    log_determinant: np.ndarray  # (K, B), of P
    squares: np.ndarray  # (K, B): rᵀP⁻¹r over sigma²
    errors: np.ndarray  # (K, B, m)


@dataclass(frozen=True, eq=False)
class Sets:
    """B sets of rows, each rotated into m rows, which are no more than the columns they reach."""

    numbers: np.ndarray  # (B,)
    members: np.ndarray  # (B, n): their rows' places, or −1
    back: np.ndarray  # (B, n, m): from the rotated rows to those
    rows: Any  # (B × m, count)
    y: np.ndarray  # (B, m)

    def by_row(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take (B, m) values back to the rows, and return those rows' places with them."""
        real = self.members >= 0
        return self.members[real], (self.back @ values[..., None])[real, 0]

    def downdate(self, conditional: ConditionalGaussian) -> Downdate:
        (count, m), nodes = self.y.shape, len(conditional.sigma)
        step = max(_BLOCK_CELLS // (nodes * m * (m + conditional.root.shape[1])), 1)
        parts = [self._downdate(conditional, at, at + step) for at in range(0, count, step)]
        return Downdate(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))

    def _downdate(self, conditional: ConditionalGaussian, start: int, stop: int) -> Downdate:
        y, variance = self.y[start:stop], conditional.sigma[:, None] ** 2
        rows, eye = self.rows[start * y.shape[1] : stop * y.shape[1]], np.eye(y.shape[1])
        used = np.unique(rows.indices) if conditional.steps else slice(None)
        residual = y - (rows[:, used] @ conditional.means[:, used].T).T.reshape(-1, *y.shape)
        left = eye - conditional.covariance_of(rows, len(eye)) / variance[..., None, None]
        left += 1e-15 * np.pi * eye  # so that it is never exactly singular
        inverse, (sign, log_determinant) = np.linalg.inv(left), np.linalg.slogdet(left)
        lost = (sign < 1) | ~(np.abs(inverse.diagonal(0, 2, 3)).max(axis=2) < 1 / _CANCELLED)
        errors = np.where(lost[..., None], np.nan, (inverse @ residual[..., None])[..., 0])
        return Downdate(log_determinant, (residual * errors).sum(axis=2) / variance, errors)


def sets_of(rows: Any, y: np.ndarray, codes: np.ndarray, own: int) -> Iterator[Sets]:
    """Batch the sets by shape. Any that reach too much beyond ``own`` columns are left out."""
    entries, count = csr_array(rows).tocoo(), rows.shape[1]
    pairs, which = np.unique(codes[entries.row] * count + entries.col, return_inverse=True)
    sizes = np.bincount(codes)
    widths = np.bincount(pairs // count, minlength=len(sizes))
    column = which - (widths.cumsum() - widths)[codes[entries.row]]
    order = codes.argsort(kind="stable")
    place = np.empty(len(codes), np.intp)
    place[order] = np.arange(len(codes)) - (sizes.cumsum() - sizes).repeat(sizes)
    shape = np.round(3 * np.log2(sizes)) * 1000 + np.round(3 * np.log2(widths + 1))
    shape[np.minimum(sizes, widths - own) > MOST_ROWS] = -1
    shape[sizes * (widths - own) > 50 * MOST_ROWS**2] = -1
    for kind in np.unique(shape[shape >= 0]):
        chosen = shape == kind
        numbers, slot = np.flatnonzero(chosen), chosen.cumsum() - 1
        n, width = sizes[numbers].max(), widths[numbers].max()
        at, taken = np.flatnonzero(chosen[codes]), chosen[codes[entries.row]]
        members, local = np.full((len(numbers), n), -1), np.zeros((len(numbers), n, width + 1))
        columns, row = np.zeros((len(numbers), 1, width), np.intp), entries.row[taken]
        members[slot[codes[at]], place[at]], local[slot[codes[at]], place[at], -1] = at, y[at]
        local[slot[codes[row]], place[row], column[taken]] = entries.data[taken]
        columns[slot[codes[row]], 0, column[taken]] = entries.col[taken]
        back, local = np.linalg.qr(local)
        b, i, j = np.nonzero(local[..., :-1])
        places = b * local.shape[1] + i, columns[b, 0, j]
        times_root = csr_array((local[b, i, j], places), (local[..., 0].size, count))
        times_root = times_root.toarray() if isinstance(rows, np.ndarray) else times_root
        yield Sets(numbers, members, back, times_root, local[..., -1])
