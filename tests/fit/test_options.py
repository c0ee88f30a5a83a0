"""Options that nothing uses, and what `refit` keeps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.sklearn import BayesianLinearRegression

A, B, HALF, WIDE = bl.Normal(0, 0.3), bl.Normal(1, 2), bl.HalfNormal(0.7), bl.HalfNormal(4)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 4)), columns=["x", "z", "u", "y"])
    return table.assign(g=np.arange(90) % 9, h=np.arange(90) % 10)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {"prior": A}, "use `intercept_prior`"),
        ("y ~ 1", {"prior": {"*": A}}, "use `intercept_prior`"),
        ("y ~ (1 | g)", {"prior": bl.Ridge(1)}, "use `scale_prior`"),
        ("y ~ 0 + x", {"intercept_prior": A}, "no intercept"),
        ("y ~ x", {"prior": {"w": A}}, "not among"),
        ("y ~ x", {"scale_prior": HALF}, "has none"),
        ("y ~ x + (1 | g)", {"correlation_prior": bl.LKJ(3)}, "has none"),
        ("y ~ x", {"noise_prior": A}, "has none"),
        ("y ~ x", {"warmup": 50}, 'method="nuts"'),
        ("y ~ x", {"target_accept": 0.9, "method": "map"}, 'method="nuts"'),
    ],
)
def test_an_unused_option_is_refused_by_fit_and_refit(rows, formula, options, message):
    with pytest.raises(ValueError, match=message):
        bl.fit(formula, rows, **options)
    fit = bl.fit(formula, rows, method="map")
    with pytest.raises(ValueError, match=message):
        fit.refit(**options)


def test_unused_functions_and_noise_priors_are_refused(rows):
    with pytest.raises(ValueError, match="calls none of `functions`: Exp"):
        bl.fit("y ~ exp(x)", rows, functions={"Exp": np.expm1})
    with pytest.raises(ValueError, match="dict by term"):
        bl.fit("y ~ x", rows, noise="~ s(x, period=9)", noise_prior=A)
    own = {"f": np.tanh, "spare": np.sinh}
    assert "f(x)" in bl.fit("y ~ f(x)", rows, functions=own).coef
    assert bl.fit("y ~ 1", rows, noise="~ f(x)", functions=own, method="map").n == 90


def test_uniform_priors_suit_any_model(rows):
    fit = bl.fit("y ~ 1", rows, prior=bl.Flat(), correlation_prior=bl.LKJ(1), noise_prior=bl.Flat())
    assert fit.coef["Intercept"] == pytest.approx(rows.y.mean())


@pytest.mark.slow
def test_a_samplers_options_are_carried_past_other_methods(rows):
    exact = bl.fit("y ~ x", rows, method="nuts", warmup=300, seed=0).refit(method="exact")
    assert exact.update(rows).refit(prior=A).method == "exact"


def test_refit_merges_a_dict_into_a_dict(rows):
    default = bl.fit("y ~ x + z + u", rows).priors
    fit = bl.fit("y ~ x + z + u", rows, prior={"x": A, "Intercept": B}).refit(prior={"z": B})
    assert fit.priors == default | {"x": A, "z": B, "Intercept": B}
    assert fit.refit(prior={"x": None}).priors == default | {"z": B, "Intercept": B}
    assert fit.refit(prior=None).priors == default | {"Intercept": B}
    assert fit.refit(intercept_prior=A).priors["Intercept"] == A
    assert fit.refit(prior={"Intercept": A}).priors["Intercept"] == A


@pytest.mark.parametrize(
    ("whole", "z"),
    [(B, B), (bl.Flat(), bl.Flat()), (bl.Normal([1, 2, 3], [4, 5, 6]), bl.Normal(2, 5))],
)
def test_refit_merges_a_dict_into_a_prior_for_all(rows, whole, z, tmp_path):
    first = bl.fit("y ~ x + z + u", rows, prior=whole)
    first.refit(prior={"x": A}).save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc").refit(prior={"u": None})
    default = bl.fit("y ~ x + z + u", rows).priors["u"]
    assert fit.priors == first.priors | {"x": A, "z": z, "u": default}


@pytest.mark.filterwarnings("ignore:The posterior has more than one")
def test_refit_keeps_priors_on_sds_correlations_and_noise(rows):
    formula = "y ~ x + (x | g) + (z | h)"
    stated = {"scale_prior": {"sd(1 | g)": HALF, "1|h": HALF}, "correlation_prior": bl.LKJ(3)}
    changes = {"scale_prior": {"(1|g)": WIDE}, "correlation_prior": {"h": bl.LKJ(5)}}
    found = bl.fit(formula, rows, method="map", **stated).refit(**changes).priors
    assert (found["1|g"].scale, found["1|h"].scale) == (WIDE, HALF)
    assert [p for p in found.values() if isinstance(p, bl.LKJ)] == [bl.LKJ(3), bl.LKJ(5)]
    levels = rows.assign(x=rows.g % 2, z=rows.h % 2)
    fit = bl.fit("y ~ 1", levels, noise="~ x + z", noise_prior={"x": A, "z": A}, method="map")
    found = fit.refit(noise_prior={"log_sigma[z]": B}).priors
    assert (found["log_sigma[x]"], found["log_sigma[z]"]) == (A, B)


def test_partial_fit_takes_parameters_that_were_set_between_batches(rows):
    X, y = rows[["x", "z"]], rows.y
    model = BayesianLinearRegression().partial_fit(X[:40], y[:40]).set_params(prior=bl.Ridge(50))
    whole = BayesianLinearRegression(bl.Ridge(50)).fit(X, y)
    assert_allclose(model.partial_fit(X[40:], y[40:]).coef_, whole.coef_)
    with pytest.raises(ValueError, match="`fit_intercept` has changed"):
        model.set_params(fit_intercept=False).partial_fit(X, y)
