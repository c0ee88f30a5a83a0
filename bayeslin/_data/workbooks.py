"""Read a spreadsheet's cells as text, so that one set of rules serves every format."""

from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from bayeslin._data.options import Options, hint
from bayeslin._warnings import warn

MAX_CELLS = 50_000_000


def read_sheet(path: Path, options: Options) -> list[list[str]]:
    """Return the rows of the chosen sheet, from row 1, without its empty left margin."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _choose(book, options.sheet)
            if sheet.height * sheet.width > MAX_CELLS:
                raise ValueError(f"The sheet spans over {MAX_CELLS:,} cells. Save it as CSV.")
            rows = sheet.to_python()
    except CalamineError as error:
        raise ValueError(f"The file is not a readable workbook: {error}.") from None
    above: list[list[str]] = [[]] * (sheet.start[0] if sheet.start else 0)
    return above + [[_text(cell, options.decimal or ".") for cell in row] for row in rows]


def _choose(book: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet:
    names = book.sheet_names
    if wanted in names:
        return book.get_sheet_by_name(str(wanted))
    if str(wanted) in [str(i + 1) for i in range(len(names))]:
        return book.get_sheet_by_index(int(str(wanted)) - 1)
    if wanted is not None or not names:
        raise ValueError(f"There is no sheet {wanted!r}. The sheets, from 1, are {names}.")
    filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    filled.sort(key=lambda sheet: min(sheet.height, sheet.width) < 2)  # a cover note goes last
    if len(filled) > 1:
        warn(
            f"Read only sheet {filled[0].name!r} of {names}. "
            f"For another, use {hint('sheet', filled[1].name)}."
        )
    return filled[0] if filled else book.get_sheet_by_index(0)


def _text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # A fourth decimal keeps the number 1.234 from being taken for the text of 1234.
    if len(text.partition(".")[2]) == 3:
        text += "0"
    return text.replace(".", decimal)
