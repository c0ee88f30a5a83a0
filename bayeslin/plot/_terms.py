"""Partial effect plots: what one term adds to the linear predictor."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin._fit import fitted_of
from bayeslin._scalars import check_prob
from bayeslin.plot import _grid as grid
from bayeslin.plot import _theme as theme
from bayeslin.plot._curves import Curve, CurvePlot
from bayeslin.plot._effects import group_effects
from bayeslin.plot._partial_effect import PartialEffect
from bayeslin.plot._response import Dots
from bayeslin.plot._results import mean_response
from bayeslin.plot._rows import PlottedRows, read_points, split_y, with_placeholder
from bayeslin.plot._surface import draw_contours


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
    """Draw a term's partial effect on the linear predictor, with its credible band.

    ``name`` is a term as in the formula, or a predictor for its whole main effect. A term comes
    with its lower-order terms: ``s(x)`` includes its linear part, ``I(x**2)`` includes ``x``, and
    ``x:g`` includes ``x`` and ``g``. A trend and a cycle are drawn apart. The effect is relative to
    its mean over the training rows. With ``data`` (or ``X`` and ``y``), dots show the partial
    residuals, if the noise is additive and the fit is not of the prior.

    ``s(x, by=g)`` gives a curve for each level, and ``s(x, by=g)[a]`` that of one. ``s(x, by=z)``
    gives the varying coefficient of z. A surface gives a contour plot of its mean, blank far from
    the training rows. A random effect gives an interval for each level, in order of size.

    >>> data = bl.datasets.sine(50)
    >>> bl.plot.term(bl.fit("y ~ s(x)", data), "s(x)", data).get_xlabel()
    'x'
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    design, (ax, y) = fitted.dataset.design, split_y(fitted.dataset, ax, y)
    effect = PartialEffect.named(fitted, name)
    if (chosen := effect.chosen).kind == "group":
        own = {g.term([k]): (g.name, e) for g in design.groupings for k, e in enumerate(g.effects)}
        return group_effects(fit, *own[chosen.name], ax, prob=prob)

    if len(effect.predictors) > 2:
        one = f"Draw one level, as `{chosen.name}`, or use" if effect.has_levels else "Use"
        raise ValueError(
            f"`{name}` reads {len(effect.predictors)} predictors, and a plot has room for 2. "
            f"{one} plot.predictive, with `x`, `by` and `at`."
        )
    shown = None
    if data is not None:
        shown = read_points(fitted.dataset, *with_placeholder(fit, data, y)[:2], counts)
    ax = theme.axes(ax)
    if effect.is_surface:
        draw_contours(ax, effect, shown)
    else:
        _draw_curves(ax, effect, shown, prob)
    return ax


def _draw_curves(ax: Axes, effect: PartialEffect, shown: PlottedRows | None, prob: float) -> None:
    design, note, (x, *others) = effect.design, effect.description, effect.predictors
    by = others[0] if others else None
    split, positions = grid.split_by(design, by, shown), grid.positions(design, x, shown)
    variable, period, own = design.variables[x], effect.period, effect.includes(shown)
    if folded := period is not None and variable.high - variable.low > period:
        positions = variable.low + (positions - variable.low) % period
        note += "; one cycle"
    plot = CurvePlot(ax, design, x, len(split.values), shown)
    ax.axhline(0, color=theme.FAINT, lw=1, zorder=0)
    for k, value in enumerate(split.values):
        held = effect.held | ({} if by is None else {by: value})
        among = variable.low + np.r_[0, period] if folded else positions[own & (split.of_row == k)]
        steps = grid.steps(design, held, x, among)
        found = effect.fitted.posterior.interval(
            effect.rows(grid.along(design, held, x, steps)), prob
        )
        table = {"mean": found.mean, "mean_lower": found.lower, "mean_upper": found.upper}
        plot.model(k, Curve(steps, pd.DataFrame(table)))
    if effect.fitted.is_prior:  # which has no residuals
        note += "; under the prior"
    elif shown is not None and effect.slope_on is None and effect.fitted.problem.noise.additive:
        partial = effect.mean(shown.table) + shown.y - mean_response(effect.fitted, shown.table)
        plot.rows(Dots(positions[own], partial[own], split.of_row[own], np.ones(own.sum())))
        note += f"; dots are partial residuals of {shown.description if own.all() else 'its rows'}"
    plot.finish(by, split.names, prob, "effect" if effect.slope_on is None else "slope")
    theme.label(ax, x, effect.meaning, note)
