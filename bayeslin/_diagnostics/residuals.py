"""The training rows' whitened residuals, and their distribution if the model is right.

At fixed hyperparameters they are Normal with covariance I − H, for the hat matrix H. So they are
correlated and unequal wherever the fit follows the rows closely, as in small groups.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse
from scipy.special import chdtrc, fdtrc, ndtri, stdtr

from bayeslin._diagnostics.loo import left_out
from bayeslin._engines.fitted import Fitted
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._solve import solver
from bayeslin._sufficient import Rows
from bayeslin._sufficient.lagged import lagged_of

_NEGLIGIBLE = 1e-7  # a value of 1 − leverage below which a residual is mostly rounding error
_DRAWS = 201  # put a median within about 0.1 sd; odd, so that it is one of them
_SAMPLED_PAIRS = 2000  # put the mean of their expected correlations within about 0.01


class Residuals:
    """Arrays are in the rows' order. A row with a count stands for each of its occurrences.

    Where the coefficients do not integrate out, tests take H as 0, which errs towards passing.
    """

    def __init__(self, fitted: Fitted, rows: Rows) -> None:
        self._fitted, self._rows, self.counts = fitted, rows, rows.counts
        self.n = float(rows.counts.sum())
        draws = fitted.posterior.sample_hyper(np.random.default_rng(0), _DRAWS)
        self.hyper = np.median(draws, axis=0)
        self._solve()
        # With one row to each level, MAP's sigma can be 0 and the residuals with it. Standardised,
        # they have a limit, which a slightly larger sigma approximates.
        raisable = fitted.is_point and fitted.problem.estimated and not fitted.problem.sigma_known
        for _ in range(3 if raisable else 0):
            if self.df < 1e-3 * self.n:
                self.hyper[fitted.problem.hypers.place("sigma")] *= np.sqrt(2e-3 * self.n / self.df)
                self._solve()

    def _solve(self) -> None:
        """Compute the residuals and leverages at ``hyper``."""
        fitted, rows = self._fitted, self._rows
        problem, posterior = fitted.problem, fitted.posterior
        self._whitening = diags_array(
            np.sqrt(rows.precision) / fitted.problem.hypers.sigma(self.hyper), format="csr"
        )
        if not problem.noise.constant:
            problem = replace(problem, lagged=lagged_of(fitted.dataset.design, rows))
            series = Neighbours(problem, rows)
            back = series.order.argsort()
            self._whitening = series.matrix(series.bands(self.hyper[None])[0])[back][:, back]
        self._conditional = (
            solver(problem).conditional(self.hyper[None]) if problem.gaussian else None
        )
        if self._conditional is not None and not np.isfinite(self._conditional.means).all():
            self._conditional = None
        phi = posterior.mean if self._conditional is None else self._conditional.means[0]
        where = problem.coordinates
        design, fixed = where.rows(rows.x, rows.groups), where.rows(rows.x)
        self.mean = design @ phi + where.level + rows.offset
        self.fixed_mean = fixed @ phi[: fixed.shape[1]] + where.level + rows.offset
        self._design = self._whitening @ design
        self.white = self._whitening @ (rows.y - self.mean)
        if self._conditional is None:
            self.leverage = np.minimum(posterior.variance_of(self._design), 1) * (
                not fitted.is_point
            )
            self.white = self.scores * np.sqrt(1 - self.leverage)
        else:
            self.leverage = np.minimum(self._hat_form(self._design), 1)
        self.df = max(float(self.counts @ (1 - self.leverage)), _NEGLIGIBLE)
        self.dispersion = float(self.counts @ self.white**2) / self.df

    def _in_solver_format(self, rows: Any) -> Any:
        if self._fitted.problem.coordinates.sparse:
            return csr_array(rows)
        return rows.toarray() if issparse(rows) else rows

    def _hat_form(self, rows: Any) -> np.ndarray:
        """Return bᵀHb, given each bᵀ times the whitened design."""
        if self._conditional is None:
            return np.zeros(rows.shape[0])
        return self._conditional.variance_of(self._in_solver_format(rows))[:, 0]

    @cached_property
    def standardised(self) -> np.ndarray:
        left = 1 - self.leverage
        return self.white * (left > _NEGLIGIBLE) / np.sqrt(np.maximum(left, _NEGLIGIBLE))

    @cached_property
    def scores(self) -> np.ndarray:
        """Quantile residuals: each row's leave-one-out PIT value, as a Normal score."""
        problem, t = self._fitted.problem, self.white
        if not self._fitted.is_point:
            cdf = left_out(self._fitted, self._rows).cdf
        elif not problem.noise.gaussian:
            cdf = stdtr(problem.hypers.value("df", self.hyper), t)
        elif self._conditional is None or problem.sigma_known or self.df < 2:
            return t if self._conditional is None else self.standardised
        else:
            # Studentised, since the mode of sigma is biased low and depends on the row.
            t = self.standardised / np.sqrt(self.dispersion or 1)
            df = self.df if self._is_projection else self.n
            cdf = stdtr(df - 1, t * np.sqrt((df - 1) / np.maximum(df - t**2, 1e-9)))
        return ndtri(np.clip(np.nan_to_num(cdf, nan=0.5), 1e-15, 1 - 1e-15))

    @property
    def _is_projection(self) -> bool:
        """Whether H is all but a projection, as in least squares."""
        return self._conditional is not None and self.n - self.df > self._design.shape[1] - 0.5

    @cached_property
    def design_effect(self) -> float:
        """By how much, at most, correlation inflates the variance of a sum of residuals' sizes.

        It is a row's sum of squared correlations. That is at most 1 / (1 − h), and a level with m
        rows and q effects adds at most q / (m − q): the two residuals of a pair count as one.
        """
        bound = np.ones(len(self.counts))
        for members in self._rows.groups:
            q = members.values.shape[1]
            sizes = np.bincount(members.codes, self.counts)[members.codes]
            bound += np.minimum(q, sizes - 1) / np.maximum(sizes - q, 1)
        bound *= self.n / max(self.n - self._rows.x.shape[1] - 1, 1)
        each = np.minimum(bound, 1 / np.maximum(1 - self.leverage, _NEGLIGIBLE))
        return float(np.average(each, weights=self.counts))

    def test_columns(
        self, nuisance: np.ndarray, columns: np.ndarray
    ) -> tuple[float, float, np.ndarray]:
        """Score-test columns that the mean might lack, given a constant and (n,) ``nuisance``.

        Return the p-value, the chi-squared's excess over its df, and the columns' coefficients in
        units of the noise's typical sd.
        """
        centred = nuisance - nuisance.mean()
        b = self._whitening @ np.column_stack([np.ones(len(centred)), centred, columns])
        sizes = np.sqrt(self.counts @ b**2)
        b /= (sizes := np.where(sizes > 0, sizes, 1))
        weighted = b.T * self.counts
        information = weighted @ b + _NEGLIGIBLE * np.eye(len(sizes))
        if self._conditional is not None:
            loading = self._in_solver_format(weighted @ self._design)
            information -= self._conditional.covariance_of(loading, len(sizes))[0, 0]
        try:
            root = np.linalg.cholesky(information)
        except np.linalg.LinAlgError:  # the fit spans the columns, to within rounding
            return 1.0, 0.0, np.zeros(columns.shape[1])
        parts = np.linalg.solve(root, weighted @ self.white)
        free = np.flatnonzero(root.diagonal()[2:] ** 2 > 30 * _NEGLIGIBLE) + 2
        squares, q = float(parts[free] @ parts[free]), max(len(free), 1)
        p_value = chdtrc(q, squares / max(self.dispersion, 1))
        if self._is_projection and self.df > q + 1 and self.dispersion > _NEGLIGIBLE:
            rest = max(self.dispersion * self.df - squares, 1e-300) / (self.df - q)
            p_value = fdtrc(q, self.df - q, squares / q / rest)
        coefficients = np.linalg.solve(root.T, parts) / sizes
        typical = np.average(np.sqrt(self._precisions), weights=self.counts)
        return float(p_value), squares - q, coefficients[2:] * typical

    @cached_property
    def _precisions(self) -> np.ndarray:
        """Of the rows' noise; under autoregression, of the innovations."""
        return self._whitening.diagonal() ** 2

    def test_grouping(self, codes: np.ndarray, white: np.ndarray) -> tuple[float, float]:
        """Score-test a random intercept that the model might lack, on residuals like `white`.

        Return the p-value, and the variance of the levels' sums over what the model expects.
        """
        n = len(codes)
        b = self._whitening @ csr_array((np.ones(n), (np.arange(n), codes)))
        weighted = csr_array(b.T @ diags_array(self.counts))
        sizes = (b * b).T @ self.counts
        variances = sizes - self._hat_form(weighted @ self._design)
        free = variances > 30 * _NEGLIGIBLE * sizes
        if not 1 < (levels := int(free.sum())) < self.n:
            return 1.0, 1.0
        dispersion = max(float(self.counts @ white**2) / self.df, _NEGLIGIBLE)
        if not self._fitted.problem.sigma_known:
            dispersion = max(dispersion, 1)
        ratio = np.mean((weighted @ white)[free] ** 2 / variances[free]) / dispersion
        # Sums that share a coefficient or a coarser level are correlated, at worst in pairs.
        df = levels * max(np.mean(variances[free] / sizes[free]), 0.5)
        df /= max(1 - levels / self.n, 0.5)  # the dispersion is estimated from the sums too
        return float(chdtrc(df, df * ratio)), float(ratio)

    def correlation(self, first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
        """Return the correlation of pairs of rows, less what the model expects, and its sd."""
        if len(first) < 4:
            return 0.0, 1.0
        i, j = first, second
        if len(first) > _SAMPLED_PAIRS:
            some = np.random.default_rng(0).choice(len(first), _SAMPLED_PAIRS, replace=False)
            i, j = first[some], second[some]
        left = np.maximum(1 - self.leverage, _NEGLIGIBLE)
        both = self._hat_form(self._design[i] + self._design[j])
        covariance = (
            (both - self.leverage[i] - self.leverage[j]) / 2 * (self._conditional is not None)
        )
        expected = np.clip(-covariance / np.sqrt(left[i] * left[j]), -1, 1)
        a, b = self.standardised[first], self.standardised[second]
        found = 2 * (a @ b) / max(a @ a + b @ b, 1e-300)
        return float(found - expected.mean()), float(np.sqrt((1 + np.mean(expected**2)) / len(a)))
