"""Integrate a density over a few numbers by adaptive importance sampling, and judge the result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from bayeslin._numerics import lattice, newton, pareto, peaks
from bayeslin._numerics.peaks import LogDensity
from bayeslin._numerics.proposal import SCORES, Bend, Proposal
from bayeslin._numerics.weighted import effective_size


class Integral(NamedTuple):
    points: np.ndarray  # (N, d)
    weights: np.ndarray  # (N,): positive, and summing to 1
    log_total: float
    ess: float
    pareto_k: float
    reliable: bool
    reason: str  # why not, as a clause; else empty


def integrate(
    log_density: LogDensity,
    start: np.ndarray,
    *,
    cost: float,
    rng: np.random.Generator,
    size: int = 4000,
    step: Callable[[int], object] = lambda count: None,
) -> Integral:
    """Return a weighted sample of the density, worth about ``size`` draws where that is affordable.

    ``cost`` is the seconds that a point takes. ``step`` is told the size of each batch evaluated.
    """

    def counted(points: np.ndarray) -> np.ndarray:
        found = []
        for batch in np.array_split(points, min(len(points), 1 + int(len(points) * cost / 0.2))):
            found.append(log_density(batch))
            step(len(batch))
        return np.concatenate(found)

    height = newton.guarded(counted)
    tops = [newton.maximise(counted, start, cost=cost)]
    if not np.isfinite(tops[0].value):
        reason = "the density is not finite at the start"
        return Integral(tops[0].at[None], np.ones(1), -np.inf, 1, np.inf, False, reason)
    if cost < newton.COSTLY and len(found := peaks.find_peaks(counted, tops[0].at)) > 1:
        heavy = [peak.at for peak in found if peak.log_mass > found[0].log_mass - 15]
        tops = newton.climb(height, np.array(heavy), cost=cost, gain=2e-3)
    d = len(start)
    first = [_around(height, top) for top in tops]
    wanted = float(np.clip(0.4 / cost, 60, size))
    proposals, drawn, heights = [], [], []
    latest = first
    for turn in range(5):
        for proposal in latest:
            uniform = lattice.shifted(wanted * (turn + 1) / 8, d + 2, 8, rng)
            proposals.append(proposal)
            drawn.append(proposal.draw(uniform.reshape(-1, d + 2)).clip(-60, 60))
            heights.append(height(drawn[-1]))
        points = np.vstack(drawn)
        each = [
            p.log_density(points) + np.log(len(x)) for p, x in zip(proposals, drawn, strict=True)
        ]
        logs = np.concatenate(heights) - logsumexp(each, axis=0)
        weights = softmax(logs)
        if (ess := effective_size(weights)) > wanted:
            break
        soft = np.minimum(weights, np.sort(weights)[-5 * d])
        latest = [Proposal.fitted(points, soft / soft.sum(), int(np.clip(ess / 30 / d, 1, 4)))]
    kept = weights > 1e-14
    k = float(pareto.smooth(logs[np.isfinite(logs)])[1])
    reason = "" if ess > wanted / 2 else f"its effective size is only {ess:.0f}"
    return Integral(points[kept], weights[kept], float(logsumexp(logs)), ess, k, not reason, reason)


def _around(height: LogDensity, top: newton.Maximum) -> Proposal:
    """Return a proposal whose margins follow the density along lines through a peak."""
    d = len(top.at)
    bends, axes = np.linalg.eigh(top.curvature)
    covariance = axes / np.maximum(bends, 0.2) @ axes.T
    sd = np.sqrt(np.diag(covariance))
    offsets = np.array([-8, -3, -1.5, 1.5, 3])
    drops = top.value - height(top.at + offsets[:, None, None] * (covariance / sd[:, None]))
    values = []
    for k in range(d):
        depth = np.insert(np.sign(offsets) * np.sqrt(2 * drops[:, k].clip(1e-3, 200)), 3, 0)
        grid = np.linspace(-12, 6, 200)
        roots = np.interp(grid, [-12, -8, -3, -1.5, 0, 1.5, 3, 6], [2 * depth[0], *depth, 8])
        mass = np.cumsum(np.exp(-(roots**2) / 2))
        values.append(top.at[k] + sd[k] * np.interp(ndtr(SCORES), mass / mass[-1], grid))
    correlation = covariance / np.outer(sd, sd)
    return Proposal(Bend.through(np.array(values)), np.ones(1), np.zeros((1, d)), correlation[None])
