"""Where a formula, on these columns, does not mean what it would in R."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product

import numpy as np

from bayeslin._terms.algebra import Product, name_of
from bayeslin._terms.categories import Category
from bayeslin._terms.expressions import LOGICAL, Atom, Call, Column, Node
from bayeslin._terms.formula import Formula
from bayeslin._terms.values import Variable


def cautions(
    formula: Formula, variables: Mapping[str, Variable], booleans: Collection[str]
) -> Iterator[str]:
    """Yield how the operators differ, then each term that R's two-level booleans would widen."""
    yield from formula.cautions

    def is_boolean(node: Node) -> bool:
        if isinstance(node, Call):
            return is_boolean(node.inputs[0]) if node.what is np.positive else node.what in LOGICAL
        return isinstance(node, Column) and node.text in booleans

    def is_category(atom: Atom) -> bool:
        if isinstance(atom, Column):
            return variables[atom.text].kind == "category"
        return isinstance(atom.what, Category)

    def margins(term: Product, as_r: bool) -> set[frozenset[Atom]]:
        """A category's columns add up to 1, so a term spans its products without each one."""
        choices = [(a, None) if is_category(a) or (as_r and is_boolean(a)) else (a,) for a in term]
        return {frozenset(filter(None, chosen)) for chosen in product(*choices)}

    if suspects := [term for term in formula.fixed if any(map(is_boolean, term))]:
        terms = [*formula.fixed, *[()] * formula.intercept]
        spanned = set().union(*(margins(term, False) for term in terms))
        for term in suspects:
            if not margins(term, True) <= spanned:
                name = next(filter(is_boolean, term)).text
                yield (
                    f"The boolean `{name}` counts as 0 or 1, so `{name_of(term)}` is 0 wherever it "
                    f"is false; R would fit a coefficient there too. Write C({name}) for R's "
                    f"meaning, or I(1 * {name}) to keep this one."
                )
