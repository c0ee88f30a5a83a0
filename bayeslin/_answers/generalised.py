"""Predictions and scores on the response's scale, under a likelihood with a link."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayeslin._answers.linear_predictor import Marginals, Predictor
from bayeslin._answers.mixture_quantiles import response_quantile
from bayeslin._answers.queries import at_typical, query_of
from bayeslin._answers.response_draws import Quantity, ResponseDraws, blocks, warn_of_long_tails
from bayeslin._engines.fitted import Fitted, check_size
from bayeslin._likelihoods.base import Likelihood, Values
from bayeslin._likelihoods.links import Link, Log, Logit
from bayeslin._posterior import Interval
from bayeslin._sufficient import NewRows, Rows
from bayeslin._threads import blas_for

_FEW_ROWS = 1000  # every draw for this many takes a fraction of a second
# Levels of `normal_rule`: a quantile is then within 0.04 sd however small the noise is, and a
# density is right for noise down to a thousandth of the linear predictor's sd.
_FOR_QUANTILES, _FOR_DENSITIES = 4, 10


@np.errstate(all="ignore")
def _by_row(
    fitted: Fitted,
    rows: Iterable[Any],
    width: int,
    answer: Callable[[Marginals, Any], Any],
    reported: bool = False,
) -> tuple[np.ndarray, pd.Index]:
    """Return (width, rows) answers, which are NaN in a row with a missing value."""
    rows, first, count = iter(rows), [], 0
    while count <= _FEW_ROWS and (block := next(rows, None)) is not None:
        first.append(block)
        count += len(block.x)
    tables, indexes = [], []
    with blas_for(fitted.problem.size):
        predictor = Predictor(ResponseDraws(fitted, reported), count > _FEW_ROWS)
        for block in chain(first, rows):
            tables.append(table := np.full((width, len(block.x)), np.nan))
            indexes.append(block.index)
            for part in predictor.marginals(query_of(fitted, block), sampled=fitted.is_prior):
                table[:, part.rows] = answer(part, block)
    return np.hstack(tables), indexes[0].append(indexes[1:])


def _moments(draws: ResponseDraws, mixture: Any, given: Values) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and sd of a new observation."""
    at = draws.values(mixture.hyper) | dict(given)
    means = draws.likelihood.mean(mixture.eta, at) * at.get("trials", 1)
    mean = mixture.expect(means)
    return mean, np.sqrt(
        mixture.expect(draws.likelihood.variance(mixture.eta, at) + (means - mean) ** 2)
    )


def linear_predictor(
    fitted: Fitted, rows: Iterable[NewRows], prob: float
) -> tuple[np.ndarray, pd.Index]:
    def answer(part: Marginals, _: NewRows) -> np.ndarray:
        return part.summary(lambda eta, at: eta, Link(), prob)

    return _by_row(fitted, (at_typical(each, "typical") for each in rows), 4, answer, reported=True)


def _median(likelihood: Likelihood) -> Quantity:
    """Under a log link, a continuous response is exp(eta) times a noise of its own."""
    if likelihood.discrete or not isinstance(likelihood.link, Log):
        raise ValueError(
            f"`predict_response` gives a median, which is not available for this "
            f"{likelihood.title} fit. `predict` is on the response's scale already."
        )

    def median(eta: np.ndarray, at: Values) -> np.ndarray:
        shift = np.zeros((eta.shape[-2], 1))
        for step in 2.0 ** np.arange(7, -25, -1):  # bisection, for the eta whose median is 1
            shift += step * np.sign(likelihood.cdf(np.ones(1), shift, at) - 0.5)
        return likelihood.link.inverse(eta - shift)

    return median


def predict(
    fitted: Fitted, rows: Iterable[NewRows], prob: float, median: bool = False
) -> tuple[np.ndarray, pd.Index]:
    """With ``median``, that replaces the mean, at random effects of 0 for the population."""
    quantity = _median(fitted.problem.noise) if median else fitted.problem.noise.mean

    def answer(part: Marginals, block: NewRows) -> np.ndarray:
        draws, table = part.draws, np.empty((7, len(part.rows)))
        query = replace(part.query, members=0 * part.query.members) if median else part.query
        table[:4] = replace(part, query=query).summary(quantity, draws.link, prob)
        tolerance = 5e-3 if part.predictor.many else 1e-7
        for mixture in part.predictive(block.auxiliary, _FOR_QUANTILES):
            given = {name: each[mixture.rows] for name, each in block.auxiliary.items()}
            moments = _moments(draws, mixture, given)
            ends = [
                response_quantile(draws, mixture, given, moments, tail, tolerance)
                for tail in ((1 - prob) / 2, (1 + prob) / 2)
            ]
            table[4:, part.rows.searchsorted(mixture.rows)] = moments[1], *ends
        table[5:, np.isnan(table[4])] = np.nan
        table[4, np.isinf(table[1])] = np.inf
        return table

    table, index = _by_row(fitted, rows, 7, answer)
    warn_of_long_tails(fitted, table)
    return table, index


def probabilities(fitted: Fitted, rows: Iterable[NewRows]) -> pd.DataFrame:
    likelihood, outcome = fitted.problem.noise, fitted.dataset.design.outcome
    if outcome is None or not hasattr(likelihood, "probabilities"):
        raise ValueError(
            f'`probabilities` is for likelihood="ordinal", and this fit is {likelihood.title}. '
            "For a binomial fit, the `mean` of `predict` is the probability of success."
        )
    quantity = likelihood.probabilities
    table, index = _by_row(
        fitted, rows, len(outcome.levels), lambda part, _: part.expectation(quantity)
    )
    return pd.DataFrame(table.T, index, list(outcome.levels), copy=False)


def survival(fitted: Fitted, rows: Iterable[NewRows], times: Any, prob: float) -> pd.DataFrame:
    likelihood, times = fitted.problem.noise, np.atleast_1d(times)
    if likelihood.additive or likelihood.discrete:
        raise ValueError(
            '`survival` is for times or censored values, as with likelihood="weibull", and this '
            f"fit is {likelihood.title}. For P(y > t), use the draws of `sample_predictive`."
        )
    if times.ndim > 1 or times.dtype.kind not in "iuf" or not times.size or np.isnan(times).any():
        raise ValueError(f"`times` must be a number or a list of numbers; found {times!r:.80}.")
    rows = list(rows)
    check_size(4 * len(times) * sum(len(each.x) for each in rows), "The table", "Pass fewer rows.")

    def beyond(time: float, eta: np.ndarray, at: Values) -> np.ndarray:
        y = np.full(eta.shape[-1], time, float).clip(*likelihood.support)
        return np.exp(likelihood.log_survival(y, eta, at))

    def answer(part: Marginals, _: NewRows) -> np.ndarray:
        return np.vstack([part.summary(partial(beyond, t), Logit(), prob) for t in times])

    table, index = _by_row(fitted, rows, 4 * len(times), answer)
    index = pd.MultiIndex.from_product([index.to_flat_index(), times], names=["row", "time"])
    return pd.DataFrame(table.T.reshape(-1, 4), index, list(Interval._fields), copy=False)


@np.errstate(all="ignore")
def to_response(
    fitted: Fitted,
    eta: np.ndarray,
    hyper: np.ndarray,
    given: Values,
    rng: np.random.Generator,
) -> None:
    """Replace (S, n) draws of the linear predictor by draws of the uncensored response."""
    problem, trials = fitted.problem, given.get("trials")
    unknown = np.isnan(eta[0] if trials is None else eta[0] + trials)
    given = {} if trials is None else {"trials": np.nan_to_num(trials)}
    for at in blocks(len(eta), max(eta.shape[1], 1)):
        values = problem.likelihood_values(hyper[at]) | given
        eta[at] = problem.noise.draw_response(rng, np.nan_to_num(eta[at]), values)
    eta[:, unknown] = np.nan


@np.errstate(all="ignore")
def to_mean(fitted: Fitted, eta: np.ndarray, hyper: np.ndarray, members: np.ndarray) -> None:
    """Replace them by draws of the mean response, averaged over the `Query.members`."""
    draws = ResponseDraws(fitted)
    draws.centre = np.median(hyper, axis=0, keepdims=True)  # these may be the prior's
    for at in blocks(eta.shape[1], len(eta)):
        eta[:, at] = draws.averaged(draws.likelihood.mean, eta[:, at], members[at], hyper)


@np.errstate(all="ignore")
def log_likelihood(fitted: Fitted, rows: Rows, eta: np.ndarray, hyper: np.ndarray) -> np.ndarray:
    """Take (S, n) draws of the linear predictor to each row's log likelihood."""
    problem, found = fitted.problem, np.empty(eta.shape)
    for at in blocks(*eta.shape):
        values = problem.likelihood_values(hyper[at]) | rows.auxiliary
        found[at] = problem.noise.log_likelihood(rows.y, eta[at], values)
    return found


def score(fitted: Fitted, rows: Rows, prob: float) -> np.ndarray:
    """Return each row's squared error, log predictive density and chance of being covered."""
    likelihood = fitted.problem.noise

    def answer(part: Marginals, block: Rows) -> np.ndarray:
        draws, table = part.draws, np.empty((3, len(part.rows)))
        mean = part.expectation(likelihood.mean)
        for mixture in part.predictive(block.auxiliary, _FOR_DENSITIES):
            own, y = part.rows.searchsorted(mixture.rows), block.y[mixture.rows]
            at = {name: each[mixture.rows] for name, each in block.auxiliary.items()}
            at |= draws.values(mixture.hyper)
            terms = likelihood.log_likelihood(y, mixture.eta, at)
            density = logsumexp(terms + np.log(mixture.weights)[..., None], axis=(0, 1))
            # The probability integral transform is uniform over what the row leaves open.
            side, high = at.get("censored", 0), mixture.expect(likelihood.cdf(y, mixture.eta, at))
            low = np.where(side < 0, 0, high - likelihood.discrete * np.exp(density))
            high = np.where(side > 0, 1, high)
            ends = (1 - prob) / 2, (1 + prob) / 2
            part_inside = (high.clip(*ends) - low.clip(*ends)) / (high - low)
            covered = np.where(high > low, part_inside, np.abs(high - 0.5) <= prob / 2)
            error = y - mean[own] * at.get("trials", 1)
            # A censored row has no error if the prediction is beyond its limit too.
            table[:, own] = np.where(side * error < 0, 0, error) ** 2, density, covered
        return table

    parts = (rows.take(at) for at in blocks(len(rows.y), 2))
    return _by_row(fitted, parts, 3, answer)[0]
