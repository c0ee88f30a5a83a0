"""The base class of smooths, in their mixed-model form."""

from typing import ClassVar

import numpy as np

from bayeslin._terms.bases import Basis, State
from bayeslin._terms.smooths.coverage import Coverage


class Smooth(Basis):
    """A smooth's penalised part, scaled so that an iid Normal prior is the smoothing penalty.

    A typical row has length 1, so that prior's sd is the typical size of that part.
    """

    # The penalty's null space, besides a constant: products of the inputs at these places.
    null_space: ClassVar[tuple[tuple[int, ...], ...]] = ()

    def penalties(self, state: State) -> np.ndarray | None:
        """Return (directions, columns) if each direction has its own sd.

        A coefficient's prior precision is then the sum over directions of penalty / sd².
        """
        return None

    def coverage(self, state: State) -> Coverage | None:
        """Return where the training rows lie, if their ranges do not say."""
        return None
