"""The collapsed posterior: a weighted sample of hyperparameters, and a Normal given each."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bayeslin._numerics import weighted_sample
from bayeslin._numerics.triangular import covariance_root, r_factor
from bayeslin._posterior.base import AtNodes, Interval, Posterior, draw_blocks
from bayeslin._posterior.covariance import mixture_covariance
from bayeslin._posterior.marginals import QUANTILE_TOLERANCE, Mixed
from bayeslin._solve.conditional_gaussian import ConditionalGaussian
from bayeslin._solve.nested import Nested

_ERRORS = ("mcse_mean", "mcse_sd")
# Estimated seconds of solving, for draws that are exported and for those behind a summary.
_EXPORT_SECONDS, _SUMMARY_SECONDS = 60.0, 2.0


class Accuracy(NamedTuple):
    """What the integration measured of itself. NaN in fits that were saved without it."""

    error: float = np.nan  # the largest standard error of a posterior mean, in posterior sds
    pareto_k: float = np.nan  # of the importance weights


@dataclass(frozen=True, eq=False)
class Weighted(Posterior):
    """The coefficients are a mixture over a few quadrature nodes with the sample's moments."""

    solver: Nested
    values: np.ndarray  # (N, H)
    weights: np.ndarray  # (N,)
    node_values: np.ndarray  # (K, H)
    node_weights: np.ndarray
    log_evidence: float
    accuracy: Accuracy = field(default_factory=Accuracy)

    @property
    def nodes(self) -> int:
        return len(self.node_weights)

    def with_nodes(self, values: np.ndarray, weights: np.ndarray) -> "Weighted":
        return replace(self, node_values=values, node_weights=weights)

    @cached_property
    def conditional(self) -> ConditionalGaussian:
        return self.solver.conditional(self.node_values)

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.node_weights @ self.conditional.means

    def covariance(self) -> np.ndarray:
        return mixture_covariance(self.conditional, self.node_weights)

    def covariance_of(self, reported: Any) -> np.ndarray:
        return mixture_covariance(self.conditional, self.node_weights, reported)

    def at_nodes(self, chosen: np.ndarray) -> AtNodes:
        few = self.conditional.at(chosen)
        return few.means, lambda k: mixture_covariance(few.at(k), np.ones(1)), few.variance_of

    def taken(self, rows: Any) -> Any:
        return rows

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean, covariance_root(self.covariance())

    def variance_of(self, rows: Any) -> np.ndarray:
        return np.concatenate(
            [self.marginal(rows[at]).sd ** 2 for at in self.blocks(rows.shape[0])]
        )

    def own_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `moments` of the coefficients other than the groups' random effects."""
        roots = self.conditional.own_root
        offsets = (self.conditional.means - self.mean)[:, : roots.shape[1], None]
        parts = np.concatenate([roots, offsets], axis=2) * np.sqrt(self.node_weights)[:, None, None]
        return self.mean[: roots.shape[1]], r_factor(np.vstack(parts.mT)).T

    def marginal(self, rows: Any, extra: np.ndarray | None = None) -> Mixed:
        variances = self._variance_of(rows)
        if extra is not None:
            variances = variances + np.maximum(extra @ self.hypers.variances(self.node_values).T, 0)
        return Mixed(self.node_weights, rows @ self._means, variances, QUANTILE_TOLERANCE)

    @cached_property
    def _means(self) -> np.ndarray:
        return np.ascontiguousarray(self.conditional.means.T)

    def _variance_of(self, rows: Any) -> np.ndarray:
        return self.conditional.variance_of(rows)

    @cached_property
    def _reported(self) -> np.ndarray:
        return self.hypers.reported(self.values)

    def hyper_interval(self, prob: float) -> Interval:
        return Interval(*weighted_sample.summarise(self._reported, self.weights, prob))

    @property
    def diagnostics(self) -> dict[str, float]:
        if not self.hypers.estimated:
            return {}
        values = self._reported[:, list(self.hypers.estimated)]
        ess = weighted_sample.least_effective_size(values, self.weights)
        return {"ess": ess, **self.accuracy._asdict(), "nodes": self.nodes}

    def summarise(self, rows: Any, prob: float) -> dict[str, np.ndarray]:
        """Add the errors that the sample of hyperparameters leaves in each mean and sd."""
        errors, ess = np.zeros((2, rows.shape[0])), weighted_sample.effective_size(self.weights)

        def note(at: slice, marginal: Any) -> None:
            squares = (marginal.means - marginal.mean[:, None]) ** 2
            changes = (squares + marginal.variances - marginal.sd[:, None] ** 2) ** 2
            errors[0, at] = np.sqrt(squares @ self.node_weights / ess)
            errors[1, at] = np.sqrt(changes @ self.node_weights / ess) / (2 * marginal.sd + 1e-300)

        found = self.interval(rows, prob, note=note)._asdict()
        return found | dict(zip(_ERRORS, errors, strict=True))

    def hyper_errors(self) -> dict[str, np.ndarray]:
        return dict(
            zip(_ERRORS, weighted_sample.errors(self._reported, self.weights).T, strict=True)
        )

    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        return self._draw(rng, size, None, _EXPORT_SECONDS)

    def sample_hyper(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.values[weighted_sample.resample(self.weights, size, rng)]

    def project(
        self, rng: np.random.Generator, size: int, rows: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._draw(rng, size, rows, _SUMMARY_SECONDS)

    def _draw(
        self, rng: np.random.Generator, size: int, rows: Any, seconds: float
    ) -> tuple[np.ndarray, np.ndarray]:
        hyper = np.empty((size, self.values.shape[1]))
        count, p = self.solver.count, len(self.solver.dense.basis)
        found = np.empty((size, count if rows is None else rows.shape[0]))
        own = rows is not None and issparse(rows) and not (rows.indices >= p).any()
        width = found.shape[1] + (p if own else count)
        for at, values, conditional in self._conditionals(rng, size, width, seconds):
            hyper[at], shape = values, (len(values), len(at) // len(values))
            if own:
                z = rng.standard_normal((*shape, p))
                phi = conditional.means[:, None, :p] + self._kept(z @ conditional.own_root.mT)
                found[at] = (rows[:, :p] @ phi.reshape(-1, p).T).T
                continue
            deviations = conditional.deviations(rng.standard_normal((*shape, count)))
            phi = (conditional.means[:, None] + self._kept(deviations)).reshape(-1, count)
            found[at] = phi if rows is None else (rows @ phi.T).T
        return found, hyper

    def _kept(self, deviations: np.ndarray) -> np.ndarray:
        return deviations

    def _conditionals(
        self, rng: np.random.Generator, size: int, width: int, seconds: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, ConditionalGaussian]]:
        """Yield some draws' numbers, their hyperparameters, and the coefficients given those.

        Where a solve for each draw would take too long, draws share their hyperparameters, so they
        are still joint. Those that share a fresh solve are neighbours, so their ESS shows it.
        """
        draws, affordable = np.arange(size), int(seconds / self.solver.cost)
        if self.nodes > 1 and affordable >= size:
            hyper = self.sample_hyper(rng, size)
            for block in draw_blocks(size, width):
                for at in self.solver.batches(draws[block]):
                    yield at, hyper[at], self.solver.conditional(hyper[at])
            return
        fresh = self.nodes > 1 and affordable > 2 * self.nodes
        values = self.sample_hyper(rng, affordable) if fresh else self.node_values
        weights = np.ones(affordable) if fresh else self.node_weights
        owners = weighted_sample.systematic(weights, size, rng.random())
        if not fresh:
            owners = rng.permutation(owners)
        for k in np.unique(owners).tolist():
            conditional = self.solver.conditional(values[[k]]) if fresh else self.conditional.at(k)
            own = draws[owners == k]
            yield from (
                (own[block], values[[k]], conditional) for block in draw_blocks(len(own), width)
            )


@dataclass(frozen=True, eq=False)
class MarginalMode(Weighted):
    """A point estimate of the hyperparameters: one node, and the curvature there."""

    plugged: bool = False

    is_point = True

    @property
    def diagnostics(self) -> dict[str, float]:
        return {}

    def summarise(self, rows: Any, prob: float) -> dict[str, np.ndarray]:
        return self.interval(rows, prob)._asdict()

    def hyper_interval(self, prob: float) -> Interval:
        return Interval(self._reported[0], *np.full((3, self.values.shape[1]), np.nan))

    def predictive(self) -> "MarginalMode":
        return self._plugged

    @cached_property
    def _plugged(self) -> "MarginalMode":
        found = replace(self, plugged=True)
        vars(found)["conditional"] = self.conditional
        return found

    def _variance_of(self, rows: Any) -> np.ndarray:
        return np.zeros((rows.shape[0], 1)) if self.plugged else self.conditional.variance_of(rows)

    def _kept(self, deviations: np.ndarray) -> np.ndarray:
        return deviations * (not self.plugged)
