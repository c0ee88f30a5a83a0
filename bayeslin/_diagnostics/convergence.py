"""Convergence warnings for NUTS, and for a Normal approximation that crosses a prior's bound."""

from dataclasses import replace

import numpy as np

from bayeslin._engines.fitted import Fitted
from bayeslin._posterior import Draws, Mode
from bayeslin._priors import Foreign
from bayeslin._warnings import ConvergenceWarning, warn

_MAX_R_HAT, _MIN_ESS = 1.01, 400  # the thresholds of Vehtari et al. (2021)
_MIN_DISTANCE = 1.96  # in sds from a mode to a bound: the 95% interval then stays inside it


def near_bounds(fitted: Fitted) -> list[int]:
    """Return the coefficients whose mode is too near a bound of their prior for its curvature."""
    mode, problem, found = fitted.posterior, fitted.problem, []
    for block in (b for b in problem.blocks if isinstance(b.prior, Foreign)):
        if isinstance(mode, Mode):
            (low, high), (matrix, shift) = block.prior.bounds, problem.prior_map
            values = matrix[block.columns] @ mode.centre + shift[block.columns]
            reach = _MIN_DISTANCE * np.linalg.norm(matrix[block.columns] @ mode.root, axis=1)
            found += block.columns[~((low < values - reach) & (values + reach < high))].tolist()
    return found


def within_bounds(fitted: Fitted) -> Fitted:
    """Return the fit with no uncertainty for whatever depends on those coefficients."""
    if not (near := near_bounds(fitted)):
        return fitted
    directions = fitted.problem.phi_of(np.eye(fitted.problem.size)[:, near])
    return replace(fitted, posterior=replace(fitted.posterior, bounded=directions))  # type: ignore[call-arg]


def checked(fitted: Fitted) -> Fitted:
    """Return the fit, after one warning that lists whatever is wrong with its chains."""
    if near := near_bounds(fitted):
        warn(
            f"The mode of `{fitted.names[near[0]]}` is so near a bound of its prior that the "
            "curvature does not describe the posterior, so the sds and intervals that depend on it "
            'are NaN. For those, use method="nuts".',
            ConvergenceWarning,
        )
    if not isinstance(chains := fitted.posterior, Draws) or (table := fitted.diagnostics) is None:
        return fitted
    names, faults = [*fitted.names, *fitted.hyper_names.values()][fitted.shown], []
    table = table[fitted.shown]
    ess, r_hat = np.nan_to_num(table[:, 2:4].min(axis=1)), np.nan_to_num(table[:, 4])
    if diverged := int(np.sum(chains.stats.get("diverging", 0))):
        faults.append(
            f"{diverged} of {chains.nodes} draws diverged, so part of the posterior may be missed: "
            "raise `target_accept` towards 0.99, or use tighter priors."
        )
    if r_hat.max() > _MAX_R_HAT:
        faults.append(
            f"R-hat is {r_hat.max():.3f} for `{names[r_hat.argmax()]}`, above {_MAX_R_HAT}, so "
            "the chains disagree: raise `warmup` and `draws`."
        )
    if ess.min() < _MIN_ESS:
        faults.append(
            f"The effective sample size (ESS) is {ess.min():.0f} for `{names[ess.argmin()]}`, "
            f"below {_MIN_ESS}: raise `draws`."
        )
    if faults:
        warn(" ".join(["NUTS may be unreliable.", *faults]), ConvergenceWarning)
    return fitted
