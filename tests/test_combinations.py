"""Each kind of term and prior, by each method, with and without weights, through every use.

Weights have an oracle: with sigma's prior halved, weights of 1/4 are the same model as none.
"""

import warnings
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.oracles import slow

PLAIN, NO_FORM = "x + z", "no exact posterior"
# The right side, the options, and what each method that refuses the model must say.
MODELS = {
    "category": ("x * h + offset(z)", {}, {}),
    "basis": ("bs(x, df=4, lower_bound=0, upper_bound=4)", {"prior": bl.Flat()}, {}),
    "ridge": (PLAIN, {"prior": bl.Ridge(0.5)}, {}),
    "joint": (PLAIN, {"prior": bl.MultivariateNormal(0, [[2, 1], [1, 2]])}, {}),
    "learnt": (PLAIN, {"prior": bl.Normal(0, bl.HalfNormal(2))}, {}),
    "smooth": ("s(x, k=5)", {}, {}),
    "group": ("x + (1 | g)", {}, {}),
    "slopes": ("x + (x || g)", {}, {"exact": "one learnt scale"}),
    "laplace": (PLAIN, {"prior": bl.Laplace()}, {"exact": NO_FORM, "map": "lasso"}),
    "student": (PLAIN, {"prior": bl.StudentT(3)}, {"exact": NO_FORM}),
    "horseshoe": (PLAIN, {"prior": bl.Horseshoe(1)}, {"exact": NO_FORM, "map": "corner"}),
    "numpyro": (PLAIN, {"prior": dist.Logistic(0.0, 1.0)}, {"exact": NO_FORM}),
    "robust": (PLAIN, {"likelihood": bl.StudentT(5)}, {"exact": NO_FORM}),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, g = np.r_[0, 4, rng.uniform(0, 4, 78)], rng.normal(size=80), np.arange(80) % 8
    y = 1 + x + z + rng.normal(size=8)[g] + rng.normal(size=80)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": list("ab") * 40, "w": 0.25})


def prediction_with_errors(fit, new):
    """Return `mean` and `obs_upper`, and their Monte Carlo errors or else those of rounding."""
    found, table = fit.predict(new), fit.summary()
    values = found[["mean", "obs_upper"]].to_numpy()
    if fit.method != "nuts":
        return values, 5e-8 * found[["obs_sd"]].to_numpy() * [1, 3]
    # The upper end moves with the mean, and with about twice the noise's sd.
    of_noise = 2 * found["obs_sd"] * table.sd["sigma"] / table["mean"]["sigma"]
    sds = np.column_stack([found["mean_sd"], np.hypot(found["mean_sd"], of_noise)])
    return values, sds / np.sqrt(table["ess_bulk"].min())


def assert_same_predictions(first, second, new):
    (a, error_a), (b, error_b) = (prediction_with_errors(fit, new) for fit in (first, second))
    assert (np.abs(a - b) <= 4 * np.hypot(error_a, error_b)).all()


@pytest.mark.parametrize(
    ("method", "weighted"),
    [
        ("exact", False),
        ("exact", True),
        *(slow(*case) for case in product(["map", "nuts"], [False, True])),
    ],
)
@pytest.mark.parametrize("model", MODELS)
def test_right_or_refused(data, tmp_path, model, method, weighted):
    right, options, refusals = MODELS[model]
    common = {"method": method, "seed": 0}

    def fit_of(rows, weighted=weighted):
        extra = {"weights": "w", "sigma": bl.HalfNormal(1)} if weighted else {}
        if weighted and model == "ridge":
            extra["prior"] = bl.Ridge(0.5 / 4)  # its sd follows sigma
        return bl.fit(
            f"y ~ {right}", rows, **common, **({"sigma": bl.HalfNormal(2)} | options | extra)
        )

    if method in refusals:
        with pytest.raises(ValueError, match=refusals[method]):
            fit_of(data)
        return
    fit, new = fit_of(data), data[:4]
    found = fit.predict(new)
    sd = found["obs_sd"].to_numpy()
    if weighted:
        assert_same_predictions(fit, fit_of(data, False), new)

    draws = fit.sample_predictive(new, 4000, seed=0)
    assert (np.abs(draws.mean(axis=0) - found["mean"]) < 4 * stats.sem(draws)).all()
    assert_allclose((draws < found["obs_lower"].to_numpy()).mean(axis=0), 0.025, atol=0.01)

    contrast = fit.contrast(new[:1], new[1:2], groups=["g"] * ("|" in right))
    assert_allclose(contrast["mean"], found["mean"][0] - found["mean"][1])
    assert contrast["lower"] < contrast["mean"] < contrast["upper"]

    fit.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").predict(new), found, rtol=1e-12)
    assert fit.to_arviz(data).log_likelihood["y"].shape == (4, 1000, 80)

    if model == "robust":
        with pytest.raises(ValueError, match="needs the rows"):
            fit.update(data)
    else:
        assert_same_predictions(fit.update(data[::-1]), fit_of(pd.concat([data, data])), new)

    if (model, method) == ("robust", "map"):
        with pytest.raises(ValueError, match="needs draws"):
            fit.loo(data)
    else:
        with warnings.catch_warnings(action="ignore", category=bl.ConvergenceWarning):
            left_out = fit.loo(data)
            assert len(fit.check(data)) == 7
        without = fit_of(data.drop(5)).predict(data.loc[[5]])
        assert abs(left_out["mean"][5] - without["mean"].item()) < 0.05 * sd.mean()
        assert left_out["elpd"].mean() < fit.score(data)["log_density"]

    if not weighted:
        assert bl.plot.predictive(fit, data).get_xlabel() == "x"
        assert bl.plot.residuals(fit, data).has_data()
        assert bl.plot.coefficients(fit).has_data()
        plt.close("all")
