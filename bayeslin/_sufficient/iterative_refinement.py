"""Iterative refinement of least squares, with residuals in double-double precision.

Each step reads the rows for xᵀW(y − x·coef), which is 0 at the solution, and turns it into a
correction with the factor: the corrected seminormal equations. The factor's rounding then sets
how fast the steps converge, and no longer where.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from bayeslin._numerics.double_double import Doubled
from bayeslin._sufficient.arrays import Arrays
from bayeslin._sufficient.error_estimate import ErrorEstimate, estimate_error
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.qr_accumulator import chunk_slices
from bayeslin._sufficient.tables import Batch
from bayeslin._terms import Design
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.double_double import unrounded

# x, y less its offset, and whichever of the precisions and counts there are.
Chunk = tuple[Doubled, Doubled, list[np.ndarray]]

_MAX_STEPS = 12  # each gains a digit at the slowest rate that is tried
_CONVERGED = 1e-15  # a few units in the last place
_PLAUSIBLE = 1e4  # times the estimated error; beyond it the rows are not those of the factor
_CHUNK_CELLS, _BLOCK_CELLS = 2**18, 2**14  # for encoding, and to stay in cache


@dataclass(frozen=True, eq=False)
class Solution:
    """The least-squares coefficients, kept beside a factor that cannot hold their digits."""

    coef: np.ndarray  # (p,): as reported, the intercept first
    middle: float  # the fit at the factor's shift, less y's shift; `coef` would lose it to rounding


def refine(
    design: Design, factor: Factor, read: Callable[[], Iterable[Chunk]], flat: bool
) -> Solution | None:
    """Return None, without a call of ``read``, if the factor is enough; also if the steps fail."""
    if design.groupings or design.noise:
        return None
    with np.errstate(all="ignore"):
        initial = estimate_error(design, factor, flat)
        coef = None if initial is None else _iterate(initial, design.intercept, read)
        if coef is None:
            return None
        at = np.append([1.0] * design.intercept, factor.shift[:-1])
        middle = Doubled.of(at[None]).dot(coef) - factor.shift[-1]
    return Solution(coef.high, float(middle.high[0])) if np.isfinite(middle.high[0]) else None


def chunks_of_tables(design: Design, batches: Iterable[Batch]) -> Iterator[Chunk]:
    assert isinstance(design, FormulaDesign)
    for batch in (batch for batch in batches if len(batch.frame)):
        for rows in chunk_slices(len(batch.frame), len(design.names), _CHUNK_CELLS):
            weights = [v[rows] for v in (batch.precision, batch.counts) if v is not None]
            yield *unrounded(design, batch.frame.iloc[rows]), weights


def chunks_of_arrays(design: Design, arrays: Arrays, missing: str) -> Iterator[Chunk]:
    for part in arrays.checked_chunks(design, missing):
        kept = np.flatnonzero(part.usable()[0])
        for rows in (kept[at] for at in chunk_slices(len(kept), len(design.names), _CHUNK_CELLS)):
            weights = [v for v in part.row_weights.take(rows) if v is not None]
            yield Doubled.of(np.asfortranarray(part.x[rows])), Doubled.of(part.y[rows]), weights


def _iterate(
    initial: ErrorEstimate, intercept: bool, read: Callable[[], Iterable[Chunk]]
) -> Doubled | None:
    coef, moves = Doubled.of(initial.coef), list[float]()
    for _ in range(_MAX_STEPS):
        gradient = Doubled.of(np.zeros_like(initial.coef))
        for chunk in read():
            gradient = gradient + _gradient(chunk, coef, intercept)
        centred = gradient - gradient[0] * initial.centre
        step = cho_solve((initial.r, False), centred.high, check_finite=False)
        to_origin = Doubled.of(initial.centre[None]).dot(Doubled.of(step))
        coef = coef + step - to_origin * (np.arange(len(step)) == 0)
        moves.append(float(np.linalg.norm(initial.r @ step)))
        left = initial.sensitivity * initial.rate * moves[-1]
        if (left <= _CONVERGED * np.maximum(np.abs(coef.high), initial.error)).all():
            break
        if len(moves) > 1 and not moves[-1] < moves[-2] / 2:
            if not moves[-1] < moves[0] / 1000:
                return None
            break  # at the limit of double-double precision
    return coef if (np.abs(coef.high - initial.coef) <= _PLAUSIBLE * initial.error).all() else None


def _gradient(chunk: Chunk, coef: Doubled, intercept: bool) -> Doubled:
    """Return xᵀW(y − x·coef), a cache-sized block at a time."""
    (x, y, weights), total = chunk, Doubled.of(np.zeros_like(coef.high))
    step = max(_BLOCK_CELLS // len(coef.high), 16)
    for rows in (slice(start, start + step) for start in range(0, len(y.high), step)):
        block = _with_ones(x[rows]) if intercept else x[rows]
        residual = y[rows] - block.dot(coef)
        for weight in weights:
            residual = residual * weight[rows]
        total = total + block.transposed().dot(residual)
    return total


def _with_ones(x: Doubled) -> Doubled:
    ones = np.ones((1, len(x.high)))
    return Doubled(np.vstack([ones, x.high.T]).T, np.vstack([0 * ones, x.low.T]).T)
