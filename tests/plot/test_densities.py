import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.plot.drawn import key, line, parts


def test_methods_overlays_the_textbook_posteriors(table, classical):
    axes = bl.plot.methods(classical("y ~ x", table), seed=0)
    model = smf.ols("y ~ x", table).fit()
    variance = stats.invgamma(58 / 2, scale=model.ssr / 2)
    densities = [stats.t(58, *pair).pdf for pair in zip(model.params, model.bse, strict=True)]
    densities.append(lambda sigma: 2 * sigma * variance.pdf(sigma**2))
    modes = [*model.params, np.sqrt(model.ssr / 61)]
    assert [ax.get_xlabel() for ax in axes] == ["Intercept", "x", "sigma"]
    assert key(axes[0].figure) == ["closed form", "MAP", "NUTS"]
    for ax, density, mode in zip(axes, densities, modes, strict=True):
        at, height = line(ax, "exact")
        assert_allclose(height, density(at), rtol=0.01)
        assert line(ax, "map")[0, 0] == pytest.approx(mode)
        heights, edges, _ = parts(ax, "nuts")[0].get_data()
        expected = density((edges[1:] + edges[:-1]) / 2) * np.diff(edges)
        # Kolmogorov's 99.9% bound, for an effective sample of 1,000.
        assert np.abs(np.cumsum(heights * np.diff(edges) - expected)).max() < 1.95 / np.sqrt(1000)


def test_a_narrow_prior_is_drawn_beside_its_posterior(table):
    fit = bl.fit("y ~ 0 + x", table, prior=bl.Normal(1, 0.5), sigma=10)
    (ax,) = bl.plot.prior_posterior(fit)
    precision = 4 + (table.x**2).sum() / 100
    mean = (4 + table.x @ table.y / 100) / precision
    at, height = line(ax, "posterior")
    assert_allclose(height, np.exp(-precision * (at - mean) ** 2 / 2), atol=1e-3)
    at, height = line(ax, "prior")
    assert_allclose(height, np.exp(-2 * (at - 1) ** 2), atol=0.04)
    assert at[0] < 0


def test_an_improper_prior_is_refused(table, classical):
    with pytest.raises(ValueError, match="improper"):
        bl.plot.prior_posterior(classical("y ~ x", table))


@pytest.mark.slow
def test_panels_are_limited_and_can_be_chosen():
    rng = np.random.default_rng(0)
    fit = bl.fit(rng.normal(size=(50, 20)), rng.normal(size=50))
    axes = bl.plot.prior_posterior(fit)
    assert (len(axes), axes[-1].get_xlabel()) == (16, "sigma")
    assert "first 15 of 21" in axes[0].figure.get_supxlabel()
    mine = pyplot.subplots(1, 2)[1]
    assert list(bl.plot.prior_posterior(fit, ["x19", "sigma"], mine)) == list(mine)
    with pytest.raises(ValueError, match="2 axes"):
        bl.plot.prior_posterior(fit, ax=mine)
    with pytest.raises(ValueError, match="'sgima', which is not among"):
        bl.plot.prior_posterior(fit, "sgima")
