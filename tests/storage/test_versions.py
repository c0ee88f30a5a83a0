"""Files of every released format version keep opening, whole. Never edit or remake them."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._arviz import _arviz
from tests.storage.editing import VERSION1, record_of
from tests.storage.models import FUNCTIONS, MODELS, MODELS_2, MODELS_3, answers, new_rows, table

# These have no exact posterior.
SAMPLED = ("groups_nuts", "horseshoe", "numpyro", "student", "crossed_nuts", "groups_map")
# A processor's own rounding shows in a prediction's sd, times the columns' condition number.
CONDITIONS = {"refined": 3e10}
CLOSED_FORM = ("conjugate", "flat", "arrays", "row_sigma", "large_errors")
QUADRATURE_ERROR = 5e-6  # in posterior sds, as docs/methods.md states


def load(name):
    return bl.load(VERSION1 / f"{name}.nc", FUNCTIONS)


@pytest.mark.parametrize("name", MODELS)
def test_version_1_gives_what_it_gave(name):
    assert_as_recorded(VERSION1 / f"{name}.nc")


@pytest.mark.parametrize("name", MODELS_2)
def test_version_2_gives_what_it_gave(name, tmp_path):
    path = VERSION1.with_name("version2") / f"{name}.nc"
    assert_as_recorded(path, CONDITIONS.get(name, 1))
    with h5py.File(path) as file:
        assert file.attrs["bayeslin_format_version"] == 2
    bl.load(path).save(tmp_path / "fit.nc", keep_rows=name == "series")
    assert_as_recorded(path, CONDITIONS.get(name, 1), tmp_path / "fit.nc")


@pytest.mark.parametrize(
    "path", sorted(VERSION1.with_name("version3").glob("*.nc")), ids=lambda path: path.stem
)
def test_version_3_gives_what_it_gave(path):
    assert_as_recorded(path)


@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")  # the chains are short
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("nuts" in name)) for name in MODELS_3]
)
def test_what_is_new_in_version_3_comes_back(name, tmp_path):
    fit = MODELS_3[name](table())
    fit.save(path := tmp_path / f"{name}.nc")
    path.with_suffix(".json").write_text(json.dumps(answers(fit)))
    assert_as_recorded(path)


def test_an_accuracy_that_was_not_saved_is_unknown(tmp_path):
    bl.load(VERSION1.with_name("version2") / "correlated.nc").save(tmp_path / "fit.nc")
    found = bl.load(tmp_path / "fit.nc").diagnostics
    assert np.isnan([found["error"], found["pareto_k"]]).all()
    assert found["ess"] > 1


def assert_as_recorded(path, condition=1, copy=None):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = answers(bl.load(copy or path, FUNCTIONS))
    for key in ("method", "n", "formula", "names"):
        assert found[key] == expected[key]
    for key, value in expected.get("diagnostics", {}).items():
        # Folded about their median two draws tie, and a processor's rounding ranks them.
        assert_allclose(found["diagnostics"][key], value, rtol=0.01 if key == "r_hat" else 1e-9)
    is_map, columns = expected["method"] == "map", expected["predictions"]
    error = 0 if is_map or path.stem in CLOSED_FORM else QUADRATURE_ERROR
    assert_allclose(found["coef"], expected["coef"], rtol=1e-10, atol=error * min(expected["sd"]))
    for key in ("sd", "scales"):
        assert_allclose(found[key], expected[key], rtol=1e-10 + error)
    rounding = max(1e-12, condition * np.finfo(float).eps)
    if is_map and not any(columns["mean_sd"]):  # recorded before MAP reported its curvature
        assert min(found["predictions"]["mean_sd"]) > 0
        columns = {key: column for key, column in columns.items() if not key.startswith("mean_")}
    for key, column in columns.items():
        sd = min(columns["obs_sd"] if is_map or "obs" in key else columns["mean_sd"])
        assert_allclose(found["predictions"][key], column, rounding, rounding + error * sd)


@pytest.mark.parametrize("name", MODELS)
def test_version_1_is_saved_again_without_loss(name, tmp_path):
    load(name).save(tmp_path / "fit.nc")
    assert_as_recorded(VERSION1 / f"{name}.nc", copy=tmp_path / "fit.nc")
    old, new = record_of(VERSION1 / f"{name}.nc"), record_of(tmp_path / "fit.nc")
    old["options"].pop("defaults", None)
    for key in ("roles", "options", "priors"):
        assert new[key] == old[key]


@pytest.mark.parametrize("name", [name for name in MODELS if name not in SAMPLED])
def test_version_1_refits_and_updates(name):
    fit, rows = load(name), new_rows()
    exact = fit.refit(method="exact")
    if fit.method == "exact":
        assert_allclose(exact.coef, fit.coef, rtol=1e-10)
    grown = exact.update(rows) if fit.formula else exact.update(rows[["x", "z"]], rows.y)
    assert grown.n == fit.n + (rows.k.sum() if name == "weights" else len(rows))


@pytest.mark.parametrize("name", ["default", "map", "groups_nuts"])
def test_arviz_opens_old_and_new_files(name, tmp_path):
    arviz, fit = _arviz(), load(name)
    fit.save(tmp_path / "new.nc")
    for path in (VERSION1 / f"{name}.nc", tmp_path / "new.nc"):
        opened = arviz.from_netcdf(path)
        assert list(opened.posterior["coefficient"].values) == list(fit.coef.index)
        kind = "stats" if name == "map" else "all"  # its sigma is one number, with no R-hat
        assert {"coef[Intercept]", "sigma"} <= set(arviz.summary(opened, kind=kind).index)
        if fit.method == "nuts":
            assert opened.sample_stats["diverging"].dtype == bool
            assert_allclose(opened.posterior["coef"].mean(("chain", "draw")), fit.coef)


def test_a_file_copied_or_added_to_by_other_tools_still_loads(copy_of, tmp_path):
    path, expected = copy_of("nuts"), answers(load("nuts"))
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = "checked"
    _arviz().from_netcdf(path).to_netcdf(str(tmp_path / "copy.nc"))
    assert answers(bl.load(path)) == answers(bl.load(tmp_path / "copy.nc")) == expected


def test_loading_in_a_new_process_needs_neither_jax_nor_arviz():
    script = (
        "import sys, bayeslin as bl\n"
        "for path in sys.argv[1:]: print(bl.load(path).coef.iloc[0])\n"
        "assert not {'jax', 'numpyro', 'arviz', 'matplotlib'} & set(sys.modules)"
    )
    names = ["default", "map", "nuts", "student", "horseshoe"]
    command = [sys.executable, "-c", script, *(VERSION1 / f"{name}.nc" for name in names)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert_allclose(np.array(printed.split(), float), [load(n).coef.iloc[0] for n in names])
