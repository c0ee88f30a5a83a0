"""Proportions strictly between 0 and 1, with variance μ(1 − μ) / (1 + precision)."""

from typing import Any

import numpy as np
from scipy.special import betainc, expit, gammaln, polygamma

from bayeslin._likelihoods.base import Faults, Likelihood, Values, distributions, positive
from bayeslin._likelihoods.links import MAX_EXPONENT, Logit


def _shapes(eta: Any, at: Values) -> tuple[Any, Any]:
    eta = np.clip(eta, -MAX_EXPONENT, MAX_EXPONENT)
    return at["precision"] * expit(eta), at["precision"] * expit(-eta)


class Beta(Likelihood):
    name, links, support = "beta", (Logit(),), (0.0, 1.0)
    defaults = (positive("precision", typical=10.0),)

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        yield (y < 0) | (y > 1), "outside 0 to 1", "For a percentage, write I(y / 100)."
        advice = 'For a share of trials, use cbind(successes, failures) and likelihood="binomial". '
        advice += "Otherwise move the ends inside, as in I((y * 199 + 0.5) / 200) for 200 rows."
        yield (y == 0) | (y == 1), "exactly 0 or 1", advice

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        a, b = _shapes(eta, at)
        constant = gammaln(at["precision"]) - gammaln(a) - gammaln(b)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) + constant

    def variance(self, eta: Any, at: Values) -> Any:
        return expit(eta) * expit(-eta) / (1 + at["precision"])

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return betainc(*_shapes(eta, at), y)

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return rng.beta(*_shapes(eta, at))

    def distribution(self, eta: Any, at: Values) -> Any:
        from jax.nn import sigmoid

        return distributions().Beta(at["precision"] * sigmoid(eta), at["precision"] * sigmoid(-eta))

    def latent_variance(self, eta: Any, at: Values) -> Any:
        """That of logit(y)."""
        return sum(polygamma(1, each) for each in _shapes(eta, at))
