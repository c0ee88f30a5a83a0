"""The terms that formulaic lacks, and what a formula refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from sklearn.preprocessing import PolynomialFeatures

import bayeslin as bl
from bayeslin._terms import build_design
from bayeslin._terms.groups import level_columns

RNG = np.random.default_rng(0)
X, Z = RNG.uniform(1, 4, (2, 50))
TABLE = pd.DataFrame({"y": RNG.normal(size=50), "x": X, "z": Z, "g": list("ab") * 25})
CENTRES = np.linspace(X.min(), X.max(), 4)
STEPS = (X[:, None] - CENTRES) / (np.ptp(X) / 3)


def columns_of(design, table):
    found = design.encode(table)
    return level_columns(found.x, found.groups, design.groupings).toarray()


def design_of(right, table=TABLE, **functions):
    return build_design(f"y ~ {right}", lambda: [table], functions)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("poly(x, z, degree=3, raw=True)", PolynomialFeatures(3).fit_transform(np.c_[X, Z])[:, 1:]),
        ("rbf(x, 4)", np.exp(-(STEPS**2) / 2)),
        ("rbf(x, centers=c(2, 3), width=0.5)", np.exp(-2 * (X[:, None] - [2, 3]) ** 2)),
        ("sigmoid(x, k=4)", (1 + np.tanh(STEPS / 2)) / 2),
        ("exp_basis(x, 4)", np.exp(-np.abs(STEPS))),
        ("fourier(x, 2*pi, 2)", np.c_[np.sin(X), np.cos(X), np.sin(2 * X), np.cos(2 * X)]),
        (
            "sin(x) + sqrt(z) + log10(x) + I(x^2 + 1)",
            np.c_[np.sin(X), Z**0.5, np.log10(X), X**2 + 1],
        ),
        ("I(g == 'b') + I((x > 2) & (z < 3))", np.c_[TABLE["g"] == "b", (X > 2) & (Z < 3)]),
        (
            "scale(x):scale(z)",
            ((X - X.mean()) * (Z - Z.mean()) / X.std(ddof=1) / Z.std(ddof=1))[:, None],
        ),
        ("hinges(x, [2, 3])", np.maximum(X[:, None] - [2, 3], 0)),
        ("(0 + x | g)", np.c_[X * (TABLE["g"] == "a"), X * (TABLE["g"] == "b")]),
    ],
)
def test_columns(right, expected):
    design = design_of(right, hinges=lambda x, at: np.maximum(x[:, None] - at, 0))
    assert_allclose(columns_of(design, TABLE), expected, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["yield", "Sepal.Length", "scale", "C", "µg", "pi", "`a ~ b | c`", "`x^2`"]
)
def test_awkward_column_names(name):
    table = TABLE.rename(columns={"x": name.strip("`")})
    x = design_of(f"{name} + log({name}) + scale(z)", table).encode(table).x
    assert_allclose(x[:, :2], np.c_[X, np.log(X)])


def test_a_smooths_prior_is_its_curvature_and_it_is_linear_beyond_the_data():
    design, x = design_of("s(x, k=7)"), np.linspace(X.min(), X.max(), 4001)
    curvature = np.diff(design.encode(pd.DataFrame({"x": x})).x[:, 1:], 2, axis=0)
    penalty = integrate.trapezoid(curvature[:, :, None] * curvature[:, None, :], axis=0)
    assert_allclose(penalty / penalty[0, 0], np.eye(5), atol=1e-4)
    assert_allclose(np.c_[np.ones(50), X].T @ design.encode(TABLE).x[:, 1:], 0, atol=1e-10)
    with pytest.warns(bl.ExtrapolationWarning):
        beyond = design.encode(pd.DataFrame({"x": [5, 6, 7]})).x
    assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-10)


def test_knots_of_many_rows_do_not_depend_on_their_order():
    table = pd.DataFrame({"x": np.random.default_rng(0).lognormal(size=300_000), "y": 0.0})
    parts = [part for _, part in table.groupby(table["x"] // 2)]
    whole, chunked = (
        build_design("y ~ bs(x, df=6)", lambda chunks=chunks: chunks).state["bs(x, df=6)"]["knots"]
        for chunks in ([table], parts)
    )
    assert_allclose(chunked, whole, rtol=1e-13)
    assert_allclose(whole, table["x"].quantile(np.linspace(0, 1, 5)), rtol=1e-4)


def test_a_yearly_wave_of_dates():
    dates = pd.date_range("2020-01-01", periods=50, freq="17D", tz="UTC")
    angle = 2 * np.pi * (dates - pd.Timestamp(0, tz="UTC")).days / 365.25
    table = TABLE.assign(x=dates)
    x = design_of("fourier(x, 'year') + I(x > '2021-01-01')", table).encode(table).x
    assert_allclose(x, np.c_[np.sin(angle), np.cos(angle), dates > "2021-01-01"], atol=1e-11)


def test_a_label_is_the_same_as_number_or_text():
    design = design_of("(1 | g)", TABLE.assign(g=[1, 2] * 25))
    for labels in ([2.0], ["2"], pd.Categorical([2])):
        assert columns_of(design, pd.DataFrame({"g": labels})).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x + x:x", r"I\(x\*\*2\)"),
        ("y ~ 2*x", r"I\(2 \* x\)"),
        ("y ~ X", "Did you mean `x`"),
        ("y ~ x - zz", "no column `zz`"),
        ("y ~ ln(x)", "Did you mean `log`"),
        ("y ~ log(x - 2)", "is nan in row"),
        ("y ~ log(g)", "must hold numbers"),
        ("g ~ x", "two labels"),
        ("y ~ x + y", "both sides"),
        ("y + z ~ x", "left side"),
        ("y = x", "a response, ~"),
        ("y ~ x z", "Cannot read"),
        ("y ~ (x", "Cannot read"),
        ("y ~ 0", "no coefficient"),
        ("y ~ (1 | g) + (x | g)", r"in two terms.*\(0 \+ x \| g\)"),
        ("y ~ x | g", "in brackets"),
        ("y ~ x:(1 | g)", "in brackets"),
        ("y ~ s(x):g", "term of its own"),
        ("y ~ s(x) * g", "term of its own"),
        ("y ~ offset(x):z", "term of its own"),
        ("y ~ poly(x, degree)", "degree"),
        ("y ~ poly(x, 10**9)", "whole number"),
        ("y ~ bs(x, df=n)", "f-string"),
        ("y ~ rbf(x, z, k=100)", "10,000 columns"),
        ("y ~ I(x + 9**9**9)", "not a finite number"),
        ("y ~ print(x)", "not a function that formulas allow"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ I([v for v in x])", "Cannot read"),
        ("y ~ I(x[0])", "not allowed"),
        ("y ~ np.load('f')", "not a function that formulas allow"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bl.fit(formula, TABLE)


def test_explosions_are_refused_with_their_size():
    table = pd.DataFrame(np.ones((3, 31)), columns=["y", *(f"x{k}" for k in range(30))])
    with pytest.raises(ValueError, match="847,660,527 columns"):
        bl.fit(f"y ~ poly({', '.join(table.columns[1:])}, degree=10, raw=True)", table)
    with pytest.raises(ValueError, match="5,000"):
        bl.fit("y ~ .^10", table)


def test_dates_as_text_are_not_levels():
    with pytest.raises(ValueError, match="to_datetime"):
        bl.fit("y ~ x", TABLE.assign(x=pd.date_range("2020", periods=50).astype(str)))


def test_one_formula_is_read_anew_for_other_columns_roles_and_functions():
    rng = np.random.default_rng(0)
    data = {name: rng.uniform(1, 2, 20) for name in "yab"}
    assert list(bl.fit("y ~ .", data).coef.index) == ["Intercept", "a", "b"]
    assert list(bl.fit("y ~ .", data, weights="b").coef.index) == ["Intercept", "a"]
    assert list(bl.fit("y ~ .", data | {"c": data["a"] ** 2}).coef.index)[-1] == "c"
    once, twice = (
        bl.fit("y ~ f(a)", data, functions={"f": f}).coef.iloc[1] for f in (np.abs, lambda a: 2 * a)
    )
    assert once == pytest.approx(2 * twice)
    with pytest.raises(ValueError, match="`f"):
        bl.fit("y ~ f(a)", data)
