"""Share a sample of the hyperparameters among a few nodes, at which EP is run (k-means)."""

from typing import NamedTuple

import numpy as np

from bayeslin._hyperparameters import Hypers

_LLOYD_STEPS = 4  # the cells need only be compact, not optimal


class Cells(NamedTuple):
    centres: np.ndarray  # (K, d), as points for `Hypers.bound`
    owners: np.ndarray  # (S,): each draw's cell
    places: np.ndarray  # (S, d): the draws in the coordinates that were clustered
    means: np.ndarray  # (K, d): the centres, likewise

    def shifts(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (S, d) and (d, m), whose product takes (K, m) values at the centres to the draws.

        The slopes are from a regression across the cells.
        """
        root = np.sqrt(np.bincount(self.owners))[:, None]
        design = np.column_stack([self.means, np.ones(len(root))])
        slopes = np.linalg.pinv(design * root, 1e-3)[:-1] @ (values * root)
        return self.places - self.means[self.owners], slopes


def cells_of(hypers: Hypers, points: np.ndarray, count: int) -> Cells:
    """``points`` are draws in random order."""
    if not points.shape[1]:
        return Cells(points[:1], np.zeros(len(points), int), points, points[:1])
    # Near 0, an sd matters by its size and not by its log.
    sds = np.array([hypers.parameters[k].kind == "scale" for k in hypers.estimated])
    middle = np.median(points, axis=0)
    raw = np.where(sds, np.arcsinh(np.exp(np.minimum(points - middle, 50))), points)
    centre, spread = raw.mean(axis=0), raw.std(axis=0) + 1e-12
    places = (raw - centre) / spread
    # Seeds at all distances, since a long tail of sds holds much of the coefficients' variance.
    chances = np.cumsum(0.5 + (places**2).mean(axis=1))
    means = places[np.searchsorted(chances, (np.arange(count) + 0.5) / count * chances[-1])]
    for _ in range(_LLOYD_STEPS):
        nearest = ((means**2).sum(axis=1) - 2 * places @ means.T).argmin(axis=1)
        _, owners, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(owners, each) / sizes for each in places.T])
    raw = centre + spread * means
    with np.errstate(all="ignore"):
        return Cells(np.where(sds, middle + np.log(np.sinh(raw)), raw), owners, places, means)
