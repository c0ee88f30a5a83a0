"""The click classes of the program and its commands: message handling, and help in sections."""

import io
import os
import sys
from typing import Any

import click

from bayeslin.cli._cache import prepare_jax
from bayeslin.cli._messages import command_messages
from bayeslin.cli._options import SECTIONS


class Command(click.Command):
    """A command whose context's ``obj`` is the list of the warnings so far."""

    allow_extra_args = True  # to give a better message than click's

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.args:
            raise click.UsageError(
                f"Unexpected arguments: {' '.join(ctx.args)}. Put a formula, a prior or a pattern "
                "of files in quotes, as in 'y ~ x + z'.",
                ctx,
            )
        with command_messages() as ctx.obj:
            return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in (*SECTIONS, "Output")}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (record := flag.get_help_record(ctx)):
                title = next((name for name, flags in SECTIONS.items() if flag in flags), "Output")
                sections[title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)


class Program(click.Group):
    command_class = Command

    def main(self, *arguments: Any, **settings: Any) -> Any:
        prepare_jax()
        if "matplotlib" not in sys.modules:
            os.environ["MPLBACKEND"] = "Agg"  # plots only go to files
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            # Redirected results are UTF-8 whatever the locale, like the files that we read.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        # On Windows click would expand the ~ and * of a formula.
        return super().main(*arguments, **{"windows_expand_args": False, **settings})
