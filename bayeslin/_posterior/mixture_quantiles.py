"""Fast quantiles of very many mixtures of Normals that share a few components.

These are approximations, which `bulk_intervals` validates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayeslin._posterior.marginals import QUANTILE_TOLERANCE, Mixed
from bayeslin._terms.groups import BlockRows
from bayeslin._threads import on_all_cores

Extras = Sequence[np.ndarray | None]

_BLOCK_CELLS, _TABLE_CELLS = 1 << 16, 1 << 17
# Times t, t³ and t⁵, the log odds of the Normal cdf: a least-squares fit, off by under 0.001 in t
# up to 3.3.
_LOG_ODDS = (1.5947005, 0.07436876, -0.0007608165)
_STEPS, _SETTLED = 8, 0.08  # the last step, in sds of the narrowest node


@dataclass(frozen=True, eq=False)
class ReducedMixture:
    weights: np.ndarray  # (K,)
    means: np.ndarray  # (count, K + 1): each node's less the whole posterior's, and then that
    variance_of: Callable[[BlockRows], np.ndarray]  # (K, N)
    added: np.ndarray  # (K, H): the variance that each entry of an `extra` adds
    regression: np.ndarray | None  # takes the `regressors` to the two standardised ends
    full_precision: bool  # whether to find the quantiles in full precision

    def tables(self, rows: BlockRows, extras: Extras, prob: float) -> np.ndarray:
        """Return (extras, 4, N). Nodes run down the arrays, so that NumPy's loops are long."""
        tables = np.empty((len(extras), 4, len(rows)))

        def fill(at: slice) -> None:
            own = rows[at]
            means, variances = own.times(self.means), self.variance_of(own)
            # The low-rank form can take a narrow node's variance below 0.
            variances = np.maximum(variances, 1e-4 * np.abs(self.weights @ variances))
            offsets, mean = means[:-1], means[-1]
            between = self.weights @ (offsets * offsets)
            for table, extra in zip(tables, extras, strict=True):
                total = variances
                if extra is not None:
                    total = variances + np.maximum(self.added @ extra[at].T, 0)
                sd = np.sqrt(between + self.weights @ total)
                table[0, at], table[1, at] = mean, sd
                table[2:, at] = mean + self._ends(offsets, total, sd, prob)

        step = _BLOCK_CELLS // len(self.weights)
        on_all_cores(fill, [slice(start, start + step) for start in range(0, len(rows), step)])
        return tables

    def _ends(
        self, offsets: np.ndarray, variances: np.ndarray, sd: np.ndarray, prob: float
    ) -> np.ndarray:
        if self.regression is not None:
            parts = np.hsplit(self.regression, self.regression.shape[1] // len(offsets))
            scale = 1 / np.maximum(sd, 1e-150)
            if len(parts) == 2:
                return parts[0] @ offsets + parts[1] @ variances * scale
            terms = regressors(offsets * scale, variances * scale**2, quadratic=True)
            return sd * sum(part @ term for part, term in zip(parts, terms, strict=True))
        ends = np.full((2, len(sd)), np.nan)
        if not self.full_precision:
            with np.errstate(all="ignore"):
                shifts = (offsets * (1 / sd)).astype(np.float32)
                inverse_sds = 1 / np.sqrt((variances * sd**-2).astype(np.float32))
                weights, tail = self.weights.astype(np.float32), (1 - prob) / 2
                ends[0] = sd * _lower_end(weights, shifts, inverse_sds, tail)
                ends[1] = -sd * _lower_end(weights, -shifts, inverse_sds, tail)
        if (left := np.isnan(ends).any(axis=0)).any():
            rest = Mixed(self.weights, offsets[:, left].T, variances[:, left].T, QUANTILE_TOLERANCE)
            ends[:, left] = rest.interval(prob)
        return ends


def regressors(shifts: np.ndarray, variances: np.ndarray, quadratic: bool) -> list[np.ndarray]:
    """Return the terms of a polynomial in the nodes' standardised (K, N) means and variances."""
    if not quadratic:
        return [shifts, variances]
    return [shifts, variances, shifts * shifts, shifts * variances, variances * variances]


def _lower_end(
    weights: np.ndarray, shifts: np.ndarray, inverse_sds: np.ndarray, tail: float
) -> np.ndarray:
    """Return standardised mixtures' quantiles by Newton's method on the log cdf, or NaN.

    Single precision and a logistic cdf are several times as quick as `Mixed`'s.
    """
    active: np.ndarray = np.arange(shifts.shape[1])
    found = np.full(len(active), np.nan)
    x: np.ndarray = np.full(len(active), ndtri(tail), np.float32)
    for _ in range(_STEPS):
        t = ((shifts - x) * inverse_sds).clip(-7, 7)
        squares = t * t
        odds = (_LOG_ODDS[2] * squares + _LOG_ODDS[1]) * squares + _LOG_ODDS[0]
        cdf = weights @ (1 / (1 + np.exp(odds * t)))
        density = weights @ (np.exp(-0.5 * squares) * inverse_sds) / (2 * np.pi) ** 0.5
        step = (np.log(cdf / tail) * cdf / density).clip(-1, 1)
        x -= step
        settled = np.abs(step) * inverse_sds.max(axis=0) < _SETTLED
        found[active] = np.where(settled, x, np.nan)
        if settled.all():
            break
        if settled.mean() > 0.5:
            left = np.flatnonzero(~settled)
            active, x, shifts, inverse_sds = (
                a.take(left, -1) for a in (active, x, shifts, inverse_sds)
            )
    return found


@dataclass(frozen=True, eq=False)
class LowRankVariances:
    """Rows' variances at K nodes, as linear combinations of fewer quadratic forms."""

    loadings: np.ndarray  # (K, R)
    own: (
        np.ndarray
    )  # (count, R · p): what multiplies the dense columns; random effects' part doubled
    pairs: np.ndarray  # (count², R)

    @classmethod
    def of(cls, covariances: np.ndarray, p: int, seen: np.ndarray, tolerance: float) -> Self:
        """Take (K, count, count), and keep the forms that some rows' variances (N, K) need."""
        seen = seen / np.maximum(seen.mean(axis=1, keepdims=True), 1e-300)
        usual = np.maximum(seen.mean(axis=0), 1e-300)
        _, sizes, axes = np.linalg.svd(seen / usual, full_matrices=False)
        axes = axes[: max((sizes > tolerance * sizes[0]).sum(), 1)] if tolerance else axes
        forms = np.tensordot(axes / usual, covariances, 1)
        own = forms[:, :, :p].swapaxes(0, 1).reshape(forms.shape[1], -1).copy()
        own[p:] *= 2
        return cls((axes * usual).T, own, np.ascontiguousarray(forms.reshape(len(axes), -1).T))

    def __call__(self, rows: BlockRows) -> np.ndarray:
        p, forms = rows.own.shape[1], self.loadings.shape[1]
        found, step = np.empty((len(rows), forms)), max(_TABLE_CELLS // max(forms * p, 1), 64)
        for at in (slice(start, start + step) for start in range(0, len(rows), step)):
            part = rows[at]
            x = np.ascontiguousarray(part.own)
            products = x @ self.own[:p]
            if part.values.size:
                products += part.levels() @ self.own
            found[at] = np.einsum("nri,ni->nr", products.reshape(len(x), forms, p), x)
        if rows.values.size:
            found += rows.pairs().levels() @ self.pairs
        return self.loadings @ found.T
