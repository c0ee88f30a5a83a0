"""Plots for the classic toolkit: gradient descent, the ridge path and validation curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bayeslin._classic.descent import Descent
from bayeslin._classic.ridge_path import RidgePath
from bayeslin._fit import fitted_of
from bayeslin.plot import _theme as theme
from bayeslin.plot._results import check_names, dataset_of, is_fit

_MAX_MARKS = 200


def descent(run: Descent, parameters: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the path of ``gradient_descent`` on the contours of its loss.

    ``parameters`` names the two coefficients, by default the first two. The contours hold any
    others at their final values. A single coefficient is drawn against the loss.

    >>> run = bl.gradient_descent("y ~ x", bl.datasets.sine())
    >>> bl.plot.descent(run).get_xlabel()
    'Intercept'
    """
    _check_type("run", run, Descent, "gradient_descent")
    known = list(run.coef.index)
    names = known[:2] if parameters is None else check_names(parameters, known)
    if len(names) > 2:
        raise ValueError(f"`parameters` must name one or two coefficients; found {names}.")
    path = run.path[names].to_numpy()
    low, high = path.min(axis=0), path.max(axis=0)
    margin = np.where(high > low, 0.35 * (high - low), 1)
    mesh = np.meshgrid(*np.linspace(low - margin, high + margin, 121).T)
    loss = _loss_on(run, [known.index(name) for name in names], np.stack(mesh, axis=-1))

    ax = theme.axes(ax)
    if len(names) == 2:
        # Even steps in the root of the loss give evenly spaced ellipses.
        levels = loss.min() + np.ptp(loss) * np.linspace(0.02, 1, 16) ** 2
        ax.contour(*mesh, loss, np.unique(levels), colors="#BBBBBB", linewidths=0.7, zorder=1)
    else:
        ax.plot(mesh[0], loss, color="#BBBBBB")
        path = np.column_stack([path, _loss_on(run, [known.index(names[0])], path)])
    marked = slice(0, _MAX_MARKS)
    (line,) = ax.plot(*path.T, "o-", color=theme.BLUE, lw=1, ms=3, markevery=marked, gid="path")
    (start,) = ax.plot(*path[0], "s", color=theme.INK, ms=6)
    (end,) = ax.plot(*path[-1], "*", color=theme.ORANGE, ms=13, mec="white", mew=0.5)
    theme.legend(ax, [(start, "start"), (line, "after each epoch"), (end, "end")])
    note = f"{'Converged' if run.converged else 'Not converged'} after {len(path) - 1:,} epochs"
    if len(known) > len(names):
        note += "; the loss is drawn with the other coefficients at their final values"
    theme.label(ax, names[0], [*names, "loss"][1], note)
    return ax


def _loss_on(run: Descent, columns: list[int], points: np.ndarray) -> np.ndarray:
    """Return the loss with the coefficients ``columns`` at ``points`` (..., len(columns))."""
    losses = []
    for part in np.array_split(points.reshape(-1, len(columns)), 1 + points.size // 1000):
        coef = np.tile(run.coef.to_numpy(), (len(part), 1))
        coef[:, columns] = part
        losses.append(run.loss_at(coef))
    return np.concatenate(losses).reshape(points.shape[:-1])


def ridge_path(path: RidgePath, ax: Axes | None = None, *, show: str = "coef") -> Axes:
    """Draw the result of ``ridge_path`` against the penalty, and mark the best one.

    ``show`` is ``"coef"``, for every coefficient but the intercept, or ``"error"``, for the
    leave-one-out error. Of many coefficients, the largest at the best penalty are named.

    >>> path = bl.ridge_path("y ~ poly(x, 5)", bl.datasets.sine())
    >>> bl.plot.ridge_path(path, show="error").get_xscale()
    'log'
    """
    _check_type("path", path, RidgePath, "ridge_path")
    if show not in ("coef", "error"):
        raise ValueError(f'`show` must be "coef" or "error"; found {show!r}.')
    ax, order = theme.axes(ax), np.argsort(path.penalties)
    at, entries = path.penalties[order], []
    style: dict[str, Any] = {"marker": "o" if len(at) < 20 else "", "ms": 4}
    if show == "error":
        ax.plot(at, path.loo_rmse.iloc[order], color=theme.BLUE, gid="curve", **style)
        _log_if_wide(ax, path.loo_rmse.to_numpy())
    else:
        coef = path.coef.drop(columns="Intercept", errors="ignore")
        sizes = np.abs(coef.to_numpy()[path.loo_rmse.argmin()])
        named = sorted(np.argsort(-sizes)[: len(theme.COLORS)])
        ax.axhline(0, color=theme.FAINT, lw=1, zorder=0)
        lines = ax.plot(at, coef.to_numpy()[order], color="#C8C8C8", lw=0.8, gid="curve", **style)
        for k, color in zip(named, theme.COLORS, strict=False):
            lines[k].set(color=color, lw=1.6, zorder=3)
            entries.append((lines[k], coef.columns[k]))
    best = ax.axvline(path.best_penalty, color=theme.GREY, ls="--", lw=1, gid="best")
    if at[0] > 0:
        _log_scale(ax, "x")
    elif at[-1] > 0:
        ax.set_xscale("symlog", linthresh=at[at > 0][0])
    theme.legend(ax, [*entries, (best, f"best penalty, {path.best_penalty:.3g}")])
    error = f"leave-one-out RMS error of {path.response}"
    theme.label(ax, "penalty", error if show == "error" else "coefficient")
    return ax


def complexity(
    fits: Mapping[Any, Any], train: Any, test: Any, ax: Axes | None = None, *, label: str = ""
) -> Axes:
    """Draw the RMS error of several fits on their training rows and on test rows.

    ``fits`` maps a complexity (a degree, a penalty, a name) to a result of ``fit``, ``local`` or
    ``neighbors``, and ``label`` names that axis. For fits of arrays, the rows are pairs (X, y).

    >>> train, test = bl.datasets.sine(15), bl.datasets.sine(100, seed=1)
    >>> fits = {d: bl.fit(f"y ~ poly(x, {d})", train) for d in (1, 2, 3, 4)}
    >>> bl.plot.complexity(fits, train, test, label="degree").get_xlabel()
    'degree'
    """
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError(
            "`fits` must be a dict from complexity to fit, such as {1: line, 2: curve}."
        )
    responses = {dataset_of(fit, smoothers=True).design.response for fit in fits.values()}
    if len(responses) > 1:
        raise ValueError(f"The fits' errors must share a response; found {sorted(responses)}.")
    numeric = all(isinstance(key, int | float | np.number) for key in fits)
    keys = sorted(fits) if numeric else list(fits)
    errors = np.array([[_rmse(fits[key], rows) for key in keys] for rows in (train, test)])

    ax, at = theme.axes(ax), np.array(keys if numeric else range(len(keys)), float)
    (first,) = ax.plot(at, errors[0], "o-", color=theme.BLUE, ms=5, gid="train")
    (second,) = ax.plot(at, errors[1], "s-", color=theme.ORANGE, ms=5, gid="test")
    if not numeric:
        theme.name_ticks(ax, "x", keys)
    elif at[0] > 0 and np.median(at) < at[-1] / 5:
        _log_scale(ax, "x")
    elif (at % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _log_if_wide(ax, errors[1])
    theme.legend(ax, [(first, "training rows"), (second, "test rows")])
    best = keys[errors[1].argmin()]
    note = f"The test error is least at {f'{best:.4g}' if numeric else theme.short(best, 30)}"
    theme.label(ax, label or "complexity", f"RMS error of {responses.pop()}", note)
    return ax


def _rmse(fit: Any, rows: Any) -> float:
    dataset = dataset_of(fit, smoothers=True)
    given = rows if isinstance(rows, tuple) and dataset.design.formula is None else (rows,)
    if is_fit(fit):
        fitted_of(fit).require_posterior("plot.complexity")
        return float(fit.score(*given)["rmse"])
    found = dataset.rows(*given, warn=True)
    mean = fit._curve(found.x)[0]
    return float(np.sqrt(np.mean((found.y - found.offset - mean) ** 2)))


def _log_if_wide(ax: Axes, errors: np.ndarray) -> None:
    """Keep a few huge errors from flattening the rest; an error of about 0 sets no scale."""
    errors = errors[np.isfinite(errors)]
    if errors.size and errors.max() > 10 * errors.min() > 0:
        _log_scale(ax, "y")
        ax.set_ylim(bottom=max(ax.get_ylim()[0], errors.min() / 100))


def _log_scale(ax: Axes, side: str) -> None:
    """Over few decades, tick 1, 2 and 5: Matplotlib's own labels would run into each other."""
    getattr(ax, f"set_{side}scale")("log")
    axis = getattr(ax, f"{side}axis")
    low, high = axis.get_view_interval()
    if high < 1000 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _check_type(name: str, value: Any, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"`{name}` must be the result of bl.{maker}; found {type(value).__name__}.")
