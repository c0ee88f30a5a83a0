"""Leave-one-group-out cross-validation of a full posterior.

Given the hyperparameters, a group's density given the rest has a closed form. Their posterior
without the group is the fit's, reweighted. Where the weights degenerate, it is integrated again.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import spsolve_triangular
from scipy.special import gammaln, logsumexp

from bayeslin._answers.queries import observations_of, query_of
from bayeslin._engines import collapsed, exact
from bayeslin._engines.fitted import Fitted
from bayeslin._model import Problem, build_problem
from bayeslin._model.propriety import check_problem
from bayeslin._numerics import pareto, thinning, weighted_sample
from bayeslin._posterior import Conjugate, Draws, Mixture, Weighted
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._solve import solver
from bayeslin._solve.downdate import Downdate, sets_of
from bayeslin._sufficient import Rows
from bayeslin._sufficient.cells import grouped_factor
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._threads import blas_for
from bayeslin._warnings import DataWarning, silenced

_SECONDS = 2.0  # the estimated time allowed for the nodes; 30 times that for new integrals
_FEWEST_NODES = 12  # as in the collapsed method
_MAX_ERROR = 0.03  # in a log density; a group with more Monte Carlo error is integrated again


class HeldOutGroups(NamedTuple):
    elpd: np.ndarray  # by group
    error: np.ndarray  # by group: its Monte Carlo error, roughly
    residual: np.ndarray  # by row

    @classmethod
    def blank(cls, codes: np.ndarray) -> "HeldOutGroups":
        return cls(
            *(np.full(size, np.nan) for size in (codes.max() + 1, codes.max() + 1, len(codes)))
        )


def leave_groups_out(fitted: Fitted, rows: Rows, codes: np.ndarray) -> HeldOutGroups:
    problem = fitted.problem
    linear = problem.gaussian and not any(b.prior._local for b in problem.blocks)
    route = _ConstantNoise if problem.noise.constant else _NoiseFormula
    # Warnings about the data without one group would mislead.
    with silenced(DataWarning), blas_for(problem.size), np.errstate(all="ignore"):
        return route(fitted, rows, codes).run() if linear else _by_draws(fitted, rows, codes)


class _Nodes(NamedTuple):
    values: np.ndarray  # (K, H)
    weights: np.ndarray
    ess: float  # the effective sample size; inf for a grid or a point


class _ConstantNoise:
    """For a full posterior of a model that is Gaussian given its hyperparameters."""

    def __init__(self, fitted: Fitted, rows: Rows, codes: np.ndarray) -> None:
        self.fitted, self.rows, self.codes = fitted, rows, codes
        self.problem, self.found = problem_of(fitted, rows), HeldOutGroups.blank(codes)
        self.solver, self.sizes = solver(self.problem), np.bincount(codes, rows.counts)
        self.scale = np.sqrt(rows.precision * rows.counts)
        x, y = design_and_response(self.problem, rows)
        self.sets = list(sets_of(x * self.scale[:, None], y * self.scale, codes, self.problem.size))
        self.df = fitted.posterior.df if isinstance(fitted.posterior, Conjugate) else None
        self.nodes = _nodes(fitted, self._cost)

    def run(self) -> HeldOutGroups:
        done = np.zeros(len(self.sizes), bool)
        for numbers in self._downdate():
            done[numbers] = True
        for number in np.flatnonzero(~done).tolist():
            self._solve_without(number)
        inexact = np.flatnonzero(~(self.found.error < _MAX_ERROR))
        each = 0.1 + 1e-7 * self.rows.x.size + 200 * self.solver.cost
        worst = inexact[np.argsort(-np.nan_to_num(self.found.error[inexact], nan=np.inf))]
        for number in worst[: max(int(30 * _SECONDS / each), 2)].tolist():
            if len(self.nodes.weights) == 1 and self.df is None:
                self._solve_without(number)
            elif not collapsed.obstacle(self.problem):
                self._integrate_without(number)
        return self.found

    @property
    def _cost(self) -> float:
        """Roughly the seconds that a node takes."""
        width, shapes = self.solver.width, [each.y.shape for each in self.sets]
        solves = 1 + 2 * (len(self.sizes) - sum(count for count, _ in shapes))
        each = [b * (1e-6 + m * (m + width) * (2e-8 + 1e-10 * (m + width))) for b, m in shapes]
        return solves * self.solver.cost + sum(each)

    def _downdate(self) -> Iterator[np.ndarray]:
        """Handle the groups that a low-rank downdate can, and yield their numbers."""
        batches = map(self.solver.conditional, self.solver.batches(self.nodes.values))
        parts = [[each.downdate(conditional) for each in self.sets] for conditional in batches]
        log_jacobian = np.bincount(self.codes, self.rows.counts * np.log(self.rows.precision)) / 2
        log_jacobian = (
            log_jacobian - self.sizes * np.log(self.solver.hypers.sigma(self.nodes.values))[:, None]
        )
        for sets, own in zip(self.sets, zip(*parts, strict=True), strict=True):
            found = Downdate(*map(np.concatenate, zip(*own, strict=True)))
            density = log_jacobian[:, sets.numbers] + self._density(sets.numbers, found)
            posterior = self._reweight(sets.numbers, density)
            at, errors = sets.by_row(
                np.einsum("kb,kbm->bm", posterior, np.nan_to_num(found.errors))
            )
            self.found.residual[at] = errors / self.scale[at]
            yield sets.numbers

    def _density(self, numbers: np.ndarray, found: Downdate) -> np.ndarray:
        """Return the whitened rows' log density: Normal, or Student-t if sigma integrates out."""
        n, df = self.sizes[numbers], self.df
        known = (found.log_determinant - n * np.log(2 * np.pi)) / 2
        if df is None:
            return known - found.squares / 2
        left = 1 - found.squares / df  # the other rows' fraction of the residual sum of squares
        known += gammaln(df / 2) - gammaln((df - n) / 2) - n / 2 * np.log(df / 2)
        return np.where((left > 1e-8) & (df > n), known + (df - n) / 2 * np.log(left), np.nan)

    def _reweight(self, numbers: Any, density: np.ndarray) -> np.ndarray:
        """Return the nodes' weights without each group, from (K, B) log densities; record elpd."""
        _, weights, ess = self.nodes
        lost = np.isnan(density)
        logs = np.where(lost, -np.inf, np.log(weights)[:, None] - density)
        total = np.where(weights @ lost > 1e-8, np.nan, logsumexp(logs, axis=0))
        posterior = np.exp(logs - total)
        error = np.sqrt(np.maximum((1 / weights) @ posterior**2 - 1, 0) / ess)
        error[posterior.max(axis=0) > max(0.5, 2 * weights.max())] = np.inf
        if isinstance(grid := self.fitted.posterior, Mixture) and ess == np.inf:
            error[grid.support.truncated(posterior.T)] = np.inf
        self.found.elpd[numbers], self.found.error[numbers] = -total, error
        return posterior

    def _without(self, number: int) -> Problem | None:
        try:
            return problem_of(self.fitted, self.rows.take(self.codes != number))
        except ValueError:
            self.found.elpd[number] = self.found.residual[self.codes == number] = np.nan
            return None

    @cached_property
    def _log_likelihood(self) -> np.ndarray:
        return self.solver.log_likelihood(self.nodes.values)

    def _solve_without(self, number: int) -> None:
        if (problem := self._without(number)) is not None:
            rest, values = solver(problem), self.nodes.values
            density = self._log_likelihood - rest.log_likelihood(values)
            posterior = self._reweight([number], density[:, None])[:, 0]
            means = np.vstack([rest.conditional(batch).means for batch in rest.batches(values)])
            self._predict(number, problem, posterior @ means)

    def _integrate(self, problem: Problem) -> tuple[Any, str]:
        if isinstance(self.fitted.posterior, Mixture):
            return exact.infer(problem.one_hot()), ""
        return collapsed.attempt(problem, replace(self.fitted.options.settings, progress=False))

    @cached_property
    def _log_evidence(self) -> float:
        own = self.fitted.posterior
        return (
            own if isinstance(own, Mixture | Weighted) else self._integrate(self.problem)[0]
        ).log_evidence

    def _integrate_without(self, number: int) -> None:
        if (problem := self._without(number)) is not None:
            rest, failure = self._integrate(problem)
            self.found.elpd[number] = self._log_evidence - rest.log_evidence
            self.found.error[number] = np.inf if failure else 0
            self._predict(number, problem, rest.mean)

    def _predict(self, number: int, problem: Problem, phi: np.ndarray) -> None:
        x, y = design_and_response(problem, self.rows.take(at := self.codes == number))
        self.found.residual[at] = y - x @ phi


class _NoiseFormula(_ConstantNoise):
    """Under a noise formula, the rows are whitened anew at each node."""

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.problem, self.rows)

    @cached_property
    def _cuts_series(self) -> bool:
        near = self._neighbours
        return bool(np.diff(self.codes[near.order])[np.isfinite(near.gaps[1:])].any())

    @property
    def _cost(self) -> float:
        if self._cuts_series:
            return 2 * len(self.sizes) * self.solver.cost
        return super()._cost + 2e-3 * (1 + len(self.sets)) + 2e-7 * self.rows.x.size

    def _downdate(self) -> Iterator[np.ndarray]:
        if self._cuts_series:
            return
        near, values = self._neighbours, self.nodes.values
        codes, counts = self.codes[near.order], self.rows.counts[near.order]
        density = np.full((len(values), len(self.sizes)), np.nan)
        errors, done = np.zeros((len(values), len(codes))), np.zeros(len(self.sizes), bool)
        for k, node in enumerate(values[:, None]):
            bands, conditional = near.bands(node)[0], self.solver.conditional(node)
            log_jacobian = np.bincount(codes, counts * np.log(bands[0]))
            whitening = near.matrix(bands * np.sqrt(counts) * node[0, 0])
            for sets in sets_of(
                whitening @ near.rows, whitening @ near.y, codes, self.problem.size
            ):
                found, done[sets.numbers] = sets.downdate(conditional), True
                density[k, sets.numbers] = log_jacobian[sets.numbers] + self._density(
                    sets.numbers, found
                )
                at, own = sets.by_row(np.nan_to_num(found.errors[0]))
                errors[k, at] = own
            errors[k] = spsolve_triangular(whitening, errors[k])
        posterior = self._reweight(slice(None), density)
        self.found.residual[near.order] = (posterior[:, codes] * errors).sum(axis=0)
        yield np.flatnonzero(done)

    def _solve_without(self, number: int) -> None:
        # A noise smooth's parameterisation depends on the rows, so the nodes do not carry over.
        if not self.problem.noise.model.smooth_sds:  # type: ignore[attr-defined]
            super()._solve_without(number)


def problem_of(fitted: Fitted, rows: Rows) -> Problem:
    """Return the fit's model and priors on some rows. A ValueError if it is improper."""
    design, y = fitted.dataset.design, rows.y - rows.offset
    factor = grouped_factor(rows.x, rows.groups, y, rows.precision, rows.counts)
    factor = replace(factor, lagged=rows.noise and lagged_of(design, rows))
    observations = None if fitted.problem.noise.gaussian else observations_of(rows)
    problem = build_problem(design, factor, fitted.priors, observations, fitted.dataset.factor)
    return check_problem(problem, fitted.names, normalised=not fitted.is_point)


def design_and_response(problem: Problem, rows: Rows) -> tuple[Any, np.ndarray]:
    """Return the rows in the problem's coordinates."""
    where = problem.coordinates
    return where.rows(rows.x, rows.groups), rows.y - rows.offset - where.level


def _nodes(fitted: Fitted, cost: float) -> _Nodes:
    """Return the posterior of the hyperparameters, on as many nodes as the time allows."""
    posterior, hypers, ess = fitted.posterior, fitted.problem.hypers, np.inf
    if isinstance(posterior, Conjugate):
        return _Nodes(np.array([[posterior.scale]]), np.ones(1), ess)
    if not hypers.estimated:
        return _Nodes(posterior.sample_hyper(np.random.default_rng(0), 1), np.ones(1), ess)
    if isinstance(posterior, Mixture):
        values, weights = posterior.support.sds, posterior.support.weights
    elif isinstance(posterior, Weighted):
        values, weights = (v[posterior.weights > 0] for v in (posterior.values, posterior.weights))
        ess = weighted_sample.effective_size(weights)
    else:
        assert isinstance(posterior, Draws)
        values, weights = posterior.pooled[1], np.full(posterior.nodes, 1 / posterior.nodes)
        ess = posterior.nodes / 3
    if (count := max(int(_SECONDS / cost), _FEWEST_NODES)) >= len(weights):
        return _Nodes(values, weights, ess)
    sds = [each.kind in ("sigma", "scale") for each in hypers.parameters]
    points, count = np.where(sds, np.log(values), values), min(count, 400)
    most = max(count // 8, _FEWEST_NODES)
    chosen, weights, _ = thinning.thin(points, weights, 1e-3, most, resampled=count - most)
    return _Nodes(values[chosen], weights, min(ess, 4.0 * len(weights) ** 2, 1e4))


def _by_draws(fitted: Fitted, rows: Rows, codes: np.ndarray) -> HeldOutGroups:
    """Pareto-smoothed importance sampling, on each group's joint likelihood."""
    posterior = fitted.posterior
    assert isinstance(posterior, Draws)
    query = query_of(fitted, rows)
    y, extra = rows.y - query.level, query.observed
    found = HeldOutGroups.blank(codes)
    for number, own in enumerate(np.split(codes.argsort(), np.bincount(codes).cumsum()[:-1])):
        density = sum(
            rows.counts[at] @ posterior.marginal(query.rows[at], extra[at]).log_densities(y[at])
            for at in (own[block] for block in posterior.blocks(len(own)))
        )
        logs, shape = pareto.smooth(-np.atleast_2d(density))
        found.elpd[number] = logsumexp(logs + density)
        found.error[number] = 0 if shape[0] < pareto.MAX_K else np.inf
        found.residual[own] = y[own] - query.rows[own] @ (np.exp(logs[0]) @ posterior.pooled[0])
    return found
