"""Link functions, which take the mean response to the linear predictor."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri

MAX_EXPONENT = 300.0  # exp of it can still be squared


def exp(x: Any) -> np.ndarray:
    return np.exp(np.minimum(x, MAX_EXPONENT))


def softplus(x: Any) -> np.ndarray:
    """Return log(1 + exp(x)), several times faster than `numpy.logaddexp`."""
    return np.maximum(np.log1p(exp(x)), x)


@dataclass(frozen=True)
class Link:
    name: ClassVar[str] = "identity"
    ratio: ClassVar[str | None] = None  # what an exponentiated coefficient is

    def __call__(self, mean: Any) -> Any:
        return mean

    def inverse(self, eta: Any) -> Any:
        return eta


class Log(Link):
    name, ratio = "log", "ratio"

    def __call__(self, mean: Any) -> Any:
        return np.log(mean)

    def inverse(self, eta: Any) -> Any:
        return exp(eta)


class Logit(Link):
    """The inverse is the cdf of a latent variable, as for the other links of a probability."""

    name = "logit"
    ratio: ClassVar[str | None] = "odds ratio"
    latent_variance: ClassVar[float] = np.pi**2 / 3

    def __call__(self, mean: Any) -> Any:
        return logit(mean)

    def inverse(self, eta: Any) -> Any:
        return expit(eta)

    def log_cdf(self, eta: Any) -> Any:
        return -softplus(-eta)

    def log_bernoulli(self, y: Any, eta: Any) -> Any:
        """Return the log probability of y, which is 0 or 1."""
        x = eta * (1 - 2 * y)
        return -np.maximum(np.log(1 + exp(x)), x)  # as `softplus` to 1e-16, and log1p is slower

    def jax_log_odds(self, eta: Any) -> Any:
        return eta


class Probit(Logit):
    name, ratio, latent_variance = "probit", None, 1.0

    def __call__(self, mean: Any) -> Any:
        return ndtri(mean)

    def inverse(self, eta: Any) -> Any:
        return ndtr(eta)

    def log_cdf(self, eta: Any) -> Any:
        return log_ndtr(eta)

    def log_bernoulli(self, y: Any, eta: Any) -> Any:
        return log_ndtr(eta * (2 * y - 1))

    def jax_log_odds(self, eta: Any) -> Any:
        from jax.scipy import special

        return special.log_ndtr(eta) - special.log_ndtr(-eta)


class ComplementaryLogLog(Logit):
    name, ratio, latent_variance = "cloglog", "hazard ratio", np.pi**2 / 6

    def __call__(self, mean: Any) -> Any:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: Any) -> Any:
        return -np.expm1(-exp(eta))

    def log_cdf(self, eta: Any) -> Any:
        # Below −40 the cdf is exp(eta) to the last digit.
        return np.log(self.inverse(np.maximum(eta, -40))) + np.minimum(eta + 40, 0)

    def log_bernoulli(self, y: Any, eta: Any) -> Any:
        return np.where(y > 0, self.log_cdf(eta), -exp(eta))

    def jax_log_odds(self, eta: Any) -> Any:
        import jax.numpy as jnp

        hazard = jnp.exp(jnp.clip(eta, -40, 40))
        return jnp.log(-jnp.expm1(-hazard)) + jnp.minimum(eta + 40, 0) + hazard
