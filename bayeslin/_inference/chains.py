"""Run NumPyro's NUTS kernel on a target, a thread to a chain."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import hmc

from bayeslin._inference.compiled import compiled, float64
from bayeslin._inference.settings import Settings
from bayeslin._inference.target import Target
from bayeslin._inference.whiten import Whitened
from bayeslin._progress import progress_bar

_STATS = ("lp", "energy", "diverging", "n_steps", "acceptance_rate", "step_size")
# A chain returns to Python about this often, for the progress bar and Ctrl-C.
_LEG_SECONDS = 0.3
_FIRST_LEG, _LONGEST_LEG, _LEG_CELLS = 40, 1280, 2**17


class Tuning(NamedTuple):
    warmup: int
    target_accept: float
    mass: str | None  # "diagonal" or "dense" to adapt it; None where whitening is enough


def run_chains(
    whitened: Whitened, settings: Settings, tuning: Tuning
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return u and the hyper parameters, (chains, draws, ·), and the sampler's statistics."""
    size, dimension, steps = (
        len(whitened.centre),
        whitened.dimension,
        tuning.warmup + settings.draws,
    )
    target, accept = jax.device_put((whitened.target, tuning.target_accept))
    longest = int(np.clip(_LEG_CELLS // size, _FIRST_LEG, _LONGEST_LEG))
    # Only coefficients that were integrated out need noise to be drawn.
    noise_shape = (longest, size if target.joint is None else 0)
    # Room for the kernel's state: a few vectors, and a few matrices under a dense mass.
    room = 32 + 12 * dimension + 5 * dimension**2 * (tuning.mass == "dense")
    shapes = (np.zeros(dimension), np.zeros(2, np.uint32), np.zeros(room), np.zeros(noise_shape))
    constants = {"warmup": tuning.warmup, "mass": tuning.mass}
    advance = compiled(_advance, target, accept, *shapes, np.int32(0), **constants)
    stop = threading.Event()

    def run(seed: np.random.SeedSequence) -> list[np.ndarray]:
        rng, parts = np.random.default_rng(seed), list[np.ndarray]()
        start, key = rng.uniform(-2, 2, dimension), rng.integers(2**32, size=2, dtype=np.uint32)
        state, done, count = np.zeros(room), 0, _FIRST_LEG
        with float64():
            while done < steps and not stop.is_set():
                count, began = min(count, longest, steps - done), time.perf_counter()
                noise = np.zeros(noise_shape)
                rng.standard_normal(out=noise[:count])
                state, part = advance(target, accept, start, key, state, noise, np.int32(count))
                parts.append(np.asarray(part)[:count])
                bar.update(count)
                done += count
                count = 1 + int(count * _LEG_SECONDS / (time.perf_counter() - began))
        return parts

    seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains)
    with (
        progress_bar(settings.progress, "NUTS", " steps", steps * len(seeds)) as bar,
        ThreadPoolExecutor(min(len(seeds), os.cpu_count() or 1)) as pool,
    ):
        try:
            record = np.array([np.vstack(parts)[tuning.warmup :] for parts in pool.map(run, seeds)])
        finally:
            stop.set()
    u, hyper, rest = np.split(record, [size, record.shape[2] - len(_STATS)], axis=2)
    stats = {name: rest[..., k].copy() for k, name in enumerate(_STATS)}
    stats |= {"diverging": stats["diverging"] > 0, "n_steps": stats["n_steps"].astype(int)}
    return u, hyper.copy(), stats


def _advance(
    target: Target,
    accept: Any,
    start: Any,
    key: Any,
    saved: Any,
    noise: Any,
    count: Any,
    *,
    warmup: int,
    mass: str | None,
) -> tuple[Any, Any]:
    """Take ``count`` steps from a ``saved`` state, or from ``start`` if that is all zeros.

    The state travels as one flat vector, so starting and going on need one compilation, not two.
    """
    begin, step = hmc(jax.jit(lambda at: -target.log_density(at)))
    fresh, unflatten = ravel_pytree(
        begin(
            start,
            warmup,
            step_size=len(start) ** -0.25,
            adapt_mass_matrix=mass is not None,
            dense_mass=mass == "dense",
            target_accept_prob=accept,
            trajectory_length=None,
            rng_key=key,
        )
    )

    def body(k: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        state = step(carried[0])
        stats = [-state.potential_energy, state.energy, state.diverging, state.num_steps]
        stats += [state.accept_prob, state.adapt_state.step_size]
        # Not batched after the loop: batched LAPACK in several chains can deadlock XLA's pool.
        parameters = target.parameters(state.z, noise[k])
        return state, carried[1].at[k].set(jnp.hstack([*parameters, *stats]))

    state = unflatten(jnp.where(saved.any(), saved[: len(fresh)], fresh))
    width = sum(part.size for part in jax.eval_shape(target.parameters, start, noise[0]))
    blank = jnp.zeros((len(noise), width + len(_STATS)))
    state, record = jax.lax.fori_loop(0, count, body, (state, blank))
    return saved.at[: len(fresh)].set(ravel_pytree(state)[0]), record
