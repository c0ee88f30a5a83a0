"""Tables from textbooks and standards, and fits by R's lme4 and mgcv."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.oracles import CLASSICAL, slow

REML = {"prior": bl.Flat(), "sigma": bl.Flat(), "scale_prior": bl.Flat(), "method": "map"}


@pytest.fixture
def case(reference):
    cases = json.loads((reference / "textbook/expected.json").read_text())
    return lambda name: (cases[name], pd.read_csv(reference / "textbook" / cases[name]["data"]))


@pytest.fixture
def r_fits(reference):
    return json.loads((reference / "textbook/r_fits.json").read_text())


def standard_errors(fit):
    table = fit.summary().loc[fit.coef.index]
    return (table["upper"] - table["mean"]) / stats.t.ppf(0.975, fit.n - len(table))


@pytest.mark.filterwarnings("ignore:Dropped 2 of 344")
@pytest.mark.parametrize("name", ["cars", "penguins", "gum_h3"])
def test_lm_output(case, name):
    expected, data = case(name)
    fit = bl.fit(expected["formula"], data, **CLASSICAL)
    assert_allclose(fit.coef, expected["recomputed"]["coef"], rtol=1e-9)
    assert_allclose(standard_errors(fit), expected["recomputed"]["se"], rtol=1e-9)


def test_gum_correction_at_30_degrees(case):
    expected, data = case("gum_h3")
    at = bl.fit(expected["formula"], data, **CLASSICAL).predict({"t": [30]}).iloc[0]
    assert_allclose(at["mean"], expected["recomputed"]["mean_at_30"], rtol=1e-9)
    error = (at["mean_upper"] - at["mean"]) / stats.t.ppf(0.975, 9)
    assert_allclose(error, expected["recomputed"]["se_of_mean_at_30"], rtol=1e-9)


def test_esl_prostate(case):
    expected, data = case("esl_table_3_2")
    X, y, train = data[expected["terms"][1:]], data["lpsa"], data["train"] == 1
    X = (X - X.mean()) / X.std()
    fit = bl.fit(X[train], y[train], **CLASSICAL)
    assert_allclose(fit.coef, expected["recomputed"]["coef"], rtol=1e-9)
    assert_allclose(standard_errors(fit), expected["recomputed"]["se"], rtol=1e-9)
    error = fit.score(X[~train], y[~train])["rmse"] ** 2
    assert_allclose(error, case("esl_table_3_3_ls")[0]["recomputed"]["test_mse"], rtol=1e-9)
    ridge, y = case("esl_table_3_3_ridge")[0], y[train] - y[train].mean()
    fit = bl.fit(X[train], y, intercept=False, prior=bl.Ridge(ridge["ridge_lambda"]), method="map")
    assert_allclose(fit.coef, ridge["recomputed"]["coef"][1:], rtol=1e-7)


@pytest.mark.parametrize("method", ["exact", "map"])
@pytest.mark.parametrize(
    "name",
    [f"1_1_M{degree}" for degree in (0, 1, 3, 9)]
    + [f"1_2_{kind}_lambda_{value}" for kind in ("printed", "fitted") for value in (-18, 0)],
)
def test_bishop(case, name, method):
    expected, data = case(f"bishop_table_{name}")
    prior = bl.Ridge(np.exp(expected["ln_lambda"])) if "ln_lambda" in expected else bl.Flat()
    right = f"poly(x, {expected['degree']}, raw=True)" if expected["degree"] else "1"
    fit = bl.fit(f"t ~ {right}", data, prior=prior, intercept_prior=prior, sigma=1, method=method)
    assert_allclose(fit.coef, expected["recomputed"]["coef"], rtol=1e-6)


@pytest.mark.parametrize("name", ["dyestuff_reml", "sleepstudy_intercepts_reml"])
def test_reml(case, name):
    expected, data = case(name)
    fit, expected = bl.fit(expected["formula"], data, **REML), expected["recomputed"]
    fixed = fit.summary()[: np.size(expected["coef"])]
    assert_allclose(fixed["mean"], expected["coef"], rtol=1e-5)
    assert_allclose(fixed["sd"], expected["se"], rtol=1e-5)
    assert_allclose([*fit.scales, fit.sigma], [expected["group_sd"], expected["residual_sd"]], 1e-5)


def test_reml_with_independent_slopes(case, r_fits):
    data, expected = case("sleepstudy_intercepts_reml")[1], r_fits["sleepstudy_independent_slopes"]
    fit = bl.fit("Reaction ~ Days + (Days || Subject)", data, **REML)
    assert_allclose(
        [*sorted(fit.scales), fit.sigma], [*expected["scales"], expected["sigma"]], 1e-4
    )
    assert_allclose(fit.predict(data.iloc[expected["rows"]])["mean"], expected["mean"], rtol=1e-4)


@pytest.mark.parametrize("method", ["exact", slow("nuts")])
def test_smooth_of_mcycle(case, r_fits, method):
    expected = r_fits["mcycle_smooth"]
    fit = bl.fit("accel ~ s(times)", case("mcycle")[1], method=method, seed=0)
    found = fit.predict({"times": expected["at"]})
    assert (np.abs(found["mean"] - expected["mean"]) < 0.5 * np.array(expected["se"])).all()
    assert_allclose(found["mean_sd"], expected["se"], rtol=0.25)


def test_check_flags_mcycle_and_co2(case):
    data = case("mcycle")[1]
    assert not bl.fit("accel ~ s(times)", data).check(data).loc["constant noise", "ok"]
    weekly = case("co2_weekly")[1].dropna().astype({"date": "datetime64[s]"})
    data = weekly.set_index("date").resample("MS").mean().dropna()
    fit = bl.fit("co2 ~ poly(year, 2) + fourier(year, 1, 3)", data)
    assert not fit.check(data).loc["independence", "ok"]


def test_auto_with_question_marks(reference):
    with pytest.warns(bl.DataWarning, match="Dropped 5 of 397"):
        fit = bl.fit("mpg ~ horsepower", reference / "files/Auto.csv")
    assert (fit.n, len(fit.coef)) == (392, 2)
    with pytest.raises(ValueError, match=r"horsepower.*'\?'"):
        bl.fit("mpg ~ horsepower", pd.read_csv(reference / "files/Auto.csv"))
