"""The prior on a surface's bends."""

from dataclasses import dataclass

import numpy as np

from bayeslin._priors.base import Prior, ScalePrior


@dataclass(frozen=True, eq=False, repr=False)
class Directional(Prior):
    """Independent Normals, whose precisions are the sums over directions of share / sd²."""

    directions: tuple[str, ...]
    scales: tuple[ScalePrior, ...]
    shares: np.ndarray  # (directions, columns); each column's add up to 1

    _gaussian = _learnt = True
