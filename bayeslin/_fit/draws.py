"""Joint draws of the parameters, as they are reported."""

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted, check_size
from bayeslin._posterior import Draws
from bayeslin._posterior.base import draw_blocks
from bayeslin._warnings import ConvergenceWarning, warn


def as_reported(fitted: Fitted, phi: np.ndarray) -> np.ndarray:
    """Turn draws of phi into the coefficients, in place."""
    for at in draw_blocks(*phi.shape):
        phi[at] = fitted.coefficients(phi[at])
    return phi


def draws_table(fitted: Fitted, n: int, rng: np.random.Generator) -> pd.DataFrame:
    posterior, names = fitted.posterior, fitted.hyper_names
    check_size(n * (len(fitted.names) + len(posterior.hypers)), "The draws", "Lower `n`.")
    posterior.check_drawable(fitted.reported[0])
    if isinstance(posterior, Draws) and not fitted.is_prior and n > posterior.nodes:
        warn(
            f"The fit has {posterior.nodes:,} draws, so {n:,} repeat some. Lower `n`, or fit with "
            "more `draws`.",
            ConvergenceWarning,
        )
    phi, hyper = posterior.sample(rng, n)
    fitted.problem.without_intercept(phi, hyper)
    coef = as_reported(fitted, phi)[:, fitted.shown]
    table = pd.DataFrame(coef, columns=fitted.names[fitted.shown], copy=False)
    reported = fitted.problem.hypers.reported(hyper)[:, list(names)]
    others = pd.DataFrame(reported, columns=list(names.values()))
    return pd.concat([table, others], axis=1).rename_axis("draw")
