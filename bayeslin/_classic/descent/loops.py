"""Gradient descent's loops in JAX. A call runs a block of epochs, and returns each one's result."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayeslin._classic.descent.objective import Objective
from bayeslin._jax import float64

Advance = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (coef (p,), steps (e,)) -> (e, p)


def batch_loop(objective: Objective) -> Advance:
    """Return full-gradient descent, which runs on the factor and never sees the rows."""

    def advance(coef: np.ndarray, steps: np.ndarray) -> np.ndarray:
        with float64():
            return np.asarray(_batch_epochs(coef, steps, objective.a, objective.b))

    return advance


def stochastic_loop(
    x: np.ndarray, y: np.ndarray, penalties: np.ndarray, batch_size: int, rng: np.random.Generator
) -> Advance:
    """Return descent on batches of rows, shuffled afresh for each epoch."""
    n = len(y)
    with float64():
        rows = jnp.asarray(x), jnp.asarray(y)

    def advance(coef: np.ndarray, steps: np.ndarray) -> np.ndarray:
        order = np.full((len(steps), n + -n % batch_size), -1)  # −1 pads the last batch
        order[:, :n] = [rng.permutation(n) for _ in steps]
        batches = order.reshape(len(steps), -1, batch_size)
        with float64():
            return np.asarray(_stochastic_epochs(coef, steps, batches, *rows, penalties / n))

    return advance


@jax.jit
def _batch_epochs(start: Array, steps: Array, a: Array, b: Array) -> Array:
    def epoch(coef: Array, step: Array) -> tuple[Array, Array]:
        coef = coef - step * ((a @ coef - b) @ a)
        return coef, coef

    return jax.lax.scan(epoch, start, steps)[1]


@jax.jit
def _stochastic_epochs(
    start: Array, steps: Array, batches: Array, x: Array, y: Array, row_penalties: Array
) -> Array:
    def epoch(coef: Array, plan: tuple[Array, Array]) -> tuple[Array, Array]:
        step, order = plan

        def update(coef: Array, batch: Array) -> tuple[Array, None]:
            real = batch >= 0
            residual = jnp.where(real, x[batch] @ coef - y[batch], 0.0)
            return coef - step * (residual @ x[batch] + real.sum() * row_penalties * coef), None

        coef = jax.lax.scan(update, coef, order)[0]
        return coef, coef

    return jax.lax.scan(epoch, start, (steps, batches))[1]
