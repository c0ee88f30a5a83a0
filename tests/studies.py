"""Simulated studies that the tests of the answers share."""

import numpy as np
import pandas as pd

import bayeslin as bl

FLAT = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}
REML = {
    "prior": bl.Flat(),
    "sigma": bl.Flat(),
    "scale_prior": bl.Flat(),
    "correlation_prior": bl.LKJ(1),
    "method": "map",
}


def panel(n=120, levels=12, seed=0):
    """Unbalanced, uncentred rows with lines that vary by g, and intercepts by a crossed h."""
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(levels, size=n), rng.integers(6, size=n), rng.uniform(10, 20, n)
    f = rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    a, b, c = rng.normal(size=(3, max(levels, 6))) * [[2], [0.4], [1]]
    y = 5 + a[g] + (0.7 + b[g]) * (x - 15) + c[h] + (f == "b") + rng.normal(size=n)
    labels = {"g": np.char.add("g", g.astype(str)), "h": np.char.add("h", h.astype(str))}
    return pd.DataFrame({"y": y, "x": x, "f": f, **labels})
