"""Infer the type of a column of text cells, and convert it by that rule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin._io import spelling
from bayeslin._io.options import hint, quote
from bayeslin._io.rules import CODE, LABEL_KINDS, STYLES, Rule
from bayeslin._io.tables import as_series

Styles = tuple[str, ...]

_TRUTH = pa.array(["false", "true"])
_SHORT_YEAR = r"^(?:[^\d:]*\d\d?[^\d:]+){1,2}\d\d(?:$|(?:T|,? +)\d\d?:)"
_LAST_YEAR = 2039  # a two-digit year after this is more likely a century earlier
_FULL_WIDTH_NUMBER = "[-+.,0-9＋－．，０-９]+"


def tidy(cells: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Trim the cells, give look-alike characters one spelling, and apply the user's own marks."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring_regex(cells, "[\u00a0\u2009\u202f]", " ")
        coded = pc.dictionary_encode(cells)
        composed = coded.dictionary.to_pandas().str.normalize("NFC")
        wide = composed.str.fullmatch(_FULL_WIDTH_NUMBER, na=False)
        composed = composed.mask(wide, composed[wide].str.normalize("NFKC"))
        cells = pa.array(composed.tolist(), pa.string()).take(coded.indices)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(marks)), "", cells) if marks else cells


def values_in(cells: pa.Array, marks: Sequence[str]) -> pa.Array:
    return spelling.blank_out(tidy(cells, marks), spelling.MISSING_IN_VALUES).drop_null()


def choose_rule(values: pa.Array) -> Rule | None:
    """Return the kind and unit of a column's values, if it has any."""
    if not len(values):
        return None
    if spelling.machine_numbers(values, ".") is not None:
        return Rule("number")
    if pc.all(pc.is_in(pc.utf8_lower(values), _TRUTH)).as_py():
        return Rule("truth")
    if _mostly(values, spelling.DURATION):
        return Rule("duration")
    if _mostly(values, spelling.DATE):
        return Rule("date", unit="UTC" * _mostly(values, spelling.ZONED))
    if (unit := spelling.shared_unit(values)) or _mostly(values, spelling.NUMBER):
        return Rule("number", unit=unit)
    return Rule("label", codes=bool(spelling.matches(values, CODE).all()))


def _mostly(values: pa.Array, pattern: str) -> bool:
    """Count distinct values too: one word, however often it is repeated, makes no category."""
    fraction = spelling.matches(values, pattern).mean()
    often = fraction > 0 and spelling.matches(pc.unique(values), pattern).mean() > 0.5
    return bool(fraction >= 0.5 or often)


def continued(name: str, known: Rule, own: Rule) -> Rule:
    """Return the rule for a later file's column, which read alone would have the rule ``own``."""
    if known.kind in LABEL_KINDS:
        return known
    if not known.kind or {known.kind, own.kind} == {"truth", "number"}:
        unlike = "%" in (known.unit, own.unit) and own.kind == "number"
        rule = replace(known, kind=own.kind, unit=own.unit, codes=own.codes)
    else:  # A currency sign may be left off.
        bare = not (known.unit and own.unit) and spelling.is_currency(known.unit + own.unit)
        unlike = own.kind == known.kind and not bare
        rule = replace(known, unit=known.unit or own.unit)
    if unlike and known.unit != own.unit:
        words = (
            {"": "no time zone", "UTC": "a time zone"} if own.kind == "date" else {"": "no unit"}
        )
        here, there = (words.get(r.unit, f"the unit {r.unit!r}") for r in (own, known))
        raise ValueError(
            f"Column {name!r} has {here} here, but had {there} in earlier rows, so they may be "
            "on different scales. Write them alike."
        )
    return rule


def needs_style(cells: pa.Array, rule: Rule) -> bool:
    if rule.kind == "date":
        return bool(spelling.matches(cells, r"^\D*\d\d?[-/.]\d\d?[-/.]").any())
    return rule.kind == "number" and spelling.holds(cells, ".", ",")


def narrowed(cells: pa.Array, rule: Rule, styles: Styles) -> tuple[Styles, int]:
    """Return the styles that read the most cells, and the first cell on which they differ or -1."""
    cells = spelling.blank_out(tidy(cells, rule.marks), spelling.MISSING_IN_VALUES)
    simple = rule.kind == "number" and spelling.machine_numbers(cells, ".") is not None
    if simple and spelling.evident_mark(cells.drop_null()[:100]):  # spares a search of every cell
        return (".",), -1
    read = {style: _parse(cells, rule, style) for style in styles}
    fewest = min(values.null_count for values in read.values())
    best = {style: values for style, values in read.items() if values.null_count == fewest}
    first, *others = (
        v.cast(pa.float64(), safe=False) if rule.kind == "number" else v for v in best.values()
    )
    found = (pc.index(pc.not_equal(first, other), True).as_py() for other in others)
    return tuple(best), min((at for at in found if at >= 0), default=-1)


def ambiguity(name: str, cell: str, line: int, styles: Styles) -> str:
    option, reason = "date_order", "its day, month and year may stand in more than one order"
    if styles[0] in STYLES["number"]:
        option, reason = "decimal", "its mark may set off decimals or thousands"
    return (
        f"{quote(cell.strip())} in column {name!r}, line {line}, is ambiguous: {reason}. "
        f"Use {' or '.join(hint(option, style) for style in styles)}."
    )


def read_labels(name: str, cells: pa.Array, lines: np.ndarray, rule: Rule) -> pd.Series:
    cells = tidy(cells, rule.marks)
    if rule.kind == "text":
        return spelling.blank_out(cells, {""}).to_pandas()
    ambiguous = (spelling.MISSING_OR_LABEL | ({"NA"} if rule.codes else set())) - {*rule.levels}
    if (at := pc.index(spelling.among(cells, ambiguous), True).as_py()) >= 0:
        cell = cells[at].as_py()
        raise ValueError(
            f"{quote(cell)} in column {name!r}, line {lines[at]}, may be a label or mark a missing "
            f"value. Use {hint('labels', [name])} or {hint('missing_marks', [cell])}."
        )
    return spelling.blank_out(cells, spelling.MISSING_IN_LABELS - {*rule.levels}).to_pandas()


def read_values(name: str, cells: pa.Array, lines: np.ndarray, rule: Rule, style: str) -> pd.Series:
    """Convert the cells; one that breaks the rule is an error that quotes it."""
    simple = rule.kind == "number" and not (rule.unit or rule.marks)
    if simple and (values := spelling.machine_numbers(cells, style)) is not None:
        return as_series(values)
    cells = spelling.blank_out(tidy(cells, rule.marks), spelling.MISSING_IN_VALUES)
    values = _parse(cells, rule, style)
    if values.null_count > cells.null_count:
        bad = pc.indices_nonzero(pc.and_(values.is_null(), cells.is_valid())).to_numpy()
        raise ValueError(_parse_error(name, cells[bad[0]].as_py(), lines[bad], rule, style))
    if rule.kind == "number" and rule.marks:  # -999.0 is -999 too
        marks = spelling.numbers(pa.array(rule.marks), style).drop_null().to_pylist()
        values = pc.if_else(as_series(values).isin(marks).to_numpy(), None, values)
    if rule.kind == "truth" and values.null_count:
        return values.to_pandas().astype("boolean")
    if rule.kind != "date":
        return as_series(values)
    dates = _in_century(name, as_series(values), cells, lines, rule.first_year)
    return dates.dt.tz_localize(rule.unit or None)


def _in_century(
    name: str, dates: pd.Series, cells: pa.Array, lines: np.ndarray, first: int | None
) -> pd.Series:
    """Move two-digit years, parsed as 1969 to 2068, to the century from ``first``."""
    short, years = spelling.matches(cells, _SHORT_YEAR), dates.dt.year
    if first is not None:
        ahead = (years - first) // 100
        for k in ahead[short].unique():
            dates = dates.mask(short & (ahead == k), dates - pd.DateOffset(years=100 * int(k)))
    elif len(late := np.flatnonzero(short & (years > _LAST_YEAR))):
        raise ValueError(
            f"{quote(cells[late[0]].as_py())} in column {name!r}, line {lines[late[0]]}, has a "
            "two-digit year whose century is ambiguous. Give the first year that such a date can "
            f"mean, as in {hint('first_year', 1930)} for 1930 to 2029."
        )
    return dates


def note_on(name: str, cells: pa.Array, rule: Rule) -> str:
    """Return what the user should know of how these cells were read."""
    if rule.kind == "number" and rule.unit:
        return f"Column {name!r} was read as numbers, without the {rule.unit!r}."
    if rule.kind == "date" and not rule.first_year and spelling.matches(cells, _SHORT_YEAR).any():
        return (
            f"Column {name!r} has two-digit years, which were read as 1969 to {_LAST_YEAR}. "
            f"For other years, use {hint('first_year', 1900)} or the like."
        )
    return ""


def _parse(cells: pa.Array, rule: Rule, style: str) -> pa.Array:
    if rule.kind == "truth":
        return pc.index_in(pc.utf8_lower(cells), _TRUTH).cast(pa.bool_())
    if rule.kind == "duration":
        spans = pc.if_else(spelling.matches(cells, spelling.DURATION), cells, None)
        return pa.array(pd.to_timedelta(spans.to_pandas(), errors="coerce").dt.as_unit("us"))
    if rule.kind == "date":
        alike = spelling.matches(cells, spelling.ZONED) == bool(rule.unit)
        return spelling.dates(pc.if_else(alike, cells, None), style)
    return spelling.numbers(cells, style, rule.unit)


def _parse_error(name: str, cell: str, lines: np.ndarray, rule: Rule, style: str) -> str:
    expected, advice = "true or false" if rule.kind == "truth" else f"a {rule.kind}", ""
    if rule.kind == "date":
        expected += " like the others"
        advice = (
            " Write it like 2024-01-31 or 2024-01-31 10:00, with a zone such as +02:00 on every "
            "time or on none."
        )
    elif rule.kind == "number":
        other = "," if style == "." else "."
        expected += f" in {rule.unit!r}" * bool(rule.unit)
        if not spelling.numbers(pa.array([cell]), other, rule.unit).null_count:
            expected += f" with the decimal mark {style!r}"
            advice = f" To change the mark, use {hint('decimal', other)}."
    more = f" Line {lines[1]} has the same fault." if len(lines) > 1 else ""
    return (
        f"{quote(cell)} in column {name!r}, line {lines[0]}, is not {expected}.{more}{advice} "
        f"Correct the cell; or if it marks a missing value, use "
        f"{hint('missing_marks', [cell[:60]])}; or if the column holds categories, "
        f"{hint('labels', [name])}."
    )
