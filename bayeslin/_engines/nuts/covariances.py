"""The JAX prior of each kind of variance component.

``of`` makes one, with a guess for each unconstrained value that it reads. ``read`` returns its
hyperparameters and the Cholesky factor of one level's covariance: (q, q, levels), or (q, q, 1)
where the levels share it.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._engines.nuts.scales import Guess, Reader, density_of, is_bounded
from bayeslin._hyperparameters import Parameter
from bayeslin._model import Problem
from bayeslin._model.covariances import Correlation, Covariance, Shrinkage, Tensor
from bayeslin._numpyro.distributions import Density, pytree
from bayeslin._numpyro.random_effects import partial_correlations, transformed

_NEAR = 10.0  # sds from the predictors' means to 0, within which reported sds still mix well


def _guess(sd: Parameter, problem: Problem, sigma: float) -> Guess:
    assert sd.block is not None
    columns = sd.block.columns
    # The standard error of the best-measured coefficient.
    error = sigma / problem.spread[columns].max() / np.sqrt(problem.total_weight)
    return Guess.of(sd, sd.typical, len(columns) ** -0.5, detectable=1.5 * error)


@pytree
@dataclass(frozen=True)
class SharedSd:
    """One sd for all the columns, which is therefore the same in any rotation of them."""

    sd: Density

    @classmethod
    def of(cls, part: Covariance, problem: Problem, sigma: float) -> tuple[Any, list[Guess]]:
        (sd,) = part.parameters
        return cls(density_of(sd)), [_guess(sd, problem, sigma)]

    def read(self, reader: Reader, sigma: Any) -> tuple[list[Any], Any]:
        sd = reader.value(self.sd)
        return [sd], sd.reshape(1, 1, 1)


@pytree
@dataclass(frozen=True)
class TensorSds:
    sds: tuple[Density, ...]
    penalties: Any  # (directions, columns): a column's precision is the sum of penalty / sd²

    @classmethod
    def of(cls, part: Covariance, problem: Problem, sigma: float) -> tuple[Any, list[Guess]]:
        guesses = [_guess(sd, problem, sigma) for sd in part.parameters]
        return cls(tuple(map(density_of, part.parameters)), part.block.prior.penalties), guesses

    def read(self, reader: Reader, sigma: Any) -> tuple[list[Any], Any]:
        sds = [reader.value(hyperprior) for hyperprior in self.sds]
        precision = sum(penalty / sd**2 for penalty, sd in zip(self.penalties, sds, strict=True))
        return sds, jax.lax.rsqrt(precision)[None, None]


@pytree
@dataclass(frozen=True)
class HorseshoeSds:
    """The regularised horseshoe of Piironen and Vehtari (2017), on standardised columns."""

    ratio: Any  # the global scale's prior median, over sigma
    slab: Any  # the scale of the Student-t (4 df) that bounds the largest effects
    spread: Any  # each column's sd

    @classmethod
    def of(cls, part: Covariance, problem: Problem, sigma: float) -> tuple[Any, list[Guess]]:
        spread = problem.spread[part.block.columns]
        # The search for modes fixes them so high that only the slab shrinks the coefficients.
        local = [Guess(0.0, 1.0, held=2.5)] * len(spread)
        guesses = [Guess(0.0, 1.0, held=5.0), *local, Guess(0.0, 1.0, held=0.0)]
        return cls(*problem.horseshoe_scales(part.block), spread), guesses

    def read(self, reader: Reader, sigma: Any) -> tuple[list[Any], Any]:
        shared = self.ratio * sigma * reader.take(dist.HalfCauchy(1.0))
        # A half-Cauchy's log has exponential tails, and this function of it is nearly Normal.
        score = reader.within(dist.constraints.real, self.spread.shape)
        rate = jnp.sqrt(np.pi / 2 + score**2 / 4)
        local = reader.add_prior(dist.HalfCauchy(1.0), jnp.exp(score * rate))
        reader.jacobian += (score * rate + jnp.log(rate + score**2 / (4 * rate))).sum()
        slab_variance = self.slab**2 * reader.take(dist.InverseGamma(2.0, 2.0))
        sds = jax.lax.rsqrt((shared * local) ** -2 + 1 / slab_variance) / self.spread
        return [shared], sds[None, None]


@pytree
@dataclass(frozen=True)
class CorrelatedSds:
    """The chains move the centred effects' sds and correlations, which are nearly independent.

    A prior on the reported ones puts a spike among those wherever a reported sd is 0. So the chains
    then move the reported ones, unless a far origin ties them together and no bound needs it.
    """

    sds: tuple[Density, ...]
    concentration: Any
    to_prior: Any  # takes the effects that are moved to those that the priors describe, or None
    to_centred: Any  # or to the centred ones

    @classmethod
    def of(cls, part: Correlation, problem: Problem, sigma: float) -> tuple[Any, list[Guess]]:
        prior, sds = part.block.prior, part.parameters[: part.effects]
        guesses = [_guess(sd, problem, sigma) for sd in sds]
        frames: tuple[Any, Any] = (prior._to_reported if prior.stated else None, None)
        if prior.stated and (part.origin_distance < _NEAR or any(map(is_bounded, sds))):
            frames = None, np.linalg.inv(prior._to_reported)
            typical = np.linalg.norm(prior._to_reported * [sd.typical for sd in sds], axis=1)
            guesses = [Guess.of(sd, at, 0.3) for sd, at in zip(sds, typical, strict=True)]
        step = (len(part.block.columns) / part.effects) ** -0.5
        guesses += [Guess(0.0, step)] * (len(part.parameters) - part.effects)
        return cls(tuple(map(density_of, sds)), prior.correlation.concentration, *frames), guesses

    def read(self, reader: Reader, sigma: Any) -> tuple[list[Any], Any]:
        q, hyperpriors = len(self.sds), [hyperprior.distribution() for hyperprior in self.sds]
        sds = jnp.stack([reader.within(hyperprior.support) for hyperprior in hyperpriors])
        unit = reader.within(dist.constraints.corr_cholesky, (q, q))
        stated_sds, stated_unit = transformed(self.to_prior, sds, unit)
        for hyperprior, sd in zip(hyperpriors, stated_sds, strict=True):
            reader.add_prior(hyperprior, sd)
        reader.add_prior(dist.LKJCholesky(q, self.concentration), stated_unit)
        # That was a density of the factor. A mode is of the correlations themselves.
        reader.prior -= _log_jacobian(stated_unit)
        # The two covariances are linear in each other, and each has a Jacobian of its sds ** q.
        reader.jacobian += _log_jacobian(unit) + q * jnp.log(sds / stated_sds).sum()
        sds, unit = transformed(self.to_centred, sds, unit)
        return [*sds, *partial_correlations(unit)], (sds[:, None] * unit)[..., None]


def _log_jacobian(unit: Any) -> Any:
    """Return the log Jacobian from a correlation matrix's Cholesky factor to the matrix."""
    return (np.arange(len(unit))[::-1] * jnp.log(jnp.diag(unit))).sum()


HYPERPRIORS: dict[type[Covariance], Any] = {
    Covariance: SharedSd,
    Shrinkage: HorseshoeSds,
    Tensor: TensorSds,
    Correlation: CorrelatedSds,
}
