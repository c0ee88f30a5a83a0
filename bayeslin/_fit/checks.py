"""Tests, on leave-one-out residuals, of the assumptions that the intervals rest on.

A check fails only on strong evidence of an effect large enough to matter.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtr, chdtrc, ndtri

from bayeslin._compress import Rows
from bayeslin._fit import tables
from bayeslin._fit.queries import query_of
from bayeslin._fit.validation import left_out, named
from bayeslin._fitted import Fitted
from bayeslin._model.conflict import prior_conflict

Finding = tuple[bool, str]

_FALSE_ALARM = 1e-3  # for each check
_MAX_PREDICTORS, _BINS, _MIN_BIN_ROWS = 30, 5, 6


def check(fitted: Fitted, rows: Rows) -> pd.DataFrame:
    cdf, query = left_out(fitted, rows).cdf, query_of(fitted, rows)
    z = ndtri(np.clip(np.nan_to_num(cdf, nan=0.5), 1e-15, 1 - 1e-15))
    hyper = fitted.posterior.hyper_interval(0.02)
    scales = np.where(np.isnan(hyper.lower), hyper.mean, hyper.lower)  # medians always exist
    mean, root = fitted.posterior.moments()
    root = np.linalg.qr(root.T, mode="r").T
    noise = query.noise * np.nan_to_num(hyper.mean[0] ** 2 + hyper.sd[0] ** 2, nan=scales[0] ** 2)
    leverage = np.minimum(((query.rows @ root) ** 2).sum(axis=1) / noise, 1)
    bins = dict(_binnings(fitted, rows, query.rows @ mean + query.level))
    findings = {
        "coverage": _coverage(z, rows.counts),
        "outliers": _outliers(z, rows),
        "leverage": _leverage(z, leverage, rows),
        "shape": _shape(z, bins),
        "constant noise": _constant_noise(z, bins),
        "independence": _independence(z, leverage),
        "prior": _prior(fitted, scales),
    }
    table = pd.DataFrame.from_dict(findings, orient="index", columns=["ok", "finding"])
    return table.rename_axis("check")


def _coverage(z: np.ndarray, counts: np.ndarray) -> Finding:
    n, inside = int(counts.sum()), int(counts[np.abs(z) < ndtri(0.95)].sum())
    chance = 2 * min(bdtr(inside, n, 0.9), bdtr(n - inside, n, 0.1))
    found = f"90% intervals hold {inside / n:.0%} of the rows when each is left out"
    if chance > _FALSE_ALARM or abs(inside / n - 0.9) < 0.025:
        return True, f"{found}."
    fault = "narrow" if inside < 0.9 * n else "wide"
    return False, f"{found}: they are too {fault}. Check the other findings, and any known sigma."


def _outliers(z: np.ndarray, rows: Rows) -> Finding:
    far = np.abs(z) > -ndtri(_FALSE_ALARM / (2 * rows.counts.sum()))
    if not far.any():
        return True, "No row is further from the others' prediction than chance allows."
    return False, (
        f"Far from what the others predict: {named(rows.index, far)}. Look for a mistake in the "
        "data, or fit with likelihood=bl.StudentT()."
    )


def _leverage(z: np.ndarray, leverage: np.ndarray, rows: Rows) -> Finding:
    sways = (np.abs(z) > 3.3) & (z**2 * leverage > leverage.sum() * (1 - leverage))
    alone = (leverage > 0.95) & (leverage.mean() < 0.15)
    if not (sways | alone).any():
        return True, "No single row decides the fit."
    return False, (
        f"Part of the fit rests on {named(rows.index, sways | alone)}, with no similar rows to "
        "check against. Verify those values, or fit without them and compare."
    )


def _binnings(fitted: Fitted, rows: Rows, mean: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the rows' bins along the fitted mean, then along each column that is a whole term."""
    terms = [term for term in fitted.dataset.design.terms if len(term.columns) == 1]
    along = {f"`{term.name}`": rows.x[:, term.columns[0]] for term in terms[:_MAX_PREDICTORS]}
    count = min(_BINS, len(mean) // _MIN_BIN_ROWS)
    for name, values in ({"the mean": mean} | along).items() if count > 1 else ():
        edges = np.quantile(values, np.arange(1, count) / count, method="lower")
        # Rows on an edge get a bin of their own only if there are many, as in a 0/1 column.
        tied = [edge for edge in edges if (values == edge).sum() >= _MIN_BIN_ROWS]
        codes = np.searchsorted(edges, values) + np.searchsorted(tied, values, side="right")
        bins = np.unique(codes, return_inverse=True)[1]
        if bins.any():
            yield name, bins


def _differing(values: np.ndarray, binnings: dict[str, np.ndarray]) -> Iterator[str]:
    """Yield the binnings between whose bins the values' ranks differ (Kruskal and Wallis)."""
    ranks = pd.Series(values).rank().to_numpy() - (len(values) + 1) / 2
    for name, bins in binnings.items() if ranks.any() else ():
        between = (np.bincount(bins, ranks) ** 2 / np.bincount(bins)).sum() / ranks.var()
        if chdtrc(bins.max(), between) < _FALSE_ALARM / len(binnings):
            yield name


def _shape(z: np.ndarray, binnings: dict[str, np.ndarray]) -> Finding:
    for name in _differing(z, binnings):
        if np.ptp(np.bincount(binnings[name], z) / np.bincount(binnings[name])) > 0.3:
            return False, (
                f"The residuals follow a pattern along {name}, so the model misses some of the "
                "curve. Try a smooth term s(x), a transform or an interaction."
            )
    return True, "The residuals show no pattern along the mean or a predictor."


def _constant_noise(z: np.ndarray, binnings: dict[str, np.ndarray]) -> Finding:
    for name in _differing(np.abs(z), binnings):
        sizes = np.bincount(binnings[name], np.abs(z)) / np.bincount(binnings[name])
        if (ratio := sizes.max() / max(sizes.min(), 1e-3)) > 1.3:
            return False, (
                f"The noise changes with {name}, by a factor of {ratio:.1f}, so intervals are too "
                "narrow in some places and too wide in others. Try a log response, or `weights`."
            )
    return True, "The noise does not change with the mean or a predictor."


def _independence(z: np.ndarray, leverage: np.ndarray) -> Finding:
    centred = z - z.mean()
    correlation = centred[1:] @ centred[:-1] / max(centred @ centred, 1e-300)
    limit = max(-ndtri(_FALSE_ALARM / 2) / np.sqrt(len(z)), 0.1)
    # Fitting itself makes the residuals of similar rows negatively correlated.
    if -limit - leverage.mean() / max(1 - leverage.mean(), 1e-3) < correlation < limit:
        return True, "Neighbouring rows have no notable correlation in their residuals."
    return False, (
        f"The residuals of neighbouring rows are correlated ({correlation:.2f}), as in a time "
        "series, so the intervals are wrong, above all for forecasts. Add the missing trend, "
        "season or group. Rows sorted by the response show this too, harmlessly."
    )


def _prior(fitted: Fitted, scales: np.ndarray) -> Finding:
    name, chance = prior_conflict(fitted.problem, fitted.names, scales)
    if chance > _FALSE_ALARM:
        return True, "The data do not contradict the priors."
    prior = tables.priors(fitted).get(name)
    return False, (
        f"The prior on `{name}`{f', {prior},' if prior else ''} is in conflict with the data and "
        "pulls the fit away from them. Check its units, or widen it."
    )
