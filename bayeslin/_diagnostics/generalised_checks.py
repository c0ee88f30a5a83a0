"""`Fit.check` under a likelihood with a link: tests of randomised quantile residuals.

They are Normal scores of leave-one-out PIT values, so standard Normal if the model is right.
"""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, kolmogorov, ndtr, ndtri

from bayeslin._diagnostics import dependence
from bayeslin._diagnostics.findings import (
    ALPHA,
    MEAN,
    Finding,
    as_table,
    binned_by,
    in_mean,
    with_smooths,
)
from bayeslin._diagnostics.generalised_conflict import prior_conflict
from bayeslin._diagnostics.generalised_loo import pit
from bayeslin._diagnostics.loo import named
from bayeslin._diagnostics.missing_codes import codes_in_rows
from bayeslin._diagnostics.suggestions import Suggestions, quoted
from bayeslin._engines.fitted import Fitted
from bayeslin._likelihoods import LIKELIHOODS
from bayeslin._sufficient import Rows

_MAX_OCCURRENCES = 1_000_000  # beyond that, rows with counts are sampled
_MAX_PREDICTORS = 30  # bounds the time and the multiplicity
# The least that matters: a ratio of variances, a step in sds, and a difference between cdfs.
_LEAST_RATIO, _LEAST_STEP, _LEAST_DISTANCE = 1.2, 0.2, 0.04


def check(fitted: Fitted, rows: Rows, data: Any) -> pd.DataFrame:
    tests = _Tests(fitted, rows, Suggestions(fitted, rows, data))
    zeros, shape, independence = tests.zeros(), tests.shape(), tests.independence()
    if (prior := prior_conflict(fitted, rows, tests.suggest)) and prior.refit:
        shape = shape._replace(refit=shape.refit and prior.refit)  # a smooth would not remove it
    blamed = (prior.refit if prior else "") or independence.refit or shape.refit
    dispersion = tests.dispersion(zeros, blamed)
    # These faults also show as outliers or bad calibration, which the same change then removes.
    cause = dispersion.refit or (zeros and zeros.refit) or shape.refit or blamed
    findings = {
        "calibration": tests.calibration(cause),
        "outliers": tests.outliers(cause),
        "shape": shape,
        "dispersion": dispersion,
        "zeros": zeros,
        "independence": independence,
        "prior": prior,
    }
    return as_table({name: each for name, each in findings.items() if each})


def _scores(u: np.ndarray) -> np.ndarray:
    return ndtri(u.clip(1e-10, 1 - 1e-10))  # as far as the quadrature reaches


class _Tests:
    """``at`` is the row of each occurrence, and ``z`` its residual."""

    def __init__(self, fitted: Fitted, rows: Rows, suggest: Suggestions) -> None:
        self.fitted, self.rows, self.suggest = fitted, rows, suggest
        self.likelihood, self.pit = fitted.problem.noise, pit(fitted, rows)
        counts = (rows.counts * np.isfinite(sum(self.pit))).astype(int)
        if not counts.any():
            raise ValueError("No row can be predicted from the others. Use proper priors.")
        if counts.sum() > _MAX_OCCURRENCES and counts.max() > 1:
            counts = np.random.default_rng(0).binomial(counts, _MAX_OCCURRENCES / counts.sum())
        self.at = np.repeat(np.arange(len(counts)), counts)
        self.u = self.pit.randomised(self.at)
        self.z = _scores(self.u)
        self.variance = float(np.mean(self.z**2))
        # The residuals of a level's rows are correlated, at worst in pairs.
        self.n = len(self.z) / (2 if rows.groups else 1)

    def _extended(self, *parameters: str) -> str:
        """Suggest the likelihood for the same kind of response that adds these parameters."""
        own = self.likelihood
        wanted = {each.name for each in own.defaults}
        for name, other in LIKELIHOODS.items():
            alike = (other.support, other.discrete) == (own.support, own.discrete)
            if alike and wanted < {each.name for each in other.defaults} == {*wanted, *parameters}:
                return self.suggest.refit(likelihood=f'"{name}"')
        return ""

    def _positives_overdispersed(self) -> bool:
        zero = self.pit.zero[self.at][own := self.rows.y[self.at] > 0]
        z = _scores((self.u[own] - zero) / np.maximum(1 - zero, 1e-300))
        return bool(len(z) > 1 and z.var() > _LEAST_RATIO**2)

    def zeros(self) -> Finding | None:
        """Compare the number of zeros in counts with the number predicted."""
        if not (self.likelihood.discrete and self.likelihood.support == (0, np.inf)):
            return None
        if self.likelihood.absorbs_intercept:  # categories, whose thresholds fit their frequencies
            return None
        p, found = self.pit.zero[self.at], np.count_nonzero(self.rows.y[self.at] == 0)
        text = f"There are {found:,} zeros, and the model predicts {p.sum():,.0f}"
        # On the square-root scale, where a small count is nearer Normal.
        z = 2 * (np.sqrt(found) - np.sqrt(p.sum())) * np.sqrt(p.sum() / max(p @ (1 - p), 1e-12))
        if ndtr(-z) > ALPHA or found - p.sum() < 0.02 * len(p):
            return Finding(f"{text}.", ok=True)
        more = ("shape",) * self._positives_overdispersed()
        return Finding(f"{text}: the counts are zero-inflated.", self._extended("zero_prob", *more))

    def dispersion(self, zeros: Finding | None, cause: str) -> Finding:
        n, ratio = self.n, self.variance
        text = f"The quantile residuals have a variance of {ratio:.2f}, where 1 is expected"
        p_value = 2 * min(chdtr(n, n * ratio), chdtrc(n, n * ratio))
        if p_value > ALPHA or 1 / _LEAST_RATIO < ratio < _LEAST_RATIO:
            return Finding(f"{text}.", ok=True)
        if ratio < 1:
            return Finding(f"{text}: the response is underdispersed, so intervals are too wide.")
        if zeros and zeros.refit and not (cause or self._positives_overdispersed()):
            cause = zeros.refit
        refit = cause or self._extended("shape") or (zeros.refit if zeros else "")
        if not refit and "trials" in self.rows.auxiliary:
            refit = self.suggest.heterogeneity([])
        return Finding(
            f"{text}: the response is overdispersed, so intervals are too narrow.", refit
        )

    def calibration(self, cause: str) -> Finding:
        """Test the PIT values for uniformity (Kolmogorov–Smirnov)."""
        u = np.sort(self.u)
        distance = np.abs(u - (np.arange(len(u)) + 0.5) / len(u)).max()
        if kolmogorov(distance * np.sqrt(self.n)) > ALPHA or distance < _LEAST_DISTANCE:
            return Finding("Predicted probabilities match the rows when each is left out.", ok=True)
        return Finding(
            f"Predicted probabilities are off by up to {distance:.2f} when each row is left out."
            + " Compare other likelihoods with bl.compare." * (not cause),
            cause,
        )

    def outliers(self, cause: str) -> Finding:
        if code := next(codes_in_rows(self.fitted, self.rows), None):
            return Finding(code)
        far = np.minimum(self.pit.high, 1 - self.pit.low) < ALPHA / (2 * len(self.z))
        if not far.any():
            text = "No row is further from the others' prediction than chance allows."
            return Finding(text, ok=True)
        return Finding(
            f"Far from what the others predict: {named(self.rows.index, far)}. Look for a mistake "
            "in the data.",
            cause,
        )

    def _between(self, codes: np.ndarray) -> tuple[float, float, np.ndarray]:
        """Return the p-value and variance ratio of the residuals' means by level, and the means."""
        codes = np.unique(codes[self.at], return_inverse=True)[1]
        means, df = np.bincount(codes, self.z) / np.bincount(codes), max(codes.max(), 1)
        ratio = np.sum((means[codes] - self.z.mean()) ** 2) / max(self.variance, 1) / df
        return float(chdtrc(df, df * ratio)), float(ratio), means

    def shape(self) -> Finding:
        """Test for lack of fit between fifths of the linear predictor or of a predictor."""
        fitted, rows = self.fitted, self.rows
        # Random effects follow their own rows, which would pass for a pattern.
        fixed = fitted.problem.coordinates.rows(rows.x)
        along = {MEAN: fixed @ fitted.posterior.mean[: fixed.shape[1]] + rows.offset}
        predictors = islice(self.suggest.numbers.items(), _MAX_PREDICTORS)
        along |= in_mean(fitted, {f"`{name}`": x for name, x in predictors})
        tests = {name: self._between(each.bins) for name, each in binned_by(along, rows.counts)}
        found = {
            name: ratio
            for name, (p_value, ratio, means) in tests.items()
            if p_value < ALPHA / len(tests) and np.ptp(means) > _LEAST_STEP
        }
        if not found:
            return Finding("The residuals show no pattern along the mean or a predictor.", ok=True)
        if not (curved := sorted(found.keys() - {MEAN}, key=found.__getitem__, reverse=True)[:4]):
            return Finding(
                "The residuals follow a pattern along the mean, so predictions are poorly "
                "calibrated. Try an interaction, or another `link`."
            )
        return Finding(
            f"The residuals follow a pattern along {' and '.join(curved)}, so the model misses "
            "some of the curve.",
            with_smooths(fitted, self.suggest, curved),
        )

    def independence(self) -> Finding:
        """Look for a grouping that the model omits."""
        known = {each.name.strip("`") for each in self.fitted.dataset.design.groupings}
        columns = dependence.label_columns(self.suggest.table, self.rows)
        tests = {
            name: self._between(codes)[:2]
            for name, codes in islice(columns, dependence.MOST_GROUPINGS)
            if name not in known and codes.max() + 1 >= dependence.FEW_LEVELS
        }
        for name, (p_value, ratio) in sorted(tests.items(), key=lambda each: each[1]):
            if p_value < ALPHA / len(tests) and ratio > dependence.LEAST_INFLATION:
                return Finding(
                    f"Rows with the same `{name}` are alike: their residuals' sums have "
                    f"{ratio:.1f} times the expected variance, so intervals are too narrow.",
                    self.suggest.refit([f"(1 | {quoted(name)})"]),
                )
        return Finding("The residuals show no missing grouping.", ok=True)
