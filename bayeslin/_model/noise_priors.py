"""Check a noise formula against the rows and the other options, and give it its priors."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin._model.column_spreads import column_spreads
from bayeslin._model.hierarchy import hierarchy
from bayeslin._model.least_squares import least_squares
from bayeslin._model.noise import NoisePriors, NoiseSmooth
from bayeslin._model.variance_components import REST, match_names
from bayeslin._priors import (
    Flat,
    HalfStudentT,
    Laplace,
    Normal,
    StudentT,
    as_coefficient_prior,
    as_scale_prior,
)
from bayeslin._sufficient import Factor
from bayeslin._terms.noise import with_knots
from bayeslin._terms.noise_design import NoiseDesign
from bayeslin._warnings import warn

# The default priors' sds, in the log of the noise's: for a column's sd, and for a level.
_PER_SD, _PER_LEVEL = 2.0, 3.0
_MOST_COLUMNS = 60


def noise_priors(
    design: NoiseDesign, moments: Factor, given: Any, stated_sigma: bool, centred: bool
) -> NoisePriors:
    """``centred`` is whether sigma may be moved to the columns' means."""
    k, p = len(design.names), design.clock.p if design.clock else 0
    if k > _MOST_COLUMNS:
        raise ValueError(
            f"`noise` has {k} coefficients, and the limit is {_MOST_COLUMNS}. Merge levels, lower "
            "a smooth's `k`, or give known sds as `weights`."
        )
    lags = [f"ar[{lag}]" for lag in range(1, p + 1)]
    known = [*(term.name for term in design.terms), *design.names, *["ar"] * bool(p), *lags]
    named = dict(given) if isinstance(given, Mapping) else {REST: given}
    rest = named.pop(REST, None)
    named = match_names({term_name(key): v for key, v in named.items()}, known, "noise_prior")
    spread, loadings = orders = hierarchy(design.orders, True, moments)
    rms, means = column_spreads(moments, centred=False), moments.means[:-1]
    binary = np.isclose(rms[:-1] ** 2, means)
    fixed = [j for term in design.terms if term.kind != "smooth" for j in term.columns]
    x, sizes = orders.residualised(moments.r[1:, 1:-1]), orders.rounded(rms[:-1]) * moments.r[0, 0]
    widening = np.ones(k)
    widening[fixed] = least_squares(
        x[:, fixed], 0 * moments.r[1:, 0], sizes[fixed], moments.n
    ).widening()
    priors, overall, smooth_sds = list[Any]([None] * k), [True] * k, []
    for term in design.terms:
        at = np.array(term.columns, int)
        if term.kind == "smooth":
            default = HalfStudentT(3, float(1 / np.linalg.norm(rms[at])))
            own = as_scale_prior(named.get(term.name) or default, "A smooth's `noise_prior`")
            smooth_sds.append(NoiseSmooth(term.name, at, own))
            continue
        for j in at.tolist():
            if not spread[j]:
                raise ValueError(
                    f"In `noise`, `{design.names[j]}` does not vary, or repeats the other terms, "
                    "so it cannot be told from sigma. Remove it."
                )
            own = named.get(design.names[j], named.get(term.name, rest))
            overall[j] = own is None
            priors[j] = as_noise_prior(
                own or Normal(0, widening[j] * (_PER_LEVEL if binary[j] else _PER_SD / spread[j]))
            )
        if at.size and binary[at].all():
            _check_levels(design, term.name, at, moments, any(priors[j] == Flat() for j in at))
    partial = tuple(as_noise_prior(named.get(lag, named.get("ar", rest)) or Flat()) for lag in lags)
    rotation = np.linalg.inv(
        np.eye(k) + np.reshape([loadings.get(j, np.zeros(k)) for j in range(k)], (k, k))
    )
    for _, at, _ in smooth_sds:
        # Their prior is the same in any rotation, so take the one that the rows keep apart.
        rotation[np.ix_(at, at)] = np.linalg.svd(moments.r[1:, 1 + at])[2].T
    frame = means * centred, rotation, tuple(priors), tuple(overall)
    return NoisePriors(design.names, *frame, tuple(smooth_sds), partial, stated_sigma)


def term_name(key: Any) -> str:
    """Return the term that a key of `noise_prior` stands for."""
    return with_knots(re.sub(r"^log_sigma\[(.*)\]$", r"\1", str(key)))


def as_noise_prior(prior: Any) -> Any:
    found = as_coefficient_prior(prior, "`noise_prior`")
    single = all(isinstance(value, float) for value in found._parameters().values())
    if not (isinstance(found, Flat | Normal | Laplace | StudentT) and single):
        raise TypeError(
            "`noise_prior` takes Flat, or Normal, Laplace or StudentT with single numbers, or a "
            f"dict of those by term; found {found}."
        )
    return found


def _check_levels(
    design: NoiseDesign, term: str, at: np.ndarray, moments: Factor, flat: bool
) -> None:
    counts = np.round(moments.n * moments.means[at])
    names = [f"`{design.names[j]}`" for j in at] + [f"the first level of `{term}`"]
    for k in np.flatnonzero(np.append(counts, moments.n - counts.sum()) == 1)[:1]:
        found = f"In `noise`, {names[k]} has one row, which cannot show how large its noise is"
        if flat:
            raise ValueError(
                f"{found}. Merge it with another level, or use a proper `noise_prior`."
            )
        warn(f"{found}, so its sd mostly follows the prior. Merge it with another level.")
