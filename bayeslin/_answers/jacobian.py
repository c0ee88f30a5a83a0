"""The Jacobian of a formula's left side, which puts fits of y and of log(y) on one scale."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayeslin._terms import Design
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.formula import columns_in

_SHRINK, _MAX_ROUNDS = 8, 24  # together they reach a row 1e-20 sds from the edge of a domain
_CONVERGED, _ACCEPTED = 1e-7, 1e-4  # relative changes in the derivative from one step to the next


def shared_response(designs: Sequence[Design]) -> str | None:
    """Return the first column that is on every left side, and on no right side."""
    sides = [
        [n for n in columns_in([each.parsed.response]) if n not in each.variables]
        if isinstance(each, FormulaDesign)
        else []
        for each in designs
    ]
    return next((name for name in sides[0] if all(name in side for side in sides)), None)


def log_jacobian(design: Design, table: pd.DataFrame, name: str) -> np.ndarray:
    """Return log |d left side / d column| in each row, after checking that it is one-to-one."""
    assert isinstance(design, FormulaDesign)
    y, z = table[name].to_numpy(float), design.observe(table)
    if np.array_equal(y, z):
        return np.zeros(len(y))
    slope, error = _derivative(design, table, name, y, z)
    rises = np.diff(z[y.argsort()]) * np.sign(slope[0])
    alone = len(columns_in([design.parsed.response])) == 1
    folded = (slope * slope[0] < 0).any() or (alone and (rises < 0).any())
    if folded or not (error < _ACCEPTED).all():
        found = "is not monotone in it" if folded else "has no finite, non-zero derivative"
        at = "" if folded else f" at {name} = {y[error.argmax()]:g}"
        raise ValueError(
            f"`{design.response}` gives no density for `{name}`, since it {found}{at}. Compare "
            "fits whose left sides are smooth and monotone over the data."
        )
    return np.log(np.abs(slope))


def _derivative(
    design: Design, table: pd.DataFrame, name: str, y: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one-sided second-order differences, which go through the user's functions too.

    They step towards the middle of the data, so that they stay in the function's domain.
    """
    step = np.where(y > (y.min() + y.max()) / 2, -1, 1) * (np.ptp(y) or 1.0) / 100
    slope, last, error = np.zeros(len(y)), np.full(len(y), np.nan), np.full(len(y), np.inf)
    for _ in range(_MAX_ROUNDS):
        step = (y + step / _SHRINK) - y  # so that y + step is exact
        try:
            near, far = (design.observe(table.assign(**{name: y + k * step})) for k in (1, 2))
        except ValueError:  # the domain depends on another column, as in log(y - x)
            continue
        with np.errstate(all="ignore"):
            found = (4 * (near - z) - (far - z)) / (2 * step)
            change = np.abs(found / last - 1)
        better = (change < error) & (error > _CONVERGED)
        slope[better], error[better], last = found[better], change[better], found
        if (error <= _CONVERGED).all():
            break
    return slope, error
