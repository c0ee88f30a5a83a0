"""Each row's likelihood, and the Gaussian site that approximates it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeslin._model import Problem
from bayeslin._numerics.gauss_hermite import rule_for
from bayeslin._solve import reweighted_solver
from bayeslin._solve.nested_levels import summed, summing
from bayeslin._terms.rows import Rows

BLOCK_CELLS = 1 << 13  # nodes times rows at once, so that a quadrature over them stays in cache
MIN_SD = 1e-6  # of a linear predictor, in the likelihood's resolution: quadrature needs a width
_MAX_POINTS = 31
_VARIANCE_RATIOS = (0.1, 3.0)  # one update may change a variance this much, which a grid resolves
# Where a likelihood is not log-concave, a site's weight is negative. Such a site may have this
# leverage, and all of a level's may cancel this share of its positive weights.
_NEGATIVE_LEVERAGE, _NEGATIVE_SHARE = 0.05, 0.6
_LEAST_LEVERAGE = 1e-9  # in place of 0, since the weights define a level's shared factor


class _Stencil(NamedTuple):
    """Central differences, with a step in resolutions that balances truncation and rounding."""

    step: float
    first: np.ndarray
    second: np.ndarray


_STENCILS = {  # for 7 digits, and for 10
    False: _Stencil(1e-3, np.array([-0.5, 0, 0.5]), np.array([1.0, -2, 1])),
    True: _Stencil(1e-2, np.array([1, -8, 0, 8, -1]) / 12, np.array([-1, 16, -30, 16, -1]) / 12),
}


class Expansion(NamedTuple):
    total: np.ndarray  # (K,): the log likelihood
    gradient: np.ndarray  # (K, n)
    weights: np.ndarray  # (K, n): minus the second derivative


class Sites(NamedTuple):
    """A site's log is ``shifts * δ - weights * δ² / 2``, for the solver's δ. Each is (K, n)."""

    weights: np.ndarray
    shifts: np.ndarray

    @classmethod
    def through(cls, at: np.ndarray, gradient: np.ndarray, weights: np.ndarray) -> "Sites":
        return cls(weights, gradient + weights * at)

    def at(self, index: Any) -> "Sites":
        return Sites(self.weights[index], self.shifts[index])

    def towards(self, other: "Sites", step: np.ndarray) -> "Sites":
        if (step == 1).all():
            return other
        return Sites(*(a + step[:, None] * (b - a) for a, b in zip(self, other, strict=True)))

    def log(self, delta: np.ndarray) -> np.ndarray:
        return delta * (self.shifts - 0.5 * self.weights * delta)

    def gradient(self, delta: np.ndarray) -> np.ndarray:
        return self.shifts - self.weights * delta


class Tilted(NamedTuple):
    """Each row's Normal marginal times its likelihood over its site. Each is (K, n)."""

    log_total: np.ndarray
    mean: np.ndarray  # in the marginal's sds, from its mean
    variance: np.ndarray  # over the marginal's
    third_cumulant: np.ndarray


class RowLikelihoods:
    """The likelihood of some rows as a function of the solver's δ. ``hyper`` is (K, H)."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.problem, self.rows, self.solver = problem, rows, reweighted_solver(problem, rows)
        self.n, self._counted = len(rows.y), bool((rows.counts != 1).any())
        self._y, self._origin = problem.noise.recentred(rows.y, self.solver.origin)
        lead = self.solver.nested_levels[0].effects if self.solver.nested_levels else None
        self.codes = lead.codes if lead else np.zeros(self.n, int)
        self.by_level = summing(self.codes, lead.levels if lead else 1)

    def blocks(self, nodes: int) -> Iterator[slice]:
        step = max(BLOCK_CELLS // nodes, 16)
        return (slice(start, start + step) for start in range(0, self.n, step))

    def log_likelihood(self, hyper: np.ndarray, delta: np.ndarray, at: Any) -> np.ndarray:
        """Take (..., K, rows) values of δ in the rows ``at`` to their log likelihoods."""
        given = {name: each[at] for name, each in self.rows.auxiliary.items()}
        given |= self.problem.likelihood_values(hyper)
        found = self.problem.noise.log_likelihood(self._y[at], delta + self._origin[at], given)
        return found * self.rows.counts[at] if self._counted else found

    def resolution(self, hyper: np.ndarray) -> np.ndarray:
        """Return (K, 1)."""
        found = self.problem.noise.resolution(self.problem.likelihood_values(hyper))
        return found + np.zeros((len(hyper), 1))

    def expansion(self, hyper: np.ndarray, delta: np.ndarray, precise: bool = False) -> Expansion:
        stencil, resolution = _STENCILS[precise], self.resolution(hyper)
        step, found = stencil.step * resolution, np.empty((3, *delta.shape))
        offsets = np.multiply.outer(np.arange(width := len(stencil.first)) - width // 2, step)
        matrix = np.array([np.eye(width)[width // 2], stencil.first, stencil.second])
        for at in self.blocks(len(hyper)):
            values = self.log_likelihood(hyper, delta[:, at] + offsets, at)
            found[:, :, at] = np.tensordot(matrix, values, 1)
        return Expansion(found[0].sum(axis=1), found[1] / step, found[2] / -(step**2))

    def tilted(
        self, hyper: np.ndarray, sites: Sites, means: np.ndarray, sds: np.ndarray, fewest: int = 3
    ) -> Tilted:
        """Integrate on the marginal, not the cavity: it has the tilted distribution's width."""
        found, resolution = np.empty((4, *means.shape)), self.resolution(hyper)
        for at in self.blocks(len(hyper)):
            x, w = rule_for(np.nanmax(sds[:, at] / resolution, initial=0), fewest, _MAX_POINTS)
            delta = np.multiply.outer(x, sds[:, at]) + means[:, at]
            ratio = self.log_likelihood(hyper, delta, at)
            ratio -= sites.at(np.s_[:, at]).log(delta)
            ratio -= (top := ratio.max(axis=0))
            powers = w * x ** np.arange(4)[:, None]
            total, *moments = np.tensordot(powers, np.exp(ratio, out=ratio), 1)
            mean, second, third = moments / total
            variance = second - mean * mean
            found[:, :, at] = (
                top + np.log(total),
                mean,
                variance,
                third - mean * (3 * variance + mean * mean),
            )
        return Tilted(*found)

    def matched(
        self, sites: Sites, means: np.ndarray, sds: np.ndarray, tilted: Tilted, signed: np.ndarray
    ) -> Sites:
        """Return the sites that give each marginal its tilted mean and, within limits, variance."""
        precisions = sds**-2
        weights = sites.weights + (1 / tilted.variance.clip(*_VARIANCE_RATIOS) - 1) * precisions
        weights = self.bounded(weights, _NEGATIVE_LEVERAGE * signed[:, None] * precisions)
        weights = np.where(weights == 0, _LEAST_LEVERAGE * precisions, weights)
        pull = tilted.mean * sds * (precisions + weights - sites.weights)
        return Sites.through(means, sites.gradient(means) + pull, weights)

    def bounded(self, weights: np.ndarray, most_negative: np.ndarray | float) -> np.ndarray:
        """Limit negative weights, so that the precision stays positive definite."""
        if not (weights < 0).any():
            return weights
        above, below = weights.clip(0), np.clip(-weights, 0, most_negative)
        allowed = _NEGATIVE_SHARE * summed(self.by_level, above)
        shares = np.minimum(allowed / (summed(self.by_level, below) + 1e-300), 1)
        return above - below * shares[:, self.codes]
