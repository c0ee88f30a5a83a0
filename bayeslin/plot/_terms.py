"""What one term adds to the mean."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin._fit import fitted_of
from bayeslin._scalars import check_prob
from bayeslin.plot import _grid as grid
from bayeslin.plot import _look as look
from bayeslin.plot._effects import group_effects
from bayeslin.plot._partial_effect import Share
from bayeslin.plot._picture import Picture
from bayeslin.plot._results import mean_response
from bayeslin.plot._rows import Shown, read_places, split_y
from bayeslin.plot._surface import draw_map


def term(
    fit: Any,
    name: str,
    data: Any = None,
    ax: Axes | None = None,
    *,
    y: Any = None,
    prob: float = 0.95,
    counts: Any = None,
) -> Axes:
    """Draw what a term adds to the mean response, with its band.

    ``name`` is a term as in the formula, or a predictor for all that it does alone. A term comes
    with those that it cannot be read without: ``s(x)`` includes its straight part, ``I(x**2)``
    includes ``x``, and ``x:g`` includes ``x`` and ``g``. A trend and a cycle are drawn apart. The
    effect is relative to its mean over the training rows. With ``data`` (or ``X`` and ``y``), dots
    show each row's effect plus its residual.

    ``s(x, by=g)`` gives a curve for each level, and ``s(x, by=g)[a]`` that of one. ``s(x, by=z)``
    gives the slope on z. A surface gives a map of its mean, blank far from the training rows. A
    group term gives an interval for each level, in order of size.

    >>> data = bl.datasets.sine(50)
    >>> bl.plot.term(bl.fit("y ~ s(x)", data), "s(x)", data).get_xlabel()
    'x'
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    design, (ax, y) = fitted.dataset.design, split_y(fitted.dataset, ax, y)
    share = Share.named(fitted, name)
    if (chosen := share.chosen).kind == "group":
        own = {g.term([k]): (g.name, e) for g in design.groupings for k, e in enumerate(g.effects)}
        return group_effects(fit, *own[chosen.name], ax, prob=prob)

    if len(share.predictors) > 2:
        one = f"Draw one level, as `{chosen.name}`, or use" if share.has_levels else "Use"
        raise ValueError(
            f"`{name}` reads {len(share.predictors)} predictors, and a picture has room for 2. "
            f"{one} plot.predictive, with `x`, `by` and `at`."
        )
    shown = None if data is None else read_places(fitted.dataset, data, y, counts)
    ax = look.axes(ax)
    if share.is_surface:
        draw_map(ax, share, shown)
    else:
        _draw_curves(ax, share, shown, prob)
    return ax


def _draw_curves(ax: Axes, share: Share, shown: Shown | None, prob: float) -> None:
    design, note, (x, *others) = share.design, share.description, share.predictors
    by = others[0] if others else None
    split, places = grid.split_by(design, by, shown), grid.places(design, x, shown)
    variable, period, own = design.variables[x], share.period, share.includes(shown)
    if folded := period is not None and variable.high - variable.low > period:
        places = variable.low + (places - variable.low) % period
        note += "; one cycle"
    picture = Picture(ax, design, x, len(split.values), shown)
    ax.axhline(0, color=look.FAINT, lw=1, zorder=0)
    for k, value in enumerate(split.values):
        held = share.held | ({} if by is None else {by: value})
        among = variable.low + np.r_[0, period] if folded else places[own & (split.of_row == k)]
        steps = grid.steps(design, held, x, among)
        found = share.fitted.posterior.interval(
            share.rows(grid.along(design, held, x, steps)), prob
        )
        table = {"mean": found.mean, "mean_lower": found.lower, "mean_upper": found.upper}
        picture.model(k, steps, pd.DataFrame(table), None)
    if shown is not None and share.slope_on is None:
        partial = share.mean(shown.table) + shown.y - mean_response(share.fitted, shown.table)
        picture.rows(places[own], partial[own], split.of_row[own], np.ones(own.sum()))
        note += f"; dots add the residuals of {shown.description if own.all() else 'its rows'}"
    picture.finish(by, split.names, prob, "effect" if share.slope_on is None else "slope")
    look.label(ax, x, share.meaning, note)
