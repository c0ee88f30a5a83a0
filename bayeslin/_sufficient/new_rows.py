"""Rows to predict, encoded in blocks."""

from collections.abc import Callable, Iterator, Set
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.roles import Given, check_named, cut, weigh
from bayeslin._sufficient.arrays import Arrays
from bayeslin._sufficient.qr_accumulator import design_chunks
from bayeslin._sufficient.tables import Tables
from bayeslin._terms import Design
from bayeslin._terms.rows import NewRows
from bayeslin._warnings import warn


def new_rows(
    design: Design, new: Any, given: Given, optional: Set[str], open_: Callable[..., Tables]
) -> Iterator[NewRows]:
    """Yield at least one block. An ``optional`` role that has no values makes the precision NaN."""
    given = {role: np.nan if value is True else value for role, value in given.items()}
    blocks = _of_arrays if design.formula is None else _of_tables
    if design.formula is not None:
        new = open_(new, given)
        new.source.empty_rows = True
    if design.noise is not None:
        mean = design.without_noise()
        if absent := design.variables.keys() - {*mean.variables, *new.source.columns}:
            warn(
                f"These rows have no column `{min(absent)}`, which `noise` reads, so whatever "
                "describes a new observation is NaN. Add the column; the curve does not need it."
            )
            design = mean
    for block, index, roles in blocks(design, new, given, optional):
        encoded = design.encode(block)
        precision = weigh(roles, block, index).precision if roles else None
        if precision is not None:
            precision = np.where(precision > 0, precision, np.nan)  # weight 0: no observation
        yield NewRows(
            encoded.x,
            encoded.offset,
            encoded.missing,
            encoded.groups,
            index,
            precision,
            encoded.noise,
        )


def _of_arrays(
    design: Design, new: Any, given: Given, optional: Set[str]
) -> Iterator[tuple[Any, pd.Index, Given]]:
    arrays = Arrays(np.atleast_1d(new) if np.isscalar(new) else new, None, given)
    given = _available(arrays.given, optional, tuple(getattr(arrays.x, "columns", ())))
    for rows, block in arrays.chunks(design):
        yield block, arrays.index[rows], cut(given, rows)


def _of_tables(
    design: Design, tables: Tables, given: Given, optional: Set[str]
) -> Iterator[tuple[Any, pd.Index, Given]]:
    tables.given = _available(tables.given, optional, tables.source.columns)
    for frame, roles in tables.frames(tuple(design.variables)):
        check_named(roles, tuple(frame.columns) if roles else ())
        for rows in design_chunks(len(frame), design):
            block = frame if rows == slice(0, len(frame)) else frame.iloc[rows]
            yield block, block.index, cut(roles, rows)


def _available(given: Given, optional: Set[str], columns: tuple[Any, ...]) -> dict[str, Any]:
    absent = {r for r in optional if isinstance(given.get(r), str) and given[r] not in columns}
    given = {role: np.array(np.nan) if role in absent else value for role, value in given.items()}
    check_named(given, columns)
    return given
