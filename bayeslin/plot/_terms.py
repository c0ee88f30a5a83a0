"""What one term adds to the mean."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslin._engines.fitted import Fitted
from bayeslin._scalars import check_prob
from bayeslin._terms import Design, Term
from bayeslin.plot import _grid as grid
from bayeslin.plot import _look as look
from bayeslin.plot._effects import _intervals
from bayeslin.plot._picture import Picture
from bayeslin.plot._results import fitted_of, mean_response
from bayeslin.plot._rows import read_places, split_y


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

    ``name`` is a term as in the formula, or a predictor. Terms that read no other predictors are
    added in, so ``s(x)`` includes its straight part, ``x`` includes ``I(x**2)``, and ``x:g``
    includes ``x`` and ``g``. The effect is relative to its mean over the training rows. With
    ``data`` (or ``X`` and ``y``), dots show each row's effect plus its residual.

    A group term gives an interval for each level, in order of size.

    >>> data = bl.datasets.sine(50)
    >>> bl.plot.term(bl.fit("y ~ s(x)", data), "s(x)", data).get_xlabel()
    'x'
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    design, (ax, y) = fitted.dataset.design, split_y(fitted.dataset, ax, y)
    chosen, reads = _find(design, name), grid.variables_of(design)
    if chosen.kind == "group":
        rows = list(fit.coef[[design.names[k] for k in chosen.columns]].sort_values().index[::-1])
        ax = _intervals(fit, rows, [row[len(chosen.name) + 1 : -1] for row in rows], prob, ax)
        look.label(ax, f"effect of {chosen.name} on {design.response}")
        return ax

    own = sorted(reads[chosen.name], key=lambda column: bool(design.variables[column].levels))
    if len(own) > 2:
        raise ValueError(
            f"`{chosen.name}` reads {len(own)} predictors, and a picture has room for 2. Use "
            "plot.predictive, with `x`, `by` and `at`."
        )
    terms = [t for t in design.terms if t.kind != "group" and set(reads[t.name]) <= set(own)]
    x, by = [*own, None, None][:2]
    shown = None if data is None else read_places(fitted.dataset, data, y, counts)
    split, places = grid.split_by(design, by, shown), grid.places(design, x, shown)

    ax = look.axes(ax)
    picture = Picture(ax, design, x, len(split.values), shown)
    ax.axhline(0, color=look.FAINT, lw=1, zorder=0)
    for k, value in enumerate(split.values):
        held = grid.typical_values(design) | ({} if by is None else {by: value})
        steps = grid.steps(design, held, x, places[split.of_row == k])
        moves = _effect_rows(fitted, terms, grid.along(design, held, x, steps))
        found = fitted.posterior.interval(moves, prob)
        table = {"mean": found.mean, "mean_lower": found.lower, "mean_upper": found.upper}
        picture.model(k, steps, pd.DataFrame(table), None)
    note = f"{' + '.join(look.short(t.name) for t in terms)}, less its mean"
    if shown is not None:
        effect = _effect_rows(fitted, terms, shown.table) @ fitted.posterior.mean
        partial = effect + shown.y - mean_response(fitted, shown.table)
        picture.rows(places, partial, split.of_row, np.ones(len(partial)))
        note += f"; dots add the residuals of {shown.description}"
    picture.finish(by, split.names, prob, "effect")
    look.label(ax, x, f"effect on {design.response}", note)
    return ax


def _find(design: Design, name: Any) -> Term:
    def plain(text: Any) -> str:
        return re.sub(r"^\((.*\|.*)\)$", r"\1", re.sub(r"[\s`]", "", str(text)))

    reads = grid.variables_of(design)
    found = [each for each in design.terms if each.name == name]
    found += [each for each in design.terms if plain(each.name) == plain(name)]
    found += [each for each in design.terms if reads[each.name] == (name,)]
    if not found:
        raise ValueError(f"`name` must be one of the terms {list(reads)[:30]}; found {name!r:.60}.")
    return found[0]


def _effect_rows(fitted: Fitted, terms: list[Term], table: pd.DataFrame) -> Any:
    """Return rows (n, p) that take the parameters to the terms' effect, less its mean."""
    design, columns = fitted.dataset.design, np.array([k for t in terms for k in t.columns], int)
    rows = np.zeros((len(table), fitted.problem.size))
    centred = design.encode(table).x[:, columns] - fitted.dataset.factor.means[columns]
    rows[:, columns + design.intercept] = centred
    return fitted.problem.padded(rows)
