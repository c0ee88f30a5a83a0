"""Residual diagnostics and prior-data conflict: the seven tests of `Fit.check`.

A check fails only on strong evidence of an effect large enough to matter. A row with a count is
that many rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import betainc, chdtr, chdtrc, ndtri

from bayeslin._answers.queries import observations_of
from bayeslin._diagnostics import generalised_checks, parameter_tables
from bayeslin._diagnostics.dependence import Dependence
from bayeslin._diagnostics.findings import (
    ALPHA,
    MEAN,
    Finding,
    as_table,
    bin_means,
    binned_by,
    in_mean,
    with_smooths,
)
from bayeslin._diagnostics.loo import named
from bayeslin._diagnostics.missing_codes import codes_in_rows
from bayeslin._diagnostics.residuals import Residuals
from bayeslin._diagnostics.suggestions import Suggestions, quoted
from bayeslin._engines.fitted import Fitted
from bayeslin._engines.sparse_prior_conflict import conflicts_of
from bayeslin._sufficient import Rows
from bayeslin._sufficient.array_pass import factor_of
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._terms.rows import quantiles

_MAX_PREDICTORS, _MAX_PAIRED = 30, 8  # bound the time and the multiplicity
_MAX_RATINGS = 11  # a scale from 0 to 10
_PRIORS = ("prior", "intercept_prior", "sigma", "scale_prior", "correlation_prior", "noise_prior")


def check(fitted: Fitted, rows: Rows, data: Any) -> pd.DataFrame:
    if not fitted.problem.noise.additive:
        return generalised_checks.check(fitted, rows, data)
    residuals, suggest = Residuals(fitted, rows), Suggestions(fitted, rows, data)
    predictors = dict(islice(suggest.numbers.items(), _MAX_PREDICTORS))
    along = {f"`{name}`": x for name, x in predictors.items()}
    dependence = Dependence(fitted.dataset.design, rows, residuals, suggest.table, ALPHA)
    prior = _prior(fitted, rows, residuals, suggest)
    dispersion = _dispersion(fitted, rows, residuals, suggest, dependence)
    noise = _constant_noise(fitted, rows, residuals, suggest, along, dispersion)
    shape = _shape(fitted, rows, residuals, suggest, along)
    # These faults also show as outliers or bad coverage, which the same change then removes.
    causes = [each.refit for each in (prior, dispersion, noise) if each and each.refit]
    tails = causes[0] if causes else _for_tails(fitted, residuals, suggest) or shape.refit
    code = next(codes_in_rows(fitted, rows), None)
    findings = {
        "coverage": dispersion or _coverage(fitted, residuals, tails),
        "outliers": Finding(code) if code else _outliers(residuals.scores, rows, tails),
        "leverage": _leverage(fitted, rows, residuals),
        "shape": shape,
        "constant noise": noise,
        "independence": _independence(dependence, rows, suggest),
        "prior": prior,
    }
    return as_table(findings)


def _coverage(fitted: Fitted, residuals: Residuals, refit: str) -> Finding:
    coverage = np.average(np.abs(residuals.scores) < ndtri(0.95), weights=residuals.counts)
    # Under autoregression, a row's leave-one-out residual shares its neighbours' noise.
    n = residuals.n / residuals.design_effect / (2 if fitted.problem.noise.order else 1)
    inside, outside = n * coverage, n * (1 - coverage)
    p_value = 2 * min(
        betainc(outside + 1e-9, inside + 1, 0.1), betainc(inside + 1e-9, outside + 1, 0.9)
    )
    found = f"90% intervals hold {coverage:.0%} of the rows when each is left out"
    if p_value > ALPHA or abs(coverage - 0.9) < 0.025:
        return Finding(f"{found}.", ok=True)
    return Finding(f"{found}: they are too {'narrow' if coverage < 0.9 else 'wide'}.", refit)


def _dispersion(
    fitted: Fitted, rows: Rows, residuals: Residuals, suggest: Suggestions, dependence: Dependence
) -> Finding | None:
    """Test known sds by Cochran's Q."""
    df, ratio = residuals.df, residuals.dispersion
    if not fitted.problem.sigma_known or df < 1 or abs(np.log(ratio or 1e-300)) < 0.2:
        return None
    if min(chdtr(df, df * ratio), chdtrc(df, df * ratio)) > ALPHA:
        return None
    fault = "narrow" if ratio > 1 else "wide"
    text = (
        f"The residuals' sd is {ratio**0.5:.2g} times the known sigma (Cochran's Q is "
        f"{df * ratio:.4g} on {df:.0f} df), so intervals are too {fault}."
    )
    far = _outlying(residuals.scores, rows)
    rest = rows.counts[~far] @ residuals.white[~far] ** 2
    by_outliers = 0 < far.sum() <= max(1, df / 50) and chdtrc(df, rest) > 0.05
    if by_outliers and (refit := _for_tails(fitted, residuals, suggest)):
        return Finding(text, refit)
    heterogeneous = ratio > 1 and fitted.dataset.roles.sigma and rows.counts.max() == 1
    if heterogeneous and all(len(g.levels) < df for g in fitted.dataset.design.groupings):
        return Finding(text, suggest.heterogeneity(dependence.group_terms()))
    return Finding(text, suggest.refit(**suggest.estimated_sigma()))


def _for_tails(fitted: Fitted, residuals: Residuals, suggest: Suggestions) -> str:
    """Suggest a log for a skew, and Student-t noise for heavy tails where `fit` takes it."""
    z, counts = residuals.scores, residuals.counts
    low, middle, high = quantiles(z, counts, [0.05, 0.5, 0.95])
    if suggest.can_log and residuals.n > 50 and high - middle > 1.6 * (middle - low):
        return suggest.refit(log=True)
    heavy = counts @ z**4 * residuals.n > 3 * (counts @ z**2) ** 2
    if heavy and fitted.problem.noise.gaussian and fitted.problem.noise.constant:
        return suggest.refit(likelihood="bl.StudentT()")
    return ""


def _outlying(z: np.ndarray, rows: Rows) -> np.ndarray:
    return np.abs(z) > -ndtri(ALPHA / (2 * rows.counts.sum()))


def _outliers(z: np.ndarray, rows: Rows, refit: str) -> Finding:
    if not (far := _outlying(z, rows)).any():
        return Finding("No row is further from the others' prediction than chance allows.", ok=True)
    return Finding(
        f"Far from what the others predict: {named(rows.index, far)}. Look for a mistake in the "
        f"data{'' if refit else ', or fit without such rows and compare'}.",
        refit,
    )


def _leverage(fitted: Fitted, rows: Rows, residuals: Residuals) -> Finding:
    """Find rows with a Cook's distance above 1, and rows that alone set a number's slope."""
    z, h, design = residuals.scores, residuals.leverage, fitted.dataset.design
    cooks = h / np.maximum(1 - h, 1e-12) / max(rows.counts @ h, 1e-12)  # over z²
    # The more rows could have such a distance, the larger a residual chance gives one of them.
    found = (np.abs(z) > -ndtri(ALPHA / 2 / max(np.sum(cooks > 1 / 16), 1))) & (z**2 * cooks > 1)
    # A level's or a smooth's own coefficients follow a lone row by design.
    fixed = [k for term in design.terms if term.kind == "fixed" for k in term.columns]
    if (h > 0.95).any() and 0 < len(fixed) < 0.15 * residuals.n - 1:
        x = rows.x[:, [k for k in fixed if len(np.unique(rows.x[:, k])) > 2]]
        x = (x - np.average(x, axis=0, weights=rows.counts)) * np.sqrt(rows.counts)[:, None]
        alone = (orth(x / np.linalg.norm(x, axis=0)) ** 2).sum(axis=1) if x.size else 0
        found |= (h > 0.95) & (alone / rows.counts + 1 / residuals.n > 0.95)
    if not found.any():
        return Finding("No single row decides the fit.", ok=True)
    return Finding(
        f"Part of the fit rests on {named(rows.index, found)}, with no similar rows to check "
        "against. Verify those values, or fit without them and compare."
    )


def _indicators(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float)


def _shape(
    fitted: Fitted,
    rows: Rows,
    residuals: Residuals,
    suggest: Suggestions,
    along: dict[str, np.ndarray],
) -> Finding:
    """Test for lack of fit between fifths of the fitted values or a predictor, beyond a line."""
    # Random effects follow their own rows' noise, which would pass for a pattern.
    binned = dict(binned_by({MEAN: residuals.fixed_mean} | in_mean(fitted, along), rows.counts))
    found = {}
    for name, (values, bins) in binned.items():
        p_value, excess, steps = residuals.test_columns(values, _indicators(bins))
        pattern, line = np.append(0, steps)[bins], values - values.mean()
        pattern -= line * (rows.counts @ (line * pattern)) / (rows.counts @ line**2)
        if p_value < ALPHA / len(binned) and np.ptp(bin_means(pattern, rows.counts, bins)) > 0.3:
            found[name] = excess
    if not found:
        return Finding("The residuals show no pattern along the mean or a predictor.", ok=True)
    curved = sorted(found.keys() - {MEAN}, key=found.__getitem__, reverse=True)[:4]
    best = found[curved[0]] if curved else 0
    text = "The residuals follow a pattern along {}, so the model misses some of the curve."
    if found.get(MEAN, 0) > 1.3 * best:
        excess, term = max(_interactions(residuals, suggest), default=(0, ""))
        if excess > found[MEAN]:
            return Finding(text.format(MEAN), suggest.refit([term]))
        if suggest.can_log:
            return Finding(text.format(MEAN), suggest.refit(log=True))
    if not curved:
        return Finding(f"{text.format(MEAN)} Try a transform of the response, or an interaction.")
    refit = with_smooths(fitted, suggest, curved)
    return Finding(text.format(" and ".join(curved)), refit)


def _interactions(residuals: Residuals, suggest: Suggestions) -> Iterator[tuple[float, str]]:
    columns = {quoted(name): (x - x.mean())[:, None] for name, x in suggest.numbers.items()}
    columns |= {suggest.category(name): _indicators(c) for name, c in suggest.levels.items()}
    for (a, one), (b, other) in combinations(islice(columns.items(), _MAX_PAIRED), 2):
        if one.shape[1] * other.shape[1] <= _MAX_PREDICTORS:
            products = (one[:, :, None] * other[:, None]).reshape(len(one), -1)
            yield residuals.test_columns(residuals.fixed_mean, products)[1], f"{a}:{b}"


def _constant_noise(
    fitted: Fitted,
    rows: Rows,
    residuals: Residuals,
    suggest: Suggestions,
    along: dict[str, np.ndarray],
    dispersion: Finding | None,
) -> Finding:
    """Test for heteroscedasticity: Kruskal–Wallis on the absolute residuals, between bins."""
    z, counts = residuals.standardised, rows.counts
    # A shrunken mean follows its own row's residual, and would sort the rows by that.
    means = (m for m in (residuals.mean, residuals.fixed_mean) if _unrelated(m, z, counts))
    along = {MEAN: next(means, 0 * z)} | along
    along["the known sigma" if fitted.dataset.roles.sigma else "the weights"] = rows.precision
    tested = residuals.leverage < 1 - 1e-4  # a row with a coefficient of its own has no residual
    sizes, counts = np.abs(z[tested]), counts[tested]
    along = {name: values[tested] for name, values in along.items()}
    binnings = {name: each.bins for name, each in binned_by(along, counts)}
    for name, codes in suggest.levels.items():
        binnings[f"`{name}`"] = np.unique(codes[tested], return_inverse=True)[1]
    which = np.unique(sizes, return_inverse=True)[1]
    ties = np.bincount(which, counts)
    ranks = (ties.cumsum() - (ties + counts.sum()) / 2)[which]
    variance = counts @ ranks**2 / max(counts.sum(), 1) * residuals.design_effect
    for name, bins in binnings.items() if variance and residuals.dispersion > 1e-7 else ():
        between = np.bincount(bins, counts) @ bin_means(ranks, counts, bins) ** 2 / variance
        typical = bin_means(sizes, counts, bins)
        ratio = typical.max() / max(typical.min(), 1e-3)
        if chdtrc(bins.max(), between) < ALPHA / len(binnings) and ratio > 1.3:
            text = (
                f"The noise changes with {name}, by a factor of {ratio:.1f} (heteroscedasticity), "
                "so intervals are too narrow in some places and too wide in others."
            )
            if dispersion and name == "the known sigma" and typical[-1] > typical[0]:
                return Finding(text, dispersion.refit)  # heterogeneity shows most in precise rows
            return _for_noise(text, fitted, rows, residuals, suggest, name == "the weights")
    return Finding("The noise does not change with the mean or a predictor.", ok=True)


def _unrelated(mean: np.ndarray, z: np.ndarray, counts: np.ndarray) -> bool:
    a, b = (v - np.average(v, weights=counts) for v in (mean, z))
    return bool((counts @ (a * b)) ** 2 < 0.2**2 * (counts @ a**2) * (counts @ b**2))


def _for_noise(
    text: str, fitted: Fitted, rows: Rows, residuals: Residuals, suggest: Suggestions, weights: bool
) -> Finding:
    if len(np.unique(rows.y)) <= _MAX_RATINGS:
        return Finding(f"{text} That is usual for a response with few values, such as a rating.")
    sizes, mean = np.abs(residuals.standardised), residuals.mean
    upper = (mean > np.average(mean, weights=rows.counts)).astype(int)
    log = bool(suggest.can_log and 0 < upper.sum() < len(upper))
    if log:  # only where it would even out the noise
        noise, size = (bin_means(v, rows.counts, upper) for v in (sizes, rows.y))
        log = bool(1.1 * noise[0] < noise[1] < noise[0] * (size[1] / size[0]) ** 3)
    terms = suggest.noise_terms(sizes)
    # No noise formula can follow the random effects.
    if log and not (terms and np.var(mean - residuals.fixed_mean) < np.var(residuals.fixed_mean)):
        return Finding(text, suggest.refit(log=True))
    if weights and fitted.dataset.roles.weights is True:
        return Finding(text, suggest.refit(weights="None"))
    if not terms:
        return Finding(f"{text} Give the noisier rows smaller `weights`.")
    options = suggest.estimated_sigma() if fitted.problem.sigma_known else {}
    text += " A log response may suit too." * log
    return Finding(text, suggest.refit(noise=terms, **options))


def _independence(dependence: Dependence, rows: Rows, suggest: Suggestions) -> Finding:
    if text := dependence.finding(suggest):
        return Finding(text)
    if rows.counts.max() > 1:
        return Finding("No grouping is missing. Rows with counts have no order to test.", ok=True)
    return Finding("The residuals show no serial correlation and no missing grouping.", ok=True)


def _prior(fitted: Fitted, rows: Rows, residuals: Residuals, suggest: Suggestions) -> Finding:
    hyper = fitted.posterior.hyper_interval(0.02)
    scales = np.where(np.isnan(hyper.lower), hyper.mean, hyper.lower)  # medians always exist
    problem, residual = fitted.problem, rows.y - residuals.mean
    if fitted.is_point:
        # The joint mode's sigma divides by n, and not by the residual df. That is not the prior.
        joint = problem.only_sigma and not problem.sigma_known and residuals.df >= 1
        correction = np.sqrt(residuals.n / residuals.df) if joint else 1
        scales[problem.hypers.place("sigma")] = problem.hypers.sigma(residuals.hyper) * correction
    if not problem.noise.constant:
        problem = replace(problem, lagged=lagged_of(fitted.dataset.design, rows))
    if not problem.noise.gaussian:
        # Student-t noise is Gaussian with these weights, so outliers do not look like a conflict.
        df, sigma = problem.hypers.value("df", scales), problem.hypers.sigma(scales)
        weight = (df + 1) / (df / rows.precision + (residual / sigma) ** 2)
        seen = observations_of(rows).as_dense(problem.coordinates)
        problem = problem.with_rows(factor_of(seen.x, seen.y, weight, seen.counts))
    for p_value, name, evidence in conflicts_of(problem, fitted.names, fitted.posterior, scales):
        if p_value > ALPHA:
            continue
        sds = {each.name: each.prior for each in problem.hypers.parameters if each.block}
        text = "The priors pull the fit away from the data."
        if name is not None:
            prior = (parameter_tables.priors(fitted) | sds).get(name)
            text = f"The prior on `{name}`{f', {prior},' if prior else ''} conflicts with the data."
        stated = [k for k in _PRIORS if getattr(fitted.options, k) is not None]
        stated = [k for k in stated if k != "sigma" or not problem.sigma_known]
        blamed = [k for k in stated if k in _options_on(name)] or stated
        changes: dict[str, Any] = dict.fromkeys(blamed, "None") or {"prior": "bl.Flat()"}
        refit = suggest.refit(**changes)
        return Finding(f"{text} {evidence}{' ' * bool(evidence)}Check the units.", refit)
    return Finding("The data do not contradict the priors.", ok=True)


def _options_on(name: str | None) -> tuple[str, ...]:
    """Return the options that can state a parameter's prior."""
    if name is None:
        return _PRIORS
    if name.startswith("sd("):
        return ("prior",) if name == "sd(coef)" else ("scale_prior", "noise_prior")
    return {"sigma": ("sigma",), "Intercept": ("intercept_prior",)}.get(name, ("prior",))
