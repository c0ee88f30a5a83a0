"""Leave-one-out cross-validation of the training rows, for every method."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslin._answers.predictions import score
from bayeslin._answers.queries import observations_of
from bayeslin._diagnostics import generalised_loo
from bayeslin._diagnostics.leave_group_out import design_and_response, problem_of
from bayeslin._diagnostics.plug_in_loo import cross_validate
from bayeslin._engines import choose, infer
from bayeslin._engines.fitted import Fitted
from bayeslin._posterior.leave_out import LeftOut, leave_out
from bayeslin._posterior.leave_out_series import Neighbours
from bayeslin._sufficient import Rows
from bayeslin._warnings import ConvergenceWarning, DataWarning, silenced, warn

_MAX_REFITS = 10  # each costs as much as the fit


def left_out(fitted: Fitted, rows: Rows) -> LeftOut:
    """For MAP it keeps the coefficients' uncertainty, so that the residuals are calibrated."""
    if not fitted.problem.noise.constant:
        fitted = fitted.with_rows(rows)
        found = Neighbours(fitted.problem, rows).leave_out(fitted.posterior)
        return found._replace(mean=found.mean + rows.offset + fitted.problem.coordinates.level)
    # Warnings about the data without one row would mislead.
    with silenced(DataWarning):
        found = leave_out(fitted.problem, fitted.posterior, observations_of(rows), fitted.solve)
    return found._replace(mean=found.mean + rows.offset)


def pit_values(fitted: Fitted, rows: Rows) -> np.ndarray:
    """Return leave-one-out PIT values, randomised for a discrete or censored response.

    Under the model they are uniform, and their Normal scores are the quantile residuals.
    """
    if fitted.problem.noise.additive:
        return left_out(fitted, rows).cdf
    return generalised_loo.pit(fitted, rows).randomised()


def loo(fitted: Fitted, rows: Rows) -> pd.DataFrame:
    additive = fitted.problem.noise.additive
    if not additive:
        mean, elpd, unreliable = generalised_loo.leave_rows_out(fitted, rows)
        found = LeftOut(mean, elpd, np.full(len(elpd), np.nan), unreliable)
    elif fitted.is_point:
        elpd, error, residual = cross_validate(fitted, rows)
        found = LeftOut(rows.y - residual, elpd, np.full(len(elpd), np.nan), error > 0)
    else:
        found = left_out(fitted, rows)
    if additive and fitted.method == "nuts" and found.unreliable.any():
        with silenced(DataWarning):
            found = _without_importance_sampling(fitted, rows, found)
    if (alone := np.isnan(found.log_density)).any():
        warn(
            f"Leave-one-out is NaN in {named(rows.index, alone)}: without such a row the posterior "
            "is improper, as when it is a category's only one. Use a proper prior."
        )
    if found.unreliable.any():
        warn(
            f"Leave-one-out is unreliable in {named(rows.index, found.unreliable)}: importance "
            "sampling fails for rows so influential, and refitting for each would take too long. "
            "Hold some rows out of the fit, and `score` them.",
            ConvergenceWarning,
        )
    residual = generalised_loo.residual(rows, found.mean)
    table = {"mean": found.mean, "residual": residual, "elpd": found.log_density}
    return pd.DataFrame(table, rows.index)


def _without_importance_sampling(fitted: Fitted, rows: Rows, found: LeftOut) -> LeftOut:
    """Redo the rows with a high Pareto k: by a method that integrates, or else by refitting."""
    if (method := choose(problem_of(fitted, rows))) != "nuts":
        other = left_out(fitted.with_rows(rows).refit(method=method, progress=False), rows)
        return LeftOut(*(np.where(found.unreliable, *p) for p in zip(other, found, strict=True)))
    if found.unreliable.sum() > _MAX_REFITS:
        return found
    for k in np.flatnonzero(found.unreliable):
        at = np.arange(len(rows.y)) == k
        rest, row = replace(rows, counts=rows.counts - at), rows.take(at)
        found.mean[k] = found.log_density[k] = np.nan
        found.unreliable[k] = False
        try:
            problem = problem_of(fitted, rest.take(rest.counts > 0))
        except ValueError:  # improper without the row
            continue
        _, problem, posterior = infer(problem, fitted.names, method, fitted.options.settings)
        x, y = design_and_response(problem, row)
        found.mean[k] = (row.y - y + x @ posterior.mean)[0]
        refitted = replace(fitted, problem=problem, posterior=posterior)
        found.log_density[k] = score(refitted, row, 0.5)["log_density"]
    return found


def named(index: pd.Index, chosen: np.ndarray) -> str:
    """Return the first few chosen rows' labels, for a message."""
    labels = [str(label) for label in index[chosen][:5]]
    more = int(chosen.sum()) - len(labels)
    return f"row{'s' * (len(labels) > 1)} {', '.join(labels)}" + f" and {more} more" * (more > 0)
