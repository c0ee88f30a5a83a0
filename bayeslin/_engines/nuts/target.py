"""The log density on an unconstrained vector whose posterior is near Normal(0, I).

A position holds the hyperparameters, standardised, and then any coefficients. Every map
here is a change of variables with its Jacobian, so a poor one costs speed and nothing else.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayeslin._engines.nuts.joint import Joint
from bayeslin._engines.nuts.marginal import Marginal
from bayeslin._engines.nuts.prewhitening import Prewhitened
from bayeslin._engines.nuts.scales import Hyperpriors, Reader, Scales
from bayeslin._numpyro.distributions import pytree

# Of the parabola below a knot. Values from 0.3 to 1 mix alike, and smaller ones take fewer steps.
_CURVATURE = 0.3


class Axes(NamedTuple):
    """The map from a position to the hyperparameters' unconstrained values.

    An sd too small for the data to detect has a long left tail in logs, where chains linger.
    Below a knot the map rotates from a line into a parabola, which makes that tail Normal.
    """

    start: Any
    step: Any  # the change per unit of position, above the knot
    knot: Any  # a position for each, far below for a straight line; None if all are lines

    @property
    def size(self) -> int:
        return len(self.start)

    def unconstrained(self, position: Any) -> tuple[Any, Any]:
        """Return the values, and the log Jacobian up to a constant."""
        line = self.start + self.step * position
        if self.knot is None:
            return line, jnp.zeros(())
        root = jnp.sqrt((self.knot - position) ** 2 + 1)
        below = (self.knot - position + root) / 2
        return line - _CURVATURE * below**2 / 2, jnp.log(
            self.step + _CURVATURE * below**2 / root
        ).sum()


class Diagonal(NamedTuple):
    """A Normal over u, given sigma, with independent entries."""

    data: Any  # precision at sigma = 1
    target: Any  # precision times mean, at sigma = 1
    prior: Any
    pull: Any

    def coefficients(self, scales: Scales, z: Any) -> tuple[Any, Any]:
        sigma = scales.sigma
        variance = 1 / (self.data / sigma**2 + self.prior)
        mean = (self.target / sigma**2 + self.pull) * variance
        return mean + jnp.sqrt(variance) * z, 0.5 * jnp.log(variance).sum()


@pytree
@dataclass(frozen=True)
class Bounds:
    """A softplus map into one prior's bounds, which barely moves values that are well inside."""

    low: Any  # None where there is no bound
    high: Any
    softness: Any
    directions: Any  # (p, k): the change in u that moves each value by 1

    def constrain(self, value: Any) -> tuple[Any, Any]:
        above = None if self.low is None else (value - self.low) / self.softness
        below: Any = None if self.high is None else (self.high - value) / self.softness
        log_derivative = sum(
            jax.nn.log_sigmoid(distance) for distance in (above, below) if distance is not None
        )
        if above is None:
            return self.high - self.softness * jax.nn.softplus(below), log_derivative
        inside = self.low + self.softness * jax.nn.softplus(above)
        if below is None:
            return inside, log_derivative
        return inside - self.softness * jax.nn.softplus(-below), log_derivative


@pytree
@dataclass(frozen=True)
class Target:
    """With no ``joint``, the coefficients are integrated out and only hyperparameters remain."""

    hyperpriors: Hyperpriors
    axes: Axes
    conditional: Diagonal | Marginal | Prewhitened  # the Normal for u, or near it
    joint: Joint | None
    bounds: tuple[Bounds | None, ...]  # one for each of ``joint.others``

    def scales(self, position: Any) -> tuple[Scales, Any, Any]:
        """Return the hyperparameters, their log prior density, and the log Jacobian."""
        reader = Reader(*self.axes.unconstrained(position[: self.axes.size]))
        return self.hyperpriors.scales(reader), reader.prior, reader.jacobian

    def coefficients(self, scales: Scales, z: Any) -> tuple[Any, Any]:
        """Map ``z``, near standard Normal at any hyperparameters, to u; add the log Jacobian."""
        u, jacobian = self.conditional.coefficients(scales, z)
        for k, bound in enumerate(self.bounds):
            if bound is not None and self.joint is not None:
                value = self.joint.others[k][1].at(u)
                mapped, log_derivative = bound.constrain(value)
                u, jacobian = (
                    u + bound.directions @ (mapped - value),
                    jacobian + log_derivative.sum(),
                )
        return u, jacobian

    def log_density(self, position: Any, with_jacobian: bool = True) -> Any:
        """Without the Jacobian, this is the model's density in its own parameters."""
        scales, prior, jacobian = self.scales(position)
        if self.joint is None:
            assert not isinstance(self.conditional, Diagonal)
            value = self.conditional.log_likelihood(scales)
        else:
            u, log_jacobian = self.coefficients(scales, position[self.axes.size :])
            value, jacobian = self.joint.log_density(scales, u), jacobian + log_jacobian
        return prior + value + (jacobian if with_jacobian else 0)

    def parameters(self, position: Any, noise: Any) -> tuple[Any, Any]:
        """Return u, and the hyperparameters followed by the unconstrained values.

        ``noise`` draws u where it was integrated out.
        """
        scales, (free, z) = self.scales(position)[0], jnp.split(position, [self.axes.size])
        u = self.coefficients(scales, noise if self.joint is None else z)[0]
        return u, jnp.append(scales.hyper, self.axes.unconstrained(free)[0])
