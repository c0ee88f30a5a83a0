"""A regression problem whose every coefficient has a column."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._hyperparameters import Hypers
from bayeslin._likelihoods import Gaussian, Likelihood
from bayeslin._model.blocks import Block
from bayeslin._model.coordinates import Coordinates
from bayeslin._model.covariances import COVARIANCES, Covariance
from bayeslin._model.noise import NoisePriors, Structured
from bayeslin._numerics.triangular import r_factor
from bayeslin._priors import ScalePrior
from bayeslin._sufficient import Factor
from bayeslin._sufficient.lagged import Lagged
from bayeslin._terms.groups import GroupRows, level_columns
from bayeslin._terms.rows import Rows


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows, for a likelihood that the factor does not summarise."""

    x: np.ndarray  # (n, design columns)
    y: np.ndarray  # less any offset
    precision: np.ndarray
    counts: np.ndarray
    groups: tuple[GroupRows, ...] = ()

    def as_dense(self, where: Coordinates) -> "Observations":
        """Return them with a column for each level's effect, if the problem has one."""
        if where.sparse or not self.groups:
            return self
        x = level_columns(self.x, where.framed(self.groups), where.groupings).toarray()
        return replace(self, x=x, groups=())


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
    likelihood: Likelihood = field(default_factory=Gaussian)
    observations: Observations | None = None
    noise_priors: NoisePriors | None = None
    lagged: Lagged | None = None
    rows: Rows | None = None  # for a likelihood that is not additive

    @property
    def size(self) -> int:
        return self.data.shape[1] - 1

    @property
    def estimated(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.estimated)

    @property
    def count(self) -> int:
        """The length of phi."""
        return self.size

    @cached_property
    def noise(self) -> Likelihood:
        sigma = self.sigma, self.typical_sigma()
        if self.noise_priors is not None and self.lagged is not None:
            return Structured(*sigma, model=self.noise_priors, summary=self.lagged)
        return self.likelihood.with_sigma(*sigma)

    def without_intercept(self, phi: np.ndarray, hyper: np.ndarray) -> None:
        """Make the reported intercept 0 in place, if the likelihood has a parameter to take it."""
        if self.noise.absorbs_intercept:
            matrix, shift = self.coordinates.at_origin()
            intercept = phi[..., : self.size] @ matrix[0] + shift[0]
            phi[..., 0] -= intercept
            hyper[..., self.hypers.places[self.noise][0]] -= intercept

    def likelihood_values(self, hyper: np.ndarray) -> dict[str, Any]:
        """Return the likelihood's parameters by name, each (K, 1)."""
        return self.noise.named(self.hypers.own(self.noise, hyper))

    @cached_property
    def covariances(self) -> tuple[Covariance, ...]:
        return tuple(COVARIANCES[type(b.prior)](b, self.typical_sd) for b in self.estimated)

    @cached_property
    def hypers(self) -> Hypers:
        return Hypers([self.noise, *self.covariances])

    def fields(self) -> dict[str, Any]:
        """Return what makes the problem of the columns in ``data``."""
        return {each.name: getattr(self, each.name) for each in fields(Problem)}

    def one_hot(self) -> "Problem":
        """Return the problem with a column for each level's effect."""
        return self

    def padded(self, rows: np.ndarray) -> Any:
        """Return rows over the first of phi's entries as a posterior takes them."""
        return rows

    def holding(self, block: Block) -> "tuple[Problem, Block, np.ndarray] | None":
        """Return a problem in which the block has columns, the block there, and its places in phi.

        None if it has so many levels that its sd is well determined under any prior.
        """
        return self, block, np.arange(self.size)

    @property
    def members(self) -> tuple[GroupRows, ...]:
        """The part in each grouping of the m `cells`, in the groupings' frames."""
        return ()

    @property
    def cells(self) -> np.ndarray:
        """(size + 1, m): rows equivalent to those that random effects reach."""
        return np.empty((self.size + 1, 0))

    @property
    def ungrouped_rows(self) -> np.ndarray:
        """The other residuals whose sd is sigma."""
        return self.scaled_rows

    def with_scatter(self, squares: float, count: int) -> "Problem":
        """Return the problem with more residuals, which inform sigma alone."""
        data = self.data.copy()
        data[-1, -1] = np.hypot(data[-1, -1], np.sqrt(squares))
        return replace(self, data=data, n=self.n + count)

    @property
    def gaussian(self) -> bool:
        """Whether the coefficients' posterior is Normal once every scale is given."""
        return self.noise.gaussian and all(block.gaussian for block in self.blocks)

    @property
    def only_sigma(self) -> bool:
        """Whether it is Normal once sigma alone is given."""
        return self.gaussian and len(self.hypers) == 1

    @cached_property
    def prior_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and shift that take phi to the values that the priors describe."""
        matrix, shift = self.coordinates.at_origin(self.intercept_at)
        for k, loadings in self.overall.items():
            matrix[k, self.coordinates.intercept :][: len(loadings)] += loadings
        return matrix, shift

    def phi_of(self, changes: np.ndarray) -> np.ndarray:
        """Return the changes in phi, (p, k), that make these in the values that priors describe."""
        at = sorted({0, *self.overall})[: self.size]
        loadings, phi = self.prior_map[0][at], changes.copy()
        loadings[range(len(at)), at] = 0
        # Loadings only pass down the orders, so each round fixes one more of them.
        for _ in at:
            if np.array_equal(phi[at], settled := changes[at] - loadings @ phi):
                break
            phi[at] = settled
        return phi

    @cached_property
    def scaled_rows(self) -> np.ndarray:
        """The data's rows, then the Ridge priors': all the residuals whose sd is sigma."""
        return np.vstack([self.data, self._prior_rows(with_sigma=True)])

    @property
    def scaled_count(self) -> int:
        return self.n + len(self.scaled_rows) - len(self.data)

    @cached_property
    def fixed_rows(self) -> np.ndarray:
        """The Normal priors with a known scale, as residuals whose sd is 1."""
        return self._prior_rows(with_sigma=False)

    def with_rows(self, factor: Factor) -> "Problem":
        """Return the same model and priors on other rows."""
        return replace(
            self,
            data=self.coordinates.triangle(factor),
            n=factor.n,
            log_weight=factor.log_weight,
            total_weight=float(factor.r[0, 0] ** 2),
        )

    def _prior_rows(self, with_sigma: bool) -> np.ndarray:
        matrix, shift = self.prior_map
        rows = [np.empty((0, self.size + 1))]
        for block in self.blocks:
            if (
                block.gaussian
                and not block.estimated
                and block.prior._scales_with_sigma == with_sigma
            ):
                value = np.column_stack([matrix[block.columns], block.loc - shift[block.columns]])
                rows.append(block.precision_root[0] @ value)
        return np.vstack(rows)

    @cached_property
    def flat_directions(self) -> np.ndarray:
        """(p, f): the changes in phi that no prior resists."""
        parts = [np.empty((self.size, 0))]
        for block in self.blocks:
            if block.prior._scales_with_sigma:
                parts.append(self.directions(block) @ block.precision_root[1])
        return np.hstack(parts)

    def directions(self, block: Block) -> np.ndarray:
        """(p, k): the changes in phi that move one value of the block and no other prior's."""
        moves = np.zeros((self.size, len(block.columns)))
        moves[block.columns, np.arange(len(block.columns))] = 1
        return self.phi_of(moves)

    def apart(self) -> tuple["Problem", np.ndarray] | None:
        """Return the problem in coordinates where no other prior involves the `estimated` blocks.

        The matrix takes those to phi. None if they are apart already.
        """
        estimated = [k for block in self.estimated for k in block.columns]
        if not self.prior_map[0][np.ix_(list(self.overall), estimated)].any():
            return None
        rotation = np.eye(self.size)
        for block in self.estimated:
            rotation[:, block.columns] = self.directions(block)
        data = np.column_stack([self.data[:, :-1] @ rotation, self.data[:, -1]])
        kept = ~np.isin(np.arange(self.coordinates.intercept, self.size), estimated)
        overall = {k: loadings * kept[: len(loadings)] for k, loadings in self.overall.items()}
        return replace(self, data=r_factor(data), overall=overall), rotation

    def typical_sd(self, block: Block) -> float:
        """The sd at which a block with an estimated sd would be as large as the response."""
        return float(self.spread[-1] / np.linalg.norm(self.spread[block.columns]))

    def horseshoe_scales(self, block: Block) -> tuple[float, float]:
        """The global scale's prior median over sigma, and the scale of the largest effects."""
        odds = block.prior.expected_nonzero / (len(block.columns) - block.prior.expected_nonzero)
        return odds / np.sqrt(self.total_weight), 2 * self.spread[-1]

    @property
    def sigma_known(self) -> bool:
        return isinstance(self.sigma, float)

    def typical_sigma(self) -> float:
        """A first guess at sigma: a power of two, if estimated, so that dividing by it is exact."""
        if isinstance(self.sigma, float):
            return self.sigma
        if self.n > self.size and self.data[-1, -1]:
            guess = abs(self.data[-1, -1]) / np.sqrt(self.n - self.size)
        else:
            guess = self.spread[-1] * np.sqrt(self.total_weight / self.n) / 2
        return float(2.0 ** np.round(np.log2(guess)))
