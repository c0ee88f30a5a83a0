"""The coordinates that inference works in.

Phi is the slopes, an intercept taken near the middle of the data, and the groups' effects there. A
line through x = 1e9 ± 1 then loses no digits, in the fit or in its predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array

from bayeslin._numerics.triangular import r_factor
from bayeslin._sufficient import Factor
from bayeslin._sufficient.factor import Frame
from bayeslin._terms.groups import BlockRows, Grouping, GroupRows


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The mean response is ``rows(x, groups) @ phi + level``."""

    intercept: bool
    centre: np.ndarray  # one for each column of the factor; zeros without an intercept
    level: float
    groupings: tuple[Grouping, ...] = ()
    frames: tuple[Frame, ...] = ()
    sparse: bool = False  # whether the random effects lie beyond the factor's columns

    def framed(self, groups: Sequence[GroupRows]) -> list[GroupRows]:
        """Return the groups with the values that phi's effects multiply."""
        return [
            replace(each, values=(each.values - frame.centre) @ frame.rotation)
            for each, frame in zip(groups, self.frames, strict=True)
        ]

    def block_rows(self, x: np.ndarray, groups: Sequence[GroupRows] = ()) -> BlockRows:
        rows = x
        if self.intercept:
            rows = np.empty((len(x), x.shape[1] + 1), order="F")
            rows[:, 0] = 1
            np.subtract(x, self.centre[: x.shape[1]], out=rows[:, 1:])
        if not groups:
            return BlockRows.of(rows, (), ())
        return BlockRows.of(rows, self.framed(groups), self.groupings, self.intercept)

    def rows(self, x: np.ndarray, groups: Sequence[GroupRows] = ()) -> Any:
        return self.joined(self.block_rows(x, groups))

    def joined(self, parts: BlockRows) -> Any:
        """Return an array or, if ``sparse`` and there are groups, a CSR matrix."""
        whole = parts.whole()
        return whole if self.sparse or isinstance(whole, np.ndarray) else whole.toarray()

    def at_origin(self, at: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix and shift that move the intercept to x = ``at``."""
        size = len(self.centre) + self.intercept
        matrix, shift = np.eye(size), np.zeros(size)
        if self.intercept:
            matrix[0, 1:], shift[0] = at - self.centre, self.level
        return matrix, shift

    def reported(self) -> tuple[csr_array, np.ndarray]:
        """Return the matrix and shift from phi to the coefficients."""
        size = len(self.centre) + self.intercept
        size += self.sparse * sum(each.columns.size for each in self.groupings)
        matrix, shift = eye_array(size, format="csr"), np.zeros(size)

        def add(values: Any, rows: Any, columns: Any) -> Any:
            values, *at = (part.ravel() for part in np.broadcast_arrays(values, rows, columns))
            return matrix + coo_array((values, at), matrix.shape)

        if self.intercept:
            matrix, shift[0] = add(-self.centre, 0, 1 + np.arange(len(self.centre))), self.level
        for grouping, frame in zip(self.groupings, self.frames, strict=True):
            at, ones = grouping.columns + self.intercept, np.array(grouping.effects) == "1"
            change = (
                frame.rotation - np.outer(ones, frame.centre @ frame.rotation) - np.eye(len(at))
            )
            to, source = change.nonzero()
            matrix = add(change[to, source, None], at[to], at[source])
        return matrix, shift

    def triangle(self, factor: Factor) -> np.ndarray:
        """Return the factor of ``[rows(x) | y - level]``, shape (p + 1, p + 1)."""
        r = factor.r.copy()
        r[0, 1:] += r[0, 0] * (factor.shift - np.append(self.centre, self.level))
        return r if self.intercept else r_factor(r[:, 1:])
