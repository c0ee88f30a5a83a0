"""The sizes of effects: intervals of coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayeslin._scalars import check_prob
from bayeslin.plot import _look as look
from bayeslin.plot._results import check_names, fitted_of, plain_coefficients

_INNER = 0.5


def coefficients(
    fit: Any,
    ax: Axes | None = None,
    *,
    parameters: Sequence[str] | None = None,
    prob: float = 0.95,
) -> Axes:
    """Draw each coefficient's estimate, with its 50% and ``prob`` intervals.

    The intercept, which would dwarf the rest, and the coefficients of smooths and groups are
    left out unless there are no others. ``parameters`` may name any rows of ``fit.summary()``.

    >>> fit = bl.fit("y ~ x + I(x**2)", bl.datasets.sine())
    >>> [name.get_text() for name in bl.plot.coefficients(fit).get_yticklabels()]
    ['x', 'I(x ** 2)']
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    if parameters is not None:
        names = check_names(parameters, [*fitted.names, *fitted.hyper_names.values()])
    else:
        names = plain_coefficients(fitted) or list(fitted.dataset.design.names) or fitted.names
    ax = _intervals(fit, names, names, prob, ax)
    look.label(ax, f"coefficient, for {fitted.dataset.design.response}")
    return ax


def _intervals(fit: Any, rows: list[str], names: list[str], prob: float, ax: Axes | None) -> Axes:
    outer, inner = (fit.summary(p).loc[rows] for p in (prob, _INNER))
    # A mean need not exist, while the middle of an interval always does.
    centre = outer["mean"].where(np.isfinite(outer["mean"]), (inner["lower"] + inner["upper"]) / 2)
    ax = look.axes(ax, height=np.clip(1.3 + 0.26 * len(rows), 2, 11))
    at, size = np.arange(len(rows)), float(np.clip(look.MOST_TICKS / len(rows), 0.2, 1))
    ax.axvline(0, color=look.GREY, lw=0.8, zorder=1)
    key = []
    for table, p, width, gid in ((inner, _INNER, 4, "inner"), (outer, prob, 1.3, "outer")):
        ax.hlines(at, table["lower"], table["upper"], look.BLUE, lw=width * size, gid=gid)
        key.append((Line2D([], [], color=look.BLUE, lw=width), look.percent(p)))
    (dots,) = ax.plot(centre, at, "o", color=look.INK, mfc="white", ms=5.5 * size, gid="estimate")
    look.name_ticks(ax, "y", names)
    key.insert(0, (dots, "MAP" if fit._fitted.is_point else "mean"))
    look.legend(ax, key, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
    return ax
