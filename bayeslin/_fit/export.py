"""A fit as labelled draws, in ArviZ's layout."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayeslin._answers.forecasts import Forecaster
from bayeslin._answers.queries import query_of
from bayeslin._engines.fitted import Fitted
from bayeslin._posterior import Draws
from bayeslin._posterior.base import draw_blocks, projected
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._posterior.marginals import standard_log_density
from bayeslin._sufficient import Rows
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._terms.limits import MAX_COLUMNS

_DIMS = ("chain", "draw")
_MAX_CELLS = 2.5e8
# Draws that a file holds only for ArviZ are cut to this many numbers, but no fewer draws.
_BRIEF_CELLS, _FEWEST_DRAWS = 500_000, 400
_VECTORS = {
    "scale": ("scales", "scale"),
    "correlation": ("correlations", "correlation"),
    "noise": ("noise", "noise_parameter"),
}


def draws_tree(
    fitted: Fitted, rng: np.random.Generator, rows: Rows | None = None, brief: bool = False
) -> xr.DataTree:
    """``brief`` is for a file: quicker draws, fewer if wide, and no random effects if very wide."""
    settings, posterior = fitted.options.settings, fitted.posterior
    groups: dict[str, xr.Dataset] = {}
    shape, hypers, names = (settings.chains, settings.draws), fitted.problem.hypers, fitted.names
    brief = brief and not isinstance(posterior, Draws)
    if brief:
        most = max(_BRIEF_CELLS // len(names), _FEWEST_DRAWS)
        shape = shape[0], min(shape[1], -(-most // shape[0]))
    size = shape[0] * shape[1]
    if brief and len(names) > MAX_COLUMNS + 1:
        names = names[: fitted.problem.size]
        coef, hyper = posterior.project(rng, size, fitted.rows_of(slice(len(names))))
        coef += fitted.reported[1][: len(names)]
    else:
        _check_size(size * len(names), "coefficient", "Lower `draws`, or use `summary`.")
        if isinstance(posterior, Draws):
            phi, hyper = posterior.pooled
        elif brief:
            phi, hyper = posterior.project(rng, size, sparse.eye_array(len(names), format="csr"))
        else:
            phi, hyper = posterior.sample(rng, size)
        if rows is not None:
            groups |= _row_groups(fitted, rows, phi, hyper, shape, rng)
        coef = phi.copy() if isinstance(posterior, Draws) else phi
        for at in draw_blocks(size, len(names)):
            coef[at] = fitted.coefficients(coef[at])
    if isinstance(posterior, Draws):
        groups["sample_stats"] = _group(shape, {k: v.ravel() for k, v in posterior.stats.items()})
    elif fitted.method == "collapsed":
        groups["sample_stats"] = _group(shape, {"diverging": np.zeros(size, bool)})
    found, reported = _group(shape, {"coef": coef}, coefficient=names), hypers.reported(hyper)
    for kind in ("sigma", "df", *_VECTORS):
        if (own := hypers.of_kind(kind)) and kind in _VECTORS:
            name, dimension = _VECTORS[kind]
            labels = {dimension: list(own.values())}
            found.update(_group(shape, {name: reported[:, list(own)]}, **labels))
        elif own:
            found.update(_group(shape, {kind: reported[:, min(own)]}))
    groups["posterior"] = found.assign_attrs(inference_library="bayeslin", method=fitted.method)
    return xr.DataTree.from_dict(groups)


def _check_size(cells: float, what: str, cure: str) -> None:
    if cells > _MAX_CELLS:
        raise ValueError(
            f"Draws for every {what} would be {cells:.2g} numbers, and the limit is "
            f"{_MAX_CELLS:.2g}. {cure}"
        )


def _group(shape: tuple[int, int], values: dict[str, np.ndarray], **labels: Any) -> xr.Dataset:
    variables = {
        name: (
            (*_DIMS, *labels),
            (draws if draws.flags.owndata else draws.copy()).reshape(*shape, *draws.shape[1:]),
        )
        for name, draws in values.items()
    }
    return xr.Dataset(variables, dict(zip(_DIMS, map(np.arange, shape), strict=True)) | labels)


def _row_labels(index: pd.Index) -> np.ndarray:
    """Return labels that netCDF can hold: numbers, times in UTC or text, or else positions."""
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    labels = index.to_numpy()
    if labels.dtype.kind not in "biufmM":
        labels = np.array([str(label) for label in index], object)
    return labels if index.nlevels == 1 and pd.Index(labels).is_unique else np.arange(len(index))


def _row_groups(
    fitted: Fitted,
    rows: Rows,
    phi: np.ndarray,
    hyper: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> dict[str, xr.Dataset]:
    cure = "Pass a sample of the rows, or use `loo`, which works in blocks."
    _check_size(len(phi) * rows.counts.sum(), "row", cure)
    # ArviZ has no counts, so a row that occurred twice is two observations.
    at = np.repeat(np.arange(len(rows.y)), rows.counts.astype(int))
    query = query_of(fitted, rows.take(at))
    if query.unseen:
        raise ValueError("These rows have a new group label. Use `sample_predictive` for them.")
    replicas, y = projected(phi, query.rows), rows.y[at]
    replicas += query.level
    forecaster = Forecaster(fitted, fitted.posterior, forecasts=False)
    if fitted.problem.noise.order:
        lagged_of(fitted.dataset.design, rows)  # refuses repeated times
        density = Neighbours(fitted.problem, rows).log_likelihood(phi, hyper)
    else:
        density = np.empty_like(replicas)
        for own in np.array_split(np.arange(len(phi)), min(len(phi), 1 + density.size // 2**16)):
            sd, df = forecaster.sds(hyper[own], query), fitted.problem.noise.df(hyper[own])
            density[own] = standard_log_density((y - replicas[own]) / sd, df) - np.log(sd)
    forecaster.add_noise([replicas], [query], hyper, rng)
    labels = _row_labels(rows.index[at])
    name = fitted.dataset.design.response.replace("/", "÷")  # a slash is a path in a tree
    name += "_" * (name in (*_DIMS, "row"))
    return {
        "log_likelihood": _group(shape, {name: density}, row=labels),
        "posterior_predictive": _group(shape, {name: replicas}, row=labels),
        "observed_data": xr.Dataset({name: ("row", y)}, {"row": labels}),
    }
