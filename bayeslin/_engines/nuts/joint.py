"""The model that MAP and NUTS run, with the coefficients written as centre + basis @ u.

Any basis gives the same posterior. A good one makes the quadratics diagonal, so O(p) a step.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._engines.nuts.levels import log_volume, standardised
from bayeslin._engines.nuts.marginal import Span
from bayeslin._engines.nuts.scales import Scales
from bayeslin._numpyro import distributions
from bayeslin._numpyro.distributions import Density, log_prob, pytree, static

_SMALL, _SPARSE = 20_000, 0.1


class MostlySparse(NamedTuple):
    """A matrix whose nearly empty columns, such as levels', are kept as a list of entries."""

    full: Any  # which the other columns are
    dense: Any
    rows: Any
    columns: Any
    values: Any

    @classmethod
    def of(cls, matrix: np.ndarray) -> Any:
        """Return the matrix itself unless that would be much slower."""
        sparse = np.count_nonzero(matrix, axis=0) < _SPARSE * len(matrix)
        if matrix.size < _SMALL or sparse.mean() < 0.5:
            return matrix
        rows, columns = np.nonzero((matrix != 0) & sparse)
        return cls(
            np.flatnonzero(~sparse), matrix[:, ~sparse], rows, columns, matrix[rows, columns]
        )

    def __matmul__(self, u: Any) -> Any:
        return (self.dense @ u[self.full]).at[self.rows].add(self.values * u[self.columns])


class Squares(NamedTuple):
    """The sum of squared residuals ‖A·u − b‖², as AᵀA, Aᵀb and bᵀb."""

    diagonal: Any
    upper: Any  # twice the part above the diagonal, or None if there is none
    cross: Any
    constant: Any

    def at(self, u: Any) -> Any:
        bent = self.diagonal * u if self.upper is None else self.diagonal * u + self.upper @ u
        return jnp.maximum(self.constant + jnp.sum(u * (bent - 2 * self.cross)), 0)


class Affine(NamedTuple):
    matrix: Any
    shift: Any

    def at(self, u: Any) -> Any:
        return self.matrix @ u + self.shift


@pytree
@dataclass(frozen=True)
class Joint:
    """The likelihood and the coefficients' priors, as functions of u."""

    scaled: Squares  # residuals with sd sigma: the factor's and the Ridge priors'
    count: Any  # how many residuals that stands for
    fixed: Squares  # residuals with sd 1: the Normal priors
    others: tuple[tuple[Density, Affine], ...]  # other priors, and the values that they describe
    rows: tuple[Affine, Any] | None  # for other noise: residuals at weight 1, and their counts
    estimated: tuple[Span, ...] = static()

    def log_density(self, scales: Scales, u: Any) -> Any:
        """The density of u and the data given the scales, up to a constant."""
        total = distributions.normal_log_likelihood(self.scaled.at(u), self.count, scales.sigma)
        total -= 0.5 * self.fixed.at(u)
        for span in self.estimated:
            root = scales.roots[span.block]
            total += log_prob(dist.Normal(), standardised(root, span.of(u))).sum()
            total -= log_volume(root, span.levels)
        for law, values in self.others:
            total += log_prob(law.distribution(), values.at(u)).sum()
        if self.rows is not None:
            residuals, counts = self.rows
            total += (counts * log_prob(scales.noise, residuals.at(u))).sum()
        return total
