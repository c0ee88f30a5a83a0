"""The export to ArviZ: its layout, its densities, and ArviZ's own functions on it."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.oracles import az
from tests.studies import panel

DATA = panel(80, levels=6).assign(w=[1.0, 2] * 40)
OLD = az.__version__.startswith("0.")


@pytest.fixture(scope="module")
def fit():
    return bl.fit("y ~ x + f + (x | g)", DATA, draws=250, seed=0)


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_arviz(DATA, prior=True)


def test_each_term_is_a_variable_labelled_as_in_the_summary(fit, tree):
    names = ["Intercept", "x", "f", "1|g", "x|g", "sigma", "sd(1|g)", "sd(x|g)", "cor(1,x|g)"]
    assert list(tree.posterior.data_vars) == list(tree.prior.data_vars) == names
    assert tree.posterior["x|g"].dims == ("chain", "draw", "g__factor_dim")
    assert list(az.summary(tree, kind="stats").index) == list(fit.summary().index)
    assert list(tree.constant_data["f"]) == list(DATA["f"])


def test_only_markov_chains_are_exported_or_saved_as_chains(fit, tree, tmp_path):
    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        for found in (tree, saved):
            assert found.posterior["sigma"].shape == (1, 1000)
            assert not hasattr(found, "sample_stats")


def test_the_log_likelihood_is_each_rows_density():
    found = bl.fit("y ~ x", DATA, weights="w", draws=5).to_arviz(DATA)
    a, b, sigma = (found.posterior[name].to_numpy().T for name in ("Intercept", "x", "sigma"))
    x, y, w = DATA[["x", "y", "w"]].to_numpy().T
    assert_allclose(found.log_likelihood["y"][0], stats.norm.logpdf(y, a + b * x, sigma / w**0.5))


MATRIX = np.array([[2.0, 1], [1, 3]])


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (bl.Normal(1, 2), lambda b, s: stats.norm.logpdf(b, 1, 2).sum()),
        (
            bl.MultivariateNormal(1, MATRIX),
            lambda b, s: stats.multivariate_normal([1, 1], MATRIX).logpdf(b),
        ),
        (
            bl.Ridge(MATRIX),
            lambda b, s: stats.multivariate_normal(cov=s**2 * np.linalg.inv(MATRIX)).logpdf(b),
        ),
    ],
)
def test_the_log_prior_is_that_of_the_top_level(prior, density):
    priors = {"intercept_prior": bl.AtMeans(bl.Normal(5, 3)), "sigma": bl.Exponential(2)}
    priors |= {"prior": prior, "scale_prior": bl.HalfNormal(4)}
    found = bl.fit("y ~ x + w + (1 | g)", DATA, draws=4, **priors).to_arviz(prior=True)
    draw = {name: each.to_numpy()[0, 3] for name, each in found.posterior.data_vars.items()}
    slopes = np.array([draw["x"], draw["w"]])
    expected = (
        density(slopes, draw["sigma"])
        + stats.norm.logpdf(draw["Intercept"] + DATA[["x", "w"]].mean() @ slopes, 5, 3)
        + stats.expon.logpdf(draw["sigma"], 0, 0.5)
        + stats.halfnorm.logpdf(draw["sd(1|g)"], 0, 4)
    )
    assert_allclose(sum(each[0, 3] for each in found.log_prior.data_vars.values()), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
def test_the_log_prior_of_a_horseshoe_under_student_noise():
    options = {"prior": bl.Horseshoe(1), "likelihood": bl.StudentT(), "sigma": bl.HalfNormal(5)}
    fit = bl.fit("y ~ x + f", DATA, draws=20, chains=2, seed=0, **options)
    found = fit.to_arviz(DATA, prior=True)
    sigma, df, scale = (found.posterior[k] for k in ("sigma", "df", "global_scale(coef)"))
    median = sigma * (1 / 2) / len(DATA) ** 0.5  # one of three coefficients: odds of 1 to 2
    expected = stats.halfnorm.logpdf(sigma, 0, 5) + stats.gamma.logpdf(df, 2, 2, 10)
    assert_allclose(found.log_prior["noise"], expected)
    assert_allclose(
        found.log_prior["global_scale(coef)"], stats.halfcauchy.logpdf(scale, 0, median)
    )


def test_the_prior_predictive_is_joint_with_the_prior():
    found = bl.fit("y ~ x", DATA, seed=0, draws=50).to_arviz(DATA, prior=True)
    prior, x = found.prior, found.constant_data["x"]
    z = (found.prior_predictive["y"] - prior["Intercept"] - prior["x"] * x) / prior["sigma"]
    assert stats.kstest(z.to_numpy().ravel(), "norm").pvalue > 1e-3


def test_awkward_names_and_rows_go_to_a_file(tmp_path):
    data = DATA.rename(columns={"x": "draw", "w": "row"}).set_index(["g", "h"], drop=False)
    data.iloc[3, 1] = np.nan
    formula = "I(y / 2) ~ draw * f + poly(draw, 2):f + I(1 / row) + s(draw, by=f) + (f | g)"
    with pytest.warns(bl.DataWarning):
        found = bl.fit(formula, data, prior_only=True, draws=5).to_arviz(data)
    found.to_netcdf(tmp_path / "draws.nc")
    assert list(found.prior["draw:f"]["draw:f_dim"]) == ["T.b", "T.c"]
    assert found.constant_data["draw_"].size == 79


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arviz_compares_fits_as_we_do(fit, tree):
    fits = {"groups": fit, "line": bl.fit("y ~ x", DATA, seed=0)}
    theirs = az.compare({"groups": tree, "line": fits["line"].to_arviz(DATA)})
    ours = bl.compare(fits, DATA)
    assert_allclose(theirs["elpd_loo" if OLD else "elpd"], ours["elpd"], rtol=0.03)


@pytest.mark.skipif(OLD, reason="ArviZ 0.23 has no sensitivity summary")
def test_arviz_finds_the_prior_that_overrules_the_data():
    tight, wide = (
        az.psense_summary(bl.fit("y ~ x", DATA, prior=prior, seed=0).to_arviz(DATA, prior=True))
        for prior in (bl.Normal(0, 0.1), None)
    )
    assert float(tight.loc["x", "prior"]) > 0.05 > float(wide.loc["x", "prior"])


def plots(tree):
    few = ["x", "f", "sd(1|g)"]
    yield az.plot_trace(tree, var_names=["x", "1|g"])
    yield az.plot_forest(tree)
    if OLD:
        yield from (az.plot_ppc(tree, group=g, num_pp_samples=9) for g in ("posterior", "prior"))
        yield az.plot_dist_comparison(tree, var_names=few)
    else:
        yield from (az.plot_ppc_dist(tree, group=f"{g}_predictive") for g in ("posterior", "prior"))
        yield az.plot_prior_posterior(tree, var_names=few)
        yield az.plot_psense_dist(tree, var_names=few)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arviz_plots_it(tree):
    for _ in plots(tree):
        assert any(axes.has_data() for axes in plt.gcf().axes)
        plt.close("all")
