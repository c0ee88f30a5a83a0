"""Read a spreadsheet's cells as text, so that one set of rules serves every format."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayeslin._io.options import Reading, hint

MAX_CELLS = 50_000_000  # a sheet is read whole, into Python objects
_TOP_ROWS = 30  # of the other sheets, searched for the same header


def read_sheet(path: Path, options: Reading) -> tuple[list[list[str]], dict[str, Any]]:
    """Return a sheet's rows, from row 1 and with no left margin; and the tops of the others."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet, *others = _choose(book, options.sheet)
            if sheet.height * sheet.width > MAX_CELLS:
                raise ValueError(f"The sheet spans over {MAX_CELLS:,} cells. Save it as CSV.")
            rows = _unmerged(sheet)
            tops = {other.name: other.to_python(nrows=_TOP_ROWS) for other in others}
    except CalamineError as error:
        raise ValueError(f"The file is not a readable workbook: {error}.") from None
    above: list[list[str]] = [[]] * (sheet.start[0] if sheet.start else 0)
    return above + [[_text(cell, options.decimal or ".") for cell in row] for row in rows], tops


def _unmerged(sheet: CalamineSheet) -> list[list[Any]]:
    """Return the rows, with a cell that is merged down a column in each row that it covers."""
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    filled = [any(cell != "" for cell in row) for row in rows]  # else a tall row would count twice
    for (first, k), (last, other) in sheet.merged_cell_ranges or ():
        if k == other and first >= top and 0 <= k - left < sheet.width:
            for i in range(first - top + 1, min(last - top + 1, len(rows))):
                rows[i][k - left] = rows[first - top][k - left] if filled[i] else ""
    return rows


def _choose(book: CalamineWorkbook, wanted: str | int | None) -> list[CalamineSheet]:
    """Return the sheets that may be meant, the likeliest first."""
    names = book.sheet_names
    if wanted in names:
        return [book.get_sheet_by_name(str(wanted))]
    if str(wanted) in [str(i + 1) for i in range(len(names))]:
        return [book.get_sheet_by_index(int(str(wanted)) - 1)]
    if wanted is not None:
        raise ValueError(f"There is no sheet {wanted!r}. The sheets, from 1, are {names}.")
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    if not filled:
        hidden = [name for name in names if name not in shown]
        advice = f" To read a hidden one, use {hint('sheet', hidden[0])}." if hidden else ""
        raise ValueError(f"Every visible sheet is empty, so there are no column names.{advice}")
    return sorted(filled, key=lambda sheet: min(sheet.height, sheet.width) < 2)  # a cover note last


def _text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # A fourth decimal keeps the number 1.234 from being taken for the text of 1234.
    if len(text.partition(".")[2]) == 3:
        text += "0"
    return text.replace(".", decimal)
