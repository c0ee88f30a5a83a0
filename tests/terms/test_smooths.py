"""The bases of curves by a column, of cycles and of surfaces."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.interpolate import CubicSpline

import bayeslin as bl
from bayeslin._terms import Design, build_design
from bayeslin._terms.splines import natural

RNG = np.random.default_rng(0)
X, Z = RNG.uniform(1, 4, (2, 120))
TABLE = pd.DataFrame({"y": 0.0, "x": X, "z": Z, "g": list("abc") * 40})
TURN = RNG.uniform(0, 2 * np.pi, 600)
RING = pd.DataFrame({"y": 0.0, "x": np.cos(TURN), "z": 1e6 * np.sin(TURN)})
CENTRE = pd.DataFrame({"y": 0.0, "x": [0.0], "z": 0.0})


def design_of(right, *tables):
    return build_design(f"y ~ {right}", lambda: tables or [TABLE])


def penalised(design, table, k=0):
    term = [term for term in design.terms if term.kind == "smooth"][k]
    return design.encode(pd.DataFrame(table)).x[:, term.columns]


@pytest.mark.parametrize("k", [2, 3, 12])
def test_natural_splines_are_scipys(k):
    rng = np.random.default_rng(k)
    knots, ordinates = 1e9 + np.sort(rng.lognormal(size=k)), rng.normal(size=(k, 3))
    spline, x = CubicSpline(knots, ordinates, bc_type="natural"), np.linspace(*knots[[0, -1]], 99)
    assert_allclose(natural(knots, ordinates, x), spline(x), rtol=1e-10, atol=1e-10)
    ends, steps = knots[[0, -1]], np.array([-2, 3])
    lines = spline(ends) + steps[:, None] * spline(ends, 1)
    assert_allclose(natural(knots, ordinates, ends + steps), lines, rtol=1e-10)


@pytest.mark.parametrize("origin", [0, -0.5, 2000])
def test_knots_of_many_rows_are_spread_evenly_wherever_zero_is(origin):
    x = np.r_[np.random.default_rng(0).random(300_000), np.full(200_000, 0.3)] + origin
    knots = design_of("s(x)", pd.DataFrame({"x": x, "y": 0.0})).state["s(x)"]["knots"]
    assert_allclose(np.array(knots) - origin, np.linspace(0, 1, 20), atol=0.005)


@pytest.mark.parametrize(
    ("right", "fixed"),
    [
        ("s(x, by=g)", "g + g:x"),
        ("x:g + s(x, by=g)", "g + x:g"),
        ("s(x) + s(x, by=g)", "x + g + g:x"),
        ("s(x, by=z)", "z + z:x"),
        ("s(x, period=2)", ""),
        ("s(x, period=2, by=g)", "g"),
        ("te(x, z)", "x + z + x:z"),
    ],
)
def test_a_smooth_implies_the_null_space_of_its_penalty(right, fixed):
    assert " + ".join(t.name for t in design_of(right).terms if t.kind == "fixed") == fixed


def test_by_multiplies_the_penalised_part():
    alone, levels = penalised(design_of("s(x, k=6)"), TABLE), design_of("s(x, by=g, k=6)")
    for k, level in enumerate("abc"):
        assert levels.terms[2 + k].name == f"s(x, by=g, k=6)[{level}]"
        assert_allclose(penalised(levels, TABLE, k), alone * (TABLE[["g"]] == level).to_numpy())
    assert_allclose(penalised(design_of("s(x, by=z, k=6)"), TABLE), alone * Z[:, None])
    beside = design_of("s(x) + s(x, by=z, k=6)")
    assert_allclose(penalised(beside, TABLE, 1), alone * (Z - Z.mean())[:, None])


def test_a_cycles_prior_is_its_curvature_and_it_has_no_seam():
    design, x = design_of("s(x, period=2.5, k=8)"), np.arange(-1, 4001) * 2.5 / 4000
    curvature = np.diff(penalised(design, {"x": x}), 2, axis=0)
    penalty = curvature.T @ curvature
    assert_allclose(penalty / penalty[0, 0], np.eye(8), atol=1e-4)
    assert np.abs(np.diff(curvature, axis=0, append=curvature[:1])).max() < 0.01 * curvature.max()
    assert_allclose(penalised(design, {"x": X - 250}), penalised(design, TABLE), atol=1e-10)


@pytest.mark.parametrize(("period", "hours"), [("year", 8766), ("week", 168), ("day", 24)])
def test_a_cycle_of_dates_repeats(period, hours):
    t = pd.date_range("2021-03-01", periods=50, freq="7h")
    design = design_of(f"s(t, period='{period}')", pd.DataFrame({"y": 0.0, "t": t}))
    first, half, whole = (
        penalised(design, {"t": t + pd.Timedelta(hours=turns * hours)}) for turns in (0, 0.5, 3)
    )
    assert_allclose(whole, first, atol=1e-8)
    assert_allclose(half[:, :2], -first[:, :2], atol=1e-8)


@pytest.mark.parametrize("side", [0, 1])
def test_a_surfaces_penalty_in_a_direction_is_the_curvature_along_it(side):
    design, names = design_of("te(x, z, k=c(4, 6))"), ["x", "z"][:: 1 - 2 * side]
    along, across = (TABLE[name] for name in names)
    steps, penalty = np.linspace(along.min(), along.max(), 2001), 0
    for knot in np.quantile(across, np.linspace(0, 1, (6, 4)[side])):
        curvature = np.diff(penalised(design, {names[0]: steps, names[1]: knot}), 2, axis=0)
        penalty += integrate.trapezoid(curvature[:, :, None] * curvature[:, None, :], axis=0)
    assert_allclose(penalty / penalty.max(), np.diag(design.terms[-1].penalties[side]), atol=1e-4)


def test_a_surface_warns_of_a_hole_until_rows_fill_it():
    design = design_of("s(x, z)", RING)
    design.encode(RING.assign(x=0.97 * RING.x))
    reopened = Design.from_state(json.loads(json.dumps(design.to_state())))
    for each in (design, reopened):
        with pytest.warns(bl.ExtrapolationWarning, match="row 600, lie far from any training row"):
            each.encode(pd.concat([RING, CENTRE], ignore_index=True))
    assert_allclose(design.extend(CENTRE).encode(RING).x, design.encode(RING).x)
    design.extend(CENTRE).encode(CENTRE)


@pytest.mark.parametrize("rows", ["grid", "scattered"])
def test_a_surface_is_silent_between_rows_that_fill_its_box(rows):
    x, z = np.indices((4, 30)).reshape(2, -1) if rows == "grid" else (X, Z)
    design = design_of("s(x, z)", TABLE.assign(x=x, z=z))
    at = np.random.default_rng(1).uniform(0.05, 0.95, (2, 2000))
    design.encode(pd.DataFrame({"x": min(x) + np.ptp(x) * at[0], "z": min(z) + np.ptp(z) * at[1]}))


def test_chunks_give_the_design_of_all_the_rows():
    table, right = TABLE.sort_values("x"), "te(x, z, by=g) + s(x) + s(x, by=z) + s(z, period=2)"
    whole, parts = design_of(right), design_of(right, table[70:], table[:1], table[1:70])
    assert_allclose(parts.encode(TABLE).x, whole.encode(TABLE).x, atol=1e-12)
    assert parts.state["te(x, z, by=g)"] == whole.state["te(x, z, by=g)"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s()", "no column"),
        ("s(x, x)", "twice"),
        ("s(x, by=x)", "twice"),
        ("s(x, by='g')", "without quotes"),
        ("s(x, by=poly(z, 2))", "several columns"),
        ("s(x, by=s(z))", "term of its own"),
        ("s(x, z, log(x))", "one column or two"),
        ("s(x, z, period=2)", "Only a curve"),
        ("s(x, 5, k=6)", "only `k`"),
        ("s(x, df=5)", "number of knots is `k`"),
        ("s(x, m=2)", "no option `m`"),
        ("s(x, period='yr')", "'year'"),
        ("s(floor(x), period=1)", "same point of the cycle"),
        ("te(x, z, k=c(3, 4, 5))", "one for each side"),
        ("te(x, z, k=200)", "Lower `k`"),
        ("te(x, z > 2)", r"second column has 2.*by="),
        ("ti(x, z)", r"te\(a, b\)"),
    ],
)
def test_a_smooth_that_cannot_be_made_is_explained(right, message):
    with pytest.raises(ValueError, match=message):
        design_of(right)
