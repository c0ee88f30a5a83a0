"""`te(a, b)`: a tensor-product smooth, with a smoothing parameter for each direction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._terms.bases import Breaks, State, counted, row_products, whole
from bayeslin._terms.limits import check_width
from bayeslin._terms.smooths.base import Smooth
from bayeslin._terms.smooths.coverage import Coverage
from bayeslin._terms.smooths.curve import knots_of, penalised_basis
from bayeslin._terms.splines import MAX_KNOTS, natural
from bayeslin._terms.summaries import Histogram


@dataclass(frozen=True)
class Surface(Smooth):
    """The penalty in a direction is the curvature along it, summed over the other's knots.

    Each margin has a Demmler–Reinsch basis (the state's "modes"): orthonormal over its knots and
    diagonal in its penalty, starting with the constant and the line. Their products make both
    penalties diagonal.
    """

    k: Any = 10  # or one for each side
    null_space = ((0,), (1,), (0, 1))

    @property
    def _sizes(self) -> list[int]:
        sizes = self.k if isinstance(self.k, tuple) else (self.k, self.k)
        if len(sizes) != 2:
            raise ValueError(f"`k` must be one number, or one for each side; found {len(sizes)}.")
        return [whole("k", size, 3, MAX_KNOTS) for size in sizes]

    def check(self, inputs: int) -> None:
        first, second = self._sizes
        check_width("It", first * second - 1, "Lower `k`, which counts the knots on each side.")

    def summarise(self, inputs: list[np.ndarray], counts: np.ndarray | None) -> list[Any]:
        return [*(Histogram.of(x, counts) for x in inputs), Coverage.of(*inputs)]

    def fit_state(self, *summaries: Any) -> State:
        *sides, coverage = summaries
        state: State = {"grid": [], "modes": [], "penalties": [], "range": []}
        for x, k, which in zip(sides, self._sizes, ("first", "second"), strict=True):
            if len(x.values) < 3:
                raise ValueError(
                    f"A surface needs 3 distinct values on each side, and its {which} column has "
                    f"{len(x.values)}. For a curve at each value, write s(x, by=C(column))."
                )
            knots = knots_of(x, k)
            for key, value in zip(
                state, (knots, *_demmler_reinsch(knots), knots[[0, -1]]), strict=True
            ):
                state[key].append(value.tolist())
        return state | coverage.state

    def breaks(self, state: State) -> list[Breaks]:
        return list(map(Breaks, state["grid"], self._sizes))

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return counted(int(_penalties(state).any(axis=0).sum()))

    def penalties(self, state: State) -> np.ndarray:
        penalties = _penalties(state)
        penalties = penalties[:, penalties.any(axis=0)]
        return penalties / penalties.sum(axis=0)

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        total = _penalties(state).sum(axis=0)
        sizes = total[total > 0] ** -0.5
        columns = row_products(*map(natural, state["grid"], state["modes"], x))[:, total > 0]
        columns *= sizes / np.linalg.norm(sizes)
        return columns

    def coverage(self, state: State) -> Coverage:
        return Coverage.from_state(state)


def _demmler_reinsch(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the basis functions' values at the knots, (k, k), and their penalties."""
    line = (knots - knots[0]) / (knots[-1] - knots[0])
    rotation = np.linalg.qr(np.column_stack([np.ones(len(knots)), line]), mode="complete")[0]
    # The SVD of the covariance's root finds the smoothest ones well even if knots nearly coincide.
    vectors, sizes, _ = np.linalg.svd(rotation[:, 2:].T @ penalised_basis(knots))
    ordinates = np.hstack([rotation[:, :2], rotation[:, 2:] @ vectors]) * np.sqrt(len(knots))
    sizes = np.maximum(sizes / np.linalg.norm(sizes), np.finfo(float).eps)
    return ordinates * np.where(ordinates[0] < 0, -1, 1), np.r_[0, 0, sizes**-2]


def _penalties(state: State) -> np.ndarray:
    """Return each direction's penalty on every product of two margins' functions, (2, products)."""
    return np.reshape(np.meshgrid(*state["penalties"]), (2, -1))
