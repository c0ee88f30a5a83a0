"""Overdispersed counts, with variance μ + μ² / shape."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaln, expit

from bayeslin._likelihoods.base import Values, distributions, positive
from bayeslin._likelihoods.links import exp
from bayeslin._likelihoods.poisson import Poisson, draw_counts


class NegativeBinomial(Poisson):
    name, defaults = "negative_binomial", (positive("shape"),)
    levels_off = ("shape",)

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        shape = at["shape"]
        log_odds = eta - np.log(shape)
        # Unlike a difference of log gammas, betaln keeps its digits at the Poisson limit.
        constant = betaln(shape, y + 1) + np.log(shape + y)
        below = np.minimum(log_odds, 0)  # by sign, so that nothing cancels at large counts
        linear = y * below - shape * (log_odds - below)
        return linear - (y + shape) * np.log1p(np.exp(-np.abs(log_odds))) - constant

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
