"""Draws and predictions from a weighted sample of the hyperparameters."""

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin._posterior import weighted


@pytest.mark.parametrize("seconds", [60, 0.03, 0])
def test_draws_are_joint_however_few_can_be_solved(monkeypatch, seconds):
    """Given its sd, the squares of 80 weakly measured effects average to about sd²."""
    rng = np.random.default_rng(5)
    d = pd.DataFrame({"a": rng.integers(80, size=300), "b": rng.integers(9, size=300)})
    d["y"] = rng.normal(0, 0.2, 80)[d.a] + rng.normal(0, 2, 9)[d.b] + rng.normal(size=300)
    fitted = bl.fit("y ~ 1 + (1 | a) + (1 | b)", d)._fitted
    monkeypatch.setattr(weighted, "_EXPORT_SECONDS", seconds)
    phi, hyper = fitted.posterior.sample(rng, 2000)
    effects = phi[:, [name.startswith("1|a[") for name in fitted.names]]
    place = {name: k for k, name in fitted.hyper_names.items()}["sd(1|a)"]
    ratios = np.sqrt((effects**2).mean(axis=1)) / hyper[:, place]
    assert ratios.std() < 1.3 / np.sqrt(2 * 80)


@pytest.mark.parametrize("noise", ["~ x", "~ s(x, k=4)", "~ ar(t)"])
def test_many_rows_predict_as_few_do_once_the_training_rows_are_gone(noise):
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"x": rng.uniform(size=150), "t": rng.uniform(0.3, 2, 150).cumsum()})
    d["y"] = d.x + np.exp(d.x) * rng.normal(size=150)
    fit = bl.fit("y ~ x", d, noise=noise)
    new = pd.DataFrame({"x": rng.uniform(0.05, 0.95, 2500), "t": 500.0})
    few, many = fit.predict(new[:50]), fit.predict(new)[:50]
    assert (abs(many - few).max(axis=1) < 0.01 * few["mean_sd"]).all()
