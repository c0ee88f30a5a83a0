"""The shifted, weighted matrix ``[1, x, y]``, made a cache-sized block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

_BLOCK_CELLS = 2**16  # 512 kB, which stays in cache
_MIN_BLOCK_ROWS = 1024  # with fewer, BLAS is slow on wide blocks
_FOLD = 32  # see `Ranges.see`


@dataclass(frozen=True, eq=False)
class Matrix:
    """A view of the rows, which copies none of them."""

    x: np.ndarray  # (n, p), of any real dtype and memory order
    y: np.ndarray  # (n,)
    weight: np.ndarray | None  # (n,): precision * count
    shift: np.ndarray  # (p + 1,)
    at: np.ndarray | None = None  # (n,): the rows of a longer x that are meant

    @property
    def width(self) -> int:
        return len(self.shift) + 1

    @property
    def block_rows(self) -> int:
        return max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // self.width // _FOLD * _FOLD)

    def take(self, rows: slice | np.ndarray) -> "Matrix":
        weight = None if self.weight is None else self.weight[rows]
        if self.at is None:
            return Matrix(self.x[rows], self.y[rows], weight, self.shift)
        return Matrix(self.x, self.y[rows], weight, self.shift, self.at[rows])

    def predictors(self, rows: slice) -> np.ndarray:
        return self.x[rows if self.at is None else self.at[rows]]

    def shifted(self) -> np.ndarray:
        """Return ``[x, y]`` less the shift, (n, p + 1), whole and unweighted."""
        return np.column_stack([self.predictors(slice(None)), self.y]) - self.shift

    def centred(self) -> "Matrix":
        """Shift by the weighted means; a constant column becomes exactly zero."""
        values = self.shifted()
        weight = np.ones(len(values)) if self.weight is None else self.weight
        first = values[weight.argmax()].copy()
        values -= first
        return replace(self, shift=self.shift + first + (weight / weight.sum()) @ values)

    def blocks(self, order: Literal["C", "F"], ranges: "Ranges | None") -> Iterator[np.ndarray]:
        """Yield blocks that share one buffer, noting the range of x while it is in the cache."""
        n, step = len(self.y), self.block_rows
        block = np.empty((min(n, step), self.width), order=order)
        for start in range(0, n, step):
            rows = slice(start, start + step)
            x = self.predictors(rows)
            if len(x) < len(block):
                block = np.empty((len(x), self.width), order=order)
            if ranges is not None:
                ranges.see(x)
            block[:, 0] = 1.0
            np.subtract(x, self.shift[:-1], out=block[:, 1:-1])
            np.subtract(self.y[rows], self.shift[-1], out=block[:, -1])
            if self.weight is not None:
                block *= np.sqrt(self.weight[rows])[:, None]
            yield block


class Ranges:
    """The least and greatest value seen in each column; NaN if one of them was NaN."""

    def __init__(self, p: int) -> None:
        self.low, self.high = np.full(p, np.inf), np.full(p, -np.inf)

    def see(self, x: np.ndarray) -> None:
        if not x.size:
            return
        for extreme, so_far in ((np.minimum, self.low), (np.maximum, self.high)):
            rows = x
            if x.flags.c_contiguous and len(x) % _FOLD == 0:
                # NumPy reduces a few long rows much faster than many short ones.
                rows = extreme.reduce(x.reshape(_FOLD, -1)).reshape(-1, x.shape[1])
            extreme(so_far, extreme.reduce(rows), out=so_far)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    def include(self, other: "Ranges") -> None:
        np.minimum(self.low, other.low, out=self.low)
        np.maximum(self.high, other.high, out=self.high)
