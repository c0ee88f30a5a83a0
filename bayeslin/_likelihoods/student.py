"""Student-t noise about the linear predictor, for outliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, stdtr

from bayeslin._hyperparameters import Parameter
from bayeslin._likelihoods.base import Likelihood, Values, distributions, positive
from bayeslin._likelihoods.gaussian import Gaussian
from bayeslin._priors import ScalePrior, StudentT


class AboveTwo(ScalePrior):
    """df − 2 is Gamma(2, 0.1), so that the noise has a variance."""

    def _log_density(self, df: np.ndarray) -> np.ndarray:
        return np.log((df - 2) / 100) - (df - 2) / 10

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return 2 + rng.gamma(2, 10, size)


@dataclass(frozen=True, eq=False)
class Student(Gaussian):
    df: Any = None  # a float, a prior, or None for the default prior

    name, gaussian = "student_t", False

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        df, sigma = at["df"], at["sigma"]
        constant = np.log(np.sqrt(df) * sigma) + betaln(0.5, df / 2)
        return -0.5 * (df + 1) * np.log1p(((y - eta) / sigma) ** 2 / df) - constant

    def variance(self, eta: Any, at: Values) -> Any:
        df = at["df"]
        return super().variance(eta, at) * np.where(df > 2, df / np.maximum(df - 2, 1e-300), np.inf)

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return stdtr(at["df"], (y - eta) / at["sigma"])

    log_cdf, log_survival = Likelihood.log_cdf, Likelihood.log_survival

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return eta + at["sigma"] * rng.standard_t(at["df"], eta.shape)

    def distribution(self, eta: Any, at: Values) -> Any:
        return distributions().StudentT(at["df"], eta, at["sigma"])

    @property
    def _others(self) -> tuple[Parameter, ...]:
        return (positive("df", self.df or AboveTwo(), 5.0),)

    @property
    def option(self) -> StudentT:
        return StudentT(self.df)

    @property
    def title(self) -> str:
        return "Student-t"
