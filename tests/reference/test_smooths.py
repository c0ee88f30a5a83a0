"""Curves by level and a surface, against mgcv's REML fits."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

REML = {"prior": bl.Flat(), "sigma": bl.Flat(), "scale_prior": bl.Flat(), "method": "map"}


@pytest.fixture(params=["ChickWeight", "quakes"])
def case(request, reference):
    folder = reference / "multilevel"
    data = pd.read_csv(folder / f"{request.param}.csv", dtype={"Diet": str})
    return data, json.loads((folder / "expected.json").read_text())["mgcv"][request.param]


def test_the_posterior_is_within_mgcvs_error(case):
    data, expected = case
    fit = bl.fit(expected["formula"], data)
    found = fit.predict(data.iloc[expected["rows"]])
    assert fit.method == "collapsed"
    assert (np.abs(found["mean"] - expected["mean"]) < expected["se"]).all()
    # mgcv takes the smoothness as known, so its bands can only be narrower.
    assert (found["mean_sd"] / expected["se"]).between(0.95, 1.4).all()


def test_reml_is_mgcvs(case):
    data, expected = case
    fit = bl.fit(expected["formula"], data, **REML)
    found = fit.predict(data.iloc[expected["rows"]])
    assert (np.abs(found["mean"] - expected["mean"]) < 0.1 * np.array(expected["se"])).all()
    assert_allclose(fit.sigma, expected["sigma"], rtol=1e-3)
