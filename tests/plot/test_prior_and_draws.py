"""Every plot draws a fit of the prior, and one of a user's draws, or refuses by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.plot.drawn import band, line, parts

FORMULA = "y ~ x + (1 | g)"
PLOTS = {
    "predictive": lambda data: (data,),
    "panels": lambda data: (data, "g"),
    "predictive_check": lambda data: (data,),
    "term": lambda data: ("x", data),
    "means": lambda data: ("x", data),
    "coefficients": lambda data: (),
    "group_effects": lambda data: ("g",),
    "residuals": lambda data: (data,),
    "prior_posterior": lambda data: (),
    "qq": lambda data: (data,),
    "methods": lambda data: (),
}
REFUSED = {"prior": ("residuals", "prior_posterior", "qq", "methods"), "draws": ("qq", "methods")}


@pytest.fixture(scope="module")
def fits(table):
    model, rng = bl.models.from_formula(FORMULA, table), np.random.default_rng(0)
    draws = {name: rng.uniform(1, 2, (200, *shape)) for name, shape in model.sites.items()}
    prior = bl.fit(FORMULA, table, prior_only=True, seed=0, draws=100)
    return {"prior": prior, "draws": model.with_draws(draws)}


@pytest.mark.parametrize("kind", REFUSED)
@pytest.mark.parametrize("name", PLOTS)
def test_it_draws_or_refuses(table, fits, kind, name):
    arguments, options = PLOTS[name](table), {"at": [0, 1]} if name == "means" else {}
    if name in REFUSED[kind]:
        with pytest.raises(ValueError, match=f"`plot.{name}`"):
            getattr(bl.plot, name)(fits[kind], *arguments)
        return
    for ax in np.ravel(getattr(bl.plot, name)(fits[kind], *arguments, **options)):
        assert ax.lines
        assert all(np.isfinite(each.get_xydata()).all() for each in ax.lines)


def test_a_prior_with_no_mean_and_no_response(table):
    planned = table[["x"]]
    priors = {"prior": bl.StudentT(1, 2, 0.1), "intercept_prior": bl.Normal(0, 0.01), "sigma": 1.0}
    fit = bl.fit("y ~ x", planned, prior_only=True, seed=0, **priors)
    ax = bl.plot.predictive(fit, planned, prob=0.5)
    at, centre = line(ax, "curve")
    _, lower, upper = band(ax, "mean")
    assert parts(ax, "rows") == []
    assert ((lower < centre) & (centre < upper)).all()
    # The median of 4,000 Cauchy draws has the standard error pi * scale / (2 * sqrt(4000)).
    assert_allclose(np.polyfit(at, centre, 1)[0], 2, atol=4 * 0.0025)
