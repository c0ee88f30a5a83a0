"""Precision weights, frequency counts and known sds: their source, and each row's values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.numbers import as_array, as_column, as_floats, check_length, refuse
from bayeslin._io.options import listed
from bayeslin._io.sources import is_dask

# By role: a column name, an array with a value for each row, or one number for all rows.
Given = Mapping[str, Any]

_RULES = {
    "weights": "Weights must be finite and not negative; 0 leaves a row out.",
    "counts": "Counts must be whole numbers, 0 or more. For relative precisions use `weights=`.",
    "sigma": "A known noise sd must be finite and above 0.",
}
_LARGEST_COUNT = 2.0**53  # past it, floats skip whole numbers


@dataclass(frozen=True)
class Roles:
    """How a fit got each role: None if it did not, a column name, or True for an array."""

    weights: str | bool | None = None
    counts: str | bool | None = None
    sigma: str | bool | None = None  # known for each row; precision = weights / sigma**2
    missing: str = "drop"

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "raise"):
            raise ValueError(f'`missing` must be "drop" or "raise"; found {self.missing!r}.')

    def including(self, **given: Any) -> "Roles":
        """Return these roles and any that are given for the first time."""
        new: dict[str, Any] = {
            role: value if isinstance(value, str) else True
            for role, value in given.items()
            if value is not None and getattr(self, role) is None
        }
        return replace(self, **new)

    def resolve(self, **overrides: Any) -> dict[str, Any]:
        """Return what was passed for each of these roles, or else the fit's; True if neither."""
        if overrides.get("sigma") is not None and self.sigma is None:
            raise ValueError(
                "`sigma` is given for the new rows, but the fit's rows had no sigma of their own. "
                "Leave it out, or pass relative precisions as `weights=`."
            )
        found = {k: getattr(self, k) if v is None else v for k, v in overrides.items()}
        return {role: value for role, value in found.items() if value is not None}

    def require(self, **overrides: Any) -> dict[str, Any]:
        """Return `resolve`, and raise for a role that has no values."""
        given = self.resolve(**overrides)
        for role in (role for role, value in given.items() if value is True):
            raise ValueError(
                f"`{role}` is needed for each row, as a column name or an array. Pass `{role}=`."
            )
        return given


@dataclass(frozen=True, eq=False)
class RowWeights:
    """What the roles say about each row of a chunk."""

    precision: np.ndarray | None
    counts: np.ndarray | None
    wanted: np.ndarray  # False where the weight or the count is zero
    missing_rows: dict[str, np.ndarray]  # row numbers of the missing values, by column

    def take(self, rows: slice | np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the precision and the counts of some rows."""
        return (
            None if self.precision is None else self.precision[rows],
            None if self.counts is None else self.counts[rows],
        )


def named_columns(given: Given) -> tuple[str, ...]:
    return tuple(value for value in given.values() if isinstance(value, str))


def check_named(given: Given, available: tuple[Any, ...]) -> None:
    for role, name in given.items():
        if isinstance(name, str) and name not in available:
            raise ValueError(
                f"`{role}` comes from the column {name!r}, which the data lack"
                + (f" (they have {listed(available)})" if available else "")
                + f". Add it, or pass `{role}=` another name or an array."
            )


def with_arrays(given: Given, rows: int | None = None) -> dict[str, Any]:
    """Return ``given`` with arrays of shape () or (n,), and check n if it is known."""
    arrays = dict(given)
    for role, value in given.items():
        if isinstance(value, str):
            continue
        array = as_array(f"`{role}`", value.compute() if is_dask(value) else value)
        arrays[role] = as_column(f"`{role}`", array) if array.ndim else array
        if array.ndim and rows is not None:
            check_length(f"`{role}`", len(array), rows)
    return arrays


def cut(given: Given, rows: slice) -> dict[str, Any]:
    """Return the part of `with_arrays` that belongs to some rows."""
    part = dict(given)
    for role, value in given.items():
        if not isinstance(value, str) and value.ndim:
            if len(value) < rows.stop:
                check_length(f"`{role}`", len(value), f"at least {rows.stop}")
            part[role] = value[rows]
    return part


def weigh(given: Given, frame: pd.DataFrame | None, index: pd.Index) -> RowWeights:
    """Read and check the roles of a chunk. Names are columns of ``frame``."""
    values, missing_rows, wanted = {}, {}, np.ones(len(index), bool)
    for role, source in given.items():
        name = source if isinstance(source, str) else role
        label = f"`{role}`" if name == role else f"`{role}` (the column `{name}`)"
        if frame is not None and isinstance(source, str):
            source = as_column(label, frame[name])
        column = values[role] = np.broadcast_to(as_floats(label, source), len(index))
        refuse(label, _breaks_rule(role, column), column, index, _RULES[role])
        missing_rows[name] = np.flatnonzero(np.isnan(column))
        wanted &= column != 0
    precision = values.get("weights")
    if (sigma := values.get("sigma")) is not None:
        with np.errstate(all="ignore"):
            precision = values.get("weights", 1.0) / sigma / sigma
        extreme = wanted & (np.isinf(precision) | (precision < np.finfo(float).tiny))
        refuse("`sigma`", extreme, sigma, index, "Its square is out of range: change y's units.")
    return RowWeights(precision, values.get("counts"), wanted, missing_rows)


def _breaks_rule(role: str, values: np.ndarray) -> np.ndarray:
    bad = np.isinf(values) | (values <= 0 if role == "sigma" else values < 0)
    if role == "counts":
        bad |= (np.floor(values) < values) | (values > _LARGEST_COUNT)
    return bad
