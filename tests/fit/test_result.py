import pickle
import subprocess
import sys

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.engines.nuts.test_nuts import groups
from tests.engines.test_exact import rows
from tests.oracles import CLASSICAL, az, chains_of, slow


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_exact_fit_loads_no_heavy_library():
    run(
        "import sys, bayeslin as bl\n"
        "data = bl.datasets.sine()\n"
        "for fit in bl.fit('y ~ x', data), bl.fit('y ~ s(x)', data):\n"
        "    repr(fit), fit.predict(data), fit.check(data), fit.sample_predictive(data)\n"
        "assert not {'jax', 'numpyro', 'arviz', 'matplotlib'} & set(sys.modules)"
    )


@pytest.mark.slow
def test_jax_methods_change_no_global_state_and_survive_arviz_imported_first():
    run(
        "import arviz, numpyro.distributions, jax, numpy, threadpoolctl, bayeslin as bl\n"
        "def state():\n"
        "    threads = [each['num_threads'] for each in threadpoolctl.threadpool_info()]\n"
        "    random = numpy.random.get_state()[1].tolist()\n"
        "    return dict(jax.config.values), numpy.geterr(), random, threads\n"
        "before = state()\n"
        "bl.fit('y ~ x', bl.datasets.sine(), method='nuts')\n"
        "assert state() == before and jax.numpy.ones(1).dtype == 'float32'"
    )


def test_a_fit_is_immutable_and_holds_no_rows():
    small, large = (bl.fit(*rows(n, 2)[:2], **CLASSICAL) for n in (50, 50_000))
    assert len(pickle.dumps(large)) < 1.1 * len(pickle.dumps(small))
    before, coef = small.summary(), small.coef
    coef[:] = 0
    with pytest.raises(AttributeError):
        small.n = 1
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(small)).summary(), before)
    assert small.coef.all()


@pytest.mark.parametrize("options", [{}, CLASSICAL, {"method": "nuts", "seed": 0}], ids=str)
@pytest.mark.parametrize("n", [12, 200])
def test_draws_agree_with_intervals(options, n):
    X, y, _ = rows(n, 3)
    fit, new = bl.fit(X, y, **options), X[:3] * 5
    found = fit.predict(new, prob=0.8)
    for noise, kind in [(True, "obs"), (False, "mean")]:
        draws = fit.sample_predictive(new, 4000, seed=0, noise=noise)
        below = [
            (draws < found[f"{kind}_{end}"].to_numpy()).mean(axis=0) for end in ("lower", "upper")
        ]
        assert_allclose(np.transpose(below), [[0.1, 0.9]] * 3, atol=4 * np.sqrt(0.09 / 4000))


def test_a_new_label_is_drawn_once():
    fit = bl.fit("y ~ (1 | g)", groups())
    draws = fit.sample_predictive({"g": ["p", "q", "p"]}, seed=0, noise=False)
    assert_allclose(draws[:, 0], draws[:, 2])
    assert np.corrcoef(draws.T)[0, 1] < 0.3


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (bl.Normal(1, 2), stats.norm(1, 2)),
        (bl.Ridge(4, 1), stats.t(6, 1, 0.5)),
        (bl.Laplace(1, 2), stats.laplace(1, 2)),
        (bl.StudentT(3, 1, 2), stats.t(3, 1, 2)),
        (dist.Gamma(2.0, 4.0), stats.gamma(2, scale=0.25)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_prior_draws(prior, distribution):
    from bayeslin._model import build_problem, resolve_priors
    from bayeslin._model.prior_draws import draw_prior

    dataset = bl.fit(*rows(20, 2)[:2])._fitted.dataset
    priors = resolve_priors(
        dataset.design, dataset.factor, prior=prior, sigma=bl.InverseGammaOnVariance(3, 3)
    )
    problem = build_problem(dataset.design, dataset.factor, priors)
    phi, _ = draw_prior(problem, np.random.default_rng(0), 4000)
    assert stats.kstest(phi[:, 2], distribution.cdf).pvalue > 0.001


def test_prior_predictive(five_rows):
    fit = bl.fit(
        "y ~ x", five_rows, prior=bl.Normal(1, 2), intercept_prior=bl.Normal(5, 1), sigma=3
    )
    draws = fit.sample_predictive({"x": [2]}, 4000, seed=0, prior=True)
    assert stats.kstest(draws[:, 0], stats.norm(7, np.sqrt(1 + 16 + 9)).cdf).pvalue > 0.001
    for options in ({"prior": bl.Flat()}, {"sigma": bl.Jeffreys()}):
        with pytest.raises(ValueError, match="improper"):
            fit.refit(**options).sample_predictive({"x": [2]}, prior=True)


def test_unknown_noise_of_new_rows(five_rows):
    fit = bl.fit("y ~ x", five_rows.assign(u=0.5), sigma="u")
    with pytest.warns(bl.DataWarning, match="`sigma=`"):
        found = fit.predict({"x": [1]})
    assert found.isna().iloc[0].tolist() == [False] * 4 + [True] * 3
    found = fit.predict({"x": [1], "u": [2]})
    assert_allclose(found["obs_sd"] ** 2, found["mean_sd"] ** 2 + 4)


@pytest.mark.filterwarnings("ignore:NUTS may be unreliable")
@pytest.mark.parametrize("accept", [0.9, 0.3])  # the second mixes slowly, and repeats draws
def test_diagnostics_equal_arvizs(accept):
    fit = bl.fit(*rows(12, 3)[:2], method="nuts", seed=0, draws=999, target_accept=accept)
    for name, draws in chains_of(fit).items():
        tail = az.ess(draws, method="tail", prob=(0.05, 0.95))
        expected = [
            az.mcse(draws),
            az.mcse(draws, method="sd"),
            az.ess(draws),
            tail,
            az.rhat(draws),
        ]
        assert_allclose(fit.summary().loc[name, "mcse_mean":], np.ravel(expected), rtol=1e-4)


def test_priors_by_term_and_coefficient():
    prior = {"C(h)": bl.Normal(0, 3), "C(h)[T.2]": bl.Flat(), "Intercept": bl.Normal(1, 9)}
    fit = bl.fit(
        "y ~ x + C(h) + (1 | g)",
        groups(),
        prior=prior,
        scale_prior={"(1 | g)": dist.HalfNormal(2.0)},
    )
    found = fit.priors
    assert [found[name] for name in ("Intercept", "C(h)[T.1]", "C(h)[T.2]", "1|g")] == [
        bl.Normal(1, 9),
        bl.Normal(0, 3),
        bl.Flat(),
        bl.Normal(0, bl.HalfNormal(2)),
    ]
    assert_allclose(found["x"].scale, 2.5 * groups()["y"].std() / groups()["x"].std())


@pytest.mark.parametrize("scale", [0.01, bl.HalfNormal(0.01)])
def test_a_labelled_prior_must_be_in_order(scale):
    loc = pd.Series({"h": 5, "x": 0})
    assert bl.fit("y ~ h + x", groups(), prior=bl.Normal(loc, scale)).coef["h"] > 4
    with pytest.raises(ValueError, match=r"labelled \['h', 'x'\]"):
        bl.fit("y ~ x + h", groups(), prior=bl.Normal(loc, scale))


def test_repr_keeps_names_as_text():
    fit = bl.fit("y ~ `<b>` + (1 | g)", groups().rename(columns={"x": "<b>"}))
    assert "<b>" in repr(fit)
    assert "12 more coefficients" in repr(fit)
    assert "<b>" not in fit._repr_html_()
    assert "&lt;b&gt;" in fit._repr_html_()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "mcmc"}, ValueError, "one of"),
        ({"prior": "flat"}, TypeError, "must be a prior"),
        ({"prior": bl.Flat}, TypeError, "must be a prior"),
        ({"prior": bl.HalfNormal()}, TypeError, "a prior on an sd"),
        ({"prior": {"z": bl.Flat()}}, ValueError, "'z'"),
        ({"prior": bl.Normal(0, [1, 2])}, ValueError, "covers 1 coefficient"),
        ({"sigma": bl.Normal()}, TypeError, "positive number"),
        ({"sigma": -1}, ValueError, "above 0"),
        ({"scale_prior": bl.Flat()}, ValueError, "has none"),
        ({"likelihood": "t"}, ValueError, "StudentT"),
        ({"draws": 0}, ValueError, "draws"),
        ({"seed": -1}, ValueError, "seed"),
        ({"target_accept": 95}, ValueError, "between 0 and 1"),
    ],
)
def test_bad_options(five_rows, options, error, message):
    with pytest.raises(error, match=message):
        bl.fit("y ~ x", five_rows, **options)


@pytest.mark.parametrize(
    "options", [{"weights": "x"}, {"sigma": "x"}, {"likelihood": bl.StudentT(3)}]
)
def test_refit_refuses_what_needs_the_rows(five_rows, options):
    with pytest.raises((TypeError, ValueError), match=r"[Cc]all bl\.fit"):
        bl.fit("y ~ x", five_rows).refit(**options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.Normal(0, 0),
        lambda: bl.Normal(np.nan),
        lambda: bl.Ridge(-1),
        lambda: bl.HalfNormal([1, 2]),
        lambda: bl.MultivariateNormal(0, [[1, 2], [2, 1]]),
        lambda: bl.MultivariateNormal(0, [[1, 0], [0.5, 1]]),
    ],
)
def test_bad_priors(make):
    with pytest.raises(ValueError, match="must be"):
        make()


@pytest.mark.parametrize(
    ("right", "method", "size"),
    [
        ("x", "exact", 300_000),
        ("fourier(x, 8, 12) + (1 | g)", "exact", 2000),
        slow("x + (1 | g)", "nuts", 2000),
    ],
)
def test_a_row_is_predicted_alike_alone_and_among_many(right, method, size):
    """Many rows are cut into blocks, which run in threads."""
    fit = bl.fit(f"y ~ {right}", groups(n=600), method=method, seed=0)
    rng = np.random.default_rng(0)
    new = pd.DataFrame({"x": rng.uniform(-2, 2, size), "g": rng.integers(12, size=size)})
    together = fit.predict(new)
    for at in np.linspace(0, size - 1, 12, dtype=int):
        alone = fit.predict(new.iloc[[at]])
        # Above 2,000 rows a reduced quadrature rule is used, which is held to 1e-4 sd.
        allowed = 1e-4 * alone["mean_sd"].item() if size > 2000 else 1e-9
        assert_allclose(together.iloc[[at]], alone, rtol=1e-9, atol=allowed)
