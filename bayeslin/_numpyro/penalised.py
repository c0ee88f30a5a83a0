"""Coefficients with estimated prior sds: smooths, shrunk fixed effects and the horseshoe.

They are partially non-centred. A site ``z`` is the coefficients over their conditional posterior
sds, as the data's Fisher information gives those. That is the non-centred form where the data say
little and the centred form where they say much, so neither end has a funnel.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import transforms

from bayeslin._numpyro.distributions import STATIC, Rotated, pytree
from bayeslin._numpyro.primitives import Primitives
from bayeslin._numpyro.rescaling import Rescaled, Site


def prior_sd_of_z(sd: Any, root_information: Any) -> Any:
    """Return the ratio of a coefficient's prior sd to its conditional posterior sd."""
    return jnp.sqrt(1 + (sd * root_information) ** 2)


@pytree
@dataclass(frozen=True)
class SmoothScales:
    """One sd, or one for each direction of a tensor product smooth."""

    sds: tuple[Site, ...]
    penalties: Any = None  # (directions, columns): a precision is the sum of penalty / sd²

    def sample(self, ppl: Primitives, sigma: Any) -> tuple[list[Any], Any]:
        """Return the hyperparameters, and the coefficients' prior sds."""
        sds = [site.sample(ppl) for site in self.sds]
        if self.penalties is None:
            return sds, sds[0]
        # In units of the first sd, whose own square may be out of float32's range.
        pairs = zip(self.penalties, sds, strict=True)
        return sds, sds[0] * jax.lax.rsqrt(sum(each * (sds[0] / sd) ** 2 for each, sd in pairs))


@pytree
@dataclass(frozen=True)
class HorseshoeScales:
    """The regularised horseshoe of Piironen and Vehtari (2017), on standardised columns."""

    name: str = field(metadata=STATIC)
    ratio: Any  # the global scale's prior median, over sigma
    slab: Any  # the scale of the Student-t (4 df) that bounds the largest effects
    spread: Any  # each column's sd
    location: Any  # of the log of the global scale

    def sample(self, ppl: Primitives, sigma: Any) -> tuple[list[Any], Any]:
        name, affine = f"global_scale({self.name})", transforms.AffineTransform(self.location, 1.0)
        shared = ppl.sample(name, Rescaled(name, dist.HalfCauchy(self.ratio * sigma), affine))
        prior = dist.HalfCauchy(1.0).expand(self.spread.shape).to_event()
        local = ppl.sample(f"local_scales({self.name})", prior)
        slab = ppl.sample(f"slab({self.name})", dist.InverseGamma(2.0, 2.0))
        sds = self.slab * jax.lax.rsqrt((self.slab / (shared * local)) ** 2 + 1 / slab)
        return [shared], sds / self.spread


@pytree
@dataclass(frozen=True)
class Penalised:
    name: str = field(metadata=STATIC)
    scales: SmoothScales | HorseshoeScales
    loc: Any  # (k,): the prior mean
    rotation: Any  # (k, k) to the axes of the information, if the prior is spherical; or None
    root_information: Any  # (k,)
    location: Any  # (k,): roughly z's posterior mean

    def sample(self, ppl: Primitives, sigma: Any = None) -> tuple[list[Any], Any, Any]:
        """Return the hyperparameters, the coefficients and z."""
        hyper, sds = self.scales.sample(ppl, sigma)
        name, width = f"z({self.name})", prior_sd_of_z(sds, self.root_information)
        prior = dist.Normal(0.0, width).to_event()
        prior = prior if self.rotation is None else Rotated(prior, self.rotation)
        z = ppl.sample(name, Rescaled(name, prior, transforms.AffineTransform(self.location, 1.0)))
        if self.rotation is None:
            return hyper, self.loc + sds / width * z, z
        # Rotating both ways makes z mean the same whichever eigenvectors LAPACK chose.
        return hyper, self.loc + self.rotation @ (sds / width * (z @ self.rotation)), z
