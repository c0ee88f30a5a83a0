"""The triangular factor R of a QR factorisation."""

from typing import cast

import numpy as np


def r_factor(matrix: np.ndarray) -> np.ndarray:
    # Some versions of NumPy declare a pair as this mode's result.
    return cast(np.ndarray, np.linalg.qr(matrix, mode="r"))
