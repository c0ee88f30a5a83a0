"""A conditional-effects plot's settings: which predictor varies, and where the rest are held."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._answers.queries import determined_by, label_columns, reader
from bayeslin._fit import fitted_of
from bayeslin._io.sources import Source
from bayeslin._scalars import check_prob
from bayeslin._sufficient import Dataset
from bayeslin._terms import Design
from bayeslin._terms.formula import columns_in
from bayeslin._terms.rows import quantiles
from bayeslin._terms.values import as_labels, label_of
from bayeslin._warnings import ConvergenceWarning, silenced
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._response import Dots, response_of
from bayeslin.plot._results import dataset_of, is_fit, is_plug_in, is_prior, mean_response
from bayeslin.plot._rows import PlottedRows, noise_options, read_points, with_placeholder


@dataclass(frozen=True, eq=False)
class Conditions:
    """The predictor along the axis, the others' values, and the random effects in the curve."""

    fit: Any
    x: Any
    held: dict[str, Any]
    kept: list[str] | None  # the groupings whose random effects count; None for a smoother
    reading: Dataset  # of the rows to show
    prob: float
    observations: bool
    drawn: list[str]  # the categories whose levels are drawn, or that `at` sets
    free: list[str]  # the held predictors that `at` does not set
    nests: bool  # whether to keep the groupings that the drawn levels are nested in
    own: grid.LevelValues = field(default_factory=grid.LevelValues)
    rescaled: bool = False  # whether the rows' responses are taken to the held exposure

    @classmethod
    def of(
        cls, fit: Any, x: Any, by: Any, at: Any, groups: Any, prob: float, observations: bool
    ) -> "Conditions":
        whole, at = dataset_of(fit, smoothers=True), dict(at or {})
        x, held = _arrange(whole.design, x, by, at)
        labels, named = label_columns(whole.design), {x, by, *at}
        drawn = [name for name in (by, x, *at) if name is not None]
        drawn = [name for name in drawn if whole.design.variables[name].levels]
        nests = groups is None and any(not named.isdisjoint(each) for each in labels.values())
        observations = observations and response_of(fit).has_prediction_band
        rest = check_prob(prob), observations, drawn, [n for n in held if n not in at], nests
        if not is_fit(fit):
            return cls(fit, x, held, None, whole, *rest)
        if groups is None:
            groups = [name for name, columns in labels.items() if named.issuperset(columns)]
        design = reader(fitted_of(fit), groups).design
        kept = [name for name in labels if name not in getattr(design, "population", ())]
        held = {name: value for name, value in held.items() if name in design.variables}
        for name in (
            name for each in kept for name in labels[each] if held.get(name) is grid.NEW_GROUP
        ):
            held[name] = grid.cell(design.variables[name], design.variables[name].typical)
        unread = [
            name
            for name, columns in labels.items()
            if named.isdisjoint(columns) and name not in kept
        ]
        reading = replace(whole, design=whole.design.for_population(unread)) if unread else whole
        return cls(fit, x, held, kept, reading, *rest)

    def read(
        self, data: Any, y: Any, counts: Any, only: Any = None
    ) -> tuple["Conditions", PlottedRows | None]:
        """Read the rows, and hold each drawn level at values that it has."""
        if data is None:
            return self, None
        whole, reading = dataset_of(self.fit, smoothers=True), self.reading
        labels = label_columns(whole.design)
        data, y, placeholder = with_placeholder(self.fit, data, y)
        if self.nests:
            data = list(data) if isinstance(data, Iterator) else data  # read twice
            present = set(Source(data).columns)
            absent = [name for name, columns in labels.items() if not present.issuperset(columns)]
            unread: set[str] = getattr(reading.design, "population", set()) & set(absent)
            reading = replace(whole, design=whole.design.for_population(unread))
        rows = replace(read_points(reading, data, y, counts, only), observed=not placeholder)
        keys = [name for name in self.drawn if any(name in each for each in labels.values())]
        conditions = self
        if self.nests and keys:
            nested = [name for name in labels if determined_by(rows.table, keys, labels[name])]
            added = [name for name in nested if name not in (self.kept or ())]
            variables = whole.design.variables
            outer = {n: variables[n] for name in added for n in labels[name] if n not in self.drawn}
            held = {name: grid.cell(each, each.typical) for name, each in outer.items()}
            conditions = replace(self, kept=[*(self.kept or ()), *added], held=held | self.held)
        free = {name: value for name, value in conditions.held.items() if name in self.free}
        own = grid.LevelValues.of(whole.design, rows, keys or self.drawn, free, groups=bool(keys))
        conditions = replace(conditions, own=own)
        if (ratios := conditions._exposure_ratios(rows)) is not None:
            # A band for one exposure would not be comparable with rows rescaled from others.
            conditions = replace(conditions, observations=False, rescaled=True)
            rows = replace(rows, y=rows.y * ratios)
        return conditions, rows

    def _exposure_ratios(self, rows: PlottedRows) -> np.ndarray | None:
        """Return each row's held exposure over its own, if a log link's offset differs."""
        likelihood, design = response_of(self.fit).likelihood, self.reading.design
        offsets = getattr(getattr(design, "parsed", None), "offsets", ())
        if not offsets or likelihood is None or likelihood.link.name != "log":
            return None
        names = [name for name in columns_in(offsets) if name in self.held]
        held = {name: self.own.column(name, rows.table, self.held[name]) for name in names}
        with silenced():  # these rows are not predicted
            new, own = (design.encode(t).offset for t in (rows.table.assign(**held), rows.table))
        return None if new is None or own is None or np.allclose(new, own) else np.exp(new - own)

    def dots(self, rows: PlottedRows, curve: np.ndarray, opacity: np.ndarray) -> Dots:
        response = response_of(self.fit)
        return response.dots(rows, grid.positions(response.design, self.x, rows), curve, opacity)

    def opacity(self, rows: PlottedRows | None) -> np.ndarray:
        """Return 1 for the rows at the held levels, and less for the others."""
        if rows is None:
            return np.ones(0)
        design, alike = dataset_of(self.fit, smoothers=True).design, np.ones(len(rows.y), bool)
        for name, value in self.held.items():
            if label_of(value) in design.variables[name].levels:
                wanted = self.own.column(name, rows.table, value)
                alike &= as_labels(name, wanted).text() == as_labels(name, rows.table[name]).text()
        return np.where(alike, 1.0, 0.25)

    @property
    def population_of(self) -> list[str]:
        """The groupings whose random effects are left out of the curve."""
        groupings = dataset_of(self.fit, smoothers=True).design.groupings
        return [each.name for each in groupings if each.name not in (self.kept or ())]

    @property
    def meaning(self) -> tuple[str, str]:
        """What the curve is, and what the outer band is for."""
        how = " (plug-in)" * is_plug_in(self.fit)
        if not self.population_of:
            return "mean", f"a new observation{how}"
        return "mean" if self.kept else "population's mean", f"an observation in a new group{how}"

    def along(self, more: dict[str, Any], among: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
        design, held = self._design, self.held | more
        steps = grid.steps(design, held, self.x, among)
        new = grid.along(design, held, self.x, steps)
        return steps, new.assign(**{n: self.own.column(n, new, held[n]) for n in self.own.values})

    @property
    def _design(self) -> Design:
        design = dataset_of(self.fit, smoothers=True).design
        if self.kept is None:
            return design
        narrow = reader(fitted_of(self.fit), self.kept).design
        along = {} if self.x is None else {self.x: design.variables[self.x]}
        return replace(narrow, variables={**narrow.variables, **along})

    def predict(self, new: pd.DataFrame, precision: float, banded: bool) -> pd.DataFrame:
        if self.kept is None:
            # The grid is not the user's, and the band already shows where the data are sparse.
            with silenced():
                found = self.fit.predict(new, self.prob)
        elif banded or not response_of(self.fit).additive:
            noise = noise_options(self.reading, precision)
            with silenced(ConvergenceWarning):  # where there is no mean, a curve is the median
                found = self.fit.predict(new, self.prob, groups=self.kept, **noise)
            if not np.isfinite(found["mean"]).all():  # tails too heavy for a mean: use the median
                middle = self.fit.predict(new, 1e-6, groups=self.kept, **noise)["mean_lower"]
                found["mean"] = middle
        else:
            found = pd.DataFrame({"mean": mean_response(fitted_of(self.fit), new, self._design)})
        return found if self.observations else found.filter(regex="^mean")

    def note(self, precision: float, rows: PlottedRows | None, opacity: np.ndarray) -> str:
        held = [f"the population of {' and '.join(map(theme.short, self.population_of))}"] * bool(
            self.population_of
        )
        unused = grid.only_in_series(self.reading.design)
        shown = {name: value for name, value in self.held.items() if name not in unused}
        shown = {name: value for name, value in shown.items() if name not in self.own.values}
        values = [grid.describe(shown), self.own.describe(self.held)]
        held = [" and ".join(filter(None, values))] * any(values) + held
        parts, roles = [f"for {', in '.join(held)}"] * bool(held), self.reading.roles
        if is_prior(self.fit):
            parts.insert(0, "prior predictive")
        if rows is not None:
            parts += filter(None, [response_of(self.fit).remark])
            parts += ["dots are rescaled to that exposure"] * self.rescaled
        if (opacity < 1).any():
            parts.append("rows at other levels are faint")
        if self.observations and roles.sigma is not None:
            parts.append(f"a new observation has noise sd {precision**-0.5:.3g}")
        elif self.observations and roles.weights is not None:
            parts.append(f"a new observation has weight {precision:.3g}")
        if rows is not None and rows.sampled:
            parts.append(f"showing {rows.description}")
        text = "; ".join(parts)
        return text[:1].upper() + text[1:]


def _arrange(design: Design, x: Any, by: Any, at: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the predictor along the axis, and the values of those that are held."""
    named = [("x", x), ("by", by), *(("at", name) for name in at)]
    named = [(option, name) for option, name in named if name is not None]
    for option, name in named:
        grid.check_predictor(design, option, name)
    if len({name for _, name in named}) < len(named):
        raise ValueError(f"`x`, `by` and `at` must name different predictors; found {named}.")
    for name, value in at.items():
        if np.ndim(value) or pd.isna(value):
            raise ValueError(f"`at` must give one value for {name!r}; found {value!r:.60}.")
    x = grid.default_x(design, {by, *at}) if x is None else x
    held = at | {k: v for k, v in grid.typical_values(design).items() if k not in at}
    return x, {name: value for name, value in held.items() if name not in (x, by)}


def typical_precision(dataset: Dataset, rows: PlottedRows | None) -> float:
    """Return the rows' median precision where their table holds it, and else the fit's mean."""
    if rows is None or True in (dataset.roles.weights, dataset.roles.sigma):
        return float(dataset.factor.r[0, 0] ** 2 / dataset.factor.n)
    lower, upper = (sign * quantiles(sign * rows.precision, rows.counts, 0.5) for sign in (1, -1))
    return float(lower + upper) / 2
