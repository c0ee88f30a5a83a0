"""MAP: the joint mode or, with random effects or smooths, the hyperparameters' marginal mode."""

from collections.abc import Sequence

import numpy as np

from bayeslin._engines import joint_mode
from bayeslin._engines.collapsed import check_work
from bayeslin._engines.ep.newton import find_mode
from bayeslin._engines.ep.propagate import TOLERANCE, Propagator
from bayeslin._engines.ep.sites import RowLikelihoods, Sites
from bayeslin._engines.mode import SMALL
from bayeslin._engines.settings import Settings
from bayeslin._numerics import newton
from bayeslin._numerics.triangular import r_factor
from bayeslin._posterior import FiniteMoments, Mode
from bayeslin._progress import progress_bar
from bayeslin._solve.conditional_gaussian import ConditionalGaussian

_PRECISE = 1e-10  # of the Newton decrement; the step that it belongs to is still taken
_SEPARATED = 1e8  # a variance, where rows of weight 1 would give 1
_SKETCH = 600  # columns of a random square root: 3% in an sd


def check_separation(rows: RowLikelihoods, names: Sequence[str]) -> None:
    """Refuse flat priors where the likelihood rises without end along some coefficients."""
    problem = rows.problem
    if not problem.flat_directions.size:
        return
    hyper = problem.hypers.bound(np.zeros((1, len(problem.hypers.estimated))))[0]
    found = find_mode(rows, hyper, tolerance=_PRECISE)
    solver, weights = rows.solver, found.sites.weights[0].clip(0)
    # Flat directions, in a basis where the unweighted rows give a precision of 1.
    flat = np.linalg.qr(np.linalg.solve(solver.dense.basis, problem.flat_directions))[0]
    columns = flat.T @ solver.fixed
    information, axes = np.linalg.eigh(np.nan_to_num(columns * weights) @ columns.T)
    if not (lost := information * rows.resolution(hyper).item() ** 2 < 1 / _SEPARATED).any():
        return
    directions = solver.dense.basis @ flat @ axes[:, lost]
    sizes = np.linalg.norm(directions, axis=1) * problem.spread[:-1]
    sizes[: problem.coordinates.intercept] *= 1e-3 if len(sizes) > 1 else 1
    listed = [f"`{names[k]}`" for k in np.flatnonzero(sizes > 0.01 * sizes.max()).tolist()]
    moved = np.linalg.norm(axes[:, lost].T @ columns, axis=0)
    raise ValueError(
        f"There is separation along {', '.join(listed[:8])}: the response is predicted perfectly "
        f"in some rows, such as row {rows.rows.index[(moved > 0.5 * moved.max()).argmax()]}, so "
        "under a flat prior the coefficients are infinite. Use the default prior, or another "
        "proper one."
    )


def infer(propagator: Propagator, settings: Settings) -> Mode:
    problem = propagator.rows.problem
    found = _marginal(propagator, settings) if problem.estimated else _joint(propagator.rows)
    top, hyper, mean, root = found
    if not top.converged:
        joint_mode.warn_not_converged()
    return Mode(FiniteMoments((), ()), mean, root, hyper, hypers=problem.hypers)


def _joint(rows: RowLikelihoods) -> tuple[newton.Maximum, np.ndarray, np.ndarray, np.ndarray]:
    """Maximise over the likelihood's own parameters, with the coefficients profiled out."""
    hypers, d = rows.problem.hypers, len(rows.problem.hypers.estimated)
    last: list[np.ndarray] = []

    def solve(values: np.ndarray):  # type: ignore[no-untyped-def]
        start = np.repeat(last[0], len(values), axis=0) if last else None
        found = find_mode(rows, values, start, _PRECISE)
        if found.converged.any():
            last[:] = [found.solved.means[[np.nanargmax(found.log_density)]]]
        return found

    def profile(points: np.ndarray) -> np.ndarray:
        values = hypers.folded(points)
        parts = [solve(each).log_density for each in rows.solver.batches(values)]
        return np.concatenate(parts) + hypers.log_prior(values, mode=True)

    top = newton.Maximum(np.empty(0), 0.0, np.empty((0, 0)), True)
    if d:
        top = newton.maximise(
            profile, hypers.as_folded(np.zeros(d)), cost=10 * rows.solver.cost + 1e-4, precise=True
        )
    values = hypers.folded(top.at[None])
    found = solve(values)
    expansion = rows.expansion(values, found.solved.means, precise=True)
    conditional = rows.solver.solve(
        values, *Sites.through(found.solved.means, *expansion[1:])
    ).conditional
    root = conditional.own_root[0]
    if d:  # as in R, the standard errors allow for those parameters' own
        curvatures, axes = np.linalg.eigh(top.curvature)
        steps = 0.01 * (axes / np.sqrt(np.maximum(curvatures, 1e-2))).T
        high, low = (
            solve(hypers.folded(top.at + each)).solved.conditional.means for each in (steps, -steps)
        )
        root = r_factor(np.vstack([root.T, (high - low) / 0.02])).T
    top = top._replace(converged=top.converged and bool(found.converged[0]))
    return top, values[0], conditional.means[0], root


def _marginal(
    propagator: Propagator, settings: Settings
) -> tuple[newton.Maximum, np.ndarray, np.ndarray, np.ndarray]:
    hypers = propagator.rows.problem.hypers
    check_work(propagator.rows.problem, propagator.cost)
    with progress_bar(settings.progress, "Optimising", " nodes") as bar:

        def log_density(points: np.ndarray) -> np.ndarray:
            bar.update(len(points))
            values = hypers.folded(points)
            return propagator.log_likelihood(values) + hypers.log_prior(values, mode=True)

        start = hypers.as_folded(np.zeros(len(hypers.estimated)))[None]
        top = newton.ascend(
            newton.guarded(log_density), start, cost=propagator.cost, noise=TOLERANCE
        )[0]
    values = hypers.folded(top.at[None])
    conditional = propagator.solver.solve(values, *propagator.approximate(values).sites).conditional
    return top, values[0], conditional.means[0], covariance_root(conditional)


def covariance_root(conditional: ConditionalGaussian) -> np.ndarray:
    """Return a square root of the covariance, which is random where an exact one would not do.

    With many levels it would be too large. With crossed groupings it would show each row's weight,
    and a saved fit could give the row's response away.
    """
    count, c, p = conditional.count, conditional.dense.crossed, len(conditional.dense.basis)
    if not c and count <= max(SMALL, p):
        return conditional.deviations(np.eye(count)[None])[0].T
    z = np.random.default_rng(0).choice(np.array([-1, 1]) / np.sqrt(_SKETCH), (p + _SKETCH, count))
    z[:p], z[:, c : c + p] = 0, np.eye(p + _SKETCH, p)
    return np.ascontiguousarray(conditional.deviations(z[None])[0].T)
