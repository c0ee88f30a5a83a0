"""Forest plots of coefficients and random effects, and plots of marginal means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayeslin._answers.queries import grouping_named, label_columns
from bayeslin._diagnostics.parameter_tables import summary
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import fitted_of
from bayeslin._scalars import check_prob
from bayeslin._terms.values import as_numbers
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._response import response_of
from bayeslin.plot._results import check_names, fixed_effects

_INNER = 0.5
_MAX_LEVELS = 400


def coefficients(
    fit: Any,
    ax: Axes | None = None,
    *,
    parameters: Sequence[str] | None = None,
    prob: float = 0.95,
) -> Axes:
    """Draw each coefficient's estimate, with its 50% and ``prob`` credible intervals.

    The intercept, which would dwarf the rest, and random effects and smooths are
    left out unless there are no others. ``parameters`` may name any rows of ``fit.summary()``.

    >>> fit = bl.fit("y ~ x + I(x**2)", bl.datasets.sine())
    >>> [name.get_text() for name in bl.plot.coefficients(fit).get_yticklabels()]
    ['x', 'I(x ** 2)']
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    design, hyper = fitted.dataset.design, list(fitted.hyper_names.values())
    if parameters is not None:
        names = check_names(parameters, [*fitted.names[fitted.shown], *hyper])
    else:
        others = list(design.names) if len(design.names) <= _MAX_LEVELS else hyper
        names = fixed_effects(fitted) or others or fitted.names[fitted.shown] or hyper
    at = np.flatnonzero(pd.Index(fitted.names).isin(names))
    ax = _intervals(fitted, at, names, prob, ax)
    theme.name_ticks(ax, "y", names)
    theme.label(ax, f"coefficient, for {response_of(fit).linear_predictor}")
    return ax


def group_effects(
    fit: Any,
    grouping: str,
    effect: str | None = None,
    ax: Axes | None = None,
    *,
    prob: float = 0.95,
) -> Axes:
    """Draw a caterpillar plot: each level's random effect, in order of size, with its intervals.

    ``effect`` is ``"1"`` for the intercept or the name of a slope; by default the first. The levels
    are all named or, if there is no room for that, none. Of more than 400, an even choice by rank
    is drawn.

    >>> birds = bl.datasets.penguins().dropna()
    >>> fit = bl.fit("body_mass_g ~ sex + (1 | species)", birds)
    >>> bl.plot.group_effects(fit, "species").get_yticklabels()[0].get_text()
    'Gentoo'
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    design = fitted.dataset.design
    own = grouping_named(design, grouping, "`grouping`")
    (effect,) = check_names(
        own.effects[0] if effect is None else str(effect), own.effects, "effect"
    )
    positions, count = (
        own.columns[k := own.effects.index(effect)] + design.intercept,
        len(own.levels),
    )
    order = np.argsort(-fitted.coefficients(fitted.posterior.mean)[positions])
    order = order[np.linspace(0, count - 1, min(count, _MAX_LEVELS)).round().astype(int)]
    height = None if count <= theme.MAX_TICKS else 5
    ax = _intervals(
        fitted, positions[order], [fitted.names[j] for j in positions[order]], prob, ax, height
    )
    theme.name_ticks(ax, "y", [own.levels[j] for j in order])
    side = own.name
    if count > min(
        theme.MAX_TICKS, 7.5 * ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    ):
        ax.set_yticks([])
        side = (
            f"{len(order)} of " * (len(order) < count) + f"{count:,} levels of {own.name}, by rank"
        )
    theme.label(ax, f"effect of {own.term([k])} on {response_of(fit).linear_predictor}", side)
    return ax


def _intervals(
    fitted: Fitted, at: np.ndarray, names: list[str], prob: float, ax: Any, height: Any = None
) -> Axes:
    """Draw these rows of the summary, whose coefficients are among those ``at``."""
    outer, inner = (summary(fitted, p, at).loc[names] for p in (prob, _INNER))
    # A mean need not exist, while the middle of an interval always does.
    centre = outer["mean"].where(np.isfinite(outer["mean"]), (inner["lower"] + inner["upper"]) / 2)
    ax = theme.axes(ax, height=height or np.clip(1.3 + 0.26 * len(names), 2, 11))
    room = theme.MAX_TICKS if height is None else 30
    at, size = np.arange(len(names)), float(np.clip(room / len(names), 0.2, 1))
    ax.axvline(0, color=theme.GREY, lw=0.8, zorder=1)
    entries = []
    for table, p, width, gid in ((inner, _INNER, 4, "inner"), (outer, prob, 1.3, "outer")):
        ax.hlines(at, table["lower"], table["upper"], theme.BLUE, lw=width * size, gid=gid)
        entries.append((Line2D([], [], color=theme.BLUE, lw=width), theme.percent(p)))
    (dots,) = ax.plot(centre, at, "o", color=theme.INK, mfc="white", ms=5.5 * size, gid="estimate")
    entries.insert(0, (dots, "MAP" if fitted.is_point else "prior " * fitted.is_prior + "mean"))
    theme.legend(ax, entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
    return ax


def means(
    fit: Any,
    variable: str,
    data: Any,
    by: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw ``fit.means(variable, data, by, **options)``, a colour for each level of ``by``.

    Each level of ``by`` is averaged over its own rows. To adjust them all to the same rows, put its
    levels in ``at`` instead. Intervals that overlap may still differ clearly: ``fit.differences``
    says.

    >>> birds = bl.datasets.penguins().dropna()
    >>> fit = bl.fit("body_mass_g ~ species * sex", birds)
    >>> bl.plot.means(fit, "species", birds, by="sex").get_ylabel()
    'mean body_mass_g'
    """
    design, table = fitted_of(fit).dataset.design, fit.means(variable, data, by, **options)
    others = [name for name in table.index.names if name != variable]
    parts = list(table.groupby(others, sort=False)) if others else [((), table)]
    if len(parts) > len(theme.COLORS):
        raise ValueError(
            f"The means come in {len(parts)} sets, and a plot has room for {len(theme.COLORS)}. "
            "Swap `variable` and `by`, or pass the rows of fewer levels."
        )
    values, kind = parts[0][1].index.get_level_values(variable), design.variables[variable]
    ax, entries = theme.axes(ax), []
    for k, (labels, part) in enumerate(parts):
        shift, color = 0.4 * ((k + 0.5) / len(parts) - 0.5), theme.COLORS[k]
        if kind.levels:
            at = np.arange(len(values)) + shift
        else:
            at = as_numbers(variable, pd.Series(values), kind.kind)
            at = kind.column(at + 0.3 * shift * np.ptp(at) / len(at))
        ax.vlines(at, part["lower"], part["upper"], color, lw=2, gid="interval")
        style: Any = {"marker": theme.MARKERS[k], "ms": 8, "mec": "white", "lw": 0.8 * bool(others)}
        (line,) = ax.plot(at, part["mean"], color=color, gid="estimate", **style)
        entries.append((line, grid.describe(dict(zip(others, labels, strict=True)))))
    if kind.levels:
        theme.name_ticks(ax, "x", [grid.show(value) for value in values])
    elif kind.kind == "date":
        theme.date_ticks(ax, None)
    if others:
        theme.legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
    split = [by] if isinstance(by, str) else list(by or ())
    fixed = design.for_population(label_columns(design)).variables if options.get("equal") else {}
    own = [name for name in split if not (name in fixed and fixed[name].levels)]
    kind_of_interval = "prior" if fitted_of(fit).is_prior else "credible"
    note = (
        f"{theme.percent(options.get('prob', 0.95))} {kind_of_interval} intervals, averaged over "
    )
    if own:
        note += f"each {' and '.join(map(theme.short, own))}'s own rows"
    else:
        note += "the other categories' levels alike" if options.get("equal") else "the rows"
    groups, labels = options.get("groups"), label_columns(design).values()
    named = groups is None and any(set(split).issuperset(columns) for columns in labels)
    if design.groupings and not named and (groups is None or np.array_equal(groups, "population")):
        note += ", for the population"
    theme.label(ax, variable, response_of(fit).mean, note)
    return ax
