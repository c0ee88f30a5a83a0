"""The columns of R's `model.matrix`, written out, and those that formats 1 and 2 had instead."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayeslin as bl
from bayeslin._terms import Design, build_design

Y, X, Z, W = np.random.default_rng(3).normal(size=(4, 48))
B, ONE, G = W > 0, np.ones(48), np.tile([False, True], 24)
TABLE = pd.DataFrame({"y": Y, "x": X, "z": Z, "b": B, "g": np.where(G, "v", "u")})
TABLE["id"] = np.repeat(list("pqrs"), 12)


def design_of(right):
    return build_design(f"y ~ {right}", lambda: [TABLE])


def matrix(design):
    return np.c_[np.ones((48, int(design.intercept))), design.encode(TABLE).x]


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("I(x > 0 & b)", [ONE, (X > 0) & B]),
        ("I(b | x > 0 & z < 1)", [ONE, B | ((X > 0) & (Z < 1))]),
        ("I(x > (b & b))", [ONE, X > B]),
        ("I(!x > 0 & b)", [ONE, (X <= 0) & B]),
        ("I(x * (!b))", [ONE, X * ~B]),
        ("I(b == T)", [ONE, B]),
        ("x + (z - 1)", [X, Z]),
        ("x - (z - 1)", [ONE, X]),
        ("x - (z + 1)", [X]),
        ("0 + x + (z + 1)", [ONE, X, Z]),
        ("(x + z - 1)^2", [X, Z, X * Z]),
        ("x:(1 + z)", [ONE, X * Z]),
        ("x %in% g", [ONE, X * ~G, X * G]),
        ("x %in% (z + g)", [ONE, X * Z * ~G, X * Z * G]),
        ("b * x %in% z", [ONE, B, X * Z, B * X * Z]),
        ("0 + b", [~B, B]),
        ("0 + b + g", [~B, B, G]),
        ("b / x", [ONE, B, X * ~B, X * B]),
        ("x * b", [ONE, X, B, X * B]),
        ("x:I(z > 0)", [ONE, X * (Z <= 0), X * (Z > 0)]),
        ("x:I(1 * b)", [ONE, X * B]),
        ("round(x) + atan(z)", [ONE, np.round(X), np.arctan(Z)]),
    ],
)
def test_columns_when_fitted_and_when_reopened(right, columns):
    design = design_of(right)
    for each in (design, Design.from_state(json.loads(json.dumps(design.to_state())))):
        np.testing.assert_allclose(matrix(each), np.column_stack(columns), atol=1e-15)


def test_a_booleans_names():
    assert design_of("x * b + I((z > 0) & b)").names == ("x", "b", "I((z > 0) & b)", "x:b")
    assert design_of("0 + I(!b)").names == ("I(!b)[False]", "I(!b)[True]")


def test_a_boolean_alone_gives_both_means_even_in_doubled_precision():
    fit = bl.fit("y ~ 0 + I(b) + I(x + 1e9)", TABLE, prior=bl.Flat())
    expected = np.linalg.lstsq(np.c_[~B, B, X], Y, rcond=None)[0]
    assert fit.coef.iloc[2] == pytest.approx(expected[2], rel=1e-5)


@pytest.mark.parametrize(
    ("right", "effects", "sets"),
    [
        ("(0 + b | id)", ("b[False]", "b[True]"), ((0, 1),)),
        ("(b | id)", ("1", "b"), ((0, 1),)),
        ("(x + (z - 1) | id)", ("x", "z"), ((0, 1),)),
        ("(I(1 * b) || id)", ("1", "I(1 * b)"), ((0,), (1,))),
        ("diag(1 + g | id)", ("1", "g[T.v]"), ((0,), (1,))),
        ("(1 | id) + (0 + g | id)", ("1", "g[u]", "g[v]"), ((0,), (1, 2))),
    ],
)
def test_random_effects(right, effects, sets):
    (grouping,) = design_of(right).groupings
    assert (grouping.effects, grouping.sets) == (effects, sets)


@pytest.mark.parametrize(
    ("right", "message", "instead"),
    [
        ("x - offset(z)", r"offset\(-z\)", "x + offset(-z)"),
        ("x + offset(z) - (offset(z) + x)", "cannot be taken away", "1"),
        ("x + z + -z", "two signs", "x + z - z"),
        ("x:1", "cannot be crossed", "x"),
        ("x:z + x:g", "Add `x`", "x + x:z + x:g"),
        ("(0 + x:z + x:b | id)", "Add `x`", "(0 + x + x:z + x:b | id)"),
        ("(g || id)", r"\(0 \+ g \| id\).*diag\(1 \+ g \| id\)", "diag(1 + g | id)"),
        ("(0 + b || id)", r"diag\(0 \+ b \| id\)", "diag(0 + b | id)"),
        ("(poly(x, 2) || id)", "leaves the columns", "diag(poly(x, 2) | id)"),
        ("s(x, by=b)", r"by=C\(b\)", "s(x, by=C(b)) + s(z) + s(z, by=b)"),
        ("I(g %in% c('u'))", "g == 'a' \\| g == 'b'", "I(g == 'u' | g == 'w')"),
        ("I(x %% 2)", "remainder", "I((x % 2))"),
        ("I(x * !b)", "negation in brackets", "I(x * (!b))"),
        ("I(0 < x < 1)", "Join comparisons", "I(0 < x & x < 1)"),
    ],
)
def test_a_refusal_gives_a_spelling_that_works(right, message, instead):
    with pytest.raises(ValueError, match=message):
        design_of(right)
    assert np.isfinite(matrix(design_of(instead))).all()


@pytest.mark.parametrize(
    ("right", "names", "columns"),
    [
        ("I(x > 0 & b)", ["I(x > 0 & b)"], [ONE, X > 0]),
        ("x + (z - 1)", ["x", "z"], [ONE, X, Z]),
        ("x:(1 + z)", ["x", "x:z"], [ONE, X, X * Z]),
        ("x %in% g", ["g[T.v]", "g[u]:x", "g[v]:x"], [ONE, G, X * ~G, X * G]),
        ("0 + b + x:I(z > 0)", ["b", "x:I(z > 0)"], [B, X * (Z > 0)]),
        ("x - offset(z)", ["x"], [ONE, X]),
    ],
)
def test_a_formula_saved_before_format_3_keeps_its_meaning(right, names, columns):
    state = design_of("x + z + b + g").to_state() | {"formula": f"y ~ {right}", "names": names}
    del state["booleans"]
    old = Design.from_state(state)
    for each in (old, old.extend(TABLE), Design.from_state(old.to_state())):
        assert_array_equal(matrix(each), np.column_stack(columns))
