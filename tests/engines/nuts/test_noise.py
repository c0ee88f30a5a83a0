"""NUTS under a noise formula."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.oracles import assert_draws_match, chains_of


@pytest.fixture(scope="module")
def lake(reference):
    data = pd.read_csv(reference / "multilevel/LakeHuron.csv")
    options = {"prior": bl.Flat(), "sigma": bl.HalfNormal(3), "noise": "~ ar(time, p=2)"}
    return data, bl.fit("value ~ time", data, method="nuts", seed=0, **options)


def test_lake_huron_equals_a_long_run(lake, reference):
    expected = json.loads((reference / "multilevel/expected.json").read_text())
    chains = chains_of(lake[1])
    for name, row in expected["posteriors"]["LakeHuron"]["parameters"].items():
        assert_draws_match(chains[name], row["mean"], row["sd"], errors=(row["mcse"],) * 2)


def test_its_forecasts_equal_the_collapsed_fits_and_are_saved(lake, tmp_path):
    fit, new = lake[1], pd.DataFrame({"time": [1973, 1975]})
    found, expected = fit.predict(new), fit.refit(method="collapsed").predict(new)
    for column in ("obs_mean", "obs_sd", "mean", "mean_sd"):
        assert (abs(found[column] - expected[column]) < 0.1 * expected["mean_sd"]).all()
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").predict(new), found, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula", "noise"),
    [
        (
            "multilevel/Orthodont",
            "distance ~ age * Sex + (1 | Subject)",
            "~ Sex + ar(age, by=Subject)",
        ),
        ("textbook/mcycle", "accel ~ s(times, k=10)", "~ s(times, k=6)"),
    ],
)
def test_beside_groups_and_smooths_it_equals_the_collapsed_fit(reference, name, formula, noise):
    data = pd.read_csv(reference / f"{name}.csv")
    fit = bl.fit(formula, data, noise=noise, method="nuts", seed=0)
    other = bl.fit(formula, data, noise=noise, method="collapsed", seed=0)
    found, expected = (each.summary().drop("sigma") for each in (fit, other))
    for column in ("mean", "sd"):
        error = np.hypot(found[f"mcse_{column}"], expected[f"mcse_{column}"])
        assert (abs(found[column] - expected[column]) < 4 * error).all()
    assert abs(fit.score(data)["coverage"] - other.score(data)["coverage"]) < 0.03


def test_a_mode_under_a_numpyro_prior_is_refused(lake):
    with pytest.raises(ValueError, match="MAP is not offered for a `noise`"):
        lake[1].refit(method="map", sigma=dist.Gamma(1.0, 2.0))
