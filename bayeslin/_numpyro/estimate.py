"""A rough Normal approximation to the posterior, by which the model's sites are rescaled."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslin._hyperparameters import Parameter
from bayeslin._model import Block, Problem
from bayeslin._numpyro.design import dense_size, to_phi
from bayeslin._numpyro.rescaling import Site
from bayeslin._priors import Foreign
from bayeslin._terms.response import Outcome

# Samplers start within ±2 spreads on the log scale: a factor of 1.6 for sigma, and of e for an sd.
_SIGMA_SPREAD, _SD_SPREAD = 0.25, 0.5
_WIDE = 10.0  # a prior whose scale is not known counts as this many times sd(y) / sd(x)
_FEWEST_DF = 5  # for the residual sd within groups to be a better guess than the pooled one


class Estimate(NamedTuple):
    mean: np.ndarray  # of all but the random effects, as their priors take them
    precision_root: np.ndarray
    hyper: dict[str, tuple[float, float]]  # by name: a value, and the sd of its logarithm
    sigma: float  # one row's sd, on the scale of the linear predictor

    def value(self, parameter: Parameter) -> float:
        return self.hyper[parameter.name][0]

    def site(self, parameter: Parameter, value: float | None = None) -> Site:
        if parameter.known:
            return Site(parameter.name, parameter.prior)
        own, spread = self.hyper[parameter.name]
        return Site.of(parameter, own if value is None else value, spread)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Penalised least squares on the sufficient statistics, without the random effects.

    A generalised linear model's statistics have no response, so its mean stands in for each row's.
    """

    problem: Problem
    outcome: Outcome | None = None

    def estimate(self) -> Estimate:
        hypers = self.problem.hypers
        hyper = {name: (self._typical[0, k], _SD_SPREAD) for k, name in hypers.estimated.items()}
        pooled = self.sigma
        if self.problem.noise.additive:
            hyper["sigma"], pooled = (self.sigma, _SIGMA_SPREAD), self.problem.typical_sigma()
        return Estimate(*self.solve(pooled), hyper, self.sigma)

    def solve(self, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean, and a root of the precision."""
        rows = np.vstack([self._likelihood / sigma, self.prior_rows(sigma)])
        root, sizes = rows[:, :-1], np.linalg.norm(rows[:, :-1], axis=0)
        return np.linalg.lstsq(root / sizes, rows[:, -1])[0] / sizes, root

    def prior_rows(self, sigma: float) -> np.ndarray:
        """The priors as Normal residuals with sd 1."""
        parts = [np.empty((0, self._likelihood.shape[1]))]
        for block in self.blocks:
            root = self._prior_root(block, sigma if self.problem.noise.additive else 1.0)
            parts.append(np.zeros((len(root), self._likelihood.shape[1])))
            parts[-1][:, block.columns], parts[-1][:, -1] = root, root @ block.loc
        return np.vstack(parts)

    def residual_columns(self, block: Block) -> np.ndarray:
        """Return a block's columns less their projection on the fixed effects'."""
        fixed = [k for each in self.blocks if not each.estimated for k in each.columns]
        basis = np.linalg.qr(self._likelihood[:, fixed])[0][:, : self.problem.n - 1]
        own = self._likelihood[:, block.columns]
        return own - basis @ (basis.T @ own)

    @cached_property
    def blocks(self) -> list[Block]:
        size = dense_size(self.problem)
        return [block for block in self.problem.blocks if block.columns[0] < size]

    @cached_property
    def sigma(self) -> float:
        """The residual sd: within groups if it can be, or that of the latent variable."""
        problem, guess = self.problem, self.problem.typical_sigma()
        if self.outcome is not None:
            eta = np.array([[self._level + self.outcome.mean_offset]])
            variance = problem.noise.latent_variance(eta, problem.likelihood_values(self._typical))
            return float(np.sqrt(variance.item() * problem.n / max(self.outcome.trials, 1)))
        df = problem.n - problem.cells.shape[1] - problem.size
        if problem.sigma_known or problem.count == problem.size or df < _FEWEST_DF:
            return guess
        rows = problem.ungrouped_rows
        sizes = np.linalg.norm(rows[:, :-1], axis=0)
        x = rows[:, :-1] / np.where(sizes > 0, sizes, 1)
        residual = np.linalg.norm(rows[:, -1] - x @ np.linalg.lstsq(x, rows[:, -1])[0])
        return float(residual / np.sqrt(df)) or guess

    @cached_property
    def _typical(self) -> np.ndarray:
        hypers = self.problem.hypers
        return hypers.bound(np.zeros((1, len(hypers.estimated))))[0]

    @property
    def _level(self) -> float:
        if self.outcome is None:
            return 0.0
        return float(self.problem.noise.default_intercept_prior(self.outcome, 1.0).loc)

    @cached_property
    def _likelihood(self) -> np.ndarray:
        """Rows ``[a | b]`` for residuals a·value − b with sd sigma."""
        (matrix, shift), rows = to_phi(self.problem), self.problem.data
        columns, y = rows[:, : len(shift)], rows[:, -1]
        y = y + self._level * rows[:, 0] * self.problem.coordinates.intercept
        return np.column_stack([columns @ matrix, y - columns @ shift])

    def _prior_root(self, block: Block, sigma: float) -> np.ndarray:
        problem, size = self.problem, len(block.columns)
        if isinstance(block.prior, Foreign) or block.prior._local:
            return np.diag(problem.spread[block.columns] / (_WIDE * problem.spread[-1]))
        if block.estimated:
            return np.eye(size) / (_WIDE * problem.typical_sd(block))
        return block.prior._t_approximation(size)[0] / (
            sigma if block.prior._scales_with_sigma else 1
        )
