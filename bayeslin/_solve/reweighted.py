"""The solver for models whose rows' weights and responses change from one solve to the next.

Each row adds ``shift * δ - weight * δ² / 2`` to the log density, where δ is its linear predictor
less `Reweighted.origin`. The pattern of the cross products is found once. The same sparse maps,
transposed, read the rows' variances off the selected inverse (Takahashi's recursion).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayeslin._model import Problem
from bayeslin._solve.conditional_gaussian import ConditionalGaussian
from bayeslin._solve.nested import Nested
from bayeslin._solve.nested_levels import Effects, Grams, nest, products, summed, summing
from bayeslin._terms.rows import Rows

_BLOCK_CELLS = 1 << 15  # of rows worked on at once, so that they stay in cache
_MAX_LINKS = 1e8  # nested effects times dense columns: 800 MB


class _LevelMap:
    """Takes rows to their sums by level of one grouping, in each of some columns, and back."""

    def __init__(
        self, effects: Effects, columns: np.ndarray, values: np.ndarray, width: int
    ) -> None:
        """``columns`` and ``values``, (entries, n), are the rows' among ``width`` columns."""
        self.effects, self.shape = effects, (width, effects.levels)
        entries, n = values.shape
        at = (columns * effects.levels + effects.codes).T.ravel()
        self.matrix = csr_array(
            (values.T.ravel(), at, entries * np.arange(n + 1)), (n, np.prod(self.shape))
        )
        self._transposed, self.by_level = self.matrix.T, summing(effects.codes, effects.levels)

    def cross_products(self, weights: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return (K, width + 1, q, levels); the last column is with the response."""
        found = np.empty((len(weights), self.shape[0] + 1, *self.effects.places.shape))
        for e, values in enumerate(self.effects.values):
            found[:, :-1, e] = (self._transposed @ (weights * values).T).T.reshape(-1, *self.shape)
            found[:, -1, e] = summed(self.by_level, shifts * values)
        return found

    def at_rows(self, table: np.ndarray) -> np.ndarray:
        """Take (K, width, levels) to each row's product with its level's column, (K, n)."""
        return (self.matrix @ table.reshape(len(table), -1).T).T


class Reweighted(Nested):
    """Methods take (K, H) hyperparameters, and (K, n) weights and shifts."""

    def __init__(self, problem: Problem, groups: Sequence[Effects], rows: Rows) -> None:
        self._rows, self.groups = rows, groups
        nested, crossed = nest(groups)
        links = sum(each.effects.places.size for each in nested)
        if links * (width := problem.count - links) > _MAX_LINKS:
            raise ValueError(
                f"`{nested[0].effects.name}` has {links:,} effects, and each meets {width:,} other "
                "coefficients. With this likelihood, the limit on their product is "
                f"{_MAX_LINKS:,.0f}. Merge or sample the levels, or remove a term."
            )
        super().__init__(problem, nested, crossed)

    def _read(self, problem: Problem, crossed: Sequence[Effects]) -> None:
        dense, where, rows = self.dense, problem.coordinates, self._rows
        self._base = self._empty(1, first=0)
        ridge = dense.in_basis(problem.scaled_rows[len(problem.data) :])
        self._base.dense[0, dense.crossed :, dense.crossed :] = ridge.T @ ridge
        self.n = n = len(rows.y)
        self.fixed, self.origin = np.empty((problem.size, n)), rows.offset + where.level
        for at in self._blocks(1):
            columns = where.block_rows(rows.x[at]).own
            self.fixed[:, at] = dense.basis.T @ columns.T
            self.origin[at] += columns @ dense.centre
        self._nested, self._crossed = [], []
        for k, each in enumerate(self.nested_levels):
            self._nested.append(
                self._map(each.effects, [e.effects for e in self.nested_levels[k:]], crossed)
            )
        self._crossed = [self._map(each, [], crossed) for each in crossed]

    def _map(
        self, effects: Effects, nested: list[Effects], crossed: Sequence[Effects]
    ) -> _LevelMap:
        columns, start = [], 0
        for each in nested:
            columns.append(np.broadcast_to(start + np.arange(each.q)[:, None], each.values.shape))
            start += each.q
        for each in crossed:
            columns.append(start + each.levels * np.arange(each.q)[:, None] + each.codes)
            start += each.places.size
        columns.append(
            np.broadcast_to(start + np.arange(len(self.fixed))[:, None], self.fixed.shape)
        )
        values = np.vstack([*(each.values for each in (*nested, *crossed)), self.fixed])
        return _LevelMap(effects, np.vstack(columns), values, start + len(self.fixed))

    def _blocks(self, nodes: int) -> Iterator[slice]:
        step = max(_BLOCK_CELLS // (nodes * max(len(self.fixed), 1)), 512)
        return (slice(start, start + step) for start in range(0, self.n, step))

    def _crossed_spans(self) -> Iterator[tuple[_LevelMap, slice]]:
        start = 0
        for each in self._crossed:
            yield each, slice(start, start := start + each.effects.places.size)

    @property
    def cells(self) -> int:
        return (
            self.n * (4 + len(self.fixed))
            + self.width**2
            + sum(g.size for g in self._base.nested_levels)
        )

    @property
    def cost(self) -> float:
        entries = sum(each.matrix.nnz * each.effects.q for each in self._nested + self._crossed)
        links = sum(gram.size for gram in self._base.nested_levels)
        flops = 4 * self.n * len(self.fixed) ** 2 + 4 * links * self.width + 2 * self.width**3
        return 1e-5 + 4e-9 * (entries + self.cells + 2 * links) + 3e-11 * flops

    def solve(self, hyper: np.ndarray, weights: np.ndarray, shifts: np.ndarray) -> "Solved":
        grams, c = self._base.repeated(len(hyper)), self.dense.crossed
        for gram, each in zip(grams.nested_levels, self._nested, strict=True):
            gram += each.cross_products(weights, shifts)
        for each, span in self._crossed_spans():
            block = each.cross_products(weights, shifts).reshape(len(hyper), self.width, -1)
            grams.dense[:, :, span], grams.dense[:, span, c:] = block, block[:, c:].mT
        for at in self._blocks(len(hyper)):
            grams.dense[:, c:-1, c:-1] += (weights[:, None, at] * self.fixed[:, at]) @ self.fixed[
                :, at
            ].T
        pull = shifts @ self.fixed.T
        grams.dense[:, c:-1, -1] += pull
        grams.dense[:, -1, c:-1] += pull
        steps, found = self._eliminate(hyper, grams, np.zeros(len(hyper)))
        log_peak = (found.explained - found.total) / 2
        log_total = self.dense.constant - found.log_volume + log_peak
        return Solved(self, grams, self._conditional(hyper, steps, found), log_total, log_peak)

    def information(self, weights: np.ndarray) -> np.ndarray:
        """Take (n,) weights to the diagonal of the rows' precision for phi."""
        found, rotation = np.zeros(self.count), self._to_basis
        found[: len(rotation)] = np.einsum(
            "ij,ik,kj->j", rotation, self.fixed * weights @ self.fixed.T, rotation
        )
        for each in self.groups:
            found[each.places] = summed(summing(each.codes, each.levels), weights * each.values**2)
        return found

    def predictors(self, phi: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Take (..., count) changes in phi to those in these rows' linear predictors."""
        found = phi[..., : len(self.fixed)] @ self._to_basis.T @ self.fixed[:, at]
        return found + self.random_part(phi, at) if self.groups else found

    def random_part(self, phi: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        return sum(  # type: ignore[return-value]
            phi.take(places[each.codes[at]], axis=-1) * values[at]
            for each in self.groups
            for places, values in zip(each.places, each.values, strict=True)
        )

    @cached_property
    def _to_basis(self) -> np.ndarray:
        return np.linalg.inv(self.dense.basis)


@dataclass(frozen=True, eq=False)
class Solved:
    """The Normal posterior at K nodes, and what it says of each row's δ, (K, n)."""

    solver: Reweighted
    grams: Grams  # those of a nested grouping are as they were when it was eliminated
    conditional: ConditionalGaussian
    log_total: np.ndarray  # of the prior times the rows' factors
    log_peak: np.ndarray  # of the same at its mode, without the prior's normalising constant

    @cached_property
    def means(self) -> np.ndarray:
        solver = self.solver
        found = self.conditional.mean[:, solver.dense.crossed :] @ solver.fixed
        return found + solver.random_part(self.conditional.means) if solver.groups else found

    @cached_property
    def variances(self) -> np.ndarray:
        solver, dense, c = self.solver, self._dense, self.solver.dense.crossed
        found = np.empty((len(dense), solver.n))
        for at in solver._blocks(len(dense)):
            fixed = solver.fixed[:, at]
            found[:, at] = np.einsum("kpn,pn->kn", dense[:, c:, c:] @ fixed, fixed)
        tables = [
            (each, own, each.effects.q)
            for each, (own, _) in zip(solver._nested, self._selected, strict=True)
        ]
        for each, span in solver._crossed_spans():
            tables.append(
                (each, dense[:, :, span].reshape(len(dense), -1, *each.effects.places.shape), c)
            )
        for each, table, mirrored in tables:
            # Beyond the columns whose pairs are met in both orders, each covariance counts twice.
            twice = 1.0 + (np.arange(table.shape[1]) >= mirrored)[:, None]
            for e, values in enumerate(each.effects.values):
                found += values * each.at_rows(table[:, :, e] * twice)
        return found

    @cached_property
    def with_level_sums(self) -> np.ndarray:
        """(K, q, n): each row's covariance with sums over its level of the finest grouping, of δ
        times the weights and each effect's values.
        """
        lead, table = self.solver._nested[0], self._selected[0][1]
        return np.stack([lead.at_rows(table[:, :, e]) for e in range(table.shape[2])], axis=1)

    def with_effects(self, effects: Effects) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' covariances with their level's effects in a grouping, (K, q, n), and
        those among the effects, (K, q, q, levels).
        """
        solver, q, own = self.solver, effects.q, np.arange(effects.q)[:, None]
        maps, tables = solver._nested, [table for table, _ in self._selected]
        finer = next((k for k, each in enumerate(maps) if each.effects is effects), len(maps))
        if finer < len(maps):
            level_map, table, among = maps[finer], tables[finer], tables[finer][:, :q]
        else:
            level_map, span = next(
                pair for pair in solver._crossed_spans() if pair[0].effects is effects
            )
            table = self._dense[:, :, span].reshape(len(self._dense), -1, q, effects.levels)
            among = np.einsum(
                "kajbj->kabj", table[:, span].reshape(len(table), *table.shape[2:] * 2)
            )
            own = span.start + own * effects.levels + effects.codes
        found = np.stack([level_map.at_rows(table[:, :, e]) for e in range(q)], axis=1)
        for k in reversed(range(finer)):
            other = maps[k].effects
            own = own + other.q
            for e, values in enumerate(other.values):
                found += values * tables[k][:, own, e, other.codes]
        return found, among

    @cached_property
    def _dense(self) -> np.ndarray:
        return self.conditional.root @ self.conditional.root.mT

    @cached_property
    def _selected(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each nested grouping: its effects' covariances with their own and later columns, in
        the layout of `Grams`, and those of its rows of cross products times the coefficients.
        """
        found: list[tuple[np.ndarray, np.ndarray]] = []
        pairs = zip(self.conditional.steps, self.grams.nested_levels, strict=True)
        for step, gram in reversed(list(pairs)):
            links, q = step.links[:, :-1], gram.shape[2]
            start = links.shape[1] - self._dense.shape[1]
            spread = np.zeros(links.shape)  # the later columns' covariance times the links
            flat = links[:, start:].reshape(len(links), -1, q * links.shape[3])
            spread[:, start:] = (self._dense @ flat).reshape(links[:, start:].shape)
            start = 0
            for (other, parents), (table, _) in zip(step.nested_level.above, found, strict=True):
                own, table = slice(start, start + other.q), table.take(parents, -1)
                spread[:, start:] += np.einsum("kwaj,kaej->kwej", table, links[:, own])
                spread[:, own] += np.einsum(
                    "kwaj,kwej->kaej", table[:, other.q :], links[:, own.stop :]
                )
                start = own.stop
            inverse = np.einsum("kaej,kbej->kabj", step.factor, step.factor)
            later = -np.einsum("kwaj,kabj->kwbj", spread, inverse)
            through = np.einsum("kwaj,kwbj->kabj", later, links)
            within = inverse - products(inverse, through)
            table = np.concatenate([within, later], axis=1)
            sums = np.einsum("kwaj,kaej->kwej", table, gram[:, :q])
            found.insert(0, (table, sums + np.concatenate([through, spread], axis=1)))
        return found
