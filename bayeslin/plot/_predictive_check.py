"""Prior and posterior predictive checks: the observed response against replicated data sets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.stats import skew

from bayeslin._scalars import check_count
from bayeslin.plot import _theme as theme
from bayeslin.plot._replicates import censor, has_follow_up, kaplan_meier, replicate
from bayeslin.plot._response import response_of
from bayeslin.plot._results import dataset_of, is_prior
from bayeslin.plot._rows import PlottedRows, read_by, split_y

_MAX_CURVES, _MAX_REPLICATES = 1000, 10_000  # of 5,000 rows each, those take 400 MB
_MIN_REPLICATES = 1000  # so that a p-value's Monte Carlo error is 0.016 at most
_BARS = 40
_MAX_INTEGERS = 60  # a discrete response with a wider range is drawn as a density
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda y: np.std(y, ddof=1) if len(y) > 1 else np.nan,
    "min": np.min,
    "max": np.max,
    "skewness": skew,
    "zeros": lambda y: np.mean(y == 0),
}

_Entries = list[tuple[Any, str]]
_Range = tuple[float, float]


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
    A discrete response has proportions in place of densities, and a `Surv` one has its Kaplan-Meier
    estimate. Otherwise, and for a statistic, the replicates are censored as the rows are.

    Args:
        fit: The result of ``fit``.
        data: The rows, as given to ``fit``. A fit of the prior needs no response in them.
        stat: A test statistic, whose histogram replaces the densities: ``"mean"``, ``"median"``,
            ``"sd"``, ``"min"``, ``"max"``, ``"skewness"``, the proportion of ``"zeros"``, or a
            function from an array to a number. The note gives its predictive p-value,
            P(replicated ≥ observed).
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
    response, (ax, y) = response_of(fit), split_y(dataset_of(fit), ax, y)
    statistic, label = _statistic(stat, response.name)
    draws = _check_draws(draws, stat)
    rows, panels, note = read_by(
        fit, data, y, by, levels, weights=weights, counts=counts, sigma=sigma
    )
    replicated = replicate(fit, rows, draws, seed)
    if statistic or not has_follow_up(rows):
        replicated = censor(replicated, rows, seed)
    pairs = [(replicated[:, at], rows.y[at] if rows.observed else None) for at in panels.values()]
    if statistic:
        pairs = [
            (_apply(statistic, r), o if o is None else _apply(statistic, [o])) for r, o in pairs
        ]
    window = _window(pairs)
    support = None
    if response.discrete and (response.categories or np.ptp(window) <= _MAX_INTEGERS):
        support = response.categories or dict.fromkeys(np.arange(window[0], window[1] + 1), "")

    axes = [theme.axes(ax)] if by is None else theme.shared_panels(ax, len(panels), y=False)
    source = "prior" if is_prior(fit) else "posterior"
    notes = [f"{source.capitalize()} predictive check", note]
    for one, (name, at), pair in zip(axes, panels.items(), pairs, strict=True):
        p_value = ""
        if by is not None:
            one.xaxis.set_major_locator(MaxNLocator(4))
        if statistic:
            side, (entries, p_value) = "data sets", _draw_statistic(one, *pair, window)
        elif has_follow_up(rows):
            end = rows.y.max() if rows.observed else window[1]
            side, entries = "survival", _draw_survival(one, pair[0], rows.take(at), end)
        elif support:
            side, entries = "proportion", _draw_proportions(one, *pair, support)
        else:
            side, entries = "density", _draw_densities(one, *pair, window, response.support)
        if by is None:
            notes.append(p_value and "P(replicated ≥ observed)" + p_value[1:])
        else:
            theme.panel_title(one, by, name, p_value)
    entries[0] = entries[0][0], f"{draws:,} replicated from the {source}"
    notes += ["p is P(replicated ≥ observed)"] * bool(
        by is not None and statistic and rows.observed
    )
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
    return _STATISTICS[
        stat
    ], f"proportion of zeros in {response}" if stat == "zeros" else f"{stat} of {response}"


def _check_draws(draws: Any, stat: Any) -> int:
    least, most = (1, _MAX_CURVES) if stat is None else (_MIN_REPLICATES, _MAX_REPLICATES)
    if (count := check_count("draws", draws)) > most:
        raise ValueError(f"`draws` can be {most} at most; found {count}.")
    return max(count, least)


def _apply(statistic: Callable[[np.ndarray], Any], samples: Any) -> np.ndarray:
    """Return the statistic of each sample, shape (samples, 1)."""
    values = np.array([statistic(sample.copy()) for sample in samples], float)
    if values.size != len(samples):
        raise ValueError(f"`stat` must return one number; found the shape {values.shape[1:]}.")
    return values.reshape(-1, 1)


def _window(pairs: list[tuple[np.ndarray, Any]]) -> _Range:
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


def _draw_curves(ax: Axes, at: np.ndarray, curves: Any, observed: Any, **style: Any) -> _Entries:
    """Draw (draws, points) replicated curves, and over them any observed (x, y)."""
    alpha = theme.line_alpha(len(curves))
    ax.plot(at, np.transpose(curves), color=theme.BLUE, lw=0.7, alpha=alpha, gid="draw")
    entries: _Entries = [(Line2D([], [], color=theme.BLUE, lw=1, alpha=0.6), "")]
    # A few draws of a small sigma would flatten the rest.
    top = float(np.quantile(np.max(curves, axis=1), 0.9))
    if observed is not None:
        (line,) = ax.plot(*observed, color="black", lw=2, gid="observed", **style)
        entries, top = [*entries, (line, "observed")], max(top, observed[1].max())
    ax.set_ylim(0, 1.2 * top)
    return entries


def _draw_densities(
    ax: Axes, replicated: np.ndarray, observed: Any, window: _Range, support: _Range
) -> _Entries:
    margin = 0.08 * np.ptp(window)
    at = np.linspace(max(window[0] - margin, support[0]), min(window[1] + margin, support[1]), 300)
    ax.set_yticks([])
    own = None if observed is None else (at, _density(observed, at, support))
    return _draw_curves(ax, at, [_density(values, at, support) for values in replicated], own)


def _draw_proportions(
    ax: Axes, replicated: np.ndarray, observed: Any, support: dict[float, str]
) -> _Entries:
    at = np.array(list(support))
    if any(support.values()):
        ax.set_xticks(at, [theme.short(name, 16) for name in support.values()], parse_math=False)
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    curves = [(values == at[:, None]).mean(axis=1) for values in replicated]
    own = None if observed is None else (at, (observed == at[:, None]).mean(axis=1))
    return _draw_curves(ax, at, curves, own, marker="o", ms=4)


def _draw_survival(ax: Axes, replicated: np.ndarray, rows: PlottedRows, end: float) -> _Entries:
    at, own = np.linspace(0, end, 200), None
    if rows.observed:
        found = kaplan_meier(rows.y, rows.auxiliary["censored"])
        own = np.append(0, found.quantiles), np.append(1, found.probabilities)
    curves = [(values > at[:, None]).mean(axis=1) for values in replicated]
    entries = _draw_curves(ax, at, curves, own, drawstyle="steps-post")
    ax.set_ylim(0, 1.03)
    return entries


def _density(values: np.ndarray, at: np.ndarray, support: _Range) -> np.ndarray:
    """Return a kernel density estimate, with Silverman's bandwidth or at least the grid's step."""
    spread = np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34 or values.std()
    width = 0.9 * float(np.minimum(spread, values.std())) * len(values) ** -0.2
    return theme.kernel_density(values, at, max(width, at[1] - at[0]), support)


def _draw_statistic(
    ax: Axes, replicated: np.ndarray, observed: Any, window: _Range
) -> tuple[_Entries, str]:
    """Draw its histogram and observed value, and return the legend's entries and the p-value."""
    values = replicated[np.isfinite(replicated)]
    edges = np.linspace(*window, _BARS + 1)
    step = np.ptp(window) * np.diff(np.unique((values / np.ptp(window)).round(9))).min(initial=1)
    if step * 10 * _BARS > np.ptp(window):  # on a lattice, each bar must span as many of its points
        width = step * np.ceil(round(np.ptp(window) / step) / _BARS)
        edges = np.arange(window[0] - step / 2, window[1] + width, width)
    counts = np.histogram(values, edges)[0]
    bars = ax.stairs(counts, edges, fill=True, color=theme.BLUE, alpha=0.4, lw=0, gid="draw")
    ax.set(yticks=[], ylim=(0, 1.25 * max(int(counts.max()), 1)))
    if observed is None:
        return [(bars, "")], ""
    line = ax.axvline(observed.item(), ymax=0.8, color="black", lw=2, gid="observed")
    defined = values.size and np.isfinite(observed.item())
    return [(bars, ""), (line, "observed")], _p_value(values, observed.item()) if defined else ""


def _p_value(values: np.ndarray, observed: float) -> str:
    p = np.mean(values >= observed)
    return "p < 0.001" if p < 0.001 else "p > 0.999" if p > 0.999 else f"p = {p:.3f}"
