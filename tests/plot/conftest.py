import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import bayeslin as bl


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def table():
    rng = np.random.default_rng(0)
    x, z, w = rng.uniform(0, 4, 60), rng.normal(10, 1, 60), rng.uniform(0.5, 4, 60)
    g = np.repeat(["a", "b", "c"], [15, 30, 15])
    y = np.sin(x) + z + 2 * (g == "b") + rng.normal(size=60) / np.sqrt(w)
    return pd.DataFrame({"x": x, "z": z, "g": g, "w": w, "y": y})


@pytest.fixture(scope="session")
def classical():
    """Fit so that the intervals are statsmodels'."""
    return lambda *given, **more: bl.fit(*given, prior=bl.Flat(), sigma=bl.Jeffreys(), **more)
