"""The term ``ar(t)`` of a noise formula: which series a row is in, and its time in steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms.bases import State
from bayeslin._terms.values import Variable

MAX_ORDER = 24  # a day of hourly lags, or two years of monthly ones
STATE_KEYS = ("step", "start", "months", "lead", "even", "signed")
_MOST_TIMES = 5_000_000  # the step is inferred from the first so many rows
# A gap this near a whole number of steps is one: clocks change for summer, and years are rounded.
_SLACK, _ROUNDING = 0.05, 1e-6
_NEARLY = 0.25  # of a step: such a gap is still clearly odd or even
_DRIFT = 9  # days, within which a monthly date may move for weekends and the months' lengths
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"second": 1 / 86_400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7}


@dataclass(frozen=True, eq=False)
class Times:
    """The times that the step is inferred from, with a number for each one's series."""

    series: np.ndarray
    times: np.ndarray

    def merge(self, other: "Times") -> "Times":
        if len(self.times) > _MOST_TIMES:
            return self
        return Times(np.append(self.series, other.series), np.append(self.times, other.times))


@dataclass(frozen=True)
class Autoregression:
    p: int = 1
    step: float | str | None = None

    def __post_init__(self) -> None:
        if type(self.p) is not int or not 1 <= self.p <= MAX_ORDER:
            raise ValueError(
                f"`p` of ar is a whole number from 1 to {MAX_ORDER}; found {self.p!r}."
            )
        number = type(self.step) in (int, float) and 0 < self.step < np.inf  # type: ignore[operator]
        if not (number or self.step is None or self.step in (*_DAYS, *_MONTHS)):
            raise ValueError(
                f"`step` of ar is a number above 0 or, for dates, one of {[*_DAYS, *_MONTHS]}; "
                f"found {self.step!r}."
            )

    def fit_state(self, name: str, seen: Times, dates: bool) -> State:
        """``name`` is the time's."""
        if isinstance(self.step, str) and not dates:
            raise ValueError(f"`{name}` holds numbers, so `step` must be one, not {self.step!r}.")
        if not dates and self.step is None and (form := _calendar_form(seen.times)):
            raise ValueError(
                f"`{name}` holds dates as numbers, such as {seen.times[0]:.0f}, whose differences "
                "are not durations. Convert it with pandas.to_datetime(column.astype(int)"
                f".astype(str), format={form!r}), or give step=1 to count in these numbers."
            )
        monthly = dates and _monthly(seen.times)
        months = self.step in _MONTHS or (monthly and self.step is None)
        # Moved to the middle of their months, times stay in them whatever their zone.
        lead = 14 - float(_days_into_month(seen.times[:1])[0]) if monthly else 0.0
        order = in_order(seen.series, seen.times)
        times = _months(seen.times[order] + lead) if months else seen.times[order]
        same = np.diff(seen.series[order]) == 0
        gaps = np.diff(times)[same]
        gaps, longest = gaps[gaps > 0], np.diff(np.flatnonzero(np.r_[True, ~same, True])).max()
        gaps = gaps[:1] if gaps.size and not np.ptp(gaps) else gaps
        if longest <= self.p:
            raise ValueError(
                f"the longest series in `{name}` has {longest} row(s), too few for p={self.p}. "
                "Lower `p`, check `by`, or add rows."
            )
        step: Any = {**_DAYS, **_MONTHS}.get(self.step, self.step)  # type: ignore[arg-type]
        step = float(step or (_commonest(gaps) if gaps.size else 1))
        even = bool((np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) < _SLACK).all())
        if not even and self.p > 1:
            raise self.uneven(name)
        stride = np.gcd.reduce(np.round(gaps / step).astype(np.int64)) if even and gaps.size else 1
        if stride > 1 and self.p > 1:
            raise ValueError(
                f"every gap in `{name}` is a multiple of {stride} steps, so the rows say nothing "
                "of the lags between. Leave `step` out, or use p=1."
            )
        even &= bool(stride % 2)  # or the rows could not tell the correlation's sign
        # A negative correlation alternates with the steps, which most gaps must therefore count.
        whole = np.round(gaps / step)
        counted = (np.abs(gaps / step - whole) < _NEARLY) & (whole > 0)
        signed = even or (counted.mean() > 2 / 3 and (counted & (whole % 2 == 1)).mean() > 1 / 4)
        found = step, float(times.min()), int(months), lead, int(even), int(signed)
        return dict(zip(STATE_KEYS, found, strict=True))

    def uneven(self, name: str) -> ValueError:
        return ValueError(
            f"`{name}` has gaps that are no whole number of steps, which p={self.p} needs. Give "
            "`step=` a length that divides them all, round the times, or use p=1."
        )


@dataclass(frozen=True, eq=False)
class TimeIndex:
    """An autoregression's time index: its origin, its step and the labels of its series."""

    what: Autoregression
    name: str  # of the time
    by: str | None
    levels: list[str]
    state: State
    variable: Variable | None

    @property
    def p(self) -> int:
        return self.what.p

    @property
    def even(self) -> bool:
        return bool(self.state["even"])

    @property
    def signed(self) -> bool:
        """Whether the correlation may be negative."""
        return bool(self.state["signed"])

    def steps(self, times: np.ndarray) -> np.ndarray:
        times = _months(times + self.state["lead"]) if self.state["months"] else times
        return (times - self.state["start"]) / self.state["step"]

    def whole(self, gaps: np.ndarray) -> np.ndarray:
        """Round the gaps, in steps, that are whole numbers but for noise in the times."""
        nearest = np.round(gaps)
        with np.errstate(invalid="ignore"):
            near = np.abs(gaps - nearest) < np.where(
                nearest == 0, 0, _SLACK if self.even else _ROUNDING
            )
        return np.where(near, nearest, gaps)

    def gaps(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the steps since the row before, for rows in order; inf at a series' start."""
        gaps = np.diff(steps, prepend=0)
        odd = np.flatnonzero(gaps != 1)
        gaps[odd] = self.whole(gaps[odd])
        gaps[np.diff(series, prepend=-2) != 0] = np.inf
        return gaps

    def inside(self, series: int, steps: float, following: float) -> ValueError:
        """Explain a row that falls within a run of rows which are already summed."""
        if not self.whole(np.array([following - steps]))[0] % 1:
            return self.repeated(series, steps)
        return ValueError(
            f"Some rows fall between times of `{self.name}` that other rows have fixed as one step "
            "apart. Fit all the rows in one call, as a table, a list of tables or a path."
        )

    def repeated(self, series: int, steps: float) -> ValueError:
        time: Any = self.state["start"] + steps * self.state["step"]
        if self.state["months"]:
            time = np.datetime64(round(time), "M")
        elif self.variable is not None and self.variable.kind == "date":
            time = pd.Timestamp(self.variable.column(np.array([time]))[0]).round("ms")
        else:
            time = f"{time:.12g}"
        if self.by is None:
            where, advice = "", f"If there are several series, name them: ar({self.name}, by=...)."
        else:
            where, advice = f" where `{self.by}` is {self.levels[series]!r}", "Check `by`."
        return ValueError(
            f"Two rows are at one time in one series: `{self.name}` is {time}{where}. {advice} "
            "Otherwise average the repeats, and give their number as `weights`."
        )


def in_order(series: np.ndarray, times: np.ndarray) -> np.ndarray:
    later, moved = np.diff(times) >= 0, series[1:] != series[:-1]
    if (later | moved).all() and (series[1:] >= series[:-1]).all():
        return np.arange(len(times))
    return np.lexsort((times, series))


def runs(linked: np.ndarray) -> np.ndarray:
    """Return how many rows in a row, up to and with each, are linked to the one before."""
    at = np.arange(len(linked))
    return at - np.maximum.accumulate(np.where(linked, -1, at))


def _calendar_form(times: np.ndarray) -> str | None:
    """Return the format of numbers such as 202403 or 20240331, if they jump at a month or year."""
    for form, scale in (("%Y%m", 1), ("%Y%m%d", 100)):
        if times.min() > 1800e2 * scale and times.max() < 2200e2 * scale and not (times % 1).any():
            month, day = times // scale % 100, times % scale
            if month.min() >= 1 and month.max() <= 12 and day.max() <= 31 and np.ptp(times // 100):
                return form
    return None


def _months(days: np.ndarray) -> np.ndarray:
    return (days // 1).astype("datetime64[D]").astype("datetime64[M]").astype(float)


def _monthly(days: np.ndarray) -> bool:
    """Whether all lie on one day of their months, on the last, or like each first Monday."""
    if np.ptp(days) < 27 or np.ptp((days - days[0] + 0.5) % 1) > _SLACK:
        return False
    dates = days[0] // 1 + np.round(days - days[0])
    if not (np.ptp(_days_into_month(dates)) and np.ptp(_days_into_month(dates + 1))):
        return True
    dates = np.unique(dates)
    near = min(np.ptp(_days_into_month(dates + lead)) for lead in (0, 14)) <= _DRIFT
    gaps = np.diff(dates).astype(int)
    return bool(near and len(gaps) > 6 and gaps.min() > 2 * _DRIFT and np.gcd.reduce(gaps) < 28)


def _days_into_month(days: np.ndarray) -> np.ndarray:
    dates = (days // 1).astype("datetime64[D]")
    return (dates - dates.astype("datetime64[M]")).astype(float)


def _commonest(gaps: np.ndarray) -> float:
    """Return the gap that the most others are near, the shortest of those that tie."""
    gaps = np.sort(gaps)
    values = gaps[np.append(True, gaps[1:] > gaps[:-1] * (1 + _ROUNDING))]
    low, high = (gaps.searchsorted(values * (1 + side * _SLACK / 2)) for side in (-1, 1))
    best = (high - low).argmax()
    near = gaps[low[best] : high[best]]
    middle = near[len(near) // 2]
    return float(
        middle if np.isclose(near, middle, rtol=_ROUNDING, atol=0).mean() > 0.9 else near.mean()
    )
