"""posteriordb's models, with their published priors. `pytest -rP` prints the errors."""

import json

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from tests.oracles import assert_draws_match, az, chains_of

LINEAR = [
    "arK-arK",
    "earnings-earn_height",
    "earnings-log10earn_height",
    "kidiq-kidscore_interaction",
    "kidiq-kidscore_momhs",
    "kidiq-kidscore_momhsiq",
    "kidiq-kidscore_momiq",
    "kilpisjarvi_mod-kilpisjarvi",
    "mesquite-mesquite",
    "nes1972-nes",
    "nes1976-nes",
    "nes2000-nes",
    "sblri-blr",
]
SCHOOLS = "eight_schools-eight_schools_noncentered"
FAMILIES = {
    "flat": bl.Flat,
    "normal": bl.Normal,
    "student_t": lambda **given: bl.AtMeans(bl.StudentT(**given)),
    "half_cauchy": bl.HalfCauchy,
    "half_normal": bl.HalfNormal,
    "half_student_t": bl.HalfStudentT,
    "known": lambda column: column,
}
OPTIONS = {
    "intercept": "intercept_prior",
    "coefficients": "prior",
    "sigma": "sigma",
    "group_sd": "scale_prior",
}


def fit_published(reference, name, **options):
    model = json.loads((reference / "posteriordb/reference.json").read_text())[name]
    for role, prior in model["priors"].items():
        if prior:
            given = {key: prior[key] for key in prior.keys() - {"dist", "on", "lower"}}
            options[OPTIONS[role]] = FAMILIES[prior["dist"]](**given)
    data = pd.read_csv(reference / "posteriordb" / model["data"])
    expected = pd.DataFrame(model["params"]).set_index("name")[["exact_mean", "exact_sd"]]
    return bl.fit(model["formula"], data, **options), expected.set_axis(["mean", "sd"], axis=1)


def largest_error(found, expected):
    return (found[["mean", "sd"]] - expected).div(expected["sd"], axis=0).abs().to_numpy().max()


@pytest.mark.parametrize("name", LINEAR)
def test_exact(reference, name):
    fit, expected = fit_published(reference, name)
    assert fit.method == "exact"
    assert list(fit.summary().index) == list(expected.index)
    print(name, f"{largest_error(fit.summary(), expected):.1e}")
    assert largest_error(fit.summary(), expected) < 1e-5


@pytest.mark.parametrize("name", [*LINEAR, "diamonds-diamonds"])
@pytest.mark.slow
def test_nuts(reference, name):
    fit, expected = fit_published(reference, name, method="nuts", seed=0)
    chains = chains_of(fit)
    print(name, f"least ESS {min(map(az.ess, chains.values())):.0f}")
    assert not fit.to_arviz().sample_stats["diverging"].any()
    for parameter, (mean, sd) in expected.iterrows():
        assert_draws_match(chains[parameter], mean, sd, least_ess=2000)


def test_eight_schools_exact(reference):
    fit, expected = fit_published(reference, SCHOOLS, method="exact")
    thetas = fit.predict({"school": list("ABCDEFGH")}, sigma=1)[["mean", "mean_sd"]].to_numpy()
    shared = fit.summary().loc[["Intercept", "sd(1|school)"], ["mean", "sd"]].to_numpy()
    np.testing.assert_allclose(np.vstack([shared, thetas]), expected, rtol=1e-4)


@pytest.mark.slow
def test_eight_schools_nuts(reference):
    fit, expected = fit_published(reference, SCHOOLS, method="nuts", seed=0)
    chains = chains_of(fit)
    thetas = [chains["Intercept"] + chains[f"1|school[{school}]"] for school in "ABCDEFGH"]
    assert not fit.to_arviz().sample_stats["diverging"].any()
    found = [chains["Intercept"], chains["sd(1|school)"], *thetas]
    for draws, (mean, sd) in zip(found, expected.to_numpy(), strict=True):
        assert_draws_match(draws, mean, sd)
