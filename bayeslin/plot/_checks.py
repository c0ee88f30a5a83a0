"""Pictures that show whether a model suits its rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayeslin._scalars import check_count, check_prob
from bayeslin.plot import _look as look
from bayeslin.plot._results import dataset_of
from bayeslin.plot._rows import MOST_ROWS, Shown, noise_options, read_rows, split_y

_MOST_DRAWS = 1000


def residuals(
    fit: Any,
    data: Any,
    ax: Axes | None = None,
    *,
    y: Any = None,
    prob: float = 0.95,
    weights: Any = None,
    counts: Any = None,
    sigma: Any = None,
) -> Axes:
    """Draw residuals against fitted values, each on its predictive interval, and the coverage.

    ``fit`` comes from ``fit``, ``local`` or ``neighbors``. The rows are given as to that call,
    and may be new ones, which make a sterner test.

    >>> data = bl.datasets.sine(100)
    >>> bl.plot.residuals(bl.fit("y ~ poly(x, 3)", data), data).get_ylabel()
    'residual'
    """
    dataset, prob = dataset_of(fit, smoothers=True), check_prob(prob)
    ax, y = split_y(dataset, ax, y)
    rows = read_rows(dataset, data, y, weights=weights, counts=counts, sigma=sigma)
    found = fit.predict(rows.table, prob, **noise_options(dataset, rows.precision))
    mean, low, high = found[["mean", "obs_lower", "obs_upper"]].to_numpy().T
    inside = (low <= rows.y) & (rows.y <= high)

    ax, n = look.axes(ax), len(mean)
    # An opaque colour, so that overlapping intervals do not darken into a false density.
    bars = ax.vlines(mean, low - mean, high - mean, "#D5E6F2", lw=2.5, zorder=0.5, gid="obs")
    ax.axhline(0, color=look.BLUE, lw=1)
    look.dots(ax, mean[inside], (rows.y - mean)[inside], n, gid="inside")
    missed = mean[~inside], (rows.y - mean)[~inside]
    outside = look.dots(ax, *missed, n // 5, color=look.ORANGE, marker="D", gid="outside")
    key = [(bars, f"{look.percent(prob)} interval"), (outside, "outside it")]
    look.legend(ax, key[: 1 + (not inside.all())])
    covered = np.average(inside, weights=rows.counts)
    note = f"The {look.percent(prob)} intervals cover {covered:.1%} of {rows.description}"
    look.label(ax, f"fitted {dataset.design.response}", "residual", note)
    return ax


def predictive_check(
    fit: Any,
    data: Any,
    ax: Axes | None = None,
    *,
    y: Any = None,
    draws: int = 50,
    seed: int | None = 0,
    weights: Any = None,
    counts: Any = None,
    sigma: Any = None,
) -> Axes:
    """Draw the density of the response over those of ``draws`` data sets that the fit simulates.

    The rows are given as to ``fit``. Where the dark line leaves the pale ones, the model is
    missing something, such as skew, a second mode or a bound.

    >>> data = bl.datasets.sine(100)
    >>> len(bl.plot.predictive_check(bl.fit("y ~ x", data), data, draws=20).lines)
    21
    """
    dataset = dataset_of(fit)
    ax, y = split_y(dataset, ax, y)
    if (draws := check_count("draws", draws)) > _MOST_DRAWS:
        raise ValueError(f"`draws` can be {_MOST_DRAWS} at most; found {draws}.")
    rows = read_rows(dataset, data, y, weights=weights, counts=counts, sigma=sigma)
    each = _repeated(rows)
    noise = noise_options(dataset, rows.precision[each])
    simulated = np.asarray(fit.sample_predictive(rows.table.iloc[each], draws, seed, **noise))
    observed = rows.y[each]

    # Quantiles set the window and the smoothing, since heavy tails would stretch both.
    low, lower, upper, high = np.quantile(simulated, [0.002, 0.25, 0.75, 0.998])
    width = 0.9 * (upper - lower) / 1.34 * len(each) ** -0.2
    ends = np.quantile(observed, [0.002, 0.998])
    at = np.linspace(min(low, ends[0]) - 2 * width, max(high, ends[1]) + 2 * width, 300)
    width = max(width, at[1] - at[0])

    ax = look.axes(ax)
    densities = np.transpose([look.bumps(values, at, width) for values in simulated])
    alpha = np.clip(2 / np.sqrt(draws), 0.05, 0.6)
    ax.plot(at, densities, color=look.BLUE, lw=0.7, alpha=alpha, gid="draw")
    (line,) = ax.plot(at, look.bumps(observed, at, width), color="black", lw=2, gid="observed")
    pale = Line2D([], [], color=look.BLUE, lw=1, alpha=0.6)
    look.legend(ax, [(line, "observed"), (pale, f"{draws} simulated from the fit")])
    ax.set(yticks=[], ylim=(0, None))
    note = f"Showing {rows.description}" if rows.sampled else ""
    look.label(ax, dataset.design.response, "density", note)
    return ax


def _repeated(rows: Shown) -> np.ndarray:
    """Return row numbers, each as often as its count; past the limit, evenly many of those."""
    ends, n = rows.counts.cumsum(), min(rows.total, MOST_ROWS)
    return ends.searchsorted((np.arange(n) + 0.5) * ends[-1] / n)
