"""The rows that a command reads: only the columns it needs, with the reader's options."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import pandas as pd

from bayeslin._fit import Fit, fitted_of, load
from bayeslin._io.formats import find_files
from bayeslin._io.options import Reading
from bayeslin._io.reader import Reader
from bayeslin._io.tables import stacked
from bayeslin._sufficient import Dataset
from bayeslin._sufficient.tables import category_columns
from bayeslin._terms import used_columns
from bayeslin._terms.formula import parse_formula

_STDIN = "-"
ROLES = ("weights", "counts", "sigma")


@dataclass(frozen=True)
class InputRows:
    """An iterable of tables that can be read again and again, as large files need."""

    paths: list[Path]
    reader: Reader
    columns: tuple[str, ...] | None = None
    spool: Path | None = None  # the folder that holds a copy of piped input
    unread: tuple[str, ...] = ()  # columns that stand in the tables by name only

    @classmethod
    def open(cls, file: str, options: dict[str, Any]) -> "InputRows":
        """Find the files that ``file`` names. A pipe is copied, to be read more than once."""
        reading = Reading(**options)
        if file != _STDIN and not Path(file).is_fifo():
            return cls(paths := find_files(file), Reader(paths, reading, {}))
        spool = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
        path = spool / ("stdin" if file == _STDIN else Path(file).name)
        with click.open_file(file, "rb") as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        return cls([path], Reader([path], reading, {}), spool=spool)

    def header(self) -> tuple[str, ...]:
        with self._named():
            return self.reader.header(self.paths[0])[0]

    def used_by(self, formula: str, roles: Sequence[str]) -> list[str]:
        """Return the columns that a formula and its roles need, and note its categories."""
        header, index = self.reader.header(self.paths[0])
        used = used_columns(formula, header, None, exclude := (*roles, *index))
        categories = category_columns(parse_formula(formula, header, {}, exclude))
        self.reader.categories = (*self.reader.categories, *categories)
        return [*used, *roles]

    def follow(self, fit: Fit) -> None:
        """Read the files as the fit's own were read."""
        self.reader.rules |= dataset_of(fit).reading
        self.reader.categories = (*self.reader.categories, *dataset_of(fit).categories)

    def only(self, columns: Iterable[str]) -> "InputRows":
        return replace(self, columns=tuple(dict.fromkeys(columns)) or self.header()[:1])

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
        for path in self.paths:
            with self._named():
                for chunk in self.reader.chunks(path, self.columns, by_line=True):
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


def dataset_of(fit: Fit) -> Dataset:
    """Return what a fit knows of its rows: the design, and the columns of weights and counts."""
    return fitted_of(fit).dataset


def role_columns(result: Any, passed: dict[str, str]) -> list[str]:
    """The columns of weights, counts and known sds: those passed, or else the fit's own."""
    names = (passed.get(role, getattr(dataset_of(result).roles, role)) for role in ROLES)
    return [name for name in names if isinstance(name, str)]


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
