"""Newton's method from a sample's fit, then the posterior under the last expansion."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import spsolve

from bayeslin._engines import collapsed
from bayeslin._engines.ep.cells import cells_of
from bayeslin._engines.ep.mode import covariance_root
from bayeslin._engines.ep.propagate import TOLERANCE, Propagator
from bayeslin._engines.irls.expansion import WIDE, Expander, Quadratic, Sums
from bayeslin._engines.settings import Settings
from bayeslin._model import Problem
from bayeslin._model.effective_parameters import coefficient_edf
from bayeslin._model.propriety import check_problem, find_finite_moments
from bayeslin._numerics import importance, newton, weighted_sample
from bayeslin._posterior import FiniteMoments, Mode
from bayeslin._posterior.base import draw_blocks
from bayeslin._posterior.independent_draws import IndependentDraws
from bayeslin._sufficient.passes import LargeSource
from bayeslin._terms.rows import Rows
from bayeslin._threads import blas_for

_ROWS_AN_EFFECT = 20  # with fewer, no level's posterior is Normal enough to be worth a pass
_SETTLED_PASSES, _MAX_PASSES = 6, 25  # after which the sds can be judged; before giving up
_STEP_ERROR, _MAX_ERROR = 0.01, 0.07  # in sds: of a last step; of the whole approximation
_MAX_OWN_SD = 0.07  # of the log of a shape, say, whose skewness is up to three times that
_WIDE_LEVERAGE = 0.05  # the rows of wide sd may determine this fraction of one coefficient
_SKETCH = 32  # columns of a random root of the covariance: 12% in an sd, and less for a level
_NODES, _MIN_DRAWS, _DRAWN_CELLS = 24, 1000, 2e7  # as for rows in memory


class NeedsRows(Exception):
    """Why the model cannot be fitted in passes, as a clause."""


def infer(
    problem: Problem, start: Problem, source: LargeSource, method: str, settings: Settings
) -> tuple[str, Problem, Mode | IndependentDraws]:
    """``start`` is the same model under the default priors, which suit a sample of the rows."""
    if reason := collapsed.prior_obstacle(problem):
        raise NeedsRows(reason)
    if source.size < _ROWS_AN_EFFECT * (problem.count - problem.size):
        raise NeedsRows(f"its groups have under {_ROWS_AN_EFFECT} rows for each random effect")
    problem = check_problem(problem, source.design.coefficient_names, normalised=method != "map")
    inner = replace(problem, likelihood=problem.likelihood.identified())
    joint = method == "map" and not problem.estimated
    with blas_for(problem.size):
        begun = _start(inner, replace(start, likelihood=inner.likelihood), source.sample)
        quadratic, top, error = _iterate(inner, source, *begun, method, joint)
        found = _mode(quadratic, top) if method == "map" else _draws(quadratic, error, settings)
    problem.without_intercept(found.centre if isinstance(found, Mode) else found.phi, found.hyper)
    return "map" if method == "map" else "collapsed", problem, replace(found, hypers=problem.hypers)


def _start(problem: Problem, start: Problem, sample: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return phi and unconstrained hyperparameters, from the sample."""
    propagator, point = Propagator(start, sample), np.zeros(len(start.hypers.estimated))
    logp = partial(collapsed.log_density, start, propagator)
    top = _maximum(logp, point, cost=propagator.cost, tolerance=0.5, noise=TOLERANCE)
    values = start.hypers.bound(top.at[None])[0]
    phi = propagator.solver.solve(values, *propagator.propagate(values).sites).conditional.means[0]
    # The priors may put the two problems in different coordinates. Neither has a shift.
    coefficients = start.coordinates.reported()[0] @ phi
    own = top.at[len(top.at) - len(problem.hypers.of_kind("likelihood")) :]
    point = np.pad(own, (len(problem.hypers.estimated) - len(own), 0))
    return spsolve(problem.coordinates.reported()[0].tocsc(), coefficients), point


def _maximum(logp: newton.LogDensity, point: np.ndarray, **options: Any) -> newton.Maximum:
    if not point.size:
        return newton.Maximum(point, 0.0, np.empty((0, 0)), True)
    return newton.ascend(newton.guarded(logp), point[None], **options)[0]


def _checked(expand: Expander, name: str, rows: Rows) -> Sums:
    expand.likelihood.check(name, rows)
    return expand(rows)


def _iterate(
    problem: Problem,
    source: LargeSource,
    phi: np.ndarray,
    point: np.ndarray,
    method: str,
    joint: bool,
) -> tuple[Quadratic, newton.Maximum, float]:
    """Return the last expansion, the hyperparameters' mode under it, and its error in sds."""
    count, quadratic, before, reason = problem.count, None, (phi, point), ""
    signs = np.random.default_rng(0).choice([-1, 1], (_SKETCH, count)) / np.sqrt(_SKETCH)
    normals, root = np.eye(count) if count <= _SKETCH else signs, np.empty((count, 0))
    for number in range(1, _MAX_PASSES + 1):
        expand = Expander.of(problem, phi, root, point, averaged=not joint and number > 1)
        work = partial(_checked, expand, source.design.response) if number == 1 else expand
        sums = source.reduce(f"Pass {number}", work)
        if quadratic is not None:
            rise, distance = quadratic.gain(phi, point)
            # The averaging changes the total too, by less than the number of coefficients.
            if not sums.total - quadratic.sums.total > rise - distance / 2 - count - 10:
                phi, point = (3 * before[0] + phi) / 4, (3 * before[1] + point) / 4
                continue
        quadratic, before = Quadratic(problem, sums, phi, point), (phi, point)
        logp = partial(_log_density, quadratic, method, joint)
        top = _maximum(logp, point, cost=quadratic.cost, tolerance=1e-5)
        conditional = quadratic.solve(top.at[None])[0].conditional
        phi, point = conditional.means[0], top.at
        if not np.isfinite([top.value, *phi]).all():
            break
        root, distance = conditional.deviations(normals[None])[0].T, quadratic.gain(phi, point)[1]
        own_sd = _own_sd(quadratic, top)
        error, reason = _judged(problem, sums, own_sd)
        # A step of s sds changes the curvature by s times an sd, and errs by half s times that.
        converged = max(distance / 2, np.sqrt(distance)) * max(sums.widest, own_sd) < _STEP_ERROR
        if number > 1 and converged and not reason:
            return quadratic, top, error
        if number > 1 and reason and (converged or number >= _SETTLED_PASSES):
            break
    raise NeedsRows(reason or "Newton's method did not converge")


def _log_density(quadratic: Quadratic, method: str, joint: bool, points: np.ndarray) -> np.ndarray:
    hypers, found = quadratic.problem.hypers, []
    for batch in quadratic.solver.batches(points):
        solved, rest = quadratic.solve(batch)
        found.append(rest + (solved.log_peak if joint else solved.log_total))
    values, log_jacobian = hypers.bound(points)
    is_map = method == "map"
    return np.concatenate(found) + hypers.log_prior(values, is_map) + (not is_map) * log_jacobian


def _own_sd(quadratic: Quadratic, top: newton.Maximum) -> float:
    least = np.linalg.eigvalsh(top.curvature[quadratic.own, quadratic.own]).min(initial=np.inf)
    return least**-0.5 if least > 0 else np.inf


def _judged(problem: Problem, sums: Sums, own_sd: float) -> tuple[float, str]:
    """Return the approximation's error in posterior sds, and why it fails if it does."""
    effective, wide, times_variance = sums.leverages
    # A level's variance v is short by about v² / 2, which biases the sd between levels.
    shrinkage = max(1 - effective / problem.count, 0)
    error = float(shrinkage * abs(times_variance) / (3 * np.sqrt(abs(effective)) + 1e-300))
    if wide > _WIDE_LEVERAGE:
        return error, (
            f"some rows' linear predictors have a posterior sd of {sums.widest:.2g}, and a Normal "
            f"approximation holds up to {WIDE} (the usual causes are small groups, rare levels "
            "and separation)"
        )
    if own_sd > _MAX_OWN_SD:
        names = " or ".join(f"`{name}`" for name in problem.hypers.of_kind("likelihood").values())
        return error, f"{names} is too poorly determined for a Normal approximation"
    return error, "its many groups have too few rows each" * (error > _MAX_ERROR)


def _mode(quadratic: Quadratic, top: newton.Maximum) -> Mode:
    hypers, conditional = quadratic.problem.hypers, quadratic.solve(top.at[None])[0].conditional
    mean, root = conditional.means[0], covariance_root(conditional)
    if top.at.size and not quadratic.problem.estimated:  # allow for the likelihood's parameters
        steps = np.linalg.inv(np.linalg.cholesky(top.curvature))
        root = np.hstack([root, (quadratic.solve(top.at + steps)[0].conditional.means - mean).T])
    return Mode(FiniteMoments((), ()), mean, root, hypers.bound(top.at[None])[0][0], hypers=hypers)


def _draws(quadratic: Quadratic, error: float, settings: Settings) -> IndependentDraws:
    problem, rng = quadratic.problem, np.random.default_rng(settings.seed or 0)
    hypers, logp = problem.hypers, partial(_log_density, quadratic, "collapsed", False)
    size = min(settings.chains * settings.draws, max(int(_DRAWN_CELLS / problem.count), _MIN_DRAWS))
    if hypers.estimated:
        found = importance.integrate(logp, quadratic.point, cost=quadratic.cost, rng=rng, size=size)
    else:
        total = float(logp(none := np.empty((1, 0)))[0])
        found = importance.Integral(none, np.ones(1), total, size, np.nan, 0, True, "")
    if found.reason:
        collapsed.warn_of(found.reason)
    points = found.points[weighted_sample.resample(found.weights, size, rng)]
    cells = cells_of(hypers, points, _NODES + 2 * points.shape[1])
    phi, means = np.empty((problem.count, size)), np.empty((len(cells.centres), problem.count))
    variances = []
    for k, centre in enumerate(cells.centres):
        conditional, own = quadratic.solve(centre[None])[0].conditional, cells.owners == k
        means[k] = conditional.means[0]
        variances.append((conditional.own_root[0] ** 2).sum(axis=1))
        normals = rng.standard_normal((1, own.sum(), problem.count))
        phi[:, own] = conditional.deviations(normals)[0].T
    within, slopes = cells.shifts(means)
    for at in draw_blocks(len(phi), size):
        phi[at] += means[cells.owners, at].T + slopes[:, at].T @ within.T
    edf = coefficient_edf(problem, hypers.bound(cells.centres)[0], np.array(variances))
    accuracy = {"ess": found.ess, "error": np.hypot(found.error, error), "nodes": len(means)}
    draws = phi.T[None], hypers.bound(points)[0][None], False, dict[str, np.ndarray]()
    return IndependentDraws(
        find_finite_moments(problem),
        *draws,
        hypers=hypers,
        log_evidence=found.log_total,
        accuracy=accuracy,
        edf=np.bincount(cells.owners) @ edf / size,
    )
