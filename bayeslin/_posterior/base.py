"""The interface that summaries, predictions and contrasts are written against.

A posterior covers phi, the p coefficients, and the H "hyper" parameters: sigma (even if known),
then each learnt sd, then df under a Student-t likelihood.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeslin._model.tails import Interval, Tails
from bayeslin._posterior.marginals import Marginal
from bayeslin._threads import on_all_cores

# Rows times nodes held at once: small enough to stay in cache.
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Posterior(ABC):
    """``extra``, of shape (N, sds), adds independent noise: variance ``extra @ sd**2`` per row.

    Its first column, for sigma, is observation noise; the others are effects of new group levels.
    """

    tails: Tails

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
        """Summarise the H hyper parameters, without regard to `Tails`."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return joint draws of phi, (size, p), and of the hyper parameters, (size, H)."""

    def centred_on(self, phi: np.ndarray) -> "Posterior":
        """Return the posterior moved to a mean that is known to more digits, where it can be."""
        return self

    def predictive(self) -> "Posterior":
        """Return the posterior that predictions use."""
        return self

    def blocks(self, count: int) -> Iterator[slice]:
        """Split ``count`` rows so that no marginal of a block is large."""
        step = max(_BLOCK_CELLS // max(self.nodes, 8), 16)
        return (slice(start, start + step) for start in range(0, max(count, 1), step))

    def log_density(self, rows: np.ndarray, extra: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log density of a block of new observations, however far out they lie."""
        return self.marginal(rows, extra).log_density(y)

    def bands(self, rows: np.ndarray, prob: float, extra: np.ndarray | None = None) -> Interval:
        """Return `interval` for predictions, which may take a faster way for many rows."""
        return self.interval(rows, prob, extra)

    def interval(self, rows: np.ndarray, prob: float, extra: np.ndarray | None = None) -> Interval:
        """Summarise ``rows @ phi``, for any number of rows."""
        table = np.empty((4, len(rows)))

        def fill(block: slice) -> None:
            marginal = self.marginal(rows[block], None if extra is None else extra[block])
            table[:, block] = marginal.mean, marginal.sd, *marginal.interval(prob)

        on_all_cores(fill, list(self.blocks(len(rows))))
        return Tails.censor(Interval(*table), self.tails.order_of(rows, extra))
