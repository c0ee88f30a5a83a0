"""Predictions under a likelihood with a link, against SciPy at the fit's draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayeslin as bl
from bayeslin._answers.queries import training_rows
from tests.answers.generalised import (
    DATA,
    MODELS,
    assert_within,
    distribution,
    fitted,
    linear_predictor,
    summarised,
)

NEW = DATA[:4]
NORMAL = stats.norm.ppf((np.arange(400) + 0.5) / 400)


@pytest.mark.parametrize("name", MODELS)
def test_predict_is_the_mixture_over_the_draws(name):
    fit = fitted(name)
    draws, eta = linear_predictor(fit, NEW)
    found, each = fit.predict(NEW), distribution(name, NEW, draws, eta)
    means, trials = each.mean(), NEW["size"].to_numpy() if name == "binomial" else 1
    assert_within(found, summarised(means / trials), 1e-3)
    assert_within(fit.predict(NEW, scale="link"), summarised(eta), 1e-6)
    sd = np.sqrt(each.var().mean(axis=0) + means.var(axis=0))
    assert_allclose(found["obs_sd"], sd, rtol=0.01)
    for end, tail in (("obs_lower", 0.025), ("obs_upper", 0.975)):
        y, step = found[end].to_numpy(), hasattr(each, "pmf")
        assert (each.cdf(y - step).mean(axis=0) < tail + 0.001).all()
        assert (each.cdf(y).mean(axis=0) > tail - 0.001).all()
    simulated = fit.sample_predictive(NEW, 4000, seed=1)
    assert (np.abs(simulated.mean(axis=0) - means.mean(axis=0)) < 4 * sd / np.sqrt(4000)).all()
    curves = fit.sample_predictive(NEW, 4000, seed=1, noise=False)
    assert_within(found, summarised(curves), 1e-6)
    assert fit.sigma == (pytest.approx(draws["sigma"].mean()) if name == "tobit" else None)


@pytest.mark.parametrize("name", MODELS)
def test_score_treats_discrete_and_censored_rows_as_such(name):
    fit, rows = fitted(name), DATA[:12]
    each = distribution(name, rows, *linear_predictor(fit, rows))
    column = fit.formula.partition("~")[0].split("(")[-1].split(",")[0].strip()
    y = (rows[column] == "yes").to_numpy(float) if name == "binary" else rows[column].to_numpy()
    density = each.pmf(y) if hasattr(each, "pmf") else each.pdf(y)
    if "Surv" in fit.formula:
        density = np.where(rows["died"], density, each.sf(y))
    if name == "tobit":
        density = np.where(y > 0, density, each.cdf(0))
    assert abs(fit.score(rows)["log_density"] - np.log(density.mean(axis=0)).mean()) < 0.005
    assert abs(fit.score(DATA, prob=0.5)["coverage"] - 0.5) < 0.13  # three standard errors


@pytest.mark.parametrize(("name", "inverse"), [("binary", expit), ("poisson", np.exp)])
def test_the_population_averages_over_groups_and_a_typical_group_has_no_effect(name, inverse):
    fit, rows = fitted(name), NEW[:2].drop(columns="g")
    draws, eta = linear_predictor(fit, rows, "population")
    each = inverse(eta + np.multiply.outer(NORMAL, draws[["sd(1|g)"]].to_numpy()))
    population, new = fit.predict(rows, groups="population"), fit.predict(rows.assign(g="new"))
    assert_within(population, summarised(each.mean(axis=0)), 0.05)
    assert_within(fit.predict(rows, groups="typical"), summarised(inverse(eta)), 1e-6)
    assert_within(new, summarised(each.reshape(-1, 2)), 0.2)  # the draws' own error, skewed
    assert_allclose(new.filter(like="obs"), population.filter(like="obs"))


def test_a_typical_gaussian_observation_has_only_the_residual_noise():
    fit = bl.fit("level ~ x + (1 | g)", DATA, method="map")
    typical, population = (fit.predict(NEW, groups=each) for each in ("typical", "population"))
    assert_allclose(typical.iloc[:, :4], population.iloc[:, :4])
    assert_allclose(typical["obs_sd"], fit.sigma)
    assert_allclose(population["obs_sd"], np.hypot(fit.sigma, fit.scales.iloc[0]))


@pytest.mark.parametrize(
    ("name", "groups"),
    [("binomial", None), ("binary", "population"), ("ordinal", None), ("lognormal", None)],
)
def test_many_rows_get_the_answers_of_few_wherever_they_stand(name, groups):
    fit, order = fitted(name), np.random.default_rng(0).permutation(1200) % 8
    few, many = (fit.predict(DATA.iloc[at], groups=groups) for at in (np.arange(8), order))
    assert_allclose(many, many.groupby(level=0).transform("first"), rtol=1e-9)
    many = many.groupby(level=0).first()
    assert_within(many, few.to_numpy()[:, :4], 0.17)  # the draws' quantiles have errors of 0.05
    assert_allclose(many["obs_sd"], few["obs_sd"], rtol=0.02)


def test_counts_near_a_million_are_as_uncertain_as_their_rate():
    rows = NEW.assign(size=1e6)
    found = fitted("poisson").predict(rows)
    errors = (found[["obs_lower", "obs_upper"]] - found[["mean_lower", "mean_upper"]].values).abs()
    assert (errors.max(axis=1) < 0.1 * found["mean_sd"]).all()


def test_trials_come_from_whichever_columns_settle_them():
    fit = fitted("binomial")
    whole = fit.predict(NEW)
    assert_allclose(fit.predict(NEW.drop(columns="cases")), whole)
    one = fit.predict(NEW.drop(columns=["cases", "size"]))
    assert_allclose(one["obs_sd"], np.sqrt(whole["mean"] * (1 - whole["mean"])), rtol=2e-3)
    rows = NEW.assign(size=[5, np.nan, 5, 5], x=[50, 50, np.nan, 50])
    assert fit.predict(rows).isna().sum(axis=1).tolist() == [0, 3, 7, 0]
    assert np.isnan(fit.sample_predictive(rows, 5)).all(axis=0).tolist() == [0, 1, 1, 0]
    assert fit.predict(NEW[:0]).shape == (0, 7)


def test_map_is_at_the_mode_with_plug_in_observations():
    fit = fitted("negative_binomial", "map")
    X, found = fit.design_matrix(NEW), fit.predict(NEW)
    mean, se = np.exp(X @ fit.coef), np.sqrt(np.diag(X @ fit.cov @ X.T))
    ends = [mean * np.exp(z * se) for z in stats.norm.ppf([0.025, 0.975])]
    assert_within(found, np.column_stack([mean, mean * se, *ends]), 1e-4)
    shape = fit.summary().loc["shape", "mean"]
    assert_allclose(found["obs_upper"], stats.nbinom.ppf(0.975, shape, shape / (shape + mean)))


def test_probabilities_survival_and_the_median():
    fit = fitted("ordinal")
    each = distribution("ordinal", NEW, *linear_predictor(fit, NEW))
    assert_allclose(fit.probabilities(NEW).T, [each.pmf(k).mean(axis=0) for k in range(1, 5)])
    with pytest.raises(ValueError, match="`survival` is for"):
        fit.survival(NEW, 1)
    fit = fitted("weibull")
    each = distribution("weibull", NEW, *linear_predictor(fit, NEW))
    assert_within(fit.survival(NEW, [0.5, 3]).xs(3, level="time"), summarised(each.sf(3)), 1e-6)
    expected = summarised(each.median())[:, [0, 2, 3]]
    assert_allclose(fit.predict_response(NEW).iloc[:, :3], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="`probabilities` is for"):
        fit.probabilities(NEW)


def test_other_responses_are_not_the_training_rows(tmp_path):
    fitted("binary").save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    training_rows(fit._fitted, DATA[::-1], None)
    with pytest.raises(ValueError, match="not the same rows"):
        training_rows(fit._fitted, DATA.assign(answer=DATA["answer"].to_numpy()[::-1]), None)
    with pytest.raises(ValueError, match="negative count"):
        fitted("poisson").score(DATA.assign(visits=-1))


def test_arrays_give_the_formulas_answers():
    X, y = DATA[["x"]], np.column_stack([DATA["cases"], DATA["size"] - DATA["cases"]])
    options = {"likelihood": "binomial", "method": "map"}
    arrays, formula = bl.fit(X, y, **options), bl.fit(MODELS["binomial"][0][:30], DATA, **options)
    pd.testing.assert_frame_equal(arrays.predict(X), formula.predict(X))
    pd.testing.assert_series_equal(arrays.score(X, y), formula.score(DATA))
    pd.testing.assert_frame_equal(arrays.slopes("x", X), formula.slopes("x", X))
    with pytest.raises(ValueError, match="two columns"):
        arrays.score(X, y[:, 0] > 2)


def test_a_population_of_three_groups_has_a_median_but_no_mean():
    data = pd.DataFrame({"y": np.random.default_rng(1).poisson(8, 36), "g": np.arange(36) % 3})
    fit = bl.fit("y ~ 1 + (1 | g)", data, likelihood="poisson")
    draws = fit.draws(seed=0)
    median = np.exp(draws["Intercept"] + draws["sd(1|g)"] ** 2 / 2).median()
    with pytest.warns(bl.ConvergenceWarning, match="is its median"):
        found = fit.predict(data[:1], groups="population").iloc[0]
    assert found["mean"] == pytest.approx(median, rel=0.01)
    assert found["mean_sd"] == found["obs_sd"] == np.inf
    assert np.isfinite(fit.predict(data[:1])).all(axis=None)
