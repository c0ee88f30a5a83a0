"""`loo`, `check` and `compare` under likelihoods with a link."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin._diagnostics import generalised_loo
from tests.diagnostics.test_check_suggestions import followed

PRIORS = {"prior": bl.Normal(0, 2), "intercept_prior": bl.Normal(0, 2)}


def table(seed=0, levels=30, each=8):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(levels), each)
    x, u = rng.normal(size=len(g)), rng.normal(size=levels)[g]
    time, end = np.exp(x / 2) * rng.weibull(1.5, len(g)), rng.exponential(2, len(g))
    responses = {
        "binary": rng.binomial(1, special.expit(x)),
        "clustered": rng.binomial(1, special.expit(x + 2 * u)),
        "curved": rng.poisson(np.exp(1.5 - x**2)),
        "successes": rng.binomial(20, special.expit(x)),
        "spread": rng.binomial(20, special.expit(x + rng.normal(size=len(g)))),
        "count": rng.poisson(np.exp(1 + x / 2)),
        "grouped": rng.poisson(np.exp(3 + x / 2 + u)),
        "overdispersed": rng.poisson(np.exp(2 + x / 2) * rng.gamma(2, 0.5, len(g))),
        "inflated": rng.poisson(np.exp(1.5 + x / 3)) * (rng.random(len(g)) > 0.3),
        "amount": np.exp(x) * rng.gamma(3, 1, len(g)),
        "share": rng.beta(8 * special.expit(x / 2), 8 * special.expit(-x / 2)),
        "rating": np.digitize(x + rng.logistic(size=len(g)), [-1, 0.5, 2]),
        "time": np.minimum(time, end),
        "event": time < end,
    }
    return pd.DataFrame({"x": x, "site": [f"s{k}" for k in g]} | responses)


def on_a_grid(data, log_likelihood):
    """Return the log prior, (G,), and each row's log likelihood and predictor, (G, n)."""
    a, b = (each.reshape(-1, 1) for each in np.meshgrid(*[np.linspace(-4, 5, 181)] * 2))
    eta = a + b * data["x"].to_numpy()
    return -(a**2 + b**2)[:, 0] / 8, log_likelihood(eta), eta


@pytest.mark.parametrize("importance", [False, True])
@pytest.mark.parametrize("likelihood", ["binomial", "poisson"])
def test_loo_equals_an_integral_over_the_coefficients(likelihood, importance, monkeypatch):
    monkeypatch.setattr(generalised_loo, "prior_obstacle", lambda _: importance)
    data = table(levels=12, each=3).assign(c=np.arange(36) % 2 + 1)
    binary = likelihood == "binomial"
    y, inverse = (data["binary"], special.expit) if binary else (data["count"], np.exp)
    family = stats.bernoulli if binary else stats.poisson
    prior, each, eta = on_a_grid(data, lambda eta: family.logpmf(y.to_numpy(), inverse(eta)))
    whole = prior + each @ data["c"].to_numpy()
    fit = bl.fit(f"{y.name} ~ x", data, likelihood=likelihood, counts="c", seed=0, **PRIORS)

    rest, found = whole[:, None] - each, fit.loo(data)
    elpd = special.logsumexp(whole) - special.logsumexp(rest, axis=0)
    assert_allclose(found["elpd"], elpd, atol=0.04)
    assert_allclose(found["mean"], (special.softmax(rest, axis=0) * inverse(eta)).sum(0), rtol=0.04)

    rest = whole[:, None] - each @ (pd.get_dummies(data["site"]).mul(data["c"], axis=0)).to_numpy()
    elpd = special.logsumexp(whole) - special.logsumexp(rest, axis=0)
    assert_allclose(fit.loo(data, by="site")["elpd"], elpd, atol=0.15 if importance else 0.03)


RIGHT = {
    "binary ~ x": "binomial",
    "clustered ~ x + (1 | site)": "binomial",
    "cbind(successes, 20 - successes) ~ x": "binomial",
    "count ~ x": "poisson",
    "grouped ~ x + (1 | site)": "poisson",
    "overdispersed ~ x": "negative_binomial",
    "inflated ~ x": "zero_inflated_poisson",
    "amount ~ x": "gamma",
    "share ~ x": "beta",
    "rating ~ x": "ordinal",
    "Surv(time, event) ~ x": "weibull",
}


def findings(seed=0, **arguments):
    data = arguments.setdefault("data", table(seed))
    found = bl.fit(**arguments, seed=0).check(data)
    return found["finding"][~found["ok"]].to_dict()


@pytest.mark.parametrize("formula", RIGHT)
def test_loo_is_near_a_fit_without_the_rows(formula):
    data, options = table(), PRIORS | {"likelihood": RIGHT[formula], "seed": 0}
    fit, rest = (bl.fit(formula, rows, **options) for rows in (data, data.drop(5)))
    expected = rest.score(data.loc[[5]])["log_density"]
    assert fit.loo(data)["elpd"][5] == pytest.approx(expected, abs=0.05)


def test_a_new_level_has_the_ratio_of_two_marginal_likelihoods():
    data = table(levels=12, each=4)
    options = PRIORS | {"likelihood": "binomial", "scale_prior": bl.HalfNormal(2), "seed": 0}
    fit, rest = (bl.fit("clustered ~ x + (1 | site)", rows, **options) for rows in (data, data[4:]))
    found = fit.loo(data, by="site").loc["s0", "elpd"]
    assert found == pytest.approx(fit.log_evidence - rest.log_evidence, abs=0.1)


@pytest.mark.parametrize("method", ["auto", "map"])
@pytest.mark.parametrize("formula", RIGHT)
def test_a_right_model_passes(formula, method):
    assert not findings(formula=formula, likelihood=RIGHT[formula], method=method)


@pytest.mark.slow
def test_at_most_two_in_a_hundred_fail():
    failed = [findings(s, formula=f, likelihood=RIGHT[f]) for f in RIGHT for s in range(1, 15)]
    assert np.mean([bool(each) for each in failed]) <= 0.02


@pytest.mark.parametrize(
    ("check", "formula", "likelihood", "suggested"),
    [
        ("dispersion", "overdispersed ~ x", "poisson", '"negative_binomial"'),
        ("dispersion", "cbind(spread, 20 - spread) ~ x", "binomial", "(1 | row)"),
        ("zeros", "inflated ~ x", "poisson", '"zero_inflated_poisson"'),
        ("shape", "curved ~ x", "poisson", "s(x)"),
        ("independence", "clustered ~ x", "binomial", "(1 | site)"),
    ],
)
def test_the_suggestion_runs_and_removes_the_finding(check, formula, likelihood, suggested):
    arguments = {"formula": formula, "data": table(), "likelihood": likelihood}
    finding = findings(**arguments)[check]
    assert suggested in finding
    assert check not in findings(**followed(finding, arguments))


def test_compare_ranks_likelihoods_but_not_a_mass_beside_a_density():
    data = table()
    names = ("poisson", "negative_binomial", "gaussian")
    fits = {name: bl.fit("overdispersed ~ x", data, likelihood=name) for name in names}
    with pytest.raises(ValueError, match="a probability, and the other a density"):
        bl.compare(fits, data)
    del fits["gaussian"]
    assert list(bl.compare(fits, data).index) == ["negative_binomial", "poisson"]


def test_map_is_refused():
    with pytest.raises(ValueError, match="not offered for MAP"):
        bl.fit("count ~ x", table(), likelihood="poisson", method="map").loo(table())


def test_an_effect_for_each_row_leaves_no_row_out_of_loo():
    y = np.random.default_rng(0).lognormal(size=40)
    data = pd.DataFrame({"y": y, "row": range(40)})
    fit = bl.fit("y ~ 1 + (1 | row)", data, likelihood="gamma", method="collapsed")
    lognormal = bl.fit("y ~ 1", data, likelihood="lognormal")
    assert fit.loo(data)["elpd"].sum() == pytest.approx(lognormal.loo(data)["elpd"].sum(), abs=2)


@pytest.mark.parametrize("method", ["auto", "map"])
@pytest.mark.parametrize(
    ("formula", "likelihood"),
    [
        ("clustered ~ x + (1 | site)", "binomial"),
        ("count ~ x", "poisson"),
        ("rating ~ x", "ordinal"),
    ],
)
def test_a_prior_in_the_wrong_units_is_named(formula, likelihood, method):
    arguments = {"formula": formula, "data": table(), "likelihood": likelihood, "method": method}
    assert not findings(**arguments, prior=bl.Normal(0.7, 0.3))
    arguments["prior"] = bl.Normal(0, 0.001)
    finding = findings(**arguments)["prior"]
    assert "`x`" in finding
    assert not findings(**followed(finding, arguments))


def test_a_prior_is_no_conflict_under_separation():
    data = table().eval("binary = x > 0")
    for prior in (bl.Normal(0, 2.5), bl.Normal(0, 100)):
        assert "prior" not in findings(
            formula="binary ~ x", data=data, likelihood="binomial", prior=prior
        )
