"""Standard deviations of the columns, from the QR factor of the sufficient statistics."""

import numpy as np

from bayeslin._sufficient import Factor

# A spread this small beside the mean is the rounding error of a constant.
_ROUNDING = 4 * np.finfo(float).eps


def column_spreads(factor: Factor, centred: bool) -> np.ndarray:
    """Return weighted sds (with n − 1), or root mean squares; exactly 0 where there is none."""
    mean = factor.means
    sd = np.linalg.norm(factor.r[1:, 1:], axis=0) / abs(factor.r[0, 0])
    if not centred:
        return np.hypot(sd, mean)
    sd[sd <= _ROUNDING * np.abs(mean)] = 0
    return sd * np.sqrt(factor.n / max(factor.n - 1, 1))
