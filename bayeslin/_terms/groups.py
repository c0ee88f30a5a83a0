"""The random-effects design matrix Z, kept as each row's level and its covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from bayeslin._terms.marginality import Order


@dataclass(frozen=True, eq=False)
class Grouping:
    """A grouping factor, with all its random effects from whichever terms."""

    name: str
    levels: Sequence[str]
    effects: tuple[str, ...]  # "1" for the intercept
    starts: tuple[int, ...]  # each effect's first column; its levels follow in order
    orders: tuple[Order, ...]
    sets: tuple[tuple[int, ...], ...]  # the effects that are correlated, or one alone

    def term(self, effects: Sequence[int]) -> str:
        return f"{' + '.join(self.effects[k] for k in effects)}|{self.name}"

    @property
    def columns(self) -> np.ndarray:
        """(effects, levels), the intercept not counted."""
        return np.add.outer(self.starts, np.arange(len(self.levels)))


@dataclass(frozen=True, eq=False)
class GroupRows:
    """Some rows of Z, for one grouping factor."""

    codes: np.ndarray  # (n,): -1 for a new label, a missing value, or the population
    values: np.ndarray  # (n, effects)
    new: np.ndarray | None = None  # (n,): each new label, and None in the other rows
    population: bool = False  # whether the rows ask for population-level predictions

    def __getitem__(self, at: Any) -> "GroupRows":
        new = None if self.new is None else self.new[at]
        return GroupRows(self.codes[at], self.values[at], new, self.population)

    def spread(self, missing: np.ndarray) -> "GroupRows":
        """Return them with a row of zeros at each ``missing`` position."""
        at = np.maximum(np.cumsum(~missing) - 1, 0)
        if not len(self.codes):
            return GroupRows(
                at - 1, np.zeros((len(at), self.values.shape[1])), None, self.population
            )
        whole = self[at]
        whole.codes[missing], whole.values[missing] = -1, 0
        if whole.new is not None:
            whole.new[missing] = None
        return whole

    @staticmethod
    def joined(parts: Sequence["GroupRows"]) -> "GroupRows":
        new = None
        if any(part.new is not None for part in parts):
            new = np.concatenate(
                [np.full(len(p.codes), None) if p.new is None else p.new for p in parts]
            )
        codes, values = (
            np.concatenate([getattr(p, k) for p in parts]) for k in ("codes", "values")
        )
        return GroupRows(codes, values, new, parts[0].population)


@dataclass(frozen=True, eq=False)
class BlockRows:
    """Rows of [X | Z]: X is dense, and Z is kept as each row's few nonzero entries."""

    own: np.ndarray  # (N, p)
    values: np.ndarray  # (N, m)
    columns: np.ndarray  # (N, m)
    width: int

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        groups: Sequence[GroupRows],
        groupings: Sequence[Grouping],
        shift: int = 0,
    ) -> Self:
        """``shift`` counts an intercept."""
        width = x.shape[1] + sum(len(each.starts) * len(each.levels) for each in groupings)
        values, columns = [np.empty((len(x), 0))], [np.empty((len(x), 0), int)]
        for members, grouping in zip(groups, groupings, strict=True):
            values.append(members.values * (members.codes >= 0)[:, None])
            columns.append(np.add.outer(np.maximum(members.codes, 0) + shift, grouping.starts))
        return cls(x, np.hstack(values), np.hstack(columns), width)

    def __len__(self) -> int:
        return len(self.own)

    def __getitem__(self, at: slice | np.ndarray) -> "BlockRows":
        return BlockRows(self.own[at], self.values[at], self.columns[at], self.width)

    def levels(self) -> csr_array:
        """Return the rows with zeros in place of X."""
        starts = np.arange(len(self) + 1) * self.values.shape[1]
        entries = self.values.ravel(), self.columns.ravel(), starts
        return csr_array(entries, (len(self), self.width))

    def sparse(self) -> csr_array:
        dense = np.broadcast_to(np.arange(self.own.shape[1]), self.own.shape)
        entries = np.hstack([self.own, self.values]), np.hstack([dense, self.columns])
        rows = BlockRows(self.own[:, :0], *entries, self.width).levels()
        rows.eliminate_zeros()
        return rows

    def whole(self) -> np.ndarray | csr_array:
        return self.sparse() if self.values.shape[1] else self.own

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """Return the transpose of ``rows @ matrix``."""
        found = matrix[: self.own.shape[1]].T @ self.own.T
        if self.values.size:
            found += (self.levels() @ matrix).T
        return found

    def pairs(self) -> "BlockRows":
        """Return the products of two levels' entries, in the columns of a flattened square."""
        a, b = np.triu_indices(self.values.shape[1])
        products = self.values[:, a] * self.values[:, b] * np.where(a == b, 1, 2)
        places = self.columns[:, a] * self.width + self.columns[:, b]
        return BlockRows(self.own[:, :0], products, places, self.width**2)


def level_columns(
    x: np.ndarray, groups: Sequence[GroupRows], groupings: Sequence[Grouping], shift: int = 0
) -> csr_array:
    """Return ``x``, then a column for each effect of each level."""
    return BlockRows.of(x, groups, groupings, shift).sparse()
