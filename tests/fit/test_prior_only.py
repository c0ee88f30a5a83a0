"""Fits of the prior alone, against the priors' own distributions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import bayeslin as bl
from tests.studies import panel

DATA = panel(60).assign(y=lambda rows: rows["y"] + 20, t=range(60))
STATED = {"prior": bl.Normal(1, 2), "intercept_prior": bl.Normal(-3, 5), "sigma": bl.HalfNormal(4)}


def assert_drawn_from(draws, distribution):
    assert stats.kstest(draws, distribution.cdf).pvalue > 1e-3


def test_draws_and_predictions_are_the_priors():
    options = STATED | {"scale_prior": bl.Exponential(2), "prior_only": True, "seed": 0}
    fit = bl.fit("y ~ x + (1 | g)", DATA.drop(columns="y"), **options)
    draws = fit.draws(20_000, seed=0)
    assert draws["x"].is_unique
    assert_drawn_from(draws["Intercept"], stats.norm(-3, 5))
    assert_drawn_from(draws["x"], stats.norm(1, 2))
    assert_drawn_from(draws["sigma"], stats.halfnorm(0, 4))
    assert_drawn_from(draws["sd(1|g)"], stats.expon(0, 0.5))
    assert_drawn_from(draws["1|g[g3]"] / draws["sd(1|g)"], stats.norm())
    found = fit.predict({"x": [2.0], "g": ["g3"]}).iloc[0]
    variance = 25 + 4 * 4 + 2 * 0.5**2
    assert abs(found["mean"] + 1) < 4 * (variance / 4000) ** 0.5
    assert_allclose(found[["mean_sd", "obs_sd"]] ** 2, [variance, variance + 16], 4 / 2000**0.5)
    assert_frame_equal(bl.fit("y ~ x + (1 | g)", DATA, **options).summary(), fit.summary())


@pytest.mark.parametrize("form", ["arrays", "file", "chunks", "blank", "zeros"])
def test_any_source_may_lack_the_response(form, tmp_path):
    DATA[["x"]].to_csv(path := tmp_path / "x.csv", index=False)
    data = {
        "file": path,
        "chunks": iter([DATA[["x"]][:9], DATA[["x"]][9:]]),
        "blank": DATA.assign(y=np.nan),
        "zeros": DATA.assign(y=0),
    }.get(form)
    given = (DATA[["x"]],) if data is None else ("log(y) ~ x", data)
    fit = bl.fit(*given, prior_only=True, seed=0, **STATED)
    expected = bl.fit("y ~ x", DATA, prior_only=True, seed=0, **STATED)
    assert_frame_equal(fit.summary(), expected.summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", STATED | {"sigma": None}, r"`sigma` \(sigma\)"),
        ("y ~ x + f", STATED | {"prior": {"f": bl.Normal()}}, r"it: `x` \(prior\)\."),
        ("y ~ x", STATED | {"intercept_prior": None}, "`Intercept`"),
        ("y ~ x + (1 | g)", STATED, r"`sd\(1\|g\)` \(scale_prior\)"),
        ("y ~ x + f", STATED | {"prior": bl.Horseshoe(1)}, "`coef`"),
        ("scale(y) ~ x", STATED, r"`scale\(y\)`"),
    ],
)
def test_what_needs_the_response_is_named(formula, options, message):
    with pytest.raises(ValueError, match=message):
        bl.fit(formula, DATA.drop(columns="y"), prior_only=True, **options)


def test_a_fit_without_a_response_never_uses_its_placeholder():
    fit = bl.fit("y ~ x", DATA[["x"]], prior_only=True, **STATED)
    for changes in ({"prior_only": False}, {"sigma": None}):
        with pytest.raises(ValueError, match="response"):
            fit.refit(**changes)
    assert not hasattr(fit.to_arviz(DATA[["x"]]), "observed_data")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"x": bl.Flat()}}, r"Flat\(\) on `x`\."),
        ({"prior": bl.Ridge([1, 0, 1])}, r"on `f\[T.b\]`\."),
        ({"sigma": bl.Jeffreys()}, r"Jeffreys\(\) on `sigma`"),
        ({"scale_prior": bl.Flat()}, r"on `sd\(1\|g\)`"),
        ({"noise": "~ f", "noise_prior": bl.Flat()}, r"on `log_sigma\[f\[T.b\]\]`"),
    ],
)
def test_an_improper_prior_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bl.fit("y ~ x + f + (1 | g)", DATA, prior_only=True, **options)
    fit = bl.fit("y ~ x + f + (1 | g)", DATA, method="map", **options)
    for ask in (fit.to_arviz, fit.sample_predictive):
        with pytest.raises(ValueError, match=message):
            ask(DATA, prior=True)


def test_a_moment_that_the_prior_lacks_is_not_reported():
    priors = {"prior": {"x": bl.StudentT(2)}, "scale_prior": {"1|g": bl.HalfCauchy(1)}}
    fit = bl.fit("y ~ x + f + (1 | g) + (1 | h)", DATA, prior_only=True, seed=0, **priors)
    table = fit.summary()
    assert np.isinf([table.loc["x", "sd"], table.loc["sd(1|g)", "mean"]]).all()
    assert np.isnan(table.loc["1|g[g0]", "mean"])
    assert np.isfinite(table.loc[["f[T.b]", "1|h[h0]", "sigma"]]).all(axis=None)
    assert np.isfinite(table[["lower", "upper"]]).all(axis=None)
    found = fit.predict(DATA[:2].assign(g=["g0", "new"]))
    assert found["mean"].isna().all()
    assert np.isfinite(found["obs_upper"]).all()


def test_refit_goes_between_the_prior_and_the_posterior():
    posterior = bl.fit("y ~ x", DATA, seed=0)
    prior = bl.fit("y ~ x", DATA, seed=0, prior_only=True)
    assert_frame_equal(prior.refit(prior_only=False).summary(), posterior.summary())
    assert_frame_equal(posterior.refit(prior_only=True).summary(), prior.summary())
    with pytest.raises(ValueError, match="leave `method` out"):
        prior.refit(method="map")


def test_a_series_is_not_forecast_from_its_responses():
    options = STATED | {"noise": "~ ar(t)", "prior_only": True, "seed": 0}
    first, second = (
        bl.fit("y ~ x", rows, **options).predict({"x": [0.0], "t": [60]})
        for rows in (DATA, DATA.assign(y=DATA["y"] + 1000 * (DATA["t"] == 59)))
    )
    assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("f + s(x) + (x | g) + (1 | h)", {}),
        ("x * f + (1 | g)", {"noise": "~ x + ar(t)"}),
        ("x * f + (1 | g)", {"likelihood": bl.StudentT(), "prior": bl.Horseshoe(1)}),
    ],
)
def test_every_method_works_or_refuses_by_name(right, options, tmp_path):
    fit = bl.fit(f"log(y) ~ {right}", DATA, prior_only=True, draws=100, seed=0, **options)
    fit, new = pickle.loads(pickle.dumps(fit)), DATA.drop(columns="y")
    tables = [
        fit.coef,
        fit.cov,
        fit.draws(9),
        fit.design_matrix(new),
        fit.predict(new),
        fit.predict_response(new, groups="population"),
        fit.sample_predictive(new, 9),
        fit.contrast(new[:1], new[1:2]),
        fit.means("f", new),
        fit.differences("f", new),
        fit.slopes("x", new),
        fit.r2(new),
        fit.group_effects("g"),
        fit.to_arviz(new).prior_predictive["log(y)"],
        *([] if "noise" in options else [fit.icc()]),
    ]
    assert not any(pd.isna(np.asarray(table)).any() for table in tables)
    assert "prior" in repr(fit)
    refused = {
        "edf": lambda: fit.edf,
        "log_evidence": lambda: fit.log_evidence,
        "inverse_predict": lambda: fit.inverse_predict(1, "x"),
        "compare_methods": fit.compare_methods,
        "compare": lambda: bl.compare({"a": fit}, DATA),
        "save": lambda: fit.save(tmp_path / "fit.nc"),
    } | {n: lambda n=n: getattr(fit, n)(DATA) for n in ("score", "loo", "check", "update")}
    for name, ask in refused.items():
        with pytest.raises(ValueError, match=f"`{name}` needs a posterior"):
            ask()
