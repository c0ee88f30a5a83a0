"""Read a spreadsheet's cells as text, so that one set of rules serves every format."""

from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from bayeslin._io.options import Reading, hint

MAX_CELLS = 50_000_000


def read_sheet(path: Path, options: Reading) -> tuple[list[list[str]], str]:
    """Return a sheet's rows, from row 1 and with no left margin; and a note on its choice."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet, *others = _choose(book, options.sheet)
            if sheet.height * sheet.width > MAX_CELLS:
                raise ValueError(f"The sheet spans over {MAX_CELLS:,} cells. Save it as CSV.")
            rows, names = sheet.to_python(), book.sheet_names
    except CalamineError as error:
        raise ValueError(f"The file is not a readable workbook: {error}.") from None
    above: list[list[str]] = [[]] * (sheet.start[0] if sheet.start else 0)
    note = "".join(
        f"Read only sheet {sheet.name!r} of {names}. For another, use {hint('sheet', other.name)}."
        for other in others[:1]
    )
    return above + [[_text(cell, options.decimal or ".") for cell in row] for row in rows], note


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
