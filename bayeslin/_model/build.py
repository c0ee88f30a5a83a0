"""Join a factor and its priors into a problem."""

import numpy as np

from bayeslin._model.moments import column_spreads
from bayeslin._model.problem import Coordinates, Observations, Problem
from bayeslin._model.resolve import Priors
from bayeslin._priors import Flat
from bayeslin._summary import Factor
from bayeslin._terms import Design


def build_problem(
    design: Design, factor: Factor, priors: Priors, observations: Observations | None = None
) -> Problem:
    """Return the problem, which `propriety.check_problem` has yet to pass."""
    means = factor.means[:-1]
    spread = column_spreads(factor, design.intercept)
    rms = column_spreads(factor, centred=False)
    for term in design.terms:
        if term.kind != "fixed":
            # The intercept is the population's, so group effects and wiggles count as 0 in it.
            columns = list(term.columns)
            means[columns], spread[columns] = 0, rms[columns]
    spread = np.where(spread > 0, spread, np.where(rms > 0, rms, 1))
    at = np.zeros_like(means)
    coordinates = Coordinates(False, at, 0.0)
    if design.intercept:
        if priors.at_means or isinstance(priors.blocks[0].prior, Flat):
            at = means
        centre = factor.shift[:-1].copy()
        for block in priors.blocks:
            if block.learnt:
                # Keeps the intercept's prior apart from the block, whose precision stays diagonal.
                centre[block.columns - 1] = at[block.columns - 1]
        coordinates = Coordinates(True, centre, float(factor.shift[-1]))
        spread = np.append(1.0, spread)
    return Problem(
        data=coordinates.triangle(factor),
        n=factor.n,
        log_weight=factor.log_weight,
        total_weight=float(factor.r[0, 0] ** 2),
        spread=spread,
        coordinates=coordinates,
        intercept_at=at,
        blocks=priors.blocks,
        overall=priors.overall,
        sigma=priors.sigma,
        likelihood=priors.likelihood,
        observations=observations,
    )
