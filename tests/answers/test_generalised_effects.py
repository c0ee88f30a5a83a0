"""Effects, tables and exports under a likelihood with a link."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import bayeslin as bl
from tests.answers.generalised import (
    DATA,
    MODELS,
    assert_within,
    distribution,
    fitted,
    linear_predictor,
    summarised,
)

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


def mean_draws(name, rows):
    """Return (draws,) of the population's mean over the rows."""
    draws, eta = linear_predictor(fitted(name), rows, "population")
    if "sd(1|g)" not in draws:
        return distribution(name, rows, draws, eta).mean().mean(axis=1)
    each = eta + np.multiply.outer(NODES, draws[["sd(1|g)"]].to_numpy())
    return WEIGHTS @ (np.exp if name == "poisson" else expit)(each).mean(axis=2) / WEIGHTS.sum()


@pytest.mark.parametrize("name", ["binary", "poisson", "ordinal", "weibull", "tobit"])
def test_effects_average_the_mean_response(name):
    fit, rows = fitted(name), DATA[:10]
    a, b = (mean_draws(name, rows.assign(arm=arm)) for arm in "ab")
    assert_within(fit.means("arm", rows), summarised(np.column_stack([a, b])), 0.01)
    found = fit.differences("arm", rows, threshold=0.1)
    assert_within(found, summarised((b - a)[:, None]), 0.01)
    assert_allclose(found["prob_greater"], np.mean(b - a > 0.1), atol=0.002)
    assert_allclose(fit.contrast(rows.assign(arm="b"), rows.assign(arm="a"), 0.1), found.iloc[0])
    high, low = (mean_draws(name, rows.assign(x=rows["x"] + step)) for step in (1e-3, -1e-3))
    assert_within(fit.slopes("x", rows), summarised((high - low)[:, None] / 2e-3), 0.01)


def test_ratios_and_equal_weights():
    fit, rows = fitted("binary"), DATA[:10]
    a, b = (
        sum(mean_draws("binary", rows.assign(arm=arm, site=site)) for site in "uv") / 2
        for arm in "ab"
    )
    for kind, ratio in {"ratio": b / a, "odds_ratio": np.exp(logit(b) - logit(a))}.items():
        found = fit.differences("arm", rows, equal=True, kind=kind)
        assert_within(found, summarised(ratio[:, None]), 0.01)
        assert_allclose(found.loc["b / a", "prob_greater"], np.mean(ratio > 1), atol=0.002)
    with pytest.raises(ValueError, match="a probability"):
        fitted("poisson").differences("arm", rows, kind="odds_ratio")


def test_the_difference_estimator_for_many_rows():
    fit, rng = fitted("binary"), np.random.default_rng(0)
    rows = DATA.sample(900, replace=True, random_state=0).assign(x=rng.normal(50, 1.5, 900))
    p = expit(linear_predictor(fit, rows.assign(arm="b"))[1])
    found = fit.means("arm", rows, at=["b"], groups=["g"])
    assert_within(found, summarised(p.mean(axis=1, keepdims=True)), 0.05)
    slopes = (p * (1 - p)).mean(axis=1, keepdims=True) * fit.draws(seed=0)[["x"]].to_numpy()
    assert_within(fit.slopes("x", rows.assign(arm="b"), groups=["g"]), summarised(slopes), 0.06)


def test_map_gives_woolfs_interval_for_an_odds_ratio():
    table = pd.DataFrame({"arm": list("aabb"), "y": [0, 1, 0, 1], "n": [30, 10, 18, 22]})
    fit = bl.fit("y ~ arm", table, counts="n", likelihood="binomial", prior=bl.Flat(), method="map")
    ratio, se = 30 * 22 / (10 * 18), np.sqrt((1 / table["n"]).sum())
    expected = np.array([[ratio, ratio * se, *ratio * np.exp(stats.norm.ppf([0.025, 0.975]) * se)]])
    assert_within(fit.differences("arm", table, kind="odds_ratio"), expected, 1e-3)
    assert_within(fit.summary(exponentiate=True)[1:], expected, 1e-3)
    assert_allclose(fit.differences("arm", table)["sd"], np.sqrt((0.1875 + 0.2475) / 40), 1e-4)


def test_exponentiate_summarises_the_exponentiated_draws():
    fit = fitted("negative_binomial")
    draws, found = fit.draws(seed=0), fit.summary(exponentiate=True)
    assert_within(found[1:3], summarised(np.exp(draws[["x", "arm[T.b]"]].to_numpy())), 0.01)
    assert_allclose(found.loc["shape"], fit.summary().loc["shape"])
    with pytest.raises(ValueError, match="identity link"):
        fitted("tobit").summary(exponentiate=True)


@pytest.mark.parametrize("name", ["binary", "poisson"])
def test_r2_and_icc_are_on_the_latent_scale(name):
    fit = fitted(name)
    draws, eta = linear_predictor(fit, DATA, "population")
    fixed, groups = eta.var(axis=1, ddof=1), draws["sd(1|g)"].to_numpy() ** 2
    noise = np.pi**2 / 3 if name == "binary" else np.log1p(1 / DATA["visits"].mean())
    assert_within(fit.icc(), summarised((groups / (groups + noise))[:, None]), 0.02)
    both = np.column_stack([fixed, fixed + groups]) / (fixed + groups + noise)[:, None]
    assert_within(fit.r2(DATA), summarised(both), 0.02)


@pytest.mark.parametrize("method", ["collapsed", "map"])
def test_an_ordinal_fit_has_no_intercept(method):
    fit = fitted("ordinal", method)
    tree = fit.to_arviz(DATA, prior=True)
    shown = [
        fit,
        fit.coef,
        fit.cov,
        fit.summary(),
        fit.draws(5),
        fit.design_matrix(NEW := DATA[:2]),
    ]
    shown += [fit.priors, fit.prior_summary(), fit.summary(exponentiate=True)]
    shown += [list(tree[group].data_vars) for group in ("posterior", "prior", "log_prior")]
    assert not any("Intercept" in str(each) for each in shown)
    assert list(fit.draws(5)) == list(fit.summary().index)
    # Uncentred x makes this cancel only if the thresholds have taken the intercept's variation.
    expected = summarised(distribution("ordinal", NEW, *linear_predictor(fit, NEW)).mean())
    assert_within(fit.predict(NEW), expected, 0.2)


def test_the_thresholds_log_prior_is_that_of_ordered_normals():
    fit = bl.fit("rating ~ arm", DATA, likelihood="ordinal", intercept_prior=bl.Normal(1, 3))
    tree = fit.to_arviz(prior=True)
    cuts = [each for name, each in tree["posterior"].data_vars.items() if "threshold" in name]
    difference = tree["log_prior"]["thresholds"] - stats.norm(1, 3).logpdf(cuts).sum(axis=0)
    assert_allclose(difference, np.log(6), atol=1e-8)


@pytest.mark.parametrize("name", ["binomial", "weibull", "tobit"])
def test_arviz_gets_the_likelihood_with_its_censoring(name):
    fit, rows = fitted(name), DATA[:12]
    tree = fit.to_arviz(rows, prior=True)
    (density,), (replicated,) = (
        tree[group].data_vars.values() for group in ("log_likelihood", "posterior_predictive")
    )
    pooled = np.log(np.exp(density.to_numpy()[0]).mean(axis=0)).mean()
    assert abs(pooled - fit.score(rows)["log_density"]) < 0.005
    assert replicated.min() >= 0
    assert {"trials", "censored"} & set(tree["constant_data"].data_vars)


@pytest.mark.parametrize("name", MODELS)
def test_the_priors_give_the_same_fit_again(name):
    fit = fitted(name, "map")
    again = bl.fit(fit.formula, DATA, prior=fit.priors, method="map")
    assert_allclose(again.summary(), fit.summary(), rtol=1e-6, atol=1e-9)
    assert fit.prior_summary()["default"].all()
    assert not again.prior_summary()["default"].any()


@pytest.mark.parametrize("name", MODELS)
def test_the_prior_alone_needs_no_response(name):
    fit = fitted(name, "map")
    prior = bl.fit(fit.formula, DATA, prior=fit.priors, prior_only=True, seed=0)
    rows = DATA[["x", "arm", "site", "g", "size"]]
    rows = rows.assign(rating=pd.Categorical([None] * len(rows), list("1234"), ordered=True))
    planned = bl.fit(fit.formula, rows, prior=fit.priors, prior_only=True, seed=0)
    found = planned.predict(rows[:3])
    assert_allclose(found, prior.predict(rows[:3]), rtol=1e-6)
    simulated = planned.sample_predictive(rows[:3], 4000, seed=0)
    assert ((simulated > found["obs_upper"].to_numpy()).mean(axis=0) < 0.045).all()
    assert ((simulated >= found["obs_upper"].to_numpy()).mean(axis=0) > 0.01).all()
    assert "observed_data" not in str(planned.to_arviz(rows[:3]))


def test_the_printed_fit_says_how_the_response_was_read():
    assert "binomial likelihood, logit link; success is 'yes'" in str(fitted("binary"))
    assert "collapsed" in str(fitted("binary"))
    assert f"{(~DATA['died']).sum()} of 150 rows censored" in fitted("weibull")._repr_html_()


@pytest.mark.parametrize("arguments", [("answer ~ x", DATA), (DATA[["x"]], DATA["answer"])])
def test_two_labels_need_a_likelihood(arguments):
    with pytest.raises(ValueError, match=r'two labels.*"binomial".*"gaussian"'):
        bl.fit(*arguments)


@pytest.mark.parametrize("method", ["collapsed", "map"])
def test_edf_is_the_trace_of_the_weighted_hat_matrix(method):
    fit = bl.fit("days ~ s(x)", DATA, likelihood="poisson", method=method, seed=0)
    X = fit.design_matrix(DATA)
    information = (X.T * fit.predict(DATA)["mean"].to_numpy() @ X).to_numpy()
    smooth = X.columns.str.startswith("s(x)[")
    sds = fit.draws(200, seed=0)["sd(s(x))"]
    traces = [
        np.trace(np.linalg.solve(information + np.diag(smooth / s**2), information)) for s in sds
    ]
    assert abs(fit.edf.iloc[0] - (np.mean(traces) - 1)) < 0.1 + 4 * np.std(traces) / np.sqrt(200)


@pytest.mark.slow
def test_nuts_answers_as_the_collapsed_method_does():
    collapsed = fitted("ordinal")
    nuts = collapsed.refit(method="nuts", seed=0)
    assert_within(nuts.predict(DATA[:4]), collapsed.predict(DATA[:4]).to_numpy()[:, :4], 0.3)
    table = nuts.compare_methods()
    assert list(table.index) == list(collapsed.summary().index)
    assert table["z_mean"].abs().max() < 5


def test_a_mean_that_rests_on_a_few_draws_is_flagged():
    rows = DATA[DATA["g"].isin(["g0", "g1", "g2"])]
    fit = bl.fit("visits ~ arm + (1 | g)", rows, likelihood="poisson", seed=0)
    with pytest.warns(bl.ConvergenceWarning, match='groups="typical"'):
        fit.means("arm", rows)
    typical = fit.means("arm", rows, groups="typical")
    assert (typical["mean"] < typical["upper"]).all()
