"""Gaussian noise about the linear predictor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayeslin._hyperparameters import Parameter, Positive
from bayeslin._likelihoods.base import Likelihood, Values, distributions, positive
from bayeslin._likelihoods.links import Link
from bayeslin._priors import Exponential, ScalePrior


@dataclass(frozen=True, eq=False)
class Gaussian(Likelihood):
    sigma: float | ScalePrior = 1.0
    typical: float = 1.0

    name, links, support = "gaussian", (Link(),), (-np.inf, np.inf)
    additive = gaussian = True

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        return -0.5 * ((y - eta) / at["sigma"]) ** 2 - np.log(np.sqrt(2 * np.pi) * at["sigma"])

    def variance(self, eta: Any, at: Values) -> Any:
        return at["sigma"] ** 2 + 0 * eta

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return ndtr((y - eta) / at["sigma"])

    def log_cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return log_ndtr((y - eta) / at["sigma"])

    def log_survival(self, y: Any, eta: Any, at: Values) -> Any:
        return log_ndtr((eta - y) / at["sigma"])

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return rng.normal(eta, at["sigma"])

    def distribution(self, eta: Any, at: Values) -> Any:
        return distributions().Normal(eta, at["sigma"])

    def latent_variance(self, eta: Any, at: Values) -> Any:
        return self.variance(eta, at)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("sigma", "sigma", Positive(), self.sigma, self.typical), *self._others

    @property
    def _others(self) -> tuple[Parameter, ...]:
        return ()

    @property
    def title(self) -> str:
        return "Gaussian"

    def with_sigma(self, sigma: Any, typical: float) -> Self:
        return replace(self, sigma=sigma, typical=typical) if self.additive else self

    def innovation(self, values: np.ndarray) -> np.ndarray:
        """Return the share of the variance that earlier rows do not explain, (K,)."""
        return np.ones(len(values))


class CensoredGaussian(Gaussian):
    """The Tobit model, whose sigma is one more parameter of the likelihood."""

    additive = gaussian = False
    auxiliary = ("censored",)

    @property
    def unit(self) -> float:
        return self.typical

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        prior = self.stated.get("sigma", Exponential(1 / self.unit))
        return (positive("sigma", prior, self.unit),)

    def recentred(self, y: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y - origin, np.zeros_like(origin)

    def resolution(self, at: Values) -> Any:
        return at["sigma"]

    def for_response(self, outcome: Any) -> Self:
        # Censoring hides a share of the spread.
        return replace(self, typical=outcome.sd / (1 - outcome.censored / outcome.trials) or 1.0)
