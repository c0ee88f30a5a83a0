"""An ordinal response's category probabilities, stacked along one predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayeslin._fit import fitted_of
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._conditions import Conditions
from bayeslin.plot._curves import CurvePlot
from bayeslin.plot._response import Rating, response_of
from bayeslin.plot._results import panel_levels
from bayeslin.plot._rows import split_y


def probabilities(
    fit: Any,
    data: Any = None,
    x: Any = None,
    by: Any = None,
    ax: Any = None,
    *,
    y: Any = None,
    at: Mapping[str, Any] | None = None,
    groups: Any = None,
    levels: Any = None,
    counts: Any = None,
) -> Any:
    """Draw an ordinal fit's predictive probability of each category, stacked from the lowest.

    The options are those of `predictive`, and ``data`` only sets the range and the held values.
    With ``by`` there is a panel for each of its ``levels``, and the result is an array of axes.

    >>> data = bl.datasets.sine(50)
    >>> fit = bl.fit("rating ~ x", data.assign(rating=data["y"].round()), likelihood="ordinal")
    >>> bl.plot.probabilities(fit).get_ylabel()
    'cumulative probability'
    """
    dataset, response = fitted_of(fit).dataset, response_of(fit)
    response.require(Rating, "probabilities", 'likelihood="ordinal"', "Use plot.predictive.")
    x, y = split_y(dataset, x, y)
    conditions = Conditions.of(fit, x, by, at, groups, 0.95, False)
    conditions, rows = conditions.read(data, y, counts)
    design, x = dataset.design, conditions.x
    split, positions = grid.split_by(design, by, rows), grid.positions(design, x, rows)
    names, note = panel_levels(by, split.names, levels)
    colors = colormaps["viridis"](np.linspace(0.15, 0.95, len(response.categories)))

    axes = np.array([theme.axes(ax)]) if by is None else theme.shared_panels(ax, len(names))
    for each, name in zip(axes, names, strict=True):
        held = {} if by is None else {by: split.values[split.names.index(name)]}
        steps, new = conditions.along(held, positions)
        table = fit.probabilities(new, groups=conditions.kept).to_numpy().T
        _stack(CurvePlot(each, design, x, 1, rows), steps, table, colors, few=by is not None)
        if by is not None:
            theme.panel_title(each, by, name)
    entries = [
        (Patch(color=color), f"{theme.short(response.name, 18)} = {name}")
        for color, name in zip(colors, response.categories.values(), strict=True)
    ]
    note = ". ".join(filter(None, [note, conditions.note(1, None, np.ones(0))]))
    if by is not None:
        theme.label_panels(axes, x, "cumulative probability", entries, note, own=ax is None)
        return axes
    theme.legend(axes[0], entries[::-1], loc="upper left", bbox_to_anchor=(1, 1))
    theme.label(axes[0], x, "cumulative probability", note)
    return axes[0]


def _stack(plot: CurvePlot, steps: np.ndarray, table: np.ndarray, colors: Any, few: bool) -> None:
    """Draw (categories, steps) probabilities as bars at levels, or as areas along a number."""
    ax: Axes = plot.ax
    at, tops = plot.position(0, steps), table.cumsum(axis=0)
    for own, top, color in zip(table, tops, colors, strict=True):
        style = {"facecolor": color, "edgecolor": "white", "linewidth": 0.6, "gid": "category"}
        if plot.levels:
            ax.bar(at, own, 0.7, top - own, **style)
        else:
            ax.fill_between(at, top - own, top, **style)
    ax.margins(x=0)
    ax.set_ylim(0, 1)
    plot.ticks(few)
