"""NumPyro's NUTS kernel with its warm-up, as a constant of the compiled code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from numpyro.infer.hmc import hmc

STATS = ("lp", "energy", "diverging", "n_steps", "acceptance_rate", "step_size")

# Takes a state, standard Normal noise for the momentum, and a key, to a state and its `STATS`.
Step = Callable[[Any, Any, Any], tuple[Any, list[Any]]]


@dataclass(frozen=True)
class Kernel:
    mass: str | None  # "diagonal" or "dense" to adapt it; None if the target is already whitened

    def room(self, dimension: int) -> int:
        """Return a bound on the numbers in a state."""
        return 32 + 12 * dimension + 5 * dimension**2 * (self.mass == "dense")

    def begin(
        self, potential: Any, start: Any, warmup: int, accept: Any, key: Any
    ) -> tuple[Any, Step]:
        """Return the first state, whose ``z`` is the position, and the step."""
        begin, sample = hmc(potential)
        first = begin(
            start,
            warmup,
            step_size=len(start) ** -0.25,
            adapt_mass_matrix=self.mass is not None,
            dense_mass=self.mass == "dense",
            target_accept_prob=accept,
            trajectory_length=None,
            rng_key=key,
        )

        def step(state: Any, standard: Any, key: Any) -> tuple[Any, list[Any]]:
            root = state.adapt_state.mass_matrix_sqrt
            momentum = root @ standard if self.mass == "dense" else root * standard
            state = _with_key(sample(_with_key(state, key)._replace(r=momentum)), None)
            stats = [-state.potential_energy, state.energy, state.diverging, state.num_steps]
            return state._replace(r=None), [*stats, state.accept_prob, state.adapt_state.step_size]

        # The first energy is never read, and dropping it spares compiling a momentum for it.
        return _with_key(first, None)._replace(energy=jnp.zeros(())), step


def _with_key(state: Any, key: Any) -> Any:
    return state._replace(rng_key=key, adapt_state=state.adapt_state._replace(rng_key=key))
