"""A design: the fixed mapping from rows of data to design matrices."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._terms.algebra import name_of
from bayeslin._terms.bases import Basis, State
from bayeslin._terms.categories import Category, with_levels
from bayeslin._terms.evaluate import Evaluator, Functions
from bayeslin._terms.expressions import Call, Column, UserFunction, walk
from bayeslin._terms.formula import Formula, columns_in, null_space_terms, parse_formula
from bayeslin._terms.groups import Grouping, GroupRows
from bayeslin._terms.layout import Layout, SmoothTerm, Term
from bayeslin._terms.limits import MAX_COLUMNS, check_width
from bayeslin._terms.marginality import Order
from bayeslin._terms.noise import NoiseRows, split_noise, with_noise
from bayeslin._terms.noise_design import NoiseDesign
from bayeslin._terms.response import Auxiliary, Outcome, ResponseForm
from bayeslin._terms.series import Autoregression
from bayeslin._terms.summaries import LevelCounts
from bayeslin._terms.support import BinCounts, check_support
from bayeslin._terms.values import (
    Labels,
    Variable,
    as_numbers,
    column_of,
    kind_of,
    repeated_column,
    zones_in,
)


@dataclass(frozen=True, eq=False)
class Encoded:
    x: np.ndarray  # (n, width), with NaN in the rows that have a missing value
    offset: np.ndarray | None
    missing: np.ndarray
    groups: tuple[GroupRows, ...] = ()
    noise: NoiseRows | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """The design of X and y, whose columns are used as they come."""

    formula: str | None
    response: str
    intercept: bool
    names: tuple[str, ...]  # of the coefficients but the intercept: fixed, smooth, then random
    terms: tuple[Term, ...]
    variables: Mapping[str, Variable]  # the predictors
    columns: tuple[str, ...]  # every column of a table that is read, the response's too
    outcome: Outcome | None = field(default=None, kw_only=True)  # None under additive noise

    @property
    def coefficient_names(self) -> list[str]:
        return ["Intercept"] * self.intercept + list(self.names)

    @property
    def width(self) -> int:
        """How many columns the matrix has: not the random effects', which are kept as codes."""
        return len(self.names)

    @property
    def smooths(self) -> list[SmoothTerm]:
        return [term for term in self.terms if isinstance(term, SmoothTerm)]

    @property
    def effects(self) -> list[Term]:
        """The fixed effects, less the unpenalised parts of smooths, which mean nothing alone."""
        return [term for term in self.terms if term.kind == "fixed"]

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return ()

    @property
    def noise(self) -> NoiseDesign | None:
        return None

    def without_noise(self) -> "Design":
        """Return the design that reads only what the mean needs."""
        return self

    def for_population(self, groupings: Collection[str]) -> "Design":
        """Return the design for population-level predictions over these groupings."""
        return self

    @property
    def numeric(self) -> bool:
        """Whether every predictor held numbers."""
        return all(variable.kind == "number" for variable in self.variables.values())

    @property
    def orders(self) -> dict[Order, list[int]]:
        """The fixed-effect columns of each `Order`, where that is known."""
        return {}

    def encode(self, new: Any) -> Encoded:
        unnamed = self.names == _unnamed(len(self.names))
        if isinstance(new, pd.DataFrame) and (not unnamed or set(self.names) <= set(new.columns)):
            columns = [column_of(new, name) for name in self.names]
        elif new.shape[1] != len(self.names):
            raise ValueError(
                f"The fit has {len(self.names)} column(s), but these rows have shape {new.shape}. "
                f"Pass shape (n, {len(self.names)}), even for one row."
            )
        elif self.numeric and _is_finite_or_missing(new):
            x = np.ma.filled(new.astype(float, copy=False), np.nan)
            return Encoded(x, None, np.asarray(np.isnan(x).any(axis=1)))
        else:
            columns = [column for _, column in pd.DataFrame(new).items()]
        x = np.empty((len(new), len(self.names)), order="F")
        for k, (name, column) in enumerate(zip(self.names, columns, strict=True)):
            x[:, k] = as_numbers(name, column, self.variables[name].kind)
            self.variables[name].check_zone(name, column)
        return Encoded(x, None, np.isnan(x).any(axis=1))

    def observe(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the response of rows with no missing values."""
        raise NotImplementedError

    def observe_all(self, frame: pd.DataFrame) -> tuple[np.ndarray, Auxiliary]:
        """Return that, and its auxiliary columns."""
        raise NotImplementedError

    def extend(self, frame: pd.DataFrame) -> "Design":
        """Return the design with the levels and ranges of more rows, and the same bases."""
        return self.with_levels(frame).covering(self.covered(frame))

    def with_levels(self, frame: pd.DataFrame) -> "Design":
        """Return the design with the levels of more rows, and its variables with their ranges."""
        return self

    def covered(self, frame: pd.DataFrame) -> dict[str, BinCounts]:
        """Return where these rows lie, for each basis that they could outgrow."""
        return {}

    def covering(self, more: Mapping[str, BinCounts]) -> "Design":
        """Return the design that knows of training rows at these places too."""
        return self

    def check_bases(self) -> None:
        """Refuse a basis that the rows added since it was built have outgrown."""

    @property
    def _listed(self) -> tuple[str, ...]:
        """The names that a saved state repeats as a check: a great many levels' are left out."""
        return self.names if len(self.names) <= MAX_COLUMNS else self.names[: self.width]

    def to_state(self) -> dict[str, Any]:
        """Return JSON-ready data from which `from_state` rebuilds the design."""
        variables = {name: asdict(variable) for name, variable in self.variables.items()}
        for fields in variables.values():
            del fields["boolean"]
        zoned = {n: z for n, fields in variables.items() if (z := fields.pop("zoned")) is not None}
        optional = {"zoned": zoned, "outcome": self.outcome and asdict(self.outcome)}
        return {
            "formula": self.formula,
            "intercept": self.intercept,
            "names": list(self._listed),
            "variables": variables,
        } | {key: value for key, value in optional.items() if value}

    @staticmethod
    def from_state(saved: Mapping[str, Any], functions: Functions | None = None) -> "Design":
        zoned, booleans = saved.get("zoned", {}), set(saved.get("booleans", ()))
        variables = {
            name: Variable(
                **{**fields, "levels": tuple(fields["levels"])},
                zoned=zoned.get(name),
                boolean=name in booleans,
            )
            for name, fields in saved["variables"].items()
        }
        outcome = None
        if "outcome" in saved:
            given = {k: tuple(v) if isinstance(v, list) else v for k, v in saved["outcome"].items()}
            outcome = Outcome(**given)  # type: ignore[arg-type]
        if saved["formula"] is None:
            design = _matrix_design(tuple(saved["names"]), bool(saved["intercept"]))
            return replace(design, variables=variables, outcome=outcome)
        functions = {name: (functions or {})[name] for name in saved["functions"]}
        columns = (*saved["dot"], *saved["columns"])
        exclude = set(columns) - set(saved["dot"])
        text = with_noise(saved["formula"], saved.get("noise"))
        parsed = parse_formula(text, columns, functions, exclude, legacy="booleans" not in saved)
        # Before format 3, only even times allowed a negative correlation.
        state = {
            t: {"signed": s["even"]} | s if "even" in s else s for t, s in saved["state"].items()
        }
        design = formula_design(saved["formula"], parsed, variables, state, functions)
        if list(design._listed) != saved["names"]:
            raise ValueError("Its formula does not give the coefficients that it lists.")
        return replace(design, outcome=outcome)


@dataclass(frozen=True, eq=False)
class FormulaDesign(Design):
    parsed: Formula
    state: Mapping[str, State]  # each call's levels, knots or centres, by its text
    functions: Functions
    layout: Layout = field(repr=False)
    population: frozenset[str] = frozenset()
    noise_design: NoiseDesign | None = None

    @property
    def noise(self) -> NoiseDesign | None:
        return self.noise_design

    def without_noise(self) -> "Design":
        return (
            replace(self, noise_design=None).for_population(self.population) if self.noise else self
        )

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def effects(self) -> list[Term]:
        with_lines = (each for each in self.parsed.smooths if each.what.null_space)
        parts = {frozenset(term) for each in with_lines for term in null_space_terms(each)}
        unpenalised = {name_of(term) for term in self.parsed.fixed if frozenset(term) in parts}
        return [term for term in super().effects if term.name not in unpenalised]

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(self.layout.groupings.values())

    def for_population(self, groupings: Collection[str]) -> "Design":
        labels = {group.by for group in self.parsed.groups if group.name in groupings}
        if self.noise and self.noise.clock and self.noise.clock.by in groupings:
            labels |= set(self.parsed.noise.series.inputs[1:])  # type: ignore[arg-type, union-attr]
        atoms = self.parsed.atoms if self.noise else self.parsed.mean_atoms
        atoms = [
            a
            for a in atoms
            if a not in labels and not isinstance(getattr(a, "what", 0), Autoregression)
        ]
        variables = {name: self.variables[name] for name in columns_in(atoms)}
        columns = columns_in([self.parsed.response, *atoms])
        return replace(self, variables=variables, columns=columns, population=frozenset(groupings))

    @property
    def orders(self) -> dict[Order, list[int]]:
        return self.layout.orders()

    def encode(self, new: Any) -> Encoded:
        missing = np.zeros(len(new), bool)
        for name, variable in self.variables.items():
            missing |= pd.isna((column := column_of(new, name)).array)
            variable.check_zone(name, column)
        complete = new.loc[~missing, list(self.variables)] if missing.any() else new
        x = np.zeros((len(complete), self.width), order="F")
        groups = tuple(
            GroupRows(np.zeros(0, int), np.zeros((0, len(g.effects)))) for g in self.groupings
        )
        offset = np.zeros(len(complete)) if self.parsed.offsets else None
        noise = NoiseRows.blank(0, len(self.noise.names)) if self.noise else None
        if len(complete):
            values = self._evaluator(complete)
            self.layout.fill(x, values)
            groups = self.layout.members(values, self.population)
            noise = self.noise.encode(values, self.population) if self.noise else None
            for atom in self.parsed.offsets:
                offset += values.number(atom)
        if missing.any():
            x, offset = _spread(x, missing, np.nan), _spread(offset, missing, np.nan)
            groups = tuple(members.spread(missing) for members in groups)
            noise = noise and noise.spread(missing)
        return Encoded(x, offset, missing, groups, noise)

    def observe(self, frame: pd.DataFrame) -> np.ndarray:
        return self.observe_all(frame)[0]

    def observe_all(self, frame: pd.DataFrame) -> tuple[np.ndarray, Auxiliary]:
        if self.outcome is None:
            return self._evaluator(frame).number(self.parsed.response), {}
        raw, auxiliary = self.raw_response(frame)
        return self.outcome.coded(self.response, raw, frame.index), auxiliary

    def raw_response(self, frame: pd.DataFrame) -> tuple[np.ndarray | Labels, Auxiliary]:
        """Return the response's numbers or labels, and its auxiliary columns."""
        node: Any = self.parsed.response
        values = self._evaluator(frame)
        if isinstance(getattr(node, "what", None), ResponseForm):
            columns = [values.number(each) + np.zeros(len(frame)) for each in node.inputs]
            names = [getattr(each, "text", "") for each in node.inputs]
            return node.what.read(columns, names, frame.index)
        if not isinstance(raw := values.value(node), Labels):
            return values.number(node), {}
        if isinstance(node, Call) and node.what.levels is not None:
            raw = node.what.ordered(node.text, raw, frame.index)
        return raw, {}

    def with_levels(self, frame: pd.DataFrame) -> "Design":
        values, variables, state = self._evaluator(frame), dict(self.variables), dict(self.state)
        labels = [a for a in self.parsed.atoms if isinstance(a, Call) and a.text.startswith("|")]
        series = self.parsed.noise and self.parsed.noise.series
        used = columns_in(a for a in self.parsed.atoms if a not in labels and a != series)
        for name, old in self.variables.items():
            if old.kind == "category":
                seen = LevelCounts.of(name, values.labels(Column(name)), None, name not in used)
                variables[name] = replace(
                    old, levels=tuple(Category().grown(name, [*old.levels], seen))
                )
            else:
                x = values.number(Column(name))
                low, high = min(old.low, float(x.min())), max(old.high, float(x.max()))
                variables[name] = replace(old, low=low, high=high)
        for atom in self.parsed.atoms:
            if isinstance(atom, Call) and isinstance(atom.what, Category):
                name, levels = atom.text.removeprefix("|"), state[atom.text]["levels"]
                seen = LevelCounts.of(name, values.labels(atom), None, labels_only=atom in labels)
                joined = with_levels(levels, seen) if atom in labels else None
                state[atom.text] = {"levels": joined or atom.what.grown(name, levels, seen)}
        assert self.formula is not None
        grown = formula_design(self.formula, self.parsed, variables, state, self.functions)
        return replace(grown, outcome=self.outcome)

    @property
    def _bounded(self) -> dict[str, Call]:
        """The bases that later rows could outgrow."""
        calls = (n for atom in self.parsed.atoms for n in walk(atom) if isinstance(n, Call))
        bases = (call for call in calls if isinstance(call.what, Basis))
        return {c.text: c for c in bases if c.what.breaks(self.state.get(c.text, {}))}

    def covered(self, frame: pd.DataFrame) -> dict[str, BinCounts]:
        number = self._evaluator(frame).number
        return {
            text: BinCounts.of(call.what, self.state[text], list(map(number, call.inputs)))
            for text, call in self._bounded.items()
        }

    def covering(self, more: Mapping[str, BinCounts]) -> "Design":
        grown = {t: more[t].added_to(c.what, self.state[t]) for t, c in self._bounded.items()}
        return replace(self, state={**self.state, **grown})

    def check_bases(self) -> None:
        for text, call in self._bounded.items():
            check_support(text, call.what, self.state[text])

    def far(self, surface: Call, frame: pd.DataFrame) -> np.ndarray:
        """Say which rows lie far from all those that the surface was fitted to."""
        coverage = surface.what.coverage(self.state[surface.text])
        return coverage.far(*map(self._evaluator(frame).number, surface.inputs))

    def to_state(self) -> dict[str, Any]:
        booleans = [name for name, variable in self.variables.items() if variable.boolean]
        return (
            super().to_state()
            | {
                "columns": list(self.columns),
                "dot": list(self.parsed.dot),
                "functions": list(self.functions),
                "state": self.state,
            }
            | ({} if self.parsed.legacy else {"booleans": booleans})
            | ({"noise": self.noise.text} if self.noise else {})
        )

    def _evaluator(self, frame: pd.DataFrame) -> Evaluator:
        kinds = {name: variable.kind for name, variable in self.variables.items()}
        return Evaluator(frame, kinds, self.state, self.functions, self.parsed.legacy)


def formula_design(
    text: str,
    parsed: Formula,
    variables: Mapping[str, Variable],
    state: Mapping[str, State],
    functions: Functions,
) -> FormulaDesign:
    layout, atoms = Layout(parsed, variables, state), [parsed.response, *parsed.atoms]
    calls = (getattr(node, "what", None) for atom in atoms for node in walk(atom))
    used = {what.name: functions[what.name] for what in calls if isinstance(what, UserFunction)}
    return FormulaDesign(
        formula=split_noise(text)[0],
        response=parsed.response.text,
        intercept=parsed.intercept,
        names=tuple(layout.names),
        terms=tuple(layout.terms),
        variables=variables,
        columns=columns_in(atoms),
        parsed=parsed,
        state=state,
        functions=used,
        layout=layout,
        noise_design=NoiseDesign(parsed.noise, variables, state) if parsed.noise else None,
    )


def array_design(X: Any, *, intercept: bool = True) -> Design:
    """Return the design of a matrix or frame, whose variables have no ranges yet."""
    check_width("`X`", X.shape[1])
    if not (X.shape[1] or intercept):
        raise ValueError("`X` has no columns and there is no intercept, so nothing can be fitted.")
    if not isinstance(X, pd.DataFrame):
        return _matrix_design(_unnamed(X.shape[1]), intercept)
    if X.columns.has_duplicates:
        raise repeated_column(X.columns[X.columns.duplicated()][0])
    if intercept and "Intercept" in X.columns:
        raise ValueError("`X` has a column named Intercept. Drop it, or pass intercept=False.")
    for name, column in X.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            raise TypeError(f"`{name}` is a category. Use a formula, such as 'y ~ .', to code it.")
    design = _matrix_design(tuple(X.columns), intercept)
    dates = {
        name: Variable("date", 0.0, 0.0, 0.0, (), max(zones_in(X[name]), default=None))
        for name in design.names
        if kind_of(X[name]) == "date"
    }
    return replace(design, variables={**design.variables, **dates})


def _matrix_design(names: tuple[str, ...], intercept: bool) -> Design:
    terms = tuple(Term(name, "fixed", (k,)) for k, name in enumerate(names))
    variables = dict.fromkeys(names, Variable("number", 0.0, 0.0, 0.0))
    return Design(None, "y", intercept, names, terms, variables, names)


def _is_finite_or_missing(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind in "biuf" and not np.isinf(x).any()


def _unnamed(count: int) -> tuple[str, ...]:
    return tuple(f"x{k}" for k in range(count))


def _spread(values: Any, missing: np.ndarray, fill: Any) -> Any:
    if values is None:
        return None
    whole = np.full((len(missing), *values.shape[1:]), fill, values.dtype)
    whole[~missing] = values
    return whole
