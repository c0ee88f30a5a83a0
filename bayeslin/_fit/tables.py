"""Tables of a fit's parameters."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted, run
from bayeslin._fit.convergence import checked
from bayeslin._model import Block
from bayeslin._posterior import Interval, Tails
from bayeslin._posterior.diagnostics import COLUMNS
from bayeslin._priors import AtMeans, Foreign, MultivariateNormal
from bayeslin._threads import blas_for
from bayeslin._warnings import warn


def coef(fitted: Fitted) -> pd.Series:
    mean = fitted.coefficients(fitted.posterior.moments()[0])
    mean = mean if fitted.solution is None else fitted.solution.coef
    order = fitted.posterior.tails.order_of(fitted.reported[0])
    return pd.Series(np.where(order > 1, mean, np.nan), fitted.names, name="coef")


def cov(fitted: Fitted) -> pd.DataFrame:
    matrix = fitted.reported[0]
    root = matrix @ fitted.posterior.moments()[1]
    table = root @ root.T
    order = np.broadcast_to(fitted.posterior.tails.order_of(matrix), len(matrix))
    heavy = np.flatnonzero(order <= 2)
    table[heavy], table[:, heavy] = np.nan, np.nan
    table[heavy, heavy] = np.where(order[heavy] > 1, np.inf, np.nan)
    return pd.DataFrame(table, fitted.names, fitted.names)


def hyper(fitted: Fitted, prob: float = 0.95) -> Interval:
    """Summarise sigma, the learnt sds and df, the known ones too."""
    found, orders = fitted.posterior.hyper_interval(prob), fitted.posterior.tails.orders
    order = np.array([*orders, *[np.inf] * (len(found.mean) - len(orders))])
    return Tails.censor(found, order, positive=True)


def summary(fitted: Fitted, prob: float) -> pd.DataFrame:
    matrix, shift = fitted.reported
    with blas_for(len(matrix)):
        found = fitted.posterior.interval(matrix, prob)
    table = np.column_stack(found) + np.outer(shift, [1, 0, 1, 1])
    if fitted.solution is not None:  # moving the intercept to the origin has cost digits again
        table[:, 0] = coef(fitted)
    table = np.vstack([table, np.column_stack(hyper(fitted, prob))[list(fitted.hyper_names)]])
    columns: tuple[str, ...] = Interval._fields
    if fitted.diagnostics is not None:
        table, columns = np.hstack([table, fitted.diagnostics]), (*columns, *COLUMNS)
    return pd.DataFrame(table, [*fitted.names, *fitted.hyper_names.values()], list(columns))


def priors(fitted: Fitted) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for block in sorted(fitted.priors.blocks, key=lambda block: block.columns[0]):
        overall = [at in fitted.priors.overall for at in block.columns]
        if _is_joint(block):
            found[block.name] = AtMeans(block.prior) if any(overall) else block.prior
            continue
        for k, at in enumerate(block.columns):
            own = _one_of(block, k)
            found[fitted.names[at]] = AtMeans(own) if overall[k] else own
    if fitted.priors.at_means:
        found["Intercept"] = AtMeans(found["Intercept"])
    sigma, per_row = fitted.priors.sigma, fitted.dataset.roles.sigma
    if per_row is None:
        found["sigma"] = sigma.distribution if isinstance(sigma, Foreign) else sigma
    else:
        found["sigma"] = "known for each row" + f" ({per_row})" * isinstance(per_row, str)
    return found | ({"likelihood": noise} if (noise := fitted.priors.likelihood) else {})


def _is_joint(block: Block) -> bool:
    matrix = np.ndim(getattr(block.prior, "penalty", 0)) == 2
    return block.learnt or matrix or isinstance(block.prior, MultivariateNormal)


def _one_of(block: Block, k: int) -> Any:
    if isinstance(block.prior, Foreign):
        return block.prior.distribution
    values = block.prior._parameters().values()
    return type(block.prior)(*(value[k] if np.ndim(value) else value for value in values))


def compare_methods(fitted: Fitted, seed: int | None) -> pd.DataFrame:
    nuts = summary(_by(fitted, "nuts", seed), 0.95)
    others = {}
    for method in ("exact", "map"):
        try:
            others[method] = summary(_by(fitted, method, None), 0.95)
        except ValueError as error:
            warn(f"The {method} columns are left empty. {error}")
            others[method] = nuts * np.nan
    exact = others["exact"]
    return pd.DataFrame(
        {
            "exact_mean": exact["mean"],
            "exact_sd": exact["sd"],
            "map": others["map"]["mean"],
            "nuts_mean": nuts["mean"],
            "nuts_sd": nuts["sd"],
            "z_mean": (nuts["mean"] - exact["mean"]) / nuts["mcse_mean"],
            "z_sd": (nuts["sd"] - exact["sd"]) / nuts["mcse_sd"],
            "ess_bulk": nuts["ess_bulk"],
            "r_hat": nuts["r_hat"],
        }
    )


def _by(fitted: Fitted, method: str, seed: int | None) -> Fitted:
    if method == fitted.method and seed is None:
        return fitted
    changes = {"method": method} | ({} if seed is None else {"seed": seed})
    return checked(run(fitted.dataset, fitted.options.changed(**changes)))
