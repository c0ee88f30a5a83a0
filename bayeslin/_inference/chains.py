"""Run NumPyro's NUTS kernel on a target, a thread to a chain."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from bayeslin._compress.threads import serial_blas
from bayeslin._inference.compiled import compiled, float64
from bayeslin._inference.settings import Settings
from bayeslin._inference.target import Target
from bayeslin._inference.whiten import Whitened
from bayeslin._progress import progress_bar

# Steps between returns to Python, for the progress bar and Ctrl-C.
_LEG = 100
STATS = ("lp", "energy", "diverging", "n_steps", "acceptance_rate", "step_size")


class Tuning(NamedTuple):
    warmup: int
    target_accept: float
    mass: str | None  # "diagonal" or "dense" to adapt it; None where whitening is enough


def run_chains(
    whitened: Whitened, settings: Settings, tuning: Tuning
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return u and the hyper parameters, (chains, draws, ·), and the sampler's statistics."""
    size, dimension = len(whitened.centre), whitened.dimension
    legs = -(-(tuning.warmup + settings.draws) // _LEG)
    seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains)
    target, fixed = jax.device_put((whitened.target, tuning.target_accept))
    shape = {"warmup": tuning.warmup, "mass": tuning.mass}
    blank = np.zeros(dimension), np.zeros(2, np.uint32)
    begin = compiled(_begin, target, fixed, *blank, **shape)
    # Only coefficients that were integrated out need noise to be drawn.
    noise_shape = (_LEG, size if target.joint is None else 0)
    state = begin(target, fixed, *blank)
    advance = compiled(_advance, target, fixed, state, np.zeros(noise_shape), **shape)
    stop = threading.Event()

    def run(seed: np.random.SeedSequence) -> list[np.ndarray]:
        rng, parts = np.random.default_rng(seed), []
        with float64():
            key = rng.integers(2**32, size=2, dtype=np.uint32)
            state = begin(target, fixed, rng.uniform(-2, 2, dimension), key)
            while len(parts) < legs and not stop.is_set():
                state, part = advance(target, fixed, state, rng.standard_normal(noise_shape))
                parts.append(np.asarray(part))
                bar.update(_LEG)
        return parts

    total, workers = legs * _LEG * len(seeds), min(len(seeds), os.cpu_count() or 1)
    with (
        progress_bar(settings.progress, "NUTS", " steps", total) as bar,
        serial_blas(),
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            record = np.array(list(pool.map(run, seeds))).reshape(len(seeds), legs * _LEG, -1)
        finally:
            stop.set()
    record = record[:, tuning.warmup : tuning.warmup + settings.draws]
    u, hyper, rest = np.split(record, [size, record.shape[2] - len(STATS)], axis=2)
    stats = {name: rest[..., k].copy() for k, name in enumerate(STATS)}
    stats |= {"diverging": stats["diverging"] > 0, "n_steps": stats["n_steps"].astype(int)}
    return u, hyper.copy(), stats


def _kernel(
    target: Target, accept: Any, position: Any, key: Any, warmup: int, mass: str | None
) -> tuple[Any, Any]:
    begin, step = hmc(lambda at: -target.log_density(at))
    state = begin(
        position,
        warmup,
        step_size=len(position) ** -0.25,
        adapt_mass_matrix=mass is not None,
        dense_mass=mass == "dense",
        target_accept_prob=accept,
        trajectory_length=None,
        rng_key=key,
    )
    return state, step


def _begin(target: Target, accept: Any, position: Any, key: Any, **shape: Any) -> Any:
    return _kernel(target, accept, position, key, **shape)[0]


def _advance(target: Target, accept: Any, state: Any, noise: Any, **shape: Any) -> Any:
    step = _kernel(target, accept, state.z, state.rng_key, **shape)[1]

    def body(state: Any, noise: Any) -> tuple[Any, Any]:
        state = step(state)
        stats = [-state.potential_energy, state.energy, state.diverging, state.num_steps]
        stats += [state.accept_prob, state.adapt_state.step_size]
        return state, jax.numpy.hstack([*target.parameters(state.z, noise), *stats])

    return jax.lax.scan(body, state, noise)
