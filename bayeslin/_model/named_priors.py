"""Take `Fit.priors` back as ``prior=``: send each named prior to the option that it belongs to."""

import re
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from bayeslin._likelihoods import LIKELIHOODS
from bayeslin._model.variance_components import REST, spelling
from bayeslin._priors import LKJ, AtMeans, Normal, Prior
from bayeslin._terms import Design

THRESHOLDS = "thresholds"
_PER_ROW = "known for each row"


def per_row_sigma(column: Any) -> str:
    """Return what `Fit.priors` shows for a known sd in each row."""
    return _PER_ROW + f" ({column})" * isinstance(column, str)


def sigma_column(prior: Any) -> str | None:
    """Return the column that `per_row_sigma` named, if ``prior`` has such an entry."""
    text = prior.get("sigma") if isinstance(prior, Mapping) else None
    found = isinstance(text, str) and re.fullmatch(rf"{_PER_ROW} \((.*)\)", text, re.DOTALL)
    return found[1] if found else None


def destinations(design: Design) -> Iterator[tuple[str, str, str | None]]:
    """Yield each name that is no fixed effect's, with its option and its key there, if any."""
    yield from [("sigma", "sigma", None), ("likelihood", "likelihood", None)]
    yield "coef", "prior", REST
    if design.outcome is not None:
        yield from [("link", "link", None), (THRESHOLDS, "intercept_prior", None)]
        own = {each.name for kind in LIKELIHOODS.values() for each in kind.defaults}
        yield from ((name, "likelihood_prior", name) for name in own - {"sigma"})
    names = [term.name for term in design.terms if term.kind != "fixed"]
    names += [f"{term.name}[{side}]" for term in design.smooths for side in term.directions]
    yield from ((name, "scale_prior", name) for name in names)
    for grouping in design.groupings:
        for a, b in (pair for own in grouping.sets for pair in combinations(own, 2)):
            name = f"cor({grouping.effects[a]},{grouping.effects[b]}|{grouping.name})"
            yield name, "correlation_prior", grouping.name
    if (noise := design.noise) is not None:
        for name in (*noise.names, *(term.name for term in noise.terms)):
            yield f"log_sigma[{name}]", "noise_prior", name
        for lag in range(1, 1 + (noise.clock.p if noise.clock else 0)):
            yield f"ar[{lag}]", "noise_prior", f"ar[{lag}]"


def route_priors(design: Design, options: Mapping[str, Any], per_row: bool) -> dict[str, Any]:
    """Return the options with only fixed effects left in ``prior``.

    ``per_row`` is whether each row has a known sigma.
    """
    found = dict(options)
    if not isinstance(given := options.get("prior"), Mapping):
        return found
    terms = [term for term in design.terms if term.kind == "fixed"]
    fixed = {term.name for term in terms} | {design.names[k] for t in terms for k in t.columns}
    targets = {spelling(name): (option, key) for name, option, key in destinations(design)}
    routed = {n: targets.get(spelling(str(n))) for n in given if n not in fixed}
    found["prior"] = {name: value for name, value in given.items() if not routed.get(name)}
    for name, (option, key) in ((name, to) for name, to in routed.items() if to):
        value = given[name]
        if option == "sigma" and per_row != isinstance(value, str):
            remedy = (
                "Leave it out: the rows have known sds" if per_row else "Pass those as `sigma=`"
            )
            raise ValueError(f"In `prior`, sigma is {value!r}. {remedy}.")
        if option == "sigma" and per_row:
            continue
        if option == "scale_prior" and not str(name).startswith("sd("):
            value = _scale_of(name, value)
        if key is None:
            found[option] = _agreed(name, option, found.get(option), value)
            continue
        old = found.get(option)
        named = dict(old) if isinstance(old, Mapping) else {} if old is None else {REST: old}
        key = next((each for each in named if spelling(str(each)) == spelling(key)), key)
        found[option] = named | {key: _agreed(name, option, named.get(key), value)}
    return found


def _scale_of(name: str, prior: Any) -> Any:
    """Return the prior on the sd of a smooth's or random effect's Normal distribution."""
    if isinstance(prior, AtMeans):
        return AtMeans(_scale_of(name, prior.prior))
    scale = prior.scale if isinstance(prior, Normal) and not np.any(prior.loc) else None
    if isinstance(scale, Prior) or hasattr(scale, "log_prob"):
        return scale
    raise ValueError(
        f"`{name}` is Normal with mean 0 and an estimated sd, so in `prior` it takes such as "
        f"Normal(0, HalfNormal(1)), not {prior}. Or give the sd's prior in `scale_prior`."
    )


def _agreed(name: str, option: str, old: Any, new: Any) -> Any:
    if old is None or old is new or old == new:
        return new
    if {old, new} == {LKJ(2), AtMeans(LKJ(2))}:
        return None  # the default, in two sets of effects of which one has stated sds
    raise ValueError(
        f"`{name}` has two priors: {new} in `prior`, and {old} for `{option}`. Keep one of them."
    )
