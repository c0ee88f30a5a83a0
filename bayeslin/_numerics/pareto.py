"""Pareto-smoothed importance weights (Vehtari et al., 2024), tested equal to ArviZ's."""

import numpy as np
from scipy.special import exprel, logsumexp, softmax

MAX_K = 0.7  # above this, the weights cannot be trusted
_SHORTEST_TAIL = 5
_EVEN = 1e-10  # log weights this close together are equal but for rounding
_FLOOR = np.log(np.finfo(float).tiny)


@np.errstate(all="ignore")
def smooth(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log weights that sum to 1 along the last axis, and the shape k of each set's tail.

    k is inf where the tail is too short to fit, and −inf where the weights are all equal.
    """
    count = log_weights.shape[-1]
    x = (log_weights - log_weights.max(axis=-1, keepdims=True)).reshape(-1, count)
    most = min(int(np.ceil(min(count / 5, 3 * np.sqrt(count)))), count - 1)
    top = np.argpartition(x, -most - 1)[:, -most - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(x, top, 1).argsort(), 1)
    largest = np.take_along_axis(x, top, 1)
    cutoff = np.maximum(largest[:, :1], _FLOOR)
    even = x.min(axis=1) > -_EVEN
    # Repeated draws can tie with the cutoff, so the tails differ in length.
    lengths = np.where(even, 0, (largest > cutoff).sum(axis=1))
    shape = np.where(even, -np.inf, np.inf)
    for length in np.unique(lengths[lengths >= _SHORTEST_TAIL]):
        rows = np.flatnonzero(lengths == length)
        tail, base = largest[rows, -length:], np.exp(cutoff[rows])
        k, scale = _fit(np.exp(tail) - base)
        depth = -np.log1p(-np.arange(0.5, length) / length)
        fitted = np.minimum(np.log(base + scale * depth * exprel(k * depth)), 0)
        x[rows[:, None], top[rows, -length:]] = np.where(np.isfinite(k), fitted, tail)
        shape[rows] = np.where(np.isfinite(k), k, np.inf)[:, 0]
    x -= logsumexp(x, axis=1, keepdims=True)
    return x.reshape(log_weights.shape), shape.reshape(log_weights.shape[:-1])


def _fit(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sorted row's generalised Pareto shape and scale, by Zhang and Stephens (2009)."""

    def shape_at(rate: np.ndarray) -> np.ndarray:
        return np.log1p(-rate[:, None] * excess).mean(axis=1)

    n = excess.shape[1]
    size = 30 + int(np.sqrt(n))
    steps = 1 - np.sqrt(size / np.arange(0.5, size))
    rates = steps[:, None] / (3 * excess[:, int(n / 4 + 0.5) - 1]) + 1 / excess[:, -1]
    shapes = np.array([shape_at(rate) for rate in rates])
    rate = (rates * softmax(n * (np.log(-rates / shapes) - shapes), axis=0)).sum(axis=0)
    k = shape_at(rate)
    # A weak prior, worth ten draws, pulls k towards 0.5.
    return (n * k[:, None] + 5) / (n + 10), (-k / rate)[:, None]
