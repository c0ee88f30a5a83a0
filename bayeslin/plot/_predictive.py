"""The data with the fitted curve and its two bands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin._answers.queries import determined_by, label_columns, reader
from bayeslin._fit import fitted_of
from bayeslin._io.sources import Source
from bayeslin._scalars import check_count, check_prob
from bayeslin._sufficient import Dataset
from bayeslin._terms import Design
from bayeslin._terms.rows import quantiles
from bayeslin._terms.values import as_labels, label_of
from bayeslin._warnings import silenced
from bayeslin.plot import _grid as grid
from bayeslin.plot import _look as look
from bayeslin.plot._picture import MOST_BANDS, Picture
from bayeslin.plot._results import check_names, dataset_of, is_fit, mean_response
from bayeslin.plot._rows import Shown, noise_options, read_places, split_y

_MOST_CURVES = 1000
_DEFAULT_PANELS, _MOST_PANELS = 24, 100


def predictive(
    fit: Any,
    data: Any,
    x: Any = None,
    by: Any = None,
    curves: int = 0,
    ax: Axes | None = None,
    *,
    y: Any = None,
    at: Mapping[str, Any] | None = None,
    groups: Any = None,
    prob: float = 0.95,
    points: bool = True,
    observations: bool = True,
    seed: int | None = 0,
    counts: Any = None,
) -> Axes:
    """Draw the data, the mean response, its band, and the wider band for a new observation.

    Predictors other than ``x`` and ``by`` are held at their mean or commonest level, or at a
    drawn level's own if its rows never have that value. Rows at other levels are faint.

    Args:
        fit: The result of ``fit``, ``local`` or ``neighbors``.
        data: The rows to show, or None. For a fit of arrays, ``X``, with ``y`` after it.
        x: The column along the axis; by default the first number or date. A category gives
            intervals in place of bands.
        by: A column to split by: a curve per level, or at a low, middle and high value.
        curves: How many mean curves to draw from the posterior, with ``seed``.
        at: Values at which to hold other predictors, by column.
        groups: The groupings whose effects to keep, or ``"population"``. By default, those whose
            labels ``x``, ``by`` and ``at`` name, and those that these are nested in.
        prob: The probability of both bands.
        points: Whether to draw the rows.
        observations: Whether to draw the band for a new observation.
        counts: Of the rows, if they are not in the fit's column.

    >>> data = bl.datasets.sine()
    >>> ax = bl.plot.predictive(bl.fit("y ~ poly(x, 3)", data), data, curves=10)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x', 'y')
    """
    whole = dataset_of(fit, smoothers=True)
    x, y = split_y(whole, x, y)
    scene, curves = (
        _Scene.of(fit, x, by, at, groups, prob, observations),
        _check_curves(fit, curves),
    )
    scene, rows = scene.read(data, y, counts)
    design, precision = whole.design, _typical_precision(whole, rows)
    places, split = grid.places(design, scene.x, rows), grid.split_by(design, by, rows)

    drawn = []
    for k, value in enumerate(split.values):
        steps, new = scene.along({} if by is None else {by: value}, places[split.of_row == k])
        draws = (
            fit.sample_predictive(new, curves, seed, False, groups=scene.kept) if curves else None
        )
        banded = len(split.values) <= MOST_BANDS
        drawn.append((steps, scene.predict(new, precision, banded), draws))

    ax = look.axes(ax)
    picture = Picture(ax, design, scene.x, len(drawn), rows)
    for k, (steps, found, draws) in enumerate(drawn):
        picture.model(k, steps, found, draws)
    rows = rows if points else None
    fade = scene.fade(rows)
    if rows is not None:
        picture.rows(places, rows.y, split.of_row, fade)
    picture.finish(by, split.names, scene.prob, *scene.meaning)
    look.label(ax, scene.x, design.response, scene.note(precision, rows, fade))
    return ax


def panels(
    fit: Any,
    data: Any,
    by: str,
    x: Any = None,
    ax: Any = None,
    *,
    levels: Any = None,
    at: Mapping[str, Any] | None = None,
    groups: Any = None,
    prob: float = 0.95,
    points: bool = True,
    observations: bool = True,
    counts: Any = None,
) -> np.ndarray:
    """Draw `predictive` in a panel for each level of ``by``, and return their axes, (panels,).

    If the levels are groups, each has the population's curve beside its own. ``levels`` chooses
    among them; of more than 24, the default is an even choice.

    >>> birds = bl.datasets.penguins().dropna()
    >>> fit = bl.fit("body_mass_g ~ flipper_length_mm + species", birds)
    >>> [ax.get_title() for ax in bl.plot.panels(fit, birds, "species")]
    ['species = Adelie', 'species = Chinstrap', 'species = Gentoo']
    """
    whole, scene = fitted_of(fit).dataset, _Scene.of(fit, x, by, at, groups, prob, observations)
    design = whole.design
    if by is None or not (known := design.variables[by].levels):
        raise ValueError(f"`by` must be a category; for a number, use plot.predictive(by={by!r}).")
    if levels is None:
        even = np.linspace(0, len(known) - 1, min(len(known), _DEFAULT_PANELS)).round()
        names = [known[k] for k in even.astype(int)]
    elif (
        len(names := check_names(map(label_of, pd.Series(levels)), known, "levels")) > _MOST_PANELS
    ):
        raise ValueError(f"`levels` takes {_MOST_PANELS} at most; found {len(names)}.")
    asked = scene.kept or ()
    scene, rows = scene.read(data, None, counts, {by: names})
    places, level = grid.places(design, scene.x, rows), grid.places(design, by, rows)
    precision, shown = _typical_precision(whole, rows), rows if points else None
    fade, general = scene.fade(shown), None
    if others := [name for name in scene.kept or () if by in label_columns(design)[name]]:
        general = replace(scene, kept=[name for name in asked if name not in others])

    axes = look.shared_panels(ax, len(names))
    for each, name in zip(axes, names, strict=True):
        own, picture = level == known.index(name), Picture(each, design, scene.x, 1, rows)
        # A group's line says something over all the range, since it borrows from the others.
        among = places if general else places[own]
        steps, new = scene.along({by: grid.cell(design.variables[by], name)}, among)
        picture.model(0, steps, scene.predict(new, precision, True), None)
        if general:
            picture.reference(steps, general.predict(new, precision, False)["mean"])
        if shown is not None:
            picture.rows(places[own], shown.y[own], np.zeros(own.sum(), int), fade[own] ** 0.5)
        picture.ticks(few=True)
        title = f"{by} = {name}" if len(f"{by}{name}") < 20 else look.short(name, 24)
        each.set_title(title, fontsize=9, color=look.INK, parse_math=False, pad=3)
    key = picture.key(None, [""], scene.prob, *scene.meaning)
    note = f"{len(names)} of {len(known):,} levels of {look.short(by)}" * (len(names) < len(known))
    note = ". ".join(filter(None, [note, scene.note(precision, shown, fade)]))
    look.around(axes, scene.x, design.response, key, note, own=ax is None)
    return axes


@dataclass(frozen=True, eq=False)
class _Scene:
    """What moves along the axis, what is held, and whose curve it is."""

    fit: Any
    x: Any
    held: dict[str, Any]
    kept: list[str] | None  # the groupings whose effects are in the curve; None for a smoother
    reading: Dataset  # of the rows to show
    prob: float
    observations: bool
    drawn: list[str]  # the categories whose levels are drawn, or that `at` sets
    free: list[str]  # the held predictors that `at` does not set
    nests: bool  # whether to keep the groupings that the drawn levels are nested in
    own: grid.OwnValues = field(default_factory=grid.OwnValues)

    @classmethod
    def of(
        cls, fit: Any, x: Any, by: Any, at: Any, groups: Any, prob: float, observations: bool
    ) -> "_Scene":
        whole, at = dataset_of(fit, smoothers=True), dict(at or {})
        x, held = _arrange(whole.design, x, by, at)
        labels, named = label_columns(whole.design), {x, by, *at}
        drawn = [name for name in (by, x, *at) if name is not None]
        drawn = [name for name in drawn if whole.design.variables[name].levels]
        nests = groups is None and any(not named.isdisjoint(each) for each in labels.values())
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
    ) -> tuple["_Scene", Shown | None]:
        """Read the rows, and hold each drawn level at values that it has."""
        if data is None:
            return self, None
        whole, reading = dataset_of(self.fit, smoothers=True), self.reading
        labels = label_columns(whole.design)
        if self.nests:
            data = list(data) if isinstance(data, Iterator) else data  # read twice
            present = set(Source(data).columns)
            absent = [name for name, columns in labels.items() if not present.issuperset(columns)]
            unread = getattr(reading.design, "population", set()) & set(absent)
            reading = replace(whole, design=whole.design.for_population(unread))
        rows = read_places(reading, data, y, counts, only)
        keys = [name for name in self.drawn if any(name in each for each in labels.values())]
        scene = self
        if self.nests and keys:
            nested = [name for name in labels if determined_by(rows.table, keys, labels[name])]
            added = [name for name in nested if name not in (self.kept or ())]
            variables = whole.design.variables
            outer = {n: variables[n] for name in added for n in labels[name] if n not in self.drawn}
            held = {name: grid.cell(each, each.typical) for name, each in outer.items()}
            scene = replace(self, kept=[*(self.kept or ()), *added], held=held | self.held)
        free = {name: value for name, value in scene.held.items() if name in self.free}
        own = grid.OwnValues.of(whole.design, rows, keys or self.drawn, free, groups=bool(keys))
        return replace(scene, own=own), rows

    def fade(self, rows: Shown | None) -> np.ndarray:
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
    def at_large(self) -> list[str]:
        groupings = dataset_of(self.fit, smoothers=True).design.groupings
        return [each.name for each in groupings if each.name not in (self.kept or ())]

    @property
    def meaning(self) -> tuple[str, str]:
        """What the curve is, and what the outer band is for."""
        how = " (plug-in)" * (is_fit(self.fit) and fitted_of(self.fit).is_point)
        if not self.at_large:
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
            # The rows are ours, not the user's, and the band already shows where the data are thin.
            with silenced():
                found = self.fit.predict(new, self.prob)
        elif banded:
            noise = noise_options(self.reading, precision)
            found = self.fit.predict(new, self.prob, groups=self.kept, **noise)
        else:
            found = pd.DataFrame({"mean": mean_response(fitted_of(self.fit), new, self._design)})
        return found if self.observations else found.filter(regex="^mean")

    def note(self, precision: float, rows: Shown | None, fade: np.ndarray) -> str:
        held = [f"the population of {' and '.join(map(look.short, self.at_large))}"] * bool(
            self.at_large
        )
        idle = grid.only_in_series(self.reading.design)
        shown = {name: value for name, value in self.held.items() if name not in idle}
        shown = {name: value for name, value in shown.items() if name not in self.own.values}
        values = [grid.describe(shown), self.own.describe(self.held)]
        held = [" and ".join(filter(None, values))] * any(values) + held
        parts, roles = [f"for {', in '.join(held)}"] * bool(held), self.reading.roles
        if (fade < 1).any():
            parts.append("rows at other levels are faint")
        if self.observations and roles.sigma is not None:
            parts.append(f"a new observation has noise sd {precision**-0.5:.3g}")
        elif self.observations and roles.weights is not None:
            parts.append(f"a new observation has weight {precision:.3g}")
        if rows is not None and rows.sampled:
            parts.append(f"showing {rows.description}")
        text = "; ".join(parts)
        return text[:1].upper() + text[1:]


def _check_curves(fit: Any, curves: Any) -> int:
    if (count := check_count("curves", curves, least=0)) > _MOST_CURVES:
        raise ValueError(f"`curves` can be {_MOST_CURVES} at most; found {count}.")
    if count and not is_fit(fit):
        raise ValueError(
            "`curves` are drawn from a posterior, and this fit has none. Leave `curves` out, or "
            "use bl.fit."
        )
    return count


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


def _typical_precision(dataset: Dataset, rows: Shown | None) -> float:
    """Return the rows' median precision where their table holds it, and else the fit's mean."""
    if rows is None or True in (dataset.roles.weights, dataset.roles.sigma):
        return float(dataset.factor.r[0, 0] ** 2 / dataset.factor.n)
    lower, upper = (sign * quantiles(sign * rows.precision, rows.counts, 0.5) for sign in (1, -1))
    return float(lower + upper) / 2
