"""The part of the model above the coefficients: sigma, the learnt sds and the noise's df.

MAP and NUTS use NumPyro's distributions, but never its `sample` or its handlers. Those share one
stack with every model in the process, so the user's would be compiled into ours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from bayeslin.models._laws import Law


class HorseshoeLaw(NamedTuple):
    """The regularised horseshoe of Piironen and Vehtari (2017), on standardised columns."""

    ratio: Any  # the global scale's prior median, over sigma
    slab: Any  # the scale of the Student-t (4 df) that holds the largest effects
    spread: Any  # each column's sd

    def scales(self, take: Callable[[Any], Any], sigma: Any) -> tuple[Any, Any]:
        """Return the global scale, and each coefficient's sd."""
        shared = self.ratio * sigma * take(dist.HalfCauchy(1.0))
        local = take(dist.HalfCauchy(jnp.ones_like(self.spread)))
        slab_variance = self.slab**2 * take(dist.InverseGamma(2.0, 2.0))
        return shared, jax.lax.rsqrt((shared * local) ** -2 + 1 / slab_variance) / self.spread


class Scales(NamedTuple):
    sigma: Any
    sds: tuple[Any, ...]  # for each learnt block: one sd, or one per coefficient
    df: Any
    hyper: Any  # as a posterior stores them


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ScaleLaws:
    """A `Law` is learnt; a number is known. ``df`` is None under Gaussian noise."""

    sigma: Any
    learnt: tuple[Law | HorseshoeLaw, ...]
    df: Any

    def scales(self, take: Callable[[Any], Any]) -> Scales:
        """``take`` gives a value for each distribution: sigma's, then each block's, then df's."""

        def value(law: Any) -> Any:
            return take(law.distribution()) if isinstance(law, Law) else law

        sigma = value(self.sigma)
        blocks = [
            law.scales(take, sigma) if isinstance(law, HorseshoeLaw) else (value(law),) * 2
            for law in self.learnt
        ]
        df = value(self.df)
        hyper = [sigma, *(shared for shared, _ in blocks), *([df] * (df is not None))]
        return Scales(sigma, tuple(sd for _, sd in blocks), df, jnp.stack(hyper))
