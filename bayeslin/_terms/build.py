"""Build a design: find its levels, knots and centres from rows that may come in chunks."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms.ambiguities import check_meaning, check_times
from bayeslin._terms.bases import Basis, State
from bayeslin._terms.categories import Category, check_blanks, check_text
from bayeslin._terms.design import Design, formula_design
from bayeslin._terms.evaluate import Evaluator, Functions
from bayeslin._terms.expressions import Atom, Call, Column, UserFunction, walk
from bayeslin._terms.formula import Formula, columns_in, parse_formula
from bayeslin._terms.noise_design import times_of
from bayeslin._terms.series import Autoregression
from bayeslin._terms.summaries import LevelCounts, Moments
from bayeslin._terms.support import Support, support_state
from bayeslin._terms.values import (
    Labels,
    Variable,
    column_of,
    kind_of,
    missing_column,
    repeated_column,
    zones_in,
)


def used_columns(
    formula: str,
    available: Sequence[str],
    functions: Functions | None = None,
    exclude: Collection[str] = (),
) -> tuple[str, ...]:
    """Return the columns that the formula reads, after checking that the table has each once."""
    parsed = parse_formula(formula, available, _checked(functions), exclude)
    used, counts = columns_in([parsed.response, *parsed.atoms]), pd.Index(available)
    for name in (*parsed.mentioned, *used):
        if name not in counts:
            raise missing_column(name, available)
        if not counts.is_unique and not isinstance(counts.get_loc(name), int):
            raise repeated_column(name)
    return used


def build_design(
    formula: str,
    chunks: Callable[[], Iterable[pd.DataFrame]],
    functions: Functions | None = None,
    *,
    counts: str | None = None,
    exclude: Collection[str] = (),
) -> Design:
    """Build from complete rows. ``chunks`` is called once, and again for nested bases."""
    started = iter(chunks())
    first = next(started)
    passes = [chain([first], started)]

    def gather(summarise: "DataPass") -> "ColumnSummaries":
        return reduce(ColumnSummaries.merge, map(summarise, passes.pop() if passes else chunks()))

    columns = tuple(first.columns)
    return build_design_by(formula, columns, gather, functions, counts=counts, exclude=exclude)


def build_design_by(
    formula: str,
    columns: Sequence[str],
    gather: Callable[["DataPass"], "ColumnSummaries"],
    functions: Functions | None = None,
    *,
    counts: str | None = None,
    exclude: Collection[str] = (),
) -> Design:
    """Build through ``gather``, which summarises every chunk and merges them in any order."""
    functions = _checked(functions)
    parsed = parse_formula(formula, columns, functions, exclude)
    nodes = chain.from_iterable(map(walk, [parsed.response, *parsed.atoms]))
    waiting = [node for node in dict.fromkeys(nodes) if isinstance(node, Call) and _has_state(node)]
    state: dict[str, State] = {}
    variables: dict[str, Variable] | None = None
    while waiting or variables is None:
        ready = [call for call in waiting if not set(list(walk(call))[:-1]) & set(waiting)]
        uses = _uses(parsed) if variables is None else {}
        found = gather(
            DataPass(uses, parsed.atoms if uses else [], ready, dict(state), functions, counts)
        )
        if variables is None:
            variables = {name: _variable(name, parsed, found) for name in uses}
            check_meaning(
                parsed, variables, {n for n, t in found.types if t.startswith("timedelta")}
            )
        state |= {call.text: _state_of(call, found.summaries[call], variables) for call in ready}
        waiting = [call for call in waiting if call not in ready]
    return formula_design(formula, parsed, variables, state, functions)


@dataclass(frozen=True, eq=False)
class ColumnSummaries:
    kinds: dict[str, str]
    summaries: dict[Any, list[Any]]  # by column name or call
    types: set[tuple[str, str]]  # each column of numbers, with pandas's name for its values
    zoned: set[str]

    def merge(self, other: "ColumnSummaries") -> "ColumnSummaries":
        for name, kind in self.kinds.items():
            if kind != other.kinds[name]:
                raise ValueError(
                    f"`{name}` is a {kind} in some of the tables and a {other.kinds[name]} in "
                    "others. Give it one type in all, and look for a typo among its numbers."
                )
        summaries = {
            key: [a.merge(b) for a, b in zip(mine, other.summaries[key], strict=True)]
            for key, mine in self.summaries.items()
        }
        return ColumnSummaries(
            self.kinds, summaries, self.types | other.types, self.zoned | other.zoned
        )


@dataclass(frozen=True)
class _Shape:
    columns: tuple[int, ...]

    def merge(self, other: "_Shape") -> "_Shape":
        return self  # encoding checks every chunk against it


@dataclass(frozen=True, eq=False)
class DataPass:
    """One pass over the data: a function from a chunk to the summaries that are needed."""

    uses: Mapping[str, set[str]]
    atoms: Sequence[Atom]  # the formula's, in the first pass
    calls: Sequence[Call]
    state: Mapping[str, State]
    functions: Functions
    counts: str | None

    def __call__(self, frame: pd.DataFrame) -> ColumnSummaries:
        counts = None if self.counts is None else frame[self.counts].to_numpy(float)
        kinds = {
            name: kind_of(column_of(frame, name)) if "value" in uses else "category"
            for name, uses in self.uses.items()
        }
        check_times(self.atoms, frame)
        values, summaries = Evaluator(frame, kinds, self.state, self.functions), dict[Any, Any]()
        for call in self.calls:
            summaries[call] = _summaries(call, values, counts)
        for name, kind in kinds.items():
            summaries[name] = []
            if kind != "category":
                summaries[name].append(Moments.of(values.number(Column(name)), counts))
            if kind == "category" or "label" in self.uses[name]:
                labels = values.labels(Column(name))
                labels_only = kind != "category" or "value" not in self.uses[name]
                summaries[name].append(
                    LevelCounts.of(name, labels, counts, labels_only=labels_only)
                )
        numbers, dates = ([n for n in kinds if kinds[n] == kind] for kind in ("number", "date"))
        types = {(name, pd.api.types.infer_dtype(frame[name])) for name in numbers}
        return ColumnSummaries(
            kinds, summaries, types, {n for n in dates if any(zones_in(frame[n]))}
        )


def _checked(functions: Any) -> Functions:
    if functions is None:
        return {}
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise TypeError("`functions` must be a dict from name to function, such as {'f': np.cbrt}.")
    return functions


def _has_state(call: Call) -> bool:
    what = call.what
    return (
        what.summary_type() is not None
        if isinstance(what, Basis)
        else isinstance(what, Category | UserFunction | Autoregression)
    )


def _uses(parsed: Formula) -> dict[str, set[str]]:
    """Say of each predictor whether it is used as a "label", as a "value", or both."""
    uses = {name: set[str]() for name in columns_in(parsed.atoms)}
    fixed = parsed.fixed + (parsed.noise.scale.fixed if parsed.noise else ())
    direct = chain(*fixed, parsed.offsets, *(group.atoms for group in parsed.groups))
    pairs: list[tuple[Any, Any]] = [(None, atom) for atom in direct]
    for node in chain.from_iterable(map(walk, parsed.atoms)):
        pairs += ((node.what, child) for child in node.inputs) if isinstance(node, Call) else ()
    for what, node in pairs:
        if isinstance(node, Column):
            uses[node.text].add("label" if isinstance(what, Category) else "value")
    return uses


def _summaries(call: Call, values: Evaluator, counts: np.ndarray | None) -> list[Any]:
    if isinstance(call.what, Autoregression):
        return [times_of(call, values)]
    if isinstance(call.what, Category):
        name = call.text.removeprefix("|")
        return [LevelCounts.of(name, values.labels(call), counts, labels_only=name != call.text)]
    if isinstance(call.what, Basis):
        summaries = call.what.summarise([values.number(node) for node in call.inputs], counts)
        if call.by is not None:
            # A category has no mean, but its place is kept so that all chunks give as many.
            labelled = isinstance(values.value(call.by), Labels)
            by = np.zeros(len(values.frame)) if labelled else values.number(call.by)
            summaries.append(Moments.of(by, counts))
        return summaries
    together, arguments = np.asarray(values.value(call)), values.own_arguments(call)
    for row in {0, len(together) // 2, len(together) - 1}:
        one = [a[row : row + 1] if isinstance(a, np.ndarray) else a for a in arguments]
        with np.errstate(all="ignore"):
            alone = values.call_own(call, one, 1)[0]
        size = 1e-6 * np.abs(together).max(axis=0)  # allows for single precision
        if alone.shape != size.shape or not (np.abs(alone - together[row]) <= size).all():
            raise ValueError(
                f"`{call.text}` gives a row another value alone than among the others, so its "
                "predictions would be wrong. Use constants in place of means, ranges or ranks."
            )
    return [_Shape(together.shape[1:])]


def _state_of(call: Call, summaries: list[Any], variables: Mapping[str, Variable]) -> State:
    if isinstance(call.what, UserFunction):
        return {"shape": list(summaries[0].columns)}
    try:
        with np.errstate(all="raise", under="ignore"):
            if isinstance(call.what, Autoregression):
                time = call.inputs[0].text  # type: ignore[union-attr]
                return call.what.fit_state(
                    time, summaries[0], time in variables and variables[time].kind == "date"
                )
            by = {} if call.by is None else {"centre": summaries[-1].mean}
            state = call.what.fit_state(*(summaries[:-1] if by else summaries)) | by
        breaks = call.what.breaks(state) if isinstance(call.what, Basis) else []
        return state | support_state(list(map(Support.of, breaks, summaries)))
    except (ArithmeticError, np.linalg.LinAlgError):
        raise ValueError(f"`{call.text}` is out of floating-point range. Rescale it.") from None
    except ValueError as error:
        raise ValueError(f"In `{call.text}`: {error}") from None


def _variable(name: str, parsed: Formula, found: ColumnSummaries) -> Variable:
    kind, first, last = found.kinds[name], found.summaries[name][0], found.summaries[name][-1]
    zoned = name in found.zoned if kind == "date" else None
    boolean = {each for column, each in found.types if column == name} == {"boolean"}
    if first is last and kind != "category":
        return Variable(kind, first.low, first.high, first.mean, (), zoned, boolean)
    levels = tuple(last.levels())
    commonest = max(levels, key=last.counts.__getitem__)
    if kind != "category":
        # It is a label too, so its mean would be no level.
        typical = first.low if kind == "date" or commonest.isalpha() else float(commonest)
        return Variable(kind, first.low, first.high, typical, levels, zoned, boolean)
    check_blanks(last)
    if any(Column(name) in term for term in parsed.fixed):
        check_text(last)
    return Variable(kind, 0.0, 0.0, commonest, levels)
