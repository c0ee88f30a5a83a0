"""Encode and decode the options as stated, and the priors that they resolved to."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin._engines import Settings
from bayeslin._engines.fitted import Options
from bayeslin._likelihoods import Likelihood
from bayeslin._likelihoods.resolve import likelihood_for, with_link
from bayeslin._model import Block, Priors
from bayeslin._priors import Correlated, Directional, as_coefficient_prior
from bayeslin._storage import noise, priors
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_list
from bayeslin._terms import Design
from bayeslin._terms.limits import MAX_COLUMNS

_PRIOR_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "prior": priors.on_coefficients,
    "intercept_prior": priors.on_coefficients,
    "sigma": priors.on_sigma,
    "scale_prior": priors.on_scale,
    "likelihood": priors.on_noise,
    "correlation_prior": priors.on_correlations,
    "noise_prior": priors.on_either,
    "likelihood_prior": priors.on_sigma,
}
_ALWAYS = ("prior", "intercept_prior", "sigma", "scale_prior", "likelihood")
_BY_NAME = ("prior", "scale_prior", "correlation_prior", "noise_prior", "likelihood_prior")
_SETTINGS: dict[str, tuple[type | None, ...]] = {
    "draws": (int,),
    "chains": (int,),
    "warmup": (int, None),
    "target_accept": (float, None),
}


def encode_options(options: Options, pack: Packer) -> dict[str, Any]:
    saved: dict[str, Any] = {}
    for name, read in _PRIOR_OPTIONS.items():
        if isinstance(given := getattr(options, name), Mapping):
            named = {str(key): priors.encode(read(each), pack) for key, each in given.items()}
            saved[name] = {"by_name": named}
        elif given is not None or name in _ALWAYS:
            saved[name] = priors.encode(read(given), pack)
    if options.link is not None:
        saved["link"] = options.link
    settings = options.settings
    return saved | {
        "method": options.method,
        **{name: getattr(settings, name) for name in _SETTINGS},
        "seed": None if settings.seed is None else hex(settings.seed),  # of any length
        "progress": None if settings.progress is None else bool(settings.progress),
    }


def decode_options(saved: Any, unpack: Unpacker) -> Options:
    given: dict[str, Any] = {}
    for name, read in _PRIOR_OPTIONS.items():
        if isinstance(saved.get(name), dict) and "by_name" in saved[name]:
            require(name in _BY_NAME, f"`{name}` cannot be given by name")
            named = take(saved[name], "by_name", dict)
            given[name] = {key: read(priors.decode(named, key, unpack)) for key in named}
        elif name in saved or name in _ALWAYS:
            given[name] = read(priors.decode(saved, name, unpack))
    if "link" in saved:
        given["link"] = take(saved, "link", str)
    seed = take(saved, "seed", str, None)
    settings = Settings(
        **{name: take(saved, name, *kinds) for name, kinds in _SETTINGS.items()},
        seed=None if seed is None else int(seed, 16),
        progress=take(saved, "progress", bool, None),
    )
    return Options(**given, method=take(saved, "method", str), settings=settings)


def encode_priors(used: Priors, pack: Packer) -> dict[str, Any]:
    loadings = {str(k): pack(row) for k, row in used.overall.items()}
    later = {"overall": loadings, "noise": used.noise and noise.encode_priors(used.noise, pack)}
    return {key: value for key, value in later.items() if value} | {
        "blocks": [_encode_block(block, pack) for block in used.blocks],
        "at_means": used.at_means,
        "sigma": priors.encode(used.sigma, pack),
        **_encode_likelihood(used.likelihood, pack),
    }


def _encode_likelihood(used: Likelihood, pack: Packer) -> dict[str, Any]:
    saved = {"likelihood": priors.encode(None if used.gaussian else used.option, pack)}
    if used.additive:
        return saved
    saved["link"] = used.link.name
    if used.absorbs_intercept:
        return saved | {"thresholds": priors.encode(used.prior, pack)}  # type: ignore[attr-defined]
    return saved | {"parameters": {p.name: priors.encode(p.prior, pack) for p in used.parameters}}


def _decode_likelihood(saved: Any, unpack: Unpacker, design: Design) -> Likelihood:
    option = priors.on_noise(priors.decode(saved, "likelihood", unpack))
    found = likelihood_for(design, option)
    if found.additive:
        return found
    found = with_link(found, take(saved, "link", str))
    if found.absorbs_intercept:
        return found.with_intercept_prior(priors.decode(saved, "thresholds", unpack))[0]
    own = take(saved, "parameters", dict)
    stated = {p.name: priors.decode(own, p.name, unpack) for p in found.parameters}
    require(None not in stated.values(), "a parameter of the likelihood has no prior")
    return likelihood_for(design, option, found.link.name, stated)


def _encode_block(block: Block, pack: Packer) -> dict[str, Any]:
    saved: dict[str, Any] = {"name": block.name, "columns": block.columns.tolist()}
    if len(block.columns) > MAX_COLUMNS:
        saved["columns"] = {"from": int(block.columns[0]), "count": len(block.columns)}
    if isinstance(prior := block.prior, Directional):
        sides = zip(prior.directions, prior.scales, strict=True)
        return saved | {"directions": {side: priors.encode(each, pack) for side, each in sides}}
    if not isinstance(prior, Correlated):
        return saved | {"prior": priors.encode(prior, pack)}
    return saved | {
        "prior": priors.encode(prior.correlation, pack),
        "effects": {
            e: priors.encode(s, pack) for e, s in zip(prior.effects, prior.scales, strict=True)
        },
        "order": list(prior.effects),
        "centre": pack(prior.centre),
        "turn": pack(prior.rotation),
        "stated": prior.stated,
    }


def _decode_block(saved: Any, unpack: Unpacker, size: int, design: Design) -> Block:
    if isinstance(run := take(saved, "columns", list, dict), dict):
        require(0 < take(run, "count", int) <= size, "a prior covers too many coefficients")
        columns = take(run, "from", int) + np.arange(run["count"])
    else:
        columns = np.array(take_list(saved, "columns", int), int)
    name = take(saved, "name", str)
    for term in design.smooths:
        if term.name == name and term.penalties is not None:
            own = take(saved, "directions", dict)
            scales = tuple(priors.on_scale(priors.decode(own, d, unpack)) for d in term.directions)
            require(all(scales), f"`{name}` lacks a prior")
            return Block(name, columns, Directional(term.directions, scales, term.penalties))
    prior = priors.decode(saved, "prior", unpack)
    if "effects" not in saved:
        return Block(name, columns, as_coefficient_prior(prior, "a block's prior"))
    effects, own = tuple(take_list(saved, "order", str)), take(saved, "effects", dict)
    scales = tuple(priors.on_scale(priors.decode(own, each, unpack)) for each in effects)
    require(priors.on_correlations(prior) and all(scales), "correlated effects lack a prior")
    frame = unpack(saved, "centre", (len(effects),)), unpack(saved, "turn", (len(effects),) * 2)
    return Block(
        name, columns, Correlated(effects, scales, prior, *frame, take(saved, "stated", bool))
    )


def decode_priors(saved: Any, unpack: Unpacker, design: Design) -> Priors:
    entries, size = take(saved, "blocks", list), len(design.names) + design.intercept
    blocks = tuple(_decode_block(entry, unpack, size, design) for entry in entries)
    columns = [block.columns for block in blocks]
    covered = all(map(len, columns)) and np.array_equal(np.sort(np.hstack(columns)), range(size))
    require(covered, "a coefficient has no prior, or two")
    for block in (
        block for block in blocks if not isinstance(block.prior, Correlated | Directional)
    ):
        block.check_size()
    if design.intercept:
        own = columns[0].tolist() == [0] and not blocks[0].estimated
        require(own, "the intercept has no prior of its own")
    estimated = {b.name: b for b in blocks if b.estimated and not b.prior._local}
    wanted = {term.name: np.array(term.columns) for term in design.terms if term.kind == "smooth"}
    wanted |= {
        g.term(own): g.columns[list(own)].ravel() for g in design.groupings for own in g.sets
    }
    for name, at in wanted.items():
        has_sd = name in estimated and np.array_equal(
            estimated[name].columns, at + design.intercept
        )
        require(has_sd, f"`{name}` has no estimated sd")
    sigma = priors.on_sigma(priors.decode(saved, "sigma", unpack))
    require(sigma is not None, "sigma has no prior")
    likelihood = _decode_likelihood(saved, unpack, design)
    loadings = take(saved, "overall", dict) if "overall" in saved else {}
    overall = {int(k): unpack(loadings, k, (design.width,)) for k in loadings}
    require(
        all(design.intercept <= k < size for k in overall), "an overall effect is of no coefficient"
    )
    of_noise = (
        noise.decode_priors(take(saved, "noise", dict), unpack, design) if design.noise else None
    )
    return Priors(blocks, take(saved, "at_means", bool), sigma, likelihood, overall, of_noise)
