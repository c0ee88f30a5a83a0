"""The commands. Each reads files, calls the library and prints; none does statistics."""

import os
from pathlib import Path
from typing import Any

import click
import pandas as pd

import bayeslin as bl
from bayeslin._diagnostics.parameter_tables import exponentiated, leading
from bayeslin._fit import fitted_of
from bayeslin._fit.display import describe_likelihood
from bayeslin._fit.response_kind import likelihood_of
from bayeslin._io.options import find_columns
from bayeslin._terms.noise import with_noise
from bayeslin._warnings import warn
from bayeslin.cli._answers import ANSWERS
from bayeslin.cli._files import check_outputs, new_figure, write_file, write_plot
from bayeslin.cli._inputs import ROLES, InputRows, dataset_of, load_fit, role_columns
from bayeslin.cli._messages import say
from bayeslin.cli._options import (
    COUNTS,
    FILES,
    FORMAT,
    INFERENCE,
    KEEP_ROWS,
    KNOWN_SIGMA,
    LEAVE_OUT,
    MODEL,
    READING,
    SAVE,
    SUMMARY,
    WEIGHTS,
    given,
)
from bayeslin.cli._output import print_named_rows
from bayeslin.cli._predictions import PREDICTIONS
from bayeslin.cli._prior_text import parse_sigma
from bayeslin.cli._program import Program

_DEMO_FORMULA = "body_mass_g ~ flipper_length_mm + species"


@click.group(
    cls=Program,
    commands=[*PREDICTIONS, *ANSWERS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(bl.__version__, prog_name="bayeslin")
def main() -> None:
    """Bayesian regression on a CSV, workbook or Parquet file.

    \b
    bayeslin fit runs.csv 'output ~ temperature + batch' --save runs.nc
    bayeslin predict runs.nc planned.csv
    bayeslin differences runs.nc runs.csv batch
    """


@main.command(params=[*MODEL, *INFERENCE, *READING, *SUMMARY, *FILES])
@click.argument("file")
@click.argument("formula")
def fit(file: str, formula: str, **options: Any) -> None:
    """Fit FORMULA to FILE and summarise the posterior.

    FILE is delimited text, a workbook or Parquet; or a quoted pattern of such files, or - for
    standard input. Put FORMULA in single quotes, and a name that has spaces in backticks:

    \b
    bayeslin fit wine.csv 'quality ~ alcohol + `volatile acidity`'
    bayeslin fit trial.csv 'cured ~ dose + (1 | clinic)' --likelihood binomial
    """
    if "~" in file and "~" not in formula and not Path(file).exists():
        raise click.UsageError("The file comes first: bayeslin fit FILE FORMULA.")
    x, by = options["plot_x"], options["plot_by"]
    if (x or by) and not (options["plot"] or options["report"]):
        raise click.UsageError("--plot-x and --plot-by need --plot or --report.")
    _check_keep_rows(options)
    rows = InputRows.open(file, given(options, READING))
    check_outputs({f"--{name}": options[name] for name in ("save", "plot", "report")}, rows.paths)
    header = rows.header()
    model = _model_options(options, header)
    if options["exponentiate"]:
        _check_ratios(likelihood_of(formula, model.get("likelihood"), model.get("link"), None))
    both = with_noise(formula, model.get("noise"))
    rows = rows.only(_columns(both, rows, model)).naming([both])
    for name in find_columns(header, filter(None, (x, by))):
        if name not in (rows.columns or ()):
            raise ValueError(
                f"A plot can show only the model's predictors, and {name!r} is not one."
            )
    data: Any = rows.whole() if options["plot"] or options["report"] else rows
    result = bl.fit(formula, data, **model, **given(options, INFERENCE))
    _finish(result, options)
    if options["plot"]:
        from bayeslin.cli._pictures import of_predictions

        draw, *_ = of_predictions(result, data, x, by, options["prob"]).values()
        draw(ax=(figure := new_figure()).axes[0])
        write_plot(options["plot"], figure)
    if options["report"]:
        from bayeslin.cli._report import render

        page = render(
            result,
            data,
            source=rows.paths[0].name if len(rows.paths) == 1 else f"{len(rows.paths)} files",
            prob=options["prob"],
            x=x,
            by=by,
            messages=click.get_current_context().obj,
        )
        write_file(options["report"], "report", page.encode())


@main.command(params=[WEIGHTS, COUNTS, KNOWN_SIGMA, *READING, *SUMMARY, SAVE, KEEP_ROWS])
@click.argument("saved", metavar="FIT")
@click.argument("file")
def update(saved: str, file: str, **options: Any) -> None:
    """Add the rows of FILE to a saved FIT.

    A Gaussian fit does not need its old rows; any other must have been saved with --keep-rows.
    FIT is left as it is: give --save a new name.
    """
    _check_keep_rows(options)
    result = load_fit(saved)
    rows = InputRows.open(file, given(options, READING))
    if options["exponentiate"]:
        _check_ratios(fitted_of(result).problem.noise)
    check_outputs({"--save": options["save"]}, [Path(saved).expanduser(), *rows.paths])
    passed = given(options, [WEIGHTS, COUNTS, KNOWN_SIGMA])
    rows.follow(result)
    rows = rows.only(_fit_columns(result, passed))
    _finish(result.update(rows, **passed), options)
    if not options["save"]:
        say("The updated fit was not saved. To keep it, add --save with a new file name.")


@main.command(params=[*MODEL, *INFERENCE, *READING, LEAVE_OUT, FORMAT])
@click.argument("file")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
def compare(file: str, models: tuple[str, ...], **options: Any) -> None:
    """Rank models by how well they predict FILE.

    Each MODEL is a formula, or a fit to FILE that was saved. They are ranked by leave-one-out
    log density. With one MODEL, compare its closed form, MAP and NUTS instead.

    \b
    bayeslin compare cars.csv 'mpg ~ weight' 'mpg ~ s(weight)'
    """
    if len(set(models)) < len(models):
        raise click.UsageError("A model is given twice. Give each one once.")
    rows = InputRows.open(file, given(options, READING))
    header = rows.header()
    settings = _model_options(options, header) | given(options, INFERENCE)
    fits = {m: load_fit(m) for m in models if m.endswith(".nc") or os.path.isfile(m)}
    if len(fits) == len(models) and settings.keys() - {"seed"}:
        raise click.UsageError("Model and inference options apply to formulas, not to saved fits.")
    if (by := options["by"]) and len(models) == 1:
        raise click.UsageError("--by ranks models, so it needs at least two.")
    columns = list(find_columns(header, [by] if by else []))
    for model in models:
        if model in fits:
            columns += _fit_columns(fits[model], {})
            rows.follow(fits[model])
        else:
            columns += _columns(with_noise(model, settings.get("noise")), rows, settings)
    data = rows.only(columns).naming(models).whole()
    if options["missing"] != "raise" and len(models) > 1:
        data = _complete(data)
    for model in (model for model in models if model not in fits):
        fits[model] = bl.fit(model, data, **settings)
    if len(models) == 1:
        _print_methods(fits[models[0]], options["seed"], options["format"])
    else:
        n = fits[models[0]].n
        table = bl.compare({model: fits[model] for model in models}, data, by=by)
        left = f"a left-out {by}" if by else "left-out rows"
        title = f"{n} rows; the model that predicts {left} best comes first"
        print_named_rows(table, options["format"], "model", "models", title, n=n)


@main.command()
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder for penguins.png (the current one).",
)
def demo(out: Path) -> None:
    """Fit the Palmer penguins in three ways, and plot."""
    out.mkdir(parents=True, exist_ok=True)
    plot = out / "penguins.png"
    check_outputs({"--out": plot}, [])
    data = bl.datasets.penguins().dropna(subset=["body_mass_g", "flipper_length_mm"])
    say("Fitting the Palmer penguins by closed form, MAP and NUTS...")
    result = bl.fit(_DEMO_FORMULA, data)
    _print_methods(result, 0, "table")
    figure = new_figure(panels=2)
    left, right = figure.axes
    bl.plot.predictive(result, data, "flipper_length_mm", "species", ax=left)
    # MAP's plug-in band omits the coefficients' uncertainty, which shows only with few rows.
    few = data.sample(12, random_state=0)
    exact = bl.fit("body_mass_g ~ flipper_length_mm", few)
    fits = {"MAP": exact.refit(method="map"), "NUTS": exact.refit(method="nuts", seed=0)}
    bl.plot.predictive({"closed form": exact, **fits}, few, ax=right)
    figure.suptitle(f"All {result.n} penguins by species, and {exact.n} of them by three methods")
    write_plot(plot, figure)


def _check_keep_rows(options: dict[str, Any]) -> None:
    if options["keep_rows"] and not options["save"]:
        raise click.UsageError("--keep-rows needs --save.")


def _check_ratios(likelihood: Any) -> None:
    """Refuse before the work, whose result would be lost."""
    if likelihood.link.ratio is None:
        raise click.UsageError(
            f"Under the {likelihood.link.name} link, exp of a coefficient is no ratio. Leave out "
            "--exponentiate."
        )


def _model_options(options: dict[str, Any], header: tuple[str, ...]) -> dict[str, Any]:
    model = given(options, MODEL)
    find_columns(header, given(options, [WEIGHTS, COUNTS]).values())
    if "sigma" in model:
        model["sigma"] = parse_sigma(model["sigma"], header)
    return model


def _columns(formula: str, rows: InputRows, model: dict[str, Any]) -> list[str]:
    roles = tuple(model[role] for role in ROLES if isinstance(model.get(role), str))
    return rows.used_by(formula, roles)


def _fit_columns(result: Any, passed: dict[str, str]) -> list[str]:
    return [*dataset_of(result).design.columns, *role_columns(result, passed)]


def _complete(data: pd.DataFrame) -> pd.DataFrame:
    """Scores are comparable only on the same rows."""
    complete = data.dropna()
    if len(complete) < len(data):
        names = ", ".join(f"`{name}`" for name in data.columns[data.isna().any()])
        if complete.empty:
            raise ValueError(f"Every row has a missing value in one of {names}.")
        warn(
            f"Dropped {len(data) - len(complete)} of {len(data)} rows for a missing value in "
            f"{names}, so that every model has the same rows."
        )
    return complete


def _finish(result: Any, options: dict[str, Any]) -> None:
    fitted = fitted_of(result)
    if options["format"] == "table" and not options["all"]:
        table, hidden = leading(fitted, options["prob"])
    else:
        table, hidden = result.summary(prob=options["prob"]), 0
    percent = 100 * options["prob"]
    title = f"{result.formula}  ({result.n} rows, {result.method}, {percent:g}% intervals)"
    facts = {"n": result.n, "method": result.method}
    if fitted.dataset.design.outcome:
        facts["likelihood"] = describe_likelihood(fitted)
        title += f"\n{facts['likelihood']}"
    if options["exponentiate"]:
        table = exponentiated(fitted, table)
        title += f"\nThe coefficients are exponentiated, to {fitted.problem.noise.link.ratio}s."
    print_named_rows(table, options["format"], "parameter", "summary", title, **facts)
    if options["format"] == "table" and len(edf := result.edf):
        click.echo()
        print_named_rows(edf.to_frame("edf"), "table", "smooth", "", "")
    if hidden:
        click.echo(f"\n--all adds the {hidden:,} coefficients of the smooths and groups.")
    if options["save"]:
        result.save(options["save"], keep_rows=options["keep_rows"])
        say(f"Saved the fit to {options['save']}")


def _print_methods(result: Any, seed: int | None, form: str) -> None:
    table = result.compare_methods(seed=seed)
    title = f"{result.formula}  ({result.n} rows)"
    print_named_rows(table, form, "parameter", "methods", title, n=result.n)
    if form == "table":
        method = table.columns[0].removesuffix("_mean")
        click.echo(f"\nz_mean and z_sd: NUTS minus {method}, in Monte Carlo standard errors.")
