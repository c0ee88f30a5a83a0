"""The reference grid of marginal means: the user's rows, with some predictors set."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslin._answers.queries import determined_by, label_columns, reader
from bayeslin._engines.fitted import Fitted
from bayeslin._sufficient import Dataset
from bayeslin._sufficient.arrays import as_predictors
from bayeslin._sufficient.qr_accumulator import chunk_slices
from bayeslin._sufficient.tables import usable
from bayeslin._terms import Design
from bayeslin._terms.categories import Category
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.expressions import Column
from bayeslin._terms.formula import columns_in
from bayeslin._terms.values import label_of, missing_column

_MAX_ROWS = 300_000_000  # minutes of encoding

Choices = dict[str, list[Any]]


class Question(NamedTuple):
    variable: str
    data: Any
    by: Any
    at: Any
    equal: bool
    groups: Any
    counts: Any


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """There is an average for each subset of the rows under each setting, in ``index``'s order."""

    design: Design  # which reads the labels of just the groupings whose effects are kept
    rows: pd.DataFrame  # the distinct ones, without the columns that are set
    subset: np.ndarray
    weights: np.ndarray  # which add up to 1 in each subset
    settings: Choices  # every combination is one setting
    crossings: list[tuple[int, Choices]]  # of the categories whose levels weigh equally
    index: pd.Index

    def reweighted(self) -> "ReferenceGrid":
        """Return them with arbitrary counts, to see whether an answer depends on those."""
        weights = self.weights * np.random.default_rng(0).uniform(0.1, 1, len(self.weights))
        return replace(self, weights=weights / np.bincount(self.subset, weights)[self.subset])

    def chunks(self, width: int) -> Iterator[tuple[pd.DataFrame, np.ndarray, np.ndarray]]:
        """Yield whole rows, with the average that each is part of and its weight there."""
        count = prod(map(len, self.settings.values()))
        for sign, crossing in self.crossings:
            choices, cells = self.settings | crossing, prod(map(len, crossing.values()))
            if (total := len(self.rows) * count * cells) > _MAX_ROWS:
                raise ValueError(
                    f"That would evaluate the model at {total:,} rows, and the limit is "
                    f"{_MAX_ROWS:,}. Pass a sample of the rows, or fewer values in `at`."
                )
            for part in chunk_slices(total, width):
                flat = np.arange(part.start, part.stop)
                row, *at = np.unravel_index(flat, (len(self.rows), *map(len, choices.values())))
                frame = self.rows.iloc[row].copy()
                for (name, values), chosen in zip(choices.items(), at, strict=True):
                    frame[name] = pd.Series(values).array.take(chosen)
                target = self.subset[row] * count + flat // cells % count
                yield frame, target, sign * self.weights[row] / cells


def reference_grid(fitted: Fitted, asked: Question, vary: bool) -> ReferenceGrid:
    """With ``vary``, the variable takes each of its levels unless `at` gives its values."""
    variable, data, by, at, equal, groups, counts = asked
    dataset, whole = fitted.dataset, fitted.dataset.design.without_noise()
    if not isinstance(variable, str) or variable not in whole.variables:
        raise ValueError(
            f"`variable` must name a predictor's column, one of {list(whole.variables)!r:.300}; "
            f"found {variable!r:.80}."
        )
    by = [] if by is None else [by] if isinstance(by, str) else by
    if not isinstance(by, list | tuple) or not all(isinstance(name, str) for name in by):
        raise TypeError("`by` must be a column's name, or a list of names. Put labels in `data`.")
    labelled = {name for columns in label_columns(whole).values() for name in columns}
    own = groups is None and not labelled.isdisjoint(by)
    design = reader(fitted, "population" if groups is None else groups).design.without_noise()
    table, counts = _read(dataset, data, [*(whole if own else design).variables, *by], counts)
    if own:
        design = reader(fitted, own_groupings(whole, table, by)).design.without_noise()
    if variable not in design.variables:
        raise ValueError(
            f"`{variable}` only labels groups, whose effects the population leaves out. Use "
            "`group_effects`, or keep its grouping with `groups=`."
        )
    settings = _settings(design, variable, at)
    if clash := {*settings, *[variable] * vary}.intersection(by):
        raise ValueError(f"`{min(clash)}` is set to other values, so it cannot be in `by` too.")
    if vary:
        settings[variable] = settings.get(variable) or _levels(design, table, variable)
        if not settings[variable]:
            raise ValueError(
                f"`{variable}` is not a category. Give its values, as in at=[0, 5, 10], or ask "
                "for `slopes`."
            )
    fixed = design.for_population([each.name for each in design.groupings]).variables
    others = [name for name in fixed if equal and name not in (*settings, variable)]
    even = {name: levels for name in others if (levels := _levels(design, table, name))}
    settings = {name: even.pop(name) for name in by if name in even} | settings
    split = [name for name in dict.fromkeys(by) if name not in settings]
    used = [n for n in dict.fromkeys([*split, *design.variables]) if n not in settings | even]
    rows, weights = _distinct(table, used, counts, dataset.roles.missing)
    subset, labels = np.zeros(len(rows), int), pd.DataFrame(index=[0])
    if split:
        subset = rows.groupby([rows[name] for name in split], observed=True).ngroup().to_numpy()
        labels = rows[split].iloc[np.unique(subset, return_index=True)[1]]
    for name, values in settings.items():
        labels = labels.merge(pd.DataFrame({name: values}), how="cross")
    names = list(dict.fromkeys([*by, *settings]))
    return ReferenceGrid(
        design,
        rows.assign(**{name: levels[0] for name, levels in even.items()}),
        subset,
        weights / np.bincount(subset, weights)[subset],
        settings,
        _crossings(design, even) if fitted.is_linear else [(1, even)],
        labels.set_index(names).index if names else pd.Index([variable]),
    )


def own_groupings(design: Design, table: pd.DataFrame, by: Sequence[str]) -> list[str]:
    """Return the groupings that ``by`` names, and those that its levels are nested in."""
    labels = label_columns(design)
    return [name for name, columns in labels.items() if determined_by(table, list(by), columns)]


def _settings(design: Design, variable: str, at: Any) -> Choices:
    given = {} if at is None else dict(at) if isinstance(at, Mapping) else {variable: at}
    settings: Choices = {}
    for name in sorted(given, key=lambda name: name == variable):
        if name not in design.variables:
            raise ValueError(f"`at` sets `{name}`, which is not among {list(design.variables)}.")
        values = given[name]
        settings[name] = list(values) if pd.api.types.is_list_like(values) else [values]
        if not settings[name] or np.ndim(settings[name]) > 1 or pd.isna(settings[name]).any():
            raise ValueError(f"`at` needs a list of values of `{name}`; found {values!r:.80}.")
    return settings


def _read(dataset: Dataset, data: Any, names: list[str], counts: Any) -> tuple[pd.DataFrame, Any]:
    """Return whichever of these columns the data have, and the rows' counts if they have any."""
    design, own = dataset.design, dataset.roles.counts
    if design.formula is None:
        data = as_predictors(data)
        if not isinstance(data, pd.DataFrame):
            data = pd.DataFrame(design.encode(data).x, columns=list(design.names))
    tables = dataset.tables(data, {} if counts is None else {"counts": counts})
    columns = tables.source.columns
    counts = tables.given.get("counts", own if own in columns and own is not True else None)
    wanted = [
        n for n in dict.fromkeys([*names, *[counts] * isinstance(counts, str)]) if n in columns
    ]
    table = pd.concat([frame[wanted] for frame, _ in tables.frames(wanted)])
    table.attrs["columns"] = columns
    return table, counts


def _distinct(
    table: pd.DataFrame, used: list[str], counts: Any, missing: str
) -> tuple[pd.DataFrame, np.ndarray]:
    for name in (name for name in used if name not in table):
        raise missing_column(name, table.attrs["columns"])
    batch = usable(table, used, {} if counts is None else {"counts": counts}, missing)
    if not len(rows := batch.frame[used]):
        raise batch.dropped.nothing_usable()
    batch.dropped.warn()
    kind = np.zeros(len(rows), int)
    for name in used:
        kind = pd.factorize(kind * len(rows) + pd.factorize(rows[name])[0])[0]
    return rows.iloc[np.unique(kind, return_index=True)[1]], np.bincount(kind, batch.counts)


def _levels(design: Design, table: pd.DataFrame, name: str) -> list[Any]:
    """Return a category's levels as the table spells them. A number with two values is one too."""
    variable, labels = design.variables[name], labels_of(design, name)
    seen = table[name].dropna().drop_duplicates() if name in table else pd.Series([])
    if labels is None:
        two = len(seen) == 2 and variable.kind == "number"
        return sorted(seen) if two and sorted(seen) == [variable.low, variable.high] else []
    spelt = {label_of(value): value for value in seen}
    read: Any = {"category": str, "number": _number, "date": pd.Timestamp}[variable.kind]
    return [spelt[label] if label in spelt else read(label) for label in labels]


def _number(label: str) -> Any:
    return label == "True" if label in ("True", "False") else pd.to_numeric(label)


def is_numeric(design: Design, name: str) -> bool:
    """Whether the mean takes a column as a number or a date, though it may label groups too."""
    labels = label_columns(design)
    if not any(name in columns for columns in labels.values()):
        return not labels_of(design, name)
    fixed = design.for_population(labels)
    number = name in fixed.variables and fixed.variables[name].kind != "category"
    return number and not _coded_levels(fixed, name)


def labels_of(design: Design, name: str) -> Sequence[str] | None:
    """Return the levels of a column that the model takes as a category."""
    return _coded_levels(design, name) or design.variables[name].levels or None


def _coded_levels(design: Design, name: str) -> Sequence[str] | None:
    if isinstance(design, FormulaDesign):
        dropped = {each.by for each in design.parsed.groups if each.name in design.population}
        for atom in design.parsed.mean_atoms:
            coded = isinstance(getattr(atom, "what", None), Category) and atom not in dropped
            if coded and atom.inputs == (Column(name),):  # type: ignore[union-attr]
                return design.state[atom.text]["levels"]
    return None


def _crossings(design: Design, even: Choices) -> list[tuple[int, Choices]]:
    """Categories that share no term need not be crossed: by inclusion and exclusion, the average
    over all their cells is a signed sum of averages over a few, with the rest at any one level.
    """
    terms: list[Any] = [[Column(name)] for name in even]
    if isinstance(design, FormulaDesign):
        parsed = design.parsed
        terms += [*parsed.fixed, *([atom] for atom in parsed.mean_atoms)]
        terms += [(*group.atoms, group.by) for group in parsed.groups]
    meeting = {(), *(tuple(n for n in even if n in columns_in(term)) for term in terms)}
    signs = Counter[tuple[str, ...]]()
    for names in dict.fromkeys(part for each in sorted(meeting) for part in _subsets(each)):
        for part in _subsets(names):
            signs[part] += (-1) ** (len(names) - len(part))
    return [(sign, {name: even[name] for name in names}) for names, sign in signs.items() if sign]


def _subsets(names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (part for size in range(len(names) + 1) for part in combinations(names, size))
