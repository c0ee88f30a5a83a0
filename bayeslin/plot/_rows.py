"""Reads the rows that a plot shows: the complete cases, or a random sample of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._fit import fitted_of
from bayeslin._fit.prior_only import rows_with_response
from bayeslin._io.roles import Given
from bayeslin._io.sources import Source
from bayeslin._sufficient import Dataset
from bayeslin._sufficient.arrays import Arrays
from bayeslin._sufficient.held import ArrayResponse
from bayeslin._terms.categories import codes_among
from bayeslin._terms.response import Auxiliary
from bayeslin._terms.rows import filled
from bayeslin._terms.values import as_labels
from bayeslin.plot._results import check_names, dataset_of, is_prior, panel_levels

MAX_ROWS = 5000  # more dots would only hide each other
SEED = 0x5A3B1E_D07  # not one that the data may have been simulated with

_Block = tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray, Auxiliary]  # as in `PlottedRows`


@dataclass(frozen=True, eq=False)
class PlottedRows:
    """Rows in the data's order. All arrays are (n,)."""

    table: pd.DataFrame  # holds the predictors, by name
    y: np.ndarray  # the formula's left side
    precision: np.ndarray
    counts: np.ndarray  # in a sample, also of the rows that each stands for
    auxiliary: Auxiliary  # the response's trials, or its censoring
    total: int  # usable rows in the data, each as often as its count
    sampled: bool
    observed: bool = True  # or else y is a placeholder, for a fit of the prior

    @property
    def description(self) -> str:
        some = f"a random {len(self.y):,} of " if self.sampled else ""
        return f"{some}{self.total:,} rows"

    def take(self, at: np.ndarray) -> "PlottedRows":
        return replace(
            self,
            table=self.table.iloc[at].reset_index(drop=True),
            y=self.y[at],
            precision=self.precision[at],
            counts=self.counts[at],
            auxiliary={name: each[at] for name, each in self.auxiliary.items()},
        )

    def repeated(self, most: int = MAX_ROWS) -> "PlottedRows":
        """Return each row as often as its count; past ``most``, a systematic sample of those."""
        n = len(at := systematic_sample(self.counts, most))
        sampled = bool(self.sampled or n < self.total)
        return replace(self.take(at), counts=np.ones(n), sampled=sampled)


def systematic_sample(counts: np.ndarray, most: int) -> np.ndarray:
    """Return row numbers, each as often as its count or else in proportion to it."""
    ends, n = counts.cumsum(), min(round(counts.sum()), most)
    return ends.searchsorted((np.arange(n) + 0.5) * ends[-1] / n)


def split_y(dataset: Dataset, third: Any, y: Any) -> tuple[Any, Any]:
    """Let ``plot(fit, X, y)`` work: an array in third place is y, not that place's option."""
    is_array = isinstance(third, list | tuple) or bool(getattr(third, "shape", ()))
    return (
        (None, third) if dataset.design.formula is None and y is None and is_array else (third, y)
    )


def with_placeholder(fit: Any, data: Any, y: Any) -> tuple[Any, Any, bool]:
    """Return the rows, and whether a fit of the prior needed a placeholder for their response."""
    if not is_prior(fit):
        return data, y, False
    fitted = fitted_of(fit)
    return rows_with_response(fitted, *_unpaired(fitted.dataset, data, y))


def _unpaired(dataset: Dataset, data: Any, y: Any) -> tuple[Any, Any]:
    paired = isinstance(data, tuple) and len(data) == 2
    return data if paired and dataset.design.formula is None and y is None else (data, y)


def read_rows(
    dataset: Dataset, data: Any, y: Any, only: Any = None, extra: Any = (), **roles: Any
) -> PlottedRows:
    """Read the rows as the fit did, keeping a random sample, by count, as they stream past.

    ``only`` maps a column to the labels of the rows that are wanted. ``extra`` names columns to
    keep besides the formula's.
    """
    data, y = _unpaired(dataset, data, y)
    dataset._check_form(y)
    given = dataset.roles.require(**roles)
    if dataset.design.formula is None:
        blocks = _of_arrays(dataset, data, y, given)
    else:
        blocks = _of_tables(dataset, data, given, extra)
    rng, total, threshold = np.random.default_rng(SEED), 0, np.inf
    table, numbers = pd.DataFrame(), pd.DataFrame()
    for frame, response, precision, counts, auxiliary in blocks:
        own = pd.DataFrame({"y": response, "precision": precision, "counts": counts, **auxiliary})
        for name, labels in (only or {}).items():
            wanted = codes_among(labels, as_labels(name, frame[name])) >= 0
            frame, own = frame[wanted], own[wanted]
        total += int(own["counts"].sum())
        own = own.assign(key=rng.random(len(own)) / own["counts"])
        table = pd.concat([table, frame]) if len(table) else frame
        numbers = pd.concat([numbers, own]) if len(numbers) else own
        if len(numbers) > MAX_ROWS:
            order = np.argpartition(keys := numbers["key"].to_numpy(), MAX_ROWS)
            kept, threshold = np.sort(order[:MAX_ROWS]), min(threshold, keys[order[MAX_ROWS]])
            table, numbers = table.iloc[kept], numbers.iloc[kept]
    if not total:
        raise ValueError("The data have no usable rows. Fill in the columns that the model uses.")
    response, precision, counts, *others, _ = numbers.to_numpy(float).T
    # Priority sampling: with these counts, sums over the sample are unbiased.
    counts = np.maximum(counts, 1 / threshold)
    table, auxiliary = table.reset_index(drop=True), dict(zip(auxiliary, others, strict=True))
    return PlottedRows(
        table, response, precision, counts, auxiliary, total, bool(threshold < np.inf)
    )


def read_by(
    fit: Any, data: Any, y: Any, by: Any = None, levels: Any = None, **roles: Any
) -> tuple[PlottedRows, dict[str, np.ndarray], str]:
    """Return the rows, repeated by their counts, and the row numbers of each level of ``by``.

    ``by`` need not be in the formula. Last comes a note, if some levels are left out.
    """
    dataset, (data, y, placeholder) = dataset_of(fit), with_placeholder(fit, data, y)
    if by is None:
        if levels is not None:
            raise ValueError("`levels` chooses among those of `by`, so name that column too.")
        rows = read_rows(dataset, data, y, **roles).repeated()
        return replace(rows, observed=not placeholder), {"": np.arange(len(rows.y))}, ""
    data = list(data) if isinstance(data, Iterator) else data  # read more than once
    columns = dataset.design.names if dataset.design.formula is None else Source(data).columns
    if not isinstance(by, str):
        raise TypeError(f"`by` must be the name of one column; found {by!r:.60}.")
    check_names(by, list(columns), "by")
    rows = read_rows(dataset, data, y, None, [by], **roles)
    known = as_labels(by, rows.table[by].sort_values()).text()
    names, note = panel_levels(by, list(dict.fromkeys(known)), levels)
    if note:  # so that the sample of rows is spent on the levels that are drawn
        rows = read_rows(dataset, data, y, {by: names}, [by], **roles)
    rows = replace(rows.repeated(), observed=not placeholder)
    labels = as_labels(by, rows.table[by]).text()
    return rows, {name: np.flatnonzero(labels == name) for name in names if name in labels}, note


def read_points(dataset: Dataset, data: Any, y: Any, counts: Any, only: Any = None) -> PlottedRows:
    """Read rows whose positions alone are drawn, so that arrays of weights need not be passed."""
    roles = {
        role: 1.0 if getattr(dataset.roles, role) is True else None
        for role in ("weights", "counts", "sigma")
    }
    return read_rows(
        dataset, data, y, only, **roles | ({} if counts is None else {"counts": counts})
    )


def noise_options(dataset: Dataset, precision: Any) -> dict[str, Any]:
    """Return the arguments that give new rows this precision, if the fit's rows had one."""
    roles = dataset.roles
    if roles.sigma is not None:
        return {"weights": precision, "sigma": 1.0}
    return {} if roles.weights is None else {"weights": precision}


def _of_tables(dataset: Dataset, data: Any, given: Given, extra: Any) -> Iterator[_Block]:
    design, columns = dataset.design, list(dict.fromkeys([*dataset.design.columns, *extra]))
    for batch in dataset.tables(data, given).batches(columns, "drop"):
        if n := len(batch.frame):
            precision, counts = filled(batch.precision, n, 1.0), filled(batch.counts, n, 1.0)
            y, auxiliary = design.observe_all(batch.frame)
            yield batch.frame[columns], y, precision, counts, auxiliary


def _of_arrays(dataset: Dataset, X: Any, y: Any, given: Given) -> Iterator[_Block]:
    if dataset.design.outcome is not None:
        rows = ArrayResponse(X, y, given).rows(dataset.design, "drop", False)
        table = pd.DataFrame(rows.x, columns=list(dataset.design.names), dtype=float)
        yield table, rows.y, rows.precision, rows.counts, rows.auxiliary
        return
    for chunk in Arrays(X, y, given).checked_chunks(dataset.design, "drop"):
        keep, _ = chunk.usable()
        precision, counts = (filled(v, int(keep.sum()), 1.0) for v in chunk.row_weights.take(keep))
        table = pd.DataFrame(chunk.x[keep], columns=list(dataset.design.names), dtype=float)
        yield table, chunk.y[keep], precision, counts, {}
