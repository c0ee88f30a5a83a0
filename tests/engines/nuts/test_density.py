"""The density that NUTS samples, point by point. Draws would show only a large error in it."""

from dataclasses import replace
from unittest.mock import patch

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import bayeslin as bl
from bayeslin._engines.nuts.elimination import LowRank, _woodbury
from bayeslin._engines.nuts.whiten import whiten
from bayeslin._jax import float64
from bayeslin._solve import solver
from tests.engines.nuts.test_nuts import groups
from tests.oracles import slow


def table(n=60):
    data, rng = groups(n=n), np.random.default_rng(1)
    return data.assign(x=data.x + 3, z=rng.normal(size=n), f=rng.choice(list("abc"), n))


def problem_of(right, data=None, **options):
    """Return the problem that an engine would be given, and run none."""
    with patch("bayeslin._engines.fitted.infer", side_effect=StopIteration) as infer:
        with pytest.raises(StopIteration):
            bl.fit(f"y ~ {right}", table() if data is None else data, **options)
        return infer.call_args.args[0]


def probe(problem, count=4):
    """Return, at a few positions: hyper, the density with and without the Jacobian, and phi."""
    with float64():
        whitened = whiten(problem.one_hot())
        target, size, estimated = whitened.target, problem.count, list(problem.hypers.estimated)

        def found(position):
            def hyper(at):
                return target.scales(at)[0].hyper

            def u(z):
                return target.coefficients(target.scales(position)[0], z)

            densities = target.log_density(position), target.log_density(position, False)
            zeros = np.zeros(size)
            root = jax.jacfwd(lambda z: u(z)[0])(zeros)
            return hyper(position), jax.jacfwd(hyper)(position), *densities, *u(zeros), root

        positions = np.random.default_rng(0).uniform(-2, 2, (count, len(estimated)))
        each = jax.jit(found)
        parts = zip(*(each(position) for position in positions), strict=True)
        hyper, derivatives, density, unadjusted, u, log_jacobian, root = map(np.array, parts)
    assert_allclose(log_jacobian, np.linalg.slogdet(root)[1], rtol=1e-8, atol=1e-7)
    density -= np.linalg.slogdet(derivatives[:, estimated])[1]
    mean, root = whitened.centre + u @ whitened.basis.T, whitened.basis @ root
    return target, hyper, density, unadjusted, mean, (root**2).sum(axis=2)


def assert_equals_numpy(problem, equivalent=None):
    target, hyper, density, unadjusted, mean, variance = probe(problem)
    equivalent = equivalent or problem
    solved = solver(equivalent)
    for found, mode in (density, False), (unadjusted, True):
        expected = solved.log_likelihood(hyper) + equivalent.hypers.log_prior(hyper, mode)
        assert np.ptp(found - expected) < 1e-7 < 1 < np.ptp(expected)
    given = solved.conditional(hyper)
    assert_allclose(mean, given.means, atol=1e-8)
    assert_allclose(
        variance, given.variance_of(equivalent.padded(np.eye(equivalent.count))).T, rtol=1e-7
    )
    return target


@pytest.mark.parametrize(
    ("right", "options", "dense"),
    [
        ("x + (x | g/h)", {}, 2),
        slow("x + (x + z | g) + (x | h)", {"correlation_prior": bl.LKJ(3)}, 2 + 14),
        ("s(x, z, k=4) + (1 | g)", {}, 16),
        slow("x + (f | g)", {"scale_prior": bl.HalfNormal(2), "sigma": 1.5}, 2),
        slow("s(z, k=5) + (x | g) + (1 | g:f)", {"prior": bl.Ridge(2)}, 2 + 3),
        slow("x * z + (x + z + x:z | h)", {"prior": bl.Normal(1, bl.HalfNormal(1))}, 4),
    ],
)
def test_the_density_equals_the_collapsed_engines(right, options, dense):
    target = assert_equals_numpy(problem_of(right, **options))
    assert len(target.conditional.scaled) - 1 == dense


def series():
    """Twelve series of five rows or so, with gaps of up to three steps, or at any times."""
    data, rng = table(), np.random.default_rng(2)
    gaps = data.assign(t=rng.choice([1, 1, 1, 1, 2, 3], len(data)), when=rng.random(len(data)))
    return data.assign(**gaps.groupby("g")[["t", "when"]].cumsum(), all=gaps.t.cumsum())


@pytest.mark.parametrize(
    ("right", "noise", "options", "dense"),
    [
        ("x + (x | g)", "~ f + ar(t, p=2, by=g)", {}, 2),
        ("0 + x + (1 | g/f)", "~ x * z", {"sigma": bl.HalfNormal(2), "prior": bl.Ridge(2)}, 1),
        slow("x + (1 | g) + (1 | h)", "~ ar(when, by=g)", {"sigma": 1.5}, 2 + 7),
        slow("s(x, k=5)", "~ s(z, k=5) + ar(t, by=g)", {}, 5),
        slow("x + (1 | g)", "~ x * z + ar(all, p=3)", {"noise_prior": bl.StudentT(4, 0.1, 1)}, 14),
    ],
)
def test_a_noise_formulas_density_equals_the_collapsed_engines(right, noise, options, dense):
    target = assert_equals_numpy(problem_of(right, series(), noise=noise, **options))
    assert len(target.conditional.base.scaled) - 1 == dense


@pytest.mark.slow
def test_a_bounded_prior_on_sigma_is_on_its_reported_value():
    ours = problem_of("x", series(), noise="~ x", sigma=bl.HalfNormal(2))
    theirs = bl._priors.Foreign(dist.TruncatedNormal(0.0, 2.0, low=0.0, high=1e3))
    assert_equals_numpy(replace(ours, sigma=theirs), ours)


@pytest.mark.slow
@pytest.mark.parametrize("high", [np.inf, 1e3])
def test_a_numpyro_prior_on_the_sds_is_on_the_reported_effects(high):
    ours = problem_of("x + (x + z | h)", scale_prior=bl.HalfNormal(2))
    theirs = dist.TruncatedNormal(0.0, 2.0, low=0.0, high=None if np.isinf(high) else high)
    (block,) = ours.grouped
    prior = replace(block.prior, scales=(bl._priors.Foreign(theirs),) * 3)
    dense = ours.one_hot()
    changed = replace(dense, blocks=(*dense.blocks[:-1], replace(block, prior=prior)))
    assert_equals_numpy(changed, ours)


def test_a_correlation_of_one_is_a_point_like_any_other():
    problem = problem_of("x + (x | g)")
    with float64():
        target = whiten(problem.one_hot()).target
        scales = jax.jit(target.scales)(np.array([0, 0, 0, 100.0]))[0]
        found = jax.jit(target.conditional.log_likelihood)
        middle = jax.jit(target.scales)(np.zeros(4))[0]
        hyper, rise = np.array([scales.hyper, middle.hyper]), float(found(scales) - found(middle))
    assert hyper[0, -1] > 1 - 1e-14
    assert_allclose(rise, -np.diff(solver(problem).log_likelihood(hyper)), rtol=1e-8)


def test_a_wide_horseshoe_equals_dense_matrices():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 20)) + 5, rng.normal(size=8)
    fit = bl.fit(X, y, intercept_prior=bl.Normal(1, 2), prior=bl.Normal(0, bl.HalfNormal(1)))
    intercept, derivatives = (problem := fit._fitted.problem).blocks
    problem = replace(problem, blocks=(intercept, replace(derivatives, prior=bl.Horseshoe(2))))
    design, gaps = np.c_[np.ones(8), X], []
    matrix, shift = problem.coordinates.at_origin()
    with float64():
        whitened = whiten(problem)
        guide, basis = whitened.target.conditional, matrix @ whitened.basis
        assert isinstance(guide.sparse_blocks[0], LowRank)

        @jax.jit
        def found(position):
            scales, zeros = whitened.target.scales(position)[0], np.zeros(21)
            root = jax.jacfwd(lambda z: guide.coefficients(scales, z)[0])(zeros)
            return scales, guide.log_likelihood(scales), *guide.coefficients(scales, zeros), root

        points = [jax.device_get(found(at)) for at in rng.normal(size=(3, whitened.dimension))]
    for scales, value, u, log_jacobian, root in points:
        prior = np.diag(np.append(2, scales.roots[0]) ** 2)
        total = design @ prior @ design.T + scales.sigma**2 * np.eye(8)
        gain = linalg.solve(total, design @ prior).T
        gaps.append(value - stats.multivariate_normal(np.ones(8), total).logpdf(y))
        mean = matrix @ whitened.centre + shift + basis @ u
        assert_allclose(mean, np.eye(21)[0] + gain @ (y - 1), atol=1e-10)
        assert_allclose(basis @ root @ root.T @ basis.T, prior - gain @ design @ prior, atol=1e-10)
        assert_allclose(log_jacobian, np.linalg.slogdet(root)[1])
    assert np.ptp(gaps) < 1e-9


def test_the_wide_blocks_derivatives_are_those_of_its_values():
    rng = np.random.default_rng(0)
    block, (sds, direction) = (
        LowRank(*np.split(rng.normal(size=(5, 12)), [9], 1)),
        rng.random((2, 9)),
    )
    with float64():
        derivatives = jax.jvp(lambda at: _woodbury(block, at), (sds,), (direction,))[1]
        low, high = (_woodbury(block, sds + step * direction) for step in (-1e-6, 1e-6))
    for derivative, below, above in zip(*jax.device_get((derivatives, low, high)), strict=True):
        assert_allclose(derivative, (above - below) / 2e-6, rtol=1e-6)
