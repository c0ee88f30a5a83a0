import re

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from bayeslin import ConvergenceWarning
from bayeslin._classic.descent import gradient_descent

RNG = np.random.default_rng(0)
X = RNG.normal(0.5, 1, (103, 3))
Y = 2 + X @ [1, -2, 0.5] + RNG.normal(size=103)
PHI = np.column_stack([np.ones(103), X])


@pytest.mark.parametrize("penalty", [0, 40])
@pytest.mark.parametrize(("batch_size", "error"), [(None, 1e-8), (10, 2e-3), (1, 2e-3)])
def test_reaches_scikit_learns_answer(batch_size, error, penalty):
    run = gradient_descent(X, Y, batch_size=batch_size, penalty=penalty, seed=0)
    model = Ridge(penalty).fit(X, Y)
    assert run.converged
    assert_allclose(run.coef, [model.intercept_, *model.coef_], atol=error)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("batch_size", [103, 10, 1])
def test_path_and_loss_follow_the_textbook_rule(batch_size):
    with pytest.warns(ConvergenceWarning, match="stopped short after 4 epochs"):
        run = gradient_descent(X, Y, 1e-3, batch_size, epochs=4, penalty=5, seed=3)
    rng, coef = np.random.default_rng(3), np.zeros(4)
    for epoch in range(5):
        assert_allclose(run.path.loc[epoch], coef, atol=1e-12)
        loss = (np.sum((PHI @ coef - Y) ** 2) + 5 * coef[1:] @ coef[1:]) / 2
        assert run.loss[epoch] == pytest.approx(loss, rel=1e-12)
        for rows in np.split(rng.permutation(103), range(batch_size, 103, batch_size)):
            shrink = 5 * len(rows) / 103 * np.r_[0, coef[1:]]
            coef = coef - 1e-3 * (PHI[rows].T @ (PHI[rows] @ coef - Y[rows]) + shrink)
    assert not run.converged
    assert_allclose(run.loss_at(run.path.iloc[:, ::-1]), run.loss)


@pytest.mark.parametrize("batch_size", [None, 10, 1])
@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
def test_a_diverging_step_is_refused_with_one_that_works(batch_size):
    with pytest.raises(ValueError, match="diverges") as error:
        gradient_descent(X, Y, step_size=5, batch_size=batch_size, seed=0)
    stable = float(re.search(r"stable is (\S+)\. ", str(error.value))[1])
    run = gradient_descent(X, Y, stable, batch_size, epochs=200, seed=0)
    assert run.loss[-1] < run.loss[0]
    if batch_size is None:
        assert stable == pytest.approx(2 / np.linalg.eigvalsh(PHI.T @ PHI)[-1], rel=1e-5)


def test_a_flat_valley_is_not_taken_for_the_minimum(five_rows):
    data = five_rows.assign(x=five_rows.x + 1e6)
    with pytest.warns(ConvergenceWarning, match=r"scale\(\)"):
        assert not gradient_descent("y ~ x", data).converged
    assert gradient_descent("y ~ scale(x)", data).converged


@pytest.mark.parametrize(("times", "plus"), [(1e-9, 0), (1e9, 0), (1, 1e8), (0, 3), (0, 0)])
def test_convergence_does_not_depend_on_the_units_of_y(five_rows, times, plus):
    run = gradient_descent("y ~ x", five_rows.assign(y=five_rows.y * times + plus))
    assert_allclose(run.coef, [1.4 * times + plus, 0.8 * times], rtol=1e-6, atol=1e-12 * plus)


def test_more_columns_than_rows_gives_the_shortest_solution():
    run = gradient_descent(X[:2], Y[:2], intercept=False)
    assert_allclose(run.coef, np.linalg.pinv(X[:2]) @ Y[:2], atol=1e-8)


def test_predicts_row_for_row(five_rows):
    run = gradient_descent("y ~ x + offset(x)", five_rows)
    found = run.predict(pd.DataFrame({"x": [1, np.nan, 3]}, [7, 8, 9]))
    pd.testing.assert_frame_equal(found, pd.DataFrame({"mean": [2.2, np.nan, 3.8]}, [7, 8, 9]))


@pytest.mark.parametrize(
    "bad", [{"step_size": 0}, {"batch_size": 0}, {"epochs": 1.5}, {"penalty": -1}]
)
def test_a_bad_argument_is_named(five_rows, bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}`"):
        gradient_descent("y ~ x", five_rows, **bad)
