"""Find the separator and the header among a file's first rows."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from bayeslin._io import spelling
from bayeslin._io.options import Reading, hint, quote

Row = tuple[int, list[str]]  # the line on which a row starts, and its cells

_SEPARATORS = "\t;|, "  # a tie goes to the one least likely to occur inside a cell
_VALUE = (re.compile(spelling.NUMBER), re.compile(spelling.DATE))
_PERIOD = re.compile(rf"{spelling.DATE}|^(?:1[89]|20)\d\d$")


@dataclass(frozen=True)
class TableLayout:
    """Where the table lies in a file or sheet."""

    names: tuple[str, ...]  # one per cell of a row; "" where the header gives none
    row_length: int  # how many cells a row usually has, with trailing empty ones
    first_line: int  # the rows start here or later
    skipped: tuple[Row, ...]  # titles and units


def is_value(cell: str) -> bool:
    """Whether the cell looks like a number or a date."""
    cell = " ".join(cell.split())
    return len(cell) < 100 and any(pattern.match(cell) for pattern in _VALUE)


def is_text(cell: str) -> bool:
    return cell.strip() not in spelling.MISSING_IN_VALUES and not is_value(cell)


def as_name(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def filled_length(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def prepare(line: str, separator: str) -> str:
    """In a space-separated file, any run of white space is one separator."""
    return line.replace("\t", " ").strip(" \n") + "\n" if separator == " " else line


def split(lines: list[str], separator: str) -> list[Row]:
    """Split lines, forgiving bad quotes: the separator is only being tried."""
    prepared = (prepare(line, separator) for line in lines)
    reader = csv.reader(prepared, delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        pass
    return rows


def find_separator(lines: list[str], options: Reading) -> str:
    """Choose the separator that gives a header over rows of equal length that hold values."""
    if declared := re.fullmatch(r'"?sep=([^"])"?\n', lines[0]):
        return declared[1]
    scores, first = {}, {}
    for separator in _SEPARATORS:
        rows = _from_header(split(lines, separator), options)
        first[separator] = len(rows[_below_comments(rows)][1]) if rows else 0
        length, body = _body(rows)
        if length < 2 or (_find_header(rows, separator) is None and first[separator] != length):
            continue
        cells = [cell for _, row in body[-10:] for cell in row[:50] if cell.strip()]
        values = sum(not is_text(cell) for cell in cells) / len(cells)
        if values or separator != " ":
            scores[separator] = values + sum(len(row) == length for _, row in rows) / len(rows)
    if scores:
        return max(scores, key=scores.__getitem__)
    # One column, or uneven rows, which are reported when they are read.
    return max(_SEPARATORS[:-1], key=first.__getitem__)


def find_layout(rows: list[Row], separator: str | None, options: Reading) -> TableLayout:
    """Find the header, and the titles above it and the units below it."""
    table = _from_header(rows, options)
    if not table or options.header_line not in (None, 0, table[0][0]):
        where = f"Line {options.header_line}" if options.header_line else "The file"
        raise ValueError(f"{where} is empty, so there are no column names.")
    at = 0 if options.header_line else _find_header(table, separator)
    if at is None or options.header_line == 0:
        at = _below_comments(table)
    (line, header), below = table[at], table[at + 1 :]
    titles = [row for row in rows if row[0] < line and filled_length(row[1])]
    skipped = [] if options.header_line else [r for r in titles if r[0] not in options.skip_lines]
    if options.header_line == 0:
        length, _ = _body(table[at:])
        width = max(filled_length(cells[:length]) for _, cells in table[at:])
        return TableLayout(
            tuple(f"column_{i + 1}" for i in range(width)), length, line, tuple(skipped)
        )
    length, body = _body(below)
    if options.header_line is None and _is_data(header, body):
        raise ValueError(
            f"There is no header: line {line} holds values ({describe(header)}), not column names. "
            f"Use {hint('header_line', 0)} to call the columns column_1, column_2, ...; or "
            f"{hint('header_line', line)} if those are their names."
        )
    names = list(map(as_name, header))
    if _has_row_names(header, body, separator):
        names.insert(0, "")
    width = max([filled_length(names), *(filled_length(row[: len(names)]) for _, row in body)])
    if len(below) > 1 and _is_units(below[0][1], _value_columns(_body(below[1:])[1])):
        skipped.append(below[0])
        line = below[0][0]
    # A quoted name may span lines.
    first_line = next((start for start, _ in rows if start > line), line + 1)
    return TableLayout(tuple(names[:width]), length, first_line, tuple(skipped))


def _from_header(rows: list[Row], options: Reading) -> list[Row]:
    start = options.header_line or 1
    rows = [r for r in rows if r[0] >= start and r[0] not in options.skip_lines and _filled(r[1])]
    # NumPy's savetxt writes its header as a comment.
    if options.header_line == 0 or not any(cells[0] == "#" for _, cells in rows):
        return rows
    marked = _body(rows)[0] + 1
    return [(line, cells[cells[0] == "#" and len(cells) == marked :]) for line, cells in rows]


def _below_comments(rows: list[Row]) -> int:
    return next((i for i, (_, cells) in enumerate(rows) if not cells[0].startswith("#")), 0)


def _is_data(header: list[str], body: list[Row]) -> bool:
    """Whether the supposed names are like the rows below. Years or dates may name other numbers."""
    header = [cell.strip() for cell in header]
    if all(is_value(cell) for cell in header if cell):
        return True
    if not body or len(header) != len(body[0][1]):
        return False
    columns = [[cell.strip() for cell in c] for c in zip(*(row for _, row in body), strict=True)]
    numeric = _value_columns(body)
    values = [k for k in numeric if is_value(header[k])]
    periods = [k for k in values if _PERIOD.match(header[k])]
    if len(periods) > 1 and periods == values:
        return all(_PERIOD.match(cell) for cell in columns[periods[0]] if is_value(cell))
    words = [k for k, cell in enumerate(header) if is_text(cell)]
    recurs = any(columns[k].count(header[k]) > 1 for k in words if k not in numeric)
    return bool(values) and (recurs or not set(words) & set(numeric))


def describe(cells: list[str]) -> str:
    return quote(", ".join(cell.strip() for cell in cells if cell.strip()))


def _filled(cells: list[str]) -> set[int]:
    return {i for i, cell in enumerate(cells) if cell.strip()}


def _body(rows: list[Row]) -> tuple[int, list[Row]]:
    """Return the usual length of a row, and a sample of the later rows of that length."""
    # Titles and notes are one cell long, and may outnumber the rows of a short table.
    long = [row for row in rows if len(_filled(row[1])) > 1]
    rows = long if len(long) > 1 else rows
    if not rows:
        return 0, []
    length = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    body = [row for row in rows if len(row[1]) == length]
    return length, body[len(body) // 3 :][-30:] if len(body) > 2 else body[-1:]


def _value_columns(body: list[Row]) -> list[int]:
    columns = list(zip(*(cells[:50] for _, cells in body), strict=True))
    return [i for i, c in enumerate(columns) if sum(map(is_value, c)) > sum(map(is_text, c))]


def _has_row_names(header: list[str], body: list[Row], separator: str | None) -> bool:
    """R's write.table gives its row names no header cell. With commas it may be a decimal mark."""
    return (
        separator not in (",", None)
        and len(header) > 1
        and any(cells[-1].strip() for _, cells in body)
        and all(len(cells) == len(header) + 1 for _, cells in body)
        and not all(re.fullmatch(r"-?\d*[.,]\d+", cells[0]) for _, cells in body)
        and len({cells[0] for _, cells in body}) == len(body)
    )


def _find_header(rows: list[Row], separator: str | None) -> int | None:
    """Among the rows above the data, take the one that names the most columns."""
    length, body = _body(rows)
    used = set().union(*(_filled(cells) for _, cells in body))
    values = _value_columns(body)
    best, most, previous, run = None, 0, 0, 0
    for i, (line, cells) in enumerate(rows):
        fits = max(used) < len(cells) and filled_length(cells) <= length
        is_data = len(cells) == length and 2 * len(_filled(cells)) > len(used)
        is_data = is_data and not any(is_text(cells[k]) for k in values)
        run = run + 1 if is_data else 0
        if (is_data and best is not None) or run > 2:
            break
        if fits or _has_row_names(cells, body, separator):
            names = {c.strip() for c in cells if c.strip() and not c.rstrip().endswith(":")}
            count = sum(not is_value(name) for name in names)
            # Of equals, take the first of the last unbroken run: details, a blank, names, units.
            # Between spaces, a title can have as many words as the table has columns.
            broken = line > previous + 1 or (separator == " " and "(" not in cells[-1])
            after_blank = count == most and broken and _is_units(cells, values, 1)
            if 2 * len(_filled(cells)) > len(used) and (count > most or (count and after_blank)):
                best, most = i, count
        previous = line
    return best


def _is_units(cells: list[str], values: list[int], at_least: int = 2) -> bool:
    """Whether words stand where the values should. One bare word could be a typo."""
    found = [cells[k].strip() for k in values if k < len(cells)]
    words = [cell for cell in found if is_text(cell)]
    bracketed = any(word[0] in "([" for word in words)
    clear = len(words) >= at_least or bracketed or (bool(words) and len(found) > 2)
    return clear and not any(map(is_value, found))
