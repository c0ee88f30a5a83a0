"""The part of the model above the coefficients: sigma, the learnt sds and the noise's df."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayeslin.models._laws import Law


class HorseshoeLaw(NamedTuple):
    """The regularised horseshoe of Piironen and Vehtari (2017), on standardised columns."""

    ratio: Any  # the global scale's prior median, over sigma
    slab: Any  # the scale of the Student-t (4 df) that holds the largest effects
    spread: Any  # each column's sd


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ScaleLaws:
    """A `Law` is learnt; a number is known. ``df`` is None under Gaussian noise."""

    sigma: Any
    learnt: tuple[Law | HorseshoeLaw, ...]
    df: Any


class Scales(NamedTuple):
    sigma: Any
    sds: tuple[Any, ...]  # for each learnt block: one sd, or one per coefficient
    df: Any
    hyper: Any  # as a posterior stores them


def sample_scales(laws: ScaleLaws) -> Scales:
    """Sample sigma, then each block's scales, then df."""
    sigma = _sample_or_known("sigma", laws.sigma)
    sds, reported = [], []
    for k, law in enumerate(laws.learnt):
        if isinstance(law, HorseshoeLaw):
            shared, sd = _horseshoe(k, law, sigma)
        else:
            shared = sd = numpyro.sample(f"sd_{k}", law.distribution())
        sds.append(sd)
        reported.append(shared)
    df = _sample_or_known("df", laws.df)
    return Scales(sigma, tuple(sds), df, jnp.stack([sigma, *reported, *([df] * (df is not None))]))


def _sample_or_known(name: str, law: Any) -> Any:
    return numpyro.sample(name, law.distribution()) if isinstance(law, Law) else law


def _horseshoe(k: int, law: HorseshoeLaw, sigma: Any) -> tuple[Any, Any]:
    shared = law.ratio * sigma * numpyro.sample(f"global_{k}", dist.HalfCauchy(1.0))
    local = numpyro.sample(f"local_{k}", dist.HalfCauchy(jnp.ones_like(law.spread)))
    slab_variance = law.slab**2 * numpyro.sample(f"slab_{k}", dist.InverseGamma(2.0, 2.0))
    return shared, jax.lax.rsqrt((shared * local) ** -2 + 1 / slab_variance) / law.spread
