"""Each row's marginal posterior of the linear predictor, jointly with the hyperparameters.

A few rows use every draw. Many rows use the draws' moments, whose cost does not grow with the
draws: a Cornish-Fisher expansion for the fixed effects, and each random effect's own quantiles.
A row that is too far from Normal for that uses every draw too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri

from bayeslin._answers.queries import Query, covariances_of
from bayeslin._answers.response_draws import (
    STEP,
    Quantity,
    ResponseDraws,
    blocks,
    normal_rule,
    normal_rules,
)
from bayeslin._likelihoods.links import Link

_MAX_SKEWNESS = 0.5  # the expansion's next term is then about 0.03 sd at a 95% interval's end
# A linear predictor's skewness is at most about its sd, in the likelihood's resolution.
_NORMAL_SD = 0.1
_SEPARABLE_SD = 0.2  # of the fixed effects' part; below it, a random effect keeps its own shape
_GRID = np.linspace(-3.5, 3.5, 29)  # Normal scores, as far as a few thousand draws reach
_MAX_TENSOR = 48  # columns; beyond that, third moments cost more than the draws do
# Relative sds of hyperparameters, beyond which they matter to an observation, and their tails do.
_NEGLIGIBLE, _WIDE = 0.03, 0.1


class HyperRule(NamedTuple):
    """A quadrature rule over some hyperparameters, whose J nodes are draws."""

    hyper: np.ndarray  # (J, H)
    scores: np.ndarray  # (J, d): the nodes along `Predictor.basis`
    weights: np.ndarray
    spread: float  # the largest relative sd among them


class Predictor:
    """Takes queries to their rows' marginals."""

    def __init__(self, draws: ResponseDraws, many: bool) -> None:
        self.draws, self.many, problem = draws, many and not draws.is_point, draws.problem
        hypers, self._rules = problem.hypers, dict[bool, HyperRule]()
        sets = [k for g in problem.coordinates.groupings for k, _ in covariances_of(problem, g)]
        parts = [draws.likelihood, *(problem.covariances[k] for k in sets)]
        varying = np.flatnonzero(np.ptp(draws.hyper, axis=0))
        self._places = [k for part in parts for k in hypers.places[part] if k in varying]
        self._own = len(np.intersect1d(hypers.places[draws.likelihood], varying))
        # Normal scores, since a variance component's own distribution is far from Normal.
        ranks = draws.hyper[:, self._places].argsort(axis=0).argsort(axis=0)
        columns = [np.ones((draws.size, 1)), ndtri((ranks + 0.5) / draws.size)]
        self._fixed = problem.coordinates.intercept + len(problem.coordinates.centre)
        columns += [draws.phi[: self._fixed].T] * self.many
        # (S, ·): uncorrelated scores of those hyperparameters, and then of the fixed effects.
        self.basis = np.linalg.qr(np.hstack(columns))[0][:, 1:] * np.sqrt(draws.size)

    def rule(self, with_groups: bool) -> HyperRule:
        """Return a few weighted draws with the moments of all, by nonnegative least squares."""
        if with_groups not in self._rules:
            draws, d = self.draws, len(self._places) if with_groups else self._own
            if not d:
                return HyperRule(draws.centre, np.zeros((1, 0)), np.ones(1), 0.0)
            z, own = self.basis[:, :d], draws.hyper[:, self._places[:d]]
            spread = float((own.std(axis=0) / np.abs(own).mean(axis=0)).max())
            moments = [np.ones(draws.size), *z.T]
            moments += [a * b for a, b in combinations_with_replacement(z.T, 2)]
            degree = 6 if spread > _WIDE or not self.many else 4
            moments += [each**k for each in z.T for k in range(3, degree + 1)]
            matrix = np.array(moments) / np.linalg.norm(moments, axis=1)[:, None]
            weights = nnls(matrix, matrix.mean(axis=1), maxiter=50 * draws.size)[0]
            kept = weights > 0
            self._rules[with_groups] = HyperRule(
                draws.hyper[kept], z[kept], weights[kept] / weights.sum(), spread
            )
        return self._rules[with_groups]

    def marginals(self, query: Query, sampled: bool = False) -> Iterator["Marginals"]:
        """Yield the rows that have no missing value, in blocks. ``sampled`` uses every draw."""
        usable = ~np.isnan(query.level)
        grouped: Any = np.zeros(len(usable), bool)
        if query.unseen or query.marginalised:
            grouped = query.new_effects.any(axis=1) | query.members.any(axis=1)
        for with_groups in (False, True):
            rows = np.flatnonzero(usable & (grouped == with_groups))
            if not rows.size:
                continue
            rule = self.rule(with_groups)
            if self.draws.is_point:
                yield from (self._at_mode(query, rows[at], rule) for at in blocks(len(rows), 8))
            elif sampled or not self.many:
                yield from self.sampled(query, rows, rule)
            else:
                for at in blocks(len(rows), 8):
                    found, near = self._by_moments(query, rows[at], rule)
                    yield from [found] if near.all() else [found.take(near)] * bool(near.any())
                    yield from self.sampled(query, found.rows[~near], rule)

    def sampled(self, query: Query, rows: np.ndarray, rule: HyperRule) -> Iterator["Sampled"]:
        for at in (rows[each] for each in blocks(len(rows), self.draws.size)):
            eta = self.draws.linear_predictor(query.parts[at].whole(), query.level[at])
            scores, mean, size = self.basis[:, : rule.scores.shape[1]], eta.mean(axis=0), len(eta)
            slopes = scores.T @ eta / size
            residuals = eta.T - mean[:, None] - slopes.T @ scores.T
            variance = (squares := residuals * residuals).mean(axis=1) + 1e-300
            tilts, sd = (squares @ scores).T / variance / size, np.sqrt(variance)
            shape = _excess_quantiles(residuals) / sd[:, None]
            yield Sampled(self, query, rule, at, mean, sd, slopes, tilts, shape.T, eta)

    def _at_mode(self, query: Query, rows: np.ndarray, rule: HyperRule) -> "AtMode":
        parts, (mode, root) = query.parts[rows], self._mode
        mean, sd = parts.times(mode)[0] + query.level[rows], np.empty(len(rows))
        for at in blocks(len(rows), root.shape[1]):
            sd[at] = np.linalg.norm(parts[at].times(root), axis=0)
        none, normal = np.empty((0, len(rows))), np.broadcast_to(0.0, (len(_GRID), len(rows)))
        return AtMode(self, query, rule, rows, mean, sd, none, none, normal)

    @cached_property
    def _mode(self) -> tuple[np.ndarray, np.ndarray]:
        phi = self.draws.phi
        return phi[:, :1].copy(), (phi[:, 1:] - phi[:, :1]) / STEP

    @cached_property
    def _regression(self) -> tuple[np.ndarray, ...]:
        """Phi's mean and slopes on `basis`; its residuals, with their variances and shapes."""
        phi, basis = self.draws.phi, np.column_stack([np.ones(self.draws.size), self.basis])
        slopes, variances = phi @ basis / len(basis), np.empty(len(phi))
        residuals, shapes = np.empty(phi.shape, np.float32), np.empty((len(phi), len(_GRID)))
        for at in blocks(*phi.shape):
            residuals[at] = own = phi[at] - slopes[at] @ basis.T
            variances[at], shapes[at] = np.vecdot(own, own) / len(basis), _excess_quantiles(own)
        return slopes, residuals, variances, shapes

    @cached_property
    def _third_moments(self) -> np.ndarray:
        return np.hstack([self.basis.T * each @ self.basis for each in self.basis.T]) / len(
            self.basis
        )

    def _by_moments(
        self, query: Query, rows: np.ndarray, rule: HyperRule
    ) -> tuple["Marginals", np.ndarray]:
        """Return them with which rows are near enough to Normal."""
        parts, d = query.parts[rows], rule.scores.shape[1]
        coefficients, residuals, variances, shapes = self._regression
        mean, slopes, rest = np.split(parts.times(coefficients), [1, 1 + d])
        variance, k = (rest * rest).sum(axis=0), d + len(rest)
        explained = np.sqrt(variance) / self.draws.resolution
        third, tilts, near = np.zeros(len(rows)), np.zeros(slopes.shape), explained <= _NORMAL_SD
        wide = np.flatnonzero(~near & (k <= _MAX_TENSOR))
        for at in (wide[each] for each in blocks(len(wide), k * k)):
            own = rest[:, at].T
            halves = (own @ self._third_moments[d:]).reshape(-1, k, k)
            with_square = np.einsum("nij,nj->ni", halves[..., d:], own)
            third[at], tilts[:, at] = np.vecdot(with_square[:, d:], own), with_square[:, :d].T
        near[wide] = (explained[wide] < _SEPARABLE_SD) | ~parts.values[wide].any(axis=1)
        shape = np.outer(_GRID**2 - 1, third / 6)
        effects = [
            each for each in zip(parts.values.T, parts.columns.T, strict=True) if each[0].any()
        ]
        for values, columns in effects:
            variance += (own := values * values * variances[columns])
            excess = shapes[columns]
            excess[values < 0] = excess[values < 0, ::-1]
            shape += excess.T * (
                values * own
            )  # an effect's part of the skewness is cubic in its sd
        for (a, first), (b, second) in combinations(effects, 2):
            distinct, which = np.unique(first * parts.width + second, return_inverse=True)
            pairs, products = np.divmod(distinct, parts.width), np.empty(len(distinct))
            for each in blocks(len(products), self.draws.size):
                products[each] = np.vecdot(*(residuals[side[each]] for side in pairs))
            variance += 2 * a * b * products[which] / self.draws.size
        sd, level = np.sqrt(variance := np.abs(variance) + 1e-200), mean[0] + query.level[rows]
        shape /= variance * sd
        found = Marginals(self, query, rule, rows, level, sd, slopes, tilts / variance, shape)
        return found, near & (np.abs(third) < _MAX_SKEWNESS * variance * sd)


def _excess_quantiles(values: np.ndarray) -> np.ndarray:
    """Take (n, S) draws of mean 0 to their quantiles at `_GRID`, less a Normal's of that sd."""
    places = np.rint(ndtr(_GRID) * (values.shape[1] - 1)).astype(int)
    return np.sort(values)[:, places] - np.outer(values.std(axis=1), _GRID)


@cache
def _interpolation(*z: float) -> np.ndarray:
    return np.array([np.interp(z, _GRID, each) for each in np.eye(len(_GRID))]).T


class Mixture(NamedTuple):
    """Some rows' linear predictors at Q Normal nodes within each of J nodes of a `HyperRule`."""

    rows: np.ndarray  # their positions in the query
    eta: np.ndarray  # (Q, J, n)
    weights: np.ndarray  # (Q, J)
    hyper: np.ndarray  # (J, H)

    def expect(self, values: np.ndarray) -> np.ndarray:
        return self.weights.ravel() @ values.reshape(*values.shape[:-3], self.weights.size, -1)


@dataclass(frozen=True, eq=False)
class Marginals:
    """Some rows of a query, by the moments of their linear predictors."""

    predictor: Predictor
    query: Query
    rule: HyperRule
    rows: np.ndarray
    mean: np.ndarray
    sd: np.ndarray  # given the rule's scores
    slopes: np.ndarray  # (d, n): of the mean, on those scores
    tilts: np.ndarray  # (d, n): the same of the log variance
    shape: np.ndarray  # (·, n): standardised quantiles at `_GRID`, less a Normal's

    @property
    def draws(self) -> ResponseDraws:
        return self.predictor.draws

    @cached_property
    def members(self) -> np.ndarray:
        return self.query.members[self.rows]

    @cached_property
    def new_effects(self) -> np.ndarray:
        return self.query.new_effects[self.rows]

    def take(self, at: np.ndarray) -> "Marginals":
        names = ("rows", "mean", "sd", "slopes", "tilts", "shape")
        return replace(self, **{name: getattr(self, name)[..., at] for name in names})

    def quantiles(self, z: np.ndarray, at: Any) -> np.ndarray:
        """Return (Q, n) standardised quantiles, at those of a standard Normal."""
        return z[:, None] + _interpolation(*z) @ self.shape[:, at]

    def total_sd(self, effects: np.ndarray) -> np.ndarray:
        more = self.draws.variance(effects, self.draws.centre)
        return self.sd if more is None else np.sqrt(self.sd**2 + more[0])

    def _mixtures(
        self, effects: np.ndarray, width: Any, levels: tuple[int, int]
    ) -> Iterator[tuple[np.ndarray, Mixture]]:
        rule, ratio = self.rule, self.total_sd(effects) / width
        for at, z, weights in normal_rules(ratio, levels, len(rule.weights)):
            slopes, shape, sd = self.slopes[:, at], self.quantiles(z, at), self.sd[at]
            shape -= weights @ shape
            shape = (shape / np.sqrt(weights @ shape**2 + 1e-300))[:, None]
            if len(slopes):
                relative = np.exp(rule.scores @ self.tilts[:, at])
                sd = sd * np.sqrt(relative / (rule.weights @ relative))
            if (more := self.draws.variance(effects[at], rule.hyper)) is not None:
                # A Normal effect adds nothing to the third cumulant.
                own, sd, normal = sd, np.sqrt(sd**2 + more + 1e-300), z[:, None, None]
                shape = normal + (shape - normal) * (own / sd) ** 3
            eta = self.mean[at] + rule.scores @ slopes + sd * shape
            yield at, Mixture(self.rows[at], eta, np.outer(weights, rule.weights), rule.hyper)

    def predictive(self, given: dict[str, np.ndarray], finest: int) -> Iterator[Mixture]:
        """Yield what a new observation mixes over, on a grid as fine as its own noise needs."""
        draws, effects, own = self.draws, self.new_effects + self.members, self
        if self.predictor.many and self.rule.spread < _NEGLIGIBLE:
            one = HyperRule(draws.centre, np.zeros((1, 0)), np.ones(1), 0.0)
            sd = np.sqrt(self.sd**2 + (self.slopes**2).sum(axis=0))
            own = replace(self, rule=one, sd=sd, slopes=self.slopes[:0])
        at = draws.values(draws.centre) | {name: each[self.rows] for name, each in given.items()}
        eta = self.mean + np.array([0, 1.5])[:, None, None] * self.total_sd(effects)
        step, mean = 1e-3 * draws.resolution, draws.likelihood.mean
        gradient = at.get("trials", 1) * (mean(eta + step, at) - mean(eta, at)) / step
        noise = np.sqrt(draws.likelihood.variance(eta, at)) / gradient
        width = np.fmin(np.fmin(*np.abs(noise[:, 0])), draws.resolution)
        coarsest = -4 if self.predictor.many or draws.is_point else 1
        yield from (each for _, each in own._mixtures(effects, width, (coarsest, finest)))

    def expectation(self, quantity: Quantity) -> np.ndarray:
        """Return the posterior mean of a quantity, which may have a first axis of its own."""
        effects, resolution = self.new_effects + self.members, self.draws.resolution
        places, found = [], []
        for at, each in self._mixtures(effects, resolution / 2, (-2, 3)):
            places.append(at)
            found.append(each.expect(quantity(each.eta, self.draws.values(each.hyper))))
        return np.concatenate(found, axis=-1)[..., np.concatenate(places).argsort()]

    def summary(self, quantity: Quantity, link: Link, prob: float) -> np.ndarray:
        """Return ``mean, sd, lower, upper`` of a rising quantity, about Normal on ``link``."""
        draws, table = self.draws, np.empty((4, len(self.rows)))
        z, skewness = ndtri([(1 - prob) / 2, (1 + prob) / 2]), np.zeros(len(self.rows))
        for at, each in self._mixtures(self.new_effects, draws.resolution / 2, (-2, 2)):
            values = draws.averaged(quantity, each.eta, self.members[at], each.hyper)
            mean = each.expect(values)
            table[:2, at] = mean, np.sqrt(each.expect((values - mean) ** 2))
            if len(each.hyper) == 1:
                ends = (self.mean[at] + self.sd[at] * self.quantiles(z, at))[:, None]
                table[2:, at] = draws.averaged(quantity, ends, self.members[at], each.hyper)[:, 0]
                continue
            values = link(values).clip(-700, 700)
            values -= (centre := each.expect(values))
            sd = np.sqrt(each.expect(values * values))
            skewness[at] = each.expect(values * values * values) / (sd**3 + 1e-300)
            ends = z[:, None] + np.outer(z * z - 1, skewness[at] / 6)
            table[2:, at] = link.inverse(centre + sd * ends)
        skewed = self.rows[~(np.abs(skewness) < _MAX_SKEWNESS)]
        for part in self.predictor.sampled(self.query, skewed, self.rule):
            table[:, self.rows.searchsorted(part.rows)] = part.summary(quantity, link, prob)
        return table


@dataclass(frozen=True, eq=False)
class Sampled(Marginals):
    """Some rows of a query, by every draw."""

    eta: np.ndarray  # (S, n)

    def expectation(self, quantity: Quantity) -> np.ndarray:
        return self._by_draw(quantity).mean(axis=-2)

    def _by_draw(self, quantity: Quantity) -> np.ndarray:
        """Return the quantity at each draw, with any unknown random effects integrated out."""
        effects = self.new_effects + self.members
        return self.draws.averaged(quantity, self.eta, effects, self.draws.hyper)

    def summary(self, quantity: Quantity, link: Link, prob: float) -> np.ndarray:
        draws, eta = self.draws, self.eta
        if (new := draws.variance(self.new_effects, draws.hyper)) is not None:
            # Evenly spread Normal values in a fixed order, so that predictions repeat.
            order = np.random.default_rng(0).permutation(draws.size)
            eta = eta + np.sqrt(new) * ndtri((order[:, None] + 0.5) / draws.size)
        values = draws.averaged(quantity, eta, self.members, draws.hyper)
        table = draws.summarise(values, prob, link)
        if new is not None:  # one effect for each draw would leave a skewed mean's moments noisy
            means = self._by_draw(quantity)
            table[0], table[1], sd = means.mean(axis=0), 0, np.sqrt(new)
            for z, weight in zip(*normal_rule(1), strict=True):
                shifted = draws.averaged(quantity, self.eta + z * sd, self.members, draws.hyper)
                table[1] += weight * ((shifted - table[0]) ** 2).mean(axis=0)
            table[1] **= 0.5
            heavy = draws.heavy_tailed(np.sort(means.T), link)
            table[0, heavy], table[1, heavy] = np.median(values[:, heavy], axis=0), np.inf
        return table


class AtMode(Marginals):
    """Some rows of a query under MAP: values are at the mode, and sds by the delta method."""

    def predictive(self, given: dict[str, np.ndarray], finest: int) -> Iterator[Mixture]:
        return Marginals.predictive(replace(self, sd=0 * self.sd), given, finest)

    def expectation(self, quantity: Quantity) -> np.ndarray:
        effects = self.new_effects + self.members
        return self.draws.averaged(quantity, self.mean[None], effects, self.draws.centre)[..., 0, :]

    def summary(self, quantity: Quantity, link: Link, prob: float) -> np.ndarray:
        z = np.array([0, STEP, ndtri((1 - prob) / 2), ndtri((1 + prob) / 2)])
        eta = self.mean + np.outer(z, self.total_sd(self.new_effects))
        table = self.draws.averaged(quantity, eta[:, None], self.members, self.draws.centre)[:, 0]
        table[1] = np.abs(table[1] - table[0]) / STEP
        if self.new_effects.any():
            table[0] = self.expectation(quantity)
        return table
