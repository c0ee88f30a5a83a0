"""Accessors for the results that plots are given, and checks of the names asked for."""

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
from bayeslin._terms.values import label_of
from bayeslin.plot._theme import short

_DEFAULT_PANELS, _MAX_PANELS = 24, 100  # what a page shows legibly, and what a poster does


def is_fit(result: Any) -> bool:
    return isinstance(result, Fit)


def is_prior(result: Any) -> bool:
    return is_fit(result) and fitted_of(result).is_prior


def is_plug_in(result: Any) -> bool:
    return is_fit(result) and fitted_of(result).is_point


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
    """Return the names of the fixed effects, without the intercept."""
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


def panel_levels(by: Any, known: Sequence[str], levels: Any) -> tuple[list[str], str]:
    """Return the levels that get a panel, and a note if others do not."""
    if levels is None:
        even = np.linspace(0, len(known) - 1, min(len(known), _DEFAULT_PANELS)).round()
        names = [known[k] for k in even.astype(int)]
    else:
        names = check_names(map(label_of, pd.Series(levels)), known, "levels")
    if len(names) > _MAX_PANELS:
        raise ValueError(f"`levels` takes {_MAX_PANELS} at most; found {len(names)}.")
    return names, f"{len(names)} of {len(known):,} levels of {short(by)}" * (
        len(names) < len(known)
    )
