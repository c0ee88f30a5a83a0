"""Parse a formula into its response, fixed effects, smooths, random effects and offsets."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize

from bayeslin._terms.algebra import Algebra, Product, name_of, stray
from bayeslin._terms.categories import Category
from bayeslin._terms.expressions import OFFSET, Atom, Call, Column, parse_expression, walk
from bayeslin._terms.limits import check_width
from bayeslin._terms.noise import Noise, read_noise, split_noise
from bayeslin._terms.response import ResponseForm
from bayeslin._terms.smooths import Smooth

_MAX_LENGTH = 200_000  # 40 characters for each of the most columns allowed
_NO_COLUMN = "<noise>"
_DIAG = "diag|"  # stands for the bar in diag(effects | levels)
_BARS = ("|", "||", _DIAG)


@dataclass(frozen=True)
class Group:
    """A random-effects term: a coefficient on each of ``effects`` for each level of ``by``."""

    effects: tuple[Product, ...]
    by: Call
    correlated: bool
    double_bar: bool = False

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """What the effects evaluate."""
        return tuple(chain(*self.effects))

    @property
    def name(self) -> str:
        return self.by.text.removeprefix("|")


@dataclass(frozen=True, eq=False)
class Formula:
    response: Atom
    intercept: bool
    fixed: tuple[Product, ...]
    smooths: tuple[Call, ...]
    groups: tuple[Group, ...]
    offsets: tuple[Atom, ...]
    dot: tuple[str, ...]  # the columns that `.` stood for
    mentioned: tuple[str, ...]  # every column named, even in a term that is taken away
    legacy: bool  # whether it has the meaning that files of formats 1 and 2 gave it
    noise: Noise | None = None

    @property
    def atoms(self) -> list[Atom]:
        """Whatever the right side and the noise formula evaluate."""
        return list(dict.fromkeys(self.mean_atoms + (self.noise.atoms if self.noise else [])))

    @property
    def mean_atoms(self) -> list[Atom]:
        grouped = (atom for group in self.groups for atom in (*group.atoms, group.by))
        return list(dict.fromkeys(chain(*self.fixed, self.smooths, grouped, self.offsets)))


def columns_in(atoms: Iterable[Atom]) -> tuple[str, ...]:
    nodes = chain.from_iterable(map(walk, atoms))
    return tuple(dict.fromkeys(node.text for node in nodes if isinstance(node, Column)))


def null_space_terms(smooth: Call) -> list[Product]:
    """Return the fixed effects that a smooth implies: the null space of its penalty."""
    lines: list[Any] = [tuple(smooth.inputs[k] for k in each) for each in smooth.what.null_space]
    return lines if smooth.by is None else [(smooth.by, *line) for line in [(), *lines]]


def alike(one: Call, other: Call) -> bool:
    """Whether two smooths are of the same columns, with the same period or none."""
    periods = [getattr(each.what, "length", None) for each in (one, other)]
    return set(one.inputs) == set(other.inputs) and periods[0] == periods[1]


def parse_formula(
    text: str,
    columns: Sequence[str],
    functions: Collection[str],
    exclude: Collection[str] = (),
    legacy: bool = False,
) -> Formula:
    """Read a formula. Its ``.`` is ``columns`` less the response's and ``exclude``."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"A formula has at most {_MAX_LENGTH:,} characters. Use `.`, or X and y.")
    return _parse(text, tuple(columns), tuple(functions), frozenset(exclude), legacy)


# A fit asks twice, for the columns to read and for the terms, and loops of fits ask again.
@lru_cache(maxsize=16)
def _parse(
    text: str,
    columns: tuple[str, ...],
    functions: tuple[str, ...],
    exclude: frozenset[str],
    legacy: bool,
) -> Formula:
    try:
        text, noise = split_noise(text)
        formula = _Reader(columns, functions, exclude, legacy).read(text)
        if noise is None:
            return formula
        left, text = f"`{_NO_COLUMN}` ~ ", noise
        found = read_noise(
            noise, lambda right: _Reader(columns, functions, columns, legacy).read(left + right)
        )
        if used := set(columns_in([formula.response])) & set(columns_in(found.atoms)):
            raise ValueError(f"`noise` cannot follow the response `{min(used)}`. Use a predictor.")
        return replace(formula, noise=found)
    except FormulaicError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        reason = re.sub(r"`v\d+`", "a term", reason)
        raise ValueError(
            f"Cannot read the formula {text!r:.300}: {reason}. Join terms with +, and put a name "
            "that has spaces or symbols in backticks, as in y ~ x + `wind speed`."
        ) from None


class _Reader:
    """Formulaic cuts the text into tokens, and never sees code to run."""

    def __init__(
        self,
        columns: Sequence[str],
        functions: Collection[str],
        exclude: Collection[str],
        legacy: bool,
    ) -> None:
        self.columns, self.functions, self.exclude = dict.fromkeys(columns), functions, set(exclude)
        self.atoms: list[Atom] = []
        self.legacy = legacy

    def read(self, text: str) -> Formula:
        tokens = list(self._tokens(text)) if "~" in text else []
        if tokens.count("~") != 1 or "~" in (tokens[0], tokens[-1]):
            raise ValueError(
                f"A formula is a response, ~ and predictors, as in 'y ~ x'; found {text!r:.300}."
            )
        response = tokens[0]
        if tokens[1] != "~" or isinstance(response, str):
            raise ValueError(
                f"The left side of {text!r:.300} must be one column or function of columns. Put "
                "arithmetic in I(...), and a name that has spaces or symbols in backticks."
            )
        self.exclude.update(columns_in([response]))
        spare = tuple(name for name in self.columns if name not in self.exclude)
        self.algebra = Algebra(spare, self.legacy)
        rest, groups = self._take_groups(tokens[2:])
        terms = self.algebra.terms(rest)
        formula = self._sort(response, terms, groups)
        _check_placement(formula)
        return formula

    def _tokens(self, text: str) -> Iterator[Any]:
        """Yield atoms, and everything else as text."""
        for token in tokenize(text):
            kind, piece = token.kind.value if token.kind else "", token.token
            if kind == "python" and piece.startswith("diag(") and "diag" not in self.functions:
                yield from (_DIAG if each == "|" else each for each in self._tokens(piece[4:]))
                continue
            if kind == "python":
                atom = parse_expression(piece, self.columns, self.functions, self.legacy)
                self.atoms.append(atom)
            elif piece == "." and "`.`" not in text:
                yield piece
                continue
            elif kind == "name":
                self.atoms.append(Column(piece))
            elif kind == "operator" and re.fullmatch(r"[-+*/:^~|]+|in", piece):
                yield from filter(None, re.split(r"(~|\|\|?)", "%in%" if piece == "in" else piece))
                continue
            elif re.fullmatch(r"[()]|[0-9]{1,4}", piece):
                yield piece
                continue
            else:
                raise stray(piece)
            yield self.atoms[-1]

    def _take_groups(self, tokens: list[Any]) -> tuple[list[Any], list[Group]]:
        """Return the tokens that are left when each ``+ (effects | levels)`` is taken out."""
        rest: list[Any] = []
        groups, opened = list[Group](), list[int]()
        for at, token in enumerate(tokens):
            rest.append(token)
            if token == "(":
                opened.append(len(rest) - 1)
            elif token == ")" and opened:
                start = opened.pop()
                inside = [] if opened else rest[start + 1 : -1]
                after = tokens[at + 1] if at + 1 < len(tokens) else "+"
                added = (start == 0 or rest[start - 1] == "+") and after in ("+", "-")
                if added and sum(map(inside.count, _BARS)) == 1:
                    groups += self._groups(inside)
                    del rest[max(start - 1, 0) :]
        if any(bar in rest for bar in _BARS):
            raise ValueError("A group term stands alone in brackets, as in y ~ x + (1 | g).")
        return rest, list(dict.fromkeys(groups))

    def _groups(self, tokens: list[Any]) -> list[Group]:
        bar = next(at for at, token in enumerate(tokens) if token in _BARS)
        effects = self.algebra.terms(tokens[:bar])
        levels = [term for term in self.algebra.terms(tokens[bar + 1 :]) if term]
        if not (bar and effects and levels):
            raise ValueError("A group term needs an effect and a column of labels, as in (1 | g).")
        check_width("A group term", len(effects) * len(levels))
        calls = (Call(f"|{name_of(by)}", Category(), by) for by in levels)
        return [Group(tuple(effects), by, tokens[bar] == "|", tokens[bar] == "||") for by in calls]

    def _sort(self, response: Atom, terms: list[Product], groups: list[Group]) -> Formula:
        fixed, smooths, offsets = list[Product](), list[Call](), list[Atom]()
        for term in filter(None, terms):
            first: Any = term[0]
            what = getattr(first, "what", None) if len(term) == 1 else None
            if what is OFFSET:
                offsets += first.inputs
            elif isinstance(what, Smooth):
                smooths.append(first)
                fixed += null_space_terms(first)
            else:
                fixed.append(term)
        # A term that a smooth implies is spelt as the formula spells it, if it does.
        written = {frozenset(term): term for term in terms}
        fixed = sorted((written.setdefault(frozenset(term), term) for term in fixed), key=len)
        parts = (tuple(dict.fromkeys(fixed)), tuple(smooths), tuple(groups), tuple(offsets))
        dot = self.algebra.dot
        return Formula(response, () in terms, *parts, dot, columns_in(self.atoms), self.legacy)


def _check_placement(formula: Formula) -> None:
    if (formula.response,) in formula.fixed:
        raise ValueError(f"`{formula.response.text}` is on both sides of the formula.")
    if not (formula.intercept or formula.fixed or formula.smooths or formula.groups):
        raise ValueError("The formula has no coefficient to fit. Add a term or the intercept.")
    for atom in (formula.response, *formula.atoms):
        for node in walk(atom):
            what = getattr(node, "what", None)
            if isinstance(what, ResponseForm) and node is not formula.response:
                raise ValueError(f"{what.usage} can only be the whole left side of a formula.")
            alone = node is atom and node in formula.smooths
            crossed = alone and any(node in term for term in _products(formula))
            if what is OFFSET or (isinstance(what, Smooth) and (crossed or not alone)):
                assert isinstance(node, Call)
                raise ValueError(
                    f"`{node.text}` must be a term of its own, not part of another. For a curve "
                    "that differs by category, write s(x, by=g)."
                )


def _products(formula: Formula) -> Iterator[Product]:
    yield from formula.fixed
    for group in formula.groups:
        yield (*group.atoms, *group.by.inputs)  # type: ignore[arg-type]
