"""The noise about the mean response. Its sigma is the first hyperparameter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayeslin._model.hyperparameters import Component, Parameter, Positive
from bayeslin._priors import ScalePrior, StudentT


@dataclass(frozen=True, eq=False)
class Likelihood(Component):
    """Independent Gaussian noise, for which the rows' factor is enough."""

    sigma: float | ScalePrior
    typical: float

    name: ClassVar[str] = "Gaussian"
    gaussian: ClassVar[bool] = True
    constant: ClassVar[bool] = True  # whether rows are independent, and alike but for weights

    @property
    def order(self) -> int:
        """How many earlier rows a row's noise follows."""
        return 0

    @property
    def improper(self) -> bool:
        """Whether a flat prior lies on something other than an sd."""
        return False

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("sigma", "sigma", Positive(), self.sigma, self.typical), *self._others

    @property
    def _others(self) -> tuple[Parameter, ...]:
        return ()

    def innovation(self, values: np.ndarray) -> np.ndarray:
        """Return the share of the variance that earlier rows do not explain, (K,)."""
        return np.ones(len(values))

    def df(self, hyper: np.ndarray) -> np.ndarray | None:
        """Return the degrees of freedom, (K, 1), if the tails are heavy."""
        return None

    def standard(self, hyper: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (K, count) draws of the noise at a scale of 1."""
        return rng.standard_normal((len(hyper), count))


class _AboveTwo(ScalePrior):
    """df − 2 is Gamma(2, 0.1), so that the noise has a variance."""

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return 2 + rng.gamma(2, 10, size)


@dataclass(frozen=True, eq=False)
class Student(Likelihood):
    """Heavy tails, for which the rows themselves are needed."""

    law: StudentT

    name = "Student-t"
    gaussian = False

    @property
    def _others(self) -> tuple[Parameter, ...]:
        return (Parameter("df", "df", Positive(), self.law.df or _AboveTwo(), 5.0),)

    def df(self, hyper: np.ndarray) -> np.ndarray:
        return hyper[:, -1:]

    def standard(self, hyper: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_t(self.df(hyper), (len(hyper), count))
