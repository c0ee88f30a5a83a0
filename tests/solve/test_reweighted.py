"""The solver for changing weights and responses, against one dense precision matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import bayeslin as bl
from bayeslin._solve import reweighted_solver

FORMULAS = [
    "y ~ x",
    "y ~ x + (1 | g)",
    "y ~ 0 + (1 | g)",
    "y ~ x + (x | g)",
    "y ~ x + (x | top) + (x || g) + (1 | row)",
    "y ~ x + (1 | g) + (x | h) + (1 | k)",
    "y ~ s(x, k=5) + (1 | top) + (1 | g) + (1 | h) + offset(x)",
]


def prior_covariance(problem, hyper):
    """Of the coefficients, whose fixed effects all have Normal(0, 2)."""
    found = 4 * np.eye(problem.count)
    for each in problem.covariances:
        root = each.root(problem.hypers.own(each, hyper[None]))[0]
        at = each.block.columns
        found[np.ix_(at, at)] = np.kron(root @ root.T, np.eye(len(at) // len(root)))
    return found


@pytest.mark.parametrize("formula", FORMULAS)
def test_new_weights_and_responses(formula):
    rng, n = np.random.default_rng(0), 60
    g = rng.integers(12, size=n)
    labels = {"g": g, "top": g // 4, "row": range(n), "h": np.arange(n) % 5, "k": np.arange(n) % 3}
    data = pd.DataFrame({"x": rng.normal(3, 1, n), "y": rng.poisson(2, n), **labels})
    priors = (
        {} if "0 +" in formula else {"prior": bl.Normal(0, 2), "intercept_prior": bl.Normal(0, 2)}
    )
    fitted = bl.fit(formula, data, likelihood="poisson", prior_only=True, draws=4, **priors)._fitted
    problem, rows = fitted.problem, fitted.dataset.held
    solver = reweighted_solver(problem, rows)
    hyper = problem.hypers.bound(rng.normal(size=(3, len(problem.hypers))))[0]
    weights, shifts = rng.exponential(size=(3, n)), rng.normal(size=(3, n))
    solved = solver.solve(hyper, weights, shifts)

    where = problem.coordinates
    z = where.rows(rows.x, rows.groups)
    z = z.toarray() if where.sparse else z
    to_priors = block_diag(problem.prior_map[0], np.eye(problem.count - problem.size))
    z, start = z @ np.linalg.inv(to_priors), rows.offset - solver.origin
    for k in range(3):
        prior = z @ prior_covariance(problem, hyper[k]) @ z.T
        covariance = np.linalg.solve(np.eye(n) + prior * weights[k], prior)
        pull = shifts[k] - weights[k] * start
        assert_allclose(solved.means[k], start + covariance @ pull, atol=1e-9)
        assert_allclose(solved.variances[k], covariance.diagonal(), rtol=1e-9)
        total = start @ (shifts[k] + pull) + pull @ covariance @ pull
        total -= np.linalg.slogdet(np.eye(n) + prior * weights[k])[1]
        assert_allclose(solved.log_total[k], total / 2, rtol=1e-9)
        whole = prior_covariance(problem, hyper[k])
        whole = np.linalg.inv(np.linalg.inv(whole) + z.T * weights[k] @ z)
        for effects in solver.groups:
            with_rows, among = solved.with_effects(effects)
            at = effects.places
            assert_allclose(with_rows[k], (z @ whole)[range(n), at[:, effects.codes]], atol=1e-8)
            assert_allclose(among[k], whole[at[:, None], at], atol=1e-8)
        for lead in solver.nested_levels[:1]:
            same = lead.effects.codes[:, None] == lead.effects.codes
            expected = (weights[k] * lead.effects.values) @ (covariance * same)
            assert_allclose(solved.with_level_sums[k], expected, atol=1e-9)
