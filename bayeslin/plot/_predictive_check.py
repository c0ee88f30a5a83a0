"""Prior and posterior predictive checks: the observed response against replicated data sets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.stats import skew

from bayeslin._io.sources import Source
from bayeslin._scalars import check_count
from bayeslin._terms.values import as_labels
from bayeslin.plot import _theme as theme
from bayeslin.plot._results import check_names, dataset_of, is_prior, panel_levels
from bayeslin.plot._rows import (
    MAX_ROWS,
    PlottedRows,
    noise_options,
    read_rows,
    split_y,
    with_placeholder,
)

_MAX_CURVES, _MAX_REPLICATES = 1000, 10_000  # of 5,000 rows each, those take 400 MB
_MIN_REPLICATES = 1000  # so that a p-value's Monte Carlo error is 0.016 at most
_MAX_INTEGERS = 60  # a discrete response with a wider range is drawn as a density
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda y: np.std(y, ddof=1) if len(y) > 1 else np.nan,
    "min": np.min,
    "max": np.max,
    "skewness": skew,
}

_Entries = list[tuple[Any, str]]


def predictive_check(
    fit: Any,
    data: Any,
    ax: Any = None,
    *,
    stat: str | Callable[[np.ndarray], Any] | None = None,
    by: str | None = None,
    levels: Any = None,
    y: Any = None,
    draws: int = 50,
    seed: int | None = 0,
    weights: Any = None,
    counts: Any = None,
    sigma: Any = None,
) -> Any:
    """Draw a posterior predictive check or, for a ``prior_only`` fit, a prior predictive check.

    The density of the response is drawn over those of replicated data sets. Where the dark line
    leaves the pale ones, the model is missing something, such as skew, a second mode or a bound.

    Args:
        fit: The result of ``fit``.
        data: The rows, as given to ``fit``. A fit of the prior needs no response in them.
        stat: A test statistic, whose histogram replaces the densities: ``"mean"``, ``"median"``,
            ``"sd"``, ``"min"``, ``"max"``, ``"skewness"``, or a function from an array to a number.
            The note gives its predictive p-value, P(replicated ≥ observed).
        by: A column of ``data``, in the formula or not, with a panel for each level. The result
            is then an array of axes, and so is any ``ax``.
        levels: Those to draw; of more than 24, the default is an even choice.
        draws: How many data sets to simulate. A statistic gets 1,000 at least, for its p-value.

    >>> data = bl.datasets.sine(100)
    >>> len(bl.plot.predictive_check(bl.fit("y ~ x", data), data, draws=20).lines)
    21
    >>> bl.plot.predictive_check(bl.fit("y ~ x", data), data, stat="max").get_xlabel()
    'max of y'
    """
    dataset = dataset_of(fit)
    ax, y = split_y(dataset, ax, y)
    statistic, label = _statistic(stat, dataset.design.response)
    draws = _check_draws(draws, stat)
    roles = {"weights": weights, "counts": counts, "sigma": sigma}
    rows, names, note = _read(fit, data, y, by, levels, roles)
    each = _repeated(rows)
    table, noise = rows.table.iloc[each], noise_options(dataset, rows.precision[each])
    replicated = np.asarray(fit.sample_predictive(table, draws, seed, **noise))
    observed = rows.y[each] if rows.observed else None

    masks = [np.ones(len(each), bool)]
    if by is not None:
        masks = [as_labels(by, table[by]).text() == name for name in names]
    pairs = [(replicated[:, m], None if observed is None else observed[m]) for m in masks]
    if statistic is not None:
        pairs = [
            (_apply(statistic, r), o if o is None else _apply(statistic, [o])) for r, o in pairs
        ]
    window = _window(pairs)
    discrete = bool((replicated % 1 == 0).all() and np.ptp(window) <= _MAX_INTEGERS)

    axes = [theme.axes(ax)] if by is None else theme.shared_panels(ax, len(names), y=False)
    source = "prior" if is_prior(fit) else "posterior"
    notes = [f"{source.capitalize()} predictive check", note]
    for one, name, pair in zip(axes, names, pairs, strict=True):
        p_value = ""
        if statistic is None:
            entries = _draw_distributions(one, *pair, window, discrete)
        else:
            entries, p_value = _draw_statistic(one, *pair, window)
        if by is None:
            notes.append(p_value)
        else:
            theme.panel_title(one, by, name, p_value)
            one.xaxis.set_major_locator(MaxNLocator(4, integer=discrete and statistic is None))
    entries[0] = entries[0][0], f"{draws:,} replicated from the {source}"
    side = "data sets" if statistic else "proportion" if discrete else "density"
    notes += ["p is P(replicated ≥ observed)"] * bool(statistic and rows.observed)
    note = "; ".join(filter(None, [*notes, f"using {rows.description}" * rows.sampled]))
    if by is not None:
        theme.label_panels(np.asarray(axes), label, side, entries[::-1], note, own=ax is None)
        return axes
    theme.legend(axes[0], entries[::-1])
    theme.label(axes[0], label, side, note)
    return axes[0]


def _statistic(stat: Any, response: str) -> tuple[Callable[[np.ndarray], Any] | None, str]:
    """Return the test statistic, and the label of its axis."""
    if stat is None:
        return None, response
    if callable(stat):
        name = getattr(stat, "__name__", "")
        return stat, f"{name if name.isidentifier() else 'statistic'} of {response}"
    if not isinstance(stat, str) or stat not in _STATISTICS:
        raise ValueError(
            f"`stat` must be a function or one of {list(_STATISTICS)}; found {stat!r:.60}."
        )
    return _STATISTICS[stat], f"{stat} of {response}"


def _check_draws(draws: Any, stat: Any) -> int:
    least, most = (1, _MAX_CURVES) if stat is None else (_MIN_REPLICATES, _MAX_REPLICATES)
    if (count := check_count("draws", draws)) > most:
        raise ValueError(f"`draws` can be {most} at most; found {count}.")
    return max(count, least)


def _read(
    fit: Any, data: Any, y: Any, by: Any, levels: Any, roles: dict[str, Any]
) -> tuple[PlottedRows, list[str], str]:
    """Return the rows, the levels of ``by`` that get a panel, and a note if others do not."""
    dataset, (data, y, absent) = dataset_of(fit), with_placeholder(fit, data, y)
    if by is None:
        if levels is not None:
            raise ValueError("`levels` chooses among those of `by`, so name that column too.")
        return replace(read_rows(dataset, data, y, **roles), observed=not absent), [""], ""
    data = list(data) if isinstance(data, Iterator) else data  # read more than once
    columns = dataset.design.names if dataset.design.formula is None else Source(data).columns
    if not isinstance(by, str):
        raise TypeError(f"`by` must be the name of one column; found {by!r:.60}.")
    check_names(by, list(columns), "by")
    rows = read_rows(dataset, data, y, None, [by], **roles)
    known = as_labels(by, rows.table[by].sort_values()).text()
    names, note = panel_levels(by, list(dict.fromkeys(known)), levels)
    if note:  # so that the sample of rows is spent on the levels that are drawn
        rows = read_rows(dataset, data, y, {by: names}, [by], **roles)
    present = set(as_labels(by, rows.table[by].iloc[_repeated(rows)]).text())
    return replace(rows, observed=not absent), [name for name in names if name in present], note


def _repeated(rows: PlottedRows) -> np.ndarray:
    """Return row numbers, each as often as its count; past the limit, a systematic sample."""
    ends, n = rows.counts.cumsum(), min(rows.total, MAX_ROWS)
    return ends.searchsorted((np.arange(n) + 0.5) * ends[-1] / n)


def _apply(statistic: Callable[[np.ndarray], Any], samples: Any) -> np.ndarray:
    """Return the statistic of each sample, shape (samples, 1)."""
    values = np.array([statistic(sample.copy()) for sample in samples], float)
    if values.size != len(samples):
        raise ValueError(f"`stat` must return one number; found the shape {values.shape[1:]}.")
    return values.reshape(-1, 1)


def _window(pairs: list[tuple[np.ndarray, Any]]) -> tuple[float, float]:
    """Return the range of the axis, from quantiles since heavy tails would stretch it."""
    ends = []
    for values in (each for pair in pairs for each in pair if each is not None):
        if (finite := values[np.isfinite(values)]).size:
            low, lower, upper, high = np.quantile(
                finite, [0.002, 0.25, 0.75, 0.998], method="nearest"
            )
            reach = 4 * (upper - lower) if values.ndim == 2 and upper > lower else np.inf
            ends += [max(low, lower - reach), min(high, upper + reach)]
    if not ends:
        raise ValueError("`stat` has no finite value. Choose one that these rows are enough for.")
    return (min(ends), max(ends)) if np.ptp(ends) else (ends[0] - 1, ends[0] + 1)


def _draw_distributions(
    ax: Axes, replicated: np.ndarray, observed: Any, window: tuple[float, float], discrete: bool
) -> _Entries:
    margin = 0.08 * np.ptp(window)
    at = np.linspace(window[0] - margin, window[1] + margin, 300)
    if discrete:
        at = np.arange(window[0], window[1] + 1)
    estimate = _proportions if discrete else _density
    curves = np.transpose([estimate(values, at) for values in replicated])
    alpha = theme.line_alpha(len(replicated))
    ax.plot(at, curves, color=theme.BLUE, lw=0.7, alpha=alpha, gid="draw")
    entries: _Entries = [(Line2D([], [], color=theme.BLUE, lw=1, alpha=0.6), "")]
    top = np.quantile(
        curves.max(axis=0), 0.9
    )  # a few draws of a small sigma would flatten the rest
    if observed is not None:
        own, marker = estimate(observed, at), "o" if discrete else ""
        (line,) = ax.plot(at, own, color="black", lw=2, marker=marker, ms=4, gid="observed")
        entries, top = [*entries, (line, "observed")], max(top, own.max())
    ax.set_ylim(0, 1.2 * top)
    if discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.set_yticks([])
    return entries


def _proportions(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    return (values == at[:, None]).mean(axis=1)


def _density(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return a kernel density estimate, with Silverman's bandwidth or at least the grid's step."""
    spread = np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34 or values.std()
    width = 0.9 * np.minimum(spread, values.std()) * len(values) ** -0.2
    return theme.kernel_density(values, at, max(width, at[1] - at[0]))


def _draw_statistic(
    ax: Axes, replicated: np.ndarray, observed: Any, window: tuple[float, float]
) -> tuple[_Entries, str]:
    """Draw its histogram and observed value, and return the legend's entries and the p-value."""
    values = replicated[np.isfinite(replicated)]
    edges = np.linspace(*window, 41)
    if (values % 1 == 0).all() and np.ptp(window) <= _MAX_INTEGERS:
        edges = np.arange(np.floor(window[0]), window[1] + 2) - 0.5
    counts = np.histogram(values, edges)[0]
    bars = ax.stairs(counts, edges, fill=True, color=theme.BLUE, alpha=0.4, lw=0, gid="draw")
    ax.set(yticks=[], ylim=(0, 1.25 * max(counts.max(), 1)))
    if observed is None:
        return [(bars, "")], ""
    line = ax.axvline(observed.item(), ymax=0.8, color="black", lw=2, gid="observed")
    defined = values.size and np.isfinite(observed.item())
    return [(bars, ""), (line, "observed")], _p_value(values, observed.item()) if defined else ""


def _p_value(values: np.ndarray, observed: float) -> str:
    p = np.mean(values >= observed)
    return "p < 0.001" if p < 0.001 else "p > 0.999" if p > 0.999 else f"p = {p:.3f}"
