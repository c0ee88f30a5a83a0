"""The options as the user gave them, and the priors that they came to."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin._engines import Settings
from bayeslin._engines.fitted import Options
from bayeslin._model import Block, Priors
from bayeslin._model.resolve import check_size
from bayeslin._priors import Normal, as_coefficient_prior
from bayeslin._storage import priors
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_list
from bayeslin._terms import Design

_PRIOR_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "prior": priors.on_coefficients,
    "intercept_prior": priors.on_coefficients,
    "sigma": priors.on_sigma,
    "scale_prior": priors.on_scale,
    "likelihood": priors.on_noise,
}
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
        else:
            saved[name] = priors.encode(read(given), pack)
    settings = options.settings
    if not options.old_defaults:
        saved["defaults"] = 2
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
            require(name in ("prior", "scale_prior"), f"`{name}` cannot be given by name")
            named = take(saved[name], "by_name", dict)
            given[name] = {key: read(priors.decode(named, key, unpack)) for key in named}
        else:
            given[name] = read(priors.decode(saved, name, unpack))
    seed = take(saved, "seed", str, None)
    settings = Settings(
        **{name: take(saved, name, *kinds) for name, kinds in _SETTINGS.items()},
        seed=None if seed is None else int(seed, 16),
        progress=take(saved, "progress", bool, None),
    )
    method, old = take(saved, "method", str), "defaults" not in saved
    return Options(**given, method=method, settings=settings, old_defaults=old)


def encode_priors(used: Priors, pack: Packer) -> dict[str, Any]:
    shares = {str(k): pack(row) for k, row in used.overall.items()}
    return ({"overall": shares} if shares else {}) | {
        "blocks": [
            {"name": b.name, "columns": b.columns.tolist(), "prior": priors.encode(b.prior, pack)}
            for b in used.blocks
        ],
        "at_means": used.at_means,
        "sigma": priors.encode(used.sigma, pack),
        "likelihood": priors.encode(used.likelihood, pack),
    }


def decode_priors(saved: Any, unpack: Unpacker, design: Design) -> Priors:
    entries, size = take(saved, "blocks", list), len(design.names) + design.intercept
    columns = [take_list(entry, "columns", int) for entry in entries]
    covered = sorted(k for each in columns for k in each)
    require(all(columns) and covered == list(range(size)), "a coefficient has no prior, or two")
    blocks = tuple(
        Block(
            take(entry, "name", str),
            np.array(at),
            as_coefficient_prior(priors.decode(entry, "prior", unpack), "a block's prior"),
        )
        for entry, at in zip(entries, columns, strict=True)
    )
    for block in blocks:
        check_size(block)
    if design.intercept:
        require(columns[0] == [0] and not blocks[0].learnt, "the intercept has no prior of its own")
    shared = {
        (block.name, tuple(block.columns - design.intercept))
        for block in blocks
        if block.learnt and isinstance(block.prior, Normal)
    }
    for term in design.terms:
        has_sd = term.kind == "fixed" or (term.name, term.columns) in shared
        require(has_sd, f"`{term.name}` has no learnt sd")
    sigma = priors.on_sigma(priors.decode(saved, "sigma", unpack))
    require(sigma is not None, "sigma has no prior")
    likelihood = priors.on_noise(priors.decode(saved, "likelihood", unpack))
    shares = take(saved, "overall", dict) if "overall" in saved else {}
    overall = {int(k): unpack(shares, k, (len(design.names),)) for k in shares}
    require(all(design.intercept <= k < size for k in overall), "a share is of no coefficient")
    return Priors(blocks, take(saved, "at_means", bool), sigma, likelihood, overall)
