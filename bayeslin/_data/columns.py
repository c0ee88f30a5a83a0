"""Decide what a column of text holds, then read it by that rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin._data import spelling
from bayeslin._data.options import Options, hint, quote

Marks = Callable[[], tuple[str, ...]]

_TRUTH = pa.array(["false", "true"])
_FULL_WIDTH_NUMBER = "[-+.,0-9＋－．，０-９]+"


@dataclass(frozen=True)
class Rule:
    """How to read one column."""

    kind: Literal["number", "date", "truth", "label"]
    style: str = "."  # a number's decimal mark, or a date's order
    unit: str = ""
    gaps: frozenset[str] = spelling.VALUE_GAPS
    note: str = ""  # what the user should know of this reading


class AmbiguousError(ValueError):
    """These cells can be read in two ways. Later rows may settle it."""


def tidy(cells: pa.Array, options: Options) -> pa.Array:
    """Trim the cells, give look-alike characters one spelling, and apply the user's own marks."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring_regex(cells, "[\u00a0\u2009\u202f]", " ")
        coded = pc.dictionary_encode(cells)
        composed = coded.dictionary.to_pandas().str.normalize("NFC")
        wide = composed.str.fullmatch(_FULL_WIDTH_NUMBER, na=False)
        composed = composed.mask(wide, composed[wide].str.normalize("NFKC"))
        cells = pa.array(composed.tolist(), pa.string()).take(coded.indices)
    cells = pc.utf8_trim_whitespace(cells)
    if options.missing_marks:
        cells = pc.if_else(pc.is_in(cells, pa.array(options.missing_marks)), "", cells)
    return cells


def decimal_of(columns: Iterable[pa.Array]) -> str | None:
    """Return the decimal mark that the file's unambiguous columns agree on."""
    marks = set()
    for cells in columns:
        cells = spelling.blank_out(cells, spelling.VALUE_GAPS).drop_null()
        marks.add(spelling.evident_mark(cells))
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def choose_rule(
    name: str, cells: pa.Array, lines: np.ndarray, options: Options, usual: Marks
) -> Rule | None:
    """Return the rule for these cells, or None if they are all gaps.

    `usual()` lists the decimal marks that the rest of the file makes likely.
    """
    if name in options.labels:
        return Rule("label", gaps=frozenset({""}))
    values = spelling.blank_out(cells, spelling.VALUE_GAPS)
    lines = lines[values.is_valid().to_numpy(zero_copy_only=False)]
    values = values.drop_null()
    if not len(values):
        return None
    if spelling.plain_numbers(values, ".") is not None:
        mark = options.decimal or spelling.evident_mark(values[:100])
        return Rule("number", mark or _decimal_mark(name, values, lines, "", usual))
    if pc.all(pc.is_in(pc.utf8_lower(values), _TRUTH)).as_py():
        return Rule("truth")
    if _mostly(values, spelling.DATE):
        return _date_rule(name, values, lines, options)
    unit = spelling.shared_unit(values)
    if unit or _mostly(values, spelling.NUMBER):
        mark = options.decimal or _decimal_mark(name, values, lines, unit, usual)
        note = f"Column {name!r} was read as numbers, without the {unit!r}." if unit else ""
        return Rule("number", mark, unit, note=note)
    return _label_rule(name, cells, values)


def _mostly(values: pa.Array, pattern: str) -> bool:
    """Count distinct values too: one word, however often it is repeated, makes no category."""
    share = spelling.matches(values, pattern).mean()
    return share >= 0.5 or (share > 0 and spelling.matches(pc.unique(values), pattern).mean() > 0.5)


def _readings(parsed: dict[str, pa.Array]) -> tuple[list[str], int]:
    """Return the styles that read the most cells, and the first cell on which two differ."""
    fewest = min(values.null_count for values in parsed.values())
    styles = [style for style, values in parsed.items() if values.null_count == fewest]
    first, last = parsed[styles[0]], parsed[styles[-1]]
    if first.type != last.type:
        first, last = (values.cast(pa.float64(), safe=False) for values in (first, last))
    return styles, pc.index(pc.not_equal(first, last), True).as_py()


def _decimal_mark(name: str, values: pa.Array, lines: np.ndarray, unit: str, usual: Marks) -> str:
    marks, at = _readings({mark: spelling.numbers(values, mark, unit) for mark in ".,"})
    if len(marks) == 1:
        return marks[0]
    if at < 0 or len(usual()) == 1:
        return usual()[0]
    cell = values[at].as_py()
    if "," not in cell and usual()[0] == ".":
        return "."
    raise AmbiguousError(
        f"{quote(cell)} in column {name!r}, line {lines[at]}, is ambiguous: its mark may set off "
        f"decimals or thousands. Name the decimal mark with {hint('decimal', '.')} or "
        f"{hint('decimal', ',')}."
    )


def _date_rule(name: str, values: pa.Array, lines: np.ndarray, options: Options) -> Rule:
    order = options.date_order
    if order is None:
        orders, at = _readings({order: spelling.dates(values, order) for order in ("dmy", "mdy")})
        if at >= 0:
            raise AmbiguousError(
                f"{quote(values[at].as_py())} in column {name!r}, line {lines[at]}, is ambiguous: "
                f"the day or the month may come first. Use {hint('date_order', 'dmy')} or "
                f"{hint('date_order', 'mdy')}."
            )
        order = orders[0]
    short = spelling.matches(values, spelling.DATE) & ~spelling.matches(values, r"^[^:]*\d{4}")
    note = f"Column {name!r} has two-digit years, which were read as 1969 to 2068."
    return Rule("date", order, note=note if short.any() else "")


def _label_rule(name: str, cells: pa.Array, values: pa.Array) -> Rule:
    """`NA` is R's gap, unless it stands among codes such as EU and APAC."""
    if not spelling.matches(values, "^[A-Z]{2,5}$").all():
        return Rule("label", gaps=spelling.GAPS | {"na"})
    note = (
        f"'NA' in column {name!r} was read as a label, like {quote(values[0].as_py())}. "
        f"If it marks a gap, use {hint('missing_marks', ['NA'])}."
    )
    return Rule("label", gaps=spelling.GAPS, note=note * (pc.index(cells, "NA").as_py() >= 0))


def read_column(
    name: str, cells: pa.Array, lines: np.ndarray, rule: Rule, options: Options
) -> pd.Series:
    """Convert the cells; one that breaks the rule is an error that quotes it."""
    if rule.kind == "number" and not (rule.unit or options.missing_marks):
        values = spelling.plain_numbers(cells, rule.style)
        if values is not None:
            return values.to_pandas()
    cells = spelling.blank_out(tidy(cells, options), rule.gaps)
    if rule.kind == "label":
        return cells.to_pandas()
    values = _parse(cells, rule)
    if values.null_count > cells.null_count:
        bad = pc.indices_nonzero(pc.and_(values.is_null(), cells.is_valid())).to_numpy()
        raise ValueError(_complaint(name, cells[bad[0]].as_py(), lines[bad], rule))
    if rule.kind == "truth" and values.null_count:
        return values.to_pandas().astype("boolean")
    return values.to_pandas()


def _parse(cells: pa.Array, rule: Rule) -> pa.Array:
    if rule.kind == "truth":
        return pc.index_in(pc.utf8_lower(cells), _TRUTH).cast(pa.bool_())
    if rule.kind == "date":
        return spelling.dates(cells, rule.style)
    return spelling.numbers(cells, rule.style, rule.unit)


def _complaint(name: str, cell: str, lines: np.ndarray, rule: Rule) -> str:
    expected = {"number": "a number", "date": "a date", "truth": "true or false"}[rule.kind]
    advice = ""
    if rule.kind == "date":
        advice = " Dates written like 2024-01-31 are always read."
    elif rule.kind == "number":
        other = "," if rule.style == "." else "."
        expected += f" in {rule.unit!r}" * bool(rule.unit)
        if not spelling.numbers(pa.array([cell]), other, rule.unit).null_count:
            expected += f" with the decimal mark {rule.style!r}"
            advice = f" To change the mark, use {hint('decimal', other)}."
    more = f" Line {lines[1]} has the same fault." if len(lines) > 1 else ""
    return (
        f"{quote(cell)} in column {name!r}, line {lines[0]}, is not {expected}.{more}{advice} "
        f"Correct the cell; or if it marks a gap, use {hint('missing_marks', [cell[:60]])}; "
        f"or if the column holds categories, {hint('labels', [name])}."
    )
