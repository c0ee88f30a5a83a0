"""The joint log density for MAP and NUTS, with the coefficients written as centre + basis @ u.

Any basis gives the same posterior. A good one makes the quadratics diagonal, so O(p) a step.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._engines.nuts.elimination import log_determinant_of, standardised
from bayeslin._engines.nuts.marginal import Span
from bayeslin._engines.nuts.scales import Scales
from bayeslin._numpyro import distributions
from bayeslin._numpyro.distributions import STATIC, Density, log_prob, pytree

# XLA's scatter beats a dense product only on a large matrix, in columns that are mostly zeros.
_SMALL, _SPARSE = 20_000, 0.1


class MostlySparse(NamedTuple):
    """A matrix whose nearly empty columns, such as random effects', are kept in COO form."""

    full: Any  # the positions of the dense columns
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
        mapped = self.diagonal * u if self.upper is None else self.diagonal * u + self.upper @ u
        return jnp.maximum(self.constant + jnp.sum(u * (mapped - 2 * self.cross)), 0)


class Affine(NamedTuple):
    matrix: Any
    shift: Any

    def at(self, u: Any) -> Any:
        return self.matrix @ u + self.shift


@pytree
@dataclass(frozen=True)
class Joint:
    """The likelihood and the coefficients' priors, as functions of u."""

    scaled: Squares  # residuals with sd sigma: the data's and the Ridge priors'
    count: Any  # how many residuals that stands for
    fixed: Squares  # residuals with sd 1: the Normal priors
    others: tuple[tuple[Density, Affine], ...]  # other priors, and the values that they describe
    rows: tuple[Affine, Any] | None  # for Student-t noise: residuals at weight 1, and their counts
    estimated: tuple[Span, ...] = field(metadata=STATIC)

    def log_density(self, scales: Scales, u: Any) -> Any:
        """The density of u and the data given the hyperparameters, up to a constant."""
        total = distributions.normal_log_likelihood(self.scaled.at(u), self.count, scales.sigma)
        total -= 0.5 * self.fixed.at(u)
        for span in self.estimated:
            root = scales.roots[span.block]
            total += log_prob(dist.Normal(), standardised(root, span.of(u))).sum()
            total -= log_determinant_of(root, span.levels)
        for hyperprior, values in self.others:
            total += log_prob(hyperprior.distribution(), values.at(u)).sum()
        if self.rows is not None:
            residuals, counts = self.rows
            total += (counts * log_prob(scales.noise, residuals.at(u))).sum()
        return total
