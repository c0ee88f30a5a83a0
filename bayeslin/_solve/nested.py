"""The solver for mixed models whose groupings are nested, or crossed with only a few levels."""

from collections.abc import Sequence

import numpy as np

from bayeslin._model import Problem
from bayeslin._solve.conditional_gaussian import ConditionalGaussian, Step
from bayeslin._solve.dense_block import DenseBlock, Factored
from bayeslin._solve.nested_levels import (
    Effects,
    Grams,
    NestedLevel,
    products,
    summing,
    times_root,
    whitened,
)
from bayeslin._sufficient.cells import gram_schmidt

_BATCH_CELLS = 1 << 17


class Nested:
    """Methods take (K, H) hyperparameters.

    The innermost grouping is eliminated from its rows, not their squares: each level's few rows
    are divided by a root of their covariance. So nothing cancels, however much its effects explain.
    """

    def __init__(
        self, problem: Problem, nested_levels: Sequence[NestedLevel], crossed: Sequence[Effects]
    ) -> None:
        self.nested_levels, self.dense, self.count = (
            nested_levels,
            DenseBlock(problem, crossed),
            problem.count,
        )
        self.hypers, self.width = problem.hypers, len(self.dense.places) + 1
        self._constant = (
            self.dense.constant + (problem.log_weight - problem.n * np.log(2 * np.pi)) / 2
        )
        self._read(problem, crossed)

    def _read(self, problem: Problem, crossed: Sequence[Effects]) -> None:
        self._base = self._empty(1)
        rows = self.dense.in_basis(problem.ungrouped_rows)
        self._base.dense[0, self.dense.crossed :, self.dense.crossed :] = rows.T @ rows
        if self.nested_levels:
            later = [nested_level.effects for nested_level in self.nested_levels[1:]]
            rest = self._rotate_rows(self._columns(problem, crossed))
            self._base.add(rest[None, :, None], [summing(e.codes, e.levels) for e in later])

    def _columns(self, problem: Problem, crossed: Sequence[Effects]) -> np.ndarray:
        """Return the equivalent rows in every grouping's columns, and the dense block's."""
        parts = [nested_level.effects.values for nested_level in self.nested_levels]
        parts += [each.columns().T.toarray() for each in crossed]
        return np.ascontiguousarray(np.vstack([*parts, self.dense.in_basis(problem.cells.T).T]))

    def _rotate_rows(self, columns: np.ndarray) -> np.ndarray:
        lead = self.nested_levels[0].effects
        heads, self._units, rest = gram_schmidt(columns, lead.codes, lead.levels, lead.q)
        self._own, self._heads = heads[None, : lead.q], heads[None, lead.q :]
        return rest

    def _empty(self, count: int, first: int = 1) -> Grams:
        widths = (
            self.width
            + np.cumsum([nested_level.effects.q for nested_level in self.nested_levels[::-1]])[::-1]
        )
        nested_levels = [
            np.zeros((count, width, *nested_level.effects.places.shape))
            for width, nested_level in zip(widths, self.nested_levels, strict=True)
        ]
        return Grams(nested_levels[first:], np.zeros((count, self.width, self.width)))

    @property
    def cells(self) -> int:
        """How many numbers a node takes."""
        heads = self._heads.size + 2 * self._own.size if self.nested_levels else 0
        return heads + self.width**2 + sum(gram.size for gram in self._base.nested_levels)

    @property
    def cost(self) -> float:
        """Roughly the seconds that a node takes: estimated, not timed, so that fits repeat."""
        rows = sum(nested_level.effects.places.size for nested_level in self.nested_levels)
        return 1e-6 + 6e-9 * self.cells + (1.2e-11 * self.width + 1e-10 * rows) * self.width**2

    def batches(self, hyper: np.ndarray) -> list[np.ndarray]:
        count = 1 + len(hyper) * self.cells // _BATCH_CELLS
        return np.array_split(hyper, max(min(len(hyper), count), 1))

    def log_likelihood(self, hyper: np.ndarray) -> np.ndarray:
        """Return log p(y | hyper), the coefficients integrated out."""
        return np.concatenate([self._log_likelihood(batch) for batch in self.batches(hyper)])

    def _log_likelihood(self, hyper: np.ndarray) -> np.ndarray:
        found, sigma = self._eliminate(hyper, *self._grams(hyper))[1], self.hypers.sigma(hyper)
        # Its rounding must not pass for a perfect fit.
        squares = np.abs(found.total - found.explained) + 1e-15 * np.abs(found.total)
        log_volume = self.dense.count * np.log(sigma) + found.log_volume
        return self._constant - log_volume - squares / sigma**2 / 2

    def conditional(self, hyper: np.ndarray) -> ConditionalGaussian:
        """Return the coefficients' Normal posterior at each node."""
        steps, found = self._eliminate(hyper, *self._grams(hyper))
        return self._conditional(hyper, [*self._first_step(hyper), *steps], found)

    def _conditional(
        self, hyper: np.ndarray, steps: list[Step], found: Factored
    ) -> ConditionalGaussian:
        solved = self.dense.solved(found.lower, hyper)
        return ConditionalGaussian(self.dense, self.count, self.hypers.sigma(hyper), steps, *solved)

    def _first_step(self, hyper: np.ndarray) -> list[Step]:
        if not self.nested_levels:
            return []
        nested_level = self.nested_levels[0]
        factor = nested_level.factor(
            products(self._own, self._own), nested_level.effects.root(hyper)
        )[0]
        return [Step(nested_level, factor, np.ascontiguousarray(products(self._own, self._heads)))]

    def _grams(self, hyper: np.ndarray) -> tuple[Grams, np.ndarray]:
        """Return the cross products without the innermost grouping, and its log determinant."""
        grams = self._base.repeated(len(hyper))
        if not self.nested_levels:
            return grams, np.zeros(len(hyper))
        rows, log_determinant = whitened(self._spread(hyper), self._heads)
        grams.add(rows, self.nested_levels[0].sums)
        return grams, log_determinant

    def _spread(self, hyper: np.ndarray) -> np.ndarray:
        """Return the covariance that a level's effects give its rows, over sigma²."""
        loading = times_root(self.nested_levels[0].effects.root(hyper), self._own)
        return np.einsum("keaj,kebj->kabj", loading, loading)

    def _eliminate(
        self, hyper: np.ndarray, grams: Grams, log_determinant: np.ndarray
    ) -> tuple[list[Step], Factored]:
        steps = []
        for nested_level, gram in zip(
            self.nested_levels[len(self.nested_levels) - len(grams.nested_levels) :],
            grams.nested_levels,
            strict=True,
        ):
            q = nested_level.effects.q
            factor, more = nested_level.factor(gram[:, :q], nested_level.effects.root(hyper))
            grams.add(np.einsum("kcej,kwcj->kwej", factor, gram[:, q:]), nested_level.sums, -1)
            log_determinant += more
            steps.append(Step(nested_level, factor, gram[:, q:]))
        found = self.dense.factor(grams.dense, hyper)
        return steps, found._replace(log_volume=found.log_volume + log_determinant / 2)
