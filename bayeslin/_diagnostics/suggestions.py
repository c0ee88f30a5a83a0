"""What `check` suggests, written as arguments of `fit` that run on the user's model and data."""

import json
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._io.sources import is_dask, is_path
from bayeslin._sufficient import Rows
from bayeslin._terms.rows import quantiles
from bayeslin._terms.values import as_numbers, kind_of
from bayeslin._warnings import silenced

ROW = "range(len(d))"
_MOST_COLUMNS, _MOST_LEVELS, _MOST_NAMES, _BINS = 60, 20, 8, 6  # bound the time and the text
# The excess of a chi-squared over its df that admits a noise term: lower for the first, since a
# test has already found heteroscedasticity.
_FIRST_TERM, _LATER_TERM = 4.0, 6.0


class Suggestions:
    """Reads the training table again, for the columns that the model leaves out."""

    def __init__(self, fitted: Fitted, rows: Rows, data: Any) -> None:
        self._fitted, self._design = fitted, fitted.dataset.design
        self._rows, self._data = rows, data

    @cached_property
    def table(self) -> pd.DataFrame:
        """Complete columns of the usable rows, without the response; the predictors come first."""
        design, rows = self._design, self._rows
        if design.formula is not None and not isinstance(self._data, Iterator):
            source = self._fitted.dataset.tables(self._data, {}).source
            names = [n for n in source.columns if isinstance(n, str) and "`" not in n]
            names = [n for n in names if names.count(n) == 1 and n not in design.columns]
            names = [*design.variables, *names][:_MOST_COLUMNS]
            try:
                with silenced():
                    table = pd.concat(part[names] for part in source.frames(tuple(names)))
            except (KeyError, ValueError):  # a column that the model never read is unreadable
                table = pd.DataFrame()
            if len(table) > len(rows.y) and table.index.is_unique:
                table = table.loc[rows.index]
            if len(table) == len(rows.y):
                return table[[name for name in table if _is_usable(table[name])]]
        untransformed = [
            (k, n) for k, n in enumerate(design.names[: design.width]) if n in design.variables
        ]
        return pd.DataFrame({name: rows.x[:, k] for k, name in untransformed[:_MOST_COLUMNS]})

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """The predictors that are numbers or dates, and vary."""
        found = {
            name: as_numbers(name, self.table[name])
            for name, variable in self._design.variables.items()
            if not variable.levels and name in self.table
        }
        return {name: x for name, x in found.items() if np.ptp(x)}

    @cached_property
    def levels(self) -> dict[str, np.ndarray]:
        """The rows' codes in each predictor that has a few levels, all with several rows."""
        found = {
            name: pd.factorize(self.table[name])[0]
            for name, variable in self._design.variables.items()
            if 1 < len(variable.levels) <= _MOST_LEVELS and name in self.table
        }
        return {k: v for k, v in found.items() if np.bincount(v, self._rows.counts).min() >= 5}

    def category(self, name: str) -> str:
        return quoted(name) if kind_of(self.table[name]) == "category" else f"C({quoted(name)})"

    @property
    def can_log(self) -> bool:
        """Whether the response has a log, was not logged already, and has no sd in its units."""
        name = self._design.response
        logged = re.search(r"(?<![a-z])(log|ln|sqrt)|(log|ln)(?![a-z])", name, re.IGNORECASE)
        in_units = self._fitted.problem.sigma_known or self._rows.offset.any()
        return bool(self._rows.y.min() > 0 and not logged and not in_units)

    def refit(
        self,
        terms: Sequence[str] = (),
        noise: Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        *,
        instead_of: Sequence[str] = (),
        log: bool = False,
        **options: str,
    ) -> str:
        """Return the sentence that adds these terms, and drops whatever `fit` refuses beside them.

        ``columns`` are code for new columns of the table ``d``, and ``options`` code for arguments.
        """
        design, problem, found = self._design, self._fitted.problem, dict[str, str]()
        formula = own = design.formula or self._formula_of_arrays()
        for old in instead_of:
            formula = _without(formula, old)
        formula = " + ".join([formula.strip(), *terms]).replace("~ 1 + s(", "~ s(")
        if log:
            formula = "log({}) ~{}".format(*re.split(r"\s*~", formula, maxsplit=1))
        if getattr(getattr(design, "parsed", None), "dot", ()) or own.endswith("."):
            # A new column, or one that no longer holds a role, would join the dot.
            freed = [self._fitted.dataset.roles.sigma, self._fitted.dataset.roles.weights]
            left = [
                *(columns or ()),
                *(n for n in freed if isinstance(n, str) and "weights" in options),
            ]
            formula = " - ".join([formula, *map(quoted, left)])
        from_arrays = design.formula is None and bool(formula != own or noise)
        if formula != own.strip() or from_arrays:
            found["formula"] = _text(formula)
        if columns or from_arrays:
            new = {name: f"lambda d: {code}" for name, code in (columns or {}).items()}
            new = {self._response: "y"} | new if from_arrays else new
            found["data"] = f"{self._frame}.assign({', '.join(map(_keyword, new.items()))})"
            if from_arrays and not design.intercept:
                found["intercept"] = "True"  # the formula says so instead
        if noise:
            found["noise"] = _text(self._noise_formula(noise))
            if not problem.noise.gaussian:
                found["likelihood"] = "None"
            if not all(block.gaussian and not block.prior._local for block in problem.blocks):
                stated = (
                    k for k in ("prior", "intercept_prior") if getattr(self._fitted.options, k)
                )
                found |= dict.fromkeys(stated, "None")
        method = self._fitted.options.method
        if (method == "exact" and (terms or noise)) or (
            method in ("exact", "collapsed") and "likelihood" in options
        ):
            found["method"] = '"auto"'
        return f"Refit with {', '.join(map('='.join, (found | options).items()))}."

    @property
    def _response(self) -> str:
        return "y" + "_" * ("y" in self._design.names)

    def _formula_of_arrays(self) -> str:
        names = [quoted(name) for name in self._design.names]
        right = ["0"] * (not self._design.intercept) + (
            names if len(names) <= _MOST_NAMES else ["."]
        )
        return f"{self._response} ~ {' + '.join(right) or '1'}"

    @property
    def _frame(self) -> str:
        """Code for the training table as a pandas frame."""
        data, name = self._data, "data" if self._design.formula else "X"
        if is_path(data):
            return "bl.read_table(data)"
        if hasattr(data, "to_pandas"):
            return f"{name}.to_pandas()"
        if isinstance(data, list | tuple | Iterator) and self._design.formula:
            files = isinstance(data, list | tuple) and all(map(is_path, data))
            return f"pd.concat(map({'bl.read_table' if files else 'pd.DataFrame'}, data))"
        name += ".compute()" * is_dask(data)
        frame = name if hasattr(data, "assign") else f"pd.DataFrame({name})"
        labels = getattr(data, "columns", data if isinstance(data, Mapping) else ())
        if self._design.formula or (names := list(self._design.names))[0] in list(labels):
            return frame
        if len(names) <= _MOST_NAMES:
            return f"{frame}.set_axis({json.dumps(names, ensure_ascii=False)}, axis=1)"
        return f'{frame}.add_prefix("x")'

    def _noise_formula(self, terms: Sequence[str]) -> str:
        """Add the terms to those that the fit has, in place of any that they improve on."""
        own = [] if self._design.noise is None else self._design.noise.written
        replaced = {term.removeprefix("s(").removesuffix(")") for term in terms}
        series = any(term.startswith("ar(") for term in terms)
        kept = [t for t in own if t not in replaced and not (series and re.match(r"ar\s*\(", t))]
        return f"~ {' + '.join(dict.fromkeys([*kept, *terms]))}"

    def estimated_sigma(self) -> dict[str, Any]:
        """Return the options that keep only the ratios of known sds."""
        roles = self._fitted.dataset.roles
        if roles.sigma is None:
            return {"sigma": "None"}
        sigma, weights = (
            f"{self._frame}[{_text(column)}]" if isinstance(column, str) else f"np.asarray({role})"
            for role, column in (("sigma", roles.sigma), ("weights", roles.weights))
        )
        return {"sigma": "None", "weights": f"{weights if roles.weights else 1} / {sigma} ** 2"}

    def heterogeneity(self, terms: Sequence[str]) -> str:
        """Return the sentence that adds a random effect for each row, as in a meta-analysis."""
        unused = [name for name in self.table if name not in self._design.variables]
        for name in sorted(unused, key=lambda name: kind_of(self.table[name]) != "category"):
            column = self.table[name]
            counter = column.dtype.kind in "iu" and column.is_monotonic_increasing
            if column.is_unique and (counter or kind_of(column) == "category"):
                return self.refit([*terms, f"(1 | {quoted(name)})"])
        row = "row" + "_" * ("row" in self.table)
        return self.refit([*terms, f"(1 | {row})"], columns={row: ROW})

    def noise_terms(self, sizes: np.ndarray) -> list[str]:
        """Return the terms that follow these absolute residuals best, by forward selection."""
        logs, terms = np.log(sizes + 0.2 * sizes.mean()), dict[str, str]()
        own = [] if self._design.noise is None else self._design.noise.written
        for _ in range(3):
            logs -= np.average(logs, weights=self._rows.counts)
            found = [c for c in self._candidates(logs) if c[1] not in terms and c[2] not in own]
            if max((c[0] for c in found), default=0) < (_LATER_TERM if terms else _FIRST_TERM):
                break
            _, name, terms[name], fitted = max(found, key=lambda each: each[0])
            logs -= fitted
        return list(terms.values())

    def _candidates(self, logs: np.ndarray) -> Iterator[tuple[float, str, str, np.ndarray]]:
        counts, roles = self._rows.counts, self._fitted.dataset.roles
        variance = np.average(logs**2, weights=counts) or 1.0

        def by_bins(bins: np.ndarray) -> tuple[float, np.ndarray]:
            means = np.bincount(bins, counts * logs) / np.maximum(np.bincount(bins, counts), 1)
            return counts @ means[bins] ** 2 / variance - bins.max(), means[bins]

        def by_line(x: np.ndarray) -> tuple[float, np.ndarray]:
            x = x - np.average(x, weights=counts)
            line = x * (counts @ (x * logs)) / (counts @ x**2)
            return counts @ line**2 / variance - 1, line

        for name, codes in self.levels.items():
            gain, fitted = by_bins(codes)
            yield gain, name, self.category(name), fitted
        numbers = {name: (quoted(name), x) for name, x in self.numbers.items()}
        for name in (str(n) for n in (roles.sigma, roles.weights) if n in self.table):
            if (x := as_numbers(name, self.table[name])).min() < x.max():
                numbers[f"log({name})"] = f"log({quoted(name)})", np.log(x)
        for name, (label, x) in numbers.items():
            # Or sigma would be the sd at a far-off 0, as with years.
            label = f"center({label})" if abs(x.mean()) > 5 * x.std() else label
            straight, line = by_line(x)
            edges = quantiles(x, counts, np.arange(1, _BINS) / _BINS)
            curved, fitted = by_bins(np.searchsorted(edges, x))
            if curved > straight + 4 and len(np.unique(x)) > 2:
                yield curved, name, f"s({label})", fitted
            else:
                yield straight, name, label, line


def quoted(name: str) -> str:
    bare = name.replace(".", "_").isidentifier() and not keyword.iskeyword(name)
    return name if bare and not name.startswith(".") else f"`{name}`"


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _keyword(item: tuple[str, str]) -> str:
    name, code = item
    return f"{name}={code}" if name.isidentifier() else f"**{{{_text(name)}: {code}}}"


def _without(formula: str, term: str) -> str:
    """Take a term out of the right side, if it stands there alone. Spaces may differ."""
    spelled = r"\s*".join(map(re.escape, term.replace(" ", "")))
    formula = re.sub(rf"\s*\+\s*{spelled}(?=\s*([+-]|$))", "", formula)
    formula = re.sub(rf"~\s*{spelled}\s*\+", "~", formula)
    return re.sub(rf"~\s*{spelled}(?=\s*(-|$))", "~ 1", formula)


def _is_usable(column: pd.Series) -> bool:
    if column.isna().any() or column.dtype.kind == "c":
        return False
    if kind_of(column) == "number":
        return not column.isin([np.inf, -np.inf]).any()
    return column.dtype.kind != "O" or pd.api.types.infer_dtype(column) not in ("mixed", "bytes")
