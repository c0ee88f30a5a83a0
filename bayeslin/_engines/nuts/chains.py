"""Run Markov chains on a target density, each in its own thread."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bayeslin._engines.nuts.compiled import compiled
from bayeslin._engines.nuts.kernels import STATS, Kernel
from bayeslin._engines.settings import Settings
from bayeslin._jax import float64
from bayeslin._progress import progress_bar

# A chain returns to Python about this often, for the progress bar and Ctrl-C. A run's length is
# set in leapfrog steps, since one iteration can take a thousand times as many as the last.
_RUN_SECONDS = 0.3
_FIRST_RUN_WORK = 2**24  # leapfrog steps times the target's size: well under a second
# Iterations whose noise is drawn at once: 1 MB of it, and all of a short chain's.
_SHORT_BATCH, _LONGEST_BATCH, _BATCH_CELLS = 40, 1280, 2**17


class Target(Protocol):
    """A pytree, so that its numbers are arguments of the compiled sampler."""

    def log_density(self, position: Any) -> Any: ...

    def parameters(self, position: Any, noise: Any) -> tuple[Any, Any]:
        """Return the coefficients and the hyperparameters."""


class Sizes(NamedTuple):
    position: int
    coefficients: int
    noise: int  # standard Normals, to draw any coefficients that were integrated out


class Tuning(NamedTuple):
    warmup: int
    target_accept: float
    kernel: Kernel

    def under(self, settings: Settings) -> "Tuning":
        """Return the tuning with whatever the user chose."""
        return self._replace(
            warmup=self.warmup if settings.warmup is None else settings.warmup,
            target_accept=settings.target_accept or self.target_accept,
        )


def run_chains(
    target: Target, sizes: Sizes, settings: Settings, tuning: Tuning
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return the two `Target.parameters`, (chains, draws, ·), and the sampler's statistics."""
    (dimension, size, extra_noise), steps = sizes, tuning.warmup + settings.draws
    # Once, or every call would copy a large target.
    target, accept = jax.device_put((target, tuning.target_accept))
    batch = int(np.clip(_BATCH_CELLS // (dimension + extra_noise), _SHORT_BATCH, _LONGEST_BATCH))
    first_run = _FIRST_RUN_WORK / (1000 + sum(map(np.size, jax.tree.leaves(target))))
    # A step's noise is for its momentum, and for any coefficients that were integrated out.
    noise_shape = (batch, dimension + extra_noise)
    room = tuning.kernel.room(dimension)
    no_keys = np.zeros((batch, 1), np.uint32)
    shapes = (np.zeros(dimension), np.zeros(room), np.zeros(noise_shape), no_keys)
    constants = {"warmup": tuning.warmup, "kernel": tuning.kernel}
    advance = compiled(_advance, target, accept, *shapes, np.zeros(3), **constants)
    stop = threading.Event()

    def run(seed: np.random.SeedSequence) -> list[np.ndarray]:
        rng, parts = np.random.default_rng(seed), list[np.ndarray]()
        key_rng, start = rng.spawn(1)[0], rng.uniform(-2, 2, dimension)
        state, done, max_leapfrogs = np.zeros(room), 0, first_run
        with float64():
            while done < steps and not stop.is_set():
                began, at = time.perf_counter(), done % batch
                if not at:
                    noise = rng.standard_normal(noise_shape)
                    keys = key_rng.integers(2**32, size=no_keys.shape, dtype=np.uint32)
                limits = np.array([at, min(batch, at + steps - done), max_leapfrogs], float)
                state, *found = advance(target, accept, start, state, noise, keys, limits)
                part, reached, leapfrogs = map(np.asarray, found)
                parts.append(part[at:reached].copy())
                bar.update(len(parts[-1]))
                done += len(parts[-1])
                max_leapfrogs = 1 + leapfrogs * _RUN_SECONDS / (time.perf_counter() - began)
        return parts

    seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains)
    pool = ThreadPoolExecutor(min(len(seeds), os.cpu_count() or 1))
    with progress_bar(settings.progress, "NUTS", " steps", steps * len(seeds)) as bar:
        try:
            record = np.array([np.vstack(parts)[tuning.warmup :] for parts in pool.map(run, seeds)])
        finally:
            stop.set()
            pool.shutdown(wait=False)
    u, hyper, rest = np.split(record, [size, -len(STATS)], axis=2)
    if not (np.isfinite(u).all() and np.isfinite(rest[..., STATS.index("lp")]).all()):
        raise ValueError(
            "NUTS found no point where the density is finite. Check that the priors allow values "
            "on the scale of the data."
        )
    stats = {name: rest[..., k].copy() for k, name in enumerate(STATS)}
    stats |= {"diverging": stats["diverging"] > 0, "n_steps": stats["n_steps"].astype(int)}
    return u, hyper, stats


def _advance(
    target: Target,
    accept: Any,
    start: Any,
    saved: Any,
    noise: Any,
    keys: Any,
    limits: Any,
    *,
    warmup: int,
    kernel: Kernel,
) -> tuple[Any, ...]:
    """Go on from a ``saved`` state, or from ``start`` if that is all zeros.

    ``limits`` are the first and last steps of the noise, and the leapfrogs after which to return.
    The state travels as one flat vector, so starting and going on need one compilation, not two.
    """
    # This generator compiles fastest. A chain of its 32-bit keys would soon cycle, so each step
    # gets a fresh one, used only to build its trajectory.
    keys = jax.random.wrap_key_data(keys, impl="philox2x32")
    potential = jax.jit(lambda at: -target.log_density(at))
    first, step = kernel.begin(potential, start, warmup, accept, keys[0])
    fresh, unflatten = ravel_pytree(first)

    def body(carried: tuple[Any, ...]) -> tuple[Any, ...]:
        state, record, k, leapfrogs = carried
        standard, rest = noise[k, : len(start)], noise[k, len(start) :]
        state, stats = step(state, standard, keys[k])
        # Not batched after the loop: batched LAPACK in several chains can deadlock XLA's pool.
        parameters = target.parameters(state.z, rest)
        record = record.at[k].set(jnp.hstack([*parameters, *stats]))
        return state, record, k + 1, leapfrogs + stats[STATS.index("n_steps")]

    state = unflatten(jnp.where(saved.any(), saved[: len(fresh)], fresh))
    parts = jax.eval_shape(target.parameters, start, noise[0, len(start) :])
    blank = jnp.zeros((len(noise), sum(part.size for part in parts) + len(STATS)))
    state, *found = jax.lax.while_loop(
        lambda carried: (carried[2] < limits[1]) & (carried[3] < limits[2]),
        body,
        (state, blank, limits[0].astype(int), jnp.zeros(())),
    )
    return saved.at[: len(fresh)].set(ravel_pytree(state)[0]), *found
