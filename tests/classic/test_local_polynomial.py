import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.nonparametric.kernel_regression import KernelReg

from bayeslin import DataWarning, ExtrapolationWarning
from bayeslin._classic.local import local
from bayeslin.datasets import sine


def surface(n, d):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (n, d))
    return x, np.sin(3 * x).sum(axis=1) + rng.normal(0, 0.2, n), rng.uniform(-1, 1, (15, d))


@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
@pytest.mark.parametrize(
    ("n", "d", "bandwidth"), [(80, 1, 0.1), (5000, 1, 0.01), (80, 3, 0.5), (80, 2, [0.3, 0.9])]
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_matches_statsmodels_kernel_regression(n, d, bandwidth, degree, kind):
    x, y, new = surface(n, d)
    expected = KernelReg(y, x, "c" * d, kind, bw=np.broadcast_to(bandwidth, d)).fit(new)[0]
    assert_allclose(local(x, y, bandwidth, degree=degree).predict(new)["mean"], expected, atol=1e-9)


def test_matches_r_loess_on_the_motorcycle_data(reference):
    r = json.loads((reference / "textbook" / "r_fits.json").read_text())["mcycle_loess"]
    data = pd.read_csv(reference / "textbook" / "mcycle.csv")
    fit = local("accel ~ times", data, span=r["span"], degree=r["degree"])
    assert_allclose(fit.predict({"times": r["at"]})["mean"], r["mean"], atol=1e-9)


@pytest.mark.parametrize(
    ("span", "expected"),
    [(0.5, [-2.775812820502, -16.668240766156]), (2, [-3.101642771684, -17.494615150906])],
)
def test_matches_r_loess_in_two_predictors_of_unlike_size(span, expected):
    """From R 4.2.2: loess(y ~ a + b, span = span, degree = 2, surface = "direct")."""
    i = np.arange(1, 41)
    a, b = np.sin(i), 50 * np.cos(i**2)
    fit = local("y ~ a + b", {"a": a, "b": b, "y": a * b + i % 7}, span=span, degree=2)
    found = fit.predict({"a": [-0.5, 0.7], "b": [10, -30]})
    assert_allclose(found["mean"], expected, atol=1e-9)
    assert np.isfinite(found).all(axis=None)


@pytest.mark.parametrize("degree", [2, 3])
def test_higher_degrees_match_weighted_polyfit(degree):
    data, at = sine(60), np.linspace(0, 1, 7)
    roots = np.exp(-((data.x.to_numpy() - at[:, None]) ** 2) / (4 * 0.1**2))
    expected = [
        np.polyfit(data.x - a, data.y, degree, w=w)[-1] for a, w in zip(at, roots, strict=True)
    ]
    found = local("y ~ x", data, 0.1, degree=degree).predict({"x": at})
    assert_allclose(found["mean"], expected, atol=1e-9)


def test_a_huge_bandwidth_gives_the_classical_intervals():
    data, new = sine(12), pd.DataFrame({"x": [0.1, 0.5, 0.9]})
    expected = smf.ols("y ~ x", data).fit().get_prediction(new).summary_frame(alpha=0.2)
    found = local("y ~ x", data, 1e9).predict(new, prob=0.8)
    assert_allclose(found.drop(columns="obs_sd"), expected, rtol=1e-9)


def brute_force_loo(x, y, bandwidth):
    errors = []
    for i in range(len(y)):
        gap, rest = np.delete(x, i) - x[i], np.delete(y, i)
        errors.append(y[i] - np.polyfit(gap, rest, 1, w=np.exp(-(gap**2) / 4 / bandwidth**2))[1])
    return np.sqrt(np.mean(np.square(errors)))


def test_the_chosen_bandwidth_minimises_leave_one_out_error():
    data = sine(80)
    fit, x, y = local("y ~ x", data), data.x.to_numpy(), data.y.to_numpy()
    assert fit.loo_rmse == pytest.approx(brute_force_loo(x, y, fit.bandwidth), rel=1e-9)
    assert all(fit.loo_rmse < brute_force_loo(x, y, b) for b in np.geomspace(0.02, 2, 25))


@pytest.mark.parametrize(("cycles", "error"), [(1, 0.03), (1500, 0.25)])
@pytest.mark.slow
def test_many_rows_get_a_bandwidth_as_fine_as_their_detail(cycles, error):
    rng = np.random.default_rng(0)
    x, at = rng.uniform(size=30_000), np.linspace(0.01, 0.99, 499)
    fit = local(x, np.sin(2 * np.pi * cycles * x) + rng.normal(0, 0.3, len(x)))
    assert np.std(fit.predict(at)["mean"] - np.sin(2 * np.pi * cycles * at)) < error


@pytest.mark.parametrize("options", [{"bandwidth": 0.01}, {"span": 0.2}, {"span": 0.4}])
def test_ties_fall_back_to_their_mean(options):
    data = {"x": np.repeat([0.0, 1, 2], 4), "y": np.arange(12.0)}
    with pytest.warns(DataWarning, match="2 of 2 new rows.*lower degree"):
        found = local("y ~ x", data, **options).predict({"x": [0, 1.001]})
    assert_allclose(found["mean"], [1.5, 5.5])
    assert np.isfinite(found).all(axis=None)


def test_ties_apart_by_rounding_do_not_set_a_slope():
    data = {"x": [0.3, 0.1 + 0.2, 5, 5], "y": [0, 1, 2, 3]}
    with pytest.warns(DataWarning, match="lower degree"):
        assert local("y ~ x", data, 0.1).predict({"x": [0.4]})["mean"][0] == pytest.approx(0.5)


@pytest.mark.parametrize("options", [{"bandwidth": 0.05}, {"span": 0.3}])
def test_far_points_get_a_mean_of_the_nearest_rows_and_a_wide_interval(options):
    data = sine(50)
    with pytest.warns(ExtrapolationWarning, match="3 of 4 new rows are far"):
        found = local("y ~ x", data, **options).predict({"x": [0.5, 50, -1e9, 1e30]})
    assert found["mean"].between(data.y.min(), data.y.max()).all()
    assert found.mean_sd[1:].between(data.y.std(ddof=0), 2 * data.y.std()).all()


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2), st.integers(-9, 9)), min_size=4),
    st.sampled_from([{}, {"bandwidth": 1e-3}, {"bandwidth": 0.4}, {"span": 0.5}, {"span": 1}]),
    st.integers(0, 2),
)
@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
def test_is_finite_and_ignores_row_order_and_company(rows, options, degree):
    table, new = np.array(rows, float), np.array([[0, 0], [2.5, 1], [3, 0.3], [40, 1]])
    found = local(table[:, :2], table[:, 2], degree=degree, **options).predict(new)
    again = local(table[::-1, :2], table[::-1, 2], degree=degree, **options)
    assert np.isfinite(found).all(axis=None)
    assert_allclose(again.predict(new[1:2]), found[1:2], atol=1e-6)


@pytest.mark.parametrize(("times", "plus"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_units_do_not_matter(times, plus):
    data, at = sine(60), np.linspace(0, 1, 5)
    moved = local("y ~ x", data.assign(x=data.x * times + plus)).predict({"x": at * times + plus})
    assert_allclose(moved, local("y ~ x", data).predict({"x": at}), atol=1e-6)


def test_predicts_row_for_row_with_offsets_after_pickling(five_rows):
    fit = pickle.loads(pickle.dumps(local("y ~ x + offset(x)", five_rows, 1e9)))
    found = fit.predict(pd.DataFrame({"x": [1, np.nan, 3]}, [7, 8, 9]))
    assert_allclose(found.loc[[7, 9], "mean"], [2.2, 3.8])
    assert found.loc[8].isna().all()
    assert fit.predict(five_rows[:0]).shape == (0, 7)


def test_takes_tables_that_can_be_read_only_once(five_rows):
    assert local("y ~ x", iter([five_rows[:2], five_rows[2:]]), 1).n == 5


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"bandwidth": 1, "span": 0.5}, "not both"),
        ("y ~ x", {"bandwidth": 0}, "`bandwidth`"),
        ("y ~ x", {"bandwidth": [1, 2]}, "one for each"),
        ("y ~ x", {"span": 0.01}, "fewer than 2"),
        ("y ~ x", {"degree": 4}, "from 0 to 3"),
        ("y ~ 1", {}, "needs a predictor"),
        ("y ~ s(x)", {}, "smooth term"),
        ("y ~ poly(x, 8)", {"degree": 3}, "165 terms"),
    ],
)
def test_bad_input_is_explained(formula, options, message):
    with pytest.raises(ValueError, match=message):
        local(formula, sine(50), **options)
