"""The commands, run as a user runs them."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin import cli
from bayeslin._io import blocks
from tests.dense_noise import table as noisy_table

CLASSICAL = ("--prior", "flat", "--sigma", "jeffreys")
READING = (
    "encoding sheet separator header-line skip-lines totals decimal date-order first-year "
    "missing-marks labels"
)
FITTING = (
    "prior intercept-prior sigma scale-prior likelihood link likelihood-prior weights counts "
    "missing correlation-prior noise noise-prior method draws chains warmup target-accept seed"
)
FLAGS = {
    "fit": f"{READING} {FITTING} prob format all exponentiate save keep-rows plot plot-x plot-by "
    "report",
    "predict": f"{READING} weights sigma groups response scale keep prob format",
    "probabilities": f"{READING} groups keep format",
    "survival": f"{READING} times groups keep prob format",
    "update": f"{READING} weights counts sigma prob format all exponentiate save keep-rows",
    "compare": f"{READING} {FITTING} by format",
    "means": f"{READING} by at equal groups counts prob format",
    "differences": f"{READING} by at equal groups kind against threshold counts prob format",
    "slopes": f"{READING} by at equal groups counts prob format",
    "demo": "out",
}


def process(*arguments, python=(), **environment):
    path = {"PYTHONPATH": str(Path(bl.__file__).parents[1])}
    command = [sys.executable, *python, "-m", "bayeslin", *arguments]
    return subprocess.run(command, capture_output=True, env=os.environ | path | environment)


def test_commands_and_flags_are_pinned_and_documented(shell):
    assert cli.__all__ == ["main"]
    assert cli.main.commands.keys() == FLAGS.keys()
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / page).read_text("utf-8") for page in ("command-line.md", "files.md"))
    for name, command in cli.main.commands.items():
        flags = {flag for each in command.params for flag in each.opts if flag.startswith("-")}
        assert flags == {f"--{flag}" for flag in FLAGS[name].split()}
        page = shell(name, "--help").stdout
        assert [flag for flag in flags if flag not in page or flag not in manual] == []


def test_reference_files_give_their_coefficients(shell, reference):
    for name, case in json.loads((reference / "files" / "expected.json").read_bytes()).items():
        flags = ["--encoding", "cp1252"] * (case["read"].get("encoding") == "cp1252")
        result = shell.json("fit", reference / "files" / name, case["formula"], *CLASSICAL, *flags)
        assert result["n"] == case["rows"]["n_used"]
        found = {term: result["summary"][term]["mean"] for term in case["coef"]}
        assert found == pytest.approx(case["coef"], rel=1e-9)


def test_every_format_holds_the_classical_intervals(shell, five_rows):
    expected = smf.ols("y ~ x", five_rows).fit().conf_int(0.2)
    command = ("fit", "d.csv", "y ~ x", *CLASSICAL, "--prob", 0.8)
    result = shell.json(*command)
    assert list(result) == ["n", "method", "summary"]
    assert (result["n"], result["method"]) == (5, "exact")
    table = pd.DataFrame(result["summary"]).T
    assert list(table) == ["mean", "sd", "lower", "upper"]
    assert_allclose(table.loc[expected.index, ["lower", "upper"]], expected, rtol=1e-9)
    text = shell(*command, "--format", "csv").stdout
    assert_allclose(pd.read_csv(io.StringIO(text), index_col="parameter"), table, rtol=1e-14)
    row = next(line for line in shell(*command).stdout.splitlines() if line.startswith("x "))
    assert_allclose([float(cell) for cell in row.split()[1:]], table.loc["x"], rtol=1e-3)


def test_a_moment_that_does_not_exist_is_null(shell):
    Path("three.csv").write_text("x,y\n0,1\n1,3\n2,2\n")
    row = shell.json("fit", "three.csv", "y ~ x", *CLASSICAL)["summary"]["x"]
    assert row["sd"] is None
    assert row["lower"] < 0.5 < row["upper"]


@pytest.mark.parametrize(
    ("flag", "scale", "df"), [("--weights", 0.38509967, 3), ("--counts", 0.27230659, 6)]
)
def test_weights_and_counts_differ_and_stay_out_of_the_dot(shell, flag, scale, df):
    summary = shell.json("fit", "d.csv", "y ~ .", *CLASSICAL, flag, "w")["summary"]
    assert list(summary) == ["Intercept", "x", "sigma"]
    assert summary["x"]["sd"] == pytest.approx(scale * np.sqrt(df / (df - 2)), rel=1e-7)


@pytest.mark.parametrize(("sigma", "sds"), [("2", [2] * 5), ("w", [1, 2, 1, 3, 1])])
def test_known_sigma(shell, sigma, sds):
    scaled = np.vander(np.arange(5), 2) / np.array(sds)[:, None]
    summary = shell.json("fit", "d.csv", "y ~ x", "--prior", "flat", "--sigma", sigma)["summary"]
    assert summary["x"]["sd"] ** 2 == pytest.approx(np.linalg.inv(scaled.T @ scaled)[0, 0])


def test_a_prior_for_one_term(shell):
    priors = ("--prior", "x=ridge(10)", "--intercept-prior", "flat")
    assert shell.means("fit", "d.csv", "y ~ x", *priors)["x"] == pytest.approx(8 / (10 + 10))


def test_standard_input_patterns_and_chunks_give_the_same_fit(shell, runs, monkeypatch):
    expected = pytest.approx(smf.ols("y ~ x", runs).fit().params["x"])
    runs[:25].to_csv("part1.csv", index=False)
    runs[25:].to_excel("part2.xlsx", index=False)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 300)
    assert shell.means("fit", "part*", "y ~ x", *CLASSICAL)["x"] == expected
    assert shell.means("fit", "-", "y ~ x", *CLASSICAL, input=runs.to_csv())["x"] == expected
    assert shell.error("fit", "-", "y ~ x", input="x,y\n1,2\n2,3\n3,4O\n").startswith("stdin: '4O'")


def test_reader_flags_settle_a_file_and_unused_columns_do_not_matter(shell):
    rows = ["x:y:note", "0:1,000:1", "1:3,000:2", "9:9:3", "2:2,000:typo", "3:5,000:4", "4:4,000:5"]
    Path("odd.csv").write_bytes("\n".join(["Año 1", *rows, "5:-999:6"]).encode("cp1252"))
    assert "--encoding cp1252," in shell.error("fit", "odd.csv", "y ~ x")
    flags = "--encoding cp1252 --separator : --header-line 2 --skip-lines 5 --missing-marks -999"
    command = ("fit", "odd.csv", "y ~ x", *CLASSICAL, *flags.split())
    assert "--decimal" in shell.error(*command)
    assert shell.means(*command, "--decimal", ",")["x"] == pytest.approx(0.8)
    warnings = shell(*command, "--decimal", ",").stderr
    assert warnings.count("Warning: ") == 1
    assert "1 of 6 rows" in warnings
    assert "--missing raise" in warnings


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "y ~ x", "d.csv"], "file comes first"),
        (["fit", "d.csv", "y", "~", "x"], "in quotes"),
        (["fit", "d.csv", "y ~ xx"], "xx"),
        (["fit", "d.csv", "y ~ x +"], "formula"),
        (["fit", "d.csv", "y ~ x", "--weights", "W"], "Did you mean 'w'"),
        (["fit", "d.csv", "y ~ x", "--prior", "jeffreys"], "--sigma"),
        (["fit", "d.csv", "y ~ x", "--prior", "normal(0,0)"], "above 0"),
        (["fit", "d.csv", "y ~ x", "--sigma", "-1"], "above 0"),
        (["fit", "d.csv", "y ~ x", "--plot", "p.png", "--plot-by", "w"], "predictors"),
        (["compare", "d.csv", "y ~ x", "w"], "'y ~ x'"),
        (["fit", "d.csv", "y ~ x", "--prob", "95"], "--prob"),
        (["fit", "d.csv", "y ~ x", "--skip-lines", "1-99999999999"], "At most"),
        (["fit", "d.csv", "y ~ x", "--plot", "p.bmp"], ".png"),
        (["fit", "d.csv", "y ~ x", "--save", "table.csv"], "--format csv"),
        (["fit", "d.csv", "y ~ x", "--save", "no/f.nc"], "no folder"),
        (["fit", "d.csv", "y ~ x", "--save", "f", "--report", "./f"], "the file of --save"),
        (["predict", "absent.nc", "d.csv"], "--save"),
        (["predict", "d.csv", "d.csv"], "d.csv"),
        (["compare", "d.csv", "y ~ x", "y ~ x"], "twice"),
        (["demo", "--out", "d.csv/folder"], "d.csv"),
    ],
)
def test_a_mistake_is_one_message(shell, arguments, cause):
    assert cause in shell.error(*arguments)
    assert os.listdir() == ["d.csv"]


@pytest.mark.parametrize("flag", ["--save", "--plot", "--report"])
def test_no_output_overwrites_an_input_under_any_name(shell, flag):
    before = Path("d.csv").read_bytes()
    Path("soft.png").symlink_to("d.csv")
    Path("hard.png").hardlink_to("d.csv")
    for name in (Path("d.csv").resolve(), "soft.png", "hard.png"):
        assert "overwrite an input" in shell.error("fit", "*.csv", "y ~ x", flag, name)
    assert Path("d.csv").read_bytes() == before


def test_a_message_names_a_row_by_its_line(shell):
    text = "x,y\n1,2\n\n2,3\ninf,4\n5,5\n"
    assert "row 5." in shell.error("fit", "-", "y ~ x", input=text)
    Path("e.csv").write_text(text)
    assert "row 5 of e.csv" in shell.error("compare", "*.csv", "y ~ x", "y ~ 1")


def test_predict_goes_row_for_row(shell):
    shell("fit", "d.csv", "y ~ x", *CLASSICAL, "--save", "d.nc")
    Path("new.csv").write_text("mean,x\n007,4\n008,\n009,2\n")
    rows = shell.json("predict", "d.nc", "new.csv", "--keep", "mean")
    assert [row["input_mean"] for row in rows] == ["007", "008", "009"]
    assert [row["mean"] for row in rows] == [pytest.approx(4.6), None, pytest.approx(3)]
    assert len(shell("predict", "d.nc", "new.csv").stdout.splitlines()) == 4
    (row,) = shell.json("predict", "d.nc", "-", input="x\n5\n")
    assert [row["obs_lower"], row["obs_upper"]] == pytest.approx([0.348023, 10.451977], abs=1e-6)
    assert "no column 'x'" in shell.error("predict", "d.nc", "-", input="z\n5\n")


def test_long_predictions_agree_between_formats_and_keep_their_text(shell, monkeypatch):
    monkeypatch.setattr("bayeslin.cli._output._PART_ROWS", 2)
    shell("fit", "d.csv", "y ~ x", "--save", "d.nc")
    notes = ['say "a", b', "two\nlines", None, "a;=1", "é"]
    pd.DataFrame({"note": notes, "x": [1 / 3, -1e-9, 2, None, 4]}).to_csv("new.csv", index=False)
    command = ("predict", "d.nc", "new.csv", "--keep", "note")
    rows, text = shell.json(*command), shell(*command, "--format", "csv").stdout
    assert [row["note"] for row in rows] == notes
    table = pd.read_csv(io.StringIO(text))
    pd.testing.assert_frame_equal(table, pd.DataFrame(rows), rtol=1e-14, atol=0)


def test_predict_reads_levels_as_the_fit_did(shell, runs):
    shell("fit", "runs.csv", "y ~ x + g", *CLASSICAL, "--labels", "g", "--save", "f.nc")
    later = "x,g\n1,02\n2,n/a\n"
    assert "level 'n/a'" in shell.error("predict", "f.nc", "-", input=later)  # kept as written
    rows = shell.json("predict", "f.nc", "-", "--missing-marks", "n/a", input=later)
    expected = smf.ols("y ~ x + g", runs).fit().predict(pd.DataFrame({"x": [1], "g": ["02"]}))[0]
    assert [row["mean"] for row in rows] == [pytest.approx(expected), None]


@pytest.mark.parametrize("levels", [("FALSE", "TRUE"), ("1.0", "2.50"), ('"1,000"', '"2,000.5"')])
@pytest.mark.parametrize("flags", [(), ("--labels", "g")])
def test_a_fit_predicts_its_own_file_however_levels_are_spelt(shell, levels, flags):
    Path("g.csv").write_text("g,y\n{0},0\n{0},2\n{1},10\n{1},12\n".format(*levels))
    shell("fit", "g.csv", "y ~ C(g)", "--prior", "flat", "--sigma", 1, "--save", "f.nc", *flags)
    means = [row["mean"] for row in shell.json("predict", "f.nc", "g.csv")]
    assert means == pytest.approx([1, 1, 11, 11])


def test_advice_needs_no_python(shell, runs):
    runs.assign(label=runs["g"] + "k").to_csv("k.csv", index=False)
    for arguments in (["label ~ x"], ["y ~ own(x)"], ["y ~ x", "--weights", "label"]):
        message = shell.error("fit", "k.csv", *arguments, "--labels", "label")
        assert not re.search(r"pandas|bl\.|\w=", message)


def test_update_equals_one_fit_and_keeps_the_old_file(shell, runs):
    runs = runs.assign(w=1 + runs["x"])
    runs[:30].to_csv("old.csv", index=False)
    runs[30:].to_csv("new.csv", index=False)
    shell("fit", "old.csv", "y ~ x", *CLASSICAL, "--weights", "w", "--save", "old.nc")
    assert "overwrite an input" in shell.error("update", "old.nc", "new.csv", "--save", "old.nc")
    assert "not saved" in shell("update", "old.nc", "new.csv").stderr
    means = shell.means("update", "old.nc", "new.csv", "--save", "all.nc")
    expected = smf.wls("y ~ x", runs, weights=runs["w"]).fit().params
    assert_allclose([means[name] for name in expected.index], expected)
    assert (bl.load("old.nc").n, bl.load("all.nc").n) == (30, 60)


def test_compare_ranks_formulas_and_saved_fits_on_the_same_rows(shell, runs):
    shell("fit", "runs.csv", "y ~ poly(x, 2)", "--save", "curve.nc")
    result = shell.json("compare", "runs.csv", "y ~ 1", "curve.nc", "y ~ x")
    assert list(result["models"]) == ["curve.nc", "y ~ x", "y ~ 1"]
    runs.assign(z=runs["x"].where(runs.index > 2) ** 2).to_csv("missing.csv", index=False)
    result = shell.json("compare", "missing.csv", "y ~ x", "y ~ z")
    assert (result["n"], list(result["models"])) == (57, ["y ~ z", "y ~ x"])


def test_names_stay_text_in_csv_tables_and_plots(shell, runs):
    names = {"x": "=1+1", "y": "$\\frac$"}
    table = runs.assign(g=np.where(runs["g"] == "A", "@a\x1b[2J", "$b^$")).rename(columns=names)
    table.to_csv("odd.csv", index=False)
    command = ("fit", "odd.csv", "`$\\frac$` ~ `=1+1` + g")
    text = shell(*command, "--format", "csv", "--save", "f.nc").stdout
    assert "'=1+1" in [row[0] for row in csv.reader(io.StringIO(text))]
    header, *rows = csv.reader(
        io.StringIO(shell("predict", "f.nc", "odd.csv", "--format", "csv").stdout)
    )
    assert header[:2] == ["'=1+1", "g"]
    assert {row[1] for row in rows} == {"'@a\x1b[2J", "$b^$"}
    assert "@a\\x1b[2J" in shell(*command, "--plot", "p.svg", "--plot-by", "g").stdout
    assert "<svg" in Path("p.svg").read_text("utf-8")


def test_an_exact_fit_is_light_and_prints_utf8_in_any_locale(shell):
    Path("u.csv").write_text("x,g,y\n0,a,1\n1,é,3\n2,a,2\n3,é,5\n4,a,4\n", encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = process("fit", "u.csv", "y ~ x + g", python=["-X", "importtime"], **locale)
    assert "g[T.é]" in done.stdout.decode()
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "pandas" in loaded
    assert not loaded & {"jax", "numpyro", "arviz", "matplotlib", "jinja2", "xarray", "scipy.stats"}


def test_demo_compares_three_methods_plots_and_fills_the_cache(shell, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    done = process("demo", "--out", "new/folder")
    assert done.returncode == 0, done.stderr
    assert b"Warning" not in done.stderr
    header, *rows = (line.split() for line in done.stdout.decode().splitlines()[2:8])
    table = pd.DataFrame(rows, columns=header).set_index("parameter").astype(float)
    ols = smf.ols("body_mass_g ~ flipper_length_mm + species", bl.datasets.penguins()).fit()
    for column in ("exact_mean", "map", "nuts_mean"):
        assert ((table[column] - ols.params) / ols.bse).abs().max(skipna=True) < 0.2
    assert set(ols.params.index) < set(table.index)
    assert Path("new/folder/penguins.png").read_bytes().startswith(b"\x89PNG")
    assert os.name == "nt" or os.listdir("cache/bayeslin")


def test_column_that_is_taken_away_is_not_read(shell, five_rows):
    five_rows.assign(id=["1", "2", "3", "4x", ""]).to_csv("ids.csv", index=False)
    means = shell.means("fit", "ids.csv", "y ~ . - id", *CLASSICAL, "--save", "f.nc")
    assert_allclose([means["Intercept"], means["x"]], [1.4, 0.8])
    assert_allclose(shell.json("predict", "f.nc", "d.csv")[0]["mean"], 1.4)
    assert shell.json("update", "f.nc", "ids.csv")["n"] == 10
    assert shell.json("compare", "ids.csv", "y ~ . - id", "y ~ 1")["n"] == 5


def test_a_file_with_no_header(shell):
    text = "1,0,ford\n3,1,vw\n2,2,fiat\n5,3,ford\n4,4,vw\n"
    command = ("fit", "-", "column_1 ~ column_2", "--prior", "flat")
    assert "Use --header-line 0 to call" in shell.error(*command, input=text)
    assert shell.means(*command, "--header-line", 0, input=text)["column_2"] == pytest.approx(0.8)


def test_a_second_table_is_left_out_as_the_error_says(shell):
    text = "y,x\n1,0\n3,1\n2,2\n5,3\n4,4\n\nSums\ny,x\n15,10\n90,20\n"
    command = ("fit", "-", "y ~ x", "--prior", "flat")
    error = shell.error(*command, input=text)
    assert 'use --skip-lines 8-11; if they are one table, --skip-lines "8,9".' in error
    assert shell.means(*command, "--skip-lines", "8-11", input=text)["x"] == pytest.approx(0.8)
    assert shell.json(*command, "--skip-lines", "8,9", input=text)["n"] == 7


def test_a_noise_formula_reaches_the_fit_and_its_forecasts(shell, tmp_path):
    rows = noisy_table()
    rows.to_csv(source := tmp_path / "rows.csv", index=False)
    rows.assign(t=rows.t + 14).to_csv(later := tmp_path / "later.csv", index=False)
    noise, saved = "~ g + ar(t, by=id)", tmp_path / "fit.nc"
    flags = ("--noise", noise, "--noise-prior", "ar=normal(0,0.3)", "--method", "map")
    command = ("fit", source, "y ~ x", *flags, "--save", saved)
    refused = CliRunner().invoke(cli.main, list(map(str, command)))
    assert (refused.exit_code, saved.exists()) == (1, False)
    assert "Pass --keep-rows to save" in refused.stderr
    assert "needs --save" in shell.error(*command[:3], "--keep-rows")
    found = shell.means(*command, "--keep-rows", "--report", tmp_path / "a.html")
    fit = bl.fit("y ~ x", rows, noise=noise, noise_prior={"ar": bl.Normal(0, 0.3)}, method="map")
    assert found == pytest.approx(fit.summary()["mean"].to_dict(), rel=1e-5)
    assert "obs_mean" in shell("predict", saved, later).stdout
