"""The commands that predict each row of a file from a saved fit."""

from collections.abc import Iterable
from typing import Any

import click
import numpy as np
import pandas as pd

from bayeslin._answers.queries import reader
from bayeslin._fit import fitted_of
from bayeslin._io.rules import Rule
from bayeslin.cli._inputs import InputRows, dataset_of, load_fit, role_columns
from bayeslin.cli._options import (
    FORMAT,
    GROUPS,
    KEEP,
    KNOWN_SIGMA,
    PROB,
    READING,
    RESPONSE,
    SCALE,
    TIMES,
    WEIGHTS,
    given,
)
from bayeslin.cli._output import print_predictions
from bayeslin.cli._program import Command


def _command(*flags: click.Option) -> Any:
    arguments = [click.Argument(["saved"], metavar="FIT"), click.Argument(["file"])]
    return click.command(cls=Command, params=[*arguments, *flags, *READING, GROUPS, KEEP, FORMAT])


@_command(WEIGHTS, KNOWN_SIGMA, SCALE, RESPONSE, PROB)
def predict(saved: str, file: str, **options: Any) -> None:
    """Predict each row of FILE from a saved FIT.

    Prints the predictors; then mean, with its sd and interval; then obs_sd and the interval for
    one new observation. A row with a missing predictor stays, with no prediction. For MAP, obs_*
    are plug-in: they leave out the coefficients' uncertainty.
    """
    if options["response"] and options["scale"]:
        raise click.UsageError("Give --response or --scale, not both.")
    result, passed = load_fit(saved), given(options, [WEIGHTS, KNOWN_SIGMA])
    design = dataset_of(result).design
    optional = role_columns(result, passed)
    if design.outcome and "trials" in design.outcome.auxiliary:
        optional += [name for name in design.columns if name not in design.variables]
    data, shown = _read(result, file, options, passed.values(), optional)
    ask = result.predict_response if options["response"] else result.predict
    table = ask(data, options["prob"], **given(options, [GROUPS, SCALE]), **passed)
    discrete = fitted_of(result).problem.noise.discrete
    whole = table.columns.intersection(["obs_lower", "obs_upper"]) if discrete else ()
    print_predictions(shown, table, options["format"], exact=whole)


@_command()
def probabilities(saved: str, file: str, **options: Any) -> None:
    """Print the probability of each category, from an ordinal FIT.

    There is a row for each row of FILE, with its predictors first.
    """
    result = load_fit(saved)
    data, shown = _read(result, file, options)
    table = result.probabilities(data, groups=options["groups"])
    print_predictions(shown, table, options["format"])


@_command(TIMES, PROB)
def survival(saved: str, file: str, times: list[float], **options: Any) -> None:
    """Print the probability of surviving beyond each of --times.

    FIT is a saved fit to times or censored values. There is a row for each row of FILE and each
    time, with the credible interval.
    """
    result = load_fit(saved)
    data, shown = _read(result, file, options)
    table = result.survival(data, times, options["prob"], groups=options["groups"])
    shown = shown.iloc[np.arange(len(shown)).repeat(len(times))]
    print_predictions(shown, table.reset_index("time"), options["format"], exact=["time"])


def _read(
    result: Any,
    file: str,
    options: dict[str, Any],
    required: Iterable[str] = (),
    optional: Iterable[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns to predict from, and those to print beside the predictions."""
    rows = InputRows.open(file, given(options, READING))
    predictors = reader(fitted_of(result), options["groups"]).design.variables
    of_labels = set(predictors) - set(reader(fitted_of(result), "population").design.variables)
    if absent := sorted(of_labels - set(rows.header())):
        raise ValueError(
            f"{file} has no column {absent[0]!r} of labels. Add it, or predict for new groups with "
            "--groups population."
        )
    shown = list(dict.fromkeys((*options["keep"], *predictors)))
    others = [*(name for name in optional if name in rows.header()), *required]
    rows.follow(result)
    rows.reader.rules |= dict.fromkeys({*options["keep"]} - {*predictors, *others}, Rule("text"))
    rows.reader.empty_rows = True
    data = rows.only((*shown, *others)).whole()
    return data, data[shown]


PREDICTIONS = [predict, probabilities, survival]
