"""Correct EP for the rows that share a level's random effects.

EP matches each row's marginal apart from the others'. In a small cluster with a large effect, such
as a patient whose answers are all "no", the rows' errors add up. So the rows of each level are
written as shared Normal factors, one for each effect, plus independent remainders, and their
likelihoods are integrated together over those factors. The groupings' corrections are added, as in
a cluster expansion, less what an earlier grouping has counted already.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.sites import MIN_SD, RowLikelihoods, Sites
from bayeslin._numerics.gauss_hermite import count_for, product, rule
from bayeslin._solve.nested_levels import Effects, summed

# Along each of one, two or three factors. The first resolves a logistic under an sd of 6.
MAX_POINTS = (121, 31, 9)
_MIN_POINTS = 7  # a level's error is in its third and fourth cumulants
_SMALL = 40  # rows in a level; with more, its likelihood is close enough to Normal
_SCALINGS = (0.1, 3.0)  # of a level's weights
_BLOCK_CELLS = 1 << 15  # nodes times rows times points of the grid, at once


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


class _Clusters:
    """The rows that have the same code."""

    def __init__(self, codes: np.ndarray) -> None:
        self._order = np.argsort(codes, kind="stable")
        self._starts = np.flatnonzero(np.diff(codes[self._order], prepend=-1))
        self.sizes = np.diff(self._starts, append=len(codes))

    def blocks(self, size: int) -> Iterator[_Levels]:
        cuts = np.flatnonzero(np.diff(self._starts // max(size, 1))) + 1
        stops = [*self._starts[cuts], len(self._order)]
        for starts, stop in zip(np.split(self._starts, cuts), stops, strict=True):
            yield _Levels(self._order[starts[0] : stop], starts - starts[0])


class LevelCorrection:
    def __init__(self, rows: RowLikelihoods) -> None:
        self._rows, nested = rows, [each.effects for each in rows.solver.nested_levels]
        self._lead, self._clusters = nested[0], _Clusters(nested[0].codes)
        # Each other grouping of small levels, with its clusters and the parts of them that the
        # groupings before it hold together.
        self._others: list[tuple[Effects, _Clusters, _Clusters]] = []
        earlier = [self._lead]
        for each in (*nested[1:], *(g for g in rows.solver.groups if g not in nested)):
            if np.median((clusters := _Clusters(each.codes)).sizes) < _SMALL:
                cells = (_Clusters(each.codes + np.int64(each.levels) * g.codes) for g in earlier)
                self._others.append((each, clusters, min(cells, key=lambda c: len(c.sizes))))
                earlier.append(each)
        self.work = sum(6 ** min(each.q, len(MAX_POINTS)) for each in earlier)  # against EP's own

    def __call__(
        self,
        hyper: np.ndarray,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        log_likelihood: np.ndarray,
    ) -> Corrected:
        """Take EP's fixed point and its marginal likelihood."""
        solved, lead = self._rows.solver.solve(hyper, *sites), self._lead
        terms = sites.weights[:, None] * lead.values
        among = summed(self._rows.by_level, terms[:, :, None] * solved.with_level_sums[:, None])
        integrate = partial(self._integrated, hyper, sites, means, sds)
        found = integrate(self._clusters, _loadings(solved.with_level_sums, among, lead.codes))
        change, log_factor = np.array(found.sites), found.log_factor
        for effects, clusters, cells in self._others:
            loadings = _loadings(*solved.with_effects(effects), effects.codes)
            more = integrate(clusters, loadings)
            if len(cells.sizes) < self._rows.n:
                less = integrate(cells, loadings)
                change, log_factor = change - less.sites, log_factor - less.log_factor
            else:  # single rows, which EP has integrated
                log_factor = log_factor - (log_likelihood - solved.log_total)
            change, log_factor = change + more.sites, log_factor + more.log_factor
        skewness = np.zeros((len(hyper), lead.levels))
        skewness[:, lead.codes] = found.skewness
        return Corrected(Sites(*(change + sites)), log_factor, skewness)

    def _integrated(
        self,
        hyper: np.ndarray,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        clusters: _Clusters,
        loadings: np.ndarray,
    ) -> Corrected:
        """Return the change in the sites, and the skewness by row."""
        spread = float(np.nanmax(sds / self._rows.resolution(hyper), initial=0))
        points = count_for(spread, _MIN_POINTS, MAX_POINTS[len(loadings) - 1]) ** len(loadings)
        (weights, shifts, skewness), total = np.empty((3, *means.shape)), np.zeros(len(hyper))
        for levels in clusters.blocks(_BLOCK_CELLS // (len(hyper) * points)):
            own = np.s_[..., levels.at]
            found = self._corrected(
                hyper, levels, sites.at(own), means[own], sds[own], loadings[own]
            )
            (weights[own], shifts[own]), total = found.sites, total + found.log_factor
            skewness[own] = levels.spread(found.skewness)
        return Corrected(Sites(weights, shifts), total, skewness)

    def _corrected(
        self,
        hyper: np.ndarray,
        levels: _Levels,
        sites: Sites,
        means: np.ndarray,
        sds: np.ndarray,
        loadings: np.ndarray,
    ) -> Corrected:
        resolution, most = self._rows.resolution(hyper), MAX_POINTS[len(loadings) - 1]
        rest = np.sqrt(
            np.maximum(sds**2 - (loadings**2).sum(axis=0), (100 * MIN_SD * resolution) ** 2)
        )
        z, w = product(
            *(count_for(np.abs(each / resolution).max(), _MIN_POINTS, most) for each in loadings)
        )
        x, u = rule(int(min(2 + 2.5 * np.nanmax(rest / resolution, initial=0), 9)))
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
        return Corrected(change, (top + np.log(total)).sum(axis=1) - taken, skewness)


def _loadings(covariances: np.ndarray, among: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Take the rows' covariances with q quantities of their level to those with orthonormal
    factors, (factors, K, n), by Cholesky's elimination.
    """
    found, sizes = [], np.einsum("kaaj->akj", among)
    for e in range(min(len(sizes), len(MAX_POINTS))):
        # A level with fewer distinct rows than effects has fewer factors.
        scale = np.where(among[:, e, e] > 1e-8 * sizes[e], among[:, e, e], np.inf) ** -0.5
        column = among[:, :, e] * scale[:, None]
        found.append(covariances[:, e] * scale[:, codes])
        if e + 1 < len(sizes):
            covariances = covariances - column[..., codes] * found[-1][:, None]
            among = among - column[:, :, None] * column[:, None]
    return np.nan_to_num(np.array(found))
