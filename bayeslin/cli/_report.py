"""A fit as one self-contained HTML page."""

import base64
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin import plot
from bayeslin._answers.reference_grid import labels_of
from bayeslin._diagnostics.parameter_tables import exponentiated, leading, summary
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import fitted_of
from bayeslin._fit.display import describe_likelihood
from bayeslin.cli._messages import translate
from bayeslin.cli._output import rounded
from bayeslin.cli._pictures import of_frequencies, of_predictions
from bayeslin.plot._response import response_of

_MOST_FOLDED, _MOST_SECTIONS, _MOST_LEVELS = 500, 4, 10  # keep the page readable
_METHODS = {
    "exact": "Exact posterior",
    "collapsed": "Full posterior, by the collapsed method",
    "map": "Posterior mode (MAP)",
    "nuts": "Posterior draws by NUTS",
}


@dataclass(frozen=True)
class Panel:
    title: str
    png: str = ""  # base64
    why_not: str = ""


def render(
    fit: Any,
    data: pd.DataFrame,
    *,
    source: str,
    prob: float = 0.95,
    x: str | None = None,
    by: str | None = None,
    messages: Sequence[str] = (),
) -> str:
    """Return the HTML of a fit to ``data``, which came from ``source``.

    ``messages`` are shown as warnings.
    """
    drawn = of_predictions(fit, data, x, by, prob)
    pictures = [
        *(_picture(title, draw, 4.5) for title, draw in drawn.items()),
        _picture("Coefficients", partial(plot.coefficients, fit, prob=prob)),
        *(_picture(title, draw, 4.2) for title, draw in of_frequencies(fit, data, prob).items()),
        _picture("Residuals", partial(plot.residuals, fit, data, prob=prob), 3.8),
        _picture(
            "Q–Q plot of leave-one-out residuals", partial(plot.qq, fit, data, prob=prob), 4.2
        ),
    ]
    fitted = fitted_of(fit)
    design = fitted.dataset.design
    for name, effect in [(g.name, e) for g in design.groupings for e in g.effects][:_MOST_SECTIONS]:
        draw = partial(plot.group_effects, fit, name, effect, prob=prob)
        pictures.append(_picture(f"Effects of {effect}|{name}", draw))
    try:
        checks, unchecked = list(fit.check(data)[["ok", "finding"]].itertuples()), ""
    except ValueError as error:  # The rest of the page is still worth having.
        checks, unchecked = [], str(error)
    estimates, hidden = leading(fitted, prob)
    others = np.flatnonzero(~pd.Index(fitted.names).isin(estimates.index))[:_MOST_FOLDED]
    folded = summary(fitted, prob, others).drop(estimates.index, errors="ignore")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("bayeslin.cli").joinpath("_report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        fit=fit,
        source=source,
        method=_METHODS[fit.method],
        percent=f"{100 * prob:g}%",
        noise=fitted.problem.noise.title + (f", {design.noise.text}" if design.noise else ""),
        likelihood=design.outcome and describe_likelihood(fitted),
        link=fitted.problem.noise.link,
        ratios=rounded(_ratios(fitted, estimates)),
        mean=response_of(fit).mean,
        roles=fitted.dataset.roles,
        estimates=rounded(estimates),
        effects=rounded(folded[estimates.columns]),
        hidden=hidden,
        edf=rounded(fit.edf.to_frame("edf")),
        explained=rounded(_r2_and_icc(fit, data, prob)),
        categories=_categories(fit, data, prob),
        grouped=bool(design.groupings),
        pictures=pictures,
        checks=checks,
        unchecked=unchecked,
        messages=messages,
        reword=translate,
    )


def _ratios(fitted: Fitted, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return exp of the fixed effects, but for the intercept, where that is a ratio."""
    if fitted.problem.noise.link.ratio is None:
        return pd.DataFrame()
    others = ["Intercept", *fitted.hyper_names.values()]
    return exponentiated(fitted, estimates).iloc[:, :4].drop(others, errors="ignore")


def _r2_and_icc(fit: Any, data: pd.DataFrame, prob: float) -> pd.DataFrame:
    parts, grouped = [pd.DataFrame()], fitted_of(fit).dataset.design.groupings
    with suppress(ValueError):  # not every model has them
        r2 = fit.r2(data, prob=prob)
        parts = [r2.rename("R², {}".format) if grouped else r2[:1].set_axis(["R²"])]
        parts.append(fit.icc(prob).rename("ICC of {}".format))
    return pd.concat(parts)


def _categories(fit: Any, data: pd.DataFrame, prob: float) -> dict[str, list[pd.DataFrame]]:
    """Return the means and their differences, for the first few categories with few levels."""
    design = fitted_of(fit).dataset.design
    rows = data.dropna(subset=list(design.columns))
    design = design.for_population([each.name for each in design.groupings]).without_noise()
    names = [n for n in design.variables if 1 < len(labels_of(design, n) or ()) <= _MOST_LEVELS]
    return {
        name: [rounded(ask(name, rows, prob=prob)) for ask in (fit.means, fit.differences)]
        for name in names[:_MOST_SECTIONS]
    }


def _picture(title: str, draw: Callable[..., Axes], height: float | None = None) -> Panel:
    """Draw on new axes. With no ``height``, in inches, make room for each label on the y axis."""
    figure = Figure(figsize=(8, height or 12), layout="constrained")
    try:
        ax = draw(ax=figure.add_subplot())
    except ValueError as error:
        return Panel(title, why_not=str(error))
    figure.set_size_inches(8, height or min(1.2 + 0.28 * (len(ax.get_yticks()) or 12), 30))
    # PNG, because its size does not grow with the rows and it cannot carry markup.
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    return Panel(title, base64.b64encode(image.getvalue()).decode())
