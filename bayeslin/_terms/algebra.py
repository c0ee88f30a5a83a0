"""The operators of a formula, expanded into terms within limits of size."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from bayeslin._terms.expressions import Atom, Column
from bayeslin._terms.limits import MAX_COLUMNS, check_width

Product = tuple[Atom, ...]  # the factors of one term; none for the intercept

_MAX_PRODUCTS = 250_000
_MAX_FACTORS = 8

# Where the operators mean what they do in formulaic, and not what they do in R.
_NESTED = (
    "`a %in% b` means `b / a` here, which also adds the term `b`; in R it means `a:b` alone. "
    "Write whichever of the two you want."
)
_BRACKETED = (
    "A 0 or 1 in brackets acts only inside them, so this formula {} the intercept, where R would "
    "not. Move it outside, as in y ~ 0 + x + z or y ~ 1 + x + z."
)
_CROSSED_ONE = "`a:(1 + b)` means `a + a:b` here; in R it means `a:b` alone. Write the terms out."


def name_of(product: Product) -> str:
    return ":".join(atom.text for atom in product)


class Algebra:
    """Formulaic orders the operators, on stand-in names. ``spare`` is what ``.`` means."""

    def __init__(self, spare: tuple[str, ...]) -> None:
        self._spare, self.products = spare, 0
        self.dot: tuple[str, ...] = ()  # empty unless `.` was used
        self.cautions: list[str] = []

    def terms(self, tokens: list[Any]) -> list[Product]:
        """Expand the operators; lower-order terms come first."""
        atoms = [token for token in tokens if not isinstance(token, str)]
        for before, after in pairwise(tokens):
            if _is_operand(before, ")") and _is_operand(after, "("):
                names = (getattr(token, "text", token) for token in (before, after))
                raise FormulaicError("no operator stands between {} and {}".format(*names))
        numbers = iter(range(len(atoms)))
        safe = " ".join(t if isinstance(t, str) else f"v{next(numbers)}" for t in tokens)
        # A long sum is a deep tree, so it is walked with a stack.
        pending: list[Any] = [DefaultFormulaParser().get_ast(safe)]
        ordered, done = list[Any](), list[Any]()
        while pending:
            ordered.append(node := pending.pop())
            pending += getattr(node, "args", ())
        asks: list[bool | None] = []  # in R the last 0 or 1 decides the intercept, at any depth
        for node in reversed(ordered):
            if hasattr(node, "operator"):
                arguments = [done.pop() for _ in node.args][::-1]
                done.append(self._operate(node.operator.symbol, arguments))
                asks.append(_last_ask(node.operator.symbol, [asks.pop() for _ in node.args]))
            elif node.token.startswith("v"):
                done.append(_set([(atoms[int(node.token[1:])],)]))
                asks.append(None)
            else:
                done.append(int(node.token))
                asks.append(True)
        terms = _as_terms(done[0])
        if asks[0] != (kept := frozenset() in terms):
            self.cautions.append(_BRACKETED.format("keeps" if kept else "drops"))
        if "%in%" in tokens:
            with suppress(ValueError):  # `g %in% g` has no such twin
                plain = Algebra(self._spare).terms([":" if t == "%in%" else t for t in tokens])
                self.cautions += [_NESTED] * (_set(plain).keys() != terms.keys())
        return sorted(terms.values(), key=len)

    def _operate(self, symbol: str, arguments: list[Any]) -> dict[frozenset[Atom], Product]:
        if symbol == ".":
            self.dot = self._spare
            check_width("`.`", len(self.dot))
            return _set((Column(name),) for name in self.dot)
        if symbol in ("**", "^"):
            return self._power(_as_terms(arguments[0]), arguments[1])
        *first, right = map(_as_terms, arguments)
        left = first[0] if first else {}
        if symbol == "+":
            left.update((key, term) for key, term in right.items() if key not in left)
        elif symbol == "-":
            for key in right:
                left.pop(key, None)
        elif symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            left = outer | self._cross(_set([tuple(chain(*outer.values()))]), inner)
        else:
            if len(left) == 1 and left == right:
                raise _no_powers(left)
            if symbol == ":" and frozenset() in left | right:
                self.cautions.append(_CROSSED_ONE)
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


def _last_ask(symbol: str, asks: list[bool | None]) -> bool | None:
    """Return whether an operation asks for the intercept. Its operands' asks come last first."""
    if symbol in ("**", "^"):
        return asks[1]
    if symbol == "-" and asks[0] is not None:
        return not asks[0]
    return next((ask for ask in asks if ask is not None), None)


def _is_operand(token: Any, bracket: str) -> bool:
    return not isinstance(token, str) or token in (bracket, ".") or token.isdigit()


def _set(products: Iterable[Product]) -> dict[frozenset[Atom], Product]:
    terms: dict[frozenset[Atom], Product] = {}
    for product in products:
        terms.setdefault(frozenset(product), tuple(dict.fromkeys(product)))
    return terms


def _as_terms(value: Any) -> dict[frozenset[Atom], Product]:
    if isinstance(value, int) and value != 1:
        raise stray(str(value))
    return _set([()]) if isinstance(value, int) else value


def stray(piece: str) -> ValueError:
    return ValueError(
        f"{piece:.200} cannot be a term of a formula. Put arithmetic in I(...), as in I(2 * x), "
        "and a column's name in backticks, not quotes."
    )


def _no_powers(terms: dict[Any, Product]) -> ValueError:
    name = name_of(next(iter(terms.values())))
    return ValueError(
        f"In a formula, a power of `{name}`, or its product with itself, means plain `{name}`. "
        f"Write I({name}**2) or poly({name}, 2)."
    )
