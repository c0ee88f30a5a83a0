"""The exact posterior as a mixture of Normals over a quadrature grid of one or two sds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayeslin._numerics.triangular import covariance_root
from bayeslin._posterior.base import AtNodes, Interval, Posterior
from bayeslin._posterior.grid import Grid, grid_points
from bayeslin._posterior.marginals import Mixed
from bayeslin._solve.few_scales import Arrow, Nodes, Pencil

_QUANTILE_TOLERANCE = 1e-8
_NEGLIGIBLE = 1e-13
_DRAWS_AT_ONCE = 500
_MAX_TAIL_NODES = 40_000


class Support(NamedTuple):
    """The K nodes that can change a mean or a variance."""

    weights: np.ndarray
    sds: np.ndarray
    nodes: Nodes
    edge: np.ndarray  # whether a node lies beside one that was left out

    def truncated(self, weights: np.ndarray) -> np.ndarray:
        """Say which rows of other (N, K) weights have mass at the edge, and so need more nodes."""
        return ~(weights @ self.edge < max(1e-8, 1000 * self.weights @ self.edge))


@dataclass(frozen=True, eq=False)
class Mixture(Posterior):
    """A Normal for the coefficients at each node of a grid of scales."""

    family: Pencil | Arrow
    grid: Grid
    log_evidence: float
    log_joint: Callable[[np.ndarray], np.ndarray]  # of y and the log scales, at (K, axes) sds

    @cached_property
    def support(self) -> Support:
        weights, sds, shape = self.grid.weights, self.grid.sds, self.grid.log_weights.shape
        growth = np.maximum(sds / sds[weights.argmax()], 1).max(axis=1)
        kept = (weights * growth**2 > _NEGLIGIBLE).reshape(shape)
        inner = kept.copy()
        for k in np.flatnonzero(np.array(shape) > 1):
            inner &= np.roll(kept, 1, k) & np.roll(kept, -1, k)
            np.moveaxis(inner, k, 0)[[0, -1]] = False
        weights, sds = weights[kept.ravel()], sds[kept.ravel()]
        return Support(weights / weights.sum(), sds, self.family.at(sds), ~inner[kept])

    @property
    def nodes(self) -> int:
        return len(self.support.weights)

    @property
    def node_values(self) -> np.ndarray:
        return self.support.sds

    @property
    def node_weights(self) -> np.ndarray:
        return self.support.weights

    @property
    def has_variance_component(self) -> bool:
        """Whether it has an sd beside sigma."""
        return isinstance(self.family, Arrow)

    def at_nodes(self, chosen: np.ndarray) -> AtNodes:
        nodes, basis = self.family.at(self.node_values[chosen]), self.family.basis
        return (
            self.family.centre + nodes.means @ basis.T,
            lambda k: basis @ nodes.covariance(np.eye(len(chosen))[k]) @ basis.T,
            lambda rows: nodes.variance_of((basis.T @ rows.T).T),
        )

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._moments

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        weights, _, nodes, _ = self.support
        covariance = nodes.covariance(weights)
        basis = self.family.basis
        mean = self.family.centre + basis @ (weights @ nodes.means)
        return mean, basis @ covariance_root(covariance)

    def centred_on(self, phi: np.ndarray) -> Posterior:
        centre = self.family.centre + (phi - self.moments()[0])
        return replace(self, family=replace(self.family, centre=centre))

    def marginal(self, rows: np.ndarray, extra: np.ndarray | None = None) -> Mixed:
        return self._mixed(self.support, rows, extra)

    def _mixed(self, support: Support, rows: np.ndarray, extra: np.ndarray | None) -> Mixed:
        weights, sds, nodes, _ = support
        rotated = rows @ self.family.basis
        variances = nodes.variance_of(rotated)
        if extra is not None:
            variances += extra @ sds.T**2
        means = (rows @ self.family.centre)[:, None] + rotated @ nodes.means.T
        return Mixed(weights, means, variances, _QUANTILE_TOLERANCE)

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"error": self.grid.error, "nodes": self.grid.weights.size}

    def log_density(self, rows: np.ndarray, extra: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A gross outlier is explained by a sigma beyond the grid, so it gets a longer one."""
        marginal = self.marginal(rows, extra)
        parts = marginal.log_densities(y) + np.log(marginal.weights)
        found = logsumexp(parts, axis=1)
        far = np.flatnonzero(self.support.truncated(np.exp(parts - found[:, None])))
        if far.size and len(self.grid.axes[0].t) > 1:
            reach = (np.abs(y - marginal.mean) / np.sqrt(self.hypers.sigma(extra)))[far].max()
            support, log_weights = self._extended(reach)
            for at in np.array_split(far, min(len(far), 1 + len(far) * len(log_weights) // 2**20)):
                each = self._mixed(support, rows[at], extra[at]).log_densities(y[at])
                found[at] = logsumexp(each + log_weights, axis=1)
        return found

    def _extended(self, residual: float) -> tuple[Support, np.ndarray]:
        """Return nodes even in log(sigma), up to where one more ``residual`` could take sigma."""
        axis, *others = self.grid.axes
        low, high = axis.sd(axis.t[[0, -1]])
        step, growth = axis.zone * (axis.t[1] - axis.t[0]), np.log(high / axis.centre)
        # The grid's spread tells how many rows sigma rests on.
        top = high * np.hypot(1, min(growth, 1) * residual / axis.centre)
        count = np.log(top / low) / step + 2
        count = min(count, _MAX_TAIL_NODES * len(axis.t) / self.grid.weights.size)
        line, step = np.linspace(np.log(low), np.log(top), int(count), retstep=True)
        sds = grid_points([np.exp(line), *(other.sd(other.t) for other in others)])
        cells = [np.full(len(line), step)]
        cells += [other.zone * np.cosh(other.t) * np.ptp(other.t[:2]) for other in others]
        log_weights = self.log_joint(sds) + np.log(grid_points(cells)).sum(axis=1)
        support = self.support._replace(sds=sds, nodes=self.family.at(sds))
        return support, log_weights - self.log_evidence

    def hyper_interval(self, prob: float) -> Interval:
        return self.grid.interval(prob)

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        sds = self.grid.sample(rng, size)
        parts = np.array_split(sds, 1 + size // _DRAWS_AT_ONCE)
        u = np.vstack([self.family.at(part).draw(rng) for part in parts])
        return self.family.centre + u @ self.family.basis.T, sds
