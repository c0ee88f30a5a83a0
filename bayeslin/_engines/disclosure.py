"""Disclosure control for the sums that a noise formula's posterior keeps at each node.

Each node weighs the rows differently, so its sums are new equations in their responses, and at
full precision they can be solved. Rounding leaves about what the posterior's draws would tell.
It is done when fitting, so that a saved fit gives the same answers as the one in memory.
"""

from dataclasses import replace

import numpy as np

from bayeslin._posterior import Weighted
from bayeslin._solve.noise_formula import WhitenedRows

_ERROR = 0.002  # in a posterior mean, in sds: under half the integration's usual error
_LOG_STEP = 0.01  # of a weight; its errors average out over the sample


def rounded(posterior: Weighted, sums: WhitenedRows) -> tuple[Weighted, WhitenedRows]:
    if posterior.nodes == 1:
        return posterior, sums
    # Rounding errs by a step over √12, in sds of the coefficients given the node.
    step = _ERROR * np.sqrt(12) / np.linalg.norm(posterior.node_weights)
    steps = step * posterior.hypers.sigma(posterior.node_values)[:, None]
    columns, y = sums.columns.copy(), sums.columns[:, -1]
    # A grid of its own for each sum makes the errors independent, even where nodes are alike.
    dither = np.random.default_rng(0).random(y.shape)
    columns[:, -1] = np.where(y != 0, steps * (np.round(y / steps - dither) + dither), 0)
    weights, node_weights = map(_rounded_weights, (posterior.weights, posterior.node_weights))
    posterior = replace(posterior, weights=weights, node_weights=node_weights)
    return posterior, replace(sums, columns=columns)


@np.errstate(divide="ignore")
def _rounded_weights(weights: np.ndarray) -> np.ndarray:
    found = np.exp(_LOG_STEP * np.round(np.log(weights) / _LOG_STEP))
    return found / found.sum()
