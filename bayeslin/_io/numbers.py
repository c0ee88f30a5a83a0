"""Convert array-like input to NumPy, and check its type, shape and index."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd


def as_array(name: str, values: Any) -> np.ndarray:
    """Return an array of real numbers or of objects. Nothing is read from a NumPy array."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix. Pass a dense one, as from `.toarray()`.")
    try:
        array = values if np.ma.isMaskedArray(values) else np.asarray(values)
    except ValueError:
        raise ValueError(f"The rows of {name} differ in length. Give it a regular shape.") from None
    if array.dtype.kind in "biufO":
        return array
    if np.can_cast(array.dtype, float):  # JAX's bfloat16 and its like
        return array.astype(float)
    found = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
    raise TypeError(
        f"{name} must hold real numbers; found {found.get(array.dtype.kind, 'text')}. "
        "Convert it, or pass a table and a formula."
    )


def as_column(name: str, values: Any) -> np.ndarray:
    """Return `as_array` of shape (n,), from (n,) or (n, 1)."""
    array = as_array(name, values)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        found = f"shape {array.shape}" if array.ndim else repr(values)[:60]
        raise ValueError(f"{name} must hold one number for each row, shape (n,); found {found}.")
    return array if array.ndim == 1 else array[:, 0]


def is_plain(array: np.ndarray) -> bool:
    """Say whether arithmetic can read the array as it is."""
    return np.can_cast(array.dtype, float) and not np.ma.isMaskedArray(array)


def as_floats(name: str, array: np.ndarray) -> np.ndarray:
    """Return float64, with NaN for a masked or missing value."""
    if np.ma.isMaskedArray(array):
        array = np.where(np.ma.getmaskarray(array), np.nan, np.ma.getdata(array))
    if array.dtype != object:
        return array.astype(float, copy=False)
    array = np.where(pd.isna(array), np.nan, array)
    for kind in set(map(type, array.flat)):
        if not issubclass(kind, Real | Decimal | np.bool_):
            value = next(value for value in array.flat if type(value) is kind)
            raise TypeError(
                f"{name} must hold real numbers; found {value!r:.60}. "
                "Convert it, as with `pandas.to_numeric`."
            )
    return array.astype(float)


def check_length(name: str, found: int, rows: int | str) -> None:
    if found != rows:
        raise ValueError(f"{name} has {found} values for {rows} rows. Give one for each row.")


def shared_index(**inputs: Any) -> pd.Index | None:
    """Return the index of the pandas inputs. Rows are paired by position, so they must agree."""
    indexed = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        check_length(f"`{name}`", len(index), len(expected))
        if not index.equals(expected):
            raise ValueError(
                f"The index of `{name}` differs from that of `{first}`, so their rows may not "
                f"belong together. Align them with `{name}.loc[{first}.index]`, or pass "
                f"`{name}.to_numpy()` to pair them by position."
            )
    return indexed[0][1] if indexed else None


def refuse(name: str, bad: np.ndarray, values: np.ndarray, index: pd.Index, rule: str) -> None:
    """Raise for the first row that is ``bad``, if there is one."""
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(f"{name} is {values[first]:g} in row {index[first]}. {rule}")
