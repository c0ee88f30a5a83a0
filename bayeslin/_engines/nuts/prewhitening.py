"""The marginal likelihood under a noise formula, which whitens the rows anew at each step."""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from bayeslin._engines.nuts.elimination import BlockDiagonal, inner
from bayeslin._engines.nuts.marginal import Marginal
from bayeslin._engines.nuts.ordering import arrange
from bayeslin._engines.nuts.scales import Scales
from bayeslin._model import Problem
from bayeslin._numpyro.autoregression import Segments
from bayeslin._numpyro.distributions import pytree
from bayeslin._sufficient.lagged import Lagged, RowBlock
from bayeslin._terms.groups import level_columns

_MOST_CELLS = 5e7  # rows times columns: past this a fit would take hours


@pytree
@dataclass(frozen=True)
class Prewhitened:
    """A row holds the values of each sparse block's effects, then the dense columns and y."""

    base: Marginal  # of which only the layout and the priors are kept
    packed: Any  # (p + 1, w, m): rows, and the p before each
    packed_z: Any  # (p + 1, k, m), less its centre
    held: Any  # (w, n): rows in order, for the filter
    held_z: Any
    segments: Segments | None
    codes: tuple[Any, ...]  # each sparse block's level in the packed rows, then in the filter's
    total_z: Any  # over all the rows
    consecutive: Any  # how many rows the packed ones stand for

    def _given(self, scales: Scales) -> tuple[Marginal, Any]:
        """Return the model of the whitened rows, and the log Jacobian of whitening them."""
        gamma, recursion = scales.noise

        def homoscedastic(rows: Any, z: Any) -> Any:
            return rows * jnp.exp(-(gamma[:, None] * z).sum(axis=-2, keepdims=True))

        weights = jnp.append(1.0, -recursion.weights) / jnp.sqrt(recursion.variance)
        rows = (weights[:, None, None] * homoscedastic(self.packed, self.packed_z)).sum(axis=0)
        volume = gamma @ self.total_z + self.consecutive * jnp.log(recursion.variance) / 2
        if self.segments is not None:
            more, variances = self.segments.innovations(
                recursion, homoscedastic(self.held, self.held_z)
            )
            rows, volume = jnp.hstack([rows, more]), volume + jnp.log(variances).sum() / 2
        spans = self.base.spans[: len(self.codes)]
        *values, dense = jnp.split(rows, np.cumsum([span.effects for span in spans], dtype=int))
        sparse_blocks = []
        for k, (span, diagonal) in enumerate(zip(spans, self.base.sparse_blocks, strict=True)):
            assert isinstance(diagonal, BlockDiagonal)
            products = inner(values[k][None], jnp.vstack([*values[k:], dense])[None])
            sums = (
                jnp.zeros((*products.shape[:2], span.levels)).at[..., self.codes[k]].add(products)
            )
            own, *links, rest = jnp.split(sums, np.cumsum([len(each) for each in values[k:]]), 1)
            sparse_blocks.append(BlockDiagonal(own, rest, diagonal.parents, tuple(links)))
        scaled = self.base.scaled + dense @ dense.T
        return replace(self.base, sparse_blocks=tuple(sparse_blocks), scaled=scaled), -volume

    def log_likelihood(self, scales: Scales) -> Any:
        marginal, jacobian = self._given(scales)
        return marginal.log_likelihood(scales) + jacobian

    def coefficients(self, scales: Scales, z: Any) -> tuple[Any, Any]:
        return self._given(scales)[0].coefficients(scales, z)


def prewhiten(problem: Problem, sigma: float) -> tuple[Prewhitened, np.ndarray, np.ndarray]:
    """Return what `arrange` does, for a problem with a noise formula."""
    summary, model = problem.lagged, problem.noise_priors
    assert summary is not None
    assert model is not None
    row_blocks = [*(RowBlock(*lag) for lag in zip(*summary.packed, strict=True)), summary.held]
    design_rows, touched = zip(
        *(_design_rows(problem, summary, row_block) for row_block in row_blocks), strict=True
    )
    # The filter may mix any of a series' rows, and the recursion mixes each with its lags.
    series = np.cumsum(np.isinf(summary.gaps)) - 1
    members = sparse.eye_array(series.max(initial=-1) + 1, format="csr")[series]
    mixed = sparse.vstack([sum(touched[:-1]), members.T @ touched[-1]], format="csr")
    base, centre, basis = arrange(problem, sigma, (mixed.T @ mixed).toarray())
    spans, count, first = (
        base.spans[: len(base.sparse_blocks)],
        summary.packed.z.shape[2],
        base.first_dense,
    )
    if sum(rows.shape[0] for rows in design_rows) * len(base.scaled) > _MOST_CELLS:
        raise ValueError(
            f"With `noise`, each step of NUTS would transform {len(base.scaled):,} columns in many "
            'rows. Use `method="collapsed"`, or fewer terms or levels.'
        )
    blocks = [problem.estimated[span.block].columns[: span.levels] for span in spans]
    codes = [mixed[:, own].argmax(axis=1) for own in blocks]
    to_u = sparse.csr_array(np.block([[basis, -centre[:, None]], [np.zeros(len(basis)), 1]]))

    def in_basis(rows: Any, at: np.ndarray) -> np.ndarray:
        rows, parts = rows @ to_u, []
        for span, own in zip(spans, codes, strict=True):
            starts = range(span.start, span.stop, span.levels)
            parts += [rows[np.arange(len(at)), k + own[at]] if len(at) else at for k in starts]
        return np.vstack([*parts, rows[:, first:].T.toarray()])

    ridge = problem.scaled_rows[len(problem.data) :] @ to_u[:, first:]
    wanted, centred = np.flatnonzero(~summary.done), model.centre[:, None]
    found = Prewhitened(
        base=replace(base, scaled=ridge.T @ ridge),
        packed=np.array([in_basis(rows, np.arange(count)) for rows in design_rows[:-1]]),
        packed_z=summary.packed.z - centred,
        held=in_basis(design_rows[-1], count + series),
        held_z=summary.held.z - centred,
        segments=Segments.of(summary.gaps, wanted, summary.p) if len(wanted) else None,
        codes=tuple(np.append(own[:count], own[count + series[wanted]]) for own in codes),
        total_z=summary.moments.n * (summary.moments.means[:-1] - model.centre),
        consecutive=float(summary.moments.n - len(wanted)),
    )
    return found, centre, basis


def _design_rows(problem: Problem, summary: Lagged, row_block: RowBlock) -> tuple[Any, Any]:
    """Return its rows over phi and y, and the sparsity pattern of their random effects."""
    where, cells = problem.coordinates, summary.cells(row_block)
    width = len(row_block.columns) - sum(summary.sizes) - 2
    fixed = cells.fixed_columns(np.append(where.centre[:width], where.level))[
        int(not where.intercept) :
    ].T
    groups = list(cells.members(where.frames))
    rows = level_columns(fixed[:, :-1], groups, where.groupings, where.intercept)
    ones = [replace(each, values=np.ones_like(each.values)) for each in groups]
    touched = level_columns(np.ones_like(fixed[:, :-1]), ones, where.groupings, where.intercept)
    return sparse.hstack([rows, sparse.csr_array(fixed[:, -1:])], format="csr"), touched
