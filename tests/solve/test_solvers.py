"""The Gaussian part, at fixed hyperparameters, against n × n matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import bayeslin as bl
from bayeslin import _solve
from bayeslin._numerics import importance
from bayeslin._posterior.covariance import mixture_covariance
from bayeslin._solve import crossed
from tests.dense_multilevel import LOC, SCALE, Dense, priors_for, table

RIDGE = bl.Ridge(SCALE**-2, loc=LOC)
CHAINS = {
    "one": ("y ~ x + (1 | g)", {}),
    "slopes": ("y ~ x + (x | g)", {}),
    "independent": ("y ~ x + (x || g)", {}),
    "slope alone": ("y ~ z + (0 + x | g)", {}),
    "three effects": ("y ~ x + (x + z | g)", {}),
    "four effects": ("y ~ f + (x + f | g)", {}),
    "cell means": ("y ~ f + (0 + f | g)", {}),
    "two sets": ("y ~ x + (x | g) + (0 + z | g)", {}),
    "slash": ("y ~ x + (x | k/g)", {}),
    "three nested levels": ("y ~ x + (x | g) + (z | top) + (1 | all)", {}),
    "wider above": ("y ~ x + (1 | g) + (x + z | top)", {}),
    "smooth": ("y ~ s(z, k=6) + x + (x | g) + (1 | top)", {}),
    "smooths alone": ("y ~ s(z, k=6) + s(x, k=5)", {}),
    "no intercept": ("y ~ 0 + x + (x | g)", {}),
    "no fixed effects": ("y ~ 0 + (x | g) + (1 | top)", {}),
    "weights": ("y ~ x + (x | g) + (1 | top)", {"weights": "w"}),
}
CROSSED = {
    "two": ("y ~ x + (1 | g) + (1 | h)", {}),
    "three": ("y ~ x + (1 | g) + (1 | h) + (1 | k)", {}),
    "slopes on the lead": ("y ~ x + (x | g) + (1 | h)", {}),
    "slopes on both": ("y ~ x + (x + z | g) + (z | h)", {}),
    "independent on both": ("y ~ x + (x || g) + (z || h)", {}),
    "factor slopes": ("y ~ f + (f | g) + (0 + f | h)", {}),
    "and nested": ("y ~ x + (x | g) + (1 | top) + (z | h)", {}),
    "and a smooth": ("y ~ s(z, k=6) + (x | g) + (1 | h)", {}),
    "no fixed effects": ("y ~ 0 + (1 | g) + (1 | h)", {}),
    "counts": ("y ~ x + (x | g) + (1 | h)", {"weights": "w", "counts": "c"}),
    "known sigma": ("y ~ x + (x | g) + (1 | h)", {"sigma": 0.8}),
    "sigma by row": ("y ~ x + (x | g) + (1 | h)", {"sigma": "s"}),
    "ridge": ("y ~ x + (x | g) + (1 | h)", {"prior": RIDGE, "intercept_prior": RIDGE}),
}


@pytest.fixture(autouse=True)
def no_integral(monkeypatch):
    """Only the problem and its names are wanted of a fit."""

    def one_point(log_density, start, **options):
        return importance.Integral(start[:1], np.ones(1), 0, 1, 0, 0, True, "")

    monkeypatch.setattr(importance, "integrate", one_point)


def assert_solved(formula, options, data):
    data = data.assign(s=data["w"] ** -0.5)
    fit = bl.fit(formula, data, **priors_for(formula) | options, method="collapsed")
    if "counts" in options:
        data = data.loc[data.index.repeat(data["c"])]
    weighted = "weights" in options or options.get("sigma") == "s"
    dense = Dense(fit, data, "w" if weighted else None, "prior" in options)
    problem = fit._fitted.problem
    hypers, solver = problem.hypers, _solve.solver(problem)
    points = np.random.default_rng(0).normal(size=(4, len(hypers.estimated)))
    points[3, 1:] = 3 * np.sign(points[3, 1:])  # large and small sds, and strong correlations
    values = hypers.bound(points)[0]
    named = dict(zip([p.name for p in hypers.parameters], hypers.reported(values).T, strict=True))
    means, covs = dense.conditional(named)
    close = {"rtol": 1e-7, "atol": 1e-8}

    assert_allclose(solver.log_likelihood(values), dense.log_likelihood(named), rtol=1e-9)
    conditional, (matrix, shift) = solver.conditional(values), problem.coordinates.reported()
    assert_allclose(conditional.means @ matrix.T + shift, means, **close)
    roots = conditional.deviations(np.tile(np.eye(len(shift)), (4, 1, 1))) @ matrix.T.toarray()
    assert_allclose(roots.mT @ roots, covs, **close)
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    expected = np.tensordot(weights, covs, 1) + np.cov(means.T, aweights=weights, ddof=0)
    assert_allclose(mixture_covariance(conditional, weights, matrix), expected, **close)
    mixes = np.random.default_rng(1).normal(size=(5, len(shift)))
    rows = np.vstack([np.eye(len(shift)), dense.X, mixes, 0 * shift])
    taken = csr_array(rows @ matrix) if problem.coordinates.sparse else rows @ matrix
    expected = np.einsum("kij,ij->ik", rows @ covs, rows)
    assert_allclose(conditional.variance_of(taken), expected, **close)
    assert_allclose(conditional.at(2).variance_of(taken), expected[:, [2]], **close)
    return solver


@pytest.mark.parametrize("case", CHAINS)
def test_nested_groupings(case):
    assert_solved(*CHAINS[case], table())


@pytest.mark.parametrize("route", ["few", "planned", "unplanned"])
@pytest.mark.parametrize("case", CROSSED)
def test_crossed_groupings(case, route, monkeypatch):
    if route != "few":
        monkeypatch.setattr(_solve, "_MOST_CELLS", 0)
    monkeypatch.setattr(crossed, "_PAIR_COST", 1e9 if route == "unplanned" else 1e-9)
    solver = assert_solved(*CROSSED[case], table())
    assert isinstance(solver, crossed.Crossed) == (route != "few")
    assert route == "few" or (solver._plan is None) == (route == "unplanned")


def test_a_dense_block_too_wide_for_one_batched_call(monkeypatch):
    monkeypatch.setattr(_solve, "_MOST_CELLS", 0)
    assert assert_solved("y ~ x + (x | g) + (z | h)", {}, table(120, g=40, h=30)).width > 60


def test_a_row_for_each_level():
    with pytest.warns(bl.DataWarning, match="one row to each level"):
        assert_solved("y ~ x + (x | g) + (1 | top)", {}, table(20, g=20))


def test_a_slope_on_what_is_constant_in_each_level():
    data = table()
    assert_solved("y ~ x + (x + z | g)", {}, data.assign(x=data.groupby("g")["x"].transform("max")))
