import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bayeslin.cli import main


def _refuse(token):
    raise AssertionError(f"{token} is not JSON")


class Shell:
    """Runs the command line in this process."""

    def __call__(self, *arguments, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    def json(self, *arguments, input=None):
        text = self(*arguments, "--format", "json", input=input).stdout
        return json.loads(text, parse_constant=_refuse)

    def means(self, *arguments, input=None):
        return {k: row["mean"] for k, row in self.json(*arguments, input=input)["summary"].items()}

    def error(self, *arguments, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code != 0
        assert result.stdout == ""
        assert result.stderr.count("Error: ") == 1
        assert "fault in bayeslin" not in result.stderr
        return result.stderr.partition("Error: ")[2]


@pytest.fixture
def shell(tmp_path, monkeypatch, five_rows):
    """A command line in a folder that holds d.csv, with its own environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayeslin.cli._program.prepare_jax", lambda: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("BAYESLIN_DEBUG", raising=False)
    five_rows.assign(w=[1, 2, 1, 3, 1]).to_csv("d.csv", index=False)
    return Shell()


@pytest.fixture
def runs(shell):
    """The table of runs.csv."""
    rng = np.random.default_rng(0)
    x, g = rng.uniform(0, 4, 60), rng.choice(["01", "02", "A", "B", "C"], 60)
    table = pd.DataFrame({"x": x, "g": g, "y": x**2 + (g == "A") + rng.normal(0, 0.3, 60)})
    table.to_csv("runs.csv", index=False)
    return table
