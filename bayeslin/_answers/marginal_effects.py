"""Estimated marginal means, their pairwise differences, and average marginal effects."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayeslin._answers.contrasts import check_counts, check_same_draws, check_threshold, summarise
from bayeslin._answers.derivatives import along_tangent, derivative
from bayeslin._answers.queries import at_typical, query_of
from bayeslin._answers.reference_grid import (
    Question,
    ReferenceGrid,
    is_numeric,
    labels_of,
    reference_grid,
)
from bayeslin._answers.response_averages import Averager
from bayeslin._answers.response_draws import blocks, warn_of_long_tails
from bayeslin._engines.fitted import Fitted
from bayeslin._likelihoods.links import Link, Log, Logit
from bayeslin._model.propriety import undetermined
from bayeslin._sufficient import NewRows
from bayeslin._terms import Design
from bayeslin._terms.design import Encoded
from bayeslin._terms.values import label_of
from bayeslin._warnings import silenced, warn

_MAX_PAIRS = 500_000  # those of 1,000 levels
# By `kind`: the scale on which two means are subtracted, and what takes the result back.
_KINDS = {"difference": (Link(), Link()), "ratio": (Log(), Log()), "odds_ratio": (Logit(), Log())}


class Linear(NamedTuple):
    """Quantities that are ``rows @ phi + offset``."""

    rows: Any
    offset: np.ndarray


class _Estimability(NamedTuple):
    """A test of which rows the data do not determine, and one row of the table that failed it."""

    test: Callable[[Any], np.ndarray]
    example: str


def means(fitted: Fitted, asked: Question, prob: float) -> tuple[pd.DataFrame, ReferenceGrid]:
    grid = reference_grid(fitted, asked, vary=True)
    if not fitted.is_linear:
        averager, draws = _response_draws(fitted, asked, grid)
        return _checked(fitted, averager.table(draws, prob, averager.draws.link), grid.index), grid
    found, estimability = _answer(fitted, asked, grid, partial(_curve, fitted, grid.design))
    found = found._replace(offset=found.offset + fitted.problem.coordinates.level)
    return _table(fitted, found, grid.index, estimability, prob), grid


def differences(
    fitted: Fitted, asked: Question, threshold: Any, prob: float, against: Any, kind: str
) -> pd.DataFrame:
    scale, back = _scales(fitted, kind)
    threshold = check_threshold(threshold) or float(back.inverse(0.0))
    grid = reference_grid(fitted, asked, vary=True)
    labels = np.array([label_of(value) for value in grid.settings[asked.variable]], object)
    count, total = len(labels), len(grid.index)
    pairs = total * (count - 1) // (2 if against is None else count)
    if not 0 < pairs <= _MAX_PAIRS:
        raise ValueError(
            f"`{asked.variable}` has {count:,} value(s), which make {pairs:,} pairs; there must be "
            f"from 1 to {_MAX_PAIRS:,}. Choose the values with `at`, or a control with `against`."
        )
    within = _pairs(asked.variable, labels.tolist(), against)
    a, b = (np.add.outer(np.arange(0, total, count), k).ravel() for k in within)
    index = grid.index[a].to_frame(index=False)
    sign = " - " if kind == "difference" else " / "
    index[asked.variable] = labels[b % count] + sign + labels[a % count]
    index = index.set_index(list(index)).index
    if not fitted.is_linear:
        averager, draws = _response_draws(fitted, asked, grid)
        with np.errstate(all="ignore"):
            draws = scale(draws)
            changes = (draws[:, b[at]] - draws[:, a[at]] for at in blocks(len(a), len(draws)))
            tables = [averager.table(back.inverse(each), prob, back, threshold) for each in changes]
        return _checked(fitted, pd.concat(tables), index)
    curve = partial(_curve, fitted, grid.design)
    found, estimability = _answer(fitted, asked, grid, curve, lambda means: means[b] - means[a])
    return _table(fitted, found, index, estimability, prob, threshold)


def _scales(fitted: Fitted, kind: Any) -> tuple[Link, Link]:
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"`kind` must be one of {list(_KINDS)}; found {kind!r}.")
    likelihood = fitted.problem.noise
    if kind == "ratio" and (likelihood.support[0] < 0 or likelihood.absorbs_intercept):
        raise ValueError(
            f'kind="ratio" needs a mean with a true zero, which {likelihood.title} models lack. '
            'Use kind="difference"; after log(y), its exp is a ratio of geometric means.'
        )
    if kind == "odds_ratio" and likelihood.support != (0, 1):
        raise ValueError(
            f'kind="odds_ratio" needs a mean that is a probability, and this fit is '
            f"{likelihood.title}. Use another `kind`; an ordinal fit's odds ratios are in "
            "`summary(exponentiate=True)`."
        )
    return _KINDS[kind]


def _pairs(variable: str, labels: list[str], against: Any) -> tuple[np.ndarray, ...]:
    """Return the positions of each pair's reference value, and of the other."""
    if against is None:
        return np.triu_indices(len(labels), 1)
    if np.ndim(against) or label_of(against) not in labels:
        raise ValueError(
            f"`against` must be one of the values of `{variable}` that are compared, "
            f"{labels!r:.300}; found {against!r:.80}."
        )
    control = labels.index(label_of(against))
    return np.full(len(labels) - 1, control), np.delete(np.arange(len(labels)), control)


def slopes(fitted: Fitted, asked: Question, prob: float) -> pd.DataFrame:
    grid, name = reference_grid(fitted, asked, vary=False), asked.variable
    if not is_numeric(grid.design, name):
        raise ValueError(f"`{name}` is a category, so it has no slope. Use `differences`.")

    if not fitted.is_linear:
        averager, draws = _response_draws(fitted, asked, grid, slope=True)
        return _checked(fitted, averager.table(draws, prob, Link()), grid.index)

    def slope(frame: pd.DataFrame) -> Linear:
        return Linear(*derivative(fitted, grid.design, frame, _encode(grid.design, frame), name))

    found, estimability = _answer(fitted, asked, grid, slope)
    return _table(fitted, found, grid.index, estimability, prob)


def _encode(design: Design, frame: pd.DataFrame) -> Encoded:
    found = design.encode(frame)
    for grouping, members in zip(design.groupings, found.groups, strict=True):
        if members.new is not None:
            raise ValueError(
                f"`{grouping.name}` has no level {members.new[members.codes.argmin()]!r} in the "
                'fit. Pass groups="population", or use `contrast`, which takes new levels.'
            )
    return found


def _curve(fitted: Fitted, design: Design, frame: pd.DataFrame) -> Linear:
    found = _encode(design, frame)
    offset = np.zeros(len(frame)) if found.offset is None else found.offset
    return Linear(fitted.problem.coordinates.rows(found.x, found.groups), offset)


def _response_draws(
    fitted: Fitted, asked: Question, grid: ReferenceGrid, slope: bool = False
) -> tuple[Averager, np.ndarray]:
    """Return (S, m) draws of each average of the mean response, or of its slope."""
    averager, design = Averager(fitted), grid.design

    def averages(grid: ReferenceGrid) -> np.ndarray:
        totals = averager.zeros(len(grid.index))
        for frame, target, weights in grid.chunks(fitted.problem.size):
            parts: list[tuple[Encoded, Any]] = [(found := _encode(design, frame), 1.0)]
            parts = along_tangent(fitted, design, frame, found, asked.variable) if slope else parts
            terms = []
            for each, factor in parts:
                rows = NewRows(each.x, each.offset, each.missing, each.groups, frame.index, None)
                terms.append((query_of(fitted, at_typical(rows, asked.groups)), factor))
            averager.add(totals, terms, target, weights)
        return totals

    draws = averages(grid)
    if asked.counts is None and fitted.dataset.roles.counts is True:
        check_same_draws(draws, averages(grid.reweighted()))
    with silenced():  # the rows have had their warnings
        linear, estimability = _average(fitted, grid, partial(_curve, fitted, design))
    _warn_if_inestimable(fitted, linear, grid.index, estimability)
    return averager, draws


def _checked(fitted: Fitted, table: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    warn_of_long_tails(fitted, table.to_numpy().T)
    return table.set_axis(index)


def _answer(
    fitted: Fitted,
    asked: Question,
    grid: ReferenceGrid,
    of: Callable[[pd.DataFrame], Linear],
    combine: Callable[[Any], Any] = lambda averages: averages,
) -> tuple[Linear, _Estimability]:
    averages, estimability = _average(fitted, grid, of)
    found = Linear(*map(combine, averages))
    if asked.counts is None and fitted.dataset.roles.counts is True:
        other = Linear(*map(combine, _average(fitted, grid.reweighted(), of)[0]))
        check_counts(fitted, found.rows, other.rows - found.rows, other.offset - found.offset)
    return found, estimability


def _average(
    fitted: Fitted, grid: ReferenceGrid, of: Callable[[pd.DataFrame], Linear]
) -> tuple[Linear, _Estimability]:
    design = grid.design
    problem, rows, offset, example = fitted.problem, None, np.zeros(len(grid.index)), ""
    fixed = [k + design.intercept for t in design.terms if t.kind == "fixed" for k in t.columns]
    test = undetermined(problem, [0] * design.intercept + fixed)
    for frame, target, weights in grid.chunks(problem.size):
        each, shape = of(frame), (len(offset), len(frame))
        summing = csr_array((weights, (target, np.arange(len(frame)))), shape)
        rows = summing @ each.rows if rows is None else rows + summing @ each.rows
        offset += summing @ each.offset
        if not example and (inestimable := test(each.rows)).any():
            names = [n for n in design.variables if labels_of(design, n)] or design.variables
            row = frame.iloc[[inestimable.argmax()]]
            example = ", ".join(f"{name} = {row[name].iloc[0]}" for name in list(names)[:8])
    return Linear(rows, offset), _Estimability(test, example)


def _table(
    fitted: Fitted,
    found: Linear,
    index: pd.Index,
    estimability: _Estimability,
    prob: float,
    threshold: float | None = None,
) -> pd.DataFrame:
    _warn_if_inestimable(fitted, found, index, estimability)
    return summarise(fitted, *found, prob, threshold).set_axis(index)


def _warn_if_inestimable(
    fitted: Fitted, found: Linear, index: pd.Index, estimability: _Estimability
) -> None:
    if (
        estimability.example
        and not fitted.is_prior
        and (inestimable := estimability.test(found.rows)).any()
    ):
        listed = ", ".join(map(repr, index[inestimable][:10].tolist())) + ", ..." * int(
            inestimable.sum() > 10
        )
        warn(
            f"The data do not determine {listed}: the prior fills in what they lack at "
            f"{estimability.example}, as when that cell is empty or predictors are collinear. "
            "Leave such cells out with `at` or `by`, or fit without the term at fault."
        )
