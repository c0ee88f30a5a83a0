from functools import partial

import numpy as np
import pytest

from bayeslin._classic.local import local, neighbors


@pytest.mark.parametrize("method", [local, partial(local, span=0.25), neighbors])
@pytest.mark.slow
def test_95_percent_intervals_cover_about_95_percent(method):
    rng, curve, observed = np.random.default_rng(0), [], []
    for _ in range(60):
        x, at = rng.uniform(size=(2, 200))
        truth = np.sin(2 * np.pi * at)
        found = method(x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, 200)).predict(at)
        fresh = truth + rng.normal(0, 0.3, 200)
        curve.append((found.mean_lower < truth) & (truth < found.mean_upper))
        observed.append((found.obs_lower < fresh) & (fresh < found.obs_upper))
    assert np.mean(observed) == pytest.approx(0.95, abs=0.01)
    assert np.mean(curve) == pytest.approx(0.95, abs=0.035)
