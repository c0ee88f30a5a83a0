"""Our priors as NumPyro distributions."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from bayeslin._priors import Flat, Foreign, MultivariateNormal, Prior, Ridge

pytree = jax.tree_util.register_dataclass
# Marks a field as part of a pytree's structure, so that changing it recompiles.
STATIC = {"static": True}


def fresh(tree: Any) -> Any:
    """Return a pytree with new views of its NumPy arrays.

    JAX remembers its cast of each array, even after a switch between float32 and float64.
    """
    return jax.tree.map(lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, tree)


class _Jeffreys(dist.ImproperUniform):
    def __init__(self) -> None:
        super().__init__(constraints.positive, (), ())

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        return -jnp.log(value)


class _PartlyFlat(dist.ImproperUniform):
    """Normal(0, sigma) for ``root @ (value - loc)``, and flat in the other directions."""

    pytree_data_fields = ("root", "loc", "sigma")

    def __init__(self, root: Any, loc: Any, sigma: Any) -> None:
        self.root, self.loc, self.sigma = root, loc, sigma
        super().__init__(constraints.real, (), root.shape[1:])

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        squares = jnp.sum(((value - self.loc) @ self.root.T) ** 2, axis=-1)
        return normal_log_likelihood(squares, len(self.root), self.sigma)


class Concatenated(dist.Distribution):
    """Independent real vectors, each at its own positions in one vector."""

    support = constraints.real_vector
    pytree_data_fields = ("parts",)
    pytree_aux_fields = ("positions",)

    def __init__(self, parts: list[Any], positions: tuple[tuple[int, ...], ...]) -> None:
        self.parts, self.positions = parts, positions
        super().__init__((), (sum(map(len, positions)),), validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        pairs = zip(self.parts, self.positions, strict=True)
        return sum(part.log_prob(value[..., np.array(at)]) for part, at in pairs)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        pairs = zip(self.parts, jax.random.split(key, len(self.parts)), strict=True)
        return interleaved([part.sample(own, sample_shape) for part, own in pairs], self.positions)


class Rotated(dist.Distribution):
    """The distribution of ``rotation @ x``, for an orthogonal matrix and x from ``base``."""

    support = constraints.real_vector
    pytree_data_fields = ("base", "rotation")

    def __init__(self, base: Any, rotation: Any) -> None:
        self.base, self.rotation = base, rotation
        super().__init__((), base.event_shape, validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Any:
        return self.base.log_prob(value @ self.rotation)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.base.sample(key, sample_shape) @ self.rotation.T


def interleaved(parts: list[Any], positions: Any) -> Any:
    """Join vectors along the last axis, in the order of their entries' positions."""
    if len(parts) < 2:
        return parts[0] if parts else jnp.zeros(0)
    return jnp.concatenate(parts, axis=-1)[..., np.concatenate(positions).argsort()]


# Priors on coefficients whose last parameter is sigma.
_GIVEN_SIGMA: dict[str, Any] = {
    "Ridge": lambda loc, sd, sigma: dist.Normal(loc, sigma * sd),
    "MatrixRidge": lambda loc, tril, sigma: dist.MultivariateNormal(loc, scale_tril=sigma * tril),
    "SingularRidge": _PartlyFlat,
}
_FAMILIES: dict[str, Any] = {
    "Normal": dist.Normal,
    "MultivariateNormal": dist.MultivariateNormal,
    "Cholesky": lambda loc, tril: dist.MultivariateNormal(loc, scale_tril=tril),
    "RealLine": lambda: dist.ImproperUniform(constraints.real, (), ()),
    "Laplace": dist.Laplace,
    "StudentT": dist.StudentT,
    "Flat": lambda: dist.ImproperUniform(constraints.positive, (), ()),
    "Jeffreys": _Jeffreys,
    "HalfNormal": dist.HalfNormal,
    "HalfCauchy": dist.HalfCauchy,
    "HalfStudentT": lambda df, scale: dist.FoldedDistribution(dist.StudentT(df, 0.0, scale)),
    "Exponential": dist.Exponential,
    "InverseGammaOnVariance": lambda concentration, rate: dist.TransformedDistribution(
        dist.InverseGamma(concentration, rate), transforms.PowerTransform(0.5)
    ),
    "LogNormal": dist.LogNormal,
    "Beta": dist.Beta,
    "AboveTwo": lambda: dist.TransformedDistribution(
        dist.Gamma(2.0, 0.1), transforms.AffineTransform(2.0, 1.0, domain=constraints.positive)
    ),
    "Foreign": lambda distribution: distribution,
}


@pytree
@dataclass(frozen=True)
class Density:
    """A prior whose parameters are arguments of compiled code, not constants in it."""

    family: str = field(metadata=STATIC)
    parameters: tuple[Any, ...] = ()

    @classmethod
    def of(cls, prior: Prior) -> "Density":
        """``Flat`` becomes the flat prior on an sd."""
        if isinstance(prior, Foreign):
            return cls("Foreign", (prior.distribution,))
        return cls(type(prior).__name__, tuple(prior._parameters().values()))

    @classmethod
    def of_coefficients(cls, prior: Prior, size: int) -> "Density":
        """Matrices are factorised here, since the model may run in float32."""
        if isinstance(prior, Flat):
            return cls("RealLine")
        if isinstance(prior, MultivariateNormal):
            return cls("Cholesky", (prior.loc, np.linalg.cholesky(prior.covariance_matrix)))
        if not isinstance(prior, Ridge):
            return cls.of(prior)
        if len(root := prior._precision_root(size)[0]) < size:
            return cls("SingularRidge", (root, prior.loc))
        if np.ndim(prior.penalty) < 2:
            return cls("Ridge", (prior.loc, prior.penalty**-0.5))
        return cls("MatrixRidge", (prior.loc, np.linalg.cholesky(np.linalg.inv(prior.penalty))))

    @property
    def needs_sigma(self) -> bool:
        return self.family in _GIVEN_SIGMA

    def distribution(self, sigma: Any = None) -> Any:
        if self.needs_sigma:
            return _GIVEN_SIGMA[self.family](*self.parameters, sigma)
        return _FAMILIES[self.family](*self.parameters)

    def of_vector(self, size: int, sigma: Any = None) -> Any:
        """Return the joint distribution of ``size`` coefficients."""
        found = self.distribution(sigma)
        return found if found.event_shape else found.expand((size,)).to_event()


def log_prob(distribution: Any, value: Any) -> Any:
    """Return the log density, whatever NumPyro's process-wide validation is set to."""
    # A copy made as a pytree, parts and all, no longer looks at that setting.
    return jax.tree.map(lambda leaf: leaf, distribution).log_prob(value)


def normal_log_likelihood(squares: Any, count: Any, sigma: Any) -> Any:
    """The log density of ``count`` Normal(0, sigma) residuals whose squares sum to ``squares``."""
    return -0.5 * (squares / sigma**2 + count * jnp.log(2 * jnp.pi * sigma**2))
