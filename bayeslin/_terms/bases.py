"""Basis expansions: scaling, polynomials, radial bases and Fourier series.

Each takes its constants from the training rows and keeps them as a JSON-ready `State`.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._terms.limits import MAX_COLUMNS, check_width
from bayeslin._terms.summaries import Histogram, Moments

State = dict[str, Any]

_MAX_DEGREE = 50  # far above any useful degree: it bounds the work on a mistyped one
_MAX_GROWTH = 100  # of a polynomial beyond its range, before its columns are far from orthogonal
_PERIODS = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}


class Breaks(NamedTuple):
    """The range and knots that the training rows fixed for one input."""

    at: Any  # the ends of its range, with any data-dependent knots between
    wanted: int = 0  # how many knots were asked for, if too few values could give fewer
    margins: tuple[float, float] = (0.1, 0.1)  # how far it serves beyond each end, in ranges


class Basis:
    """A subclass is a dataclass of the call's constant arguments.

    A ``range`` in its state marks a basis that extrapolates poorly beyond that range.
    """

    several: ClassVar[bool] = False  # whether it takes more than one column
    stated: ClassVar[str] = ""  # the arguments that make it independent of the data

    def summary_type(self) -> type[Moments] | type[Histogram] | None:
        """Return the summary of each input that `fit_state` needs, if it needs one."""
        return Moments

    def summarise(self, inputs: list[np.ndarray], counts: np.ndarray | None) -> list[Any]:
        """Return one chunk's summaries, which are merged and passed to `fit_state`."""
        summary: Any = self.summary_type()
        return [summary.of(x, counts) for x in inputs]

    def check(self, inputs: int) -> None:
        """Refuse bad arguments, before any row is read."""

    def fit_state(self, *summaries: Any) -> State:
        raise NotImplementedError

    def breaks(self, state: State) -> list[Breaks]:
        """Return one per input if later rows can outgrow the basis, which needs histograms."""
        return []

    def labels(self, state: State, inputs: list[str]) -> list[str] | None:
        """Return a label for each column, or None for a single unlabelled column."""
        return None

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def whole(name: str, value: Any, least: int = 1, most: int = MAX_COLUMNS) -> int:
    if type(value) not in (int, float) or value != int(value) or not least <= value <= most:
        raise ValueError(
            f"`{name}` must be a whole number from {least} to {most:,}, not {value!r}."
        )
    return int(value)


def numbers(name: str, value: Any) -> np.ndarray:
    """Return one or more constants. Text is a date."""
    items = value if isinstance(value, tuple) else (value,)
    if not items or not all(type(item) in (int, float, str) for item in items):
        raise ValueError(f"`{name}` must be a number or a list of numbers, not {value!r}.")
    return np.array([days(item) if isinstance(item, str) else item for item in items], float)


def days(text: str) -> float:
    date = pd.to_datetime(text, utc=True, format="ISO8601", errors="coerce")
    if pd.isna(date) or "-" not in text:
        raise ValueError(f"Expected a number, or a date such as '2024-03-31'; found {text!r}.")
    return date.timestamp() / 86_400


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"`{name}` must be True or False, not {value!r}.")


def counted(count: int, first: int = 1) -> list[str]:
    return [str(k) for k in range(first, first + count)]


def check_varies(low: float, high: float) -> None:
    if not low < high:
        raise ValueError(f"Its input is {low:g} in every row. Leave the term out, or add rows.")


@dataclass(frozen=True)
class Scale(Basis):
    center: bool = True
    scale: bool = True
    ddof: int = 1

    def check(self, inputs: int) -> None:
        flag("center", self.center)
        flag("scale", self.scale)
        whole("ddof", self.ddof, 0, 1)

    def fit_state(self, *summaries: Moments) -> State:
        (x,) = summaries
        centre = x.mean if self.center else 0.0
        if not self.scale:
            return {"centre": centre, "unit": 1.0}
        check_varies(x.low, x.high)
        squares = x.squares + x.n * (x.mean - centre) * (x.mean - centre)
        return {"centre": centre, "unit": math.sqrt(squares / (x.n - self.ddof))}

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        return (x[0] - state["centre"]) / state["unit"]


def center() -> Scale:
    return Scale(scale=False)


@dataclass(frozen=True)
class Polynomial(Basis):
    """All products of powers up to a total degree; unless ``raw``, of orthonormal polynomials."""

    degree: int = 1
    raw: bool = False
    several = True
    stated = "raw=True"

    def summary_type(self) -> type[Histogram] | None:
        return None if self.raw else Histogram

    def check(self, inputs: int) -> None:
        flag("raw", self.raw)
        degree = whole("degree", self.degree, most=_MAX_DEGREE)
        check_width("It", math.comb(inputs + degree, degree) - 1, "Lower the degree.")

    def fit_state(self, *summaries: Histogram) -> State:
        return {"recurrences": [self._recurrence(x) for x in summaries]}

    def _recurrence(self, x: Histogram) -> list[list[float]]:
        """Return the three-term recurrence, by the Stieltjes procedure.

        That is a and b in b[k+1] P[k+1] = (x − a[k]) P[k] − b[k] P[k−1], with b[0] P[0] = 1.
        """
        if len(x.values) <= self.degree:
            raise ValueError(
                f"Degree {self.degree} needs more than {len(x.values)} distinct values. "
                "Lower the degree, or pass raw=True."
            )
        a, b = [], [math.sqrt(x.counts.sum())]
        before, now = np.zeros(len(x.values)), np.full(len(x.values), 1 / b[0])
        for _ in range(int(self.degree)):
            a.append(x.low + float((x.counts * now * now) @ (x.values - x.low)))
            after = (x.values - a[-1]) * now - b[-1] * before
            b.append(math.sqrt(x.counts @ (after * after)))
            before, now = now, after / b[-1]
        return [a, b]

    def breaks(self, state: State) -> list[Breaks]:
        if self.raw or self.degree == 1:
            return []
        # It spans the same curves at any range. Chebyshev's polynomial bounds how its columns grow.
        margin = (math.cosh(math.acosh(_MAX_GROWTH) / self.degree) - 1) / 2
        ends = (a[0] + np.r_[-2, 2] * b[1] for a, b in state["recurrences"])  # mean ± 2 sd
        return [Breaks(each, margins=(margin, margin)) for each in ends]

    def powers(self, inputs: int) -> list[dict[int, int]]:
        return [
            {k: chosen.count(k) for k in chosen}
            for degree in range(1, int(self.degree) + 1)
            for chosen in combinations_with_replacement(range(inputs), degree)
        ]

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        if len(inputs) == 1:
            return counted(int(self.degree), first=0 if self.raw else 1)  # as formulaic's
        return [
            "*".join(inputs[k] + f"^{power}" * (power > 1) for k, power in powers.items())
            for powers in self.powers(len(inputs))
        ]

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        by_degree = [self._polynomials(state, k, column) for k, column in enumerate(x)]
        columns = [
            math.prod(by_degree[k][power] for k, power in powers.items())
            for powers in self.powers(len(x))
        ]
        return np.array(columns).T

    def _polynomials(self, state: State, k: int, x: np.ndarray) -> list[np.ndarray]:
        if self.raw:
            return [x**power for power in range(int(self.degree) + 1)]
        a, b = state["recurrences"][k]
        found = [np.zeros(len(x)), np.full(len(x), 1 / b[0])]
        for step, centre in enumerate(a):
            found.append(((x - centre) * found[-1] - b[step] * found[-2]) / b[step + 1])
        return found[1:]


@dataclass(frozen=True)
class ShiftedBasis(Basis):
    """Shifted copies of a shape: by default 10, spread over the range and one spacing wide."""

    k: int | None = None
    centers: Any = None
    width: Any = None
    stated = "its `centers`"

    def summary_type(self) -> type[Histogram]:
        return Histogram

    def shape(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def check(self, inputs: int) -> None:
        if self.k is not None and self.centers is not None:
            raise ValueError("Give `k` or `centers`, not both.")
        if self.width is not None and (type(self.width) not in (int, float) or self.width <= 0):
            raise ValueError(f"`width` must be a number above 0, not {self.width!r}.")
        check_width("It", self._count() ** inputs, "Lower `k`, which counts centres per input.")

    def _count(self) -> int:
        if self.centers is not None:
            return len(numbers("centers", self.centers))
        return 10 if self.k is None else whole("k", self.k)

    def breaks(self, state: State) -> list[Breaks]:
        if self.centers is not None:
            return []
        pairs = zip(state["centres"], state["widths"], strict=True)
        return [Breaks([c[0], c[-1]] if len(c) > 1 else [c[0] - w, c[0] + w]) for c, w in pairs]

    def fit_state(self, *summaries: Histogram) -> State:
        state: State = {"centres": [], "widths": [], "range": []}
        for x in summaries:
            if self.centers is None or self.width is None:
                check_varies(x.low, x.high)
            if self.centers is not None:
                centres = numbers("centers", self.centers)
            elif self._count() > 1:
                centres = np.linspace(x.low, x.high, self._count())
            else:
                centres = np.array([(x.low + x.high) / 2])
            spacing = np.ptp(centres) / max(len(centres) - 1, 1) or (x.high - x.low) / 2
            state["centres"].append(centres.tolist())
            state["widths"].append(float(self.width or spacing))
            state["range"].append([min(x.low, centres.min()), max(x.high, centres.max())])
        return state

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return [",".join(at) for at in product(counted(self._count()), repeat=len(inputs))]

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        columns = np.ones((len(x[0]), 1))
        for values, centres, width in zip(x, state["centres"], state["widths"], strict=True):
            columns = row_products(self.shape((values[:, None] - centres) / width), columns)
        return columns


class Gaussians(ShiftedBasis):
    several = True

    def shape(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-z * z / 2)


class Sigmoids(ShiftedBasis):
    def shape(self, z: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-z))


class Exponentials(ShiftedBasis):
    def shape(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.abs(z))


@dataclass(frozen=True)
class Fourier(Basis):
    period: float | str
    k: int = 1

    def summary_type(self) -> None:
        return None

    def check(self, inputs: int) -> None:
        whole("k", self.k, most=MAX_COLUMNS // 2)
        if type(self.length) not in (int, float) or self.length <= 0:
            raise ValueError(
                f"`period` must be a number above 0 (days, for dates) or one of {list(_PERIODS)}, "
                f"not {self.period!r}."
            )

    @property
    def length(self) -> Any:
        return _PERIODS.get(self.period) if isinstance(self.period, str) else self.period

    def labels(self, state: State, inputs: list[str]) -> list[str]:
        return [f"{wave}{k}" for k in counted(int(self.k)) for wave in ("sin", "cos")]

    def apply(self, state: State, *x: np.ndarray) -> np.ndarray:
        cycles = np.outer(x[0] % self.length, np.arange(1, self.k + 1)) / self.length
        waves = np.stack([np.sin(2 * np.pi * cycles), np.cos(2 * np.pi * cycles)], axis=2)
        # A wave sampled at its zeros must be 0, or a default prior would scale its rounding up.
        waves[np.abs(waves) < 1e-12] = 0
        return waves.reshape(len(cycles), 2 * int(self.k))


def row_products(fast: np.ndarray, slow: np.ndarray) -> np.ndarray:
    """Return the row-wise Kronecker product, with the columns of ``fast`` changing first."""
    return (slow[:, :, None] * fast[:, None, :]).reshape(len(fast), fast.shape[1] * slow.shape[1])
