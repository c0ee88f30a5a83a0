"""Times or amounts whose log is Gaussian about eta."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayeslin._likelihoods.base import Faults, Likelihood, Values, distributions, positive
from bayeslin._likelihoods.links import exp
from bayeslin._likelihoods.weibull import time_faults
from bayeslin._priors import Exponential


def _score(y: Any, eta: Any, at: Values) -> Any:
    with np.errstate(divide="ignore"):
        return (np.log(y) - eta) / at["sigma"]


class Lognormal(Likelihood):
    name, auxiliary = "lognormal", ("censored",)
    defaults = (positive("sigma", Exponential(1), 1.0),)

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        return time_faults(y)

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        return -0.5 * _score(y, eta, at) ** 2 - np.log(np.sqrt(2 * np.pi) * at["sigma"] * y)

    def mean(self, eta: Any, at: Values) -> Any:
        return exp(eta + at["sigma"] ** 2 / 2)

    def variance(self, eta: Any, at: Values) -> Any:
        return self.mean(eta, at) ** 2 * np.expm1(np.minimum(at["sigma"] ** 2, 50))

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return ndtr(_score(y, eta, at))

    def log_cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return log_ndtr(_score(y, eta, at))

    def log_survival(self, y: Any, eta: Any, at: Values) -> Any:
        return log_ndtr(-_score(y, eta, at))

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return rng.lognormal(eta, at["sigma"])

    def resolution(self, at: Values) -> Any:
        return at["sigma"]

    def distribution(self, eta: Any, at: Values) -> Any:
        return distributions().LogNormal(eta, at["sigma"])
