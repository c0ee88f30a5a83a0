"""Posterior summaries of the parameters: coefficients, variance components and random effects."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin._answers.queries import grouping_named
from bayeslin._diagnostics.convergence import checked
from bayeslin._engines import choose
from bayeslin._engines.fitted import Fitted
from bayeslin._model import Block
from bayeslin._model.named_priors import THRESHOLDS, per_row_sigma
from bayeslin._posterior import Draws, FiniteMoments, Interval
from bayeslin._posterior.diagnostics import COLUMNS
from bayeslin._priors import AtMeans, Correlated, Directional, Foreign, MultivariateNormal, Normal
from bayeslin._threads import blas_for
from bayeslin._warnings import warn

_MAX_COV_SIZE = 10_000  # a matrix of 800 MB


def coef(fitted: Fitted) -> pd.Series:
    mean = fitted.coefficients(fitted.posterior.mean)
    mean = mean if fitted.solution is None else fitted.solution.coef
    order = fitted.posterior.finite_moments.order_of(fitted.reported[0])
    return pd.Series(np.where(order > 1, mean, np.nan), fitted.names, name="coef").iloc[
        fitted.shown
    ]


def cov(fitted: Fitted) -> pd.DataFrame:
    matrix = fitted.reported[0]
    if (count := len(fitted.names)) > _MAX_COV_SIZE:
        raise ValueError(
            f"`cov` would have {count:,} rows and columns, and the limit is {_MAX_COV_SIZE:,}. Use "
            "`summary` for the sds, or `contrast` for a combination."
        )
    table = fitted.posterior.covariance_of(matrix)
    order = np.broadcast_to(fitted.posterior.finite_moments.order_of(matrix), count)
    heavy = np.flatnonzero(order <= 2)
    table[heavy], table[:, heavy] = np.nan, np.nan
    table[heavy, heavy] = np.where(order[heavy] > 1, np.inf, np.nan)
    unknown = fitted.posterior.undefined(matrix)
    table[unknown] = table[:, unknown] = np.nan
    return pd.DataFrame(table, fitted.names, fitted.names, copy=False).iloc[
        fitted.shown, fitted.shown
    ]


def of_kind(fitted: Fitted, kind: str) -> pd.Series:
    names = fitted.problem.hypers.of_kind(kind)
    return pd.Series(hyper(fitted).mean[list(names)], list(names.values()))


def hyper(fitted: Fitted, prob: float = 0.95) -> Interval:
    """Summarise all the hyperparameters, the known ones too."""
    found, orders = fitted.posterior.hyper_interval(prob), fitted.posterior.finite_moments.orders
    order = np.array([*orders, *[np.inf] * len(found.mean)])[: len(found.mean)]
    return FiniteMoments.censor(found, order, positive=True)


def summary(fitted: Fitted, prob: float, at: Any = slice(None)) -> pd.DataFrame:
    """Summarise the coefficients at these positions, then the estimated hyperparameters."""
    posterior, at = fitted.posterior, np.arange(len(fitted.names))[at]
    at = at[at >= fitted.shown.start]
    with blas_for(fitted.problem.size):
        found = posterior.summarise(fitted.rows_of(at), prob)
    table = np.column_stack([*found.values()])
    table[:, :4] += np.outer(fitted.reported[1][at], [1, 0, 1, 1])
    if fitted.solution is not None:  # moving the intercept to the origin has cost digits again
        table[:, 0] = fitted.solution.coef[at] + 0 * table[:, 0]
    own = np.column_stack([*hyper(fitted, prob), *posterior.hyper_errors().values()])
    table = np.vstack([table, own[list(fitted.hyper_names), : len(found)]])
    if fitted.diagnostics is not None:
        table = np.hstack([table, fitted.diagnostics[np.r_[at, -len(fitted.hyper_names) : 0]]])
    names = [*(fitted.names[k] for k in at.tolist()), *fitted.hyper_names.values()]
    return pd.DataFrame(table, names, [*Interval._fields, *COLUMNS][: table.shape[1]])


@np.errstate(over="ignore", invalid="ignore")
def exponentiated(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Return a summary with exp of each coefficient. The other parameters stay as they are."""
    likelihood, posterior = fitted.problem.noise, fitted.posterior
    if likelihood.link.ratio is None:
        raise ValueError(
            f"Under the {likelihood.link.name} link, exp of a coefficient is no ratio. Leave out "
            "`exponentiate`, and use `differences` for effects on the response's scale."
        )
    count, found = len(table) - len(fitted.hyper_names), table.to_numpy(copy=True)
    own, at = found[:count], pd.Index(fitted.names).get_indexer(table.index[:count])
    mean, sd = np.exp(own[:, 0]), np.exp(own[:, 0]) * own[:, 1]  # for MAP: the delta method
    if isinstance(posterior, Draws):
        matrix, shift = fitted.reported
        for part in posterior.blocks(count):
            draws = np.exp(matrix[at[part]] @ posterior.by_coefficient + shift[at[part], None])
            mean[part], sd[part] = draws.mean(axis=1), draws.std(axis=1)
        heavy = ~np.isfinite(own[:, 1])
        mean[heavy] = sd[heavy] = np.inf
        own[:, 4:6] *= (sd / own[:, 1])[:, None]  # the Monte Carlo errors
    own[:, :4] = np.column_stack([mean, sd, np.exp(own[:, 2:4])])
    return pd.DataFrame(found, table.index, table.columns)


def diagnostics(fitted: Fitted) -> pd.Series:
    found = fitted.posterior.diagnostics
    if fitted.diagnostics is not None:
        table = pd.DataFrame(fitted.diagnostics[fitted.shown], columns=COLUMNS)
        found = {"r_hat": table["r_hat"].max(), **table[["ess_bulk", "ess_tail"]].min()} | found
    return pd.Series(found, dtype=float, name="diagnostics")


def noise_smooth_sds(fitted: Fitted) -> list[str]:
    """Return the coefficients of a noise formula's smooths, which say little one by one."""
    if (model := fitted.priors.noise) is None:
        return []
    return [f"log_sigma[{model.names[k]}]" for each in model.smooth_sds for k in each.columns]


def population_level(fitted: Fitted, prob: float, most: int | None = None) -> pd.DataFrame:
    """Return `summary` without the random effects or the smooths' basis coefficients."""
    design = fitted.dataset.design
    fixed = [k + design.intercept for term in design.effects for k in term.columns]
    shown = np.array([0] * design.intercept + fixed[:most], int)
    return summary(fitted, prob, shown).drop(noise_smooth_sds(fitted))


def leading(fitted: Fitted, prob: float, most: int | None = None) -> tuple[pd.DataFrame, int]:
    """Return the table that is printed, and how many coefficients it leaves out."""
    table = population_level(fitted, prob, most)
    hidden = len(fitted.names[fitted.shown]) + len(fitted.hyper_names) - len(table)
    return table.iloc[:, : None if fitted.has_chains else 4], hidden


def group_effects(fitted: Fitted, name: str, prob: float) -> pd.DataFrame:
    design = fitted.dataset.design
    grouping = grouping_named(design, name, "`grouping`")
    rows = fitted.rows_of(grouping.columns.T.ravel() + design.intercept)
    with blas_for(fitted.problem.size):
        found = fitted.posterior.interval(rows, prob)
    counts = fitted.dataset.factor.level_counts(design, design.groupings.index(grouping))
    counts = counts.repeat(len(grouping.effects))
    axes = [list(grouping.levels), grouping.effects]
    index = pd.MultiIndex(
        axes, np.indices([*map(len, axes)]).reshape(2, -1), names=["level", "effect"]
    )
    table = pd.DataFrame(found._asdict(), index)
    return table.assign(n=counts if np.isnan(counts).any() else counts.astype(int))


def priors(fitted: Fitted) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for block in sorted(fitted.priors.blocks, key=lambda block: block.columns[0]):
        if isinstance(block.prior, Correlated):
            found |= _of_correlated(fitted, block)
            continue
        if isinstance(block.prior, Directional):
            sides = zip(block.prior.directions, block.prior.scales, strict=True)
            found |= {f"{block.name}[{side}]": Normal(0, scale) for side, scale in sides}
            continue
        overall = [at in fitted.priors.overall for at in block.columns]
        if _is_joint(block):
            found[block.name] = AtMeans(block.prior) if any(overall) else block.prior
            continue
        for k, at in enumerate(block.columns):
            own = _one_of(block, k)
            found[fitted.names[at]] = AtMeans(own) if overall[k] else own
    if fitted.priors.at_means:
        found["Intercept"] = AtMeans(found["Intercept"])
    if not fitted.problem.noise.additive:
        return _of_likelihood(fitted, found)
    sigma, per_row = fitted.priors.sigma, fitted.dataset.roles.sigma
    found["sigma"] = sigma.distribution if isinstance(sigma, Foreign) else sigma
    if per_row is not None:
        found["sigma"] = per_row_sigma(per_row)
    if (noise := fitted.priors.noise) is not None:
        if noise.centre.any() and not noise.stated_sigma:
            found["sigma"] = AtMeans(found["sigma"])
        found |= {
            each.name: each.prior for each in fitted.problem.noise.parameters[1:] if each.prior
        }
        mixed = (noise.rotation != np.eye(len(noise.names))).any(axis=1)
        for name, prior, overall in zip(
            noise.names, noise.priors, mixed & np.array(noise.overall, bool), strict=True
        ):
            if prior and overall:
                found[f"log_sigma[{name}]"] = AtMeans(prior)
    return found | (
        {} if (given := fitted.priors.likelihood).gaussian else {"likelihood": given.option}
    )


def _of_likelihood(fitted: Fitted, found: dict[str, Any]) -> dict[str, Any]:
    likelihood: Any = fitted.problem.noise
    if likelihood.absorbs_intercept:
        del found["Intercept"]
        found[THRESHOLDS] = (
            AtMeans(likelihood.prior) if fitted.priors.at_means else likelihood.prior
        )
    else:
        for each in likelihood.parameters:
            foreign = isinstance(each.prior, Foreign)
            found[each.name] = each.prior.distribution if foreign else each.prior
    link = {} if likelihood.link == likelihood.links[0] else {"link": likelihood.link.name}
    return found | {"likelihood": likelihood.option} | link


def _of_correlated(fitted: Fitted, block: Block) -> dict[str, Any]:
    covariance = next(each for each in fitted.problem.covariances if each.block is block)
    found = {
        each.block.name if each.block else each.name: each.block.prior if each.block else each.prior
        for each in covariance.parameters
    }
    moved = (
        not block.prior.stated and (block.prior._to_reported != np.eye(covariance.effects)).any()
    )
    return {name: AtMeans(prior) if moved else prior for name, prior in found.items()}


def _is_joint(block: Block) -> bool:
    matrix = np.ndim(getattr(block.prior, "penalty", 0)) == 2
    vector = isinstance(block.prior, Foreign) and bool(block.prior.distribution.shape())
    return block.estimated or matrix or vector or isinstance(block.prior, MultivariateNormal)


def _one_of(block: Block, k: int) -> Any:
    if isinstance(block.prior, Foreign):
        return block.prior.distribution
    values = block.prior._parameters().values()
    return type(block.prior)(*(value[k] if np.ndim(value) else value for value in values))


def compare_methods(fitted: Fitted, seed: int | None) -> pd.DataFrame:
    nuts = summary(_by(fitted, "nuts", seed), 0.95)
    others = {}
    best = "collapsed" if choose(fitted.problem) == "collapsed" else "exact"
    for method in (best, "map"):
        try:
            others[method] = summary(_by(fitted, method, None), 0.95)
        except ValueError as error:
            warn(f"The {method} columns are left empty. {error}")
            others[method] = nuts * np.nan
    exact = others[best]
    errors = {k: np.hypot(nuts[k], exact.get(k, 0)) for k in ("mcse_mean", "mcse_sd")}
    return pd.DataFrame(
        {
            f"{best}_mean": exact["mean"],
            f"{best}_sd": exact["sd"],
            "map": others["map"]["mean"],
            "nuts_mean": nuts["mean"],
            "nuts_sd": nuts["sd"],
            "z_mean": (nuts["mean"] - exact["mean"]) / errors["mcse_mean"],
            "z_sd": (nuts["sd"] - exact["sd"]) / errors["mcse_sd"],
            "ess_bulk": nuts["ess_bulk"],
            "r_hat": nuts["r_hat"],
        }
    )


def _by(fitted: Fitted, method: str, seed: int | None) -> Fitted:
    if method == fitted.method and seed is None:
        return fitted
    changes = {"method": method} | ({} if seed is None else {"seed": seed})
    return checked(fitted.refit(**changes))
