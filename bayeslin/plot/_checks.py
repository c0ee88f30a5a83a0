"""Residual plots: against the fitted values, and a Normal Q-Q plot of leave-one-out residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from bayeslin._answers.queries import training_rows
from bayeslin._diagnostics.loo import left_out
from bayeslin._fit import fitted_of
from bayeslin._scalars import check_prob
from bayeslin.plot import _theme as theme
from bayeslin.plot._quantile_residuals import QuantileResiduals, quantile_residuals, repeated_pit
from bayeslin.plot._response import response_of
from bayeslin.plot._results import dataset_of, is_fit, is_plug_in
from bayeslin.plot._rows import MAX_ROWS, SEED, noise_options, read_rows, split_y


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
    """Draw residuals against fitted values, each on its prediction interval, and the coverage.

    ``fit`` comes from ``fit``, ``local`` or ``neighbors``. The rows are given as to that call,
    and may be new ones, which make a stricter test. Where the noise is not additive, the
    residuals are randomised quantile residuals, and are leave-one-out for the training rows.

    >>> data = bl.datasets.sine(100)
    >>> bl.plot.residuals(bl.fit("y ~ poly(x, 3)", data), data).get_ylabel()
    'residual'
    """
    dataset, prob = dataset_of(fit, smoothers=True), check_prob(prob)
    if is_fit(fit):
        fitted_of(fit).require_posterior("plot.residuals")
    ax, y = split_y(dataset, ax, y)
    if not response_of(fit).additive:
        found = quantile_residuals(fit, data, y, counts)
        return _draw_quantile_residuals(theme.axes(ax), found, response_of(fit).mean, prob)
    rows = read_rows(dataset, data, y, weights=weights, counts=counts, sigma=sigma)
    found = fit.predict(rows.table, prob, **noise_options(dataset, rows.precision))
    mean, low, high = found[["mean", "obs_lower", "obs_upper"]].to_numpy().T
    inside = (low <= rows.y) & (rows.y <= high)

    ax, n = theme.axes(ax), len(mean)
    # An opaque colour, so that overlapping intervals do not darken into a false density.
    bars = ax.vlines(mean, low - mean, high - mean, "#D5E6F2", lw=2.5, zorder=0.5, gid="obs")
    ax.axhline(0, color=theme.BLUE, lw=1)
    theme.dots(ax, mean[inside], (rows.y - mean)[inside], n, gid="inside")
    missed = mean[~inside], (rows.y - mean)[~inside]
    outside = theme.dots(ax, *missed, n // 5, color=theme.ORANGE, marker="D", gid="outside")
    kind = "plug-in " * is_plug_in(fit)
    entries = [(bars, f"{theme.percent(prob)} {kind}interval"), (outside, "outside it")]
    theme.legend(ax, entries[: 1 + (not inside.all())])
    covered = np.average(inside, weights=rows.counts)
    note = f"The {theme.percent(prob)} {kind}intervals cover {covered:.1%} of {rows.description}"
    theme.label(ax, f"fitted {dataset.design.response}", "residual", note)
    return ax


def _draw_quantile_residuals(ax: Axes, found: QuantileResiduals, mean: str, prob: float) -> Axes:
    scores, end = ndtri(found.cdf.clip(1e-15, 1 - 1e-15)), ndtri((1 + prob) / 2)
    band = ax.axhspan(-end, end, color="#D5E6F2", lw=0, zorder=0.5, gid="obs")
    ax.axhline(0, color=theme.BLUE, lw=1)
    inside, entries = np.abs(scores) <= end, [(band, f"{theme.percent(prob)} should lie here")]
    shown = np.zeros(len(scores), bool)
    shown[np.random.default_rng(SEED).permutation(len(scores))[:MAX_ROWS]] = True
    n, outside = shown.sum(), shown & ~inside
    theme.dots(ax, found.mean[shown & inside], scores[shown & inside], n, gid="inside")
    style = {"color": theme.ORANGE, "marker": "D", "gid": "outside"}
    theme.dots(ax, found.mean[outside], scores[outside], n // 5, **style)
    if found.mean.max() > 30 * np.median(found.mean) > 0 < found.mean.min():
        ax.set_xscale("log")
    theme.legend(ax, entries)
    notes = [found.description, f"{np.average(inside, weights=found.counts):.1%} are in the band"]
    notes += ["randomised where censored"] * bool(found.censored.any())
    notes += [f"showing a random {n:,}"] * bool(n < len(scores))
    theme.label(ax, f"fitted {mean}", "quantile residual", "; ".join(notes))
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
    """Draw a Normal Q-Q plot of the training rows' leave-one-out quantile residuals.

    If the model is right they lie on the line, whatever its likelihood, and each is in the
    pointwise band with probability ``prob``. An S shape means heavier or lighter tails, and a bow
    means skew. For a discrete or censored response they are randomised, with a fixed seed.

    >>> data = bl.datasets.sine(100)
    >>> bl.plot.qq(bl.fit("y ~ poly(x, 3)", data), data).get_xlabel()
    'expected Normal score'
    """
    fitted, prob = fitted_of(fit).require_own_posterior("plot.qq"), check_prob(prob)
    ax, y = split_y(fitted.dataset, ax, y)
    rows = training_rows(fitted, data, y, weights=weights, counts=counts, sigma=sigma)
    if fitted.problem.noise.additive:
        cdf, repeats = left_out(fitted, rows).cdf, rows.counts
    else:  # each occurrence of a row is randomised anew
        cdf = repeated_pit(fitted, rows)[1]
        repeats = np.ones(len(cdf))
    order = cdf.argsort()[: np.isfinite(cdf).sum()]
    ends = repeats[order].cumsum()
    if not (n := int(repeats[order].sum())):
        raise ValueError("No row can be predicted from the others. Use proper priors.")
    ranks = np.arange(1, n + 1) if n <= MAX_ROWS else _thinned_ranks(n)
    scores = ndtri(cdf[order][ends.searchsorted(ranks)].clip(1e-15, 1 - 1e-15))
    expected, low, high = (
        ndtri(betaincinv(ranks, n + 1 - ranks, p)) for p in (0.5, (1 - prob) / 2, (1 + prob) / 2)
    )
    ax = theme.axes(ax)
    band = ax.fill_between(expected, low, high, color=theme.BLUE, alpha=0.2, lw=0, gid="band")
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=theme.BLUE, lw=1)
    theme.dots(ax, expected, scores, len(ranks) // 10, gid="rows")
    theme.legend(ax, [(band, f"{theme.percent(prob)} for each row")], loc="upper left")
    note = f"{n:,} rows, each left out in turn" + "; the middle is thinned" * (len(ranks) < n)
    theme.label(ax, "expected Normal score", "leave-one-out residual, as a Normal score", note)
    return ax


def _thinned_ranks(n: int) -> np.ndarray:
    """Return every rank in the tails, and fewer towards the middle."""
    lower = np.geomspace(1, n / 2, 1000).round()
    return np.union1d(lower, n + 1 - lower)
