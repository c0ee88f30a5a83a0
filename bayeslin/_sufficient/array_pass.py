"""The QR factor of an array's rows, in one pass."""

from dataclasses import replace

import numpy as np

from bayeslin._sufficient.blocks import Matrix, Ranges
from bayeslin._sufficient.factor import Factor, absorb, positive
from bayeslin._sufficient.gram import gram_factor
from bayeslin._threads import blas_for

# The sample that centres and preconditions: enough rows to be of full rank, few enough to be cheap.
_SAMPLE_ROWS = 1024
_SAMPLE_ROWS_PER_COLUMN = 4
_TALL = 8  # a matrix this many times as long as its sample repays the sample's QR


def factor_of(
    x: np.ndarray,
    y: np.ndarray,
    precision: np.ndarray | None = None,
    counts: np.ndarray | None = None,
    *,
    ranges: Ranges | None = None,
    at: np.ndarray | None = None,
) -> Factor:
    """Return the factor of ``x`` (n, p) and ``y`` (n,), in O(n p^2) time and with no copy of x.

    ``precision`` and ``counts`` are positive, (n,). A value that is not finite makes the factor so.
    ``ranges`` is widened to cover the columns of x. With ``at`` (n,), x is read as ``x[at]``.
    """
    n, p = len(y), x.shape[1]
    if not n:
        return Factor.empty(p)
    with np.errstate(all="ignore"):
        matrix = Matrix(x, y, weight_of(precision, counts), np.zeros(p + 1), at)
        r, shift = _triangle(matrix, ranges)
    return Factor(positive(r), shift, *totals(n, precision, counts))


def weight_of(precision: np.ndarray | None, counts: np.ndarray | None) -> np.ndarray | None:
    """Return each row's weight in the sums of squares; None stands for all ones."""
    if precision is None or counts is None:
        return counts if precision is None else precision
    return precision * counts


def totals(rows: int, precision: np.ndarray | None, counts: np.ndarray | None) -> tuple[int, float]:
    """Return a factor's ``n`` and ``log_weight``."""
    repeats = 1 if counts is None else counts
    log_weight = 0.0 if precision is None else float(np.sum(repeats * np.log(precision)))
    return rows if counts is None else int(counts.sum()), log_weight


def _triangle(matrix: Matrix, ranges: Ranges | None) -> tuple[np.ndarray, np.ndarray]:
    n = len(matrix.y)
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * matrix.width)
    sample = (matrix if n <= _SAMPLE_ROWS else _sample(matrix, min(n, size))).centred()
    matrix = replace(matrix, shift=sample.shift)
    with blas_for(matrix.width) as threads:
        r = gram_factor(matrix, _qr(sample, None), ranges, threads) if n >= _TALL * size else None
        return _qr(matrix, ranges) if r is None else r, matrix.shift


def _sample(matrix: Matrix, size: int) -> Matrix:
    """Take a row from each of ``size`` equal stretches, so that no order or period misleads."""
    jitter = np.arange(size) ** 2 * (np.sqrt(5) - 1) / 2 % 1
    rows = ((np.arange(size) + jitter) * (len(matrix.y) / size)).astype(np.intp)
    if matrix.weight is not None:
        rows[0] = matrix.weight.argmax()  # one row can outweigh all the others
    return matrix.take(rows)


def _qr(matrix: Matrix, ranges: Ranges | None) -> np.ndarray:
    r = np.zeros((matrix.width, matrix.width), order="F")
    for block in matrix.blocks("F", ranges):
        r = absorb(r, block)
        if not np.isfinite(r[0]).all():
            break
    return r
