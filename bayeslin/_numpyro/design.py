"""Rows as the arrays that the model reads. All centring is done here, in NumPy's float64."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._model import Problem
from bayeslin._model.covariances import Covariance
from bayeslin._numpyro.autoregression import Series
from bayeslin._numpyro.distributions import STATIC, pytree
from bayeslin._terms.groups import GroupRows
from bayeslin._terms.rows import Rows


@pytree
@dataclass(frozen=True)
class GroupData:
    codes: Any  # (n,): new levels are numbered after the known ones
    values: Any  # (n, effects): what the effects multiply
    new_levels: int = field(metadata=STATIC)

    @classmethod
    def of(cls, members: GroupRows, levels: int) -> "GroupData":
        if members.new is None:
            return cls(members.codes, members.values, 0)
        new, labels = pd.factorize(members.new)
        return cls(np.where(new < 0, members.codes, levels + new), members.values, len(labels))


@pytree
@dataclass(frozen=True)
class ModelData:
    """The linear predictor is ``offset + x @ coefficients``, plus the random effects."""

    x: Any  # (n, p): the columns that the priors' values multiply
    offset: Any
    groups: tuple[GroupData, ...]
    y: Any  # None if it is not observed
    relative_sd: Any  # one over the root of the weight
    counts: Any  # None if each row occurred once
    z: Any = None  # (n, k): a noise formula's columns, centred
    series: Series | None = None
    auxiliary: dict[str, Any] = field(default_factory=dict)  # such as the numbers of trials


def dense_size(problem: Problem) -> int:
    """Return how many coefficients are not random effects. They come first."""
    return problem.count - sum(each.columns.size for each in problem.coordinates.groupings)


def to_phi(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and shift from those coefficients, as their priors take them, to phi."""
    size = dense_size(problem)
    matrix = problem.phi_of(np.eye(problem.size, size))[:size] if size else np.eye(0)
    return matrix, -matrix @ problem.prior_map[1][:size]


def random_places(problem: Problem) -> dict[Covariance, tuple[int, tuple[int, ...]]]:
    """Return the grouping and the effects that each covariance of random effects is for."""
    where = problem.coordinates
    starts = {
        grouping.starts[own[0]] + where.intercept: (k, own)
        for k, grouping in enumerate(where.groupings)
        for own in grouping.sets
    }
    firsts = {part: part.block.columns[0] for part in problem.covariances}
    return {part: starts[first] for part, first in firsts.items() if first in starts}


def _all_to_phi(problem: Problem) -> tuple[Any, np.ndarray]:
    """Return `to_phi` for all of `Coefficients.flat`, with a sparse matrix."""
    matrix, shift = to_phi(problem)
    size, random = len(shift), problem.count - len(shift)
    columns = [np.arange(size), *(part.block.columns for part in random_places(problem))]
    whole = sparse.block_diag([sparse.coo_array(matrix), sparse.eye_array(random)], format="csr")
    return whole[np.concatenate(columns).argsort()], np.pad(shift, (0, random))


def phi_of(problem: Problem, coefficients: np.ndarray) -> np.ndarray:
    """Take `Coefficients.flat`, along the last axis, to the coordinates of a posterior."""
    matrix, shift = _all_to_phi(problem)
    return (matrix @ coefficients.reshape(-1, len(shift)).T).T.reshape(coefficients.shape) + shift


def to_reported(problem: Problem) -> tuple[Any, np.ndarray]:
    """Return the COO matrix and shift that take them to the coefficients that a fit reports."""
    (inner, shift), (outer, level) = _all_to_phi(problem), problem.coordinates.reported()
    return (outer @ inner).tocoo(), outer @ shift + level


def encode(problem: Problem, rows: Rows, observed: bool = True, clock: Any = None) -> ModelData:
    """``clock`` is that of the noise formula's autoregression."""
    where, (matrix, shift) = problem.coordinates, to_phi(problem)
    x, noise = where.rows(rows.x), rows.noise
    groups = zip(where.framed(rows.groups), where.groupings, strict=True)
    # NumPyro draws from a binomial only if its trials have an integer type.
    auxiliary = {
        k: v.astype(int) for k, v in rows.auxiliary.items() if k in problem.noise.auxiliary
    }
    return ModelData(
        x=x @ matrix,
        offset=rows.offset + (where.level + x @ shift),
        groups=tuple(GroupData.of(members, len(each.levels)) for members, each in groups),
        y=problem.noise.encoded(rows.y) if observed else None,
        relative_sd=rows.precision**-0.5,
        counts=rows.counts.astype(float) if (rows.counts != 1).any() else None,
        z=noise.z - problem.noise_priors.centre if noise and problem.noise_priors else None,
        series=Series.of(clock, noise) if noise and clock else None,
        auxiliary=auxiliary,
    )
