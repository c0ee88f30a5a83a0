"""The exact posterior when one or two scales are integrated on a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin._posterior.base import Interval, Posterior
from bayeslin._posterior.conditionals import Arrow, Nodes, Pencil
from bayeslin._posterior.grid import Grid
from bayeslin._posterior.marginals import Mixed

_QUANTILE_TOLERANCE = 1e-10
_NEGLIGIBLE = 1e-13
_DRAWS_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class Mixture(Posterior):
    """A Normal for the coefficients at each node of a grid of scales."""

    family: Pencil | Arrow
    grid: Grid
    log_evidence: float

    @cached_property
    def support(self) -> tuple[np.ndarray, np.ndarray, Nodes]:
        """The weights, scales and Normals of the nodes that can change a mean or a variance."""
        weights, sds = self.grid.weights, self.grid.sds
        growth = np.maximum(sds / sds[weights.argmax()], 1).max(axis=1)
        kept = weights * growth**2 > _NEGLIGIBLE
        return weights[kept] / weights[kept].sum(), sds[kept], self.family.at(sds[kept])

    @property
    def nodes(self) -> int:
        return len(self.support[0])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        weights, _, nodes = self.support
        covariance = nodes.covariance(weights)
        covariance[np.diag_indices_from(covariance)] *= 1 + 1e-14  # rounding must not stop Cholesky
        basis = self.family.basis
        mean = self.family.centre + basis @ (weights @ nodes.means)
        return mean, basis @ np.linalg.cholesky(covariance)

    def marginal(self, rows: np.ndarray, extra: np.ndarray | None = None) -> Mixed:
        weights, sds, nodes = self.support
        rotated = rows @ self.family.basis
        variances = nodes.variance_of(rotated)
        if extra is not None:
            variances += extra @ sds.T**2
        means = (rows @ self.family.centre)[:, None] + rotated @ nodes.means.T
        return Mixed(weights, means, variances, _QUANTILE_TOLERANCE)

    def hyper_interval(self, prob: float) -> Interval:
        return self.grid.interval(prob)

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        sds = self.grid.sample(rng, size)
        parts = np.array_split(sds, 1 + size // _DRAWS_AT_ONCE)
        u = np.vstack([self.family.at(part).draw(rng) for part in parts])
        return self.family.centre + u @ self.family.basis.T, sds
