"""Test the priors against the data, in models too large or too rich for the dense tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from bayeslin._model import Problem
from bayeslin._model.prior_conflict import Conflict, conflicts, pull
from bayeslin._numerics import newton
from bayeslin._numerics.triangular import r_factor
from bayeslin._posterior import Posterior, Weighted
from bayeslin._priors import Normal
from bayeslin._solve import solver

_VAGUE = 1e4  # times the size at which a column would explain the response
_DRAWS = 150
_REACH = 8.0  # in the log of an sd, from its typical value; thrice as far for a small sigma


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
        far = np.where((points < 0) & (np.array(estimated) == 0), points / 3, points) / _REACH
        return solved.log_likelihood(hypers.bound(points)[0]) - (far**8).sum(axis=1)

    # Where the posterior is a curved ridge, its mean lies off it, and its draws do not.
    draws = posterior.sample_hyper(np.random.default_rng(0), _DRAWS)
    values = np.median(draws, axis=0, keepdims=True)
    reached = max(solved.log_likelihood(values)[0], np.median(solved.log_likelihood(draws[::10])))
    top = newton.maximise(logp, np.zeros(len(estimated)), cost=solved.cost)
    alone = hypers.bound(top.at[None])[0]
    chance = chdtrc(len(estimated), 2 * max(top.value - reached, 0))
    fit, own = hypers.reported(values)[0], hypers.reported(alone)[0]
    sds = [k for k in estimated if hypers.parameters[k].kind in ("sigma", "scale")]
    pulls = {k: pull(hypers.parameters[k].prior, fit[k], own[k]) for k in sds}
    k = max(pulls, key=pulls.__getitem__, default=0)
    name = hypers.parameters[k].name
    shown = posterior.hyper_interval(0.5).mean[k]
    evidence = f"`{name}` is {shown:.3g}, where the data alone give {own[k]:.3g}."
    if pulls.get(k, 0) > 1:
        yield Conflict(chance, name, evidence)

    plain = np.array([j for block in problem.blocks if not block.estimated for j in block.columns])
    if plain.size:
        mean, root = (
            posterior.own_moments() if isinstance(posterior, Weighted) else posterior.moments()
        )
        conditional = solved.conditional(alone)
        reduced = _plain_part(
            problem, np.sort(plain), conditional.means[0], conditional.own_root[0], alone[0, 0]
        )
        at = np.sort(plain)
        yield from conflicts(reduced, [names[j] for j in at], mean[at], root[at], alone[0, :1])
    yield Conflict(chance, None, evidence)


def _with_vague_priors(problem: Problem) -> Problem:
    widths = _VAGUE * problem.spread[-1] / problem.spread[:-1]
    blocks = [
        block if block.estimated else replace(block, prior=Normal(0, widths[block.columns]))
        for block in problem.blocks
    ]
    if problem.coordinates.intercept:
        blocks[0] = replace(blocks[0], prior=Normal(problem.coordinates.level, widths[0]))
    return replace(problem, blocks=tuple(blocks), likelihood=None)


def _plain_part(
    problem: Problem, plain: np.ndarray, mean: np.ndarray, root: np.ndarray, sigma: float
) -> Problem:
    """Return a problem in the plain coefficients, whose data say what this Normal does."""
    rows = sigma * np.linalg.inv(r_factor(root[plain].T)).T
    data = r_factor(np.column_stack([rows, rows @ mean[plain]]))
    where, kept = problem.coordinates, plain[int(problem.coordinates.intercept) :]
    slopes, place = kept - where.intercept, {old: new for new, old in enumerate(plain.tolist())}
    return replace(
        Problem(**problem.fields()),
        data=np.pad(data, ((0, 1), (0, 0))),
        spread=problem.spread[np.append(plain, -1)],
        coordinates=replace(where, centre=where.centre[slopes], groupings=(), frames=()),
        intercept_at=problem.intercept_at[slopes],
        blocks=tuple(
            replace(block, columns=np.searchsorted(plain, block.columns))
            for block in problem.blocks
            if not block.estimated
        ),
        overall={place[k]: shares[slopes] for k, shares in problem.overall.items()},
        sigma=float(sigma),
        likelihood=None,
        noise_priors=None,
    )
