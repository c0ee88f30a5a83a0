"""The coefficients' mode at given hyperparameters, by Newton's method (IRLS) with step halving."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.sites import RowLikelihoods, Sites
from bayeslin._solve.reweighted import Solved

_MAX_STEPS, _MAX_HALVINGS = 100, 40
_LONGEST = 10.0  # of a step in any linear predictor, in resolutions: a log link overshoots
_SUBSAMPLE = 500  # rows for each coefficient, on which a large model takes its first steps


class Mode(NamedTuple):
    sites: Sites
    solved: Solved
    log_density: np.ndarray  # (K,): of y and the coefficients there, up to a constant
    converged: np.ndarray


def starting_point(rows: RowLikelihoods, hyper: np.ndarray) -> np.ndarray:
    """Return (K, n) values of δ to expand about."""
    problem, solver, given = rows.problem, rows.solver, rows.rows
    if not solver.groups and (stride := rows.n // (_SUBSAMPLE * (problem.size + 10))) > 4:
        few = given.take(np.random.default_rng(0).integers(rows.n, size=rows.n // stride))
        few = replace(few, counts=few.counts * stride)
        found = find_mode(RowLikelihoods(problem, few), hyper, tolerance=1.0)
        if found.converged.all():
            return found.solved.conditional.mean @ solver.fixed
    start = problem.noise.start(given.y, {**given.auxiliary, **problem.likelihood_values(hyper)})
    return start - solver.origin + np.zeros((len(hyper), 1))


@np.errstate(all="ignore")
def find_mode(
    rows: RowLikelihoods,
    hyper: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = 1e-2,
) -> Mode:
    """Step until the Newton decrement, twice the predicted gain, is under ``tolerance``."""
    delta = starting_point(rows, hyper) if start is None else start
    expand = partial(rows.expansion, hyper, precise=tolerance < 1e-6)
    total, gradient, weights = expand(delta)
    resolution, pull = rows.resolution(hyper)[:, 0], None
    for _ in range(_MAX_STEPS):
        sites = Sites.through(delta, gradient, rows.bounded(weights, 0 if pull is None else np.inf))
        if np.isnan((solved := rows.solver.solve(hyper, *sites)).log_total).any():
            sites = Sites.through(delta, gradient, weights.clip(0))
            solved = rows.solver.solve(hyper, *sites)
        step, balanced = solved.means - delta, sites.gradient(solved.means)
        if pull is None:  # the start need not be a point of the model
            delta, pull = solved.means, balanced
            total, gradient, weights = expand(delta)
            continue
        # The prior's gradient is minus `pull`, as it balances the sites' at any solution.
        slope, curvature = (step * pull).sum(axis=1), (step * (balanced - pull)).sum(axis=1)
        decrement = (step * gradient).sum(axis=1) - slope
        converged, log_density = decrement < tolerance, total - sites.log(delta).sum(axis=1)
        if not (going := ~converged & np.isfinite(decrement)).any():
            break
        length = np.clip(_LONGEST * resolution / np.abs(step).max(axis=1), 0.1, 1)
        for _ in range(_MAX_HALVINGS):
            tried = expand(delta + length[:, None] * step)
            gain = tried.total - total - length * (slope + length * curvature / 2)
            if not (worse := going & ~(gain > -1e-9 * np.abs(total))).any():
                break
            length[worse] /= 2
        delta, pull = delta + length[:, None] * step, pull + length[:, None] * (balanced - pull)
        total, gradient, weights = tried
    return Mode(sites, solved, log_density + solved.log_peak, converged)
