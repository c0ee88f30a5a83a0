"""A response that is more than a number: labels, successes among trials, or censored values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayeslin._terms.values import Labels, label_of

# By name, what a likelihood needs of each row beside y: `trials`; or `censored`, which is −1 or 1
# where the true value is at or beyond y on that side, with any limits `low` and `high`.
Auxiliary = dict[str, np.ndarray]


class ResponseForm(ABC):
    """A call that can only be a formula's whole left side."""

    usage: ClassVar[str]
    arguments: ClassVar[dict[str, float | None]]  # with their defaults
    auxiliary: ClassVar[str]

    @abstractmethod
    def read(
        self, columns: list[np.ndarray], names: list[str], index: pd.Index
    ) -> tuple[np.ndarray, Auxiliary]:
        """Take the arguments' values and texts to y and its auxiliary columns."""


class Successes(ResponseForm):
    usage, auxiliary = "cbind(successes, failures)", "trials"
    arguments: ClassVar[dict[str, float | None]] = {"successes": None, "failures": None}

    def read(
        self, columns: list[np.ndarray], names: list[str], index: pd.Index
    ) -> tuple[np.ndarray, Auxiliary]:
        return columns[0], {"trials": columns[0] + columns[1]}


class Survival(ResponseForm):
    usage, auxiliary = "Surv(time, event)", "censored"
    arguments: ClassVar[dict[str, float | None]] = {"time": None, "event": None}

    def read(
        self, columns: list[np.ndarray], names: list[str], index: pd.Index
    ) -> tuple[np.ndarray, Auxiliary]:
        time, event = columns
        if (bad := (event != 0) & (event != 1)).any():
            at = bad.argmax()
            raise ValueError(
                f"`{names[1]}` is {event[at]:g} in row {index[at]}, but an event is 1 or True, and "
                "a censored time 0 or False. Say which value is the event, as in "
                f"Surv({names[0]}, {names[1]} == {event[at]:g})."
            )
        return time, {"censored": 1 - event}


class Limits(ResponseForm):
    usage, auxiliary = "censored(y, low=, high=)", "censored"
    arguments: ClassVar[dict[str, float | None]] = {"y": None, "low": -np.inf, "high": np.inf}

    def read(
        self, columns: list[np.ndarray], names: list[str], index: pd.Index
    ) -> tuple[np.ndarray, Auxiliary]:
        y, low, high = columns
        if (bad := low >= high).any():
            at = bad.argmax()
            raise ValueError(
                f"In `censored`, `low` must be below `high`, but in row {index[at]} they are "
                f"{low[at]:g} and {high[at]:g}. Swap them, or leave one out."
            )
        return y.clip(low, high), {
            "censored": 1.0 * (y >= high) - (y <= low),
            "low": low,
            "high": high,
        }


FORMS: dict[str, ResponseForm] = {"cbind": Successes(), "Surv": Survival(), "censored": Limits()}


@dataclass(frozen=True, eq=False)
class Categories:
    """The distinct values of a response, for a likelihood to take as categories or not."""

    raw: np.ndarray | Labels
    index: pd.Index
    boolean: bool = False

    @property
    def text(self) -> bool:
        return isinstance(self.raw, Labels)

    @property
    def ordered(self) -> bool:
        return not isinstance(self.raw, Labels) or bool(self.raw.dtype and self.raw.dtype.ordered)

    @property
    def declared(self) -> tuple[str, ...]:
        """A Categorical's or a boolean's, used or not."""
        if isinstance(self.raw, Labels):
            return self.raw.names if self.raw.dtype else ()
        return ("False", "True") if self.boolean else ()

    @property
    def used(self) -> tuple[str, ...]:
        """In their declared order, or else sorted as R sorts them."""
        if not isinstance(self.raw, Labels):
            return tuple(map(label_of, np.unique(self.raw)))
        names = [self.raw.names[k] for k in np.unique(self.raw.codes)]
        return tuple(
            names if self.declared else sorted(names, key=lambda n: (n.casefold(), n.swapcase()))
        )

    def numbers(self) -> list[float]:
        """Return the `used` values, if they are numbers or are labels that spell rising ones."""
        if not isinstance(self.raw, Labels):
            return np.unique(self.raw).tolist()
        found = pd.to_numeric(np.array(self.used, object), errors="coerce").astype(float)
        return found.tolist() if np.isfinite(found).all() and (np.diff(found) > 0).all() else []

    def first_rows(self) -> pd.Index:
        """Return the rows in which a value is first seen."""
        values = self.raw.codes if isinstance(self.raw, Labels) else self.raw
        return self.index[np.sort(np.unique(values, return_index=True)[1])]


@dataclass(frozen=True)
class Outcome:
    """What a fit knows of a response that its sufficient statistics leave out."""

    levels: tuple[str, ...] = ()  # of a response that is categories, in order
    scores: tuple[float, ...] = ()  # the y that stands for each
    auxiliary: tuple[str, ...] = ()
    mean: float = 0.0  # for one trial
    sd: float = 0.0
    mean_offset: float = 0.0
    trials: float = 0.0  # in all; the number of rows if each is one
    censored: float = 0.0  # rows
    checksum: int = -1  # 16 bits in all: enough to tell other rows from these, not to hold them

    def coded(self, name: str, raw: np.ndarray | Labels, index: pd.Index) -> np.ndarray:
        """Return labels as their scores, and numbers as they are."""
        if not isinstance(raw, Labels):
            return raw
        known = dict(zip(self.levels, self.scores, strict=True))
        y = np.array([known.get(label, np.nan) for label in raw.names])[raw.codes]
        if (bad := np.isnan(y)).any():
            at, wanted = bad.argmax(), f"labels {list(self.levels)}" if known else "numbers"
            raise ValueError(
                f"`{name}` is {raw.names[raw.codes[at]]!r} in row {index[at]}, but the fit's "
                f"response had {wanted}. Correct it, or drop the row."
            )
        return y

    def describes(self, rows: Any) -> bool:
        """Whether these rows, in any order, have the responses that were summarised."""
        return self.checksum in (-1, _checksum(rows))

    def summarising(self, rows: Any) -> "Outcome":
        counts, given = rows.counts, rows.auxiliary
        n, trials = counts.sum(), (counts * given.get("trials", 1)).sum()
        centred = rows.y - counts @ rows.y / n
        return replace(
            self,
            auxiliary=tuple(given),
            checksum=_checksum(rows),
            mean=float(counts @ rows.y / max(trials, 1)),
            sd=float(np.sqrt(counts @ centred**2 / n)),
            mean_offset=float(counts @ rows.offset / n),
            trials=float(trials),
            censored=float(counts @ np.abs(given["censored"])) if "censored" in given else 0.0,
        )


def _checksum(rows: Any) -> int:
    """Hash each response with its row, to 15 bits of precision so that rounding does not count."""
    total = np.zeros(len(rows.y), np.uint64)
    columns = [rows.y, rows.offset, *rows.auxiliary.values()]
    columns.append(rows.x @ np.sqrt(np.arange(rows.x.shape[1]) + np.pi) + np.pi)
    with np.errstate(over="ignore"):
        words = [(each + 0.0).astype(np.float32).view(np.uint32) >> 8 for each in columns]
    for word in [*words, *(members.codes.astype(np.uint32) for members in rows.groups)]:
        total = (total + word) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
        total ^= total >> np.uint64(29)
    return int((total * rows.counts.astype(np.uint64)).sum() % np.uint64(65521))
