"""The noise formula that would cure what a check finds."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.sources import Source
from bayeslin._summary import Rows
from bayeslin._terms import Design
from bayeslin._terms.rows import quantiles
from bayeslin._terms.series import Autoregression, Times
from bayeslin._terms.values import as_labels, as_numbers, kind_of

_MOST_COLUMNS, _MOST_LEVELS, _BINS = 30, 20, 6
_CLEAR = 12.0  # a chi-squared's excess over its degrees of freedom


class Cures:
    """Reads the training table again, since the time may be a column that the model leaves out."""

    def __init__(self, design: Design, rows: Rows, data: Any) -> None:
        self._design, self._rows, self._data = design, rows, data

    @property
    def has_series(self) -> bool:
        return self._design.noise is not None and self._design.noise.clock is not None

    @cached_property
    def table(self) -> pd.DataFrame:
        """Some columns of the usable rows; none if they cannot be read again."""
        design, index = self._design, self._rows.index
        if design.formula is None or isinstance(self._data, Iterator):
            return pd.DataFrame()
        source = Source(self._data)
        names = [
            name
            for name in source.columns
            if name in design.variables or name not in design.columns
        ]
        names = sorted(dict.fromkeys(names), key=lambda name: name not in design.variables)[
            :_MOST_COLUMNS
        ]
        if not names or len(set(source.columns)) < len(source.columns):
            return pd.DataFrame()
        table = pd.concat(source.frames(tuple(names)))[names]
        if len(table) != len(index):
            table = table.loc[index] if table.index.is_unique else pd.DataFrame()
        return table.dropna(axis=1)

    def _values(self, name: str) -> np.ndarray | None:
        """Return a column of numbers or dates as numbers."""
        column = self.table[name]
        plain = kind_of(column) != "category" and column.dtype.kind != "c"
        return (
            as_numbers(name, column) if plain and not column.isin([np.inf, -np.inf]).any() else None
        )

    def _labels(self, name: str) -> np.ndarray:
        return as_labels(name, self.table[name].astype(str)).codes

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the rows' codes in each predictor that has a few levels, all with several rows."""
        for name, variable in self._design.variables.items():
            if 1 < len(variable.levels) <= _MOST_LEVELS and name in self.table:
                codes = self._labels(name)
                if np.bincount(codes, self._rows.counts).min() >= 5:
                    yield name, codes

    def for_uneven(self, sizes: np.ndarray) -> str | None:
        """Return the formula that follows these absolute residuals best, taking terms in turn."""
        logs, counts, terms = (
            np.log(sizes + 0.2 * sizes.mean()),
            self._rows.counts,
            dict[str, str](),
        )
        for _ in range(3):
            logs -= np.average(logs, weights=counts)
            found = [each for each in self._candidates(logs) if each[1] not in terms]
            if not found or (terms and max(each[0] for each in found) < _CLEAR):
                break
            _, name, terms[name], fitted = max(found, key=lambda each: each[0])
            logs -= fitted
        return self._formula(*terms.values()) if terms else None

    def _candidates(self, logs: np.ndarray) -> Iterator[tuple[float, str, str, np.ndarray]]:
        counts = self._rows.counts
        variance = np.average(logs**2, weights=counts) or 1.0

        def by_bins(bins: np.ndarray) -> tuple[float, np.ndarray]:
            fitted = (np.bincount(bins, counts * logs) / np.maximum(np.bincount(bins, counts), 1))[
                bins
            ]
            return counts @ fitted**2 / variance - bins.max(), fitted

        for name, codes in self.levels():
            gain, fitted = by_bins(codes)
            label = _quoted(name)
            yield gain, name, label if self._values(name) is None else f"C({label})", fitted
        for name, variable in self._design.variables.items():
            if (
                variable.levels
                or name not in self.table
                or (x := self._values(name)) is None
                or not np.ptp(x)
            ):
                continue
            # Or sigma would be the sd at a far-off 0, as with years.
            middle = np.average(x, weights=counts)
            label = f"center({_quoted(name)})" if abs(middle) > 5 * x.std() else _quoted(name)
            x = x - middle
            line = x * (counts @ (x * logs)) / (counts @ x**2)
            straight = counts @ line**2 / variance - 1
            bent, fitted = by_bins(
                np.searchsorted(quantiles(x, counts, np.arange(1, _BINS) / _BINS), x)
            )
            if bent > straight + 4 and len(np.unique(x)) > _BINS:
                yield bent, name, f"s({label})", fitted
            else:
                yield straight, name, label, line

    def for_correlated(self, p: int) -> str | None:
        """Return the formula with a time that rises from row to row, over all or in each series."""
        if self._design.formula is None:
            return None
        noise = self._design.noise
        if noise is not None and noise.clock is not None:
            if not noise.clock.even:
                return None
            own = f", by={noise.clock.by}" * (noise.clock.by is not None)
            return self._formula(f"ar({noise.clock.name}, p={noise.clock.p + 1}{own})")
        order = f", p={p}" * (p > 1)
        times = {
            n: x for n in self.table if isinstance(n, str) and (x := self._values(n)) is not None
        }
        times = dict(sorted(times.items(), key=lambda item: kind_of(self.table[item[0]]) != "date"))
        for by in (None, *(name for name in self.table if isinstance(name, str))):
            codes = np.zeros(len(self.table)) if by is None else self._labels(by)
            same = codes[1:] == codes[:-1]
            if same.mean() < 0.5 or (~same).sum() > codes.max():
                continue
            for name, x in times.items():
                gaps = np.diff(x)[same]
                if (gaps > 0).all() or (gaps < 0).all():
                    even = _takes(p, Times(codes, x), kind_of(self.table[name]) == "date")
                    series = "" if by is None else f", by={_quoted(by)}"
                    return self._formula(f"ar({_quoted(name)}{order * even}{series})")
        return None

    def _formula(self, *terms: str) -> str:
        """Add the terms to those that the fit has, in place of any that they improve on."""
        own = [] if self._design.noise is None else self._design.noise.written
        replaced = {term.removeprefix("s(").removesuffix(")") for term in terms}
        series = any(term.startswith("ar(") for term in terms)
        kept = [t for t in own if t not in replaced and not (series and t.startswith("ar("))]
        return f'noise="~ {" + ".join(dict.fromkeys([*kept, *terms]))}"'


def _takes(p: int, times: Times, dates: bool) -> bool:
    """Whether the series are even and long enough for this order."""
    try:
        Autoregression(p).learn("", times, dates)
    except ValueError:
        return False
    return True


def _quoted(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"
