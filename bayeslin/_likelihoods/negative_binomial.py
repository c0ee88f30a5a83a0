"""Overdispersed counts, with variance μ + μ² / shape."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaln, expit

from bayeslin._likelihoods.base import Values, distributions, positive
from bayeslin._likelihoods.links import exp, softplus
from bayeslin._likelihoods.poisson import Poisson, draw_counts


class NegativeBinomial(Poisson):
    name, defaults = "negative_binomial", (positive("shape"),)

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        shape = at["shape"]
        log_odds = eta - np.log(shape)
        # Unlike a difference of log gammas, betaln keeps its digits at the Poisson limit.
        constant = betaln(shape, y + 1) + np.log(shape + y)
        return y * log_odds - (y + shape) * softplus(log_odds) - constant

    def variance(self, eta: Any, at: Values) -> Any:
        return exp(eta) * (1 + exp(eta) / at["shape"])

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        above = betainc(np.maximum(y + 1, 1), at["shape"], expit(eta - np.log(at["shape"])))
        return (y >= 0) * (1 - above)

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return draw_counts(rng, rng.gamma(at["shape"], exp(eta) / at["shape"]))

    def distribution(self, eta: Any, at: Values) -> Any:
        import jax.numpy as jnp

        return distributions().NegativeBinomialLogits(at["shape"], eta - jnp.log(at["shape"]))
