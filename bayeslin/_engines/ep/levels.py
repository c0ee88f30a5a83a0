"""Correct EP for the rows that share a level's random effects.

EP matches each row's marginal apart from the others'. In a small cluster with a large effect, such
as a patient whose answers are all "no", the rows' errors add up. So the rows of each level of the
finest grouping are written as shared Normal factors, one for each effect, plus independent
remainders, and their likelihoods are integrated together over those factors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.sites import MIN_SD, RowLikelihoods, Sites
from bayeslin._numerics.gauss_hermite import count_for, product, rule

# Along each of one, two or three factors. The first resolves a logistic under an sd of 6.
MAX_POINTS = (121, 31, 9)
_MIN_POINTS = 7  # a level's error is in its third and fourth cumulants
_SCALINGS = (0.1, 3.0)  # of a level's weights
_BLOCK_CELLS = 1 << 17  # nodes times rows times points of the grid, at once


class Corrected(NamedTuple):
    sites: Sites
    log_factor: np.ndarray  # (K,): the marginal likelihood over that of the new sites
    skewness: np.ndarray  # (K, levels), of the first factor


class _Levels(NamedTuple):
    """The rows of some whole levels, in order."""

    at: np.ndarray
    starts: np.ndarray

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.starts, append=len(self.at)), axis=-1)


class LevelCorrection:
    def __init__(self, rows: RowLikelihoods) -> None:
        self._rows, self._effects = rows, rows.solver.nested_levels[0].effects
        self._order = np.argsort(rows.codes, kind="stable")
        self._starts = np.flatnonzero(np.diff(rows.codes[self._order], prepend=-1))
        self.factors = min(self._effects.q, len(MAX_POINTS))

    def _blocks(self, nodes: int, spread: float) -> Iterator[_Levels]:
        points = count_for(spread, _MIN_POINTS, MAX_POINTS[self.factors - 1]) ** self.factors
        size = max(_BLOCK_CELLS // (nodes * points), 1)
        cuts = np.flatnonzero(np.diff(self._starts // size)) + 1
        stops = [*self._starts[cuts], self._rows.n]
        for starts, stop in zip(np.split(self._starts, cuts), stops, strict=True):
            yield _Levels(self._order[starts[0] : stop], starts - starts[0])

    def __call__(
        self,
        hyper: np.ndarray,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        with_sums: np.ndarray,
    ) -> Corrected:
        """``with_sums`` is `Solved.with_level_sums`."""
        weights, shifts = np.empty((2, *means.shape))
        total, skewness = np.zeros(len(hyper)), np.zeros((len(hyper), self._effects.levels))
        for levels in self._blocks(len(hyper), float((sds / self._rows.resolution(hyper)).max())):
            own = np.s_[..., levels.at]
            loadings = self._loadings(levels, sites.weights[own], with_sums[own])
            found = self._corrected(hyper, levels, sites.at(own), means[own], sds[own], loadings)
            (weights[own], shifts[own]), total = found.sites, total + found.log_factor
            skewness[:, self._rows.codes[levels.at[levels.starts]]] = found.skewness
        return Corrected(Sites(weights, shifts), total, skewness)

    def _loadings(self, levels: _Levels, weights: np.ndarray, with_sums: np.ndarray) -> np.ndarray:
        """Return (factors, K, rows) covariances with the sums, made orthonormal by Gram-Schmidt."""
        found: list[np.ndarray] = []
        for e in range(self.factors):
            terms, left = weights * self._effects.values[e, levels.at], with_sums[:, e]
            whole = levels.sums(terms * left)
            for earlier in found:
                left = left - earlier * levels.spread(levels.sums(terms * earlier))
            variance = levels.sums(terms * left)
            # A level with fewer distinct rows than effects has fewer factors.
            found.append(
                left * levels.spread(np.where(variance > 1e-8 * whole, variance, np.inf) ** -0.5)
            )
        return np.nan_to_num(np.array(found))

    def _corrected(
        self,
        hyper: np.ndarray,
        levels: _Levels,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        loadings: np.ndarray,
    ) -> Corrected:
        resolution, most = self._rows.resolution(hyper), MAX_POINTS[self.factors - 1]
        rest = np.sqrt(
            np.maximum(sds**2 - (loadings**2).sum(axis=0), (100 * MIN_SD * resolution) ** 2)
        )
        z, w = product(
            *(count_for(np.abs(each / resolution).max(), _MIN_POINTS, most) for each in loadings)
        )
        x, u = rule(int(min(2 + 3 * np.nanmax(rest / resolution, initial=0), 9)))
        delta = np.multiply.outer(x, rest)[:, None] + (np.tensordot(z.T, loadings, 1) + means)
        ratio = self._rows.log_likelihood(hyper, delta, levels.at)
        ratio -= sites.log(delta)
        ratio -= (top := ratio.max(axis=0))
        inner, tilt = np.tensordot(np.array([u, u * x]), np.exp(ratio, out=ratio), 1)
        posterior = levels.sums(top + np.log(inner))
        posterior = np.exp(posterior - (top := posterior.max(axis=0))) * w[:, None, None]
        posterior /= (total := posterior.sum(axis=0))
        mean, second, third = np.tensordot(np.array([z, z * z, z**3]), posterior, 1)
        variances = np.maximum(second - mean**2, 1e-2)
        skewness = ((third - mean * (3 * variances + mean**2)) / variances**1.5)[0]

        # Scale the level's weights for the factors' variances, and shift them for the means.
        information = levels.sums(sites.weights * loadings[:, None] * loadings)
        scaling = (1 / variances - 1).sum(axis=0) / np.maximum(information.trace(), 1e-12)
        scaling = (1 + scaling).clip(*_SCALINGS) - 1
        more = levels.spread(scaling) * sites.weights
        gradient = (levels.spread(posterior) * tilt / inner).sum(axis=0) / rest
        mean = levels.sums(loadings * gradient)  # the same, by Stein's lemma
        moved = (loadings * levels.spread(mean)).sum(axis=0)
        change = Sites.through(means, gradient + more * moved, more)
        # What the new sites take over from the correction, under the same factor model.
        precision = np.moveaxis(scaling * information, (0, 1), (2, 3)) + np.eye(len(z))
        taken = ((mean**2).sum(axis=0) - np.linalg.slogdet(precision)[1]).sum(axis=1) / 2
        taken += ((more * moved**2 + rest**2 * (gradient**2 - more)) / 2 + change.log(means)).sum(
            axis=1
        )
        new = Sites(sites.weights + change.weights, sites.shifts + change.shifts)
        return Corrected(new, (top + np.log(total)).sum(axis=1) - taken, skewness)
