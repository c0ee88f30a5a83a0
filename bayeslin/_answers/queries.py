"""Rows of a table as linear functions of the coefficients, and checks of the training rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._engines.fitted import Fitted
from bayeslin._hyperparameters import Hypers
from bayeslin._io.roles import weigh
from bayeslin._model.coordinates import Coordinates
from bayeslin._model.problem import Observations, Problem
from bayeslin._sufficient import Dataset, NewRows, Rows
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._sufficient.new_rows import _of_arrays, _of_tables
from bayeslin._sufficient.qr_accumulator import design_chunks
from bayeslin._sufficient.tables import Tables
from bayeslin._terms import Design
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.formula import columns_in
from bayeslin._terms.groups import BlockRows, Grouping, level_columns
from bayeslin._terms.noise import NoiseRows

_PROBES = 4  # random directions; other rows match along even one only by accident


@dataclass(frozen=True, eq=False)
class Query:
    """The linear predictor is ``rows @ phi + level``, plus the random effects of new levels."""

    parts: BlockRows  # zeros where the table has a missing value
    where: Coordinates
    hypers: Hypers
    level: np.ndarray  # (N,); NaN where it has one
    new_effects: np.ndarray  # (N, H): their variance, as `Posterior.marginal` takes it
    noise: np.ndarray  # (N,): a new observation's variance over sigma²; NaN if not known
    # By covariance: each row's new label or None, and its random-effects design row.
    unseen: dict[int, tuple[np.ndarray, np.ndarray]]
    marginalised: dict[int, np.ndarray]  # the same design rows, of population-level groupings
    members: np.ndarray  # (N, H): their variance, which an observation has and the mean has not
    structure: NoiseRows | None = None  # the rows' part in a noise formula

    @cached_property
    def rows(self) -> Any:
        """(N, count), as the posterior takes them."""
        return self.where.joined(self.parts)

    @property
    def curve(self) -> np.ndarray | None:
        return self.new_effects if self.unseen else None

    @property
    def observed(self) -> np.ndarray:
        return self.observed_at(slice(None))

    def observed_at(self, at: Any) -> np.ndarray:
        extra = self.new_effects[at] + self.members[at]
        extra[:, self.hypers.place("sigma")] = np.nan_to_num(self.noise[at], nan=1.0)
        return extra


def reader(fitted: Fitted, groups: Any) -> Dataset:
    """Return the dataset that reads rows with only these groupings' own effects; None is all."""
    if groups is None:
        return fitted.dataset
    design = fitted.dataset.design
    listed = isinstance(groups, list | tuple | set | frozenset | pd.Index | np.ndarray)
    asked = groups if listed else [] if groups in ("population", "typical") else [groups]
    also = '"population", "typical" or '
    kept = {grouping_named(design, name, "`groups`", also).name for name in asked}
    others = [each.name for each in design.groupings if each.name not in kept]
    if (clock := design.noise and design.noise.clock) and clock.by and not kept:
        others.append(clock.by)  # a member of a new group is in a new series
    return replace(fitted.dataset, design=design.for_population(others) if others else design)


def grouping_named(design: Design, name: Any, option: str, also: str = "") -> Grouping:
    for each in design.groupings:
        if isinstance(name, str) and each.name.replace(" ", "") == name.replace(" ", ""):
            return each
    names = [each.name for each in design.groupings]
    known = f"Use {also}a name among {names}" if names else "It has no term such as (1 | g)"
    raise ValueError(f"{option} has {name!r}, which is not a grouping of the model. {known}.")


def new_rows(
    fitted: Fitted, new: Any, groups: Any = None, noise: bool = True, **roles: Any
) -> Iterator[NewRows]:
    """Encode rows to predict, with or without what a noise formula reads."""
    dataset = reader(fitted, groups)
    dataset = dataset if noise else replace(dataset, design=dataset.design.without_noise())
    design, new = dataset.design, as_table(dataset.design, new)
    outcome = design.outcome
    for role in (role for role, value in roles.items() if outcome and value is not None):
        raise ValueError(f"`{role}` is for additive noise, and this fit has none. Leave it out.")
    if noise and outcome and "trials" in outcome.auxiliary and isinstance(design, FormulaDesign):
        blocks = _with_trials(design, dataset.tables(new, {}))
    else:
        blocks = dataset.new_rows(new, **roles)
    return (at_typical(block, groups) for block in blocks)


def at_typical(rows: Any, groups: Any) -> Any:
    """Return population-level rows with random effects of 0, if ``groups`` is "typical"."""
    if not (isinstance(groups, str) and groups == "typical"):
        return rows
    return replace(rows, groups=tuple(replace(each, population=False) for each in rows.groups))


def _with_trials(design: FormulaDesign, tables: Tables) -> Iterator[NewRows]:
    """The successes need not be known, as in ``cbind(cases, size - cases)`` with `size` alone."""
    names, tables.source.empty_rows = list(columns_in([design.parsed.response])), True
    present = [name for name in names if name in tables.source.columns]
    for whole, _ in tables.frames(tuple(dict.fromkeys([*design.variables, *present]))):
        for frame in (whole.iloc[at] for at in design_chunks(len(whole), design)):
            # The trials are known if two ways of filling in the rest give the same.
            known = frame.reindex(columns=names).astype(float)
            fills = (pd.Series(np.arange(1, len(names) + 1) ** k + k, names) for k in (1, 2))
            trials, other = (design.raw_response(known.fillna(k))[1]["trials"] for k in fills)
            unknown = np.nan if present == names else 1.0
            trials = np.where(np.isclose(trials, other, 1e-12), trials.round(6), unknown)
            if (bad := (trials < 0) | (trials % 1 > 0)).any():
                raise ValueError(
                    f"`{design.response}` has {trials[bad.argmax()]:g} trials in row "
                    f"{frame.index[bad.argmax()]}. They must be a whole number, 0 or more."
                )
            found, given = design.encode(frame), {"trials": trials}
            yield NewRows(
                found.x, found.offset, found.missing, found.groups, frame.index, None, None, given
            )


def scored_rows(fitted: Fitted, groups: Any, data: Any, y: Any, **roles: Any) -> Rows:
    """Return rows with their response, which the likelihood must be able to give."""
    rows = reader(fitted, groups).rows(data, y, **roles)
    if (outcome := fitted.dataset.design.outcome) is not None:
        if tuple(rows.auxiliary) != outcome.auxiliary:
            shape = "two columns, successes and failures" if outcome.auxiliary else "one column"
            raise ValueError(f"`y` must have {shape}, as it had in the fit.")
        fitted.problem.noise.check(fitted.dataset.design.response, rows)
    return at_typical(rows, groups)


def counted_rows(
    fitted: Fitted, new: Any, counts: Any, groups: Any = None
) -> Iterator[tuple[NewRows, np.ndarray]]:
    """Encode rows to average over, with their counts: those given, the fit's column, or 1."""
    design, own = reader(fitted, groups).design.without_noise(), fitted.dataset.roles.counts
    optional = {"counts"} if counts is None else set()
    given = {"counts": (own if isinstance(own, str) else 1) if optional else counts}
    blocks, new = _of_arrays, as_table(design, new)
    if design.formula is not None:
        blocks, new = _of_tables, fitted.dataset.tables(new, given)  # type: ignore[assignment]
    for block, index, share in blocks(design, new, given, optional):
        absent = optional and not isinstance(share["counts"], str)
        times = weigh({} if absent else share, block, index).counts
        found = design.encode(block)
        rows = NewRows(found.x, found.offset, found.missing, found.groups, index, None)
        yield at_typical(rows, groups), np.ones(len(index)) if times is None else times


def usable_table(fitted: Fitted, data: Any, **roles: Any) -> pd.DataFrame:
    """Return the columns that a formula reads, in the rows that `Dataset.rows` keeps."""
    dataset, columns = fitted.dataset, list(fitted.dataset.design.columns)
    batches = dataset.tables(data, dataset.roles.require(**roles)).batches(columns, "drop")
    return pd.concat([batch.frame[columns] for batch in batches if len(batch.frame)])


def as_table(design: Design, new: Any) -> Any:
    """A Series labelled by the predictors is one row, as from `iloc`."""
    predictors = design.variables
    is_row = isinstance(new, pd.Series) and predictors and new.name not in predictors
    return new.to_frame().T if is_row and all(name in new.index for name in predictors) else new


def query_of(fitted: Fitted, block: NewRows | Rows, sparse: bool = False) -> Query:
    """``sparse`` keeps the random effects' columns sparse, for `bands` and `project`."""
    where, n = fitted.problem.coordinates, len(block.x)
    where = replace(where, sparse=True) if sparse else where
    x, level = block.x, np.full(n, where.level)
    if block.offset is not None:
        level += block.offset
    if isinstance(block, NewRows) and block.missing.any():
        x, level[block.missing] = np.where(block.missing[:, None], 0, x), np.nan
    problem, unseen, marginalised = fitted.problem, {}, {}
    new_effects, of_members = np.zeros((2, n, len(problem.hypers)))
    for grouping, members in zip(where.groupings, where.framed(block.groups), strict=True):
        if not members.population and members.new is None:
            continue
        for k, own in covariances_of(problem, grouping):
            values = members.values[:, own]
            if members.new is not None:
                values = values * pd.notna(members.new)[:, None]
                unseen[k] = members.new, values
            else:
                marginalised[k] = values
            target, covariance = (
                of_members if members.population else new_effects,
                problem.covariances[k],
            )
            target[:, problem.hypers.places[covariance]] = covariance.variance_weights(values)
    noise = np.ones(n) if block.precision is None else 1 / block.precision
    parts = where.block_rows(x, block.groups)
    structure = block.noise
    if structure is None and (model := fitted.dataset.design.noise) is not None:
        structure, noise = NoiseRows.blank(n, len(model.names)), np.full(n, np.nan)
    return Query(
        parts,
        where,
        problem.hypers,
        level,
        new_effects,
        noise,
        unseen,
        marginalised,
        of_members,
        structure,
    )


def covariances_of(problem: Problem, grouping: Grouping) -> list[tuple[int, list[int]]]:
    """Return the place of each of a grouping's covariances, with the effects that it covers."""
    places = {each.block.columns[0]: k for k, each in enumerate(problem.covariances)}
    first = problem.coordinates.intercept
    return [(places[grouping.starts[own[0]] + first], list(own)) for own in grouping.sets]


def label_columns(design: Design) -> dict[str, tuple[str, ...]]:
    """Return the columns that label each grouping."""
    groups = design.parsed.groups if isinstance(design, FormulaDesign) else ()
    return {group.name: columns_in([group.by]) for group in groups}


def determined_by(table: pd.DataFrame, keys: list[str], columns: Iterable[str]) -> bool:
    """Whether the table has these columns, each with one value in each level of ``keys``."""
    both = list(dict.fromkeys([*keys, *columns]))
    return (
        set(both) <= set(table)
        and not table[both].dropna().drop_duplicates().duplicated(keys).any()
    )


def split_sigma(sigma: Any) -> tuple[Any, Any]:
    """Return the option for the model, and the known sd of each row if that is what was given."""
    if hasattr(sigma, "log_prob"):
        return sigma, None
    if isinstance(sigma, str | list | tuple) or getattr(sigma, "ndim", 0) > 0 or _is_column(sigma):
        return 1.0, sigma  # the rows' precisions carry their sds
    return (sigma.item() if hasattr(sigma, "item") else sigma), None


def _is_column(value: Any) -> bool:
    return hasattr(value, "to_numpy")


def observations_of(rows: Rows) -> Observations:
    return Observations(rows.x, rows.y - rows.offset, rows.precision, rows.counts, rows.groups)


def _same_groups(fitted: Fitted, rows: Rows) -> bool:
    """Compare each effect's sum of y by level."""
    if not rows.groups or any((members.codes < 0).any() for members in rows.groups):
        return not rows.groups
    problem, where = fitted.problem, fitted.problem.coordinates
    y = (rows.y - rows.offset - where.level) * rows.precision * rows.counts
    columns = replace(where, sparse=True).rows(rows.x, rows.groups)
    first = fitted.dataset.design.width + where.intercept
    found, size = (y @ columns)[first:], (np.abs(y) @ abs(columns))[first:]
    if where.sparse:
        cells = level_columns(
            problem.cells[:-1].T, problem.members, where.groupings, where.intercept
        )
        expected = problem.cells[-1] @ cells
    else:
        expected = problem.data[:, -1] @ problem.data[:, :-1]
    return bool((np.abs(found - expected[first:]) <= 1e-6 * (size + size.mean())).all())


def _same_noise(fitted: Fitted, rows: Rows) -> bool:
    """Compare the means of the noise's columns, and where each series ends."""
    if rows.noise is None:
        return True
    old, new = fitted.dataset.factor.lagged.ends(), lagged_of(fitted.dataset.design, rows).ends()
    pairs = [(each.moments.means, each.steps, each.series) for each in (old, new)]
    return all(a.shape == b.shape and np.allclose(a, b) for a, b in zip(*pairs, strict=True))


def training_rows(fitted: Fitted, data: Any, y: Any, **roles: Any) -> Rows:
    """Return the rows, after checking that they have the fit's sufficient statistics."""
    rows, factor = scored_rows(fitted, None, data, y, **roles), fitted.dataset.factor
    design, outcome = fitted.dataset.design, fitted.dataset.design.outcome
    found = f"{rows.counts.sum():.0f} usable rows, not {factor.n}"
    if rows.counts.sum() == factor.n:
        # Equal rows give equal sums of squares along any direction.
        factor = factor.fixed_part(design)
        sizes = np.linalg.norm(factor.r, axis=0)
        probes = np.random.default_rng(0).normal(size=(len(sizes), _PROBES))
        probes /= np.where(sizes > 0, sizes, 1)[:, None]
        along = probes[0] + (rows.x - factor.shift[:-1]) @ probes[1:-1]
        if outcome is None:  # or else the factor is of the predictors alone
            along += np.outer(rows.y - rows.offset - factor.shift[-1], probes[-1])
        lengths = (rows.precision * rows.counts) @ along**2
        expected = ((factor.r @ probes) ** 2).sum(axis=0)
        if (
            np.allclose(lengths, expected, rtol=1e-7, atol=0)
            and (outcome.describes(rows) if outcome else _same_groups(fitted, rows))
            and _same_noise(fitted, rows)
        ):
            return rows
        found = "other values or weights"
    raise ValueError(
        f"These are not the same rows that the model was fitted on: they have {found}. "
        "Pass the training rows; to judge the fit on other rows, use `score`."
    )
