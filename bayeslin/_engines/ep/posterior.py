"""The full posterior: integrate EP's marginal likelihood over the hyperparameters, then draw."""

import numpy as np

from bayeslin._engines.ep.cells import Cells, cells_of
from bayeslin._engines.ep.draws import Sampler
from bayeslin._engines.ep.integral import integrate
from bayeslin._engines.ep.nodes import Node, nodes_at
from bayeslin._engines.ep.propagate import Propagator
from bayeslin._engines.settings import Settings
from bayeslin._model import Problem
from bayeslin._model.effective_parameters import coefficient_edf
from bayeslin._model.propriety import find_finite_moments
from bayeslin._numerics import weighted_sample
from bayeslin._posterior.independent_draws import IndependentDraws

MAX_ERROR = 0.12  # in posterior sds, of a mean or a third of an interval's end
_MIN_NODES, _MAX_NODES, _NODE_SECONDS = 12, 32, 0.05
_MIN_DRAWS, _DRAWN_CELLS = 1000, 2e7  # beyond 160 MB of draws there are fewer, down to a floor
# What is left of an error after the correction by level, as a share of that correction: against
# long NUTS runs, up to 0.05 for nested groupings, and more where they cross or the grid is coarse.
_REMAINING = (0.05, 0.15)
_SKEWNESS_ERROR = 0.16  # (z² − 1) / 6 at 95%, over 3


def attempt(propagator: Propagator, settings: Settings) -> tuple[IndependentDraws, str]:
    """Return the posterior, and why it fails its diagnostics if it does."""
    problem, rng = propagator.rows.problem, np.random.default_rng(settings.seed or 0)
    hypers, size = problem.hypers, settings.chains * settings.draws
    size = min(size, max(int(_DRAWN_CELLS / problem.count), _MIN_DRAWS))
    found = integrate(propagator, settings)
    points = found.points[weighted_sample.resample(found.weights, size, rng)]
    # The coefficients follow a narrow posterior linearly, so it needs fewer nodes.
    fewest = _MIN_NODES * np.clip(5 * points.std(axis=0).max(initial=0), 0.2, 1)
    count = np.clip(_NODE_SECONDS / propagator.cost, fewest, _MAX_NODES) + 2 * points.shape[1]
    cells = cells_of(hypers, points, int(count))
    main = int((cells.means**2).sum(axis=1).argmin())
    values, centres = hypers.bound(points)[0], hypers.bound(cells.centres)[0]
    information = np.zeros(problem.count)
    if problem.estimated:
        weights = propagator.approximate(centres[[main]]).sites.weights[0]
        information = propagator.solver.information(weights.clip(0))
    nodes, checked = nodes_at(propagator, centres, main)
    drawn = Sampler(nodes, checked, cells, values, information, rng).draw()
    if not np.isfinite(drawn.phi).all():
        raise ValueError(
            "Expectation propagation did not converge, as when a prior is far wider than the data "
            'need. Use the default priors, or `method="nuts"`.'
        )
    of_levels = max(drawn.error, 0 if drawn.exact else _remaining(problem, nodes, cells, drawn.phi))
    error = float(np.linalg.norm([found.error, of_levels, _SKEWNESS_ERROR * drawn.skewness]))
    failure = found.reason
    if np.mean([not nodes[k].converged for k in cells.owners]) > 0.01:
        failure = "expectation propagation did not converge"
    elif not failure and not error < MAX_ERROR:
        failure = f"its estimated error is {error:.2g} posterior sds"
    accuracy = {"ess": min(found.ess, drawn.ess), "error": error, "nodes": len(nodes)}
    posterior = IndependentDraws(
        find_finite_moments(problem),
        drawn.phi.T[None],
        values[drawn.chosen][None],
        False,
        {},
        hypers=hypers,
        log_evidence=found.log_total + drawn.log_factor,
        accuracy=accuracy,
        edf=_edf(problem, nodes, cells),
    )
    return posterior, failure


def _edf(problem: Problem, nodes: list[Node], cells: Cells) -> np.ndarray:
    variances = np.array([(node.conditional.own_root[0] ** 2).sum(axis=1) for node in nodes])
    each = coefficient_edf(problem, problem.hypers.bound(cells.centres)[0], variances)
    return each[cells.owners].mean(axis=0)


def _remaining(problem: Problem, nodes: list[Node], cells: Cells, phi: np.ndarray) -> float:
    """Estimate the error from how far the correction by level moved the means."""
    corrections, shares = np.array([each.correction for each in nodes]), np.bincount(cells.owners)
    shares = shares / shares.sum()
    of_hypers = np.abs(cells.shifts(corrections[:, :1])[1]).max(initial=0)
    of_means = np.abs(shares @ corrections[:, 1:]) / phi[: problem.size].std(axis=1)
    solver = nodes[0].rows.solver
    partial = solver.dense.crossed > 0 or any(each.q > 2 for each in solver.groups)
    return float(_REMAINING[partial] * max(of_hypers, of_means.max(initial=0)))
