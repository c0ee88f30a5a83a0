"""Warn when Markov chains cannot be trusted."""

import numpy as np

from bayeslin._engines.fitted import Fitted
from bayeslin._posterior import Draws
from bayeslin._warnings import ConvergenceWarning, warn

_MAX_R_HAT, _MIN_ESS = 1.01, 400


def checked(fitted: Fitted) -> Fitted:
    """Return the fit, after one warning that lists whatever is wrong with its chains."""
    if not isinstance(chains := fitted.posterior, Draws) or (table := fitted.diagnostics) is None:
        return fitted
    names, faults = [*fitted.names, *fitted.hyper_names.values()], []
    ess, r_hat = np.nan_to_num(table[:, 2:4].min(axis=1)), np.nan_to_num(table[:, 4])
    if diverged := int(chains.stats["diverging"].sum()):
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
