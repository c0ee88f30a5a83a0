"""Whether ranks are uniform, at a stated rate of false alarms."""

import numpy as np
from scipy import stats

# The most often that a right fit with independent draws fails, for one family by one method.
FALSE_ALARM = 0.001


def position(truth, draws, rng):
    """Return the rank of ``truth`` (k,) among ``draws`` (draws, k), as a number in (0, 1).

    The jitter makes a uniform rank exactly Uniform(0, 1), however few the draws.
    """
    if not (np.isfinite(draws).all() and np.isfinite(truth).all()):
        raise ValueError("A value that is not finite has no rank.")
    return ((draws < truth).sum(axis=0) + rng.random(len(truth))) / (len(draws) + 1)


def p_values(positions):
    """Return a p-value for each column of ``positions`` (simulations, k), corrected for all k.

    Three exact tests look for a bias, a wrong width and any other shape. Bonferroni's correction
    covers the tests and the columns, whatever their dependence.
    """
    n, scores = len(positions), stats.norm.ppf(positions)
    squares = (scores**2).sum(axis=0)
    tests = np.array(
        [
            2 * stats.norm.sf(abs(scores.sum(axis=0)) / np.sqrt(n)),
            2 * np.minimum(stats.chi2.cdf(squares, n), stats.chi2.sf(squares, n)),
            stats.ks_1samp(positions, stats.uniform.cdf, axis=0).pvalue,
        ]
    )
    return np.minimum(1, tests.size * tests.min(axis=0))
