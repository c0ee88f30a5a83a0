"""An estimate of the rounding error in least-squares coefficients computed from the QR factor."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from bayeslin._numerics.triangular import r_factor
from bayeslin._sufficient.factor import Factor
from bayeslin._terms import Design

_EPS = np.finfo(float).eps
_TOLERANCE = 1e-13  # relative; what NIST's certified values can confirm
# Under priors that are not flat only a later `refit` could use the digits, and on a large table
# refinement costs several times the fit.
_LOOSE_TOLERANCE, _LARGE_CELLS = 1e-10, 2**14
_COLLINEAR = 100.0  # the root of a variance inflation factor that costs two digits
_FEW_CELLS = 2**12  # refined in about a millisecond
_SLOWEST_RATE = 0.1  # above it, refinement may not converge


@dataclass(frozen=True, eq=False)
class ErrorEstimate:
    """Least squares from the factor alone. An intercept comes first, and is as reported."""

    r: np.ndarray  # (p, p): of the columns less `centre`
    centre: np.ndarray  # (p,), or all 0 without an intercept
    coef: np.ndarray
    sensitivity: np.ndarray  # (p,): the most that each coefficient moves when the fit moves by 1
    error: np.ndarray  # (p,): an estimate of what rounding cost
    rate: float  # the fraction of an error that one step of refinement leaves


def estimate_error(design: Design, factor: Factor, flat: bool) -> ErrorEstimate | None:
    """Return the unrefined solution if it may lack digits that the rows could give. O(p³).

    ``flat`` says whether the priors may be flat, so that least squares is the answer.
    """
    first, p = int(design.intercept), len(design.coefficient_names)
    if not 0 < p <= factor.n or any(term.kind != "fixed" for term in design.terms):
        return None
    whole, shift = factor.r, np.append(0.0, factor.shift)
    if not first:
        whole = whole.copy()
        whole[0] += whole[0, 0] * shift
        whole, shift = r_factor(whole[:, 1:]), np.zeros(p + 1)
    r, target, rest = whole[:p, :p], whole[:p, p], abs(whole[p, p])
    inverse, singular = dtrtri(r)
    if singular:
        return None
    phi, centre, level = inverse @ target, shift[:p], shift[p]
    inverse[0] -= centre @ inverse
    coef, sensitivity = phi.copy(), np.linalg.norm(inverse, axis=1)
    coef[0] += level - centre @ phi

    # A column of the table is exact until it is centred; a computed one was rounded before.
    lengths = np.linalg.norm(r, axis=0)
    computed = [name not in design.variables for name in design.coefficient_names]
    rounded = np.hypot(lengths, factor.r[0, 0] * centre * computed)
    inflation = float((sensitivity * rounded)[first:].max(initial=1.0))
    if not (rate := _EPS * p * inflation) < _SLOWEST_RATE:
        return None
    # The usual bound, but with the rows' errors in xᵀ(residual) adding up at random.
    noise = rest / np.sqrt(factor.n)
    error = _EPS * sensitivity * (rounded @ np.abs(phi) + inflation * noise)
    error[0] += _EPS * (abs(level) + np.abs(centre) @ np.abs(phi))

    size = np.abs(coef)
    if inflation < _COLLINEAR:
        # A coefficient that happens to lie near 0 is no reason to read the rows again.
        floor = np.linalg.norm(target) / lengths
        floor[0] += abs(level) + np.abs(centre) @ np.abs(phi)
        if factor.n * p <= _FEW_CELLS:
            floor = np.minimum(floor, sensitivity * noise)
        size = np.maximum(size, floor)
    tolerance = _TOLERANCE if flat or factor.n * p <= _LARGE_CELLS else _LOOSE_TOLERANCE
    if not (error > tolerance * size).any():
        return None
    return ErrorEstimate(r, centre, coef, sensitivity, error, rate)
