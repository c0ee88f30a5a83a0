import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayeslin as bl
from tests.plot.drawn import band, bars, key, line, note, parts, points, ticks

MLE = {"prior": bl.Flat(), "method": "map"}
MODELS = {
    "binomial": "won",
    "trials": "cbind(hits, size - hits)",
    "poisson": "n",
    "gamma": "time",
    "ordinal": "rating",
    "weibull": "Surv(seen, event)",
    "gaussian": "censored(y, low=0)",
}
ONLY_FOR = {
    "calibration": {"binomial", "trials"},
    "rootogram": {"binomial", "trials", "poisson", "ordinal"},
    "probabilities": {"ordinal"},
    "survival": {"gamma", "weibull"},
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(7), 200
    x, size, hours = rng.uniform(-2, 2, n), rng.integers(1, 9, n), rng.uniform(1, 20, n)
    time, limit = np.exp(x / 2) * rng.weibull(1.5, n), rng.exponential(1, n)
    latent = x + rng.logistic(size=n)
    columns = {
        "won": np.where(latent > 0, "yes", "no"),
        "hits": rng.binomial(size, expit(x)),
        "n": rng.poisson(hours * np.exp(x / 2 - 1)),
        "rating": pd.cut(latent, [-99, -1, 1, 99], labels=["low", "mid", "high"]),
        "seen": np.minimum(time, limit),
        "event": time <= limit,
        "y": x + rng.normal(size=n),
    }
    return pd.DataFrame(columns).assign(
        x=x, size=size, hours=hours, time=time, g=np.tile(list("abcd"), n // 4)
    )


def fit_of(kind, data, terms="x", **options):
    likelihood = "binomial" if kind == "trials" else kind
    return bl.fit(f"{MODELS[kind]} ~ {terms}", data, likelihood=likelihood, **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {"seed": 0}) for kind in MODELS]
    + [("trials", {"method": "map"}), ("weibull", {"method": "map"})]
    + [(kind, {"prior_only": True, "seed": 0, "draws": 100}) for kind in ("ordinal", "poisson")],
)
def test_every_plot_draws_or_refuses(data, kind, options):
    fit, data = fit_of(kind, data[:80], "x + (1 | g)", **options), data[:80]
    calls = dict.fromkeys([*ONLY_FOR, "predictive", "residuals", "qq"], (data,))
    calls |= {"term": ("x", data), "coefficients": (), "group_effects": ("g",)}
    calls |= {"predictive_check": (data,), "means": ("g", data), "prior_posterior": ("x",)}
    of_posterior = {"calibration", "rootogram", "residuals", "qq", "prior_posterior"}
    for name, arguments in calls.items():
        if kind not in ONLY_FOR.get(name, MODELS) or (
            fit.method == "prior" and name in of_posterior
        ):
            with pytest.raises(ValueError, match=f"`plot.{name}`"):
                getattr(bl.plot, name)(fit, *arguments)
            continue
        more = {"groups": ["g"]} if name == "means" else {}
        (ax,) = np.ravel(getattr(bl.plot, name)(fit, *arguments, **more))
        assert ax.lines or ax.collections
        assert all(np.isfinite(each.get_xydata()).all() for each in ax.lines), name


def test_a_probability_has_the_glms_band_and_binned_proportions(data):
    ax = bl.plot.predictive(fit_of("binomial", data, **MLE), data)
    model = smf.glm("I(1 * (won == 'yes')) ~ x", data, family=sm.families.Binomial()).fit()
    at, lower, upper = band(ax, "mean")
    expected = model.get_prediction(pd.DataFrame({"x": at})).conf_int()
    assert_allclose(np.column_stack([lower, upper]), expected, atol=1e-4)
    deciles = data.assign(won=data.won == "yes").groupby(pd.qcut(data.x, 10), observed=True)
    assert_allclose(points(ax).T, deciles[["x", "won"]].mean())
    assert (ax.get_ylabel(), parts(ax, "obs")) == ("probability of won = yes", [])


def test_many_levels_and_panels_are_on_the_probability_scale(data):
    data = data.assign(h=np.arange(len(data)) % 8)
    fit = fit_of("trials", data, "x + C(h)", **MLE)
    at, curve = line(bl.plot.predictive(fit, data, by="h"), "curve")
    assert_allclose(curve, expit(fit.coef["Intercept"] + fit.coef["x"] * at))
    (ax,) = bl.plot.panels(fit, data, "h", levels=[0])
    assert_allclose(line(ax, "curve")[1], curve)
    assert points(ax)[1].max() <= 1


def test_counts_are_rescaled_to_the_held_exposure(data):
    ax = bl.plot.predictive(
        fit_of("poisson", data, "x + offset(log(hours))"), data, at={"hours": 1}
    )
    assert_allclose(points(ax)[1], data.n / data.hours)
    assert "rescaled" in note(ax)


def test_censored_rows_are_marked_and_replicates_are_censored(data):
    tobit = fit_of("gaussian", data, seed=0)
    ax = bl.plot.predictive(tobit, data)
    assert_allclose(points(ax, "censored")[0], data.x[data.y <= 0])
    for fit, stat in ((tobit, "zeros"), (fit_of("weibull", data, seed=0), "mean")):
        # Uncensored replicates would put these statistics far out in a tail.
        p_value = note(bl.plot.predictive_check(fit, data, stat=stat)).split()[-1]
        assert 0.05 < float(p_value) < 0.95


def test_survival_is_the_rows_mean_curve_over_the_kaplan_meier_steps(data):
    fit = fit_of("weibull", data, **MLE)
    ax, own = bl.plot.survival(fit, data, by="g", levels=["b", "c"]), data[data.g == "b"]
    times, curve = line(ax, "curve")
    scales = np.exp(fit.coef["Intercept"] + fit.coef["x"] * own.x.to_numpy())
    shape = fit.summary().loc["shape", "mean"]
    assert_allclose(curve, stats.weibull_min.sf(times[:, None], shape, 0, scales).mean(axis=1))
    steps, expected = pd.Series(*line(ax, "observed")[::-1]), sm.SurvfuncRight(own.seen, own.event)
    assert_allclose(steps[expected.surv_times], expected.surv_prob, atol=1e-12)
    assert key(ax)[:2] == ["g = b", "g = c"]


def test_categories_are_stacked_at_the_cumulative_logits(data):
    fit = fit_of("ordinal", data, "x + g", **MLE)
    (ax,) = bl.plot.probabilities(fit, data, by="g", levels=["a"])
    for k, name in enumerate(["threshold[low|mid]", "threshold[mid|high]"]):
        at, _, top = band(ax, "category", k)
        assert_allclose(top, expit(fit.summary().loc[name, "mean"] - fit.coef["x"] * at), atol=1e-6)
    assert ticks(bl.plot.probabilities(fit, x="g"), "x") == list("abcd")
    assert ticks(bl.plot.predictive(fit, data), "y") == ["low", "mid", "high"]


def test_the_rootogram_shows_extra_zeros():
    rng = np.random.default_rng(1)
    data = {"n": rng.poisson(4, 300) * (rng.random(300) < 0.7)}
    ax = bl.plot.rootogram(bl.fit("n ~ 1", data, likelihood="poisson", **MLE), data)
    hanging, expected = parts(ax, "observed"), 300 * stats.poisson.pmf(range(5), data["n"].mean())
    assert_allclose([bar.get_height() ** 2 for bar in hanging[:5]], np.bincount(data["n"])[:5])
    assert (
        np.abs(line(ax, "expected")[1, :5] ** 2 - expected) < 4 * np.sqrt(expected / 1000)
    ).all()
    assert hanging[0].get_y() < parts(ax, "band")[0].get_data().baseline[0]


def test_calibration_keeps_a_covariate_pattern_in_one_bin(data):
    ax = bl.plot.calibration(fit_of("binomial", data, "g", seed=0), data)
    won = (data.won == "yes").groupby(data.g).sum().sort_values()
    assert_allclose(line(ax, "bins")[1], won / 50)
    assert_allclose(
        bars(ax, "interval")[:, :, 1].T, stats.beta.interval(0.95, won + 0.5, 50.5 - won)
    )


@pytest.mark.parametrize("rows", [slice(None), slice(1, None)], ids=["training", "other"])
@pytest.mark.parametrize("kind", ["trials", "weibull"])
def test_quantile_residuals_of_the_true_model_are_normal(data, kind, rows):
    ax = bl.plot.residuals(fit_of(kind, data, seed=0), data[rows])
    scores = np.append(points(ax, "inside")[1], points(ax, "outside")[1])
    assert stats.kstest(scores, "norm").pvalue > 0.01
    assert ("left out" in note(ax)) == (rows.start is None)


def test_tallied_rows_are_randomised_apart():
    data = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [300, 100, 150, 250]}
    fit = bl.fit("y ~ x", data, likelihood="binomial", counts="n", seed=0)
    assert stats.kstest(points(bl.plot.qq(fit, data))[1], "norm").pvalue > 0.01


def test_arrays_keep_their_trials(data):
    X, y = data[["x"]].to_numpy(), np.column_stack([data.hits, data["size"] - data.hits])
    fit = bl.fit(X, y, likelihood="binomial", seed=0)
    p_value = note(bl.plot.predictive_check(fit, X, y, stat="mean")).split()[-1]
    assert 0.2 < float(p_value) < 0.8
    assert_allclose(points(bl.plot.predictive(fit, X, y))[1].mean(), y[:, 0].sum() / y.sum(), 0.05)


@pytest.mark.parametrize(("kind", "name"), [("poisson", "rootogram"), ("weibull", "survival")])
def test_many_rows_are_sampled(data, kind, name):
    fit, many = fit_of(kind, data), pd.concat([data] * 600, ignore_index=True)
    for plot in (bl.plot.predictive_check, getattr(bl.plot, name)):
        (ax,) = np.ravel(plot(fit, many))
        assert any("120,000" in text.get_text() for text in ax.figure.findobj(Text))
