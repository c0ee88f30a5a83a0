"""The posterior interface, which summaries, predictions and contrasts are written against.

A posterior covers phi, the p coefficients, and the H hyperparameters of its `Hypers`. Rows are
arrays, or CSR matrices where the problem's coordinates are sparse.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from bayeslin._hyperparameters import Hypers
from bayeslin._model.finite_moments import FiniteMoments, Interval
from bayeslin._numerics.triangular import r_factor
from bayeslin._posterior.marginals import Marginal
from bayeslin._threads import on_all_cores

# Rows times nodes held at once: small enough to stay in cache.
_BLOCK_CELLS = 1 << 17

# A mixture at K of its nodes: phi's means (K, p), its covariance at the kth, and rows' variances.
AtNodes = tuple[np.ndarray, Callable[[int], np.ndarray], Callable[[Any], np.ndarray]]


def projected(phi: np.ndarray, rows: Any) -> np.ndarray:
    """Return ``phi @ rows.T``, with no second copy of either even if the rows are sparse."""
    if not issparse(rows):
        return phi @ rows.T
    found = np.empty((len(phi), rows.shape[0]))
    for at in draw_blocks(len(phi), sum(rows.shape)):
        found[at] = (rows @ phi[at].T).T
    return found


def draw_blocks(draws: int, width: int) -> Iterator[slice]:
    """Split draws of ``width`` numbers each, so that no block is large."""
    step = max(2 * _BLOCK_CELLS // width, 1)
    return (slice(start, start + step) for start in range(0, draws, step))


@dataclass(frozen=True, eq=False)
class Posterior(ABC):
    """``extra``, of shape (N, H), adds independent noise of variance ``extra @ hypers.variances``.

    Its first column, for sigma, is observation noise; the others are new levels' random effects.
    """

    finite_moments: FiniteMoments
    hypers: Hypers = field(default_factory=Hypers, kw_only=True)  # with no parts: all are sds

    is_point: ClassVar[bool] = False  # whether it is one estimate, not a distribution

    @property
    @abstractmethod
    def nodes(self) -> int:
        """How many numbers a marginal holds for each row."""

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean (p,) of phi and a root (p, k) of its covariance, ``root @ root.T``."""

    @abstractmethod
    def marginal(self, rows: np.ndarray, extra: np.ndarray | None = None) -> Marginal:
        """Return the distribution of ``rows @ phi`` for (N, p) rows, one by one."""

    @abstractmethod
    def hyper_interval(self, prob: float) -> Interval:
        """Summarise the hyperparameters as they are reported, without regard to `FiniteMoments`."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return joint draws of phi, (size, p), and of the hyperparameters, (size, H)."""

    @property
    def mean(self) -> np.ndarray:
        return self.moments()[0]

    def covariance(self) -> np.ndarray:
        root = self.moments()[1]
        return root @ root.T

    def covariance_of(self, reported: Any) -> np.ndarray:
        """Return the covariance of the coefficients as reported, ``reported @ phi``."""
        root = reported @ self.moments()[1]
        return root @ root.T

    def variance_of(self, rows: Any) -> np.ndarray:
        """Return the variance of ``rows @ phi``, without regard to `FiniteMoments`."""
        root = r_factor(self.moments()[1].T).T
        return ((rows @ root) ** 2).sum(axis=1)

    def project(
        self, rng: np.random.Generator, size: int, rows: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `sample` with ``rows @ phi`` in place of phi."""
        phi, hyper = self.sample(rng, size)
        return projected(phi, rows), hyper

    def sample_hyper(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Return draws of the hyperparameters alone, (size, H)."""
        return self.sample(rng, size)[1]

    def centred_on(self, phi: np.ndarray) -> "Posterior":
        """Return the posterior moved to a mean that is known to more digits, where it can be."""
        return self

    def predictive(self) -> "Posterior":
        """Return the posterior that new observations are predicted from."""
        return self

    def undefined(self, rows: Any) -> np.ndarray:
        """Say for which rows ``rows @ phi`` has an estimate but no known uncertainty."""
        return np.zeros(rows.shape[0], bool)

    def check_drawable(self, rows: Any) -> None:
        if self.undefined(rows).any():
            raise ValueError(
                "MAP has no draws here: the Normal approximation at its mode passes a bound of a "
                'coefficient\'s prior. Use `refit(method="nuts")`.'
            )

    def taken(self, rows: Any) -> Any:
        """Return a few rows, which may be sparse, as `marginal` takes them."""
        return rows.toarray() if issparse(rows) else rows

    def blocks(self, count: int) -> Iterator[slice]:
        """Split ``count`` rows so that no marginal of a block is large."""
        step = max(_BLOCK_CELLS // max(self.nodes, 8), 16)
        return (slice(start, start + step) for start in range(0, max(count, 1), step))

    def log_density(self, rows: np.ndarray, extra: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log density of a block of new observations, however far out they lie."""
        return self.marginal(rows, extra).log_density(y)

    def bands(self, rows: np.ndarray, prob: float, extra: np.ndarray | None = None) -> Interval:
        """Return `interval` for predictions, which may use a faster approximation for many rows."""
        return self.interval(rows, prob, extra)

    @property
    def diagnostics(self) -> dict[str, float]:
        """What the method measured of its own accuracy. A closed form has nothing to measure."""
        return {}

    def summarise(self, rows: Any, prob: float) -> dict[str, np.ndarray]:
        """Return `interval` as columns, with any errors of numerical integration."""
        return self.interval(rows, prob)._asdict()

    def hyper_errors(self) -> dict[str, np.ndarray]:
        """Return those errors for the hyperparameters."""
        return {}

    def interval(
        self,
        rows: np.ndarray,
        prob: float,
        extra: np.ndarray | None = None,
        note: Callable[[slice, Marginal], None] = lambda at, marginal: None,
    ) -> Interval:
        """Summarise ``rows @ phi`` for any number of rows, showing ``note`` each block."""
        table = np.empty((4, rows.shape[0]))

        def fill(block: slice) -> None:
            marginal = self.marginal(
                self.taken(rows[block]), None if extra is None else extra[block]
            )
            table[:, block] = marginal.mean, marginal.sd, *marginal.interval(prob)
            note(block, marginal)

        on_all_cores(fill, list(self.blocks(rows.shape[0])))
        return FiniteMoments.censor(Interval(*table), self.finite_moments.order_of(rows, extra))
