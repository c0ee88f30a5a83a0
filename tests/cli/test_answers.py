from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.studies import REML, panel

FORMULA = "log(y) ~ x * f + (x | g)"


@pytest.fixture(scope="module")
def data():
    return panel().assign(y=lambda rows: np.exp(rows["y"] / 9))


@pytest.fixture(scope="module")
def whole(data):
    return bl.fit(FORMULA, data, correlation_prior=bl.LKJ(4), seed=1)


@pytest.fixture
def fit(shell, data, whole):
    data.to_csv("p.csv", index=False)
    data.drop(columns=["y", "g"]).to_csv("bare.csv", index=False)
    whole.save("p.nc")
    return whole


def printed(shell, *arguments):
    return pd.read_csv(StringIO(shell(*arguments, "--format", "csv").stdout))


def test_the_table_folds_the_levels_away_and_json_keeps_them(shell, fit):
    flags = ("--correlation-prior", "lkj(4)", "--method", "collapsed", "--seed", 1)
    assert shell.means("fit", "p.csv", FORMULA, *flags) == pytest.approx(
        fit.summary()["mean"].to_dict()
    )
    text = shell("fit", "p.csv", FORMULA, *flags).stdout
    assert ("cor(1,x|g)" in text, "|g[" in text, "--all adds the 24" in text) == (True, False, True)
    assert shell("fit", "p.csv", FORMULA, *flags, "--all").stdout.count("|g[") == 24


def test_reml_prints_no_nan(shell, fit, data):
    flags = [f"--{name}=flat" for name in ("prior", "sigma", "scale-prior")]
    flags += ["--correlation-prior=lkj(1)", "--method=map", "--report=r.html"]
    reml = bl.fit(FORMULA, data, **REML)
    for text in (shell("fit", "p.csv", FORMULA, *flags).stdout, repr(reml), reml._repr_html_()):
        assert "nan" not in text.lower()
        assert f"{reml.sigma:.4g}" in text
    assert ">nan<" not in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "flags", "options"),
    [
        ("means", "f --by h --prob 0.8", {"by": "h", "prob": 0.8}),
        ("differences", "x --at 11,12.5 --equal", {"at": [11, 12.5], "equal": True}),
        ("differences", "f --at x=12 --threshold 0.1", {"at": {"x": 12}, "threshold": 0.1}),
        ("slopes", "x", {}),
    ],
)
def test_the_answers_are_the_librarys(shell, fit, data, command, flags, options):
    found = printed(shell, command, "p.nc", "bare.csv", *flags.split())
    expected = getattr(fit, command)(flags.split()[0], data, **options)
    assert_allclose(found[list(expected)], expected, rtol=1e-7)
    assert list(found.iloc[:, expected.index.nlevels - 1]) == list(
        expected.index.get_level_values(-1)
    )


def test_predict_for_the_population_on_ys_own_scale(shell, fit, data):
    found = printed(shell, "predict", "p.nc", "bare.csv", "--groups", "population", "--response")
    assert_allclose(found.iloc[:, 2:], fit.predict_response(data, groups="population"), rtol=1e-7)


def test_compare_leaves_groups_out(shell, fit, data):
    found = printed(shell, "compare", "p.csv", "y ~ x", "y ~ 1", "--by", "g")
    expected = bl.compare({f: bl.fit(f, data) for f in ("y ~ x", "y ~ 1")}, data, by="g")
    assert_allclose(found["elpd"], expected["elpd"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [("x", "as in --at 0,5,10"), ("x --at low", "takes numbers"), ("f --groups h", "--groups has")],
)
def test_mistakes_are_explained_in_flags(shell, fit, flags, message):
    assert message in shell.error("means", "p.nc", "p.csv", *flags.split())


def test_the_report_has_the_means_and_their_differences(shell, fit, data):
    shell(
        "fit", "p.csv", FORMULA, "--correlation-prior", "lkj(4)", "--seed", 1, "--report", "r.html"
    )
    page = Path("r.html").read_text("utf-8")
    found = float(page.partition(">c - a</th><td>")[2].partition("<")[0])
    assert found == pytest.approx(fit.differences("f", data).loc["c - a", "mean"], rel=1e-3)
    assert all(text in page for text in ("R², conditional", "Effects of x|g", "collapsed"))
