"""The data with the fitted curve and its two bands."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin._scalars import check_count, check_prob
from bayeslin._summary import Dataset
from bayeslin._terms import Design
from bayeslin._terms.rows import quantiles
from bayeslin._terms.values import label_of
from bayeslin._warnings import silenced
from bayeslin.plot import _grid as grid
from bayeslin.plot import _look as look
from bayeslin.plot._picture import MOST_BANDS, Picture
from bayeslin.plot._results import dataset_of, fitted_of, is_fit, mean_response
from bayeslin.plot._rows import Shown, noise_options, read_places, split_y

_MOST_CURVES = 1000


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
    prob: float = 0.95,
    seed: int | None = 0,
    counts: Any = None,
) -> Axes:
    """Draw the data, the mean response, its band, and the wider band for a new observation.

    Predictors other than ``x`` and ``by`` are held at their mean or commonest level, and a group
    term stands for a new group. Rows at other levels than those held are faint.

    Args:
        fit: The result of ``fit``, ``local`` or ``neighbors``.
        data: The rows to show, or None. For a fit of arrays, ``X``, with ``y`` after it.
        x: The column along the axis; by default the first number or date. A category gives
            intervals in place of bands.
        by: A column to split by: a curve per level, or at a low, middle and high value.
        curves: How many mean curves to draw from the posterior, with ``seed``.
        at: Values at which to hold other predictors, by column.
        prob: The probability of both bands.
        counts: Of the rows, if they are not in the fit's column.

    >>> data = bl.datasets.sine()
    >>> ax = bl.plot.predictive(bl.fit("y ~ poly(x, 3)", data), data, curves=10)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x', 'y')
    """
    dataset = dataset_of(fit, smoothers=True)
    design, (x, y) = dataset.design, split_y(dataset, x, y)
    prob, curves, at = check_prob(prob), _check_curves(fit, curves), dict(at or {})
    x, held = _arrange(design, x, by, at)
    rows = None if data is None else read_places(dataset, data, y, counts)
    places, split = grid.places(design, x, rows), grid.split_by(design, by, rows)
    precision = _typical_precision(dataset, rows)

    drawn = []
    for k, value in enumerate(split.values):
        fixed = held if by is None else held | {by: value}
        steps = grid.steps(design, fixed, x, places[split.of_row == k])
        new = grid.along(design, fixed, x, steps)
        draws = fit.sample_predictive(new, curves, seed, noise=False) if curves else None
        if is_fit(fit) and len(split.values) > MOST_BANDS:
            drawn.append((steps, pd.DataFrame({"mean": mean_response(fitted_of(fit), new)}), draws))
        else:
            drawn.append((steps, _predict(fit, dataset, new, prob, precision), draws))

    ax = look.axes(ax)
    picture = Picture(ax, design, x, len(drawn), rows)
    for k, (steps, found, draws) in enumerate(drawn):
        picture.model(k, steps, found, draws)
    fade = _fade(design, held, rows)
    if rows is not None:
        picture.rows(places, rows.y, split.of_row, fade)
    picture.finish(by, split.names, prob)
    look.label(ax, x, design.response, _note(dataset, held, precision, rows, fade))
    return ax


def _check_curves(fit: Any, curves: Any) -> int:
    if (count := check_count("curves", curves, least=0)) > _MOST_CURVES:
        raise ValueError(f"`curves` can be {_MOST_CURVES} at most; found {count}.")
    if count and (not is_fit(fit) or fit._fitted.is_point):
        raise ValueError(
            "`curves` are drawn from a posterior, and this fit has none. Leave `curves` out, or "
            'use bl.fit with method="exact" or "nuts".'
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


def _predict(
    fit: Any, dataset: Dataset, new: pd.DataFrame, prob: float, precision: float
) -> pd.DataFrame:
    if is_fit(fit):
        return fit.predict(new, prob, **noise_options(dataset, precision))
    # The rows are ours, not the user's, and the band already shows where the data are thin.
    with silenced():
        return fit.predict(new, prob)


def _fade(design: Design, held: Mapping[str, Any], rows: Shown | None) -> np.ndarray:
    """Return 1 for the rows at the held levels, and less for the others."""
    if rows is None:
        return np.ones(0)
    alike = np.ones(len(rows.y), bool)
    for name, value in held.items():
        if label_of(value) in (levels := design.variables[name].levels):
            alike &= grid.places(design, name, rows) == levels.index(label_of(value))
    return np.where(alike, 1.0, 0.25)


def _note(
    dataset: Dataset, held: Mapping[str, Any], precision: float, rows: Shown | None, fade: Any
) -> str:
    parts = [f"for {grid.describe(held)}"] if held else []
    if (fade < 1).any():
        parts.append("rows at other levels are faint")
    if dataset.roles.sigma is not None:
        parts.append(f"a new observation has noise sd {precision**-0.5:.3g}")
    elif dataset.roles.weights is not None:
        parts.append(f"a new observation has weight {precision:.3g}")
    if rows is not None and rows.sampled:
        parts.append(f"showing {rows.description}")
    text = "; ".join(parts)
    return text[:1].upper() + text[1:]
