"""A term's partial effect: which coefficients make it up, and its value at given rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._fit import Fit
from bayeslin._terms import Design, Term
from bayeslin._terms.categories import Category
from bayeslin._terms.expressions import Call, Column, Constant, Node
from bayeslin._terms.formula import columns_in
from bayeslin._terms.layout import SmoothTerm
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._response import response_of
from bayeslin.plot._rows import PlottedRows


@dataclass(frozen=True, eq=False)
class PartialEffect:
    fitted: Fitted
    chosen: Term
    level: str | None  # of a smooth's `by`, if only one was asked for
    whole: bool  # whether a predictor was named, and so its whole main effect

    @classmethod
    def named(cls, fitted: Fitted, name: Any) -> "PartialEffect":
        design = fitted.dataset.design
        reads, wanted = grid.variables_of(design), _normalised(name)
        if found := [term for term in design.terms if reads[term.name] == (name,)]:
            return cls(fitted, found[0], None, True)
        found = [term for term in design.terms if term.name == name]
        if found := found or [term for term in design.terms if _normalised(term.name) == wanted]:
            return cls(fitted, found[0], getattr(found[0], "level", None), False)
        for term in design.smooths:
            if wanted in (_normalised(term.call.text), *map(_normalised, reads[term.name][:1])):
                return cls(fitted, term, None, False)
        raise ValueError(f"`name` must be one of the terms {list(reads)[:30]}; found {name!r:.60}.")

    @property
    def design(self) -> Design:
        return self.fitted.dataset.design

    @property
    def _by(self) -> str | None:
        """The column that a smooth varies with, unless it goes through arithmetic."""
        by: Node | None = self.chosen.call.by if isinstance(self.chosen, SmoothTerm) else None
        by = by.inputs[0] if isinstance(by, Call) and isinstance(by.what, Category) else by
        return by.text if isinstance(by, Column) else None

    @property
    def has_levels(self) -> bool:
        return self._by is not None and getattr(self.chosen, "level", None) is not None

    @property
    def slope_on(self) -> str | None:
        return None if self.has_levels else self._by

    @property
    def is_surface(self) -> bool:
        inputs = self.chosen.call.inputs if isinstance(self.chosen, SmoothTerm) else ()
        return len(inputs) == len(self.predictors) == 2

    @property
    def predictors(self) -> list[str]:
        """Those that vary in the plot: numbers and dates, then categories."""
        own = grid.variables_of(self.design)[self.chosen.name]
        still = self.slope_on if self.level is None else self._by
        moving = [name for name in own if name != still] or own
        return sorted(moving, key=lambda name: bool(self.design.variables[name].levels))

    @property
    def held(self) -> dict[str, Any]:
        held = grid.typical_values(self.design)
        if self.level is not None and self._by is not None:
            held[self._by] = grid.cell(self.design.variables[self._by], self.level)
        return held

    def includes(self, shown: PlottedRows | None) -> np.ndarray:
        """Say which rows are at the level that was asked for, if one was."""
        if self.level is None or self._by is None:
            return np.ones(0 if shown is None else len(shown.y), bool)
        levels = self.design.variables[self._by].levels
        return grid.positions(self.design, self._by, shown) == levels.index(self.level)

    @cached_property
    def terms(self) -> list[Term]:
        """The chosen term, with the lower-order terms that its coefficients depend on."""
        atoms, chosen = grid.atoms_of(self.design), self.chosen
        inputs = {name: {v for atom in each for v in _inputs(atom)} for name, each in atoms.items()}
        terms = [term for term in self.design.terms if term.kind != "group"]
        if self.whole:
            return [t for t in terms if {name for name, _ in inputs[t.name]} <= {*self.predictors}]
        terms = [term for term in terms if inputs[term.name] <= inputs[chosen.name]]
        if isinstance(chosen, SmoothTerm):
            own = {*chosen.call.inputs, chosen.call.by}
            return [t for t in terms if t.kind == "smooth" or set(atoms[t.name]) <= own]
        return terms

    @property
    def period(self) -> float | None:
        """The length in which it repeats along its first predictor, if it does."""
        atoms, x = grid.atoms_of(self.design), self.predictors[0]
        reading = [a for term in self.terms for a in atoms[term.name] if x in columns_in([a])]
        direct = all(getattr(atom, "inputs", None) == (Column(x),) for atom in reading)
        periods = {period for atom in reading for name, period in _inputs(atom) if name == x}
        return periods.pop() if direct and len(periods) == 1 else None

    @property
    def description(self) -> str:
        terms = self.terms if self.slope_on is None else [self.chosen]
        names = dict.fromkeys(t.call.text if isinstance(t, SmoothTerm) else t.name for t in terms)
        text = " + ".join(map(theme.short, names)) + ", less its mean" * (self.slope_on is None)
        return (
            text
            if self.level is None
            else f"{text}; for {grid.describe({str(self._by): self.level})}"
        )

    @property
    def meaning(self) -> str:
        scale = response_of(Fit(self.fitted)).linear_predictor
        return (
            f"effect on {scale}"
            if self.slope_on is None
            else f"slope of {scale} on {self.slope_on}"
        )

    def rows(self, table: pd.DataFrame) -> Any:
        """Return rows (n, p) that take the parameters to the slope, or the effect less its mean."""
        design, columns = self.design, np.array([k for t in self.terms for k in t.columns], int)
        if self.slope_on is None:
            x = design.encode(table).x - self.fitted.dataset.factor.means[: design.width]
        else:
            z = design.variables[self.slope_on]
            step = (z.high - z.low) or 1.0
            ends = ({self.slope_on: z.column(np.full(len(table), z.low + s))} for s in (0, step))
            low, high = (design.encode(table.assign(**end)).x for end in ends)
            x = (high - low) / step
        rows = np.zeros((len(table), self.fitted.problem.size))
        rows[:, columns + design.intercept] = x[:, columns]
        return self.fitted.problem.padded(rows)

    def mean(self, table: pd.DataFrame) -> np.ndarray:
        return self.rows(table) @ self.fitted.posterior.mean


def _normalised(text: Any) -> str:
    return re.sub(r"^\((.*\|.*)\)$", r"\1", re.sub(r"[\s`]", "", str(text))).replace('"', "'")


def _inputs(node: Node, period: float | None = None) -> Iterator[tuple[str, float | None]]:
    """Yield each column that is read, with the period of the cycle that it is read through."""
    if isinstance(node, Column):
        yield node.text, period
    elif not isinstance(node, Constant):
        for child in node.inputs:
            yield from _inputs(child, getattr(node.what, "length", period))
        yield from _inputs(node.by) if node.by else ()
