"""Fits of the prior to data that have no response: a placeholder is read in its place."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.prior_summary import from_the_response
from bayeslin._io.sources import Source
from bayeslin._likelihoods import Likelihood
from bayeslin._sufficient.dataset import Dataset, hold
from bayeslin._sufficient.tables import category_columns
from bayeslin._terms.expressions import walk
from bayeslin._terms.formula import columns_in, parse_formula
from bayeslin._terms.response import Categories, Successes, Survival


def placeholder(count: int) -> np.ndarray:
    """Return values in the domain of any usual left side, such as a log, a root or a logit."""
    return np.random.default_rng(0).uniform(0.25, 0.75, count)


def with_response(formula: str, data: Any, functions: Any) -> tuple[Any, bool]:
    """Return the data with a placeholder for the response, and whether it needed one."""
    data = list(data) if isinstance(data, Iterator) else data
    source = Source(data)
    parsed = parse_formula(formula, source.columns, functions or {})
    predictors = columns_in(parsed.atoms)
    response = [name for name in columns_in([parsed.response]) if name not in predictors]
    absent = [name for name in response if name not in source.columns]
    if not absent and source.rows is not None:  # a planned study may have a blank column, or zeros
        table = next(source.frames(response))
        absent = response if all(table[name].nunique() < 2 for name in response) else []
    if not absent:
        return data, False
    source.categories = category_columns(parsed)
    frames = [
        frame.assign(**{name: _filled(parsed.response, name, frame) for name in absent})
        for frame in source.frames(source.columns)
    ]
    return frames[0] if len(frames) == 1 else frames, True


def _filled(response: Any, name: str, frame: Any) -> Any:
    """A Categorical takes its labels in turn. Otherwise a row is one failure, or one event."""
    dtype = frame[name].dtype if name in frame else None
    if isinstance(dtype, pd.CategoricalDtype) and (count := len(dtype.categories)) > 1:
        return pd.Categorical.from_codes(np.arange(len(frame)) % count, dtype=dtype)
    if isinstance(form := getattr(response, "what", None), Successes):
        return float(name not in columns_in(response.inputs[:1]))
    return 1.0 if isinstance(form, Survival) else placeholder(len(frame))


def rows_with_response(fitted: Fitted, data: Any, y: Any) -> tuple[Any, Any, bool]:
    """Return `with_response` for the rows that a method is given, if the fit is of the prior."""
    design = fitted.dataset.design
    if not fitted.is_prior or y is not None:
        return data, y, False
    if design.formula is None:
        return data, placeholder(len(data)), True
    data, absent = with_response(design.formula, data, getattr(design, "functions", None))
    return data, None, absent


def without_response(likelihood: Likelihood, first: Any, second: Any, **options: Any) -> Dataset:
    """Hold rows whose response is the placeholder."""

    def coding(name: str, found: Categories) -> dict[str, float]:
        if likelihood.absorbs_intercept and not found.text:
            raise ValueError(
                f"An ordinal prior needs the categories of `{name}`. Give a blank column that has "
                "them, as in pandas.Categorical([None] * n, categories=[...], ordered=True)."
            )
        return likelihood.categories(name, found)

    found = hold(first, second, coding, **options)
    assert found.design.outcome is not None
    outcome = replace(found.design.outcome, censored=0.0)
    return replace(found, design=replace(found.design, outcome=outcome))


def check_stated(fitted: Fitted) -> Fitted:
    """Return the fit, unless something in it was computed from the placeholder."""
    if not fitted.options.response_absent:
        return fitted
    design: Any = fitted.dataset.design
    if design.formula and any(
        getattr(node, "text", None) in design.state for node in walk(design.parsed.response)
    ):
        raise ValueError(
            f"`{design.response}` is computed from the response, which the data lack. Put the "
            "plain column on the left side, or add it to the data."
        )
    if unstated := from_the_response(fitted):
        listed = "; ".join(f"`{name}` ({option})" for name, option in list(unstated.items())[:8])
        raise ValueError(
            f"The response `{design.response}` is absent or constant, and these priors take their "
            f"{'scale' if fitted.is_linear else 'centre'} from it: {listed}. State them "
            "in the options in brackets, or add the response."
        )
    return fitted
