"""Terms whose meaning on these columns is in doubt. Fitting refuses them; loading does not ask."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, product

import pandas as pd

from bayeslin._terms.algebra import Product, name_of
from bayeslin._terms.categories import Category
from bayeslin._terms.expressions import COMPARISONS, Atom, Call, Column, Constant, is_boolean, walk
from bayeslin._terms.formula import Formula, alike, columns_in, straight_part
from bayeslin._terms.values import Variable, has_zone


def check_meaning(
    formula: Formula, variables: Mapping[str, Variable], durations: Collection[str]
) -> None:
    in_days = {name for name, each in variables.items() if each.kind == "date"} | {*durations}
    for call in _calls(formula.atoms):
        period = getattr(call.what, "period", None)
        if isinstance(period, str) and not in_days & set(columns := columns_in(call.inputs)):  # type: ignore[arg-type]
            raise ValueError(
                f"In `{call.text}`: a named period needs dates, and `{columns[0]}` holds numbers. "
                "Give the period in their unit, as 12 for a year in months or 365.25 in days."
            )
    for each in (formula, *([formula.noise.scale] if formula.noise else [])):
        brought = [term for smooth in each.smooths for term in straight_part(smooth)]
        for terms in (each.fixed, *(group.effects for group in each.groups)):
            _check_margins(terms, brought, variables)
        for smooth in each.smooths:
            curves = (other for other in each.smooths if not other.by and alike(smooth, other))
            if smooth.by and is_boolean(smooth.by, variables) and not any(curves):
                name = smooth.by.text
                raise ValueError(
                    f"`{smooth.text}` would have no curve where the boolean `{name}` is false. For "
                    f"a curve at each value write by=C({name}); for just one, by=I(1 * {name})."
                )


def _check_margins(
    terms: Sequence[Product], brought: Sequence[Product], variables: Mapping[str, Variable]
) -> None:
    """R takes a margin for present if an earlier term holds it, as x:z does x. Its matrix then
    lacks columns, and which it lacks depends on the baseline."""

    def is_factor(atom: Atom) -> bool:
        if isinstance(atom, Column) and variables[atom.text].kind == "category":
            return True
        return isinstance(getattr(atom, "what", 0), Category) or is_boolean(atom, variables)

    spanned: set[frozenset[Atom]] = {frozenset()}
    for k, term in enumerate(terms):
        factors = list(filter(is_factor, term))
        for margin in (frozenset(term) - {f} for f in factors if term not in brought):
            if margin not in spanned and any(margin <= set(other) for other in terms[:k]):
                absent = name_of(tuple(atom for atom in term if atom in margin))
                raise ValueError(
                    f"R would code `{name_of(term)}` as if the formula had the term `{absent}`, "
                    f"and so leave out its baseline's column. Add `{absent}` to the formula."
                )
        choices = [(atom, None) if atom in factors else (atom,) for atom in term]
        spanned.update(frozenset(filter(None, chosen)) for chosen in product(*choices))


def check_times(atoms: Iterable[Atom], frame: pd.DataFrame) -> None:
    """Refuse a time with no zone in a comparison with a column that is not in UTC."""
    for call in (call for call in _calls(atoms) if call.what in COMPARISONS):
        texts = [n.value for n in call.inputs if isinstance(n, Constant) and type(n.value) is str]
        for text, name in product(texts, columns_in([call])):
            zone = getattr(frame[name].dtype, "tz", None)
            if zone and not has_zone(text) and (local := pd.Timestamp(text, tz=zone)).utcoffset():
                raise ValueError(
                    f"In `{call.text}`: `{name}` has a time zone, and {text!r} has none. For that "
                    f"time in {zone} write {local.isoformat()!r}."
                )


def _calls(atoms: Iterable[Atom]) -> Iterable[Call]:
    return (node for node in chain.from_iterable(map(walk, atoms)) if isinstance(node, Call))
