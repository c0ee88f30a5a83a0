"""Optimisation, integration and thinning, on densities whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayeslin._numerics import importance, lattice, mode_search, newton, thinning, weighted_sample

COVARIANCE = np.array([[1, 0.95, 0.2], [0.95, 1, 0.1], [0.2, 0.1, 1]]) * np.outer(
    *[[1, 1e-2, 2]] * 2
)
NORMAL = stats.multivariate_normal([3, -1, 0.5], COVARIANCE)


def normal(points):
    return np.atleast_1d(NORMAL.logpdf(points)) + 7


def log_gammas(points, shapes=(0.5, 3, 200)):
    """The first has the long left tail of an sd that may be 0."""
    return stats.loggamma.logpdf(points, shapes).sum(axis=1)


def two_modes(points):
    first = stats.norm.logpdf(points, [0, 0], 0.2).sum(axis=1)
    second = stats.norm.logpdf(points, [-4, 2], 0.3).sum(axis=1)
    return np.logaddexp(first + np.log(0.7), second + np.log(0.3))


def integrate(density, d, cost=1e-6, seed=0, **options):
    rng = np.random.default_rng(seed)
    return importance.integrate(density, np.zeros(d), cost=cost, rng=rng, **options)


def assert_margins(found, distributions):
    table = np.column_stack(weighted_sample.summarise(found.points, found.weights, 0.95))
    expected = np.array([[each.mean(), each.std(), *each.interval(0.95)] for each in distributions])
    assert found.reliable
    assert (np.abs(table - expected) / expected[:, 1:2] < importance._TOLERANCE).all()


@pytest.mark.parametrize("cost", [0, 1e-3])
@pytest.mark.parametrize("lift", [0, 1e7])
def test_newton_finds_a_narrow_ridges_maximum_and_curvature(cost, lift):
    mode = newton.maximise(lambda at: normal(at) + lift, np.zeros(3), cost=cost, precise=True)
    sds = np.sqrt(COVARIANCE.diagonal())
    assert mode.converged
    assert np.abs((mode.at - NORMAL.mean) / sds).max() < 1e-4
    assert_allclose(np.diag(np.linalg.inv(mode.curvature)), sds**2, rtol=0.02)


def test_newton_follows_rosenbrocks_valley():
    mode = newton.maximise(
        lambda at: -100 * (at[:, 1] - at[:, 0] ** 2) ** 2 - (1 - at[:, 0]) ** 2,
        np.array([-1.2, 1]),
        precise=True,
    )
    assert_allclose(mode.at, 1, atol=1e-4)


def test_newton_leaves_a_saddle_and_steps_round_a_wall():
    def log_density(at):
        return np.log(1.5 - at[:, 1]) + at[:, 1] - (at[:, 0] ** 2 - 1) ** 2

    mode = newton.maximise(log_density, np.zeros(2), precise=True)
    assert_allclose(np.abs(mode.at), [1, 0.5], atol=1e-5)


def test_newton_says_when_there_is_no_maximum():
    assert not newton.maximise(lambda at: at.sum(axis=1), np.zeros(2)).converged


@pytest.mark.parametrize("cost", [1e-6, 1e-3, 0.1])
def test_integral_of_a_correlated_normal(cost):
    found = integrate(normal, 3, cost)
    assert_margins(found, map(stats.norm, NORMAL.mean, np.sqrt(COVARIANCE.diagonal())))
    assert found.log_total == pytest.approx(7, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cost", "most"), [(1e-6, 50_000), (1e-3, 1500), (0.1, 400)])
def test_integral_of_skewed_marginals_takes_fewer_points_the_more_they_cost(cost, most, seed):
    calls = []
    found = integrate(log_gammas, 3, cost, seed, step=calls.append)
    assert_margins(found, map(stats.loggamma, (0.5, 3, 200)))
    assert found.log_total == pytest.approx(0, abs=0.03)
    assert sum(calls) < most


def test_integral_of_a_funnel():
    def funnel(points):
        neck = stats.norm.logpdf(points[:, 1:], 0, np.exp(points[:, :1] / 2)).sum(axis=1)
        return stats.norm.logpdf(points[:, 0]) + neck

    found = integrate(funnel, 4)
    assert_margins(found._replace(points=found.points[:, :1]), [stats.norm()])
    assert found.log_total == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("d", [15, 40])
def test_many_dimensions_stop_at_an_effective_size_that_is_true(d):
    shapes, calls = np.geomspace(1, 50, d), []
    found = integrate(lambda at: log_gammas(at, shapes), d, 1e-3, step=calls.append)
    errors = (found.weights @ found.points - special.digamma(shapes)) / stats.loggamma.std(shapes)
    assert found.reliable
    assert np.sqrt(np.mean(errors**2)) < 1.5 / np.sqrt(found.ess) < 0.05
    assert sum(calls) < 20_000


@pytest.mark.parametrize("seed", range(2))
def test_two_variances_that_trade_off_keep_their_long_tails(seed):
    """The data settle a² + b² alone, so the angle between two half-Normal sds is uniform."""

    def log_density(points):
        total = np.exp(2 * points).sum(axis=1)
        return points.sum(axis=1) - total / 2 - (total - 1) ** 2 / (2 * 0.1**2)

    found = integrate(log_density, 2, seed=seed)
    angles = np.arctan(np.exp(np.diff(found.points)))
    assert_margins(found._replace(points=angles), [stats.uniform(0, np.pi / 2)])


def test_the_least_effective_size_is_that_of_the_worst_tail_over_repeats():
    rng, below, stated = np.random.default_rng(0), [], []
    for _ in range(300):
        values = rng.normal(0.5, 1, (2000, 1))
        weights = special.softmax(-0.5 * values[:, 0])  # back to the standard Normal
        below.append(weights @ (values[:, 0] < special.ndtri(0.05)))
        stated.append(weighted_sample.least_effective_size(values, weights))
    assert np.mean(stated) == pytest.approx(0.05 * 0.95 / np.var(below), rel=0.25)


def test_a_second_mode_is_found_and_weighed():
    modes = mode_search.find_modes(newton.guarded(two_modes), np.zeros((1, 2)), 1e-6)
    assert_allclose([mode.at for mode in modes], [[0, 0], [-4, 2]], atol=0.01)
    assert_allclose(
        special.softmax([mode_search.log_mass(mode) for mode in modes]), [0.7, 0.3], atol=0.01
    )
    found = integrate(two_modes, 2)
    assert found.reliable
    assert found.weights @ (found.points[:, 0] < -2) == pytest.approx(0.3, abs=0.01)


def test_a_surrogate_that_misses_is_not_used():
    def ripples(points):
        return stats.norm.logpdf(points).sum(axis=1) + 0.5 * np.cos(9 * points.sum(axis=1))

    found = integrate(ripples, 2, 1e-4)
    expected = special.i1(0.5) / special.i0(0.5)
    assert found.weights @ np.cos(9 * found.points.sum(axis=1)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("density", "reason"),
    [
        (lambda at: -np.logaddexp(0, at[:, 0]) - at[:, 1] ** 2, "may be improper"),
        (lambda at: np.full(len(at), np.nan), "not finite"),
        (
            lambda at: -1e5 * (np.hypot(*(at - 0.3).T) - 1) ** 2,
            "effective sample size|error is|heavy tail",
        ),
    ],
)
def test_the_integral_knows_when_it_fails(density, reason, monkeypatch):
    monkeypatch.setattr(importance, "_MAX_POINTS", 20_000)
    found = integrate(density, 2)
    assert not found.reliable
    assert any(each in found.reason for each in reason.split("|"))


def test_lattices_are_unbiased_and_far_more_uniform_than_random():
    points = lattice.shifted(500, 4, 200, np.random.default_rng(0))
    values = np.prod(2 * points, axis=2)
    means = values.mean(axis=1)
    assert abs(means.mean() - 1) < 4 * means.std() / 200**0.5
    assert means.std() < values.std() / points.shape[1] ** 0.5 / 5


@pytest.mark.parametrize(("most", "resampled", "tolerance"), [(12, 0, 0.1), (30, 70, 0.02)])
def test_thinning_keeps_the_moments(most, resampled, tolerance):
    rng = np.random.default_rng(0)
    points = np.log(rng.gamma([1, 5, 50], size=(20_000, 3)))
    weights = special.softmax(rng.normal(0, 0.5, len(points)))
    chosen, node_weights, _ = thinning.thin(points, weights, 1e-3, most, resampled)
    nodes = points[chosen]
    assert len(nodes) <= most + resampled
    assert node_weights.min() > 0
    for power in (1, 2):  # an sd and its variance
        values = np.exp(power * points)
        error = node_weights @ np.exp(power * nodes) - weights @ values
        assert np.abs(error / values.std(axis=0)).max() < tolerance


def test_the_stated_errors_are_the_spread_of_repeats():
    rng, found, stated = np.random.default_rng(0), [], []
    for _ in range(300):
        values = rng.normal(0, 1.5, (500, 1))
        weights = special.softmax(stats.norm.logpdf(values) - stats.norm.logpdf(values, 0, 1.5))
        found.append(np.ravel(weighted_sample.summarise(values, weights[:, 0], 0.9)[:2]))
        stated.append(weighted_sample.errors(values, weights[:, 0])[0, :2])
    assert_allclose(np.mean(stated, axis=0), np.std(found, axis=0), rtol=0.15)
