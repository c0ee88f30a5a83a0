"""Posteriors that are one Normal or Student-t: conjugate, or MAP's Laplace approximation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammainccinv, poch

from bayeslin._posterior.base import Interval, Posterior
from bayeslin._posterior.marginals import Scaled


@dataclass(frozen=True, eq=False)
class _Elliptical(Posterior):
    centre: np.ndarray  # (p,)
    root: np.ndarray  # (p, k): the scale matrix is root @ root.T

    @property
    def nodes(self) -> int:
        return 1

    def centred_on(self, phi: np.ndarray) -> Posterior:
        return replace(self, centre=phi)

    def _variance(self, rows: np.ndarray, extra: np.ndarray | None, sds: np.ndarray) -> np.ndarray:
        projected = rows @ self.root
        variance = np.einsum("ij,ij->i", projected, projected)
        if extra is None:
            return variance
        return variance + np.maximum(extra @ self.hypers.variances(sds[None])[0], 0)

    def _deviations(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.standard_normal((size, self.root.shape[1])) @ self.root.T


@dataclass(frozen=True, eq=False)
class Conjugate(_Elliptical):
    """Student coefficients, with df·scale² / sigma² ~ χ²(df). No ``df``: sigma is ``scale``."""

    scale: float
    df: float | None
    log_evidence: float

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        # With 2 df or fewer, `FiniteMoments` marks the variances as infinite.
        inflate = self.df / (self.df - 2) if self.df is not None and self.df > 2 else 1.0
        return self.centre, self.root * np.sqrt(inflate)

    def marginal(self, rows: np.ndarray, extra: np.ndarray | None = None) -> Scaled:
        variance = self._variance(rows, extra, np.array([self.scale]))
        return Scaled(rows @ self.centre, np.sqrt(variance), self.df)

    def hyper_interval(self, prob: float) -> Interval:
        if self.df is None:
            return Interval(*np.array([[self.scale], [0.0], [self.scale], [self.scale]]))
        half, tail = self.df / 2, (1 - prob) / 2
        mean = np.sqrt(half) / poch(half - 0.5, 0.5) if self.df > 1 else np.inf
        if self.df > 1e5:
            # The exact difference below would lose its digits; this series has 10 by now.
            variance = (1 + 15 / (4 * self.df)) / (2 * self.df)
        else:
            variance = half / (half - 1) - mean**2 if self.df > 2 else np.inf
        ends = np.sqrt(half / gammainccinv(half, [tail, 1 - tail]))
        return Interval(*(self.scale * np.array([mean, np.sqrt(variance), *ends])[:, None]))

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        ratio = np.ones((size, 1))
        if self.df is not None:
            ratio = np.sqrt(self.df / rng.chisquare(self.df, (size, 1)))
        return self.centre + ratio * self._deviations(rng, size), self.scale * ratio


@dataclass(frozen=True, eq=False)
class Mode(_Elliptical):
    """A point estimate. ``root`` is from the Hessian there, with the hyperparameters fixed."""

    hyper: np.ndarray  # (H,)
    # (p, k): the directions of coefficients so near a bound that the curvature misleads
    bounded: np.ndarray | None = None

    is_point = True

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.centre, self.root

    def taken(self, rows: Any) -> Any:
        return rows

    def marginal(self, rows: np.ndarray, extra: np.ndarray | None = None) -> Scaled:
        noisy = "df" in self.hypers and extra is not None and self.hypers.sigma(extra).any()
        variance = np.where(self.undefined(rows), np.nan, self._variance(rows, extra, self.hyper))
        df = float(self.hypers.value("df", self.hyper)) if noisy else None
        return Scaled(rows @ self.centre, np.sqrt(variance), df)

    def undefined(self, rows: Any) -> np.ndarray:
        if self.bounded is None:
            return super().undefined(rows)
        return (np.abs(rows @ self.bounded) > 1e-9 * (abs(rows) @ np.abs(self.bounded))).any(axis=1)

    def hyper_interval(self, prob: float) -> Interval:
        return Interval(
            self.hypers.reported(self.hyper[None])[0], *np.full((3, len(self.hyper)), np.nan)
        )

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        return self.centre + self._deviations(rng, size), np.tile(self.hyper, (size, 1))

    def predictive(self) -> "Mode":
        """Return the plug-in estimate, which ignores the coefficients' uncertainty."""
        return replace(self, root=self.root[:, :0], bounded=None)
