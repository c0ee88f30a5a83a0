"""Draws of the random effects of levels that a fit has not seen."""

from typing import Any

import numpy as np

from bayeslin._answers.queries import Query
from bayeslin._model import Problem


class NewLevels:
    """One draw of the effects for each new label, however many rows or blocks have it."""

    def __init__(self, problem: Problem, hyper: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, self._hyper, self._rng = problem, hyper, rng
        self._drawn: dict[Any, np.ndarray] = {}

    def effects(self, k: int, label: Any) -> np.ndarray:
        if (k, label) not in self._drawn:
            covariance = self._problem.covariances[k]
            root = covariance.root(self._hyper[:, self._problem.hypers.places[covariance]])
            z = self._rng.standard_normal((*root.shape[:2], 1))
            self._drawn[k, label] = (root @ z)[..., 0]
        return self._drawn[k, label]

    def add(self, eta: np.ndarray, query: Query, at: Any = slice(None)) -> None:
        """Add them in place to (S, n) draws of the linear predictor, in the rows ``at``."""
        for k, own in query.unseen.items():
            labels, multipliers = (each[at] for each in own)
            for row in np.flatnonzero(multipliers.any(axis=1)):
                eta[:, row] += self.effects(k, labels[row]) @ multipliers[row]
