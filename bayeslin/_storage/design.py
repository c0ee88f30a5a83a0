"""Encode a design's state (levels, knots, centres), and validate it when decoding."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import Unreadable, require, take, take_list, take_number
from bayeslin._terms import Design
from bayeslin._terms.bases import Basis
from bayeslin._terms.categories import Category
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.evaluate import Functions
from bayeslin._terms.expressions import Call, UserFunction, walk
from bayeslin._terms.formula import columns_in
from bayeslin._terms.groups import level_columns
from bayeslin._terms.limits import MAX_COLUMNS
from bayeslin._terms.series import STATE_KEYS, Autoregression
from bayeslin._terms.smooths.coverage import Coverage
from bayeslin._terms.support import supports
from bayeslin._warnings import silenced

# The keys of a call's state, and how deeply the lists of numbers nest.
_DEPTHS = {
    "centre": 0,
    "unit": 0,
    **dict.fromkeys(STATE_KEYS, 0),
    "knots": 1,
    "shape": 1,
    "widths": 1,
    "corner": 1,
    "cells": 2,
    "centres": 2,
    "grid": 2,
    "penalties": 2,
    "modes": 3,
    "heights": 2,
    "range": 2,
    "recurrences": 3,
    "support": 3,
}
_AUXILIARY = {"trials", "censored", "low", "high"}


def encode(design: Design, pack: Packer) -> dict[str, Any]:
    saved = design.to_state() | {"response": design.response}
    if saved.get("functions"):
        found = [(at, _probe(design, at)) for at in (0.0, 0.3, 0.8)]
        saved["probes"] = [{"at": at, "row": pack(x)} for at, x in found if x is not None]
    return saved


def decode(saved: Any, unpack: Unpacker, functions: Functions) -> Design:
    take(saved, "intercept", bool)
    require(len(_distinct(saved, "names")) <= MAX_COLUMNS, "there are too many coefficients")
    for variable in take(saved, "variables", dict).values():
        _check_variable(variable)
    for name in take(saved, "zoned", dict) if "zoned" in saved else ():
        take(saved["zoned"], name, bool)
    if take(saved, "formula", str, None) is not None:
        _check_formula_fields(saved, functions)
    if "outcome" in saved:
        _check_outcome(take(saved, "outcome", dict))
    design = Design.from_state(saved, functions)
    require(design.intercept == saved["intercept"], "the formula has another intercept")
    require(design.intercept or design.names, "there are no coefficients")
    if not isinstance(design, FormulaDesign):
        require(tuple(design.variables) == design.names, "the variables are not the columns")
        require(all(v.kind != "category" for v in design.variables.values()), "X has a category")
        return replace(design, response=take(saved, "response", str))
    require(
        set(design.variables) == set(columns_in(design.parsed.atoms)),
        "the variables are not the formula's",
    )
    for atom in (design.parsed.response, *design.parsed.atoms):
        for node in walk(atom):
            if isinstance(node, Call):
                _check_call(node, design.state.get(node.text, {}))
    if design.functions:
        _check_functions(design, take(saved, "probes", list), unpack)
    return design


def _distinct(record: Any, key: str) -> list[str]:
    labels = take_list(record, key, str)
    require(len(set(labels)) == len(labels), f"`{key}` repeats a label")
    return labels


def _check_outcome(saved: Any) -> None:
    levels, scores = _distinct(saved, "levels"), take_list(saved, "scores", float)
    rising = np.isfinite(scores).all() and (np.diff(scores) > 0).all()
    require(len(levels) == len(scores) != 1 and rising, "the scores are not the categories'")
    require(set(_distinct(saved, "auxiliary")) <= _AUXILIARY, "an auxiliary column is unknown")
    take(saved, "checksum", int)
    for key in ("mean", "mean_offset"):
        take_number(saved, key)
    for key in ("sd", "trials", "censored"):
        require(take_number(saved, key) >= 0, f"`{key}` is negative")


def _check_variable(saved: Any) -> None:
    kind, levels = take(saved, "kind", str), _distinct(saved, "levels")
    require(kind in ("number", "date", "category"), "a variable is of no known kind")
    require(take_number(saved, "low") <= take_number(saved, "high"), "a range is reversed")
    if kind == "category":
        require(take(saved, "typical", str) in levels, "a typical level is not a level")
    else:
        take_number(saved, "typical")


def _check_formula_fields(saved: Any, functions: Functions) -> None:
    for key in ("columns", "dot"):
        _distinct(saved, key)
    if absent := [name for name in _distinct(saved, "functions") if name not in functions]:
        listed = ", ".join(f"{name!r}: ..." for name in absent)
        raise Unreadable(
            f"Its formula calls your own function `{absent[0]}`, and a file holds no code. "
            f"Pass it again: load(path, functions={{{listed}}})."
        )
    for text in take(saved, "state", dict):
        for key, value in (state := take(saved["state"], text, dict)).items():
            if key == "levels":
                require(_distinct(state, key), f"`{text}` has no levels")
            else:
                known = key in _DEPTHS and _is_numbers(value, _DEPTHS[key])
                require(known, f"`{key}` of `{text}` is not as it should be")
        if "penalties" in state:
            _check_surface(text, state)


def _check_surface(text: str, state: Any) -> None:
    sides, fault = [np.array(each) for each in state["penalties"]], f"`{text}` is not a surface"
    require(len(sides) == 2 and len(sides[0]) * len(sides[1]) <= MAX_COLUMNS + 1, fault)
    require(all(not each[:2].any() and (each[2:] > 0).all() for each in sides), fault)
    require(len(state["corner"]) == len(state["widths"]) == 2 and min(state["widths"]) > 0, fault)
    require(Coverage.from_state(state).occupied.any(), fault)


def _is_numbers(value: Any, depth: int) -> bool:
    if not depth:
        return type(value) in (int, float) and abs(value) <= np.finfo(float).max
    short = isinstance(value, list) and len(value) <= MAX_COLUMNS + 2
    return short and all(_is_numbers(each, depth - 1) for each in value)


def _check_call(call: Call, state: Any) -> None:
    """The call's state must give as many columns as it names."""
    what, fault = call.what, f"the state of `{call.text}` is incomplete"
    if isinstance(what, Category):
        levels = take(state, "levels", list)
        require(len(what.labels(levels, True)) == len(levels) - 1, fault)
    elif isinstance(what, Autoregression):
        require(state.keys() == set(STATE_KEYS) and state["step"] > 0, fault)
    elif isinstance(what, UserFunction):
        require(
            len(shape := take_list(state, "shape", int)) <= 1 and min(shape, default=0) >= 0, fault
        )
    elif isinstance(what, Basis):
        require(all(len(ends) == 2 for ends in state.get("range", ())), fault)
        binned = supports(what, state)
        require(len(binned) == len(what.breaks(state)), fault)
        require(all(len(n) == len(cuts) + 2 for cuts, *counts in binned for n in counts), fault)
        labels = what.labels(state, [""] * len(call.inputs))
        if "centres" in state:  # their product is allocated
            require(np.prod([float(len(c)) for c in state["centres"]]) == len(labels or ()), fault)
        found = what.apply(state, *np.zeros((len(call.inputs), 2)))
        require(found.shape == ((2,) if labels is None else (2, len(labels))), fault)


def _probe(design: Design, at: float) -> np.ndarray | None:
    """Return the design's row, then its offset, for made-up values; None if it has none there."""
    row = {}
    for name, variable in design.variables.items():
        value: Any = variable.typical
        if not variable.levels:
            value = variable.low + at * (variable.high - variable.low)
        row[name] = variable.column(np.array([value]))
    try:
        with silenced():
            found = design.encode(pd.DataFrame(row, index=[0]))
    except Exception:  # the user's function need not be defined between the rows that it saw
        return None
    x = found.x
    if len(design.names) <= MAX_COLUMNS and found.groups:
        x = level_columns(x, found.groups, design.groupings).toarray()
    elif found.groups:
        x = np.hstack([x, *(members.values for members in found.groups)])
    return np.append(x, 0.0 if found.offset is None else found.offset)


def _check_functions(design: FormulaDesign, probes: list[Any], unpack: Unpacker) -> None:
    """Another function under the old name would give wrong predictions without a sign."""
    require(len(probes) <= 3, "there are too many probes")
    width = len(design.names)
    if width > MAX_COLUMNS:
        width = design.width + sum(len(each.effects) for each in design.groupings)
    expected = [unpack(probe, "row", (width + 1,)) for probe in probes]
    margin = 1e-5 * np.abs(expected).max(axis=0, initial=0) + 1e-12  # allows for single precision
    for probe, row in zip(probes, expected, strict=True):
        found = _probe(design, take_number(probe, "at"))
        if found is None or (np.abs(found - row) > margin).any():
            raise Unreadable(
                f"The `functions` passed for {', '.join(f'`{f}`' for f in design.functions)} do "
                "not give the values that they gave when the fit was saved. Pass the same ones."
            )
