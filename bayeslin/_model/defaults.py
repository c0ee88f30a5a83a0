"""Weakly informative default priors, scaled to the data and widened where they would shrink.

Each is placed on the coefficients of centred columns. A fixed effect's is widened for collinearity,
and then until the shrinkage of every contrast is a small part of its standard error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from bayeslin._model.column_spreads import column_spreads
from bayeslin._model.hierarchy import Hierarchy, hierarchy
from bayeslin._model.least_squares import ENOUGH_DF, LeastSquares, least_squares
from bayeslin._numerics.triangular import r_factor
from bayeslin._priors import Exponential, Normal
from bayeslin._sufficient import Factor
from bayeslin._sufficient.cells import GroupedFactor, gram_schmidt
from bayeslin._terms import Design

_WIDTH = 2.5  # in sd(y) per sd(x), as in rstanarm
_MAX_SHRINKAGE = 0.15  # in standard errors; the manual's 0.25, less room for sigma's uncertainty
_COVERED = 1.5  # random effects of up to this many sd(y) are well inside a prior of scale 2.5
_ALPHA = 1e-4  # of the test for larger ones; small, so that ordinary models keep the usual widths


class _BetweenWithin(NamedTuple):
    """Rows ``[1, x, y]``, rotated into the parts between and within a grouping's levels."""

    between: np.ndarray  # (effects, levels, p + 2)
    within: np.ndarray  # (rows, p + 2)
    weight: np.ndarray  # (levels,)
    intercept: bool  # whether the first random effect is an intercept


@dataclass(frozen=True, eq=False)
class Defaults:
    """The defaults for a design, from the sufficient statistics of all its rows."""

    design: Design
    whole: Factor
    known_sigma: float = 0.0

    def intercept(self) -> Normal:
        return Normal(self._factor.means[-1], self.width())

    def sigma(self) -> Exponential:
        # Sigma is the noise at weight 1, so it grows with the square root of the mean weight.
        return Exponential(np.sqrt(self._factor.n) / (self.y_spread * self._factor.r[0, 0]))

    def width(self) -> float:
        """The prior scale of an effect on a column whose sd is 1."""
        return _WIDTH * self._effect_spread

    def slopes(self, columns: np.ndarray) -> Normal:
        """The prior of the coefficients of these columns, counted without the intercept."""
        spread = self.hierarchy.spread
        spread = np.where(spread > 0, spread, np.where(self._rms[:-1] > 0, self._rms[:-1], 1))
        widths = self.width() / spread
        if (at := self._fixed).size:
            pooled = self._fit(self._pooled)
            widths[at] *= pooled.widening()[-len(at) :]
            widths[at] *= self._widening(pooled, widths[at])
        return Normal(0, widths[columns])

    def _widening(self, pooled: LeastSquares, widths: np.ndarray) -> float:
        """VIFs miss a dependence spread over many columns, and a predictor with few groups."""
        inverse_sds = np.append([0.0] * self.design.intercept, 1 / widths)
        fits = (self._fit(rows) for rows in self._gls_rows(pooled))
        shrinkage = max(
            self._null_sigma(pooled) * pooled.shrinkage(inverse_sds),
            max((each.shrinkage(inverse_sds) for each in fits), default=0.0),
        )
        return float(np.sqrt(max(1.0, pooled.reliability * shrinkage / _MAX_SHRINKAGE)))

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return hierarchy(self.design.orders, self.design.intercept, self._factor)

    @cached_property
    def y_spread(self) -> float:
        factor = self._factor
        spread = column_spreads(factor, self.design.intercept)[-1]
        if not (spread or self.known_sigma):
            found = "has one row" if factor.n == 1 else "is constant"
            raise ValueError(
                f"The response `{self.design.response}` {found}, so it gives no scale for the "
                "default priors or the noise. Check the column, or state both, as in "
                "`prior=bl.Flat(), sigma=1`."
            )
        return float(max(spread, self.known_sigma * np.exp(-factor.log_weight / factor.n / 2)))

    @cached_property
    def _effect_spread(self) -> float:
        """sd(y), unless the groups or smooths have effects that are significantly larger.

        One heavily weighted group can make sd(y) small, and a slope can cancel a large effect.
        """
        sizes, total = [0.0], self._factor.r[0, 0]
        if smooth := [k + 1 for term in self.design.smooths for k in term.columns]:
            part = np.zeros_like(self._pooled)
            part[:, smooth] = self._pooled[:, smooth] / total
            sizes.append(self._lower_bound(part, self._pooled, 0))
        for between, within, weight, intercept in self._by_grouping:
            effects = between / np.sqrt(weight * len(weight))[:, None]
            sizes.append(float(np.linalg.norm(effects[..., -1])))
            if intercept:
                rows = np.vstack([within, *between[1:]])
                sizes.append(self._lower_bound(effects[0], rows, len(weight)))
        return max(self.y_spread, max(sizes) / _COVERED)

    def _lower_bound(self, effects: np.ndarray, rows: np.ndarray, absorbed: int) -> float:
        """Return a lower confidence limit on the size of ``effects``, at the fit to ``rows``."""
        found = least_squares(rows[:, :-1], rows[:, -1], self._sizes, self._factor.n - absorbed)
        if found.df < 1 or not found.root.size:
            return 0.0
        size = np.linalg.norm(effects[:, :-1] @ found.coef - effects[:, -1])
        noise = max(found.residual / np.sqrt(found.df), self.known_sigma)
        error = noise * np.linalg.norm(effects[:, :-1] @ found.root)
        return float(np.sqrt(max(size**2 - fdtri(1, found.df, 1 - _ALPHA) * error**2, 0)))

    def _null_sigma(self, pooled: LeastSquares) -> float:
        """Sigma if the model explained nothing: a prior-data conflict can push it that far."""
        df = max(pooled.df, ENOUGH_DF)
        return self.known_sigma or float(self.y_spread * self._factor.r[0, 0] / np.sqrt(df))

    def _gls_rows(self, pooled: LeastSquares) -> Iterator[np.ndarray]:
        """Yield each grouping's rows for generalised least squares, under large random effects."""
        sigma = self._null_sigma(pooled)
        for between, within, weight, _ in self._by_grouping:
            sds = np.hypot(sigma, self._effect_spread * np.sqrt(weight))
            yield np.vstack([*(between / sds[:, None]), within / sigma])

    def _fit(self, rows: np.ndarray) -> LeastSquares:
        """Regress on the intercept and the fixed effects, orthogonalised as their priors are."""
        at = np.append(np.zeros(int(self.design.intercept), int), self._fixed + 1)
        x = np.column_stack([rows[:, 0], self.hierarchy.residualised(rows[:, 1:-1])])
        sizes = np.append(1, self.hierarchy.rounded(self._rms[:-1])) * np.linalg.norm(x[:, 0])
        return least_squares(x[:, at], rows[:, -1], sizes[at], self._factor.n)

    @cached_property
    def _factor(self) -> Factor:
        return self.whole.fixed_part(self.design)

    @cached_property
    def _rms(self) -> np.ndarray:
        return column_spreads(self._factor, centred=False)

    @property
    def _sizes(self) -> np.ndarray:
        return np.append(1, self._rms[:-1]) * self._factor.r[0, 0]

    @cached_property
    def _fixed(self) -> np.ndarray:
        terms = (term for term in self.design.terms if term.kind == "fixed")
        return np.array([k for term in terms for k in term.columns], int)

    @property
    def _origin(self) -> np.ndarray:
        return self._factor.means * self.design.intercept

    @cached_property
    def _pooled(self) -> np.ndarray:
        """The triangular factor of ``[1, x, y]``, centred if the model has an intercept."""
        rows = self._factor.r.copy()
        rows[0, 1:] = rows[0, 0] * (self._factor.means - self._origin)
        return rows

    @cached_property
    def _by_grouping(self) -> list[_BetweenWithin]:
        if not isinstance(self.whole, GroupedFactor):
            return []
        cells, found = self.whole.cells, []
        fixed, shared = cells.fixed_columns(self._origin), np.pad(cells.within, ((0, 0), (1, 0)))
        for grouping, members in zip(self.design.groupings, cells.members(), strict=True):
            codes, q = members.codes, len(grouping.effects)
            weight = np.bincount(codes, fixed[0] ** 2)
            heads, _, rest = gram_schmidt(
                np.vstack([members.values.T, fixed]), codes, len(weight), q
            )
            between = heads[q:, :, weight > 0].transpose(1, 2, 0)
            within = np.vstack([r_factor(rest.T), shared])
            found.append(
                _BetweenWithin(between, within, weight[weight > 0], grouping.effects[0] == "1")
            )
        return found
