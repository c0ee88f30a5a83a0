"""The coefficients' posterior and the marginal likelihood, given the hyperparameters."""

from collections.abc import Sequence

from bayeslin._model import Problem
from bayeslin._solve.crossed import Crossed
from bayeslin._solve.nested import Nested
from bayeslin._solve.nested_levels import Effects, NestedLevel, nest
from bayeslin._solve.noise_formula import NoiseFormulaSolver, WhitenedRows
from bayeslin._solve.reweighted import Reweighted
from bayeslin._terms.groups import GroupRows
from bayeslin._terms.rows import Rows

__all__ = ["Nested", "reweighted_solver", "solver"]

MAX_CROSSED = 5000  # effects outside the largest grouping; 200 MB for each dense matrix
_FEW_CROSSED, _MOST_CELLS, _SMALL = 40, 5e7, 1e7


def solver(problem: Problem, kept: WhitenedRows | None = None) -> Nested:
    """Return the solver that suits how the problem's groupings meet."""
    groups = _effects(problem, problem.members)
    if not problem.noise.constant:
        return NoiseFormulaSolver(problem, groups, kept)
    nested_levels, crossed = nest(groups)
    width = sum(each.places.size for each in crossed)
    work = (problem.count - problem.size - width) * width**2
    few = width <= _FEW_CROSSED or work < _SMALL
    if not width or (few and width * problem.cells.shape[1] < _MOST_CELLS):
        return Nested(problem, nested_levels, crossed)
    lead, *crossed = sorted(groups, key=lambda each: -each.places.size)
    if (width := sum(each.places.size for each in crossed)) > MAX_CROSSED:
        raise ValueError(
            f"Beside `{lead.name}`, the largest of the crossed groupings, "
            f"{' and '.join(f'`{each.name}`' for each in crossed)} would have {width:,} effects, "
            f"and the limit is {MAX_CROSSED:,}. Merge or sample their levels, or remove a term."
        )
    return Crossed(problem, [NestedLevel(lead, ())], crossed)


def reweighted_solver(problem: Problem, rows: Rows) -> Reweighted:
    """Return the solver for these rows under any weights and responses."""
    return Reweighted(problem, _effects(problem, problem.coordinates.framed(rows.groups)), rows)


def _effects(problem: Problem, groups: Sequence[GroupRows]) -> list[Effects]:
    where, found = problem.coordinates, []
    sets = {each.block.columns[0]: each for each in problem.covariances}
    for grouping, members in zip(where.groupings, groups, strict=False):
        places = grouping.columns + where.intercept
        own = tuple(sets[places[each[0], 0]] for each in grouping.sets)
        found.append(
            Effects(grouping.name, places, own, problem.hypers, members.codes, members.values.T)
        )
    return found
