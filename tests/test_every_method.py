"""Every public member of `Fit`, by every method, on every kind of model, before and after saving.

Each gives a finite answer or a refusal that is listed here. The answers must agree between the
methods, between the algorithms for small and large models, and with each other.
"""

import re
import warnings
from functools import cache
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from scipy import special, stats
from scipy.signal import lfilter

import bayeslin as bl

METHODS = ("exact", "collapsed", "map", "nuts")


def table(n=96):
    rng, row = np.random.default_rng(0), np.arange(n)
    x, z, g, k = np.r_[0, 4, rng.uniform(0, 4, n - 2)], rng.normal(size=n), row // 8, row % 7
    effects = rng.normal(size=(2, g.max() + 1))[:, g] * [0.7 + 0 * x, 0.3 * (x - 2)]
    noise = lfilter([0.7], [1, -0.3], rng.normal(size=n)) + 0.4 * rng.normal(size=7)[k]
    h = rng.choice(["a", "b"], n)
    y = np.exp((2 * x + z + (h == "b") + effects.sum(axis=0) + noise) / 4)
    columns = {"y": y, "x": x, "z": z, "h": h, "g": g, "top": g // 2, "k": k, "t": row % 8}
    eta = np.log(y)
    columns |= {
        "won": rng.binomial(1, special.expit(2 * eta - 2)),
        "of_ten": rng.binomial(10, special.expit(eta - 1)),
        "count": rng.poisson(y),
        "inflated": rng.poisson(y) * (rng.random(n) > 0.2),
        "share": special.expit(eta - 1),
        "rating": np.digitize(2 * eta + rng.logistic(size=n), [1, 2.5, 4]),
        "event": rng.random(n) > 0.2,
    }
    return pd.DataFrame(columns).assign(w=0.25, se=rng.uniform(0.3, 0.5, n), c=1 + row % 2)


DATA = table()
NEW = DATA.iloc[[2, 11, 20, 29]].assign(t=9)


class Model(NamedTuple):
    right: str
    options: dict
    methods: tuple = METHODS  # the first is the reference
    left: str = "log(y)"

    @property
    def additive(self):
        return self.left == "log(y)"


def generalised(left, likelihood, terms=""):
    return Model(FIXED + terms, {"likelihood": likelihood}, NO_EXACT, left)


FIXED, NO_EXACT = "x + z + h", METHODS[1:]
MODELS = {
    "interaction": Model("x * h + offset(z / 4)", {}),
    "flat": Model("x + poly(z, 2) + h", {"prior": bl.Flat(), "sigma": bl.Jeffreys()}),
    "ridge": Model(FIXED, {"prior": bl.Ridge(0.5)}),
    "joint prior": Model(FIXED, {"prior": bl.MultivariateNormal(0, np.eye(3) + 1)}),
    "shared sd": Model(FIXED, {"prior": bl.Normal(0, bl.HalfNormal(2))}),
    "weights": Model(FIXED, {"weights": "w", "counts": "c"}),
    "known sds": Model(f"{FIXED} + (1 | g)", {"sigma": "se"}),
    "smooth": Model("s(x, k=5) + z + h", {}),
    "surface": Model("te(x, z, k=4) + h", {}, NO_EXACT),
    "random intercepts": Model(f"{FIXED} + (1 | g)", {}),
    "random slopes": Model(f"{FIXED} + (x || g)", {}, NO_EXACT),
    "correlated": Model(f"{FIXED} + (x | g)", {}, NO_EXACT),
    "nested": Model(f"{FIXED} + (1 | top) + (1 | g)", {}, NO_EXACT),
    "crossed": Model(f"{FIXED} + (1 | g) + (1 | k)", {}, NO_EXACT),
    "noise by level": Model(f"{FIXED} + (1 | g)", {"noise": "~ h"}, NO_EXACT),
    "noise by number": Model(FIXED, {"noise": "~ z"}, NO_EXACT),
    "noise smooth": Model(FIXED, {"noise": "~ s(z, k=4)"}, NO_EXACT),
    "series": Model(FIXED, {"noise": "~ ar(t, by=g)"}, NO_EXACT),
    "Laplace prior": Model(FIXED, {"prior": bl.Laplace()}, ("nuts",)),
    "Student-t prior": Model(FIXED, {"prior": bl.StudentT(3)}, ("nuts", "map")),
    "horseshoe": Model(FIXED, {"prior": bl.Horseshoe(1)}, ("nuts",)),
    "NumPyro prior": Model(FIXED, {"prior": dist.Logistic(0.0, 1.0)}, ("nuts", "map")),
    "Student-t noise": Model(FIXED, {"likelihood": bl.StudentT(5)}, ("nuts", "map")),
    "logistic": generalised("won", "binomial"),
    "binomial": generalised("cbind(of_ten, 10 - of_ten)", "binomial", " + (1 | g)"),
    "Poisson": generalised("count", "poisson", " + (1 | g)"),
    "negative binomial": generalised("count", "negative_binomial"),
    "zero-inflated": generalised("inflated", "zero_inflated_poisson"),
    "gamma": generalised("y", "gamma"),
    "beta": generalised("share", "beta"),
    "ordinal": generalised("rating", "ordinal"),
    "Weibull": generalised("Surv(y, event)", "weibull"),
    "lognormal": generalised("Surv(y, event)", "lognormal"),
    "censored": generalised("censored(y, high=6)", "gaussian"),
}
QUICK = [
    ("interaction", "exact"),
    ("interaction", "map"),
    ("random intercepts", "exact"),
    ("crossed", "collapsed"),
    ("noise by number", "collapsed"),
    ("series", "map"),
    ("logistic", "collapsed"),
]
BY_NUTS_IN_CI = ("interaction", "correlated", "noise by level", "Laplace prior", "binomial")

# Each size at which the algorithm changes. At 0, a small model is treated as a large one.
THRESHOLDS = [
    "bayeslin._engines.mode.SMALL",
    "bayeslin._model.propriety._MOST_SPELLED",
    "bayeslin._solve._FEW_CROSSED",
    "bayeslin._solve._SMALL",
    "bayeslin._solve.dense_block._BATCHED",
    "bayeslin._solve.downdate.MOST_ROWS",
    "bayeslin._sufficient.lagged._FEW_PATTERNS",
    "bayeslin._sufficient.qr_accumulator._SPARSE_COLUMNS",
]
MANY_ROWS = 2001  # from which `predict` approximates its quantiles


def inverse_predict(fit, name):
    roles = {"weights": {"weights": 1}, "known sds": {"sigma": 0.4}}.get(name, {})
    return fit.inverse_predict(1.1, "x", at=NEW[:1].drop(columns=["x", "y"]), **roles)


def log_likelihood(fit):
    (values,) = fit.to_arviz(DATA, seed=0).log_likelihood.data_vars.values()
    return values.mean(["chain", "draw"]).to_numpy()


PROPERTIES = "formula n method coef cov sigma scales edf correlations noise priors log_evidence"
CALLS = {
    **{p: lambda fit, _, p=p: getattr(fit, p) for p in [*PROPERTIES.split(), "diagnostics"]},
    "summary": lambda fit, _: fit.summary(),
    "prior_summary": lambda fit, _: fit.prior_summary(),
    "draws": lambda fit, _: fit.draws(4000, seed=0),
    "design_matrix": lambda fit, _: fit.design_matrix(NEW),
    "predict": lambda fit, _: fit.predict(NEW),
    "predict many": lambda fit, _: fit.predict(NEW.iloc[np.arange(MANY_ROWS) % 4])[:4],
    "predict_response": lambda fit, _: fit.predict_response(NEW),
    "sample_predictive": lambda fit, _: fit.sample_predictive(NEW, 4000, seed=0),
    "probabilities": lambda fit, _: fit.probabilities(NEW),
    "survival": lambda fit, _: fit.survival(NEW, [2, 4]),
    "contrast": lambda fit, _: fit.contrast(NEW[:1], NEW[1:2]),
    "means": lambda fit, _: fit.means("h", NEW),
    "differences": lambda fit, _: fit.differences("h", NEW),
    "slopes": lambda fit, _: fit.slopes("x", NEW),
    "r2": lambda fit, _: fit.r2(DATA),
    "icc": lambda fit, _: fit.icc(),
    "group_effects": lambda fit, _: fit.group_effects("g"),
    "inverse_predict": inverse_predict,
    "score": lambda fit, _: fit.score(NEW),
    "loo": lambda fit, _: fit.loo(DATA),
    "loo by": lambda fit, _: fit.loo(DATA, by="g"),
    "check": lambda fit, _: fit.check(DATA)["ok"],
    "refit": lambda fit, _: fit.refit(seed=0).summary(),
    "update": lambda fit, _: fit.update(DATA.assign(t=DATA.t + 8)).summary(),
    "to_arviz": lambda fit, _: log_likelihood(fit),
}
TESTED_APART = {"save", "compare_methods", "numpyro_model"}


def refusals(name, method):
    """Return what each call that has no answer for this model must say."""
    model, found = MODELS[name], {}
    if "|" not in model.right:
        found |= {"icc": "random intercepts", "group_effects": "group"}
    if name.startswith("noise"):
        found["icc"] = "its own ICC"
    if name != "ordinal":
        found["probabilities"] = "ordinal"
    if name not in ("gamma", "beta", "Weibull", "lognormal", "censored"):
        found["survival"] = "times or censored"
    if not model.additive:
        found["inverse_predict"] = "inverse_predict"
        if name not in ("gamma", "Weibull", "lognormal", "censored"):
            found["predict_response"] = "predict"
    if name == "flat" or model.methods[0] == "nuts":
        found["log_evidence"] = "evidence"
    if name == "Student-t noise":
        found |= dict.fromkeys(["refit", "update"], "needs the rows")
    if name in ("noise by number", "noise smooth"):
        found |= dict.fromkeys(["refit", "update"], "rows")
        found |= {"log_evidence": "needs the rows"} if method != "collapsed" else {}
    if (name, method) == ("series", "map"):
        found["loo"] = "not offered for MAP"
    if method == "map" and (name in ("Student-t noise", "noise smooth") or not model.additive):
        found |= dict.fromkeys(["loo", "loo by"], "not offered for MAP")
    return found


def fit_of(name, method, rows=DATA, **changes):
    options = MODELS[name].options | changes
    return bl.fit(
        f"{MODELS[name].left} ~ {MODELS[name].right}", rows, method=method, seed=0, **options
    )


def answers_of(fit, name):
    """Return each call's answer, and under "refused" the messages of those that have none."""
    found = {"refused": {}}
    for key, call in CALLS.items():
        with warnings.catch_warnings():
            if key == "loo by" and MODELS[name].methods[0] == "nuts":
                warnings.filterwarnings("ignore", "Leave-one-out is unreliable")
            try:
                found[key] = call(fit, name)
            except ValueError as error:
                found["refused"][key] = str(error)
    return found


@cache
def case(name, method):
    fit = fit_of(name, method)
    return fit, answers_of(fit, name)


def cases(keep=lambda name, method: True):
    pairs = [(name, m) for name, model in MODELS.items() for m in model.methods if keep(name, m)]
    return pytest.mark.parametrize(("name", "method"), [of_model(*pair) for pair in pairs])


def of_model(name, *more):
    """A model's tests go to one worker, which has its fits in the cache."""
    slow = [pytest.mark.slow] * ((name, *more) not in QUICK)
    long = [pytest.mark.long] * (more == ("nuts",) and name not in BY_NUTS_IN_CI)
    return pytest.param(name, *more, marks=[pytest.mark.xdist_group(name), *slow, *long])


def estimates(answers):
    """Yield each answer that has means and sds, as a table of those."""
    for key, value in answers.items():
        value = value.to_frame().T if isinstance(value, pd.Series) else value
        if isinstance(value, pd.DataFrame):
            value = value.rename(columns={"mean_sd": "sd"})
            if {"mean", "sd"} <= set(value):
                yield key, value[["mean", "sd"]]


def assert_agree(found, expected, tolerance):
    """``tolerance`` is in posterior sds, and for log densities in nats a row."""
    ours = dict(estimates(found))
    for key, theirs in estimates(expected):
        # MAP has no sd for a hyperparameter or an R², and the tolerance is then absolute.
        # Where a variance component's mode is 0, its coefficients and their sds are rounding error.
        errors = (ours[key] - theirs).abs().div(theirs["sd"].fillna(1) + 1e-8, axis=0)
        # These have tails so long that no sample settles their sd.
        errors.loc[[str(k).startswith(("shape", "sd(s(")) for k in errors.index], "sd"] = 0
        assert errors.max(axis=None) < tolerance, key
    for key in found.keys() & expected.keys() & {"loo", "loo by"}:
        assert (
            abs(found[key]["elpd"].sum() - expected[key]["elpd"].sum()) < tolerance * len(DATA) / 10
        )
    if "log_evidence" in found.keys() & expected.keys():
        assert found["log_evidence"] == pytest.approx(expected["log_evidence"], abs=0.05)


def error_of(fit):
    """Return the bound that a method puts on a mean's error, in posterior sds."""
    if fit.method == "nuts":
        return 4 / np.sqrt(fit.summary()["ess_bulk"].min())
    return {"exact": 1e-4, "collapsed": 0.05, "map": 1e-3}[fit.method]


def test_no_public_member_is_left_out():
    public = {name for name in dir(bl.Fit) if not name.startswith("_")}
    assert public == {key.split()[0] for key in CALLS} | TESTED_APART


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, m) for name, model in MODELS.items() for m in METHODS if m not in model.methods],
)
def test_a_method_that_does_not_apply_names_one_that_does(name, method):
    with pytest.raises(ValueError, match=f"{MODELS[name].methods[0]}|auto"):
        fit_of(name, method)


@cases()
def test_only_the_listed_calls_are_refused(name, method):
    found, expected = case(name, method)[1]["refused"], refusals(name, method)
    assert found.keys() == expected.keys(), found
    assert all(re.search(expected[key], found[key]) for key in found), found


@cases()
def test_the_answers_are_finite_and_agree_with_each_other(name, method):
    fit, found = case(name, method)
    for key, value in estimates(found):
        assert np.isfinite(value["mean"]).all(), key
        assert method == "map" or np.isfinite(value["sd"]).all(), key
    summary, predicted = found["summary"], found["predict"]
    for key in ("coef", "correlations", "noise"):
        assert_allclose(found[key], summary["mean"][found[key].index], atol=1e-9)
    sds = summary["sd"][found["coef"].index]
    assert_allclose(np.sqrt(np.diag(found["cov"])), sds, rtol=error_of(fit))

    shift = (found["predict many"] - predicted).abs().div(predicted["obs_sd"], axis=0)
    if not MODELS[name].additive:  # these ends are quantiles of draws, with Monte Carlo error
        ends = ["mean_lower", "mean_upper"]
        assert (shift[ends].max(axis=1) < 0.25 * predicted["mean_sd"] / predicted["obs_sd"]).all()
        shift = shift.drop(columns=ends)
    assert shift.max(axis=None) < 0.01
    draws, trials = found["sample_predictive"], 10 if name == "binomial" else 1
    forecast = predicted.get("obs_mean", predicted["mean"])
    if MODELS[name].additive or method != "map":  # or else the draws are plug-in, and `mean` is not
        assert (np.abs(draws.mean(axis=0) - trials * forecast) < 4 * stats.sem(draws)).all()
    lower, error = predicted["obs_lower"].to_numpy(), 4 * np.sqrt(0.025 / len(draws))
    assert (draws < lower).mean(axis=0).max() < 0.025 + error
    assert (draws <= lower).mean(axis=0).min() > 0.025 - error
    if MODELS[name].additive:
        assert_allclose(np.log(found["predict_response"]["obs_upper"]), predicted["obs_upper"])
        squares = np.average((np.log(NEW["y"]) - forecast) ** 2, weights=counts(name, NEW))
        assert_allclose(found["score"]["rmse"] ** 2, squares)
    offset = NEW["z"] / 4 * ("offset" in fit.formula)
    eta = fit.predict(NEW, scale="link")["mean"]
    assert_allclose(found["design_matrix"] @ found["coef"] + offset, eta, atol=1e-7)
    draws = found["draws"][found["coef"].index]
    assert ((draws.mean() - found["coef"]).abs() < 5 * draws.sem()).all()
    assert_allclose(found["differences"]["mean"], np.diff(found["means"]["mean"]))
    if "refit" in found:
        assert_allclose(found["refit"]["mean"], summary["mean"], atol=1e-7)
    assert re.search(r"\d+ rows", repr(fit))


def counts(name, rows):
    return rows["c"] if "counts" in MODELS[name].options else None


@cases(lambda name, method: method != MODELS[name].methods[0])
def test_the_methods_agree(name, method):
    (fit, found), (reference, expected) = case(name, method), case(name, MODELS[name].methods[0])
    # A unimodal density's mode is within √3 sds of its mean.
    tolerance = np.sqrt(3) if method == "map" else 2 * (error_of(fit) + error_of(reference))
    assert_agree(found, expected, tolerance)


@cases()
def test_saving_changes_no_answer(name, method, tmp_path):
    fit, expected = case(name, method)
    fit.save(tmp_path / "fit.nc")
    found = answers_of(bl.load(tmp_path / "fit.nc"), name)
    assert_agree(found, {k: v for k, v in expected.items() if k in found}, error_of(fit))
    assert_allclose(found["predict"], expected["predict"], rtol=1e-7)
    assert found["check"].equals(expected["check"])
    assert all(found[key] == expected[key] for key in ("formula", "n", "method"))
    need_rows = set() if MODELS[name].additive else {"refit", "update", "log_evidence"}
    assert found["refused"].keys() - need_rows == expected["refused"].keys() - need_rows


@cases(lambda name, method: method != "nuts")
def test_the_algorithms_for_large_models_agree(name, method, monkeypatch, tmp_path):
    fit, expected = case(name, method)
    for threshold in THRESHOLDS:
        monkeypatch.setattr(threshold, 0)
    large = fit_of(name, method)
    assert_agree(found := answers_of(large, name), expected, 2 * error_of(fit))
    assert found["refused"] == expected["refused"]
    large.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").predict(NEW), large.predict(NEW), rtol=1e-7)


@cases(lambda name, method: "update" not in refusals(name, method))
def test_update_equals_one_fit(name, method):
    fit, found = case(name, method)
    both = fit_of(name, method, pd.concat([DATA, DATA.assign(t=DATA.t + 8)]))
    # `poly` and smooths keep the first rows' basis, so only the other coefficients compare.
    at = ["h[T.b]"]
    shift = (found["update"] - both.summary()).loc[at, "mean"] / found["update"]["sd"][at]
    assert shift.abs().max() < error_of(fit) + error_of(both) + 0.05 * ("(x," in fit.formula)


@cases(
    lambda name, method: (
        "loo" not in refusals(name, method) and name != "series" and MODELS[name].additive
    )
)
def test_loo_is_near_a_fit_without_the_row(name, method):
    fit, found = case(name, method)
    rest = DATA.assign(c=DATA.c - (DATA.index == 5)) if name == "weights" else DATA.drop(5)
    expected = fit_of(name, method, rest).predict(DATA.loc[[5]]).iloc[0]
    # The default priors and the bases move a little with the rows.
    assert (
        abs(found["loo"]["mean"][5] - expected["mean"]) < (0.05 + error_of(fit)) * expected.mean_sd
    )


@cases(
    lambda name, _: (
        MODELS[name].additive and not {"sigma", "weights", "noise"} & MODELS[name].options.keys()
    )
)
def test_equal_weights_only_rescale_sigma(name, method):
    unweighted = fit_of(name, method, sigma=bl.HalfNormal(2))
    ridge = {"prior": bl.Ridge(0.5 / 4)} if name == "ridge" else {}  # its sd follows sigma
    weighted = fit_of(name, method, sigma=bl.HalfNormal(1), weights="w", **ridge)
    found, expected = ({"predict": fit.predict(NEW)} for fit in (weighted, unweighted))
    assert_agree(found, expected, error_of(unweighted) + error_of(weighted))
    assert_allclose(found["predict"]["obs_sd"], expected["predict"]["obs_sd"], error_of(unweighted))


@cases()
def test_the_plots_draw(name, method):
    fit = case(name, method)[0]
    assert bl.plot.predictive(fit, DATA, x="x").get_xlabel() == "x"
    assert bl.plot.residuals(fit, DATA).has_data()
    assert bl.plot.coefficients(fit).has_data()
    plt.close("all")


@pytest.mark.parametrize(
    "name", [of_model(k) for k in ("interaction", "smooth", "crossed", "noise by level", "series")]
)
def test_compare_methods_finds_no_difference(name):
    found = case(name, MODELS[name].methods[0])[0].compare_methods(seed=0)
    assert found[["z_mean", "z_sd"]].abs().max(axis=None) < 4.5


@pytest.mark.parametrize(
    "name", [of_model(k) for k in MODELS if MODELS[k].additive and k != "flat"]
)
def test_the_numpyro_model_has_the_same_density_after_saving(name, tmp_path):
    fit = case(name, MODELS[name].methods[0])[0]
    fit.save(tmp_path / "fit.nc")
    before, after = (
        handlers.trace(handlers.seed(each.numpyro_model(), 0)).get_trace(DATA)["log(y)"]
        for each in (fit, bl.load(tmp_path / "fit.nc"))
    )
    assert_allclose(before["value"], np.log(DATA["y"]), rtol=1e-5)
    density = before["fn"].log_prob(before["value"])
    assert np.isfinite(density).all()
    assert_allclose(after["fn"].log_prob(after["value"]), density, rtol=1e-5)
