"""`check` on data that the model could have made."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")


def table(rng, levels, each):
    """Rows sorted by `g`, with columns that a model may use or leave out."""
    g = np.repeat(np.arange(levels), each)
    n, t = len(g), pd.Series(g).groupby(g).cumcount().to_numpy()
    h = rng.integers(8, size=n)
    series = lfilter([0.6], [1, -0.8], rng.normal(size=(levels, 40 + t.max() + 1)))
    columns = {
        "g": g,
        "year": 2000 + t,
        "id": np.arange(n),
        "site": [f"s{k}" for k in h],
        "x": rng.normal(5, 1, n),
        "z": rng.uniform(0, 4, levels)[g],
        "arm": rng.choice(["a", "b", "c"], n),
        "se": rng.uniform(0.1, 0.5, n),
        "count": rng.integers(1, 3, n),
    }
    hidden = {
        "e": rng.normal(size=n),
        "u": rng.normal(size=levels)[g],
        "v": rng.normal(size=levels)[g],
        "w": rng.normal(size=8)[h],
        "r": rng.normal(size=n),
        "ar": series[g, 40 + t],
    }
    return pd.DataFrame(columns), hidden


KNOWN, AR = {"sigma": "se"}, {"noise": "~ ar(year, by=g)"}
MIXED = np.tile([1, 1, 2, 30], 8)
# The formula's right side, the true response, the levels of g, their rows, and the options.
KINDS = {
    "small": ("x", "x + e", 12, 1, {}),
    "cell means": ("0 + z + arm", "3 * z + e", 60, 1, {}),
    "regression": ("x + z + arm", "x - z + e", 100, 3, {}),
    "large": ("x + z", "x + e", 1000, 5, {}),
    "many columns": ("x + z + arm + site + poly(se, 4)", "x + e", 40, 1, {}),
    "weights": ("x", "x + e / sqrt(se)", 80, 1, {"weights": "se"}),
    "counts": ("x + arm", "x + e", 0, 0, {"counts": "count"}),
    "common effect": ("1", "0.3 + se * e", 40, 1, KNOWN),
    "random effects": ("1 + (1 | g)", "0.3 * u + se * e", 40, 1, KNOWN),
    "few studies": ("1 + (1 | g)", "0.3 * u + se * e", 7, 1, KNOWN),
    "no heterogeneity": ("z + (1 | g)", "se * e", 60, 1, KNOWN),
    "meta-regression": ("z + (1 | g)", "z + u + se * e", 400, 1, KNOWN),
    "three levels": ("1 + (1 | g) + (1 | id)", "u + 0.2 * r + se * e", 30, 3, KNOWN),
    "fixed effects panel": ("x + C(g) + C(year)", "x + 3 * u + e", 30, 4, {}),
    "fixed pairs": ("x + C(g)", "x + 3 * u + e", 40, 2, {}),
    "panel": ("x + z + (1 | g)", "x + z + 2 * u + e", 30, 6, {}),
    "series": ("x + year", "x + ar", 1, 150, AR),
    "panel with ar": ("x + z", "x + ar", 25, 8, AR),
    "groups with ar": ("x + (1 | g)", "x + u + ar", 25, 8, AR),
    "one-row groups": ("x + (1 | g)", "x + u + e", 150, 1, {}),
    "pairs": ("x + z + (1 | g)", "x + z + 5 * u + e", 100, 2, {}),
    "pairs, known sds": ("z + (1 | g)", "z + 3 * u + se * e", 100, 2, KNOWN),
    "unequal groups": ("x + (1 | g)", "x + 8 * u + e", 32, MIXED, {}),
    "correlated slopes": ("x + (x | g)", "x + 2 * u + (u + v) * (x - 5) + e", 40, 4, {}),
    "crossed": ("x + (1 | g) + (1 | site)", "x + 2 * u + w + e", 40, 4, {}),
    "smooth": ("s(x)", "3 * sin(2 * x) + e", 200, 1, {}),
    "flat smooth": ("s(x)", "e", 80, 1, {}),
    "smooth and groups": ("s(x) + (1 | g)", "sin(2 * x) + u + e", 20, 6, {}),
    "noise by number": ("x", "x + e * exp(z / 2)", 150, 1, {"noise": "~ z"}),
    "noise by level": ("x + arm", "x + e * (1 + 2 * (arm == 'a'))", 90, 1, {"noise": "~ arm"}),
}


def failures(kind, seed, method="auto"):
    right, truth, levels, each, options = KINDS[kind]
    data, hidden = table(np.random.default_rng(seed), levels or 150, each if levels else 1)
    data["y"] = data.assign(**hidden).eval(truth, engine="python")
    if kind == "counts":  # a tally of a rounded response
        data = data.assign(x=data.x.round(), y=(data.x.round() + 3 * hidden["e"]).round())
        data = data[["x", "arm", "y"]].value_counts().reset_index()
    found = bl.fit(f"y ~ {right}", data, method=method, seed=0, **options).check(data)
    return found["finding"][~found["ok"]].to_dict()


@pytest.mark.parametrize("method", ["auto", "map"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_right_model_passes(kind, method):
    assert not failures(kind, 0, method)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "map"])
def test_at_most_two_in_a_hundred_fail(method):
    failed = {k: sum(bool(failures(k, seed, method)) for seed in range(1, 13)) for k in KINDS}
    assert sum(failed.values()) <= 0.02 * 12 * len(KINDS), failed
    assert max(failed.values()) <= 2, failed  # at a rate of 2%, more has a chance of 0.002
