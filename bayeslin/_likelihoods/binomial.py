"""Successes among trials: logistic regression, and its probit and cloglog kin."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaln

from bayeslin._likelihoods.base import Faults, Likelihood, Values, distributions
from bayeslin._likelihoods.links import ComplementaryLogLog, Logit, Probit
from bayeslin._terms.response import Categories

_CBIND = "Give the trials, as in cbind(successes, failures) ~ x"


class Binomial(Likelihood):
    link: Logit

    name, links = "binomial", (Logit(), Probit(), ComplementaryLogLog())
    support, discrete, auxiliary = (0.0, 1.0), True, ("trials",)

    def categories(self, name: str, found: Categories) -> dict[str, float]:
        labels = found.declared if len(found.declared) == 2 else found.used if found.text else ()
        if labels and len(labels) != 2:
            third = f", the third first in row {found.first_rows()[2]}" if len(labels) > 2 else ""
            raise ValueError(
                f"`{name}` has {len(labels)} label(s), {list(labels[:6])}{third}, and the binomial "
                f"likelihood needs two. Say which is success, as in I({name} == {labels[-1]!r}), "
                'or for ordered categories use likelihood="ordinal".'
            )
        return dict(zip(labels, (0.0, 1.0), strict=False))

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        if "trials" in at:
            failures, advice = at["trials"] - y, "It counts the successes, then the failures."
            yield (y < 0) | (failures < 0), "a negative count", advice
            yield (y % 1 != 0) | (failures % 1 != 0), "a fractional count", advice
            return
        yield (y > 0) & (y < 1), "a proportion", f'{_CBIND}, or use likelihood="beta".'
        yield (y != 0) & (y != 1), "neither 0 nor 1", f"{_CBIND}, or compare, as in I(y == 2) ~ x."

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        if (n := at.get("trials")) is None:
            return self.link.log_bernoulli(y, eta)
        found = y * self.link.log_bernoulli(1, eta) + (n - y) * self.link.log_bernoulli(0, eta)
        return found - (betaln(y + 1, n - y + 1) + np.log1p(n))

    def variance(self, eta: Any, at: Values) -> Any:
        log_both = self.link.log_bernoulli(1, eta) + self.link.log_bernoulli(0, eta)
        return at.get("trials", 1) * np.exp(log_both)

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        n, below = at.get("trials", 1), np.exp(self.link.log_bernoulli(0, eta))
        if "trials" in at:
            below = betainc(np.maximum(n - y, 1), np.maximum(y + 1, 1), below)
        return np.where(y < 0, 0, np.where(y < n, below, 1))

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return rng.binomial(np.asarray(at.get("trials", 1), int), self.link.inverse(eta))

    def distribution(self, eta: Any, at: Values) -> Any:
        log_odds = self.link.jax_log_odds(eta)
        if "trials" in at:
            return distributions().BinomialLogits(log_odds, at["trials"])
        return distributions().BernoulliLogits(log_odds)

    def latent_variance(self, eta: Any, at: Values) -> Any:
        return self.link.latent_variance + 0 * eta

    def start(self, y: np.ndarray, at: Values) -> np.ndarray:
        return self.link((y + 0.5) / (at.get("trials", 1) + 1))
