"""Leave-one-out under a noise formula, against the evidence of a fit without the row."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayeslin as bl


@pytest.mark.parametrize("noise", ["~ x", "~ ar(t)", "~ x + ar(t, p=2)"])
def test_a_gross_outlier_is_left_out_as_refitting_would(noise):
    rng = np.random.default_rng(7)
    d = pd.DataFrame({"x": rng.normal(size=40), "t": np.arange(40)})
    d["y"] = d.x + lfilter([1], [1, -0.5], rng.normal(size=40)) + 25 * (d.t == 11)
    priors = {
        "prior": bl.Normal(0, 5),
        "intercept_prior": bl.Normal(0, 5),
        "sigma": bl.HalfCauchy(2),
        "noise_prior": bl.Normal(0, 1),
    }
    whole, rest = (bl.fit("y ~ x", rows, noise=noise, **priors) for rows in (d, d.drop(11)))
    expected = whole.log_evidence - rest.log_evidence
    assert whole.loo(d)["elpd"][11] == pytest.approx(expected, abs=0.1)
