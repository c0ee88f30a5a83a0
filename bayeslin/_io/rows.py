"""Separate a table's data rows from blank lines, comments, footers and totals."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayeslin._io import spelling
from bayeslin._io.blocks import CellBlock
from bayeslin._io.layout import Row, TableLayout, as_name, describe, is_text, is_value
from bayeslin._io.options import Reading, hint, quote

_LAST_ROWS = 200  # rows at the end that are searched for footers
_NOTE = re.compile(r"(?i)(sources?|notes?) ?:|[#*]+ \w")
_COMMENT = r"(?i)^\s*(?:#|//|(?:sources?|notes?) ?:|\*+ \w)"
_SUM = r"(?:(?:grand |sub-? ?)?totals?|totaal|totale|gesamt|summe|合计|合計|итого)"
_TOTAL = rf"(?i)^\s*(?:{_SUM}(?:[ :(].*)?|(?:sum|mean|average|avg|median|overall):?\s*)$"
_WORD = rf"(?:{_SUM}|ergebnis|sum|mean|average|count)"
_CUES = ("ota", "OTA", "um", "UM", "ean", "EAN", "verage", "ount", "esamt", "rgebnis", "合", "того")
_SUBTOTAL = (
    rf"(?i)^\s*(?:{_WORD}(?: for| of)?[ :(-]+(?P<after>.+?)\)?|(?P<before>.+?)[ -]+{_WORD}):?\s*$"
)


def data_rows(
    blocks: Iterable[CellBlock],
    layout: TableLayout,
    options: Reading,
    skipped: list[Row],
    empty_rows: bool,
) -> Iterator[CellBlock]:
    """Yield the rows that hold data, and add to `skipped` the others that say anything.

    With ``empty_rows``, those that have all their cells and lie among the data count as data.
    """
    empty: list[int] = []
    rows = 0
    for block in _filled(
        _one_table(iter(blocks), layout, options, empty), layout, options, skipped
    ):
        if len(block.lines):
            rows += len(block.lines)
            above = bisect(empty, block.lines[-1])
            yield block.with_empty(empty[:above]) if empty_rows and above else block
            del empty[:above]
    if not rows:
        raise ValueError("There are column names, but no rows below them.")


def _filled(
    blocks: Iterable[CellBlock], layout: TableLayout, options: Reading, skipped: list[Row]
) -> Iterator[CellBlock]:
    held, whole = None, True
    for block in blocks:
        if held is not None and len(block.lines) > _LAST_ROWS:
            held = _regular_rows(held, layout, options, skipped)
            yield _without_totals(held, _named_totals(held, last=False), options, skipped)
            held, whole = None, False
        held = block if held is None else held.join(block)
    if held is not None:
        held = _regular_rows(_without_footer(held, skipped), layout, options, skipped)
        totals = _named_totals(held, last=True) if len(held.lines) > 2 else []
        if not totals and whole and len(held.lines) > 2:
            totals = _unnamed_totals(held)
        yield _without_totals(held, totals, options, skipped)


def _one_table(
    blocks: Iterator[CellBlock], layout: TableLayout, options: Reading, empty: list[int]
) -> Iterator[CellBlock]:
    """Yield the rows that are not blank or skipped, and refuse a second table below the first."""
    before = None
    for block in blocks:
        block = block.keep(~np.isin(block.lines, options.skip_lines))
        seen = block if before is None else before.join(block)
        if starts := _table_starts(seen, layout):
            lines = seen.lines[starts].tolist()
            end = max(int(later.lines[-1]) for later in chain([seen], blocks))
            raise ValueError(
                f"A second table seems to start on line {lines[0]}: "
                f"{describe(seen.row(starts[0]))}. To read only the first, use "
                f"{hint('skip_lines', range(lines[0], end + 1))}; if they are one table, "
                f"{hint('skip_lines', lines[:40])}."
            )
        before = seen.last(_LAST_ROWS)
        blank, width = _blank(block), len(block.cells)
        if width == 1:  # pandas writes a missing value as "", and a spreadsheet as an empty line.
            blank &= block.lengths == 0
        empty += block.lines[blank & ((block.lengths == width) | (width == 1))].tolist()
        yield block.keep(~blank)


def _table_starts(block: CellBlock, layout: TableLayout) -> list[int]:
    """Return the rows that open another table: a title after a blank, or the header again."""
    width = len(block.cells)
    uneven = block.lengths != width
    odd = _blank(block, start=1) | uneven
    if width < 2 or not odd.any():
        return []
    blank = _blank(block)
    full, titles = np.flatnonzero(~odd), [cells[0].strip() for _, cells in layout.skipped]
    starts: set[int] = set()
    for i in _repeats(block, layout):
        top = int(full[at - 1]) + 1 if (at := np.searchsorted(full, i)) else 0
        if top == i > 1 and blank[i - 2]:  # a title that fills several cells
            top -= 2
        above = [k for k in range(top, i) if not blank[k]]
        # Exports that were joined end to end repeat their titles too.
        if top < i and not (above and {block.row(k)[0] for k in above} <= set(titles)):
            starts.update([*above, i])
    if len(full) > 1:
        lone = odd & ~blank & (uneven | (width > 2))
        for i in (np.flatnonzero(blank[:-1] & lone[1:]) + 1).tolist():
            first, *rest = block.row(i)
            titled = is_text(first) and not (_NOTE.match(first) or first in titles)
            if titled and full[0] < i < full[-2] and not any(map(is_value, rest)):
                starts.add(i)
    return sorted(starts)


def _repeats(block: CellBlock, layout: TableLayout) -> list[int]:
    """Return the rows that repeat the header, however they are padded or capitalised."""
    found = np.arange(len(block.lines) if len(layout.names) > 1 else 0)
    # From the right, where numbers usually are: they are quick to fold, and rule out most rows.
    for name, column in zip(_folded(pa.array(layout.names[::-1])), block.cells[::-1], strict=True):
        if len(found):
            cells = _folded(column if len(found) == len(column) else column.take(found))
            found = found[pc.equal(cells, name).to_numpy(zero_copy_only=False)]
    return found.tolist()


def _folded(cells: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(cells)).as_py() and not spelling.holds(cells, "  ", "\t", "\n"):
        return pc.ascii_lower(_trim(cells))
    coded = pc.dictionary_encode(cells)
    names = [as_name(cell).lower() for cell in coded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(coded.indices)


def _blank(block: CellBlock, start: int = 0) -> np.ndarray:
    blank = np.ones(len(block.lines), dtype=bool)
    for column in block.cells[start:]:
        if blank.any():
            blank &= pc.binary_length(_trim(column)).to_numpy() == 0
    # A long row may have something in the cells that were cut off.
    return blank & (block.lengths <= len(block.cells))


def _drop(block: CellBlock, rows: Iterable[int], skipped: list[Row]) -> CellBlock:
    keep = np.ones(len(block.lines), dtype=bool)
    for i in rows:
        keep[i] = False
        skipped.append((int(block.lines[i]), block.row(i)))
    return block.keep(keep)


def _without_footer(block: CellBlock, skipped: list[Row]) -> CellBlock:
    """A footer begins with words, and has no values unless it is too uneven to be a row."""
    n = end = len(block.lines)
    while end > max(1, n - _LAST_ROWS):
        first, *rest = block.row(end - 1)
        if (length := block.lengths[end - 1]) != len(block.cells):
            apart = length < len(block.cells) and block.lines[end - 1] > block.lines[end - 2] + 1
            prose = not any(map(is_value, rest)) or _NOTE.match(first) or (apart and " " in first)
        elif _NOTE.match(first):
            prose = not any(map(is_value, rest))
        else:  # A lone label may as well start a row of missing values.
            unlike = " " in first or is_value(block.cells[0][0].as_py())
            new = pc.index(block.cells[0], first).as_py() in (end - 1, -1)
            prose = bool(rest) and not any(rest) and unlike and new
        if not (is_text(first) and prose):
            break
        end -= 1
    return _drop(block, range(end, n), skipped)


def _regular_rows(
    block: CellBlock, layout: TableLayout, options: Reading, skipped: list[Row]
) -> CellBlock:
    """Drop comments and repeats of the header. Any other uneven row is an error."""
    width = len(layout.names)
    drop = _repeats(block, layout)
    comments, as_written = _comments(block), layout.names[0] in options.labels
    for i in np.flatnonzero(comments & (block.lengths == width) & (not as_written)).tolist():
        if not any(map(is_value, block.row(i)[1:])) and block.row(i)[0].startswith("# "):
            drop.append(i)
        elif i not in drop:
            keep = f"; if it is data, use {hint('labels', [layout.names[0]])}"
            raise ValueError(
                f"The row on line {block.lines[i]} seems to be commented out: "
                f"{describe(block.row(i))}. Leave out such rows with "
                f"{hint('skip_lines', block.lines[comments].tolist()[:40])}{keep}."
            )
    for i in np.flatnonzero(block.lengths != width).tolist():
        first, length, line = block.row(i)[0], block.lengths[i], int(block.lines[i])
        comment = comments[i] and first.startswith(("#", "//"))
        if not (comment or (length == 1 and is_text(first) and width > 2)):
            raise ValueError(
                f"Line {line}, which starts with {quote(first)}, has {length} cells, but the "
                f"header has {width}. Correct it (a cell that holds the separator needs quotes), "
                f"or leave it out with {hint('skip_lines', [line])}."
            )
        drop.append(i)
    return _drop(block, drop, skipped)


def _comments(block: CellBlock) -> np.ndarray:
    """Say which rows begin as comments do. If most begin like #12, those are labels."""
    if not spelling.holds(first := block.cells[0], "#", "//", ":", "* "):
        return np.zeros(len(first), bool)
    marked = spelling.matches(
        spelling.blank_out(_trim(first), spelling.MISSING_IN_VALUES), _COMMENT
    )
    ids = spelling.matches(first, r"^\s*#\S") & (block.lengths == len(block.cells))
    return marked & ~spelling.matches(first, r"^\s*#\S") if 2 * ids.sum() > len(ids) else marked


def _without_totals(
    block: CellBlock, rows: list[int], options: Reading, skipped: list[Row]
) -> CellBlock:
    if options.totals == "keep":
        return block
    if rows and options.totals is None:
        raise ValueError(
            f"Line {block.lines[rows[0]]} looks like a totals row: {describe(block.row(rows[0]))}. "
            f"Use {hint('totals', 'drop')}, or {hint('totals', 'keep')} if it is data."
        )
    return _drop(block, rows, skipped)


def _named_totals(block: CellBlock, last: bool) -> list[int]:
    """Rows labelled as totals. A word like 'Average' on many rows is a category."""
    rows: set[int] = set()
    n = len(block.lines)
    for column in block.cells[:10]:
        if not (spelling.holds(column, *_CUES) or last):
            continue
        found = np.flatnonzero(spelling.matches(column, _TOTAL))
        labels = column.take(found)
        at_end = last and len(pc.unique(labels)) == len(found) and all(found >= n - len(found) - 2)
        exact = spelling.matches(labels, rf"(?i)^\s*(?:{_SUM}|sum|mean):?\s*$|^\s*sub-? ?total")
        rows.update((found if at_end else found[exact & (2 * len(found) < n)]).tolist())
        # A spreadsheet's subtotal names its group, as in "East Total", and stands once.
        found = np.flatnonzero(spelling.matches(column, _SUBTOTAL))
        if len(found) and len(pc.unique(labels := column.take(found))) == len(found):
            groups = pc.binary_join_element_wise(*pc.extract_regex(labels, _SUBTOTAL).flatten(), "")
            rows.update(found[pc.is_in(groups, _trim(column)).to_numpy(False)].tolist())
    return sorted(rows)


def _unnamed_totals(block: CellBlock) -> list[int]:
    """The rows with no label, or else the last row, if each is the sum of the rows above it."""
    n, last = len(block.lines), block.row(-1)
    unlabelled = np.flatnonzero(pc.binary_length(_trim(block.cells[0])).to_numpy() == 0)
    valued = [c for c, cell in zip(block.cells[:50], last, strict=False) if is_value(cell)]

    def sums(rows: np.ndarray) -> int:
        return sum(any(_add_up(spelling.numbers(_trim(c), m), rows) for m in ".,") for c in valued)

    if len(unlabelled) and unlabelled[-1] == n - 1 and sums(unlabelled):
        return unlabelled.tolist()
    # One column can add up by chance, as 1, 2, 3 does.
    found = sums(np.array([n - 1]))
    alone = not last[0] and bool(block.row(-2)[0])
    return [n - 1] * ((found and alone) or (found > max(1, len(valued) / 2) and n > 4))


def _trim(column: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(column)


def _add_up(numbers: pa.Array, rows: np.ndarray) -> bool:
    """Whether each of the rows is the sum of those since the one before, or of all the others."""
    values = np.nan_to_num(numbers.to_numpy(zero_copy_only=False).astype(float), posinf=0, neginf=0)
    totals, values[rows] = values[rows], 0
    if np.count_nonzero(values) < 2 * len(rows) or np.abs(values).max() > 1e300:
        return False
    running = np.cumsum(values)[rows]
    sums = np.array([np.diff(running, prepend=0), running])
    return bool(totals.all() and np.isclose(totals, sums, rtol=1e-6, atol=0).any(axis=0).all())
