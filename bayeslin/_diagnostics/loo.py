"""Leave-one-out predictions of the training rows."""

import numpy as np
import pandas as pd

from bayeslin._answers.queries import observations_of
from bayeslin._diagnostics.plug_in_loo import cross_validate
from bayeslin._engines import choose
from bayeslin._engines.fitted import Fitted
from bayeslin._posterior.leave_out import LeftOut, leave_out
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._sufficient import Rows
from bayeslin._warnings import ConvergenceWarning, DataWarning, silenced, warn


def left_out(fitted: Fitted, rows: Rows) -> LeftOut:
    """For MAP it keeps the coefficients' uncertainty, so that the residuals are calibrated."""
    if not fitted.problem.noise.constant:
        fitted = fitted.with_rows(rows)
        found = Neighbours(fitted.problem, rows).leave_out(fitted.posterior)
        return found._replace(mean=found.mean + rows.offset + fitted.problem.coordinates.level)
    # What a fit without one row has to say of its data is no news of the user's.
    with silenced(DataWarning):
        found = leave_out(fitted.problem, fitted.posterior, observations_of(rows), fitted.solve)
    return found._replace(mean=found.mean + rows.offset)


def loo(fitted: Fitted, rows: Rows) -> pd.DataFrame:
    if fitted.is_point:
        elpd, error, residual = cross_validate(fitted, rows)
        found = LeftOut(rows.y - residual, elpd, np.full(len(elpd), np.nan), error > 0)
    else:
        found = left_out(fitted, rows)
    if (alone := np.isnan(found.log_density)).any():
        warn(
            f"Leave-one-out is NaN in {named(rows.index, alone)}: without such a row the posterior "
            "is improper, as when it is a category's only one. Use a proper prior."
        )
    if found.unreliable.any():
        advice = "Fit without such a row, and `score` it."
        if fitted.method == "nuts" and (better := choose(fitted.problem)) != "nuts":
            advice = f'Fit with method="{better}", which integrates the coefficients out.'
        warn(
            f"Leave-one-out is unreliable in {named(rows.index, found.unreliable)}: importance "
            f"sampling fails for a row so influential. {advice}",
            ConvergenceWarning,
        )
    table = {"mean": found.mean, "residual": rows.y - found.mean, "elpd": found.log_density}
    return pd.DataFrame(table, rows.index)


def named(index: pd.Index, chosen: np.ndarray) -> str:
    labels = [str(label) for label in index[chosen][:5]]
    more = int(chosen.sum()) - len(labels)
    return f"row{'s' * (len(labels) > 1)} {', '.join(labels)}" + f" and {more} more" * (more > 0)
