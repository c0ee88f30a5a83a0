"""The results of ``local`` and ``neighbors``, and their intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._classic.inputs import new_blocks
from bayeslin._classic.local.estimates import NoiseEstimate
from bayeslin._classic.local.nearest import Nearest
from bayeslin._classic.local.polynomial import LocalPolynomial
from bayeslin._scalars import check_prob
from bayeslin._sufficient import Dataset
from bayeslin._warnings import DataWarning, ExtrapolationWarning, warn

_MARGIN = 0.25  # of a predictor's range: further outside it, a query is an extrapolation


@dataclass(frozen=True, eq=False, repr=False)
class _Smooth:
    _dataset: Dataset
    _smoother: LocalPolynomial | Nearest
    _noise: NoiseEstimate
    _box: tuple[np.ndarray, np.ndarray]  # each predictor's least and greatest value

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._smoother.y)

    @property
    def sigma(self) -> float:
        """The noise sd, in the units of the response, from leave-one-out errors."""
        return self._noise.sigma

    @property
    def loo_rmse(self) -> float:
        """The root mean square leave-one-out error."""
        return self._noise.loo_rmse

    def predict(self, new: Any, prob: float = 0.95) -> pd.DataFrame:
        """Return predictions on the index of ``new``, with equal-tailed intervals.

        ``mean, mean_sd, mean_lower, mean_upper`` describe the curve, and ``obs_sd, obs_lower,
        obs_upper`` a new observation. A row with a missing predictor is all NaN.
        """
        from scipy.special import stdtrit

        quantile = stdtrit(self._noise.df, (1 + check_prob(prob)) / 2)
        xs, offsets, indexes = zip(*new_blocks(self._dataset, new), strict=True)
        mean = np.concatenate(offsets)
        known, mean_sd = ~np.isnan(mean), np.full(len(mean), np.nan)
        curve, mean_sd[known] = self._curve(np.concatenate(xs)[known])
        mean[known] += curve
        columns = {"mean": mean}
        for name, sd in (("mean", mean_sd), ("obs", np.hypot(mean_sd, self.sigma))):
            columns[f"{name}_sd"] = sd
            columns[f"{name}_lower"] = mean - quantile * sd
            columns[f"{name}_upper"] = mean + quantile * sd
        return pd.DataFrame(columns, indexes[0].append(list(indexes[1:])))

    def _curve(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, (low, high) = self._smoother.at(x), self._box
        margin = _MARGIN * (high - low)
        outside = ((x < low - margin) | (x > high + margin)).any(axis=1)
        _warn_about(found.far, outside & ~found.far, found.reduced & ~found.far)
        # The variance of y caps the squared bias, and stands for it where nothing else does.
        ceiling = self._smoother.y.var()
        unbounded = found.far | outside | np.isinf(found.squared_bias)
        bias = np.minimum(self.sigma**2 * np.where(unbounded, 0, found.squared_bias), ceiling)
        bias[unbounded] = ceiling
        return found.mean, np.sqrt(self.sigma**2 * found.variance + bias)

    def _describe(self, method: str) -> str:
        design = self._dataset.design
        return (
            f"{design.formula or design.response + ' ~ X'}: {method}\n"
            f"{self.n} rows; sigma {self.sigma:.4g}; leave-one-out RMS error {self.loo_rmse:.4g}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class LocalFit(_Smooth):
    """A locally weighted regression. It holds the rows, and fits when asked to predict.

    Attributes:
        bandwidth: The Gaussian kernel's sd, as given or chosen; None with ``span``.
        span: The fraction of the rows in each tricube neighbourhood, or None.
        degree: Of the local polynomial.
    """

    bandwidth: float | np.ndarray | None
    span: float | None
    degree: int

    def __repr__(self) -> str:
        if self.bandwidth is None:
            width = f"span {self.span:g}"
        else:
            width = "bandwidth " + ", ".join(f"{b:.4g}" for b in np.atleast_1d(self.bandwidth))
        return self._describe(f"local regression of degree {self.degree}, {width}")


@dataclass(frozen=True, eq=False, repr=False)
class NeighborsFit(_Smooth):
    """A nearest-neighbour regression. It holds the rows.

    Attributes:
        k: The number of neighbours, as given or chosen.
    """

    k: int

    def __repr__(self) -> str:
        return self._describe(f"nearest-neighbour regression, k = {self.k}")


def _warn_about(far: np.ndarray, outside: np.ndarray, reduced: np.ndarray) -> None:
    def count(flags: np.ndarray) -> str:
        return f"{flags.sum()} of {len(flags)} new rows"

    if far.any():
        warn(
            f"{count(far)} are far from all the data. They fall back to degree 0, a weighted "
            "mean of the nearest rows, with a wide interval. A larger bandwidth or span reaches "
            "further.",
            ExtrapolationWarning,
        )
    if outside.any():
        warn(
            f"{count(outside)} lie far outside the range of the data, so their intervals are "
            "widened by the spread of the response.",
            ExtrapolationWarning,
        )
    if reduced.any():
        warn(
            f"{count(reduced)} have too few distinct points nearby, as with ties, and fall back "
            "to a lower degree. Use a larger bandwidth or span, or a lower degree.",
            DataWarning,
        )
