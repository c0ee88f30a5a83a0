"""A fit as one self-contained HTML page."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin import plot
from bayeslin._fit import fitted_of
from bayeslin.cli._inputs import dataset_of
from bayeslin.cli._messages import translate
from bayeslin.cli._output import rounded

_METHODS = {
    "exact": "Exact posterior",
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
    pictures = [
        _picture(
            "Data and predictions", partial(plot.predictive, fit, data, x, by, prob=prob), 4.5
        ),
        _picture("Coefficients", partial(plot.coefficients, fit, prob=prob)),
        _picture("Residuals", partial(plot.residuals, fit, data, prob=prob), 3.8),
    ]
    try:
        checks, unchecked = list(fit.check(data)[["ok", "finding"]].itertuples()), ""
    except ValueError as error:  # The rest of the page is still worth having.
        checks, unchecked = [], str(error)
    dataset, summary = dataset_of(fit), rounded(fit.summary(prob=prob))
    learnt = (term for term in dataset.design.terms if term not in dataset.design.effects)
    effects = [dataset.design.names[k] for term in learnt for k in term.columns]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("bayeslin.cli").joinpath("_report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        fit=fit,
        source=source,
        method=_METHODS[fit.method],
        percent=f"{100 * prob:g}%",
        student_t=fitted_of(fit).priors.likelihood is not None,
        roles=dataset.roles,
        estimates=summary.drop(effects),
        effects=summary.loc[effects],
        pictures=pictures,
        checks=checks,
        unchecked=unchecked,
        messages=messages,
        reword=translate,
    )


def _picture(title: str, draw: Callable[..., Axes], height: float | None = None) -> Panel:
    """Draw on new axes. With no ``height``, in inches, make room for each label on the y axis."""
    figure = Figure(layout="constrained")
    try:
        ax = draw(ax=figure.add_subplot())
    except ValueError as error:
        return Panel(title, why_not=str(error))
    figure.set_size_inches(8, height or min(1.2 + 0.28 * len(ax.get_yticks()), 30))
    # PNG, because its size does not grow with the rows and it cannot carry markup.
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    return Panel(title, base64.b64encode(image.getvalue()).decode())
