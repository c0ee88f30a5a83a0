"""Draws of the linear predictor and of the mean response, under a likelihood with a link."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, roots_hermitenorm

from bayeslin._engines.fitted import Fitted
from bayeslin._likelihoods.base import Values
from bayeslin._likelihoods.links import Link, Log, Logit
from bayeslin._posterior import Draws
from bayeslin._warnings import ConvergenceWarning, warn

Quantity = Callable[[np.ndarray, Values], np.ndarray]  # of the linear predictor, as `mean` is

CELLS = 1 << 17  # numbers held at once, so that they stay in cache
STEP = 1e-5  # of a finite difference, in sds: truncation and rounding are both about that small


def blocks(count: int, width: int) -> Iterator[slice]:
    step = max(CELLS // width, 1)
    return (slice(start, start + step) for start in range(0, count, step))


@cache
def normal_rule(level: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for a standard Normal, which resolve features 2 ** -level wide."""
    if level <= 0:
        nodes, weights = roots_hermitenorm({-4: 1, -3: 2, -2: 3, -1: 5, 0: 9}[level])
    else:  # the trapezoidal rule needs fewer nodes than Gauss-Hermite for narrow features
        half = np.arange(0, 5, 1.2 / 2**level)
        nodes = np.append(-half[:0:-1], half)
        weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def normal_rules(
    ratio: np.ndarray, levels: tuple[int, int], width: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield blocks of rows with their `normal_rule`. ``ratio`` is an sd over a feature's width."""
    own = np.ceil(np.log2(np.nan_to_num(ratio) + 1e-9)).clip(*levels).astype(int)
    for level in np.flatnonzero(np.bincount(own - levels[0])) + levels[0]:
        (nodes, weights), rows = normal_rule(int(level)), np.flatnonzero(own == level)
        for at in blocks(len(rows), width * len(nodes)):
            yield rows[at], nodes, weights


class ResponseDraws:
    """A fit's S draws. For MAP: the mode, then a small step along each axis of its covariance.

    `summarise` turns those steps into the delta method.
    """

    def __init__(self, fitted: Fitted, reported: bool = False) -> None:
        """``reported`` is for the linear predictor itself, whose origin then matters."""
        posterior, self.problem, self.is_point = fitted.posterior, fitted.problem, fitted.is_point
        self.likelihood = self.problem.noise
        if isinstance(posterior, Draws):
            self.phi, self.hyper = posterior.by_coefficient, posterior.pooled[1]
        else:
            mode, root = posterior.moments()
            self.phi = mode[:, None] + STEP * np.pad(root, ((0, 0), (1, 0)))
            self.hyper = posterior.sample_hyper(np.random.default_rng(0), self.phi.shape[1])
        if self.likelihood.absorbs_intercept:
            # With the intercept put back, the linear predictor no longer moves with the thresholds.
            first = self.problem.hypers.places[self.likelihood][0]
            self.phi, self.hyper = self.phi.copy(), self.hyper.copy()
            self.problem.without_intercept(self.phi.T, self.hyper)
            if not reported:
                self.phi[0] -= self.hyper[:, first]
                self.hyper[:, first] = 0
            if self.is_point:
                self.hyper[:] = self.hyper[0]
        outcome = fitted.dataset.design.outcome
        assert outcome is not None
        self.scores = np.array(outcome.scores)
        self.size = len(self.hyper)
        self.centre = self.hyper[:1] if self.is_point else np.median(self.hyper, 0, keepdims=True)
        self.resolution = float(np.min(self.likelihood.resolution(self.values(self.centre))))

    def values(self, hyper: np.ndarray) -> dict[str, Any]:
        return self.problem.likelihood_values(hyper)

    def linear_predictor(self, rows: Any, level: np.ndarray) -> np.ndarray:
        """Return (S, n)."""
        return (rows @ self.phi).T + level

    def variance(self, effects: np.ndarray, hyper: np.ndarray) -> np.ndarray | None:
        """Take a `Query`'s (n, H) multipliers to the random effects' variance, (K, n), if any."""
        if not effects.any():
            return None
        return np.abs(effects @ self.problem.hypers.variances(hyper).T).T

    def averaged(
        self, quantity: Quantity, eta: np.ndarray, effects: np.ndarray, hyper: np.ndarray
    ) -> np.ndarray:
        """Return the quantity at (..., K, n) values, with Normal random effects integrated out."""
        at, link = self.values(hyper), self.likelihood.link
        if (variance := self.variance(effects, hyper)) is None:
            return quantity(eta, at)
        if quantity == self.likelihood.mean and type(link) in (Link, Log):  # a closed form
            return quantity(eta + isinstance(link, Log) * variance / 2, at)
        typical = np.sqrt(self.variance(effects, self.centre)[0])  # type: ignore[index]
        found = None
        for rows, nodes, weights in normal_rules(
            typical / self.resolution, (-1, 3), eta[..., 0].size
        ):
            own, sd = eta[..., rows], np.sqrt(variance[:, rows])
            total: Any = sum(
                w * quantity(own + z * sd, at) for z, w in zip(nodes, weights, strict=True)
            )
            found = np.empty((*total.shape[:-1], len(typical))) if found is None else found
            found[..., rows] = total
        assert found is not None
        return found

    @property
    def link(self) -> Link:
        """A scale on which the mean response is about Normal."""
        own = self.likelihood.link
        return _Rescaled(own, self.scores[0], self.scores[-1]) if len(self.scores) else own

    @np.errstate(all="ignore")
    def summarise(self, values: np.ndarray, prob: float, link: Link) -> np.ndarray:
        """Take (S, m) to ``mean, sd, lower, upper``. MAP's interval is symmetric on ``link``."""
        tails = np.array([(1 - prob) / 2, (1 + prob) / 2])
        if not self.is_point:
            ordered = np.sort(values.T)
            below, part = np.divmod(tails * (len(values) - 1), 1)
            low, high = (ordered[:, below.astype(int) + k] for k in (0, 1))
            ends = low + part * (high - low)
            table = np.vstack([values.mean(axis=0), values.std(axis=0), ends.T])
            heavy = self.heavy_tailed(ordered, link)
            table[0, heavy], table[1, heavy] = np.median(ordered[heavy], axis=1), np.inf
            return table
        linked = link(values)
        ends = link.inverse(linked[0] + np.outer(ndtri(tails), _delta_sd(linked)))
        return np.vstack([values[0], _delta_sd(values), np.where(np.isnan(ends), values[0], ends)])

    def heavy_tailed(self, ordered: np.ndarray, link: Link) -> np.ndarray:
        """Say which rows of sorted draws have a mean that rests on a few of them.

        Under a log link, exp(sd² / 2) has no posterior mean unless the data bound the sd's tail.
        While the draws' sd is less than their 95% range, none can move the mean by 2% of it.
        """
        if not isinstance(self.likelihood.link, Log) or isinstance(link, Logit):
            return np.zeros(len(ordered), bool)
        edge = ordered.shape[1] // 40
        heavy = ordered.std(axis=1) > ordered[:, -1 - edge] - ordered[:, edge]
        return heavy & (ordered[:, -1] > ordered[:, 0])

    @np.errstate(all="ignore")
    def prob_greater(self, values: np.ndarray, threshold: float, link: Link) -> np.ndarray:
        if not self.is_point:
            return (values > threshold).mean(axis=0)
        found = ndtr((link(values[0]) - link(threshold)) / _delta_sd(link(values)))
        return np.where(np.isnan(found), values[0] > threshold, found)


def warn_of_long_tails(fitted: Fitted, table: np.ndarray) -> None:
    """``table`` starts with rows of ``mean, sd, lower, upper``."""
    if (heavy := np.isinf(table[1])).any() and not (fitted.is_prior or fitted.is_point):
        warn(
            f"In {heavy.sum():,} row(s) the posterior has so long a tail that it has no usable "
            "mean, so `mean` is its median and the sd is inf. If the cause is an average over new "
            'groups, whose sd few levels determine, groups="typical" avoids it.',
            ConvergenceWarning,
        )


def _delta_sd(values: np.ndarray) -> np.ndarray:
    return np.linalg.norm(values[1:] - values[0], axis=0) / STEP


class _Rescaled(Link):
    """A probability's link, for a mean between two other limits."""

    def __init__(self, link: Link, low: float, high: float) -> None:
        self._link, self._low, self._span = link, low, high - low

    def __call__(self, mean: Any) -> Any:
        return self._link(np.clip((mean - self._low) / self._span, 0, 1))

    def inverse(self, eta: Any) -> Any:
        return self._low + self._span * self._link.inverse(eta)
