"""Positive amounts, with variance μ² / shape."""

from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, polygamma

from bayeslin._likelihoods.base import Faults, Likelihood, Values, distributions, positive
from bayeslin._likelihoods.links import exp


class Gamma(Likelihood):
    name, defaults, auxiliary = "gamma", (positive("shape"),), ("censored",)

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        advice = "Model the zeros apart, or write censored(y, low=limit) for a detection limit."
        yield y <= 0, "0 or less", advice

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        shape, log_ratio = at["shape"], np.log(y) - eta
        constant = shape * np.log(shape) - gammaln(shape) - np.log(y)
        return shape * (log_ratio - exp(log_ratio)) + constant

    def variance(self, eta: Any, at: Values) -> Any:
        return exp(eta) ** 2 / at["shape"]

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return gammainc(at["shape"], at["shape"] * y * exp(-eta))

    def log_survival(self, y: Any, eta: Any, at: Values) -> Any:
        scaled = at["shape"] * y * exp(-eta)
        tail = gammaincc(at["shape"], scaled)
        # Where that underflows, the tail is the density to first order.
        far = self.log_density(y, eta, at) + eta - np.log(at["shape"])
        return np.where(tail > 1e-300, np.log(np.maximum(tail, 1e-300)), far)

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return rng.gamma(at["shape"], exp(eta) / at["shape"])

    def distribution(self, eta: Any, at: Values) -> Any:
        import jax.numpy as jnp

        return distributions().Gamma(at["shape"], at["shape"] * jnp.exp(-eta))

    def latent_variance(self, eta: Any, at: Values) -> Any:
        return polygamma(1, at["shape"]) + 0 * eta
