"""Matrix square roots: the R of a QR factorisation, and a covariance's Cholesky factor."""

from typing import cast

import numpy as np


def r_factor(matrix: np.ndarray) -> np.ndarray:
    # Some versions of NumPy declare a pair as this mode's result.
    return cast(np.ndarray, np.linalg.qr(matrix, mode="r"))


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor or, if the matrix is singular to rounding, another root."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        sds = np.sqrt(covariance.diagonal())
        values, axes = np.linalg.eigh(covariance / np.outer(*[np.where(sds > 0, sds, 1)] * 2))
        return sds[:, None] * axes * np.sqrt(values.clip(0))
