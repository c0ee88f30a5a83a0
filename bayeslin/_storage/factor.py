"""Encode and decode the sufficient statistics: the QR factor, and the groups' cells."""

from typing import Any

import numpy as np

from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_number
from bayeslin._sufficient import Factor
from bayeslin._sufficient.cells import MAX_NUMBERS, Cells, GroupedFactor
from bayeslin._terms import Design
from bayeslin._terms.limits import MAX_COLUMNS


def encode_triangle(factor: Factor, pack: Packer, name: str | None) -> dict[str, Any]:
    return {
        "r": pack(factor.r[_upper(len(factor.r))], name),
        "shift": pack(factor.shift),
        "n": int(factor.n),
        "log_weight": float(factor.log_weight),
    }


def decode_triangle(saved: Any, unpack: Unpacker, p: int) -> Factor:
    require(p <= MAX_COLUMNS, "there are too many coefficients")
    triangle, n = unpack(saved, "r", ((p + 2) * (p + 3) // 2,)), take(saved, "n", int)
    r = np.zeros((p + 2, p + 2), order="F")
    r[_upper(p + 2)] = triangle
    require(0 < n < 2**100 and r[0, 0] > 0, "the factor is of no rows")
    return Factor(r, unpack(saved, "shift", (p + 1,)), n, take_number(saved, "log_weight"))


def encode(factor: Factor, design: Design, pack: Packer) -> dict[str, Any]:
    name = "grouped_factor" if isinstance(factor, GroupedFactor) else "factor"
    saved = encode_triangle(factor, pack, name)
    if not isinstance(factor, GroupedFactor):
        return saved
    cells = {
        key: pack(getattr(factor.cells, key)) for key in ("codes", "columns", "within", "shift")
    }
    counts = {g.name: pack(factor.level_counts(design, k)) for k, g in enumerate(design.groupings)}
    return saved | {"cells": cells | {"size": factor.cells.codes.shape[1], "counts": counts}}


def decode(saved: Any, unpack: Unpacker, design: Design) -> Factor:
    factor = decode_triangle(saved, unpack, design.width if "cells" in saved else len(design.names))
    if "cells" not in saved:
        return factor
    return GroupedFactor.of(factor, _cells(take(saved, "cells", dict), unpack, design))


def _upper(size: int) -> np.ndarray:
    return ~np.tri(size, k=-1, dtype=bool)


def _cells(saved: Any, unpack: Unpacker, design: Design) -> Cells:
    sizes, m = tuple(len(g.effects) for g in design.groupings), take(saved, "size", int)
    width, levels = sum(sizes) + design.width + 2, [len(g.levels) for g in design.groupings]
    require(sizes and 0 < m * width <= 3 * MAX_NUMBERS, "the cells are too few or too many")
    codes, counts = unpack(saved, "codes", (len(sizes), m)), take(saved, "counts", dict)
    known = (codes % 1 == 0) & (codes >= 0) & (levels > codes.T).T
    require(known.all(), "a cell is of no level")
    return Cells(
        codes.astype(np.intp),
        unpack(saved, "columns", (width, m)),
        unpack(saved, "within", (design.width + 1,) * 2),
        unpack(saved, "shift", (width - 1,)),
        sizes,
        tuple(unpack(counts, g.name, (len(g.levels),)) for g in design.groupings),
        m,
    )
