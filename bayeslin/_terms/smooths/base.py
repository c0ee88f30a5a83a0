"""What every smooth answers."""

from typing import ClassVar

import numpy as np

from bayeslin._terms.bases import Basis, State
from bayeslin._terms.smooths.coverage import Coverage


class Smooth(Basis):
    """A basis of bends, scaled so that one Normal prior on them is the smoothing penalty.

    A typical row has length 1, so that prior's sd is the size of the bends.
    """

    # What the penalty leaves free, besides a constant: products of the inputs at these places.
    straight: ClassVar[tuple[tuple[int, ...], ...]] = ()

    def shares(self, state: State) -> np.ndarray | None:
        """Return (directions, columns) if each direction has its own sd.

        A coefficient's prior precision is then the sum over directions of share / sd².
        """
        return None

    def coverage(self, state: State) -> Coverage | None:
        """Return where the training rows lie, if their ranges do not say."""
        return None
