"""The solver for models with a noise formula, whose whitened rows change from node to node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslin._model import Problem
from bayeslin._model.noise import Structured
from bayeslin._numerics.triangular import r_factor
from bayeslin._solve.conditional_gaussian import Step
from bayeslin._solve.nested import Nested
from bayeslin._solve.nested_levels import Effects, Grams, nest, summing
from bayeslin._sufficient.cells import Cells, gram_schmidt
from bayeslin._sufficient.lagged import RowBlock
from bayeslin._terms.groups import level_columns

MAX_CROSSED = 1000  # effects that are not nested: under a noise formula, each is a dense column
_MOST_CELLS = 2e8


@dataclass(frozen=True, eq=False)
class WhitenedRows:
    """Rows equivalent to the whitened ones at each of a posterior's nodes, kept in their place."""

    columns: np.ndarray  # (K, w, m), as a row block's
    codes: np.ndarray  # (groupings, m)


class NoiseFormulaSolver(Nested):
    """Every grouping is eliminated from its cross products, which are formed anew at each node."""

    def __init__(
        self, problem: Problem, groups: Sequence[Effects], kept: WhitenedRows | None = None
    ) -> None:
        assert isinstance(problem.noise, Structured)
        self._noise, self._own = problem.noise, problem.hypers.places[problem.noise]  # type: ignore[assignment]
        self._where, self.snapshots = problem.coordinates, kept
        codes = self._noise.codes if kept is None else kept.codes
        # In a one-hot problem, such as NUTS solves, the random effects are in the dense block.
        codes = codes[: len(groups)]
        self._groups = [replace(each, codes=own) for each, own in zip(groups, codes, strict=True)]
        summary = self._noise.summary
        within = np.isfinite(summary.gaps)[1:]
        # An autoregression mixes a series' rows, so a nested level must hold the whole series.
        self._steady = (summary.packed.codes == summary.packed.codes[:1]).all(axis=(0, 2))
        self._steady &= ~np.diff(summary.held.codes)[:, within].any(axis=1)
        steady = zip(self._groups, self._steady[: len(groups)], strict=True)
        nested_levels = nest([each for each, own in steady if own])[0]
        self._crossed = [
            each for each in self._groups if all(each is not t.effects for t in nested_levels)
        ]
        self._check_size(codes.shape[1] * (summary.p + 1))
        super().__init__(problem, nested_levels, self._crossed)

    def _check_size(self, rows: int) -> None:
        width = sum(each.places.size for each in self._crossed)
        if width > MAX_CROSSED or width * rows > _MOST_CELLS:
            names = " and ".join(f"`{each.name}`" for each in self._crossed)
            raise ValueError(
                f"With `noise`, the effects of {names} each need a column, as they cross another "
                f"grouping or a series. They are {width:,}, and the limit on these rows is "
                f"{min(MAX_CROSSED, int(_MOST_CELLS / rows)):,}. Merge levels, or remove a term."
            )

    def _read(self, problem: Problem, crossed: Sequence[Effects]) -> None:
        summary, self._base = self._noise.summary, self._empty(1, first=0)
        ridge = self.dense.in_basis(problem.scaled_rows[len(problem.data) :])
        self._base.dense[0, self.dense.crossed :, self.dense.crossed :] = ridge.T @ ridge
        self._sums = [
            summing(nested_level.effects.codes, nested_level.effects.levels)
            for nested_level in self.nested_levels
        ]
        if (kept := self.snapshots) is not None:
            self._rows = np.array([self._spelled(each, kept.codes) for each in kept.columns])
            return
        lags = zip(summary.packed.columns, summary.packed.codes, strict=True)
        self._packed = summary.packed._replace(
            columns=np.array([self._spelled(*lag) for lag in lags])
        )
        self._held = summary.held._replace(
            columns=self._spelled(summary.held.columns, summary.held.codes)
        )

    def _spelled(self, columns: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Take a row block's columns to the nested groupings' and the dense block's."""
        where, cells = self._where, self._noise.summary.cells(RowBlock(columns, codes, codes))
        groups, width = cells.members(where.frames), len(columns) - sum(cells.sizes) - 2
        own = {
            each: replace(each, codes=members.codes, values=members.values.T)
            for each, members in zip(self._groups, groups, strict=False)
        }
        plain = cells.fixed_columns(np.append(where.centre[:width], where.level))
        plain = plain[int(not where.intercept) :]
        if groups and not self._groups:
            one_hot = level_columns(plain[:-1].T, groups, where.groupings, where.intercept)
            plain = np.vstack([one_hot.toarray().T, plain[-1]])
        parts = [own[nested_level.effects].values for nested_level in self.nested_levels]
        parts += [own[each].columns().T.toarray() for each in self._crossed]
        return np.ascontiguousarray(np.vstack([*parts, self.dense.in_basis(plain.T).T]))

    @property
    def cells(self) -> int:
        rows = (
            self._rows[0].size
            if self.snapshots
            else self._packed.columns.size + self._held.columns.size
        )
        # The filter's steps cost the same for any number of nodes, so long episodes want many.
        rows //= 1 + self._noise.episodes.longest // 20
        return rows + self.width**2 + sum(gram.size for gram in self._base.nested_levels)

    @property
    def cost(self) -> float:
        if self.snapshots:
            return np.inf  # no other node can be solved
        rows, p = (
            self._packed.columns.size + self._held.columns.size * self._noise.summary.p,
            self._noise.summary.p,
        )
        each = (
            3e-9
            + 1e-10 * self.width
            + 5e-9 * sum(nested_level.effects.q for nested_level in self.nested_levels)
        )
        return 1e-6 * (1 + p) + rows * each + 6e-9 * self.width**2 + 1.2e-11 * self.width**3

    def _first_step(self, hyper: np.ndarray) -> list[Step]:
        return []

    def _grams(self, hyper: np.ndarray) -> tuple[Grams, np.ndarray]:
        grams = self._base.repeated(len(hyper))
        if self.snapshots:
            grams.add(self._rows[:, :, None], self._sums)
            return grams, np.zeros(len(hyper))
        volumes = []
        for at in self.batches(np.arange(len(hyper))):
            rows, volume = self._noise.whitened(hyper[at][:, self._own], self._packed, self._held)
            own = slice(at[0], at[-1] + 1)
            Grams([gram[own] for gram in grams.nested_levels], grams.dense[own]).add(
                rows[:, :, None], self._sums
            )
            volumes.append(volume)
        return grams, np.concatenate(volumes)

    def snapshots_at(self, hyper: np.ndarray) -> WhitenedRows | None:
        """Return what lets these nodes be solved without the rows; None if only the rows can."""
        if not self._steady.all():
            return None
        summary, codes, found = self._noise.summary, self._noise.codes, []
        for values in hyper[:, None, self._own]:
            rows = self._noise.whitened(values, summary.packed, summary.held)[0][0]
            found.append(_by_cell(summary.cells(RowBlock(rows, codes, codes))))
        return WhitenedRows(np.array([each[0] for each in found]), found[0][1])


def _by_cell(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Return as many equivalent rows as the rows' cells could need, and their codes."""
    if not cells.sizes:
        rows = r_factor(cells.columns.T).T
        return rows, cells.codes[:, : rows.shape[1]]
    q = 1 + sum(cells.sizes)
    codes, cell = np.unique(cells.codes, axis=1, return_inverse=True)
    heads, _, rest = gram_schmidt(cells.columns, cell.ravel(), codes.shape[1], q)
    within = np.pad(r_factor(rest.T).T, ((q, 0), (0, 0)))
    codes = np.hstack([np.tile(codes, q), np.repeat(codes[:, :1], within.shape[1], axis=1)])
    return np.hstack([heads.reshape(len(heads), -1), within]), codes
