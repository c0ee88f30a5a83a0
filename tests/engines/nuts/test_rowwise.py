from dataclasses import replace

import pytest

import bayeslin as bl
from bayeslin._engines import Settings
from bayeslin._engines.nuts import rowwise
from bayeslin._model import build_problem
from tests.engines.nuts.test_nuts import groups
from tests.models.test_formula import assert_matches


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "likelihood"), [("x + offset(h)", bl.StudentT()), ("s(x, k=5) + (x | g)", None)]
)
def test_the_public_model_is_sampled_as_the_other_methods_answer(right, likelihood):
    data = groups().eval("x = x + 100").assign(k=lambda d: 1 + d.h % 2)
    fit = bl.fit(f"y ~ {right}", data, likelihood=likelihood, counts="k", seed=0)
    fitted = fit._fitted
    problem = build_problem(fitted.dataset.design, fitted.dataset.factor, fitted.priors)
    draws = rowwise.sample(problem, fitted.dataset.rows(data), Settings(seed=1))
    dense = problem.one_hot()
    draws = replace(draws, hypers=dense.hypers)
    found = bl.Fit(replace(fitted, problem=dense, method="nuts", posterior=draws))
    assert_matches(found, fit.summary(), least_ess=400)
