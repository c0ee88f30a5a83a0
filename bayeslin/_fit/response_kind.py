"""Refuse, before any fitting, options and responses that do not suit the likelihood."""

from collections.abc import Mapping
from typing import Any

from bayeslin._likelihoods import Likelihood
from bayeslin._likelihoods.resolve import check_auxiliary, resolve_likelihood, with_link
from bayeslin._sufficient import Dataset
from bayeslin._terms.formula import parse_formula


def likelihood_of(first: Any, likelihood: Any, link: Any, functions: Any) -> Likelihood:
    """Return the likelihood, as far as the options and a formula's left side settle it."""
    needed = []
    if isinstance(first, str) and any(name in first for name in ("cbind", "Surv", "censored")):
        response = parse_formula(first.partition("~")[0] + "~ 1", (), functions or {}).response
        needed = [
            each for each in [getattr(getattr(response, "what", None), "auxiliary", None)] if each
        ]
        if likelihood is None and response.text.startswith("Surv("):
            raise ValueError(
                'A survival time needs its distribution: pass likelihood="weibull" or "lognormal".'
            )
    found = resolve_likelihood(likelihood, "censored" in needed)
    check_auxiliary(found, needed)
    return with_link(found, link)


def check_options(likelihood: Likelihood, given: Mapping[str, Any]) -> None:
    remedies = {
        "weights": "Pass `counts=` for repeated rows, cbind(successes, failures) for a "
        "proportion's "
        "trials, or offset(log(exposure)) for a rate.",
        "sigma": "Leave it out.",
        "noise": "For dependence within groups, add a term such as (1 | g).",
    }
    for name, remedy in remedies.items():
        if not likelihood.additive and given[name] is not None:
            option = "A known `sigma` for each row" if name == "sigma" else f"`{name}`"
            raise ValueError(
                f"{option} is for additive noise with no censoring, and does not go with this "
                f"{likelihood.title} model. {remedy}"
            )


def refuse_binary(dataset: Dataset) -> None:
    """With no `likelihood`, a response of 0s and 1s could mean either of two models."""
    found, n = dataset.factor.ends, dataset.factor.n
    if (
        found
        and found.whole
        and (found.low, found.high) == (0, 1)
        and found.at_low + found.at_high == n
    ):
        raise ValueError(
            f'`{dataset.design.response}` is always 0 or 1. Pass likelihood="binomial" for '
            'logistic regression, or likelihood="gaussian" for a linear probability model.'
        )
