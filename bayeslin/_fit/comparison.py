"""Model comparison by leave-one-out cross-validation and by marginal likelihood."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._answers.jacobian import log_jacobian, shared_response
from bayeslin._answers.predictions import score
from bayeslin._answers.queries import training_rows, usable_table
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
    """Rank fits of the same rows by leave-one-out, best first.

    ``elpd`` is the sum of each row's log density given the others, with its standard error
    ``elpd_se``. ``elpd_diff`` is a fit's less the best one's, so never positive, and ``diff_se``
    is its paired standard error: a difference under two of those is weak. ``log_evidence`` is NaN
    where it is undefined. ``rmse`` is on the training rows and ``loo_rmse`` on rows left out.
    With ``by``, as in `Fit.loo`, whole groups are left out, and the errors are between groups.

    If the left sides differ, as ``y`` and ``log(y)`` do, each one's Jacobian puts ``elpd`` and
    ``log_evidence`` on the scale of the column. A transformed fit's two ``rmse`` are then NaN.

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
    data = list(data) if isinstance(data, Iterator) else data  # each fit reads it
    roles = {"weights": weights, "counts": counts, "sigma": sigma}
    fitteds, all_rows, pointwise, table = {}, {}, {}, {}
    for name, fit in fits.items():
        try:
            fitteds[name] = fit._fitted.require_own_posterior("compare")
            all_rows[name] = training_rows(fit._fitted, data, y, **roles)
        except ValueError as error:
            raise ValueError(f"Cannot compare {name!r}. {error}") from None
    _check_same_rows(all_rows)
    _check_same_measure(fitteds, all_rows)
    jacobians = _log_jacobians(fitteds, all_rows, data, roles)
    for name, fitted in fitteds.items():
        rows, jacobian = all_rows[name], jacobians.get(name, 0 * all_rows[name].y)
        if by is None:
            left_out, times = loo(fitted, rows), rows.counts
            squares, shift = rows.counts @ left_out["residual"] ** 2, jacobian
        else:
            folds = loo_by_group.folds_of(fitted, rows, by, data, y, **roles)
            left_out = loo_by_group.loo(fitted, rows, folds)
            times, squares = np.ones(len(left_out)), left_out["n"] @ left_out["rmse"] ** 2
            shift = np.bincount(folds.codes, rows.counts * jacobian)
        pointwise[name] = left_out["elpd"].to_numpy() + shift
        errors = {
            "rmse": score(fitted, rows, 0.95)["rmse"],
            "loo_rmse": np.sqrt(squares / rows.counts.sum()),
        }
        table[name] = {"log_evidence": _evidence(fitted.with_rows(rows)) + rows.counts @ jacobian}
        table[name] |= dict.fromkeys(errors, np.nan) if jacobian.any() else errors
    best = max(pointwise.values(), key=lambda elpd: np.nan_to_num(times @ elpd, nan=-np.inf))
    names = ("elpd", "elpd_se", "elpd_diff", "diff_se")
    for name, elpd in pointwise.items():
        sums = (*_total(elpd, times), *_total(elpd - best, times))
        table[name] = dict(zip(names, sums, strict=True)) | table[name]
    return pd.DataFrame.from_dict(table, orient="index").sort_values("elpd", ascending=False)


def _check_same_rows(all_rows: Mapping[Any, Rows]) -> None:
    (first, expected), *others = all_rows.items()
    for name, rows in others:
        if not (rows.index.equals(expected.index) and np.array_equal(rows.counts, expected.counts)):
            raise ValueError(
                f"{first!r} and {name!r} are fits of different rows ({expected.counts.sum():.0f} "
                f"and {rows.counts.sum():.0f}), as when one uses a column with missing values. "
                "Drop those rows, and fit both again."
            )


def _check_same_measure(fitteds: Mapping[Any, Fitted], all_rows: Mapping[Any, Rows]) -> None:
    """A probability and a density have different units, so neither is the larger."""
    (first, expected), *others = all_rows.items()
    discrete = fitteds[first].problem.noise.discrete
    for name, rows in others:
        if fitteds[name].problem.noise.discrete != discrete:
            raise ValueError(
                f"One of {first!r} and {name!r} gives the response a probability, and the other a "
                "density, so their `elpd` cannot be compared. Compare the `rmse` of `score`."
            )
        same = all(
            np.all(rows.auxiliary.get(key, usual) == expected.auxiliary.get(key, usual))
            for key, usual in (("censored", 0), ("trials", 1))
        )
        if not same or (discrete and not np.array_equal(rows.y, expected.y)):
            raise ValueError(
                f"{first!r} and {name!r} have different responses, trials or censoring. Give them "
                "the same left side."
            )


def _log_jacobians(
    fitteds: Mapping[Any, Fitted], all_rows: Mapping[Any, Rows], data: Any, roles: dict[str, Any]
) -> dict[Any, np.ndarray]:
    """Return each fit's, in each row; none if the fits have the same left side."""
    first, *others = all_rows.values()
    if all(np.array_equal(rows.y, first.y) for rows in others):
        return {}
    designs = {name: fitted.dataset.design for name, fitted in fitteds.items()}
    if (column := shared_response(list(designs.values()))) is None:
        sides = ", ".join(dict.fromkeys(f"`{each.response}`" for each in designs.values()))
        raise ValueError(
            f"The fits have different responses, {sides}, with no column in common. Write each "
            "left side as a function of one column, as in y and log(y)."
        )
    return {
        name: log_jacobian(design, usable_table(fitteds[name], data, **roles), column)
        for name, design in designs.items()
    }


def _total(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the sum over the rows, and its standard error."""
    total, n = counts @ values, counts.sum()
    return total, np.sqrt(counts @ (values - total / n) ** 2 * n / max(n - 1, 1))


def _evidence(fitted: Fitted) -> float:
    try:
        return Fit(fitted).log_evidence
    except ValueError:
        return np.nan
