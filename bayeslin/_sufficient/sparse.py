"""The QR factor of a wide, sparse design, such as one with a dummy column for each group."""

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from bayeslin._sufficient.array_pass import totals, weight_of
from bayeslin._sufficient.blocks import Matrix
from bayeslin._sufficient.factor import Factor, absorb, positive
from bayeslin._threads import serial_blas

_BLOCK_ROWS = 1024  # enough for BLAS to be efficient


def sparse_factor(
    x: csr_array, y: np.ndarray, precision: np.ndarray | None, counts: np.ndarray | None
) -> Factor:
    """Return what `factor_of` does, also by QR, at a cost that grows little with the rows.

    Rows that share their rarest column are put side by side. A block of them then touches few
    columns, and its small triangle can replace it.
    """
    n, p = x.shape
    filled = np.bincount(x.indices, minlength=p)
    # Shifting a column would fill it in, and one that is half zeros has no digits to gain from it.
    full = filled > n / 2
    rare = np.flatnonzero(~full)[np.argsort(filled[~full], kind="stable")]
    weight = weight_of(precision, counts)
    dense = Matrix(x[:, full].toarray(), y, weight, np.zeros(full.sum() + 1)).centred()
    rows = hstack([x[:, rare], csr_array(np.ones((n, 1))), csr_array(dense.shifted())], "csr")
    if weight is not None:
        rows.data *= np.repeat(np.sqrt(weight), np.diff(rows.indptr))
    columns = np.concatenate([rare + 1, [0], np.flatnonzero(full) + 1, [p + 1]])
    shift = np.zeros(p + 1)
    shift[np.append(full, True)] = dense.shift
    return Factor(triangle_of(rows, columns), shift, *totals(n, precision, counts))


def triangle_of(rows: csr_array, columns: np.ndarray) -> np.ndarray:
    """Return R of rows whose rare columns come first; ``columns`` are their places in R."""
    with serial_blas():
        while (fewer := _shorten(rows)).shape[0] < rows.shape[0] / 2:
            rows = fewer
    rows = fewer[:, np.argsort(columns)]
    r = np.zeros((len(columns), len(columns)), order="F")
    for start in range(0, rows.shape[0], _BLOCK_ROWS):
        r = absorb(r, rows[start : start + _BLOCK_ROWS].toarray(order="F"))
    return positive(r)


def _shorten(rows: csr_array) -> csr_array:
    """Return rows with the same Gram product, and no more of them. Rare columns come first."""
    rows = rows[np.diff(rows.indptr) > 0]
    rows = rows[np.argsort(np.minimum.reduceat(rows.indices, rows.indptr[:-1]), kind="stable")]
    starts = range(0, rows.shape[0], _BLOCK_ROWS)
    return vstack([_triangle(rows[start : start + _BLOCK_ROWS]) for start in starts], "csr")


def _triangle(block: csr_array) -> csr_array:
    touched = np.unique(block.indices)
    if len(touched) >= block.shape[0]:
        return block
    zeros = np.zeros((len(touched), len(touched)), order="F")
    r = csr_array(absorb(zeros, block[:, touched].toarray(order="F")))
    return csr_array((r.data, touched[r.indices], r.indptr), (len(touched), block.shape[1]))
