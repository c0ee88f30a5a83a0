"""Formulaic, run on clean columns, is the oracle for names, order and values."""

import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayeslin._terms import Design, build_design

RIGHT_SIDES = [
    "g * h",
    "0 + g:h",
    "g:h",
    "g:h:C(i)",
    "x:g",
    "g + h - 1",
    "0 + x + g + h",
    "x:z + g + x",
    "(x + z + g)**2",
    "(x + z + g + h)^3 - x:z",
    "g / x",
    "g + x %in% g",
    "flag + C(flag):x",
    "`a b` + np.log(`a b` + 1) + I(x**2) + {x + 1} + I(x > 0.5)",
    "poly(x, 4) + poly(z, 3, raw=True)",
    "poly(x, 2):g",
    "scale(x) + center(z) + scale(np.exp(x), center=False)",
    "bs(x, df=6) + bs(z, knots=[0.3, 0.6], degree=2)",
    "bs(x, df=5, include_intercept=True)",
    "0 + bs(x, df=5, include_intercept=True)",
    "cr(x, df=5) + cr(z, df=4, constraints='center')",
    "C(g, contr.sum) + C(i, contr.helmert)",
    "C(g, contr.diff) + C(i, contr.poly)",
    "C(g, contr.treatment('b')) + C(i, levels=[3, 2, 1, 0])",
    "C(g, Treatment(reference='c')) * x",
    "ranked",
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, wide, y = rng.uniform(size=(4, 60))
    g, h = rng.choice(list("abc"), 60), rng.choice(list("uv"), 60)
    columns = {"y": y, "x": x, "z": z, "a b": wide, "g": g, "h": h, "i": rng.integers(4, size=60)}
    return pd.DataFrame(columns).assign(flag=x > z, ranked=pd.Categorical(g, list("cab")))


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_matrix_and_names(table, right):
    expected = formulaic.model_matrix(right, table)
    design = build_design(f"y ~ {right}", lambda: [table])
    assert ["Intercept"] * design.intercept + list(design.names) == list(expected.columns)
    wanted = np.asarray(expected, float)[:, int(design.intercept) :]
    assert_allclose(design.encode(table).x, wanted, atol=1e-11)


@pytest.mark.parametrize("right", [*RIGHT_SIDES, "s(x) + (x || g/h)", "rbf(x, z, k=3) + ."])
def test_chunks_state_and_company_change_nothing(table, right):
    whole = build_design(f"y ~ {right}", lambda: [table]).encode(table).x
    ordered = table.sort_values("x")
    design = build_design(f"y ~ {right}", lambda: [ordered[:1], ordered[1:25], ordered[25:]])
    x = design.encode(table).x
    assert_allclose(x, whole, atol=1e-11)
    assert_allclose(design.encode(table[7:8]).x, x[7:8], atol=1e-14)
    rebuilt = Design.from_state(json.loads(json.dumps(design.to_state())))
    assert_array_equal(rebuilt.encode(table).x, x)
