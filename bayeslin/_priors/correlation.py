"""Priors on correlated random effects: the LKJ distribution, and a covariance built from it."""

from dataclasses import dataclass

import numpy as np

from bayeslin._priors.base import Prior, ScalePrior


@dataclass(frozen=True, eq=False, repr=False)
class LKJ(Prior):
    """A prior on a correlation matrix: 1 is uniform, and more favours weak correlations.

    >>> bl.LKJ(2)
    LKJ(concentration=2)
    """

    concentration: float = 1.0

    def __post_init__(self) -> None:
        self._check("concentration")


@dataclass(frozen=True, eq=False, repr=False)
class Correlated(Prior):
    """Each level's q random effects are Normal, with estimated sds and correlations.

    In inference they multiply ``(values - centre) @ rotation``, which frees them of the origin.
    """

    effects: tuple[str, ...]
    scales: tuple[ScalePrior, ...]
    correlation: LKJ
    centre: np.ndarray  # (q,): 0 for the intercept
    rotation: np.ndarray  # (q, q)
    stated: bool  # whether the priors are on the effects as reported, and not as centred

    _gaussian = _has_hyperparameters = True

    @property
    def _to_reported(self) -> np.ndarray:
        """The matrix that takes the centred effects to the reported ones."""
        return self.rotation - np.outer(np.array(self.effects) == "1", self.centre @ self.rotation)
