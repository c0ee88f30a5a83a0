"""The prior behind a posterior's interface, as independent draws."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bayeslin._model import Problem
from bayeslin._model.finite_moments import FiniteMoments
from bayeslin._model.prior_draws import draw_prior
from bayeslin._posterior.base import draw_blocks
from bayeslin._posterior.independent_draws import IndependentDraws
from bayeslin._priors import Foreign, Prior, ScalePrior, StudentT


def project_prior(
    problem: Problem, rng: np.random.Generator, size: int, rows: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return prior draws of ``rows @ phi``, and of the hyperparameters."""
    if not issparse(rows):
        phi, hyper = draw_prior(problem, rng, size)
        return phi @ rows.T, hyper
    found, hyper = np.empty((size, rows.shape[0])), np.empty((size, len(problem.hypers)))
    for at in draw_blocks(size, sum(rows.shape)):
        phi, hyper[at] = draw_prior(problem, rng, len(found[at]))
        found[at] = (rows @ phi.T).T
    return found, hyper


@dataclass(frozen=True, eq=False)
class PriorSample(IndependentDraws):
    """Summaries come from the stored draws, and further draws are made afresh."""

    problem: Problem = field(kw_only=True)

    @classmethod
    def drawn(cls, problem: Problem, rng: np.random.Generator, size: int) -> "PriorSample":
        phi, hyper = draw_prior(problem, rng, size)
        moments = _finite_moments(problem)
        return cls(
            moments,
            phi[None],
            hyper[None],
            False,
            {},
            hypers=problem.hypers,
            problem=problem,
        )

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        return draw_prior(self.problem, rng, size)

    def sample_hyper(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return draw_prior(self.problem, rng, size, levels=False)[1]

    def project(
        self, rng: np.random.Generator, size: int, rows: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        return project_prior(self.problem, rng, size, rows)


class _PriorMoments(FiniteMoments):
    """After the hyperparameters' orders come those of the coefficients' own priors."""

    def order_of(self, rows: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray | float:
        if extra is not None:
            extra = np.pad(extra, ((0, 0), (0, len(self.orders) - extra.shape[1])))
        return super().order_of(rows, extra)


def _finite_moments(problem: Problem) -> FiniteMoments:
    """A coefficient has the tails of its own prior, or of the prior on its sd."""
    hypers, rng = problem.hypers, np.random.default_rng(0)
    orders = [_order(each.prior) for each in hypers.parameters]
    columns: list[list[np.ndarray]] = [[] for _ in orders]
    for each in problem.covariances:
        at = hypers.places[each]
        if each.block.prior._local:
            orders[at[0]] = 1.0  # half-Cauchy, though the slab keeps the coefficients' variance
            continue
        for k, own in zip(at, np.split(each.block.columns, each.effects), strict=False):
            columns[k].append(own)
            if each.effects > 1 and not each.block.prior.stated:  # a reported sd mixes them all
                orders[k] = min(orders[j] for j in at)
    for block in (block for block in problem.blocks if not block.estimated):
        if block.prior._scales_with_sigma:
            columns[hypers.place("sigma")].append(block.columns)
        elif (order := _order(block.prior)) <= 2:
            orders, columns = [*orders, order], [*columns, [block.columns]]
    directions = np.zeros((problem.count, len(orders)))
    for k, at in ((k, at) for k, own in enumerate(columns) for at in own):
        # One direction in general position detects any combination of these columns.
        directions[at, k] = rng.uniform(1, 2, len(at))
    directions[: problem.size] = problem.phi_of(directions[: problem.size])
    return _PriorMoments(tuple(orders), tuple(directions.T[:, :, None]))


def _order(prior: Prior | float | None) -> float:
    """Return the order below which the prior has moments, or inf if that is above 2."""
    if isinstance(prior, Foreign):
        for order, moment in enumerate(("mean", "variance"), 1):
            try:
                if not np.isfinite(getattr(prior.distribution, moment)).all():
                    return order
            except NotImplementedError:
                break
    if isinstance(prior, StudentT):
        return float(np.min(prior.df))
    return prior._tail_power - 1 if isinstance(prior, ScalePrior) and prior._proper else np.inf
