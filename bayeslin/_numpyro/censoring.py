"""Left and right censoring. NumPyro's own wrappers clip the cdf, which loses the far tails."""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy import special

_TINY_HAZARD = -30.0  # a log cumulative hazard below this is the log cdf, to 13 digits


class Censored(dist.Distribution):
    """``side`` is −1 or 1 where the value is a limit on that side. Draws are uncensored."""

    pytree_data_fields = ("base", "side")

    def __init__(self, base: Any, side: Any) -> None:
        self.base, self.side = base, side
        super().__init__(base.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.base.support

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        tail = _LOG_TAILS.get(type(self.base), _from_cdf)(self.base, value, self.side > 0)
        return jnp.where(self.side == 0, self.base.log_prob(value), tail)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.base.sample(key, sample_shape)


def _normal(base: Any, y: Any, upper: Any) -> Any:
    return special.log_ndtr(jnp.where(upper, -1, 1) * (y - base.loc) / base.scale)


def _weibull(base: Any, y: Any, upper: Any) -> Any:
    z = base.concentration * jnp.log(y / base.scale)
    lower = jnp.log(-jnp.expm1(-jnp.exp(jnp.maximum(z, _TINY_HAZARD))))
    return jnp.where(upper, -jnp.exp(z), lower + jnp.minimum(z - _TINY_HAZARD, 0))


def _gamma(base: Any, y: Any, upper: Any) -> Any:
    shape, x = base.concentration, base.rate * y
    return _log(jnp.where(upper, special.gammaincc(shape, x), special.gammainc(shape, x)))


def _from_cdf(base: Any, y: Any, upper: Any) -> Any:
    return _log(jnp.where(upper, 1 - base.cdf(y), base.cdf(y)))


def _log(probability: Any) -> Any:
    """An underflow must not give a NaN gradient, even in a row that is not censored."""
    return jnp.log(jnp.maximum(probability, jnp.finfo(probability.dtype).tiny))


_LOG_TAILS = {
    dist.Normal: _normal,
    dist.LogNormal: lambda base, y, upper: _normal(base, jnp.log(y), upper),
    dist.Weibull: _weibull,
    dist.Gamma: _gamma,
}
