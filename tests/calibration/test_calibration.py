from dataclasses import replace

import pytest
from click.testing import CliRunner

from tests.calibration import __main__ as command
from tests.calibration.bugs import drops_a_row, drops_the_correlations, returns_the_prior
from tests.calibration.families import FAMILIES
from tests.calibration.simulate import LOG_LIKELIHOOD, calibrate, fitted_by

# One chain, of which every tenth draw is kept.
SHORT = {"chains": 1, "draws": 400}


@pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param(name, method, marks=[pytest.mark.slow, pytest.mark.long] * (method != "exact"))
        for name, family in FAMILIES.items()
        for method in family.methods
    ],
)
def test_family_is_calibrated(name, method):
    found = calibrate(FAMILIES[name], fitted_by(method, **SHORT), 30)
    assert not found.failed, found.p_values


@pytest.mark.parametrize(
    ("bug", "simulations"),
    [(returns_the_prior, 30), (drops_the_correlations, 30), (drops_a_row, 100)],
)
@pytest.mark.slow
def test_the_log_likelihood_alone_catches_a_planted_bug(bug, simulations):
    # As many rows as coefficients: losing one row of many takes far more simulations to show.
    family = FAMILIES["known-sigma"]
    family = replace(family, table=family.table[:4], design=family.design[:4])
    found = calibrate(family, bug(fitted_by("exact", **SHORT)), simulations)
    assert found.failed == [LOG_LIKELIHOOD], found.p_values


def run_command():
    return CliRunner().invoke(command.main, ["--family", "known-sigma", "--simulations", "20"])


@pytest.mark.slow
def test_the_command_passes_a_right_fit():
    result = run_command()
    assert result.exit_code == 0, result.output
    rows = [line.split() for line in result.output.splitlines()[-2:]]
    assert [(*row[:2], row[-1]) for row in rows] == [
        ("known-sigma", "exact", "ok"),
        ("known-sigma", "nuts", "ok"),
    ]


def test_the_command_fails_a_wrong_fit(monkeypatch):
    monkeypatch.setattr(command, "fitted_by", lambda _: returns_the_prior(fitted_by("exact")))
    result = run_command()
    assert result.exit_code == 1
    assert f"FAILED: {LOG_LIKELIHOOD}" in result.output
