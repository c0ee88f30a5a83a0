"""What every smoother returns, and the noise level that its leave-one-out errors imply."""

from typing import NamedTuple

import numpy as np


class Estimates(NamedTuple):
    """A linear smoother's results, each of shape (queries,). Variances are in units of sigma²."""

    mean: np.ndarray
    variance: np.ndarray  # from noise: the sum of the squared weights on y
    allowance: np.ndarray  # for squared bias; inf where the rows nearby cannot bound it
    reduced: np.ndarray  # bool: terms of the polynomial were dropped
    far: np.ndarray  # bool: no row is near


class Scatter(NamedTuple):
    sigma: float
    df: float
    loo_rmse: float


def noise_of(errors: np.ndarray, variance: np.ndarray) -> Scatter:
    """Estimate sigma from leave-one-out errors, each of variance sigma²·(1 + ``variance``).

    The weighting gives exactly RSS / (n − p) on n − p degrees of freedom for least squares.
    """
    share = 1 / (1 + variance)
    sigma = np.sqrt(((errors * share) ** 2).sum() / share.sum())
    return Scatter(float(sigma), max(float(share.sum()), 1.0), float(np.sqrt(np.mean(errors**2))))


def some_rows(n: int, most: int) -> np.ndarray:
    """Return up to ``most`` row numbers in rising order, the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, most), replace=False))
