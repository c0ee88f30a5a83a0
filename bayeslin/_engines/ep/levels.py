"""Correct EP for the rows that share a level's random effect.

EP matches each row's marginal apart from the others'. In a small cluster with a large effect, such
as a patient whose answers are all "no", the rows' errors add up. So the rows of each level of the
finest grouping are written as one shared Normal factor plus independent remainders, and their
likelihoods are integrated together over that factor.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.sites import BLOCK_CELLS, MIN_SD, RowLikelihoods, Sites
from bayeslin._numerics.gauss_hermite import rule, rule_for

_MAX_POINTS = 121  # resolves a logistic under an sd of 6
_SCALINGS = (0.1, 3.0)  # of a level's weights


class Corrected(NamedTuple):
    sites: Sites
    log_factor: np.ndarray  # (K,): the marginal likelihood over that of the new sites
    skewness: np.ndarray  # (K, levels), of the shared factor


class LevelCorrection:
    def __init__(self, rows: RowLikelihoods) -> None:
        self._rows, self._effects = rows, rows.solver.nested_levels[0].effects
        self._order = np.argsort(rows.codes, kind="stable")
        self._starts = np.flatnonzero(np.diff(rows.codes[self._order], prepend=-1))

    def _blocks(self, nodes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows of some whole levels, and where each level starts among them."""
        cuts = np.flatnonzero(np.diff(self._starts // max(BLOCK_CELLS // nodes // 4, 1))) + 1
        stops = [*self._starts[cuts], self._rows.n]
        for starts, stop in zip(np.split(self._starts, cuts), stops, strict=True):
            yield self._order[starts[0] : stop], starts - starts[0]

    def __call__(
        self,
        hyper: np.ndarray,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        with_sum: np.ndarray,
    ) -> Corrected:
        """``with_sum`` is `Solved.with_level_sum`."""
        weights, shifts = np.empty((2, *means.shape))
        total, skewness = np.zeros(len(hyper)), np.zeros((len(hyper), self._effects.levels))
        for at, starts in self._blocks(len(hyper)):
            own = np.s_[:, at]
            found = self._block(
                hyper, at, starts, sites.at(own), means[own], sds[own], with_sum[own]
            )
            (weights[own], shifts[own]), total = found.sites, total + found.log_factor
            skewness[:, self._rows.codes[at[starts]]] = found.skewness
        return Corrected(Sites(weights, shifts), total, skewness)

    def _block(
        self,
        hyper: np.ndarray,
        at: np.ndarray,
        starts: np.ndarray,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        with_sum: np.ndarray,
    ) -> Corrected:
        sizes, resolution = np.diff(starts, append=len(at)), self._rows.resolution(hyper)

        def by_level(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, starts, axis=-1)

        def by_row(values: np.ndarray) -> np.ndarray:
            return np.repeat(values, sizes, axis=-1)

        variance = by_level(sites.weights * self._effects.values[0, at] * with_sum)
        loadings = (with_sum / by_row(np.sqrt(np.maximum(variance, 1e-300)))).clip(-sds, sds)
        rest = np.sqrt(np.maximum(sds**2 - loadings**2, (100 * MIN_SD * resolution) ** 2))
        z, w = rule_for(1.3 * np.nanmax(np.abs(loadings) / resolution, initial=0), 7, _MAX_POINTS)
        x, u = rule(int(min(2 + 3 * np.nanmax(rest / resolution, initial=0), 9)))
        delta = np.multiply.outer(x, rest)[:, None] + (np.multiply.outer(z, loadings) + means)
        ratio = self._rows.log_likelihood(hyper, delta, at)
        ratio -= sites.log(delta)
        ratio -= (top := ratio.max(axis=0))
        inner, tilt = np.tensordot(np.array([u, u * x]), np.exp(ratio, out=ratio), 1)
        posterior = by_level(top + np.log(inner))
        posterior = np.exp(posterior - (top := posterior.max(axis=0))) * w[:, None, None]
        posterior /= (total := posterior.sum(axis=0))
        mean, second, third = np.tensordot(z ** np.arange(1, 4)[:, None], posterior, 1)
        spread = np.maximum(second - mean**2, 1e-2)
        skewness = (third - mean * (3 * spread + mean**2)) / spread**1.5

        # Scale the level's weights to give the factor its variance, and shift them for the means.
        information = np.maximum(by_level(sites.weights * loadings**2), 1e-12)
        scaling = (1 + (1 / spread - 1) / information).clip(*_SCALINGS) - 1
        more, precision = by_row(scaling) * sites.weights, 1 + scaling * information
        gradient = (by_row(posterior) * tilt / inner).sum(axis=0) / rest
        missed = (mean - by_level(loadings * gradient)) / information
        gradient += by_row(missed) * sites.weights * loadings
        change = Sites.through(means, gradient + more * loadings * by_row(mean), more)
        # What the new sites take over from the correction, under the same factor model.
        taken = (mean**2 * precision - np.log(precision)).sum(axis=1) / 2
        taken += (rest**2 * (gradient**2 - more) / 2 + change.log(means)).sum(axis=1)
        new = Sites(sites.weights + change.weights, sites.shifts + change.shifts)
        return Corrected(new, (top + np.log(total)).sum(axis=1) - taken, skewness)
