"""Counts with extra zeros: each is 0 with probability `zero_prob`, and else a count's draw."""

from typing import Any

import numpy as np
from scipy.special import log1p

from bayeslin._hyperparameters import Parameter, Probability
from bayeslin._likelihoods.base import Values, distributions
from bayeslin._likelihoods.negative_binomial import NegativeBinomial
from bayeslin._likelihoods.poisson import Poisson
from bayeslin._priors import Beta

_ZERO_PROB = Parameter("zero_prob", "likelihood", Probability(), Beta(1, 1))


class ZeroInflatedPoisson(Poisson):
    name, defaults = "zero_inflated_poisson", (_ZERO_PROB,)

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        found = super().log_density(y, eta, at) + log1p(-at["zero_prob"])
        found[..., y == 0] = np.log(at["zero_prob"] + np.exp(found[..., y == 0]) + 1e-300)
        return found

    def mean(self, eta: Any, at: Values) -> Any:
        return (1 - at["zero_prob"]) * super().mean(eta, at)

    def variance(self, eta: Any, at: Values) -> Any:
        between = at["zero_prob"] * super().mean(eta, at) ** 2
        return (1 - at["zero_prob"]) * (super().variance(eta, at) + between)

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return (y >= 0) * at["zero_prob"] + (1 - at["zero_prob"]) * super().cdf(y, eta, at)

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return super().draw_response(rng, eta, at) * (rng.random(eta.shape) >= at["zero_prob"])

    def distribution(self, eta: Any, at: Values) -> Any:
        counts = super().distribution(eta, at)
        return distributions().ZeroInflatedDistribution(counts, gate=at["zero_prob"])

    @property
    def title(self) -> str:
        return super().title.replace("zero ", "zero-")


class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson, NegativeBinomial):
    """The order of its bases makes the methods above wrap the negative binomial's."""

    name, defaults = "zero_inflated_negative_binomial", (*NegativeBinomial.defaults, _ZERO_PROB)  # type: ignore[assignment]
