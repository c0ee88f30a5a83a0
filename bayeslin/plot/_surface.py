"""A surface as a map."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.layout import SmoothTerm
from bayeslin._warnings import silenced
from bayeslin.plot import _grid as grid
from bayeslin.plot import _look as look
from bayeslin.plot._partial_effect import Share
from bayeslin.plot._rows import Shown

_SIDE = 120


def draw_map(ax: Axes, share: Share, shown: Shown | None) -> None:
    """Draw the surface's mean, and dots where the rows lie."""
    design, term, names = share.design, share.chosen, share.predictors
    assert isinstance(design, FormulaDesign)
    assert isinstance(term, SmoothTerm)
    variables = [design.variables[name] for name in names]
    sides = [each.column(np.linspace(each.low, each.high, _SIDE)) for each in variables]
    at = np.indices((_SIDE, _SIDE)).reshape(2, -1)[::-1]
    table = pd.DataFrame(share.held | {n: s[k] for n, s, k in zip(names, sides, at, strict=True)})
    near, height = ~design.far(term.call, table), np.full(len(table), np.nan)
    with silenced():  # the rows are ours, and other terms' ranges do not matter to this one
        height[near] = share.mean(table[near])
    height = np.ma.masked_invalid(height.reshape(_SIDE, _SIDE))
    levels, most = MaxNLocator(12).tick_values(height.min(), height.max()), np.abs(height).max()
    colors = {"cmap": "RdYlBu_r", "vmin": -1.15 * most, "vmax": 1.15 * most}
    filled = ax.contourf(*sides, height, levels, **colors)
    filled.set_gid("surface")
    lines = ax.contour(*sides, height, levels, colors=look.INK, linewidths=0.5, linestyles="-")
    lines.set_gid("contours")
    bar = ax.figure.colorbar(filled, ax=ax, pad=0.02)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=look.GREY, labelcolor=look.INK, labelsize=9)
    look.label(bar.ax, y=share.meaning)
    if shown is not None:
        own = share.includes(shown)
        x, y = (design.variables[n].column(grid.places(design, n, shown)[own]) for n in names)
        look.dots(ax, x, y, among=20 * len(own), fade=1.1, gid="rows")
    for side, name, variable in zip("xy", names, variables, strict=True):
        if variable.kind == "date":
            look.date_ticks(ax, shown and getattr(shown.table[name].dtype, "tz", None), side)
    look.label(ax, names[0], names[1], f"{share.description}; blank far from the training rows")
