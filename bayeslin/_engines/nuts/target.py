"""The model's density on an unconstrained vector whose posterior is near Normal(0, I).

A position holds the scales, on a standardised log scale, and then any coefficients. Every map
here is a change of variables with its Jacobian, so a poor one costs speed and nothing else.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayeslin._engines.nuts.joint import Joint
from bayeslin._engines.nuts.marginal import Integrated
from bayeslin._engines.nuts.scales import Reader, ScaleLaws, Scales
from bayeslin._engines.nuts.varying import Decorrelated
from bayeslin._numpyro.distributions import pytree

# How fast a log sd falls below its knee. From 0.3 to 1 mix alike, and less takes fewer steps.
_BEND = 0.3


class Axes(NamedTuple):
    """The map from a position to the scales' unconstrained values.

    An sd too small for the data to notice has a long left tail in logs, where chains linger.
    Below a knee the map turns from a line into a parabola, which makes that tail Normal.
    """

    start: Any
    step: Any  # the change per unit of position, above the knee
    knee: Any  # a position for each, far below for a plain line; None if all are lines

    @property
    def size(self) -> int:
        return len(self.start)

    def unconstrained(self, position: Any) -> tuple[Any, Any]:
        """Return the values, and the log Jacobian up to a constant."""
        line = self.start + self.step * position
        if self.knee is None:
            return line, jnp.zeros(())
        root = jnp.sqrt((self.knee - position) ** 2 + 1)
        below = (self.knee - position + root) / 2
        return line - _BEND * below**2 / 2, jnp.log(self.step + _BEND * below**2 / root).sum()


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
class Wall:
    """Keeps the values of one prior within its bounds, and barely moves those well inside."""

    low: Any  # None where there is no bound
    high: Any
    softness: Any
    lift: Any  # (p, k): the change in u that moves each value by 1

    def bend(self, value: Any) -> tuple[Any, Any]:
        above = None if self.low is None else (value - self.low) / self.softness
        below: Any = None if self.high is None else (self.high - value) / self.softness
        slope = sum(jax.nn.log_sigmoid(gap) for gap in (above, below) if gap is not None)
        if above is None:
            return self.high - self.softness * jax.nn.softplus(below), slope
        inside = self.low + self.softness * jax.nn.softplus(above)
        if below is None:
            return inside, slope
        return inside - self.softness * jax.nn.softplus(-below), slope


@pytree
@dataclass(frozen=True)
class Target:
    """With no ``joint``, the coefficients are integrated out and a position is the scales alone."""

    laws: ScaleLaws
    axes: Axes
    guide: Diagonal | Integrated | Decorrelated  # the Normal over u given the scales, or near it
    joint: Joint | None
    walls: tuple[Wall | None, ...]  # one for each of ``joint.others``

    def scales(self, position: Any) -> tuple[Scales, Any, Any]:
        """Return the scales, their log prior density, and the log Jacobian."""
        reader = Reader(*self.axes.unconstrained(position[: self.axes.size]))
        return self.laws.scales(reader), reader.prior, reader.jacobian

    def coefficients(self, scales: Scales, z: Any) -> tuple[Any, Any]:
        """Map ``z``, near standard Normal whatever the scales, to u; add the log Jacobian."""
        u, jacobian = self.guide.coefficients(scales, z)
        for k, wall in enumerate(self.walls):
            if wall is not None and self.joint is not None:
                value = self.joint.others[k][1].at(u)
                bent, slope = wall.bend(value)
                u, jacobian = u + wall.lift @ (bent - value), jacobian + slope.sum()
        return u, jacobian

    def log_density(self, position: Any, with_jacobian: bool = True) -> Any:
        """Without the Jacobian, this is the model's density in its own parameters."""
        scales, prior, jacobian = self.scales(position)
        if self.joint is None:
            assert not isinstance(self.guide, Diagonal)
            value = self.guide.log_likelihood(scales)
        else:
            u, stretch = self.coefficients(scales, position[self.axes.size :])
            value, jacobian = self.joint.log_density(scales, u), jacobian + stretch
        return prior + value + (jacobian if with_jacobian else 0)

    def parameters(self, position: Any, noise: Any) -> tuple[Any, Any]:
        """Return u, and the hyper parameters followed by the unconstrained values.

        ``noise`` draws u where it was integrated out.
        """
        scales, (free, z) = self.scales(position)[0], jnp.split(position, [self.axes.size])
        u = self.coefficients(scales, noise if self.joint is None else z)[0]
        return u, jnp.append(scales.hyper, self.axes.unconstrained(free)[0])
