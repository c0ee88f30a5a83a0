"""Coefficients that share a prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin._priors import MultivariateNormal, Normal, Ridge


@dataclass(frozen=True, eq=False)
class Block:
    """Columns count the intercept, if any, as 0."""

    name: str
    columns: np.ndarray
    prior: Any

    @property
    def learnt(self) -> bool:
        """Whether the block is Normal given scales that are learnt."""
        return self.prior._learnt

    @property
    def gaussian(self) -> bool:
        return self.prior._gaussian

    @property
    def loc(self) -> np.ndarray:
        return np.broadcast_to(getattr(self.prior, "loc", 0.0), self.columns.shape)

    @cached_property
    def precision_root(self) -> tuple[np.ndarray, np.ndarray]:
        """Return W with WᵀW the precision (times sigma², for Ridge), and the flat directions."""
        prior, eye = self.prior, np.eye(len(self.columns))
        if isinstance(prior, Normal):
            return eye / prior.scale, eye[:, :0]
        if isinstance(prior, MultivariateNormal):
            root = np.linalg.cholesky(prior.covariance_matrix)
            return solve_triangular(root, eye, lower=True), eye[:, :0]
        penalty = prior.penalty if isinstance(prior, Ridge) else 0.0
        if np.ndim(penalty) < 2:
            kept = np.broadcast_to(penalty, len(eye)) > 0
            return (eye * np.sqrt(penalty))[kept], eye[:, ~kept]
        size = np.sqrt(np.where(np.diag(penalty) > 0, np.diag(penalty), 1))
        values, vectors = np.linalg.eigh(penalty / size / size[:, None])
        kept = values > 1e-13
        root = (vectors[:, kept] * np.sqrt(values[kept])).T * size
        return root, vectors[:, ~kept] / size[:, None]
