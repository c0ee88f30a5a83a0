"""The ``bayeslin`` command."""

from bayeslin.cli._commands import main

__all__ = ["main"]
