"""Marginal means, their differences, and average slopes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from bayeslin._engines.fitted import Fitted
from bayeslin._fit.contrasts import summarise
from bayeslin._fit.queries import reader
from bayeslin._fit.scenarios import Scenarios, labels_of, scenarios
from bayeslin._model.propriety import undetermined
from bayeslin._terms import Design
from bayeslin._terms.values import as_numbers, label_of
from bayeslin._warnings import warn

_MOST_PAIRS = 500_000


class Question(NamedTuple):
    variable: str
    data: Any
    by: Any
    at: Any
    equal: bool
    groups: Any
    counts: Any


class Linear(NamedTuple):
    """Quantities that are ``rows @ phi + offset``."""

    rows: Any
    offset: np.ndarray


def means(fitted: Fitted, asked: Question, prob: float) -> pd.DataFrame:
    design, cases = _cases(fitted, asked, vary=True)
    found, gap = _average(fitted, design, cases, lambda frame: _curve(fitted, design, frame))
    found = found._replace(offset=found.offset + fitted.problem.coordinates.level)
    return _table(fitted, found, cases.index, gap, prob)


def differences(fitted: Fitted, asked: Question, threshold: float, prob: float) -> pd.DataFrame:
    design, cases = _cases(fitted, asked, vary=True)
    labels = np.array([label_of(value) for value in cases.settings[asked.variable]], object)
    count, total = len(labels), len(cases.index)
    if not 0 < total * (count - 1) // 2 <= _MOST_PAIRS:
        raise ValueError(
            f"`{asked.variable}` has {count:,} value(s), which make {total * (count - 1) // 2:,} "
            f"pairs; there must be from 1 to {_MOST_PAIRS:,}. Choose the values with `at`."
        )
    (rows, offset), gap = _average(fitted, design, cases, lambda at: _curve(fitted, design, at))
    a, b = (np.add.outer(np.arange(0, total, count), k).ravel() for k in np.triu_indices(count, 1))
    index = cases.index[a].to_frame(index=False)
    index[asked.variable] = labels[b % count] + " - " + labels[a % count]
    found = Linear(rows[b] - rows[a], offset[b] - offset[a])
    return _table(fitted, found, index.set_index(list(index)).index, gap, prob, threshold)


def slopes(fitted: Fitted, asked: Question, prob: float) -> pd.DataFrame:
    design, cases = _cases(fitted, asked, vary=False)
    if labels_of(design, name := asked.variable):
        raise ValueError(f"`{name}` is a category, so it has no slope. Use `differences`.")
    found, gap = _average(fitted, design, cases, lambda at: _derivative(fitted, design, at, name))
    return _table(fitted, found, cases.index, gap, prob)


def _cases(fitted: Fitted, asked: Question, vary: bool) -> tuple[Design, Scenarios]:
    dataset, name = reader(fitted, asked.groups), asked.variable
    dataset = replace(dataset, design=dataset.design.without_noise())
    if not isinstance(name, str) or name not in fitted.dataset.design.without_noise().variables:
        raise ValueError(
            f"`variable` must name a predictor's column, one of "
            f"{list(dataset.design.variables)!r:.300}; found {name!r:.80}."
        )
    if name not in dataset.design.variables:
        raise ValueError(
            f"`{name}` only labels groups, whose effects the population leaves out. Use "
            "`group_effects`, or keep its grouping with `groups=`."
        )
    return dataset.design, scenarios(dataset, *asked[:5], asked.counts, vary)


def _curve(fitted: Fitted, design: Design, frame: pd.DataFrame) -> Linear:
    found = design.encode(frame)
    for grouping, members in zip(design.groupings, found.groups, strict=True):
        if members.new is not None:
            raise ValueError(
                f"`{grouping.name}` has no level {members.new[members.codes.argmin()]!r} in the "
                "fit. Leave that grouping out of `groups`, or use `contrast`, which takes new ones."
            )
    offset = np.zeros(len(frame)) if found.offset is None else found.offset
    return Linear(fitted.problem.coordinates.rows(found.x, found.groups), offset)


def _derivative(fitted: Fitted, design: Design, frame: pd.DataFrame, name: str) -> Linear:
    """By differences, so that it goes through every basis and the user's own functions."""
    variable = design.variables[name]
    x, span = as_numbers(name, frame[name], variable.kind), variable.high - variable.low or 1.0
    step = np.clip(1e-8 * np.abs(x), 1e-6 * span, 1e-3 * span)
    if variable.low > 0:  # there may be a log
        step = np.where(x > 0, np.minimum(step, 1e-3 * x), step)
    step = np.maximum(2.0 ** np.round(np.log2(step)), np.spacing(np.abs(x)))  # so x ± step is exact

    def change(times: int) -> Linear:
        ends = [frame.assign(**{name: variable.column(x + k * step)}) for k in (times, -times)]
        try:
            above, below = (_curve(fitted, design, end) for end in ends)
        except ValueError as error:
            _curve(fitted, design, frame)  # a fault in the rows themselves speaks for itself
            raise ValueError(
                f"The curve has no slope in `{name}` at some rows, since it ends there: {error}"
            ) from None
        return Linear(above.rows - below.rows, above.offset - below.offset)

    near, far = change(1), change(2)
    rise, twice = (np.abs(each.rows @ fitted.posterior.mean + each.offset) for each in (near, far))
    if (jumps := (rise > 0.75 * twice) & (rise > 1e-5 * fitted.problem.spread[-1])).any():
        raise ValueError(
            f"The curve jumps at {name} = {frame[name].iloc[jumps.argmax()]}, so it has no slope "
            "there. Choose other values with `at`, or use `differences`."
        )
    over = diags_array(1 / (12 * step))  # the five-point rule
    return Linear(over @ (8 * near.rows - far.rows), over @ (8 * near.offset - far.offset))


class _Gap(NamedTuple):
    """What the data leave open: a test of rows, and one row of the table that failed it."""

    test: Callable[[Any], np.ndarray]
    example: str


def _average(
    fitted: Fitted, design: Design, cases: Scenarios, of: Callable[[pd.DataFrame], Linear]
) -> tuple[Linear, _Gap]:
    problem, rows, offset, example = fitted.problem, None, np.zeros(len(cases.index)), ""
    plain = [k + design.intercept for t in design.terms if t.kind == "fixed" for k in t.columns]
    test = undetermined(problem, [0] * design.intercept + plain)
    for frame, target, weights in cases.chunks(problem.size):
        each, shape = of(frame), (len(offset), len(frame))
        summing = csr_array((weights, (target, np.arange(len(frame)))), shape)
        rows = summing @ each.rows if rows is None else rows + summing @ each.rows
        offset += summing @ each.offset
        if not example and (open_ := test(each.rows)).any():
            names = [n for n in design.variables if labels_of(design, n)] or design.variables
            row = frame.iloc[[open_.argmax()]]
            example = ", ".join(f"{name} = {row[name].iloc[0]}" for name in list(names)[:8])
    return Linear(rows, offset), _Gap(test, example)


def _table(
    fitted: Fitted,
    found: Linear,
    index: pd.Index,
    gap: _Gap,
    prob: float,
    threshold: float | None = None,
) -> pd.DataFrame:
    if gap.example and (open_ := gap.test(found.rows)).any():
        listed = ", ".join(map(repr, index[open_][:10].tolist())) + ", ..." * int(open_.sum() > 10)
        warn(
            f"The data do not determine {listed}: the prior fills in what they lack at "
            f"{gap.example}, as when that cell is empty or predictors are collinear. Leave such "
            "cells out with `at` or `by`, or fit without the term at fault."
        )
    return summarise(fitted, *found, prob, threshold).set_axis(index)
