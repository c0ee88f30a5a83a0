"""The design matrix's columns for each term, with formulaic's names and order."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product

import numpy as np

from bayeslin._terms.algebra import Product, name_of
from bayeslin._terms.bases import Basis, State, counted, row_products
from bayeslin._terms.categories import Category, check_lookalike, codes_among, lookalike
from bayeslin._terms.evaluate import Evaluator, check_finite
from bayeslin._terms.expressions import Atom, Call, Column, UserFunction, is_boolean
from bayeslin._terms.formula import Formula, Group, alike, columns_in
from bayeslin._terms.groups import Grouping, GroupRows
from bayeslin._terms.limits import MAX_CORRELATED, MAX_EFFECTS, check_width
from bayeslin._terms.marginality import Order, orders_of
from bayeslin._terms.values import Variable

Coded = tuple[tuple[Atom, bool], ...]  # factors, each with whether it is coded by contrasts

_WIDE = "Leave it out, or use fewer levels or columns."


@dataclass(frozen=True)
class Term:
    name: str
    kind: str  # "fixed", "smooth" or "group"
    columns: Sequence[int]  # the intercept is not counted


@dataclass(frozen=True)
class SmoothTerm(Term):
    """The penalised part of a smooth, or of one level's curve if it is by a category."""

    call: Call
    level: str | None
    penalties: np.ndarray | None = field(compare=False)  # as `Smooth.penalties`
    null_dimension: int  # the dimension of its penalty's null space, less the constant

    @property
    def directions(self) -> tuple[str, ...]:
        """The inputs that have an sd each; none if there is one for all."""
        inputs = () if self.penalties is None else self.call.inputs
        return tuple(node.text for node in inputs if isinstance(node, Column | Call))


class Layout:
    def __init__(
        self, formula: Formula, variables: Mapping[str, Variable], state: Mapping[str, State]
    ) -> None:
        self._variables, self._state, self._legacy = variables, state, formula.legacy
        self._both: set[Atom] = set()  # the booleans that some term codes with two columns
        self._parts: list[tuple[Coded, slice]] = []
        self._effects: dict[Call, list[tuple[Coded, list[int]]]] = {}  # and its columns in use
        self._by_centres: dict[Atom, float] = {}
        self.names: list[str] = []
        self.terms: list[Term] = []
        spanned: set[frozenset[Atom]] = {frozenset()} if formula.intercept else set()
        for term in formula.fixed:
            self._add(name_of(term), "fixed", self._codings(term, spanned))
        for smooth in formula.smooths:
            self._add_smooth(smooth, formula.smooths)
        self.width = len(self.names)
        self.groupings: dict[Call, Grouping] = {}
        for group in formula.groups:
            self._add_group(group)
        if len(set(names := ["Intercept"] * formula.intercept + self.names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise ValueError(f"Two coefficients would be named `{name}`. Rename a column.")

    def fill(self, x: np.ndarray, values: Evaluator) -> None:
        """Write the fixed-effect and smooth columns into ``x``."""
        for part, at in self._parts:
            x[:, at] = self._product(part, values)

    def members(self, values: Evaluator, population: Collection[str]) -> tuple[GroupRows, ...]:
        """Return the rows of Z for each grouping. Those in ``population`` need no labels."""
        found = []
        for by, grouping in self.groupings.items():
            parts = [self._product(coded, values)[:, kept] for coded, kept in self._effects[by]]
            effects = np.hstack(parts, dtype=float)
            if grouping.name in population:
                found.append(GroupRows(np.full(len(effects), -1), effects, population=True))
                continue
            codes, new = codes_among(grouping.levels, labels := values.labels(by)), None
            if (codes < 0).any():
                new = labels.text()
                new[codes >= 0] = None
                unseen = dict.fromkeys(new[codes < 0])
                check_lookalike(grouping.name, unseen, grouping.levels, labels.categories)
            found.append(GroupRows(codes, effects, new))
        return tuple(found)

    def factors(self, values: Evaluator) -> Iterator[tuple[slice, list[tuple[Atom, np.ndarray]]]]:
        """Yield each run of columns with the factors that multiply to give it."""
        for part, at in self._parts:
            if at.stop > at.start:
                yield at, [(atom, self._columns(atom, reduced, values)) for atom, reduced in part]

    def orders(self) -> dict[Order, list[int]]:
        """Return the fixed-effect columns of each order."""
        fixed = {k for term in self.terms if term.kind == "fixed" for k in term.columns}
        found: dict[Order, list[int]] = {}
        for part, at in self._parts:
            if at.start in fixed:
                for k, order in enumerate(self._product_orders(part), at.start):
                    found.setdefault(order, []).append(k)
        return found

    def _product_orders(self, coded: Coded) -> list[Order]:
        factors = [self._orders(atom, reduced) for atom, reduced in coded]
        return [reduce(Order.times, chosen, Order()) for chosen in product(*factors[::-1])]

    def _orders(self, atom: Atom, reduced: bool) -> list[Order]:
        width = len(self._names(atom, reduced))
        # Without its constraint, cr sums to 1 as a category's columns do.
        whole = getattr(getattr(atom, "what", None), "constraints", True) is None
        if whole or (atom in self._both if self._boolean(atom) else self._spans_constant(atom)):
            return [Order(categories=frozenset(columns_in([atom])))] * width
        return orders_of(atom, width)

    def _add(self, name: str, kind: str, codings: list[Coded]) -> None:
        start = len(self.names)
        for coded in codings:
            labels = [self._names(atom, reduced) for atom, reduced in coded]
            self._reserve(name, coded, math.prod(map(len, labels)))
            self.names += (":".join(names[::-1]) for names in product(*labels[::-1]))
        self.terms.append(Term(name, kind, tuple(range(start, len(self.names)))))

    def _add_smooth(self, call: Call, smooths: Sequence[Call]) -> None:
        coded = tuple((atom, self._boolean(atom)) for atom in (call, call.by) if atom)
        self._add(call.text, "smooth", [coded])
        state, columns = self._state[call.text], self.terms.pop().columns
        # Beside a curve of the same kind, a varying coefficient need not depend on its origin.
        curves = (other for other in smooths if not self._varies(other) and alike(call, other))
        if self._varies(call) and any(curves):
            self._by_centres[call] = state["centre"]
        levels: Sequence[str | None] = (call.by and self._levels(call.by)) or [None]
        width, penalties = len(columns) // len(levels), call.what.penalties(state)
        for k, level in enumerate(levels):
            name = call.text if level is None else f"{call.text}[{level}]"
            own, null_dimension = columns[k * width : (k + 1) * width], len(call.what.null_space)
            null_dimension += self._varies(call)
            self.terms.append(
                SmoothTerm(name, "smooth", own, call, level, penalties, null_dimension)
            )

    def _varies(self, smooth: Call) -> bool:
        return smooth.by is not None and self._levels(smooth.by) is None

    def _add_group(self, group: Group) -> None:
        empty = Grouping(group.name, self._state[group.by.text]["levels"], (), (), (), ())
        old, spanned = self.groupings.get(group.by, empty), set[frozenset[Atom]]()
        codings = [coded for term in group.effects for coded in self._codings(term, spanned)]
        labels = [[self._names(*factor) for factor in coded][::-1] for coded in codings]
        if (count := sum(math.prod(map(len, each)) for each in labels)) > MAX_EFFECTS:
            raise ValueError(
                f"A term gives each level of `{group.name}` {count:,} effects, and the limit is "
                f"{MAX_EFFECTS}. For one effect of each combination of two categories, write "
                "(1 | g:h)."
            )
        if group.correlated and count > MAX_CORRELATED and not self._legacy:
            raise ValueError(
                f"A term gives each level of `{group.name}` {count} correlated effects, and the "
                f"limit is {MAX_CORRELATED}. For independent ones write diag(... | g), or for a "
                "category f with one sd, (1 | g) + (1 | g:f)."
            )
        if group.double_bar and not self._legacy:
            self._check_double_bar(group)
        found, alone = old, {old.effects[each[0]] for each in old.sets if len(each) == 1}
        for coded, factors in zip(codings, labels, strict=True):
            names, kept = [":".join(each[::-1]) or "1" for each in product(*factors)], []
            for k, (name, order) in enumerate(zip(names, self._product_orders(coded), strict=True)):
                if name not in found.effects:
                    found = self._with_effect(found, name, order)
                    kept.append(k)
                elif name not in alone or (group.correlated and count > 1):
                    raise ValueError(
                        f"The effect `{name}|{group.name}` is in two terms, and (x | g) has an "
                        "intercept of its own. Keep one term, or write (1 | g) + (0 + x | g)."
                    )
            self._effects.setdefault(group.by, []).append((coded, kept))
        if added := tuple(range(len(old.effects), len(found.effects))):
            sets = (added,) if group.correlated else tuple((k,) for k in added)
            self.groupings[group.by] = replace(found, sets=(*old.sets, *sets))
        elif not old.effects:
            raise ValueError(f"A group term of `{group.name}` has no effect that varies.")

    def _check_double_bar(self, group: Group) -> None:
        """lme4's || splits terms and not columns, and gives a category all its levels."""
        for term in group.effects:
            if any(len(self._names(atom, False)) > 1 for atom in term):
                effects = [name_of(each) or "1" for each in group.effects]
                whole = " + ".join(["0"] * ("1" not in effects) + effects)
                split = (f"({'0 + ' * (each != '1')}{each} | {group.name})" for each in effects)
                raise ValueError(
                    f"In lme4, || leaves the columns of `{name_of(term)}` correlated. So write "
                    f"{' + '.join(split)}; for independent effects, diag({whole} | {group.name})."
                )

    def _with_effect(self, old: Grouping, effect: str, order: Order) -> Grouping:
        start, name = len(self.names), f"{effect}|{old.name}"
        self.names += [f"{name}[{level}]" for level in old.levels]
        self.terms.append(Term(name, "group", range(start, len(self.names))))
        effects, starts = (*old.effects, effect), (*old.starts, start)
        return replace(old, effects=effects, starts=starts, orders=(*old.orders, order))

    def _reserve(self, name: str, part: Coded, width: int) -> None:
        start = len(self.names)
        check_width(f"With `{name}` the design", start + width, _WIDE)
        self._parts.append((part, slice(start, start + width)))

    def _codings(self, term: Product, spanned: set[frozenset[Atom]]) -> list[Coded]:
        """Code a term so that it adds to the earlier ones just what they do not span.

        A category is a constant plus its contrasts, so a term is a sum of products of contrasts.
        The new products are kept, then joined up again wherever two make a whole category.
        """
        choices = [((a, True), None) if self._spans_constant(a) else ((a, False),) for a in term]
        pieces = [tuple(filter(None, chosen)) for chosen in product(*choices)]
        keys = [frozenset(atom for atom, _ in piece) for piece in pieces]
        new = [piece for piece, key in zip(pieces, keys, strict=True) if key not in spanned]
        spanned.update(keys)
        joined = _joined(new)
        self._both.update(a for each in joined for a, reduced in each if not reduced)
        return joined

    def _boolean(self, atom: Atom) -> bool:
        """A boolean is a category, as in R, but its one contrast keeps the bare name."""
        return not self._legacy and is_boolean(atom, self._variables)

    def _spans_constant(self, atom: Atom) -> bool:
        what = getattr(atom, "what", None)
        category = self._levels(atom) is not None or self._boolean(atom)
        return category or getattr(what, "include_intercept", False)

    def _levels(self, atom: Atom) -> list[str] | None:
        if isinstance(atom, Column):
            variable = self._variables[atom.text]
            return list(variable.levels) if variable.kind == "category" else None
        return self._state[atom.text]["levels"] if isinstance(atom.what, Category) else None

    def _names(self, atom: Atom, reduced: bool) -> list[str]:
        what, labels = getattr(atom, "what", None), None
        if (levels := self._levels(atom)) is not None:
            labels = (what or Category()).labels(levels, reduced)
        elif self._boolean(atom):
            labels = None if reduced else ["False", "True"]
        elif isinstance(what, Basis):
            inputs = [node.text for node in atom.inputs]  # type: ignore[union-attr]
            labels = what.labels(self._state.get(atom.text, {}), inputs)
            labels = labels and labels[reduced:]
        elif isinstance(what, UserFunction) and (shape := self._state[atom.text]["shape"]):
            check_width(f"`{atom.text}`", shape[0])
            labels = counted(shape[0], first=0)
        return [atom.text] if labels is None else [f"{atom.text}[{label}]" for label in labels]

    def _product(self, coded: Coded, values: Evaluator) -> np.ndarray:
        factors = [self._columns(atom, reduced, values) for atom, reduced in coded]
        if len(factors) < 2:
            return factors[0] if factors else np.ones((len(values.frame), 1))
        with np.errstate(all="ignore"):
            if coded[0][0] in self._by_centres:
                factors[1] = factors[1] - self._by_centres[coded[0][0]]
            columns = reduce(row_products, factors)
        check_finite(name_of(tuple(atom for atom, _ in coded)), columns, values.frame.index)
        return columns

    def _columns(self, atom: Atom, reduced: bool, values: Evaluator) -> np.ndarray:
        if (levels := self._levels(atom)) is None:
            found = np.asarray(values.value(atom))
            if self._boolean(atom) and not reduced:
                return np.column_stack([1 - found, found])
            return found[:, None] if found.ndim == 1 else found[:, reduced:]
        labels = values.labels(atom)
        codes = codes_among(levels, labels)
        if (codes < 0).any():
            known = ", ".join(map(repr, levels[:20])) + ", ..." * (len(levels) > 20)
            new = labels.text()[codes.argmin()]
            advice = (
                f"Did you mean {pair[1]!r}?"
                if (pair := lookalike([new], levels))
                else "Add such rows with `update`, or use a group term, (1 | g), which can "
                "predict for a new label."
            )
            raise ValueError(
                f"`{atom.text}` has the level {new!r}, which the fit has not seen; it knows "
                f"{known}. {advice}"
            )
        return getattr(atom, "what", Category()).columns(levels, codes, reduced)


def _joined(pieces: list[Coded]) -> list[Coded]:
    kept: list[Coded] = []
    for piece in sorted(pieces, key=len):
        for other in kept:
            extra = [factor for factor in piece if factor not in other]
            if len(piece) == len(other) + 1 and len(extra) == 1 and extra[0][1]:
                whole = tuple((atom, reduced and atom != extra[0][0]) for atom, reduced in piece)
                kept = _joined([*(each for each in kept if each != other), whole])
                break
        else:
            kept.append(piece)
    return kept
