"""The rows that a command reads: only the columns it needs, with the reader's options."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click
import pandas as pd

from bayeslin._fit import Fit, fitted_of, load
from bayeslin._io.files import read_chunks, read_header
from bayeslin._io.formats import find_files
from bayeslin._io.spelling import LABEL_GAPS
from bayeslin._io.tables import stacked
from bayeslin._summary import Dataset

_STDIN = "-"
ROLES = ("weights", "counts", "sigma")
# How a fit spells a level that was read as a truth value, a number or a date.
_PARSED = re.compile(
    r"True|False|-?(0|[1-9]\d*)(\.\d*[1-9])?(e[-+]\d+)?|\d{4}-\d\d-\d\d( [\d:.]+)?"
)


@dataclass(frozen=True)
class InputRows:
    """An iterable of tables that can be read again and again, as large files need."""

    paths: list[Path]
    options: dict[str, Any]
    columns: tuple[str, ...] | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    spool: Path | None = None  # the folder that holds a copy of piped input
    unread: tuple[str, ...] = ()  # columns that stand in the tables by name only

    @classmethod
    def open(cls, file: str, options: dict[str, Any]) -> "InputRows":
        """Find the files that ``file`` names. A pipe is copied, to be read more than once."""
        if file != _STDIN and not Path(file).is_fifo():
            return cls(find_files(file), options)
        spool = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
        path = spool / ("stdin" if file == _STDIN else Path(file).name)
        with click.open_file(file, "rb") as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return cls([path], options, spool=spool)

    def header(self) -> tuple[str, ...]:
        with self._named():
            return read_header(self.paths[0], **self.options)

    def only(self, columns: Iterable[str], levels: Mapping[str, Sequence[str]] = {}) -> "InputRows":
        """Choose the columns. Those in ``levels`` are read as text, whatever they look like."""
        names = tuple(dict.fromkeys(columns))
        return replace(self, columns=names or self.header()[:1], levels=levels)

    def naming(self, formulas: Sequence[str]) -> "InputRows":
        """Keep, unread, the columns that a formula only takes away, as in ``y ~ . - id``."""
        others = (name for name in self.header() if name not in (self.columns or ()))
        return replace(self, unread=tuple(n for n in others if any(n in f for f in formulas)))

    def whole(self) -> pd.DataFrame:
        """Return all the rows, each labelled by its line, which is how messages then name it."""
        if len(self.paths) == 1:
            return stacked(self)
        tables = ((path, replace(self, paths=[path]).whole()) for path in self.paths)
        return stacked(t.set_axis(t.index.astype(str) + f" of {path}") for path, t in tables)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        # Alone in a new file, the level "01" of a fit's ["01", "A"] would be read as a number.
        own = self.options.get("labels", ())
        known = [name for name in self.levels if name in (self.columns or ()) and name not in own]
        options: dict[str, Any] = self.options | {"labels": (*own, *known)}
        for path in self.paths:
            with self._named():
                for chunk in read_chunks(path, columns=self.columns, by_line=True, **options):
                    for name in known:
                        chunk[name] = _with_gaps(chunk[name], self.levels[name])
                    for name in self.unread:
                        chunk[name] = 0
                    yield chunk

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if self.spool is None:
                raise
            raise ValueError(str(error).replace(str(self.paths[0]), self.paths[0].name)) from None


def _with_gaps(labels: pd.Series, levels: Sequence[str]) -> pd.Series:
    """Columns kept as text keep their marks for a gap too; put those gaps back."""
    marks = [cell for cell in labels.dropna().unique() if str(cell).lower() in LABEL_GAPS]
    return labels.mask(labels.isin(set(marks) - set(levels))) if marks else labels


def dataset_of(fit: Fit) -> Dataset:
    """Return what a fit knows of its rows: the design, and the columns of weights and counts."""
    return fitted_of(fit).dataset


def role_columns(result: Any, passed: dict[str, str]) -> list[str]:
    """The columns of weights, counts and known sds: those passed, or else the fit's own."""
    names = (passed.get(role, getattr(dataset_of(result).roles, role)) for role in ROLES)
    return [name for name in names if isinstance(name, str)]


def text_levels(result: Any) -> dict[str, Any]:
    """The levels of the categories that the fit read as text."""
    variables = dataset_of(result).design.variables.items()
    return {n: v.levels for n, v in variables if not all(map(_PARSED.fullmatch, v.levels))}


def load_fit(saved: str) -> Any:
    path = Path(saved).expanduser()
    if not path.is_file():
        raise ValueError(
            f"There is no saved fit {saved!r}. Make one with: bayeslin fit FILE FORMULA --save FIT"
        )
    result = load(path)
    if result.formula is None:
        raise ValueError(
            f"{saved} was fitted to arrays. The command line needs a fit from a formula, "
            "which says what columns to read."
        )
    return result
