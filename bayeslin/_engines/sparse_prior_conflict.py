"""Tests of prior-data conflict for sparse mixed models, correlated effects and noise formulas."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from bayeslin._likelihoods import Gaussian
from bayeslin._model import Problem
from bayeslin._model.prior_conflict import Conflict, conflicts, log_prior_ratio
from bayeslin._numerics import newton
from bayeslin._numerics.triangular import r_factor
from bayeslin._posterior import Posterior, Weighted
from bayeslin._priors import Normal
from bayeslin._solve import solver

_VAGUE = 1e4  # times the size at which a column would explain the response
_DRAWS = 150  # put a median within about 0.1 sd
_BOUND = 8.0  # in the log of an sd, from its typical value; 3 times that for a small sigma


def conflicts_of(
    problem: Problem, names: Sequence[str], posterior: Posterior, scales: np.ndarray
) -> Iterator[Conflict]:
    """``scales`` are typical values of the hyperparameters."""
    if (
        problem.noise.constant
        and problem.count == problem.size
        and all(len(c.parameters) == 1 for c in problem.covariances)
    ):
        yield from conflicts(problem, names, *posterior.moments(), scales)
        return
    vague, hypers = _with_vague_priors(problem), problem.hypers
    solved, estimated = solver(vague), list(hypers.estimated)

    def logp(points: np.ndarray) -> np.ndarray:
        # With one or two levels, an estimate would grow without end.
        far = np.where((points < 0) & (np.array(estimated) == 0), points / 3, points) / _BOUND
        return solved.log_likelihood(hypers.bound(points)[0]) - (far**8).sum(axis=1)

    # Where the posterior is a curved ridge, its mean lies off it, and its draws do not.
    draws = posterior.sample_hyper(np.random.default_rng(0), _DRAWS)
    values = np.median(draws, axis=0, keepdims=True)
    reached = max(solved.log_likelihood(values)[0], np.median(solved.log_likelihood(draws[::10])))
    optimum = newton.maximise(logp, np.zeros(len(estimated)), cost=solved.cost)
    alone = hypers.bound(optimum.at[None])[0]
    p_value = chdtrc(len(estimated), 2 * max(optimum.value - reached, 0))
    fit, own = hypers.reported(values)[0], hypers.reported(alone)[0]
    sds = [k for k in estimated if hypers.parameters[k].kind in ("sigma", "scale")]
    ratios = {k: log_prior_ratio(hypers.parameters[k].prior, fit[k], own[k]) for k in sds}
    k = max(ratios, key=ratios.__getitem__, default=0)
    name = hypers.parameters[k].name
    shown = posterior.hyper_interval(0.5).mean[k]
    evidence = f"`{name}` is {shown:.3g}, where the data alone give {own[k]:.3g}."
    if ratios.get(k, 0) > 1:
        yield Conflict(p_value, name, evidence)

    fixed = np.array([j for block in problem.blocks if not block.estimated for j in block.columns])
    if fixed.size:
        mean, root = (
            posterior.own_moments() if isinstance(posterior, Weighted) else posterior.moments()
        )
        conditional = solved.conditional(alone)
        reduced = _fixed_part(
            problem, np.sort(fixed), conditional.means[0], conditional.own_root[0], alone[0, 0]
        )
        at = np.sort(fixed)
        yield from conflicts(reduced, [names[j] for j in at], mean[at], root[at], alone[0, :1])
    yield Conflict(p_value, None, evidence)


def _with_vague_priors(problem: Problem) -> Problem:
    widths = _VAGUE * problem.spread[-1] / problem.spread[:-1]
    blocks = [
        block if block.estimated else replace(block, prior=Normal(0, widths[block.columns]))
        for block in problem.blocks
    ]
    if problem.coordinates.intercept:
        blocks[0] = replace(blocks[0], prior=Normal(problem.coordinates.level, widths[0]))
    return replace(problem, blocks=tuple(blocks), likelihood=Gaussian())


def _fixed_part(
    problem: Problem, fixed: np.ndarray, mean: np.ndarray, root: np.ndarray, sigma: float
) -> Problem:
    """Return a problem in the fixed effects, whose likelihood is this Normal."""
    rows = sigma * np.linalg.inv(r_factor(root[fixed].T)).T
    data = r_factor(np.column_stack([rows, rows @ mean[fixed]]))
    where, kept = problem.coordinates, fixed[int(problem.coordinates.intercept) :]
    slopes, place = kept - where.intercept, {old: new for new, old in enumerate(fixed.tolist())}
    return replace(
        Problem(**problem.fields()),
        data=np.pad(data, ((0, 1), (0, 0))),
        spread=problem.spread[np.append(fixed, -1)],
        coordinates=replace(where, centre=where.centre[slopes], groupings=(), frames=()),
        intercept_at=problem.intercept_at[slopes],
        blocks=tuple(
            replace(block, columns=np.searchsorted(fixed, block.columns))
            for block in problem.blocks
            if not block.estimated
        ),
        overall={place[k]: loadings[slopes] for k, loadings in problem.overall.items()},
        sigma=float(sigma),
        likelihood=Gaussian(),
        noise_priors=None,
    )
