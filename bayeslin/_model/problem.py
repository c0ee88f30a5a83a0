"""A regression problem, in centred coordinates.

Inference works on phi: the slopes, and an intercept taken near the middle of the data. A line
through x = 1e9 ± 1 then loses no digits, in the fit or in its predictions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin._priors import (
    Flat,
    Horseshoe,
    MultivariateNormal,
    Normal,
    Prior,
    Ridge,
    ScalePrior,
    StudentT,
)
from bayeslin._summary import Factor


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The mean response at x is ``rows(x) @ phi + level``."""

    intercept: bool
    centre: np.ndarray  # one per design column; zeros without an intercept
    level: float

    def rows(self, x: np.ndarray) -> np.ndarray:
        if not self.intercept:
            return x
        rows = np.empty((len(x), x.shape[1] + 1), order="F")
        rows[:, 0] = 1
        np.subtract(x, self.centre, out=rows[:, 1:])
        return rows

    def reported(self, at: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix and shift from phi to the coefficients, the intercept at x = ``at``."""
        size = len(self.centre) + self.intercept
        matrix, shift = np.eye(size), np.zeros(size)
        if self.intercept:
            matrix[0, 1:], shift[0] = at - self.centre, self.level
        return matrix, shift

    def triangle(self, factor: Factor) -> np.ndarray:
        """Return the factor of ``[rows(x) | y - level]``, shape (p + 1, p + 1)."""
        r = factor.r.copy()
        r[0, 1:] += r[0, 0] * (factor.shift - np.append(self.centre, self.level))
        return r if self.intercept else np.linalg.qr(r[:, 1:], mode="r")


@dataclass(frozen=True, eq=False)
class Block:
    """Coefficients that share a prior. Columns count the intercept, if any, as 0."""

    name: str
    columns: np.ndarray
    prior: Any

    @property
    def learnt(self) -> bool:
        """Whether the block is Normal given scales that are learnt."""
        prior = self.prior
        return isinstance(prior, Horseshoe) or (
            isinstance(prior, Normal) and isinstance(prior.scale, Prior)
        )

    @property
    def gaussian(self) -> bool:
        return isinstance(self.prior, Flat | Normal | MultivariateNormal | Ridge | Horseshoe)

    @property
    def loc(self) -> np.ndarray:
        return np.broadcast_to(getattr(self.prior, "loc", 0.0), self.columns.shape)

    @property
    def scale_name(self) -> str:
        return f"{'global_scale' if isinstance(self.prior, Horseshoe) else 'sd'}({self.name})"

    @cached_property
    def precision_root(self) -> tuple[np.ndarray, np.ndarray]:
        """Return W with WᵀW the precision (times sigma², for Ridge), and the flat directions."""
        prior, eye = self.prior, np.eye(len(self.columns))
        if isinstance(prior, Normal):
            return eye / prior.scale, eye[:, :0]
        if isinstance(prior, MultivariateNormal):
            root = np.linalg.cholesky(prior.covariance_matrix)
            return solve_triangular(root, eye, lower=True), eye[:, :0]
        penalty = prior.penalty if isinstance(prior, Ridge) else 0.0
        if np.ndim(penalty) < 2:
            kept = np.broadcast_to(penalty, len(eye)) > 0
            return (eye * np.sqrt(penalty))[kept], eye[:, ~kept]
        size = np.sqrt(np.where(np.diag(penalty) > 0, np.diag(penalty), 1))
        values, vectors = np.linalg.eigh(penalty / size / size[:, None])
        kept = values > 1e-13
        root = (vectors[:, kept] * np.sqrt(values[kept])).T * size
        return root, vectors[:, ~kept] / size[:, None]


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows, for a likelihood that the factor does not summarise."""

    x: np.ndarray  # (n, design columns)
    y: np.ndarray  # less any offset
    precision: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that inference needs. A row ``[a | b]`` stands for the residual a·phi − b."""

    data: np.ndarray  # (p + 1, p + 1) upper triangular rows, each with sd sigma
    n: int
    log_weight: float
    total_weight: float
    spread: np.ndarray  # (p + 1,): the typical size of each column, then of y
    coordinates: Coordinates
    intercept_at: np.ndarray  # the x at which the intercept's prior applies
    blocks: tuple[Block, ...]
    overall: dict[int, np.ndarray]  # as in `Priors`
    sigma: float | ScalePrior
    likelihood: StudentT | None = None
    observations: Observations | None = None

    @property
    def size(self) -> int:
        return self.data.shape[1] - 1

    @property
    def learnt(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.learnt)

    @property
    def gaussian(self) -> bool:
        """Whether the coefficients' posterior is Normal once every scale is given."""
        return self.likelihood is None and all(block.gaussian for block in self.blocks)

    @property
    def learns_df(self) -> bool:
        return self.likelihood is not None and not isinstance(self.likelihood.df, float)

    @cached_property
    def prior_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and shift that take phi to the values that the priors describe."""
        matrix, shift = self.coordinates.reported(self.intercept_at)
        for k, shares in self.overall.items():
            matrix[k, self.coordinates.intercept :] += shares
        return matrix, shift

    def phi_of(self, changes: np.ndarray) -> np.ndarray:
        """Return the changes in phi, (p, k), that make these in the values that priors describe."""
        at = [0, *self.overall.keys() - {0}]
        shares, phi = self.prior_map[0][at], changes.copy()
        shares[range(len(at)), at] = 0
        # Shares only pass down the orders, so each round settles one more of them.
        for _ in at:
            if np.array_equal(phi[at], settled := changes[at] - shares @ phi):
                break
            phi[at] = settled
        return phi

    @cached_property
    def scaled_rows(self) -> np.ndarray:
        """The data's rows, then the Ridge priors': all the residuals whose sd is sigma."""
        return np.vstack([self.data, self._prior_rows((Ridge,))])

    @property
    def scaled_count(self) -> int:
        return self.n + len(self.scaled_rows) - len(self.data)

    @cached_property
    def fixed_rows(self) -> np.ndarray:
        """The Normal priors with a known scale, as residuals whose sd is 1."""
        return self._prior_rows((Normal, MultivariateNormal))

    def with_rows(self, factor: Factor) -> "Problem":
        """Return the same model and priors on other rows."""
        return replace(
            self,
            data=self.coordinates.triangle(factor),
            n=factor.n,
            log_weight=factor.log_weight,
            total_weight=float(factor.r[0, 0] ** 2),
        )

    def _prior_rows(self, kinds: tuple[type, ...]) -> np.ndarray:
        matrix, shift = self.prior_map
        rows = [np.empty((0, self.size + 1))]
        for block in self.blocks:
            if isinstance(block.prior, kinds) and not block.learnt:
                value = np.column_stack([matrix[block.columns], block.loc - shift[block.columns]])
                rows.append(block.precision_root[0] @ value)
        return np.vstack(rows)

    @cached_property
    def flat_directions(self) -> np.ndarray:
        """(p, f): the changes in phi that no prior resists."""
        parts = [np.empty((self.size, 0))]
        for block in self.blocks:
            if isinstance(block.prior, Flat | Ridge):
                parts.append(self.directions(block) @ block.precision_root[1])
        return np.hstack(parts)

    def directions(self, block: Block) -> np.ndarray:
        """(p, k): the changes in phi that move one value of the block and no other prior's."""
        moves = np.zeros((self.size, len(block.columns)))
        moves[block.columns, np.arange(len(block.columns))] = 1
        return self.phi_of(moves)

    def apart(self) -> tuple["Problem", np.ndarray] | None:
        """Return the problem in coordinates where no other prior involves a learnt block.

        The matrix takes those to phi. None if they are apart already.
        """
        learnt = [k for block in self.learnt for k in block.columns]
        if not self.prior_map[0][np.ix_(list(self.overall), learnt)].any():
            return None
        turn = np.eye(self.size)
        for block in self.learnt:
            turn[:, block.columns] = self.directions(block)
        data = np.column_stack([self.data[:, :-1] @ turn, self.data[:, -1]])
        kept = ~np.isin(np.arange(self.coordinates.intercept, self.size), learnt)
        overall = {k: shares * kept for k, shares in self.overall.items()}
        return replace(self, data=np.linalg.qr(data, mode="r"), overall=overall), turn

    def typical_sd(self, block: Block) -> float:
        """The sd at which a learnt block would be as large as the response."""
        return float(self.spread[-1] / np.linalg.norm(self.spread[block.columns]))

    def horseshoe_scales(self, block: Block) -> tuple[float, float]:
        """The global scale's prior median over sigma, and the scale of the largest effects."""
        odds = block.prior.expected_nonzero / (len(block.columns) - block.prior.expected_nonzero)
        return odds / np.sqrt(self.total_weight), 2 * self.spread[-1]

    def typical_sigma(self) -> float:
        """A first guess at sigma: a power of two, if learnt, so that dividing by it is exact."""
        if isinstance(self.sigma, float):
            return self.sigma
        if self.n > self.size and self.data[-1, -1]:
            guess = abs(self.data[-1, -1]) / np.sqrt(self.n - self.size)
        else:
            guess = self.spread[-1] * np.sqrt(self.total_weight / self.n) / 2
        return float(2.0 ** np.round(np.log2(guess)))
