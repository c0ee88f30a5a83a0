"""The rows that a plot shows: usable ones, and no more than can be seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.roles import Given
from bayeslin._sufficient import Dataset
from bayeslin._sufficient.arrays import Arrays
from bayeslin._terms.categories import codes_among
from bayeslin._terms.rows import filled
from bayeslin._terms.values import as_labels

MOST_ROWS = 5000
SEED = 0x5A3B1E_D07  # not one that the data may have been simulated with

_Block = tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]  # table, y, precision, counts


@dataclass(frozen=True, eq=False)
class Shown:
    """Rows in their first order. All arrays are (n,)."""

    table: pd.DataFrame  # holds the predictors, by name
    y: np.ndarray  # the formula's left side
    precision: np.ndarray
    counts: np.ndarray  # in a sample, also of the rows that each stands for
    total: int  # usable rows in the data, each as often as its count
    sampled: bool

    @property
    def description(self) -> str:
        some = f"a random {len(self.y):,} of " if self.sampled else ""
        return f"{some}{self.total:,} rows"


def split_y(dataset: Dataset, third: Any, y: Any) -> tuple[Any, Any]:
    """Let ``plot(fit, X, y)`` work: an array in third place is y, not that place's option."""
    is_array = isinstance(third, list | tuple) or bool(getattr(third, "shape", ()))
    return (
        (None, third) if dataset.design.formula is None and y is None and is_array else (third, y)
    )


def read_rows(dataset: Dataset, data: Any, y: Any, only: Any = None, **roles: Any) -> Shown:
    """Read the rows as the fit did, keeping a random sample, by count, as they stream past.

    ``only`` maps a column to the labels of the rows that are wanted.
    """
    if dataset.design.formula is None and y is None and isinstance(data, tuple) and len(data) == 2:
        data, y = data
    dataset._check_form(y)
    given = dataset.roles.require(**roles)
    blocks = _of_arrays if dataset.design.formula is None else _of_tables
    rng, total, bar = np.random.default_rng(SEED), 0, np.inf
    table, numbers = pd.DataFrame(), np.empty((0, 4))
    for frame, *columns in blocks(dataset, data, y, given):
        for name, labels in (only or {}).items():
            wanted = codes_among(labels, as_labels(name, frame[name])) >= 0
            frame, columns = frame[wanted], [column[wanted] for column in columns]
        total += int(columns[-1].sum())
        table = pd.concat([table, frame]) if len(table) else frame
        keys = rng.random(len(frame)) / columns[-1]
        numbers = np.vstack([numbers, np.column_stack([*columns, keys])])
        if len(numbers) > MOST_ROWS:
            order = np.argpartition(numbers[:, 3], MOST_ROWS)
            kept, bar = np.sort(order[:MOST_ROWS]), min(bar, numbers[order[MOST_ROWS], 3])
            table, numbers = table.iloc[kept], numbers[kept]
    if not total:
        raise ValueError("The data have no usable rows. Fill in the columns that the model uses.")
    response, precision, counts = numbers.T[:3]
    counts = np.maximum(counts, 1 / bar)  # priority sampling: sums over the sample are unbiased
    return Shown(table.reset_index(drop=True), response, precision, counts, total, bar < np.inf)


def read_places(dataset: Dataset, data: Any, y: Any, counts: Any, only: Any = None) -> Shown:
    """Read rows whose places alone are drawn, so that arrays of weights need not be passed."""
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


def _of_tables(dataset: Dataset, data: Any, _: None, given: Given) -> Iterator[_Block]:
    design = dataset.design
    for batch in dataset.tables(data, given).batches(design.columns, "drop"):
        if n := len(batch.frame):
            precision, counts = filled(batch.precision, n, 1.0), filled(batch.counts, n, 1.0)
            yield batch.frame[list(design.columns)], design.observe(batch.frame), precision, counts


def _of_arrays(dataset: Dataset, X: Any, y: Any, given: Given) -> Iterator[_Block]:
    for slab in Arrays(X, y, given).slabs(dataset.design, "drop"):
        keep, _ = slab.usable()
        precision, counts = (filled(v, int(keep.sum()), 1.0) for v in slab.weighing.take(keep))
        table = pd.DataFrame(slab.x[keep], columns=list(dataset.design.names), dtype=float)
        yield table, slab.y[keep], precision, counts
