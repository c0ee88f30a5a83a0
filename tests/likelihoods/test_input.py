"""Responses and options that a likelihood cannot take, and spellings that must agree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammainc

import bayeslin as bl
from bayeslin._likelihoods import LIKELIHOODS, Likelihood


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=40), "yes": np.arange(40) % 3 // 2, "n": rng.poisson(4, 40) + 2}
    return pd.DataFrame(table | {"t": rng.exponential(size=40)}, index=np.arange(100, 140))


def at_row(column, value):
    return lambda data: data.assign(
        **{column: data[column].astype(object).mask(data.index == 107, value).infer_objects()}
    )


def labelled(*labels, **options):
    return lambda data: data.assign(
        y=pd.Categorical(np.resize(labels, 40), **options) if options else np.resize(labels, 40)
    )


@pytest.mark.parametrize(
    ("formula", "likelihood", "change", "message"),
    [
        (
            "y ~ x",
            "binomial",
            labelled("a", "b", "a", "c"),
            r"`y` has 3 label.*row 103.*I\(y == 'c'\)",
        ),
        ("yes ~ x", "binomial", at_row("yes", 0.4), "`yes` is a proportion.*row 107.*cbind"),
        ("n ~ x", "binomial", None, "`n` is neither 0 nor 1.*row 100"),
        ("cbind(n, yes - n) ~ x", "binomial", None, "a negative count.*row 100"),
        ("n ~ x", "poisson", at_row("n", -1), "`n` is a negative count.*row 107"),
        ("n ~ x", "negative_binomial", at_row("n", 2.5), "fractional count.*row 107.*offset"),
        ("n ~ x + offset(log(t))", "poisson", at_row("t", 0.0), r"`log\(t\)` is -inf in row 107"),
        ("I(yes / 2) ~ x", "beta", None, "exactly 0 or 1.*row 100"),
        ("t ~ x", "gamma", at_row("t", 0.0), "`t` is 0 or less.*row 107"),
        ("y ~ x", "poisson", labelled("a", "b"), "`y` holds labels"),
        ("y ~ x", "ordinal", labelled("low", "mid", "high"), "no stated order.*levels="),
        (
            "y ~ x",
            "ordinal",
            labelled("a", "c", categories=list("abc"), ordered=True),
            "no row in the category 'b'",
        ),
        ("n ~ 0 + x", "ordinal", None, "thresholds take the intercept's place"),
        ("Surv(t, n) ~ x", "weibull", None, "`n` is .* in row 100, but an event is 1"),
        ("Surv(t, yes) ~ x", "lognormal", at_row("t", 0.0), "a time of 0 or less.*row 107"),
        ("Surv(t, 0 * yes) ~ x", "weibull", None, "Every row .* is censored"),
        ("Surv(t, yes) ~ x", None, None, '"weibull" or "lognormal"'),
        ("Surv(t, yes) ~ x", "poisson", None, "does not go with the Poisson"),
        ("censored(t, low=2, high=1) ~ x", None, None, "`low` must be below `high`"),
        ("censored(t, lower=2) ~ x", None, None, r"as censored\(y, low=, high=\)"),
        ("t ~ cbind(n, yes)", None, None, "whole left side"),
        ("yes ~ x", None, None, '"binomial".*"gaussian"'),
        ("yes ~ x", "Bernoulli", None, "Write 'binomial'"),
    ],
)
def test_bad_responses(data, formula, likelihood, change, message):
    with pytest.raises(ValueError, match=message):
        bl.fit(formula, change(data) if change else data, likelihood=likelihood)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "t"}, "`weights` is for additive noise.*counts"),
        ({"noise": "~ x"}, "`noise` is for additive noise"),
        ({"sigma": 1}, "has no `sigma`"),
        ({"link": "logit"}, "takes `link` 'log'"),
        ({"method": "exact"}, "no exact posterior"),
        ({"likelihood_prior": {"phi": 1}}, "has 'shape'"),
        ({"likelihood_prior": {"shape": bl.Beta(1, 1)}}, "from 0 to inf"),
        ({"likelihood_prior": {"shape": -1}}, "between 0 and inf"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        bl.fit("n ~ x", data, likelihood="negative_binomial", **options)


def test_spellings_of_a_binary_response_agree(data):
    def coef(*arguments, **options):
        return bl.fit(*arguments, likelihood="binomial", method="map", **options).coef.to_numpy()

    expected, words = coef("yes ~ x", data), data["yes"].map({0: "no", 1: "Yes"})
    assert_allclose(coef("y ~ x", data.assign(y=words)), expected)
    assert_allclose(coef("y ~ x", data.assign(y=data["yes"] == 1)), expected)
    assert_allclose(coef("y ~ x", data.assign(y=pd.Categorical(words, ["Yes", "no"]))), -expected)
    assert_allclose(coef("cbind(yes, 1 - yes) ~ x", data), expected)
    assert_allclose(coef(data[["x"]], words), expected)
    assert_allclose(coef(data["x"].to_numpy(), np.c_[data["yes"], 1 - data["yes"]]), expected)
    repeated = data.loc[data.index.repeat(data["n"])]
    assert_allclose(coef("yes ~ x", data, counts="n"), coef("yes ~ x", repeated))


def test_update_takes_new_levels(data):
    data = data.assign(g=np.arange(40)[::-1] // 5, f=np.where(np.arange(40) < 30, data["yes"], -1))
    formula, options = "n ~ x + C(f, contr.treatment(0)) + (1 | g)", {"likelihood": "poisson"}
    updated = bl.fit(formula, data[:30], **options).update(data[30:]).summary()
    whole = bl.fit(formula, data, **options).summary()
    assert_allclose(updated.loc[whole.index], whole, atol=0.1 * whole["sd"].min())


def test_a_refit_does_not_see_later_changes_to_the_arrays(data, monkeypatch):
    x, y = data[["x"]].to_numpy(copy=True), data["n"].to_numpy(float, copy=True)
    small = bl.fit(x, y, likelihood="poisson", method="map")
    monkeypatch.setattr("bayeslin._sufficient.held._MAX_COPIED", 0)
    large = bl.fit(x, y, likelihood="poisson", method="map")
    x *= 2
    y += 1
    assert_allclose(small.refit().coef, small.coef)
    with pytest.raises(ValueError, match="`X` has been changed"):
        large.refit()


class Exponential(Likelihood):
    name = "exponential"

    def log_density(self, y, eta, at):
        return -eta - y * np.exp(-eta)

    def variance(self, eta, at):
        return np.exp(2 * eta)

    def cdf(self, y, eta, at):
        return gammainc(1, y * np.exp(-eta))

    def draw_response(self, rng, eta, at):
        return rng.exponential(np.exp(eta))

    def distribution(self, eta, at):
        raise NotImplementedError


def test_a_new_likelihood_is_one_class_and_one_registration(data, monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, "exponential", Exponential)
    formula, data = "t ~ x + (1 | g)", data.assign(g=np.arange(40) // 5)
    new = bl.fit(formula, data, likelihood="exponential")
    old = bl.fit(formula, data, likelihood="gamma", likelihood_prior={"shape": 1})
    assert_allclose(new.summary(), old.summary(), atol=0.03)
    assert_allclose(new.predict(data), old.predict(data), rtol=0.1)
    assert_allclose(new.log_evidence, old.log_evidence, atol=0.05)


@pytest.mark.parametrize("likelihood", ["gamma", "beta", "weibull", "lognormal"])
def test_a_constant_response_is_refused_with_a_way_out(data, likelihood):
    with pytest.raises(ValueError, match=r"0\.5 in every row") as error:
        bl.fit("y ~ x", data.assign(y=0.5), likelihood=likelihood)
    known = {str(error.value).split("`")[1]: 1}
    fit = bl.fit("y ~ x", data.assign(y=0.5), likelihood=likelihood, likelihood_prior=known)
    assert abs(fit.coef["x"]) < 0.05


def test_a_flat_prior_on_a_negative_binomials_shape_is_improper(data):
    options = {"likelihood": "negative_binomial", "likelihood_prior": {"shape": bl.Flat()}}
    with pytest.raises(ValueError, match=r"improper under Flat\(\) on `shape`"):
        bl.fit("n ~ x", data, **options)


def test_huge_counts_are_like_gamma_amounts(data):
    data = data.assign(y=(1e10 * data["t"]).round())
    counts, amounts = (
        bl.fit("y ~ x", data, likelihood=name, method="map").summary()["mean"]
        for name in ("negative_binomial", "gamma")
    )
    assert_allclose(counts, amounts, rtol=1e-4)
