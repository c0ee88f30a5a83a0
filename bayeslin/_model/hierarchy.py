"""Orthogonalise interactions and powers against lower-order terms, so priors ignore the origin."""

from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from bayeslin._model.column_spreads import column_spreads
from bayeslin._sufficient import Factor
from bayeslin._terms.marginality import Order, lower_orders

# A residual this small beside its column, some tens of epsilons, is rounding error.
_ROUNDING = 1e-14


class Hierarchy(NamedTuple):
    """With each column replaced by its residual, a coefficient becomes its *overall* effect."""

    spread: np.ndarray  # the sd of each column's residual on the lower-order terms
    loadings: dict[int, np.ndarray]  # by column: its overall effect is its own + loadings @ slopes

    def residualised(self, x: np.ndarray) -> np.ndarray:
        """Return the residuals of the columns of ``x``, which the overall effects multiply."""
        x = x.copy()
        for k, row in self.loadings.items():  # lower orders come first
            above = np.flatnonzero(row)
            x[:, above] -= np.outer(x[:, k], row[above])
        return x

    def rounded(self, sizes: np.ndarray) -> np.ndarray:
        """Take the columns' sizes to those that the rounding errors of `residualised` follow."""
        for k, row in self.loadings.items():
            sizes = sizes + sizes[k] * np.abs(row)
        return sizes


def hierarchy(orders: dict[Order, list[int]], intercept: bool, factor: Factor) -> Hierarchy:
    spread = column_spreads(factor, intercept)[:-1]
    steps = {order: lower for order, lower in lower_orders(orders, intercept).items() if lower}
    if not steps:
        return Hierarchy(spread, {})
    residuals = factor.r[:, 1:-1].copy()
    residuals[0] = 0 if intercept else factor.r[0, 0] * factor.means[:-1]
    sizes = np.linalg.norm(residuals, axis=0)
    per_length = spread / np.where(sizes > 0, sizes, 1)
    noise = _ROUNDING * factor.r[0, 0] * column_spreads(factor, centred=False)[:-1]
    sizes[spread == 0] = 0
    loadings: dict[int, np.ndarray] = {}
    for order, lower in steps.items():
        own = np.array(orders[order])
        base = [k for each in lower for k in orders[each] if sizes[k]]
        if base:
            weights = lstsq(residuals[:, base] / sizes[base], residuals[:, own], 1e-11)[0]
            weights /= sizes[base, None]
            residuals[:, own] -= residuals[:, base] @ weights
            noise[own] += noise[base] @ np.abs(weights)
            for k, row in zip(base, weights, strict=True):
                loadings.setdefault(k, np.zeros(len(spread)))[own] = row
        left = np.linalg.norm(residuals[:, own], axis=0)
        sizes[own] = np.where(left > noise[own], left, 0)
        # An aliased column, such as a one-row level's slope, takes the product of its factors' sds.
        guess = _from_factors(order, orders, spread) or spread[own]
        spread[own] = np.where(sizes[own] > 0, left * per_length[own], guess * (spread[own] > 0))
    return Hierarchy(spread, loadings)


def _from_factors(order: Order, orders: dict[Order, list[int]], spread: np.ndarray) -> float:
    alone = (orders.get(Order(frozenset({(name,)}))) for name in max(order.powers))
    return prod(float(spread[columns[0]]) if columns else 0.0 for columns in alone)
