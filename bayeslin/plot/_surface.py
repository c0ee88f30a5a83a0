"""The contour plot of a smooth of two predictors."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.layout import SmoothTerm
from bayeslin._warnings import silenced
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._partial_effect import PartialEffect
from bayeslin.plot._rows import PlottedRows

_SIDE = 120  # grid points, at which the edge of the blank region looks smooth


def draw_contours(ax: Axes, effect: PartialEffect, shown: PlottedRows | None) -> None:
    """Draw the surface's mean, and dots where the rows lie."""
    effect.fitted.require_posterior("plot.term of a surface")  # the prior's mean is flat
    design, term, names = effect.design, effect.chosen, effect.predictors
    assert isinstance(design, FormulaDesign)
    assert isinstance(term, SmoothTerm)
    variables = [design.variables[name] for name in names]
    sides = [each.column(np.linspace(each.low, each.high, _SIDE)) for each in variables]
    at = np.indices((_SIDE, _SIDE)).reshape(2, -1)[::-1]
    table = pd.DataFrame(effect.held | {n: s[k] for n, s, k in zip(names, sides, at, strict=True)})
    near, surface = ~design.far(term.call, table), np.full(len(table), np.nan)
    with silenced():  # the grid is not the user's, and other terms' ranges do not matter
        surface[near] = effect.mean(table[near])
    surface = np.ma.masked_invalid(surface.reshape(_SIDE, _SIDE))
    levels, most = MaxNLocator(12).tick_values(surface.min(), surface.max()), np.abs(surface).max()
    colors = {"cmap": "RdYlBu_r", "vmin": -1.15 * most, "vmax": 1.15 * most}
    filled = ax.contourf(*sides, surface, levels, **colors)
    filled.set_gid("surface")
    lines = ax.contour(*sides, surface, levels, colors=theme.INK, linewidths=0.5, linestyles="-")
    lines.set_gid("contours")
    bar = ax.figure.colorbar(filled, ax=ax, pad=0.02)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=theme.GREY, labelcolor=theme.INK, labelsize=9)
    theme.label(bar.ax, y=effect.meaning)
    if shown is not None:
        own = effect.includes(shown)
        x, y = (design.variables[n].column(grid.positions(design, n, shown)[own]) for n in names)
        theme.dots(ax, x, y, among=20 * len(own), opacity=1.1, gid="rows")
    for side, name, variable in zip("xy", names, variables, strict=True):
        if variable.kind == "date":
            theme.date_ticks(ax, shown and getattr(shown.table[name].dtype, "tz", None), side)
    theme.label(ax, names[0], names[1], f"{effect.description}; blank far from the training rows")
