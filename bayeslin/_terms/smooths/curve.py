"""`s(x)`: a penalised cubic regression spline."""

from dataclasses import dataclass

import numpy as np

from bayeslin._terms.bases import Breaks, State, counted, whole
from bayeslin._terms.smooths.base import Smooth
from bayeslin._terms.splines import MAX_KNOTS, curvature_band, evenly, natural, spline_sums
from bayeslin._terms.summaries import Histogram


@dataclass(frozen=True)
class Curve(Smooth):
    """The penalised part of a natural cubic spline on ``k`` knots.

    Over the training rows the columns are orthogonal to a constant and to x, and a row's mean
    squared length is 1.
    """

    k: int = 20
    null_space = ((0,),)

    def summary_type(self) -> type[Histogram]:
        return Histogram

    def check(self, inputs: int) -> None:
        whole("k", self.k, 3, MAX_KNOTS)

    def fit_state(self, *summaries: Histogram) -> State:
        (x,) = summaries
        if len(x.values) < 3:
            raise ValueError("A curve needs 3 distinct values. Use the column as a linear term.")
        knots = knots_of(x, int(self.k))
        ordinates = penalised_basis(knots)
        weights = x.counts / x.counts.sum()
        mean = weights @ x.values
        sd = np.sqrt(weights @ (x.values - mean) ** 2)
        lines = np.column_stack([weights, weights * (x.values - mean) / sd])
        intercept, slope = spline_sums(knots, ordinates, x, lines)
        ordinates -= intercept + np.outer((knots - mean) / sd, slope)
        ordinates /= np.sqrt(spline_sums(knots, ordinates, x, weights[:, None], power=2).sum())
        return {"knots": knots.tolist(), "heights": ordinates.tolist(), "range": [[x.low, x.high]]}

    def breaks(self, state: State) -> list[Breaks]:
        return [Breaks(state["knots"], int(self.k))]

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return counted(len(state["heights"][0]))

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        return natural(state["knots"], state["heights"], x[0])


def knots_of(x: Histogram, k: int) -> np.ndarray:
    """Return ``k`` knots spread evenly through the distinct values, or all those if fewer."""
    probs = evenly(min(k, len(x.values)) - 2)
    if not x.dropped:
        return np.r_[x.low, np.quantile(x.values, probs), x.high]
    # Bins crowd about 0, wherever that is, so their rows count. The cap keeps a tie to one knot.
    sizes = np.minimum(x.counts, x.counts.sum() / (2 * MAX_KNOTS))
    places = (sizes.cumsum() - sizes / 2) / sizes.sum()
    return np.r_[x.low, np.interp(probs, places, x.values), x.high]


def penalised_basis(knots: np.ndarray) -> np.ndarray:
    """Return the knot values (k, k − 2) of splines whose second derivatives are orthonormal."""
    spacings = np.diff(knots) / (knots[-1] - knots[0])
    slopes = np.linalg.cholesky(curvature_band(spacings)).cumsum(axis=0)
    return np.pad((spacings[1:, None] * slopes).cumsum(axis=0), ((2, 0), (0, 0)))
