"""How often a smooth's 95% band, under the default priors, covers a fixed true curve."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeslin as bl

RUNS = 40
# A smooth and its truth, then the same smooth's straight part and a truth that lies in that.
CASES = {
    "by level": ("s(a, by=g, k=12)", "np.sin(3 * a * (1 + v)) + v", "a * g", "3 * a * v"),
    "by number": ("s(a, k=10) + s(a, by=b, k=10)", "a**2 + b * np.sin(5 * a)", "a * b", "a * b"),
    "cycle": ("s(a, period=0.4)", "np.exp(np.sin(5 * np.pi * a))", "1", "1 + 0 * a"),
    "surface": ("te(a, b, k=7)", "2 * np.exp(-8 * (a - b) ** 2) * a", "a * b", "a + 2 * a * b"),
}


def simulate(truth, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 300))
    v = np.arange(300) % 2
    mean = eval(truth, {"np": np, "a": a, "b": b, "v": v})
    return pd.DataFrame(
        {"a": a, "b": b, "g": np.where(v, "v", "u"), "y": rng.normal(mean, 0.3)}
    ), mean


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_bands_cover_the_truth(case):
    right, truth, *_ = CASES[case]
    covered = []
    for seed in range(RUNS):
        data, mean = simulate(truth, seed)
        found = bl.fit(f"y ~ {right}", data).predict(data)
        covered.append(((found["mean_lower"] < mean) & (mean < found["mean_upper"])).mean())
    # A truth that is smoother than the prior's curves is covered a little more often than stated.
    assert 0.95 - 3 * stats.sem(covered) < np.mean(covered) < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_straight_truth_gives_a_nearly_straight_fit(case):
    right, _, straight, truth = CASES[case]
    distances = []
    for seed in range(RUNS // 2):
        data = simulate(truth, seed)[0]
        found, line = (bl.fit(f"y ~ {each}", data).predict(data) for each in (right, straight))
        distances.append(np.sqrt(np.mean((found["mean"] - line["mean"]) ** 2)))
    assert np.mean(distances) < 0.1 * 0.3
