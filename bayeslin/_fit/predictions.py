"""Predictions for new rows: intervals, draws and scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.queries import Query, query_of
from bayeslin._model.prior_draws import draw_prior
from bayeslin._summary import NewRows, Rows
from bayeslin._warnings import warn

COLUMNS = ["mean", "mean_sd", "mean_lower", "mean_upper", "obs_sd", "obs_lower", "obs_upper"]


def predict(fitted: Fitted, blocks: Iterable[NewRows], prob: float) -> pd.DataFrame:
    posterior, tables, indexes, unknown = fitted.posterior.predictive(), [], [], 0
    for block in blocks:
        query = query_of(fitted, block)
        table = np.empty((len(COLUMNS), len(query.level)))
        table[:4] = posterior.bands(query.rows, prob, query.curve)
        table[4:] = posterior.bands(query.rows, prob, query.observed)[1:]
        for column in (0, 2, 3, 5, 6):
            table[column] += query.level
        table[4:, np.isnan(query.noise)] = np.nan
        table[:, block.missing] = np.nan
        unknown += _count_unknown_noise(query)
        tables.append(table)
        indexes.append(block.index)
    _warn_unknown_noise(fitted, unknown, "`obs_*` is")
    table = tables[0] if len(tables) == 1 else np.hstack(tables)
    return pd.DataFrame(table.T, indexes[0].append(indexes[1:]), COLUMNS, copy=False)


def _count_unknown_noise(query: Query) -> int:
    return int((np.isnan(query.noise) & ~np.isnan(query.level)).sum())


def _warn_unknown_noise(fitted: Fitted, rows: int, what: str) -> None:
    if rows:
        roles = fitted.dataset.roles
        needed = " and ".join(f"`{role}=`" for role in ("weights", "sigma") if getattr(roles, role))
        warn(
            f"{what} NaN in {rows} row(s), whose noise is unknown: the fit gave each row its own. "
            f"Pass {needed or '`weights=`'} for the new rows."
        )


def sample_predictive(
    fitted: Fitted,
    blocks: Iterable[NewRows],
    rng: np.random.Generator,
    draws: int,
    noise: bool,
    prior: bool,
) -> np.ndarray:
    if prior:
        phi, hyper = draw_prior(fitted.problem, rng, draws)
    else:
        phi, hyper = fitted.posterior.predictive().sample(rng, draws)
    parts, effects, unknown = [], dict[Any, np.ndarray](), 0
    for block in blocks:
        query = query_of(fitted, block)
        values = phi @ query.rows.T + query.level
        for k, (labels, multipliers) in query.unseen.items():
            for row in np.flatnonzero(multipliers):
                # One draw for each new label, however many rows or blocks have it.
                if (key := (k, labels[row])) not in effects:
                    effects[key] = hyper[:, k] * rng.standard_normal(draws)
                values[:, row] += multipliers[row] * effects[key]
        if noise:
            values += noise_draws(fitted, hyper, query.noise, rng)
            unknown += _count_unknown_noise(query)
        parts.append(values)
    _warn_unknown_noise(fitted, unknown, "The draws are")
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def noise_draws(
    fitted: Fitted, hyper: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    shape, gaussian = (len(hyper), len(noise)), fitted.problem.likelihood is None
    standard = rng.standard_normal(shape) if gaussian else rng.standard_t(hyper[:, -1:], shape)
    return standard * hyper[:, :1] * np.sqrt(noise)


def score(fitted: Fitted, rows: Rows, prob: float) -> pd.Series:
    posterior, query = fitted.posterior.predictive(), query_of(fitted, rows)
    y, extra, table = rows.y - query.level, query.observed, np.empty((3, len(rows.y)))
    for at in posterior.blocks(len(y)):
        marginal = posterior.marginal(query.rows[at], extra[at])
        inside = np.abs(marginal.cdf(y[at]) - 0.5) <= prob / 2
        density = posterior.log_density(query.rows[at], extra[at], y[at])
        table[:, at] = (y[at] - marginal.mean) ** 2, density, inside
    squares, density, coverage = np.average(table, axis=1, weights=rows.counts)
    return pd.Series({"rmse": np.sqrt(squares), "log_density": density, "coverage": coverage})
