"""A surrogate (emulator) of an expensive log density: a proposal plus a ridge regression."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from bayeslin._numerics.proposal import Proposal

_CENTRES = np.arange(-4.0, 4.5)  # of the radial basis functions, in Normal scores
_MAX_DIMENSION_FOR_CUBICS = 10  # beyond it, they would outnumber the points
_PENALTIES = 10.0 ** np.arange(-5, 1.5, 0.5)  # leave-one-out picks one


@dataclass(frozen=True, eq=False)
class Surrogate:
    base: Proposal
    coef: np.ndarray
    intercept: float
    loo_errors: np.ndarray  # (N,): leave-one-out errors in the log density

    @classmethod
    def fitted(cls, base: Proposal, points: np.ndarray, logps: np.ndarray) -> Self:
        offset, features = _basis(base, points)
        intercept = float(np.median(logps - offset))
        target = logps - offset - intercept
        # Where both agree that there is next to no mass, an error matters little.
        best = np.maximum(logps, offset + intercept)
        precision_root = np.exp(np.minimum(best - np.quantile(best, 0.3), 0) / 3) / (
            1 + (target / 3) ** 2
        )
        left, spectrum, right = np.linalg.svd(
            features * precision_root[:, None], full_matrices=False
        )
        kept = spectrum**2 / (spectrum**2 + _PENALTIES[:, None])
        rotated = left.T @ (target * precision_root)
        loo_errors = (target * precision_root - kept * rotated @ left.T) / (1 - kept @ left.T**2)
        k = (loo_errors**2).sum(axis=1).argmin()
        coef = spectrum / (spectrum**2 + _PENALTIES[k]) * rotated @ right
        return cls(base, coef, intercept, loo_errors[k] / np.maximum(precision_root, 1e-300))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        offset, features = _basis(self.base, points)
        return offset + features @ self.coef + self.intercept


def _basis(base: Proposal, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the proposal's log density without its defensive part, and (N, F) basis functions.

    They are radial functions and bounded Hermite polynomials, each times its coefficient's scale.
    """
    scores, log_jacobian = base.transform.to_scores(points)
    scores = scores - base.means[0]
    precision = np.linalg.inv(base.covariances[0])
    offset = log_jacobian - np.einsum("ij,ij->i", scores @ precision, scores) / 2
    d = scores.shape[1]
    u = np.ascontiguousarray(5 * np.tanh(scores.T / 5))
    variances, axes = np.linalg.eigh(precision)
    white = 5 * np.tanh(axes * np.sqrt(variances) @ axes.T @ scores.T / 5)
    radial = np.exp(-((scores.T.clip(-5, 5) - _CENTRES[:, None, None]) ** 2) / 1.5)
    i, j = np.triu_indices(d, 1)
    squares = white**2 - 1
    features = [np.full((1, len(points)), 10), white, 0.5 * squares, 0.5 * white[i] * white[j]]
    features.append(radial.reshape(-1, len(points)))
    if d <= _MAX_DIMENSION_FOR_CUBICS:
        a, b, c = np.array(list(combinations(range(d), 3)), int).reshape(-1, 3).T
        cubes = u * (u * u - 3)
        features += [0.15 * squares[i] * white[j], 0.15 * white[i] * squares[j]]
        features += [0.1 * white[a] * white[b] * white[c], 0.04 * squares[i] * squares[j]]
        features += [0.04 * cubes[i] * white[j], 0.04 * white[i] * cubes[j]]
    return offset, np.vstack(features).T
