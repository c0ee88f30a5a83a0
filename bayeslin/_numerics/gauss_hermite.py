"""Gauss-Hermite rules for expectations under a standard Normal."""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

_REACH = 7.5  # sds, beyond which the weights are under 1e-12


class Rule(NamedTuple):
    nodes: np.ndarray
    weights: np.ndarray  # which sum to 1


@cache
def rule(count: int) -> Rule:
    """Return the rule of ``count`` nodes, less those too far out to matter."""
    nodes, weights = hermegauss(count)
    kept = np.abs(nodes) < _REACH
    return Rule(nodes[kept], weights[kept] / weights[kept].sum())


@cache
def product(*counts: int) -> Rule:
    """Return the product rule, with (dimensions, N) nodes, less its far corners."""
    rules = [rule(count) for count in counts]
    nodes = np.array(np.meshgrid(*(each.nodes for each in rules), indexing="ij")).reshape(
        len(rules), -1
    )
    weights = reduce(np.multiply.outer, (each.weights for each in rules)).ravel()
    kept = (nodes**2).sum(axis=0) < (_REACH - 1.5 * (len(rules) > 1)) ** 2
    return Rule(nodes[:, kept], weights[kept] / weights[kept].sum())


def rule_for(spread: float, fewest: int, most: int) -> Rule:
    return rule(count_for(spread, fewest, most))


def count_for(spread: float, fewest: int, most: int) -> int:
    """Return how many nodes resolve a function that bends over 1 / ``spread`` sds.

    The middle nodes of n are π / √n apart, so n grows as the spread squared.
    """
    wanted = 2 + 5 * spread + 2.5 * spread**2 if np.isfinite(spread) else most
    return int(min(max(wanted, fewest), most)) | 1
