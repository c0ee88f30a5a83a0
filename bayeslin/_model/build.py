"""Join a factor and its priors into a problem."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslin._model.column_spreads import column_spreads
from bayeslin._model.coordinates import Coordinates
from bayeslin._model.multilevel import Multilevel
from bayeslin._model.problem import Observations, Problem
from bayeslin._model.resolve import Priors
from bayeslin._priors import Correlated, Flat
from bayeslin._sufficient import Factor
from bayeslin._sufficient.cells import GroupedFactor
from bayeslin._sufficient.factor import Frame
from bayeslin._terms import Design


def build_problem(
    design: Design,
    factor: Factor,
    priors: Priors,
    observations: Observations | None = None,
    whole: Factor | None = None,
) -> Problem:
    """Return the problem, which `propriety.check_problem` has yet to pass.

    If the rows are only some of those that the priors were placed on, ``whole`` is of them all.
    """
    frames, middle = _frames(design, priors), (whole or factor).means[: design.width]
    dense = _dense(design, factor, priors, frames, observations, middle)
    if not isinstance(factor, GroupedFactor):
        return dense
    where, cells = dense.coordinates, factor.cells
    first = int(not design.intercept)
    return Multilevel(
        **replace(dense, coordinates=replace(where, sparse=True)).fields(),
        grouped=tuple(block for block in priors.blocks if block.columns[0] >= dense.size),
        groups=tuple(cells.members(frames)),
        equivalent_rows=cells.fixed_columns(np.append(where.centre, where.level))[first:],
        within=np.pad(cells.within, ((0, 0), (1, 0)))[:, first:],
        as_dense=partial(_one_hot, design, factor, priors, frames, observations, middle),
    )


def _frames(design: Design, priors: Priors) -> tuple[Frame, ...]:
    sets = {b.columns[0] - design.intercept: b.prior for b in priors.blocks}
    frames = []
    for grouping in design.groupings:
        frame = Frame(np.zeros(len(grouping.effects)), np.eye(len(grouping.effects)))
        for own in grouping.sets:
            if isinstance(prior := sets[grouping.starts[own[0]]], Correlated):
                frame.centre[list(own)], frame.rotation[np.ix_(own, own)] = (
                    prior.centre,
                    prior.rotation,
                )
        frames.append(frame)
    return tuple(frames)


def _one_hot(
    design: Design,
    factor: Factor,
    priors: Priors,
    frames: tuple[Frame, ...],
    observations: Observations | None,
    middle: np.ndarray,
) -> Problem:
    spelled = replace(factor.one_hot(design, frames), lagged=factor.lagged)
    return _dense(design, spelled, priors, frames, observations, middle)


def _dense(
    design: Design,
    factor: Factor,
    priors: Priors,
    frames: tuple[Frame, ...],
    observations: Observations | None,
    middle: np.ndarray,
) -> Problem:
    """Return the problem of the factor's own columns."""
    means = np.append(middle, factor.means[len(middle) : -1])
    blocks = tuple(b for b in priors.blocks if b.columns[0] < len(means) + design.intercept)
    spread = column_spreads(factor, design.intercept)
    rms = column_spreads(factor, centred=False)
    for term in design.terms:
        if term.kind != "fixed" and term.columns[0] < len(means):
            # The intercept is the population's, so random effects and smooths count as 0 in it.
            columns = list(term.columns)
            means[columns], spread[columns] = 0, rms[columns]
    spread = np.where(spread > 0, spread, np.where(rms > 0, rms, 1))
    if not priors.likelihood.additive:
        spread[-1] = priors.likelihood.unit
    at = centre = np.zeros_like(means)
    if design.intercept:
        if priors.at_means or isinstance(blocks[0].prior, Flat):
            at = means
        centre, spread = factor.shift[:-1].copy(), np.append(1.0, spread)
        for block in blocks:
            if block.estimated:
                # Keeps the intercept's prior apart from the block, whose precision stays diagonal.
                centre[block.columns - 1] = at[block.columns - 1]
    level = float(factor.shift[-1]) if design.intercept else 0.0
    where = Coordinates(design.intercept, centre, level, design.groupings, frames)
    if observations is not None and len(means) > design.width:
        observations = observations.as_dense(where)
    data = where.triangle(factor)
    if design.intercept and design.outcome is not None:
        # The factor has no response. Solvers centre on this one, so a far origin costs no digits.
        data[0, -1] += data[0, 0] * priors.likelihood.default_intercept_prior(design.outcome, 1).loc
    return Problem(
        data=data,
        n=factor.n,
        log_weight=factor.log_weight,
        total_weight=float(factor.r[0, 0] ** 2),
        spread=spread,
        coordinates=where,
        intercept_at=at,
        blocks=blocks,
        overall=priors.overall,
        sigma=priors.sigma,
        likelihood=priors.likelihood,
        observations=observations,
        noise_priors=priors.noise,
        lagged=factor.lagged,
    )
