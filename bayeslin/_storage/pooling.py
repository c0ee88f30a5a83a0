"""Reduce what a fit knows of the response to its sufficient statistics.

The likelihood reads y only through its cross-products with the design and with itself. So y can be
replaced by its least-squares fit, with the residuals pooled into their sum of squares.
"""

from dataclasses import replace

import numpy as np

from bayeslin._solve.noise_formula import WhitenedRows
from bayeslin._storage.pooling_noise import check_nodes, pooled_noise
from bayeslin._storage.projection import Projection
from bayeslin._sufficient import Dataset, Factor
from bayeslin._sufficient.cells import Cells, GroupedFactor
from bayeslin._sufficient.factor import absorb, positive
from bayeslin._terms import Design

_ROUNDING = 1e-13  # of a column's norm: a few hundred rounding errors
_BATCH_CELLS = 1 << 22  # 32 MB of work space


def pooled(dataset: Dataset, snapshots: WhitenedRows | None) -> tuple[Dataset, WhitenedRows | None]:
    """Return their equivalents that depend on y only through its sufficient statistics."""
    design, factor, solution = dataset.design, _canonical(dataset.factor), dataset.solution
    level = factor.shift[-1]
    if solution:
        solution = replace(solution, middle=solution.middle + (dataset.factor.shift[-1] - level))
    if isinstance(factor, GroupedFactor):
        factor = replace(factor, cells=_pooled_cells(factor.cells, design, level))
    if lagged := factor.lagged:
        shift = np.append(lagged.shift[:-1], level)
        change = lagged.shift - shift
        moved = {key: getattr(lagged, key).moved(change) for key in ("packed", "held")}
        lagged = pooled_noise(replace(lagged, shift=shift, **moved), design, factor)
        factor = replace(factor, lagged=lagged)
        if snapshots:
            check_nodes(len(snapshots.columns), design, factor)
            snapshots = _pooled_snapshots(snapshots, design, shift, change[-1])
    return replace(dataset, factor=factor, solution=solution), snapshots


def _canonical(factor: Factor) -> Factor:
    """Return the one triangle that has these cross-products, with y about its mean."""
    r, shift = np.array(factor.r, order="F"), factor.shift.copy()
    sizes = _ROUNDING * np.linalg.norm(r, axis=0)
    if abs(r[0, -1]) > sizes[-1]:  # the shift is the mean of a sample of the rows
        shift[-1] = factor.means[-1]
        r[0, -1] -= r[0, 0] * (shift[-1] - factor.shift[-1])
    for j in range(1, len(r) - 1):
        # After a collinear column, rounding chose the direction, which may be a single row's.
        if r[j, j] <= sizes[j] and abs(r[j, -1]) > sizes[-1]:
            later = np.array(r[j + 1 :, j + 1 :], order="F")
            r[j + 1 :, j + 1 :] = positive(absorb(later, r[j : j + 1, j + 1 :].copy()))
            r[j] = 0
    return replace(factor, r=r, shift=shift)


def _pooled_cells(cells: Cells, design: Design, level: float) -> Cells:
    shift, m = np.append(cells.shift[:-1], level), cells.codes.shape[1]
    first = 1 + sum(cells.sizes)
    columns = np.hstack([cells.about(shift), np.pad(cells.within.T, ((first, 0), (0, 0)))])
    codes = np.pad(cells.codes, ((0, 0), (0, len(cells.within))))
    _project(columns[None], codes, design, shift)
    return replace(cells, columns=columns[:, :m], within=columns[first:, m:].T, shift=shift)


def _pooled_snapshots(
    snapshots: WhitenedRows, design: Design, shift: np.ndarray, change: float
) -> WhitenedRows:
    extra = (0, int(snapshots.columns[:, :-1, -1].any()))
    columns = np.pad(snapshots.columns, ((0, 0), (0, 0), extra))
    codes = np.hstack([snapshots.codes, snapshots.codes[:, : extra[1]]])
    columns[:, -1] += change * columns[:, 0]
    for batch in np.array_split(columns, min(len(columns), 1 + columns.size // _BATCH_CELLS)):
        _project(batch, codes, design, shift)
    return WhitenedRows(columns, codes)


def _project(columns: np.ndarray, codes: np.ndarray, design: Design, shift: np.ndarray) -> None:
    """Move the residuals of K sets of rows, (K, w, m), into the last row, whose design is 0."""
    count, _, m = columns.shape
    rows, stratum = np.hstack(list(columns))[None], np.repeat(np.arange(count), m)
    onto = Projection.of(rows, np.tile(codes, count)[None], stratum, design.groupings, shift)
    residuals, y = onto.residuals(rows[:, -1]).reshape(count, m), columns[:, -1]
    if np.abs(residuals[:, :-1]).max() > _ROUNDING * np.linalg.norm(y, axis=1).min():
        y -= residuals
        y[:, -1] = np.linalg.norm(residuals, axis=1)
    y[:, -1] = np.abs(y[:, -1])
