"""Our priors as NumPyro distributions."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from bayeslin._priors import Foreign, Prior

pytree = jax.tree_util.register_dataclass


def static() -> Any:
    """Mark a field of a pytree as part of its shape, so that changing it recompiles."""
    return field(metadata={"static": True})


class _Jeffreys(dist.ImproperUniform):
    def __init__(self) -> None:
        super().__init__(constraints.positive, (), ())

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        return -jnp.log(value)


_FAMILIES = {
    "Normal": dist.Normal,
    "MultivariateNormal": dist.MultivariateNormal,
    "Laplace": dist.Laplace,
    "StudentT": dist.StudentT,
    "Flat": lambda: dist.ImproperUniform(constraints.positive, (), ()),
    "Jeffreys": _Jeffreys,
    "HalfNormal": dist.HalfNormal,
    "HalfCauchy": dist.HalfCauchy,
    "HalfStudentT": lambda df, scale: dist.FoldedDistribution(dist.StudentT(df, 0.0, scale)),
    "Exponential": dist.Exponential,
    "InverseGammaOnVariance": lambda concentration, rate: dist.TransformedDistribution(
        dist.InverseGamma(concentration, rate), transforms.PowerTransform(0.5)
    ),
    "_AboveTwo": lambda: dist.TransformedDistribution(
        dist.Gamma(2.0, 0.1), transforms.AffineTransform(2.0, 1.0, domain=constraints.positive)
    ),
    "Foreign": lambda distribution: distribution,
}


@pytree
@dataclass(frozen=True)
class Density:
    """A prior whose parameters are arguments of compiled code, not constants in it."""

    family: str = static()
    parameters: tuple[Any, ...] = ()

    @classmethod
    def of(cls, prior: Prior) -> "Density":
        """``Flat`` becomes the flat prior on an sd."""
        if isinstance(prior, Foreign):
            return cls("Foreign", (prior.distribution,))
        return cls(type(prior).__name__, tuple(prior._parameters().values()))

    def distribution(self) -> Any:
        return _FAMILIES[self.family](*self.parameters)


def log_prob(distribution: Any, value: Any) -> Any:
    """Return the log density, whatever NumPyro's process-wide validation is set to."""
    # A copy made as a pytree, parts and all, no longer looks at that setting.
    return jax.tree.map(lambda leaf: leaf, distribution).log_prob(value)


def normal_log_likelihood(squares: Any, count: Any, sigma: Any) -> Any:
    """The log density of ``count`` Normal(0, sigma) residuals whose squares sum to ``squares``."""
    return -0.5 * (squares / sigma**2 + count * jnp.log(2 * jnp.pi * sigma**2))
