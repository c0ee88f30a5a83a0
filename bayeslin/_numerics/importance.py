"""Adaptive multiple importance sampling of a log density, with an estimate of its error.

Each round draws from a proposal fitted to the rounds before. All rounds count, weighted as one
sample from the mixture of their proposals (the balance heuristic). A round is several independently
shifted lattices, whose variance gives the error. An expensive density first tries a `Surrogate`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslin._numerics import lattice, mode_search, newton, pareto
from bayeslin._numerics.newton import LogDensity
from bayeslin._numerics.proposal import Proposal
from bayeslin._numerics.surrogate import Surrogate
from bayeslin._numerics.weighted_sample import (
    effective_size,
    least_effective_size,
    quantiles,
    systematic,
)

Natural = Callable[[np.ndarray], np.ndarray]  # (N, d) -> (N, m)

_TOLERANCE = np.array([0.05, 0.05, 0.15, 0.15])  # in sds: of a mean, an sd and an interval's ends
_TARGET = 0.3  # the standard error at which to stop, as a fraction of the tolerance
# Effective sample sizes: one that is enough once time is short, and the least that NUTS accepts.
_ENOUGH_ESS, _MIN_ESS = 1000, 400
_DEFAULT_SIZE = 4000  # a larger `size` raises those sought, and the budgets, in proportion
_TAIL_EMPHASIS = 0.35  # times a squared z score: the best proposal for a variance has longer tails
_REPLICATES = 8  # few, since a larger lattice is more uniform
_RADIUS = 40.0  # from the main mode, in log sds: mass that far out means an improper posterior
_EXPENSIVE = 5e-5  # seconds a point, from which a surrogate pays for its regression
# The seconds spent on `_TARGET`. Beyond ten dimensions its worst case is seldom within reach.
_SECONDS, _SECONDS_IF_MANY, _MANY = 6.0, 0.7, 10
_OVERHEAD = 2e-6  # seconds for each point and dimension, in the proposals and the diagnostics
_MAX_SECONDS = 60.0  # spent on `_ENOUGH_ESS`: NUTS would need far more points than these
_MIN_POINTS, _MAX_POINTS = 8000, 300_000  # bounds on that budget, for accuracy and for memory
_DEGENERATE_POINTS, _DEGENERATE_ESS = 40_000, 50  # a sample this degenerate never recovers
_FIRST_SECONDS = 0.03  # on the first points of a noisy density, beyond the fewest that can serve
_NOISY_ERROR = 0.03  # in sds: a fifth of what such a density is held to
_GROSS = 0.3  # an error in its surrogate's log at which some draws land where there is no mass
_FEW = 6  # points in a replicate
_MAX_FITTED = 6000  # points that EM sees, which bounds its cost
# The error allowed in a surrogate's log density, by round: few points can hide a large one.
_SURROGATE_ERRORS = (0.05, 0.06, 0.08, 0.1, 0.12)
_POOR = 0.5  # an error at which a surrogate is no guide even to the next proposal


class Integral(NamedTuple):
    points: np.ndarray  # (N, d); under a surrogate, the density was not evaluated at them
    weights: np.ndarray  # (N,): positive, and summing to 1
    log_total: float
    ess: float  # the smallest of any coordinate
    pareto_k: float
    error: float  # the largest standard error of a mean, in sds; a third of an interval end's
    reliable: bool
    reason: str  # why not, as a clause; else empty


class _Budget(NamedTuple):
    size: float  # Kish's effective size that is sought
    enough: float  # the `least_effective_size` that will do after `patience` points
    patience: float
    limit: float  # points
    first: float  # points for a surrogate's first fit
    noisy: bool

    @classmethod
    def of(cls, size: float, d: int, cost: float, noisy: bool = False) -> "_Budget":
        scale = max(size / _DEFAULT_SIZE, 1)
        first, fewest = 60.0 + 3 * d * d, float(_MIN_POINTS)
        if noisy:
            first = np.clip(_FIRST_SECONDS / cost, 6 * d, 30 * d) + 2 * d * d
            fewest = min(fewest, 32 * first)
        limit = min(scale * max(_MAX_SECONDS / cost, fewest), _MAX_POINTS)
        patience = _SECONDS / cost if d <= _MANY else _SECONDS_IF_MANY / (cost + _OVERHEAD * d)
        return cls(
            size, scale * _ENOUGH_ESS, 0.8 * min(scale * patience, limit), limit, first, noisy
        )


def integrate(
    log_density: LogDensity,
    start: np.ndarray,
    *,
    cost: float,
    rng: np.random.Generator,
    size: int = 4000,
    step: Callable[[int], object] = lambda count: None,
    natural: Natural = np.asarray,
    noise: float = 0.0,
) -> Integral:
    """Return a weighted sample of the density, of effective size ``size`` if that is affordable.

    ``start`` is (d,), or (S, d) to search from several places. ``cost`` is the seconds that a point
    takes, and ``step`` is told the size of each batch evaluated. The errors are judged on
    ``natural(points)``, the values that will be reported. A density that is itself approximate has
    ``noise``: it is taken to have one mode, and is integrated from fewer points.
    """

    def counted(points: np.ndarray) -> np.ndarray:
        found = []
        for batch in np.array_split(points, min(len(points), 1 + int(len(points) * cost / 0.2))):
            found.append(log_density(batch))
            step(len(batch))
        return np.concatenate(found)

    logp, starts = newton.guarded(counted), np.array(start, float, ndmin=2)
    cost = max(cost, 1e-6)
    if noise:
        found_modes = newton.ascend(logp, starts[:1], cost=cost, tolerance=0.1, noise=noise)
        modes = [mode for mode in found_modes if np.isfinite(mode.value)]
    else:
        modes = mode_search.find_modes(logp, starts, cost)
    if not modes:
        reason = "the density is not finite at the start"
        return Integral(starts[:1], np.ones(1), -np.inf, 1, np.inf, np.inf, False, reason)
    sample = _Sample(logp, modes[0].at, natural, rng)
    proposals = [mode_search.initial_proposal(sample.evaluate, mode) for mode in modes]
    budget = _Budget.of(size, starts.shape[1], cost, noise > 0)
    emulate = (cost > _EXPENSIVE or noise > 0) and len(modes) == 1
    found = _by_surrogate(sample, proposals[0], budget) if emulate else None
    return found or _refine(sample, proposals, budget)


class _Sample:
    """The rounds so far."""

    def __init__(
        self, logp: LogDensity, centre: np.ndarray, natural: Natural, rng: np.random.Generator
    ) -> None:
        self.logp, self.centre, self.natural, self.rng = logp, centre, natural, rng
        self.points, self.replicate = np.empty((0, len(centre))), np.empty(0, int)
        self.logps, self.log_mixture = np.empty(0), np.empty(0)
        self.rounds: list[tuple[Proposal, int]] = []
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []  # of the rounds or not

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """Return the density, which is taken to be 0 far from the mode, and record it."""
        found, near = np.full(len(points), -np.inf), self.distance(points) < _RADIUS
        found[near] = self.logp(points[near])
        self.seen.append((points, found))
        return found

    def distance(self, points: np.ndarray) -> np.ndarray:
        return np.abs(points - self.centre).max(axis=1)

    def add(self, proposal: Proposal, size: float) -> None:
        uniform = lattice.shifted(size / _REPLICATES, len(self.centre) + 2, _REPLICATES, self.rng)
        if size < _FEW * _REPLICATES:  # the smallest lattices would be more than was asked for
            uniform = uniform[:, : int(np.ceil(size / _REPLICATES))]
        new = proposal.draw(uniform.reshape(-1, uniform.shape[2]))
        earlier = np.full(len(new), -np.inf)
        for each, count in self.rounds:
            earlier = np.logaddexp(earlier, each.log_density(new) + np.log(count))
        self.rounds.append((proposal, len(new)))
        self.points = np.vstack([self.points, new])
        self.replicate = np.append(
            self.replicate, np.repeat(np.arange(_REPLICATES), uniform.shape[1])
        )
        self.logps = np.append(self.logps, self.evaluate(new))
        latest = proposal.log_density(self.points) + np.log(len(new))
        self.log_mixture = np.logaddexp(np.append(self.log_mixture, earlier), latest)
        self.log_weights = np.maximum(self.logps - self.log_mixture, -1e300)
        self.weights = softmax(self.log_weights)
        self.ess = effective_size(self.weights)

    def refit(self, initial: Proposal, own: np.ndarray) -> Proposal:
        """Return a mode's initial proposal, refitted to the points at these indices."""
        d, weights = len(self.centre), self.weights[own] + 1e-300
        weights = weights * self._tail_emphasis(own)
        # Truncating the largest weights keeps the proposal from collapsing onto their points.
        weights = np.minimum(weights, np.sort(weights)[-min(4 * d, len(own))])
        if len(own) > _MAX_FITTED:
            taken, weights = np.unique(systematic(weights, _MAX_FITTED), return_counts=True)
            own = own[taken]
        weights = weights / weights.sum()
        parts = int(np.clip(effective_size(weights) / (25 * d), 1, 8))
        even = self.ess > 0.7 * len(self.points)
        return initial.refitted(self.points[own], weights, 1 if even else parts)

    @np.errstate(all="ignore")
    def _tail_emphasis(self, own: np.ndarray) -> np.ndarray:
        """Favour far points, since a long tail decides an sd and a credible interval's end."""
        values = self.natural(self.points[own])
        weights = softmax(self.log_weights[own])
        values = values.clip(*quantiles(values, weights, np.array([1e-4, 1 - 1e-4])))
        squares = (values - weights @ values) ** 2
        scores = np.nan_to_num(squares / (weights @ squares), posinf=0)
        return np.hypot(1, _TAIL_EMPHASIS * scores.max(axis=1))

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
        by_replicate = (self.replicate[kept] == np.arange(_REPLICATES)[:, None]) * weights
        sums = np.array([by_replicate @ (each - weights @ each) for each in influences])
        errors = np.sqrt((sums**2).sum(axis=1) * _REPLICATES / (_REPLICATES - 1))
        return float(np.nan_to_num(errors / _TOLERANCE[:, None]).max())

    @np.errstate(all="ignore")
    def least_ess(self) -> float:
        return least_effective_size(self.natural(self.points), self.weights)

    def pareto_k(self) -> float:
        return float(pareto.smooth(self.log_weights)[1])

    def result(self, reason: str, error: float) -> Integral:
        kept = self.weights > 1e-14
        weights, total = self.weights[kept], float(logsumexp(self.log_weights))
        quality = self.least_ess(), self.pareto_k(), error * _TOLERANCE[0], not reason, reason
        return Integral(self.points[kept], weights / weights.sum(), total, *quality)


def _refine(sample: _Sample, proposals: list[Proposal], budget: _Budget) -> Integral:
    """Add rounds until the errors are small or, once time is short, the effective size will do."""
    d, size = len(sample.centre), budget.size
    for initial in proposals if not sample.rounds else ():
        sample.add(initial, min(max(1000, 150 * d), max(budget.patience, 8000) / 8, budget.limit))
    while True:
        count = len(sample.points)
        error = sample.error() if sample.ess > min(size, budget.enough) / 4 else np.inf
        if error < _TARGET and sample.ess > size and not _heavy_tailed(sample):
            return sample.result(_failure(sample), error)
        degenerate = count > _DEGENERATE_POINTS and sample.ess < _DEGENERATE_ESS
        if degenerate or count > 0.8 * budget.limit or _is_enough(sample, budget):
            return sample.result(_failure(sample) or _too_small(sample), sample.error())
        short = max(size / sample.ess, (error / _TARGET) ** 2 if np.isfinite(error) else 0)
        # While the proposal is poor, adaptation gains more than points do: keep the rounds small.
        # So too when only the error falls short, which means that a long tail is undersampled.
        room = min(max(8 * sample.ess / count, 0.5), max(1.3 * size / sample.ess, 1))
        wanted = count * np.clip(1.3 * short - 1, 0.5, room)
        if count + wanted > budget.patience:
            # A few large weights can hide how near the goal is, so these rounds are small too.
            needed = count * np.clip(1.1 * budget.enough / sample.least_ess() - 1, 0.2, 0.3)
            wanted = min(wanted, max(needed, 1.25 * budget.patience - count), budget.limit - count)
        if len(proposals) == 1:
            # A proposal has about d² / 2 parameters, and too few points would spoil a good one.
            kept = 0.4 * count < sample.ess < 5 * d * d
            proposal = (
                sample.rounds[-1][0] if kept else sample.refit(proposals[0], np.arange(count))
            )
            sample.add(proposal, wanted)
            continue
        basin = np.argmax([initial.log_density(sample.points) for initial in proposals], axis=0)
        masses = np.bincount(basin, sample.weights) ** 0.5
        for k in np.flatnonzero(masses > 1e-4):
            proposal = sample.refit(proposals[k], np.flatnonzero(basin == k))
            sample.add(proposal, wanted * masses[k] / masses.sum())


def _is_enough(sample: _Sample, budget: _Budget) -> bool:
    late = len(sample.points) > budget.patience
    return late and sample.least_ess() > budget.enough and not _heavy_tailed(sample)


def _heavy_tailed(sample: _Sample) -> bool:
    """Say whether the weights have a heavy tail. Among small weights, k means nothing."""
    large = sample.weights.max() * min(sample.ess, _DEFAULT_SIZE) > 10
    return large and sample.pareto_k() > pareto.MAX_K


def _too_small(sample: _Sample) -> str:
    if (ess := sample.least_ess()) < _MIN_ESS:
        return f"{len(sample.points):,} points gave an effective sample size of {ess:,.0f}"
    return ""


def _failure(sample: _Sample) -> str:
    if sample.weights @ (sample.distance(sample.points) > 0.75 * _RADIUS) > 1e-3:
        return "the density does not decay, so it may be improper"
    if _heavy_tailed(sample):
        return f"the weights have a heavy tail (Pareto k {sample.pareto_k():.2f})"
    return ""


def _by_surrogate(sample: _Sample, initial: Proposal, budget: _Budget) -> Integral | None:
    """Integrate a surrogate, if a few hundred points give one that predicts those left out."""
    d, proposal = len(sample.centre), initial
    if (first := budget.first) > budget.enough:
        return None  # the regression would take more points than the integral
    for allowed in _SURROGATE_ERRORS:
        sample.add(proposal, max(len(sample.points), first))
        if _is_enough(sample, budget):
            return None
        points, logps = (np.concatenate(each) for each in zip(*sample.seen, strict=True))
        if not (known := np.isfinite(logps)).any():
            return None
        surrogate = Surrogate.fitted(initial, points[known], logps[known])
        loo_errors = np.zeros(len(points))
        loo_errors[known] = surrogate.loo_errors
        # An error counts by the mass that is there, or by the mass that was wrongly put there.
        loo_errors = loo_errors[-len(sample.points) :].clip(-20, 20)
        rms_error = np.sqrt(sample.weights @ (2 * np.expm1(-loo_errors / 2)) ** 2)
        emulated = _Sample(surrogate.log_density, sample.centre, sample.natural, sample.rng)
        # A noisy density's errors average out over many points, unless they are gross.
        averaged = rms_error * np.sqrt(d / sample.ess) < _NOISY_ERROR and rms_error < _GROSS
        if rms_error < allowed or (budget.noisy and averaged):
            found = _refine(emulated, [proposal], _Budget.of(budget.size, d, 2 * _EXPENSIVE))
            # The errors are of single points left out, and a moment averages over them all.
            error = np.hypot(found.error, rms_error * np.sqrt(d / sample.ess))
            # A surrogate can put mass where no point was evaluated, and then the totals differ.
            excess = abs(found.log_total - logsumexp(sample.log_weights))
            agrees = excess < _POOR + 3 * np.sqrt(max(1 / sample.ess - 1 / len(sample.points), 0))
            return found._replace(error=error) if found.reliable and agrees else None
        if rms_error > _POOR and len(sample.points) > budget.enough:
            return None
        if sample.ess > 0.3 * len(sample.points):
            emulated.add(proposal, 2000)
        source = emulated if emulated.rounds and rms_error < _POOR else sample
        proposal = source.refit(initial, np.arange(len(source.points)))
    return None
