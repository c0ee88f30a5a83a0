"""Pictures that show whether a model suits its rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import betaincinv, ndtri

from bayeslin._answers.queries import training_rows
from bayeslin._diagnostics.loo import left_out
from bayeslin._fit import fitted_of
from bayeslin._scalars import check_count, check_prob
from bayeslin.plot import _look as look
from bayeslin.plot._results import dataset_of, is_fit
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
    kind = "plug-in " * (is_fit(fit) and fitted_of(fit).is_point)
    key = [(bars, f"{look.percent(prob)} {kind}interval"), (outside, "outside it")]
    look.legend(ax, key[: 1 + (not inside.all())])
    covered = np.average(inside, weights=rows.counts)
    note = f"The {look.percent(prob)} {kind}intervals cover {covered:.1%} of {rows.description}"
    look.label(ax, f"fitted {dataset.design.response}", "residual", note)
    return ax


def qq(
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
    """Draw the training rows' leave-one-out residuals, as Normal scores, against their ranks'.

    If the model is right they lie on the line, whatever its noise, and each is in the band with
    probability ``prob``. An S shape means tails of another weight, and a bow means skew.

    >>> data = bl.datasets.sine(100)
    >>> bl.plot.qq(bl.fit("y ~ poly(x, 3)", data), data).get_xlabel()
    'expected Normal score'
    """
    fitted, prob = fitted_of(fit), check_prob(prob)
    ax, y = split_y(fitted.dataset, ax, y)
    rows = training_rows(fitted, data, y, weights=weights, counts=counts, sigma=sigma)
    cdf = left_out(fitted, rows).cdf
    order = cdf.argsort()[: np.isfinite(cdf).sum()]
    ends = rows.counts[order].cumsum()
    if not (n := int(rows.counts[order].sum())):
        raise ValueError("No row can be predicted from the others. Use proper priors.")
    ranks = np.arange(1, n + 1) if n <= MOST_ROWS else _telling_ranks(n)
    scores = ndtri(cdf[order][ends.searchsorted(ranks)].clip(1e-15, 1 - 1e-15))
    expected, low, high = (
        ndtri(betaincinv(ranks, n + 1 - ranks, p)) for p in (0.5, (1 - prob) / 2, (1 + prob) / 2)
    )
    ax = look.axes(ax)
    band = ax.fill_between(expected, low, high, color=look.BLUE, alpha=0.2, lw=0, gid="band")
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=look.BLUE, lw=1)
    look.dots(ax, expected, scores, len(ranks) // 10, gid="rows")
    look.legend(ax, [(band, f"{look.percent(prob)} for each row")], loc="upper left")
    note = f"{n:,} rows, each left out in turn" + "; the middle is thinned" * (len(ranks) < n)
    look.label(ax, "expected Normal score", "leave-one-out residual, as a Normal score", note)
    return ax


def _telling_ranks(n: int) -> np.ndarray:
    """Return every rank in the tails, and fewer towards the middle."""
    lower = np.geomspace(1, n / 2, 1000).round()
    return np.union1d(lower, n + 1 - lower)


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
