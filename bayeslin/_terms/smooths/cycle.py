"""`s(x, period=)`: a periodic smoothing spline, as a truncated Fourier series."""

from dataclasses import dataclass

import numpy as np

from bayeslin._terms.bases import Fourier, State, check_varies, whole
from bayeslin._terms.smooths.base import Smooth
from bayeslin._terms.splines import MAX_KNOTS
from bayeslin._terms.summaries import Moments


@dataclass(frozen=True)
class Cycle(Smooth):
    """The first ``k // 2`` harmonics, the j-th with amplitude 1 / j².

    They diagonalise the second-derivative penalty on a circle. Having no knots, they favour no
    phase, and suit the whole cycle however little of it the first rows covered.
    """

    period: float | str
    k: int = 20

    @property
    def waves(self) -> Fourier:
        return Fourier(self.period, int(self.k) // 2)

    @property
    def length(self) -> float:
        return self.waves.length

    def check(self, inputs: int) -> None:
        whole("k", self.k, 3, MAX_KNOTS)
        self.waves.check(inputs)

    def summarise(self, inputs: list[np.ndarray], counts: np.ndarray | None) -> list[Moments]:
        first = Fourier(self.period).apply({}, *inputs)
        return [Moments.of(values, counts) for values in (*inputs, *first.T)]

    def fit_state(self, *summaries: Moments) -> State:
        x, *first = summaries
        check_varies(x.low, x.high)
        if all(wave.high - wave.low < 1e-9 for wave in first):
            raise ValueError(
                "Every row is at the same point of the cycle. `period` is the length of a whole "
                "cycle, as 12 for months or 'year' for the seasons, not the step between rows."
            )
        return {}

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return self.waves.labels(state, inputs)

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        amplitudes = 1 / np.arange(1, self.waves.k + 1) ** 2
        return self.waves.apply(state, *x) * np.repeat(amplitudes / np.linalg.norm(amplitudes), 2)
