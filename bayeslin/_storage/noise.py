"""Encode and decode a noise formula's sufficient statistics and priors."""

from typing import Any

import numpy as np

from bayeslin._model.noise import NoisePriors, NoiseSmooth
from bayeslin._model.noise_priors import as_noise_prior
from bayeslin._storage import factor, priors
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_list
from bayeslin._sufficient.lagged import Lagged, RowBlock
from bayeslin._terms import Design
from bayeslin._terms.series import in_order


def encode_lagged(summary: Lagged, pack: Packer) -> dict[str, Any]:
    def row_block(own: RowBlock) -> dict[str, Any]:
        return {key: pack(part) for key, part in own._asdict().items() if part.size} | {
            "size": own.z.shape[-1]
        }

    times = {
        key: pack(getattr(summary, key)) for key in ("series", "steps", "done") if summary.done.size
    }
    return {
        "shift": pack(summary.shift),
        "moments": factor.encode_triangle(summary.moments, pack, None),
        "packed": row_block(summary.packed),
        "held": row_block(summary.held) | times,
        "spent": summary.ends_only,
    }


def array(saved: Any, key: str, unpack: Unpacker, shape: tuple[int, ...]) -> np.ndarray:
    """An array with no entries is left out of a record."""
    return unpack(saved, key, shape) if all(shape) else np.zeros(shape)


def codes_of(values: np.ndarray, levels: list[int]) -> np.ndarray:
    known = (values % 1 == 0) & (values >= 0) & (values < np.reshape(levels, (-1, 1)))
    require(known.all(), "a row is of no level")
    return values.astype(np.intp)


def decode_lagged(saved: Any, unpack: Unpacker, design: Design) -> Lagged:
    assert design.noise is not None
    clock, k = design.noise.clock, len(design.noise.names)
    sizes, levels = (
        tuple(len(g.effects) for g in design.groupings),
        [len(g.levels) for g in design.groupings],
    )
    width = sum(sizes) + design.width + 2

    def row_block(own: Any, *lead: int) -> RowBlock:
        require((m := take(own, "size", int)) >= 0, "a number of rows is negative")
        columns, z, codes = (
            array(own, key, unpack, (*lead, size, m))
            for key, size in zip(RowBlock._fields, (width, k, len(sizes)), strict=True)
        )
        return RowBlock(columns, z, codes_of(codes, levels))

    packed, held = (
        row_block(take(saved, "packed", dict), 1 + (clock.p if clock else 0)),
        row_block(take(saved, "held", dict)),
    )
    series, steps, done = (
        array(saved["held"], key, unpack, held.z.shape[1:]) for key in ("series", "steps", "done")
    )
    pooled = int(max(series.min(initial=0), -len(series)))
    series = codes_of(series - pooled, [(len(clock.levels) if clock else 0) - pooled]) + pooled
    require((np.diff(in_order(series, steps)) > 0).all(), "the series are out of order")
    moments = factor.decode_triangle(take(saved, "moments", dict), unpack, k)
    shift, ends_only = unpack(saved, "shift", (width - 1,)), take(saved, "spent", bool)
    return Lagged(clock, shift, sizes, moments, packed, held, series, steps, done > 0, ends_only)


def encode_priors(used: NoisePriors, pack: Packer) -> dict[str, Any]:
    frame = {"centre": pack(used.centre), "turn": pack(used.rotation)} if used.names else {}
    lists = {
        "priors": used.priors,
        "wiggles": [w.prior for w in used.smooth_sds],
        "partial": used.partial,
    }
    own = {
        key: {str(k): priors.encode(p, pack) for k, p in enumerate(each)}
        for key, each in lists.items()
    }
    return frame | own | {"overall": list(used.overall), "stated_sigma": used.stated_sigma}


def decode_priors(saved: Any, unpack: Unpacker, design: Design) -> NoisePriors:
    assert design.noise is not None
    names, clock = design.noise.names, design.noise.clock
    smooths = [term for term in design.noise.terms if term.kind == "smooth"]

    def read(key: str, k: int) -> Any:
        return priors.decode(take(saved, key, dict), str(k), unpack)

    penalised, k = {j for term in smooths for j in term.columns}, len(names)
    overall = tuple(take_list(saved, "overall", bool))
    require(len(overall) == k, "a noise coefficient has no prior")
    return NoisePriors(
        names,
        array(saved, "centre", unpack, (k,)),
        array(saved, "turn", unpack, (k, k)),
        tuple(None if j in penalised else as_noise_prior(read("priors", j)) for j in range(k)),
        overall,
        tuple(
            NoiseSmooth(
                term.name, np.array(term.columns), priors.on_scale(read("wiggles", j) or 0.0)
            )
            for j, term in enumerate(smooths)
        ),
        tuple(as_noise_prior(read("partial", j)) for j in range(clock.p if clock else 0)),
        take(saved, "stated_sigma", bool),
    )
