"""Conditional-effects plots: the data, the mean response, and credible and prediction bands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayeslin._answers.queries import label_columns
from bayeslin._fit import fitted_of
from bayeslin._scalars import check_count
from bayeslin._terms import Design
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._conditions import Conditions, typical_precision
from bayeslin.plot._curves import MAX_BANDS, Curve, CurvePlot, OverlayPlot
from bayeslin.plot._response import response_of
from bayeslin.plot._results import dataset_of, is_fit, is_plug_in, panel_levels
from bayeslin.plot._rows import PlottedRows, split_y

_MAX_CURVES = 1000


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
    """Draw the data, the mean response, its credible band and the wider prediction band.

    Predictors other than ``x`` and ``by`` are held at their mean or commonest level, or at a
    drawn level's own if its rows never have that value. Rows at other levels are faint.

    A binomial fit gives a probability, with binned proportions, and an ordinal one the mean score.
    Neither has a prediction band.

    Args:
        fit: The result of ``fit``, ``local`` or ``neighbors``; or a dict of them by name, to
            overlay. Those must have the same response, and each must have ``x`` and ``by``.
        data: The rows to show, or None. For a fit of arrays, ``X``, with ``y`` after it.
        x: The column along the axis; by default the first number or date. A category gives
            intervals in place of bands.
        by: A column to split by: a curve per level, or at a low, middle and high value.
        curves: How many mean curves to draw from the posterior, with ``seed``.
        at: Values at which to hold other predictors, by column.
        groups: The groupings whose random effects to keep, or ``"population"``. By default, those
            whose labels ``x``, ``by`` and ``at`` name, and those that these are nested in.
        prob: The probability of both bands.
        points: Whether to draw the rows.
        observations: Whether to draw the prediction band, which is for a new observation.
        counts: Of the rows, if they are not in the fit's column.

    >>> data = bl.datasets.sine()
    >>> ax = bl.plot.predictive(bl.fit("y ~ poly(x, 3)", data), data, curves=10)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x', 'y')
    """
    fits = _check_fits(fit) if (several := isinstance(fit, Mapping)) else {"": fit}
    x, y = split_y(dataset_of(next(iter(fits.values())), smoothers=True), x, y)
    data = list(data) if several and isinstance(data, Iterator) else data  # read for each fit
    layers, at = {}, dict(at or {})
    for name, each in fits.items():
        own = _predictors_of(each, at, fits) if several else at
        try:
            conditions = Conditions.of(each, x, by, own, groups, prob, observations)
            layers[name] = _Layer.of(conditions, by, data, y, counts, curves, seed)
        except ValueError as error:
            if not several:
                raise
            raise ValueError(f"For the fit {name!r}: {error}") from error
        x = conditions.x
    first = next(iter(layers.values()))
    _check_levels(layers, x, by)

    ax, design, rows, split = theme.axes(ax), first.design, first.rows, first.split
    if several:
        plot: CurvePlot = OverlayPlot(ax, design, x, len(split.values), rows, list(fits))
    else:
        plot = CurvePlot(ax, design, x, len(split.values), rows)
    for j, layer in enumerate(layers.values()):
        for k, curve in enumerate(layer.curves):
            plot.model(k, curve, j)
    rows = rows if points and rows is not None and rows.observed else None
    opacity = first.conditions.opacity(rows)
    if rows is not None:
        plot.rows(first.conditions.dots(rows, split.of_row, opacity))
    notes = {n: each.conditions.note(each.precision, rows, opacity) for n, each in layers.items()}
    if several:
        plot.finish(by, split.names, prob, "mean")
        plug_in = [str(name) for name in fits if "obs" in plot.bands and is_plug_in(fits[name])]
        remarks = [f"{', '.join(plug_in)}: the outer band is plug-in"] * bool(plug_in)
        if plot.bands and not plot.levels and len(fits) > 1:
            remarks.insert(0, f"bands are shaded for {next(iter(fits))}, outlined for the rest")
        note = _joint_note(notes, remarks)
    else:
        plot.finish(by, split.names, prob, *first.conditions.meaning)
        note = notes[""]
    response = response_of(first.conditions.fit)
    response.ticks(ax)
    theme.label(ax, x, response.axis, note)
    return ax


@dataclass(frozen=True, eq=False)
class _Layer:
    """One fit's curves, one for each value of ``by``."""

    conditions: Conditions
    design: Design
    rows: PlottedRows | None
    split: grid.Split
    precision: float
    curves: list[Curve]

    @classmethod
    def of(
        cls, conditions: Conditions, by: Any, data: Any, y: Any, counts: Any, count: Any, seed: Any
    ) -> "_Layer":
        fit, count = conditions.fit, _check_curves(conditions.fit, count)
        conditions, rows = conditions.read(data, y, counts)
        dataset = dataset_of(fit, smoothers=True)
        design, precision = dataset.design, typical_precision(dataset, rows)
        positions = grid.positions(design, conditions.x, rows)
        split, curves = grid.split_by(design, by, rows), []
        for k, value in enumerate(split.values):
            held = {} if by is None else {by: value}
            steps, new = conditions.along(held, positions[split.of_row == k])
            found = conditions.predict(new, precision, len(split.values) <= MAX_BANDS)
            draws = None
            if count:
                draws = fit.sample_predictive(new, count, seed, False, groups=conditions.kept)
            curves.append(Curve(steps, found, draws))
        return cls(conditions, design, rows, split, precision, curves)


def _check_fits(fits: Mapping[Any, Any]) -> Mapping[Any, Any]:
    if not 0 < len(fits) <= MAX_BANDS:
        raise ValueError(f"A dict for `fit` must hold 1 to {MAX_BANDS} fits; found {len(fits)}.")
    responses = {dataset_of(each, smoothers=True).design.response for each in fits.values()}
    if len(responses) > 1:
        raise ValueError(
            f"Fits on one axes must have the same response; found {sorted(map(str, responses))}. "
            "Draw each on axes of its own."
        )
    return fits


def _predictors_of(fit: Any, at: dict[str, Any], fits: Mapping[Any, Any]) -> dict[str, Any]:
    """Return ``at`` without the predictors that only other fits have."""
    others = {n for f in fits.values() for n in dataset_of(f, smoothers=True).design.variables}
    others -= set(dataset_of(fit, smoothers=True).design.variables)
    return {name: value for name, value in at.items() if name not in others}


def _check_levels(layers: Mapping[Any, _Layer], *predictors: Any) -> None:
    for name in (name for name in predictors if name is not None):
        if len({layer.design.variables[name].levels for layer in layers.values()}) > 1:
            raise ValueError(
                f"The fits have different levels of `{name}`. Draw each on axes of its own."
            )


def _joint_note(notes: Mapping[Any, str], remarks: list[str]) -> str:
    """Say once what is true of all the fits, and name those of which the rest is true."""
    whose: dict[str, list[str]] = {}
    for name, note in notes.items():
        for part in filter(None, note.split("; ")):
            whose.setdefault(part[0].lower() + part[1:], []).append(str(name))
    parts = [
        part if len(names) == len(notes) else f"{', '.join(names)}: {part}"
        for part, names in whose.items()
    ]
    text = "; ".join([*parts, *remarks])
    return text if text.startswith(tuple(map(str, notes))) else text[:1].upper() + text[1:]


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
    whole, response = fitted_of(fit).dataset, response_of(fit)
    conditions = Conditions.of(fit, x, by, at, groups, prob, observations)
    design = whole.design
    if by is None or not (known := design.variables[by].levels):
        raise ValueError(f"`by` must be a category; for a number, use plot.predictive(by={by!r}).")
    names, note = panel_levels(by, known, levels)
    asked = conditions.kept or ()
    conditions, rows = conditions.read(data, None, counts, {by: names})
    positions, level = grid.positions(design, conditions.x, rows), grid.positions(design, by, rows)
    precision = typical_precision(whole, rows)
    shown = rows if points and rows is not None and rows.observed else None
    opacity, population = conditions.opacity(shown), None
    if others := [name for name in conditions.kept or () if by in label_columns(design)[name]]:
        population = replace(conditions, kept=[name for name in asked if name not in others])

    axes = theme.shared_panels(ax, len(names))
    for each, name in zip(axes, names, strict=True):
        own, plot = level == known.index(name), CurvePlot(each, design, conditions.x, 1, rows)
        # Partial pooling gives a group's curve over the whole range of x.
        among = positions if population else positions[own]
        steps, new = conditions.along({by: grid.cell(design.variables[by], name)}, among)
        plot.model(0, Curve(steps, conditions.predict(new, precision, True)))
        if population:
            plot.reference(steps, population.predict(new, precision, False)["mean"])
        if shown is not None and (mine := np.flatnonzero(own)).size:
            plot.rows(conditions.dots(shown.take(mine), 0 * mine, opacity[mine] ** 0.5))
        response.ticks(each)
        plot.ticks(few=True)
        theme.panel_title(each, by, name)
    entries = plot.legend_entries(None, [""], conditions.prob, *conditions.meaning)
    note = ". ".join(filter(None, [note, conditions.note(precision, shown, opacity)]))
    theme.label_panels(axes, conditions.x, response.axis, entries, note, own=ax is None)
    return axes


def _check_curves(fit: Any, curves: Any) -> int:
    if (count := check_count("curves", curves, least=0)) > _MAX_CURVES:
        raise ValueError(f"`curves` can be {_MAX_CURVES} at most; found {count}.")
    if count and not is_fit(fit):
        raise ValueError(
            "`curves` are drawn from a posterior, and this fit has none. Leave `curves` out, or "
            "use bl.fit."
        )
    return count
