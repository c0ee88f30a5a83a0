"""The hyperparameters and their priors, as a function of unconstrained values.

This uses NumPyro's distributions, but never its `sample` or its handlers. Those share one stack
with every model in the process, so the user's would be compiled into ours.
"""

from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to
from scipy.special import logit

from bayeslin._hyperparameters import Parameter
from bayeslin._numpyro.distributions import STATIC, Density, log_prob, pytree
from bayeslin._priors import Foreign

NO_KNOT = -1e4  # so far down that no chain reaches it


class Guess(NamedTuple):
    """Roughly where one unconstrained value lies. A poor guess costs only speed."""

    start: float
    step: float
    knot: float = NO_KNOT  # as in `Axes`
    held: float | None = None  # its fixed value, if the search for modes leaves it out
    probed: bool = True  # whether that search also starts far out along it

    @classmethod
    def of(
        cls, parameter: Parameter, typical: float, step: float, detectable: float | None = None
    ) -> "Guess":
        """For a positive parameter. The data cannot tell values below ``detectable`` from 0."""
        low, high = _ends(parameter)

        def free(value: float) -> float:
            if np.isinf(high):
                return float(np.log(max(value - low, 0.01 * low)))
            return float(logit(np.clip((value - low) / (high - low), 0.01 if low else 1e-9, 0.99)))

        knot = NO_KNOT if detectable is None else (free(detectable) - free(typical)) / step
        # A higher knot would start the chains far down the parabola.
        return cls(free(typical), step, min(knot, 1.0))


def _ends(parameter: Parameter) -> tuple[Any, Any]:
    """Return the ends of the range that its prior allows."""
    prior = parameter.prior
    return prior.bounds if isinstance(prior, Foreign) else parameter.support.ends


def is_bounded(parameter: Parameter) -> bool:
    """Whether its prior rules out some of the values that it could have."""
    return _ends(parameter) != parameter.support.ends


def density_of(parameter: Parameter) -> Any:
    return parameter.prior if parameter.known else Density.of(parameter.prior)


class Reader:
    """Hands out unconstrained values in turn, and sums their log prior and log Jacobian."""

    def __init__(self, free: Any, jacobian: Any) -> None:
        self.free, self.jacobian = free, jacobian
        self.prior: Any = 0.0

    def within(self, support: Any, shape: tuple[int, ...] = ()) -> Any:
        """Return the next value, and leave its prior to the caller."""
        transform = biject_to(support)
        size = prod(shape := transform.inverse_shape(shape))
        own, self.free = self.free[:size].reshape(shape), self.free[size:]
        value = transform(own)
        self.jacobian += jnp.sum(transform.log_abs_det_jacobian(own, value))
        return value

    def add_prior(self, distribution: Any, value: Any) -> Any:
        self.prior += log_prob(distribution, value).sum()
        return value

    def take(self, distribution: Any) -> Any:
        return self.add_prior(distribution, self.within(distribution.support, distribution.shape()))

    def value(self, hyperprior: Any) -> Any:
        """Return the next value under a `Density`, or a known number as it is."""
        return (
            self.take(hyperprior.distribution()) if isinstance(hyperprior, Density) else hyperprior
        )


class Scales(NamedTuple):
    sigma: Any
    noise: Any  # whatever else the rows' density needs
    roots: tuple[Any, ...]  # a Cholesky factor for each variance component
    hyper: Any  # as a posterior stores them


@pytree
@dataclass(frozen=True)
class Hyperpriors:
    noise: Any
    estimated: tuple[Any, ...]
    order: tuple[int, ...] = field(metadata=STATIC)  # from the order of reading to `Hypers`' order

    def scales(self, reader: Reader) -> Scales:
        values, noise = self.noise.read(reader)
        sigma, roots = values[0], list[Any]()
        for hyperprior in self.estimated:
            own, root = hyperprior.read(reader, sigma)
            values, roots = [*values, *own], [*roots, root]
        return Scales(sigma, noise, tuple(roots), jnp.stack([values[k] for k in self.order]))
