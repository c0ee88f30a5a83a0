"""Model comparison by leave-one-out cross-validation and by marginal likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._answers.predictions import score
from bayeslin._answers.queries import training_rows
from bayeslin._diagnostics import loo_by_group
from bayeslin._diagnostics.loo import loo
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import Fit
from bayeslin._sufficient import Rows


def compare(
    fits: Mapping[Any, Fit],
    data: Any,
    y: Any = None,
    *,
    by: Any = None,
    weights: Any = None,
    counts: Any = None,
    sigma: Any = None,
) -> pd.DataFrame:
    """Rank fits of the same rows and response by leave-one-out, best first.

    ``elpd`` is the sum of each row's log density given the others, with its standard error
    ``elpd_se``. ``elpd_diff`` is a fit's less the best one's, so never positive, and ``diff_se``
    is its paired standard error: a difference under two of those is weak. ``log_evidence`` is NaN
    where it is undefined. ``rmse`` is on the training rows and ``loo_rmse`` on rows left out.
    With ``by``, as in `Fit.loo`, whole groups are left out, and the errors are between groups.

    >>> data = bl.datasets.sine(40)
    >>> fits = {"line": bl.fit("y ~ x", data), "cubic": bl.fit("y ~ poly(x, 3)", data)}
    >>> list(bl.compare(fits, data).index)
    ['cubic', 'line']
    """
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise TypeError("`fits` must be a dict from name to fit, such as {'line': a, 'curve': b}.")
    first, pointwise, table = None, {}, {}
    roles = {"weights": weights, "counts": counts, "sigma": sigma}
    for name, fit in fits.items():
        try:
            rows = training_rows(fit._fitted, data, y, **roles)
        except ValueError as error:
            raise ValueError(f"Cannot compare {name!r}. {error}") from None
        first = first or (name, rows)
        _check_same(*first, name, rows)
        if by is None:
            left_out, times = loo(fit._fitted, rows), rows.counts
            squares = rows.counts @ left_out["residual"] ** 2
        else:
            folds = loo_by_group.folds_of(fit._fitted, rows, by, data, y, **roles)
            left_out = loo_by_group.loo(fit._fitted, rows, folds)
            times, squares = np.ones(len(left_out)), left_out["n"] @ left_out["rmse"] ** 2
        pointwise[name] = left_out["elpd"].to_numpy()
        table[name] = {
            "log_evidence": _evidence(fit._fitted.with_rows(rows)),
            "rmse": score(fit._fitted, rows, 0.95)["rmse"],
            "loo_rmse": np.sqrt(squares / rows.counts.sum()),
        }
    best = max(pointwise.values(), key=lambda elpd: np.nan_to_num(times @ elpd, nan=-np.inf))
    names = ("elpd", "elpd_se", "elpd_diff", "diff_se")
    for name, elpd in pointwise.items():
        sums = (*_total(elpd, times), *_total(elpd - best, times))
        table[name] = dict(zip(names, sums, strict=True)) | table[name]
    return pd.DataFrame.from_dict(table, orient="index").sort_values("elpd", ascending=False)


def _check_same(first: Any, expected: Rows, name: Any, rows: Rows) -> None:
    if not (rows.index.equals(expected.index) and np.array_equal(rows.counts, expected.counts)):
        raise ValueError(
            f"{first!r} and {name!r} are fits of different rows ({expected.counts.sum():.0f} and "
            f"{rows.counts.sum():.0f}), as when one uses a column with missing values. Drop those "
            "rows, and fit both again."
        )
    if not np.array_equal(rows.y, expected.y):
        raise ValueError(
            f"{first!r} and {name!r} have different responses, such as y and log(y), whose "
            "densities are on different scales. Give them the same left side."
        )


def _total(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the sum over the rows, and its standard error."""
    total, n = counts @ values, counts.sum()
    return total, np.sqrt(counts @ (values - total / n) ** 2 * n / max(n - 1, 1))


def _evidence(fitted: Fitted) -> float:
    try:
        return Fit(fitted).log_evidence
    except ValueError:
        return np.nan
