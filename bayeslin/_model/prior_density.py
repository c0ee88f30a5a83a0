"""The log prior density at draws of the parameters, for power-scaling sensitivity analysis.

Only the top level is counted. The Normal distribution of a smooth's or a grouping's effects is
part of the model's structure, and is left out.
"""

import numpy as np

from bayeslin._model.problem import Block, Problem
from bayeslin._numerics.triangular import r_factor
from bayeslin._priors import HalfCauchy


def of_coefficients(problem: Problem, phi: np.ndarray, hyper: np.ndarray) -> np.ndarray:
    """Return (draws, size) terms that add up to the log density; NaN where an sd is estimated."""
    (matrix, shift), found = problem.prior_map, np.full((len(phi), problem.size), np.nan)
    for block in (block for block in problem.blocks if not block.estimated):
        values = phi[:, : problem.size] @ matrix[block.columns].T + shift[block.columns]
        found[:, block.columns] = _log_density(block, values, problem.hypers.sigma(hyper)[:, None])
    return found


def _log_density(block: Block, values: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    if not block.gaussian:
        return block.prior._log_density(values)
    root, scale = block.precision_root[0], sigma if block.prior._scales_with_sigma else 1.0
    logs = np.log(np.abs(np.diagonal(r_factor(root))))  # they add up to log |root|
    z = (values - block.loc) @ root.T / scale
    return logs - np.log(scale) - (z**2 + np.log(2 * np.pi)) / 2


def of_hyperparameters(problem: Problem, hyper: np.ndarray) -> dict[str, np.ndarray]:
    """Return (draws,) for each hyperparameter, or for each set that has a joint prior."""
    found = {}
    for part, at in problem.hypers.places.items():
        block = getattr(part, "block", None)
        if not (names := [each.name for each in part.parameters if not each.known]):
            continue
        joint = "noise" if problem.noise.additive else "likelihood"
        name = names[0] if len(names) == 1 else block.name if block else joint
        if block and block.prior._local:
            scale = problem.horseshoe_scales(block)[0] * problem.hypers.sigma(hyper)
            found[name] = HalfCauchy()._log_density(hyper[:, at[0]] / scale) - np.log(scale)
        else:
            found[name] = part.log_prior(hyper[:, at], mode=True)
    return found
