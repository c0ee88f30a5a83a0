"""The statements that a model is written in.

NumPyro's go through one stack of handlers that all threads share. The package's own fits must not
see the user's handlers, so they run the same model with a subclass of `Unhandled`.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax.numpy as jnp
import numpyro
from numpyro.distributions import constraints


class Primitives:
    """NumPyro's own statements, to which the user's handlers apply."""

    def sample(self, name: str, distribution: Any, obs: Any = None) -> Any:
        return numpyro.sample(name, distribution, obs=obs)

    def deterministic(self, name: str, value: Any) -> None:
        numpyro.deterministic(name, value)

    def plate(self, name: str, size: int) -> AbstractContextManager[Any]:
        return numpyro.plate(name, size)

    def scale(self, counts: Any) -> AbstractContextManager[Any]:
        return nullcontext() if counts is None else numpyro.handlers.scale(scale=counts)


class Unhandled(Primitives):
    """Statements that leave NumPyro's handlers alone. A subclass defines `sample`."""

    def deterministic(self, name: str, value: Any) -> None:
        pass

    def plate(self, name: str, size: int) -> AbstractContextManager[Any]:
        return nullcontext()


class Substituted(Unhandled):
    """Gives each site its value from a draw, or ones, and notes its shape and its validity."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.in_support: dict[str, Any] = {}

    def sample(self, name: str, distribution: Any, obs: Any = None) -> Any:
        self.shapes[name] = distribution.shape()
        value = self.values.get(name, jnp.ones(distribution.shape()))
        self.in_support[name] = jnp.isfinite(value).all()
        # A factor drawn in float32 has rows of length 1 only to that precision.
        if distribution.support is not constraints.corr_cholesky:
            self.in_support[name] &= jnp.all(distribution.support(value))
        return value
