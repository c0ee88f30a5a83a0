"""The Gaussian part of any model whose groupings are nested, or crossed with only a few levels."""

from collections.abc import Sequence

import numpy as np

from bayeslin._model import Problem
from bayeslin._solve.given import Given, Step
from bayeslin._solve.tail import Tail
from bayeslin._solve.tiers import Effects, Grams, Tier, products, summing, turned, whitened
from bayeslin._summary.cells import sweep

_BATCH_CELLS = 1 << 17


class Nested:
    """Methods take (K, H) hyperparameters.

    The first tier is eliminated from its rows, not their squares: each level's few rows are divided
    by a root of their covariance. So nothing cancels, however much its effects explain.
    """

    def __init__(self, problem: Problem, tiers: Sequence[Tier], crossed: Sequence[Effects]) -> None:
        self.tiers, self.tail, self.count = tiers, Tail(problem, crossed), problem.count
        self.width = len(self.tail.places) + 1
        self._read(problem, crossed)

    def _read(self, problem: Problem, crossed: Sequence[Effects]) -> None:
        self._base = self._empty(1)
        rows = self.tail.in_basis(problem.ungrouped_rows)
        self._base.tail[0, self.tail.crossed :, self.tail.crossed :] = rows.T @ rows
        if self.tiers:
            later = [tier.effects for tier in self.tiers[1:]]
            rest = self._sweep(self._columns(problem, crossed))
            self._base.add(rest[None, :, None], [summing(e.codes, e.levels) for e in later])

    def _columns(self, problem: Problem, crossed: Sequence[Effects]) -> np.ndarray:
        """Return the stand-ins' values in every tier's columns, and the tail's."""
        parts = [tier.effects.values for tier in self.tiers]
        parts += [each.columns().T.toarray() for each in crossed]
        return np.ascontiguousarray(np.vstack([*parts, self.tail.in_basis(problem.cells.T).T]))

    def _sweep(self, columns: np.ndarray) -> np.ndarray:
        lead = self.tiers[0].effects
        heads, self._units, rest = sweep(columns, lead.codes, lead.levels, lead.q)
        self._own, self._heads = heads[None, : lead.q], heads[None, lead.q :]
        return rest

    def _empty(self, count: int, first: int = 1) -> Grams:
        widths = self.width + np.cumsum([tier.effects.q for tier in self.tiers[::-1]])[::-1]
        tiers = [
            np.zeros((count, width, *tier.effects.places.shape))
            for width, tier in zip(widths, self.tiers, strict=True)
        ]
        return Grams(tiers[first:], np.zeros((count, self.width, self.width)))

    @property
    def cells(self) -> int:
        """How many numbers a node takes."""
        heads = self._heads.size + 2 * self._own.size if self.tiers else 0
        return heads + self.width**2 + sum(gram.size for gram in self._base.tiers)

    @property
    def cost(self) -> float:
        """Roughly the seconds that a node takes: reckoned, not timed, so that fits repeat."""
        rows = sum(tier.effects.places.size for tier in self.tiers)
        return 1e-6 + 6e-9 * self.cells + (1.2e-11 * self.width + 1e-10 * rows) * self.width**2

    def batches(self, hyper: np.ndarray) -> list[np.ndarray]:
        count = 1 + len(hyper) * self.cells // _BATCH_CELLS
        return np.array_split(hyper, max(min(len(hyper), count), 1))

    def log_likelihood(self, hyper: np.ndarray) -> np.ndarray:
        """Return log p(y | hyper), the coefficients integrated out."""
        return np.concatenate([self._eliminate(batch)[2] for batch in self.batches(hyper)])

    def given(self, hyper: np.ndarray) -> Given:
        """Return the coefficients' Normal posterior at each node."""
        steps, lower, _ = self._eliminate(hyper)
        steps = [*self._first_step(hyper), *steps]
        return Given(self.tail, self.count, hyper[:, 0], steps, *self.tail.solved(lower, hyper))

    def _first_step(self, hyper: np.ndarray) -> list[Step]:
        if not self.tiers:
            return []
        tier = self.tiers[0]
        factor = tier.factor(products(self._own, self._own), tier.effects.root(hyper))[0]
        return [Step(tier, factor, np.ascontiguousarray(products(self._own, self._heads)))]

    def _grams(self, hyper: np.ndarray) -> tuple[Grams, np.ndarray]:
        """Return the cross products without the first tier, and its log determinant."""
        grams = self._base.repeated(len(hyper))
        if not self.tiers:
            return grams, np.zeros(len(hyper))
        rows, log_determinant = whitened(self._spread(hyper), self._heads)
        grams.add(rows, self.tiers[0].sums)
        return grams, log_determinant

    def _spread(self, hyper: np.ndarray) -> np.ndarray:
        """Return the covariance that a level's effects give its rows, over sigma²."""
        loading = turned(self.tiers[0].effects.root(hyper), self._own)
        return np.einsum("keaj,kebj->kabj", loading, loading)

    def _eliminate(self, hyper: np.ndarray) -> tuple[list[Step], np.ndarray, np.ndarray]:
        grams, log_determinant = self._grams(hyper)
        steps = []
        for tier, gram in zip(
            self.tiers[len(self.tiers) - len(grams.tiers) :], grams.tiers, strict=True
        ):
            q = tier.effects.q
            factor, more = tier.factor(gram[:, :q], tier.effects.root(hyper))
            grams.add(np.einsum("kcej,kwcj->kwej", factor, gram[:, q:]), tier.sums, -1)
            log_determinant += more
            steps.append(Step(tier, factor, gram[:, q:]))
        lower, rest = self.tail.factor(grams.tail, hyper)
        return steps, lower, rest - log_determinant / 2
