"""A design with its rows' sufficient statistics: made by `compress`, extended by `update`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._io.missing_values import MissingCounts
from bayeslin._io.roles import Given, Roles, named_columns
from bayeslin._io.rules import Rule, Rules, later_rule
from bayeslin._io.sources import is_dask, is_dask_frame
from bayeslin._io.tables import is_table
from bayeslin._sufficient import held
from bayeslin._sufficient.arrays import (
    Arrays,
    Part,
    compress_arrays,
    design_for,
    rows_of_arrays,
    with_ranges,
)
from bayeslin._sufficient.factor import Factor
from bayeslin._sufficient.iterative_refinement import (
    Solution,
    chunks_of_arrays,
    chunks_of_tables,
    refine,
)
from bayeslin._sufficient.new_rows import new_rows
from bayeslin._sufficient.passes import LargeSource, scan_arrays, scan_tables
from bayeslin._sufficient.qr_accumulator import row_counter
from bayeslin._sufficient.tables import (
    Tables,
    category_columns,
    compress_tables,
    rows_of_tables,
    update_tables,
)
from bayeslin._terms import Design
from bayeslin._terms.rows import NewRows, Rows


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that a fit keeps of its data.

    Methods take rows as `compress` did. ``weights``, ``counts`` and ``sigma`` are column names or
    arrays, and default to the columns that the first rows used.
    """

    design: Design
    factor: Factor
    roles: Roles
    solution: Solution | None = None  # of these rows only, so `update` drops it
    rules: Rules = field(default_factory=dict)  # for the columns that came from files
    held: Rows | None = None  # for a likelihood with no sufficient statistics
    source: LargeSource | None = None  # in their place if they are too many, until they are fitted

    def update(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
        progress: bool | None = None,
    ) -> "Dataset":
        """Return the dataset of the old rows and the new, with the old knots and centring."""
        self._check_form(y)
        given = self.roles.require(weights=weights, counts=counts, sigma=sigma)
        design, missing, rules = self.design, self.roles.missing, self.rules
        if design.outcome is not None:
            old = self.require_rows("`update`")
            if design.formula is None:
                more = held.more_arrays(design, old, data, y, given, missing)
            else:
                more = held.more_tables(design, old, tables := self.tables(data, given), missing)
                rules = _rules_for(design, given, {**rules, **tables.source.found})
            return replace(_finish(*more[:3], self.roles, rules), held=more[3])
        self.require_statistics()
        # A file of the first format has a column for each level, and its cells are lost.
        one_hot = len(self.factor.shift) - 1 > design.width
        start = Factor.empty(design.width) if one_hot else self.factor
        if design.formula is None:
            _, part = _from_arrays(lambda _: design, data, y, given, missing, progress)
            part = replace(part, factor=self.factor.merge(part.factor))
            result = with_ranges(design, part, old=True), part.factor, part.dropped
        elif is_dask_frame(data):
            from bayeslin._sufficient import distributed

            result = distributed.update_partitions(design, start, data, given, missing, progress)
        else:
            tables = self.tables(data, given)
            result = update_tables(design, start, tables, missing, progress)
            rules = _rules_for(design, given, {**rules, **tables.source.found})
        if one_hot:
            grown, added, dropped = result
            whole = self.factor.grown(design, grown)
            result = grown, whole.merge(added.one_hot(grown)) if added.n else whole, dropped
        # Counts only abbreviate repeated rows, so later rows need not have any.
        return _finish(*result, self.roles.including(weights=weights), rules)

    def rows(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
        warn: bool = False,
    ) -> Rows:
        """Return the usable rows, in memory; with ``warn``, say how many had a missing value."""
        self._check_form(y)
        given = self.roles.require(weights=weights, counts=counts, sigma=sigma)
        if self.design.formula is None and self.design.outcome is not None:
            return held.ArrayResponse(data, y, given).rows(self.design, self.roles.missing, warn)
        if self.design.formula is None:
            return rows_of_arrays(self.design, Arrays(data, y, given), self.roles.missing, warn)
        return rows_of_tables(self.design, self.tables(data, given), self.roles.missing, warn)

    def new_rows(self, new: Any, *, weights: Any = None, sigma: Any = None) -> Iterator[NewRows]:
        """Yield blocks of rows to predict, row for row; there is at least one."""
        passed = {"weights": weights, "sigma": sigma}
        optional = {role for role, value in passed.items() if value is None}
        return new_rows(self.design, new, self.roles.resolve(**passed), optional, self.tables)

    def tables(self, data: Any, given: Given) -> Tables:
        """Return a source of more rows, whose files are read as the fit's own were."""
        tables = Tables(data, given, None if is_table(data) else self.reading)
        tables.source.categories = self.categories
        return tables

    @cached_property
    def categories(self) -> tuple[str, ...]:
        parsed = getattr(self.design, "parsed", None)
        return category_columns(parsed) if parsed else ()

    @cached_property
    def reading(self) -> Rules:
        """The rules for later files: `rules`, held to what the design found in each column."""
        return {**self.rules} | {
            name: later_rule(
                self.rules.get(name, Rule()), v.kind, v.levels, name in self.categories
            )
            for name, v in self.design.variables.items()
        }

    def require_rows(self, what: str) -> Rows:
        if self.held is None:
            raise ValueError(
                f"Under this likelihood {what} needs the rows themselves, and this fit has none: "
                "it read them in passes, or was saved without `keep_rows=True`. Call bl.fit with "
                "all the rows."
            )
        if self.design.outcome and not self.design.outcome.describes(self.held):
            raise ValueError(
                f"`X` has been changed since the fit, and {what} needs it. Call bl.fit."
            )
        return self.held

    def require_statistics(self) -> None:
        if self.factor.lagged and self.factor.lagged.ends_only:
            raise ValueError(
                "Noise that follows a number, or uneven times, needs the rows themselves, and a "
                "fit does not keep them. Call bl.fit with all the rows."
            )

    def _check_form(self, y: Any) -> None:
        if self.design.formula is None and y is None:
            raise TypeError("This fit was made from `X` and `y`, so it needs both: pass `y` too.")
        if self.design.formula is not None and y is not None:
            raise TypeError(
                f"This fit was made from a formula, which reads `{self.design.response}` from the "
                "table. Pass the table alone, without `y`."
            )


def compress(
    formula_or_X: Any,
    data_or_y: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    progress: bool | None = None,
    refined: bool = False,
    flat: bool = True,
) -> Dataset:
    """Read the rows of a formula's data, or of X and y. ``sigma`` is a known sd for each row.

    ``refined`` asks for a `Solution` if the factor loses digits and the rows are in memory.
    ``flat=False`` says that the priors are not flat, so that a large table needs fewer digits.
    """
    passed = {"weights": weights, "counts": counts, "sigma": sigma}
    roles = Roles(missing=missing).including(**passed)
    given = roles.require(**passed)
    _check_call(formula_or_X, data_or_y, intercept, functions)
    if not isinstance(formula_or_X, str):
        design, part = _from_arrays(
            lambda x: design_for(x, given, bool(intercept)),
            formula_or_X,
            data_or_y,
            given,
            missing,
            progress,
        )
        if not part.factor.n:
            raise part.dropped.nothing_usable()
        dataset = _finish(with_ranges(design, part, old=False), part.factor, part.dropped, roles)
        if not refined or is_dask(formula_or_X):
            return dataset
        return _with_solution(
            dataset,
            lambda: chunks_of_arrays(design, Arrays(formula_or_X, data_or_y, given), missing),
            flat,
        )
    formula, data = formula_or_X, data_or_y
    if is_dask_frame(data):
        from bayeslin._sufficient import distributed

        result = distributed.compress_partitions(formula, data, given, missing, functions, progress)
        return _finish(*result, roles)
    tables = Tables(data, given)
    result = compress_tables(formula, tables, missing, functions, progress)
    dataset = _finish(*result, roles, _rules_for(result[0], given, tables.source.found))
    if not refined or (held := tables.held) is None:
        return dataset
    return _with_solution(dataset, lambda: chunks_of_tables(dataset.design, held), flat)


def hold(
    first: Any,
    second: Any,
    coding: held.Coding,
    *,
    counts: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    progress: bool | None = None,
    in_passes: bool = False,
) -> Dataset:
    """Read rows as `compress` does, and keep them or, if ``in_passes`` allows, a large source."""
    roles = Roles(missing=missing).including(counts=counts)
    given = roles.require(counts=counts)
    _check_call(first, second, intercept, functions)
    if not isinstance(first, str):
        reading = first, second, given, missing, intercept, coding
        if in_passes and (is_dask(first) or isinstance(first, np.memmap)):
            source, factor, dropped = scan_arrays(*reading, progress)
            if source.cells > held.SMALL_CELLS:
                return replace(_finish(source.design, factor, dropped, roles), source=source)
        design, factor, dropped, rows = held.hold_arrays(*reading)
        return replace(_finish(design, factor, dropped, roles), held=rows)
    tables, kept = Tables(second, given), dict[str, Any]()
    in_passes &= tables.source.repeatable
    limit = held.SMALL_CELLS if in_passes and tables.source.rows is None else held.MAX_CELLS
    with suppress(held.TooLarge) if in_passes else nullcontext():
        design, factor, dropped, rows = held.hold_tables(
            first, tables, missing, functions, coding, limit
        )
        kept = {"held": rows}
    if not kept:
        source, factor, dropped = scan_tables(
            first, second, tables, missing, functions, coding, progress
        )
        design, kept = source.design, {"source": source}
    rules = _rules_for(design, given, tables.source.found)
    return replace(_finish(design, factor, dropped, roles, rules), **kept)


def _rules_for(design: Design, given: Given, rules: Rules) -> Rules:
    used = {*design.columns, *named_columns(given)}
    return {name: rule for name, rule in rules.items() if name in used}


def _with_solution(dataset: Dataset, read: Callable[[], Any], flat: bool) -> Dataset:
    return replace(dataset, solution=refine(dataset.design, dataset.factor, read, flat))


def _check_call(first: Any, second: Any, intercept: Any, functions: Any) -> None:
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"`intercept` must be True or False; found {intercept!r}.")
    if isinstance(first, str):
        if not intercept:
            raise ValueError(
                "`intercept=False` is for the X, y form. In a formula, start the right side with "
                '`0 +`, as in "y ~ 0 + x".'
            )
    elif isinstance(second, str) or second is None:
        raise TypeError(
            f"`y` must be an array; found {second!r}. To name the columns of a table, put a "
            'formula first, as in fit("y ~ x", data).'
        )
    elif functions:
        raise ValueError("`functions` are for a formula. With X and y, apply them to X yourself.")


def _from_arrays(
    design_of: Callable[[Any], Design],
    X: Any,
    y: Any,
    given: Given,
    missing: str,
    progress: bool | None,
) -> tuple[Design, Part]:
    if is_dask(X):
        from bayeslin._sufficient import distributed

        return distributed.compress_blocks(design_of, X, y, given, missing, progress)
    arrays = Arrays(X, y, given)
    design = design_of(arrays.x)
    with row_counter(progress, len(arrays.x)) as done:
        return design, compress_arrays(design, arrays, missing, done)


def _finish(
    design: Design, factor: Factor, dropped: MissingCounts, roles: Roles, rules: Rules | None = None
) -> Dataset:
    if not (finite := np.isfinite(factor.r).all(axis=0)).all():
        name = ("the weights", *design.names[: len(finite) - 2], design.response)[finite.argmin()]
        raise ValueError(f"Sums over `{name}` overflow. Give it, or the weights, in larger units.")
    dropped.warn()
    return Dataset(design, factor, roles, rules=rules or {})
