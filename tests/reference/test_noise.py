"""Noise formulas against nlme, a long run of NUTS, and the motorcycle data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

REML = {"prior": bl.Flat(), "sigma": bl.Flat(), "noise_prior": bl.Flat(), "method": "map"}


@pytest.fixture
def expected(reference):
    return json.loads((reference / "multilevel" / "expected.json").read_text())


@pytest.mark.parametrize("name", ["LakeHuron", "Orthodont"])
def test_reml_is_nlmes(name, reference, expected):
    data, own = pd.read_csv(reference / "multilevel" / f"{name}.csv"), expected["nlme"][name]
    scales = {"scale_prior": bl.Flat()} if "scales" in own else {}
    fit = bl.fit(own["formula"], data, noise=own["noise_formula"], **REML, **scales)
    found = fit.summary()[: len(own["coef"])]
    assert_allclose([found["mean"], found["sd"]], [own["coef"], own["se"]], rtol=1e-4)
    assert_allclose([fit.sigma, *fit.scales], [own["sigma"], *own.get("scales", ())], rtol=1e-4)
    if "ar" in own:
        assert_allclose(fit.noise, own["ar"], rtol=1e-4)
        assert_allclose(fit.predict({"time": range(1973, 1978)})["obs_mean"], own["forecast"])
    else:
        assert_allclose(np.exp(fit.noise), own["noise"]["Male"], rtol=1e-4)


def sigmas_sd(data):
    """By a grid. The long run has 0.284, as it seldom went far towards a unit root."""
    z = np.c_[np.ones(len(data)), data["time"] - 1920, data["value"] - 579]
    sigma, mass = np.exp(np.linspace(-1, 3, 400)), 0
    for a in np.tanh(np.linspace(0.3, 7, 70)):
        for b in np.tanh(np.linspace(-0.8, 0.4, 13)):
            first, later = 1 - a * a, (1 - a * a) * (1 - b * b)
            errors = (z[2:] - a * (1 - b) * z[1:-1] - b * z[:-2]) / later**0.5
            rows = np.vstack([z[0], (z[1] - a * z[0]) / first**0.5, errors])
            r = np.abs(np.linalg.qr(rows, mode="r").diagonal())
            volume = np.log(first**0.5 * r[0] * r[1]) + 47 * np.log(later) + 95 * np.log(sigma)
            mass += np.exp(-volume - r[2] ** 2 / sigma**2 / 2 - sigma**2 / 18)
    return np.sqrt(np.cov(sigma, aweights=mass, ddof=0))


def test_lake_hurons_posterior(reference, expected):
    data = pd.read_csv(reference / "multilevel" / "LakeHuron.csv")
    priors = {"prior": bl.Flat(), "sigma": bl.HalfNormal(3)}
    fit = bl.fit("value ~ time", data, noise="~ ar(time, p=2)", **priors)
    run = pd.DataFrame(expected["posteriors"]["LakeHuron"]["parameters"]).T
    sigma = fit.summary().loc["sigma"]
    assert abs(sigma["sd"] - sigmas_sd(data)) < 3 * sigma["mcse_sd"]
    run.loc["sigma", "sd"] = sigma["sd"]
    miss = (fit.summary() - run).loc[run.index].abs().div(run["sd"], axis=0)
    assert fit.method == "collapsed"
    assert (miss[["mean", "sd", "lower", "upper"]] < [0.05, 0.05, 0.15, 0.15]).all(axis=None)


def test_the_motorcycles_band_follows_its_scatter(reference):
    data = pd.read_csv(reference / "textbook" / "mcycle.csv")
    fits = {noise: bl.fit("accel ~ s(times)", data, noise=noise) for noise in ("~ 1", "~ s(times)")}
    before, after = fits["~ s(times)"].predict({"times": [8, 30]})["obs_sd"]
    assert before < 2 * data.query("times < 14")["accel"].std()
    assert after > 20
    found = bl.compare(fits, data).loc["~ 1"]
    assert found["elpd_diff"] < -3 * found["diff_se"]


@pytest.mark.slow
def test_the_motorcycles_most_influential_row_is_left_out_alike_under_any_seed(reference):
    data = pd.read_csv(reference / "textbook" / "mcycle.csv")
    fits = [bl.fit("accel ~ s(times)", data, noise="~ s(times)", seed=seed) for seed in range(4)]
    # A warning would say that the standard error is above 0.22.
    assert np.ptp([fit.loo(data).loc[3, "elpd"] for fit in fits]) < 0.44
