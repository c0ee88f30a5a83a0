"""The flags, in the groups that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bayeslin._likelihoods import LIKELIHOODS
from bayeslin.cli._messages import translate
from bayeslin.cli._prior_text import (
    parse_likelihood,
    parse_likelihood_priors,
    parse_prior,
    parse_priors,
)

_PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_MOST_LINES = 1_000_000  # each skipped line is listed in memory


def _flag(name: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    return click.Option([name], metavar=metavar, help=help, **settings)


def _parsed(parse: Callable[[Any], Any]) -> Callable[..., Any]:
    def callback(_context: click.Context, _flag: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except (ValueError, TypeError) as error:
            raise click.BadParameter(translate(str(error))) from None

    return callback


def _line_numbers(texts: tuple[str, ...]) -> tuple[int, ...]:
    lines: list[int] = []
    for part in (part.strip() for text in texts for part in text.split(",")):
        ends = part.split("-", 1)
        if not all(map(str.isdecimal, ends)) or not 0 < int(ends[0]) <= int(ends[-1]):
            raise ValueError(f"{part!r} is not a line or a range of lines. Write, say, 2,40-45.")
        if len(lines) + int(ends[-1]) - int(ends[0]) >= _MOST_LINES:
            raise ValueError(f"At most {_MOST_LINES:,} lines can be skipped.")
        lines += range(int(ends[0]), int(ends[-1]) + 1)
    return tuple(lines)


def _groups(names: tuple[str, ...]) -> str | tuple[str, ...] | None:
    return names[0] if names in (("population",), ("typical",)) else names or None


def _times(texts: tuple[str, ...]) -> list[float]:
    try:
        return [float(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise ValueError("Write numbers, as in 100,200,365.") from None


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


WEIGHTS = _flag("--weights", "COLUMN", "Relative precisions: a row's variance is sigma^2 / weight.")
COUNTS = _flag("--counts", "COLUMN", "How many times each row occurred.")
KNOWN_SIGMA = _flag("--sigma", "COLUMN", "Each row's known noise sd, if the fit had one.")
SEED = _flag("--seed", "N", "One seed, one result.", type=click.IntRange(0))
PROB = _flag("--prob", "P", "Of the credible intervals (0.95).", type=_PROBABILITY, default=0.95)
FORMAT = _flag(
    "--format",
    None,
    "Of the results (table). csv and json are unrounded.",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
)
SAVE = _flag("--save", "FILE.nc", "Save the fit, for predict, update and compare.", type=_OUTPUT)
KEEP_ROWS = _flag(
    "--keep-rows", None, "Let the saved fit hold the responses of single rows.", is_flag=True
)
KEEP = _flag("--keep", "COLUMN", "Copy a column, such as an id. Repeatable.", multiple=True)
ALL = _flag("--all", None, "Also print the coefficients of smooths and groups.", is_flag=True)
GROUPS = _flag(
    "--groups",
    "NAME",
    "population, to average over new groups; typical, for random effects of 0; or a grouping "
    "whose effects to keep. Repeatable.",
    multiple=True,
    callback=_parsed(_groups),
)
EXPONENTIATE = _flag(
    "--exponentiate", None, "Print the coefficients as odds, rate or time ratios.", is_flag=True
)
SCALE = _flag(
    "--scale",
    None,
    "link gives the linear predictor, such as the log odds.",
    type=click.Choice(["response", "link"]),
)
TIMES = _flag(
    "--times",
    "NUMBERS",
    "As in 100,200,365.",
    required=True,
    multiple=True,
    callback=_parsed(_times),
)
RESPONSE = _flag(
    "--response", None, "Medians of y itself: after log(y), or of a survival time.", is_flag=True
)
LEAVE_OUT = _flag("--by", "COLUMN", "Leave out all the rows of a level at a time.")

MODEL = [
    _flag(
        "--prior",
        "[NAME=]PRIOR",
        "For the coefficients: flat, 'normal(0,10)', 'ridge(2)', 'laplace(0,1)', "
        "'student_t(3,0,1)', 'horseshoe(3)'. Repeat with NAME= for single terms.",
        multiple=True,
        callback=_parsed(parse_priors),
    ),
    _flag("--intercept-prior", "PRIOR", "For the intercept.", callback=_parsed(parse_prior)),
    _flag(
        "--sigma",
        "NUMBER|COLUMN|PRIOR",
        "The noise sd: known, known for each row, or a prior such as jeffreys or 'half_normal(1)'.",
    ),
    _flag(
        "--scale-prior",
        "[NAME=]PRIOR",
        "For the sd of smooth and group terms.",
        multiple=True,
        callback=_parsed(parse_priors),
    ),
    _flag(
        "--correlation-prior",
        "[NAME=]PRIOR",
        "For the correlations of a grouping's effects: 'lkj(2)'.",
        multiple=True,
        callback=_parsed(parse_priors),
    ),
    _flag("--noise", "FORMULA", "Noise that varies or is autocorrelated: '~ g', '~ ar(t, by=id)'."),
    _flag(
        "--noise-prior",
        "[NAME=]PRIOR",
        "For the coefficients and partial autocorrelations of --noise.",
        multiple=True,
        callback=_parsed(parse_priors),
    ),
    _flag(
        "--likelihood",
        "NAME",
        f"{', '.join(LIKELIHOODS)}; for outliers, student_t or 'student_t(4)'.",
        callback=_parsed(parse_likelihood),
    ),
    _flag("--link", "NAME", "In place of the logit: probit or, for the binomial, cloglog."),
    _flag(
        "--likelihood-prior",
        "NAME=PRIOR|NUMBER",
        "For the likelihood's own parameters: 'shape=lognormal(0,2)', 'zero_prob=beta(1,4)', or "
        "shape=1 if it is known. Repeatable.",
        multiple=True,
        callback=_parsed(parse_likelihood_priors),
    ),
    WEIGHTS,
    COUNTS,
    _flag(
        "--missing",
        None,
        "What to do with a row that has a missing value in a used column (drop).",
        type=click.Choice(["drop", "raise"]),
    ),
]

INFERENCE = [
    _flag(
        "--method",
        None,
        "auto, the default, is the first that applies of exact, collapsed and nuts.",
        type=click.Choice(["auto", "exact", "collapsed", "map", "nuts"], case_sensitive=False),
    ),
    _flag("--draws", "N", "NUTS draws per chain (1000).", type=click.IntRange(4)),
    _flag("--chains", "N", "NUTS chains (4).", type=click.IntRange(1)),
    _flag("--warmup", "N", "NUTS warm-up steps per chain.", type=click.IntRange(0)),
    _flag("--target-accept", "P", "Raise it if NUTS diverges.", type=_PROBABILITY),
    SEED,
]

AVERAGING = [
    _flag("--by", "COLUMN", "An answer for each level's own rows. Repeatable.", multiple=True),
    _flag(
        "--at", "[NAME=]VALUES", "Set VARIABLE, or NAME, as in 0,5,10. Repeatable.", multiple=True
    ),
    _flag("--equal", None, "Weigh the other categories' levels equally.", is_flag=True),
    GROUPS,
]
COMPARING = [
    _flag(
        "--kind",
        None,
        "Subtract the means (the default), or divide them or their odds.",
        type=click.Choice(["difference", "ratio", "odds_ratio"]),
    ),
    _flag("--against", "VALUE", "A control, with which alone the other values are compared."),
    _flag("--threshold", "NUMBER", "What prob_greater refers to (0; 1 for a ratio).", type=float),
]

SUMMARY = [PROB, FORMAT, ALL, EXPONENTIATE]
FILES = [
    SAVE,
    KEEP_ROWS,
    _flag("--plot", "FILE.png", "Plot the data and the predictions; or .svg, .pdf.", type=_OUTPUT),
    _flag("--plot-x", "COLUMN", "The predictor along the plot's x axis."),
    _flag("--plot-by", "COLUMN", "A category by which to split the plot."),
    _flag("--report", "FILE.html", "Write one page: model, priors, plots, checks.", type=_OUTPUT),
]

READING = [
    _flag("--encoding", "NAME", "Of a text file (utf-8). Excel on Windows often writes cp1252."),
    _flag("--sheet", "NAME", "A workbook's sheet, by name or counted from 1."),
    _flag("--separator", "CHAR", "One character, tab or space.", callback=_parsed(_separator)),
    _flag("--header-line", "N", "The line with the names; 0 for none.", type=click.IntRange(0)),
    _flag(
        "--skip-lines",
        "LINES",
        "Lines to leave out, such as 2,40-45.",
        multiple=True,
        callback=_parsed(_line_numbers),
    ),
    _flag("--totals", None, "For rows that look like totals.", type=click.Choice(["drop", "keep"])),
    _flag("--decimal", None, "The decimal mark.", type=click.Choice([".", ","])),
    _flag("--date-order", None, "How to read 03/04/20.", type=click.Choice(["dmy", "mdy", "ymd"])),
    _flag("--first-year", "YEAR", "Two-digit years fall in the 100 years from it.", type=int),
    _flag("--missing-marks", "TEXT", "A missing value, as -999 may be. Repeatable.", multiple=True),
    _flag("--labels", "COLUMN", "Read a column as categories. Repeatable.", multiple=True),
]

SECTIONS = {"Model": [*MODEL, KNOWN_SIGMA], "Inference": INFERENCE, "Reading FILE": READING}


def given(options: dict[str, Any], flags: list[click.Option]) -> dict[str, Any]:
    """Return the values of those flags that were used, so that the library's defaults apply."""
    values = {str(flag.name): options.get(str(flag.name)) for flag in flags}
    return {name: value for name, value in values.items() if value not in (None, ())}
