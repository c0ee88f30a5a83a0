"""Spline bases. `bs` and `cr` give formulaic's columns, and also go on beyond the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._terms.bases import Basis, State, check_varies, counted, flag, numbers, whole
from bayeslin._terms.limits import check_width
from bayeslin._terms.tallies import Histogram

_MAX_KNOTS = 500


class _Knotted(Basis):
    df: Any
    knots: Any
    lower_bound: Any
    upper_bound: Any

    def tally(self) -> type[Histogram]:
        return Histogram

    def check(self, inputs: int) -> None:
        if self.df is not None and self.knots is not None:
            raise ValueError("Give `df` or `knots`, not both.")
        if self.knots is not None:
            check_width("It", len(numbers("knots", self.knots)))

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
            whole("df", self.df, max(degree + self.include_intercept, 1), _MAX_KNOTS)

    def learn(self, *tallies: Histogram) -> State:
        inner = 0 if self.df is None else int(self.df - self.degree - self.include_intercept)
        return self._state(tallies[0].quantiles(_evenly(inner)), *self._bounds(tallies[0]))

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
            whole("df", self.df, 1 if self.constraints else 2, _MAX_KNOTS)

    def learn(self, *tallies: Histogram) -> State:
        (x,) = tallies
        low, high = self._bounds(x)
        inner = 0 if self.df is None else int(self.df) - 2 + bool(self.constraints)
        inside = x.values[(low <= x.values) & (x.values <= high)]
        if not len(inside):
            raise ValueError(f"No value lies between its bounds, {low:g} and {high:g}.")
        state = self._state(np.quantile(inside, _evenly(inner)), low, high)
        if not np.diff(state["knots"]).all():
            raise ValueError("Its knots must all differ.")
        heights = np.eye(len(state["knots"]))
        if self.constraints:
            means = _sums(state["knots"], heights, x, x.counts[:, None] / x.counts.sum())
            heights = np.linalg.qr(means.T, mode="complete")[0][:, 1:]
        return state | {"heights": heights.tolist()}

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return counted(len(state["heights"][0]))

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        return _natural(state["knots"], state["heights"], x[0])


@dataclass(frozen=True)
class Smooth(Basis):
    """The curved part of a natural cubic spline on ``k`` knots; its straight part is a plain term.

    The squared length of the coefficients is proportional to the integral of the squared second
    derivative, so one Normal prior on them is the smoothing penalty. Over the training rows the
    columns are orthogonal to a constant and to x, and a row's mean squared length is 1.
    """

    k: int = 20

    def tally(self) -> type[Histogram]:
        return Histogram

    def check(self, inputs: int) -> None:
        whole("k", self.k, 3, _MAX_KNOTS)

    def learn(self, *tallies: Histogram) -> State:
        (x,) = tallies
        if len(x.values) < 3:
            raise ValueError("A curve needs 3 distinct values. Use the column as a plain term.")
        inner = np.quantile(x.values, _evenly(min(int(self.k), len(x.values)) - 2))
        knots = np.r_[x.low, inner, x.high]
        gaps = np.diff(knots) / (x.high - x.low)
        # With c the second derivatives at the inner knots, the penalty is c·Bc, and Bc gives the
        # changes in slope from one gap to the next.
        band = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, -1)
        slopes = np.linalg.cholesky(band).cumsum(axis=0)
        heights = np.pad((gaps[1:, None] * slopes).cumsum(axis=0), ((2, 0), (0, 0)))
        share = x.counts / x.counts.sum()
        mean = share @ x.values
        sd = np.sqrt(share @ (x.values - mean) ** 2)
        lines = np.column_stack([share, share * (x.values - mean) / sd])
        level, tilt = _sums(knots, heights, x, lines)
        heights -= level + np.outer((knots - mean) / sd, tilt)
        heights /= np.sqrt(_sums(knots, heights, x, share[:, None], power=2).sum())
        return {"knots": knots.tolist(), "heights": heights.tolist(), "range": [[x.low, x.high]]}

    labels = NaturalSpline.labels  # type: ignore[assignment]
    apply = NaturalSpline.apply  # type: ignore[assignment]


def _evenly(count: int) -> np.ndarray:
    return np.linspace(0, 1, count + 2)[1:-1]


def _natural(knots: Any, heights: Any, x: np.ndarray) -> np.ndarray:
    """Return the natural splines through the columns of ``heights``, straight beyond the knots."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, heights, bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    values, beyond = spline(inside), inside != x
    values[beyond] += spline(inside[beyond], 1) * (x - inside)[beyond, None]
    return values


def _sums(
    knots: Any, heights: np.ndarray, x: Histogram, weights: np.ndarray, power: int = 1
) -> np.ndarray:
    """Return ``weights.T @ splines**power`` over the histogram's values, a block at a time."""
    blocks = (slice(start, start + 8192) for start in range(0, len(x.values), 8192))
    parts = [weights[at].T @ _natural(knots, heights, x.values[at]) ** power for at in blocks]
    return np.sum(parts, axis=0)
