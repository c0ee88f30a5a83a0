"""`prior=fit.priors` gives the same fit again, and `prior_summary` says what each prior is."""

import numpy as np
import numpyro.distributions as dist
import pytest
from pandas.testing import assert_frame_equal

import bayeslin as bl
from tests.oracles import slow
from tests.studies import panel

DATA = panel(150).assign(z=lambda rows: 3 + np.sin(rows.index), t=range(150), u=[1.0, 2] * 75)
HALF = bl.HalfNormal(2)
MODELS = [
    ("x * z + f", {}, {}),
    ("0 + x * f", {}, {"prior": bl.Flat(), "sigma": 2}),
    ("x + f", {}, {"prior": bl.Ridge([1, 2, 3]), "intercept_prior": bl.Normal(0, 9)}),
    ("x + f", {}, {"prior": {"x": bl.Normal(), "*": bl.MultivariateNormal(0, [[2, 1], [1, 2]])}}),
    ("x + f", {}, {"prior": bl.Normal(0, HALF)}),
    ("x + f", {}, {"prior": {"f": bl.Normal(0, HALF)}}),
    ("x + (1 | g)", {}, {"sigma": "u"}),
    ("x + (x | g) + (1 | h)", {}, {}),
    ("x + (x + z | g)", {}, {}),
    ("x + (x | g)", {}, {"scale_prior": {"1|g": HALF}}),
    ("x + (x | g)", {}, {"correlation_prior": bl.LKJ(4)}),
    ("x + (x | g) + (0 + z + u | g)", {}, {"scale_prior": {"x|g": HALF}}),
    ("f + s(x, by=f)", {}, {"scale_prior": {"s(x, by=f)[b]": HALF}}),
    ("te(x, z)", {}, {}),
    ("x", {"noise": "~ z * f + ar(t, p=2)"}, {}),
    ("x", {"noise": "~ s(z) + f"}, {"noise_prior": {"f": bl.Normal(0, 0.5)}, "sigma": HALF}),
]
SAMPLED = [
    ("x + f", {}, {"prior": bl.Horseshoe(1), "likelihood": bl.StudentT()}),
    slow("x + f", {}, {"prior": {"f": bl.Laplace(0, [1, 2]), "x": dist.Gamma(2.0, 1.0)}}),
    slow("f", {}, {"prior": dist.Gamma(np.array([2.0, 3])), "sigma": dist.LogNormal(0.0, 1.0)}),
    slow("x + (1 | g)", {}, {"scale_prior": dist.Gamma(2.0), "likelihood": bl.StudentT(4)}),
]


@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
@pytest.mark.parametrize(("right", "model", "priors"), MODELS)
def test_a_fits_priors_give_it_again(right, model, priors, tmp_path):
    fit = bl.fit(f"y ~ {right}", DATA, method="map", **model, **priors)
    again = bl.fit(f"y ~ {right}", DATA, method="map", prior=fit.priors, **model)
    assert again.priors == fit.priors
    assert_frame_equal(again.summary(), fit.summary(), rtol=1e-5, atol=1e-6)
    summary = again.prior_summary()
    assert_frame_equal(summary.drop(columns="default"), fit.prior_summary().drop(columns="default"))
    assert not summary["default"].drop(summary.filter(like="cor(", axis=0).index).any()
    if "(x |" in right or model:
        again.save(tmp_path / "fit.nc", keep_rows=True)
        assert bl.load(tmp_path / "fit.nc").priors == fit.priors


@pytest.mark.parametrize(("right", "model", "priors"), SAMPLED)
def test_so_do_priors_that_need_nuts(right, model, priors):
    fit = bl.fit(f"y ~ {right}", DATA, prior_only=True, draws=5, **priors)
    again = bl.fit(f"y ~ {right}", DATA, prior_only=True, draws=5, prior=fit.priors)
    assert again.priors == fit.priors
    assert not fit.prior_summary()["prior"].str.contains("...", regex=False).any()


def test_the_marginal_likelihood_is_the_same_and_refit_takes_them():
    fit = bl.fit("y ~ x + (x | g)", DATA, seed=0)
    other = bl.fit("y ~ x + (x | g)", DATA, seed=0, sigma=3, prior=bl.Flat(), scale_prior=HALF)
    assert other.refit(prior=fit.priors).log_evidence == pytest.approx(fit.log_evidence, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"1|g": bl.Normal(0, HALF)}, {}, "must all be in bl.AtMeans"),
        ({"1|h": bl.Normal(0, 1)}, {}, "`scale_prior`"),
        ({"1|h": bl.AtMeans(bl.Normal(0, HALF))}, {}, "for correlated effects"),
        ({}, {"sigma": HALF}, "`sigma` has two priors"),
        ({"sigma": "known for each row"}, {}, "`sigma=`"),
    ],
)
def test_priors_that_disagree_are_refused(changes, options, message):
    priors = bl.fit("y ~ (x | g) + (1 | h)", DATA, prior_only=True, draws=5).priors
    with pytest.raises(ValueError, match=message):
        bl.fit("y ~ (x | g) + (1 | h)", DATA, prior=priors | changes, **options)


def test_the_summary_says_which_are_defaults_and_what_each_is_on():
    stated = {"prior": {"f": bl.Normal(0, 3)}, "scale_prior": {"(1 | h)": HALF}}
    fit = bl.fit("y ~ x * f + (x | g) + (1 | h)", DATA, prior_only=True, draws=5, **stated)
    table = fit.prior_summary()
    assert set(table.index) == set(fit.summary(group_effects=False).index)
    assert list(table.index[~table["default"]]) == ["f[T.b]", "f[T.c]", "sd(1|h)"]
    assert table.loc["sd(1|h)", "prior"] == repr(HALF)
    at_means = table.index[table["placed_on"].str.contains("means")]
    assert list(at_means) == ["Intercept", "sd(1|g)", "sd(x|g)", "cor(1,x|g)"]
    assert "overall" in table.loc["x", "placed_on"]
