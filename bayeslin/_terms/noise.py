"""Parse a noise formula: the log-linear model of a heteroscedastic sd, and its ``ar`` term."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._terms.expressions import Atom, Call
from bayeslin._terms.series import Autoregression

_KNOTS = 8  # of a smooth: residuals say less about their variance than about their mean
_SEPARATOR = "\0"
_EXAMPLES = "'~ g', '~ s(x)' or '~ ar(t, by=id)'"
_PIECES = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", re.DOTALL)


def with_noise(formula: Any, noise: Any) -> Any:
    """Return one text for both formulas, since the rows are read for both at once."""
    if noise is None:
        return formula
    if not isinstance(formula, str):
        raise TypeError(
            "`noise` names columns, so it needs a formula and a table: fit('y ~ x', data, "
            "noise='~ g')."
        )
    if not isinstance(noise, str):
        raise TypeError(
            f"`noise` is a formula with no left side, such as {_EXAMPLES}; found {noise!r:.60}. "
            "For a known sd use `sigma=`, and for heavy tails `likelihood=`."
        )
    return formula + _SEPARATOR + noise


def split_noise(text: str) -> tuple[str, str | None]:
    formula, joined, noise = text.partition(_SEPARATOR)
    return formula, noise if joined else None


@dataclass(frozen=True, eq=False)
class Noise:
    text: str
    written: list[str]  # its terms
    scale: Any  # a `Formula`, whose terms are those of the log of the sd
    series: Call | None  # its inputs are the time, and any labels of the series

    @property
    def atoms(self) -> list[Atom]:
        return self.scale.atoms + (
            [] if self.series is None else [*self.series.inputs, self.series]
        )


def read_noise(text: str, read: Callable[[str], Any]) -> Noise:
    """``read`` takes a right side to a formula."""
    left, tilde, right = text.partition("~")
    if left.strip() or not tilde or not right.strip():
        raise ValueError(
            f"`noise` is a formula with no left side, such as {_EXAMPLES}; found {text!r:.200}."
        )
    terms = [term.strip() for term in _split(right, "+")]
    series = [term for term in terms if re.fullmatch(r"ar\s*\(.*\)", term, re.DOTALL)]
    rest = " + ".join(with_knots(term) for term in terms if term not in series) or "1"
    if len(series) > 1 or re.search(r"(?<![\w.`])ar\s*\(", rest):
        raise ValueError(
            "`noise` takes one ar(...), as a term of its own. For a series in each level of g, "
            "write ar(t, by=g)."
        )
    scale = read(rest)
    if any(len(smooth.inputs) > 1 for smooth in scale.smooths):
        raise ValueError(
            "`noise` takes no surface. Add a smooth of each column, as in s(a) + s(b)."
        )
    if scale.groups or scale.offsets or not scale.intercept:
        raise ValueError(
            f"`noise` takes columns, bases, smooths and ar(...); {text!r:.200} has a group term, "
            "an offset or no intercept. For an sd for each level write '~ g', and for a known "
            "factor use `weights`."
        )
    return Noise(
        text,
        [term for term in terms if term != "1"],
        scale,
        _series(series[0], read) if series else None,
    )


def with_knots(term: str) -> str:
    """Give a smooth the noise formula's default number of knots."""
    unsized = re.fullmatch(r"s\s*\(.*\)", term, re.DOTALL) and not re.search(
        r"\bk\s*=|,\s*\d", term
    )
    return f"{term[:-1]}, k={_KNOTS})" if unsized else term


def _split(text: str, mark: str) -> Iterator[str]:
    """Cut at each mark that is outside brackets and quotes."""
    depth, start = 0, 0
    for piece in _PIECES.finditer(text):
        depth += (piece[0] in "([") - (piece[0] in ")]")
        if piece[0] == mark and not depth:
            yield text[start : piece.start()]
            start = piece.end()
    yield text[start:]


def _series(text: str, read: Callable[[str], Any]) -> Call:
    time, *others = (each.strip() for each in _split(text[text.index("(") + 1 : -1], ","))
    given = {}
    for position, argument in zip(["p", *[""] * len(others)], others, strict=False):
        named = re.fullmatch(r"(\w+)\s*=\s*(.+)", argument, re.DOTALL)
        name, value = named.groups() if named else (position, argument)
        given[name] = value
    usage = f"Cannot read `{text:.200}`. Write it as ar(t, p=2, by=g, step=1), with t a column."
    if not time or "=" in time or len(given) < len(others) or given.keys() - {"p", "by", "step"}:
        raise ValueError(usage)
    found = read(time + (f" + (1 | {given['by']})" if "by" in given else ""))
    if [len(term) for term in found.fixed] != [1] or len(found.groups) != ("by" in given):
        raise ValueError(usage)
    try:
        options = {name: _constant(given[name]) for name in given.keys() - {"by"}}
    except (ValueError, SyntaxError, ArithmeticError, TypeError):
        raise ValueError(usage) from None
    inputs = (found.fixed[0][0], *(group.by for group in found.groups))
    return Call(f"ar({inputs[0].text})", Autoregression(**options), inputs)


def _constant(text: str) -> Any:
    """Read a number, a quotient such as 1/12, or a word in quotes."""
    top, slash, bottom = text.partition("/")
    return float(top) / float(bottom) if slash else ast.literal_eval(text)


@dataclass(frozen=True, eq=False)
class NoiseRows:
    """Some rows of the noise's design matrix, with their times and series."""

    z: np.ndarray  # (n, k)
    steps: np.ndarray  # (n,): the time, in steps; 0 with no autoregression
    series: np.ndarray  # (n,): -1 for a label that the fit has not seen
    labels: np.ndarray  # (n,): a number that tells such labels apart

    def __getitem__(self, at: Any) -> "NoiseRows":
        return NoiseRows(*(values[at] for values in vars(self).values()))

    def spread(self, missing: np.ndarray) -> "NoiseRows":
        """Return them with a blank row at each ``missing`` position."""
        whole = NoiseRows.blank(len(missing), self.z.shape[1])
        for name, values in vars(whole).items():
            values[~missing] = getattr(self, name)
        return whole

    @staticmethod
    def blank(n: int, k: int) -> "NoiseRows":
        return NoiseRows(np.zeros((n, k)), np.zeros(n), np.full(n, -1), np.zeros(n, np.uint64))

    @staticmethod
    def joined(parts: "list[NoiseRows]") -> "NoiseRows":
        fields: Mapping[str, Any] = vars(parts[0])
        return NoiseRows(*(np.concatenate([getattr(p, name) for p in parts]) for name in fields))
