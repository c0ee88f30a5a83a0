"""Errors and warnings as single messages on stderr, in the command line's own words."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from bayeslin._warnings import BayeslinWarning

_KEYWORDS = (
    "intercept_prior|scale_prior|prior|sigma|likelihood|weights|counts|missing|method|draws|chains"
    "|noise_prior|noise|warmup|target_accept|seed|prob|correlation_prior|groups"
    "|likelihood_prior|link|kind|against|scale"
)
_VALUE = r"""(?:"~[^"]*"|'~[^']*'|"\w*"|'\w*'|[\w.]*\((?:[^()]|\([^()]*\))*\)|[\w.]*\w)?"""
_SETTING = rf"\b({_KEYWORDS})=({_VALUE})"
_SETTINGS = re.compile(rf"`?(?<![\w(]){_SETTING}(?:, {_SETTING})*`?")
_PYTHON_FORM = re.compile(
    r""" \(or pass bl\.read_table\(path, \w+="""
    r"""(?:\[?(?:'[^']*'|"[^"]*"|[\d, ]+)\]?|range\(.*?\))\)\)"""
)
# Advice that only a Python user could follow.
_PHRASES = {
    r"`likelihood` is bl\.StudentT\(df\) or": "It is student_t or",
    r"`likelihood_prior\['(\w+)'\]`": r"--likelihood-prior \1",
    r"`summary\(exponentiate=True\)`": "`bayeslin fit --exponentiate`",
    r"^`(probabilities|survival)`": r"`bayeslin \1`",
    r" For P\(y > t\), use the draws[^.]*\.": "",
    r", or use `\.cat\.remove_unused_categories\(\)`": "",
    r", `- 1` or `intercept=False`": " or `- 1`",
    r"convert them with pandas\.to_numeric": "correct them in the file",
    r"^`(weights|noise)`(?= is for additive)": r"--\1",
    r"(?<=likelihood has no )`sigma`": "--sigma",
    r"with bl\.compare": "with `bayeslin compare`",
    r"`(correlation|intercept|likelihood|noise|scale|target)_(prior|accept)`": r"--\1-\2",
    r"`(header|skip|first)_(lines?|year)`": r"--\1-\2",
    r"`(against|at|by|draws|groups|kind|link|times|warmup|sheet|totals)`": r"--\1",
    r"as in at=\[0, 5, 10\]": "as in --at 0,5,10",
    r"Use `group_effects`, or keep": "Keep",
    r", or use `contrast`[^.]*": "",
    r"`predict_response`(.*) Transform the draws[^.]*\.": r"--response\1",
    r"(or|smaller) `weights`\.": r"\1 --weights.",
    r"(another name|a column name) or an array": r"\1",
    r"Convert it with pandas\.to_datetime\(.*\), or": "Write them like 2024-03-31, or",
    r"Convert it with pandas\.to_timedelta\(.*?\)\.(?= |$)": "Write such times like 09:30:00.",
    r"Convert it[^.]*(pandas\.to_(numeric|datetime)|\.astype\(float\))`?": "Correct it in the file",
    r" or as None, then convert it with pandas\.to_numeric": ", or leave them empty",
    r"make the column a Categorical[^.]*": "give them clearly different names",
    r", or make it an ordered Categorical": "",
    r"convert it with pandas\.to_numeric or read the file with \S+table": "leave out --labels",
    r"\bformula=(?=[\"'])": "the formula ",
    r"data=data\.assign\((\w+)=lambda d: range\(len\(d\)\)\)": r"a column `\1` of row numbers",
    r"For a cycle in clock time use .*": "Write the times with no zone, or in UTC.",
    r" with `\.str\.strip\(\)`| with `\.dt\.tz_localize\(zone\)`, or|, with `\.dt\.tz_conv.*`": "",
    r"set it to NaN, or give its text to `read_table` in `missing_marks`": "use --missing-marks",
    r"`keep_rows=True`": "--keep-rows",
    r"in one call, as a table, a list of tables or a path": "at once, as a pattern such as '*.csv'",
    r"convert it with pandas\.to_datetime": "let it be read as dates",
    r"Call bl\.fit with all the rows(?:(?!, or update)[^.])*": "Run `bayeslin fit` on all the rows",
    r" Pass one of your own as functions=\{.*?\}\.": "",
    r"Pass it again: load\(.*": "Use this fit from Python.",
    r"(; to judge the fit on other rows, use|, or) `score`[^.]*": "",
    r"Call bl\.fit again": "Run `bayeslin fit` again",
    r"`Fit\.save`": "--save",
    r"\bbl\.(?=[A-Z])": "",
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def translate(message: str) -> str:
    """Turn Python keywords in one of the library's messages into flags."""
    message = _SETTINGS.sub(_flags, _PYTHON_FORM.sub("", message))
    for python, shell in _PHRASES.items():
        message = re.sub(python, shell, message)
    return "\n".join(map(printable, message.split("\n")))


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(message: str) -> None:
    click.echo(printable(message), err=True)


@contextmanager
def command_messages() -> Iterator[list[str]]:
    """Print each warning once, and end on an error without a traceback. Yields the warnings."""
    printed: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := translate(str(message))) not in printed:
            printed.append(text)
            click.echo(f"Warning: {text}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show
        warnings.simplefilter("always", BayeslinWarning)
        for about_code in (DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", about_code)
        try:
            yield printed
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("BAYESLIN_DEBUG"):
                raise
            raise click.ClickException(translate(_explain(error))) from None


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer terms or draws; --plot and --report hold every row."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return (
        f"Unexpected {type(error).__name__}: {error}. This is a fault in bayeslin; "
        "set BAYESLIN_DEBUG=1 to see where."
    )


def _flags(found: re.Match[str]) -> str:
    flags = []
    for name, value in re.findall(_SETTING, found[0]):
        value = re.sub(r"^bl\.", "", value.strip("\"'"))
        flag = f"--{name.replace('_', '-')}"
        if value == "None":
            flag, value = "no", flag
        elif value.endswith("()"):
            value = re.sub(r"\B(?=[A-Z])", "_", value[:-2]).lower()
        flags += [flag, f"'{value}'" if re.search("[(~]", value) else value]
    return " ".join(filter(None, flags))
