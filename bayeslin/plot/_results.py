"""What plots read of the results that they are given."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._classic.local import LocalFit, NeighborsFit
from bayeslin._engines.fitted import Fitted
from bayeslin._fit import Fit, fitted_of
from bayeslin._sufficient import Dataset
from bayeslin._terms import Design


def is_fit(result: Any) -> bool:
    return isinstance(result, Fit)


def dataset_of(fit: Any, smoothers: bool = False) -> Dataset:
    if smoothers and isinstance(fit, LocalFit | NeighborsFit):
        return fit._dataset
    if smoothers and not isinstance(fit, Fit):
        raise TypeError(
            "`fit` must be the result of bl.fit, bl.local or bl.neighbors; found "
            f"{type(fit).__name__}."
        )
    return fitted_of(fit).dataset


def mean_response(fitted: Fitted, table: pd.DataFrame, design: Design | None = None) -> np.ndarray:
    """Return the ``mean`` of a prediction, without the cost of its intervals."""
    encoded, where = (design or fitted.dataset.design).encode(table), fitted.problem.coordinates
    level = where.level + (0 if encoded.offset is None else encoded.offset)
    return where.rows(encoded.x, encoded.groups) @ fitted.posterior.mean + level


def fixed_effects(fitted: Fitted) -> list[str]:
    """Return the coefficients that are not a smooth's or a group's, without the intercept."""
    design = fitted.dataset.design
    return [design.names[k] for term in design.terms if term.kind == "fixed" for k in term.columns]


def check_names(given: Any, known: Sequence[Any], option: str = "parameters") -> list[Any]:
    """Return one name or several as a list, each being among those ``known``."""
    names = [given] if isinstance(given, str | int) else list(given)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"`{option}` must hold at least one name, each once; found {names}.")
    for name in (name for name in names if name not in known):
        close = difflib.get_close_matches(str(name), list(map(str, known)), 10, cutoff=0)
        raise ValueError(f"`{option}` names {name!r}, which is not among {close}.")
    return names
