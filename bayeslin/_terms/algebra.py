"""Expand the operators of a formula (Wilkinson–Rogers notation) into terms."""

import re
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver

from bayeslin._terms.expressions import OFFSET, Atom, Column
from bayeslin._terms.limits import MAX_COLUMNS, check_width

Product = tuple[Atom, ...]  # the factors of one term; none for the intercept

_MAX_PRODUCTS = 250_000  # bounds the time spent on a formula that will prove too wide
_MAX_FACTORS = 8  # the coding of an interaction looks at all 2^k of its margins


def name_of(product: Product) -> str:
    return ":".join(atom.text for atom in product)


class _PrecedenceOfR(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Any]:
        found = super().operators
        next(each for each in found if each.symbol == "in").precedence = 250  # between * and :
        return found


class Algebra:
    """Expands operators with R's meanings or, if ``legacy``, with formulaic's.

    Formulaic gives the parse tree, over placeholder names. ``dot_columns`` is what ``.`` means.
    """

    def __init__(self, dot_columns: tuple[str, ...], legacy: bool) -> None:
        self._dot_columns, self._legacy, self.products = dot_columns, legacy, 0
        self.dot: tuple[str, ...] = ()  # empty unless `.` was used

    def terms(self, tokens: list[Any]) -> list[Product]:
        """Expand the operators; lower-order terms come first."""
        atoms = [token for token in tokens if not isinstance(token, str)]
        for before, after in pairwise(tokens):
            if _is_operand(before, ")") and _is_operand(after, "("):
                names = (getattr(token, "text", token) for token in (before, after))
                raise FormulaicError("no operator stands between {} and {}".format(*names))
        signs = "".join(token if isinstance(token, str) else "v" for token in tokens)
        if re.search(r"[-+]-[^01]|-\+[^01]", signs) and not self._legacy:
            raise FormulaicError("two signs stand before a term; to take it away write - alone")
        numbers = iter(range(len(atoms)))
        safe = " ".join(t if isinstance(t, str) else f"v{next(numbers)}" for t in tokens)
        # A long sum is a deep tree, so it is walked with a stack.
        resolver = DefaultOperatorResolver() if self._legacy else _PrecedenceOfR()
        pending: list[Any] = [DefaultFormulaParser(resolver).get_ast(safe)]
        ordered, done = list[Any](), list[Any]()
        while pending:
            ordered.append(node := pending.pop())
            pending += getattr(node, "args", ())
        intercepts: list[bool | None] = []  # in R the last 0 or 1 decides, at any depth
        for node in reversed(ordered):
            if hasattr(node, "operator"):
                arguments = [done.pop() for _ in node.args][::-1]
                done.append(self._operate(node.operator.symbol, arguments))
                intercepts.append(
                    _last_intercept(node.operator.symbol, [intercepts.pop() for _ in node.args])
                )
            elif node.token.startswith("v"):
                done.append(_set([(atoms[int(node.token[1:])],)]))
                intercepts.append(None)
            else:
                done.append(int(node.token))
                intercepts.append(True)
        terms = self._as_terms(done[0]) | _set([()] * (bool(intercepts[0]) and not self._legacy))
        return sorted(terms.values(), key=len)

    def _as_terms(self, value: Any) -> dict[frozenset[Atom], Product]:
        if isinstance(value, int) and value != 1:
            raise stray(str(value))
        return _set([()] * self._legacy) if isinstance(value, int) else value

    def _operate(self, symbol: str, arguments: list[Any]) -> dict[frozenset[Atom], Product]:
        if symbol == ".":
            self.dot = self._dot_columns
            check_width("`.`", len(self.dot))
            return _set((Column(name),) for name in self.dot)
        if symbol in ("**", "^"):
            return self._power(self._as_terms(arguments[0]), arguments[1])
        *first, right = map(self._as_terms, arguments)
        left = first[0] if first else {}
        if symbol == "+":
            left.update((key, term) for key, term in right.items() if key not in left)
        elif symbol == "-":
            for key, term in right.items():
                if OFFSET in (getattr(atom, "what", 0) for atom in term) and not self._legacy:
                    raise ValueError(
                        f"`{name_of(term)}` cannot be taken away: R would add it all the same. "
                        "Leave it out, or for a coefficient of -1 write + offset(-z)."
                    )
                left.pop(key, None)
        elif not (self._legacy or (left and right)):
            raise ValueError("A 0 or 1 cannot be crossed with a term. Add it, as in 0 + a * b.")
        elif symbol == "in" and not self._legacy:
            left = self._cross(_set([tuple(chain(*right.values()))]), left)
        elif symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            left = outer | self._cross(_set([tuple(chain(*outer.values()))]), inner)
        else:
            if len(left) == 1 and left == right:
                raise _no_powers(left)
            crossed = self._cross(left, right)
            left = crossed if symbol == ":" else left | right | crossed
        check_width("The formula", len(left) - 1)
        return left

    def _power(self, base: dict[Any, Product], power: Any) -> dict[frozenset[Atom], Product]:
        if len(base) == 1:
            raise _no_powers(base)
        if not isinstance(power, int):
            raise ValueError(
                "The power of a sum of terms must be a whole number, as in (a + b)**2."
            )
        result = base
        for _ in range(min(power, len(base)) - 1):
            result = self._cross(result, base)
        return result

    def _cross(self, left: dict[Any, Product], right: dict[Any, Product]) -> dict[Any, Product]:
        self.products += len(left) * len(right)
        if self.products > _MAX_PRODUCTS:
            raise ValueError(
                f"The formula's interactions would pass the limit of {MAX_COLUMNS:,} columns. "
                "Cross fewer terms."
            )
        crossed = _set(a + b for a in left.values() for b in right.values())
        if max(map(len, crossed), default=0) > _MAX_FACTORS:
            raise ValueError(
                f"An interaction has at most {_MAX_FACTORS} factors. Cross fewer terms."
            )
        return crossed


def _last_intercept(symbol: str, intercepts: list[bool | None]) -> bool | None:
    """Return whether an operation adds or removes the intercept. The operands come in reverse."""
    if symbol in ("**", "^"):
        return intercepts[1]
    if symbol == "-" and intercepts[0] is not None:
        return not intercepts[0]
    return next((each for each in intercepts if each is not None), None)


def _is_operand(token: Any, bracket: str) -> bool:
    return not isinstance(token, str) or token in (bracket, ".") or token.isdigit()


def _set(products: Iterable[Product]) -> dict[frozenset[Atom], Product]:
    terms: dict[frozenset[Atom], Product] = {}
    for product in products:
        terms.setdefault(frozenset(product), tuple(dict.fromkeys(product)))
    return terms


def stray(piece: str) -> ValueError:
    return ValueError(
        f"{piece:.200} cannot be a term of a formula. Put arithmetic in I(...), as in I(2 * x), "
        "and a column's name in backticks, not quotes."
    )


def _no_powers(terms: dict[Any, Product]) -> ValueError:
    name = name_of(next(iter(terms.values())))
    return ValueError(
        f"In a formula, a power of `{name}`, or its product with itself, means just `{name}`. "
        f"Write I({name}**2) or poly({name}, 2)."
    )
