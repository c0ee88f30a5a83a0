"""The model that MAP and NUTS run, with the coefficients written as centre + basis @ u.

Any basis gives the same posterior. A good one makes the quadratics diagonal, so O(p) a step.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayeslin.models import _laws
from bayeslin.models._laws import Law, static
from bayeslin.models._scales import ScaleLaws, sample_scales


class Squares(NamedTuple):
    """The sum of squared residuals ‖A·u − b‖², as AᵀA (a vector, if diagonal), Aᵀb and bᵀb."""

    gram: Any
    cross: Any
    constant: Any

    def at(self, u: Any) -> Any:
        bent = self.gram * u if self.gram.ndim == 1 else self.gram @ u
        return jnp.maximum(self.constant + jnp.sum(u * (bent - 2 * self.cross)), 0)


class Affine(NamedTuple):
    matrix: Any
    shift: Any

    def at(self, u: Any) -> Any:
        return self.matrix @ u + self.shift


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Joint:
    """The likelihood and the coefficients' priors, as functions of u."""

    scaled: Squares  # residuals with sd sigma: the factor's and the Ridge priors'
    count: Any  # how many residuals that stands for
    fixed: Squares  # residuals with sd 1: the Normal priors
    others: tuple[tuple[Law, Affine], ...]  # other priors, and the values that they describe
    rows: tuple[Affine, Any] | None  # Student-t residuals at weight 1, and their counts
    learnt: tuple[tuple[int, int], ...] = static()  # where each learnt block starts and stops


def joint_model(laws: ScaleLaws, joint: Joint) -> None:
    """The density of the scales and u, up to a constant."""
    scales = sample_scales(laws)
    u = numpyro.sample("u", dist.ImproperUniform(constraints.real, (), joint.fixed.cross.shape))
    numpyro.factor("normal_priors", -0.5 * joint.fixed.at(u))
    for k, ((start, stop), sd) in enumerate(zip(joint.learnt, scales.sds, strict=True)):
        numpyro.sample(f"learnt_{k}", dist.Normal(0.0, sd), obs=u[start:stop])
    for k, (law, values) in enumerate(joint.others):
        numpyro.factor(f"prior_{k}", law.distribution().log_prob(values.at(u)))
    numpyro.factor("y", _laws.normal_log_likelihood(joint.scaled.at(u), joint.count, scales.sigma))
    if joint.rows is not None:
        residuals, counts = joint.rows
        noise = dist.StudentT(scales.df, 0.0, scales.sigma)
        numpyro.factor("heavy_y", counts * noise.log_prob(residuals.at(u)))
