"""Responses that are not Gaussian, from a file to the report."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import bayeslin as bl

ML = ("--prior", "flat", "--method", "map")
GRADE = "C(grade, levels=['low', 'mid', 'high'])"
MODELS = {
    "binomial": "cured ~ arm + x",
    "negative_binomial": "cases ~ arm + x",
    "ordinal": f"{GRADE} ~ arm + x",
    "weibull": "Surv(time, cured == 'yes') ~ arm + x",
    "gaussian": "censored(time, high=2) ~ arm + x",
}


@pytest.fixture
def trial(shell):
    """The table of t.csv."""
    rng, n = np.random.default_rng(0), 90
    table = pd.DataFrame(
        {
            "arm": np.resize(["a", "b", "c"], n),
            "x": rng.normal(size=n).round(2),
            "cured": rng.choice(["no", "yes"], n),
            "cases": rng.integers(0, 9, n),
            "size": 10,
            "grade": rng.choice(["low", "mid", "high"], n),
            "time": rng.exponential(size=n).round(4),
        }
    )
    table.to_csv("t.csv", index=False)
    return table


def table_of(shell, *arguments, input=None):
    return pd.DataFrame(shell.json(*arguments, input=input))


def test_odds_ratios_are_those_of_the_table(shell, trial):
    shares = (trial["cured"] == "yes").groupby(trial["arm"]).mean()
    odds = shares / (1 - shares)
    flags = ("--likelihood", "binomial", *ML, "--exponentiate", "--save", "f.nc")
    found = shell.json("fit", "t.csv", "cured ~ arm", *flags)
    assert "success is 'yes'" in found["likelihood"]
    assert found["summary"]["arm[T.b]"]["mean"] == pytest.approx(odds["b"] / odds["a"])
    flags = ("--kind", "odds_ratio", "--against", "c")
    ratios = table_of(shell, "differences", "f.nc", "t.csv", "arm", *flags)
    assert ratios["arm"].tolist() == ["a / c", "b / c"]
    assert_allclose(ratios["mean"], odds[:2] / odds["c"], rtol=1e-6)
    link = table_of(shell, "predict", "f.nc", "t.csv", "--scale", "link")
    assert_allclose(link["mean"], np.log(odds[trial["arm"]]), atol=1e-6)


def test_stated_levels_say_which_label_is_success(shell, trial):
    flags = ("--likelihood", "binomial", "--link", "probit", *ML)
    found = shell.means("fit", "t.csv", "C(cured, levels=['yes', 'no']) ~ 1", *flags)
    share = (trial["cured"] == "no").mean()
    assert found["Intercept"] == pytest.approx(scipy.stats.norm.ppf(share))


def test_a_prediction_is_for_the_trials_of_its_row(shell, trial):
    formula = "cbind(cases, size - cases) ~ 1"
    shell("fit", "t.csv", formula, "--likelihood", "binomial", *ML, "--save", "f.nc")
    found = table_of(shell, "predict", "f.nc", "-", input="size\n10\n500\n")
    expected = scipy.stats.binom.ppf(0.975, [10, 500], trial["cases"].mean() / 10)
    assert_allclose(found["obs_upper"], expected)


def test_category_probabilities_are_in_the_stated_order(shell, trial):
    flags = ("--likelihood", "ordinal", *ML, "--save", "f.nc", "--keep-rows")
    shell("fit", "t.csv", f"{GRADE} ~ 1", *flags)
    shell("update", "f.nc", "-", "--save", "g.nc", input="grade\nhigh\nhigh\n")
    counts = trial["grade"].value_counts()[["low", "mid", "high"]] + np.array([0, 0, 2])
    found = table_of(shell, "probabilities", "g.nc", "t.csv")
    assert list(found) == list(counts.index)
    assert_allclose(found.loc[0], counts / counts.sum(), rtol=1e-5)
    assert "'top' in row 3" in shell.error("update", "f.nc", "-", input="grade\nlow\ntop\n")


def test_survival_with_a_shape_of_1_is_exponential(shell, trial):
    flags = ("--likelihood", "weibull", "--likelihood-prior", "shape=1", *ML, "--save", "f.nc")
    shell("fit", "t.csv", "Surv(time, cured == 'yes') ~ arm", *flags)
    sums = trial.assign(events=trial["cured"] == "yes").groupby("arm")[["events", "time"]].sum()
    text = shell("survival", "f.nc", "-", "--times", "0.5,2", input="arm\nc\na\n").stdout
    found = pd.read_csv(io.StringIO(text), sep=r"\s+")
    assert found[["arm", "time"]].to_numpy().tolist() == [
        ["c", 0.5],
        ["c", 2],
        ["a", 0.5],
        ["a", 2],
    ]
    hazard = (sums["events"] / sums["time"])[found["arm"]].to_numpy()
    assert_allclose(found["mean"], np.exp(-hazard * found["time"]), rtol=1e-3)


def test_priors_and_groups_reach_the_library(shell, trial):
    priors = (
        "--likelihood-prior",
        "shape=lognormal(1,2)",
        "--likelihood-prior",
        "zero_prob=beta(1,4)",
    )
    flags = ("--likelihood", "zero-inflated-negative-binomial", *priors, "--save", "f.nc")
    shell("fit", "t.csv", "cases ~ x + (1 | arm)", *flags)
    fit = bl.load("f.nc")
    assert (fit.priors["shape"], fit.priors["zero_prob"]) == (bl.LogNormal(1, 2), bl.Beta(1, 4))
    found = table_of(shell, "predict", "f.nc", "-", "--groups", "typical", input="x\n1\n")
    assert_allclose(found["mean"], fit.predict({"x": [1]}, groups="typical")["mean"])
    assert "--groups population" in shell.error("predict", "f.nc", "-", input="x\n1\n")


@pytest.mark.parametrize(
    ("formula", "flags", "advice"),
    [
        ("cured ~ x", "", "--likelihood binomial"),
        ("I(x > 0) ~ arm", "", "--likelihood gaussian"),
        ("grade ~ x", "--likelihood ordinal", "levels="),
        ("cured ~ x", "--likelihood logistic", "Write 'binomial'"),
        ("cured ~ x", "--likelihood binomial --link log", "--link"),
        ("cured ~ x", "--likelihood binomial --weights size", "--weights is for"),
        ("cured ~ x", "--likelihood binomial --link probit --exponentiate", "no ratio"),
        ("Surv(time, cured) ~ x", "--likelihood weibull", "cured == '"),
        (
            "time ~ x",
            "--likelihood gamma --likelihood-prior shape=beta",
            "--likelihood-prior shape",
        ),
        ("time ~ x", "--likelihood gamma --likelihood-prior flat", "'shape=flat'"),
    ],
)
def test_advice_needs_no_python(shell, trial, formula, flags, advice):
    message = shell.error("fit", "t.csv", formula, *flags.split())
    assert advice in message
    assert not any(word in message for word in ("bl.", "pandas", "likelihood=", "Categorical"))


@pytest.mark.parametrize(
    ("likelihood", "heading"),
    [
        ("binomial", "Calibration"),
        ("negative_binomial", "Rootogram"),
        ("ordinal", "Category probabilities"),
        pytest.param("weibull", "Survival", marks=pytest.mark.slow),
        pytest.param("gaussian", "Residuals", marks=pytest.mark.slow),
    ],
)
def test_the_report_suits_the_response(shell, trial, likelihood, heading):
    flags = ("--likelihood", likelihood, "--report", "r.html", "--plot", "p.png")
    shell("fit", "t.csv", MODELS[likelihood], *flags)
    page = Path("r.html").read_text("utf-8")
    assert f"<h3>{heading}</h3>\n<img" in page
    assert "Not drawn" not in page
    assert "Not run" not in page
    assert ("exp of the coefficient" in page) == (likelihood != "gaussian")
    assert Path("p.png").read_bytes()[1:4] == b"PNG"
