"""Integrate a density over a few numbers by adaptive importance sampling, and judge the result.

Each round draws from a proposal fitted to the rounds before, and all rounds count, weighted as one
sample from the mixture of their proposals. A round is several independently shifted lattices, whose
disagreement measures the error. A costly density is first tried through a `Surrogate`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslin._numerics import lattice, mode_search, newton, pareto
from bayeslin._numerics.newton import LogDensity
from bayeslin._numerics.proposal import Proposal
from bayeslin._numerics.surrogate import Surrogate
from bayeslin._numerics.weighted_sample import effective_size, quantiles, systematic

Natural = Callable[[np.ndarray], np.ndarray]  # (N, d) -> (N, m)

_TOLERANCE = np.array([0.05, 0.05, 0.15, 0.15])  # in sds: of a mean, an sd and an interval's ends
_AIM, _ENOUGH = 0.3, 0.5  # standard errors as shares of the tolerance: to stop at, and to vouch for
_LEVER = 0.35  # times a point's squared distance in sds: how much more it is wanted
_COPIES = 8
_REACH = 40.0  # from the highest peak
_DEAR = 5e-5  # seconds a point, from which a surrogate pays for its regression
_PATIENCE = 6.0  # seconds, about what NUTS takes to start
_FEWEST, _MOST = 4000, 300_000  # points before giving up, however dear or cheap
_LOST, _LOST_SIZE = 40_000, 50  # so many points, worth fewer draws than this, will never do
_FITTED_ON = 6000  # points at most
_MISSES = (0.05, 0.06, 0.08, 0.1, 0.12)  # nats, of a surrogate by round: few points can hide a miss


class Integral(NamedTuple):
    points: np.ndarray  # (N, d); under a surrogate, the density was not evaluated at them
    weights: np.ndarray  # (N,): positive, and summing to 1
    log_total: float
    ess: float
    pareto_k: float
    error: float  # the largest standard error of a mean, in sds; a third of an interval end's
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
    natural: Natural = np.asarray,
) -> Integral:
    """Return a weighted sample of the density, worth at least ``size`` draws if that is affordable.

    ``start`` is (d,), or (S, d) to climb from several places. ``cost`` is the seconds that a point
    takes, and ``step`` is told the size of each batch evaluated. The errors are judged on
    ``natural(points)``, the values that will be reported.
    """

    def counted(points: np.ndarray) -> np.ndarray:
        found = []
        for batch in np.array_split(points, min(len(points), 1 + int(len(points) * cost / 0.2))):
            found.append(log_density(batch))
            step(len(batch))
        return np.concatenate(found)

    logp, starts = newton.guarded(counted), np.array(start, float, ndmin=2)
    cost = max(cost, 1e-6)
    if not (tops := mode_search.find_modes(logp, starts, cost)):
        reason = "the density is not finite at the start"
        return Integral(starts[:1], np.ones(1), -np.inf, 1, np.inf, np.inf, False, reason)
    sample = _Sample(logp, tops[0].at, natural, rng)
    outlines = [mode_search.outline(sample.noted, top) for top in tops]
    if cost > _DEAR and len(tops) == 1 and (found := _by_surrogate(sample, outlines[0], size)):
        return found
    return _refine(sample, outlines, size, np.clip(_PATIENCE / cost, _FEWEST, _MOST))


class _Sample:
    """The rounds so far."""

    def __init__(
        self, logp: LogDensity, centre: np.ndarray, natural: Natural, rng: np.random.Generator
    ) -> None:
        self.logp, self.centre, self.natural, self.rng = logp, centre, natural, rng
        self.points, self.copy = np.empty((0, len(centre))), np.empty(0, int)
        self.logps, self.log_mixture = np.empty(0), np.empty(0)
        self.rounds: list[tuple[Proposal, int]] = []
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []  # of the rounds or not

    def noted(self, points: np.ndarray) -> np.ndarray:
        """Return the density, which is taken to be 0 far from the peak, and keep what was found."""
        found, near = np.full(len(points), -np.inf), self.distance(points) < _REACH
        found[near] = self.logp(points[near])
        self.seen.append((points, found))
        return found

    def distance(self, points: np.ndarray) -> np.ndarray:
        return np.abs(points - self.centre).max(axis=1)

    def add(self, proposal: Proposal, size: float) -> None:
        uniform = lattice.shifted(size / _COPIES, len(self.centre) + 2, _COPIES, self.rng)
        new = proposal.draw(uniform.reshape(-1, uniform.shape[2]))
        earlier = np.full(len(new), -np.inf)
        for each, count in self.rounds:
            earlier = np.logaddexp(earlier, each.log_density(new) + np.log(count))
        self.rounds.append((proposal, len(new)))
        self.points = np.vstack([self.points, new])
        self.copy = np.append(self.copy, np.repeat(np.arange(_COPIES), uniform.shape[1]))
        self.logps = np.append(self.logps, self.noted(new))
        latest = proposal.log_density(self.points) + np.log(len(new))
        self.log_mixture = np.logaddexp(np.append(self.log_mixture, earlier), latest)
        self.log_weights = np.maximum(self.logps - self.log_mixture, -1e300)
        self.weights = softmax(self.log_weights)
        self.ess = effective_size(self.weights)

    def refit(self, own: np.ndarray) -> Proposal:
        """Return a proposal for the points at these indices."""
        d, weights = len(self.centre), self.weights[own] + 1e-300
        weights = weights * self._leverage(own)
        # Capping the heaviest moves the proposal towards them without collapsing it onto them.
        weights = np.minimum(weights, np.sort(weights)[-min(4 * d, len(own))])
        if len(own) > _FITTED_ON:
            taken, weights = np.unique(systematic(weights, _FITTED_ON), return_counts=True)
            own = own[taken]
        weights = weights / weights.sum()
        parts = int(np.clip(effective_size(weights) / (25 * d), 1, 8))
        even = self.ess > 0.7 * len(self.points)
        return Proposal.fitted(self.points[own], weights, 1 if even else parts)

    @np.errstate(all="ignore")
    def _leverage(self, own: np.ndarray) -> np.ndarray:
        """Favour far points, since a long tail decides an sd and an interval's end."""
        values = self.natural(self.points[own])
        weights = softmax(self.log_weights[own])
        values = values.clip(*quantiles(values, weights, np.array([1e-4, 1 - 1e-4])))
        squares = (values - weights @ values) ** 2
        scores = np.nan_to_num(squares / (weights @ squares), posinf=0)
        return np.hypot(1, _LEVER * scores.max(axis=1))

    @np.errstate(all="ignore")
    def error(self) -> float:
        """Return the largest standard error of a mean, sd or interval end, over its tolerance."""
        kept = self.weights > 1e-14
        weights, values = self.weights[kept], self.natural(self.points[kept])
        probs = np.array([1e-4, 0.015, 0.025, 0.035, 0.965, 0.975, 0.985, 1 - 1e-4])
        ends = quantiles(values, weights, probs)
        # Clipped, since no method can pin down a moment that is infinite.
        values = values.clip(ends[0], ends[7])
        centred = values - weights @ values
        sd = np.sqrt(weights @ centred**2)
        influences = (
            centred / sd,
            (centred / sd) ** 2 / 2,
            (values < ends[2]) * ((ends[3] - ends[1]) / 0.02 / sd),
            (values > ends[5]) * ((ends[6] - ends[4]) / 0.02 / sd),
        )
        by_copy = (self.copy[kept] == np.arange(_COPIES)[:, None]) * weights
        sums = np.array([by_copy @ (each - weights @ each) for each in influences])
        errors = np.sqrt((sums**2).sum(axis=1) * _COPIES / (_COPIES - 1))
        return float(np.nan_to_num(errors / _TOLERANCE[:, None]).max())

    def pareto_k(self) -> float:
        return float(pareto.smooth(self.log_weights)[1])

    def result(self, reason: str, error: float) -> Integral:
        kept = self.weights > 1e-14
        weights, total = self.weights[kept], float(logsumexp(self.log_weights))
        quality = self.ess, self.pareto_k(), error * _TOLERANCE[0], not reason, reason
        return Integral(self.points[kept], weights / weights.sum(), total, *quality)


def _refine(sample: _Sample, outlines: list[Proposal], size: float, most: float) -> Integral:
    """Add rounds until the errors are small, or ``most`` points are spent."""
    d = len(sample.centre)
    for outline in outlines:
        sample.add(outline, min(max(1000, 150 * d), most / 8))
    while True:
        count = len(sample.points)
        error = sample.error() if sample.ess > min(size, most) / 4 else np.inf
        if (error < _AIM and sample.ess > size and not _wild(sample)) or count > 0.8 * most:
            break
        if count > _LOST and sample.ess < _LOST_SIZE:
            break
        short = max(size / sample.ess, (error / _AIM) ** 2 if np.isfinite(error) else 0)
        # While the proposal is poor, points teach more than they count: keep the rounds small.
        # So too when the error is what falls short: a long tail has yet to be learnt.
        room = min(8 * sample.ess / count, 1.3 * size / sample.ess)
        growth = np.clip(1.3 * short - 1, 0.5, max(room, 1))
        wanted = min(growth * count, most - count)
        if len(outlines) == 1:
            sample.add(sample.refit(np.arange(count)), wanted)
            continue
        basin = np.argmax([outline.log_density(sample.points) for outline in outlines], axis=0)
        shares = np.bincount(basin, sample.weights) ** 0.5
        for k in np.flatnonzero(shares > 1e-4):
            sample.add(sample.refit(np.flatnonzero(basin == k)), wanted * shares[k] / shares.sum())
    return sample.result(_doubt(sample, error), error)


def _wild(sample: _Sample) -> bool:
    """Say whether the weights have a heavy tail. Among small weights, k means nothing."""
    large = sample.weights.max() * min(sample.ess, _FEWEST) > 10
    return large and sample.pareto_k() > pareto.MAX_K


def _doubt(sample: _Sample, error: float) -> str:
    if sample.weights @ (sample.distance(sample.points) > 0.75 * _REACH) > 1e-3:
        return "the density does not die away, so it may be improper"
    if not np.isfinite(error):
        return f"{len(sample.points):,} points were worth only {sample.ess:,.0f} draws"
    if error > _ENOUGH:
        return f"its error is {error / _ENOUGH:.1f} times what is allowed"
    if _wild(sample):
        return f"the weights have a heavy tail (Pareto k {sample.pareto_k():.2f})"
    return ""


def _by_surrogate(sample: _Sample, outline: Proposal, size: int) -> Integral | None:
    """Integrate a surrogate, if a few hundred points give one that predicts those left out."""
    d, proposal = len(sample.centre), outline
    for allowed in _MISSES:
        sample.add(proposal, max(len(sample.points), 60 + 3 * d * d))
        points, logps = (np.concatenate(each) for each in zip(*sample.seen, strict=True))
        if not (known := np.isfinite(logps)).any():
            return None
        surrogate = Surrogate.fitted(outline, points[known], logps[known])
        misses = np.zeros(len(points))
        misses[known] = surrogate.misses
        # A miss counts by the mass that is there, or by the mass that was wrongly put there.
        misses = misses[-len(sample.points) :].clip(-20, 20)
        miss = np.sqrt(sample.weights @ (2 * np.expm1(-misses / 2)) ** 2)
        cheap = _Sample(surrogate.log_density, sample.centre, sample.natural, sample.rng)
        if miss < allowed:
            found = _refine(cheap, [proposal], size, _MOST / 5)
            # The misses are of points left out, and a moment averages over them all.
            error = np.hypot(found.error, miss * np.sqrt(d / sample.ess))
            return found._replace(error=error) if found.reliable else None
        if sample.ess > 0.3 * len(sample.points):
            cheap.add(proposal, 2000)
        source = cheap if cheap.rounds and miss < 0.5 else sample
        proposal = source.refit(np.arange(len(source.points)))
    return None
