"""Ordered categories by a cumulative link: P(y ≤ k) = F(threshold k − eta).

The model has no intercept. Inference still uses one, as minus the thresholds' mean, so that it is
integrated out with the other coefficients. `Problem.without_intercept` then moves it back.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from math import lgamma
from typing import Any, Self

import numpy as np

from bayeslin._hyperparameters import Domain, Parameter
from bayeslin._likelihoods.base import Likelihood, Values, distributions, positive
from bayeslin._likelihoods.links import Logit, Probit
from bayeslin._priors import Flat, Normal
from bayeslin._terms.response import Categories, Outcome

_MAX_CATEGORIES = 25  # each adds a dimension to the integral


@dataclass(frozen=True, eq=False, kw_only=True)
class Ordinal(Likelihood):
    """Its values are the thresholds' mean, then the gaps between them."""

    link: Logit = field(default_factory=Logit)
    outcome: Outcome = field(default_factory=Outcome)
    prior: Normal | Flat = field(default_factory=Flat)  # of each threshold, but for their order
    centred: bool = False  # whether their mean is held at 0, for inference

    name, links, discrete, absorbs_intercept = "ordinal", (Logit(), Probit()), True, True

    def categories(self, name: str, found: Categories) -> dict[str, float]:
        used = found.used
        if not found.ordered:
            raise ValueError(
                f"`{name}` has labels with no stated order: {list(used[:8])}. List them from the "
                "lowest, as in C(y, levels=['low', 'high']) ~ x, or make it an ordered Categorical."
            )
        for label in (each for each in found.declared if found.text and each not in used):
            raise ValueError(
                f"`{name}` has no row in the category {label!r}, so its thresholds cannot be told "
                "apart. Leave it out of `levels`, or use `.cat.remove_unused_categories()`."
            )
        if not 2 <= len(used) <= _MAX_CATEGORIES:
            raise ValueError(
                f"`{name}` has {len(used):,} distinct value(s), and the ordinal likelihood takes "
                f"from 2 to {_MAX_CATEGORIES}. Merge categories, or use another likelihood."
            )
        return dict(zip(used, found.numbers() or map(float, range(1, len(used) + 1)), strict=True))

    def faults(self, y: np.ndarray, at: Values) -> Any:
        yield ~np.isin(y, self._scores), "a new category", "Drop the row, or call bl.fit again."

    def for_response(self, outcome: Outcome) -> Self:
        return replace(self, outcome=outcome)

    def with_intercept_prior(self, prior: Any) -> tuple[Self, Any]:
        if isinstance(prior, Flat):
            return replace(self, prior=prior), prior
        if (
            not isinstance(prior, Normal)
            or not isinstance(prior.scale, float)
            or np.ndim(prior.loc)
        ):
            raise ValueError(
                "`intercept_prior` is on each threshold, and must be Flat() or a Normal with one "
                f"loc and one scale; found {prior}."
            )
        return replace(self, prior=prior), Normal(-prior.loc, prior.scale / np.sqrt(self._count))

    def default_intercept_prior(self, outcome: Outcome, width: float) -> Normal:
        return Normal(
            outcome.mean_offset, width * np.sqrt(self._count)
        )  # so `width` for their mean

    def identified(self) -> Self:
        return replace(self, centred=True)

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.array(self.outcome.scores)

    @property
    def _count(self) -> int:
        return len(self.outcome.levels) - 1

    @cached_property
    def _to_thresholds(self) -> np.ndarray:
        steps = np.tri(self._count).T
        steps[1:] -= steps[1:].mean(axis=1, keepdims=True)
        return steps

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        names = [f"threshold[{a}|{b}]" for a, b in pairwise(self.outcome.levels)]
        first = [
            Parameter(name, "likelihood", Domain(), 0.0 if self.centred else self.prior)
            for name in names[:1]
        ]
        return *first, *(positive(name, self.prior, 4 / len(names)) for name in names[1:])

    def reported(self, values: Any) -> Any:
        return values @ self._to_thresholds

    def named(self, values: Any) -> dict[str, Any]:
        return {"thresholds": self.reported(values)}

    def log_prior(self, values: np.ndarray, mode: bool = False) -> np.ndarray:
        """That of the gaps. The thresholds' mean has the intercept's."""
        if isinstance(self.prior, Flat):
            return np.zeros(len(values))
        m, variance = self._count, self.prior.scale**2
        constant = lgamma(m + 1) - np.log(m) / 2 - (m - 1) / 2 * np.log(2 * np.pi * variance)
        return (
            constant - ((values[:, 1:] @ self._to_thresholds[1:]) ** 2).sum(axis=1) / variance / 2
        )

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray:
        ordered = np.sort(self.prior._draw(rng, (size, self._count)))
        return np.diff(ordered, prepend=ordered[:, :1])

    def _edges(self, places: Any, at: Values) -> Any:
        """Return the threshold below each of these categories, or a far number at either end."""
        found = at["thresholds"][..., np.clip(places - 1, 0, self._count - 1)]
        return np.where(places < 1, -1e4, np.where(places > self._count, 1e4, found))

    def log_density(self, y: Any, eta: Any, at: Values) -> Any:
        places = self.encoded(y)
        low, high = (self.link.log_cdf(self._edges(places + k, at) - eta) for k in (0, 1))
        return high + np.log(np.maximum(-np.expm1(low - high), 1e-300))

    def cdf(self, y: Any, eta: Any, at: Values) -> Any:
        return self.link.inverse(self._edges(self._scores.searchsorted(y, "right"), at) - eta)

    def probabilities(self, eta: Any, at: Values) -> np.ndarray:
        """Return each category's, along a new first axis."""
        below = [
            self.link.inverse(at["thresholds"][..., k, None] - eta) for k in range(self._count)
        ]
        return np.diff(below, axis=0, prepend=0, append=1)

    def mean(self, eta: Any, at: Values) -> Any:
        steps, cuts = np.diff(self._scores), at["thresholds"]
        above = (step * self.link.inverse(eta - cuts[..., k, None]) for k, step in enumerate(steps))
        return self._scores[0] + sum(above)

    def variance(self, eta: Any, at: Values) -> Any:
        return (
            np.tensordot(self._scores**2, self.probabilities(eta, at), 1) - self.mean(eta, at) ** 2
        )

    def draw_response(self, rng: np.random.Generator, eta: Any, at: Values) -> Any:
        latent = eta + self.link(rng.random(eta.shape))
        return self._scores[
            sum(latent > at["thresholds"][..., k, None] for k in range(self._count))
        ]

    def encoded(self, y: np.ndarray) -> np.ndarray:
        return self._scores.searchsorted(y)

    def distribution(self, eta: Any, at: Values) -> Any:
        import jax.numpy as jnp
        from jax.nn import log_sigmoid

        below = log_sigmoid(self.link.jax_log_odds(at["thresholds"] - eta[..., None]))
        below = jnp.concatenate([below, jnp.zeros_like(below[..., :1])], axis=-1)
        steps = jnp.log(-jnp.expm1(jnp.minimum(-jnp.diff(below), -1e-30)))
        return distributions().CategoricalLogits(below.at[..., 1:].add(steps))

    def latent_variance(self, eta: Any, at: Values) -> Any:
        return self.link.latent_variance + 0 * eta

    def start(self, y: np.ndarray, at: Values) -> np.ndarray:
        return np.zeros(len(y))
