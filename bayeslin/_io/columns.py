"""Decide what a column of text holds, then read it by that rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin._io import spelling
from bayeslin._io.options import Reading, hint, quote
from bayeslin._io.tables import as_series

Marks = Callable[[], tuple[str, ...]]

_TRUTH = pa.array(["false", "true"])
_SHORT_YEAR = r"^(?:[^\d:]*\d\d?[^\d:]+){1,2}\d\d(?:$|(?:T|,? +)\d\d?:)"
_FULL_WIDTH_NUMBER = "[-+.,0-9＋－．，０-９]+"


@dataclass(frozen=True)
class Rule:
    """How to read one column."""

    kind: Literal["number", "date", "truth", "label"]
    style: str = ""  # a number's decimal mark or a date's order, once a cell has shown it
    unit: str = ""
    gaps: frozenset[str] = spelling.VALUE_GAPS
    note: str = ""  # what the user should know of this reading,
    cue: str = ""  # if a cell has this pattern

    def leaves_open(self, cells: pa.Array) -> bool:
        """Whether some of these cells may need the style that no earlier one did."""
        if self.style or self.kind not in ("number", "date"):
            return False
        if self.kind == "number":
            return spelling.holds(cells, ".", ",")
        return bool(spelling.matches(cells, r"^\D*\d\d?[-/.]\d\d?[-/.]").any())


class AmbiguousError(ValueError):
    """These cells can be read in two ways. Later rows may settle it."""


def tidy(cells: pa.Array, options: Reading) -> pa.Array:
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


def choose_rule(name: str, cells: pa.Array, options: Reading) -> Rule | None:
    """Return the rule for these cells, before `settle`; or None if they are all gaps."""
    if name in options.labels:
        return Rule("label", gaps=frozenset({""}))
    values = spelling.blank_out(cells, spelling.VALUE_GAPS).drop_null()
    if not len(values):
        return None
    if spelling.plain_numbers(values, ".") is not None:
        return Rule("number", options.decimal or spelling.evident_mark(values[:100]) or "")
    if pc.all(pc.is_in(pc.utf8_lower(values), _TRUTH)).as_py():
        return Rule("truth")
    if _mostly(values, spelling.DATE):
        note = f"Column {name!r} has two-digit years, which were read as 1969 to 2068."
        return Rule("date", options.date_order or "", note=note, cue=_SHORT_YEAR)
    unit = spelling.shared_unit(values)
    if unit or _mostly(values, spelling.NUMBER):
        note = f"Column {name!r} was read as numbers, without the {unit!r}." if unit else ""
        return Rule("number", options.decimal or "", unit, note=note)
    # `NA` is R's gap, unless it stands among codes such as EU and APAC.
    if not spelling.matches(values, "^[A-Z]{2,5}$").all():
        return Rule("label", gaps=spelling.LABEL_GAPS)
    note = (
        f"'NA' in column {name!r} was read as a label, like {quote(values[0].as_py())}. "
        f"If it marks a gap, use {hint('missing_marks', ['NA'])}."
    )
    return Rule("label", gaps=spelling.GAPS, note=note, cue="^NA$")


def _mostly(values: pa.Array, pattern: str) -> bool:
    """Count distinct values too: one word, however often it is repeated, makes no category."""
    share = spelling.matches(values, pattern).mean()
    return share >= 0.5 or (share > 0 and spelling.matches(pc.unique(values), pattern).mean() > 0.5)


def settle(name: str, cells: pa.Array, lines: np.ndarray, rule: Rule, usual: Marks) -> Rule:
    """Give the rule the style that reads the most cells. It stays open if both read them alike.

    `usual()` lists the decimal marks that the rest of the file makes likely.
    """
    cells = spelling.blank_out(cells, rule.gaps)
    styles = (".", ",") if rule.kind == "number" else ("dmy", "mdy")
    one, other = (_parse(cells, replace(rule, style=style)) for style in styles)
    if one.null_count != other.null_count:
        return replace(rule, style=styles[one.null_count > other.null_count])
    if one.type != other.type:
        one, other = (values.cast(pa.float64(), safe=False) for values in (one, other))
    if (at := pc.index(pc.not_equal(one, other), True).as_py()) < 0:
        return rule
    cell = cells[at].as_py()
    if rule.kind == "date":
        option, doubt = "date_order", "the day or the month may come first"
    elif len(usual()) == 1 or (usual()[0] == "." and not spelling.matches(cells, ",").any()):
        return replace(rule, style=usual()[0])
    else:
        option, doubt = "decimal", "its mark may set off decimals or thousands"
    raise AmbiguousError(
        f"{quote(cell)} in column {name!r}, line {lines[at]}, is ambiguous: {doubt}. "
        f"Use {hint(option, styles[0])} or {hint(option, styles[1])}."
    )


def read_column(
    name: str, cells: pa.Array, lines: np.ndarray, rule: Rule, options: Reading
) -> pd.Series:
    """Convert the cells; one that breaks the rule is an error that quotes it."""
    rule = replace(rule, style=rule.style or ("dmy" if rule.kind == "date" else "."))
    if rule.kind == "number" and not (rule.unit or options.missing_marks):
        values = spelling.plain_numbers(cells, rule.style)
        if values is not None:
            return as_series(values)
    cells = spelling.blank_out(tidy(cells, options), rule.gaps)
    if rule.kind == "label":
        return cells.to_pandas()
    values = _parse(cells, rule)
    if values.null_count > cells.null_count:
        bad = pc.indices_nonzero(pc.and_(values.is_null(), cells.is_valid())).to_numpy()
        raise ValueError(_complaint(name, cells[bad[0]].as_py(), lines[bad], rule))
    if rule.kind == "truth" and values.null_count:
        return values.to_pandas().astype("boolean")
    return as_series(values)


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
        advice = " Write it like 2024-01-31, or with a time and a zone like 2024-01-31 10:00+02:00."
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
