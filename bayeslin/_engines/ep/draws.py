"""Draw the coefficients from EP's approximations, and check them against the exact likelihood.

Importance weights measure how far the approximation is from the posterior. Where they show a
difference, as under separation or with few rows, the draws are resampled by them. They are then
moved by elliptical slice sampling, which leaves the exact posterior as it is, until they settle.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from bayeslin._engines.ep.cells import Cells
from bayeslin._engines.ep.nodes import SKEWED, Checked, Node
from bayeslin._numerics import pareto, weighted_sample
from bayeslin._posterior.base import draw_blocks

_SHIFTED = 0.04  # in sds, beyond three Monte Carlo errors: a change worth resampling for
_MIN_ESS = 0.05  # as a share of the draws, below which the weights say little
_MOVES, _MAX_ROUNDS = 4, 8
_MAX_SHRINKS = 30
_LIGHT_DF = 1e6


class Drawn(NamedTuple):
    phi: np.ndarray  # (count, S)
    chosen: np.ndarray  # (S,): whose hyperparameters each draw has
    log_factor: float  # to add to the log evidence
    ess: float
    error: float  # in sds, as far as importance sampling could measure it
    skewness: float  # what is left uncorrected
    exact: bool = False  # whether the draws were moved to the exact posterior


@dataclass(frozen=True, eq=False)
class Sampler:
    """Deviations are (count, S) values of phi less the mean at their draw's node."""

    nodes: list[Node]
    checked: Checked
    cells: Cells
    hyper: np.ndarray  # (S, H)
    information: np.ndarray  # `Reweighted.information`, at a central node
    rng: np.random.Generator

    @property
    def _p(self) -> int:
        return len(self.nodes[0].rows.solver.fixed)

    @property
    def _df(self) -> float:
        """A skewed posterior has a tail like its prior's, so the fixed effects get Student-t's."""
        return 2 + self._p if self.checked.skewness > 2 * SKEWED else _LIGHT_DF

    @np.errstate(all="ignore")
    def draw(self) -> Drawn:
        size, skewness = len(self.cells.owners), self.checked.skewness
        means = np.array([node.conditional.means[0] for node in self.nodes])
        found = self._by_importance(means) if self.checked.weights.size else None
        found = found or Drawn(np.empty(0), np.arange(size), 0.0, size, 0.0, skewness)
        phi = found.phi if found.phi.size else self._deviations(skewed=True)
        within, slopes = self.cells.shifts(means)
        owners, within = self.cells.owners[found.chosen], within[found.chosen]
        for at, shrinkage, ratios in self._shrinkage(found.chosen):
            centres = means.T[at][:, owners] + (1 - shrinkage) * (slopes[:, at].T @ within.T)
            phi[at] = ratios * centres + np.sqrt(ratios) * phi[at]
        return found._replace(phi=phi)

    def _shrinkage(self, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Yield some coefficients, the prior's share of their precision at each draw's node, and
        their variance under the draw's own sd over that at the node.

        So an effect that the rows say little of scales with its sd, even as that nears 0.
        """
        problem, owners = self.nodes[0].rows.problem, self.cells.owners[chosen]
        at_nodes, left = (
            np.vstack([node.hyper for node in self.nodes]),
            np.ones(problem.count, bool),
        )
        for each in problem.covariances:
            columns = each.block.columns
            old, new = (
                each.sds(problem.hypers.own(each, values))
                for values in (at_nodes, self.hyper[chosen])
            )
            left[columns] = False
            for block in draw_blocks(len(columns), len(chosen)):
                # Columns come in runs of equal length that share an sd.
                run = np.arange(len(columns))[block] * old.shape[1] // len(columns)
                before, after = old.T[run][:, owners] ** 2, new.T[run] ** 2
                shrinkage = 1 / (1 + self.information[columns[block], None] * before)
                yield columns[block], shrinkage, 1 / (1 + shrinkage * (before / after - 1))
        yield np.flatnonzero(left), 0.0, 1.0

    def _deviations(self, skewed: bool) -> np.ndarray:
        """The fixed effects' standard values are given their exact moments."""
        solver, owners, size = self.nodes[0].rows.solver, self.cells.owners, len(self.cells.owners)
        first = self.rng.standard_normal((size, self._p))
        if 10 * self._p < size:
            first = np.linalg.qr(np.column_stack([np.ones(size), first]))[0][:, 1:] * np.sqrt(size)
        if not skewed:
            first *= np.sqrt(self._df / self.rng.chisquare(self._df, (size, 1)))
        found = np.empty((solver.count, size))
        for k, node in enumerate(self.nodes):
            own = np.flatnonzero(owners == k)
            for block in draw_blocks(len(own), solver.count // 4 + 1):
                z = self.rng.standard_normal((len(at := own[block]), solver.count))
                z[:, solver.dense.crossed : solver.width - 1] = first[at]
                found[:, at] = node.deviations(z, skewed).T
        return found

    def _reduced(self, node: Node, deviations: np.ndarray) -> np.ndarray:
        """Take (S, count) deviations to all that a weight needs: standard values, then rows' δ."""
        standard = np.linalg.solve(node.conditional.own_root[0], deviations[:, : self._p].T).T
        return np.hstack([standard, node.rows.solver.predictors(deviations, self.checked.at)])

    def _log_weights(self, node: Node, reduced: np.ndarray) -> np.ndarray:
        p, df = self._p, self._df
        squares = (reduced[:, :p] ** 2).sum(axis=1)
        constant = gammaln(df / 2) - gammaln((df + p) / 2) + p / 2 * np.log(df / 2)
        normal_over_t = (df + p) / 2 * np.log1p(squares / df) - squares / 2 + constant
        return node.log_weights(reduced[:, p:], self.checked) + normal_over_t

    def _by_importance(self, means: np.ndarray) -> Drawn | None:
        """None if the weights are too uneven; without deviations if they show no difference."""
        owners, size, p = self.cells.owners, len(self.cells.owners), self._p
        deviations, log_weights = self._deviations(skewed=False), np.empty(size)
        for k, node in enumerate(self.nodes):
            own = np.flatnonzero(owners == k)
            log_weights[own] = self._log_weights(node, self._reduced(node, deviations[:, own].T))
        weights = np.exp(pareto.smooth(log_weights)[0])
        if not (ess := weighted_sample.effective_size(weights)) > _MIN_ESS * size:
            return None
        log_factor = float(logsumexp(log_weights) - np.log(size))
        values = np.hstack([deviations[:p].T + means[owners, :p], self.cells.places])
        shift = _beyond_chance((weights - 1 / size)[:, None] * _moments(values, values))
        if self.checked.skewness < SKEWED and shift < _SHIFTED:
            return Drawn(
                np.empty(0), np.arange(size), log_factor, size, shift, self.checked.skewness
            )
        chosen = weighted_sample.resample(weights, size, self.rng)
        deviations, owners = deviations[:, chosen], owners[chosen]
        members = {k: np.flatnonzero(owners == k) for k in np.unique(owners).tolist()}
        for k, own in members.items():  # fresh hyperparameters from the same cell
            chosen[own] = np.resize(
                self.rng.permutation(np.flatnonzero(self.cells.owners == k)), len(own)
            )
        for _ in range(_MAX_ROUNDS):
            before = deviations[:p].T + means[owners, :p]
            for k, own in members.items():
                deviations[:, own] = self._moved(self.nodes[k], deviations[:, own].T).T
            after = deviations[:p].T + means[owners, :p]
            if not (
                drift := _beyond_chance((_moments(after, after) - _moments(before, after)) / size)
            ):
                break
        return Drawn(
            deviations, chosen, log_factor, ess, float(np.hypot(ess**-0.5, 2 * drift)), 0.0, True
        )

    def _moved(self, node: Node, deviations: np.ndarray) -> np.ndarray:
        """Take some steps, each on an ellipse whose scale is drawn as the Student-t's mixture."""
        solver, rng, size, p = node.rows.solver, self.rng, len(deviations), self._p
        state = self._reduced(node, deviations)
        current = self._log_weights(node, state)
        for _ in range(_MOVES):
            z = rng.standard_normal(deviations.shape)
            scales = (self._df + (state[:, :p] ** 2).sum(axis=1)) / rng.chisquare(
                self._df + p, size
            )
            z[:, solver.dense.crossed : solver.width - 1] *= np.sqrt(scales)[:, None]
            other = node.deviations(z)
            across, floor = self._reduced(node, other), current + np.log(rng.random(size))
            angle = rng.uniform(0, 2 * np.pi, size)
            low, high, own = angle - 2 * np.pi, angle.copy(), np.arange(size)
            for _ in range(_MAX_SHRINKS):
                tried = state[own] * np.cos(angle[own, None]) + across[own] * np.sin(
                    angle[own, None]
                )
                inside = (found := self._log_weights(node, tried)) > floor[own]
                state[own[inside]], current[own[inside]] = tried[inside], found[inside]
                if not (own := own[~inside]).size:
                    break
                low[own] = np.where(angle[own] < 0, angle[own], low[own])
                high[own] = np.where(angle[own] < 0, high[own], angle[own])
                angle[own] = rng.uniform(low[own], high[own])
            angle[own] = 0
            deviations = deviations * np.cos(angle[:, None]) + other * np.sin(angle[:, None])
        return deviations


def _moments(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return terms whose means are the changes from the reference's means and sds, in sds."""
    z = (values - reference.mean(axis=0)) / reference.std(axis=0)
    return np.hstack([z, (z * z - 1) / 2])


def _beyond_chance(terms: np.ndarray) -> float:
    """Return by how much any column's sum exceeds three of its standard errors."""
    excess = np.abs(terms.sum(axis=0)) - 3 * np.linalg.norm(terms, axis=0)
    return float(excess.max(initial=0))
