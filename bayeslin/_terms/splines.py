"""B-splines (`bs`) and natural cubic splines (`cr`): formulaic's columns, and extrapolation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._terms.bases import Basis, Breaks, State, check_varies, counted, flag, numbers, whole
from bayeslin._terms.limits import check_width
from bayeslin._terms.summaries import Histogram

MAX_KNOTS = 500  # a basis keeps a dense matrix of knots by knots


class _Knotted(Basis):
    df: Any
    knots: Any
    lower_bound: Any
    upper_bound: Any
    stated = "its `knots`, `lower_bound` and `upper_bound`"

    def summary_type(self) -> type[Histogram]:
        return Histogram

    def check(self, inputs: int) -> None:
        if self.df is not None and self.knots is not None:
            raise ValueError("Give `df` or `knots`, not both.")
        if self.knots is not None:
            check_width("It", len(numbers("knots", self.knots)))

    def breaks(self, state: State) -> list[Breaks]:
        knots = state["knots"]
        low, high = (0.1 if end is None else np.inf for end in (self.lower_bound, self.upper_bound))
        return [Breaks(knots if self.knots is None else [knots[0], knots[-1]], 0, (low, high))]

    def _bounds(self, x: Histogram) -> tuple[float, float]:
        low = x.low if self.lower_bound is None else numbers("lower_bound", self.lower_bound)[0]
        high = x.high if self.upper_bound is None else numbers("upper_bound", self.upper_bound)[0]
        check_varies(x.low, x.high)
        if not low < high:
            raise ValueError(f"Its bounds, {low:g} and {high:g}, must be in ascending order.")
        return float(low), float(high)

    def _state(self, inner: np.ndarray, low: float, high: float) -> State:
        if self.knots is not None:
            inner = np.sort(numbers("knots", self.knots))
        if len(inner) and not low < inner[0] <= inner[-1] < high:
            raise ValueError(
                f"Its knots, from {inner[0]:g} to {inner[-1]:g}, must lie strictly between "
                f"{low:g} and {high:g}. With many tied values, lower `df` or give `knots`."
            )
        return {"knots": [low, *inner.tolist(), high], "range": [[low, high]]}


@dataclass(frozen=True)
class BSpline(_Knotted):
    df: int | None = None
    knots: Any = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: Any = None
    upper_bound: Any = None

    def check(self, inputs: int) -> None:
        super().check(inputs)
        flag("include_intercept", self.include_intercept)
        degree = whole("degree", self.degree, 0, 10)
        if self.df is not None:
            whole("df", self.df, max(degree + self.include_intercept, 1), MAX_KNOTS)

    def fit_state(self, *summaries: Histogram) -> State:
        inner = 0 if self.df is None else int(self.df - self.degree - self.include_intercept)
        return self._state(summaries[0].quantiles(evenly(inner)), *self._bounds(summaries[0]))

    def breaks(self, state: State) -> list[Breaks]:
        # Its outer pieces go on as polynomials, so the bounds do not change which curves it spans.
        return super().breaks(state) if self.knots is None else []

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return counted(len(state["knots"]) + int(self.degree) - 1, 0)[1 - self.include_intercept :]

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        from scipy import interpolate

        degree = int(self.degree)
        knots = np.pad(state["knots"], degree, mode="edge")
        columns = np.eye(len(knots) - degree - 1)[:, 1 - self.include_intercept :]
        return interpolate.BSpline(knots, columns, degree)(x[0])


@dataclass(frozen=True)
class NaturalSpline(_Knotted):
    """A column for each knot: the natural cubic spline that is 1 there and 0 at the others."""

    df: int | None = None
    knots: Any = None
    lower_bound: Any = None
    upper_bound: Any = None
    constraints: str | None = None

    def check(self, inputs: int) -> None:
        super().check(inputs)
        if self.constraints not in (None, "center"):
            raise ValueError(f"`constraints` can only be 'center', not {self.constraints!r}.")
        if self.knots is None:
            whole("df", self.df, 1 if self.constraints else 2, MAX_KNOTS)

    def fit_state(self, *summaries: Histogram) -> State:
        (x,) = summaries
        low, high = self._bounds(x)
        inner = 0 if self.df is None else int(self.df) - 2 + bool(self.constraints)
        inside = x.values[(low <= x.values) & (x.values <= high)]
        if not len(inside):
            raise ValueError(f"No value lies between its bounds, {low:g} and {high:g}.")
        state = self._state(np.quantile(inside, evenly(inner)), low, high)
        if not np.diff(state["knots"]).all():
            raise ValueError("Its knots must all differ.")
        ordinates = np.eye(len(state["knots"]))
        if self.constraints:
            means = spline_sums(state["knots"], ordinates, x, x.counts[:, None] / x.counts.sum())
            ordinates = np.linalg.qr(means.T, mode="complete")[0][:, 1:]
        return state | {"heights": ordinates.tolist()}

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return counted(len(state["heights"][0]))

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        return natural(state["knots"], state["heights"], x[0])


def evenly(count: int) -> np.ndarray:
    return np.linspace(0, 1, count + 2)[1:-1]


def natural(knots: Any, ordinates: Any, x: np.ndarray) -> np.ndarray:
    """Return the natural splines through the columns of ``ordinates``, linear beyond the knots."""
    from scipy.sparse import csr_array

    # SciPy's CubicSpline takes longer to import than most fits take, and twice as long to evaluate.
    knots, ordinates = np.asarray(knots), np.asarray(ordinates)
    k, widths = len(knots), np.diff(knots)
    spacings, second = widths / widths.sum(), np.zeros_like(ordinates)
    if k > 2:
        slope_changes = np.diff(np.diff(ordinates, axis=0) / spacings[:, None], axis=0)
        second[1:-1] = np.linalg.solve(curvature_band(spacings), slope_changes)
    at = np.searchsorted(knots[1:-1], x, side="right")
    right, sixths = (x - knots[at]) / widths[at], (spacings * spacings / 6)[at]
    weights = np.column_stack(
        [1 - right, right, sixths * _cubic_part(1 - right), sixths * _cubic_part(right)]
    )
    places, starts = at[:, None] + [0, 1, k, k + 1], np.arange(0, weights.size + 1, 4)
    rows = csr_array((weights.ravel(), places.ravel(), starts), (len(x), 2 * k))
    return rows @ np.vstack([ordinates, second])


def curvature_band(spacings: np.ndarray) -> np.ndarray:
    """Return B, which takes the second derivatives c at the inner knots to the changes in slope.

    The integral of the squared second derivative is c·Bc.
    """
    beside = np.diag(spacings[1:-1] / 6, -1)
    return np.diag((spacings[:-1] + spacings[1:]) / 3) + beside + beside.T


def _cubic_part(t: np.ndarray) -> np.ndarray:
    """Return t³ − t from 0 to 1, and its tangents beyond."""
    inside = np.clip(t, 0, 1)
    return inside * inside * (3 * t - 2 * inside) - t


def spline_sums(
    knots: Any, ordinates: np.ndarray, x: Histogram, weights: np.ndarray, power: int = 1
) -> np.ndarray:
    """Return ``weights.T @ splines**power`` over the histogram's values, a block at a time."""
    blocks = (slice(start, start + 8192) for start in range(0, len(x.values), 8192))
    parts = [weights[at].T @ natural(knots, ordinates, x.values[at]) ** power for at in blocks]
    return np.sum(parts, axis=0)
