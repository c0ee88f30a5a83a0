"""An ordinal model's thresholds: the gaps between them, with their mean in the intercept."""

from math import lgamma
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import constraints


class NormalSpacings(dist.Distribution):
    """The gaps between ``count`` sorted Normal values, which are independent of their mean."""

    support = constraints.independent(constraints.positive, 1)
    pytree_data_fields = ("scale",)

    def __init__(self, scale: Any, count: int) -> None:
        self.scale = scale
        super().__init__((), (count - 1,), validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        count = self.event_shape[0] + 1
        joint = dist.Normal(0.0, self.scale).log_prob(centred_thresholds(value)).sum(axis=-1)
        mean = dist.Normal(0.0, self.scale / count**0.5).log_prob(0.0)
        return lgamma(count + 1) + joint - mean

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        values = jax.random.normal(key, (*sample_shape, self.event_shape[0] + 1))
        return self.scale * jnp.diff(jnp.sort(values))


def centred_thresholds(gaps: Any) -> Any:
    steps = jnp.cumulative_sum(gaps, axis=-1, include_initial=True)
    return steps - steps.mean(axis=-1, keepdims=True)
