"""Later rows that outgrow a basis are refused, and ordinary ones are not."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin._terms import Design, build_design

KNOTTED = ["s(x)", "s(x, by=g)", "te(z, x)", "bs(x, df=8)", "cr(x, df=7)", "s(log(x + 1))"]
FROM_DATA = [*KNOTTED, "rbf(x)", "rbf(z, x, k=4)", "sigmoid(x)", "exp_basis(x)", "poly(x, 6):g"]
SPREAD = np.linspace(0, 12, 241)


def rows(x):
    rng, x = np.random.default_rng(len(x)), np.asarray(x, float)
    y, z = rng.normal(np.cos(x), 0.2), rng.uniform(size=len(x))
    return pd.DataFrame({"x": x, "y": y, "z": z, "g": np.resize(list("ab"), len(x))})


def grown(right, first, *later):
    design = build_design(f"y ~ {right}", lambda: [rows(first)])
    design = reduce(lambda old, x: old.extend(rows(x)), later, design)
    design.check_bases()
    return design


@pytest.mark.parametrize("right", FROM_DATA)
def test_rows_beyond_the_range(right):
    with pytest.raises(ValueError, match=r"outgrow the basis .* beyond the range"):
        grown(right, SPREAD[:80], SPREAD[80:])
    grown(right, SPREAD, np.linspace(11, 12.7, 300)[::10], SPREAD * 1.05)


@pytest.mark.parametrize("right", KNOTTED)
def test_rows_where_knots_are_sparse(right):
    with pytest.raises(ValueError, match="crowd between"):
        grown(right, np.r_[SPREAD / 12, 12], SPREAD, SPREAD + 0.01, SPREAD - 0.01)


@pytest.mark.parametrize("right", ["s(x)", "te(x, z)"])
@pytest.mark.parametrize("later", [SPREAD, np.repeat([2, 10], 20)])
def test_too_few_knots(right, later):
    doses = np.tile([0, 4, 8, 12], 500)
    with pytest.raises(ValueError, match="only 4 knots"):
        grown(right, doses, later)
    grown(right, doses, doses[:50], [4] * 900)


def test_a_far_outlier_and_a_few_rows_far_beyond_many():
    for later in ([90], [15, 16, 17]):
        with pytest.raises(ValueError, match="beyond the range"):
            grown("s(x)", SPREAD, later)


@pytest.mark.parametrize(
    "right",
    [
        "bs(x, knots=[3, 6, 9], lower_bound=0, upper_bound=12)",
        "cr(x, knots=[2, 4, 6, 8, 10], lower_bound=0, upper_bound=12, constraints='center')",
        "rbf(x, centers=[0, 2, 4, 6, 8, 10, 12])",
        "poly(x, 4, raw=True)",
        "s(x, period=6.283, k=4)",
        "scale(x) + poly(z, 1)",
    ],
)
def test_a_stated_basis_takes_a_sorted_stream(right):
    table = rows(SPREAD)
    streamed = bl.fit(f"y ~ {right}", iter([table[:40], table[40:]]), prior=bl.Flat())
    whole = bl.fit(f"y ~ {right}", table, prior=bl.Flat())
    assert_allclose(streamed.predict(table)["mean"], whole.predict(table)["mean"], atol=0.01)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["s(x)", "te(x, z)", "cr(x, df=5)", "poly(x, 4)", "rbf(x)"]),
    st.sampled_from(["uniform", "normal", "exponential", "lognormal"]),
    st.sampled_from([1, 15]),
    st.integers(100, 400),
    st.integers(1, 12),
)
def test_rows_from_the_same_distribution_are_taken(right, distribution, digits, first, batches):
    x = getattr(np.random.default_rng(first), distribution)(size=1500).round(digits)
    later = np.array_split(np.sort(x[first:]), batches)
    assert grown(right, x[:first], *later).variables["x"].high == x.max()


def test_small_updates_add_up_and_survive_saving(tmp_path):
    fit = bl.fit("y ~ cr(x, df=8, constraints='center')", rows(np.r_[SPREAD[:20], 12]))
    with pytest.raises(ValueError, match="crowd between"):  # noqa: PT012
        for x in np.random.default_rng(0).uniform(2, 11, (10, 5)):
            fit.save(tmp_path / "fit.nc")
            fit = bl.load(tmp_path / "fit.nc").update(rows(x))


@pytest.mark.parametrize("right", ["s(x)", "poly(x, 5)", "rbf(x)"])
def test_a_basis_saved_without_counts(right):
    state = grown(right, SPREAD).to_state()
    del state["state"][right]["support"]
    Design.from_state(state).extend(rows(SPREAD + 0.01)).check_bases()
    with pytest.raises(ValueError, match="beyond the range"):
        Design.from_state(state).extend(rows(SPREAD + 20)).check_bases()


def test_every_route_refuses_and_a_list_works():
    dd = pytest.importorskip("dask.dataframe")
    table = rows(SPREAD)
    parts, formula = [table[:60], table[60:]], "y ~ bs(x, df=8)"
    for route in (
        lambda: bl.fit(formula, parts[0]).update(parts[1]),
        lambda: bl.fit(formula, parts[0]).update(dd.from_pandas(parts[1], 3)),
        lambda: bl.fit(formula, iter(parts)),
        lambda: bl.fit("y ~ 1", iter(parts), noise="~ s(x)"),
    ):
        with pytest.raises(ValueError, match=r"outgrow.*a list of tables"):
            route()
    assert_allclose(bl.fit(formula, parts).coef, bl.fit(formula, table).coef)
    first = bl.fit(formula, table[::8])
    by_dask, at_once = first.update(dd.from_pandas(table, 12)), first.update(table)
    states = [each._fitted.dataset.design.state for each in (by_dask, at_once)]
    assert states[0] == states[1]
