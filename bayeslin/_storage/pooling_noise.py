"""Pool the responses under a noise formula, whose likelihood weighs rows by stratum.

A stratum is the rows, or runs of rows, that share the noise's columns and the gaps between their
times. Within it, the sufficient statistics are y's cross-products with the design and with itself,
at every pair of lags.
"""

from dataclasses import replace

import numpy as np

from bayeslin._model.autoregression import Episodes
from bayeslin._storage.projection import Projection, numbered
from bayeslin._sufficient import Factor
from bayeslin._sufficient.cells import gram_schmidt
from bayeslin._sufficient.lagged import Lagged, RowBlock
from bayeslin._terms import Design
from bayeslin._terms.series import runs

_ZERO = 1e-6  # for the residual of a standard Normal vector
_BATCH_CELLS = 1 << 24  # 128 MB of work space
# With one noise parameter, least squares on the nodes' sums recovered every response in groups of
# 6 rows, a fifth in groups of 12, and none beyond chance in groups of 25.
_ROWS_PER_PARAMETER = 16


def pooled_noise(summary: Lagged, design: Design, factor: Factor) -> Lagged:
    """Refuse if the sufficient statistics determine a response that the answers do not."""
    if summary.ends_only:
        return summary
    packed, alone = _pooled_packed(summary, design)
    summary, beside_gaps = _pooled_held(replace(summary, packed=packed), design)
    # A level with no more rows than effects gives them away under any noise.
    for k, grouping in enumerate(design.groupings):
        counts = factor.level_counts(design, k)
        alone -= int(counts[counts <= len(grouping.effects)].sum())
    cause = (
        "lie beside a gap in time that too few others share"
        if beside_gaps > alone
        else "share their noise and their groups with too few others"
    )
    _refuse_disclosure(max(alone, 0) + beside_gaps, factor.n, cause)
    return summary


def check_nodes(nodes: int, design: Design, factor: Factor) -> None:
    """Refuse if a small group's responses can be solved for from its sums at the nodes.

    Each node weighs the rows differently, so each gives new linear equations in their responses.
    """
    assert design.noise is not None
    parameters = len(design.noise.names) + factor.lagged.p
    disclosed = 0
    for k, grouping in enumerate(design.groupings):
        counts, effects = factor.level_counts(design, k), len(grouping.effects)
        solvable = min(nodes * effects, _ROWS_PER_PARAMETER * parameters)
        disclosed = max(disclosed, int(counts[(counts > effects) & (counts <= solvable)].sum()))
    cause = (
        "are in small groups, whose sums it holds under many weightings (a fit by "
        '`method="nuts"` or `"map"` does not need those)'
    )
    _refuse_disclosure(disclosed, factor.n, cause)


def _refuse_disclosure(rows: int, n: int, cause: str) -> None:
    if rows:
        raise ValueError(
            f"With this `noise` formula, the file would give away the responses of about "
            f"{min(rows, n):,} of the {n:,} rows, since they {cause}. Pass `keep_rows=True` to "
            "save it all the same, and guard the file as you do the data."
        )


def _pooled_packed(summary: Lagged, design: Design) -> tuple[RowBlock, int]:
    """Return the equivalent of `Lagged.packed`, and how many of its rows cannot be pooled."""
    row_block = summary.packed
    lags, w, m = row_block.columns.shape
    if not m:
        return row_block, 0
    z = row_block.z.reshape(-1, m)
    cell, example = numbered(np.vstack([z, row_block.codes.reshape(-1, m)]))
    stratum, firsts = numbered(z[:, example])
    columns, at, within = _triangles(row_block.columns, cell)
    rows = row_block.take(example[at])._replace(columns=columns)
    onto = Projection.of(columns, rows.codes, stratum[at], design.groupings, summary.shift)
    columns[:, -1] -= (between := onto.residuals(columns[:, -1]))
    strata = np.append(stratum[at], stratum[cell])
    root = gram_schmidt(np.hstack([between, within]), strata, len(firsts), lags).heads
    sizes = np.bincount(cell)
    spare = sizes > np.bincount(at, minlength=len(sizes))
    free = spare | (np.bincount(at, np.abs(onto.noise(1)[0]), len(sizes)) > _ZERO)
    # Each cell that had residuals gets a part, so that a later save does not take it for one row.
    spare[firsts] = True
    own = stratum[spare]
    parts = np.zeros((lags, w, lags * len(own)))
    parts[:, -1] = (root[..., own] / np.sqrt(np.bincount(own)[own])).reshape(lags, -1)
    residuals = row_block.take(np.tile(example[spare], lags))._replace(columns=parts)
    return RowBlock.joined([rows, residuals]), int(sizes[~free].sum())


def _triangles(columns: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rotate each cell's rows by their design alone, which then says nothing of y.

    Return the rows that have a design, their cells, and y's residuals within the cells.
    """
    lags, w, m = columns.shape
    q, found, cells = lags * (w - 1), [], []
    flat, within = np.vstack([*columns[:, :-1], columns[:, -1]]), np.empty((lags, m))
    step = max(_BATCH_CELLS // len(flat) ** 2, 1)
    for start in range(0, cell.max() + 1, step):
        own = np.flatnonzero(cell // step == start // step)
        local = cell[own] - start
        heads, _, within[:, own] = gram_schmidt(flat.take(own, axis=1), local, local.max() + 1, q)
        row, at = np.nonzero(heads[range(q), range(q)])
        found.append(heads[:, row, at])
        cells.append(at + start)
    rows = np.hstack(found)
    rotated = np.concatenate([rows[:q].reshape(lags, w - 1, -1), rows[q:, None]], axis=1)
    return rotated, np.concatenate(cells), within


def _pooled_held(summary: Lagged, design: Design) -> tuple[Lagged, int]:
    """Return it with synthetic responses in its episodes, and how many rows keep their own.

    A row may end one episode and precede the next, so each becomes a series by itself.
    """
    if not len(summary.done):
        return summary, 0
    p, gaps, series, done = summary.p, summary.gaps, summary.series, summary.done
    wanted = np.flatnonzero(~done)
    starts, counts = Episodes(p, gaps, wanted).spans
    starts, stops = wanted[starts], wanted[starts] + counts
    firsts = np.where(np.isinf(gaps[starts]), starts, starts - p)
    linked = np.isfinite(gaps)
    left = runs(np.append(linked[1:], False)[::-1])[::-1]  # later rows in the series
    last = (left < p) & (series >= 0)
    # Until a series has p unbroken rows, later rows carry on its last episode.
    ongoing = last[stops - 1] & (left[stops - 1] == 0) & (runs(gaps == 1)[stops - 1] < p - 1)
    stays, disclosed, detached = last.copy(), np.zeros(len(done), bool), done.copy()
    for first, stop in zip(firsts[ongoing], stops[ongoing], strict=True):
        stays[first:stop] = disclosed[first:stop] = True
    rows, responses, conditioning, lengths, changed = [], [], [], [], False
    for length in np.unique((stops - firsts)[~ongoing]):
        own = ~ongoing & (stops - firsts == length)
        at = firsts[own] + np.arange(length)[:, None]
        y, same = _synthetic(summary, design, at, at < starts[own])
        disclosed[at[:, same]], detached[at[at >= starts[own]]] = True, True
        changed |= not same.all()
        rows.append(at.T.ravel())
        responses.append(y.T.ravel())
        conditioning.append((at < starts[own]).T.ravel())
        lengths += [length] * len(same)
    first_rows = ~done & (runs(linked) < p)
    count = int((disclosed & ~first_rows & ~last & (series >= 0)).sum())
    if not changed:
        return summary, count
    at = np.concatenate([*rows, np.flatnonzero(stays)])
    held, y = summary.held.take(at), np.concatenate(responses)
    held.columns[-1, : len(y)] = y
    return replace(
        summary,
        held=held,
        series=np.append(np.repeat(np.arange(-len(lengths), 0), lengths), series[stays]),
        steps=summary.steps[at],
        done=np.concatenate([*conditioning, detached[stays]]),
    ), count


def _synthetic(
    summary: Lagged, design: Design, at: np.ndarray, conditioning: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return other responses with the same statistics, for the held rows ``at``, (lags, episodes).

    The likelihood counts the episodes, so their residuals are drawn afresh and not merged. Also
    return which episodes admit no others.
    """
    columns, z, codes = (part.take(at, axis=1).swapaxes(0, 1) for part in summary.held)
    y, lags = columns[:, -1], len(at)
    stratum, firsts = numbered(np.vstack([*z, summary.gaps[at[1:]], conditioning]))
    if np.bincount(stratum).max() <= lags:
        return y, np.ones(len(stratum), bool)
    onto = Projection.of(columns, codes, stratum, design.groupings, summary.shift)
    residuals, noise = onto.residuals(y), onto.noise(lags)
    same = np.abs(noise).max(axis=0) < _ZERO
    rank, units, _ = gram_schmidt(noise, stratum, len(firsts), lags)
    same |= np.abs(rank[range(lags), range(lags)]).min(axis=0)[stratum] < _ZERO
    root = gram_schmidt(residuals.copy(), stratum, len(firsts), lags).heads
    drawn = np.array([(own[:, stratum] * units).sum(axis=0) for own in root])
    return np.where(same, y, y - residuals + drawn), same
