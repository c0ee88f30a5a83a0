"""NUTS for generalised linear models, which runs the public NumPyro model."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import special, stats

import bayeslin as bl
from bayeslin._engines.nuts.rowwise import Conditioned
from bayeslin._jax import float64
from tests.models.test_formula import assert_matches
from tests.models.test_likelihoods import table
from tests.oracles import assert_draws_match, chains_of


@pytest.mark.slow
def test_the_sampled_density_is_the_public_models_times_the_jacobian():
    data, formula = table(), "count ~ x + (x || g) + (1 | k)"
    model = bl.models.from_formula(formula, data, likelihood="negative_binomial", counts="k")
    with float64():
        target = Conditioned.of(model._problem, model._dataset.rows(data))

        @jax.jit
        def both(position):
            slopes = jax.jacfwd(lambda at: ravel_pytree(target.sites(at)[0])[0])(position)
            public = log_density(model, (data,), {}, target.sites(position)[0])[0]
            return target.log_density(position), public + jax.numpy.linalg.slogdet(slopes)[1]

        for position in np.random.default_rng(0).normal(size=(3, target.dimension)):
            assert_allclose(*both(position), rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["toenail", "wine"])
def test_it_equals_a_long_run(reference, name):
    expected = json.loads((reference / "families/posteriors.json").read_text())[name]
    data, rows = pd.read_csv(reference / f"families/{name}.csv"), expected["parameters"]
    priors = {"prior": bl.Normal(0, 5), "intercept_prior": bl.Normal(0, 10)}
    options = {"likelihood": expected["likelihood"], "scale_prior": bl.HalfNormal(3), "seed": 0}
    fit = bl.fit(expected["formula"], data, method="nuts", **priors, **options)
    chains = chains_of(fit)
    for key, row in rows.items():
        error = row["sd"] / np.sqrt(row["ess"])
        assert_draws_match(chains[key], row["mean"], row["sd"], errors=(error, error))


@pytest.mark.slow
def test_counts_near_a_million_in_groups_equal_the_collapsed_fit():
    data, rng = table(), np.random.default_rng(1)
    data["count"] = rng.poisson(1e6 * np.exp(0.2 * (data.x - 100) + 0.5 * np.sin(data.g)))
    fit = bl.fit("count ~ x + (1 | g)", data, likelihood="poisson", seed=0)
    assert_matches(fit.refit(method="nuts"), fit.summary(), least_ess=400)


@pytest.mark.slow
def test_a_laplace_prior_equals_a_grid():
    x, y = np.linspace(-1, 1, 12), np.repeat([0, 1], 6)
    options = {"likelihood": "binomial", "prior": bl.Laplace(0, 2), "intercept": False}
    slope = np.linspace(-20, 80, 20_001)
    mass = special.expit(np.outer(slope, np.abs(x))).prod(axis=1) * stats.laplace.pdf(slope, 0, 2)
    mean = np.average(slope, weights=mass)
    sd = np.sqrt(np.average((slope - mean) ** 2, weights=mass))
    assert_draws_match(chains_of(bl.fit(x, y, seed=0, **options))["x0"], mean, sd)
