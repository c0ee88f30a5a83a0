"""The reader's options, and how messages spell them for Python and the command line."""

import codecs
import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd"), "totals": ("drop", "keep")}


@dataclass(frozen=True)
class Reading:
    """See `read_table`."""

    encoding: str = "utf-8"
    sheet: str | int | None = None
    separator: str | None = None
    header_line: int | None = None
    skip_lines: tuple[int, ...] = ()
    totals: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    first_year: int | None = None
    missing_marks: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"`{name}` must be one of {choices}, not {value!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"`separator` must be one character, such as ';', not {self.separator!r}."
            )
        if self.header_line is not None and self.header_line < 0:
            raise ValueError(f"`header_line` counts from 1, or is 0; not {self.header_line}.")
        if self.first_year is not None and self.first_year not in range(1000, 3000):
            raise ValueError(f"`first_year` must be a year such as 1930, not {self.first_year!r}.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ValueError(
                f"{self.encoding!r} is not a text encoding. Usual ones are utf-8, cp1252, utf-16."
            ) from None

    def refuse(self, kind: str, *names: str) -> None:
        """Raise if one of these options is given, since that kind of file has no use for it."""
        for name in (name for name in names if getattr(self, name) not in (None, ())):
            raise ValueError(f"`{name}` does not apply to {kind}. Leave it out.")


def hint(name: str, value: object) -> str:
    """Spell an option both for the command line and for Python."""
    word = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if isinstance(value, range):
        word = f"{value[0]}-{value[-1]}"
    elif not word.replace("_", "").isalnum():
        word = f'"{word}"'
    return f"--{name.replace('_', '-')} {word} (or pass bl.read_table(path, {name}={value!r}))"


def find_columns(names: Sequence[str], wanted: Iterable[str]) -> dict[str, int]:
    """Return the position of each wanted column."""
    counts, first = Counter(names), {name: i for i, name in enumerate(names)}
    positions = {}
    for name in wanted:
        if counts[name] > 1:
            raise ValueError(f"{counts[name]} columns are named {name!r}. Rename all but one.")
        if not counts[name]:
            raise ValueError(
                f"There is no column {name!r}.{guess(name, names)} The columns are {listed(names)}."
            )
        positions[name] = first[name]
    return positions


def quote(text: str) -> str:
    """Quote a cell or a line, cut to a length that suits a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def guess(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the name most like ``word``, or ''."""
    folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def listed(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
