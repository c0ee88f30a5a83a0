"""Warnings are errors in these tests, so a fit outside `pytest.warns` is asserted to be quiet."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

RNG = np.random.default_rng(0)
N = 120
DATA = pd.DataFrame({"x": RNG.normal(size=N), "z": RNG.normal(size=N), "g": np.arange(N) % 6})
DATA = DATA.assign(
    y=DATA.x + DATA.g + RNG.normal(size=N),
    won=np.sort(RNG.integers(1, 3, size=N)),  # so that some parts hold only one of the values
    visits=np.sort(RNG.poisson(1, N)),
    id=np.arange(N),
    site="a",
    label=DATA.g.map("g{}".format),
    half=DATA.g // 3,
    date=pd.date_range("2020-01-01", periods=N),
    year=2000 + np.arange(N) // 6,
    u=RNG.uniform(0.5, 2, N),
)
PARTS = [DATA[k : k + 30] for k in range(0, N, 30)]
ROUTES = {
    "table": lambda y: bl.fit(f"{y} ~ x", DATA),
    "offset": lambda y: bl.fit(f"{y} ~ x + offset(log(u))", DATA),
    "arrays": lambda y: bl.fit(DATA.x.to_numpy(), DATA[y].to_numpy()),
    "weight 0": lambda y: bl.fit(DATA.x, DATA[y].where(DATA.id > 0, 0.5), weights=DATA.id),
    "stream": lambda y: bl.fit(f"{y} ~ x", iter(PARTS)),
    "dask": lambda y: bl.fit(f"{y} ~ x", dd.from_pandas(DATA[[y, "x"]], npartitions=4)),
    "dask arrays": lambda y: bl.fit(da.from_array(DATA[["x"]].to_numpy(), 30), DATA[y].to_numpy()),
    "counts": lambda y: bl.fit(f"{y} ~ 1", DATA[y].value_counts().reset_index(), counts="count"),
}


def said(call, *args, **options):
    with pytest.warns(bl.DataWarning) as caught:
        call(*args, **options)
    (message,) = (str(each.message) for each in caught if each.category is bl.DataWarning)
    return message


@pytest.mark.parametrize("route", ROUTES)
def test_binary_and_count_responses_on_every_route(route):
    assert "always 1 or 2, and this is a Gaussian model" in said(ROUTES[route], "won")
    zeros = (DATA.visits[int(route == "weight 0") :] == 0).mean()
    assert f"counts, {zeros:.0%} of them 0" in said(ROUTES[route], "visits")


def test_advice_is_given_once(tmp_path):
    with pytest.warns(bl.DataWarning) as caught:
        fit = bl.fit("won ~ x + I(2 * x) + (1 | site)", DATA)
    assert len(caught) == 3
    fit.save(tmp_path / "fit.nc")
    for each in (fit, fit.refit(), bl.load(tmp_path / "fit.nc")):
        assert len(each.loo(DATA)) == N
        assert len(each.check(DATA))


@pytest.mark.parametrize(
    "shares",
    [
        [200, 180, 108, 37, 94, 150, 175],  # party identification, 0 to 6
        [0, 14, 18, 24, 23, 21],  # a rating from 1 to 5
        [12, 0, 12, 0, 15, 0, 18, 0, 21, 0, 22],  # an exam's score
        [2, 7, 15, 20, 20, 16, 10, 6, 3, 1],  # counts well clear of 0
    ],
)
def test_ratings_and_scores_are_left_alone(shares):
    assert bl.fit("y ~ 1", {"y": np.repeat(np.arange(len(shares)), shares)}).n == sum(shares)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("(1 | id)", "cannot tell `sd(1|id)` from sigma"),
        ("(1 | site)", "`site` has only one level"),
        ("label + (1 | label)", "the fixed effect of `label`"),
        ("(1 | g/half)", "divide the rows in the same way"),
        ("(0 + date || g)", "pivot on 1970"),
        ("(0 + year || g)", "`(center(year) || g)`, or use `(year | g)`"),
        ("(0 + log(year) || g)", "pivot on 0"),
        ("x + u + z + I(x - z)", "`x`, `z`, `I(x - z)` are exactly collinear"),
        ("x + year + I(year - 2000)", "`year`, `I(year - 2000)` and the intercept are"),
        ("cr(x, df=5) + x", "`x` and the intercept are"),
        ("0 + x + I(x / 3)", "only the prior separates"),
        ("label + half + s(x)", "`label[T.g3]`, `label[T.g4]`, `label[T.g5]`, `half` are"),
    ],
)
def test_what_the_data_cannot_tell_apart(right, expected):
    assert expected in said(bl.fit, f"y ~ {right}", DATA)


def test_collinear_columns_in_long_and_in_sparse_designs():
    x = RNG.normal(size=(20_000, 3)) + np.array([1e9, 0, 5])
    x = np.column_stack([x, x[:, 0] + x[:, 2]])
    assert said(bl.fit, x, RNG.normal(size=len(x))).startswith("`x0`, `x2`, `x3` are")
    one_hot = np.eye(160)[np.arange(800) % 160]
    assert "148 more and the intercept" in said(bl.fit, one_hot, RNG.normal(size=800))


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("(1 | id)", {"sigma": "u"}),
        ("(1 | id)", {"counts": np.full(N, 2), "sigma": 1}),
        ("(0 + center(date) || g)", {}),
        ("(0 + u || g)", {}),
        ("x + I(2 * x)", {"prior": bl.Ridge(1)}),
        ("year + I(year**2) + I(year**3)", {}),
        ("I(x + 1e9) + z", {}),
        ("cr(x, df=5) + bs(z, df=5, include_intercept=True)", {}),
    ],
)
def test_sound_models_are_left_alone(right, options):
    assert np.isfinite(bl.fit(f"y ~ {right}", DATA, **options).coef).all()


def test_wide_data_are_left_alone():
    assert bl.fit(RNG.normal(size=(10, 30)), RNG.normal(size=10)).n == 10
