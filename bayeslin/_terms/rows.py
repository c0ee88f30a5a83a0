"""Rows held in memory, for what the sufficient statistics cannot answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayeslin._terms.groups import GroupRows
from bayeslin._terms.noise import NoiseRows
from bayeslin._terms.response import Auxiliary


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows of a source. All but x are (n,)."""

    x: np.ndarray  # (n, width)
    y: np.ndarray  # with the offset still in it
    offset: np.ndarray
    precision: np.ndarray
    counts: np.ndarray
    index: pd.Index
    groups: tuple[GroupRows, ...]
    noise: NoiseRows | None = None
    auxiliary: Auxiliary = field(default_factory=dict)

    def take(self, at: np.ndarray | slice) -> "Rows":
        arrays = (self.x, self.y, self.offset, self.precision, self.counts, self.index)
        x, y, offset, precision, counts, index = (part[at] for part in arrays)
        groups = tuple(members[at] for members in self.groups)
        noise, auxiliary = (
            self.noise and self.noise[at],
            {k: v[at] for k, v in self.auxiliary.items()},
        )
        return Rows(x, y, offset, precision, counts, index, groups, noise, auxiliary)


@dataclass(frozen=True, eq=False)
class NewRows:
    """A block of rows to predict, none dropped."""

    x: np.ndarray  # (n, width), NaN where missing
    offset: np.ndarray | None
    missing: np.ndarray
    groups: tuple[GroupRows, ...]
    index: pd.Index
    precision: np.ndarray | None  # None: the fit has no weights; NaN: needed but absent
    noise: NoiseRows | None = None
    auxiliary: Auxiliary = field(default_factory=dict)  # `trials`, if the rows have them


def filled(values: np.ndarray | None, n: int, default: float) -> np.ndarray:
    return np.full(n, default) if values is None else values


def quantiles(values: np.ndarray, counts: np.ndarray, probs: ArrayLike) -> np.ndarray:
    """Return the lower quantiles of the values, each repeated as often as its count."""
    order = values.argsort()
    ends = counts[order].cumsum()
    return values[order[ends.searchsorted(np.multiply(probs, ends[-1] - 1), side="right")]]


def joined(parts: Sequence[Rows]) -> Rows:
    """Return the parts end to end."""
    if len(parts) == 1:
        return parts[0]
    x, y, offset, precision, counts = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("x", "y", "offset", "precision", "counts")
    )
    groups = tuple(map(GroupRows.joined, zip(*(part.groups for part in parts), strict=True)))
    index = parts[0].index.append([part.index for part in parts[1:]])
    noises = [part.noise for part in parts if part.noise]
    noise = NoiseRows.joined(noises) if noises else None
    auxiliary = {
        k: np.concatenate([part.auxiliary[k] for part in parts]) for k in parts[0].auxiliary
    }
    return Rows(x, y, offset, precision, counts, index, groups, noise, auxiliary)
