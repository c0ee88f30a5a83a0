"""Tests for serial correlation and for clustering that the model omits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslin._diagnostics.residuals import Residuals
from bayeslin._diagnostics.suggestions import ROW, Suggestions, quoted
from bayeslin._sufficient import Rows
from bayeslin._terms import Design
from bayeslin._terms.series import Autoregression, Times, in_order
from bayeslin._terms.values import as_numbers, kind_of

# Either understates the standard error of a mean by about a tenth.
_LEAST_CORRELATION, LEAST_INFLATION = 0.1, 1.25
FEW_LEVELS = 5  # fewer say too little of an sd, and suit a fixed effect
MOST_GROUPINGS, _MOST_SERIES, _MOST_LAGS = 10, 8, 4  # bound the time and the multiplicity
_TIME = re.compile(r"time|date|year|month|week|day|quarter|period|wave|visit|^t$|^yr$", re.I)
_LABEL = re.compile(
    r"(^|[\W_])id$|subject|patient|person|study|group|cluster|school|site|batch|block|firm", re.I
)


@dataclass(frozen=True, eq=False)
class Series:
    """An order of the rows in which their noise may be correlated."""

    time: str
    times: np.ndarray
    by: str | None
    codes: np.ndarray
    dates: bool = False
    made: dict[str, str] = field(default_factory=dict)  # code for a time that is no column yet

    def pairs(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        order = in_order(self.codes, self.times)
        same = self.codes[order[lag:]] == self.codes[order[:-lag]]
        return order[:-lag][same], order[lag:][same]

    def takes(self, p: int) -> bool:
        """Whether the series are evenly spaced and long enough for this order."""
        try:
            Autoregression(p).fit_state("", Times(self.codes, self.times), self.dates)
        except ValueError:
            return False
        return True


class Dependence:
    """The time or the grouping may be a column that the model leaves out.

    Attributes:
        groups: For each missing grouping, the variance of its levels' sums over the model's.
        series: The order in which the residuals are serially correlated, if they are.
    """

    def __init__(
        self, design: Design, rows: Rows, residuals: Residuals, table: pd.DataFrame, alpha: float
    ) -> None:
        self._design, self._rows, self._residuals, self._table = design, rows, residuals, table
        self._clock = design.noise.clock if design.noise else None
        self._labels = dict(islice(label_columns(table, rows), MOST_GROUPINGS))
        self.series = self._serial(alpha) if rows.counts.max() == 1 else None
        self.groups, within = self._clusters(alpha)
        if self.series and self.groups:
            self._choose(self.series, within, alpha)

    def _times(self, ordered: bool) -> Iterator[tuple[str, np.ndarray, bool, dict[str, str]]]:
        """Yield what may be times: dates, then numbers named as times, then counters."""
        counters = []
        for name, column in sorted(self._table.items(), key=lambda c: kind_of(c[1]) != "date"):
            if kind_of(column) == "date":
                yield name, as_numbers(name, column), True, {}
            elif kind_of(column) == "number":
                x = as_numbers(name, column)
                values, sizes = np.unique(x, return_counts=True)
                rising, whole = ordered and _monotone(x), (x == np.round(x)).all()
                if _TIME.search(name) and (rising or whole or name in self._design.variables):
                    yield name, x, False, {}
                elif len(values) > 2 and not np.ptp(np.diff(values)) and not np.ptp(sizes):
                    counters += [(name, x)] * int(rising if sizes[0] == 1 else not _monotone(x))
            elif re.match(r"\d{4}-\d\d", str(column.iloc[0])):
                dates = pd.to_datetime(column.astype(str), "coerce", format="ISO8601", utc=True)
                if dates.notna().all():
                    new = f"{name}_parsed"
                    code = f"pd.to_datetime(d[{name!r}].astype(str), format='ISO8601', utc=True)"
                    yield new, as_numbers(name, dates), True, {new: code}
        yield from ((name, x, False, {}) for name, x in counters)

    def _orders(self) -> Iterator[Series]:
        """Yield the orders to test, the most meaningful first and the rows' own last."""
        rows, clock = self._rows, self._clock
        if clock and rows.noise:
            yield Series(clock.name, rows.noise.steps, clock.by, rows.noise.series)
            return
        n, ordered = len(rows.y), not _monotone(rows.y)  # rows sorted by y are not a series
        groupings: dict[str | None, np.ndarray] = {None: np.zeros(n, int)}
        groupings.update(self._labels.items())
        # A time must not repeat within a series, which is a level or all the rows.
        timed = (
            Series(name, x, by, codes, dates, made)
            for name, x, dates, made in self._times(ordered)
            for by, codes in groupings.items()
            if not pd.DataFrame({"by": codes, "time": x}).duplicated().any()
        )
        yield from islice(timed, _MOST_SERIES)
        for by, codes in groupings.items() if ordered else ():
            if np.count_nonzero(np.diff(codes)) == codes.max() < n / 2:
                row = "row" + "_" * ("row" in self._table)
                yield Series(row, np.arange(n, dtype=float), by, codes, made={row: ROW})

    def _serial(self, alpha: float) -> Series | None:
        orders = list(self._orders())
        distinct = {hash(np.sort(np.add(*each.pairs(1))).tobytes()) for each in orders}
        limit, strengths = -ndtri(alpha / (4 * max(len(distinct), 1))), []
        for each in orders:
            lags = [self._residuals.correlation(*each.pairs(lag)) for lag in (1, 2)]
            strengths.append(max(abs(r) / sd * (abs(r) > _LEAST_CORRELATION) for r, sd in lags))
        if max(strengths, default=0) < limit:
            return None
        return next(s for s, z in zip(orders, strengths, strict=True) if z > 0.85 * max(strengths))

    def _clusters(self, alpha: float) -> tuple[dict[str, float], np.ndarray]:
        """Select groupings, strongest first. Also return the residuals within them all."""
        residuals, white, found = self._residuals, self._residuals.white, dict[str, float]()
        known = {each.name.strip("`") for each in self._design.groupings}
        # A few levels alone are a predictor that was left out, which is the user's choice.
        left = {
            name: codes
            for name, codes in self._labels.items()
            if name not in known
            and (
                codes.max() + 1 >= FEW_LEVELS
                or (self.series and name not in self._design.variables)
            )
        }
        while left:
            tests = {name: residuals.test_grouping(codes, white) for name, codes in left.items()}
            excess = {name: (tests[name][1] - 1) * left[name].max() ** 0.5 for name in left}
            significant = [
                n for n, (p, r) in tests.items() if p < alpha / len(left) and r > LEAST_INFLATION
            ]
            if not significant:
                break
            name = max(significant, key=excess.__getitem__)
            found[name], codes = tests[name][1], left.pop(name)
            # In a weighted fit, a level's effect shifts each whitened residual by its own amount.
            scale, counts = np.sqrt(self._rows.precision), residuals.counts
            means = np.bincount(codes, counts * scale * white) / np.bincount(
                codes, counts * scale**2
            )
            white = white - scale * means[codes]
        return found, white

    def _choose(self, series: Series, within: np.ndarray, alpha: float) -> None:
        """Clustering and autocorrelation mimic each other: keep each if it survives the other."""
        first, second = series.pairs(1)
        expected = np.zeros(len(first))
        for codes in map(self._labels.__getitem__, self.groups):
            sizes = np.maximum(np.bincount(codes)[codes[first]], 2)
            expected = np.minimum(expected, (codes[first] == codes[second]) / (1.0 - sizes))
        a, b = within[first], within[second]
        left = 2 * (a @ b) / max(a @ a + b @ b, 1e-300) - expected.mean()
        across, sd = self._residuals.correlation(first[expected == 0], second[expected == 0])
        if abs(left) < max(2.5 / len(first) ** 0.5, 0.7 * _LEAST_CORRELATION) and across < 3 * sd:
            self.series = None
            return
        white = self._residuals.white
        a, b, innovations = white[first], white[second], white.copy()
        r = np.clip(a @ b / max(a @ a, 1e-300), -0.99, 0.99)
        innovations[second] = (b - r * a) / np.sqrt(1 - r**2)
        self.groups = {
            name: ratio
            for name, ratio in self.groups.items()
            if self._residuals.test_grouping(self._labels[name], innovations)[0] < 10 * alpha
        }

    def group_terms(self) -> list[str]:
        return [
            f"(1 | {quoted(name)})"
            if self._labels[name].max() + 1 >= FEW_LEVELS
            else f"C({quoted(name)})"
            for name in self.groups
        ]

    def finding(self, suggest: Suggestions) -> str:
        """Return what was found and the call that allows for it; empty if nothing was."""
        said = [
            f"Rows with the same `{name}` are alike: their residuals' sums have {ratio:.1f} times "
            "the variance that the model expects."
            for name, ratio in self.groups.items()
        ]
        if (series := self.series) is None:
            if not said:
                return ""
            said.append(f"So intervals are too narrow. {suggest.refit(self.group_terms())}")
            return " ".join(said)
        lags = [self._residuals.correlation(*series.pairs(k)) for k in range(1, _MOST_LAGS + 1)]
        lag = 1 + int(abs(lags[1][0]) > abs(lags[0][0]))
        said.append(
            f"The residuals are serially correlated ({lags[lag - 1][0]:.2f} at lag {lag}), so "
            "intervals are wrong, above all for forecasts. A missing trend or season can cause it."
        )
        p, step = _order(*np.transpose(lags)), ""
        if clock := self._clock:
            step = "" if clock.what.step is None else f", step={clock.what.step!r}"
            p += clock.p
        least = clock.p + 1 if clock else 1
        p = next((k for k in range(p, least - 1, -1) if series.takes(k)), 0)
        if not p or (clock and not clock.even):
            return " ".join(said)
        name = str if clock else quoted  # a clock's names are as the user wrote them
        by = "" if series.by is None else f", by={name(series.by)}"
        term = f"ar({name(series.time)}{f', p={p}' * (p > 1)}{by}{step})"
        return " ".join([*said, suggest.refit(self.group_terms(), [term], series.made)])


def label_columns(table: pd.DataFrame, rows: Rows) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the columns whose repeated values may be labels, and not measurements."""
    for name, column in table.items():
        codes, found = pd.factorize(column)
        sizes = np.bincount(codes, rows.counts)
        if not 1 < len(found) <= 0.8 * sizes.sum():
            continue
        if kind_of(column) == "number":
            runs = np.count_nonzero(np.diff(codes)) < len(found)
            named = _LABEL.search(name) or _TIME.search(name)
            if not (named or runs or not np.ptp(sizes)) or _ranks_response(rows.y, codes):
                continue
        elif _ranks_response(rows.y, codes):
            continue
        yield name, codes


def _ranks_response(y: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the labels are classes of the response, such as grades made from a score."""
    spans = pd.Series(y).groupby(codes).agg(["min", "max"]).sort_values("min")
    disjoint = (spans["max"].to_numpy()[:-1] <= spans["min"].to_numpy()[1:]).all()
    gaps = spans["min"].to_numpy()[1:] - spans["max"].to_numpy()[:-1]
    return bool(disjoint and gaps.sum() <= (spans["max"] - spans["min"]).sum())


def _monotone(x: np.ndarray) -> bool:
    steps = np.diff(x)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _order(correlations: np.ndarray, sds: np.ndarray) -> int:
    """Return the last lag whose partial autocorrelation is significant (Durbin–Levinson)."""
    phi, p = np.empty(0), 1
    for k, r in enumerate(correlations):
        variance = 1 - phi @ correlations[:k]
        if variance < 1e-6:
            break
        partial = (r - phi @ correlations[:k][::-1]) / variance
        phi = np.append(phi - partial * phi[::-1], partial)
        if abs(partial) > max((2.5 if k == 1 else 3) * sds[k], 0.8 * _LEAST_CORRELATION):
            p = k + 1
    return p
