"""``local`` and ``neighbors``: check the arguments, read the rows, choose the smoothing."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslin._classic.inputs import fixed_effects_dataset
from bayeslin._classic.local.bandwidth import best_bandwidth, spacing_of
from bayeslin._classic.local.estimates import NoiseEstimate, noise_of, some_rows
from bayeslin._classic.local.kernels import Gaussian, Tricube
from bayeslin._classic.local.nearest import Nearest, best_k
from bayeslin._classic.local.polynomial import LocalPolynomial, polynomial_of
from bayeslin._classic.local.results import LocalFit, NeighborsFit
from bayeslin._scalars import check_count, check_number
from bayeslin._sufficient import Dataset
from bayeslin._warnings import warn

_MAX_DEGREE, _MAX_TERMS = 3, 128  # each query solves for all the terms
_LOCAL_ROWS, _NEIGHBOR_ROWS = 2000, 5000  # the most rows that are left out in turn
_UNEVEN = 100  # ratio of predictors' sds at which one of them hardly affects distances


def local(
    formula: Any,
    data: Any,
    bandwidth: ArrayLike | None = None,
    span: float | None = None,
    degree: int = 1,
    *,
    missing: str = "drop",
    functions: Mapping[str, Callable] | None = None,
    progress: bool | None = None,
) -> LocalFit:
    """Fit a weighted polynomial around each point at which a prediction is asked.

    Takes a formula and a table, or ``X`` and ``y``, as ``fit`` does.

    Args:
        bandwidth: τ in the weights exp(−‖xᵢ − x‖² / 2τ²), in the predictors' units: one number,
            or one per predictor. With neither this nor ``span``, leave-one-out chooses one number.
        span: Use loess's tricube weights on this fraction of the rows instead. As in R, several
            predictors are first divided by their 10% trimmed sds.
        degree: Of the polynomial, 0 to 3, with all cross terms.

    >>> fit = local("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]}, bandwidth=1)
    >>> fit.predict({"x": [2]})["mean"].round(3).tolist()
    [3.031]
    """
    if bandwidth is not None and span is not None:
        raise ValueError("Give `bandwidth` (Gaussian weights) or `span` (loess), not both.")
    span = None if span is None else check_number("span", span)
    degree = check_count("degree", degree, least=0)
    dataset, x, y = _read("local", formula, data, missing=missing, functions=functions)
    _check_terms(x.shape[1], degree)
    width: float | np.ndarray | None = None
    if span is not None:
        units = _trimmed_sds(x)
        smoother = polynomial_of(x, y, units, degree, _tricube(span, x / units))
    elif bandwidth is None:
        _warn_if_uneven(dataset, x)
        smoother = polynomial_of(x, y, np.ones(x.shape[1]), degree, Gaussian(1))
        width = best_bandwidth(smoother, progress)
        smoother = replace(smoother, kernel=Gaussian(width))
    else:
        widths = _bandwidths(bandwidth, dataset.design.names)
        smoother = polynomial_of(x, y, widths / widths[0], degree, Gaussian(widths[0]))
        width = widths if np.size(bandwidth) > 1 else float(widths[0])
    noise = _noise(smoother, some_rows(len(y), _LOCAL_ROWS))
    return LocalFit(dataset, smoother, noise, (x.min(axis=0), x.max(axis=0)), width, span, degree)


def neighbors(
    formula: Any,
    data: Any,
    k: int | None = None,
    *,
    missing: str = "drop",
    functions: Mapping[str, Callable] | None = None,
) -> NeighborsFit:
    """Predict by the mean response of the ``k`` nearest rows.

    Takes a formula and a table, or ``X`` and ``y``, as ``fit`` does. Distance is Euclidean, in
    the predictors' units. Left out, ``k`` is chosen by leave-one-out, up to 2,000.

    >>> fit = neighbors("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]}, k=2)
    >>> fit.predict({"x": [2.4]})["mean"].tolist()
    [3.5]
    """
    from scipy.spatial import KDTree

    k = None if k is None else check_count("k", k)
    dataset, x, y = _read("neighbors", formula, data, missing=missing, functions=functions)
    tree, rows = KDTree(x), some_rows(len(y), _NEIGHBOR_ROWS)
    if k is None:
        _warn_if_uneven(dataset, x)
        k = best_k(tree, y, rows)
    elif k > len(y):
        raise ValueError(f"`k` is {k}, but there are only {len(y)} rows. Use a smaller `k`.")
    smoother = Nearest(tree, y, k)
    return NeighborsFit(dataset, smoother, _noise(smoother, rows), (tree.mins, tree.maxes), k)


def _read(
    caller: str, formula: Any, data: Any, **options: Any
) -> tuple[Dataset, np.ndarray, np.ndarray]:
    dataset, source = fixed_effects_dataset(caller, formula, data, **options)
    rows = dataset.rows(*source)
    x, y = rows.x, rows.y - rows.offset
    if not x.shape[1]:
        raise ValueError(f"`{caller}` needs a predictor to measure distance in, as in 'y ~ x'.")
    if len(y) < 2:
        raise ValueError(f"`{caller}` needs at least 2 rows; found {len(y)}.")
    # Sorted, then shuffled: neither the caller's row order nor y decides between tied rows.
    order = np.lexsort([y, *x.T])[np.random.default_rng(0).permutation(len(y))]
    return dataset, x[order], y[order]


def _noise(smoother: LocalPolynomial | Nearest, rows: np.ndarray) -> NoiseEstimate:
    found = smoother.leave_out(rows)
    return noise_of(smoother.y[rows] - found.mean, found.variance)


def _check_terms(dimensions: int, degree: int) -> None:
    if degree > _MAX_DEGREE:
        raise ValueError(f"`degree` must be from 0 to {_MAX_DEGREE}; found {degree}.")
    if (terms := math.comb(dimensions + degree, degree)) > _MAX_TERMS:
        raise ValueError(
            f"Degree {degree} in {dimensions} predictors has {terms} terms, and `local` takes at "
            f"most {_MAX_TERMS}. Use a lower degree or fewer predictors."
        )


def _bandwidths(bandwidth: ArrayLike, names: tuple[str, ...]) -> np.ndarray:
    given = np.asarray(bandwidth)
    if given.ndim > 1 or given.size not in (1, len(names)):
        raise ValueError(
            f"`bandwidth` must be one number, or one for each of {list(names)}; "
            f"found shape {given.shape}."
        )
    return np.broadcast_to([check_number("bandwidth", b) for b in given.flat], len(names))


def _tricube(span: float, x: np.ndarray) -> Tricube:
    n = len(x)
    size = math.floor(n * min(span, 1) + 1e-5)  # loess's rounding
    if size < 2:
        raise ValueError(
            f"span={span:g} covers fewer than 2 of the {n} rows. Use a span above {2 / n:.3g}."
        )
    return Tricube(size, math.sqrt(max(span, 1)), spacing_of(x))


def _trimmed_sds(x: np.ndarray) -> np.ndarray:
    """Return each predictor's trimmed sd, as loess does, or its sd where that is zero."""
    if x.shape[1] == 1:
        return np.ones(1)
    units, trim = np.ones(x.shape[1]), math.ceil(0.1 * len(x))
    for part in (x, np.sort(x, axis=0)[trim:-trim]):
        if len(part) > 1:
            units = np.where(np.ptp(part, axis=0) > 0, part.std(axis=0, ddof=1), units)
    return units


def _warn_if_uneven(dataset: Dataset, x: np.ndarray) -> None:
    sds = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.nan)
    if np.isnan(sds).all():
        return
    wide, narrow = np.nanargmax(sds), np.nanargmin(sds)
    if sds[wide] > _UNEVEN * sds[narrow]:
        names = dataset.design.names
        warn(
            f"`{names[wide]}` has {sds[wide] / sds[narrow]:,.0f} times the sd of "
            f"`{names[narrow]}`, which therefore hardly counts in distances. Put each predictor "
            "in scale() to weigh them equally."
        )
