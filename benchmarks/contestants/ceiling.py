"""The most that bayeslin could reach on NumPyro's kernel, if all its other work were free."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from bayeslin._engines.nuts.chains import run_chains
from bayeslin._engines.nuts.engine import NEAR_NORMAL
from bayeslin._engines.settings import Settings
from bayeslin._jax import float64
from benchmarks.contestants import CHAINS, Job
from benchmarks.problems import Problem


class _StandardNormal(NamedTuple):
    joint: float = 0.0  # not None: nothing is integrated out

    def log_density(self, position):
        return -0.5 * (position**2).sum()

    def parameters(self, position, noise):
        return position, position[:0]


def nuts(problem: Problem, draws: int, dimension: int) -> Job:
    """Time the chains alone on a perfectly whitened posterior: no design and no summary."""
    whitened = SimpleNamespace(
        target=_StandardNormal(), centre=np.zeros(dimension), dimension=dimension
    )

    def work(seed):
        with float64():
            settings = Settings(draws, CHAINS, seed=seed, progress=False)
            return run_chains(whitened, settings, NEAR_NORMAL)[0]

    return Job(work, np.asarray)
