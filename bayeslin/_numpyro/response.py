"""The observation step: the likelihood's parameters, and the response's distribution."""

from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from bayeslin._likelihoods import Likelihood, Values
from bayeslin._model.noise import Structured
from bayeslin._numpyro.censoring import Censored
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import STATIC, pytree
from bayeslin._numpyro.estimate import Estimate
from bayeslin._numpyro.noise_formula import NoiseFormula
from bayeslin._numpyro.primitives import Primitives
from bayeslin._numpyro.rescaling import Rescaled, Site
from bayeslin._numpyro.thresholds import NormalSpacings, centred_thresholds


@dataclass(frozen=True)
class Family:
    """A likelihood, compared by its type and link so that compiled code is reused."""

    likelihood: Likelihood = field(compare=False)
    types: tuple[type, type]


@pytree
@dataclass(frozen=True)
class Response:
    """Rows that are independent given the linear predictor and some scalar parameters."""

    family: Family = field(metadata=STATIC)
    sites: tuple[Site, ...]

    def sample_parameters(self, ppl: Primitives) -> tuple[list[Any], Values]:
        """Return the values in the order of the likelihood's parameters, and by name."""
        values = {site.name: site.sample(ppl) for site in self.sites}
        return list(values.values()), values

    def noise_sd(self, values: Values) -> Any:
        """Return the sigma that Ridge and horseshoe priors scale with."""
        return values["sigma"] if self.family.likelihood.additive else 1.0

    def distribution(self, eta: Any, values: Values, data: ModelData) -> Any:
        if (likelihood := self.family.likelihood).additive:
            values = {**values} | {"sigma": values["sigma"] * data.relative_sd}
        found = likelihood.distribution(eta, {**values, **data.auxiliary})
        return (
            Censored(found, data.auxiliary["censored"]) if "censored" in data.auxiliary else found
        )


@pytree
@dataclass(frozen=True)
class Thresholds(Response):
    """Ordered categories. The thresholds have mean 0, and the intercept stands for their level."""

    scale: Any  # of each threshold's Normal prior; None if it is flat
    location: Any  # of the gaps' logarithms
    multiplier: Any

    def sample_parameters(self, ppl: Primitives) -> tuple[list[Any], Values]:
        name, gaps = "threshold_gaps", jnp.zeros(0)
        if size := len(self.location):
            prior = dist.ImproperUniform(constraints.positive, (), (size,))
            prior = prior if self.scale is None else NormalSpacings(self.scale, size + 1)
            affine = transforms.AffineTransform(self.location, self.multiplier)
            gaps = jnp.asarray(ppl.sample(name, Rescaled(name, prior, affine)))
        return [0.0, *gaps], {"thresholds": centred_thresholds(gaps)}


def response_of(likelihood: Likelihood, estimate: Estimate) -> Response | NoiseFormula:
    if isinstance(likelihood, Structured):
        return NoiseFormula.of(likelihood, estimate)
    family = Family(likelihood, (type(likelihood), type(likelihood.link)))
    if not likelihood.absorbs_intercept:
        return Response(family, tuple(map(estimate.site, likelihood.parameters)))
    others = likelihood.parameters[1:]
    gaps, spreads = np.reshape([estimate.hyper[each.name] for each in others], (-1, 2)).T
    return Thresholds(family, (), getattr(likelihood.prior, "scale", None), np.log(gaps), spreads)  # type: ignore[attr-defined]
