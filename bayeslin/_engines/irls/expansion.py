"""The log likelihood to second order in the coefficients and the likelihood's own parameters.

Each row's is averaged over one posterior sd either side of its linear predictor. The fixed point is
then the Gaussian variational approximation, and not the mode, whose bias adds up over many levels.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslin._likelihoods import Likelihood, Values
from bayeslin._model import Problem
from bayeslin._model.coordinates import Coordinates
from bayeslin._solve import reweighted_solver
from bayeslin._solve.reweighted import Solved
from bayeslin._sufficient.cells import GroupedFactor, grouped_factor
from bayeslin._sufficient.factor import Factor
from bayeslin._terms.groups import BlockRows, GroupRows
from bayeslin._terms.rows import Rows, joined

_STEP = 1e-4  # of central differences, whose bias in the gradient adds up over all the rows
_MIN_WEIGHT = 1e-10  # keeps a working response finite
_BLOCK_CELLS = 1 << 16  # likelihoods evaluated at once, so that they stay in cache
WIDE = 0.35  # a linear predictor's sd from which a skewed posterior's intervals err by 0.15 sd


class Sums(NamedTuple):
    """What a pass finds. The likelihood has d estimated parameters, taken as unconstrained."""

    # Of the rows with positive weights, then of the others. The columns are the design's, the
    # working response's d derivatives, and the working response less the linear predictor.
    factors: tuple[Factor, Factor]
    total: float
    gradient: np.ndarray  # (d,)
    hessian: np.ndarray  # (d, d)
    leverages: np.ndarray  # summed: in all, in the rows of `WIDE` sd, and times the variance
    widest: float  # sd of a linear predictor, in the likelihood's resolution

    def merge(self, other: "Sums") -> "Sums":
        positive, negative = map(lambda a, b: a.merge(b), self.factors, other.factors)
        return Sums(
            (positive, negative),
            self.total + other.total,
            self.gradient + other.gradient,
            self.hessian + other.hessian,
            self.leverages + other.leverages,
            max(self.widest, other.widest),
        )


def _stencil(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return K points, and the weights that take values there to the gradient and the Hessian."""
    axes = np.eye(size)
    steps = np.array([*axes, *(a + b for a, b in combinations(axes, 2))])
    points = np.vstack([np.zeros(size), steps, -steps])
    centre, high, low = np.split(np.eye(len(points)), [1, 1 + len(steps)])
    along, second = high + low - 2 * centre, np.empty((size, size, len(points)))
    second[range(size), range(size)] = along[:size]
    for own, (i, j) in zip(along[size:], combinations(range(size), 2), strict=True):
        second[i, j] = second[j, i] = (own - along[i] - along[j]) / 2
    return points * _STEP, (high - low)[:size] / (2 * _STEP), second / _STEP**2


@dataclass(frozen=True, eq=False)
class Expander:
    """Takes a chunk of rows to its `Sums`. It is all that a worker is sent."""

    likelihood: Likelihood
    coordinates: Coordinates
    phi: np.ndarray
    root: np.ndarray  # (count, r): of phi's covariance, roughly
    d: int
    at: Values  # at the points of `_stencil`
    resolution: float
    averaged: bool

    @classmethod
    def of(
        cls, problem: Problem, phi: np.ndarray, root: np.ndarray, point: np.ndarray, averaged: bool
    ) -> "Expander":
        """``point`` is the hyperparameters, unconstrained. The likelihood's come last."""
        d = len(problem.hypers.of_kind("likelihood"))
        points = point + np.pad(_stencil(1 + d)[0][:, 1:], ((0, 0), (len(point) - d, 0)))
        at = problem.likelihood_values(problem.hypers.bound(points)[0])
        resolution = float(np.ravel(problem.noise.resolution(at))[0])
        return cls(problem.noise, problem.coordinates, phi, root, d, at, resolution, averaged)

    @np.errstate(all="ignore")
    def __call__(self, rows: Rows) -> Sums:
        (points, first, second), d, n = _stencil(1 + self.d), self.d, len(rows.y)
        by_row = np.vstack([first[0] / self.resolution, second[0] / self.resolution])
        by_row[1] /= -self.resolution
        found, sds, totals = np.empty((2 + d, n)), np.empty(n), np.zeros(len(points))
        both, step = np.column_stack([self.phi, self.root]), _BLOCK_CELLS // max(len(points), 16)
        for at in (slice(start, start + step) for start in range(0, n, step)):
            groups = [each[at] for each in rows.groups]
            products = self.coordinates.block_rows(rows.x[at], groups).times(both)
            sds[at] = np.sqrt(np.einsum("rn,rn->n", products[1:], products[1:]))
            eta = products[0] + rows.offset[at] + points[:, :1] * self.resolution
            # Two points cannot stand for a wider Normal, and the steps would oscillate.
            spread = np.multiply.outer([-1, 1], sds[at].clip(max=WIDE * self.resolution))
            eta = eta + spread[:, None] if self.averaged else eta[None]
            given = {**self.at, **{name: each[at] for name, each in rows.auxiliary.items()}}
            values = self.likelihood.log_likelihood(rows.y[at], eta, given).mean(axis=0)
            values *= rows.counts[at]
            values[1:] -= values[0]  # so that summing loses no digits
            totals += values.sum(axis=1)
            found[:, at] = by_row[:, 1:] @ values[1:]
        weights = np.copysign(np.abs(found[1]).clip(_MIN_WEIGHT / self.resolution**2), found[1])
        x = np.hstack([rows.x, (found[2:] / weights).T]) if d else rows.x
        positive, negative = (
            _factor(x, rows.groups, found[0] / weights, sign * weights) for sign in (1, -1)
        )
        leverages, sds = weights * sds**2, sds / self.resolution
        return Sums(
            (positive, negative),
            totals[0] + self.averaged * leverages.sum() / 2,
            first[1:, 1:] @ totals[1:],
            second[1:, 1:, 1:] @ totals[1:],
            np.array([leverages.sum(), np.abs(leverages[sds > WIDE]).sum(), leverages @ sds**2]),
            sds.max(),
        )


def _factor(
    x: np.ndarray, groups: tuple[GroupRows, ...], y: np.ndarray, weights: np.ndarray
) -> Factor:
    """Return the factor of the rows whose weights are positive."""
    at = slice(None) if (kept := weights > 0).all() else kept
    return grouped_factor(x[at], [each[at] for each in groups], y[at], weights[at])


class _AsGiven(Coordinates):
    """For rows that are in phi's terms already."""

    def framed(self, groups: tuple[GroupRows, ...]) -> list[GroupRows]:  # type: ignore[override]
        return list(groups)

    def block_rows(self, x: np.ndarray, groups: tuple[GroupRows, ...] = ()) -> BlockRows:  # type: ignore[override]
        return BlockRows.of(x, (), ())


def _compressed(factor: Factor, where: Coordinates, d: int, sign: float) -> Rows:
    """Return a few rows with the factor's cross-products, and ``sign`` as their precision."""
    shift, groups = np.append(where.centre, np.zeros(d + 1)), []
    if isinstance(factor, GroupedFactor):
        within = np.pad(factor.cells.within, ((0, 0), (1, 0)))
        x, more = np.vstack([factor.cells.fixed_columns(shift).T, within]), (0, len(within))
        for each in factor.cells.members(where.frames):
            codes = np.pad(each.codes, more, "edge")  # an existing cell's, which keeps the nesting
            groups.append(GroupRows(codes, np.pad(each.values, (more, (0, 0)))))
    else:
        x = factor.r + np.outer(factor.r[:, 0], np.append(0, factor.shift - shift))
    zeros, index = np.zeros(len(x)), pd.RangeIndex(len(x))
    x = x[:, int(not where.intercept) :]
    return Rows(x, zeros, zeros, zeros + sign, zeros + 1, index, tuple(groups))


class Quadratic:
    """Gives the marginal likelihood under an expansion, as a Gaussian model's solver does."""

    def __init__(self, problem: Problem, sums: Sums, phi: np.ndarray, point: np.ndarray) -> None:
        self.problem, self.sums, where, p = problem, sums, problem.coordinates, problem.size
        d, pairs = len(sums.gradient), zip(sums.factors, (1, -1), strict=True)
        rows = joined([_compressed(factor, where, d, sign) for factor, sign in pairs if factor.n])
        self._signs, self._responses = rows.precision, rows.x[:, p:].T
        plain = replace(problem, coordinates=_AsGiven(**vars(where)))
        self.solver = reweighted_solver(plain, replace(rows, x=rows.x[:, :p]))
        self._delta = self.solver.predictors(phi) - self.solver.origin
        self.cost, self._phi, self.point = self.solver.cost, phi, point
        self.own = slice(len(point) - d, None)  # the likelihood's parameters, in a point

    def solve(self, points: np.ndarray) -> tuple[Solved, np.ndarray]:
        """Return the coefficients' posterior at (K, ·) points, and the log terms that it omits."""
        moved, values = (points - self.point)[:, self.own], self.problem.hypers.bound(points)[0]
        working = self._responses[-1] + moved @ self._responses[:-1]
        weights = np.tile(self._signs, (len(points), 1))
        solved = self.solver.solve(values, weights, weights * (working + self._delta))
        rest = self._own_gain(moved) - (working + self._delta / 2) @ (self._signs * self._delta)
        # A trust region, which has no effect near the point of expansion.
        stiffness = np.abs(self.sums.hessian.diagonal()) + np.abs(self.sums.gradient)
        return solved, self.sums.total + rest - moved**4 @ stiffness / 2

    def gain(self, phi: np.ndarray, point: np.ndarray) -> tuple[float, float]:
        """Return the rise in the log likelihood at these values, and their squared distance."""
        change, moved = self.solver.predictors(phi - self._phi), (point - self.point)[self.own]
        working = self._responses[-1] + moved @ self._responses[:-1]
        rise = (working - change / 2) @ (self._signs * change) + self._own_gain(moved)
        return rise, change @ change + abs(moved @ self.sums.hessian @ moved)

    def _own_gain(self, moved: np.ndarray) -> np.ndarray:
        return (moved * (self.sums.gradient + moved @ self.sums.hessian / 2)).sum(axis=-1)
