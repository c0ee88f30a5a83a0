"""Fill the page's template."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from bayeslin import plot
from bayeslin._report.numbers import rounded

_METHODS = {
    "exact": "Exact posterior",
    "map": "Posterior mode (MAP)",
    "nuts": "Posterior draws by NUTS",
}
_MOST_PLOTTED = 60  # coefficients


@dataclass(frozen=True)
class Picture:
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
    reword: Callable[[str], str] = str,
) -> str:
    """Return the HTML of a fit to ``data``, which came from ``source``.

    ``messages`` are shown as warnings. ``reword`` adapts the library's advice to the reader.
    """
    pictures = list(_pictures(fit, data, x, by))
    try:
        checks, unchecked = list(fit.check(data)[["ok", "finding"]].itertuples()), ""
    except ValueError as error:  # The rest of the page is still worth having.
        checks, unchecked = [], str(error)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("bayeslin._report").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        fit=fit,
        source=source,
        method=_METHODS[fit.method],
        percent=f"{100 * prob:g}%",
        summary=rounded(fit.summary(prob=prob)),
        pictures=pictures,
        checks=checks,
        unchecked=unchecked,
        messages=messages,
        reword=reword,
    )


def _pictures(fit: Any, data: pd.DataFrame, x: str | None, by: str | None) -> Iterator[Picture]:
    yield _picture("Data and predictions", 4.5, lambda ax: plot.predictive(fit, data, x, by, ax=ax))
    if (count := len(fit.coef)) <= _MOST_PLOTTED:
        yield _picture("Coefficients", 1.2 + 0.3 * count, lambda ax: plot.coefficients(fit, ax=ax))
    yield _picture("Residuals", 3.5, lambda ax: plot.residuals(fit, data, ax=ax))


def _picture(title: str, height: float, draw: Callable[[Any], object]) -> Picture:
    figure = Figure(figsize=(8, height), layout="constrained")
    try:
        draw(figure.add_subplot())
    except ValueError as error:
        return Picture(title, why_not=str(error))
    # PNG, because its size does not grow with the rows and it cannot carry markup.
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    return Picture(title, base64.b64encode(image.getvalue()).decode())
