"""A posterior represented by draws that are not a Markov chain."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._numerics import weighted_sample
from bayeslin._posterior.base import Interval
from bayeslin._posterior.draws import Draws

ERRORS = ("mcse_mean", "mcse_sd")


@dataclass(frozen=True, eq=False)
class IndependentDraws(Draws):
    """They are held as one chain."""

    log_evidence: float = field(default=np.nan, kw_only=True)
    accuracy: dict[str, float] = field(default_factory=dict, kw_only=True)
    # Of each fixed or smooth coefficient. The draws follow an sd near 0 too loosely to give it.
    edf: np.ndarray = field(default_factory=lambda: np.empty(0), kw_only=True)

    @property
    def diagnostics(self) -> dict[str, float]:
        return dict(self.accuracy)

    @cached_property
    def _inflation(self) -> float:
        """Resampled draws are worth fewer than their number."""
        return float(np.sqrt(max(self.nodes / self.accuracy.get("ess", self.nodes), 1)))

    def variance_of(self, rows: Any) -> np.ndarray:
        return np.concatenate(
            [self.marginal(rows[at]).sd ** 2 for at in self.blocks(rows.shape[0])]
        )

    def summarise(self, rows: Any, prob: float) -> dict[str, np.ndarray]:
        errors = np.empty((2, rows.shape[0]))

        def note(at: slice, marginal: Any) -> None:
            errors[:, at] = self._errors(marginal.means.T)

        found: Interval = self.interval(rows, prob, note=note)
        return found._asdict() | dict(zip(ERRORS, errors, strict=True))

    def hyper_errors(self) -> dict[str, np.ndarray]:
        return dict(zip(ERRORS, self._errors(self.hypers.reported(self.pooled[1])), strict=True))

    def _errors(self, values: np.ndarray) -> np.ndarray:
        return (
            self._inflation * weighted_sample.errors(values, np.full(self.nodes, 1 / self.nodes)).T
        )
