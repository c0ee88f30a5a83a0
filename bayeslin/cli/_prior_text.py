"""Read priors written as text, such as ``normal(0, 10)``. Nothing is evaluated."""

import ast
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from bayeslin import _priors
from bayeslin._io.options import find_columns, guess, quote
from bayeslin._likelihoods import LIKELIHOODS
from bayeslin._likelihoods.resolve import resolve_likelihood

FAMILIES: dict[str, type[_priors.Prior]] = {
    "flat": _priors.Flat,
    "normal": _priors.Normal,
    "multivariate_normal": _priors.MultivariateNormal,
    "ridge": _priors.Ridge,
    "laplace": _priors.Laplace,
    "student_t": _priors.StudentT,
    "horseshoe": _priors.Horseshoe,
    "at_means": _priors.AtMeans,
    "lkj": _priors.LKJ,
    "jeffreys": _priors.Jeffreys,
    "half_normal": _priors.HalfNormal,
    "half_cauchy": _priors.HalfCauchy,
    "half_student_t": _priors.HalfStudentT,
    "exponential": _priors.Exponential,
    "inverse_gamma_on_variance": _priors.InverseGammaOnVariance,
    "lognormal": _priors.LogNormal,
    "beta": _priors.Beta,
}
# Case, hyphens and underscores do not matter, so the Python names work too.
_SPELLINGS = {name.replace("_", ""): name for name in FAMILIES}
_SPELLINGS |= {"t": "student_t", "student": "student_t", "gaussian": "normal"}


def parse_prior(text: str) -> _priors.Prior:
    """Return the prior that ``text`` spells."""
    source = re.sub(r"(?<=[A-Za-z])-(?=[A-Za-z])", "_", text.strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _malformed(text) from None
    if not isinstance(tree, ast.Name | ast.Call):
        raise _malformed(text)
    return _value(tree, text)


def parse_priors(texts: Sequence[str]) -> _priors.Prior | dict[str, _priors.Prior] | None:
    """Return one prior for everything, or a dict from several ``NAME=PRIOR``."""
    pairs = [_split(text) for text in texts]
    if len(pairs) == 1 and pairs[0][0] is None:
        return parse_prior(pairs[0][1])
    named = {}
    for name, text in pairs:
        if name is None:
            raise ValueError(
                f"{quote(text)} names no term. Give one prior for all the terms, or NAME=PRIOR "
                "for each of several; the terms left out keep the default."
            )
        if name in named:
            raise ValueError(f"{name!r} is given two priors. Keep one of them.")
        named[name] = parse_prior(text)
    return named or None


def parse_likelihood(text: str) -> str | _priors.Prior:
    """Return a likelihood's name, or the Student-t."""
    if _family_name(text.partition("(")[0]) == "student_t":
        return parse_prior(text)
    names = {name.replace("_", ""): name for name in LIKELIHOODS} | {"normal": "gaussian"}
    name = names.get(_bare(text), text)
    resolve_likelihood(name)  # refuses an unknown name before any file is read
    return name


def parse_likelihood_priors(texts: Sequence[str]) -> dict[str, float | _priors.Prior] | None:
    """Return a dict from several ``NAME=PRIOR``, or ``NAME=NUMBER`` for a known value."""
    named: dict[str, float | _priors.Prior] = {}
    for name, text in map(_split, texts):
        if name is None:
            raise ValueError(f"{quote(text)} names no parameter. Write, say, 'shape={text}'.")
        if name in named:
            raise ValueError(f"{name!r} is given two priors. Keep one of them.")
        try:
            named[name] = float(text)
        except ValueError:
            named[name] = parse_prior(text)
    return named or None


def parse_sigma(text: str, columns: Sequence[str]) -> float | str | _priors.Prior:
    """Return a known sd, the name of a column of known sds, or a prior."""
    if len(text) > 2 and text[0] == text[-1] == "`":
        return next(iter(find_columns(columns, [text[1:-1]])))
    try:
        number = float(text)
    except ValueError:
        number = None
    if text in columns:
        if number is None and not _family_name(text):
            return text
        other = f"{text}()" if number is None else f"+{text}"
        raise ValueError(
            f"--sigma {text} has two meanings, because a column has that name. "
            f"Write '`{text}`' for the column, or else '{other}'."
        )
    if number is not None:
        return number
    if _family_name(text.partition("(")[0]):
        return parse_prior(text)
    known = [*columns, *FAMILIES]
    raise ValueError(
        f"--sigma {quote(text)} is not a number, a column or a prior such as jeffreys or "
        f"half_normal(1).{guess(text, known) or guess(text.partition('(')[0], known)}"
    )


def _split(text: str) -> tuple[str | None, str]:
    """Split at the last `=` outside brackets: both a term and a prior may have keywords."""
    depth = 0
    for at in reversed(range(len(text))):
        depth += (text[at] in ")]") - (text[at] in "([")
        if text[at] == "=" and not depth:
            return text[:at].strip(), text[at + 1 :]
    return None, text


def _family_name(word: str) -> str | None:
    return _SPELLINGS.get(_bare(word))


def _bare(word: str) -> str:
    return re.sub("[-_]", "", word.strip().lower())


def _value(node: ast.expr, text: str) -> Any:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return float(number) if abs(number) < 1e308 else float("inf")
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() as number):
            return _value(number, text) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.List(items):
            return [_value(item, text) for item in items]
        case ast.Name(name):
            return _build(name, [], {})
        case ast.Call(ast.Name(name), arguments, keywords) if all(k.arg for k in keywords):
            named = {str(keyword.arg): _value(keyword.value, text) for keyword in keywords}
            if len(named) == len(keywords):
                return _build(name, [_value(each, text) for each in arguments], named)
    raise _malformed(text)


def _build(word: str, arguments: list[Any], named: dict[str, Any]) -> _priors.Prior:
    if (name := _family_name(word)) is None:
        raise ValueError(
            f"There is no prior {quote(word)}.{guess(word, FAMILIES)} "
            f"The priors are {', '.join(FAMILIES)}."
        )
    family = FAMILIES[name]
    try:
        return family(*arguments, **named)
    except TypeError:
        parameters = ", ".join(field.name for field in fields(family))
        form = (
            f"{name}({parameters}), with numbers for the names" if parameters else f"{name} alone"
        )
        raise ValueError(f"Write {form}.") from None


def _malformed(text: str) -> ValueError:
    return ValueError(
        f"{quote(text)} is not a prior. Write a name with literal numbers, in quotes, "
        "as in 'normal(0, 10)', 'ridge(2)' or flat."
    )
