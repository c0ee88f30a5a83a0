"""Times to an event with scale exp(eta): an accelerated failure time model."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from bayeslin._likelihoods.base import Faults, Likelihood, Values, distributions, positive
from bayeslin._likelihoods.links import ComplementaryLogLog, exp
from bayeslin._priors import LogNormal


def time_faults(y: np.ndarray) -> Faults:
    advice = "Drop such rows, or give them half the smallest time that could be recorded."
    yield y <= 0, "a time of 0 or less", advice


def _log_hazard(y: Any, eta: Any, at: Values) -> Any:
    """Return the log of the cumulative hazard."""
    with np.errstate(divide="ignore"):
        return at["shape"] * (np.log(y) - eta)


class Weibull(Likelihood):
    name, auxiliary = "weibull", ("censored",)
    # From 0.02 to 50 at two sds. A wider prior leaves the scale unbounded when events are few.
    defaults = (positive("shape", LogNormal(0, 2), 1.0),)

    def faults(self, y: np.ndarray, at: Values) -> Faults:
        return time_faults(y)

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        z = _log_hazard(y, eta, at)
        return z - exp(z) + np.log(at["shape"] / y)

    def mean(self, eta: Any, at: Values) -> Any:
        return exp(eta + gammaln(1 + 1 / at["shape"]))

    def variance(self, eta: Any, at: Values) -> Any:
        excess = gammaln(1 + 2 / at["shape"]) - 2 * gammaln(1 + 1 / at["shape"])
        return self.mean(eta, at) ** 2 * np.expm1(np.minimum(excess, 50))

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return -np.expm1(self.log_survival(y, eta, at))

    def log_cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return ComplementaryLogLog().log_cdf(_log_hazard(y, eta, at))

    def log_survival(self, y: Any, eta: Any, at: Values) -> Any:
        return -exp(_log_hazard(y, eta, at))

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        return exp(eta) * rng.weibull(at["shape"], eta.shape)

    def distribution(self, eta: Any, at: Values) -> Any:
        import jax.numpy as jnp

        return distributions().Weibull(jnp.exp(eta), at["shape"])

    def resolution(self, at: Values) -> Any:
        return 1 / at["shape"]

    def latent_variance(self, eta: Any, at: Values) -> Any:
        return np.pi**2 / 6 / at["shape"] ** 2 + 0 * eta

    @property
    def title(self) -> str:
        return "Weibull"
