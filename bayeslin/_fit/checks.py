"""Tests, on leave-one-out residuals, of the assumptions that the intervals rest on.

A check fails only on strong evidence of an effect large enough to matter. A row with a count is
that many rows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, chdtrc, ndtri

from bayeslin._engines.conflict import conflicts_of
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import tables
from bayeslin._fit.cures import Cures
from bayeslin._fit.observed import Forecaster
from bayeslin._fit.queries import observations_of, query_of
from bayeslin._fit.validation import left_out, named
from bayeslin._posterior.neighbours import Neighbours
from bayeslin._summary import Rows
from bayeslin._summary.kernel import factor_of
from bayeslin._summary.lagged import lagged_of
from bayeslin._terms.rows import quantiles

Finding = tuple[bool, str]
Binnings = dict[str, np.ndarray]

_FALSE_ALARM = 1e-3  # for each check
_MAX_PREDICTORS, _BINS, _MIN_BIN_ROWS = 30, 5, 6
_MAX_RATINGS = 11
_ANY_TIME = 'a formula and noise="~ ar(t)", where t is a column of times'


def check(fitted: Fitted, rows: Rows, data: Any) -> pd.DataFrame:
    apart, query = left_out(fitted, rows), query_of(fitted, rows)
    z = ndtri(np.clip(np.nan_to_num(apart.cdf, nan=0.5), 1e-15, 1 - 1e-15))
    hyper = fitted.posterior.hyper_interval(0.02)
    scales = np.where(np.isnan(hyper.lower), hyper.mean, hyper.lower)  # medians always exist
    noise = query.noise * np.nan_to_num(hyper.mean[0] ** 2 + hyper.sd[0] ** 2, nan=scales[0] ** 2)
    if not fitted.problem.noise.constant:
        noise = Forecaster(fitted, fitted.posterior, False).sds(_middle(fitted), query)[0] ** 2
    leverage = np.minimum(fitted.posterior.variance_of(query.rows) / noise, 1)
    fit, counts = query.rows @ fitted.posterior.mean + query.level, rows.counts
    bins = shapes = dict(_binnings(fitted, rows, fit))
    if fitted.dataset.design.groupings:
        # A level's effect follows its own rows' noise, which would pass for a pattern.
        plain = fitted.problem.coordinates.rows(rows.x)
        overall = plain @ fitted.posterior.mean[: plain.shape[1]] + query.level
        shapes = dict(_binnings(fitted, rows, overall))
        bins = dict(_binnings(fitted, rows, np.where(np.isnan(apart.mean), fit, apart.mean)))
    cures = Cures(fitted.dataset.design, rows, data)
    levels = {f"`{name}`": codes for name, codes in cures.levels()}
    findings = {
        "coverage": _coverage(z, counts),
        "outliers": _missing_code(fitted, rows)
        or _outliers(z, rows, fitted.problem.noise.constant),
        "leverage": _leverage(z, leverage, rows),
        "shape": _shape(z, counts, shapes),
        "constant noise": _constant_noise(
            z, counts, bins | levels, lambda: _noise_cure(fitted, rows, fit, z, cures)
        ),
        "independence": _independence(*_in_turn(fitted, rows, z), counts, leverage, cures),
        "prior": _prior(fitted, rows, rows.y - fit, scales),
    }
    table = pd.DataFrame.from_dict(findings, orient="index", columns=["ok", "finding"])
    return table.rename_axis("check")


def _middle(fitted: Fitted) -> np.ndarray:
    """Return typical hyperparameters as inference holds them, (1, H)."""
    return np.median(fitted.posterior.node_values, axis=0, keepdims=True)  # type: ignore[attr-defined]


def _in_turn(fitted: Fitted, rows: Rows, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return residuals that should be independent, and whether each follows the one before."""
    if not fitted.problem.noise.order:
        return z, np.arange(len(z)) > 0
    found = Neighbours(fitted.problem, rows)
    residuals = (found.y - found.rows @ fitted.posterior.mean)[None]
    return found.whitened(found.bands(_middle(fitted)), residuals)[0], np.isfinite(found.gaps)


def _coverage(z: np.ndarray, counts: np.ndarray) -> Finding:
    n, inside = int(counts.sum()), int(counts[np.abs(z) < ndtri(0.95)].sum())
    chance = 2 * min(betainc(n - inside, inside + 1, 0.1), betainc(inside, n - inside + 1, 0.9))
    found = f"90% intervals hold {inside / n:.0%} of the rows when each is left out"
    if chance > _FALSE_ALARM or abs(inside / n - 0.9) < 0.025:
        return True, f"{found}."
    fault = "narrow" if inside < 0.9 * n else "wide"
    return False, f"{found}: they are too {fault}. Check the other findings, and any known sigma."


def _missing_code(fitted: Fitted, rows: Rows) -> Finding | None:
    """Find a value that repeats far from the rest. Many of them hide from a test of outliers."""
    design = fitted.dataset.design
    columns = {design.response: rows.y}
    for name, variable in design.variables.items():
        if variable.kind == "number" and name in design.names[: design.width]:
            columns[name] = rows.x[:, design.names.index(name)]
    for name, column in columns.items():
        for value in (column.min(), column.max()):
            times = rows.counts[column == value].sum()
            if times > 2 and _is_code(value, np.unique(column), column is rows.y):
                return False, (
                    f"`{name}` is exactly {value:g} in {times:.0f} rows, far from its other "
                    "values. If that stands for a missing value, set it to NaN, or read the file "
                    f'with missing_marks=["{value:g}"].'
                )
    return None


def _is_code(value: float, distinct: np.ndarray, is_response: bool) -> bool:
    others = distinct[1:] if value == distinct[0] else distinct[-2::-1]  # the nearest first
    if len(others) < 3:
        return False
    gap, many = abs(others[0] - value), len(others) >= 10
    nines = bool(re.fullmatch(r"-?9(9+|9*[78])(\.9+)?", f"{value:.12g}"))
    negative = value < 0 and value == round(value)
    if gap > np.ptp(others):  # a predictor can be so by design, as doses are
        return nines or negative or (is_response and many and value != 0)
    apart = many and gap > abs(others[max(len(others) // 10, 5)] - others[0])
    return apart and (nines or (negative and others[0] >= 0))


def _outliers(z: np.ndarray, rows: Rows, constant: bool) -> Finding:
    far = np.abs(z) > -ndtri(_FALSE_ALARM / (2 * rows.counts.sum()))
    if not far.any():
        return True, "No row is further from the others' prediction than chance allows."
    cure = "with likelihood=bl.StudentT()" if constant else "without such rows and compare"
    return False, (
        f"Far from what the others predict: {named(rows.index, far)}. Look for a mistake in the "
        f"data, or fit {cure}."
    )


def _leverage(z: np.ndarray, leverage: np.ndarray, rows: Rows) -> Finding:
    total = rows.counts @ leverage
    sways = (np.abs(z) > 3.3) & (z**2 * leverage > total * (1 - leverage))
    alone = (leverage > 0.95) & (total < 0.15 * rows.counts.sum())
    if not (sways | alone).any():
        return True, "No single row decides the fit."
    return False, (
        f"Part of the fit rests on {named(rows.index, sways | alone)}, with no similar rows to "
        "check against. Verify those values, or fit without them and compare."
    )


def _binnings(fitted: Fitted, rows: Rows, mean: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the rows' bins along the fitted mean, then along each column that is a whole term."""
    terms = [term for term in fitted.dataset.design.terms if len(term.columns) == 1]
    terms = [term for term in terms if term.kind != "group"]
    along = {f"`{term.name}`": rows.x[:, term.columns[0]] for term in terms[:_MAX_PREDICTORS]}
    count = min(_BINS, int(rows.counts.sum()) // _MIN_BIN_ROWS)
    for name, values in ({"the mean": mean} | along).items() if count > 1 else ():
        edges = quantiles(values, rows.counts, np.arange(1, count) / count)
        # Rows on an edge get a bin of their own only if there are many, as in a 0/1 column.
        tied = [edge for edge in edges if rows.counts[values == edge].sum() >= _MIN_BIN_ROWS]
        codes = np.searchsorted(edges, values) + np.searchsorted(tied, values, side="right")
        bins = np.unique(codes, return_inverse=True)[1]
        if bins.any():
            yield name, bins


def _bin_means(values: np.ndarray, counts: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins, counts * values) / np.bincount(bins, counts)


def _differing(
    values: np.ndarray, counts: np.ndarray, binnings: Binnings
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the bins' means where the values' ranks differ between bins (Kruskal and Wallis)."""
    which = np.unique(values, return_inverse=True)[1]
    ties = np.bincount(which, counts)
    ranks = (ties.cumsum() - (ties + counts.sum()) / 2)[which]
    variance = np.average(ranks**2, weights=counts)
    for name, bins in binnings.items() if variance else ():
        between = np.bincount(bins, counts) @ _bin_means(ranks, counts, bins) ** 2 / variance
        if chdtrc(bins.max(), between) < _FALSE_ALARM / len(binnings):
            yield name, _bin_means(values, counts, bins)


def _shape(z: np.ndarray, counts: np.ndarray, binnings: Binnings) -> Finding:
    for name, means in _differing(z, counts, binnings):
        if np.ptp(means) > 0.3:
            return False, (
                f"The residuals follow a pattern along {name}, so the model misses some of the "
                "curve. Try a smooth term s(x), a transform or an interaction."
            )
    return True, "The residuals show no pattern along the mean or a predictor."


def _constant_noise(
    z: np.ndarray, counts: np.ndarray, binnings: Binnings, cure: Callable[[], str]
) -> Finding:
    for name, sizes in _differing(np.abs(z), counts, binnings):
        if (ratio := sizes.max() / max(sizes.min(), 1e-3)) > 1.3:
            return False, (
                f"The noise changes with {name}, by a factor of {ratio:.1f}, so intervals are too "
                f"narrow in some places and too wide in others. {cure()}"
            )
    return True, "The noise does not change with the mean or a predictor."


def _noise_cure(fitted: Fitted, rows: Rows, mean: np.ndarray, z: np.ndarray, cures: Cures) -> str:
    """Offer a log only where it exists, was not taken already, and would even out the noise."""
    if len(np.unique(rows.y)) <= _MAX_RATINGS:
        return "That is usual for a response with few values, such as 0 and 1 or a rating."
    name = fitted.dataset.design.response
    logged = re.search(r"(?<![a-z])(log|ln|sqrt)|(log|ln)(?![a-z])", name, re.IGNORECASE)
    formula = cures.for_uneven(np.abs(z))
    first = f"Fit with {formula}. " if formula else ""
    upper = mean > np.average(mean, weights=rows.counts)
    if rows.y.min() > 0 and not logged and 0 < upper.sum() < len(upper):
        noise, size = (_bin_means(v, rows.counts, upper.astype(int)) for v in (np.abs(z), rows.y))
        if 1.1 * noise[0] < noise[1] < noise[0] * (size[1] / size[0]) ** 3:
            return f"{first}{'Or try' if first else 'Try'} a log response, or `weights`."
    return f"{first}{'Or give' if first else 'Give'} the noisier rows smaller `weights`."


def _independence(
    z: np.ndarray, follows: np.ndarray, counts: np.ndarray, leverage: np.ndarray, cures: Cures
) -> Finding:
    if counts.max() > 1:
        return True, "Not tested: rows with counts do not say in which order they occurred."
    centred = z - z.mean()
    total = max(centred @ centred, 1e-300)
    correlation = (centred * follows)[1:] @ centred[:-1] / total
    limit = max(-ndtri(_FALSE_ALARM / 2) / np.sqrt(len(z)), 0.1)
    # Fitting itself makes the residuals of similar rows negatively correlated.
    if -limit - leverage.mean() / max(1 - leverage.mean(), 1e-3) < correlation < limit:
        return True, "Neighbouring rows have no notable correlation in their residuals."
    partial = (centred[2:] @ centred[:-2] / total - correlation**2) / max(1 - correlation**2, 1e-9)
    formula = cures.for_correlated(1 + int(abs(partial) > max(2.5 / np.sqrt(len(z)), 0.08)))
    cure = f", or fit with {formula or _ANY_TIME}" if formula or not cures.has_series else ""
    return False, (
        f"The residuals of neighbouring rows are correlated ({correlation:.2f}), as in a time "
        "series, so the intervals are wrong, above all for forecasts. Add any missing trend, "
        f"season or group{cure}. Rows sorted by the response show this too, harmlessly."
    )


def _prior(fitted: Fitted, rows: Rows, residual: np.ndarray, scales: np.ndarray) -> Finding:
    problem = fitted.problem
    if not problem.noise.constant:
        problem = replace(problem, lagged=lagged_of(fitted.dataset.design, rows))
    if not problem.noise.gaussian:
        # Student-t noise is Gaussian with these weights, so outliers do not pass for a pull.
        weight = (scales[-1] + 1) / (scales[-1] / rows.precision + (residual / scales[0]) ** 2)
        seen = observations_of(rows).spelled_out(problem.coordinates)
        problem = problem.with_rows(factor_of(seen.x, seen.y, weight, seen.counts))
    for chance, name, evidence in conflicts_of(problem, fitted.names, fitted.posterior, scales):
        if chance > _FALSE_ALARM:
            continue
        if name is None:
            return False, (
                f"The priors pull the fit away from the data. {evidence} Check their units, or "
                "widen them."
            )
        sds = {each.name: each.prior for each in problem.hypers.parameters if each.block}
        prior = (tables.priors(fitted) | sds).get(name)
        return False, (
            f"The prior on `{name}`{f', {prior},' if prior else ''} is in conflict with the data "
            f"and pulls the fit away from them. {evidence}{' ' * bool(evidence)}Check its units, "
            "or widen it."
        )
    return True, "The data do not contradict the priors."
