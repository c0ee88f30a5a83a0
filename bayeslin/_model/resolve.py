"""Turn the user's prior options into one prior for every parameter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from bayeslin._likelihoods import Likelihood
from bayeslin._likelihoods.resolve import likelihood_for
from bayeslin._model.defaults import Defaults
from bayeslin._model.link_defaults import LinkDefaults
from bayeslin._model.noise import NoisePriors
from bayeslin._model.noise_priors import as_noise_prior, noise_priors, term_name
from bayeslin._model.problem import Block
from bayeslin._model.variance_components import REST, estimated_blocks, match_names, spelling
from bayeslin._priors import (
    LKJ,
    AtMeans,
    Correlated,
    Flat,
    Prior,
    Ridge,
    ScalePrior,
    as_coefficient_prior,
    as_scale_prior,
)
from bayeslin._sufficient import Factor
from bayeslin._terms import Design
from bayeslin._warnings import warn

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Priors:
    """A prior for every parameter, with the defaults filled in."""

    blocks: tuple[Block, ...]  # the intercept's comes first
    at_means: bool  # whether the intercept's prior applies at the predictors' means
    sigma: float | ScalePrior
    likelihood: Likelihood
    # By coefficient whose prior is on its overall effect: the weights of the others in that effect.
    overall: dict[int, np.ndarray]
    noise: NoisePriors | None = None


def resolve_priors(
    design: Design,
    factor: Factor,
    *,
    prior: Any = None,
    intercept_prior: Any = None,
    sigma: Any = None,
    scale_prior: Any = None,
    likelihood: Any = None,
    correlation_prior: Any = None,
    noise_prior: Any = None,
    link: Any = None,
    likelihood_prior: Any = None,
) -> Priors:
    """Check the options against the design and compute the defaults from the data."""
    if isinstance(prior, Mapping) and INTERCEPT in prior and design.intercept:
        if intercept_prior is not None and intercept_prior != prior[INTERCEPT]:
            raise ValueError("The intercept has a prior in both `prior` and `intercept_prior`.")
        prior = dict(prior)
        intercept_prior = prior.pop(INTERCEPT)
    named = dict(prior) if isinstance(prior, Mapping) else {REST: prior}
    if (rest := named.pop(REST, None)) is not None:
        rest = as_coefficient_prior(rest, "`prior`")
    if design.intercept and intercept_prior is None and isinstance(rest, Flat):
        intercept_prior = rest
    _check_range(design, factor.fixed_part(design))
    sigma_at_means = isinstance(sigma, AtMeans)
    stated = sigma is not None and not sigma_at_means  # so that its prior is at the origin
    noise_model = likelihood_for(design, likelihood, link, likelihood_prior, sigma)
    if noise_model.additive:
        sigma = _resolve_sigma(sigma.prior if sigma_at_means else sigma, Defaults(design, factor))
        defaults = Defaults(design, factor, sigma if isinstance(sigma, float) else 0.0)
    else:
        sigma, defaults = 1.0, LinkDefaults(design, factor, likelihood=noise_model)
    first, at_means = _intercept_block(design, intercept_prior, defaults)
    if first:
        noise_model, own = noise_model.with_intercept_prior(first[0].prior)
        first = [replace(first[0], prior=own)]
    slopes, overall = _slope_blocks(design, named, rest, defaults)
    estimated = _variance_components(design, factor, scale_prior, correlation_prior, defaults)
    blocks, names = (*first, *slopes, *estimated), design.coefficient_names
    for block in (*first, *slopes):
        block.check_size()
        _check_labels(block, names)
    noise = None
    if design.noise is not None:
        # A known sigma and a Ridge prior refer to the noise where its columns are 0.
        tied = isinstance(sigma, float) or any(isinstance(b.prior, Ridge) for b in blocks)
        if tied and sigma_at_means and design.noise.names:
            raise ValueError(
                "A known sigma, or sigma under a Ridge prior, is the sd where the columns of "
                "`noise` are 0. Leave AtMeans off it, and center() those columns."
            )
        noise = _noise_priors(design, factor, noise_prior, stated, not tied)
    elif isinstance(noise_prior, Mapping) or noise_prior not in (None, Flat()):
        raise ValueError("`noise_prior` is for a `noise` formula, and the model has none.")
    return Priors(blocks, at_means, sigma, noise_model, overall, noise)


def _split_at_means(given: Any, normalised: Callable[[Any], str]) -> tuple[dict[str, Any], Any]:
    """Return a dict's priors that are in `AtMeans`, and the dict with defaults in their place."""
    if not isinstance(given, Mapping):
        return {}, given
    wrapped = {k: v.prior for k, v in given.items() if isinstance(v, AtMeans) and k != REST}
    return {normalised(k): v for k, v in wrapped.items()}, dict(given) | dict.fromkeys(wrapped)


def _variance_components(
    design: Design, factor: Factor, scale_prior: Any, correlation_prior: Any, defaults: Defaults
) -> list[Block]:
    """`AtMeans` puts a prior where the default is: on the centred correlated effects."""
    sds, scale_prior = _split_at_means(scale_prior, spelling)
    correlations, correlation_prior = _split_at_means(correlation_prior, spelling)
    blocks = estimated_blocks(design, factor, scale_prior, correlation_prior, defaults.width)
    for k, block in enumerate(blocks):
        if not isinstance(prior := block.prior, Correlated):
            continue
        grouping = block.name.removeprefix(" + ".join(prior.effects) + "|")
        own = [sds.pop(spelling(f"{effect}|{grouping}"), None) for effect in prior.effects]
        correlation = correlations.get(spelling(grouping))
        if prior.stated and (correlation or any(own)):
            raise ValueError(
                f"The priors on the sds and correlations of `{block.name}` must all be in "
                "bl.AtMeans, for the effects at the predictors' means, or none of them."
            )
        if not isinstance(correlation, LKJ | None):
            raise TypeError(f"A prior on correlations is bl.LKJ, not {correlation!r}.")
        pairs = zip(own, prior.scales, strict=True)
        scales = tuple(as_scale_prior(new or old, "`scale_prior`") for new, old in pairs)
        prior = replace(prior, scales=scales, correlation=correlation or prior.correlation)
        blocks[k] = replace(block, prior=prior)
    if sds:
        raise ValueError(f"AtMeans is for correlated effects, and `{min(sds)}` is not one.")
    return blocks


def _noise_priors(
    design: Design, factor: Factor, given: Any, stated_sigma: bool, centred: bool
) -> NoisePriors:
    """`AtMeans` puts a prior where the default is: on the column's overall effect."""
    assert design.noise is not None
    assert factor.lagged is not None
    wrapped, given = _split_at_means(given, lambda key: spelling(term_name(key)))
    found = noise_priors(design.noise, factor.lagged.moments, given, stated_sigma, centred)
    priors = tuple(
        old and as_noise_prior(wrapped.pop(spelling(name), old))
        for name, old in zip(found.names, found.priors, strict=True)
    )
    if wrapped:
        raise ValueError(f"In `noise_prior`, AtMeans is for a coefficient, not `{min(wrapped)}`.")
    return replace(found, priors=priors)


def _check_range(design: Design, factor: Factor) -> None:
    sizes = np.abs(factor.r[:, 1:]).max(axis=0)
    names = (*design.names[: design.width], design.response)
    for k in np.flatnonzero((sizes > 1e153) | ((sizes > 0) & (sizes < 1e-153))).tolist():
        raise ValueError(
            f"`{names[k]}` varies on a scale of {sizes[k]:.0e}, whose "
            "square is beyond floating-point range. Give it in other units."
        )
    if sizes[-1]:
        powers = np.log10(sizes[-1] / np.where(sizes > 0, sizes, sizes[-1]))
        for k in np.flatnonzero(np.abs(powers) > 140).tolist():
            raise ValueError(
                f"The coefficient of `{design.names[k]}` would be about 1e{powers[k]:+.0f}, "
                "too near the end of floating-point range for its variance. Give it, or "
                f"`{design.response}`, in other units."
            )


def _resolve_sigma(sigma: Any, defaults: Defaults) -> float | ScalePrior:
    if sigma is None:
        return defaults.sigma()
    if isinstance(sigma, Real) and not isinstance(sigma, bool):
        if not 0 < float(sigma) < np.inf:
            raise ValueError(f"A known `sigma` must be finite and above 0, but it is {sigma}.")
        return float(sigma)
    if defaults.whole.n > 1:
        _ = defaults.y_spread  # refuses a constant response
    return as_scale_prior(sigma, "`sigma`")


def _intercept_block(design: Design, prior: Any, defaults: Defaults) -> tuple[list[Block], bool]:
    if not design.intercept:
        if prior is not None:
            raise ValueError(
                "`intercept_prior` was given, but the model has no intercept. Leave it out."
            )
        return [], False
    if prior is None:
        prior = AtMeans(defaults.intercept())
    at_means = isinstance(prior, AtMeans)
    prior = as_coefficient_prior(prior.prior if at_means else prior, "`intercept_prior`")
    block = Block(INTERCEPT, np.array([0]), prior)
    if block.estimated:
        raise ValueError(f"One intercept cannot estimate an sd: use a fixed scale, not {prior}.")
    return [block], at_means


def _slope_blocks(
    design: Design, named: dict[Any, Any], rest: Prior | None, defaults: Defaults
) -> tuple[list[Block], dict[int, np.ndarray]]:
    terms = {term.name: term.columns for term in design.terms if term.kind == "fixed"}
    free = fixed = np.array([k for columns in terms.values() for k in columns], dtype=int)
    chosen: list[tuple[str, np.ndarray, Prior]] = []
    overall: list[int] = []
    unstated = np.empty(0, int)
    if named:
        known = {design.names[k]: (k,) for k in free} | terms
        hint = " Smooths and random effects take `scale_prior`." * (len(terms) < len(design.terms))
        named = match_names(named, known, "prior", hint)
        # A coefficient's own prior wins over its term's.
        for name in sorted(named, key=lambda name: len(known[name])):
            columns = np.intersect1d(known[name], free)
            free = np.setdiff1d(free, columns)
            own, option = named[name], f"`prior[{name!r}]`"
            if own is None:
                unstated = np.union1d(unstated, columns)
                continue
            if isinstance(own, AtMeans):
                own, overall = own.prior, overall + columns.tolist()
                if Block(name, columns, as_coefficient_prior(own, option)).estimated:
                    raise ValueError(f"In {option}, AtMeans needs a prior with a fixed scale.")
            own = _part(as_coefficient_prior(own, option), np.isin(known[name], columns))
            chosen.append((name, columns, own))
    if rest is None:
        unstated = np.union1d(unstated, free)
    else:
        chosen.append(("coef", free, _part(rest, np.isin(fixed, free))))
    if unstated.size:
        chosen.append(("coef", unstated, defaults.slopes(unstated)))
        overall += unstated.tolist()
        if constant := [
            f"`{design.names[k]}`" for k in unstated if not defaults.hierarchy.spread[k]
        ]:
            warn(
                f"No variation in {', '.join(constant[:8])} over the rows used, so the data say "
                "nothing of the coefficient and it keeps its prior. Remove the term, or add rows."
            )
    blocks = [Block(name, at + design.intercept, each) for name, at, each in chosen if at.size]
    weights = defaults.hierarchy.loadings if overall else {}
    return blocks, {k + design.intercept: weights[k] for k in sorted(overall) if k in weights}


def _part(prior: Prior, kept: np.ndarray) -> Prior:
    """Drop the entries of coefficients that have since been given a prior of their own."""
    cut = {
        name: value[np.ix_(*[kept] * value.ndim)]
        for name, value in prior._parameters().items()
        if isinstance(value, np.ndarray) and set(value.shape) == {len(kept)}
    }
    return replace(prior, **cut) if cut and kept.any() and not kept.all() else prior


def _check_labels(block: Block, names: list[str]) -> None:
    covered = [names[k] for k in block.columns]
    for labels in block.prior._labels:
        if labels != covered and set(labels) & set(names):
            raise ValueError(
                f"The prior's values are labelled {labels}, but it covers {covered}. Put them in "
                "that order, as with `.loc`."
            )
