"""Priors on a standard deviation: the noise's, or that of a block of coefficients."""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Any

import numpy as np

from bayeslin._priors.base import ScalePrior


@dataclass(frozen=True, eq=False, repr=False)
class Flat(ScalePrior):
    """The improper uniform prior, on coefficients or on an sd. With it, MAP is least squares.

    >>> bl.Flat()
    Flat()
    """

    _gaussian = _scales_with_sigma = True
    _proper = False

    @property
    def _tail_power(self) -> float:
        return 0.0

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        return np.zeros_like(sd)


@dataclass(frozen=True, eq=False, repr=False)
class Jeffreys(ScalePrior):
    """The improper prior 1 / sd. With flat coefficients it gives the classical t intervals.

    >>> bl.Jeffreys()
    Jeffreys()
    """

    _proper = False

    @property
    def _tail_power(self) -> float:
        return 1.0

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        return -np.log(sd)


@dataclass(frozen=True, eq=False, repr=False)
class HalfNormal(ScalePrior):
    """The positive half of Normal(0, scale); ``scale`` has the units of the sd.

    >>> bl.HalfNormal(2)
    HalfNormal(scale=2)
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._check("scale")

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        return 0.5 * log(2 / pi) - log(self.scale) - 0.5 * (sd / self.scale) ** 2

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return self.scale * np.abs(rng.standard_normal(size))


@dataclass(frozen=True, eq=False, repr=False)
class HalfCauchy(ScalePrior):
    """The positive half of Cauchy(0, scale); ``scale`` is its median, in the units of the sd.

    >>> bl.HalfCauchy(2.5)
    HalfCauchy(scale=2.5)
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        self._check("scale")

    @property
    def _tail_power(self) -> float:
        return 2.0

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        return log(2 / (pi * self.scale)) - np.log1p((sd / self.scale) ** 2)

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return self.scale * np.abs(rng.standard_cauchy(size))


@dataclass(frozen=True, eq=False, repr=False)
class HalfStudentT(ScalePrior):
    """The positive half of StudentT(df, 0, scale); ``scale`` has the units of the sd.

    >>> bl.HalfStudentT(3, 10)
    HalfStudentT(df=3, scale=10)
    """

    df: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._check("df")
        self._check("scale")

    @property
    def _tail_power(self) -> float:
        return self.df + 1

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        power = (self.df + 1) / 2
        constant = lgamma(power) - lgamma(self.df / 2) - 0.5 * log(self.df * pi / 4)
        return constant - log(self.scale) - power * np.log1p((sd / self.scale) ** 2 / self.df)

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return self.scale * np.abs(rng.standard_t(self.df, size))


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(ScalePrior):
    """An exponential prior whose mean, in the units of the sd, is ``1 / rate``.

    >>> bl.Exponential(0.1)
    Exponential(rate=0.1)
    """

    rate: float = 1.0

    def __post_init__(self) -> None:
        self._check("rate")

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        return log(self.rate) - self.rate * sd

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.exponential(1 / self.rate, size)


@dataclass(frozen=True, eq=False, repr=False)
class InverseGammaOnVariance(ScalePrior):
    """The conjugate prior, sd² ~ InverseGamma; ``rate`` has the units of the variance.

    >>> bl.InverseGammaOnVariance(2, 1)
    InverseGammaOnVariance(concentration=2, rate=1)
    """

    concentration: float
    rate: float = 1.0

    def __post_init__(self) -> None:
        self._check("concentration")
        self._check("rate")

    @property
    def _tail_power(self) -> float:
        return 2 * self.concentration + 1

    def _log_density(self, sd: np.ndarray) -> np.ndarray:
        constant = log(2) + self.concentration * log(self.rate) - lgamma(self.concentration)
        return constant - self._tail_power * np.log(sd) - self.rate / sd**2

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return np.sqrt(self.rate / rng.gamma(self.concentration, size=size))
