"""A default prior never overrules the data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import gamma

import bayeslin as bl
from bayeslin.sklearn import BayesianLinearRegression

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")


def columns(rng, kind, n, p):
    x, tiny = rng.normal(size=(n, p)), 10 ** rng.uniform(-4, -0.3)
    if kind == "alike":
        return x[:, :1] + tiny * np.roll(x, 1, axis=0)
    if kind == "composition":
        return x - (1 - tiny) * x.mean(axis=1, keepdims=True)
    if kind == "powers":
        return rng.uniform(1, 3, (n, 1)) ** np.arange(1, min(p, 5) + 1)
    if kind == "rare levels":
        level = np.r_[: p + 1, rng.integers(p // 2, p + 1, n - p - 1)]
        return (level[:, None] == np.arange(1, p + 1)) * 1.0
    return x


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(["alike", "composition", "powers", "rare levels", "independent"]),
    p=st.sampled_from([1, 2, 3, 6, 25]),
    spare=st.sampled_from([10, 12, 100]),
    noise=st.sampled_from([1e-5, 0.3, 1, 3]),
    intercept=st.booleans(),
    role=st.sampled_from([None, "weights", "counts", "sigma"]),
)
def test_means_are_within_a_quarter_of_a_standard_error(
    seed, kind, p, spare, noise, intercept, role
):
    rng = np.random.default_rng(seed)
    x = columns(rng, kind, n := p + 1 + spare, p)
    x = (x + rng.choice([0, 100], x.shape[1])) * 10 ** rng.uniform(-5, 5, x.shape[1])
    design = np.column_stack([np.ones((n, int(intercept))), x])
    w = {None: np.ones(n), "counts": rng.integers(1, 4, n)}.get(role, 10 ** rng.uniform(-3, 3, n))
    sizes = np.linalg.norm(weighted := design * np.sqrt(w)[:, None], axis=0)
    u, values, vt = np.linalg.svd(weighted / sizes, full_matrices=False)
    # The hardest response lies where the columns nearly cancel.
    y = (np.sqrt(n) * u[:, rng.choice([0, -1, -1])] + noise * rng.normal(size=n)) / np.sqrt(w)
    root, rotated = vt.T / values / sizes[:, None], u.T @ (y * np.sqrt(w))
    df = (w.sum() if role == "counts" else n) - len(sizes)
    sigma = np.linalg.norm(y * np.sqrt(w) - u @ rotated) / np.sqrt(df)
    options = {role: noise / np.sqrt(w) if role == "sigma" else w} if role else {}
    found = bl.fit(x, y, intercept=intercept, **options).coef
    errors = (noise if role == "sigma" else sigma) * np.linalg.norm(root, axis=1)
    assert (abs(found - root @ rotated) / errors).max() < 0.25


def shift(formula, data, **options):
    """Return the largest move of a fixed effect from where flat priors put it, in its sds."""
    flat = bl.fit(formula, data, prior=bl.Flat(), seed=0, **options).summary()
    found = bl.fit(formula, data, seed=0, **options).summary()
    fixed = [name for name in ("Intercept", "x", "z") if name in flat.index]
    return (abs(found["mean"] - flat["mean"]) / flat["sd"])[fixed].max()


def panel(seed, levels=8, each=12):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(levels), each)
    a, b, c = rng.normal(size=(3, levels))[:, g]
    u, v, e = rng.normal(size=(3, len(g)))
    return pd.DataFrame({"g": g, "a": a, "b": b, "c": c, "u": u, "v": v, "e": e})


@pytest.mark.parametrize(
    ("formula", "columns", "options"),
    [
        ("y ~ x + (1 | g)", "x = 200 * a + u; y = u + e / 5", {}),
        ("y ~ x + (x | g)", "x = 50 * a + u; y = u + e / 5", {}),
        ("y ~ x + z + (1 | g)", "x = a; z = a + b / 20; y = b + c / 2 + e / 10", {}),
        (
            "y ~ x + (1 | g)",
            "x = u; w = 1 + 1e6 * (g == 0); y = 9 * a + e / w**0.5",
            {"weights": "w"},
        ),
        (
            "y ~ x + (x | g)",
            "x = u; w = 1 + 1e6 * (g == 0); y = (g > 0) * 40 * u + e / w**0.5",
            {"weights": "w"},
        ),
        ("y ~ z + s(x)", "x = u; z = 80 * sin(2 * u) + v; y = v + e / 5", {}),
        ("y ~ x + z", "x = u; z = u + v / 90; y = v + e * exp(a) / 5", {"noise": "~ a"}),
        ("y ~ x * z + offset(a)", "x = 2000 + u; z = x + v / 90; y = a + u * v + v + e / 5", {}),
    ],
)
def test_richer_models_are_as_close_to_flat_priors(formula, columns, options):
    assert shift(formula, panel(3).eval(columns.replace("; ", "\n")), **options) < 0.25


def test_a_slope_within_groups_is_not_lost_to_the_prior_on_their_sd():
    rows = panel(4).eval("x = 300 * a + u \n y = u + e / 5")
    assert bl.fit("y ~ x + (1 | g)", rows).coef["x"] == pytest.approx(1, abs=0.06)


def test_one_precise_study_does_not_set_the_pooled_effect():
    se = np.r_[1e-4, np.full(14, 0.05)]
    y = np.r_[8.0, np.random.default_rng(5).normal(size=14)]
    rows = {"study": np.arange(15), "se": se, "y": y}
    found = bl.fit("y ~ 1 + (1 | study)", rows, sigma="se").summary()
    assert found["mean"]["Intercept"] == pytest.approx(y.mean(), abs=0.25 * y.std() / 15**0.5)
    flat = np.sqrt(15 * y.var() / 2) * gamma(6) / gamma(6.5)  # tau's mean under a flat prior
    assert found["mean"]["sd(1|study)"] == pytest.approx(flat, rel=0.05)


def test_similar_columns_in_a_noise_formula():
    rows = panel(6, each=40).eval("z = u + v / 100 \n y = e * exp(v)")
    found = bl.fit("y ~ 1", rows, noise="~ u + z").summary().loc["log_sigma[z]"]
    assert abs(found["mean"] - 100) < 3 * found["sd"] < 20


def test_the_estimator_takes_the_same_defaults():
    rows = panel(7).eval("z = u + v / 500 \n y = v + e / 10")
    model = BayesianLinearRegression().fit(rows[["u", "z"]], rows.y)
    assert_allclose(model.coef_, [-500, 500], rtol=0.03)


@pytest.mark.parametrize("groups", ["", " + (1 | species)"])
def test_ordinary_models_have_the_textbook_widths(groups):
    birds = bl.datasets.penguins().dropna()
    priors = bl.fit("body_mass_g ~ flipper_length_mm + bill_depth_mm" + groups, birds).priors
    for name in ("flipper_length_mm", "bill_depth_mm"):
        assert priors[name].scale == pytest.approx(
            2.5 * birds.body_mass_g.std() / birds[name].std()
        )


@pytest.mark.parametrize("n", [8, 60])
def test_repeated_and_surplus_columns_are_not_widened(n):
    rng = np.random.default_rng(8)
    x = rng.normal(size=(n, 2 if n > 10 else 12))
    x = np.column_stack([x, 1e6 + 0.1 * x[:, 0]])
    y = x[:, 0] + rng.normal(size=n)
    priors = bl.fit(x, y).priors
    found = [priors[f"x{k}"].scale for k in range(x.shape[1])]
    assert_allclose(found, 2.5 * y.std() / x.std(axis=0), rtol=1e-6)


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_widened_priors_are_free_of_units_and_origins(groups):
    rows = panel(9).eval("x = 30 * a + u \n z = x + v / 50 \n y = v + u + e / 5")
    moved = rows.eval("x = 1e4 + x / 7 \n z = 1e3 * z - 5 \n y = 3 * y + 40")
    old, new = (bl.fit("y ~ x * z" + groups, each).priors for each in (rows, moved))
    for name, units in {"x": 21, "z": 3e-3, "x:z": 21e-3, "Intercept": 3}.items():
        assert new[name].scale == pytest.approx(old[name].scale * units, rel=1e-5)
