"""NUTS on the public NumPyro model, for likelihoods that have no sufficient statistics.

The chains move each level's random effects in units of their conditional distribution, as Laplace's
approximation gives it. Neither a funnel nor a ridge with the fixed effects remains, however
informative the rows are. It is a change of variables, so a poor approximation costs only speed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayeslin._engines.nuts import laplace
from bayeslin._engines.nuts.chains import Sizes, Tuning, run_chains
from bayeslin._engines.nuts.elimination import BlockDiagonal, standardised, times
from bayeslin._engines.nuts.kernels import Kernel
from bayeslin._engines.nuts.scales import Reader
from bayeslin._engines.settings import Settings
from bayeslin._jax import float64
from bayeslin._model import Problem
from bayeslin._numpyro import design
from bayeslin._numpyro.build import build
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import log_prob, pytree
from bayeslin._numpyro.draws import site_shapes
from bayeslin._numpyro.estimate import LeastSquares
from bayeslin._numpyro.model import Regression
from bayeslin._numpyro.primitives import Substituted, Unhandled
from bayeslin._posterior import Draws
from bayeslin._terms.rows import Rows

_MOST_FOR_DENSE_MASS = 100  # the last adaptation window has 500 draws to estimate it from


class Unconstrained(Unhandled):
    """Reads each site from the next entries of a position, and sums the log Jacobian."""

    def __init__(self, position: Any) -> None:
        self.reader, self.values = Reader(position, 0.0), dict[str, Any]()

    def sample(self, name: str, distribution: Any, obs: Any = None) -> Any:
        self.values[name] = self.reader.within(distribution.support, distribution.shape())
        return self.values[name]


class LogDensity(Unhandled):
    """Sums the log density of the sites at given values."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values, self.counts, self.total = values, 1.0, jnp.zeros(())

    def sample(self, name: str, distribution: Any, obs: Any = None) -> Any:
        value = self.values[name] if obs is None else obs
        self.total += jnp.sum(self.counts * log_prob(distribution, value))
        return value

    @contextmanager
    def scale(self, counts: Any) -> Iterator[None]:
        self.counts = 1.0 if counts is None else counts
        yield
        self.counts = 1.0


class Levels(NamedTuple):
    """One set of random effects, in the Gaussian approximation."""

    codes: Any  # (n,)
    values: Any  # (q, n)
    information: Any  # (q, q, levels)
    mode: Any  # (q, levels)

    def at_rows(self, effects: Any) -> Any:
        return (self.values * effects[:, self.codes]).sum(axis=0)


@pytree
@dataclass(frozen=True)
class Conditioned:
    """The model with its rows, as a target for `run_chains`."""

    model: Regression
    data: ModelData
    levels: tuple[Levels, ...]
    weights: Any  # (n,), as in `Laplace`
    shifts: Any  # less the part of the offset and of the random effects' modes

    @classmethod
    def of(cls, problem: Problem, rows: Rows) -> "Conditioned":
        near, data, levels = laplace.approximate(problem, rows), design.encode(problem, rows), []
        for part, (k, own) in design.random_places(problem).items():
            codes, values = data.groups[k].codes, data.groups[k].values[:, own].T
            mode = near.phi[part.block.columns].reshape(len(own), -1)
            products = near.weights * values * values[:, None]
            information = np.apply_along_axis(
                partial(np.bincount, codes), 2, products, mode.shape[1]
            )
            levels.append(Levels(codes, values, information, mode))
        fixed = data.offset + sum(each.at_rows(each.mode) for each in levels)
        model = build(LeastSquares(problem), near.estimate, "y")
        return cls(model, data, tuple(levels), near.weights, near.shifts - near.weights * fixed)

    def sites(self, position: Any) -> tuple[dict[str, Any], Any]:
        """Return each site's value, and the log Jacobian."""
        model, ppl = self.model, Unconstrained(position)
        sigma = model.response.noise_sd(model.response.sample_parameters(ppl)[1])
        coefficients, jacobian = model.sample_coefficients(ppl, sigma), ppl.reader.jacobian
        score = self.shifts - self.weights * (self.data.x @ coefficients.dense)
        # The finest grouping goes last, so that it can offset all the others.
        for k in np.argsort([term.levels for term in model.random], kind="stable"):
            own, name, root = self.levels[k], model.random[k].site, coefficients.roots[k][..., None]
            sums = jnp.zeros(own.mode.shape).at[:, own.codes].add(own.values * score)
            sums += times(own.information, own.mode)
            solved = BlockDiagonal(own.information, sums[:, None], (), ()).eliminate(root, [])[0]
            effects = solved.effects(ppl.values[name].T, jnp.zeros(0), [])
            ppl.values[name] = standardised(root, effects).T
            score -= self.weights * own.at_rows(effects - own.mode)
            jacobian -= solved.log_determinant / 2
        return ppl.values, jacobian

    def log_density(self, position: Any) -> Any:
        values, jacobian = self.sites(position)
        self.model(ppl := LogDensity(values), self.data)
        return ppl.total + jacobian

    def parameters(self, position: Any, noise: Any) -> tuple[Any, Any]:
        return self.model.parameters(Substituted(self.sites(position)[0]))

    @property
    def dimension(self) -> int:
        """How many unconstrained values the sites have."""
        room = sum(map(prod, site_shapes(self.model).values()))

        def unread(position: Any) -> Any:
            self.model.parameters(ppl := Unconstrained(position))
            return ppl.reader.free

        return room - jax.eval_shape(unread, jnp.zeros(room)).size


def sample(problem: Problem, rows: Rows, settings: Settings) -> Draws:
    """Return draws for a problem and its rows, whose random effects are level codes."""
    with float64():
        target = Conditioned.of(problem, rows)
        sizes = Sizes(target.dimension, problem.count, 0)
        tuning = _tuning(problem, target.model, sizes.position).under(settings)
        coefficients, hyper, stats = run_chains(target, sizes, settings, tuning)
    return Draws.of(problem, design.phi_of(problem, coefficients), hyper.copy(), stats)


def _tuning(problem: Problem, model: Regression, dimension: int) -> Tuning:
    if any(block.prior._local for block in problem.blocks):
        return Tuning(1000, 0.98, Kernel("diagonal"))  # a horseshoe's tails need short steps
    if len(model.random) > 1 and dimension <= _MOST_FOR_DENSE_MASS:
        return Tuning(1000, 0.9, Kernel("dense"))  # crossed groupings' means trade off
    return Tuning(500 if problem.estimated else 300, 0.9, Kernel("diagonal"))
