from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from bayeslin import DataWarning
from bayeslin._classic.ridge_path import ridge_path


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "p"), [(25, 4), (8, 20)])
def test_matches_scikit_learn_refitted_without_each_row(n, p, intercept):
    rng = np.random.default_rng(0)
    x, y, penalties = rng.normal(3, 1, (n, p)), rng.normal(size=n), [30, 1e-9, 0.5]
    path = ridge_path(x, y, penalties, intercept=intercept)
    for penalty in penalties:
        model = Ridge(penalty, fit_intercept=intercept, solver="svd").fit(x, y)
        expected = [model.intercept_] * intercept + list(model.coef_)
        assert_allclose(path.coef.loc[penalty], expected, atol=1e-9)
        errors = y - cross_val_predict(model, x, y, cv=LeaveOneOut())
        assert path.loo_rmse[penalty] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-8)
    assert path.best_penalty == path.loo_rmse.idxmin()


def exact_ridge(x, y, penalty):
    """Gauss-Jordan on the normal equations, in rational arithmetic."""
    a = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), x, y]))
    system = (a.T @ a)[:-1]
    for j in range(len(system)):
        system[j, j] += Fraction(penalty) * (j > 0)
    for j in range(len(system)):
        row = system[j] / system[j, j]
        system -= np.outer(system[:, j], row)
        system[j] = row
    return system[:, -1].astype(float)


@pytest.mark.parametrize(("n", "penalties"), [(30, [0, 1e-17, 10]), (4, [1e-17, 10])])
def test_columns_in_very_different_units_keep_their_digits(n, penalties):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(n, 4)) * [1e-9, 1e9, 1, 1e4], rng.normal(size=n)
    path = ridge_path(x, y, penalties)
    for penalty, coef in path.coef.iterrows():
        assert_allclose(coef, exact_ridge(x, y, penalty), rtol=1e-8)


def test_default_penalties_run_from_least_squares_to_nothing(five_rows):
    path = ridge_path("y ~ x", five_rows)
    assert_allclose(path.coef["x"].iloc[[0, -1]], [0.8, 0], atol=1e-3)
    assert path.penalties[0] < path.best_penalty < path.penalties[-1]


def test_missing_values_are_dropped_and_offsets_removed(five_rows):
    data = pd.concat([five_rows, pd.DataFrame({"x": [np.nan], "y": [9.0]})])
    with pytest.warns(DataWarning):
        path = ridge_path("y ~ x + offset(x)", data, 0)
    assert_allclose(path.coef, [[1.4, -0.2]])


def test_a_row_that_alone_sets_a_coefficient_has_no_unpenalised_error(five_rows):
    path = ridge_path("y ~ g", five_rows.assign(g=list("aaaab")), [0, 1])
    assert path.loo_rmse[0] == np.inf
    assert path.best_penalty == 1


@pytest.mark.parametrize(
    ("formula", "penalties", "message"),
    [
        ("y ~ x", [-1], "found -1"),
        ("y ~ x", [], "list of numbers"),
        ("y ~ 1", None, "nothing to penalise"),
        ("y ~ x + I(2 * x)", [0], "only 1 of the 2"),
        ("y ~ x + (1 | g)", None, "group term"),
    ],
)
def test_bad_input_is_explained(five_rows, formula, penalties, message):
    with pytest.raises(ValueError, match=message):
        ridge_path(formula, five_rows.assign(g=list("aabbb")), penalties)
