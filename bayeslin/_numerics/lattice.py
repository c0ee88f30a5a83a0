"""Randomised quasi-Monte Carlo by shifted rank-1 lattice rules, whose replicates give the error.

SciPy's Sobol points would serve, but importing `scipy.stats` takes longer than most fits.
"""

from functools import lru_cache

import numpy as np

# Primes, each with a primitive root.
_ROOTS = {7: 3, 13: 2, 19: 2, 31: 3, 61: 2, 127: 3, 257: 3, 521: 3, 1009: 11, 2017: 5, 4001: 3}


def shifted(size: float, d: int, copies: int, rng: np.random.Generator) -> np.ndarray:
    """Return (copies, about ``size``, d) points in the open unit cube. Copies are independent."""
    n = min(_ROOTS, key=lambda prime: abs(np.log(prime / size)))
    points = np.outer(np.arange(n), _generator(n, d)) % n / n + rng.random((copies, 1, d))
    points -= points >= 1
    # The baker's transform makes a smooth integrand periodic, as a lattice rule needs.
    return np.clip(np.abs(2 * points - 1), 1e-12, 1 - 1e-12)


@lru_cache(maxsize=64)
def _generator(n: int, d: int) -> np.ndarray:
    """Return the generating vector, built component by component (Nuyens and Cools, 2006)."""
    powers = np.array([pow(_ROOTS[n], k, n) for k in range(n - 1)])
    kernel = 2 * np.pi**2 * ((powers / n) ** 2 - powers / n + 1 / 6)
    spectrum, product, strides = np.fft.rfft(kernel), np.ones(n - 1), []
    for _ in range(d):
        errors = np.fft.irfft(spectrum * np.fft.rfft(product).conj(), n - 1)
        best = int(errors.round(7).argmin())  # rounded, so that ties fall alike on every machine
        strides.append(powers[best])
        product *= 1 + 0.05 * np.roll(kernel, -best)
    return np.array(strides)
