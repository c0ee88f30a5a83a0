"""Coefficients whose priors have no hyperparameters, as one site that samplers see decorrelated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpyro.distributions import transforms
from scipy.linalg import solve_triangular

from bayeslin._numerics.triangular import r_factor
from bayeslin._numpyro.distributions import STATIC, Concatenated, Density, pytree
from bayeslin._numpyro.primitives import Primitives
from bayeslin._numpyro.rescaling import Rescaled
from bayeslin._priors import Prior


@pytree
@dataclass(frozen=True)
class FixedEffects:
    name: str = field(metadata=STATIC)
    priors: tuple[Density, ...]
    # Of each prior's values in the site.
    positions: tuple[tuple[int, ...], ...] = field(metadata=STATIC)
    location: Any
    scale_tril: Any

    @classmethod
    def of(
        cls,
        name: str,
        priors: Sequence[tuple[Prior, np.ndarray]],
        location: np.ndarray,
        precision_root: np.ndarray,
    ) -> "FixedEffects":
        """Take priors with their columns, and a Normal approximation over all the columns."""
        columns = np.sort(np.concatenate([at for _, at in priors]))
        # The QR factor of the reversed columns, reversed, is a lower triangular root.
        lower = r_factor(precision_root[:, columns[::-1]])[::-1, ::-1]
        tril = solve_triangular(lower, np.diag(np.sign(np.diag(lower))), lower=True)
        return cls(
            name,
            tuple(Density.of_coefficients(prior, len(at)) for prior, at in priors),
            tuple(tuple(columns.searchsorted(at).tolist()) for _, at in priors),
            location[columns],
            tril,
        )

    def sample(self, ppl: Primitives, sigma: Any = None) -> Any:
        pairs = zip(self.priors, self.positions, strict=True)
        prior = Concatenated([each.of_vector(len(at), sigma) for each, at in pairs], self.positions)
        affine = transforms.LowerCholeskyAffine(self.location, self.scale_tril)
        return ppl.sample(self.name, Rescaled(self.name, prior, affine))
