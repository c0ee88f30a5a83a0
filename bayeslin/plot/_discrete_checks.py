"""Checks of a discrete response: the calibration plot and the hanging rootogram."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv

from bayeslin._fit import fitted_of
from bayeslin._scalars import check_count, check_prob
from bayeslin.plot import _theme as theme
from bayeslin.plot._quantile_residuals import quantile_residuals
from bayeslin.plot._replicates import replicate
from bayeslin.plot._response import Count, Proportion, bin_count, binned, response_of
from bayeslin.plot._rows import read_by, split_y

_REPLICATES = 1000  # the ends of a 95% band then rest on 25 of them each
_MAX_BARS = 40


def calibration(
    fit: Any,
    data: Any,
    ax: Axes | None = None,
    *,
    y: Any = None,
    bins: int | None = None,
    prob: float = 0.95,
    counts: Any = None,
) -> Axes:
    """Draw a binomial fit's calibration plot: observed proportions against predicted ones.

    The rows are put in ``bins`` of like size by their prediction, 10 at most by default. A bar is
    a proportion's Jeffreys interval, and should mostly reach the diagonal. Training rows are each
    predicted from the others, unless the fit is MAP or of your own draws.

    >>> data = bl.datasets.sine(200)
    >>> fit = bl.fit("I(y > 0) ~ x", data, likelihood="binomial")
    >>> bl.plot.calibration(fit, data).get_ylabel()
    'observed proportion'
    """
    fitted, response = fitted_of(fit).require_posterior("plot.calibration"), response_of(fit)
    response.require(Proportion, "calibration", 'likelihood="binomial"', "Use plot.qq.")
    prob, bins = check_prob(prob), None if bins is None else check_count("bins", bins)
    ax, y = split_y(fitted.dataset, ax, y)
    found = quantile_residuals(fit, data, y, counts)
    table = pd.DataFrame(
        {"x": found.mean, "y": found.counts * found.y, "trials": found.counts * found.trials}
    )
    # Within a covariate pattern, the successes have the lower leave-one-out predictions. A large
    # pattern is kept in one bin, or else a bin's edge would sort its rows by their response.
    patterns = table.groupby(found.pattern)
    large = (
        patterns["trials"].transform("sum") * 2 * bin_count(table, bins) >= table["trials"].sum()
    )
    table["x"] = table["x"].mask(large, patterns["x"].transform("mean"))
    expected, observed, trials = binned(table, bins).to_numpy().T
    lower, upper = (
        betaincinv(trials * observed + 0.5, trials * (1 - observed) + 0.5, tail)
        for tail in ((1 - prob) / 2, (1 + prob) / 2)
    )
    lower, upper = np.minimum(lower, observed), np.maximum(upper, observed)  # as at 0 and 1

    ax, ends = theme.axes(ax), [min(lower.min(), expected[0]), max(upper.max(), expected[-1])]
    (diagonal,) = ax.plot(ends, ends, color=theme.GREY, lw=1, ls="--")
    bars = ax.vlines(expected, lower, upper, theme.BLUE, lw=1.5, gid="interval")
    ax.plot(expected, observed, "o", color=theme.BLUE, mec="white", ms=7, gid="bins")
    entries = [(bars, f"{theme.percent(prob)} for a bin's proportion"), (diagonal, "calibrated")]
    theme.legend(ax, entries, loc="upper left")
    theme.label(ax, f"predicted {response.mean}", "observed proportion", found.description)
    return ax


def rootogram(
    fit: Any,
    data: Any,
    ax: Axes | None = None,
    *,
    y: Any = None,
    prob: float = 0.95,
    seed: int | None = 0,
    counts: Any = None,
) -> Axes:
    """Draw a hanging rootogram: how often each count occurs, against how often the fit expects.

    Each bar hangs from the expected frequency, on a square-root scale, and should end in the band
    around 0. One that ends below the band is a count that the model gives too seldom, as 0 is
    under zero inflation. Both ends low and the middle high mean overdispersion.

    >>> data = bl.datasets.sine(100).eval("n = floor(exp(y + 1))")
    >>> fit = bl.fit("n ~ x", data, likelihood="poisson")
    >>> bl.plot.rootogram(fit, data).get_ylabel()
    'square root of the frequency'
    """
    fitted, response = fitted_of(fit).require_posterior("plot.rootogram"), response_of(fit)
    response.require(Count, "rootogram", "a discrete response", "Use plot.predictive_check.")
    prob, (ax, y) = check_prob(prob), split_y(fitted.dataset, ax, y)
    rows = read_by(fit, data, y, counts=counts)[0]
    replicated = replicate(fit, rows, _REPLICATES, seed)
    starts, names = _bins(rows.y, replicated, response.categories)
    observed, *frequencies = (
        np.bincount(starts[1:].searchsorted(values, "right"), minlength=len(starts))
        for values in (rows.y, *replicated)
    )
    expected, at = np.sqrt(np.mean(frequencies, axis=0)), np.arange(len(starts))
    ends = expected - np.sqrt(np.quantile(frequencies, [(1 + prob) / 2, (1 - prob) / 2], axis=0))

    ax, roots = theme.axes(ax), np.sqrt(observed)
    bars = ax.bar(at, roots, 0.8, expected - roots, color="#C8C8C8", gid="observed")
    edges = np.append(at, len(at)) - 0.5
    band = ax.stairs(ends[1], edges, baseline=ends[0], fill=True, color=theme.BLUE, alpha=0.2)
    band.set_gid("band")
    (line,) = ax.plot(at, expected, "o-", color=theme.BLUE, lw=1.5, ms=4, gid="expected")
    ax.axhline(0, color=theme.INK, lw=0.8)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    step = 1 if len(at) <= 12 else 5  # so that the labels fit, with room for the last one
    ticks = np.append(at[: len(at) - 1 - step // 2 : step], at[-1])
    ax.set_xticks(ticks, [theme.short(names[k], 16) for k in ticks], parse_math=False)
    entries = [
        (bars, "observed"),
        (line, "expected"),
        (band, f"{theme.percent(prob)} for a bar's end"),
    ]
    theme.legend(ax, entries)
    note = f"Using {rows.description}" * rows.sampled
    theme.label(ax, response.name, "square root of the frequency", note)
    return ax


def _bins(
    observed: np.ndarray, replicated: np.ndarray, categories: dict[float, str]
) -> tuple[np.ndarray, list[str]]:
    """Return each bar's least value and its label. The outer bars take in the tails."""
    if categories:
        return np.array(list(categories)), list(categories.values())
    ends = [np.quantile(each, [0.005, 0.99], method="nearest") for each in (observed, replicated)]
    low, high = int(np.min(ends)), int(np.max(ends))
    width = -(-(high - low + 1) // _MAX_BARS)
    starts = np.arange(low, max(high, low + width) + 1, width)
    if low == 0 and width > 1:  # zeros keep a bar of their own
        starts = np.append(0, starts + 1)
    names = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in pairwise(starts)]
    if min(observed.min(), replicated.min()) < low:
        names[0] = f"≤{starts[1] - 1}"
    return starts, [
        *names,
        f"{starts[-1]}" + "+" * bool(replicated.max() > starts[-1] or observed.max() > starts[-1]),
    ]
