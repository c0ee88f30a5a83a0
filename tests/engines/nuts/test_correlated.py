"""NUTS on correlated random effects."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from tests.calibration.families import FAMILIES
from tests.engines.nuts.test_nuts import groups
from tests.oracles import assert_draws_match, chains_of, slow

SLEEP = "Reaction ~ Days + (Days | Subject)"


@pytest.fixture(scope="module")
def sleep(reference):
    data = pd.read_csv(reference / "textbook/sleepstudy.csv")
    priors = {"prior": bl.Flat(), "sigma": bl.HalfNormal(50), "scale_prior": bl.HalfNormal(50)}
    return data, bl.fit(SLEEP, data, method="nuts", seed=0, **priors)


def test_sleepstudy_equals_a_long_run(sleep, reference):
    expected = json.loads((reference / "multilevel/expected.json").read_text())
    chains = chains_of(sleep[1])
    for name, row in expected["posteriors"]["sleepstudy"]["parameters"].items():
        assert_draws_match(chains[name], row["mean"], row["sd"], errors=(row["mcse"],) * 2)


def test_the_fit_answers_as_the_collapsed_one_does(sleep, tmp_path):
    data, fit = sleep
    table = fit.compare_methods()
    assert table[["z_mean", "z_sd"]].abs().max().max() < 4
    assert table.notna().all().all()
    other, new = fit.refit(method="collapsed"), data[:10].assign(Subject=-1)
    found, expected = fit.predict(new), other.predict(new)
    assert_allclose(found["obs_sd"], expected["obs_sd"], rtol=0.03)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").summary(), fit.summary(), rtol=1e-10)


@pytest.mark.slow
def test_checks_and_plots(sleep):
    data, fit = sleep
    other = fit.refit(method="collapsed")
    assert abs(fit.loo(data).elpd - other.loo(data).elpd).median() < 0.02
    assert str(fit.check(data))
    for plot in (bl.plot.predictive, bl.plot.residuals, bl.plot.predictive_check):
        assert plot(fit, data).has_data()
    proper = fit.refit(prior=bl.Normal(0, 20), intercept_prior=bl.Normal(250, 100))
    assert bl.plot.prior_posterior(proper, "cor(1,Days|Subject)")[0].has_data()


def by_importance_sampling(data, slope, noise, sd, size=1_000_000):
    """Weight draws from the prior of y ~ x + (x | g), whose sigma is 1, by their likelihood."""
    rng = np.random.default_rng(0)
    line = np.array([rng.normal(size=size), slope.rvs(size, rng)])
    sds, cor = sd.rvs((2, size), rng), 2 * rng.beta(2, 2, size) - 1
    log_mass = np.zeros(size)
    for _, rows in data.groupby("g"):
        first, second = rng.normal(size=(2, size))
        own = line + sds * [first, cor * first + np.sqrt(1 - cor**2) * second]
        log_mass += sum(noise.logpdf(row.y - own[0] - own[1] * row.x) for row in rows.itertuples())
    mass, values = special.softmax(log_mass), np.vstack([line, sds, cor])
    mean = values @ mass
    spread = np.sqrt((values - mean[:, None]) ** 2 @ mass)
    return mean, spread, spread * np.linalg.norm(mass)


@pytest.mark.parametrize(
    ("options", "slope", "noise", "sd"),
    [
        slow({"likelihood": bl.StudentT(3)}, stats.norm(), stats.t(3), stats.halfnorm()),
        slow({"prior": bl.Laplace(0, 0.5)}, stats.laplace(0, 0.5), stats.norm, stats.halfnorm()),
        slow(
            {"scale_prior": dist.Uniform(0.5, 2)}, stats.norm(), stats.norm, stats.uniform(0.5, 1.5)
        ),
    ],
    ids=["likelihood", "Laplace", "Uniform"],
)
def test_no_closed_form_equals_importance_sampling(options, slope, noise, sd):
    data = pd.DataFrame({"g": np.repeat([0, 1, 2], 3), "x": [0, 1, 2.0] * 3})
    data["y"] = [1.5, 3.0, 4.6, -1.0, -2.2, -2.0, 0.3, 0.0, 1.9]
    priors = {"prior": bl.Normal(), "intercept_prior": bl.Normal(), "scale_prior": bl.HalfNormal()}
    fit = bl.fit("y ~ x + (x | g)", data, sigma=1, seed=0, **priors | options)
    names, chains = ["Intercept", "x", "sd(1|g)", "sd(x|g)", "cor(1,x|g)"], chains_of(fit)
    for name, *expected, error in zip(
        names, *by_importance_sampling(data, slope, noise, sd), strict=True
    ):
        assert_draws_match(chains[name], *expected, errors=(error, error))


@pytest.mark.slow
def test_many_levels_under_nearly_normal_tails_equal_the_collapsed_fit():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(80), 6)
    x, effects = rng.normal(5, 1, 480), rng.normal(size=(2, 80))
    y = effects[0, g] + (1 + 0.5 * (effects[0] + effects[1])[g]) * (x - 5) + rng.normal(size=480)
    fit = bl.fit("y ~ x + (x | g)", {"y": y, "x": x, "g": g}, prior=bl.Normal(0, 10), seed=0)
    expected = fit.summary()
    options = {"likelihood": bl.StudentT(1e5), "prior": bl.StudentT(1e5, 0, 10), "seed": 0}
    chains = chains_of(bl.fit("y ~ x + (x | g)", {"y": y, "x": x, "g": g}, **options))
    for name, row in expected.filter(regex=r"^[^[]*$|\[7\]", axis=0).iterrows():
        assert_draws_match(
            chains[name], row["mean"], row["sd"], errors=(row.mcse_mean, row.mcse_sd)
        )


@pytest.mark.slow
def test_a_horseshoe_beside_correlated_effects():
    data = groups().assign(
        **dict(zip("abcd", np.random.default_rng(1).normal(size=(4, 120)), strict=True))
    )
    formula = "y ~ x + a + b + c + d + (x | g)"
    found = bl.fit(formula, data, prior=bl.Horseshoe(1), seed=0, target_accept=0.99).summary()
    plain = bl.fit(formula, data, seed=0).summary()
    assert (found["sd"][list("abcd")] < plain["sd"][list("abcd")]).all()
    shared = ["sigma", "sd(1|g)", "cor(1,x|g)"]
    assert (abs(found["mean"] - plain["mean"])[shared] < 0.3 * plain["sd"][shared]).all()


@pytest.mark.slow
def test_the_mode_under_a_numpyro_prior_equals_its_equivalents(tmp_path):
    data = groups().eval("x = x + 2")
    ours = bl.fit("y ~ x + (x | g)", data, method="map", scale_prior=bl.Exponential(2))
    theirs = ours.refit(scale_prior=dist.Gamma(1.0, 2.0))
    assert_allclose(theirs.summary(), ours.summary(), rtol=1e-4, atol=1e-6)
    theirs.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").summary(), theirs.summary())


@pytest.mark.slow
def test_a_prior_on_three_reported_effects_does_not_trap_the_chains():
    family, rng = FAMILIES["three-effects"], np.random.default_rng([0, 0, *b"three-effects"])
    data = family.draw_data(family.draw_prior(rng), rng)
    found, right = (
        bl.fit(family.formula, data, **family.options, method=method, seed=1).summary()
        for method in ("nuts", "collapsed")
    )
    error = np.hypot(found["mcse_mean"], right["mcse_mean"])
    assert (abs(found["mean"] - right["mean"]) < 4 * error).all()
    assert found["r_hat"].max() < 1.01
