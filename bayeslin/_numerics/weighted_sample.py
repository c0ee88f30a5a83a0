"""Summaries of a weighted sample, and their errors. Weights are (N,) and sum to 1."""

import numpy as np
from scipy.special import ndtri


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(1 / (weights @ weights))


def least_effective_size(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the smallest bulk or tail effective sample size of (N, m) values, at most Kish's.

    As for Markov chains, they are those of the Normal scores and of the 5% and 95% quantiles.
    Large weights in one parameter's tail lower them far more than they do Kish's.
    """
    least = effective_size(weights)
    for column in values.T:
        ordered = weights[column.argsort()]
        ranks = (np.cumsum(ordered) - ordered / 2).clip(1e-12, 1 - 1e-12)
        functions = np.array([ndtri(ranks), ranks < 0.05, ranks > 0.95])
        squares = (functions - (functions @ ordered)[:, None]) ** 2 + 1e-300
        least = min(least, float((squares @ ordered / (squares @ ordered**2)).min()))
    return least


def quantiles(values: np.ndarray, weights: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """Return (probs, m) quantiles of (N, m) values, with each weight spread about its value."""
    found = np.empty((len(probs), values.shape[1]))
    for k, column in enumerate(values.T):
        order = column.argsort()
        ordered = weights[order]
        found[:, k] = np.interp(probs, np.cumsum(ordered) - ordered / 2, column[order])
    return found


def summarise(
    values: np.ndarray, weights: np.ndarray, prob: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the sd and the central interval's ends of each column of (N, m) values."""
    values, weights = values[weights > 0], weights[weights > 0]
    mean = weights @ values
    lower, upper = quantiles(values, weights, np.array([1 - prob, 1 + prob]) / 2)
    return mean, np.sqrt(weights @ (values - mean) ** 2), lower, upper


def errors(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the Monte Carlo errors of the mean and the sd of (N, m) values, (m, 2).

    They are those of independent points, so they overstate those of quasi-random ones.
    """
    values, weights = values[weights > 0], weights[weights > 0]
    unit = np.abs(values).max(axis=0, initial=0) + 1e-300  # fourth powers could overflow
    squares = ((values - weights @ values) / unit) ** 2
    variance = weights @ squares
    of_sd = np.sqrt(weights**2 @ (squares - variance) ** 2) / (2 * np.sqrt(variance) + 1e-300)
    return np.column_stack([np.sqrt(weights**2 @ squares), of_sd]) * unit[:, None]


def systematic(weights: np.ndarray, size: int, offset: float = 0.5) -> np.ndarray:
    """Systematic resampling: ``size`` sorted indices, each as often as its weight says, ±1."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(size) + 1 - offset) / size * totals[-1])


def resample(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``size`` indices of equally weighted draws, in random order."""
    return rng.permutation(systematic(weights, size, rng.random()))
