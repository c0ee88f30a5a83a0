"""The smooths' effective degrees of freedom."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._model import Problem
from bayeslin._posterior import Weighted
from bayeslin._priors import Horseshoe, Normal
from bayeslin._solve import solver
from bayeslin._solve.given import Given
from bayeslin._threads import blas_for

_SECONDS, _FEWEST, _MOST = 0.02, 20, 2000  # for the draws of the hyperparameters


def edf(fitted: Fitted) -> pd.Series:
    """A bend counts for the share of its prior variance that the data take away."""
    terms, problem = fitted.dataset.design.smooths, fitted.problem
    found = pd.Series({term.name: term.straight for term in terms}, dtype=float, name="edf")
    covariances = {each.block.name: each for each in problem.covariances}
    with blas_for(problem.size):
        for weights, values, given in _nodes(fitted) if terms else ():
            after = (given.own_root**2).sum(axis=2)
            for term in terms:
                own, at = covariances[term.name], covariances[term.name].block.columns
                sds = np.ones((len(values), len(at), 1))
                own.times_root(values[:, problem.hypers.places[own]], np.ones(len(values)), sds)
                before = sds[..., 0] ** 2
                taken = (before - after[:, at]).clip(0) / np.where(before > 0, before, 1)
                found[term.name] += weights @ taken.sum(axis=1)
    return found


def _nodes(fitted: Fitted) -> Iterator[tuple[np.ndarray, np.ndarray, Given]]:
    """Yield weights and hyperparameters, and the coefficients' Normal posterior given those."""
    problem, posterior = fitted.problem, fitted.posterior
    if isinstance(posterior, Weighted):
        yield posterior.node_weights, posterior.node_values, posterior.given
        return
    normal = _as_normal(problem)
    solved, names = solver(normal), [each.name for each in problem.hypers.parameters]
    count = 1 if fitted.is_point else int(np.clip(_SECONDS / solved.cost, _FEWEST, _MOST))
    for values in solved.batches(posterior.sample(np.random.default_rng(0), count)[1]):
        own = values[:, [names.index(each.name) for each in normal.hypers.parameters]]
        if (df := problem.noise.df(values)) is not None:
            # Normal noise of this sd tells as much about the mean as Student's does.
            own[:, :1] *= np.sqrt((df + 3) / (df + 1))
        yield np.full(len(values), 1 / count), values, solved.given(own)


def _as_normal(problem: Problem) -> Problem:
    """Other priors are on plain terms, which matter little here, so wide Normals stand in."""
    widths = 10 * problem.spread[-1] / problem.spread[:-1]
    blocks = [
        replace(block, prior=Normal(0, widths[block.columns]))
        if not block.gaussian or isinstance(block.prior, Horseshoe)
        else block
        for block in problem.blocks
    ]
    return replace(problem, blocks=tuple(blocks), likelihood=None)
