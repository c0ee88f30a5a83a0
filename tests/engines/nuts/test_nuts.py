import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from tqdm import tqdm

import bayeslin as bl
from bayeslin._engines.nuts import chains, compiled, whiten
from bayeslin._numpyro import distributions
from tests.engines.test_exact import rows
from tests.oracles import (
    DenseMixture,
    assert_draws_match,
    assert_sampled,
    chains_of,
    log_grid,
    slow,
)


def groups(seed=0, n=120):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(12, size=n), rng.integers(7, size=n), rng.normal(size=n)
    effects = rng.normal(size=(3, 12))
    y = effects[0, g] + 0.7 * effects[1, h] + (1 + 0.5 * effects[2, g]) * x + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": bl.Ridge(3), "sigma": bl.InverseGammaOnVariance(2, 3)},
        {"prior": bl.MultivariateNormal(1, np.eye(3) + 1), "sigma": 2},
        slow({"prior": {"x0": bl.Flat(), "x1": bl.Normal(3, 0.1)}, "sigma": bl.HalfStudentT(4, 1)}),
        slow({"prior": bl.Normal(0, bl.HalfNormal(1))}),
    ],
    ids=str,
)
def test_nuts_equals_exact(options):
    X, y, w = rows(40, 3)
    exact = bl.fit(X, y, weights=w, **options)
    assert_sampled(exact.refit(method="nuts", seed=0), exact.summary())


@pytest.mark.parametrize("right", ["x + (1 | g)", slow("s(x, k=8)")])
def test_nuts_equals_exact_with_a_variance_component(right):
    exact = bl.fit(f"y ~ {right}", groups())
    assert_sampled(exact.refit(method="nuts", seed=0), exact.summary())


@pytest.mark.parametrize("right", ["(1 | g) + (1 | h)", "(x || g)", "(1 | g/h)"])
@pytest.mark.parametrize("method", [slow("nuts"), "collapsed"])
def test_two_scales_equal_a_dense_grid(method, right):
    data, ones = groups(n=40), np.ones(40)
    g = pd.get_dummies(data["g"]).to_numpy(float)
    other = {
        "(1 | g) + (1 | h)": pd.get_dummies(data["h"]),
        "(x || g)": g * data[["x"]].to_numpy(),
        "(1 | g/h)": pd.get_dummies(data["g"].astype(str) + ":" + data["h"].astype(str)),
    }[right]
    grid = log_grid(stats.halfnorm(), 1e-4, 6, 45)
    sizes = [1, g.shape[1], other.shape[1]]
    pairs = np.array([(a, b, p + q) for a, p in grid for b, q in grid])
    nodes = [(mass, np.diag(np.repeat([2, a, b], sizes) ** 2), 1.2) for a, b, mass in pairs]
    design = np.column_stack([ones, g, other]).astype(float)
    dense = DenseMixture(design, data["y"].to_numpy(), np.zeros(sum(sizes)), nodes)
    means = dense.mass @ pairs[:, :2]
    sds = np.sqrt(dense.mass @ pairs[:, :2] ** 2 - means**2)
    priors = {"intercept_prior": bl.Normal(0, 2), "scale_prior": bl.HalfNormal(1), "sigma": 1.2}
    fit = bl.fit(f"y ~ {right}", data, seed=0, method=method, **priors)
    expected = {"mean": [*dense.mean, *means], "sd": [*np.sqrt(np.diag(dense.cov)), *sds]}
    assert_sampled(fit, pd.DataFrame(expected, fit.summary().index))


@pytest.mark.parametrize(
    ("options", "prior", "noise"),
    [
        ({"prior": bl.Laplace(0, 0.2)}, stats.laplace(0, 0.2), stats.norm),
        slow({"prior": bl.StudentT(3, 0, 0.2)}, stats.t(3, 0, 0.2), stats.norm),
        slow({"prior": dist.Uniform(0.0, 0.5)}, stats.uniform(0, 0.5), stats.norm),
        slow({"prior": dist.Gamma(2.0, 4.0)}, stats.gamma(2, scale=0.25), stats.norm),
        ({"prior": bl.Normal(), "likelihood": bl.StudentT(3)}, stats.norm(), stats.t(3)),
    ],
    ids=["Laplace", "StudentT", "Uniform", "Gamma", "likelihood"],
)
def test_no_closed_form_equals_a_grid(options, prior, noise):
    rng = np.random.default_rng(3)
    x, w = rng.normal(size=15), rng.uniform(1, 2, 15)
    y = 0.6 * x + rng.standard_t(3, 15)
    fit = bl.fit(x, y, intercept=False, weights=w, sigma=bl.HalfNormal(2), seed=0, **options)
    slope, sigma = np.meshgrid(np.arange(-3, 3, 0.005) + 0.0025, np.arange(0.1, 8, 0.02))
    sd = sigma[..., None] / np.sqrt(w)
    log_density = (noise.logpdf((y - slope[..., None] * x) / sd) - np.log(sd)).sum(axis=2)
    mass = np.exp(log_density + prior.logpdf(slope) + stats.halfnorm.logpdf(sigma, scale=2))
    for name, values in {"x0": slope, "sigma": sigma}.items():
        mean = np.average(values, weights=mass)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=mass))
        assert_draws_match(chains_of(fit)[name], mean, spread)
    with pytest.raises(ValueError, match=r"no exact posterior.*no closed form"):
        bl.fit(x, y, method="exact", **options)


@pytest.mark.parametrize("method", ["auto", slow("nuts")])
def test_a_column_in_dollars_or_in_trillions(method):
    data, formula = groups().eval("x = x + 10"), "y ~ x + (1 | g) + (1 | h)"
    small, large = (
        bl.fit(formula, data.assign(x=data["x"] * unit), method=method, seed=0).summary()
        for unit in (1, 1e12)
    )
    large.loc["x"] *= 1e12
    assert (abs(large["mean"] - small["mean"]) < 6 * small["mcse_mean"]).all()


@pytest.mark.slow
def test_a_horseshoe_finds_three_signals_among_sixty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 60))
    y = X[:, :3] @ [3, -2, 2] + rng.normal(size=50)
    table = bl.fit(X, y, prior=bl.Horseshoe(3), seed=0).summary().filter(regex="^x", axis=0)
    assert list(table.index[table["lower"] * table["upper"] > 0]) == ["x0", "x1", "x2"]
    assert (abs(table["mean"][:3] - [3, -2, 2]) < 3 * table["sd"][:3]).all()
    assert table["mean"][3:].abs().max() < 0.3


@pytest.mark.parametrize("df", [4, None])
@pytest.mark.slow
def test_student_noise_is_unmoved_by_outliers(df):
    x = np.linspace(0, 10, 100)
    y = 1 + 2 * x + np.random.default_rng(0).normal(size=100)
    clean, y = bl.fit(x, y).summary()[:2], y + 60 * (x > 9.6)
    moved = [
        ((fit.coef - clean["mean"]) / clean["sd"]).abs().max()
        for fit in (bl.fit(x, y, likelihood=bl.StudentT(df), seed=0), bl.fit(x, y))
    ]
    assert moved[0] < 1.5 < 10 < moved[1]


@pytest.mark.slow
def test_a_wrong_whitening_costs_only_speed(monkeypatch):
    exact = bl.fit(*rows(60, 3)[:2])
    mode, locate = exact.refit(method="map").summary(), whiten.locate

    def wrong(problem):
        family, (axis,) = locate(problem)
        basis = family.basis @ (np.eye(4) + 0.4 * np.tri(4))
        family = replace(family, centre=family.centre + basis.sum(axis=1), basis=basis)
        return family, (replace(axis, centre=1.5 * axis.centre),)

    monkeypatch.setattr(whiten, "locate", wrong)
    assert_allclose(exact.refit(method="map").summary(), mode, rtol=1e-8)
    assert_sampled(exact.refit(method="nuts", seed=0), exact.summary())


def test_a_wrong_likelihood_shows_in_the_comparison(monkeypatch):
    fit, right = bl.fit(*rows(60, 3)[:2]), distributions.normal_log_likelihood
    assert fit.compare_methods(seed=0)[["z_mean", "z_sd"]].abs().max().max() < 4
    monkeypatch.setattr(distributions, "normal_log_likelihood", lambda *given: 2 * right(*given))
    monkeypatch.setattr(compiled, "_compile", compiled._compile.__wrapped__)
    assert fit.compare_methods(seed=0)["z_sd"].max() < -8


def test_new_data_and_priors_do_not_recompile():
    bl.fit(*rows(60, 3)[:2], method="nuts", seed=0)
    before = compiled._compile.cache_info().misses
    bl.fit(*rows(900, 3, seed=1)[:2], method="nuts", prior=bl.Normal(1, 5), draws=700, seed=0)
    assert compiled._compile.cache_info().misses == before


def test_one_seed_gives_one_result_in_any_thread():
    fit = bl.fit(*rows(60, 3)[:2])
    with ThreadPoolExecutor(3) as pool:
        a, b, c = pool.map(lambda seed: fit.refit(method="nuts", seed=seed).coef, [1, 1, 2])
    assert a.equals(b)
    assert not a.equals(c)


def test_warnings_say_what_to_do():
    fit = bl.fit(*rows(60, 3)[:2])
    with pytest.warns(bl.ConvergenceWarning, match=r"R-hat.*raise `warmup`.*ESS.*raise `draws`"):
        fit.refit(method="nuts", draws=10, seed=0)
    with pytest.warns(bl.ConvergenceWarning, match=r"diverged.*`target_accept`"):
        fit.refit(method="nuts", target_accept=0.02, seed=0)


def test_progress_bar(capsys):
    bl.fit(*rows(60, 3)[:2], method="nuts", seed=0, progress=True)
    assert "NUTS" in capsys.readouterr().err


def test_a_run_ends_after_its_leapfrogs_and_changes_no_draw(monkeypatch):
    """Ctrl-C is seen between runs, so a run of deep trees must not make one long."""
    fit, runs = bl.fit(*rows(60, 3)[:2], method="nuts", seed=0), []
    monkeypatch.setattr(chains, "_RUN_SECONDS", 0)
    monkeypatch.setattr(chains, "_FIRST_RUN_WORK", 1)
    monkeypatch.setattr(tqdm, "update", lambda _, count: runs.append(count))
    assert fit.refit(progress=True).summary().equals(fit.summary())
    assert runs == [1] * 4 * 1100


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals")
def test_an_interrupt_does_not_wait_for_the_compiler(monkeypatch):
    interrupted, compile_ = threading.Event(), jax.stages.Lowered.compile

    def stalled(lowered):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        waits.append(interrupted.wait(60))
        return compile_(lowered)

    waits = []
    monkeypatch.setattr(jax.stages.Lowered, "compile", stalled)
    with pytest.raises(KeyboardInterrupt):
        compiled.compiled(lambda x: x + 1, 1.0)
    assert not waits
    interrupted.set()
