import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin._numerics.pareto import smooth


@pytest.mark.parametrize("draws", [100, 1024])  # where both versions take tails of one length
def test_smoothing_equals_arviz(draws):
    import arviz

    log_weights = np.random.default_rng(0).normal(size=(4, draws)) * [[0.1], [1], [3], [10]]
    if arviz.__version__.startswith("0."):
        log_weights[:, ::2] = log_weights[:, 1::2]  # ties, as from a chain that stayed put
        log_weights[0, 0] = 0.9
        expected = arviz.psislw(log_weights)
    else:
        from arviz_stats.base import array_stats

        expected = array_stats.psislw(-log_weights, axis=-1)
    found, shape = smooth(log_weights)
    assert_allclose(shape, expected[1], rtol=1e-8)
    # Tied draws may share their smoothed values out in either order.
    order = np.lexsort((found, log_weights)), np.lexsort((expected[0], log_weights))
    pair = (np.take_along_axis(*each, 1) for each in zip((found, expected[0]), order, strict=True))
    assert_allclose(*pair, rtol=1e-8)


@given(st.integers(1, 200), st.sampled_from([0, 1e-15, 1, 1e4]), st.floats(-1e3, 1e3))
def test_smoothed_weights_sum_to_one_and_keep_their_order(draws, spread, shift):
    raw = np.sort(np.random.default_rng(draws).normal(size=draws)) * spread + shift
    found, shape = smooth(raw)
    assert_allclose(np.exp(found).sum(), 1)
    assert (np.diff(found) >= 0).all()
    assert not np.isnan(float(shape))


def test_loo_of_a_row_that_no_draw_changes_and_of_few_draws(five_rows):
    five_rows = pd.concat([five_rows] * 4, ignore_index=True)
    fit = bl.fit("y ~ 0 + x", five_rows, sigma=1, method="nuts", seed=0)
    assert_allclose(fit.loo(five_rows)["elpd"][0], stats.norm.logpdf(1))
    assert len(fit.check(five_rows))
    with pytest.warns(bl.ConvergenceWarning, match="effective sample size"):
        short = fit.refit(draws=20, chains=1)
    # Too few draws for importance sampling, so the closed form takes over.
    assert_allclose(short.loo(five_rows)["elpd"], fit.refit(method="exact").loo(five_rows)["elpd"])
