"""The fixed-effect columns and the response in double-double arithmetic.

Rounding x¹⁰ to a float can alone cost a fit half its digits. Arithmetic, whole powers and
interactions are therefore recomputed; any other function's value is taken as it is.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._numerics.double_double import Doubled
from bayeslin._terms.bases import Polynomial, Scale
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.evaluate import Evaluator
from bayeslin._terms.expressions import OFFSET, Call, Constant, Node

_MAX_POWER = 1024  # 2 to this power overflows already
_ARITHMETIC: dict[Any, Callable[..., Doubled]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.abs: lambda x: x * np.sign(x.high),
}


def unrounded(design: FormulaDesign, frame: pd.DataFrame) -> tuple[Doubled, Doubled]:
    """Return x, (n, p), and the response less its offsets, (n,), of complete rows."""
    values = design._evaluator(frame)
    high, low = (np.zeros((len(frame), len(design.names)), order="F") for _ in range(2))
    for at, factors in design.layout.factors(values):
        parts = [_columns(atom, rounded, values) for atom, rounded in factors]
        columns = reduce(_row_products, parts)
        high[:, at], low[:, at] = columns.high, columns.low
    y = _number(design.parsed.response, values)
    for atom in design.parsed.offsets:
        y = y - _number(atom, values)
    return Doubled(high, low), y


def _columns(atom: Node, rounded: np.ndarray, values: Evaluator) -> Doubled:
    if not isinstance(atom, Call):
        return Doubled.of(rounded)
    if isinstance(atom.what, Polynomial) and atom.what.raw:
        inputs = [_number(node, values) for node in atom.inputs]
        columns = [
            reduce(operator.mul, (inputs[k] ** power for k, power in powers.items()))
            for powers in atom.what.powers(len(inputs))
        ]
        return Doubled(np.array([c.high for c in columns]).T, np.array([c.low for c in columns]).T)
    found = _recomputed(atom, values) if rounded.shape[1] == 1 else None
    return Doubled.of(rounded) if found is None else found[:, None]


def _number(node: Node, values: Evaluator) -> Doubled:
    found = _recomputed(node, values) if isinstance(node, Call) else None
    return Doubled.of(values.number(node)) if found is None else found


def _recomputed(call: Call, values: Evaluator) -> Doubled | None:
    what, first, last = call.what, call.inputs[0], call.inputs[-1]
    if what is OFFSET:
        return _number(first, values)
    if isinstance(what, Scale):
        state = values.state[call.text]
        return (_number(first, values) - state["centre"]) / state["unit"]
    if what is np.power and isinstance(last, Constant):
        power = values.number(last)
        whole = float(power).is_integer() and abs(power) <= _MAX_POWER
        return _number(first, values) ** int(power) if whole else None
    if isinstance(what, np.ufunc) and what in _ARITHMETIC:
        return _ARITHMETIC[what](*(_number(node, values) for node in call.inputs))
    return None


def _row_products(fast: Doubled, slow: Doubled) -> Doubled:
    found, shape = slow[:, :, None] * fast[:, None, :], (len(fast.high), -1)
    return Doubled(found.high.reshape(shape), found.low.reshape(shape))
