"""Evaluate a formula's columns and calls on rows of data."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms.bases import Basis, State, days
from bayeslin._terms.categories import Category, crossed
from bayeslin._terms.expressions import (
    COMPARISONS,
    Atom,
    Call,
    Column,
    Constant,
    Node,
    UserFunction,
)
from bayeslin._terms.formula import columns_in
from bayeslin._terms.single_precision import as_typed, single
from bayeslin._terms.smooths import Smooth
from bayeslin._terms.values import Labels, as_labels, as_numbers, column_of, kind_of, label_of
from bayeslin._warnings import ExtrapolationWarning, warn

Functions = Mapping[str, Callable[..., Any]]

_STEPS = (*COMPARISONS, np.floor, np.ceil, np.rint, np.sign, np.floor_divide, np.mod)
_MARGIN = 0.05  # of a curve's range: held-out rows often lie a little beyond it


class Evaluator:
    """Evaluates each node once, on complete rows. ``kinds`` is by column, where known.

    If ``legacy``, steps and comparisons make no allowance for single precision.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        kinds: Mapping[str, str],
        state: Mapping[str, State],
        functions: Functions,
        legacy: bool = False,
    ) -> None:
        self._legacy = legacy
        self.frame, self.kinds, self.state, self.functions = frame, kinds, state, functions
        self._done: dict[Atom, np.ndarray | Labels] = {}

    def value(self, node: Atom) -> np.ndarray | Labels:
        """Return labels, or numbers of shape (n,) or (n, k)."""
        if node not in self._done:
            self._done[node] = self._column(node) if isinstance(node, Column) else self._call(node)
        return self._done[node]

    def number(self, node: Node) -> Any:
        """Return one column of numbers, or a constant."""
        if isinstance(node, Constant):
            return days(node.value) if isinstance(node.value, str) else float(node.value)
        value = self.value(node)
        if isinstance(value, Labels) and isinstance(node, Column):
            as_numbers(node.text, column_of(self.frame, node.text))  # names the cell at fault
        if isinstance(value, Labels) or value.ndim > 1:
            found = "is a category" if isinstance(value, Labels) else "gives several columns"
            advice = " Convert it with `.astype(float)`." * isinstance(node, Column)
            raise ValueError(
                f"`{node.text}` {found}, but it stands where one number is needed.{advice}"
            )
        return value

    def labels(self, node: Node) -> Labels:
        assert not isinstance(node, Constant)
        if isinstance(node, Column) and self.kinds.get(node.text) != "category":
            return as_labels(node.text, column_of(self.frame, node.text))
        value = self.value(node)
        return value if isinstance(value, Labels) else as_labels(node.text, self.number(node))

    def own_arguments(self, node: Call) -> list[Any]:
        values = [n.value if isinstance(n, Constant) else self.value(n) for n in node.inputs]
        return [value.text() if isinstance(value, Labels) else value for value in values]

    def call_own(self, node: Call, arguments: list[Any], rows: int) -> np.ndarray:
        # Copies, so that a function that works in place cannot change the user's table.
        arguments = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
        result = np.asarray(self.functions[node.what.name](*arguments, **node.what.keywords))
        if result.dtype.kind not in "biuf" or result.ndim not in (1, 2) or len(result) != rows:
            raise ValueError(
                f"`{node.text}` must give numbers of shape (n,) or (n, k) for n rows. For {rows} "
                f"it gave {result.dtype} of shape {result.shape}."
            )
        return result.astype(float)

    def _column(self, node: Column) -> np.ndarray | Labels:
        column = column_of(self.frame, node.text)
        kind = self.kinds.get(node.text) or kind_of(column)
        if kind == "category":
            return as_labels(node.text, column)
        return as_numbers(node.text, column, kind)

    def _call(self, node: Call) -> np.ndarray | Labels:
        if isinstance(node.what, Category):
            return crossed([self.labels(child) for child in node.inputs])
        with np.errstate(all="ignore"):
            if isinstance(node.what, UserFunction):
                values = self._own(node)
            elif isinstance(node.what, Basis):
                values = self._basis(node)
            else:
                values = self._elementwise(node)
        check_finite(node.text, values, self.frame.index)
        return values

    def _own(self, node: Call) -> np.ndarray:
        values = self.call_own(node, self.own_arguments(node), len(self.frame))
        expected = self.state.get(node.text, {}).get("shape", values.shape[1:])
        if values.shape[1:] != tuple(expected):
            raise ValueError(f"`{node.text}` gives another number of columns than it first did.")
        return values

    def _basis(self, node: Call) -> np.ndarray:
        inputs, state = [self.number(child) for child in node.inputs], self.state.get(node.text, {})
        beyond = (
            ((x < low - _MARGIN * (high - low)) | (x > high + _MARGIN * (high - low))).any()
            for x, (low, high) in zip(inputs, state.get("range", ()), strict=False)
        )
        coverage = node.what.coverage(state) if isinstance(node.what, Smooth) else None
        if any(beyond):
            warn(
                f"Some rows lie well outside the training rows of `{node.text}`. The curve there "
                "is an extrapolation, whose band may be too narrow.",
                ExtrapolationWarning,
            )
        elif coverage and (far := coverage.far(*inputs)).any():
            warn(
                f"Some rows, such as row {self.frame.index[far.argmax()]}, lie far from any "
                f"training row of `{node.text}`. The surface there is an extrapolation, whose band "
                "may be too narrow.",
                ExtrapolationWarning,
            )
        return node.what.apply(state, *inputs)

    def _elementwise(self, node: Call) -> np.ndarray:
        if node.what in (np.equal, np.not_equal):
            values = [n if isinstance(n, Constant) else self.value(n) for n in node.inputs]
            if any(isinstance(value, Labels) for value in values):
                text = [
                    label_of(n.value) if isinstance(n, Constant) else self.labels(n).text()
                    for n in node.inputs
                ]
                return np.equal(text[0] == text[1], node.what is np.equal).astype(float)
        stepped = node.what in _STEPS and not self._legacy
        numbers = self._as_typed(node) if stepped else map(self.number, node.inputs)
        return node.what(*numbers).astype(float, copy=False)

    def _as_typed(self, node: Call) -> list[Any]:
        """Return a step's inputs. In single precision 0.1 is 0.100000001, past a step at 0.1."""
        if node.what in COMPARISONS and {*map(type, node.inputs)} == {Column, Constant}:
            a, b = map(self.number, node.inputs)  # the column may have been widened since
            c = a if isinstance(a, float) else b
            return [np.where(x == single(c), c, x) for x in (a, b)]
        columns = {name: column_of(self.frame, name) for name in columns_in([node])}
        typed = {
            name: as_typed(column.to_numpy(float))
            for name, column in columns.items()
            if column.dtype.kind == "f" and column.dtype.itemsize == 4
        }
        if not typed:
            return list(map(self.number, node.inputs))
        frame = pd.DataFrame(columns | typed, self.frame.index)
        return list(
            map(Evaluator(frame, self.kinds, self.state, self.functions).number, node.inputs)
        )


def check_finite(text: str, values: np.ndarray, index: pd.Index) -> None:
    if not (finite := np.isfinite(values)).all():
        at = tuple(np.argwhere(~finite)[0])
        raise ValueError(
            f"`{text}` is {values[at]} in row {index[at[0]]}, as after the log of 0 or of a "
            "negative number, a division by 0, or an overflow. Change the term, or drop the row."
        )
