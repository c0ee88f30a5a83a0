"""Slopes against derivatives worked out by hand, where one step would not suit every row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.studies import FLAT


@pytest.mark.parametrize(
    ("term", "slope", "x"),
    [
        ("log1p(x)", lambda x: 1 / (1 + x), np.append(0, np.geomspace(0.1, 1e11, 30))),
        ("log(x)", lambda x: 1 / x, np.geomspace(1e-14, 1, 30)),
        ("log(1 - x)", lambda x: 1 / (x - 1), 1 - np.geomspace(1e-8, 3, 30)),
        ("sin(x)", np.cos, np.linspace(0, 3e6, 30)),
        ("I(x ** 3)", lambda x: 3 * x**2, np.arange(-5.0, 6)),
    ],
)
def test_each_row_has_a_step_that_suits_it(term, slope, x):
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(size=len(x))})
    fit = bl.fit(f"y ~ {term}", data, **FLAT)
    found = fit.slopes("x", data, at=x)["mean"]
    assert_allclose(found, fit.coef.iloc[1] * slope(x), rtol=1e-5, atol=1e-14)


def test_a_short_cycle_in_a_long_record():
    rng = np.random.default_rng(1)
    hours = rng.uniform(0, 50 * 8766, 400)
    data = pd.DataFrame({"t": pd.Timestamp("1971-01-01") + pd.to_timedelta(hours, "h")})
    data["y"] = np.sin(np.pi * hours / 12) + np.cos(np.pi * hours / 2)
    fit = bl.fit("y ~ fourier(t, 'day', 6)", data, prior=bl.Flat(), sigma=0.1)
    slope = 2 * np.pi * (np.cos(np.pi * hours / 12) - 6 * np.sin(np.pi * hours / 2))
    assert_allclose(fit.slopes("t", data, at=data["t"][:20])["mean"], slope[:20], atol=2e-3)


def test_a_row_beside_a_jump_has_a_slope():
    x = np.linspace(0, 1e6, 21)
    data = {"x": x, "y": x + 1e5 * (x > 1e5) + np.cos(x)}
    fit = bl.fit("y ~ x + I(x > 1e5)", data, **FLAT)
    assert_allclose(fit.slopes("x", data, at=[1e5 + 0.5])["mean"], fit.coef["x"])


@pytest.mark.parametrize("by", [None, "wave"])
def test_a_number_that_also_labels_groups(by):
    rng, wave = np.random.default_rng(2), np.repeat(np.arange(1, 9), 5)
    data = pd.DataFrame({"wave": wave, "y": wave + rng.normal(size=9)[wave] + rng.normal(size=40)})
    fit = bl.fit("y ~ wave + (1 | wave)", data)
    found = fit.slopes("wave", data, by)[["mean", "sd"]]
    assert_allclose(found - fit.summary().loc["wave", ["mean", "sd"]], 0, atol=1e-8)
    with pytest.raises(ValueError, match="category"):
        bl.fit("y ~ (1 | wave)", data).slopes("wave", data, groups=["wave"])
