"""The JAX priors of each kind of additive noise. ``read`` returns its parameters, sigma first."""

from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayeslin._engines.nuts.scales import Guess, Reader, density_of, is_bounded
from bayeslin._likelihoods import Gaussian, Likelihood, Student
from bayeslin._model.noise import Structured
from bayeslin._numpyro.autoregression import Recursion
from bayeslin._numpyro.distributions import STATIC, Density, pytree


@pytree
@dataclass(frozen=True)
class GaussianNoise:
    sigma: Any

    @classmethod
    def of(cls, part: Likelihood, sigma: float, width: float) -> tuple[Any, list[Guess]]:
        """``width`` is roughly the sd of log(sigma)."""
        own = part.parameters[0]
        return cls(density_of(own)), [] if own.known else [Guess.of(own, sigma, width)]

    def read(self, reader: Reader) -> tuple[list[Any], Any]:
        return [reader.value(self.sigma)], None


@pytree
@dataclass(frozen=True)
class StudentNoise:
    sigma: Any
    df: Any

    @classmethod
    def of(cls, part: Likelihood, sigma: float, width: float) -> tuple[Any, list[Guess]]:
        (gaussian, guesses), df = GaussianNoise.of(part, sigma, width), part.parameters[1]
        if not df.known:
            guesses.append(Guess.of(df, df.typical, 0.5)._replace(probed=False))
        return cls(gaussian.sigma, density_of(df)), guesses

    def read(self, reader: Reader) -> tuple[list[Any], Any]:
        sigma, df = reader.value(self.sigma), reader.value(self.df)
        return [sigma, df], dist.StudentT(df, 0.0, sigma)


@pytree
@dataclass(frozen=True)
class StructuredNoise:
    """The values are those of `Structured`, in its units."""

    sigma: Any
    to_prior: (
        Any  # times gamma: the log of the sigma that the prior describes, over the sampled one
    )
    to_centre: Any  # or of the sigma at the columns' centre
    typical: Any  # (k,)
    rotation: Any
    priors: tuple[tuple[Density, Any], ...]  # of a fixed effect: a row times the overall effects
    smooth_sds: tuple[tuple[Density, Any], ...]  # a smooth's sd, and which columns are its own
    information: Any  # (k,)
    partials: tuple[Density, ...]
    ends: tuple[float, float] = field(metadata=STATIC)  # of the partials

    @classmethod
    def of(cls, part: Structured, sigma: float, width: float) -> tuple[Any, list[Guess]]:
        (gaussian, guesses), model = GaussianNoise.of(part, sigma, width), part.model
        k, n, eye = len(model.names), part.summary.moments.n, np.eye(len(model.names))
        typical = np.array([each.typical for each in part.parameters[1 : k + 1]])
        priors = [
            (Density.of(prior), eye[j] if overall else model.rotation[j])
            for j, (prior, overall) in enumerate(zip(model.priors, model.overall, strict=True))
            if prior is not None
        ]
        steps = np.where([prior is None for prior in model.priors], 1 / typical, np.sqrt(2 / n))
        guesses += [Guess(0.0, step, probed=False) for step in steps]
        smooth_sds = []
        for smooth_sd, sd in zip(model.smooth_sds, part.parameters[k + 1 :], strict=False):
            smooth_sds.append((density_of(sd), eye[smooth_sd.columns].any(axis=0)))
            detectable = 1.5 / np.sqrt(2 * n) / part._sizes[smooth_sd.columns].max()
            guesses.append(Guess.of(sd, sd.typical, len(smooth_sd.columns) ** -0.5, detectable))
        # NumPyro's logistic map is the tanh of half its argument.
        start = 2 * next(iter(part.starts()), np.zeros(len(part.parameters)))
        guesses += [
            Guess(at, 2 / np.sqrt(n), probed=False) for at in start[len(start) - part.order :]
        ]
        shifts = (-model.centre * model.stated_sigma, np.zeros(k))
        if model.stated_sigma and is_bounded(part.parameters[0]):
            shifts = np.zeros(k), model.centre
        hyperprior = cls(
            gaussian.sigma,
            *shifts,
            typical=typical,
            rotation=model.rotation,
            priors=tuple(priors),
            smooth_sds=tuple(smooth_sds),
            information=2 * n * part._sizes**2,
            partials=tuple(map(Density.of, model.partial)),
            ends=part.parameters[-1].support.ends,
        )
        return hyperprior, guesses

    def read(self, reader: Reader) -> tuple[list[Any], Any]:
        hyperprior = self.sigma.distribution() if isinstance(self.sigma, Density) else None
        sigma = self.sigma if hyperprior is None else reader.within(hyperprior.support)
        overall = held = self.typical * reader.within(constraints.real, self.typical.shape)
        sds = [reader.value(sd) for sd, _ in self.smooth_sds]
        for sd, (_, own) in zip(sds, self.smooth_sds, strict=True):
            unit = jnp.where(own, (1 + sd**2 * self.information) ** -0.5, 1)
            reader.add_prior(dist.Normal(0.0, 1 / unit), jnp.where(own, held, 0))
            overall *= jnp.where(own, sd * unit, 1)
        for prior, row in self.priors:
            reader.add_prior(prior.distribution(), row @ overall)
        gamma = self.rotation @ overall
        if hyperprior is not None:
            reader.add_prior(hyperprior, sigma * jnp.exp(self.to_prior @ gamma))
            reader.jacobian += self.to_prior @ gamma
        partials = [
            reader.add_prior(prior.distribution(), reader.within(constraints.interval(*self.ends)))
            for prior in self.partials
        ]
        values = [sigma * jnp.exp(self.to_centre @ gamma), *held, *sds, *partials]
        return values, (gamma, Recursion.of(partials))


HYPERPRIORS: dict[type[Likelihood], Any] = {
    Gaussian: GaussianNoise,
    Student: StudentNoise,
    Structured: StructuredNoise,
}
