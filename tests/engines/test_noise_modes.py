"""MAP and the evidence under a noise formula."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayeslin as bl

REML = {"prior": bl.Flat(), "sigma": bl.Flat(), "noise_prior": bl.Flat(), "method": "map"}


@pytest.mark.parametrize("gap", [9, 40, 365])
def test_a_step_far_shorter_than_the_gaps_only_changes_the_units(gap):
    rng = np.random.default_rng(2)
    d = pd.DataFrame(
        {"t": gap * np.arange(120), "y": lfilter([1], [1, -0.8], rng.normal(size=120))}
    )
    short, whole = (bl.fit("y ~ 1", d, noise=f"~ ar(t, step={k})", **REML) for k in (1, gap))
    assert short.noise["ar[1]"] ** gap == pytest.approx(whole.noise["ar[1]"], abs=1e-4)
    assert short.cov.iloc[0, 0] == pytest.approx(whole.cov.iloc[0, 0], rel=1e-3)


def test_the_evidence_of_a_mode_needs_the_rows_and_compare_has_them():
    rng = np.random.default_rng(3)
    d = pd.DataFrame({"x": rng.uniform(size=60)})
    d["y"] = d.x + np.exp(d.x) * rng.normal(size=60)
    mode, whole = (bl.fit("y ~ x", d, noise="~ x", method=m) for m in ("map", "collapsed"))
    with pytest.raises(ValueError, match=r"`noise`.*collapsed"):
        _ = mode.log_evidence
    found = bl.compare({"mode": mode}, d)["log_evidence"].iloc[0]
    assert found == pytest.approx(whole.log_evidence, abs=0.02)
