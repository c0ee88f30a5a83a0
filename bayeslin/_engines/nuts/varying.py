"""The marginal model under a noise formula, whose Gram matrices are formed anew at each step."""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from bayeslin._engines.nuts.levels import Wave, inner
from bayeslin._engines.nuts.marginal import Integrated
from bayeslin._engines.nuts.ordering import arrange
from bayeslin._engines.nuts.scales import Scales
from bayeslin._model import Problem
from bayeslin._numpyro.autoregression import Segments
from bayeslin._numpyro.distributions import pytree
from bayeslin._sufficient.lagged import Lagged, Slab
from bayeslin._terms.groups import level_columns

_MOST_CELLS = 5e7


@pytree
@dataclass(frozen=True)
class Decorrelated:
    """A row holds the values of each wave's effects, then the dense columns and y."""

    base: Integrated  # of which only the layout and the priors are kept
    packed: Any  # (p + 1, w, m): rows, and the p before each
    packed_z: Any  # (p + 1, k, m), less its centre
    held: Any  # (w, n): rows in order, for the filter
    held_z: Any
    lanes: Segments | None
    codes: tuple[Any, ...]  # each wave's level in the packed rows, then in the filter's
    total_z: Any  # over all the rows
    unbroken: Any  # how many rows the packed ones stand for

    def _given(self, scales: Scales) -> tuple[Integrated, Any]:
        """Return the model of the rows made independent, and the log Jacobian of doing so."""
        gamma, recursion = scales.noise

        def even(rows: Any, z: Any) -> Any:
            return rows * jnp.exp(-(gamma[:, None] * z).sum(axis=-2, keepdims=True))

        weights = jnp.append(1.0, -recursion.weights) / jnp.sqrt(recursion.variance)
        rows = (weights[:, None, None] * even(self.packed, self.packed_z)).sum(axis=0)
        volume = gamma @ self.total_z + self.unbroken * jnp.log(recursion.variance) / 2
        if self.lanes is not None:
            more, variances = self.lanes.innovations(recursion, even(self.held, self.held_z))
            rows, volume = jnp.hstack([rows, more]), volume + jnp.log(variances).sum() / 2
        spans = self.base.spans[: len(self.codes)]
        *values, dense = jnp.split(rows, np.cumsum([span.effects for span in spans], dtype=int))
        waves = []
        for k, (span, wave) in enumerate(zip(spans, self.base.waves, strict=True)):
            assert isinstance(wave, Wave)
            products = inner(values[k][None], jnp.vstack([*values[k:], dense])[None])
            sums = (
                jnp.zeros((*products.shape[:2], span.levels)).at[..., self.codes[k]].add(products)
            )
            own, *links, rest = jnp.split(sums, np.cumsum([len(each) for each in values[k:]]), 1)
            waves.append(Wave(own, rest, wave.parents, tuple(links)))
        scaled = self.base.scaled + dense @ dense.T
        return replace(self.base, waves=tuple(waves), scaled=scaled), -volume

    def log_likelihood(self, scales: Scales) -> Any:
        marginal, jacobian = self._given(scales)
        return marginal.log_likelihood(scales) + jacobian

    def coefficients(self, scales: Scales, z: Any) -> tuple[Any, Any]:
        return self._given(scales)[0].coefficients(scales, z)


def varying(problem: Problem, sigma: float) -> tuple[Decorrelated, np.ndarray, np.ndarray]:
    """Return what `arrange` does, for a problem with a noise formula."""
    summary, model = problem.lagged, problem.noise_priors
    assert summary is not None
    assert model is not None
    slabs = [*(Slab(*lag) for lag in zip(*summary.packed, strict=True)), summary.held]
    spelled, touched = zip(*(_spelled(problem, summary, slab) for slab in slabs), strict=True)
    # The filter may mix any of a series' rows, and the recursion mixes each with its lags.
    series = np.cumsum(np.isinf(summary.gaps)) - 1
    members = sparse.eye_array(series.max(initial=-1) + 1, format="csr")[series]
    mixed = sparse.vstack([sum(touched[:-1]), members.T @ touched[-1]], format="csr")
    base, centre, basis = arrange(problem, sigma, (mixed.T @ mixed).toarray())
    spans, count, first = base.spans[: len(base.waves)], summary.packed.z.shape[2], base.first_dense
    if sum(rows.shape[0] for rows in spelled) * len(base.scaled) > _MOST_CELLS:
        raise ValueError(
            f"With `noise`, each step of NUTS would rework {len(base.scaled):,} columns in many "
            'rows. Use `method="collapsed"`, or fewer terms or levels.'
        )
    blocks = [problem.estimated[span.block].columns[: span.levels] for span in spans]
    codes = [mixed[:, own].argmax(axis=1) for own in blocks]
    turn = sparse.csr_array(np.block([[basis, -centre[:, None]], [np.zeros(len(basis)), 1]]))

    def in_basis(rows: Any, at: np.ndarray) -> np.ndarray:
        rows, parts = rows @ turn, []
        for span, own in zip(spans, codes, strict=True):
            starts = range(span.start, span.stop, span.levels)
            parts += [rows[np.arange(len(at)), k + own[at]] if len(at) else at for k in starts]
        return np.vstack([*parts, rows[:, first:].T.toarray()])

    ridge = problem.scaled_rows[len(problem.data) :] @ turn[:, first:]
    wanted, centred = np.flatnonzero(~summary.done), model.centre[:, None]
    found = Decorrelated(
        base=replace(base, scaled=ridge.T @ ridge),
        packed=np.array([in_basis(rows, np.arange(count)) for rows in spelled[:-1]]),
        packed_z=summary.packed.z - centred,
        held=in_basis(spelled[-1], count + series),
        held_z=summary.held.z - centred,
        lanes=Segments.of(summary.gaps, wanted, summary.p) if len(wanted) else None,
        codes=tuple(np.append(own[:count], own[count + series[wanted]]) for own in codes),
        total_z=summary.moments.n * (summary.moments.means[:-1] - model.centre),
        unbroken=float(summary.moments.n - len(wanted)),
    )
    return found, centre, basis


def _spelled(problem: Problem, summary: Lagged, slab: Slab) -> tuple[Any, Any]:
    """Return its rows over phi and y, and which columns each row's levels could reach."""
    where, cells = problem.coordinates, summary.cells(slab)
    width = len(slab.columns) - sum(summary.sizes) - 2
    plain = cells.fixed_columns(np.append(where.centre[:width], where.level))[
        int(not where.intercept) :
    ].T
    groups = list(cells.members(where.frames))
    rows = level_columns(plain[:, :-1], groups, where.groupings, where.intercept)
    ones = [replace(each, values=np.ones_like(each.values)) for each in groups]
    touched = level_columns(np.ones_like(plain[:, :-1]), ones, where.groupings, where.intercept)
    return sparse.hstack([rows, sparse.csr_array(plain[:, -1:])], format="csr"), touched
