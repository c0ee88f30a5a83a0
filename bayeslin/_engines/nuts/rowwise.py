"""NUTS on the public NumPyro model, for likelihoods that have no sufficient statistics."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import jax
import jax.numpy as jnp

from bayeslin._engines.nuts.chains import Sizes, Tuning, run_chains
from bayeslin._engines.nuts.kernels import Kernel
from bayeslin._engines.nuts.scales import Reader
from bayeslin._engines.settings import Settings
from bayeslin._jax import float64
from bayeslin._model import Problem
from bayeslin._numpyro import build, design
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import log_prob, pytree
from bayeslin._numpyro.draws import site_shapes
from bayeslin._numpyro.model import Regression
from bayeslin._numpyro.primitives import Unhandled
from bayeslin._posterior import Draws
from bayeslin._terms.rows import Rows

_MOST_FOR_DENSE_MASS = 100  # the last adaptation window has 500 draws to estimate it from


class Unconstrained(Unhandled):
    """Reads each site from the next entries of a position, and sums the log density."""

    def __init__(self, position: Any) -> None:
        self.reader, self.counts = Reader(position, 0.0), 1.0

    def sample(self, name: str, distribution: Any, obs: Any = None) -> Any:
        if obs is None:
            return self.reader.take(distribution)
        self.reader.prior += (self.counts * log_prob(distribution, obs)).sum()
        return obs

    @contextmanager
    def scale(self, counts: Any) -> Iterator[None]:
        self.counts = 1.0 if counts is None else counts
        yield
        self.counts = 1.0


@pytree
@dataclass(frozen=True)
class Conditioned:
    """The model with its rows, as a target for `run_chains`."""

    model: Regression
    data: ModelData

    def log_density(self, position: Any) -> Any:
        self.model(ppl := Unconstrained(position), self.data)
        return ppl.reader.prior + ppl.reader.jacobian

    def parameters(self, position: Any, noise: Any) -> tuple[Any, Any]:
        return self.model.parameters(Unconstrained(position))


def sample(problem: Problem, rows: Rows, settings: Settings) -> Draws:
    """Return draws for a problem and its rows, whose random effects are level codes."""
    data = design.encode(problem, rows)
    with float64():
        model = build.build(problem, "y", spread=(2 * problem.n) ** -0.5)
        model = build.partially_centred(model, data, build.Approximation(problem).sigma)
        target, sizes = Conditioned(model, data), Sizes(_dimension(model), problem.count, 0)
        tuning = _tuning(model, sizes.position).under(settings)
        coefficients, hyper, stats = run_chains(target, sizes, settings, tuning)
    return Draws.of(problem, design.phi_of(problem, coefficients), hyper.copy(), stats)


def _tuning(model: Regression, dimension: int) -> Tuning:
    if model.random and dimension <= _MOST_FOR_DENSE_MASS:
        # The intercept and the mean of the random effects lie along a narrow ridge.
        return Tuning(1000, 0.85, Kernel("dense"))
    return Tuning(500 if model.random or model.penalised else 300, 0.9, Kernel("diagonal"))


def _dimension(model: Regression) -> int:
    """Return how many unconstrained values the sites have."""
    room = sum(map(prod, site_shapes(model).values()))

    def unread(position: Any) -> Any:
        model.parameters(ppl := Unconstrained(position))
        return ppl.reader.free

    return room - jax.eval_shape(unread, jnp.zeros(room)).size
