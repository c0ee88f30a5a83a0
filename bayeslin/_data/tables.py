"""Tables in memory, of whichever library, as pandas frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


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
    if isinstance(table, Mapping):
        table = _from_mapping(table)
    elif _is_arrow(table):
        table = _from_arrow(table)
    elif not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(table)
    table = _with_nan_as_gap(table)
    names = table.columns.tolist()
    if all(isinstance(name, str) for name in names):
        return table
    prefix = "x" if set(names) == set(range(len(names))) else ""
    return table.set_axis([f"{prefix}{name}" for name in names], axis=1)


def _with_nan_as_gap(table: pd.DataFrame) -> pd.DataFrame:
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
    if table.schema.pandas_metadata is None:
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
                # Arrow lists labels as it met them, which would let row order pick the baseline.
                frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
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
    if isinstance(values, Mapping):
        return pd.Series(dict(values))  # by row label, as `DataFrame.to_dict` gives
    if isinstance(values, set | frozenset):
        raise TypeError(f"Column {name!r} is a set, whose values have no order. Pass a list.")
    if not hasattr(values, "__array__"):
        return list(values) if pd.api.types.is_list_like(values) else values
    array = np.asanyarray(values)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"Column {name!r} has shape {array.shape}. Give each column its own name.")
    return array.reshape(-1) if array.ndim else array[()]
