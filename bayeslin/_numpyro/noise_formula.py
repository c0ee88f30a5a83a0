"""The observation step under a noise formula: heteroscedastic or autoregressive errors."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._likelihoods import Values
from bayeslin._model.noise import Structured
from bayeslin._numpyro.autoregression import Autoregressive, Recursion
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import STATIC, Density, interleaved, pytree
from bayeslin._numpyro.estimate import Estimate
from bayeslin._numpyro.fixed_effects import FixedEffects
from bayeslin._numpyro.penalised import Penalised, SmoothScales
from bayeslin._numpyro.primitives import Primitives
from bayeslin._numpyro.rescaling import Site
from bayeslin._priors import Flat


@pytree
@dataclass(frozen=True)
class NoiseFormula:
    """Gaussian noise whose log sd is linear in some columns, and that may be autoregressive."""

    sigma: Site
    fixed: FixedEffects | None
    smooths: tuple[Penalised, ...]
    # Of the fixed effects, then of each smooth.
    columns: tuple[tuple[int, ...], ...] = field(metadata=STATIC)
    to_overall: Any  # (k, k): from the values that the priors describe
    to_gamma: Any  # (k, k): from the overall effects
    centre: Any  # (k,)
    partials: tuple[Density, ...]
    ends: tuple[float, float] = field(metadata=STATIC)  # of the partial autocorrelations

    @classmethod
    def of(cls, likelihood: Structured, estimate: Estimate) -> "NoiseFormula":
        model, moments = likelihood.model, likelihood.summary.moments
        k, eye = len(model.names), np.eye(len(model.names))
        to_overall = np.linalg.inv(np.where(np.c_[list(model.overall)], eye, model.rotation))
        # A row's Fisher information about its log sd is 2.
        root = np.sqrt(2 * moments.n) / moments.r[0, 0] * moments.r[1:, 1:-1] @ model.rotation
        priors = [(prior, np.array([j])) for j, prior in enumerate(model.priors) if prior]
        fixed, columns, smooths = None, [], []
        if priors:
            rows = [prior._t_approximation(1)[0] * eye[at] for prior, at in priors]
            precision_root = np.vstack([root @ to_overall, *rows])
            fixed = FixedEffects.of("noise_effects", priors, np.zeros(k), precision_root)
            columns.append(tuple(int(at[0]) for _, at in priors))
        for (name, at, _), sd in zip(
            model.smooth_sds, likelihood.parameters[k + 1 :], strict=False
        ):
            scales, zeros = SmoothScales((estimate.site(sd),)), np.zeros(len(at))
            information = np.sqrt(2 * moments.n) * likelihood._sizes[at]
            smooths.append(Penalised(f"log_sigma[{name}]", scales, zeros, None, information, zeros))
            columns.append(tuple(at.tolist()))
        site = estimate.site(likelihood.parameters[0])
        if model.centre.any() and not model.stated_sigma:
            site = replace(site, name="centred_sigma")
        return cls(
            site,
            fixed,
            tuple(smooths),
            tuple(columns),
            to_overall,
            model.rotation,
            model.centre,
            tuple(map(Density.of, model.partial)),
            likelihood.parameters[-1].support.ends,
        )

    def sample_parameters(self, ppl: Primitives) -> tuple[list[Any], Values]:
        """In `Structured`'s order. "sigma" is the sd at the centre of the columns."""
        sigma = self.sigma.sample(ppl)
        fixed = [self.fixed.sample(ppl)] if self.fixed else []
        smooths = [each.sample(ppl) for each in self.smooths]
        overall = self.to_overall @ interleaved(fixed + [b for _, b, _ in smooths], self.columns)
        held = self.to_overall @ interleaved(fixed + [z for *_, z in smooths], self.columns)
        gamma = self.to_gamma @ overall
        if self.sigma.name == "sigma":
            sigma *= jnp.exp(gamma @ self.centre)
        else:
            ppl.deterministic("sigma", sigma * jnp.exp(-gamma @ self.centre))
        partials = [
            ppl.sample(f"partial_ar[{lag}]", self._truncated(prior))
            for lag, prior in enumerate(self.partials, 1)
        ]
        hyper = [sigma, *held, *(sd for (sd,), *_ in smooths), *partials]
        return hyper, {"sigma": sigma, "gamma": gamma, "partials": partials}

    def noise_sd(self, values: Values) -> Any:
        return values["sigma"]

    def _truncated(self, prior: Density) -> Any:
        low, high = self.ends
        if prior.family == Flat.__name__:
            return dist.Uniform(low, high)
        return dist.TruncatedDistribution(prior.distribution(), low=low, high=high)

    def distribution(self, eta: Any, values: Values, data: ModelData) -> Any:
        sd = values["sigma"] * data.relative_sd * jnp.exp(data.z @ values["gamma"])
        if data.series is None:
            return dist.Normal(eta, sd)
        return Autoregressive(eta, sd, Recursion.of(values["partials"]), data.series)
