"""Predictions for new rows: credible and predictive intervals, draws and scores."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._answers import generalised
from bayeslin._answers.forecasts import Forecaster
from bayeslin._answers.new_levels import NewLevels
from bayeslin._answers.queries import query_of
from bayeslin._engines.fitted import Fitted, check_size
from bayeslin._model.prior_draws import check_proper
from bayeslin._posterior.bulk_intervals import Bands
from bayeslin._posterior.prior_sample import project_prior
from bayeslin._sufficient import NewRows, Rows
from bayeslin._terms.groups import level_columns
from bayeslin._warnings import warn

COLUMNS = ["mean", "mean_sd", "mean_lower", "mean_upper", "obs_sd", "obs_lower", "obs_upper"]


def predict(fitted: Fitted, blocks: Iterable[NewRows], prob: float) -> pd.DataFrame:
    if not fitted.problem.noise.additive:
        table, index = generalised.predict(fitted, blocks, prob)
        return pd.DataFrame(table.T, index, COLUMNS, copy=False)
    posterior, tables, indexes, unknown = fitted.posterior.predictive(), [], [], 0
    forecaster, columns = Forecaster(fitted, posterior), COLUMNS.copy()
    # MAP's observations are plug-in, so they do not share the curve's posterior.
    bands = Bands(fitted.posterior, prob)
    shared = fitted.problem.noise.constant and posterior is fitted.posterior
    if fitted.problem.noise.order:
        columns.insert(4, "obs_mean")
    for block in blocks:
        query = query_of(fitted, block)
        table = np.empty((len(columns), len(query.level)))
        found = bands(query.parts, [query.curve, query.observed] if shared else [query.curve])
        observed = found[1] if shared else forecaster.bands(query, prob)
        table[:4], table[4:] = found[0], observed[4 - len(columns) :]
        for row, name in zip(table, columns, strict=True):
            if not name.endswith("sd"):
                row += query.level
        table[4:, np.isnan(query.noise)] = np.nan
        table[:, block.missing] = np.nan
        unknown += _count_unknown_noise(block)
        tables.append(table)
        indexes.append(block.index)
    _warn_unknown_noise(fitted, unknown, "`obs_*` is")
    table = tables[0] if len(tables) == 1 else np.hstack(tables)
    return pd.DataFrame(table.T, indexes[0].append(indexes[1:]), columns, copy=False)


def linear_predictor(fitted: Fitted, blocks: Iterable[NewRows], prob: float) -> pd.DataFrame:
    if not fitted.problem.noise.additive:
        table, index = generalised.linear_predictor(fitted, blocks, prob)
        return pd.DataFrame(table.T, index, COLUMNS[:4], copy=False)
    bands, tables = Bands(fitted.posterior, prob), []
    for block in blocks:
        query = query_of(fitted, block)
        table = np.array(bands(query.parts, [query.curve])[0]).T
        table += np.outer(query.level, [1, 0, 1, 1])
        tables.append(pd.DataFrame(table, block.index, COLUMNS[:4]))
    return pd.concat(tables)


def design_matrix(fitted: Fitted, blocks: Iterable[NewRows]) -> pd.DataFrame:
    design, blocks = fitted.dataset.design, list(blocks)
    index = blocks[0].index.append([block.index for block in blocks[1:]])
    check_size(len(index) * len(fitted.names), "The design matrix", "Pass fewer rows at a time.")
    found, start = np.ones((len(index), len(fitted.names))), 0
    for block in blocks:
        own = found[start : (start := start + len(block.x))]
        own[:, design.intercept :] = level_columns(
            block.x, block.groups, design.groupings
        ).toarray()
        own[block.missing] = np.nan
    return pd.DataFrame(found, index, fitted.names, copy=False).iloc[:, fitted.shown]


def _count_unknown_noise(block: NewRows) -> int:
    return 0 if block.precision is None else int((np.isnan(block.precision) & ~block.missing).sum())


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
    blocks = list(blocks)
    queries, forecaster = (
        [query_of(fitted, block, sparse=fitted.problem.noise.constant) for block in blocks],
        Forecaster(fitted, fitted.posterior, noise and not prior),
    )
    pieces = [query.rows for query in queries] + ([forecaster.ends.rows] if forecaster.ends else [])
    stack = sparse.vstack if sparse.issparse(pieces[0]) else np.vstack
    rows = stack(pieces) if len(pieces) > 1 else pieces[0]
    if prior:
        check_proper(fitted.problem, fitted.names)
        found, hyper = project_prior(fitted.problem, rng, draws, rows)
    else:
        posterior = fitted.posterior.predictive() if noise else fitted.posterior
        posterior.check_drawable(rows)
        found, hyper = posterior.project(rng, draws, rows)
    stops = np.cumsum([len(query.level) for query in queries])
    *parts, at_ends = np.split(found, stops, axis=1)
    levels = NewLevels(fitted.problem, hyper, rng)
    for query, values in zip(queries, parts, strict=True):
        values += query.level
        levels.add(values, query)
        if noise:
            for k, multipliers in query.marginalised.items():  # all rows are of one new group
                values += levels.effects(k, None) @ multipliers.T
    if not fitted.problem.noise.additive:
        for block, query, values in zip(blocks, queries, parts, strict=True):
            if noise:
                generalised.to_response(fitted, values, hyper, block.auxiliary, rng)
            else:
                generalised.to_mean(fitted, values, hyper, query.members)
    elif noise:
        forecaster.add_noise(parts, queries, hyper, rng, at_ends)
        _warn_unknown_noise(fitted, sum(map(_count_unknown_noise, blocks)), "The draws are")
    return found[:, : stops[-1]]


def _score_additive(fitted: Fitted, rows: Rows, prob: float) -> np.ndarray:
    posterior, query = fitted.posterior.predictive(), query_of(fitted, rows)
    y, table = rows.y - query.level, np.empty((3, len(rows.y)))
    forecaster = Forecaster(fitted, posterior)
    for at in posterior.blocks(len(y)):
        marginal = forecaster.marginal(query, at)
        inside = np.abs(marginal.cdf(y[at]) - 0.5) <= prob / 2
        density = forecaster.log_density(query, at, y[at])
        table[:, at] = (y[at] - marginal.mean) ** 2, density, inside
    return table


def score(fitted: Fitted, rows: Rows, prob: float) -> pd.Series:
    by_row = _score_additive if fitted.problem.noise.additive else generalised.score
    table = by_row(fitted, rows, prob)
    squares, density, coverage = np.average(table, axis=1, weights=rows.counts)
    return pd.Series({"rmse": np.sqrt(squares), "log_density": density, "coverage": coverage})
