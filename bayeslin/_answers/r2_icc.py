"""Variance explained: marginal and conditional R², and the intraclass correlation."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin._answers.forecasts import Forecaster
from bayeslin._answers.queries import Query, covariances_of, query_of
from bayeslin._engines.fitted import Fitted
from bayeslin._numerics import weighted_sample
from bayeslin._posterior import Interval
from bayeslin._sufficient import Rows, factor_of

_DRAWS = 8000  # a 2.5% quantile is then within about 0.03 sd
_FEW_NODES = 2000  # with more, a 2.5% quantile is within about 0.06 sd
_MAX_DISTINCT = 20_000  # rows with their own noise sd; beyond that, a sample is averaged


def r2(fitted: Fitted, rows: Rows, prob: float) -> pd.DataFrame:
    """Nakagawa and Schielzeth's, with Johnson's term for slopes, at each draw.

    ``rows`` are the population's, so no random effect is drawn.
    """
    problem, first = fitted.problem, fitted.problem.coordinates.intercept
    if (n := rows.counts.sum()) < 2:
        raise ValueError("R² needs the spread of the predictors, so at least two rows.")
    spread = factor_of(rows.x, rows.offset, None, rows.counts).r[1:, 1:] / np.sqrt(n - 1)
    along = np.pad(spread[:, :-1], ((0, 0), (first, problem.size - first - rows.x.shape[1])))
    rng = np.random.default_rng(0)
    curves, hyper = fitted.posterior.predictive().project(rng, _DRAWS, problem.padded(along))
    fixed, query = ((curves + spread[:, -1]) ** 2).sum(axis=1), query_of(fitted, rows)

    def components(values: np.ndarray) -> np.ndarray:
        noise = _noise(fitted, values) * _mean_relative_variance(fitted, query, rows.counts, values)
        return np.array(
            [problem.hypers.variances(values) @ (rows.counts @ query.members / n), noise]
        )

    distinct, which = np.unique(hyper, axis=0, return_inverse=True)
    rest = components(distinct)[:, which.ravel()]
    if len(distinct) < _FEW_NODES and not fitted.is_point:
        # A large model's draws share a few nodes, whose quantiles are coarse. The variances are
        # drawn afresh, and matched by rank so that they keep their dependence on the curve.
        fresh = components(fitted.posterior.sample_hyper(rng, _DRAWS))
        rest[:, rest.sum(axis=0).argsort()] = fresh[:, fresh.sum(axis=0).argsort()]
    groups, total = rest[0], fixed + rest.sum(axis=0)
    proportions = {"marginal": fixed / total, "conditional": (fixed + groups) / total}
    return _summarised(fitted, proportions, prob)


def _mean_relative_variance(
    fitted: Fitted, query: Query, counts: np.ndarray, hyper: np.ndarray
) -> Any:
    """Return the rows' mean noise variance, over that at sigma."""
    proportions = counts * query.noise / counts.sum()
    if query.structure is None or not query.structure.z.size:
        return proportions.sum()
    _, rows, kind = np.unique(query.structure.z, axis=0, return_index=True, return_inverse=True)
    proportions = np.bincount(kind.ravel(), proportions)
    if len(rows) > _MAX_DISTINCT:
        rows = rows[weighted_sample.systematic(proportions, _MAX_DISTINCT)]
        proportions = np.full(_MAX_DISTINCT, proportions.sum() / _MAX_DISTINCT)
    sds = Forecaster(fitted, fitted.posterior, forecasts=False).sds
    parts = np.array_split(hyper, 1 + len(hyper) // 100)
    weights = proportions / query.noise[rows]
    return np.concatenate(
        [
            (sds(part, query, rows) / fitted.problem.hypers.sigma(part)[:, None]) ** 2 @ weights
            for part in parts
        ]
    )


def icc(fitted: Fitted, prob: float) -> pd.DataFrame:
    design, factor, hypers = fitted.dataset.design, fitted.dataset.factor, fitted.problem.hypers
    if design.noise is not None and design.noise.names:
        raise ValueError(
            "Under this `noise` formula each row has its own ICC. In `r2`, conditional less "
            "marginal is the random effects' proportion of the variance over all the rows."
        )
    if not any("1" in grouping.effects for grouping in design.groupings):
        raise ValueError("`icc` is for random intercepts, and the model has no term like (1 | g).")
    hyper = fitted.posterior.sample_hyper(np.random.default_rng(0), _DRAWS)
    problem, variances, parts = fitted.problem, hypers.variances(hyper), {}
    for j, grouping in enumerate(design.groupings):
        frame, proportions = problem.coordinates.frames[j], np.zeros(len(hypers))
        at_means = (factor.effects(design, j).means[:-1] - frame.centre) @ frame.rotation
        for k, own in covariances_of(problem, grouping):
            covariance = problem.covariances[k]
            proportions[hypers.places[covariance]] = covariance.variance_weights(
                at_means[None, own]
            )[0]
        parts[grouping.name] = variances @ proportions
    # With a known sd for each row, sigma is 1 and the rows' harmonic mean variance replaces it.
    unit = 1 if fitted.dataset.roles.sigma is None else factor.n / fitted.problem.total_weight
    total = sum(parts.values()) + _noise(fitted, hyper) * unit
    return _summarised(fitted, {name: part / total for name, part in parts.items()}, prob)


def _noise(fitted: Fitted, hyper: np.ndarray) -> np.ndarray:
    """Return the noise's variance at weight 1 or, under a link, on the latent scale."""
    problem = fitted.problem
    if not problem.noise.additive:
        return _latent_variance(fitted, problem.likelihood_values(hyper)) + np.zeros(len(hyper))
    found = problem.noise.variance(np.zeros(1), problem.likelihood_values(hyper))[:, 0]
    if np.isinf(found).any():
        raise ValueError(
            "Student-t noise with 2 degrees of freedom or fewer has no finite variance. Fit with a "
            "larger `df`, or let it be estimated."
        )
    return found


@np.errstate(all="ignore")
def _latent_variance(fitted: Fitted, at: dict[str, Any]) -> np.ndarray:
    """Where it depends on the mean, as for counts, it is taken at the training rows' mean."""
    likelihood, outcome = fitted.problem.noise, fitted.dataset.design.outcome
    found = likelihood.latent_variance(np.array([[0.0, 1.0]]), at)
    if np.allclose(found[:, 0], found[:, 1], atol=0):
        return found[:, 0]
    if outcome is None or fitted.options.response_absent:
        raise ValueError(
            f"The {likelihood.title} likelihood's latent variance depends on the mean response, "
            "which the data lack. Add the response."
        )
    eta = np.full((1, 1), likelihood.link(outcome.mean or 0.5 / outcome.trials))
    eta = 2 * eta - likelihood.link(likelihood.mean(eta, at))  # allows for extra zeros
    return likelihood.latent_variance(eta, at)[:, 0]


def _summarised(fitted: Fitted, draws: dict[str, np.ndarray], prob: float) -> pd.DataFrame:
    found = weighted_sample.summarise(
        np.array([*draws.values()]).T, np.full(_DRAWS, 1 / _DRAWS), prob
    )
    table = pd.DataFrame(Interval(*found)._asdict(), list(draws))
    if fitted.is_point:
        table.iloc[:, 1:] = np.nan
    return table
