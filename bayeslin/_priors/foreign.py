"""Accept NumPyro distributions as priors, converted to our equivalent where there is one."""

from copy import copy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayeslin._jax import float64
from bayeslin._priors.base import Prior, ScalePrior
from bayeslin._priors.coefficient import AtMeans, Laplace, MultivariateNormal, Normal, StudentT
from bayeslin._priors.correlation import LKJ
from bayeslin._priors.scale import Exponential, Flat, HalfCauchy, HalfNormal, HalfStudentT


@dataclass(frozen=True, eq=False, repr=False)
class Foreign(ScalePrior):
    """A NumPyro distribution with no equivalent here. Only the NumPyro models can evaluate it."""

    distribution: Any

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        support = self.distribution.support
        support = getattr(support, "base_constraint", support)
        if support.is_discrete or support.event_dim:
            raise ValueError(f"A prior must be continuous, on a line or an interval; not {self}.")
        low, high = (
            getattr(support, "lower_bound", -np.inf),
            getattr(support, "upper_bound", np.inf),
        )
        return np.asarray(low, dtype=float), np.asarray(high, dtype=float)

    def _shapes(self) -> list[tuple[int, ...]]:
        return [self.distribution.shape()]

    def _log_density(self, value: np.ndarray) -> np.ndarray:
        with float64():
            return np.asarray(self.distribution.log_prob(value), float)

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        import jax

        shape = np.empty(size).shape
        with float64():
            try:
                batched = self.distribution.expand(shape[1:]) if shape[1:] else self.distribution
                key = jax.random.key(rng.integers(2**31))
                return np.asarray(batched.sample(key, shape[:1]), float)
            except NotImplementedError:
                return super()._draw(rng, size)

    def __repr__(self) -> str:
        return f"numpyro.distributions.{type(self.distribution).__name__}(...)"


def as_coefficient_prior(prior: Any, option: str) -> Prior:
    """Return ``prior`` as one of our priors on coefficients; ``option`` names it in errors."""
    prior = _convert(prior, option, (Normal, MultivariateNormal, Laplace, StudentT))
    if isinstance(prior, AtMeans):
        raise TypeError(f"AtMeans is for `intercept_prior` alone, but it was given as {option}.")
    if isinstance(prior, LKJ):
        raise TypeError(f"LKJ is for `correlation_prior`, but it was given as {option}.")
    if isinstance(prior, ScalePrior) and not isinstance(prior, Flat | Foreign):
        raise TypeError(
            f"{option} is {prior}, a prior on an sd. Pass it as `sigma=`, or estimate the "
            f"coefficients' sd with Normal(0, scale={prior}). To keep coefficients positive, "
            "pass a NumPyro distribution, such as numpyro.distributions.HalfNormal(1)."
        )
    if isinstance(prior, StudentT) and not isinstance(prior.df, float | np.ndarray):
        raise TypeError(f"As {option}, StudentT needs a number for `df`, as in StudentT(3, 0, 1).")
    if isinstance(prior, Normal) and not isinstance(prior.scale, float | np.ndarray):
        # A new Normal would lose the labels of `loc`.
        prior, scale = copy(prior), as_scale_prior(prior.scale, f"the scale of {option}")
        object.__setattr__(prior, "scale", scale)
    return prior


def as_scale_prior(prior: Any, option: str) -> ScalePrior:
    """Return ``prior`` as one of our priors on an sd; ``option`` names it in errors."""
    prior = _convert(prior, option, (HalfNormal, HalfCauchy, Exponential))
    if not isinstance(prior, ScalePrior) or (
        isinstance(prior, Foreign) and (prior.distribution.shape() or prior.bounds[0] < 0)
    ):
        raise TypeError(
            f"{option} must be a prior on one positive number, such as HalfNormal(1) or "
            f"Exponential(1), but it is {prior}."
        )
    return prior


def _convert(prior: Any, option: str, equivalents: tuple[type[Prior], ...]) -> Prior:
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, type) or not hasattr(prior, "log_prob"):
        raise TypeError(
            f"{option} must be a prior, such as bl.Normal(0, 1), bl.HalfNormal(1) or bl.Flat(), "
            f"or a NumPyro distribution; it is {prior!r}."
        )
    import numpyro.distributions as dist

    while isinstance(prior, dist.Independent | dist.ExpandedDistribution):
        prior = prior.base_dist
    for equivalent in equivalents:
        if type(prior) is getattr(dist, equivalent.__name__):
            return equivalent(*(_parameter(prior, field.name) for field in fields(equivalent)))
    on_scale = HalfNormal in equivalents
    if type(prior) is dist.ImproperUniform:
        low, high = Foreign(prior).bounds
        if (low == (0 if on_scale else -np.inf)).all() and np.isinf(high).all():
            return Flat()
    if on_scale and type(prior) is dist.FoldedDistribution:
        base = prior.base_dist
        if type(base) is dist.StudentT and not np.any(base.loc):
            return HalfStudentT(_parameter(base, "df"), _parameter(base, "scale"))
    return Foreign(prior)


def _parameter(distribution: Any, name: str) -> Any:
    value = np.asarray(getattr(distribution, name))
    return value.item() if value.shape == (1,) else value
