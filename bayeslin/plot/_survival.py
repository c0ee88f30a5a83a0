"""Survival curves, standardised over the rows, against the Kaplan-Meier estimate."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslin._answers.queries import new_rows, query_of
from bayeslin._answers.response_draws import ResponseDraws
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import fitted_of
from bayeslin._likelihoods.links import Logit
from bayeslin._scalars import check_prob
from bayeslin.plot import _theme as theme
from bayeslin.plot._replicates import kaplan_meier
from bayeslin.plot._response import response_of
from bayeslin.plot._rows import PlottedRows, read_by, split_y

_TIMES = 50
# Rows and draws in a curve: about half a second, for errors that are finer than its line.
_MAX_ROWS, _MAX_DRAWS = 500, 1000


def survival(
    fit: Any,
    data: Any,
    by: str | None = None,
    ax: Axes | None = None,
    *,
    y: Any = None,
    levels: Any = None,
    prob: float = 0.95,
    counts: Any = None,
) -> Axes:
    """Draw the survival curve, with its credible band, over the Kaplan-Meier steps.

    ``by`` names a column of ``data``, in the formula or not, with a curve for each of its
    ``levels``. Each curve is the mean of its own rows' curves, which is what Kaplan-Meier
    estimates, so the levels are not adjusted to each other. For stated rows, use ``fit.survival``.

    >>> data = bl.datasets.sine(50).eval("time = exp(y)").eval("event = x < 0.8")
    >>> fit = bl.fit("Surv(time, event) ~ x", data, likelihood="weibull")
    >>> bl.plot.survival(fit, data).get_xlabel()
    'time'
    """
    fitted, response, prob = fitted_of(fit), response_of(fit), check_prob(prob)
    if response.additive or response.discrete:
        raise ValueError(
            '`plot.survival` is for times, as with likelihood="weibull", and this fit is '
            f"{fitted.problem.noise.title}. Use plot.predictive."
        )
    by, y = split_y(fitted.dataset, by, y)
    rows, strata, note = read_by(fit, data, y, by, levels, counts=counts)
    if len(strata) > len(theme.COLORS):
        raise ValueError(
            f"`{by}` has more than {len(theme.COLORS)} values, and each needs a colour. Choose "
            "some with `levels`, or add a column that bins it, as by pandas.qcut."
        )
    censored = rows.auxiliary.get("censored", np.zeros(len(rows.y)))
    if not rows.observed or (censored < 0).any():
        found = "left-censored rows" if rows.observed else "no response"
        raise ValueError(
            f"`plot.survival` needs observed or right-censored times, and the data have {found}. "
            "Use plot.predictive_check."
        )

    ax, entries = theme.axes(ax), list[tuple[Any, str]]()
    start = min(max(fitted.problem.noise.support[0], rows.y.min() - np.ptp(rows.y) / 10), 0)
    times = start + (rows.y.max() - start) * np.linspace(0, 1, _TIMES) ** 1.5  # steep at first
    for (name, at), color in zip(strata.items(), theme.COLORS, strict=False):
        mean, _, lower, upper = _standardised(
            fitted, rows.take(at).repeated(_MAX_ROWS), times, prob
        )
        ax.fill_between(times, lower, upper, color=color, alpha=0.2, lw=0, gid="mean")
        (line,) = ax.plot(times, mean, color=color, lw=2, gid="curve")
        entries.append((line, "model" if by is None else f"{theme.short(by, 18)} = {name}"))
        _draw_steps(ax, rows.y[at], censored[at], start, theme.INK if by is None else color)
    band = Patch(color=theme.BLUE if by is None else theme.INK, alpha=0.2, linewidth=0)
    entries.append((band, f"{theme.percent(prob)} for the curve"))
    steps = Line2D([], [], color=theme.INK, lw=1, marker="|", ms=5)
    theme.legend(ax, [*entries, (steps, "Kaplan-Meier, with censored times")])
    ax.set(ylim=(0, 1.03), xlim=(start, None))
    whose = "the rows" if by is None else f"each {theme.short(by)}'s own rows"
    notes = [f"Averaged over {whose}", "under the prior" * fitted.is_prior, note]
    notes.append(f"using {rows.description}" * rows.sampled)
    theme.label(ax, response.name, "survival probability", "; ".join(filter(None, notes)))
    return ax


def _draw_steps(ax: Axes, time: np.ndarray, censored: np.ndarray, start: float, color: str) -> None:
    found = kaplan_meier(time, censored)
    steps = np.append(start, found.quantiles), np.append(1, found.probabilities)
    ax.plot(*steps, drawstyle="steps-post", color=color, lw=1, gid="observed")
    marks = np.unique(time[censored > 0])
    ax.plot(marks, found.evaluate(marks), "|", color=color, ms=5, mew=0.8, gid="censored")


@np.errstate(all="ignore")
def _standardised(fitted: Fitted, rows: PlottedRows, times: np.ndarray, prob: float) -> np.ndarray:
    """Return ``mean, sd, lower, upper`` of the rows' mean survival at each time, (4, times)."""
    draws = ResponseDraws(fitted)
    # MAP's "draws" are finite differences, and all are needed.
    some = slice(None, None, 1 if draws.is_point else -(-draws.size // _MAX_DRAWS))
    hyper = draws.hyper[some]

    def beyond(time: float, eta: np.ndarray, at: Any) -> np.ndarray:
        return np.exp(draws.likelihood.log_survival(np.full(eta.shape[-1], time), eta, at))

    total = np.zeros((len(hyper), len(times)))
    for query in (query_of(fitted, block) for block in new_rows(fitted, rows.table, noise=False)):
        eta = draws.linear_predictor(query.rows, query.level)[some]
        for k, time in enumerate(times):
            each = draws.averaged(partial(beyond, time), eta, query.new_effects, hyper)
            total[:, k] += each.sum(axis=1)
    return draws.summarise(total / len(rows.y), prob, Logit())
