from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


@pytest.fixture(autouse=True)
def _skip_leave_one_out(monkeypatch):
    """The prior test does not read it."""
    monkeypatch.setattr(
        "bayeslin._diagnostics.residuals.left_out",
        lambda _, rows: SimpleNamespace(cdf=0.5 + 0 * rows.y),
    )


def finding(*data, **options):
    """Return what the prior test says if it fails, and else nothing."""
    ok, text = bl.fit(*data, **options).check(*data[isinstance(data[0], str) :]).loc["prior"]
    return "" if ok else text


def regression(n, coef, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, len(coef)))
    return x, x @ coef + rng.normal(size=n)


def groups(sd, seed=0, levels=10):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(levels), 4)
    x = rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": x + sd * rng.normal(size=levels)[g]}).assign(
        y=lambda d: d.y + rng.normal(size=len(g))
    )


@pytest.mark.parametrize("noise", [0.1, 0.3, 1])
def test_priors_scaled_to_uncentred_columns_flatten_an_interaction(noise):
    data = pd.DataFrame({"year": np.tile(np.arange(2011, 2021), 2), "t": np.repeat([0, 1], 10)})
    data["y"] = data.t * (data.year - 2015.5) + noise * (-1) ** np.arange(20)
    spreads = data.assign(both=data.year * data.t).std()
    prior = bl.Normal(0, 2.5 * spreads["y"] / spreads[["year", "t", "both"]].to_numpy())
    assert abs(bl.fit("y ~ year * t", data, prior=prior).coef["year:t"]) < 0.01
    assert finding("y ~ year * t", data, prior=prior)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": bl.Ridge(2000)},
        {"prior": bl.MultivariateNormal([0, 0], 1e-4 * np.array([[1, 0.9], [0.9, 1]]))},
        {"prior": bl.Normal(0, bl.HalfNormal(0.001))},
        {"intercept_prior": bl.Normal(1, 0.02)},
    ],
)
def test_a_prior_of_any_family_that_overrules_the_data(options):
    assert finding(*regression(100, [0.7, -0.7]), **options)


@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
def test_a_laplace_priors_move_is_measured_from_least_squares():
    x, y = regression(100, [0.7, 0])
    design = np.column_stack([np.ones(100), x])
    coef, (squares,), *_ = np.linalg.lstsq(design, y)
    error = np.sqrt(squares / 97 * np.linalg.inv(design.T @ design)[1, 1])
    text = finding(x, y, prior=bl.Laplace(0, 0.002), seed=0)
    assert f"standard errors, from {coef[1]:.4g}" in text
    assert abs(float(text.split("`x0` by")[1].split()[0]) - coef[1] / error) < 0.1


def test_a_variance_component_held_at_a_minor_mode():
    x, y = regression(30, [3.0, -2, 2, -4, 1])
    x += 1000 * np.random.default_rng(1).normal(size=(30, 1))  # the slopes sum to 0
    assert finding(x, y, prior=bl.Normal(0, bl.HalfNormal(0.01)))
    assert not finding(x, y, prior=bl.Normal(0, bl.HalfNormal(5)))


def test_many_priors_that_are_each_a_little_wrong():
    x, y = regression(400, np.zeros(40))
    design = np.column_stack([np.ones(400), x])
    prior = bl.Normal(np.linalg.lstsq(design, y)[0][1:] + 0.12, 0.04)  # 1.8 sds out, each
    assert "Together" in finding(x, y, prior=prior)


@pytest.mark.parametrize(
    ("sd", "options", "blamed"),
    [
        (30, {"scale_prior": bl.HalfNormal(0.5)}, "`sd(1|g)`"),
        (0, {"scale_prior": bl.InverseGammaOnVariance(50, 5000)}, "`sd(1|g)`"),
        (3, {"sigma": bl.HalfNormal(0.02)}, "`sigma`"),
        (3, {"sigma": bl.InverseGammaOnVariance(50, 5000)}, "`sigma`"),
        (1, {"intercept_prior": bl.Normal(20, 0.1)}, "`Intercept`"),
        (1, {"prior": bl.Normal(3, 0.05)}, "`x`"),
    ],
)
def test_the_wrong_prior_of_a_grouped_model_is_named(sd, options, blamed):
    assert f"The prior on {blamed}" in finding("y ~ x + (1 | g)", groups(sd), **options)


@pytest.mark.parametrize("levels", [2, 3, 30])
@pytest.mark.parametrize("sd", [0, 1, 100])
def test_group_effects_are_no_conflict(sd, levels):
    assert not any(finding("y ~ x + (1 | g)", groups(sd, seed, levels)) for seed in range(3))


def test_an_outlying_group_is_no_conflict():
    data = groups(0.2, levels=60).eval("y = y + 8 * (g == 0)")
    assert not finding("y ~ x + (1 | g)", data)


@pytest.mark.parametrize("p", [20, 26, 29, 60])
@pytest.mark.parametrize(
    "prior", [None, bl.Ridge(4), bl.Normal(0, 0.5), bl.Normal(0, bl.HalfNormal(1))]
)
def test_sensible_shrinkage_is_no_conflict(p, prior):
    for seed in range(3):
        coef = np.random.default_rng(100 + seed).normal(0, 0.5, p)
        assert not finding(*regression(30, coef, seed), prior=prior)


def test_outliers_that_student_t_noise_ignores_are_no_conflict():
    x, y = regression(200, [1.0])
    y[np.argsort(x[:, 0])[-40::2]] += 30
    assert not finding(x, y, likelihood=bl.StudentT(3), method="map")
