"""Leave-one-out under autocorrelated or heteroscedastic noise, by the banded precision matrix.

With Q the noise's precision, a row's conditional residual is (Q·r)ᵢ / Qᵢᵢ, variance sigma² / Qᵢᵢ.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtr

from bayeslin._model import Problem
from bayeslin._model.autoregression import Episodes
from bayeslin._model.noise import Structured
from bayeslin._posterior.base import Posterior
from bayeslin._posterior.draws import Draws
from bayeslin._posterior.leave_out import LeftOut
from bayeslin._posterior.leave_out_weights import (
    CANCELLATION,
    least_accurate,
    reintegrate,
    with_more_nodes,
)
from bayeslin._posterior.marginals import QUANTILE_TOLERANCE, Mixed, standard_log_density
from bayeslin._posterior.weighted import Weighted
from bayeslin._sufficient import Rows
from bayeslin._terms.series import in_order

_MAX_BANDWIDTH = 64  # rows further back add nothing, even where many times are missing
_BATCH_CELLS = 1 << 19
_REFINE_ABOVE, _WARN_ABOVE = 0.01, 0.05  # squared errors: to ask for more nodes, and to warn
_NODE_SECONDS, _SECONDS = 3e-4, 2.0


class Neighbours:
    """Arrays over the rows are in order of series and time, which ``order`` gives."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        assert isinstance(problem.noise, Structured)
        assert rows.noise is not None
        self._noise, self._own = problem.noise, problem.hypers.places[problem.noise]
        self.order = in_order(rows.noise.series, rows.noise.steps)
        where, structure, n = problem.coordinates, rows.noise[self.order], len(self.order)
        self.rows = where.rows(rows.x, rows.groups)[self.order]
        self.y = (rows.y - rows.offset - where.level)[self.order]
        self._z, self._root = structure.z.T, np.sqrt(rows.precision[self.order])
        self.gaps, self.width = np.full(n, np.inf), 1
        if (clock := self._noise.summary.clock) is not None:
            self.gaps = clock.gaps(structure.series, structure.steps)
            self._episodes = Episodes(clock.p, self.gaps, np.arange(n))
            self.width = min(self._episodes.longest + clock.p, _MAX_BANDWIDTH, n)

    def batches(self, count: int) -> Iterator[slice]:
        step = max(_BATCH_CELLS // (self.width * self._noise.order + 1) // len(self.y), 1)
        return (slice(start, start + step) for start in range(0, count, step))

    def bands(self, hyper: np.ndarray) -> np.ndarray:
        """Return the matrix that whitens the residuals: [k, d, i] weighs row i − d in row i."""
        values, at, lags = (
            hyper[:, self._own],
            np.arange(len(self.y)),
            np.arange(self.width)[:, None],
        )
        scale = (
            self._root
            * np.exp(-self._noise.log_factors(values, self._z))
            / self._noise.named(values)["sigma"]
        )
        if not self._noise.order:
            return scale[:, None]
        # Rows that lie a whole band apart do not meet, so they can share a probe.
        probes = (at % self.width == lags)[None].astype(float)
        found = self._episodes.innovations(self._noise.process(values), probes)[0]
        return found[:, (at - lags) % self.width, at] * scale[:, at - lags] * (at >= lags)

    def matrix(self, bands: np.ndarray) -> csr_array:
        """Return one node's `bands` as a lower triangle."""
        diagonals = [band[d:] for d, band in enumerate(bands)]
        return diags_array(diagonals, offsets=-np.arange(self.width), format="csr")

    def whitened(self, bands: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return np.sum([bands[:, d] * np.roll(residuals, d, 1) for d in range(self.width)], axis=0)

    def conditional_residuals(
        self, bands: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take (K, n) residuals to what the neighbours' leave unexplained, and its precision."""
        q_rows, precision = (
            np.sum([np.roll(each[:, d], -d, 1) for d in range(self.width)], axis=0)
            for each in (bands * self.whitened(bands, residuals)[:, None], bands**2)
        )
        return q_rows / precision, precision

    def log_likelihood(self, phi: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        """Return each row's log density given the others, at each draw, in the rows' own order."""
        found = np.empty((len(phi), len(self.y)))
        for at in self.batches(len(phi)):
            residual, precision = self.conditional_residuals(
                self.bands(hyper[at]), self.y - phi[at] @ self.rows.T
            )
            found[at, self.order] = (
                standard_log_density(residual * precision**0.5) + np.log(precision) / 2
            )
        return found

    def leave_out(self, posterior: Any) -> LeftOut:
        table, errors = self._reweighted(posterior)
        if isinstance(posterior, Weighted) and not (errors < _REFINE_ABOVE).all():
            cost = _NODE_SECONDS + posterior.solver.cost + 5e-8 * self.rows.size * self.width
            if (more := with_more_nodes(posterior, _SECONDS / cost)) is not posterior:
                table, errors = self._reweighted(more)
            for row in least_accurate(posterior, np.nan_to_num(errors, nan=np.inf) / _REFINE_ABOVE):
                found = reintegrate(
                    posterior, partial(self._without, posterior, row), self.y[[row]]
                )
                if found is not None:
                    table[:, row], errors[row] = found, 0
        back = self.order.argsort()
        mean, log_density, cdf = table[:, back]
        return LeftOut(mean, log_density, cdf, ~(errors[back] < _WARN_ABOVE))

    def _without(self, posterior: Weighted, row: int, hyper: np.ndarray) -> Mixed:
        """Return one row's distribution given the others, at each of these hyperparameters."""
        conditional, bands = posterior.solver.conditional(hyper), self.bands(hyper)
        residual, precision = (
            v[:, row]
            for v in self.conditional_residuals(bands, self.y - conditional.means @ self.rows.T)
        )
        # The row of Q, which reaches no further than the band on either side.
        near = np.arange(max(row - self.width + 1, 0), min(row + self.width, len(self.y)))
        q_rows = np.zeros((len(hyper), len(self.y) + self.width))
        for later in near[near >= row].tolist():
            lags = np.arange(self.width)
            q_rows[:, later - lags] += bands[:, later - row, later, None] * bands[:, :, later]
        covariance = conditional.covariance_of(self.rows[near], len(near))[:, 0]
        variance = np.einsum("ki,kij,kj->k", q_rows[:, near], covariance, q_rows[:, near])
        one_minus_leverage = 1 - variance / precision
        one_minus_leverage[~(one_minus_leverage > CANCELLATION)] = np.nan
        means, variances = (
            self.y[row] - residual / one_minus_leverage,
            1 / (precision * one_minus_leverage),
        )
        return Mixed(np.ones(len(hyper)), means[None], variances[None], QUANTILE_TOLERANCE)

    def _reweighted(self, posterior: Any) -> tuple[np.ndarray, np.ndarray]:
        """Take each row out at each node, and weigh the nodes as the other rows would.

        Return the means, log densities and cdfs, and the log densities' squared errors, roughly.
        """
        drawn, hyper = isinstance(posterior, Draws), posterior.node_values
        phi = posterior.pooled[0] if drawn else posterior.conditional.means
        weights = np.full(len(hyper), 1 / len(hyper)) if drawn else posterior.node_weights
        top, sums = np.full(len(self.y), -np.inf), np.zeros((5, len(self.y)))
        for at in self.batches(len(hyper)):
            bands = self.bands(hyper[at])
            residual, precision = self.conditional_residuals(bands, self.y - phi[at] @ self.rows.T)
            if not drawn:
                variance = [
                    self._coefficient_variance(posterior, k, own)
                    for k, own in enumerate(bands, at.start)
                ]
                one_minus_leverage = np.maximum(1 - np.array(variance) / precision, 1e-12)
                residual, precision = residual / one_minus_leverage, precision * one_minus_leverage
            scores = residual * np.sqrt(precision)
            logs = -standard_log_density(scores) - np.log(precision) / 2
            old, top = top, np.maximum(top, logs.max(axis=0))
            ratios = np.exp(logs - top)
            sums *= np.exp(np.outer([1, 1, 1, 1, 2], old - top))
            sums[:3] += weights[at] @ np.array([ratios, ratios * residual, ratios * ndtr(scores)])
            sums[3:] += weights[at] ** 2 @ np.array([ratios, ratios**2])
        effective = max(min(len(hyper), 1000) if drawn else len(hyper), 20)
        table = self.y - sums[1] / sums[0], -top - np.log(sums[0]), sums[2] / sums[0]
        moved = sums[4] / sums[0] ** 2 - 2 * sums[3] / sums[0] + weights @ weights  # Σ (new − old)²
        return np.array(table), moved * len(hyper) / effective

    def _coefficient_variance(self, posterior: Posterior, k: int, bands: np.ndarray) -> np.ndarray:
        """Return the variance, through the coefficients at a node, of Q times the residuals."""
        whitening = self.matrix(bands)
        rows = whitening.T @ (whitening @ self.rows)
        rows = rows if isinstance(rows, np.ndarray) else csr_array(rows)
        return posterior.conditional.at(k).variance_of(rows)[:, 0]  # type: ignore[attr-defined]
