import importlib
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayeslin as bl
from bayeslin.sklearn import BayesianLinearRegression, BayesianLogisticRegression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = 2 + X @ [1, -2, 0.5] + RNG.normal(size=40)
COUNTS, FRACTIONS = RNG.integers(0, 4, 40), RNG.uniform(0.1, 3, 40)


# Some of the checks' data have no noise, or a constant column.
@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    results = check_estimator(BayesianLinearRegression())
    passed = {each["check_name"] for each in results if each["status"] == "passed"}
    assert "check_sample_weight_equivalence_on_dense_data" in passed


@pytest.mark.parametrize("weight", [None, COUNTS, FRACTIONS, FRACTIONS / 100])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_prior_gives_scikit_learns_ridge(weight, intercept):
    flat = bl.Flat() if intercept else None
    ours = BayesianLinearRegression(bl.Ridge(3), intercept_prior=flat, fit_intercept=intercept)
    theirs = Ridge(3, fit_intercept=intercept).fit(X, Y, weight)
    assert_allclose(ours.fit(X, Y, weight).coef_, theirs.coef_, rtol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-9)


def test_std_is_that_of_a_new_observation_with_weights_as_repeats():
    model = BayesianLinearRegression(bl.Flat(), sigma=bl.Jeffreys())
    design = sm.add_constant(X)
    ols = sm.OLS(Y.repeat(COUNTS), design.repeat(COUNTS, axis=0)).fit()
    expected = ols.get_prediction(design).se_obs * np.sqrt(ols.df_resid / (ols.df_resid - 2))
    for weight in (COUNTS, COUNTS * (1 + 1e-12)):
        assert_allclose(model.fit(X, Y, weight).predict(X, return_std=True)[1], expected)


def test_weights_that_sum_to_one_do_not_shrink_the_std():
    plain = BayesianLinearRegression().fit(X, Y).predict(X, return_std=True)
    scaled = BayesianLinearRegression().fit(X, Y, 1 / 40).predict(X, return_std=True)
    assert_allclose(scaled, plain, rtol=1e-6)


def test_partial_fit_from_one_row_equals_one_fit():
    model = BayesianLinearRegression()
    with pytest.warns(bl.DataWarning, match="waits for more rows"):
        model.partial_fit(X[:1], Y[:1])
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.partial_fit(X[1:20], Y[1:20], COUNTS[1:20]).partial_fit(X[20:], Y[20:])
    whole = BayesianLinearRegression().fit(X, Y, np.r_[1, COUNTS[1:20], np.ones(20)])
    assert_allclose(model.predict(X, True), whole.predict(X, True), rtol=1e-7)
    assert model.fit(X[:9], Y[:9]).fit_.n == 9


def test_priors_by_column_name_in_a_grid_search():
    table = pd.DataFrame(X, columns=["a", "b b", "c"])
    pipeline = make_pipeline(StandardScaler(), BayesianLinearRegression())
    priors = [{"b b": bl.Normal(0, 1e-3)}, {"b b": bl.Normal(0, 10)}]
    grid = {"bayesianlinearregression__prior": priors}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=3).fit(table, Y)
    assert search.best_index_ == 1
    assert list(search.best_estimator_[-1].fit_.coef.index) == ["Intercept", "a", "b b", "c"]


def test_a_column_may_be_named_like_a_parameter():
    table = pd.DataFrame(X, columns=["Intercept", "sigma", "c"])
    expected = BayesianLinearRegression().fit(X, Y).predict(X, True)
    assert_allclose(BayesianLinearRegression().fit(table, Y).predict(table, True), expected)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "bayeslin.sklearn")
    with pytest.raises(ImportError, match="pip install -U scikit-learn"):
        importlib.import_module("bayeslin.sklearn")


@pytest.mark.parametrize(
    "weight", [np.full(40, 1.4), FRACTIONS, FRACTIONS / 9, np.repeat([3, 0.1], 20), COUNTS]
)
def test_partial_fit_row_by_row_with_weights_equals_one_fit(weight):
    model = BayesianLinearRegression().partial_fit(X[:8], Y[:8], weight[:8])
    for k in range(8, 40):
        model.partial_fit(X[[k]], Y[[k]], weight[[k]])
    whole = BayesianLinearRegression().fit(X, Y, weight)
    assert_allclose(model.sigma_, whole.sigma_, rtol=1e-7)
    assert_allclose(model.predict(X, True), whole.predict(X, True), rtol=1e-7)


def test_the_collapsed_method_is_seeded_and_takes_batches():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    y = X @ [1, 0, -1, 0.5] + rng.normal(size=60)
    options = {"prior": bl.Normal(0, bl.HalfNormal(1)), "random_state": 1}
    model = BayesianLinearRegression(method="collapsed", **options)
    model.partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    exact = BayesianLinearRegression(method="exact", **options).fit(X, y)
    assert model.fit_.method == "collapsed"
    assert (abs(model.coef_ - exact.coef_) < 4 * model.fit_.summary()["mcse_mean"][1:5]).all()


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("method", ["map", pytest.param("auto", marks=pytest.mark.slow)])
def test_the_classifier_passes_check_estimator(method):
    results = check_estimator(BayesianLogisticRegression(method=method))
    assert "check_classifiers_train" in {
        r["check_name"] for r in results if r["status"] == "passed"
    }


def test_the_classifier_under_flat_priors_is_unpenalised_logistic_regression():
    labels = np.where(X[:, 0] + np.random.default_rng(1).logistic(size=40) > 0, "yes", "no")
    ours = BayesianLogisticRegression(bl.Flat(), method="map").fit(X, labels)
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(X, labels)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_the_regressor_is_gaussian_on_a_binary_response():
    y = 1.0 * (Y > 2)
    found = BayesianLinearRegression(bl.Flat()).fit(X, y).coef_
    assert_allclose(found, np.linalg.lstsq(np.c_[np.ones(40), X], y)[0][1:])
