"""Whole fits against long runs on dense matrices, to the accuracy that the manual states."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from tests.calibration.families import FAMILIES
from tests.dense_multilevel import PRIORS, Dense, LongRun, errors, priors_for, table
from tests.oracles import slow

SLOPES = "y ~ x + (x | g)"


@cache
def case(formula, n=30, g=6, size=60_000):
    data = table(n, g=g)
    fit = bl.fit(formula, data, **priors_for(formula))
    return data, fit, LongRun(Dense(fit, data), size)


def assert_close(fit, run):
    assert fit.method == "collapsed"
    assert run.ess > 20_000  # or the oracle's own error would take up the tolerance
    assert errors(fit.summary(), run.summary()).max() < 1
    assert fit.log_evidence == pytest.approx(run.log_evidence, abs=0.03)


@pytest.mark.parametrize("formula", [SLOPES, "y ~ x + (1 | g) + (1 | h)"])
def test_summary_and_evidence(formula):
    assert_close(*case(formula)[1:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + (x | k)",
        "y ~ x + (x + z | g)",
        "y ~ x + (x | g) + (z | h)",
        "y ~ x + (x | g) + (1 | top) + (1 | all)",
        "y ~ s(z, k=6) + x + (1 | g) + (1 | top)",
    ],
)
def test_summary_and_evidence_in_hard_cases(formula):
    data = table(30)
    fit = bl.fit(formula, data, **priors_for(formula))
    assert_close(fit, LongRun(Dense(fit, data), 400_000, kept=20_000))


@pytest.mark.slow
def test_four_effects_on_thirty_rows():
    assert_close(*case("y ~ f + (x + f | g)", size=800_000)[1:])


def test_the_stated_axes_hold_the_same_evidence_as_the_centred_ones(monkeypatch):
    data = table(120, g=12).assign(x=lambda rows: rows["x"] + 3)
    fits = [bl.fit(SLOPES, data, method="collapsed", **PRIORS)]
    monkeypatch.setattr("bayeslin._model.covariances._FAR", 0)
    fits.append(bl.fit(SLOPES, data, method="collapsed", **PRIORS))
    assert 0 < abs(fits[0].log_evidence - fits[1].log_evidence) < 0.03


@pytest.mark.parametrize("cost", [1e-4, slow(1e-2)])
def test_a_costly_model_is_integrated_through_a_surrogate(cost, monkeypatch):
    data, fit, run = case("y ~ x + (1 | g) + (1 | h)")
    monkeypatch.setattr("bayeslin._solve.Nested.cost", cost)
    fit = bl.fit(fit.formula, data, **priors_for(fit.formula))
    assert errors(fit.summary(), run.summary()).max() < (1 if cost < 1e-3 else 2)


@pytest.mark.parametrize(
    ("formula", "sds", "others"),
    [("y ~ x + (1 | g) + (1 | h)", [1, 0], 3), slow("y ~ x + (x | g) + (1 | h)", [1, 0], 10)],
)
@pytest.mark.parametrize("cost", [3e-4, 3e-2])
def test_few_nodes_follow_an_sd_that_may_be_zero_or_large(formula, sds, others, cost, monkeypatch):
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(100, size=800), rng.integers(others, size=800), rng.normal(size=800)
    effects = rng.normal(0, sds, (100, 2))[g].T
    y = effects[0] + effects[1] * x + rng.normal(size=800)
    data = pd.DataFrame({"g": g, "h": h, "x": x + 3, "y": y})
    expected = bl.fit(formula, data, draws=12_000).summary()
    monkeypatch.setattr("bayeslin._solve.Nested.cost", cost)
    found = bl.fit(formula, data, method="collapsed").summary()
    assert errors(found, expected).max() < (1 if cost < 1e-3 else 2)


@pytest.mark.parametrize("draws", [100, 1000])
def test_the_reported_error_is_the_size_of_the_error_against_the_oracle(draws):
    data, _, run = case(SLOPES)
    expected, found, reported = run.summary(), [], []
    for seed in range(6):
        fit = bl.fit(SLOPES, data, seed=seed, draws=draws, **PRIORS)
        found.append(errors(fit.summary(), expected)[:, 0].max() * 0.05)  # the worst mean's, in sds
        reported.append(np.hypot(fit.diagnostics["error"], run.ess**-0.5))
    assert (np.divide(found, reported) < 4).all()
    assert np.mean(reported) < 5 * np.mean(found)


def test_covariance():
    _, fit, run = case(SLOPES)
    expected = run.covs.mean(axis=0) + np.cov(run.means.T)
    sds = np.sqrt(expected.diagonal())
    assert np.abs((fit.cov - expected) / np.outer(sds, sds)).max(axis=None) < 0.05


NEW = pd.DataFrame({"x": [0.0, 5, 0, 5, 2], "g": ["g1", "g1", "new", "new", "other"]})


def test_predictions_for_known_and_new_levels():
    data, fit, run = case(SLOPES)
    rows, found = run.dense.columns(NEW), fit.predict(NEW)
    extra = np.einsum("kii->ki", run.dense.new_levels(run.draws, NEW, data))
    assert errors(found, run.of_rows(rows, extra)).max() < 1
    observed = found[["mean", "obs_sd", "obs_lower", "obs_upper"]]
    assert errors(observed, run.of_rows(rows, extra + run.draws["sigma"][:, None] ** 2)).max() < 1


@pytest.mark.parametrize("afresh", [True, False])
def test_joint_draws_share_a_new_level_and_its_correlation(afresh, monkeypatch):
    data, fit, run = case(SLOPES)
    monkeypatch.setattr("bayeslin._posterior.weighted._SUMMARY_SECONDS", 100 * afresh)
    rows = run.dense.columns(NEW)
    cov = rows @ (run.covs.mean(axis=0) + np.cov(run.means.T)) @ rows.T
    cov += run.dense.new_levels(run.draws, NEW, data).mean(axis=0)
    draws, sds = fit.sample_predictive(NEW, 40_000, 0, noise=False), np.sqrt(cov.diagonal())
    assert np.abs((draws.mean(axis=0) - rows @ run.means.mean(axis=0)) / sds).max() < 0.05
    assert np.abs((np.cov(draws.T) - cov) / np.outer(sds, sds)).max() < 0.1


def test_contrasts():
    data, fit, run = case(SLOPES)
    rows = run.dense.columns(NEW)
    known = run.of_rows(rows[[1]] - rows[[0]])
    assert errors([fit.contrast(NEW[1:2], NEW[:1], groups=["g"])], known).max() < 1
    shared = run.dense.new_levels(run.draws, NEW[2:4], data) @ [-1, 1] @ [-1, 1]
    unseen = run.of_rows(rows[[3]] - rows[[2]], shared[:, None])
    assert errors([fit.contrast(NEW[3:4], NEW[2:3], groups=["g"])], unseen).max() < 1


@pytest.mark.filterwarnings("ignore:The answer presses")
def test_inverse_prediction():
    _, fit, run = case(SLOPES)
    x = np.linspace(-2, 6, 161)
    rows = run.dense.columns(pd.DataFrame({"x": x, "g": "g4"}))
    variances = np.einsum("kij,ij->ki", rows @ run.covs, rows) + run.draws["sigma"][:, None] ** 2
    mass = stats.norm.pdf(2.5, run.means @ rows.T, np.sqrt(variances)).mean(axis=0)
    mean = np.average(x, weights=mass)
    sd = np.sqrt(np.average((x - mean) ** 2, weights=mass))
    found = fit.inverse_predict(2.5, "x", (-2, 6), at={"g": "g4"})
    assert_allclose(found[["mean", "sd"]], [mean, sd], atol=0.05 * sd)


def test_prior_predictive():
    data, fit, run = case(SLOPES)
    rng = np.random.default_rng(0)
    hyper = {name: np.abs(rng.normal(0, 1.5, 40_000)) for name in run.names}
    hyper["cor(1,x|g)"] = 2 * rng.beta(1.5, 1.5, 40_000) - 1
    rows = run.dense.columns(NEW)
    cov = rows @ run.dense.prior_covariance(hyper).mean(axis=0) @ rows.T
    cov += run.dense.new_levels(hyper, NEW, data).mean(axis=0)
    draws = fit.sample_predictive(NEW, 40_000, 0, noise=False, prior=True)
    sds = np.sqrt(cov.diagonal())
    assert np.abs((np.cov(draws.T) - cov) / np.outer(sds, sds)).max() < 0.07


def test_leave_one_out():
    data, fit, run = case(SLOPES)
    found, (means, sds) = fit.loo(data), run.dense.left_out(run.draws)
    logs = -stats.norm.logpdf(data["y"], means, sds)
    weights = special.softmax(logs, axis=0)
    sure = (weights**2).sum(axis=0) < 1 / 1500  # where the oracle's own draws reach
    assert sure.sum() > 25
    elpd = -special.logsumexp(logs, axis=0, b=1 / len(logs))
    assert_allclose(found["elpd"][sure], elpd[sure], atol=0.05)
    assert_allclose(found["mean"][sure], (weights * means).sum(axis=0)[sure], atol=0.05)


@pytest.mark.parametrize("shift", [8, slow(0), slow(300)])
def test_leaving_out_a_row_that_is_influential_is_a_refit(shift):
    data = table(30)
    data.loc[20, "y"] += shift
    fit = bl.fit(SLOPES, data, **PRIORS)
    found, rest = fit.loo(data).loc[20], bl.fit(SLOPES, data.drop(20), **PRIORS)
    predicted = rest.predict(data.loc[[20]]).iloc[0]
    assert found["mean"] == pytest.approx(predicted["mean"], abs=0.05 * predicted["obs_sd"])
    assert found["elpd"] == pytest.approx(fit.log_evidence - rest.log_evidence, abs=0.05)


def test_leave_one_out_names_a_row_that_it_has_no_time_to_reintegrate(monkeypatch):
    monkeypatch.setattr("bayeslin._posterior.leave_out_weights._REINTEGRATION_SECONDS", 0)
    data = table(30)
    data.loc[20, "y"] += 30
    with pytest.warns(bl.ConvergenceWarning, match=r"unreliable in rows? .*20"):
        bl.fit(SLOPES, data, **PRIORS).loo(data)


def test_loo_of_an_outlier_beside_three_effects_is_a_ratio_of_evidences():
    family, rng = FAMILIES["three-effects"], np.random.default_rng([0, 0, *b"three-effects"])
    data = family.draw_data(family.draw_prior(rng), rng)
    data.loc[3, "y"] += 12
    whole, rest = (bl.fit(family.formula, rows, **family.options) for rows in (data, data.drop(3)))
    expected = whole.log_evidence - rest.log_evidence
    assert whole.loo(data).loc[3, "elpd"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("right", "message", "instead"),
    [
        ("(0 + C(row % 13) | g)", "13 correlated effects", "(1 | g) + (1 | g:h)"),
        ("(0 + h | g)", "55 correlations", "diag(0 + h | g)"),
        slow("s(x, by=C(g))", "91 hyperparameters", "s(x) + (x | g)"),
    ],
)
def test_what_would_take_hours_is_refused_with_a_way_out(right, message, instead):
    rng, row = np.random.default_rng(0), np.arange(2970)
    data = {"x": rng.random(2970), "y": rng.normal(size=2970), "row": row, "g": row // 33}
    data["h"] = [f"h{k}" for k in row % 11]
    with pytest.raises(ValueError, match=message):
        bl.fit(f"y ~ {right}", data)
    assert bl.fit(f"y ~ {instead}", data).sigma == pytest.approx(1, abs=0.05)
