"""Reference grids for prediction: one predictor varies, and the rest are held at typical values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms import Design, Variable
from bayeslin._terms.categories import codes_among
from bayeslin._terms.expressions import Atom, Column
from bayeslin._terms.formula import columns_in, name_of
from bayeslin._terms.rows import quantiles
from bayeslin._terms.values import as_labels, as_numbers, label_of
from bayeslin.plot._rows import PlottedRows
from bayeslin.plot._theme import short

NEW_GROUP = "(a new one)"
_FINEST, _COARSEST_STEP = 4801, 16  # from 301 points, halving the step down to below a pixel
_FEW_VALUES, _MAX_SPLITS = 5, 100


@dataclass(frozen=True, eq=False)
class Split:
    """The values of a predictor that get a curve each, and the one that each row belongs to."""

    values: list[Any]
    names: list[str]
    of_row: np.ndarray  # (n,): -1 for a level that the fit has not seen


@dataclass(frozen=True, eq=False)
class LevelValues:
    """The typical values of the levels whose rows never have a predictor's held value."""

    keys: tuple[str, ...] = ()
    values: dict[str, dict[Any, Any]] = field(default_factory=dict)  # by predictor, then level
    everywhere: frozenset[str] = frozenset()  # the predictors that each level has one value of

    @classmethod
    def of(
        cls,
        design: Design,
        rows: PlottedRows,
        keys: list[str],
        held: Mapping[str, Any],
        groups: bool,
    ) -> "LevelValues":
        """Find them for the levels of the columns ``keys``.

        Unless the levels are ``groups``, a covariate that varies within them keeps one value for
        all: comparing them at one value is the point of adjusting for it.
        """
        values, everywhere = {}, set()
        for name, value in held.items() if keys else ():
            if name not in rows.table or value is NEW_GROUP:
                continue
            variable, found = design.variables[name], positions(design, name, rows)
            table = pd.DataFrame({"level": _levels(keys, rows.table), "x": found, "n": rows.counts})
            table = table[found >= 0] if variable.levels else table
            low, high = (table.groupby("level")["x"].agg(end) for end in ("min", "max"))
            if variable.levels:
                at = variable.levels.index(label_of(value))
                lacking = ~low.index.isin(table["level"][table["x"] == at])
                totals = table.groupby(["level", "x"])["n"].sum().sort_values().reset_index()
                typical = totals.groupby("level")["x"].last().map(variable.levels.__getitem__)
            else:
                lacking = ~((low <= variable.typical) & (variable.typical <= high))
                lacking &= groups or (low == high).all()
                sums = table.assign(x=found * rows.counts).groupby("level").sum()
                typical = sums["x"] / sums["n"]
            if lacking.any():
                values[name] = {k: cell(variable, v) for k, v in typical[lacking].items()}
                everywhere |= {name} if (low == high).all() or lacking.all() else set()
        return cls(tuple(keys), values, frozenset(everywhere))

    def column(self, name: str, table: pd.DataFrame, held: Any) -> pd.Series:
        """Return the value at which a predictor is held for each row's level."""
        if name not in self.values:
            return pd.Series(held, table.index)
        own = self.values[name]
        return pd.Series([own.get(level, held) for level in _levels(self.keys, table)], table.index)

    def describe(self, held: Mapping[str, Any]) -> str:
        whose = f"each {short(':'.join(self.keys), 30)}'s own"
        always = [short(name, 30) for name in self.values if name in self.everywhere]
        rest = {name: held[name] for name in self.values if name not in self.everywhere}
        parts = [f"{whose} {', '.join(always[:4])}" + ", ..." * (len(always) > 4)] * bool(always)
        parts += [f"{describe(rest)} (or {whose}, if it has no such rows)"] * bool(rest)
        return " and ".join(parts)


def _levels(keys: Sequence[str], table: pd.DataFrame) -> list[tuple[str, ...]]:
    return list(zip(*(as_labels(key, table[key]).text() for key in keys), strict=True))


def check_predictor(design: Design, option: str, name: Any) -> None:
    if not isinstance(name, str | int) or name not in design.variables:
        raise ValueError(
            f"`{option}` must name a predictor's column, one of {list(design.variables)[:30]}; "
            f"found {name!r:.60}."
        )


def atoms_of(design: Design) -> dict[str, tuple[Atom, ...]]:
    """Return the factors of each term."""
    parsed = getattr(design, "parsed", None)
    if parsed is None:
        return {name: (Column(name),) for name in design.names}
    atoms = {name_of(product): product for product in parsed.fixed}
    atoms |= {term.name: (term.call,) for term in design.smooths}
    for grouping in design.groupings:
        own = [group for group in parsed.groups if group.name == grouping.name]
        read = (*(atom for group in own for term in group.effects for atom in term), own[0].by)
        atoms |= {grouping.term([k]): read for k in range(len(grouping.effects))}
    return {term.name: atoms[term.name] for term in design.terms}


def variables_of(design: Design) -> dict[str, tuple[str, ...]]:
    """Return the predictors that each term reads."""
    return {name: columns_in(atoms) for name, atoms in atoms_of(design).items()}


def default_x(design: Design, taken: Any) -> Any:
    """Return the first predictor that is a number or a date, or else the first category."""
    in_terms = {name for names in variables_of(design).values() for name in names}
    free = [name for name in design.variables if name not in taken]
    free.sort(key=lambda name: (name not in in_terms, bool(design.variables[name].levels)))
    return free[0] if free else None


def typical_values(design: Design) -> dict[str, Any]:
    """Return each predictor's mean or commonest level; a grouping gets a new level."""
    held = {name: cell(variable, variable.typical) for name, variable in design.variables.items()}
    if design.groupings:
        needed = design.for_population([each.name for each in design.groupings]).variables
        held |= {name: NEW_GROUP for name in held if name not in needed}
    return held | {
        name: NEW_GROUP for name in only_in_series(design) if design.variables[name].levels
    }


def only_in_series(design: Design) -> set[str]:
    """Return the columns that only an autoregression reads, which move no curve and no band."""
    noise = getattr(getattr(design, "parsed", None), "noise", None)
    if noise is None or noise.series is None:
        return set()
    others = {*design.without_noise().variables, *columns_in(noise.scale.atoms)}
    return set(columns_in(noise.series.inputs)) - others


def cell(variable: Variable, value: Any) -> Any:
    """Return a number or a level of the variable as a table would hold it."""
    if variable.kind == "category":
        return value
    if variable.kind == "date":
        return pd.Timestamp(value if isinstance(value, str) else variable.column(value))
    if variable.levels and set(variable.levels) <= {"False", "True"}:
        return value in ("True", 1)
    return float(value)


def show(value: Any) -> str:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"
    return short(label_of(value.round("s") if isinstance(value, pd.Timestamp) else value), 30)


def describe(held: Mapping[str, Any]) -> str:
    parts = [
        f"a new {short(name, 30)}" if value is NEW_GROUP else f"{short(name, 30)} = {show(value)}"
        for name, value in held.items()
    ]
    rest = f" and {len(parts) - 4} more predictors held fixed" if len(parts) > 4 else ""
    return ", ".join(parts[:4]) + rest


def positions(design: Design, name: Any, rows: PlottedRows | None) -> np.ndarray:
    """Return each row's number, or the index of its level (-1 if the fit has not seen it)."""
    if rows is None or name is None:
        return np.zeros(0 if rows is None else len(rows.y), int)
    variable = design.variables[name]
    if variable.levels:
        return codes_among(variable.levels, as_labels(name, rows.table[name]))
    return as_numbers(name, rows.table[name], variable.kind)


def split_by(design: Design, name: Any, rows: PlottedRows | None) -> Split:
    """Split by levels, by a number's few values, or else at a low, middle and high value."""
    found = positions(design, name, rows)
    if name is None:
        return Split([None], [""], found)
    variable = design.variables[name]
    if len(variable.levels) > _MAX_SPLITS:
        raise ValueError(
            f"`{name}` has {len(variable.levels)} levels, too many for a curve each. Use "
            f"plot.panels, or draw one with at={{{name!r}: {variable.levels[0]!r}}}."
        )
    if variable.levels:
        return Split([cell(variable, v) for v in variable.levels], list(variable.levels), found)
    at = np.unique(found if found.size else np.linspace(variable.low, variable.high, 101))
    if len(at) > _FEW_VALUES:
        among, counts = (at, np.ones(len(at))) if rows is None else (found, rows.counts)
        at = np.unique(quantiles(among, counts, [0.1, 0.5, 0.9]))
    values = [cell(variable, value) for value in at]
    return Split(values, [show(v) for v in values], np.abs(found[:, None] - at).argmin(axis=1))


def along(design: Design, held: Mapping[str, Any], name: Any, at: np.ndarray) -> pd.DataFrame:
    """Return a row for each of the positions ``at`` of the predictor ``name``."""
    columns = dict(held)
    if name is not None:
        variable = design.variables[name]
        levels = [cell(variable, variable.levels[k]) for k in at] if variable.levels else None
        columns[name] = variable.column(at) if levels is None else levels
    # A table with no columns would pass for one with no rows.
    return pd.DataFrame(columns or {"row": at}, index=range(len(at)))


def steps(design: Design, held: Mapping[str, Any], name: Any, among: np.ndarray) -> np.ndarray:
    """Return every level, or enough points over the range of ``among`` to draw each basis."""
    if name is None or design.variables[name].levels:
        return np.arange(1 if name is None else len(design.variables[name].levels))
    variable = design.variables[name]
    spread = among.size and np.ptp(among) > 0
    low, high = (among.min(), among.max()) if spread else (variable.low, variable.high)
    at, step = np.linspace(low, high, _FINEST), _COARSEST_STEP
    if design.formula is None:
        return at[::step]
    x = design.encode(along(design, held, name, at)).x
    x = x[:, np.ptp(x, axis=0) > 0]
    # Refine while many second differences are large: one discontinuity is no reason to.
    while step > 1 and (np.abs(np.diff(x[::step], 2, axis=0)) > 0.1 * np.ptp(x, axis=0)).sum() > 9:
        step //= 2
    return at[::step]
