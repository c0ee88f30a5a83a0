"""Parse numbers, dates and missing-value marks from Arrow string arrays."""

import re
from collections.abc import Set
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def _in_any_case(words: str) -> set[str]:
    return {f(word) for word in words.split() for f in (str, str.upper, str.title, str.capitalize)}


MISSING_IN_LABELS = {"", "?", "NA", "NaN", "nan", "NAN", "NULL", "\\N"} | _in_any_case(
    "n/a #n/a <na> #div/0! #value! #ref! #name? #num! #null!"
)
MISSING_OR_LABEL = {"na", "null", "Null", "***"}  # a null allele; a rating of three stars
# These can be labels, so they mark a missing value only among numbers and dates. Python writes
# None, but "none" may as well mean 0.
MISSING_IN_VALUES = (
    MISSING_IN_LABELS | MISSING_OR_LABEL | _in_any_case("na nan n.a. n.a nat missing -nan")
)
MISSING_IN_VALUES |= {"None", "NaT", "-NaN", "…", "–", "—", "??"}
MISSING_IN_VALUES |= {sign * n for sign in ".-*" for n in range(1, 6)}


def _unsigned(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return rf"(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


_UNSIGNED = {".": _unsigned(".", ","), ",": _unsigned(",", ".")}
_ANY = "(?:{})".format("|".join(_UNSIGNED.values()))
_CURRENCY = "[$€£¥₹]"
_UNIT = r"(?:[^\d\s.,()+-]{1,5}|[ck]?m[23])"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    r"|[12]\d{3}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/[12]\d{3}"
    rf"|(?:\d\d?[-/. ]{{0,2}})?{_MONTH}[-/., ]{{0,2}}(?:\d\d?,? )?(?:\d{{4}}|\d\d)"
)
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
DATE = rf"(?i)^(?:{_WEEKDAY})?(?P<day>{_DAY})(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?$"
# A zone's name alone is not read: CST, IST and BST each stand for several.
TIME = (
    r"(?i)^(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" *(?:(?P<half>[ap])\.?m\.?)? *\(?(?:Z|UTC|GMT)? *"
    r"(?:(?P<sign>[+−-])(?P<hours>0?\d|1[0-4]):?(?P<minutes>[0-5]\d)?(?: [a-z]+| \(.*)?)?\)?$"
)
ZONED = r"(?i)\d:\d\d(?:Z|.*(?:\dZ| Z|UTC|GMT|[+−-]\d))"
DURATION = r"^(?:-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(?:\.\d+)?$"
# Wider than what can be read, so that "<0.5" or "3 kg" is an error and not a category.
NUMBER = rf"^(?:[<>~≤≥(+−-] ?|{_CURRENCY} ?){{0,3}}{_ANY}(?: {_UNIT}|[%€)-])?$|^[+-]?(?i:inf)$"

_FORMATS = ("%Y-%m-%d", "%Y-%m", "%m-%Y", "%d-%b-%Y", "%b-%d-%Y", "%b-%Y", "%d-%b-%y", "%b-%d-%y")
_ORDERS = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d"),
}


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def holds(cells: pa.Array, *texts: str) -> bool:
    """Whether a cell may hold one of the texts: a quick look at the bytes, before a search."""
    data = bytes(cells.buffers()[2] or b"")
    return any(text[0] in data and text in data for text in map(str.encode, texts))


def among(cells: pa.Array, marks: Set[str]) -> pa.Array:
    return pc.is_in(cells, pa.array(sorted(marks), pa.string()))


def blank_out(cells: pa.Array, marks: Set[str]) -> pa.Array:
    return pc.if_else(among(cells, marks), None, cells)


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def shared_unit(cells: pa.Array) -> str:
    """Return the one currency sign or unit that stands beside most of the numbers, or ''."""
    for pattern in (
        rf"^[(+−-]?(?P<unit>{_CURRENCY}) ?[+−-]?{_ANY}\)?$",
        rf"^[+−-]?{_ANY} ?(?P<unit>{_UNIT})$",
    ):
        units = pc.extract_regex(cells, pattern).drop_null().field("unit")
        if 2 * len(units) > len(cells) and len(pc.unique(units)) == 1:
            return units[0].as_py()
    return ""


def evident_mark(cells: pa.Array) -> str | None:
    """Return the decimal mark, if the cells are all numbers with it and not with the other."""
    if not matches(cells, r"[.,]\d").any():
        return None
    fits = [mark for mark in ".," if matches(cells, rf"^[+−-]?{_UNSIGNED[mark]}$").all()]
    return fits[0] if len(fits) == 1 else None


def numbers(cells: pa.Array, decimal: str, unit: str = "") -> pa.Array:
    """Return whole numbers or float64 values, null where a cell is not a number."""
    if unit and not is_currency(unit):  # 900 among 5k and 7k is on another scale.
        cells = pc.if_else(pc.ends_with(cells, unit), cells, None)
    if (values := machine_numbers(cells, decimal)) is not None:
        return values
    if unit:
        cells = pc.utf8_trim_whitespace(pc.replace_substring(cells, unit, "", max_replacements=1))
    cells = pc.replace_substring_regex(cells, r"^[−–-] ?", "-")
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    valid = matches(cells, rf"^[+-]?(?:{_UNSIGNED[decimal]}|(?i:inf|infinity))$")
    thousands = "," if decimal == "." else "."
    cells = pc.replace_substring_regex(pc.if_else(valid, cells, None), rf"[{thousands} '’+]", "")
    return machine_numbers(cells, decimal)


def machine_numbers(cells: pa.Array, decimal: str) -> pa.Array | None:
    """Parse numbers as programs write them, with no pattern matching; None if a cell is not one."""
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if pc.any(empty := pc.equal(cells, "")).as_py():
        cells = pc.if_else(empty, None, cells)
    values = None
    with suppress(pa.ArrowInvalid):
        cells[:20].cast(pa.float64())  # Arrow is slow to fail on a long column.
        values = cells.cast(pa.float64())
        if pc.all(pc.equal(values, pc.floor(values))).as_py():
            with suppress(pa.ArrowInvalid):
                cells[:20].cast(pa.int64())
                return cells.cast(pa.int64())
            if pc.max(pc.abs(values)).as_py() >= 2**53 and not matches(cells, "[.eEiI]").any():
                # Long ids keep their digits.
                values = cells.cast(pa.decimal256(76))
    return values


def dates(cells: pa.Array, order: str) -> pa.Array:
    """Return timestamps, null where a cell is not a date. Times with a zone are in UTC."""
    coded = pc.dictionary_encode(cells)
    with suppress(pa.ArrowInvalid):
        return coded.dictionary.cast(pa.timestamp("us")).take(coded.indices)
    day, time = pc.extract_regex(coded.dictionary, DATE).flatten()
    day = pc.replace_substring_regex(day, r"([A-Za-z]{3})[A-Za-z]*", r"-\1-")
    day = pc.utf8_trim(pc.replace_substring_regex(day, r"[-/., ]+", "-"), "-").to_pandas()
    days = pd.Series(pd.NaT, index=day.index, dtype="datetime64[us]")
    for form in (*_ORDERS[order], *_FORMATS):
        days = days.fillna(pd.to_datetime(day[days.isna()], format=form, errors="coerce"))
    stamps = days + _since_midnight(pc.if_else(pc.equal(time, ""), "0:00", time))
    return pa.array(stamps.dt.as_unit("us")).take(coded.indices)


def _since_midnight(times: pa.Array) -> pd.Series:
    """Parsed here because pandas reads GMT+2 as POSIX does: two hours behind Greenwich."""
    *clock, half, sign, hours, minutes = pc.extract_regex(times, TIME).flatten()
    hour, minute, second, hours, minutes = (
        pc.utf8_lpad(pc.replace_substring(part, ",", "."), 1, "0").cast(pa.float64()).to_pandas()
        for part in (*clock, hours, minutes)
    )
    hour = hour.mask(matches(half, "."), hour.where(hour <= 12) % 12 + 12 * matches(half, "[pP]"))
    ahead = np.where(matches(sign, "[−-]"), -1, 1) * (60 * hours + minutes)
    seconds = 60 * (60 * hour + minute - ahead) + second
    return pd.Series((seconds * 1e6).round().to_numpy().astype("timedelta64[us]"))
