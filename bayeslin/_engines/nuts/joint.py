"""The model that MAP and NUTS run, with the coefficients written as centre + basis @ u.

Any basis gives the same posterior. A good one makes the quadratics diagonal, so O(p) a step.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from bayeslin._engines.nuts.scales import Scales
from bayeslin.models import _laws
from bayeslin.models._laws import Law, log_prob, static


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

    def log_density(self, scales: Scales, u: Any) -> Any:
        """The density of u and the data given the scales, up to a constant."""
        total = _laws.normal_log_likelihood(self.scaled.at(u), self.count, scales.sigma)
        total -= 0.5 * self.fixed.at(u)
        for (start, stop), sd in zip(self.learnt, scales.sds, strict=True):
            total += log_prob(dist.Normal(0.0, sd), u[start:stop]).sum()
        for law, values in self.others:
            total += log_prob(law.distribution(), values.at(u)).sum()
        if self.rows is not None:
            residuals, counts = self.rows
            noise = dist.StudentT(scales.df, 0.0, scales.sigma)
            total += (counts * log_prob(noise, residuals.at(u))).sum()
        return total
