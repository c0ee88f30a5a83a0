"""The model: priors, a linear predictor and an observation step."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from bayeslin._likelihoods import Values
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import STATIC, interleaved, pytree
from bayeslin._numpyro.fixed_effects import FixedEffects
from bayeslin._numpyro.noise_formula import NoiseFormula
from bayeslin._numpyro.penalised import HorseshoeScales, Penalised
from bayeslin._numpyro.primitives import Primitives
from bayeslin._numpyro.random_effects import RandomEffects
from bayeslin._numpyro.rescaling import Site
from bayeslin._numpyro.response import Response


class Coefficients(NamedTuple):
    dense: Any  # the fixed effects and smooths, as their priors take them
    effects: list[Any]  # (levels, q) for each set of random effects
    roots: list[Any]  # the Cholesky factor of each set's covariance
    hyper: list[Any]  # the variance components' parameters

    def flat(self) -> Any:
        return jnp.concatenate([self.dense, *(each.T.ravel() for each in self.effects)])


@pytree
@dataclass(frozen=True)
class Regression:
    """Its numbers are the leaves of a pytree, so compiled code serves any data and priors."""

    name: str = field(metadata=STATIC)  # of the response
    response: Response | NoiseFormula
    fixed: FixedEffects | None
    bounded: tuple[Site, ...]  # fixed effects whose priors have a bound
    penalised: tuple[Penalised, ...]
    # Of each of those three kinds, in turn.
    columns: tuple[tuple[int, ...], ...] = field(metadata=STATIC)
    random: tuple[RandomEffects, ...]
    # A grouping and its effects.
    random_places: tuple[tuple[int, tuple[int, ...]], ...] = field(metadata=STATIC)
    # From the order of sampling to that of `Hypers`.
    hyper_order: tuple[int, ...] = field(metadata=STATIC)

    def __call__(self, ppl: Primitives, data: ModelData) -> tuple[Coefficients, Values]:
        """Return the coefficients, and the likelihood's parameters."""
        _, values = self.response.sample_parameters(ppl)
        coefficients = self.sample_coefficients(ppl, self.response.noise_sd(values))
        eta = self.linear_predictor(ppl, coefficients, data)
        with ppl.plate("rows", len(eta)), ppl.scale(data.counts):
            ppl.sample(self.name, self.response.distribution(eta, values, data), obs=data.y)
        return coefficients, values

    def sample_coefficients(self, ppl: Primitives, sigma: Any) -> Coefficients:
        parts = [self.fixed.sample(ppl, sigma)] if self.fixed else []
        parts += [site.sample(ppl) for site in self.bounded]
        hyper, effects, roots = [], [], []
        for block in self.penalised:
            own, values, _ = block.sample(ppl, sigma)
            hyper += own
            parts.append(values)
        for term in self.random:
            own, root, values = term.sample(ppl)
            hyper += own
            roots.append(root)
            effects.append(values)
        return Coefficients(interleaved(parts, self.columns), effects, roots, hyper)

    def linear_predictor(self, ppl: Primitives, coefficients: Coefficients, data: ModelData) -> Any:
        eta = jnp.matmul(data.x, coefficients.dense)
        for k, (term, (grouping, own)) in enumerate(
            zip(self.random, self.random_places, strict=True)
        ):
            rows, effects = data.groups[grouping], coefficients.effects[k]
            if rows.new_levels:
                new = term.sample_new(ppl, coefficients.roots[k], rows.new_levels)
                effects = jnp.concatenate([effects, new])
            eta += (effects[rows.codes] * rows.values[:, np.array(own)]).sum(axis=1)
        return eta + data.offset

    def parameters(self, ppl: Primitives) -> tuple[Any, Any]:
        """Sample the priors alone, and return the coefficients and the hyperparameters."""
        hyper, values = self.response.sample_parameters(ppl)
        coefficients = self.sample_coefficients(ppl, self.response.noise_sd(values))
        hyper += coefficients.hyper
        return coefficients.flat(), jnp.array([hyper[k] for k in self.hyper_order], float)

    @property
    def needs_sigma(self) -> bool:
        """Whether a prior on coefficients is conditional on sigma."""
        ridge = self.fixed and any(prior.needs_sigma for prior in self.fixed.priors)
        return ridge or any(isinstance(each.scales, HorseshoeScales) for each in self.penalised)
