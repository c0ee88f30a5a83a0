"""Minimum-norm least squares, with the VIFs and shrinkage that set the default priors' widths."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd
from scipy.linalg.lapack import dtrtri

from bayeslin._numerics.triangular import r_factor

_ROUNDING = 1e-13  # relative error of a column after centring and QR: some hundreds of epsilons
ENOUGH_DF = 10  # the residual df from which the manual promises agreement with least squares
_USUAL_VIF = 9  # about the textbook threshold of 10, below which priors keep their usual widths


class LeastSquares(NamedTuple):
    """The solution of least norm, with every column scaled to length 1."""

    coef: np.ndarray
    root: np.ndarray  # (p, rank): a square root of the coefficients' covariance, if sigma is 1
    lengths: np.ndarray  # of the columns
    residual: float  # the norm of the residuals
    df: int  # residual degrees of freedom

    @property
    def reliability(self) -> float:
        """From 0 to 1. With few residual df, collinearity is chance and shrinkage helps."""
        return float(np.clip(self.df / ENOUGH_DF, 0, 1))

    def widening(self) -> np.ndarray:
        """Return max(1, √VIF / 3) for each column."""
        inflation = np.linalg.norm(self.root * self.lengths[:, None], axis=1) ** 2
        return np.sqrt(np.maximum(1, self.reliability * inflation / _USUAL_VIF))

    def shrinkage(self, inverse_sds: np.ndarray) -> float:
        """Bound how many standard errors Normal priors about 0 move any contrast, if sigma is 1."""
        return float(np.linalg.norm((self.coef * inverse_sds) @ (self.root * inverse_sds[:, None])))


def least_squares(x: np.ndarray, y: np.ndarray, sizes: np.ndarray, n: int) -> LeastSquares:
    """``sizes`` are the columns' lengths before centring, which their rounding errors follow."""
    lengths = np.linalg.norm(x, axis=0)
    at = np.flatnonzero(lengths > _ROUNDING * sizes)
    p, noise = len(at), _ROUNDING * np.maximum(sizes[at] / lengths[at], 1)
    r = r_factor(np.column_stack([x[:, at] / lengths[at], y]))
    r = np.pad(r, ((0, p + 1 - len(r)), (0, 0)))
    inverse, rotated = np.zeros((p, 0)), np.zeros(0)
    if p:
        (inverse, singular), rotated = dtrtri(r[:p, :p]), r[:p, p]
        if singular or not (np.abs(inverse).max(axis=1) < 1 / noise).all():
            u, values, vt = svd(r[: min(p, len(x)), :p], full_matrices=False)
            kept = values > np.abs(vt) @ noise
            inverse, rotated = vt[kept].T / values[kept], rotated[: len(u)] @ u[:, kept]
    root = np.zeros((len(lengths), inverse.shape[1]))
    root[at] = inverse / lengths[at, None]
    residual = np.linalg.norm(r[:, p] - r[:, :p] @ (inverse @ rotated))
    return LeastSquares(root @ rotated, root, lengths, float(residual), n - root.shape[1])
