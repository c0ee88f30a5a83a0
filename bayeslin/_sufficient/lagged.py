"""Sufficient statistics under heteroscedastic or autoregressive noise: rows with their p lags.

A row is *done* once it has been joined to its p lags. Of each unbroken run of times, the first p
rows, which have too few lags, and the last p, which later rows may need, are *held* as they are. So
statistics merge in any order, and a repeated time is detected even if its first row is not held.

Saving replaces the held rows, but for each series' last p, by synthetic ones with negative codes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslin._numerics.triangular import r_factor
from bayeslin._sufficient.array_pass import factor_of
from bayeslin._sufficient.cells import Cells, gram_schmidt
from bayeslin._sufficient.factor import Factor, positions
from bayeslin._terms import Design
from bayeslin._terms.rows import Rows
from bayeslin._terms.series import TimeIndex, in_order, runs

_FEW_PATTERNS = 300  # beyond this, one vectorised pass is quicker than a QR for each pattern
_PIECE = 1 << 15  # rows that stay in cache


class RowBlock(NamedTuple):
    """m rows, or (lags, ...) m sets of rows."""

    columns: np.ndarray  # (w, m): sqrt(weight) * [1, effects' values, x, y], less a shift
    z: np.ndarray  # (k, m)
    codes: np.ndarray  # (groupings, m)

    def take(self, at: np.ndarray) -> "RowBlock":
        return RowBlock(*(part.take(at, axis=-1) for part in self))

    def beside(self, other: "RowBlock") -> "RowBlock":
        return RowBlock.joined([self, other]) if self.z.shape[-1] else other

    @staticmethod
    def joined(blocks: "list[RowBlock]") -> "RowBlock":
        return RowBlock(*(np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True)))

    def moved(self, change: np.ndarray) -> "RowBlock":
        """Add to every column but the first."""
        return self._replace(
            columns=self.columns + np.append(0, change)[:, None] * self.columns[..., :1, :]
        )


@dataclass(frozen=True, eq=False)
class Lagged:
    """The cross-products of rows with their lags, for each pattern of z and of levels."""

    clock: TimeIndex | None
    shift: np.ndarray
    sizes: tuple[int, ...]  # each grouping's number of effects
    moments: Factor  # of z, the rows unweighted
    packed: RowBlock  # (p + 1, ·, m): the rows that are done, compressed; lag 0 first
    held: RowBlock  # in order of series and time
    series: np.ndarray
    steps: np.ndarray
    done: np.ndarray
    ends_only: bool = False  # whether only the ends of the series are left

    @property
    def p(self) -> int:
        return 0 if self.clock is None else self.clock.p

    @property
    def compact(self) -> bool:
        """Whether its size stays bounded as rows are added, as with categories and even times."""
        even = self.clock is None or self.clock.even
        return even and all(
            np.isin(row_block.z, (-1, 0, 1)).all() for row_block in (self.packed, self.held)
        )

    @cached_property
    def gaps(self) -> np.ndarray:
        if self.clock is None:
            return np.empty(0)
        return self.clock.gaps(self.series - self.series.min(initial=0), self.steps)

    def cells(self, row_block: RowBlock) -> Cells:
        """Return a row block with no lags in the form that can read its columns."""
        return Cells(row_block.codes, row_block.columns, np.empty(0), self.shift, self.sizes, ())

    def merge(self, other: "Lagged") -> "Lagged":
        change = other.shift - self.shift
        series, steps = np.append(self.series, other.series), np.append(self.steps, other.steps)
        order = in_order(series, steps)
        done, ours = np.append(self.done, other.done)[order], order < len(self.series)
        meet = (ours[1:] != ours[:-1]) & (np.diff(series[order]) == 0)
        if self.clock and self.series.min(initial=0) < 0 and (meet & ours[1:]).any():
            raise ValueError(
                "A saved fit pools its series' earlier rows, so it takes only rows that are later "
                f"in `{self.clock.name}` than their series' last. Call bl.fit with all the rows, "
                "or update a fit that was saved with `keep_rows=True`."
            )
        if self.clock and (inside := done[1:] & meet).any():
            at, following = order[inside.argmax() :][:2]
            raise self.clock.inside(series[at], steps[at], steps[following])
        return replace(
            other,
            shift=self.shift,
            moments=self.moments.merge(other.moments),
            packed=self.packed.beside(other.packed.moved(change)),
            held=self.held.beside(other.held.moved(change)).take(order),
            series=series[order],
            steps=steps[order],
            done=done,
        ).compressed()

    def compressed(self) -> "Lagged":
        """Pack the rows that can be done, and let go of those that are needed no more."""
        if self.clock is None:
            return replace(self, packed=_packed(self.packed))
        gaps, p = self.gaps, self.p
        if (repeats := gaps == 0).any():
            raise self.clock.repeated(self.series[repeats.argmax()], self.steps[repeats.argmax()])
        if p > 1 and (gaps != np.round(gaps))[~self.done].any():
            raise self.clock.what.uneven(self.clock.name)
        # Between uneven times, a later row may come anywhere.
        ready = ~self.done & (runs(gaps == 1) >= p) & self.clock.even
        at = np.flatnonzero(ready) - np.arange(p + 1)[:, None]
        lags = RowBlock(*(part.take(at, axis=1).swapaxes(0, 1) for part in self.held))
        done = self.done | ready
        followed = np.append((done & np.isfinite(gaps))[1:], False)
        kept = ~done | (runs(followed[::-1])[::-1] < p)
        packed = _packed(self.packed.beside(lags))
        return replace(self, packed=packed, done=done)._keeping(np.flatnonzero(kept))

    def compressed_by_pieces(self) -> "Lagged":
        """Compress rows of which none is done, a piece at a time, so that they stay in cache."""
        if len(self.done) <= _PIECE or not (self.clock and self.clock.even):
            return self.compressed()
        pieces = []
        for start in range(0, len(self.done), _PIECE):
            at = np.arange(start, min(start + _PIECE, len(self.done)))
            pieces.append(self._keeping(at).compressed())
        return replace(
            self,
            packed=RowBlock.joined([each.packed for each in pieces]),
            held=RowBlock.joined([each.held for each in pieces]),
            series=np.concatenate([each.series for each in pieces]),
            steps=np.concatenate([each.steps for each in pieces]),
            done=np.concatenate([each.done for each in pieces]),
        ).compressed()

    def _keeping(self, at: np.ndarray) -> "Lagged":
        series, steps, done = self.series[at], self.steps[at], self.done[at]
        return replace(self, held=self.held.take(at), series=series, steps=steps, done=done)

    def ends(self) -> "Lagged":
        """Return only the last p rows of each series, which forecasts start from."""
        kept = runs((np.diff(self.series, append=-2) == 0)[::-1])[::-1] < self.p
        last = self._keeping(np.flatnonzero(kept & (self.series >= 0)))
        return replace(last, packed=self.packed.take(np.arange(0)), ends_only=True)

    def grown(self, old: Design, new: Design) -> "Lagged":
        """Return it with room for the new design's levels."""
        assert old.noise is not None
        assert new.noise is not None
        at, start, levels = [0], 1, []
        for before, after in zip(old.groupings, new.groupings, strict=True):
            at += [start + j for j in positions(before.effects, after.effects)]
            levels.append(np.array(positions(before.levels, after.levels)))
            start += len(after.effects)
        fixed = positions(old.names[: old.width], new.names[: new.width])
        at += [start + j for j in (*fixed, new.width)]
        of_z, width = positions(old.noise.names, new.noise.names), start + new.width + 1

        count = len(new.noise.names)

        def widened(part: np.ndarray, to: list[int], size: int) -> np.ndarray:
            whole = np.zeros((*part.shape[:-2], size, part.shape[-1]))
            whole[..., to, :] = part
            return whole

        def grow(row_block: RowBlock) -> RowBlock:
            codes = row_block.codes.copy()
            for k, own in enumerate(levels):
                codes[..., k, :] = own[codes[..., k, :]]
            return RowBlock(
                widened(row_block.columns, at, width), widened(row_block.z, of_z, count), codes
            )

        series, clock = self.series, new.noise.clock
        if self.clock and clock:
            moved = np.array(positions(self.clock.levels, clock.levels))
            series = np.where(series < 0, series, moved[np.maximum(series, 0)])
        order = in_order(series, self.steps)
        return Lagged(
            clock,
            widened(np.append(0, self.shift)[:, None], at, width)[1:, 0],
            tuple(len(each.effects) for each in new.groupings),
            self.moments.widen(of_z, count),
            grow(self.packed),
            grow(self.held).take(order),
            *(part[order] for part in (series, self.steps, self.done)),  # type: ignore[arg-type]
        )


def lagged_of(design: Design, rows: Rows) -> Lagged:
    assert design.noise is not None
    assert rows.noise is not None
    clock, groups, noise, y = design.noise.clock, rows.groups, rows.noise, rows.y - rows.offset
    columns = np.vstack([np.ones(len(y)), *(each.values.T for each in groups), rows.x.T, y])
    shift = columns[1:].mean(axis=1)
    columns[1:] -= shift[:, None]
    columns *= np.sqrt(rows.precision * (counts := rows.counts))
    codes = np.array([each.codes for each in groups], np.intp).reshape(len(groups), len(y))
    row_block, sizes = (
        RowBlock(columns, noise.z.T, codes),
        tuple(each.values.shape[1] for each in groups),
    )
    moments = factor_of(noise.z, np.zeros(len(y)), None, counts)
    if clock is None:
        order, packed = np.empty(0, np.intp), RowBlock(*(part[None] for part in row_block))
    else:
        if (counts > 1).any():
            raise clock.repeated(noise.series[counts.argmax()], noise.steps[counts.argmax()])
        order = in_order(noise.series, noise.steps)
        packed = RowBlock(
            *(np.repeat(part[None, :, :0], clock.p + 1, axis=0) for part in row_block)
        )
    if len(order) < len(y) or (np.diff(order) < 0).any():
        row_block = row_block.take(order)
    held = row_block, noise.series[order], noise.steps[order], np.zeros(len(order), bool)
    return Lagged(clock, shift, sizes, moments, packed, *held).compressed_by_pieces()


def _packed(row_block: RowBlock) -> RowBlock:
    """Rotate the sets of rows that share their z and their levels into as few as can hold them."""
    lags, w, m = row_block.columns.shape
    pattern = np.zeros(m, np.intp)
    for values in (
        row
        for part in (row_block.z, row_block.codes)
        for row in part.reshape(lags * part.shape[1], m)
    ):
        codes, found = pd.factorize(values)
        pattern = pd.factorize(pattern * len(found) + codes)[0]
        if pattern.max(initial=0) * lags * w >= m:
            return row_block
    if m <= lags * w:
        return row_block
    patterns, flat = int(pattern.max()) + 1, row_block.columns.reshape(lags * w, m)
    example = np.empty(patterns, np.intp)
    example[pattern] = np.arange(m)
    if patterns > _FEW_PATTERNS:
        heads = gram_schmidt(flat.copy(), pattern, patterns, len(flat)).heads
        row, at = np.nonzero(heads[range(len(flat)), range(len(flat))])
        columns = heads[:, row, at]
    else:
        if patterns > 1:
            flat = flat[:, np.argsort(pattern.astype(np.uint16), kind="stable")]
        parts = np.split(flat, np.bincount(pattern).cumsum()[:-1], axis=1)
        parts = [_triangle(part).T for part in parts]
        columns, at = (
            np.hstack(parts),
            np.repeat(np.arange(patterns), [part.shape[1] for part in parts]),
        )
    return row_block.take(example[at])._replace(columns=columns.reshape(lags, w, -1))


def _triangle(columns: np.ndarray) -> np.ndarray:
    """Factorise in blocks that stay in cache."""
    blocks = np.array_split(columns.T, 1 + columns.size // 2**15)
    return r_factor(np.vstack([r_factor(block) for block in blocks]))
