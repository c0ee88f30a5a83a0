"""Rows of a table, put in the terms of a fit's posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._io.roles import weigh
from bayeslin._model.problem import Observations
from bayeslin._summary import NewRows, Rows
from bayeslin._summary.new_rows import _of_arrays, _of_tables
from bayeslin._warnings import warn

_PROBES = 4


@dataclass(frozen=True, eq=False)
class Query:
    """The mean response is ``rows @ phi + level``, plus the effects of new group labels."""

    rows: np.ndarray  # (N, p); zeros where the table has a gap
    level: np.ndarray  # (N,); NaN where it has one
    new_effects: np.ndarray  # (N, scales): their variance, as `Posterior.marginal` takes it
    noise: np.ndarray  # (N,): a new observation's variance over sigma²; NaN if not known
    unseen: dict[int, tuple[np.ndarray, np.ndarray]]  # labels and multipliers, by their sd's place

    @property
    def curve(self) -> np.ndarray | None:
        return self.new_effects if self.unseen else None

    @property
    def observed(self) -> np.ndarray:
        extra = self.new_effects.copy()
        extra[:, 0] = np.nan_to_num(self.noise, nan=1.0)
        return extra


def new_rows(fitted: Fitted, new: Any, **roles: Any) -> Iterator[NewRows]:
    """Encode rows to predict."""
    return fitted.dataset.new_rows(_as_table(fitted, new), **roles)


def counted_rows(fitted: Fitted, new: Any, counts: Any) -> Iterator[tuple[NewRows, np.ndarray]]:
    """Encode rows to average over, with their counts: those given, the fit's column, or 1."""
    design, own = fitted.dataset.design, fitted.dataset.roles.counts
    optional = {"counts"} if counts is None else set()
    given = {"counts": (own if isinstance(own, str) else 1) if optional else counts}
    blocks = _of_arrays if design.formula is None else _of_tables
    for block, index, share in blocks(design, _as_table(fitted, new), given, optional):
        absent = optional and not isinstance(share["counts"], str)
        times = weigh({} if absent else share, block, index).counts
        if absent and own is True and len(index) > 1:
            warn(
                "The fit's counts were an array, so these rows have none and weigh equally. Pass "
                "`counts=` to weigh them, or `counts=1` to keep them equal."
            )
        found = design.encode(block)
        rows = NewRows(found.x, found.offset, found.missing, found.unseen, index, None)
        yield rows, np.ones(len(index)) if times is None else times


def _as_table(fitted: Fitted, new: Any) -> Any:
    """A Series labelled by the predictors is one row, as from `iloc`."""
    predictors = fitted.dataset.design.variables
    is_row = isinstance(new, pd.Series) and predictors and new.name not in predictors
    return new.to_frame().T if is_row and all(name in new.index for name in predictors) else new


def query_of(fitted: Fitted, block: NewRows | Rows) -> Query:
    where, n = fitted.problem.coordinates, len(block.x)
    x, level = block.x, np.full(n, where.level)
    if block.offset is not None:
        level += block.offset
    if isinstance(block, NewRows) and block.missing.any():
        x, level[block.missing] = np.where(block.missing[:, None], 0, x), np.nan
    places = {each.name: k for k, each in enumerate(fitted.problem.learnt, 1)}
    unseen = {places[term]: found for term, found in block.unseen.items()}
    new_effects = np.zeros((n, 1 + len(places)))
    for k, (_, multiplier) in unseen.items():
        new_effects[:, k] = multiplier**2
    noise = np.ones(n) if block.precision is None else 1 / block.precision
    return Query(where.rows(x), level, new_effects, noise, unseen)


def split_sigma(sigma: Any) -> tuple[Any, Any]:
    """Return the option for the model, and the known sd of each row if that is what was given."""
    if hasattr(sigma, "log_prob"):
        return sigma, None
    if isinstance(sigma, str | list | tuple) or getattr(sigma, "ndim", 0) > 0 or _is_column(sigma):
        return 1.0, sigma  # the rows' precisions carry their sds
    return (sigma.item() if hasattr(sigma, "item") else sigma), None


def _is_column(value: Any) -> bool:
    return hasattr(value, "to_numpy")


def observations_of(rows: Rows) -> Observations:
    return Observations(rows.x, rows.y - rows.offset, rows.precision, rows.counts)


def training_rows(fitted: Fitted, data: Any, y: Any, **roles: Any) -> Rows:
    """Return the rows, after checking that they are the ones that the factor was made from."""
    rows, factor = fitted.dataset.rows(data, y, **roles), fitted.dataset.factor
    found = f"{rows.counts.sum():.0f} usable rows, not {factor.n}"
    if rows.counts.sum() == factor.n:
        # Equal rows give equal lengths along any direction, and a few directions tell.
        sizes = np.linalg.norm(factor.r, axis=0)
        probes = np.random.default_rng(0).normal(size=(len(sizes), _PROBES))
        probes /= np.where(sizes > 0, sizes, 1)[:, None]
        along = probes[0] + (rows.x - factor.shift[:-1]) @ probes[1:-1]
        along += np.outer(rows.y - rows.offset - factor.shift[-1], probes[-1])
        lengths = (rows.precision * rows.counts) @ along**2
        expected = ((factor.r @ probes) ** 2).sum(axis=0)
        if not rows.unseen and np.allclose(lengths, expected, rtol=1e-7, atol=0):
            return rows
        found = "other values or weights"
    raise ValueError(
        f"These are not the same rows that the model was fitted on: they have {found}. "
        "Pass the training rows; to judge the fit on other rows, use `score`."
    )
