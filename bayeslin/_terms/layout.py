"""Which columns each term has, with formulaic's names and order, and how to fill them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from bayeslin._terms.algebra import Product, name_of
from bayeslin._terms.bases import Basis, State, counted, row_products
from bayeslin._terms.categories import Category, codes_among, lookalike, warn_of_lookalike
from bayeslin._terms.evaluate import Evaluator, check_finite
from bayeslin._terms.expressions import Atom, Column, Own
from bayeslin._terms.formula import Formula, Group, columns_in
from bayeslin._terms.limits import check_width
from bayeslin._terms.orders import Order, orders_of
from bayeslin._terms.values import Variable

Coded = tuple[tuple[Atom, bool], ...]  # factors, each with whether it gives up one column
Unseen = dict[str, tuple[np.ndarray, np.ndarray]]

_WIDE = "Leave it out, or use fewer levels or columns."


@dataclass(frozen=True)
class Term:
    name: str
    kind: str  # "fixed", "smooth" or "group"
    columns: tuple[int, ...]  # the intercept is not counted


class Layout:
    def __init__(
        self, formula: Formula, variables: Mapping[str, Variable], state: Mapping[str, State]
    ) -> None:
        self._variables, self._state = variables, state
        self._parts: list[tuple[Coded | Group, slice]] = []
        self.names: list[str] = []
        self.terms: list[Term] = []
        spanned: set[frozenset[Atom]] = {frozenset()} if formula.intercept else set()
        for term in formula.fixed:
            self._add(name_of(term), "fixed", self._codings(term, spanned))
        for smooth in formula.smooths:
            self._add(smooth.text, "smooth", [((smooth, False),)])
        for group in formula.groups:
            self._add_group(group)
        for name, count in Counter(["Intercept"] * formula.intercept + self.names).items():
            if count > 1:
                raise ValueError(f"Two coefficients would be named `{name}`. Rename a column.")

    def fill(self, x: np.ndarray, values: Evaluator) -> Unseen:
        """Write the rows into ``x``, which is zero, and return the group labels that are new."""
        unseen = {}
        for part, at in self._parts:
            if not isinstance(part, Group):
                x[:, at] = self._product(part, values)
                continue
            effect = self._product(tuple((atom, False) for atom in part.effect), values)[:, 0]
            labels, levels = values.labels(part.by), self._state[part.by.text]["levels"]
            codes = codes_among(levels, labels)
            known = codes >= 0
            x[np.flatnonzero(known), at.start + codes[known]] = effect[known]
            if not known.all():
                new = labels.text()
                new[known] = None
                name = part.by.text.removeprefix("|")
                warn_of_lookalike(name, dict.fromkeys(new[~known]), levels)
                unseen[part.text] = new, np.where(known, 0, effect)
        return unseen

    def factors(self, values: Evaluator) -> Iterator[tuple[slice, list[tuple[Atom, np.ndarray]]]]:
        """Yield each run of columns, groups aside, with the factors that multiply to give it."""
        for part, at in self._parts:
            if not isinstance(part, Group) and at.stop > at.start:
                yield at, [(atom, self._columns(atom, reduced, values)) for atom, reduced in part]

    def orders(self) -> dict[Order, list[int]]:
        """Return the plain columns of each order."""
        plain = {k for term in self.terms if term.kind == "fixed" for k in term.columns}
        found: dict[Order, list[int]] = {}
        for part, at in self._parts:
            if not isinstance(part, Group) and at.start in plain:
                factors = [self._orders(atom, reduced) for atom, reduced in part]
                for k, chosen in enumerate(product(*factors[::-1]), at.start):
                    found.setdefault(reduce(Order.times, chosen), []).append(k)
        return found

    def _orders(self, atom: Atom, reduced: bool) -> list[Order]:
        width = len(self._names(atom, reduced))
        # Without its constraint, cr sums to 1 as a category's columns do.
        whole = getattr(getattr(atom, "what", None), "constraints", True) is None
        if whole or self._spans_constant(atom):
            return [Order(categories=frozenset(columns_in([atom])))] * width
        return orders_of(atom, width)

    def _add(self, name: str, kind: str, codings: list[Coded]) -> None:
        start = len(self.names)
        for coded in codings:
            labels = [self._names(atom, reduced) for atom, reduced in coded]
            self._reserve(name, coded, math.prod(map(len, labels)))
            self.names += (":".join(names[::-1]) for names in product(*labels[::-1]))
        self.terms.append(Term(name, kind, tuple(range(start, len(self.names)))))

    def _add_group(self, group: Group) -> None:
        for atom in group.effect:
            if self._levels(atom) is not None or len(self._names(atom, False)) > 1:
                raise ValueError(
                    f"In a group term, an effect is one column of numbers, and `{atom.text}` is "
                    "not. For an effect of each combination of two categories, write (1 | g:h)."
                )
        start, levels = len(self.names), self._state[group.by.text]["levels"]
        self._reserve(group.text, group, len(levels))
        self.names += (f"{group.text}[{level}]" for level in levels)
        self.terms.append(Term(group.text, "group", tuple(range(start, len(self.names)))))

    def _reserve(self, name: str, part: Coded | Group, width: int) -> None:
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
        return _joined(new)

    def _spans_constant(self, atom: Atom) -> bool:
        what = getattr(atom, "what", None)
        return self._levels(atom) is not None or getattr(what, "include_intercept", False)

    def _levels(self, atom: Atom) -> list[str] | None:
        if isinstance(atom, Column):
            variable = self._variables[atom.text]
            return list(variable.levels) if variable.kind == "category" else None
        return self._state[atom.text]["levels"] if isinstance(atom.what, Category) else None

    def _names(self, atom: Atom, reduced: bool) -> list[str]:
        what, labels = getattr(atom, "what", None), None
        if (levels := self._levels(atom)) is not None:
            labels = (what or Category()).labels(levels, reduced)
        elif isinstance(what, Basis):
            inputs = [node.text for node in atom.inputs]  # type: ignore[union-attr]
            labels = what.labels(self._state.get(atom.text, {}), inputs)
            labels = labels and labels[reduced:]
        elif isinstance(what, Own) and (shape := self._state[atom.text]["shape"]):
            check_width(f"`{atom.text}`", shape[0])
            labels = counted(shape[0], first=0)
        return [atom.text] if labels is None else [f"{atom.text}[{label}]" for label in labels]

    def _product(self, coded: Coded, values: Evaluator) -> np.ndarray:
        factors = [self._columns(atom, reduced, values) for atom, reduced in coded]
        if len(factors) < 2:
            return factors[0] if factors else np.ones((len(values.frame), 1))
        with np.errstate(all="ignore"):
            columns = reduce(row_products, factors)
        check_finite(name_of(tuple(atom for atom, _ in coded)), columns, values.frame.index)
        return columns

    def _columns(self, atom: Atom, reduced: bool, values: Evaluator) -> np.ndarray:
        if (levels := self._levels(atom)) is None:
            found = np.asarray(values.value(atom))
            return found[:, None] if found.ndim == 1 else found[:, reduced:]
        labels = values.labels(atom)
        codes = codes_among(levels, labels)
        if (codes < 0).any():
            known = ", ".join(map(repr, levels[:20])) + ", ..." * (len(levels) > 20)
            new = labels.text()[codes.argmin()]
            cure = (
                f"Did you mean {pair[1]!r}?"
                if (pair := lookalike([new], levels))
                else "Add such rows with `update`, or use a group term, (1 | g), which can "
                "predict for a new label."
            )
            raise ValueError(
                f"`{atom.text}` has the level {new!r}, which the fit has not seen; it knows "
                f"{known}. {cure}"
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
