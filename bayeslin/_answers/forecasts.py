"""Predictive distributions, with heteroscedastic noise and autoregressive forecasts."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayeslin._answers.queries import Query
from bayeslin._engines.fitted import Fitted
from bayeslin._model.noise import Structured
from bayeslin._posterior import FiniteMoments, Interval, Posterior
from bayeslin._posterior.marginals import Marginal, Mixed
from bayeslin._terms.groups import level_columns
from bayeslin._terms.noise import NoiseRows
from bayeslin._terms.series import in_order

_BLOCK_CELLS = 1 << 16  # small enough to stay in cache


class LastRows(NamedTuple):
    """The last p rows of each series, the latest first. A shorter series has steps of −inf."""

    rows: Any  # (E, count), times the roots of their weights
    y: np.ndarray
    z: np.ndarray  # (k, E)
    at: np.ndarray  # (series + 1, p): positions among those; the last is for a new series
    steps: np.ndarray  # (series + 1, p)


def last_rows(fitted: Fitted) -> LastRows:
    noise, where = _noise(fitted), fitted.problem.coordinates
    ends, width = noise.summary.ends(), fitted.dataset.design.width
    assert ends.clock is not None
    cells = ends.cells(ends.held)
    fixed = cells.fixed_columns(np.append(where.centre[:width], where.level))[
        int(not where.intercept) :
    ]
    rows = level_columns(
        fixed[:-1].T, cells.members(where.frames), where.groupings, where.intercept
    )
    at = np.zeros((len(ends.clock.levels) + 1, ends.p), np.intp)
    steps, order = np.full(at.shape, -np.inf), np.arange(len(ends.series))
    place = ends.series, ends.series.searchsorted(ends.series, "right") - 1 - order
    at[place], steps[place] = order, ends.steps
    return LastRows(rows if where.sparse else rows.toarray(), fixed[-1], ends.held.z, at, steps)


def _noise(fitted: Fitted) -> Structured:
    assert isinstance(fitted.problem.noise, Structured)
    return fitted.problem.noise


class Forecaster:
    """Distributions of new observations, whatever the noise."""

    def __init__(self, fitted: Fitted, posterior: Posterior, forecasts: bool = True) -> None:
        self.fitted, self.posterior, self.noise = fitted, posterior, fitted.problem.noise
        self.hypers = fitted.problem.hypers
        conditional = forecasts and self.noise.order and not fitted.is_prior
        self.ends = last_rows(fitted) if conditional else None

    def _own(self, hyper: np.ndarray) -> np.ndarray:
        return self.hypers.own(self.noise, hyper)

    def sds(self, hyper: np.ndarray, query: Query, at: Any = slice(None)) -> np.ndarray:
        """Return each row's marginal noise sd, (K, N)."""
        sds = self.hypers.sigma(hyper)[:, None] * np.sqrt(np.nan_to_num(query.noise[at], nan=1.0))
        if query.structure is None:
            return sds
        return sds * np.exp(
            _noise(self.fitted).log_factors(self._own(hyper), query.structure.z[at].T)
        )

    def _kriging(self, hyper: np.ndarray, new: NoiseRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the kriging weights of each row on its series' last rows, (K, N, p), and 1 − R².

        A row that is not later than them all gets none, since the rows around it are not kept.
        """
        noise, ends = _noise(self.fitted), self.ends
        assert ends is not None
        assert noise.summary.clock is not None
        process, whole = noise.process(self._own(hyper)), noise.summary.clock.whole
        series, which = np.unique(new.series, return_inverse=True)
        ahead = whole(new.steps[:, None] - ends.steps[new.series])
        ahead = np.where(ahead[:, :1] > 1e-9, np.maximum(ahead, 0.51 * (process.p > 1)), np.inf)
        with np.errstate(invalid="ignore"):
            among = whole(
                np.nan_to_num(
                    ends.steps[series, :, None] - ends.steps[series, None],
                    nan=np.inf,
                    posinf=np.inf,
                    neginf=np.inf,
                )
            )
        among[:, range(process.p), range(process.p)] = 0
        cross = process.correlation(ahead)
        weights = (np.linalg.inv(process.correlation(among))[:, which] @ cross[..., None])[..., 0]
        return weights, np.maximum(1 - (weights * cross).sum(axis=2), 1e-12)

    def _end_sds(self, hyper: np.ndarray, at: np.ndarray) -> np.ndarray:
        assert self.ends is not None
        logs = _noise(self.fitted).log_factors(self._own(hyper), self.ends.z[:, at.ravel()])
        return (self.hypers.sigma(hyper)[:, None] * np.exp(logs)).reshape(len(hyper), *at.shape)

    def marginal(self, query: Query, at: Any, readings: int = 1) -> Marginal:
        """Return the distribution of these rows' y less their level, or of a mean of readings."""
        extra = query.observed_at(at)
        sigma = self.hypers.place("sigma")
        extra[:, sigma] /= readings
        if query.structure is None:
            return self.posterior.marginal(query.rows[at], extra)
        extra[:, sigma], hyper = 0, self.posterior.node_values  # type: ignore[attr-defined]
        found: Any = self.posterior.marginal(query.rows[at], extra)
        sds, means, variances = self.sds(hyper, query, at).T, found.means, found.variances
        if self.ends is None:
            return Mixed(found.weights, means, variances + sds**2 / readings, found.tolerance)
        weights, left = self._kriging(hyper, query.structure[at])
        places = self.ends.at[query.structure.series[at]]
        gains = (weights / self._end_sds(hyper, places)).T * sds
        rows = [query.rows[at], *(self.ends.rows[own] for own in places.T)]
        parts: list[Any] = [self.posterior.marginal(each) for each in rows]
        for own, gain, part in zip(places.T, gains, parts[1:], strict=True):
            means = means + gain * (self.ends.y[own, None] - part.means)
        # Each node has its own combination of the p + 1 rows, so the coefficients' part of the
        # variance is built from the rows' covariances, by the polarisation identity.
        mix = [np.ones(1), *-gains]
        for a, b in (
            zip(*np.tril_indices(len(rows)), strict=True) if parts[0].variances.any() else ()
        ):
            if a != b:
                difference: Any = self.posterior.marginal(rows[a] - rows[b])
                variances = variances + mix[a] * mix[b] * (
                    parts[a].variances + parts[b].variances - difference.variances
                )
            elif a:
                variances = variances + mix[a] ** 2 * parts[a].variances
        return Mixed(
            found.weights, means, np.maximum(variances, 0) + sds**2 * left.T, found.tolerance
        )

    def joint_log_density(self, query: Query, readings: np.ndarray) -> np.ndarray:
        """Return that of independent readings of each row, up to a constant."""
        count, found = len(readings), np.empty(len(query.level))
        for at in self.posterior.blocks(len(found)):
            mean: Any = self.marginal(query, at, count)
            sds = self.sds(self.posterior.node_values, query, at).T  # type: ignore[attr-defined]
            within = (1 - count) * np.log(sds) - count * readings.var() / (2 * sds**2)
            each = mean.log_densities(readings.mean() - query.level[at]) + within
            found[at] = logsumexp(each, axis=1, b=mean.weights)
        return found

    def bands(self, query: Query, prob: float) -> Interval:
        table = np.empty((4, len(query.level)))
        for at in self.posterior.blocks(len(query.level)) if len(query.level) else ():
            marginal = self.marginal(query, at)
            table[:, at] = marginal.mean, marginal.sd, *marginal.interval(prob)
        return FiniteMoments.censor(
            Interval(*table), self.posterior.finite_moments.order_of(query.rows, query.observed)
        )

    def log_density(self, query: Query, at: Any, y: np.ndarray) -> np.ndarray:
        if query.structure is None:
            return self.posterior.log_density(query.rows[at], query.observed_at(at), y)
        return self.marginal(query, at).log_density(y)

    def log_likelihood(
        self, y: np.ndarray, hyper: np.ndarray, query: Query, means: np.ndarray
    ) -> np.ndarray:
        """Return the log density of independent rows' y, given (draws, rows) linear predictors."""
        found = np.empty_like(means)
        step = max(_BLOCK_CELLS // means.shape[1], 1)
        for at in (slice(start, start + step) for start in range(0, len(hyper), step)):
            values = self.fitted.problem.likelihood_values(hyper[at])
            values |= {"sigma": self.sds(hyper[at], query)}
            found[at] = self.noise.log_density(y, means[at], values)
        return found

    def add_noise(
        self,
        parts: list[np.ndarray],
        queries: list[Query],
        hyper: np.ndarray,
        rng: np.random.Generator,
        fitted_ends: np.ndarray | None = None,
    ) -> None:
        """Add to each query's (draws, rows) values in place, a few draws at a time."""
        stops = np.cumsum([len(query.level) for query in queries])
        step = max(_BLOCK_CELLS * (64 if self.noise.order else 1) // max(stops[-1], 1), 1)
        for at in (slice(start, start + step) for start in range(0, len(hyper), step)):
            if self.noise.order:
                rows = NoiseRows.joined([query.structure for query in queries if query.structure])
                draws = self._paths(
                    hyper[at], rows, None if fitted_ends is None else fitted_ends[at], rng
                )
            else:
                standard = self.fitted.problem.likelihood_values(hyper[at]) | {"sigma": 1.0}
                draws = self.noise.draw_response(
                    rng, np.zeros((len(hyper[at]), stops[-1])), standard
                )
            for values, query, own in zip(
                parts, queries, np.split(draws, stops, axis=1), strict=False
            ):
                values[at] += own * np.where(
                    np.isnan(query.noise), np.nan, self.sds(hyper[at], query)
                )

    def _paths(
        self,
        hyper: np.ndarray,
        new: NoiseRows,
        fitted_ends: np.ndarray | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return joint draws of autoregressive noise with a marginal sd of 1, (K, N).

        By Matheron's rule: an unconditional path is drawn through the series' last rows too, then
        corrected by kriging to pass through their residuals from each draw's ``fitted_ends``.
        """
        noise, ends = _noise(self.fitted), self.ends
        assert noise.summary.clock is not None
        others = np.unique(new.labels, return_inverse=True)[1] + len(noise.summary.clock.levels)
        series, steps, n = np.where(new.series < 0, others, new.series), new.steps, len(new.steps)
        if ends is not None:
            asked = np.isfinite(ends.steps) & np.isin(range(len(ends.at)), new.series)[:, None]
            series, steps = (
                np.append(series, asked.nonzero()[0]),
                np.append(steps, ends.steps[asked]),
            )
        order = in_order(series, steps)
        times = steps[order] if noise.order == 1 else _on_grid(series[order], steps[order])
        paths = np.empty((len(hyper), len(order)))
        gaps = noise.summary.clock.gaps(series[order], times)
        paths[:, order] = noise.process(self._own(hyper)).simulate(gaps, rng)
        if ends is None or fitted_ends is None:
            return paths[:, :n]
        residuals, own = np.zeros((len(hyper), *ends.at.shape)), ends.at[asked]
        residuals[:, asked] = (ends.y[own] - fitted_ends[:, own]) / self._end_sds(
            hyper, own
        ) - paths[:, n:]
        for at in np.array_split(np.arange(n), 1 + n * len(hyper) // 2**18):
            paths[:, at] += (self._kriging(hyper, new[at])[0] * residuals[:, new.series[at]]).sum(
                axis=2
            )
        return paths[:, :n]


def _on_grid(series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Round times that are in order to whole steps from their series' first."""
    return np.round(steps - steps[series.searchsorted(series)])
