"""Marginality: a column's lower-order terms, which a change of origin mixes into it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslin._terms.bases import Polynomial, Scale
from bayeslin._terms.expressions import COMPARISONS, Call, Column, Constant, Node, walk
from bayeslin._terms.splines import BSpline, NaturalSpline

Monomial = tuple[str, ...]  # sorted, with a name once for each power
Powers = frozenset[Monomial]  # the monomials of a polynomial

_ONE: Powers = frozenset({()})
_MAX_MONOMIALS, _MAX_POWER = 64, 50  # bound the work of expanding an expression


class Order(NamedTuple):
    """A column is a polynomial in numbers, within some cell of categories."""

    powers: Powers = _ONE
    categories: frozenset[str] = frozenset()

    def times(self, other: "Order") -> "Order":
        return Order(_times(self.powers, other.powers), self.categories | other.categories)

    @property
    def names(self) -> set[str]:
        return {name for monomial in self.powers for name in monomial}

    @property
    def degree(self) -> int:
        return max(map(len, self.powers))

    def divides(self, other: "Order") -> bool:
        """Whether its numbers are a proper factor of the other's."""
        return all(
            any(Counter(mine) < Counter(theirs) for theirs in other.powers) for mine in self.powers
        )


def orders_of(atom: Node, width: int) -> list[Order]:
    """Return the order of each column of a factor that is not a category."""
    what, inputs = getattr(atom, "what", None), [_powers(n) for n in getattr(atom, "inputs", ())]
    if isinstance(what, Polynomial) and what.raw:
        return [
            Order(_product(inputs[k] for k in Counter(powers).elements()))
            for powers in what.powers(len(inputs))
        ]
    if isinstance(what, Polynomial | BSpline | NaturalSpline):
        # These move with the origin, so they have no order among themselves. They span the line.
        return [Order(frozenset().union(*inputs))] * width
    return [Order(_powers(atom), frozenset(_categories(atom)))] * width


def _categories(atom: Node) -> Iterable[str]:
    """Yield the columns compared with a label: I(x * (g == 'a')) lies above g, as x:g does."""
    for node in walk(atom):
        sides = node.inputs if isinstance(node, Call) and node.what in COMPARISONS else ()
        if any(isinstance(side, Constant) and isinstance(side.value, str) for side in sides):
            yield from (side.text for side in sides if isinstance(side, Column))


def lower_orders(orders: dict[Order, list[int]], intercept: bool) -> dict[Order, list[Order]]:
    """Return the orders below each one, which all come before it."""
    with_name = defaultdict[str | None, list[Order]](list)
    for order in orders:
        with_name[min(order.names, default=None)].append(order)
    below: dict[Order, list[Order]] = {}
    for order in sorted(orders, key=lambda order: (order.degree, len(order.categories))):
        found, spanned = [], {Order()} if intercept and not order.categories else set[Order]()
        for other in (each for name in (None, *sorted(order.names)) for each in with_name[name]):
            cell = Order(other.powers, order.categories)
            if other.powers == order.powers and other.categories < order.categories:
                found.append(other)
            elif other.powers != order.powers and other.divides(order):
                if other.categories <= order.categories:
                    found.append(other)
                elif other.categories > order.categories and not (
                    cell in orders or cell in spanned
                ):
                    # As in 0 + g + x, finer cells span a lower term that the model lacks.
                    found.append(other)
                    spanned.add(cell)
        below[order] = list(dict.fromkeys(o for each in found for o in (*below[each], each)))
    return below


def _powers(node: Node) -> Powers:
    """Anything that is not a polynomial counts as a variable of its own."""
    if isinstance(node, Constant):
        return _ONE
    found = _expanded(node) if isinstance(node, Call) else None
    return found if found and len(found) <= _MAX_MONOMIALS else frozenset({(node.text,)})


def _expanded(call: Call) -> Powers | None:
    what, inputs, last = call.what, [_powers(node) for node in call.inputs], call.inputs[-1]
    constant = last.value if isinstance(last, Constant) else None
    if what in (np.add, np.subtract, np.positive, np.negative) or isinstance(what, Scale):
        return frozenset().union(*inputs) - _ONE
    if what is np.multiply or (what is np.divide and constant is not None):
        return _product(inputs)
    power = 2 if what is np.square else constant if what is np.power else None
    return (
        _product(inputs[:1] * int(power)) if power and power in range(1, _MAX_POWER + 1) else None
    )


def _product(factors: Iterable[Powers]) -> Powers:
    total = _ONE
    for factor in factors:
        total = _times(total, factor)
    return total


def _times(a: Powers, b: Powers) -> Powers:
    if len(a) * len(b) > _MAX_MONOMIALS**2:
        return a | b  # bounds the work; so long a polynomial is then taken as one variable
    return frozenset(tuple(sorted(x + y)) for x, y in product(a, b))
