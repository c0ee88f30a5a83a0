"""Turn the options `likelihood`, `link` and `likelihood_prior` into a likelihood."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayeslin._hyperparameters import Parameter
from bayeslin._likelihoods import LIKELIHOODS, CensoredGaussian, Likelihood, Student
from bayeslin._priors import Beta, Flat, Foreign, StudentT, as_scale_prior
from bayeslin._terms import Design

# What other packages call them, in lower case and without punctuation.
_ELSEWHERE = {
    "binomial": ("bernoulli", "logistic", "logit", "probit", "binary"),
    "gaussian": ("normal", "tobit"),
    "negative_binomial": ("negbinomial", "negbin", "nbinom2", "nbinom", "nb"),
    "ordinal": ("cumulative", "polr", "ordered"),
    "zero_inflated_poisson": ("zip",),
    "zero_inflated_negative_binomial": ("zinb", "zeroinflatednegbinomial"),
}


def resolve_likelihood(likelihood: Any, censored: bool = False) -> Likelihood:
    """Return it with its default link and priors."""
    found = _student(likelihood) if isinstance(likelihood, StudentT) else _named(likelihood)()
    found = CensoredGaussian() if censored and found.gaussian else found
    return replace(found, link=found.links[0])


def likelihood_for(
    design: Design, likelihood: Any, link: Any = None, priors: Any = None, sigma: Any = None
) -> Likelihood:
    outcome = design.outcome
    found = resolve_likelihood(likelihood, outcome is not None and "censored" in outcome.auxiliary)
    if found.additive != (outcome is None):
        raise ValueError(
            f"This fit's rows were read for another kind of response, so it cannot take the "
            f"{found.title} likelihood. Call bl.fit again."
        )
    if found.absorbs_intercept and not design.intercept:
        raise ValueError(
            f"In an {found.title} model the thresholds take the intercept's place already. Leave "
            "out `0 +`, `- 1` or `intercept=False`."
        )
    if outcome is not None:
        check_auxiliary(found, outcome.auxiliary[:1])
        if found.absorbs_intercept and not outcome.levels:
            raise ValueError(
                f"This fit's response was not read for the {found.title} likelihood. Call bl.fit "
                "again."
            )
        if outcome.censored == outcome.trials > 0:
            raise ValueError(
                f"Every row of `{design.response}` is censored, so the data only bound it. Check "
                "the limits, or that an event is coded 1 and a censored time 0."
            )
        found = found.for_response(outcome)
    if sigma is not None and not found.additive:
        if all(each.name != "sigma" for each in found.parameters):
            raise ValueError(
                f"The {found.title} likelihood has no `sigma`. Leave it out; any parameters that "
                "it has take `likelihood_prior`."
            )
        if isinstance(priors, Mapping) and priors.get("sigma", sigma) != sigma:
            raise ValueError("Sigma has a prior in both `sigma` and `likelihood_prior`.")
        priors = {**(priors or {}), "sigma": sigma}
    return replace(with_link(found, link), stated=_stated(found, priors))


def with_link(likelihood: Likelihood, link: Any) -> Likelihood:
    links = {each.name: each for each in likelihood.links}
    if link is not None and (not isinstance(link, str) or link not in links):
        raise ValueError(
            f"The {likelihood.title} likelihood takes `link` {' or '.join(map(repr, links))}, but "
            f"it is {link!r}."
        )
    return replace(likelihood, link=links[link] if link else likelihood.link)


def check_auxiliary(likelihood: Likelihood, needed: Iterable[str]) -> None:
    for name in set(needed) - set(likelihood.auxiliary):
        able = [repr(own) for own, each in LIKELIHOODS.items() if name in each.auxiliary]
        what = "`cbind(successes, failures)`" if name == "trials" else "A censored response"
        raise ValueError(
            f"{what} does not go with the {likelihood.title} likelihood. Pass `likelihood=` "
            f"{' or '.join(able + [repr('gaussian')] * (name == 'censored'))}."
        )


def _named(name: Any) -> type[Likelihood]:
    if name is None or (isinstance(name, str) and name in LIKELIHOODS):
        return LIKELIHOODS[name or "gaussian"]
    known = f"`likelihood` is bl.StudentT(df) or one of {', '.join(map(repr, LIKELIHOODS))}"
    if not isinstance(name, str):
        raise TypeError(f"{known}; found {name!r}.")
    bare = re.sub(r"[\W_]", "", name.lower())
    close = [own for own, others in _ELSEWHERE.items() if bare in others]
    close = close or difflib.get_close_matches(name.lower(), LIKELIHOODS, 1)
    raise ValueError(f"{known}; found {name!r}." + "".join(f" Write {each!r}." for each in close))


def _student(given: StudentT) -> Student:
    if given != StudentT(given.df) or isinstance(given.df, np.ndarray):
        raise ValueError(
            f"As a likelihood, StudentT takes a single `df` and no more, but it is {given}. "
            "Set the noise's scale with `sigma=`."
        )
    if given.df is None or isinstance(given.df, float):
        return Student(df=given.df)
    df = as_scale_prior(given.df, "`df` of the likelihood")
    if df._tail_power <= 1:
        raise ValueError(f"With {df} on `df` the posterior is improper. Use StudentT().")
    return Student(df=df)


def _stated(likelihood: Likelihood, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    own = (
        {}
        if likelihood.additive or likelihood.absorbs_intercept
        else {each.name: each for each in likelihood.parameters}
    )
    if not isinstance(given, Mapping):
        raise TypeError(
            "`likelihood_prior` is a dict by parameter, such as {'shape': bl.Exponential(0.1)}; "
            f"found {given!r}."
        )
    for name in given.keys() - own.keys():
        instead = " For the noise, use `sigma=` or bl.StudentT(df)." * likelihood.additive
        instead += " The thresholds take `intercept_prior`." * likelihood.absorbs_intercept
        raise ValueError(
            f"`likelihood_prior` names {name!r}, but the {likelihood.title} likelihood has "
            f"{', '.join(map(repr, own)) or 'no parameter for it'}.{instead}"
        )
    return {name: _prior(own[name], each) for name, each in given.items() if each is not None}


def _prior(parameter: Parameter, given: Any) -> Any:
    option, (low, high) = f"`likelihood_prior[{parameter.name!r}]`", parameter.support.ends
    if isinstance(given, Real) and not isinstance(given, bool):
        if not low < float(given) < high:
            raise ValueError(
                f"A known {option} must lie between {low:g} and {high:g}, not {given}."
            )
        return float(given)
    prior = as_scale_prior(given, option)
    if not isinstance(prior, Flat | Foreign) and isinstance(prior, Beta) != (high == 1):
        example = "bl.Beta(1, 4)" if high == 1 else "bl.LogNormal(0, 2)"
        raise ValueError(f"{option} needs a prior from {low:g} to {high:g}, such as {example}.")
    return prior
