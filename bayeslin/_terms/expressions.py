"""Parse the expressions in a formula into a tree of allowed operations. No code is run."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np

from bayeslin._terms import bases, smooths, splines
from bayeslin._terms.categories import CODINGS, Category, Coding
from bayeslin._terms.hints import unknown_function, unknown_smooth_option
from bayeslin._terms.response import FORMS, ResponseForm
from bayeslin._terms.values import Variable

_MAX_DEPTH = 100  # keeps recursion over a tree well within Python's limit

_UFUNCS = """abs arccos arcsin arctan ceil cos cosh exp exp2 expm1 floor log log10 log1p log2
    maximum minimum power sign sin sinh sqrt square tan tanh"""
ELEMENTWISE: dict[str, Any] = {name: getattr(np, name) for name in _UFUNCS.split()}
ELEMENTWISE |= {"I": np.positive, "pmax": np.maximum, "pmin": np.minimum, "round": np.rint}
ELEMENTWISE |= {"ceiling": np.ceil, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan}
_BASES: dict[str, Callable[..., Any]] = {
    "C": Category,
    "factor": Category,
    "scale": bases.Scale,
    "center": bases.center,
    "poly": bases.Polynomial,
    "rbf": bases.Gaussians,
    "sigmoid": bases.Sigmoids,
    "exp_basis": bases.Exponentials,
    "fourier": bases.Fourier,
    "bs": splines.BSpline,
    "cr": splines.NaturalSpline,
}
_SMOOTHS = ("s", "te")
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_LOGICAL = (*COMPARISONS, np.logical_and, np.logical_or, np.logical_not)
# Python's words have the precedence of R's signs.
_LOGIC = {"&": " and ", "|": " or ", "!": " not "}
_SPELLINGS = {
    "%in%": "For g %in% c('a', 'b') write g == 'a' | g == 'b'.",
    "%%": "For a remainder write (a % b).",
    "%/%": "For a whole quotient write (a // b).",
    "&&": "Write & for &&.",
    "||": "Write | for ||.",
    "!": "Put a negation in brackets, as in I(x * (!b)).",
}
_CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}
_CONSTANTS_UNLESS_COLUMNS = {"pi": math.pi, "np.pi": math.pi, "np.e": math.e, "T": True, "F": False}
_PIECES = re.compile(
    r"""(?P<literal>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d+\.?\d*(?:[eE][-+]?\d+)?)"""
    r"|(?P<name>`[^`]*`|[^\W\d][\w.]*)|%in%|[&|^]|!(?!=)"
)
_ALIAS = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\b_(\d+)\b|not """)

OFFSET = "offset"


@dataclass(frozen=True)
class Column:
    text: str


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class UserFunction:
    """A call of one of the user's functions."""

    name: str
    keywords: dict[str, Any]


@dataclass(frozen=True)
class Call:
    """Calls with the same text are the same call, and have one state."""

    text: str
    what: Any = field(compare=False)  # a ufunc, a Basis, a Category, an Own, or OFFSET
    inputs: tuple["Column | Constant | Call", ...] = field(compare=False)
    by: "Column | Call | None" = field(default=None, compare=False)  # what a smooth varies with


Node = Column | Constant | Call
Atom = Column | Call


def walk(node: Node) -> Iterator[Node]:
    """Yield every node, inputs before the calls that use them."""
    for child in filter(None, (*node.inputs, node.by)) if isinstance(node, Call) else ():
        yield from walk(child)
    yield node


def is_boolean(node: Node, variables: Mapping[str, Variable]) -> bool:
    if isinstance(node, Call):
        bare = node.what is np.positive
        return is_boolean(node.inputs[0], variables) if bare else node.what in _LOGICAL
    return isinstance(node, Column) and variables[node.text].boolean


def parse_expression(
    source: str, columns: Collection[str], functions: Collection[str], legacy: bool
) -> Atom:
    """Return the tree of one factor, such as ``log(x + 1)``. If ``legacy``, & and | bind first."""
    parser = _Parser(columns, functions, {} if legacy else _LOGIC)
    try:
        tree = ast.parse(_PIECES.sub(parser.alias, source).strip(), mode="eval").body
        tree = _Signs().visit(tree) if _depth(tree) <= _MAX_DEPTH else tree
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        advice = (advice for sign, advice in _SPELLINGS.items() if sign in source.replace("!=", ""))
        raise ValueError(
            f"Cannot read `{source:.200}` in the formula. "
            + next(
                advice,
                "It may hold columns, numbers, arithmetic and function calls; put a name with "
                "spaces or symbols in backticks.",
            )
        ) from None
    if _depth(tree) > _MAX_DEPTH:
        raise ValueError(f"`{source:.60}...` nests more than {_MAX_DEPTH} operations. Split it.")
    node = parser.node(tree)
    if isinstance(node, Constant):
        raise ValueError(f"`{source:.200}` uses no column. For a constant term, use the intercept.")
    return node


class _Signs(ast.NodeTransformer):
    """Puts & and | back, so that a term's name has them, with each comparison in brackets."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, sign, b), map(self.visit, node.values))


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


class _Parser:
    """Python sees aliases for all names, so a column may be called `yield` or `Sepal.Length`."""

    def __init__(
        self, columns: Collection[str], functions: Collection[str], logic: Mapping[str, str]
    ) -> None:
        self.columns, self.functions, self.signs = columns, functions, {"^": "**", **logic}
        self.names: list[str] = []

    def alias(self, match: re.Match[str]) -> str:
        if match["name"] is None:
            return self.signs.get(match[0], match[0])
        self.names.append(match["name"])
        return f" _{len(self.names) - 1} "

    def text(self, tree: ast.AST) -> str:
        def restored(match: re.Match[str]) -> str:
            return match[1] or (self.names[int(match[2])] if match[2] else "!")

        return _ALIAS.sub(restored, ast.unparse(tree))

    def node(self, tree: ast.AST) -> Node:
        match tree:
            case ast.Constant(str() as value):
                return Constant(value)
            case ast.Constant(int() | float() as number) if number < 1e308:
                return Constant(number)
            case ast.Name():
                return self._name(self.text(tree))
            case ast.List(items) | ast.Tuple(items):
                return Constant(tuple(map(self._constant, items)))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._elementwise(tree, _OPERATORS[type(op)], [operand])
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._elementwise(tree, _OPERATORS[type(op)], [left, right])
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._elementwise(tree, _OPERATORS[type(op)], [left, right])
            case ast.Call(ast.Name(), _, keywords) if all(keyword.arg for keyword in keywords):
                return self._call(tree)
        raise ValueError(
            f"`{self.text(tree):.200}` is not allowed in a formula, which may hold only columns, "
            "constants, arithmetic, single comparisons and calls of known functions."
            + " Join comparisons with &, as in I(0 < x & x < 1)."
            * isinstance(tree, ast.Compare)
        )

    def _name(self, name: str) -> Node:
        if name in _CONSTANTS:
            return Constant(_CONSTANTS[name])
        if name in _CONSTANTS_UNLESS_COLUMNS and name not in self.columns:
            return Constant(_CONSTANTS_UNLESS_COLUMNS[name])
        return Column(name.strip("`"))

    def _constant(self, tree: ast.AST) -> Any:
        if self.text(tree) in CODINGS:
            return Coding(CODINGS[self.text(tree)])
        if not isinstance(node := self.node(tree), Constant):
            raise ValueError(
                f"`{self.text(tree):.200}` stands where a constant is needed. A formula cannot see "
                "Python variables: write the value in, as with an f-string."
            )
        return node.value

    def _elementwise(self, tree: ast.AST, ufunc: Any, arguments: list[Any]) -> Node:
        inputs, text = tuple(map(self.node, arguments)), self.text(tree)
        constants = [node.value for node in inputs if isinstance(node, Constant)]
        folded = len(constants) == len(inputs)
        kinds = (int, float, bool) if folded else (int, float, bool, str)
        if len(inputs) != ufunc.nin or not all(type(value) in kinds for value in constants):
            base = " For another base write I(log(x) / log(3))." * (ufunc is np.log)
            raise ValueError(f"`{text:.200}` takes {ufunc.nin} number(s) or column(s).{base}")
        if not folded:
            return Call(text, ufunc, inputs)
        with np.errstate(all="ignore"):
            value = float(ufunc(*map(float, constants)))
        if not math.isfinite(value):
            raise ValueError(f"`{text:.200}` is not a finite number.")
        return Constant(value)

    def _call(self, tree: ast.Call) -> Node:
        name, text = self.text(tree.func), self.text(tree)
        if name in FORMS and name not in self.functions:
            return self._response(tree, FORMS[name])
        bare = re.sub(r"^(np|numpy)\.", "", name)
        known = name in self.functions or name in _BASES or name in CODINGS or name in _SMOOTHS
        if not known and bare not in ELEMENTWISE and name not in ("c", "Q", OFFSET):
            raise unknown_function(
                name, [*_BASES, *_SMOOTHS, *ELEMENTWISE, OFFSET, *self.functions]
            )
        named = {self.text(ast.Name(k.arg or "")): k.value for k in tree.keywords}
        if name in _SMOOTHS and name not in self.functions:
            return self._smooth(tree, named)
        keywords = {key: self._constant(value) for key, value in named.items()}
        if name in self.functions:
            inputs = tuple(map(self.node, tree.args))
            if all(isinstance(node, Constant) for node in inputs):
                raise ValueError(f"`{text:.200}` uses no column.")
            return Call(text, UserFunction(name, keywords), inputs)
        if name in _BASES:
            return self._basis(tree, name, keywords)
        if name in CODINGS:
            given = [*map(self._constant, tree.args), *keywords.values()]
            if len(given) > (CODINGS[name] == "treatment"):
                raise ValueError(f"`{text:.200}`: only treatment takes an argument, its reference.")
            return Constant(Coding(CODINGS[name], *given))
        if keywords:
            raise ValueError(f"`{text:.200}`: {name} takes no keyword arguments.")
        if name == "c":
            return Constant(tuple(map(self._constant, tree.args)))
        if name == "Q" and len(tree.args) == 1:
            return Column(str(self._constant(tree.args[0])))
        node = self._elementwise(tree, ELEMENTWISE.get(bare, np.positive), tree.args)
        return (
            Call(text, OFFSET, node.inputs) if name == OFFSET and isinstance(node, Call) else node
        )

    def _response(self, tree: ast.Call, form: ResponseForm) -> Call:
        named = {self.text(ast.Name(k.arg or "")): k.value for k in tree.keywords}
        given = dict(zip(form.arguments, tree.args, strict=False)) | named
        inputs = tuple(
            self.node(given[name]) if name in given else Constant(default)
            for name, default in form.arguments.items()
        )
        constants = [node.value for node in inputs if isinstance(node, Constant)]
        once = (
            len(given) == len(tree.args) + len(named) > 1 and given.keys() <= form.arguments.keys()
        )
        if (
            not once
            or isinstance(inputs[0], Constant)
            or not all(isinstance(c, Real) for c in constants)
        ):
            raise ValueError(f"Write `{self.text(tree):.200}` as {form.usage}.")
        return Call(self.text(tree), form, inputs)

    def _smooth(self, tree: ast.Call, named: dict[str, ast.expr]) -> Call:
        text = self.text(tree)
        inputs = tuple(takewhile(lambda n: not isinstance(n, Constant), map(self.node, tree.args)))
        by = self.node(named.pop("by")) if "by" in named else None
        try:
            if isinstance(by, Constant):
                raise ValueError("`by` must be a column, written without quotes.")
            if not inputs or len({*inputs, by}) <= len(inputs):
                raise ValueError("It names a column twice." if inputs else "It has no column.")
            for option in named.keys() - {"k", "period"}:
                raise ValueError(unknown_smooth_option(option))
            sizes = [self._constant(argument) for argument in tree.args[len(inputs) :]]
            if len(sizes) + ("k" in named) > 1:
                raise ValueError("After its columns it takes only `k` without a name.")
            options = {key: self._constant(value) for key, value in named.items()}
            what = smooths.smooth_of(len(inputs), *sizes, **options)
            what.check(len(inputs))
        except ValueError as error:
            raise ValueError(f"In `{text:.200}`: {error} {smooths.USAGE}.") from None
        return Call(text, what, inputs, by)

    def _basis(self, tree: ast.Call, name: str, keywords: dict[str, Any]) -> Call:
        text, inputs, make = self.text(tree), [], _BASES[name]
        several = getattr(make, "several", False)
        for argument in tree.args if several else tree.args[:1]:
            if isinstance(node := self.node(argument), Constant):
                break
            inputs.append(node)
        options = ", ".join(inspect.signature(make).parameters)
        usage = (
            f"{name} takes {'columns' if several else 'one column'}"
            + f", then {options}" * bool(options)
        )
        try:
            constants = [self._constant(argument) for argument in tree.args[len(inputs) :]]
            if not inputs:
                raise ValueError("It has no column.")
            inspect.signature(make).bind(*constants, **keywords)
        except (TypeError, ValueError) as error:
            raise ValueError(f"In `{text:.200}`: {str(error).rstrip('.')}. {usage}.") from None
        what = make(*constants, **keywords)
        try:
            what.check(len(inputs))
        except ValueError as error:
            raise ValueError(f"In `{text:.200}`: {error}") from None
        return Call(text, what, tuple(inputs))
