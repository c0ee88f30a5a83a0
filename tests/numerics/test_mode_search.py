import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._numerics.mode_search import find_modes
from tests.dense_multilevel import errors
from tests.oracles import assert_sampled


def far_apart():
    """Group means with sd 30, for a prior that expects 0.5: sigma must take the part over."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(10), 4)
    return pd.DataFrame({"g": g, "y": 30 * rng.normal(size=10)[g] + rng.normal(size=40)})


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-9, 0), st.floats(-0.9, 0.9))
def test_one_mode_is_found_once(a, b, log_width, slant):
    widths = np.array([1, np.exp(log_width)])

    def log_density(points):
        x, y = ((points - [a, b]) / widths).T
        return -(x**2 + y**2 - 2 * slant * x * y) / 2

    (mode,) = find_modes(log_density, np.zeros((1, 2)), 1e-6)
    assert mode.value > -0.5


def test_integration_and_nuts_end_on_the_main_mode():
    exact = bl.fit("y ~ (1 | g)", far_apart(), scale_prior=bl.HalfNormal(0.5))
    assert_allclose(exact.sigma, 22.7, atol=0.05)
    assert_sampled(exact.refit(method="nuts", seed=0), exact.summary())
    assert errors(exact.refit(method="collapsed").summary(), exact.summary()).max() < 1


def test_map_ends_on_the_main_mode():
    fit = bl.fit("y ~ (1 | g)", far_apart(), scale_prior=bl.HalfNormal(0.5), method="map")
    assert 20 < fit.sigma < 24


def test_nuts_warns_of_a_mode_that_it_leaves_out():
    data, options = far_apart(), {"scale_prior": bl.HalfNormal(0.65)}
    sigma = bl.fit("y ~ (1 | g)", data, **options).summary().loc["sigma"]
    assert sigma["lower"] < 1 < 20 < sigma["upper"]
    with pytest.warns(bl.ConvergenceWarning, match=r"more than one \w+,.*sigma = "):
        bl.fit("y ~ (1 | g)", data, method="nuts", seed=0, **options)


@pytest.mark.slow
def test_student_noise_ends_on_the_main_mode():
    options = {"scale_prior": bl.HalfNormal(0.3), "likelihood": bl.StudentT(30)}
    assert 18 < bl.fit("y ~ (1 | g)", far_apart(), seed=0, **options).sigma < 26
