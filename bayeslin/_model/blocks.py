"""Coefficients that share a prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Block:
    """Columns count the intercept, if any, as 0."""

    name: str
    columns: np.ndarray
    prior: Any

    @property
    def estimated(self) -> bool:
        """Whether the block is Normal given its variance components."""
        return self.prior._has_hyperparameters

    @property
    def gaussian(self) -> bool:
        return self.prior._gaussian

    @property
    def loc(self) -> np.ndarray:
        return np.broadcast_to(getattr(self.prior, "loc", 0.0), self.columns.shape)

    def check_size(self) -> None:
        self.prior._check_covers(len(self.columns), self.name)

    @cached_property
    def precision_root(self) -> tuple[np.ndarray, np.ndarray]:
        return self.prior._precision_root(len(self.columns))
