"""One small model of each kind, on simulated rows."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslin as bl

FUNCTIONS = {"waves": lambda x, k: np.sin(np.outer(x, np.arange(1, k + 1)))}
CHAINS = {"draws": 25, "chains": 2, "seed": 2**127 + 5}


def table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.uniform(0, 3, n), "z": rng.normal(size=n)})
    rows["u"] = rng.uniform(1, 2, n)
    rows["g"] = np.resize(["a", "b/c", "é", 'd"', "e"], n)
    rows["h"] = rng.choice(["low", "high"], n)
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n), unit="D")
    rows["w"], rows["k"] = rng.uniform(0.5, 2, n), rng.integers(1, 4, n)
    effect = np.resize([0.6, -0.5, 0.1, 0.9, -1.0], n)
    rows["y"] = 4 + np.sin(2 * rows.x) + 0.5 * rows.z + effect + rng.normal(0, 0.3, n)
    return with_responses(rows)


def with_responses(rows):
    """Add a response for each likelihood, all from y."""
    grade = pd.cut(rows.y, [-np.inf, 3.5, 4.5, np.inf], labels=["poor", "fair", "good"])
    count = np.maximum(np.round(3 * rows.y) - 9, 0) * (rows.w > 0.9)
    won = np.minimum(count, 5)
    others = {"share": 1 / (1 + np.exp(4 - rows.y)), "ended": rows.u < 1.8, "grade": grade}
    answer = np.where(rows.y > 4, "yes", "no")
    return rows.assign(answer=answer, visits=count, won=won, lost=5 - won, **others)


def new_rows():
    """Written out, since NumPy does not promise that a seed keeps its numbers."""
    numbers = {"x": [0.4, 1.5, 2.6], "z": [-0.7, 0.2, 1.1], "u": [1.2, 1.9, 1.5]}
    numbers |= {"w": [0.8, 1.0, 1.7], "k": [1, 3, 2], "y": [4.6, 3.9, 4.1]}
    days = pd.to_datetime(["2024-01-20", "2024-02-11", "2024-03-05"])
    labels = {"g": ["a", "b/c", "é"], "h": ["low", "high", "low"], "day": days}
    return with_responses(pd.DataFrame(numbers | labels | {"item": [0, 3, 7]}))


def answers(fit):
    """What a user sees of a fit, as plain data."""
    predictions = fit.predict(new_rows())
    return {
        "method": fit.method,
        "n": fit.n,
        "formula": fit.formula,
        "names": list(fit.coef.index),
        "coef": fit.coef.tolist(),
        "sd": np.sqrt(np.diag(fit.cov)).tolist(),
        "scales": [fit.sigma, *fit.scales] if fit.sigma else fit.summary().iloc[:, 0].tolist(),
        "diagnostics": {key: float(value) for key, value in dict(fit.diagnostics).items()},
        "predictions": {name: column.tolist() for name, column in predictions.items()},
    }


def _numpyro(rows):
    import numpyro.distributions as dist

    priors = {"x": dist.Logistic(0.0, 2.0), "z": dist.TruncatedNormal(0.0, 1.0, low=0.0)}
    return bl.fit("y ~ x + z", rows, prior=priors, sigma=dist.LogNormal(0.0, 1.0), **CHAINS)


def _formula(formula, **options):
    return lambda rows: bl.fit(formula, rows, **(CHAINS | options))


def _series(rows):
    days = pd.Timestamp("2024-01-07") + pd.to_timedelta(rows.index // 5, unit="D")
    priors = {"sigma": bl.HalfNormal(0.5), "noise_prior": bl.Normal(0, 0.15)}
    return _formula("y ~ x + z", noise="~ h + ar(day, p=2, by=g)", **priors)(rows.assign(day=days))


def _crossed(**options):
    """No subject meets an item twice, so each combination of levels is one row."""
    model = _formula("y ~ x + (1 | g) + (1 | item)", **options)
    halves = np.repeat(["low", "high"], 30)
    return lambda rows: model(rows.assign(item=rows.index // 5, h=halves))


def _panel(rows):
    days = pd.Timestamp("2024-01-07") + pd.to_timedelta(rows.index // 10, unit="D")
    labels = np.resize([*rows.g[:5], *"pqrst"], len(rows))
    return _formula("y ~ x", noise="~ ar(day, by=g)")(rows.assign(day=days, g=labels))


def _decimal_commas(rows):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(path := Path(folder) / "rows.csv", sep=";", decimal=",", index=False)
        return _formula("y ~ x + h")(path)


MODELS = {
    "conjugate": _formula(
        "y ~ x + z",
        prior=bl.Ridge([[2, 0.5], [0.5, 1]], loc=[0, 1]),
        intercept_prior=bl.Ridge(0.01),
        sigma=bl.InverseGammaOnVariance(2, 1),
    ),
    "default": _formula("log(y) ~ x * h + g"),
    "flat": _formula("y ~ 0 + C(g) + x + offset(z)", prior=bl.Flat(), sigma=bl.Jeffreys()),
    "map": _formula(
        "y ~ x + z",
        prior=bl.MultivariateNormal(0, [[1, 0.3], [0.3, 2]]),
        sigma=bl.HalfCauchy(1),
        method="map",
    ),
    "nuts": _formula("y ~ x + z", sigma=bl.HalfNormal(2), method="nuts", warmup=150),
    "bases": _formula(
        "y ~ bs(x, df=4) + cr(z, df=3, constraints='center') + poly(u, 2) + scale(w) + center(k)"
        " + fourier(day, 'week') + rbf(x, z, k=2) + sigmoid(u, k=2) + exp_basis(w, k=2)"
        " + C(g, contr.sum) + poly(w, k, degree=2, raw=True) + I(x**2 / 2)"
    ),
    "smooth": _formula("y ~ s(x, k=6) + z"),
    "groups": _formula("y ~ x + (1 | g)", scale_prior={"(1 | g)": bl.Exponential(1)}),
    "groups_nuts": _formula("y ~ x + (x || g)"),
    "weights": _formula("y ~ x + z", weights="w", counts="k", prior={"z": bl.Normal(1, 0.5)}),
    "row_sigma": _formula("y ~ x + z", sigma="u", missing="raise"),
    "arrays": lambda rows: bl.fit(rows[["x", "z"]], rows.y.rename("yield"), sigma=0.5, **CHAINS),
    "student": _formula(
        "y ~ x + z",
        likelihood=bl.StudentT(),
        prior=bl.Laplace(0, 2),
        intercept_prior=bl.AtMeans(bl.StudentT(3, 4, 5)),
    ),
    "horseshoe": _formula("y ~ x + z + u + w", prior=bl.Horseshoe(1)),
    "numpyro": _numpyro,
    "own": _formula("y ~ waves(x, 2) + z", functions=FUNCTIONS),
    "dated": _formula("y ~ day * h + x * z * u"),
    "powers": _formula("y ~ x + I(x**2) + poly(u, 3, raw=True) + (1 | g)"),
    "cells": _formula("y ~ 0 + g + day + g:x", method="map"),
    "crossed_nuts": _formula("y ~ s(x, k=5) + z * u + (1 | g) + (1 | h)"),
    "groups_map": _formula("y ~ x * z + (x || g)", method="map"),
    "large_errors": _formula("y ~ x", sigma=20.0),
}

# What format 1 cannot hold.
MODELS_2 = {
    "overall": _formula("y ~ day * h + x * z"),
    "refined": _formula("y ~ poly(I(x + 30), 6, raw=True)", prior=bl.Flat()),
    "correlated": _formula("y ~ x + (x | g) + (1 | h)", method="collapsed"),
    "correlated_map": _formula("y ~ h + (h | g)", correlation_prior={"g": bl.LKJ(3)}, method="map"),
    "correlated_nuts": _formula("y ~ x + (x | g)", method="nuts"),
    "smooths": _formula("y ~ s(x, by=h, k=5) + s(day, period='week', k=4)", method="collapsed"),
    "surface": _formula("y ~ s(x, z, k=4)", method="collapsed"),
    "noise_levels": _formula("y ~ x + z", noise="~ h", noise_prior=bl.Normal(0, 1), weights="w"),
    "noise_smooth": _formula("y ~ x + (1 | g)", noise="~ s(x, k=4)", method="map"),
    "series": _series,
    "uneven_series": _formula("y ~ x + z", noise="~ ar(u, by=g)", method="map"),
}


def _likelihood(formula, likelihood, method="collapsed", **options):
    return _formula(formula, likelihood=likelihood, method=method, **options)


LIKELIHOODS = {
    "binary": _likelihood("answer ~ x + (1 | g)", "binomial"),
    "binary_map": _likelihood("answer ~ x + (1 | g) + (1 | h)", "binomial", "map", link="probit"),
    "binary_arrays": lambda rows: bl.fit(
        rows[["x", "z"]], rows.y > 4, likelihood="binomial", method="collapsed", **CHAINS
    ),
    "binary_nuts": _likelihood("answer ~ x + (1 | g)", "binomial", "nuts"),
    "ordinal_nuts": _likelihood("grade ~ x + z", "ordinal", "nuts", prior=bl.Laplace(0, 2)),
    "trials": _likelihood("cbind(won, lost) ~ s(x, k=5)", "binomial", link="cloglog", counts="k"),
    "poisson": _likelihood("visits ~ z + offset(log(u)) + (z | g)", "poisson"),
    "negative_binomial": _likelihood(
        "visits ~ x + z", "negative_binomial", likelihood_prior={"shape": bl.Exponential(0.1)}
    ),
    "gamma": _likelihood("y ~ x + h", "gamma", likelihood_prior={"shape": 20}),
    "beta": _likelihood("share ~ x + z", "beta", "map", prior=bl.Flat()),
    "ordinal": _likelihood("grade ~ z + (1 | g)", "ordinal"),
    "ordinal_map": _likelihood("grade ~ x + z", "ordinal", "map", prior=bl.Flat()),
    "weibull": _likelihood("Surv(y, ended) ~ x + z", "weibull"),
    "lognormal": _likelihood("censored(y, high=5) ~ 1", "lognormal", sigma=bl.HalfNormal(1)),
    "tobit": _likelihood("censored(y, low=3) ~ 0 + h + z", None),
    "extra_zeros": _likelihood("visits ~ z", "zero_inflated_poisson"),
    "extra_zeros_map": _likelihood("visits ~ z", "zero_inflated_negative_binomial", "map"),
}

# What is new in format 3.
MODELS_3 = LIKELIHOODS | {
    "accuracy": _formula("y ~ x + (x | g)", method="collapsed"),
    "pooled_crossed": _crossed(),
    "pooled_noise": _crossed(noise="~ h", method="map"),
    "pooled_nodes": _formula("y ~ x + z", noise="~ u"),
    "pooled_series": _panel,
    "reading": _decimal_commas,
    "support": _formula("y ~ s(x, k=5) + bs(z, df=4)", method="map"),
    "own_draws": _formula("y ~ x + (1 | g)", method="nuts"),
}
