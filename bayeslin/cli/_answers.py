"""The commands that average a saved fit's predictions over the rows of a file."""

from typing import Any

import click
import pandas as pd

from bayeslin._io.options import find_columns
from bayeslin.cli._inputs import InputRows, dataset_of, load_fit
from bayeslin.cli._options import AVERAGING, COMPARING, COUNTS, FORMAT, PROB, READING, given
from bayeslin.cli._output import print_predictions
from bayeslin.cli._program import Command

_HELP = {
    "means": "Print the mean response had every row of FILE each level of VARIABLE.",
    "differences": "Print the difference, or the ratio, of each pair of VARIABLE's means.",
    "slopes": "Print the slope in VARIABLE, averaged over the rows of FILE.",
}


def _answer(fit: str, file: str, variable: str, **options: Any) -> None:
    result, rows = load_fit(fit), InputRows.open(file, given(options, READING))
    dataset, header, by = dataset_of(result), rows.header(), list(options["by"])
    passed = given(options, [COUNTS, *COMPARING])
    named = find_columns(header, [*by, *given(options, [COUNTS]).values()])
    wanted = [name for name in (*dataset.design.variables, dataset.roles.counts) if name in header]
    rows.follow(result)
    data = rows.only([*wanted, *named]).whole()  # type: ignore[list-item]
    at = dict(_setting(text, variable, dataset.design.variables) for text in options["at"])
    if "against" in passed:
        passed["against"] = _value(passed["against"], variable, dataset.design.variables)
    ask = getattr(result, str(click.get_current_context().command.name))
    groups = options["groups"] or "population"
    table = ask(
        variable, data, by, at, options["equal"], prob=options["prob"], groups=groups, **passed
    )
    labels = table.index.set_names([name or "variable" for name in table.index.names])
    print_predictions(labels.to_frame(index=False), table, options["format"])


def _setting(text: str, variable: str, variables: Any) -> tuple[str, list[Any]]:
    """Read ``[NAME=]VALUE,VALUE``."""
    name, equals, values = text.partition("=")
    if not equals or (variable in variables and text in variables[variable].levels):
        name, values = variable, text
    is_level = name in variables and values in variables[name].levels
    texts = [values] if is_level else [each.strip() for each in values.split(",")]
    return name, [_value(each, name, variables) for each in texts]


def _value(text: str, name: str, variables: Any) -> Any:
    kind = variables[name].kind if name in variables else "category"
    read: Any = {"category": str, "number": float, "date": pd.Timestamp}[kind]
    try:
        return read(text)
    except ValueError:
        raise ValueError(f"`{name}` takes {kind}s, and {text!r} is not one.") from None


ANSWERS = [
    Command(
        name,
        callback=_answer,
        help=f"{text}\n\nFIT is a saved fit. The answer is about the population of any groups.",
        params=[
            *(click.Argument([each]) for each in ("fit", "file", "variable")),
            *AVERAGING,
            *COMPARING * (name == "differences"),
            *(COUNTS, *READING, PROB, FORMAT),
        ],
    )
    for name, text in _HELP.items()
]
