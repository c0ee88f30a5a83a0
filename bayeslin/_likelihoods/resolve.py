"""Turn the options `likelihood`, `link` and `likelihood_prior` into a likelihood."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayeslin._hyperparameters import Parameter
from bayeslin._likelihoods import LIKELIHOODS, CensoredGaussian, Likelihood, Student
from bayeslin._priors import Beta, Flat, Foreign, StudentT, as_scale_prior

# What other packages call them, in lower case and without punctuation.
_ELSEWHERE = {
    "binomial": ("bernoulli", "logistic", "logit", "probit", "binary"),
    "gaussian": ("normal", "tobit"),
    "negative_binomial": ("negbinomial", "negbin", "nbinom2", "nbinom", "nb"),
    "ordinal": ("cumulative", "polr", "ordered"),
    "zero_inflated_poisson": ("zip",),
    "zero_inflated_negative_binomial": ("zinb", "zeroinflatednegbinomial"),
}


def resolve_likelihood(
    likelihood: Any, link: Any = None, priors: Any = None, censored: bool = False
) -> Likelihood:
    found = _student(likelihood) if isinstance(likelihood, StudentT) else _named(likelihood)()
    if censored and found.gaussian:
        found = CensoredGaussian()
    links = {each.name: each for each in found.links}
    if link is not None and (not isinstance(link, str) or link not in links):
        raise ValueError(
            f"The {found.title} likelihood takes `link` {' or '.join(map(repr, links))}, but it "
            f"is {link!r}."
        )
    return replace(found, link=links.get(link, found.links[0]), stated=_stated(found, priors))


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
    if df._tail <= 1:
        raise ValueError(f"With {df} on `df` the posterior is improper. Use StudentT().")
    return Student(df=df)


def _stated(likelihood: Likelihood, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    own = {} if likelihood.additive else {each.name: each for each in likelihood.parameters}
    if not isinstance(given, Mapping):
        raise TypeError(
            "`likelihood_prior` is a dict by parameter, such as {'shape': bl.Exponential(0.1)}; "
            f"found {given!r}."
        )
    for name in given.keys() - own.keys():
        instead = " For the noise, use `sigma=` or bl.StudentT(df)." * likelihood.additive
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
