"""Which moments of a posterior exist."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Interval(NamedTuple):
    """A mean, an sd and an equal-tailed interval for each of several quantities."""

    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False)
class FiniteMoments:
    """For sigma and each estimated sd: its moments exist below ``order`` (inf if above 2).

    So do those of any combination of coefficients that moves along its (p, k) ``directions``.
    """

    orders: tuple[float, ...]
    directions: tuple[np.ndarray, ...]

    def order_of(self, rows: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray | float:
        lowest: np.ndarray | float = np.inf
        for k, (order, along) in enumerate(zip(self.orders, self.directions, strict=True)):
            if order <= 2:
                size = abs(rows) @ np.abs(along)
                heavy = (np.abs(rows @ along) > 1e-9 * size).any(axis=1)
                if extra is not None:
                    heavy |= extra[:, k] > 0
                lowest = np.minimum(lowest, np.where(heavy, order, np.inf))
        return lowest

    @staticmethod
    def censor(found: Interval, order: np.ndarray | float, positive: bool = False) -> Interval:
        """Replace the moments that do not exist by inf or NaN."""
        if np.min(order, initial=np.inf) > 2:
            return found
        return found._replace(
            mean=np.where(order > 1, found.mean, np.inf if positive else np.nan),
            sd=np.where(order > 2, found.sd, np.where(order > 1, np.inf, np.nan)),
        )
