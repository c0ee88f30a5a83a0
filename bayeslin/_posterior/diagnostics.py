"""Rank-normalised R-hat, effective sample sizes and Monte Carlo errors (Vehtari et al., 2021).

These equal ArviZ's, and are tested against them. Importing ArviZ and looping over parameters
would take longer than the sampling, so all parameters are done at once here.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

COLUMNS = ("mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat")
_BATCH_CELLS = 1 << 16
_FEW_LAGS = 23  # autocovariances summed directly; slower chains go on to an FFT


def batches_of(draws: np.ndarray) -> list[np.ndarray]:
    """Split the parameters into batches that stay in cache."""
    return np.array_split(draws, min(len(draws), 1 + draws.size // _BATCH_CELLS))


@np.errstate(divide="ignore", invalid="ignore")
def diagnose(draws: np.ndarray) -> np.ndarray:
    """Take draws (parameters, chains, draws) to a table (parameters, `COLUMNS`)."""
    draws = np.ascontiguousarray(draws)
    total, both = draws[0].size, (1, 2)
    centred = draws - draws.mean(axis=both, keepdims=True)
    sd = np.sqrt((centred**2).mean(axis=both))
    standard = centred / sd[:, None, None]
    squares = standard**2
    halves = _split(draws)
    scores, ordered = _normal_scores(halves)
    middle = _quantile(ordered, 0.5)[:, None, None]
    if halves.size < draws.size:
        ordered = np.sort(draws.reshape(len(draws), -1))
    low, high = (_quantile(ordered, q)[:, None, None] for q in (0.05, 0.95))
    # Single precision halves the time, and its error is far below the estimate's own.
    series = (_split(standard), _split(squares), scores, halves <= low, halves <= high)
    of_mean, of_square, bulk, lower, upper = _ess(np.vstack(series, dtype="f4")).reshape(5, -1)
    r_hat = np.maximum(_r_hat(scores), _r_hat(_normal_scores(np.abs(halves - middle))[0]))
    return np.column_stack(
        [
            sd * np.sqrt(total / (total - 1) / of_mean),
            sd * np.sqrt(((squares**2).mean(axis=both) - 1) / of_square) / 2,
            np.where(sd > 0, bulk, np.nan),
            np.minimum(lower, upper),
            r_hat if draws.shape[1] > 1 else np.full(len(draws), np.nan),
        ]
    )


def _split(draws: np.ndarray) -> np.ndarray:
    """Cut each chain in two, without the middle draw of an odd number."""
    half = draws.shape[2] // 2
    if draws.shape[2] % 2:
        draws = np.delete(draws, half, axis=2)
    return draws.reshape(len(draws), -1, half)


def _quantile(ordered: np.ndarray, prob: float) -> np.ndarray:
    below, fraction = divmod(prob * (ordered.shape[1] - 1), 1)
    left, right = ordered[:, int(below)], ordered[:, int(below) + 1]
    return left + fraction * (right - left)


@lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """Normal scores at ranks 1, 1.5, 2 ... size; ties fall on the halves."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _normal_scores(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each draw's Normal score among its parameter's draws, and those draws in order."""
    size = draws[0].size
    order = draws.reshape(len(draws), size).argsort() + size * np.arange(len(draws))[:, None]
    ordered = draws.ravel()[order]
    table = _score_table(size)
    scores = np.empty(draws.size)
    scores[order] = table[::2]
    row, at = np.nonzero(ordered[:, 1:] == ordered[:, :-1])
    if row.size:
        begins = np.diff(row * size + at, prepend=-2) > 1
        first, last = at[begins], at[np.append(begins[1:], True)] + 1
        shared = table[first + last][np.cumsum(begins) - 1]
        scores[order[row, at]] = scores[order[row, at + 1]] = shared
    return scores.reshape(draws.shape), ordered


def _r_hat(halves: np.ndarray) -> np.ndarray:
    n, means = halves.shape[2], halves.mean(axis=2)
    within = (np.einsum("ijk,ijk->ij", halves, halves) - n * means**2).mean(axis=1) / (n - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + (n - 1) / n)


def _ess(halves: np.ndarray, lags: int = _FEW_LAGS) -> np.ndarray:
    """Geyer's initial monotone sequence estimate, which nearly always ends within a few lags."""
    n, total = halves.shape[2], halves[0].size
    lags = min(lags, n)
    means = halves.mean(axis=2, keepdims=True)
    padded = np.zeros((*halves.shape[:2], n + lags), halves.dtype)
    np.subtract(halves, means, out=padded[..., :n])
    if lags <= _FEW_LAGS:
        # The padding keeps one chain from meeting the next.
        flat = padded.reshape(len(padded), -1)
        shifted = sliding_window_view(flat, flat.shape[1] - lags + 1, axis=1)
        products = np.vecdot(shifted, shifted[:, :1]) / halves.shape[1]
    else:
        spectrum = np.fft.rfft(padded)
        products = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), n + lags)
    covariance = products[:, :lags].astype(float) / n
    within = covariance[:, :1] * n / (n - 1)
    rho = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    last = max((lags - 3) // 2, 0)
    pairs = rho[:, 0 : 2 * last + 2 : 2] + rho[:, 1 : 2 * last + 2 : 2]
    kept = np.logical_and.accumulate(pairs[:, :last] > 0, axis=1)
    rows, stop = np.arange(len(rho)), kept.sum(axis=1)
    tail = np.where(pairs[rows, stop] >= 0, rho[rows, 2 * stop], rho[rows, 2 * stop].clip(0))
    time = 2 * (np.minimum.accumulate(pairs[:, :last], axis=1) * kept).sum(axis=1) - 1 + tail
    ess = total / np.maximum(time, 1 / np.log10(total))
    if lags < n and (unfinished := stop == last).any():
        ess[unfinished] = _ess(halves[unfinished], n)
    return ess
