"""Counts whose variance is their mean."""

from typing import Any

import numpy as np
from scipy.special import gammaincc, gammaln

from bayeslin._likelihoods.base import Faults, Likelihood, Values, distributions
from bayeslin._likelihoods.links import exp

_LARGEST_RATE = 1e18  # NumPy draws no larger counts


def draw_counts(rng: np.random.Generator, rate: np.ndarray) -> np.ndarray:
    return rng.poisson(np.minimum(rate, _LARGEST_RATE))


class Poisson(Likelihood):
    name, discrete = "poisson", True

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        yield y < 0, "a negative count", "If that is a code for a missing value, set it to NaN."
        advice = "For a rate, model the count and add offset(log(exposure)); for an amount, use "
        yield y % 1 != 0, "a fractional count", advice + 'likelihood="gamma".'

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        size = np.maximum(y, 1)
        excess = eta - np.log(size)  # so that nothing large cancels in what depends on eta
        return y * excess - size * exp(excess) + (y * np.log(size) - gammaln(y + 1))

    def variance(self, eta: Any, at: Values) -> Any:
        return exp(eta)

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return (y >= 0) * gammaincc(np.maximum(y + 1, 1), exp(eta))

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return draw_counts(rng, exp(eta))

    def distribution(self, eta: Any, at: Values) -> Any:
        import jax.numpy as jnp

        return distributions().Poisson(jnp.exp(eta))

    @property
    def title(self) -> str:
        return super().title.replace("poisson", "Poisson")
