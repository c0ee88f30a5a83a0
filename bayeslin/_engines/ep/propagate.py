"""Expectation propagation at given hyperparameters, with all the sites updated at once."""

from collections import deque
from typing import NamedTuple

import numpy as np

from bayeslin._engines.ep.levels import LevelCorrection
from bayeslin._engines.ep.newton import find_mode
from bayeslin._engines.ep.sites import MIN_SD, RowLikelihoods, Sites
from bayeslin._model import Problem
from bayeslin._solve.reweighted import Solved
from bayeslin._terms.rows import Rows

TOLERANCE = 4e-3  # twice the divergence between two sweeps, and about the log evidence's error
_MAX_SWEEPS = 60
_MIN_DAMPING = 0.1
_WARM_CELLS = 3_000_000  # under its ceiling of 32 MB
_BATCH_CELLS, _KEPT_CELLS = 1 << 19, 1 << 23  # solved at once; of sites kept to start from


class Propagated(NamedTuple):
    """EP's fixed point at K nodes."""

    sites: Sites
    means: np.ndarray  # (K, n), of the solver's δ
    sds: np.ndarray
    log_likelihood: np.ndarray  # (K,), with the coefficients integrated out
    converged: np.ndarray


class Approximation(NamedTuple):
    """The coefficients' Normal approximation at K nodes, after any correction by level."""

    rows: Propagated  # before it
    sites: Sites
    log_likelihood: np.ndarray
    skewness: np.ndarray | None  # (K, levels)


class Propagator:
    """Gives the marginal likelihood as a Gaussian model's solver does. Methods take (K, H) values.

    Each node starts from the sites of the nearest one that was solved before.
    """

    def __init__(self, problem: Problem, rows: Rows) -> None:
        # Once it has freed a large array, glibc keeps smaller ones' pages, which saves a quarter.
        np.empty(_WARM_CELLS)
        self.rows = RowLikelihoods(problem, rows)
        self.solver = self.rows.solver
        self._correction = LevelCorrection(self.rows) if self.solver.groups else None
        self._kept: deque[tuple[np.ndarray, Sites]] = deque(
            maxlen=min(max(_KEPT_CELLS // self.rows.n, 3), 300)
        )
        self._last: tuple[np.ndarray, Approximation] | None = None
        self._typical = np.array([each.typical for each in problem.hypers.parameters])

    @property
    def cost(self) -> float:
        """Roughly the seconds that a node takes."""
        work = self._correction.work - 1 if self._correction else 0
        return self.uncorrected_cost + 3e-7 * self.rows.n * work

    @property
    def uncorrected_cost(self) -> float:
        return 10 * self.solver.cost + 3e-7 * self.rows.n

    def batches(self, hyper: np.ndarray) -> list[np.ndarray]:
        return np.array_split(
            hyper, min(len(hyper), 1 + len(hyper) * self.solver.cells // _BATCH_CELLS)
        )

    def log_likelihood(self, hyper: np.ndarray) -> np.ndarray:
        """Return log p(y | hyper), the coefficients integrated out."""
        return np.concatenate(
            [self.approximate(each).log_likelihood for each in self.batches(hyper)]
        )

    @np.errstate(all="ignore")
    def approximate(self, hyper: np.ndarray) -> Approximation:
        if self._last is None or not np.array_equal(self._last[0], hyper):
            found = self.propagate(hyper)
            sites, total, skewness = found.sites, found.log_likelihood, None
            if self._correction:
                sites, log_factor, skewness = self._correction(hyper, *found[:4])
                total = self.solver.solve(hyper, *sites).log_total + log_factor
                total[np.isnan(found.log_likelihood)] = np.nan
            self._last = hyper, Approximation(found, sites, total, skewness)
        return self._last[1]

    @np.errstate(all="ignore")
    def propagate(self, hyper: np.ndarray) -> Propagated:
        places = np.arcsinh(10 * hyper / self._typical)  # on a log scale, except near 0
        if not self._kept:
            found = self._sweep(hyper, *find_mode(self.rows, hyper, tolerance=1.0)[:2])
        else:
            known = np.array([place for place, _ in self._kept])
            nearest = ((places[:, None] - known) ** 2).sum(axis=2).argmin(axis=1)
            start = zip(*(self._kept[k][1] for k in nearest), strict=True)
            found = self._sweep(hyper, Sites(*map(np.array, start)))
            if (failed := ~found.converged).any():
                again = self._sweep(hyper[failed], *find_mode(self.rows, hyper[failed])[:2])
                for whole, part in zip(
                    (*found.sites, *found[1:]), (*again.sites, *again[1:]), strict=True
                ):
                    whole[failed] = part
        self._kept.extend((places[k], found.sites.at(k)) for k in np.flatnonzero(found.converged))
        return found

    def _sweep(self, hyper: np.ndarray, sites: Sites, solved: Solved | None = None) -> Propagated:
        """Update each node's sites until they settle. A step that goes astray is damped."""
        count, resolution = len(hyper), self.rows.resolution(hyper)
        solved = solved or self.solver.solve(hyper, *sites)
        means, sds, totals = solved.means, _sds(solved, resolution), solved.log_total
        found = np.full(count, np.nan)
        damping, last, signed = np.ones(count), np.full(count, np.inf), np.ones(count)
        converged, active = np.zeros(count, bool), np.isfinite(totals)
        for _ in range(_MAX_SWEEPS):
            if not (own := np.flatnonzero(active)).size:
                break
            at = slice(None) if active.all() else own
            old, mean, sd = sites.at(at), means[at], sds[at]
            tilted = self.rows.tilted(hyper[at], old, mean, sd)
            found[at] = totals[at] + tilted.log_total.sum(axis=1)
            new = old.towards(self.rows.matched(old, mean, sd, tilted, signed[at]), damping[at])
            solved = self.solver.solve(hyper[at], *new)
            moved, new_sd = solved.means - mean, _sds(solved, resolution[at])
            change = (np.abs(new.weights) * (moved**2 + 2 * (new_sd - sd) ** 2)).sum(axis=1)
            change /= damping[at] ** 2
            sound = (np.abs(moved) < 4 * (resolution[at] + sd)).all(axis=1) & np.isfinite(change)
            converged[at] = sound & (change < TOLERANCE)
            active[at] = ~converged[at] & (sound | (damping[at] > _MIN_DAMPING))
            slowed = np.where(sound, np.where(change > 0.7 * last[at], 0.8, 1), 0.4)
            damping[at] = np.maximum(damping[at] * slowed, _MIN_DAMPING)
            signed[at] *= np.isfinite(change)
            kept, taken = (at, slice(None)) if sound.all() else (own[sound], sound)
            last[kept], totals[kept] = change[taken], solved.log_total[taken]
            means[kept], sds[kept] = solved.means[taken], new_sd[taken]
            sites.weights[kept], sites.shifts[kept] = new.at(taken)
        # Where a row fixes its linear predictor more finely than `MIN_SD`, the quadrature is void.
        found[(sites.weights * (MIN_SD * resolution) ** 2 > 1).any(axis=1)] = np.nan
        return Propagated(sites, means, sds, found, converged)


def _sds(solved: Solved, resolution: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(solved.variances, (MIN_SD * resolution) ** 2))
