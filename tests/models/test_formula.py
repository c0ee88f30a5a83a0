"""A formula's model in NumPyro's own tools, and the way back from its draws."""

import pickle

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers, infer, optim
from numpyro.infer.inspect import get_model_relations
from scipy import stats

import bayeslin as bl
from tests.oracles import assert_draws_match, case_id, slow

KEY = jax.random.key(0)
FORMULA = "y ~ year + (1 | g)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g, year = np.arange(48) % 8, rng.uniform(1990, 2020, 48)
    y = 5000 + 20 * (year - 2000) + 60 * rng.normal(size=8)[g] + 100 * rng.normal(size=48)
    return pd.DataFrame({"y": y, "year": year, "g": g, "t": np.arange(48) // 8, "w": 1.0 + g % 2})


@pytest.fixture(scope="module")
def model(data):
    return bl.models.from_formula(FORMULA, data)


@pytest.fixture(scope="module")
def draws():
    """Independent values that are near the posterior, as (chains, draws, ...)."""
    rng, shape = np.random.default_rng(1), (2, 400)
    return {
        "sigma": rng.uniform(90, 110, shape),
        "fixed_effects": rng.normal([5100, 20], [20, 2], (*shape, 2)),
        "sd(1|g)": rng.uniform(50, 70, shape),
        "z(1|g)": rng.normal(np.arange(8)[:, None] / 4 - 1, 0.3, (*shape, 8, 1)),
    }


def pooled(draws):
    return {name: each.reshape(-1, *each.shape[2:]) for name, each in draws.items()}


def curves(draws, data, rows):
    """Return the linear predictor at known levels, (draws, rows), by hand."""
    at = pooled(draws)
    level, slope = at["fixed_effects"].T[..., None]
    effects = at["sd(1|g)"][:, None] * at["z(1|g)"][:, rows.g, 0]
    return level + slope * (rows.year.to_numpy() - data.year.mean()) + effects


def traced(function, *arguments, **keywords):
    return handlers.trace(handlers.seed(function, 0)).get_trace(*arguments, **keywords)


def test_the_response_is_observed_if_the_data_have_it(data):
    model = bl.fit("log(y) ~ year", data).numpyro_model()
    assert_allclose(traced(model, data)["log(y)"]["value"], np.log(data.y))
    for new in data[["year"]], {"year": data.year, "y": None}:
        assert not traced(model, new)["log(y)"]["is_observed"]


def test_rows_with_a_missing_value_are_dropped_only_if_observed(model, data):
    holes = data.assign(year=data.year.mask(data.index == 3))
    assert_allclose(traced(model, holes)["y"]["value"], data.y.drop(3))
    for call in model, model.linear_predictor:
        with pytest.raises(ValueError, match=r"missing in 1 row.*Drop"):
            traced(call, holes.drop(columns="y"))


def test_log_likelihood_is_row_by_row(model, data, draws):
    found = infer.log_likelihood(model, draws, data, batch_ndims=2)["y"].reshape(-1, len(data))
    expected = stats.norm.logpdf(data.y, curves(draws, data, data), draws["sigma"].reshape(-1, 1))
    assert_allclose(found, expected, rtol=1e-4)


def test_predictive_draws_one_effect_for_each_new_level(model, data, draws):
    new = pd.DataFrame({"year": 2000.0, "g": [3, 20, 20, 21]})
    exact = pooled(draws) | {"sigma": np.full(800, 1e-3)}
    y = np.asarray(infer.Predictive(model, exact)(KEY, new)["y"], float)
    assert_allclose(y[:, :1], curves(draws, data, new[:1]), atol=0.02)
    assert_allclose(y[:, 1], y[:, 2], atol=0.02)
    z = (y[:, 2] - y[:, 3]) / exact["sd(1|g)"] / np.sqrt(2)
    assert stats.kstest(z, "norm").pvalue > 1e-3


def test_sites_have_their_natural_units_under_handlers(model, data):
    site = traced(handlers.condition(model, {"sigma": 80.0}), data)["y"]
    assert_allclose(site["fn"].scale, 80)
    flat = traced(handlers.substitute(model, {"sd(1|g)": 0.0}), data)["coef"]["value"]
    assert not flat[2:].any()
    parents = get_model_relations(model, (data,))["sample_sample"]["y"]
    assert set(parents) == set(model.sites)


def test_two_linear_predictors_share_a_model(model, data):
    spread = bl.models.from_formula("y ~ w + offset(t)", data, prior=bl.Normal(0, 1))

    def both():
        with handlers.scope(prefix="a"):
            numpyro.deterministic("eta", model.linear_predictor(data))
        with handlers.scope(prefix="b"):
            numpyro.deterministic("eta", spread.linear_predictor(data))

    trace = {name: site["value"] for name, site in traced(both).items()}
    assert not {"a/sigma", "a/y"} & set(trace)
    intercept, slope = trace["b/coef"]
    assert_allclose(trace["b/eta"], intercept + slope * data.w + data.t, rtol=1e-5)


def test_a_prior_given_sigma_takes_the_users_sigma(data):
    model = bl.models.from_formula("y ~ 0 + year", data, prior=bl.Ridge(4))
    assert "sigma" in traced(model.linear_predictor, data)
    site = traced(model.linear_predictor, data, sigma=6.0)["fixed_effects"]
    assert_allclose(site["fn"].log_prob(np.ones(1)), stats.norm.logpdf(1, 0, 3), rtol=1e-6)


def test_encoded_rows_pass_through_jit(model, data, draws):
    at = {name: each[0, 0] for name, each in draws.items()}

    def density(rows):
        return infer.util.log_density(model, (rows,), {}, at)[0]

    assert_allclose(jax.jit(density)(model.encode(data)), density(data), rtol=1e-5)
    with pytest.raises(TypeError, match="encode"):
        jax.jit(density)({name: column.to_numpy() for name, column in data.items()})


def test_autoregressive_draws_have_the_models_covariance(data):
    model = bl.models.from_formula("y ~ 1", data, noise="~ ar(t, by=g)", weights="w")
    new = pd.DataFrame({"t": [3, 0, 1, 0], "g": [0, 0, 0, 9], "w": [1, 1, 4, 1]})
    at = {"sigma": 2.0, "fixed_effects": np.zeros(1), "partial_ar[1]": -0.7}
    y = traced(handlers.substitute(model, at), new)["y"]["fn"].sample(KEY, (20_000,))
    t, g, sd = new.t.to_numpy(), new.g.to_numpy(), 2 / np.sqrt(new.w.to_numpy())
    expected = (-0.7) ** np.abs(t - t[:, None]) * (g == g[:, None])
    assert_allclose(np.cov((y / sd).T), expected, atol=4 * np.sqrt(2 / 20_000))
    with pytest.raises(ValueError, match="one time"):
        model.encode(new.assign(t=0))
    with pytest.raises(ValueError, match="weights"):
        model.encode(new.drop(columns="w"))


def test_an_improper_prior_is_named_when_drawn_from(data):
    model = bl.models.from_formula("y ~ year", data, sigma=bl.Jeffreys())
    with pytest.raises(NotImplementedError, match="`sigma` is improper"):
        traced(model, data)


def test_float32_refuses_what_it_cannot_resolve(data):
    far = data.assign(y=data.y + 1e10)
    model = bl.models.from_formula("y ~ year", far)
    with pytest.raises(ValueError, match="enable_x64"):
        model.encode(far)
    with jax.enable_x64(True):
        assert_allclose(model.encode(far).y, far.y, rtol=1e-15)


def test_a_model_keeps_no_rows(data):
    def size(copies):
        rows = pd.concat([data] * copies)
        rows["year"] += np.linspace(0, 1, len(rows))
        return len(pickle.dumps(bl.models.from_formula("y ~ t", rows, noise="~ year")))

    assert size(40) < 1.1 * size(1)


def test_with_draws_summarises_and_predicts(model, data, draws):
    fit = model.with_draws(draws | {"other": np.zeros(3)})
    level, slope = draws["fixed_effects"].T
    expected = [np.mean(level - slope * data.year.mean()), slope.mean(), draws["sigma"].mean()]
    assert_allclose(fit.summary().loc[["Intercept", "year", "sigma"], "mean"], expected)
    by_hand = curves(draws, data, data)
    assert_allclose(fit.predict(data)["mean"], by_hand.mean(axis=0))
    assert_allclose(fit.predict(data)["mean_sd"], by_hand.std(axis=0))
    assert_allclose(fit.slopes("year", data)["mean"], slope.mean(), rtol=1e-6)
    assert fit.to_arviz(data).posterior.sizes["chain"] == 2
    assert "r_hat" in fit.summary()
    assert "r_hat" not in model.with_draws(pooled(draws)).summary()


def test_with_draws_under_a_scope(model, draws):
    scoped = {f"a/{name}": each for name, each in draws.items()}
    with pytest.raises(ValueError, match=r"lack the site `sigma`.*scope='a'"):
        model.with_draws(scoped)
    assert model.with_draws(scoped, scope="a").coef.equals(model.with_draws(draws).coef)


@pytest.mark.parametrize("name", ["sigma", "fixed_effects", "z(1|g)"])
@pytest.mark.parametrize(
    "spoil", [None, lambda x: x[..., :-1, None], lambda x: x[0], lambda x: x * np.nan]
)
def test_a_wrong_site_is_named(model, draws, name, spoil):
    wrong = {key: each for key, each in draws.items() if key != name}
    with pytest.raises(ValueError, match="site `") as raised:
        model.with_draws(wrong | ({name: spoil(draws[name])} if spoil else {}))
    assert f"site `{name}`" in str(raised.value)


def test_unconstrained_draws_and_stuck_chains_are_caught(model, draws):
    with pytest.raises(ValueError, match=r"`sigma` is .* outside"):
        model.with_draws(draws | {"sigma": draws["sigma"] - 100})
    with pytest.warns(bl.ConvergenceWarning, match="R-hat.*`sigma`"):
        model.with_draws(draws | {"sigma": draws["sigma"] * [[1], [2]]})


@pytest.mark.parametrize(
    "name", ["loo", "check", "update", "refit", "compare_methods", "save", "log_evidence"]
)
def test_what_needs_the_sampled_model_refuses_by_name(model, data, draws, name, tmp_path):
    arguments = {"refit": (), "compare_methods": (), "save": (tmp_path / "fit.nc",)}
    with pytest.raises(ValueError, match=f"`{name}` needs the model that was sampled"):
        getattr(model.with_draws(draws), name)(*arguments.get(name, (data,)))


def assert_matches(fit, expected, least_ess=200):
    chains = np.dstack(list(fit.to_arviz().posterior.data_vars.values()))
    for k, name in enumerate(fit.summary().index):
        if name == "sigma" and "log_sigma[year]" in expected.index:
            continue  # at the year 0, where it spans a hundred orders of magnitude
        row = expected.loc[name]
        errors = row.get("mcse_mean", 0), row.get("mcse_sd", 0)
        assert_draws_match(chains[..., k], row["mean"], row["sd"], least_ess, errors)


@pytest.mark.parametrize(
    ("formula", "options", "wide"),
    [
        slow("y ~ year * t", {"weights": "w"}, False),
        slow("y ~ year + I(year**2)", {"prior": bl.Flat()}, False),
        slow("y ~ year", {"intercept_prior": bl.Normal(0, 1e5), "prior": bl.Laplace(0, 9)}, False),
        slow("y ~ year + (t | g)", {}, False),
        slow("y ~ s(year, k=5) + (1 | g)", {}, True),
        slow("y ~ year", {"noise": "~ year + ar(t, by=g)"}, False),
        slow("y ~ year", {"prior": dist.Uniform(0.0, 19.0), "likelihood": bl.StudentT(4)}, False),
    ],
    ids=case_id,
)
@pytest.mark.filterwarnings("ignore:Sigma is the noise's sd where `year` is 0")
def test_a_users_own_nuts_equals_the_fit(data, formula, options, wide):
    fit = bl.fit(formula, data, seed=0, **options)
    model = fit.numpyro_model()
    with jax.enable_x64(wide):
        mcmc = infer.MCMC(infer.NUTS(model), num_warmup=500, num_samples=6000, progress_bar=False)
        mcmc.run(KEY, data)
    # One chain in two halves compiles once, and split R-hat compares them all the same.
    halves = {
        k: np.reshape(v, (2, -1, *v.shape[1:]))
        for k, v in jax.device_get(mcmc.get_samples()).items()
    }
    found = model.with_draws(halves)
    assert_matches(found, fit.summary())
    assert_allclose(found.predict(data[:5])["obs_sd"], fit.predict(data[:5])["obs_sd"], rtol=0.03)
    scale = found.summary()["sd"][: len(fit.coef)]
    assert (abs(halves["coef"].mean(axis=(0, 1), dtype=float) - found.coef) < 0.01 * scale).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["AutoNormal", "AutoMultivariateNormal", "AutoDelta"])
def test_a_users_own_svi_is_near_the_fit(data, kind):
    X, y = data[["year", "t"]].to_numpy(), data.y.to_numpy()
    model, exact = bl.models.from_formula(X, y), bl.fit(X, y).summary()[:3]
    guide = getattr(infer.autoguide, kind)(model)
    svi = infer.SVI(model, guide, optim.Adam(0.01), infer.Trace_ELBO(4))
    params = svi.run(KEY, 2000, X, y, progress_bar=False).params
    draws = infer.Predictive(guide, params=params, num_samples=2000)(KEY, X, y)
    found = model.with_draws(draws).summary()[:3]
    assert (abs(found["mean"] - exact["mean"]) < 0.25 * exact["sd"]).all()
    if kind != "AutoDelta":
        assert_allclose(found["sd"], exact["sd"], rtol=0.2)


@pytest.mark.slow
def test_a_linear_predictor_in_a_likelihood_of_the_users_own(data):
    counts = np.random.default_rng(0).poisson(np.exp(6 + 0.05 * (data.year - 2000)))
    priors = {"prior": bl.Normal(0, 1), "intercept_prior": bl.AtMeans(bl.Normal(0, 10))}
    part = bl.models.from_formula("y ~ year", data.assign(y=counts), sigma=1, **priors)

    def poisson():
        numpyro.sample("y", dist.Poisson(jax.numpy.exp(part.linear_predictor(data))), obs=counts)

    mcmc = infer.MCMC(infer.NUTS(poisson), num_warmup=500, num_samples=2000, progress_bar=False)
    mcmc.run(KEY)
    slope = part.with_draws(mcmc.get_samples()).summary().loc["year"]
    centred = data.year - np.average(data.year, weights=counts)
    assert_allclose(slope["sd"], (counts @ centred**2) ** -0.5, rtol=0.15)
    assert abs(slope["mean"] - 0.05) < 4 * slope["sd"]
