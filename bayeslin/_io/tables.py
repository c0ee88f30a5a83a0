"""Convert in-memory tables (Polars, Arrow, dicts, records) to pandas frames."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

_EXACT = np.float64(2**53)  # floats hold every whole number below this


def is_table(value: Any) -> bool:
    """Say whether the value has named columns."""
    if isinstance(value, pd.Series):
        return isinstance(value.name, str)
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    if isinstance(value, list):
        return bool(value) and all(map(_is_record, value))
    return isinstance(value, pd.DataFrame | Mapping) or _is_arrow(value)


def as_frame(table: Any) -> pd.DataFrame:
    """Return a frame whose column names are text; unnamed columns become x0, x1, ..."""
    if isinstance(table, list) and is_table(table):
        keys = dict.fromkeys(key for row in table for key in row)
        table = {key: [row.get(key, np.nan) for row in table] for key in keys}
    if isinstance(table, Mapping):
        table = _from_mapping(table)
    elif _is_arrow(table):
        table = _from_arrow(table)
    elif not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(table)
    table = _with_nan_as_missing(table)
    names = table.columns.tolist()
    if all(isinstance(name, str) for name in names):
        return table
    prefix = "x" if set(names) == set(range(len(names))) else ""
    return table.set_axis([f"{prefix}{name}" for name in names], axis=1)


def as_series(values: Any, declared: bool = False) -> pd.Series:
    """Convert an Arrow column. ``declared`` says that a user chose its categories' order."""
    import pyarrow as pa

    column, kind = values.to_pandas(date_as_object=False), values.type
    if pa.types.is_decimal(kind):
        column = column.astype(float)
    elif pa.types.is_dictionary(kind) and not (kind.ordered or declared):
        # Arrow lists labels as it met them, which would let row order pick the baseline.
        return column.cat.reorder_categories(column.cat.categories.sort_values())
    whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale)
    if whole and _is_rounded(column):
        return _exact_integers([v if v is None else int(v) for v in values.to_pylist()], column)
    return column


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join frames with the same columns, end to end, rounding no long whole number."""
    parts = list(frames)
    table = pd.concat(parts)
    table.attrs = parts[-1].attrs
    for name in table:
        if all(part[name].dtype == "category" for part in parts):
            table[name] = table[name].astype("category")
        if any(part[name].dtype.kind in "iu" for part in parts) and _is_rounded(table[name]):
            cells = [cell for part in parts for cell in part[name].tolist()]
            table[name] = _exact_integers(cells, table[name]).array
    return table


def _is_rounded(column: Any) -> bool:
    return column.dtype.kind == "f" and bool((abs(column) >= _EXACT).any())


def _exact_integers(cells: list[Any], floats: pd.Series) -> pd.Series:
    """Return long ids whole: one missing value makes pandas round them to floats."""
    known = [cell for cell in cells if not pd.isna(cell)]
    if not all(isinstance(c, int | np.integer) or (abs(c) < _EXACT and not c % 1) for c in known):
        return floats
    column = pd.Series([None if pd.isna(c) else int(c) for c in cells], floats.index, object)
    return column.astype("Int64") if floats.abs().max() < 2**63 else column


def _with_nan_as_missing(table: pd.DataFrame) -> pd.DataFrame:
    """Arrow and nullable floats can hold a NaN that `isna` does not see."""
    dtypes = enumerate(table.dtypes)
    if floats := [k for k, t in dtypes if t.kind == "f" and not isinstance(t, np.dtype)]:
        table = table.copy(deep=False)
        for k in floats:
            table.isetitem(k, table.iloc[:, k].to_numpy(float, na_value=np.nan))
    return table


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and all(map(pd.api.types.is_scalar, value.values()))


def _is_arrow(value: Any) -> bool:
    kind = type(value)
    streams = hasattr(kind, "__arrow_c_stream__") and hasattr(kind, "schema")
    return streams or hasattr(kind, "collect_schema")


def _from_arrow(table: Any) -> pd.DataFrame:
    import pyarrow as pa

    if hasattr(table, "collect"):
        table = table.collect()
    table = pa.table(table.to_arrow() if hasattr(table, "to_arrow") else table)
    frame = table.to_pandas(date_as_object=False)
    declared = table.schema.pandas_metadata is not None
    for k, (name, dtype) in enumerate(frame.dtypes.items()):
        at = table.schema.get_field_index(str(name))
        if at >= 0 and (dtype == "category" or pa.types.is_integer(table.field(at).type)):
            frame.isetitem(k, as_series(table[at], declared).array)
    return frame


def _from_mapping(table: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _column(name, values) for name, values in table.items()}
    lengths = {name: len(v) for name, v in columns.items() if pd.api.types.is_list_like(v)}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}. Give each a value per row.")
    indexes = [v.index for v in columns.values() if isinstance(v, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError(
            "The Series in the dict have different indexes, so their rows may not belong "
            "together. Align them, or pass `.to_numpy()` of each to pair them by position."
        )
    return pd.DataFrame(columns, index=None if lengths or not columns else [0], copy=False)


def _column(name: Any, values: Any) -> Any:
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return values
    if isinstance(values, Mapping):  # by row label, as `DataFrame.to_dict` gives
        return pd.Series(_column(name, list(values.values())), pd.Series(dict(values)).index)
    if isinstance(values, set | frozenset):
        raise TypeError(f"Column {name!r} is a set, whose values have no order. Pass a list.")
    if hasattr(values, "null_count") and _is_rounded(np.asarray(values)):  # Polars, Arrow
        values = values.to_list() if hasattr(values, "to_list") else values.to_pylist()
    if hasattr(values, "__array__"):
        array = np.asanyarray(values)
        if array.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"Column {name!r} has shape {array.shape}. Give each column its own name."
            )
        values = array.reshape(-1) if array.ndim else array[()]
        if not (np.ma.is_masked(values) and array.ndim and array.dtype.kind in "iu"):
            return values
        values = values.tolist()
    if not pd.api.types.is_list_like(values):
        return values
    column = pd.Series(cells := list(values))
    return (_exact_integers(cells, column) if _is_rounded(column) else column).array
