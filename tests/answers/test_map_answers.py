"""MAP's answers: the curve from the curvature, and plug-in observations, left out as by a refit."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._diagnostics import plug_in_loo
from tests.dense_multilevel import PRIORS, table
from tests.studies import REML, panel

PLAIN = {name: PRIORS[name] for name in ("prior", "intercept_prior", "sigma")}
NEW = pd.DataFrame({"x": [11.0, 25.0], "f": "a", "t": 0})


def test_the_curves_sd_is_that_of_least_squares_at_the_maximum_likelihood_sigma():
    data = panel(40)
    fit = bl.fit("y ~ x", data, prior=bl.Flat(), sigma=bl.Flat(), method="map")
    found, peer = fit.predict(NEW), smf.ols("y ~ x", data).fit().get_prediction(NEW)
    assert_allclose(found["mean_sd"], peer.se_mean * np.sqrt(38 / 40))
    assert_allclose(found["obs_sd"], fit.sigma)
    assert "plug-in" in repr(fit)


@pytest.mark.parametrize(
    ("right", "noise"), [("x + (1 | g)", None), ("x + (x | g)", None), ("x + (1 | g)", "~ f")]
)
def test_the_curve_and_its_draws_follow_cov_and_observations_do_not(right, noise):
    fit, rows = bl.fit(f"y ~ {right}", panel(), noise=noise, **REML), np.vander(NEW["x"], 2, True)
    found = fit.predict(NEW, groups="population")
    assert_allclose(found["mean_sd"] ** 2, np.diag(rows @ fit.cov.to_numpy()[:2, :2] @ rows.T))
    own = NEW.assign(g="g1")
    assert_allclose(fit.predict(own)["obs_sd"], fit.sigma)
    for noisy, column in ((False, "mean_sd"), (True, "obs_sd")):
        draws = fit.sample_predictive(own, 5000, 0, noisy)
        assert_allclose(draws.std(axis=0), fit.predict(own)[column], rtol=4 / 10_000**0.5)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + z", {"prior": bl.Flat(), "sigma": bl.Flat()}),
        ("x + z", PLAIN),
        ("x + (1 | g)", PLAIN | {"scale_prior": PRIORS["scale_prior"]}),
        ("x + (x | g)", REML),
        ("x", PLAIN | {"noise": "~ f", "noise_prior": bl.Normal(0, 0.5)}),
    ],
)
@pytest.mark.filterwarnings("ignore:In `noise`, .* has one row")
def test_a_row_is_scored_as_by_a_refit(right, options):
    data = table(40, seed=2).assign(c=np.arange(40) % 2 + 1)
    data.loc[0, "g"], data.loc[2, "y"] = "alone", 9
    options = {"weights": "w", "counts": "c", "method": "map"} | options
    found = bl.fit(f"y ~ {right}", data, **options).loo(data)
    for k in range(7):
        rest = bl.fit(f"y ~ {right}", data.assign(c=data["c"] - (data.index == k)), **options)
        expected = rest.predict(data.loc[[k]])["mean"][k], rest.score(data.loc[[k]])["log_density"]
        assert_allclose(found.loc[k, ["mean", "elpd"]], expected, atol=0.01)


@pytest.mark.parametrize("noise", [None, "~ ar(t, by=g)"])
@pytest.mark.parametrize("by", ["g", "top"])
def test_a_group_has_the_joint_density_of_a_refits_estimates(by, noise):
    data = table(240, seed=1, g=40)
    data["t"] = data.groupby("g").cumcount()
    options = REML | {"noise": noise} | ({"noise_prior": bl.Flat()} if noise else {})
    found = bl.fit("y ~ x + (x | g) + (1 | k)", data, **options).loo(data, by=by)
    for level in found.index[::6][:5]:
        own = data[data[by] == level]
        rest = bl.fit("y ~ x + (x | g) + (1 | k)", data.drop(own.index), **options)
        a, b = rest.scales[["sd(1|g)", "sd(x|g)"]]
        across, z = a * b * rest.correlations.iloc[0], np.vander(own["x"], 2, True)
        lags = abs(np.subtract.outer(*[own["t"].to_numpy()] * 2))
        cov = z @ [[a**2, across], [across, b**2]] @ z.T
        cov += rest.sigma**2 * rest.noise.get("ar[1]", 0.0) ** lags
        mean = rest.predict(own, groups=["k"])["mean"]
        distribution = stats.multivariate_normal(
            mean, cov * np.equal.outer(*[own["g"].to_numpy()] * 2)
        )
        assert_allclose(
            found.loc[level, ["mean", "elpd"]],
            [mean.mean(), distribution.logpdf(own["y"])],
            atol=0.03,
        )


def test_map_does_not_outscore_the_posterior_on_few_rows():
    data = table(12)
    fits = {m: bl.fit("y ~ poly(x, 3) + z", data, method=m) for m in ("map", "exact")}
    assert list(bl.compare(fits, data).index) == ["exact", "map"]


def test_what_cannot_be_refitted_is_refused_with_a_way_out(monkeypatch):
    data = table().assign(t=range(48))
    fit = bl.fit("y ~ x", data, noise="~ ar(t)", method="map")
    with pytest.raises(ValueError, match=r'MAP on a part of an autoregressive.*method="auto"'):
        fit.loo(data)
    assert len(fit.check(data))
    assert np.isfinite(bl.fit("y ~ x", data, noise="~ ar(t)").loo(data)).all(axis=None)
    monkeypatch.setattr(plug_in_loo, "_MOST_SECONDS", 0)
    with pytest.raises(ValueError, match="refits"):
        bl.fit("y ~ x", data, method="map").loo(data)


def test_a_mode_near_a_bound_has_no_interval_that_passes_it(tmp_path):
    data = table().eval("y = z + w / 3")
    prior = {"x": dist.HalfNormal(1.0), "z": dist.HalfNormal(5.0)}
    with pytest.warns(bl.ConvergenceWarning, match="`x` is so near a bound"):
        bl.fit("y ~ x + z", data, prior=prior, method="map").save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    summary = fit.summary()
    assert summary.loc["x"].isna().tolist() == [False, True, True, True]
    assert 0 < summary.loc["z", "lower"] < 1 < summary.loc["z", "upper"]
    assert fit.cov["x"].isna().all()
    assert fit.slopes("x", data)["lower"].isna().all()
    assert_allclose(fit.slopes("z", data).iloc[0], summary.loc["z"])
    assert_allclose(fit.predict(data)["obs_sd"], fit.sigma)
    for draws in (fit.to_arviz, lambda: fit.sample_predictive(data, noise=False)):
        with pytest.raises(ValueError, match="passes a bound"):
            draws()
