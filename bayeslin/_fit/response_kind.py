"""Refuse, before any fitting, options and responses that do not suit the likelihood."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd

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
        "proportion's trials, or offset(log(exposure)) for a rate.",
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


@contextmanager
def naming_likelihoods(first: Any, second: Any, chosen: Any) -> Iterator[None]:
    """With no `likelihood`, add those that take a response which failed to read as numbers."""
    try:
        yield
    except (TypeError, ValueError) as error:
        formula = isinstance(first, str)
        name = first.partition("~")[0].strip().strip("`") if formula else "y"
        if chosen is not None or not str(error).startswith(f"`{name}` must hold"):
            raise
        if not formula and np.shape(second)[1:] == (2,):
            raise ValueError(
                f'{error} For successes and failures, pass likelihood="binomial".'
            ) from None
        values = None
        with suppress(TypeError, KeyError):  # a file or a stream is not read again
            values = second[name] if formula else np.ravel(second)
        labels = pd.Series(values, dtype=object).dropna().unique()
        if len(labels) == 2 and all(isinstance(each, str) for each in labels):
            raise ValueError(
                f'`{name}` has two labels, {sorted(labels)}. Pass likelihood="binomial" for '
                'logistic regression, or code them as 0 and 1 and pass likelihood="gaussian".'
            ) from None
        if isinstance(error, TypeError):
            raise TypeError(
                f'{error} For two labels pass likelihood="binomial", or if ordered "ordinal".'
            ) from None
        raise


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
