"""Marginal densities of parameters: by three methods, or the prior against the posterior."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtr

from bayeslin._diagnostics.parameter_tables import noise_smooth_sds
from bayeslin._engines import check_seed, choose
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import fitted_of
from bayeslin._model.prior_draws import draw_prior
from bayeslin._posterior import Draws, Weighted
from bayeslin.plot import _theme as theme
from bayeslin.plot._results import check_names, fixed_effects

_DEFAULT_PANELS, _MAX_PANELS = 16, 64
# Enough for a smooth density where only a small part of a wide prior is in view; 64 MB at most.
_PRIOR_DRAWS, _MIN_DRAWS, _PRIOR_CELLS = 40_000, 1000, 2**23
_LABELS = {"exact": "closed form", "collapsed": "collapsed"}
_TAIL = 0.0005  # left off each side, as for the 99.9% interval of an exact density

_Curve = tuple[np.ndarray, np.ndarray]


def methods(
    fit: Any, seed: int | None = None, *, parameters: Sequence[str] | None = None, ax: Any = None
) -> np.ndarray:
    """Overlay the closed form's density, the MAP estimate and a histogram of NUTS draws.

    Where there is no closed form, the collapsed method's density is drawn. It refits by the methods
    that ``fit`` did not use, and says which the model does not allow. There is a panel for each of
    ``parameters``: by default the fixed effects and the estimated hyperparameters, 16 at most.
    Returns the axes, shape (panels,); ``ax`` may supply them.

    >>> fit = bl.fit("y ~ x", bl.datasets.sine())
    >>> [ax.get_xlabel() for ax in bl.plot.methods(fit, seed=0)]
    ['Intercept', 'x', 'sigma']
    """
    names, note = _chosen(fitted_of(fit).require_own_posterior("plot.methods"), parameters)
    by, seed = {fit.method: fitted_of(fit)}, check_seed(seed)
    best = "collapsed" if choose(fitted_of(fit).problem) == "collapsed" else "exact"
    labels = {best: _LABELS[best], "map": "MAP", "nuts": "NUTS"}
    for method in labels:
        reseeded = {"seed": seed} if method == "nuts" and seed is not None else {}
        if method != fit.method or reseeded:
            with suppress(ValueError):  # the model does not allow it, as the note will say
                by[method] = fitted_of(fit.refit(method=method, **reseeded))
    absent = ", ".join(text for method, text in labels.items() if method not in by)
    notes = [note, absent and f"Not available from this fit: {absent}."]

    axes, entries = theme.panels(ax, len(names)), {}
    for each, name in zip(axes, names, strict=True):
        if best in by:
            (entries[best],) = each.plot(*_density(by[best], name), color=theme.INK, gid="exact")
        if "map" in by:
            mode = _estimate(by["map"], name)
            entries["map"] = each.axvline(mode, color=theme.ORANGE, ls="--", lw=1.5, gid="map")
        if "nuts" in by:
            entries["nuts"] = _histogram(each, _draws(by["nuts"], name), gid="nuts")
    _finish(axes, names, [(artist, labels[m]) for m, artist in entries.items()], notes, ax is None)
    return axes


def prior_posterior(
    fit: Any, parameters: Sequence[str] | None = None, ax: Any = None
) -> np.ndarray:
    """Draw each parameter's posterior over its prior, both scaled to a maximum of 1.

    The prior must be proper. A weak one is shown only near the posterior, where it looks flat.
    ``parameters``, ``ax`` and the result are as in ``methods``.

    >>> fit = bl.fit("y ~ x", bl.datasets.sine(), prior=bl.Normal(0, 1))
    >>> bl.plot.prior_posterior(fit, "x").shape
    (1,)
    """
    fitted = fitted_of(fit).require_posterior("plot.prior_posterior")
    names, note = _chosen(fitted, parameters)
    problem, levels = fitted.problem, fitted.names[fitted.problem.size :]
    of_levels = not set(names).isdisjoint(levels)
    size = min(_PRIOR_DRAWS, _PRIOR_CELLS // (problem.count if of_levels else problem.size))
    if size < _MIN_DRAWS and of_levels:
        raise ValueError(
            "There are too many random effects to draw one's prior. Name their sd instead."
        )
    drawn = draw_prior(problem, np.random.default_rng(0), size, of_levels)

    axes = theme.panels(ax, len(names))
    for each, name in zip(axes, names, strict=True):
        if fitted.is_point:
            at = np.array([_estimate(fitted, name)])
            after = each.axvline(at[0], color=theme.BLUE, lw=2, gid="posterior")
        else:
            at, density = _density(fitted, name)
            each.fill_between(
                at, density / density.max(), color=theme.BLUE, alpha=0.25, linewidth=0
            )
            (after,) = each.plot(at, density / density.max(), color=theme.BLUE, gid="posterior")
        curve = _prior_near(_values_of(fitted, name, *drawn), at[0], at[-1], _support(fitted, name))
        (before,) = each.plot(*curve, color=theme.ORANGE, ls="--", gid="prior")
        each.set_ylim(0, 1.08)
    entries = [(before, "prior"), (after, "MAP" if fitted.is_point else "posterior")]
    notes = [note, "Each density is scaled to a maximum of 1."]
    if fitted.from_user_draws:
        notes.append("The priors are the formula's.")
    _finish(axes, names, entries, notes, ax is None)
    return axes


def _chosen(fitted: Fitted, parameters: Any) -> tuple[list[str], str]:
    """Return the parameters to draw, and a note if some were left out for want of room."""
    hyper = list(fitted.hyper_names.values())
    if parameters is not None:
        names = check_names(parameters, [*fitted.names[fitted.shown], *hyper])
        if len(names) > _MAX_PANELS:
            raise ValueError(f"`parameters` takes {_MAX_PANELS} names at most; found {len(names)}.")
        return names, ""
    hyper = [name for name in hyper if name not in noise_smooth_sds(fitted)]
    fixed = ["Intercept"] * (fitted.dataset.design.intercept and not fitted.shown.start)
    fixed += fixed_effects(fitted)
    room = max(_DEFAULT_PANELS - len(hyper), 0)
    note = f"The first {room} of {len(fixed)} coefficients." * (len(fixed) > room)
    return fixed[:room] + hyper[:_DEFAULT_PANELS], note


def _values_of(fitted: Fitted, name: str, phi: np.ndarray, hyper: np.ndarray) -> np.ndarray:
    """Return one parameter's values from draws of all."""
    if name not in fitted.names:
        return fitted.problem.hypers.reported(hyper)[:, _position(fitted, name)]
    (matrix, shift), k = fitted.reported, fitted.names.index(name)
    return (matrix[[k]][:, : phi.shape[1]] @ phi.T)[0] + shift[k]


def _position(fitted: Fitted, name: str) -> int:
    return next(k for k, known in fitted.hyper_names.items() if known == name)


def _support(fitted: Fitted, name: str) -> tuple[float, float]:
    """Return the ends of a parameter's support."""
    if name in fitted.names or (name == "ar[1]" and "ar[2]" in fitted.hyper_names.values()):
        return -np.inf, np.inf
    parameter = fitted.problem.hypers.parameters[_position(fitted, name)]
    if parameter.kind == "likelihood" and fitted.problem.noise.absorbs_intercept:
        return -np.inf, np.inf  # a threshold, which is held as a positive gap
    return parameter.support.ends


def _draws(fitted: Fitted, name: str) -> np.ndarray:
    if isinstance(posterior := fitted.posterior, Draws):
        return _values_of(fitted, name, *posterior.pooled)
    return _values_of(
        fitted, name, np.empty(0), posterior.sample_hyper(np.random.default_rng(0), 4000)
    )


def _estimate(fitted: Fitted, name: str) -> float:
    if name in fitted.names:
        return float(fitted.coefficients(fitted.posterior.mean)[fitted.names.index(name)])
    return float(fitted.posterior.hyper_interval(0.5).mean[_position(fitted, name)])


def _density(fitted: Fitted, name: str) -> _Curve:
    """Return points over the bulk of a marginal posterior, and its density there."""
    posterior = fitted.posterior
    if isinstance(posterior, Draws) or (
        isinstance(posterior, Weighted) and name not in fitted.names
    ):
        draws = _draws(fitted, name)
        at = np.linspace(*_bulk(draws), 200)
        return at, _smoothed(draws, at, _support(fitted, name))
    if name not in fitted.names:
        # Only a hyperparameter's quantiles are at hand, so its cdf is differenced.
        probs = 2 * ndtr(np.arange(0.05, 3.2, 0.1)) - 1
        ends = np.array([posterior.hyper_interval(prob)[2:] for prob in probs])
        lower, upper = ends[:, :, _position(fitted, name)].T
        edges, mass = np.append(lower[::-1], upper), np.diff(np.append(-probs[::-1], probs)) / 2
        at, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        kept = (widths > 0) & (at <= upper[0] + 8 * (upper[7] - lower[7]))
        return at[kept], mass[kept] / widths[kept]
    shift, k = fitted.reported[1], fitted.names.index(name)
    marginal = posterior.marginal(fitted.rows_of([k]))
    at = np.linspace(*_clipped(*np.ravel([marginal.interval(p) for p in (0.999, 0.5)])), 200)
    return at + shift[k], np.exp([marginal.log_density(at[[j]])[0] for j in range(len(at))])


def _clipped(low: float, high: float, lower: float, upper: float) -> tuple[float, float]:
    """Keep heavy tails, between ``low`` and ``high``, from squeezing the quartiles to a line."""
    reach = 6 * (upper - lower)
    return max(low, lower - reach), min(high, upper + reach)


def _bulk(draws: np.ndarray) -> tuple[float, float]:
    return _clipped(*np.quantile(draws, [_TAIL, 1 - _TAIL, 0.25, 0.75]))


def _smoothed(draws: np.ndarray, at: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    width = np.ptp(np.quantile(draws, [0.25, 0.75])) * len(draws) ** -0.2
    return theme.kernel_density(draws, at, width, ends)


def _histogram(ax: Axes, draws: np.ndarray, **style: Any) -> Any:
    counts, edges = np.histogram(draws, 36, _bulk(draws))
    density = counts / len(draws) / np.diff(edges)
    return ax.stairs(density, edges, fill=True, color=theme.BLUE, alpha=0.35, linewidth=0, **style)


def _prior_near(draws: np.ndarray, low: float, high: float, ends: tuple[float, float]) -> _Curve:
    """Return the prior over the posterior's range, and a few times further if it reaches there."""
    first, last = _bulk(draws)
    reach = 1.5 * (high - low) or np.inf
    low, high = min(low, max(first, low - reach)), max(high, min(last, high + reach))
    at = np.linspace(low, high, 120)
    around = np.quantile(draws, np.linspace(0.001, 0.9, 30))
    density = _smoothed(draws, np.append(at, around), ends)
    return at, density[: len(at)] / density.max()


def _finish(axes: np.ndarray, names: list[str], entries: list, notes: list[str], own: bool) -> None:
    for each, name in zip(axes, names, strict=True):
        theme.label(each, theme.short(name, 36))
        each.set(yticks=[], ylim=(0, None))
        each.spines["left"].set_visible(False)
        each.xaxis.set_major_locator(MaxNLocator(4))
    note = " ".join(filter(None, notes))
    if own:
        theme.legend(axes[0].figure, entries, loc="outside upper center", ncols=len(entries))
        if note:
            axes[0].figure.supxlabel(note, fontsize=9, color=theme.INK)
    else:
        theme.legend(axes[0], entries)
        theme.label(axes[0], note=note)
