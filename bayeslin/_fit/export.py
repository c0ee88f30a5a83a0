"""A fit as labelled draws in ArviZ's groups, for `Fit.to_arviz` and for saved files."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayeslin._answers import generalised
from bayeslin._answers.forecasts import Forecaster
from bayeslin._answers.queries import query_of, scored_rows, usable_table
from bayeslin._engines.fitted import Fitted, check_size
from bayeslin._fit.draws import as_reported
from bayeslin._fit.prior_only import rows_with_response
from bayeslin._model import prior_density
from bayeslin._model.named_priors import THRESHOLDS
from bayeslin._model.prior_draws import check_proper, draw_prior
from bayeslin._model.resolve import INTERCEPT
from bayeslin._posterior import Draws
from bayeslin._posterior.base import projected
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._sufficient import Rows
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._terms.limits import MAX_COLUMNS

_DIMS = ("chain", "draw")
# Draws that a file holds only for ArviZ are cut to 4 MB, but no fewer than give a usable ESS.
_FILE_CELLS, _MIN_FILE_DRAWS = 500_000, 400
# A file stacks each kind of parameter in one variable, since HDF5 is slow to write many.
_STACKED = {
    "scale": ("scales", "scale"),
    "correlation": ("correlations", "correlation"),
    "noise": ("noise", "noise_parameter"),
}

# By name: (draws, ...) values, and the labels along the second axis by its dimension's name.
_Variables = dict[str, tuple[np.ndarray, dict[str, Any]]]


class _Data(NamedTuple):
    rows: Rows  # each as often as its count, since ArviZ has no counts
    labels: dict[str, np.ndarray]
    predictors: dict[str, np.ndarray]
    observed: bool  # whether the rows' y is real


def to_tree(
    fitted: Fitted, rng: np.random.Generator, prior: bool, data: Any, y: Any, **roles: Any
) -> xr.DataTree:
    problem, (chains, size) = fitted.problem, _counts(fitted)
    fitted.posterior.check_drawable(fitted.reported[0])
    check_size(size * len(fitted.names), "Draws of the coefficients", "Lower `draws`.")
    if prior:
        check_proper(problem, fitted.names)
    read = None if data is None else _read(fitted, size, data, y, **roles)
    phi, hyper = _sample(fitted, rng, size)
    groups: dict[str, xr.Dataset] = {}
    if fitted.is_prior:
        groups |= _drawn(fitted, "prior", 1, phi, hyper, read, rng)
    else:
        if prior:
            groups["log_prior"] = _group(chains, _log_prior(fitted, phi, hyper))
        groups |= _drawn(fitted, "posterior", chains, phi, hyper, read, rng) | _stats(fitted)
        if prior:
            groups |= _drawn(fitted, "prior", 1, *draw_prior(problem, rng, size), read, rng)
    if read and read.observed:
        groups["observed_data"] = _by_row(read, {fitted.dataset.design.response: read.rows.y})
    if read and (constant := (read.predictors if "prior" in groups else {}) | read.rows.auxiliary):
        groups["constant_data"] = _by_row(read, constant)
    return xr.DataTree.from_dict(groups)


def file_tree(fitted: Fitted, rng: np.random.Generator) -> xr.DataTree:
    """Return quicker draws, fewer if the model is wide, and no random effects if very wide."""
    posterior, hypers, names = fitted.posterior, fitted.problem.hypers, fitted.names
    chains, size = _counts(fitted)
    if not fitted.has_chains:
        size = min(size, max(_FILE_CELLS // len(names), _MIN_FILE_DRAWS))
    if len(names) > MAX_COLUMNS + 1:
        names = names[: fitted.problem.size]
    rows = sparse.csr_array(fitted.reported[0][: len(names)])
    if isinstance(posterior, Draws) and size == posterior.nodes:
        coef, hyper = projected(posterior.pooled[0], rows), posterior.pooled[1]
    else:
        coef, hyper = posterior.project(rng, size, rows)
    coef += fitted.reported[1][: len(names)]
    if fitted.shown.start and fitted.is_point:  # its draws have an intercept to move
        hyper[:, hypers.places[fitted.problem.noise][0]] -= coef[:, 0]
    coef, names = coef[:, fitted.shown], names[fitted.shown]
    variables: _Variables = {"coef": (coef, {"coefficient": names})} if names else {}
    reported = hypers.reported(hyper)
    for k, name in hypers.estimated.items():
        if (kind := hypers.parameters[k].kind) in _STACKED:
            (name, dimension), own = _STACKED[kind], hypers.of_kind(kind)
            variables[name] = reported[:, list(own)], {dimension: list(own.values())}
        else:
            variables[name] = reported[:, k], {}
    found = _group(chains, variables).assign_attrs(_attributes(fitted))
    return xr.DataTree.from_dict(_stats(fitted) | {"posterior": found})


def _counts(fitted: Fitted) -> tuple[int, int]:
    """Return the number of chains, and of draws in all."""
    if isinstance(fitted.posterior, Draws):
        return len(fitted.posterior.phi), fitted.posterior.nodes
    return 1, fitted.options.settings.chains * fitted.options.settings.draws


def _sample(fitted: Fitted, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(fitted.posterior, Draws):
        return fitted.posterior.pooled[0].copy(), fitted.posterior.pooled[1]
    phi, hyper = fitted.posterior.sample(rng, size)
    fitted.problem.without_intercept(phi, hyper)
    return phi, hyper


def _attributes(fitted: Fitted) -> dict[str, str]:
    return {"inference_library": "bayeslin", "method": fitted.method}


def _stats(fitted: Fitted) -> dict[str, xr.Dataset]:
    if not (isinstance(draws := fitted.posterior, Draws) and draws.stats):
        return {}
    stats: _Variables = {name: (values.flatten(), {}) for name, values in draws.stats.items()}
    return {"sample_stats": _group(len(draws.phi), stats)}


def _drawn(
    fitted: Fitted,
    group: str,
    chains: int,
    phi: np.ndarray,
    hyper: np.ndarray,
    data: _Data | None,
    rng: np.random.Generator,
) -> dict[str, xr.Dataset]:
    """Return the prior's or the posterior's groups. ``phi`` is overwritten."""
    groups, problem = {}, fitted.problem
    if data is not None:
        rows, response = data.rows, fitted.dataset.design.response
        if (query := query_of(fitted, rows)).unseen:
            raise ValueError("These rows have a new group label. Use `sample_predictive` for them.")
        forecaster = Forecaster(fitted, fitted.posterior, forecasts=False)
        values = projected(phi, query.rows)
        values += query.level
        if problem.noise.order:
            lagged_of(fitted.dataset.design, rows)  # refuses repeated times
        if group == "posterior":
            if problem.noise.order:
                density = Neighbours(problem, rows).log_likelihood(phi, hyper)
            elif not problem.noise.additive:
                density = generalised.log_likelihood(fitted, rows, values, hyper)
            else:
                density = forecaster.log_likelihood(rows.y, hyper, query, values)
            groups["log_likelihood"] = _group(chains, {response: (density, data.labels)})
        if problem.noise.additive:
            forecaster.add_noise([values], [query], hyper, rng)
        else:
            generalised.to_response(fitted, values, hyper, rows.auxiliary, rng)
            if "low" in rows.auxiliary:  # as `observed_data` is
                values.clip(rows.auxiliary["low"], rows.auxiliary["high"], out=values)
        groups[f"{group}_predictive"] = _group(chains, {response: (values, data.labels)})
    variables, reported = _by_term(fitted, as_reported(fitted, phi)), problem.hypers.reported(hyper)
    if fitted.shown.start:
        del variables[INTERCEPT]
    variables |= {name: (reported[:, k], {}) for k, name in fitted.hyper_names.items()}
    return {group: _group(chains, variables).assign_attrs(_attributes(fitted))} | groups


def _log_prior(fitted: Fitted, phi: np.ndarray, hyper: np.ndarray) -> _Variables:
    problem = fitted.problem
    if fitted.shown.start:  # the thresholds' mean has the intercept's prior
        phi = phi[:, : problem.size].copy()
        phi[:, 0] -= problem.hypers.own(problem.noise, hyper)[:, 0]
    by_term = _by_term(fitted, prior_density.of_coefficients(problem, phi, hyper))
    found = {
        name: (np.where(np.isnan(values), 0, values), labels)
        for name, (values, labels) in by_term.items()
        if not np.isnan(values).all()
    }
    others = prior_density.of_hyperparameters(problem, hyper)
    if fitted.shown.start:
        own = others.pop("likelihood", 0) + others.pop(problem.noise.parameters[0].name, 0)
        others[THRESHOLDS] = found.pop(INTERCEPT)[0] + own
    return found | {name: (values, {}) for name, values in others.items()}


def _by_term(fitted: Fitted, coef: np.ndarray) -> _Variables:
    """Split the coefficients into a variable for each term, with Bambi's names for dimensions."""
    design = fitted.dataset.design
    found: _Variables = {"Intercept": (coef[:, 0], {})} if design.intercept else {}
    levels = {
        grouping.term([k]): {f"{grouping.name}__factor_dim": list(grouping.levels)}
        for grouping in design.groupings
        for k in range(len(grouping.effects))
    }
    for term in design.terms:
        if not term.columns or term.columns[0] + design.intercept >= coef.shape[1]:
            continue
        own = coef[:, term.columns[0] + design.intercept : term.columns[-1] + design.intercept + 1]
        names = [design.names[k] for k in term.columns]
        if names == [term.name]:
            found[term.name] = own[:, 0], {}
        else:
            found[term.name] = (
                own,
                levels.get(term.name) or {f"{term.name}_dim": _within(term.name, names)},
            )
    return found


def _within(term: str, names: list[str]) -> list[str]:
    """Return what the names have in brackets, so that ArviZ's labels read as the summary's do."""
    if all(name.startswith(f"{term}[") and name.endswith("]") for name in names):
        return [name[len(term) + 1 : -1] for name in names]
    labels = [", ".join(re.findall(r"\[(.*?)\](?=:|$)", name)) for name in names]
    return labels if all(labels) and len(set(labels)) == len(labels) else names


def _group(chains: int, variables: _Variables) -> xr.Dataset:
    arrays, coords = {}, dict[str, Any]()
    for name, (values, labels) in variables.items():
        values, dims = values.reshape(chains, -1, *values.shape[1:]), map(_slashless, labels)
        arrays[_variable_name(name)] = (*_DIMS, *dims), values
        coords |= dict(zip(_DIMS, map(np.arange, values.shape), strict=False))
        coords |= {_slashless(dimension): own for dimension, own in labels.items()}
    return xr.Dataset(arrays, coords)


def _by_row(data: _Data, columns: dict[str, np.ndarray]) -> xr.Dataset:
    return xr.Dataset({_variable_name(k): ("row", v) for k, v in columns.items()}, data.labels)


def _slashless(name: str) -> str:
    return name.replace("/", "÷")  # a slash is a path in a tree


def _variable_name(name: str) -> str:
    return _slashless(name) + "_" * (name in (*_DIMS, "row"))


def _read(fitted: Fitted, size: int, data: Any, y: Any, **roles: Any) -> _Data:
    design, data = fitted.dataset.design, list(data) if isinstance(data, Iterator) else data
    data, y, absent = rows_with_response(fitted, data, y)
    read = fitted.dataset.rows if absent else partial(scored_rows, fitted, None)
    rows = read(data, y, warn=True, **roles)
    remedy = "Pass a sample of the rows, or use `loo`, which works in blocks."
    check_size(size * rows.counts.sum(), "Draws for every row", remedy)
    at = np.repeat(np.arange(len(rows.y)), rows.counts.astype(int))
    if design.formula is None:
        table = pd.DataFrame(rows.x, columns=list(design.names))
    else:
        table = usable_table(fitted, data, **roles)
    predictors = {name: _storable(pd.Index(table[name]))[at] for name in design.variables}
    labels = _storable(index := rows.index[at])
    if index.nlevels > 1 or not pd.Index(labels).is_unique:
        labels = np.arange(len(at))
    return _Data(rows.take(at), {"row": labels}, predictors, not absent)


def _storable(index: pd.Index) -> np.ndarray:
    """Return values that netCDF can hold: numbers, times in UTC, or text."""
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    values = index.to_numpy()
    return values if values.dtype.kind in "biufmM" else np.array([*map(str, index)], object)
