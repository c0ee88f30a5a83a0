"""MAP under flat priors against statsmodels' maximum likelihood."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayeslin as bl

FLAT = {"prior": bl.Flat(), "method": "map"}
LINKS = sm.families.links


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 200
    table = pd.DataFrame({"year": rng.uniform(1990, 2020, n), "x": rng.normal(size=n)})
    eta = 0.03 * (table["year"] - 2000) + 0.5 * table["x"]
    return table.assign(
        yes=rng.binomial(1, expit(eta)),
        count=rng.poisson(np.exp(eta + 1)) * (rng.random(n) > 0.25),
        time=np.exp(eta) * rng.weibull(1.5, n),
        rating=np.searchsorted([-1, 0, 1.5], eta + rng.logistic(size=n)),
    )


@pytest.mark.parametrize(
    ("response", "options", "family"),
    [
        ("yes", {"likelihood": "binomial"}, sm.families.Binomial()),
        ("yes", {"likelihood": "binomial", "link": "probit"}, sm.families.Binomial(LINKS.Probit())),
        (
            "yes",
            {"likelihood": "binomial", "link": "cloglog"},
            sm.families.Binomial(LINKS.CLogLog()),
        ),
        ("count", {"likelihood": "poisson"}, sm.families.Poisson()),
        ("time", {"likelihood": "gamma"}, sm.families.Gamma(LINKS.Log())),
    ],
)
def test_glm(data, response, options, family):
    fit = bl.fit(f"{response} ~ year + x + offset(x ** 2 / 9)", data, **options, **FLAT)
    x = sm.add_constant(data[["year", "x"]])
    model = sm.GLM(data[response], x, family, offset=data["x"] ** 2 / 9)
    found = model.fit(tol=1e-12, tol_criterion="params")
    assert_allclose(fit.coef, found.params, rtol=1e-7)
    if response != "time":
        errors = np.sqrt(np.linalg.inv(-model.hessian(found.params, observed=True)).diagonal())
        assert_allclose(fit.summary()["sd"], errors, rtol=1e-6)


def test_ordinal(data):
    summary = bl.fit("rating ~ year + x", data, likelihood="ordinal", **FLAT).summary()
    model = OrderedModel(data["rating"], data[["year", "x"]] - [2000, 0], distr="logit")
    found = model.fit(method="newton", disp=False)
    cuts = model.transform_threshold_params(found.params)[1:-1] + 2000 * found.params["year"]
    assert_allclose(summary["mean"], [*found.params[:2], *cuts], rtol=1e-5)
    assert_allclose(summary["sd"][:2], found.bse[:2], rtol=1e-3)


def zero_inflated(data, eta, free):
    zero = expit(free)
    return np.log(
        zero * (data["count"] == 0) + (1 - zero) * stats.poisson.pmf(data["count"], np.exp(eta))
    )


def weibull(data, eta, free):
    times = stats.weibull_min(np.exp(free), scale=np.exp(eta))
    return np.where(data["yes"], times.logpdf(data["time"]), times.logsf(data["time"]))


@pytest.mark.parametrize(
    ("response", "likelihood", "own", "terms"),
    [
        ("count", "zero_inflated_poisson", "zero_prob", zero_inflated),
        ("Surv(time, yes)", "weibull", "shape", weibull),
    ],
)
def test_the_likelihoods_own_parameters(data, response, likelihood, own, terms):
    fit = bl.fit(
        f"{response} ~ x", data, likelihood=likelihood, likelihood_prior={own: bl.Flat()}, **FLAT
    )
    found = optimize.minimize(
        lambda at: -terms(data, at[0] + at[1] * data["x"], at[2]).sum(),
        [1.0, 0.5, -1],
        jac="3-point",
    )
    assert_allclose(fit.coef, found.x[:2], rtol=1e-5)


@pytest.mark.parametrize("method", ["map", "collapsed", "nuts"])
@pytest.mark.parametrize(
    ("likelihood", "link"), [("binomial", None), ("binomial", "probit"), ("poisson", None)]
)
def test_separation_under_flat_priors_is_refused(data, method, likelihood, link):
    rare = data.assign(kind=np.where(data.index < 7, "b", "a"), yes=data["yes"] * (data.index >= 7))
    with pytest.raises(ValueError, match=r"separation along `kind\[T.b\]`.*row 0"):
        bl.fit(
            "yes ~ x + kind", rare, likelihood=likelihood, link=link, prior=bl.Flat(), method=method
        )
