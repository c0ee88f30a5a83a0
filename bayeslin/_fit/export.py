"""A fit as labelled draws, in ArviZ's layout."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.predictions import noise_draws
from bayeslin._fit.queries import query_of
from bayeslin._posterior import Draws
from bayeslin._posterior.marginals import standard_log_density
from bayeslin._summary import Rows

_DIMS = ("chain", "draw")
_MAX_CELLS = 2.5e8


def draws_tree(fitted: Fitted, rng: np.random.Generator, rows: Rows | None = None) -> xr.DataTree:
    settings, posterior, groups = fitted.options.settings, fitted.posterior, {}
    shape = (settings.chains, settings.draws)
    if isinstance(posterior, Draws):
        phi, hyper = posterior.pooled
        groups["sample_stats"] = _group(shape, {k: v.ravel() for k, v in posterior.stats.items()})
    else:
        phi, hyper = posterior.sample(rng, shape[0] * shape[1])
    values = {name: hyper[:, k] for k, name in fitted.hyper_names.items()}
    scales = [block.scale_name for block in fitted.problem.learnt]
    found = _group(shape, {"coef": fitted.coefficients(phi)}, coefficient=fitted.names)
    found.update(_group(shape, {k: v for k, v in values.items() if k not in scales}))
    if scales:
        found.update(_group(shape, {"scales": hyper[:, 1 : 1 + len(scales)]}, scale=scales))
    groups["posterior"] = found.assign_attrs(inference_library="bayeslin", method=fitted.method)
    if rows is not None:
        groups |= _row_groups(fitted, rows, phi, hyper, shape, rng)
    return xr.DataTree.from_dict(groups)


def _group(shape: tuple[int, int], values: dict[str, np.ndarray], **labels: Any) -> xr.Dataset:
    variables = {
        name: ((*_DIMS, *labels), np.array(draws).reshape(*shape, *draws.shape[1:]))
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
    if (cells := len(phi) * rows.counts.sum()) > _MAX_CELLS:
        raise ValueError(
            f"Draws for every row would be {cells:.2g} numbers, and the limit is {_MAX_CELLS:.2g}. "
            "Pass a sample of the rows, or use `loo`, which works in blocks."
        )
    if rows.unseen:
        raise ValueError("These rows have a new group label. Use `sample_predictive` for them.")
    # ArviZ has no counts, so a row that occurred twice is two observations.
    at, query = np.repeat(np.arange(len(rows.y)), rows.counts.astype(int)), query_of(fitted, rows)
    mean, y, noise = phi @ query.rows[at].T + query.level[at], rows.y[at], query.noise[at]
    sd, df = hyper[:, :1] * np.sqrt(noise), fitted.problem.likelihood and hyper[:, -1:]
    labels = _row_labels(rows.index[at])
    name = fitted.dataset.design.response.replace("/", "÷")  # a slash is a path in a tree
    name += "_" * (name in (*_DIMS, "row"))
    density = standard_log_density((y - mean) / sd, df) - np.log(sd)
    replicas = mean + noise_draws(fitted, hyper, noise, rng)
    return {
        "log_likelihood": _group(shape, {name: density}, row=labels),
        "posterior_predictive": _group(shape, {name: replicas}, row=labels),
        "observed_data": xr.Dataset({name: ("row", y)}, {"row": labels}),
    }
