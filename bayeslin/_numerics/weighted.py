"""Summaries of a weighted sample, and their errors. Weights are (N,) and sum to 1."""

import numpy as np

_PARTS = 8


def effective_size(weights: np.ndarray) -> float:
    return float(1 / (weights @ weights))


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


@np.errstate(divide="ignore", invalid="ignore")
def errors(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (m, 5): mcse_mean, mcse_sd, ess_bulk, ess_tail and r_hat of (N, m) values.

    The errors are those of independent points, so they overstate those of evenly spread ones.
    """
    values, weights = values[weights > 0], weights[weights > 0]
    mean, sd, lower, upper = summarise(values, weights, 0.9)
    standard, squared = (values - mean) / sd, weights**2
    tails = [squared @ (beyond - 0.05) ** 2 for beyond in (values <= lower, values >= upper)]
    # Dealt out in turn, since a sample may be ordered by the stage that drew it.
    parts = (np.arange(len(weights)) % _PARTS == np.arange(_PARTS)[:, None]) * weights
    between = ((parts @ standard) ** 2 / parts.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.column_stack(
        [
            sd * np.sqrt(squared @ standard**2),
            sd * np.sqrt(squared @ (standard**2 - 1) ** 2) / 2,
            np.where(sd > 0, effective_size(weights), np.nan),
            np.where(sd > 0, 0.05 * 0.95 / np.maximum(*tails), np.nan),
            (1 - between) ** -0.5,
        ]
    )


def systematic(weights: np.ndarray, size: int, offset: float = 0.5) -> np.ndarray:
    """Return ``size`` rising indices, each as often as its weight says, to within one."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(size) + 1 - offset) / size * totals[-1])


def resample(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``size`` indices of equally weighted draws, in random order."""
    return rng.permutation(systematic(weights, size, rng.random()))
