"""A linear smoother's estimates, and the noise sd that its leave-one-out errors imply."""

from typing import NamedTuple

import numpy as np


class Estimates(NamedTuple):
    """A linear smoother's results, each of shape (queries,). Variances are in units of sigma²."""

    mean: np.ndarray
    variance: np.ndarray  # from noise: the sum of the squared weights on y
    squared_bias: np.ndarray  # a rough estimate; inf where the rows nearby cannot bound it
    reduced: np.ndarray  # bool: terms of the polynomial were dropped
    far: np.ndarray  # bool: no row is near


class NoiseEstimate(NamedTuple):
    sigma: float
    df: float
    loo_rmse: float


def noise_of(errors: np.ndarray, variance: np.ndarray) -> NoiseEstimate:
    """Estimate sigma from leave-one-out errors, each of variance sigma²·(1 + ``variance``).

    The weighting gives exactly RSS / (n − p) on n − p degrees of freedom for least squares.
    """
    weight = 1 / (1 + variance)
    sigma = np.sqrt(((errors * weight) ** 2).sum() / weight.sum())
    return NoiseEstimate(
        float(sigma), max(float(weight.sum()), 1.0), float(np.sqrt(np.mean(errors**2)))
    )


def some_rows(n: int, most: int) -> np.ndarray:
    """Return up to ``most`` row numbers in rising order, the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, most), replace=False))
