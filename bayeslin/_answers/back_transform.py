"""Predictions on the response's own scale, when the formula's left side transforms it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms import Design
from bayeslin._terms.bases import Scale
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.evaluate import Evaluator
from bayeslin._terms.expressions import Call, Node
from bayeslin._terms.formula import columns_in
from bayeslin._terms.response import ResponseForm

Undo = Callable[[np.ndarray], np.ndarray]  # of (rows, 5) values, with the median first

_INVERSES: dict[Any, Undo] = {
    np.log: np.exp,
    np.log2: np.exp2,
    np.log10: lambda z: 10.0**z,
    np.log1p: np.expm1,
    np.sqrt: lambda z: _root(z, 0.5),
    np.exp: lambda z: np.log(z.clip(0)),
    np.arcsin: lambda z: np.sin(z.clip(-np.pi / 2, np.pi / 2)),
    np.positive: np.positive,
    np.negative: np.negative,
}
# Each takes the result and the constant. The first is for `y op c`, the second for `c op y`.
_WITH_CONSTANT: dict[Any, tuple[Any, Any]] = {
    np.add: (np.subtract, np.subtract),
    np.subtract: (np.add, lambda z, c: c - z),
    np.multiply: (np.divide, np.divide),
    np.divide: (np.multiply, lambda z, c: c * _root(z, -1)),
    np.power: (lambda z, c: _root(z, c), None),
}
_FROM = ["mean", "mean_lower", "mean_upper", "obs_lower", "obs_upper"]


def on_own_scale(design: Design, predicted: pd.DataFrame) -> pd.DataFrame:
    """A monotone function keeps quantiles, which is why there are no means or sds here."""
    z = predicted[_FROM].to_numpy(copy=True)
    node: Node | None = design.parsed.response if isinstance(design, FormulaDesign) else None
    while isinstance(node, Call):
        if isinstance(node.what, ResponseForm):
            node = node.inputs[0]  # type: ignore[assignment]
            continue
        assert isinstance(design, FormulaDesign)
        undo, node = _inverse(design, node)
        with np.errstate(divide="ignore", over="ignore"):
            z = undo(z)
    z[:, 1:3], z[:, 3:] = np.sort(z[:, 1:3]), np.sort(z[:, 3:])
    return pd.DataFrame(z, predicted.index, [name.replace("mean", "median") for name in _FROM])


def _inverse(design: FormulaDesign, call: Call) -> tuple[Undo, Node]:
    """Return what undoes the outermost call, and what is inside it."""
    varying = [k for k, node in enumerate(call.inputs) if columns_in([node])]  # type: ignore[list-item]
    what, inner = call.what, call.inputs[varying[0]]
    if isinstance(what, Scale):
        state = design.state[call.text]
        return lambda z: z * state["unit"] + state["centre"], inner
    if isinstance(what, np.ufunc) and what in _INVERSES:
        return _INVERSES[what], inner
    if isinstance(what, np.ufunc) and what in _WITH_CONSTANT and len(varying) == 1:
        values = Evaluator(pd.DataFrame(), {}, {}, {})
        undo, c = _WITH_CONSTANT[what][varying[0]], values.number(call.inputs[1 - varying[0]])
        if undo and (what is not np.power or c % 2):
            return lambda z: undo(z, c), inner
    raise ValueError(
        f"`predict_response` cannot undo `{call.text}`. It takes logs, roots, reciprocals and "
        "arithmetic with constants, of one column. Transform the draws of `sample_predictive`."
    )


def _root(z: np.ndarray, power: float) -> np.ndarray:
    """Undo a power. An end that passes 0, where the power cannot, stops at its limit there."""
    side = 1 if power % 1 else np.sign(z if power > 0 else z[:, :1])
    return side * np.abs(np.maximum(side * z, 0)) ** (1 / power)
