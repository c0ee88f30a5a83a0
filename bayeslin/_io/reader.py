"""Read the files of one fit in chunks, with one rule for each column across all of them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayeslin._io import columns, spelling
from bayeslin._io.blocks import CellBlock, Sheet, TextFile
from bayeslin._io.columns import Styles
from bayeslin._io.formats import WORKBOOKS, is_parquet
from bayeslin._io.labels import SeenLabels, check_spellings
from bayeslin._io.layout import Row, describe
from bayeslin._io.options import Reading, find_columns
from bayeslin._io.parquet import ParquetFile, with_options
from bayeslin._io.rows import data_rows
from bayeslin._io.rules import LABEL_KINDS, STYLES, Rule, Rules, with_rules
from bayeslin._warnings import warn


class Reader:
    """Reads ``paths`` one at a time, and consults the others where one is ambiguous.

    Attributes:
        rules: Those of a fit to earlier files, and then what these files have shown.
        categories: The columns in which each distinct number is a level.
        empty_rows: Whether a row of empty cells is kept, as predictions need to line up.
    """

    def __init__(self, paths: Sequence[Path], options: Reading, rules: Rules) -> None:
        self.paths, self.options, self.rules = paths, options, dict(rules)
        self.categories: Collection[str] = ()
        self.empty_rows = False
        self._assumed: dict[str, tuple[str, str]] = {}  # a style, and the cell that needed it
        self._spellings: dict[str, dict[object, str]] = {}
        self._labels: dict[str, SeenLabels] = {}
        self._warned: set[str] = set()

    def header(self, path: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the names of the columns, and of those among them that are the index."""
        with _named(path):
            table = self._open(path)
            return tuple(filter(None, table.names)), tuple(table.index)

    def chunks(
        self, path: Path, wanted: Sequence[str] | None, by_line: bool = False
    ) -> Iterator[pd.DataFrame]:
        """Yield at least one chunk of a few megabytes. Faults in unwanted columns do not matter.

        The index runs on from chunk to chunk; ``by_line`` makes it the file's line numbers.
        """
        with _named(path):
            table = self._open(path)
            find_columns(table.names, self.options.labels)
            at = find_columns(table.names, filter(None, table.names) if wanted is None else wanted)
            if isinstance(table, ParquetFile):
                frames = self._typed(table, list(at), by_line)
            else:
                frames = self._parsed(table, at, by_line)
            for frame in frames:
                yield with_rules(frame, self.rules)

    def _open(self, path: Path) -> "ParquetFile | _Cells":
        if is_parquet(path):
            self.options.refuse("Parquet", "sheet", "header_line", "skip_lines", "totals")
            return ParquetFile(path)
        return _Cells(path, self.options)

    def _known(self, name: str) -> Rule:
        """Return the column's rule so far, with the options, which overrule it."""
        rule, options = self.rules.get(name, Rule()), self.options
        return replace(
            rule,
            kind="text" if name in options.labels else rule.kind,
            marks=tuple(dict.fromkeys((*rule.marks, *options.missing_marks))),
            first_year=options.first_year or rule.first_year,
        )

    def _typed(self, table: ParquetFile, names: list[str], by_line: bool) -> Iterator[pd.DataFrame]:
        known = {name: self._known(name) for name in names}
        self.rules |= {name: rule for name, rule in known.items() if rule != Rule()}
        for frame in table.chunks(names):
            with_options(frame, {n: rule.marks for n, rule in known.items()}, self.options.labels)
            yield frame.set_axis(frame.index + 1) if by_line else frame

    def _parsed(self, table: "_Cells", at: dict[str, int], by_line: bool) -> Iterator[pd.DataFrame]:
        skipped, start = list(table.source.layout.skipped), 0
        notes = dict.fromkeys([table.source.note])
        for block in table.blocks(skipped, self.empty_rows):
            if not start:
                rules = self._rules(table, block, at)
                styles = {name: self._styles(name, rule) for name, rule in rules.items()}
            read = {}
            for name, rule in rules.items():
                cells = block.cells[at[name]]
                notes[columns.note_on(name, cells, rule)] = None
                if rule.kind in LABEL_KINDS:
                    read[name] = self._read_labels(table, name, cells, block, rule)
                    continue
                if len(styles[name]) > 1 and columns.needs_style(cells, rule):
                    styles[name] = self._disambiguate(table, name, block, rule, styles[name])
                read[name] = columns.read_values(name, cells, block.lines, rule, styles[name][0])
                if name in self.categories and rule.kind == "number":
                    seen = self._spellings.setdefault(name, {})
                    check_spellings(name, cells, read[name], block.lines, seen)
            frame = pd.DataFrame(read, index=pd.RangeIndex(len(block.lines)))
            if by_line:
                frame.index = pd.Index(block.lines)
            else:
                frame.index = frame.index + start if table.names[0] else _row_names(block.cells[0])
            start += len(frame)
            yield frame
        for note in filter(None, [*notes, _skipped_note(skipped)]):
            self._warn_once(f"{table.path.name}: {note}")
        for note in filter(None, (seen.note() for seen in self._labels.values())):
            self._warn_once(note)

    def _warn_once(self, note: str) -> None:
        if note not in self._warned:  # a large file is read more than once
            self._warned.add(note)
            warn(note)

    def _read_labels(
        self, table: "_Cells", name: str, cells: pa.Array, block: CellBlock, rule: Rule
    ) -> pd.Series:
        rule = replace(rule, codes=rule.codes and not table.source.quotes_labels)
        labels = columns.read_labels(name, cells, block.lines, rule)
        if rule.kind == "label":
            self._labels.setdefault(name, SeenLabels(name)).add(labels, block.lines, table.path)
        return labels

    def _rules(self, table: "_Cells", first: CellBlock, at: dict[str, int]) -> dict[str, Rule]:
        """Take each column's kind from the first block, of any file, in which it has a value."""
        rules = {name: self._known(name) for name in at}
        pending = {name for name in at if rules[name].kind not in LABEL_KINDS}

        def observe(block: CellBlock, positions: dict[str, int]) -> None:
            for name in sorted(pending):
                values = columns.values_in(block.cells[positions[name]], rules[name].marks)
                if own := columns.choose_rule(values):
                    known = (
                        rules[name] if name in self.rules else replace(rules[name], unit=own.unit)
                    )
                    rules[name] = columns.continued(name, known, own)
                    pending.remove(name)

        observe(first, at)
        for block in table.blocks([]) if pending else ():
            observe(block, at)
            if not pending:
                break
        # What `NA` or `None` means depends on the kind, which an empty cell does not.
        pending = {name for name in pending if not rules[name].kind}
        empty = {n for n in pending if first.cells[at[n]].unique().to_pylist() == [""]}
        pending -= empty
        for other in self._others(table) if pending else ():
            for block in other.blocks([]):
                observe(block, find_columns(other.names, pending))
            if not pending:
                break
        rules = {name: replace(rule, kind=rule.kind or "number") for name, rule in rules.items()}
        self.rules |= {name: rule for name, rule in rules.items() if name not in empty}
        return rules

    def _others(self, table: "_Cells") -> Iterator["_Cells"]:
        for path in self.paths:
            if path != table.path and not is_parquet(path):
                with _named(path):
                    other = _Cells(path, self.options)
                yield other

    def _styles(self, name: str, rule: Rule) -> Styles:
        stated = {"number": self.options.decimal, "date": self.options.date_order}.get(rule.kind)
        if stated and name in self.rules:
            self.rules[name] = self.rules[name].showing(stated)
        return (stated,) if stated else STYLES.get(rule.kind, ("",))

    def _disambiguate(
        self, table: "_Cells", name: str, block: CellBlock, rule: Rule, styles: Styles
    ) -> Styles:
        """Narrow the styles by these cells; if they are ambiguous, by the other evidence."""
        cells = block.cells[table.names.index(name)]
        styles, at = columns.narrowed(cells, rule, styles)
        if at < 0:
            return self._shown(table, name, styles)
        cell = cells[at].as_py()
        message = columns.ambiguity(name, cell, block.lines[at], styles)
        likely = set(self.rules.get(name, rule).styles)
        if rule.kind == "number":
            likely = likely or {s for r in self.rules.values() for s in r.styles if s in styles}
            if likely <= table.decimals and len(table.decimals) == 1:
                return self._shown(table, name, tuple(table.decimals))
            usual = {";": ",", ",": "."}.get(table.source.separator)
            likely |= table.decimals | ({usual} if likely and usual and usual in cell else set())
            if not likely and _point_is_decimal(cells, table.source.separator):
                likely = {"."}
        if rule.kind == "date" or len(likely) != 1:
            if len(own := table.narrowed(name, rule, styles)) == 1:
                return self._shown(table, name, own)
            likely &= set(own)
            for other in () if likely else self._others(table):
                if len(shown := other.narrowed(name, rule, STYLES[rule.kind])) == 1:
                    likely = set(self._shown(other, name, shown)) & set(own)
                    break
        if len(likely) != 1:
            raise ValueError(message)
        self._check(name, style := likely.pop())
        self._assumed.setdefault(name, (style, f"{table.path.name}: {message}"))
        return (style,)

    def _shown(self, table: "_Cells", name: str, styles: Styles) -> Styles:
        # A sheet's numbers have no decimal mark until they are turned into text here.
        if len(styles) == 1 and name in self.rules and table.source.separator:
            self._check(name, *styles)
            self.rules[name] = self.rules[name].showing(*styles)
        return styles

    def _check(self, name: str, style: str) -> None:
        assumed, message = self._assumed.get(name, (style, ""))
        if assumed != style:
            raise ValueError(f"The files differ in how they write {name!r}, so in {message}")


class _Cells:
    """The table in a text file or a sheet."""

    index = ()

    def __init__(self, path: Path, options: Reading) -> None:
        self.path, self._options = path, options
        self.source = (Sheet if path.suffix.lower() in WORKBOOKS else TextFile)(path, options)
        # An unnamed first column holds row names, and stays unnamed.
        names = enumerate(self.source.layout.names)
        self.names = [name or (f"column_{i + 1}" if i else "") for i, name in names]

    def blocks(self, skipped: list[Row], empty_rows: bool = False) -> Iterator[CellBlock]:
        blocks = self.source.blocks()
        return data_rows(blocks, self.source.layout, self._options, skipped, empty_rows)

    @cached_property
    def decimals(self) -> set[str]:
        """The decimal marks of the columns that are not ambiguous."""
        top = next(self.blocks([])).cells[:50] if self.source.separator else ()
        marks = (spelling.evident_mark(columns.values_in(cells, ())) for cells in top)
        return set(filter(None, marks))

    def narrowed(self, name: str, rule: Rule, styles: Styles) -> Styles:
        """Return the styles that the whole column allows."""
        at = find_columns(self.names, [name])[name]
        for block in self.blocks([]):
            if len(styles := columns.narrowed(block.cells[at], rule, styles)[0]) == 1:
                break
        return styles


@contextmanager
def _named(path: Path) -> Iterator[None]:
    """Check that there is a file, and put its name before any complaint about it."""
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe. Give the path of a file.")
    try:
        yield
    except PermissionError:
        raise
    except (ValueError, OSError, pa.ArrowException) as error:  # Arrow's word for bad gzip: OSError
        raise ValueError(f"{path}: {error}") from None


def _point_is_decimal(cells: pa.Array, separator: str) -> bool:
    """Whether 1.234 can be taken as written, with no other evidence of the decimal mark."""
    if separator in (";", "") or spelling.holds(cells, ","):  # in a sheet, such a cell is text
        return False
    # No program writes decimals as both 1.200 and 980, but a thousands mark does.
    mixed = (spelling.matches(cells, each).any() for each in (r"\.\d\d0\s*$", r"^\W*[1-9]\d*\s*$"))
    return separator == "," or not all(mixed)


def _row_names(cells: pa.Array) -> pd.Index:
    try:
        return pd.Index(cells.cast(pa.int64()).to_pandas())
    except pa.ArrowInvalid:
        return pd.Index(cells.to_pandas())


def _skipped_note(skipped: list[Row]) -> str:
    shown = [f"line {line} ({describe(cells)})" for line, cells in sorted(skipped)[:5]]
    more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
    return f"skipped as not data: {', '.join(shown)}{more}." if skipped else ""
