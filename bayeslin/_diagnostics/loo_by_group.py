"""The folds and the result table of `loo(by=)`, leave-one-group-out cross-validation."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._diagnostics import generalised_loo
from bayeslin._diagnostics.leave_group_out import leave_groups_out
from bayeslin._diagnostics.plug_in_loo import cross_validate
from bayeslin._engines.fitted import Fitted
from bayeslin._io.numbers import check_length, shared_index
from bayeslin._sufficient import Rows
from bayeslin._terms.values import column_of
from bayeslin._warnings import ConvergenceWarning, warn

_MAX_ERROR = 0.15  # in a log density; less is negligible beside the spread between groups


class Folds(NamedTuple):
    codes: np.ndarray  # of the usable rows
    labels: pd.Index


def folds_of(fitted: Fitted, rows: Rows, by: Any, data: Any, y: Any, **roles: Any) -> Folds:
    """``by`` is a column's name, several joined by colons, or a label for each row."""
    design, given = fitted.dataset.design, fitted.dataset.roles.require(**roles)
    if isinstance(by, str) and design.formula is not None:
        tables = fitted.dataset.tables(data, given)
        names = [by] if by in tables.source.columns else by.split(":")
        batches = tables.batches(list(dict.fromkeys([*design.columns, *names])), "drop")
        keys = pd.concat(
            [batch.frame[names] for batch in batches if len(batch.frame)] or [pd.DataFrame()]
        )
    else:
        if isinstance(by, str) and isinstance(data, pd.DataFrame):
            by = column_of(data, by)
        if np.ndim(by) != 1 or not hasattr(data, "__len__") or isinstance(data, str):
            raise TypeError("`by` must name a column or, for rows in memory, hold their labels.")
        keys = pd.Series(by).to_frame(getattr(by, "name", None) or "group")
        total = len(y) if y is not None else fitted.dataset.tables(data, given).source.rows
        check_length("`by`", len(keys), total or len(rows.y))
        index = shared_index(data=data, y=y, by=by)
        if len(keys) > len(rows.y):
            if index is not None and not index.is_unique:
                raise ValueError("To match `by` to the complete rows, their index must be unique.")
            keys = keys.iloc[rows.index if index is None else index.get_indexer(rows.index)]
        keys = keys.dropna()
    if len(keys) != len(rows.y):
        raise ValueError("`by` has a missing value in a row that the fit used. Give each a label.")
    keys = keys.reset_index(drop=True)  # an index may have a column's name
    codes = keys.groupby(list(keys), observed=True).ngroup().to_numpy()
    if not codes.any():
        raise ValueError("`by` has one level, and leaving that out leaves no rows. Use another.")
    first = keys.iloc[np.unique(codes, return_index=True)[1]]
    return Folds(codes, first.set_index(list(keys)).index)


def loo(fitted: Fitted, rows: Rows, folds: Folds) -> pd.DataFrame:
    if not fitted.problem.noise.additive:
        found = generalised_loo.leave_groups_out(fitted, rows, folds.codes)
    else:
        found = (cross_validate if fitted.is_point else leave_groups_out)(fitted, rows, folds.codes)
    if (alone := np.isnan(found.elpd)).any():
        warn(
            f"Leave-one-out is NaN for {_named(folds.labels[alone])}: without such a group the "
            "posterior is improper, as when it has a coefficient of its own. Use a proper prior."
        )
    if (unreliable := ~alone & ~(found.error < _MAX_ERROR)).any():
        warn(
            f"Leave-one-out is unreliable for {_named(folds.labels[unreliable])}: importance "
            "sampling fails for a group so influential. Fit without such a group, and `score` it.",
            ConvergenceWarning,
        )
    n = np.bincount(folds.codes, rows.counts)
    mean, residual, square = (
        np.bincount(folds.codes, rows.counts * values) / n
        for values in (rows.y - found.residual, found.residual, found.residual**2)
    )
    table = {"mean": mean, "residual": residual, "elpd": found.elpd, "rmse": np.sqrt(square)}
    return pd.DataFrame(table | {"n": n.astype(int)}, folds.labels)


def _named(labels: pd.Index) -> str:
    more = f" and {len(labels) - 5:,} more" * (len(labels) > 5)
    return ", ".join(map(repr, labels[:5].tolist())) + more
