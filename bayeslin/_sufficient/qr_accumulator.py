"""A running QR factor, to which encoded rows are added a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._progress import progress_bar
from bayeslin._sufficient.array_pass import factor_of
from bayeslin._sufficient.blocks import Ranges
from bayeslin._sufficient.cells import grouped_factor
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.lagged import Lagged
from bayeslin._sufficient.response_extremes import Extremes, extremes_of, merge_extremes
from bayeslin._terms import Design
from bayeslin._terms.groups import GroupRows

_CHUNK_CELLS, _CELLS_A_LEVEL = 2**22, 16  # 32 MB a chunk, unless there are very many levels
_MIN_CHUNK_ROWS = 2048  # so that a wide design's O(p^3) merges stay rare
_SPARSE_COLUMNS = 150  # narrower designs are quick however they are done
_SPARSE_DENSITY = 0.1  # denser rows fill their blocks in
_WAITING_CELLS = 2**21  # bounds the memory of sparse chunks not yet factored
_QUICK_ROWS = 10_000  # over before a progress bar would show, so not worth importing one


def chunk_slices(n: int, p: int, cells: int = _CHUNK_CELLS) -> Iterator[slice]:
    """Cut ``n`` rows of ``p`` columns into chunks of bounded size; there is at least one."""
    step = max(_MIN_CHUNK_ROWS, cells // (p + 2))
    return (slice(start, min(n, start + step)) for start in range(0, max(n, 1), step))


def design_chunks(n: int, design: Design) -> Iterator[slice]:
    """Each chunk looks up all its labels, so chunks grow with the levels, as the statistics do."""
    levels = sum(len(each.levels) for each in design.groupings)
    return chunk_slices(n, design.width, max(_CHUNK_CELLS, _CELLS_A_LEVEL * levels))


@contextmanager
def row_counter(progress: bool | None, total: int | None) -> Iterator[Callable[[int], object]]:
    """Give a function to call with each number of rows done."""
    if not progress and total is not None and total < _QUICK_ROWS:
        yield int
    else:
        with progress_bar(progress, "Compressing", " rows", total) as bar:
            yield bar.update


class QRAccumulator:
    """Sparse chunks wait and are factored together, since each factoring costs O(p^3)."""

    def __init__(self, factor: Factor) -> None:
        self._lagged: Lagged | None = factor.lagged
        self._factor, self._extremes = (
            replace(factor, lagged=None),
            factor.ends if factor.n else Extremes(),
        )
        self._waiting: list[tuple[Any, np.ndarray, np.ndarray, np.ndarray]] = []

    def add(
        self,
        x: np.ndarray,
        y: np.ndarray,
        precision: np.ndarray | None,
        counts: np.ndarray | None,
        ranges: Ranges | None = None,
        offset: np.ndarray | None = None,
        groups: Sequence[GroupRows] = (),
    ) -> None:
        """Take rows whose values are all finite."""
        self.tally(y, counts)
        y = y if offset is None else y - offset
        if groups:
            self.merge(grouped_factor(x, groups, y, precision, counts))
            return
        if not is_sparse(x):
            self.merge(factor_of(x, y, precision, counts, ranges=ranges))
            return
        from scipy.sparse import csr_array

        if ranges is not None:
            ranges.see(x)
        at = np.nonzero(x != 0)
        precision, counts = (np.ones(len(y)) if v is None else v for v in (precision, counts))
        self._waiting.append((csr_array((x[at], at), x.shape, float), y, precision, counts))
        if sum(part.nnz + 4 * part.shape[0] for part, *_ in self._waiting) > _WAITING_CELLS:
            self.factor()

    def tally(self, y: np.ndarray, counts: np.ndarray | None) -> None:
        """Note the response of rows; `add` does, and `merge` does not."""
        self._extremes = self._extremes and merge_extremes(self._extremes, extremes_of(y, counts))

    def merge(self, factor: Factor) -> None:
        self._factor = self._factor.merge(replace(factor, lagged=None))
        if factor.lagged:
            self.add_lagged(factor.lagged)

    def add_lagged(self, more: Lagged) -> None:
        self._lagged = more if self._lagged is None else self._lagged.merge(more)

    def grow(self, old: Design, new: Design) -> None:
        """Make room for the levels that the new design has."""
        if old.names != new.names:
            self._factor = replace(self.factor(), lagged=None).grown(old, new)
        self._lagged = self._lagged and self._lagged.grown(old, new)

    def factor(self) -> Factor:
        if self._waiting:
            from scipy.sparse import vstack

            from bayeslin._sufficient.sparse import sparse_factor

            x, *columns = zip(*self._waiting, strict=True)
            self._waiting = []
            self.merge(sparse_factor(vstack(x, "csr"), *map(np.concatenate, columns)))
        return replace(self._factor, ends=self._extremes, lagged=self._lagged)


def is_sparse(x: np.ndarray) -> bool:
    """Say whether x is wide and, going by a few of its rows, mostly zeros."""
    n, p = x.shape
    return n > 0 and p >= _SPARSE_COLUMNS and (x[:: n // 64 + 1] != 0).mean() < _SPARSE_DENSITY
