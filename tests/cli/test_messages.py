import pytest

from bayeslin._io.options import hint
from bayeslin.cli._messages import translate


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ('Pass missing="raise" to stop.', "Pass --missing raise to stop."),
        ("As in `prior=bl.Flat(), sigma=1`.", "As in --prior flat --sigma 1."),
        ("Or likelihood=bl.StudentT().", "Or --likelihood student_t."),
        ("Use `weights=`.", "Use --weights."),
        ("Try target_accept=0.95.", "Try --target-accept 0.95."),
        ("Try `likelihood=bl.StudentT(4)`.", "Try --likelihood 'StudentT(4)'."),
        (f"Use {hint('labels', ['a (b)'])}.", 'Use --labels "a (b)".'),
        (f"Use {hint('skip_lines', [3])}.", "Use --skip-lines 3."),
        ("`weights` is constant in s(x, k=20).", "`weights` is constant in s(x, k=20)."),
        ('Refit with formula="y ~ s(x)".', 'Refit with the formula "y ~ s(x)".'),
        ("Refit with noise='~ g', likelihood=None.", "Refit with --noise '~ g' no --likelihood."),
        ("Level \x1b[2J", "Level \\x1b[2J"),
    ],
)
def test_python_keywords_become_flags(python, shell):
    assert translate(python) == shell


@pytest.mark.parametrize(
    ("times", "advice"),
    [
        (["202311", "202312", "202401", "202402"], "like 2024-03-31, or give step=1"),
        (["9:00", "9:10", "9:20", "9:30"], "like 09:30:00"),
        (["a", "b", "c", "d"], "leave them empty"),
    ],
)
def test_advice_on_a_column_of_times_needs_no_python(shell, times, advice):
    text = "t,y\n" + "".join(f"{t},{k * k}\n" for k, t in enumerate(times))
    message = shell.error("fit", "-", "y ~ 1", "--noise", "~ ar(t)", input=text)
    assert advice in message
    assert "pandas" not in message


def test_a_fault_is_one_message_unless_debugging(shell, monkeypatch):
    monkeypatch.setattr("bayeslin.fit", lambda *_, **__: {}["key"])
    with pytest.raises(AssertionError, match=r"Unexpected KeyError.*BAYESLIN_DEBUG"):
        shell("fit", "d.csv", "y ~ x")
    monkeypatch.setenv("BAYESLIN_DEBUG", "1")
    with pytest.raises(KeyError):
        shell("fit", "d.csv", "y ~ x")
