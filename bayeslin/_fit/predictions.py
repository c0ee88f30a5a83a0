"""Predictions for new rows: intervals, draws and scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.queries import Query, query_of
from bayeslin._model import Problem
from bayeslin._model.prior_draws import draw_prior
from bayeslin._summary import NewRows, Rows
from bayeslin._warnings import warn

_BLOCK_CELLS = 1 << 16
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
    queries = [query_of(fitted, block) for block in blocks]
    stack = sparse.vstack if fitted.problem.coordinates.sparse else np.vstack
    rows = stack([query.rows for query in queries]) if len(queries) > 1 else queries[0].rows
    if prior:
        phi, hyper = draw_prior(fitted.problem, rng, draws)
        found = phi @ rows.T
    else:
        found, hyper = fitted.posterior.predictive().project(rng, draws, rows)
    parts = np.split(found, np.cumsum([len(query.level) for query in queries])[:-1], axis=1)
    levels = _NewLevels(fitted.problem, hyper, rng)
    for query, values in zip(queries, parts, strict=True):
        values += query.level
        for k, (labels, multipliers) in query.unseen.items():
            for row in np.flatnonzero(multipliers.any(axis=1)):
                values[:, row] += levels.effects(k, labels[row]) @ multipliers[row]
        if noise:
            for k, multipliers in query.strangers.items():  # all rows are of one new group
                values += levels.effects(k, None) @ multipliers.T
            add_noise(values, fitted, hyper, query.noise, rng)
    unknown = sum(map(_count_unknown_noise, queries)) * noise
    _warn_unknown_noise(fitted, unknown, "The draws are")
    return found


class _NewLevels:
    """One draw of the effects for each new label, however many rows or blocks have it."""

    def __init__(self, problem: Problem, hyper: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, self._hyper, self._rng = problem, hyper, rng
        self._drawn: dict[Any, np.ndarray] = {}

    def effects(self, k: int, label: Any) -> np.ndarray:
        if (k, label) not in self._drawn:
            covariance = self._problem.covariances[k]
            root = covariance.root(self._hyper[:, self._problem.hypers.places[covariance]])
            z = self._rng.standard_normal((*root.shape[:2], 1))
            self._drawn[k, label] = (root @ z)[..., 0]
        return self._drawn[k, label]


def add_noise(
    values: np.ndarray,
    fitted: Fitted,
    hyper: np.ndarray,
    noise: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Add to (draws, rows) values in place, a few draws at a time to spare memory."""
    step, scale = max(_BLOCK_CELLS // max(len(noise), 1), 1), np.sqrt(noise)
    for at in (slice(start, start + step) for start in range(0, len(hyper), step)):
        values[at] += (
            fitted.problem.noise.standard(hyper[at], len(noise), rng) * hyper[at, :1] * scale
        )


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
