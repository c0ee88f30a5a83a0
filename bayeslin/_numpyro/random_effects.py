"""The random effects of one grouping that share a covariance matrix, in non-centred form."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayeslin._model.covariances import Covariance
from bayeslin._numpyro.distributions import STATIC, pytree
from bayeslin._numpyro.estimate import Estimate
from bayeslin._numpyro.primitives import Primitives
from bayeslin._numpyro.rescaling import Site


@pytree
@dataclass(frozen=True)
class RandomEffects:
    """The effects multiply centred predictors, wherever their priors are placed."""

    name: str = field(metadata=STATIC)
    grouping: str = field(metadata=STATIC)
    levels: int = field(metadata=STATIC)
    sds: tuple[Site, ...]
    concentration: Any = None  # of the LKJ prior, if there are several effects
    to_centred: Any = None  # (q, q), if the priors are on the effects as reported
    to_reported: Any = None  # (q, q), if they are on centred effects that differ from those

    @classmethod
    def of(cls, part: Covariance, grouping: str, estimate: Estimate) -> "RandomEffects":
        block, q = part.block, part.effects
        prior, sds = block.prior, part.parameters[:q]
        sites = tuple(map(estimate.site, sds))
        found = cls(block.name, grouping, len(block.columns) // q, sites)
        if q == 1:
            return found
        found = replace(found, concentration=prior.correlation.concentration)
        if np.array_equal(prior._to_reported, np.eye(q)):
            return found
        if not prior.stated:
            sites = tuple(replace(site, name=f"centred_{site.name}") for site in sites)
            return replace(found, sds=sites, to_reported=prior._to_reported)
        typical = np.linalg.norm(prior._to_reported * [estimate.value(sd) for sd in sds], axis=1)
        sites = tuple(map(estimate.site, sds, typical))
        return replace(found, sds=sites, to_centred=np.linalg.inv(prior._to_reported))

    @property
    def site(self) -> str:
        """The name of the standardised effects."""
        return f"z({self.name})"

    def sample(self, ppl: Primitives) -> tuple[list[Any], Any, Any]:
        """Return the hyperparameters, the covariance's Cholesky factor and (levels, q) effects."""
        q, sds = len(self.sds), jnp.stack([site.sample(ppl) for site in self.sds])
        correlation = jnp.ones((1, 1))
        if q > 1:
            prior = dist.LKJCholesky(q, self.concentration)
            correlation = ppl.sample(f"cor_cholesky({self.name})", prior)
        sds, correlation = transformed(self.to_centred, sds, correlation)
        root = sds[:, None] * correlation
        if self.to_reported is not None:
            reported = jnp.linalg.norm(self.to_reported @ root, axis=1)
            for site, sd in zip(self.sds, reported, strict=True):
                ppl.deterministic(site.name.removeprefix("centred_"), sd)
        with ppl.plate(f"levels({self.grouping})", self.levels):
            prior = dist.Normal().expand((self.levels, q)).to_event(1)
            z = ppl.sample(self.site, prior)
        return [*sds, *partial_correlations(correlation)], root, correlated(z, root)

    def sample_new(self, ppl: Primitives, root: Any, count: int) -> Any:
        """Return the effects of levels that the model was not made with."""
        with ppl.plate(f"new_levels({self.grouping})", count):
            prior = dist.Normal().expand((count, len(root))).to_event(1)
            return correlated(ppl.sample(f"z_new({self.name})", prior), root)


def correlated(z: Any, root: Any) -> Any:
    """Return ``z @ root.T`` elementwise, which XLA fuses, since the root is tiny."""
    return (z[:, None] * root).sum(axis=2)


def partial_correlations(factor: Any) -> list[Any]:
    """Return the canonical partial correlations of a correlation matrix's Cholesky factor."""
    pairs = zip(*np.triu_indices(len(factor), 1), strict=True)
    return [factor[b, a] / jnp.linalg.norm(factor[b, a:]) for a, b in pairs]


def transformed(matrix: Any, sds: Any, factor: Any) -> tuple[Any, Any]:
    """Return the sds and the correlations' factor of ``matrix @ effects``, by Gram-Schmidt."""
    if matrix is None:
        return sds, factor
    rows, columns = ((matrix * sds)[:, :, None] * factor).sum(axis=1), []
    sds = jnp.linalg.norm(rows, axis=1)
    for k in range(len(sds)):
        axis = rows[k] / jnp.linalg.norm(rows[k])
        columns.append((rows * axis).sum(axis=1))
        rows -= columns[-1][:, None] * axis
    return sds, jnp.tril(jnp.stack(columns, axis=1)) / sds[:, None]
