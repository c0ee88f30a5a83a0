"""A posterior represented by MCMC draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin._model import Problem
from bayeslin._model.propriety import find_finite_moments
from bayeslin._posterior.base import Interval, Posterior
from bayeslin._posterior.closed_form import Conjugate
from bayeslin._posterior.marginals import Mixed

# Far below the Monte Carlo error of a quantile.
_QUANTILE_TOLERANCE = 3e-3


@dataclass(frozen=True, eq=False)
class Draws(Posterior):
    """Markov chains, with the sampler's record of each step under ArviZ's names."""

    phi: np.ndarray  # (chains, draws, p)
    hyper: np.ndarray  # (chains, draws, H)
    normal_given_sigma: bool  # whether the model makes phi Normal once sigma is given
    stats: dict[str, np.ndarray]  # each (chains, draws)

    @classmethod
    def of(
        cls, problem: Problem, phi: np.ndarray, hyper: np.ndarray, stats: dict[str, np.ndarray]
    ) -> "Draws":
        return cls(
            find_finite_moments(problem),
            phi,
            hyper,
            problem.only_sigma,
            stats,
            hypers=problem.hypers,
        )

    @property
    def nodes(self) -> int:
        return self.phi.shape[0] * self.phi.shape[1]

    @property
    def diagnostics(self) -> dict[str, float]:
        return {"divergences": self.stats["diverging"].sum()} if self.stats else {}

    @cached_property
    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """Phi and the hyperparameters with the chains end to end."""
        return self.phi.reshape(self.nodes, -1), self.hyper.reshape(self.nodes, -1)

    @cached_property
    def by_coefficient(self) -> np.ndarray:
        """Phi as (p, draws), which sparse rows multiply without a copy."""
        return np.ascontiguousarray(self.pooled[0].T)

    @property
    def mean(self) -> np.ndarray:
        return self.pooled[0].mean(axis=0)

    def taken(self, rows: Any) -> Any:
        return rows

    @property
    def node_values(self) -> np.ndarray:
        return self.pooled[1]

    def bands(self, rows: np.ndarray, prob: float, extra: np.ndarray | None = None) -> Interval:
        return (self._student or self).interval(rows, prob, extra)

    @cached_property
    def _student(self) -> Conjugate | None:
        """The Student distribution with the draws' moments, if it is as good as the draws.

        Its intervals cost nothing in the number of draws. Where sigma is well determined and barely
        moves phi's mean, they differ from the draws' by less than half the Monte Carlo error.
        """
        mean, root = self.moments()
        sigma = self.hypers.sigma(self.pooled[1])
        variation = sigma.std() / sigma.mean() if np.ptp(sigma) else 0.0
        if not self.normal_given_sigma or variation > 0.15 or 4 * len(mean) > self.nodes:
            return None
        q, r = np.linalg.qr(root.T)
        if not variation:
            return Conjugate(self.finite_moments, mean, r.T, float(sigma[0]), None, np.nan)
        explained = np.sum(((sigma - sigma.mean()) @ q) ** 2) / (self.nodes * sigma.var())
        if explained - len(mean) / self.nodes > 0.1:
            return None
        df = 0.5 / variation**2 + 4
        shrink = np.sqrt((df - 2) / df)
        scale = shrink * np.sqrt(np.mean(sigma**2))
        return Conjugate(self.finite_moments, mean, shrink * r.T, scale, df, np.nan)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        phi = self.pooled[0]
        mean = phi.mean(axis=0)
        return mean, (phi - mean).T / np.sqrt(self.nodes)

    def marginal(self, rows: np.ndarray, extra: np.ndarray | None = None) -> Mixed:
        hyper = self.pooled[1]
        means, variances, df = rows @ self.by_coefficient, np.zeros((rows.shape[0], 1)), None
        if extra is not None:
            squares = self.hypers.variances(hyper).T
            if "df" in self.hypers and (noise := self.hypers.sigma(extra)).any():
                # A Student-t plus a Normal has no closed form, so a new level's effect is drawn.
                variances = np.outer(noise, self.hypers.sigma(hyper) ** 2)
                squares[self.hypers.place("sigma")] = 0
                means = means + np.sqrt(np.abs(extra @ squares)) * self._normal_scores
                df = self.hypers.value("df", hyper)
            else:
                variances = np.abs(extra @ squares)
        weights = np.full(self.nodes, 1 / self.nodes)
        return Mixed(weights, means, variances, _QUANTILE_TOLERANCE, df)

    @cached_property
    def _normal_scores(self) -> np.ndarray:
        """Evenly spread Normal values in a fixed, shuffled order, so predictions repeat."""
        return ndtri((np.random.default_rng(0).permutation(self.nodes) + 0.5) / self.nodes)

    def hyper_interval(self, prob: float) -> Interval:
        hyper = self.hypers.reported(self.pooled[1])
        lower, upper = np.quantile(hyper, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        return Interval(hyper.mean(axis=0), hyper.std(axis=0), lower, upper)

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = np.resize(rng.permutation(self.nodes), size)
        return self.pooled[0][chosen], self.pooled[1][chosen]
