"""Categorical predictors (factors): their levels and contrast codings."""

import datetime
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._io.labels import folded
from bayeslin._terms.single_precision import spelt_as
from bayeslin._terms.summaries import LevelCounts, in_order, is_number
from bayeslin._terms.values import CLOCK, Labels, conversion, label_of
from bayeslin._warnings import warn

CODINGS = {
    f"{prefix}{name}": coding
    for coding in ("treatment", "sum", "helmert", "diff", "poly")
    for prefix, name in (("contr.", coding), ("", coding.title()))
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d{1,2}[./-]\d{1,2}[./-]\d{4}.*|\d{4}/\d{1,2}/\d{1,2}.*")
_FEW_LEVELS = 20  # more distinct labels than this suggest measurements or IDs, not a factor
_MAX_POLY_LEVELS = 20  # the highest contrasts of more levels are rounding error


@dataclass(frozen=True)
class Coding:
    name: str = "treatment"
    reference: Any = None


@dataclass(frozen=True)
class Category:
    """The options of ``C(g, contrasts, levels)``."""

    contrasts: Coding = Coding()
    levels: tuple[Any, ...] | None = None

    def check(self, inputs: int) -> None:
        if not isinstance(self.contrasts, Coding):
            raise ValueError(f"`contrasts` must be one of {', '.join(list(CODINGS)[::2])}.")
        if self.levels is not None:
            listed = isinstance(self.levels, tuple) and self.levels
            if not listed or len(set(map(label_of, listed))) < len(listed):
                raise ValueError("`levels` must be a list of labels that all differ.")

    def fit_state(self, seen: LevelCounts) -> dict[str, Any]:
        levels = seen.levels()
        if self.levels is None and not seen.declared and self.contrasts.name in ("poly", "diff"):
            levels = _natural_order(levels)
        if self.levels is not None:
            levels = [label_of(level) for level in self.levels]
            if unlisted := in_order({*spelt_as(levels, seen.counts)} - {*levels}):
                raise ValueError(f"The data have the level {unlisted[0]!r}. Add it to `levels`.")
        if self.contrasts.reference is not None and self._baseline(levels) not in levels:
            raise ValueError(f"The reference {self.contrasts.reference!r} is not among {levels}.")
        if self.contrasts.name == "poly" and len(levels) > _MAX_POLY_LEVELS:
            raise ValueError(f"contr.poly takes {_MAX_POLY_LEVELS} levels at most. Use poly(x, 3).")
        return {"levels": levels}

    def grown(self, name: str, levels: list[str], seen: LevelCounts) -> list[str]:
        """Return the levels with those ``seen`` for the first time. The baseline stays first."""
        joined = with_levels(levels, seen)
        if joined != levels and (self.levels is not None or self.contrasts.name != "treatment"):
            new = next(level for level in joined if level not in levels)
            raise ValueError(
                f"`{name}` has a new level, {new!r}, that its coding has no place for. Fit again "
                "with every level listed, as in C(g, levels=['a', 'b', 'c'])."
            )
        return [levels[0], *(level for level in joined if level != levels[0])]

    def ordered(self, name: str, labels: Labels, index: pd.Index) -> Labels:
        """Return a response's labels as an ordered Categorical of the stated levels."""
        levels = tuple(map(label_of, self.levels or ()))
        codes = pd.Index(levels).get_indexer(pd.Index(spelt_as(levels, labels.names)))[labels.codes]
        if (unlisted := codes < 0).any():
            at = unlisted.argmax()
            raise ValueError(
                f"`{name}` is {labels.names[labels.codes[at]]!r} in row {index[at]}, which is not "
                "among its `levels`. Correct it, or drop the row."
            )
        return Labels(codes, levels, pd.CategoricalDtype(list(levels), ordered=True))

    def labels(self, levels: list[str], reduced: bool) -> list[str]:
        """Name the columns: one a level, or one fewer if ``reduced`` to sit beside an intercept."""
        if not reduced:
            return levels
        if self.contrasts.name == "treatment":
            baseline = self._baseline(levels)
            return [f"T.{level}" for level in levels if level != baseline]
        if self.contrasts.name == "poly":
            return [".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(levels)))][: len(levels) - 1]
        kept = levels[:-1] if self.contrasts.name == "sum" else levels[1:]
        return [f"{self.contrasts.name[0].upper()}.{level}" for level in kept]

    def columns(self, levels: list[str], codes: np.ndarray, reduced: bool) -> np.ndarray:
        if reduced and self.contrasts.name != "treatment":
            from formulaic.transforms.contrasts import ContrastsRegistry

            coding = getattr(ContrastsRegistry, self.contrasts.name)()
            return np.asarray(coding.get_coding_matrix(levels), float)[codes]
        baseline = self._baseline(levels) if reduced else None
        kept = [k for k, level in enumerate(levels) if level != baseline]
        return (np.array(kept, int)[:, None] == codes).T

    def _baseline(self, levels: list[str]) -> str:
        reference = self.contrasts.reference
        return levels[0] if reference is None else spelt_as(levels, [label_of(reference)])[0]


def _natural_order(levels: list[str]) -> list[str]:
    """Return the order that contrasts along the levels need, which sorting text does not give."""
    lettered = {*map(len, levels)} == {1} and ord(levels[-1]) - ord(levels[0]) < len(levels)
    dated = all(re.match(r"\d{4}-?(\d\d|Q\d)", level) for level in levels)
    if len(levels) < 3 or lettered or dated or all(map(is_number, levels)):
        return levels
    parts = [re.split(r"(\d+(?:\.\d+)?)", level) for level in levels]
    if len({(*each[::2],) for each in parts}) == 1 and len(parts[0]) == 3:
        return ["".join(each) for each in sorted(parts, key=lambda each: float(each[1]))]
    raise ValueError(
        f"These contrasts need an order of the levels, and text has none: {levels!r:.200}. List "
        "them in order, as in levels=['low', 'mid', 'high'], or make it an ordered Categorical."
    )


def with_levels(levels: Sequence[str], seen: LevelCounts) -> list[str]:
    """Return the old levels and the new, in the order that one reading of all rows would give."""
    new = {*spelt_as(levels, seen.counts)} - {*levels}
    if not new:
        return list(levels)
    check_lookalike(seen.name, in_order(new), levels, seen.categories)
    joined = {*levels, *new}
    if joined <= set(declared := spelt_as(levels, seen.declared or ())):
        return [level for level in declared if level in joined]
    return in_order(joined)


def lookalike(new: Iterable[str], levels: Iterable[str]) -> tuple[str, str] | None:
    """Return the first new label that seems another spelling of a level, with that level."""
    known = {_meaning(level): level for level in levels}
    return next(((label, known[key]) for label in new if (key := _meaning(label)) in known), None)


def check_lookalike(
    name: str, new: Iterable[str], levels: Sequence[str], categories: Iterable[Sequence[str]]
) -> None:
    """Refuse a new level that seems another spelling of a known one."""
    # Where known levels or a Categorical's categories are alike too, spelling tells them apart.
    distinct = (len({*map(_meaning, each)}) == len(each) for each in (levels, *categories))
    if (pair := lookalike(new, levels)) and all(distinct):
        raise ValueError(
            f"{pair[0]!r} in `{name}` would be a new level, though the fit knows {pair[1]!r}. If "
            "they are one, give it in the same spelling and type; if not, make the column a "
            "Categorical that has both as categories."
        )


def _meaning(label: str) -> Any:
    if is_number(label):
        # A fraction may have been through single precision; a long ID has not.
        return int(label) if label.isdecimal() else float(f"{float(label):.7g}")
    with suppress(ValueError):
        return datetime.datetime.fromisoformat(label)  # equal across time zones
    return {"false": 0, "true": 1}.get(text := folded(label), text)


def codes_among(levels: Sequence[str], labels: Labels) -> np.ndarray:
    """Return each row's position in ``levels``, or -1."""
    position = {level: k for k, level in enumerate(levels)}
    names = spelt_as(levels, labels.names)
    return np.array([position.get(name, -1) for name in names], int)[labels.codes]


def crossed(parts: Sequence[Labels]) -> Labels:
    """Return the combinations that occur, labelled a:b."""
    labels, *others = parts
    if others:
        labels, *others = (
            Labels(part.codes, tuple(name.replace(":", r"\:") for name in part.names))
            for part in parts
        )
    for other in others:
        codes, pairs = pd.factorize(labels.codes * len(other.names) + other.codes)
        first, second = np.divmod(pairs, len(other.names))
        names = (f"{labels.names[i]}:{other.names[j]}" for i, j in zip(first, second, strict=True))
        labels = Labels(codes, tuple(names), parts=tuple(parts))
    return labels


def check_blanks(seen: LevelCounts) -> None:
    """Refuse levels that differ only in what a printed table does not show."""
    if seen.categories:
        return
    first: dict[str, str] = {}
    for label in sorted(seen.counts):
        if (other := first.setdefault(label.strip(), label)) != label:
            raise ValueError(
                f"`{seen.name}` has {other!r} and {label!r}. If they are one, strip them with "
                "`.str.strip()`; if not, make the column a Categorical."
            )
    if "" in first:
        warn(
            f"`{seen.name}` has the blank level {first['']!r}. If it marks a missing value, set it "
            "to None; if not, make the column a Categorical."
        )


def check_text(seen: LevelCounts) -> None:
    """Refuse to take text for a category unasked when it looks like numbers or dates."""
    if seen.categories:
        return
    name, counts, rows = seen.name, seen.counts, seen.counts.total()
    numeric = [label for label in counts if is_number(label.replace(",", "."))]
    codes = len(counts) <= _FEW_LEVELS and all(label.isdigit() for label in counts)
    if sum(counts[label] for label in numeric) > rows / 2 and not codes:
        odd = in_order(counts.keys() - numeric)
        raise ValueError(
            f"`{name}` holds numbers as text" + (f", and also {odd[0]!r}" if odd else "") + ". "
            "For one slope, convert it with pandas.to_numeric or read the file with "
            f"bl.read_table. For a level per value, write C({name})."
        )
    if sum(count for label, count in counts.items() if _DATE.fullmatch(label)) > rows / 2:
        raise ValueError(
            f"`{name}` holds dates as text, such as {min(counts)!r}. For a trend, convert it with "
            f"pandas.to_datetime. For a level per date, write C({name})."
        )
    if len(counts) > _FEW_LEVELS and all(map(CLOCK.fullmatch, counts)):
        raise ValueError(
            f"`{name}` holds times of day as text, such as {min(counts)!r}. For a trend: "
            f"{conversion(name, min(counts))} For a level per time, write C({name})."
        )
    if len(counts) == rows > _FEW_LEVELS:
        warn(f"`{name}` has a different label in each row. If it is an ID, leave it out.")
