"""A table's column as numbers or as labels."""

import datetime
import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_ZONE = re.compile(r"\d[T ]\d[\d:.]* ?(Z|[+-]\d[\d:]*)$")
_DAY, _EPOCH = np.timedelta64(1, "D"), np.datetime64(0, "s")
_INFERRED = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["boolean", "empty", "timedelta", "timedelta64"], "number"),
    **dict.fromkeys(["date", "datetime", "datetime64", "period"], "date"),
}


@dataclass(frozen=True)
class Variable:
    """What the training rows showed of a predictor. Dates are days since 1970, in UTC."""

    kind: str  # "number", "date" or "category"
    low: float
    high: float
    typical: float | str  # the mean, or the commonest level
    levels: tuple[str, ...] = ()
    zoned: bool | None = None  # whether its dates had a time zone, if that is known
    boolean: bool = False

    def column(self, values: Any) -> Any:
        """Return values on this variable's scale as a table would hold them."""
        if self.kind != "date":
            return values
        dates = _EPOCH + np.round(np.asarray(values) * 86_400e6).astype("timedelta64[us]")
        return pd.to_datetime(dates, utc=True) if self.zoned else dates

    def check_zone(self, name: str, column: pd.Series) -> None:
        if self.zoned is not None and (not self.zoned) in zones_in(column):
            raise ValueError(
                f"The fit's times had a time zone, and those in `{name}` have none. Give them "
                "theirs with `.dt.tz_localize(zone)`, or as in '2024-03-31T09:00+09:00'."
                if self.zoned
                else f"The fit's times had no time zone, but those in `{name}` have one. Convert "
                "them to the fit's clock, with `.dt.tz_convert(zone).dt.tz_localize(None)`."
            )


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i has the label ``names[codes[i]]``. Labels are text, so 1, 1.0 and "1" are one level."""

    codes: np.ndarray
    names: tuple[str, ...]
    dtype: pd.CategoricalDtype | None = None  # if the names are a Categorical's, in its order
    parts: tuple["Labels", ...] = ()  # the labels that were crossed to give these

    @property
    def categories(self) -> tuple[tuple[str, ...], ...]:
        """Those of each Categorical that it was made from, used or not."""
        return tuple(part.names for part in self.parts or [self] if part.dtype)

    def __len__(self) -> int:
        return len(self.codes)

    def text(self) -> np.ndarray:
        return np.array(self.names, dtype=object)[self.codes]


def kind_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind in "biufcmM":
        return "date" if column.dtype.kind == "M" else "number"
    return _INFERRED.get(pd.api.types.infer_dtype(column), "category")


def zones_in(column: pd.Series) -> set[bool]:
    """Return whichever occur of True, for a time with a zone, and False, for one without."""
    times = column.dropna()
    times = times.iloc[:1] if column.dtype.kind == "M" else times.unique()
    return set(map(has_zone, times))


def has_zone(time: Any) -> bool:
    return bool(_ZONE.search(str(time)))


def label_of(value: Any) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def as_labels(name: str, column: Any) -> Labels:
    """Read a column that has no missing values."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    try:
        codes, found = (
            (column.array.codes, column.dtype.categories) if declared else pd.factorize(column)
        )
    except TypeError:
        raise TypeError(f"`{name}` holds lists or the like. Put one value in each cell.") from None
    dtype = column.dtype if declared else None
    if found.dtype.kind in "iu":  # no two share a label
        return Labels(codes.astype(np.intp), tuple(map(str, found.tolist())), dtype)
    names: dict[str, int] = {}
    merged = [names.setdefault(label_of(value), len(names)) for value in found.tolist()]
    return Labels(np.array(merged, np.intp).take(codes), tuple(names), dtype)


def as_numbers(name: str, column: pd.Series, kind: str | None = None) -> np.ndarray:
    """Return float64, NaN where missing. ``kind`` is the column's in the training rows."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    found = kind_of(column)
    if not len(column) or (found != kind and column.isna().all()):
        return np.full(len(column), np.nan)
    if found == "date" or kind == "date":
        return _days(name, column, found, kind)
    if column.dtype.kind == "c":
        raise TypeError(f"`{name}` holds complex numbers. Use their real part or their size.")
    if found == "category":
        _check_real(name, column.dropna())
    elif column.dtype.kind in "mO" and pd.api.types.infer_dtype(column).startswith("timedelta"):
        return pd.to_timedelta(column).to_numpy() / _DAY
    native = isinstance(column.dtype, np.dtype) and column.dtype.kind != "O"
    values = column.to_numpy(float) if native else column.to_numpy(float, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"`{name}` is infinite in row {column.index[infinite.argmax()]}. "
            "Replace infinite values, or set them to NaN to drop their rows."
        )
    return values


def _check_real(name: str, column: pd.Series) -> None:
    odd = column[[not isinstance(value, Real | Decimal | np.bool_) for value in column]]
    if len(odd):
        # A typo says more than the first of the numbers that it turned into text.
        at = int(pd.to_numeric(odd.astype(str), errors="coerce").isna().argmax())
        raise TypeError(
            f"`{name}` must hold numbers, but row {odd.index[at]} has {odd.iloc[at]!r:.60}. "
            f"{conversion(name, str(odd.iloc[at]))} Where a number is needed, a category can "
            f"stand in a comparison, as in I({name} == {odd.iloc[at]!r:.60})."
        )


def conversion(name: str, text: str) -> str:
    """Say how to turn a column with this cell into numbers, dates or durations."""
    if CLOCK.fullmatch(text) or re.match(r"\d+ days?\b", text):
        seconds = " + ':00'" * (text.count(":") == 1)
        return f"Convert it with pandas.to_timedelta(data[{name!r}].astype(str){seconds})."
    if re.search(r"\d{4}[-/Q]\d|\d[/.-]\d\d?[/.-]\d\d|\d:\d\d|[A-Z][a-z]{2}\D.*\d{4}", text):
        return "Convert it with pandas.to_datetime."
    if pd.notna(pd.to_numeric(text, errors="coerce")):
        return "Convert it with pandas.to_numeric."
    return "Rewrite such cells as numbers or as None, then convert it with pandas.to_numeric."


def _days(name: str, column: pd.Series, found: str, kind: str | None) -> np.ndarray:
    if "number" in (found, kind):
        raise TypeError(
            f"`{name}` held {kind}s when the model was fitted, but these rows hold {found}s. "
            f"Pass {kind}s."
        )
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        dates = pd.to_datetime(column, utc=True, format="ISO8601")
    except (ValueError, TypeError):
        raise ValueError(
            f"`{name}` must hold dates, such as 2024-03-31. Convert it with pandas.to_datetime."
        ) from None
    return (dates.dt.tz_localize(None).to_numpy() - _EPOCH) / _DAY


def column_of(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise missing_column(name, frame.columns)
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise repeated_column(name)
    return column


def repeated_column(name: str) -> ValueError:
    return ValueError(f"The data have more than one column named `{name}`. Rename all but one.")


def missing_column(name: str, available: Iterable[str]) -> ValueError:
    names = list(available)
    folded = {known.lower(): known for known in names}
    close = [folded[match] for match in difflib.get_close_matches(name.lower(), folded, 1)]
    close = close or [known for known in names if known.startswith(name + " ")][:1]
    hint = f" Did you mean `{close[0]}`?" if close else ""
    if close and not close[0].replace(".", "_").isidentifier():
        hint += " In a formula, such a name needs its backticks."
    listed = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
    return ValueError(f"The data have no column `{name}`.{hint} Their columns are {listed}.")
