"""Encode and decode the rows that `keep_rows=True` saves under a likelihood that needs them."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take
from bayeslin._storage.noise import codes_of
from bayeslin._terms import Design
from bayeslin._terms.groups import GroupRows
from bayeslin._terms.rows import Rows


def encode(rows: Rows, design: Design, pack: Packer) -> dict[str, Any]:
    groups = {
        grouping.name: {"codes": pack(members.codes), "values": pack(members.values)}
        for grouping, members in zip(design.groupings, rows.groups, strict=True)
    }
    arrays = {key: getattr(rows, key) for key in ("x", "y", "offset", "counts")}
    return {key: pack(values) for key, values in arrays.items()} | {
        "size": len(rows.y),
        "groups": groups,
        "auxiliary": {key: pack(values) for key, values in rows.auxiliary.items()},
    }


def decode(saved: Any, unpack: Unpacker, design: Design, total: int) -> Rows:
    """``total`` is what the counts must sum to."""
    require(design.outcome is not None, "there are rows, but the likelihood needs none")
    assert design.outcome is not None
    n = take(saved, "size", int)
    y, offset, counts = (unpack(saved, key, (n,)) for key in ("y", "offset", "counts"))
    require(counts.min() >= 0 and np.isclose(counts.sum(), total), "the rows are not the fit's")
    groups = []
    for grouping in design.groupings:
        own = take(take(saved, "groups", dict), grouping.name, dict)
        codes = codes_of(unpack(own, "codes", (n,))[None], [len(grouping.levels)])[0]
        groups.append(GroupRows(codes, unpack(own, "values", (n, len(grouping.effects)))))
    auxiliary = {
        key: unpack(take(saved, "auxiliary", dict), key, (n,), finite=key not in ("low", "high"))
        for key in design.outcome.auxiliary
    }
    x = unpack(saved, "x", (n, design.width))
    return Rows(x, y, offset, np.ones(n), counts, pd.RangeIndex(n), tuple(groups), None, auxiliary)
