"""The prior on a tensor-product smooth's penalised part, with an sd for each direction."""

from dataclasses import dataclass

import numpy as np

from bayeslin._priors.base import Prior, ScalePrior


@dataclass(frozen=True, eq=False, repr=False)
class Directional(Prior):
    """Independent Normals, whose precisions sum each direction's penalty over its sd²."""

    directions: tuple[str, ...]
    scales: tuple[ScalePrior, ...]
    penalties: np.ndarray  # (directions, columns): diagonal penalties, which sum to 1 in a column

    _gaussian = _has_hyperparameters = True
