"""An importance proposal: a mixture of Normals under a monotone transform of each marginal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from bayeslin._numerics.weighted_sample import effective_size, quantiles

SCORES = np.linspace(-4.5, 4.5, 91)
_FAR = 1e4
_KNOTS = np.concatenate([[-_FAR], SCORES, [_FAR]])
# A defensive mixture: this much of each Normal is a wider t with 2 df, which bounds the weights.
_DEFENSIVE, _DEFENSIVE_SCALE = 0.15, 1.2


@dataclass(frozen=True, eq=False)
class MarginalTransform:
    """An increasing, piecewise linear map on each axis, from Normal scores to values."""

    values: np.ndarray  # (d, knots)

    @classmethod
    def through(cls, values: np.ndarray) -> Self:
        """Take the values (d, `SCORES`), and extrapolate linearly."""
        steps = np.diff(values)
        steps = np.maximum(steps, 1e-3 * steps.mean(axis=1, keepdims=True) + 1e-12)
        rest = (_FAR - SCORES[-1]) / (SCORES[1] - SCORES[0])
        sums = np.cumsum(np.hstack([0 * steps[:, :1], steps]), axis=1)
        inner = sums + (values - sums)[:, [len(SCORES) // 2]]
        ends = inner[:, :1] - rest * steps[:, :1], inner[:, -1:] + rest * steps[:, -1:]
        return cls(np.hstack([ends[0], inner, ends[1]]))

    @classmethod
    def _fitted(cls, points: np.ndarray, weights: np.ndarray) -> Self:
        reach = np.clip(-ndtri(min(5 / effective_size(weights), 0.5)), 1, 3.5)
        scores = np.linspace(-reach, reach, 2 * int(1.6 * reach + 0.5) + 1)
        found = quantiles(points, weights, ndtr(scores)).T
        slopes = np.log(np.diff(found) / np.diff(scores) + 1e-12)
        middles, wanted = (scores[1:] + scores[:-1]) / 2, (SCORES[1:] + SCORES[:-1]) / 2
        steps = np.exp([np.interp(wanted, middles, row) for row in slopes]) * np.diff(SCORES)
        sums = np.cumsum(np.hstack([0 * steps[:, :1], steps]), axis=1)
        return cls.through(sums - sums[:, [len(SCORES) // 2]] + found[:, [len(scores) // 2]])

    def refitted(self, points: np.ndarray, weights: np.ndarray) -> Self:
        """Match a weighted sample's marginal quantiles, and keep these tails' shape beyond them."""
        scores = self._fitted(self.to_scores(points)[0], weights).values[:, 1:-1]
        return self.through(self.to_values(scores.T).T)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        pairs = zip(scores.T, self.values, strict=True)
        return np.array([np.interp(column, _KNOTS, row) for column, row in pairs]).T

    def to_scores(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores (N, d), and the log of the map's Jacobian there (N,)."""
        scores, log_jacobian = np.empty(points.T.shape), np.zeros(len(points))
        for k, row in enumerate(self.values):
            slopes = np.diff(_KNOTS) / np.diff(row)
            piece = np.searchsorted(row[1:-1], points[:, k])
            scores[k] = (_KNOTS[:-1] - slopes * row[:-1])[piece] + slopes[piece] * points[:, k]
            log_jacobian += np.log(slopes)[piece]
        return scores.T, log_jacobian


@dataclass(frozen=True, eq=False)
class Proposal:
    transform: MarginalTransform
    proportions: np.ndarray  # (C,)
    means: np.ndarray  # (C, d), of the scores
    covariances: np.ndarray  # (C, d, d)

    def refitted(self, points: np.ndarray, weights: np.ndarray, components: int) -> Self:
        """Fit up to ``components`` Normals to a weighted sample, by splitting and EM."""
        transform = self.transform.refitted(points, weights)
        scores = transform.to_scores(points)[0].clip(-5, 5)
        size, d = effective_size(weights), points.shape[1]
        whole = (size * _moments(scores, weights)[1] + 2 * d * np.eye(d)) / (size + 2 * d)
        responsibilities = _initial_clusters(scores, weights, components)
        for _ in range(12 if len(responsibilities) > 1 else 1):
            proportions = responsibilities @ weights + 1e-12
            fits = [_moments(scores, w) for w in responsibilities * weights / proportions[:, None]]
            means, covariances = (np.array(each) for each in zip(*fits, strict=True))
            shrinkage = (proportions * size / (proportions * size + 3 * d))[:, None, None]
            covariances = shrinkage * covariances + (1 - shrinkage) * whole
            distances, log_scales = _distances(scores, means, covariances)
            logs = (np.log(proportions) - log_scales)[:, None] - distances / 2
            responsibilities = np.exp(logs - logs.max(axis=0))
            responsibilities /= responsibilities.sum(axis=0)
        return type(self)(transform, proportions / proportions.sum(), means, covariances)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Take (N, d + 2) points of the unit cube to (N, d) draws."""
        component = np.searchsorted(np.cumsum(self.proportions)[:-1], uniform[:, 1])
        heavy = uniform[:, 0] < _DEFENSIVE
        normal = ndtri(uniform[:, 2:])
        normal[heavy] *= _DEFENSIVE_SCALE / np.sqrt(-np.log1p(-uniform[heavy, :1] / _DEFENSIVE))
        for k, (mean, covariance) in enumerate(zip(self.means, self.covariances, strict=True)):
            # The symmetric root keeps each axis close to one of the cube's, the most uniform.
            variances, axes = np.linalg.eigh(covariance)
            normal[component == k] = mean + normal[component == k] @ (
                axes * np.sqrt(variances) @ axes.T
            )
        return self.transform.to_values(normal)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        scores, log_jacobian = self.transform.to_scores(points)
        distances, log_scales = _distances(scores, self.means, self.covariances)
        d = points.shape[1]
        heavy = gammaln(1 + d / 2) - d * np.log(_DEFENSIVE_SCALE)
        heavy = heavy - (1 + d / 2) * np.log1p(distances / (2 * _DEFENSIVE_SCALE**2))
        each = (1 - _DEFENSIVE) * np.exp(-np.minimum(distances, 1200) / 2) + _DEFENSIVE * np.exp(
            heavy
        )
        total = (self.proportions * np.exp(-log_scales)) @ each
        return np.log(total) - d / 2 * np.log(2 * np.pi) + log_jacobian


def _moments(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ scores
    centred = scores - mean
    return mean, centred.T * weights @ centred


def _distances(
    scores: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared Mahalanobis distances (C, N), and the logs of the roots' determinants."""
    roots = np.linalg.cholesky(covariances)
    squares = np.empty((len(means), len(scores)))
    for k, inverse in enumerate(np.linalg.inv(roots)):
        white = inverse @ (scores.T - means[k, :, None])
        squares[k] = np.einsum("ij,ij->j", white, white)
    return squares, np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)


def _initial_clusters(scores: np.ndarray, weights: np.ndarray, components: int) -> np.ndarray:
    """Return (parts, N) memberships: split on the axes with the largest co-skewness."""
    label = np.zeros(len(scores), int)
    for new in range(1, components):
        own = np.flatnonzero(label == np.bincount(label, weights).argmax())
        within = weights[own] / weights[own].sum()
        mean, covariance = _moments(scores[own], within)
        centred = scores[own] - mean
        white = centred @ np.linalg.inv(np.linalg.cholesky(covariance + 1e-6 * np.eye(len(mean)))).T
        skews = [np.sum((white.T * (within * column) @ white) ** 2) for column in centred.T]
        label[own[centred[:, np.argmax(skews / (np.diag(covariance) + 1e-6))] > 0]] = new
    return (label == np.unique(label)[:, None]).astype(float)
