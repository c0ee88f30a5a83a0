"""The NumPyro model is the reference: each fast path's density is held to it at random points."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from numpyro.infer.util import constrain_fn, log_density, potential_energy
from scipy import stats

import bayeslin as bl
from bayeslin._engines.nuts.whiten import whiten
from bayeslin._jax import float64
from bayeslin._numpyro.design import phi_of
from bayeslin._numpyro.primitives import Substituted
from bayeslin._solve import solver
from bayeslin._sufficient.lagged import lagged_of
from tests.engines.nuts.test_density import problem_of, series
from tests.oracles import case_id, slow


def table():
    data, rng = series(), np.random.default_rng(5)
    return data.assign(
        y=40 + 3 * data.y, w=rng.uniform(0.5, 2, len(data)), k=rng.integers(1, 4, len(data))
    )


def random_points(model, data, count=3):
    """Return phi, the hyperparameters and the model's log density of those two.

    NumPyro gives the density of its unconstrained values, and autodiff the change of variables.
    """
    problem, shapes = model._problem, model.sites
    free = {
        name: np.zeros(shape[0] * (shape[0] - 1) // 2 if name.startswith("cor_") else shape)
        for name, shape in shapes.items()
    }
    sampled = replace(problem, likelihood=problem.likelihood.identified()).hypers.estimated
    estimated = np.array(list(sampled), int)
    with float64():
        start, unravel = ravel_pytree(free)

        def parameters(at):
            sites = constrain_fn(model, (data,), {}, unravel(at))
            coefficients, hyper = model._model.parameters(Substituted(sites))
            return jnp.append(coefficients, hyper[estimated]), (coefficients, hyper)

        @jax.jit
        def evaluate(at):
            jacobian, found = jax.jacfwd(parameters, has_aux=True)(at)
            return *found, -potential_energy(model, (data,), {}, unravel(at)), jacobian

        points = np.random.default_rng(0).uniform(-1, 1, (count, len(start)))
        parts = zip(*map(evaluate, points), strict=True)
        coefficients, hyper, density, jacobian = map(np.array, parts)
    return phi_of(problem, coefficients), hyper, density - np.linalg.slogdet(jacobian)[1]


def assert_equals_the_collapsed_method(model, data):
    """p(y, phi, hyper) = p(hyper) p(y | hyper) p(phi | hyper, y), each from the NumPy solver."""
    problem, (phi, hyper, found) = model._problem, random_points(model, data)
    if problem.lagged:  # the model has let the rows go
        dataset = model._dataset
        problem = replace(problem, lagged=lagged_of(dataset.design, dataset.rows(data)))
    solved = solver(problem)
    expected = solved.log_likelihood(hyper) + problem.hypers.log_prior(hyper)
    eye = np.eye(problem.count)
    first, second = np.triu_indices(problem.count)
    given = solved.conditional(hyper)
    sums = given.variance_of(problem.padded(eye[first] + eye[second])).T
    for k, own in enumerate(sums):
        pairs = np.zeros_like(eye)
        pairs[first, second] = pairs[second, first] = own
        variances = np.diag(pairs) / 4
        covariance = (pairs - variances - variances[:, None]) / 2
        sds = np.sqrt(variances)
        normal = stats.multivariate_normal(cov=covariance / sds / sds[:, None])
        expected[k] += normal.logpdf((phi[k] - given.means[k]) / sds) - np.log(sds).sum()
    assert np.ptp(expected) > 0.1
    if problem.flat_directions.size:
        assert np.ptp(found - expected) < 1e-5
    else:
        assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x * z + offset(z)", {"weights": "w", "counts": "k"}),
        ("x + s(z, k=5) + (x | h)", {}),
        slow("x + f", {"prior": bl.Ridge(2, 1), "sigma": bl.InverseGammaOnVariance(2, 3)}),
        slow("x + z", {"prior": bl.Ridge([[2, 1], [1, 2]]), "sigma": bl.HalfCauchy(1)}),
        slow("x + z", {"prior": bl.Ridge([2, 0]), "sigma": bl.Jeffreys()}),
        slow("x * f", {"prior": bl.Flat(), "sigma": "w"}),
        slow("0 + x + z", {"prior": bl.MultivariateNormal(1, np.eye(2) + 1), "sigma": 2}),
        slow("x * z", {"prior": {"x": bl.Normal(1, 2)}, "intercept_prior": bl.Normal(30, 9)}),
        slow("x * z + f", {"prior": {"f": bl.Normal(1, bl.HalfNormal(1))}}),
        slow("x * z", {"prior": {"x:z": bl.Normal(0, bl.HalfNormal(1))}}),
        slow("s(x, z, k=4) + (1 | h)", {}),
        slow("s(x, by=f, k=4) + (x || h)", {"weights": "w"}),
        slow("x + (x + z | h)", {"scale_prior": bl.HalfNormal(2), "correlation_prior": bl.LKJ(3)}),
        slow("0 + (1 | h/f) + (0 + z | g)", {}),
    ],
    ids=case_id,
)
def test_the_collapsed_methods_density(right, options):
    data = table()
    model = bl.models.from_formula(f"y ~ {right}", data, **options)
    assert_equals_the_collapsed_method(model, data)


@pytest.mark.parametrize(
    ("right", "noise", "options"),
    [
        ("x", "~ f + ar(t, p=2, by=g)", {}),
        slow("0 + x + (1 | h)", "~ x * z", {"sigma": bl.HalfNormal(2), "weights": "w"}),
        slow("x", "~ ar(when, by=g)", {"sigma": 1.5, "weights": "w"}),
        slow("x", "~ s(z, k=5)", {"prior": bl.Ridge(2)}),
        slow("x", "~ x * z + ar(all, p=3)", {"noise_prior": bl.StudentT(4, 0.1, 1)}),
    ],
    ids=case_id,
)
def test_the_collapsed_methods_density_under_a_noise_formula(right, noise, options):
    data = table().sample(frac=1, random_state=0)
    model = bl.models.from_formula(f"y ~ {right}", data, noise=noise, **options)
    assert_equals_the_collapsed_method(model, data)


def test_the_closed_form_is_the_density_over_the_evidence():
    data, priors = table(), {"intercept_prior": bl.Normal(30, 9), "prior": bl.Normal(1, 2)}
    fit = bl.fit("y ~ x + f", data, sigma=4, weights="w", **priors)
    posterior = stats.multivariate_normal(fit.coef, fit.cov)
    for coef in posterior.rvs(3, random_state=0):
        with float64():
            found = float(log_density(fit.numpyro_model(), (data,), {}, {"fixed_effects": coef})[0])
        assert_allclose(found - fit.log_evidence, posterior.logpdf(coef), atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": bl.Laplace(0, 2), "likelihood": bl.StudentT(), "weights": "w", "counts": "k"},
        slow({"prior": bl.StudentT(3, 1, 2), "sigma": dist.Gamma(2.0, 0.5)}),
        slow({"prior": {"x": dist.Uniform(0.0, 9.0), "z": dist.Cauchy(0.0, 1.0)}}),
    ],
    ids=case_id,
)
def test_the_density_of_map_and_nuts_with_no_closed_form(options):
    data, options = table(), options | {"intercept_prior": bl.Normal(30, 9)}
    model = bl.models.from_formula("y ~ x + z", data, **options)
    problem, gaps = problem_of("x + z", data, **options), []
    matrix, shift = problem.coordinates.reported()
    with float64():
        whitened = whiten(problem)
        target = whitened.target
        evaluate = jax.jit(lambda at: (target.log_density(at, False), *target.parameters(at, at)))
        for position in np.random.default_rng(0).normal(size=(3, whitened.dimension)):
            density, u, hyper = jax.device_get(evaluate(position))
            coef = matrix @ (whitened.centre + whitened.basis @ u) + shift
            sites = {name: hyper[k] for k, name in problem.hypers.estimated.items()}
            sites["fixed_effects"] = coef
            if "fixed_effects[x]" in model.sites:
                sites |= {"fixed_effects": coef[[0, 2]], "fixed_effects[x]": coef[[1]]}
            gaps.append(float(log_density(model, (data,), {}, sites)[0]) - density)
    assert np.ptp(gaps) < 1e-8


def test_the_horseshoe_has_scipys_density():
    data = table()
    x, options = data[["x", "z", "w"]].to_numpy(), {"intercept": False, "sigma": 4}
    model = bl.models.from_formula(x, data.y, prior=bl.Horseshoe(1), **options)
    shared, local, slab = 0.3, np.array([0.5, 2, 7]), 1.4
    sites = {"global_scale(coef)": shared, "local_scales(coef)": local, "slab(coef)": slab}
    sites["z(coef)"] = z = np.array([30.0, -1, 2])
    with float64():
        found, coef = jax.device_get(_density_and_coef(model, (x, data.y), sites))
    rms, largest = (np.sqrt(np.mean(each**2, axis=0)) for each in (x, data.y))
    sds = ((shared * local) ** -2 + 1 / (slab * (2 * largest) ** 2)) ** -0.5 / rms
    expected = stats.norm.logpdf(data.y, x @ coef, 4).sum() + stats.norm.logpdf(coef, 0, sds).sum()
    expected += stats.halfcauchy.logpdf(shared, scale=4 / 2 / np.sqrt(len(x)))
    expected += stats.halfcauchy.logpdf(local).sum() + stats.invgamma.logpdf(slab, 2, scale=2)
    assert_allclose(found, expected + np.log(coef / z).sum(), rtol=1e-10)


def _density_and_coef(model, arguments, sites):
    density, trace = log_density(model, arguments, {}, sites)
    return density, trace["coef"]["value"]
