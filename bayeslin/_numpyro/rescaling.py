"""Sites that keep their natural units, while samplers move them on a standardised scale.

NumPyro maps a site to an unconstrained space by its support. Here the support carries an affine
map too, like ``offset`` and ``multiplier`` in Stan. It changes no density, so a poor one costs only
speed. It depends on no other site, since NumPyro's guides read each support once.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to, constraints, transforms

from bayeslin._hyperparameters import Parameter
from bayeslin._numpyro.distributions import STATIC, Density, pytree
from bayeslin._numpyro.primitives import Primitives
from bayeslin._priors import Foreign


class RescaledSupport(constraints.Constraint):
    def __init__(self, base: Any, affine: Any) -> None:
        self.base, self.affine = base, affine

    @property
    def event_dim(self) -> int:
        return self.base.event_dim

    def __call__(self, value: Any) -> Any:
        return self.base(value)

    def feasible_like(self, prototype: Any) -> Any:
        return self.base.feasible_like(prototype)

    def tree_flatten(self) -> Any:
        return (self.base, self.affine), (("base", "affine"), {})


@biject_to.register(RescaledSupport)
def _from_standardised(support: RescaledSupport) -> Any:
    return transforms.ComposeTransform([support.affine, biject_to(support.base)])


class Rescaled(dist.Distribution):
    """``prior``, with ``affine`` applied to its unconstrained values."""

    pytree_data_fields = ("prior", "affine")
    pytree_aux_fields = ("name",)

    def __init__(self, name: str, prior: Any, affine: Any) -> None:
        self.name, self.prior, self.affine = name, prior, affine
        super().__init__(prior.batch_shape, prior.event_shape, validate_args=False)

    @property
    def support(self) -> RescaledSupport:
        return RescaledSupport(self.prior.support, self.affine)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        return self.prior.log_prob(value)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        try:
            return self.prior.sample(key, sample_shape)
        except NotImplementedError:  # the type by which NumPyro knows an improper prior
            raise NotImplementedError(
                f"The prior of `{self.name}` is improper, so it has no draws. State a proper one, "
                "or pass posterior draws."
            ) from None


def unconstrained(value: Any, sd: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """Return a mean and sd on NumPyro's unconstrained scale, by the delta method."""
    if np.isinf(low).all() and np.isinf(high).all():
        return value, sd
    margin = np.minimum(sd, (high - low) / 4)
    value = np.clip(value, low + margin, high - margin)
    above, below = value - low, high - value
    if np.isfinite(low).all() and np.isfinite(high).all():
        location = np.log(above / below)
    else:
        location = np.log(np.minimum(above, below))
    return location, np.minimum(sd / above + sd / below, 1.0)


@pytree
@dataclass(frozen=True)
class Site:
    """A hyperparameter, or some coefficients, with an independent rescaling of each value."""

    name: str = field(metadata=STATIC)
    prior: Any  # a `Density`, or the value if it is known
    location: Any = 0.0
    multiplier: Any = 1.0

    @classmethod
    def of(cls, parameter: Parameter, value: float, spread: float) -> "Site":
        """``value`` is an estimate, and ``spread`` roughly the posterior sd of its logarithm."""
        prior = parameter.prior
        ends = prior.bounds if isinstance(prior, Foreign) else parameter.support.ends
        affine = unconstrained(value, spread * (abs(value) or 1.0), *ends)
        return cls(parameter.name, Density.of(prior), *map(float, affine))

    def sample(self, ppl: Primitives) -> Any:
        if not isinstance(self.prior, Density):
            return self.prior
        prior = self.prior.distribution()
        if shape := np.shape(self.location):
            prior = prior.expand(shape).to_event()
        affine = transforms.AffineTransform(self.location, self.multiplier)
        return ppl.sample(self.name, Rescaled(self.name, prior, affine))
