"""Priors for a likelihood's own parameters: a shape, a precision or a probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from bayeslin._priors.base import ScalePrior


@dataclass(frozen=True, eq=False, repr=False)
class LogNormal(ScalePrior):
    """A prior under which the log of a positive parameter is Normal(loc, scale).

    >>> bl.LogNormal(0, 2)
    LogNormal(loc=0, scale=2)
    """

    loc: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._check("loc", "any")
        self._check("scale")

    def _log_density(self, value: np.ndarray) -> np.ndarray:
        log = np.log(np.maximum(value, 1e-300))
        return (
            -0.5 * (((log - self.loc) / self.scale) ** 2 + np.log(2 * np.pi * self.scale**2)) - log
        )

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.lognormal(self.loc, self.scale, size)


@dataclass(frozen=True, eq=False, repr=False)
class Beta(ScalePrior):
    """A prior on a probability, with mean ``a / (a + b)``. Beta(1, 1) is uniform.

    >>> bl.Beta(1, 4)
    Beta(a=1, b=4)
    """

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        self._check("a")
        self._check("b")

    def _log_density(self, value: np.ndarray) -> np.ndarray:
        return xlogy(self.a - 1, value) + xlog1py(self.b - 1, -value) - betaln(self.a, self.b)

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.beta(self.a, self.b, size)
