"""The posterior by the No-U-Turn sampler."""

from dataclasses import replace

import numpy as np

from bayeslin._engines.nuts import rowwise
from bayeslin._engines.nuts.chains import Sizes, Tuning, run_chains
from bayeslin._engines.nuts.kernels import Kernel
from bayeslin._engines.nuts.multimodality import search_modes
from bayeslin._engines.nuts.whiten import Whitened, whiten
from bayeslin._engines.settings import Settings
from bayeslin._jax import float64
from bayeslin._model import Problem
from bayeslin._posterior import Draws
from bayeslin._priors import Foreign

# With fewer residual degrees of freedom than this, sigma is far from Normal on any scale.
_FEW_ROWS = 20
_DENSE_MASS_LIMIT = 30  # dimensions, for which warm-up estimates a full covariance well
NEAR_NORMAL = Tuning(100, 0.8, Kernel(None))


def infer(problem: Problem, settings: Settings) -> Draws:
    """Return draws. Their diagnostics belong to the caller, who knows the parameters' names."""
    if problem.rows is not None:
        return rowwise.sample(problem, problem.rows, settings)
    with float64():
        whitened = whiten(problem)
        found, target = search_modes(problem, whitened), whitened.target
        whitened = replace(whitened, target=replace(target, axes=found.centred(target.axes)))
        sizes = Sizes(whitened.dimension, problem.size, problem.size * (target.joint is None))
        tuning = _tuning(problem, whitened).under(settings)
        u, values, stats = run_chains(whitened.target, sizes, settings, tuning)
    phi = whitened.centre + u @ whitened.basis.T
    hyper, free = np.split(values, [len(problem.hypers)], axis=2)
    found.check(np.vstack(list(free)), "NUTS")
    return Draws.of(problem, phi, hyper.copy(), stats)


def _tuning(problem: Problem, whitened: Whitened) -> Tuning:
    """Spend on adaptation in proportion to how far the target may be from a standard Normal."""
    priors = [each.prior for each in (*problem.hypers.parameters, *problem.blocks)]
    few_rows = problem.n - problem.size < _FEW_ROWS and not problem.sigma_known
    if any(isinstance(prior, Foreign) for prior in priors):
        mass = "dense" if whitened.dimension <= _DENSE_MASS_LIMIT else "diagonal"
        return Tuning(1000, 0.95, Kernel(mass))
    if problem.gaussian and any(block.prior._local for block in problem.blocks):
        return Tuning(300, 0.85, Kernel("diagonal"))
    if few_rows or not problem.only_sigma:
        return Tuning(300, 0.95, Kernel("diagonal"))
    return NEAR_NORMAL
