"""Terms that are ambiguous on the given columns. Fitting refuses them; loading does not check."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, product

import numpy as np
import pandas as pd

from bayeslin._terms.algebra import Product, name_of
from bayeslin._terms.categories import Category
from bayeslin._terms.expressions import COMPARISONS, Atom, Call, Column, Constant, is_boolean, walk
from bayeslin._terms.formula import Formula, alike, columns_in, null_space_terms
from bayeslin._terms.values import Variable, as_numbers, has_zone

# Periods as R's `ts` counts them, each with the days between its rows and its name here.
_SEASONS = {4: (91.3, "year"), 12: (30.4, "year"), 52: (7, "year"), 24: (1 / 24, "day")}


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
        implied = [term for smooth in each.smooths for term in null_space_terms(smooth)]
        for terms in (each.fixed, *(group.effects for group in each.groups)):
            _check_margins(terms, implied, variables)
        for smooth in each.smooths:
            curves = (other for other in each.smooths if not other.by and alike(smooth, other))
            if smooth.by and is_boolean(smooth.by, variables) and not any(curves):
                name = smooth.by.text
                raise ValueError(
                    f"`{smooth.text}` would have no curve where the boolean `{name}` is false. For "
                    f"a curve at each value write by=C({name}); for just one, by=I(1 * {name})."
                )


def _check_margins(
    terms: Sequence[Product], implied: Sequence[Product], variables: Mapping[str, Variable]
) -> None:
    """Refuse an interaction that R would code with too few columns.

    R treats a margin as present if an earlier term contains it, as x:z contains x. Its model then
    depends on the baseline.
    """

    def is_factor(atom: Atom) -> bool:
        if isinstance(atom, Column) and variables[atom.text].kind == "category":
            return True
        return isinstance(getattr(atom, "what", 0), Category) or is_boolean(atom, variables)

    spanned: set[frozenset[Atom]] = {frozenset()}
    for k, term in enumerate(terms):
        factors = list(filter(is_factor, term))
        for margin in (frozenset(term) - {f} for f in factors if term not in implied):
            if margin not in spanned and any(margin <= set(other) for other in terms[:k]):
                absent = name_of(tuple(atom for atom in term if atom in margin))
                raise ValueError(
                    f"R would code `{name_of(term)}` as if the formula had the term `{absent}`, "
                    f"and so leave out its baseline's column. Add `{absent}` to the formula."
                )
        choices = [(atom, None) if atom in factors else (atom,) for atom in term]
        spanned.update(frozenset(filter(None, chosen)) for chosen in product(*choices))


def check_times(atoms: Iterable[Atom], frame: pd.DataFrame) -> None:
    """Refuse a comparison or a cycle whose time zone or unit is ambiguous on these rows."""
    for call in _calls(atoms):
        dated = (n.text for n in call.inputs if isinstance(n, Column))
        for times in (frame[name] for name in dated if frame[name].dtype.kind == "M"):
            if call.what in COMPARISONS:
                _check_zone(call, times)
            elif hasattr(call.what, "period"):
                _check_cycle(call, times)


def _check_zone(call: Call, times: pd.Series) -> None:
    for text in (n.value for n in call.inputs if isinstance(n, Constant) and type(n.value) is str):
        if not has_zone(text) and (local := pd.Timestamp(text, tz=times.dt.tz)).utcoffset():
            raise ValueError(
                f"In `{call.text}`: `{times.name}` has a time zone, and {text!r} has none. For "
                f"that time in {times.dt.tz} write {local.isoformat()!r}."
            )


def _check_cycle(call: Call, times: pd.Series) -> None:
    if times.dt.tz and 1 / 24 < call.what.length <= 7:
        offsets = times.dt.tz_localize(None) - times.dt.tz_convert("UTC").dt.tz_localize(None)
        if offsets.min() != offsets.max():
            raise ValueError(
                f"In `{call.text}`: the clocks change within `{times.name}`. For a cycle in clock "
                "time use `.dt.tz_localize(None)`, and in solar time `.dt.tz_convert('UTC')`."
            )
    if type(period := call.what.period) is int and period in _SEASONS:
        step, name = _SEASONS[period]
        spacings = np.diff(np.unique(as_numbers(str(times.name), times)))
        if len(spacings) >= period and abs(np.median(spacings) / step - 1) < 0.05:
            raise ValueError(
                f"In `{call.text}`: a period of dates is in days, and not in rows. For {period} of "
                f"these rows write {name!r}; for {period} days, {period}.0."
            )


def _calls(atoms: Iterable[Atom]) -> Iterable[Call]:
    return (node for node in chain.from_iterable(map(walk, atoms)) if isinstance(node, Call))
