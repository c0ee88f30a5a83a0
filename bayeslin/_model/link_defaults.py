"""Default priors on the link scale: the Gaussian ones, with 1 in place of the response's sd."""

from dataclasses import dataclass, field

import numpy as np

from bayeslin._likelihoods import Likelihood
from bayeslin._model.defaults import Defaults
from bayeslin._model.least_squares import LeastSquares
from bayeslin._priors import Normal


@dataclass(frozen=True, eq=False)
class LinkDefaults(Defaults):
    likelihood: Likelihood = field(kw_only=True)

    def intercept(self) -> Normal:
        outcome = self.design.outcome
        assert outcome is not None
        return self.likelihood.default_intercept_prior(outcome, self.width())

    @property
    def _effect_spread(self) -> float:  # type: ignore[override]
        return self.likelihood.unit

    def _widening(self, pooled: LeastSquares, widths: np.ndarray) -> float:
        return 1.0
