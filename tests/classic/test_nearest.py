import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from bayeslin import DataWarning, ExtrapolationWarning
from bayeslin._classic.local import neighbors

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(size=(24, 3)), RNG.uniform(size=(10, 3))
Y = 3 * X[:, 0] + RNG.normal(0, 0.5, 24)


@pytest.mark.parametrize("k", [1, 5, 24])
def test_matches_scikit_learn(k):
    expected = KNeighborsRegressor(k).fit(X, Y).predict(NEW)
    assert_allclose(neighbors(X, Y, k).predict(NEW)["mean"], expected, atol=1e-12)


@pytest.mark.slow
def test_the_chosen_k_minimises_leave_one_out_error():
    errors = [
        np.mean((Y - cross_val_predict(KNeighborsRegressor(k), X, Y, cv=LeaveOneOut())) ** 2)
        for k in range(1, 24)
    ]
    fit = neighbors(X, Y)
    assert fit.k == 1 + np.argmin(errors)
    assert fit.loo_rmse == pytest.approx(np.sqrt(min(errors)))


def test_tied_rows_neither_predict_themselves_nor_follow_the_order_of_y():
    x, y = np.repeat([0.0, 1], 1000), np.sort(np.random.default_rng(1).normal(size=(2, 1000)))
    assert neighbors(x, y.ravel(), 1).sigma == pytest.approx(1, abs=0.3)
    assert neighbors(x, y.ravel(), 100).predict(x[[0, -1]])["mean"].abs().max() < 0.3


def test_extrapolation_warns_and_widens():
    with pytest.warns(ExtrapolationWarning, match="1 of 2 new rows"):
        found = neighbors(X, Y, 5).predict(np.array([[0.5, 0.5, 0.5], [3, 0.5, 0.5]]))
    assert found.mean_sd[1] > Y.std() > found.mean_sd[0]


def test_a_predictor_drowned_by_anothers_units_is_pointed_out():
    with pytest.warns(DataWarning, match=r"`x2` has .* scale\(\)"):
        neighbors(X * [1, 1, 1e4], Y)


@pytest.mark.parametrize("k", [0, 2.5, 25])
def test_a_bad_k_is_named(k):
    with pytest.raises(ValueError, match="`k`"):
        neighbors(X, Y, k)
