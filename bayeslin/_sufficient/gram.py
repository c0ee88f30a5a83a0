"""R of a tall matrix by preconditioned Cholesky QR, where that is as accurate as Householder's.

A Gram product is several times faster than QR but squares the condition number. So the rows are
first multiplied by a triangular preconditioner, from the QR of a sample, that makes the columns
nearly orthogonal. The product itself shows whether it did; if not, the caller falls back to QR.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri, dtrtrs

from bayeslin._sufficient.blocks import Matrix, Ranges
from bayeslin._threads import in_threads

# Limits on `_condition`. Below the first, columns count as orthogonal enough. Above the second they
# may be exactly dependent, which only QR leaves visible at the level of rounding.
_BENIGN = 20.0
_NEARLY_DEPENDENT = 1e5
_SMALLEST_SQUARE = 1e-250  # below it, terms of the sum may have underflowed
_SPANS = 16  # fixed, so that the result does not depend on the number of threads
_POWER_STEPS = 6  # of the power method; a condition number is needed only roughly


def gram_factor(
    matrix: Matrix, pilot: np.ndarray, ranges: Ranges | None, threads: int
) -> np.ndarray | None:
    """Return R, or None if this route would lose digits. ``pilot`` is R of a sample of the rows."""
    if not _condition(pilot) < _NEARLY_DEPENDENT:
        return None
    only_y = _condition(pilot[:-1, :-1]) < _BENIGN
    preconditioner = _residualiser(pilot) if only_y else dtrtri(pilot)[0]
    gram = _gram(matrix, preconditioner, only_y, ranges, threads)
    if ranges is not None and not ranges.finite:
        return np.full_like(gram, np.nan)  # QR would do no better
    if not (np.isfinite(gram).all() and gram.diagonal().min() > _SMALLEST_SQUARE):
        return None
    cholesky, failed = dpotrf(gram)
    if failed or not _condition(cholesky) < 2 * _BENIGN:
        return None
    return solve_triangular(preconditioner, cholesky.T, trans="T", check_finite=False).T


def _residualiser(pilot: np.ndarray) -> np.ndarray:
    """Return the triangle that keeps x and replaces y by its residual from the pilot's fit."""
    preconditioner = np.eye(len(pilot))
    preconditioner[:-1, -1] = -dtrtrs(pilot[:-1, :-1], pilot[:-1, -1])[0]
    return preconditioner


def _gram(
    matrix: Matrix, preconditioner: np.ndarray, only_y: bool, ranges: Ranges | None, threads: int
) -> np.ndarray:
    by_row = matrix.x.strides[0] >= matrix.x.strides[1]
    last, preconditioner = preconditioner[:, -1].copy(), np.ascontiguousarray(preconditioner)

    def product(rows: slice) -> tuple[np.ndarray, Ranges | None]:
        gram = np.zeros_like(preconditioner)
        seen = None if ranges is None else Ranges(matrix.width - 2)
        with np.errstate(all="ignore"):  # a setting of the thread
            for block in matrix.take(rows).blocks("C" if by_row else "F", seen):
                if only_y:
                    block[:, -1] = block @ last
                else:
                    block = block @ preconditioner
                gram += block.T @ block
        return gram, seen

    n, total = len(matrix.y), np.zeros_like(preconditioner)
    step = -(-n // (_SPANS * matrix.block_rows)) * matrix.block_rows
    spans = [slice(start, start + step) for start in range(0, n, step)]
    for gram, seen in in_threads(product, spans, threads):
        total += gram
        if ranges is not None and seen is not None:
            ranges.include(seen)
    return total


def _condition(r: np.ndarray) -> float:
    """Estimate 1 / (least singular value) of ``r`` with its columns scaled to length one."""
    scaled = r / np.abs(r).max(axis=0)
    scaled /= np.linalg.norm(scaled, axis=0)
    inverse, singular = dtrtri(scaled)
    if singular:
        return np.inf
    direction = inverse[np.linalg.norm(inverse, axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        direction = inverse.T @ (inverse @ (direction / np.linalg.norm(direction)))
    return float(np.sqrt(np.linalg.norm(direction)))
