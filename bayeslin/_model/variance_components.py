"""The priors of smooth and group terms, whose sds and correlations are estimated."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from bayeslin._model.blocks import Block
from bayeslin._model.column_spreads import column_spreads
from bayeslin._model.hierarchy import hierarchy
from bayeslin._priors import (
    LKJ,
    Correlated,
    Directional,
    HalfStudentT,
    Normal,
    ScalePrior,
    as_scale_prior,
)
from bayeslin._sufficient import Factor
from bayeslin._terms import Design
from bayeslin._terms.groups import Grouping
from bayeslin._terms.layout import SmoothTerm
from bayeslin._terms.marginality import Order

REST = "*"  # in a dict of priors, the key for all that it does not name

# Takes a term's name and the size of what it multiplies to the prior on its sd.
_Scale = Callable[[str, float], ScalePrior]


def estimated_blocks(
    design: Design,
    factor: Factor,
    scale_prior: Any,
    correlation_prior: Any,
    width: Callable[[], float],
) -> list[Block]:
    """``width`` gives the default prior's scale for an effect on a column of size 1."""
    terms = [term for term in design.terms if term.kind != "fixed"]
    if scale_prior is not None and not terms:
        raise ValueError(
            "`scale_prior` is for smooth and group terms, and the model has none. For the noise "
            "use `sigma=`; for the slopes, `prior=bl.Normal(0, scale=...)`."
        )
    wholes = {part: t.name for t in design.smooths for part in _sides(t)}
    wholes |= {term.name: term.call.text for term in design.smooths}
    names = [*dict.fromkeys([*(term.name for term in terms), *wholes, *wholes.values()])]
    given, rest = _by_name(scale_prior, names, "scale_prior")
    # A prior on a smooth holds for each of its levels and directions that has none of its own.
    for part, whole in reversed(wholes.items()):
        if whole in given:
            given.setdefault(part, given[whole])
    given = dict.fromkeys(names, rest) | given
    correlations = _correlations(design, correlation_prior)

    def scale(name: str, size: float) -> ScalePrior:
        if given.get(name) is None:
            return HalfStudentT(3, float(width() / (size or 1.0)))
        return as_scale_prior(given[name], "`scale_prior`")

    blocks, rms = [], column_spreads(factor, centred=False)
    for term in design.smooths:
        # Levels share their default, or a rare one would get a wider prior for being rare.
        kin = [k for other in design.smooths if other.call == term.call for k in other.columns]
        size = float(np.linalg.norm(rms[kin]))
        if term.penalties is None:
            prior: Any = Normal(0, scale(term.name, size))
        else:
            scales = tuple(scale(side, size) for side in _sides(term))
            prior = Directional(term.directions, scales, term.penalties)
        blocks.append(Block(term.name, np.array(term.columns) + design.intercept, prior))
    for k, grouping in enumerate(design.groupings):
        values, correlation = factor.effects(design, k), correlations.get(grouping.name)
        for own in grouping.sets:
            name, columns = grouping.term(own), grouping.columns[list(own)].ravel()
            if len(own) == 1:
                prior = Normal(0, scale(name, column_spreads(values, centred=False)[own[0]]))
            else:
                stated = any(given.get(grouping.term([j])) is not None for j in own)
                prior = _correlated(grouping, own, values, scale, correlation, stated)
            blocks.append(Block(name, columns + design.intercept, prior))
    return sorted(blocks, key=lambda block: block.columns[0])


def _sides(term: SmoothTerm) -> list[str]:
    return [f"{term.name}[{direction}]" for direction in term.directions]


def _correlations(design: Design, given: Any) -> dict[str, LKJ | None]:
    names = [g.name for g in design.groupings if any(len(own) > 1 for own in g.sets)]
    if isinstance(given, Mapping) and given.keys() - {REST} and not names:
        raise ValueError(
            "`correlation_prior` names a grouping, but the model has no correlated effects, such "
            "as (x | g)."
        )
    named, rest = _by_name(given, names, "correlation_prior")
    for prior in (*named.values(), rest):
        if not isinstance(prior, LKJ | None):
            raise TypeError(
                f"`correlation_prior` is bl.LKJ(concentration), or a dict of those by grouping; "
                f"it has {prior!r}. For the uniform prior, use bl.LKJ(1)."
            )
    return dict.fromkeys(names, rest) | named


def _correlated(
    grouping: Grouping,
    own: tuple[int, ...],
    values: Factor,
    scale: _Scale,
    correlation: LKJ | None,
    stated: bool,
) -> Any:
    """Centre the effects as the fixed effects' priors do, each on what it adds to lower orders."""
    effects, q = tuple(grouping.effects[j] for j in own), len(own)
    ones, orders = np.array(effects) == "1", dict[Order, list[int]]()
    for j in np.array(own)[~ones].tolist():
        orders.setdefault(grouping.orders[j], []).append(j)
    spread, loadings = hierarchy(orders, bool(ones.any()), values)
    overall = np.eye(q) + [loadings[j][list(own)] if j in loadings else np.zeros(q) for j in own]
    centre = values.means[list(own)] * ~ones * ones.any()
    sizes = np.where(spread > 0, spread, column_spreads(values, centred=False)[:-1])[list(own)]
    sizes = np.where(sizes > 0, sizes, 1)
    stated = stated or correlation is not None
    frame = centre, np.linalg.inv(overall), stated
    if stated:
        sizes = 1 / np.linalg.norm(
            Correlated(effects, (), LKJ(), *frame)._to_reported / sizes, axis=1
        )
    scales = tuple(scale(grouping.term([j]), size) for j, size in zip(own, sizes, strict=True))
    return Correlated(effects, scales, correlation or LKJ(2), *frame)


def _by_name(given: Any, names: list[str], option: str) -> tuple[dict[str, Any], Any]:
    """Return the priors that are given by name, and the prior for the rest."""
    named = dict(given) if isinstance(given, Mapping) else {REST: given}
    rest = named.pop(REST, None)
    return match_names(named, names, option), rest


def spelling(name: str) -> str:
    """Return what all the ways to write a term's name have in common."""
    return re.sub(r"^(?:sd)?\((?:0\+)?(.*)\)$", r"\1", re.sub(r"[\s`]", "", name))


def match_names(
    given: Mapping[Any, Any], known: Iterable[str], option: str, hint: str = ""
) -> dict[str, Any]:
    """Key ``given`` by the design's own spelling of each name."""
    names = list(known)
    spellings = {spelling(name): name for name in names}
    matched = {}
    for key, value in given.items():
        name = key if key in names else spellings.get(spelling(str(key)))
        if name is None:
            close = difflib.get_close_matches(str(key), names, 10, cutoff=0)
            raise ValueError(f"`{option}` names {key!r}, which is not among {close}.{hint}")
        if name in matched:
            raise ValueError(f"`{option}` names {name!r} twice. Keep one of them.")
        matched[name] = value
    return matched
