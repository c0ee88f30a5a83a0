"""Univariate marginals of a linear predictor, many at a time: Normal, Student-t and mixtures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.special import betaln, logsumexp, ndtr, ndtri, stdtr, stdtrit

_MAX_STEPS = 200
QUANTILE_TOLERANCE = 1e-4  # in sds: far below the error of any importance sample
# Beyond so many rows, an expansion this accurate is not worth the time of refining it.
_FEW_ROWS, _EXPANSION_TOLERANCE = 100, 2e-5


class Marginal(Protocol):
    """N distributions. Every argument and result has shape (N,)."""

    @property
    def mean(self) -> np.ndarray: ...
    @property
    def sd(self) -> np.ndarray: ...
    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]: ...
    def cdf(self, value: np.ndarray) -> np.ndarray: ...
    def log_density(self, value: np.ndarray) -> np.ndarray: ...


def standard_log_density(z: np.ndarray, df: Any = None) -> np.ndarray:
    """The standard Normal's log density or, with ``df``, Student's."""
    if df is None:
        return -0.5 * (z * z + np.log(2 * np.pi))
    return -0.5 * (df + 1) * np.log1p(z * z / df) - 0.5 * np.log(df) - betaln(0.5, df / 2)


def _standard_cdf(z: np.ndarray, df: Any) -> np.ndarray:
    return ndtr(z) if df is None else stdtr(df, z)


def _standard_variance(df: Any) -> Any:
    return 1.0 if df is None else np.where(df > 2, df / np.maximum(df - 2, 1e-300), np.inf)


def _standardise(distance: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Divide, taking a scale of 0 as a point mass."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((scale == 0) & (distance == 0), np.inf, distance / scale)


@dataclass(frozen=True, eq=False)
class Scaled:
    """Normal distributions or, with ``df``, Student's."""

    mean: np.ndarray
    scale: np.ndarray
    df: float | None = None

    @property
    def sd(self) -> np.ndarray:
        return self.scale * np.where(self.scale > 0, np.sqrt(_standard_variance(self.df)), 1)

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        tail = (1 - prob) / 2
        half = -self.scale * (ndtri(tail) if self.df is None else stdtrit(self.df, tail))
        return self.mean - half, self.mean + half

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return _standard_cdf(_standardise(value - self.mean, self.scale), self.df)

    def log_density(self, value: np.ndarray) -> np.ndarray:
        return standard_log_density((value - self.mean) / self.scale, self.df) - np.log(self.scale)


@dataclass(frozen=True, eq=False)
class Mixed:
    """Mixtures of K Normals or, with ``df`` (K,), of Student distributions.

    ``variances`` are squared scales. A row where all are 0 is a set of equally likely draws.
    """

    weights: np.ndarray  # (K,)
    means: np.ndarray  # (N, K)
    variances: np.ndarray  # (N, K), or (N, 1) if alike
    tolerance: float  # for quantiles, as a fraction of the distribution's width
    df: np.ndarray | None = None

    @cached_property
    def mean(self) -> np.ndarray:
        return self.means @ self.weights

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.means - self.mean[:, None]

    @cached_property
    def sd(self) -> np.ndarray:
        noise = self.variances
        if self.df is not None:
            noise = noise * np.where(noise > 0, _standard_variance(self.df), 1)
        return np.sqrt((self._offsets**2 + noise) @ self.weights)

    def cdfs(self, value: np.ndarray) -> np.ndarray:
        """Return the cdf of each part, (N, K)."""
        z = _standardise(value[:, None] - self.means, np.sqrt(self.variances))
        return _standard_cdf(z, self.df)

    def log_densities(self, value: np.ndarray) -> np.ndarray:
        """Return the log density of each part, (N, K)."""
        scale = np.sqrt(self.variances)
        return standard_log_density((value[:, None] - self.means) / scale, self.df) - np.log(scale)

    def cdf(self, value: np.ndarray) -> np.ndarray:
        return self.cdfs(value) @ self.weights

    def log_density(self, value: np.ndarray) -> np.ndarray:
        return logsumexp(self.log_densities(value), b=self.weights, axis=1)

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        tail = (1 - prob) / 2
        ends = np.empty((2, len(self.mean)))
        atoms = self.variances[:, 0] == 0
        if atoms.any():
            ends[:, atoms] = _sorted_quantiles(np.sort(self._offsets[atoms]), (tail, 1 - tail))
        unsettled = ~atoms
        if not atoms.all():
            guess, accurate = self._cornish_fisher(tail)
            ends[:, unsettled] = guess[:, unsettled]
            unsettled &= ~accurate
        if unsettled.any():
            offsets, scales = self._offsets[unsettled], np.sqrt(self.variances[unsettled])
            ends[0, unsettled] = self._lower_quantile(offsets, scales, tail, ends[0, unsettled])
            ends[1, unsettled] = -self._lower_quantile(-offsets, scales, tail, -ends[1, unsettled])
        return self.mean + ends[0], self.mean + ends[1]

    def _cornish_fisher(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """Return both ends by Cornish and Fisher's expansion, and whether they are accurate enough.

        The ends are NaN where the mixture is too far from Normal for it.
        """
        if self.df is not None:
            return np.full((2, len(self.mean)), np.nan), np.zeros(len(self.mean), bool)
        z = ndtri(tail) * np.array([[1], [-1]])
        with np.errstate(all="ignore"):
            shift, own = self._offsets / self.sd[:, None], self.variances / self.sd[:, None] ** 2
            squares = shift * shift
            third = squares + 3 * own
            skew = (shift * third) @ self.weights
            excess = (third * third - 6 * own * own) @ self.weights - 3
            ends = z + skew / 6 * (z * z - 1) + excess / 24 * (z**3 - 3 * z)
            ends -= skew**2 / 36 * (2 * z**3 - 5 * z)
            error = (np.abs(skew) + np.abs(excess)) ** 2 * (1 + z[0] ** 4) / 200
            tolerance = max(self.tolerance, _EXPANSION_TOLERANCE * (len(error) > _FEW_ROWS))
            # Skewness and kurtosis can cancel where higher moments do not, which only Monte Carlo
            # error is large enough to hide.
            if tolerance <= QUANTILE_TOLERANCE and (close := error < tolerance).any():
                omitted = _omitted_terms(shift[close], own[close] - 1) @ self.weights
                error[close] += np.abs(omitted).sum(axis=0) * np.exp(z[0] ** 2 / 4)
        return np.where(error < 0.1, ends * self.sd, np.nan), error < tolerance

    def _lower_quantile(
        self, offsets: np.ndarray, scales: np.ndarray, tail: float, guess: np.ndarray
    ) -> np.ndarray:
        """Newton's method, kept inside a bracket; each row stops on its own."""
        z = ndtri(tail) if self.df is None else stdtrit(self.df, tail)
        own = offsets + scales * z
        low, high = own.min(axis=1), own.max(axis=1)
        # A geometric mean, since a heavy tail of scales would carry an arithmetic one far off.
        width = np.exp(0.5 * np.log(offsets**2 + scales**2) @ self.weights)
        x = np.clip(np.where(np.isnan(guess), width * np.mean(z), guess), low, high)
        active = np.arange(len(x))
        for _ in range(_MAX_STEPS):
            at, scale = x[active], scales[active]
            t = (at[:, None] - offsets[active]) / scale
            excess = _standard_cdf(t, self.df) @ self.weights - tail
            density = (np.exp(standard_log_density(t, self.df)) / scale) @ self.weights
            low[active] = np.where(excess < 0, at, low[active])
            high[active] = np.where(excess < 0, high[active], at)
            step = excess / np.maximum(density, 1e-200 / width[active])
            # Newton's error is about the square of its last step.
            done = np.abs(step) < np.sqrt(self.tolerance) * width[active]
            inside = (at - step >= low[active]) & (at - step <= high[active])
            x[active] = np.where(done | inside, at - step, (low[active] + high[active]) / 2)
            active = active[~done & (high[active] - low[active] > 1e-14 * np.abs(at))]
            if not active.size:
                break
        return x


def _omitted_terms(means: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Return the Gram-Charlier terms of orders 5 and 6 of Normals with variances 1 + ``excess``.

    Times exp(z² / 4), they bound those terms' effect on a quantile, by Cramér's inequality.
    """
    lower, moment = means, means * means + excess
    for order in range(2, 6):
        lower, moment = moment, means * moment + order * excess * lower
    return np.array([lower / 22, moment / 60])


def _sorted_quantiles(ordered: np.ndarray, probs: tuple[float, ...]) -> np.ndarray:
    position = np.array(probs) * (ordered.shape[1] - 1)
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    return (ordered[:, below] + (position - below) * (ordered[:, above] - ordered[:, below])).T
