"""Warnings are errors in these tests, so a fit outside `pytest.warns` is asserted to be quiet."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

N = 200


def table(column="y", code=None, rows=1):
    rng = np.random.default_rng(3)
    x, g = rng.normal(20, 5, N), np.arange(N) % 10
    data = pd.DataFrame({"x": x, "y": 3 + x + g + rng.normal(size=N), "g": g})
    if code is not None:
        data.loc[rng.permutation(N)[:rows], column] = code
    return data.assign(w=rng.uniform(0.2, 5, N))


def from_file(data, folder):
    data.to_parquet(folder / "rows.parquet")
    return bl.fit("y ~ x", folder / "rows.parquet")


ROUTES = {
    "table": lambda d, _: bl.fit("y ~ x", d),
    "weights": lambda d, _: bl.fit("y ~ x", d, weights="w"),
    "offset": lambda d, _: bl.fit("y ~ x + offset(w)", d),
    "groups": lambda d, _: bl.fit("y ~ x + (1 | g)", d, method="map"),
    "polynomial": lambda d, _: bl.fit("y ~ poly(x, 2)", d),
    "frame": lambda d, _: bl.fit(d[["x"]], d["y"]),
    "single precision": lambda d, _: bl.fit(d[["x"]].astype("f4"), d["y"].astype("f4")),
    "stream": lambda d, _: bl.fit("y ~ x", (d[k : k + 50] for k in range(0, N, 50))),
    "dask": lambda d, _: bl.fit("y ~ x", dd.from_pandas(d, npartitions=3)),
    "file": from_file,
}


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("route", ROUTES)
def test_one_row_on_every_route(route, column, tmp_path):
    with pytest.warns(bl.DataWarning, match=f"`{column}` is exactly -9999.9, far from"):
        ROUTES[route](table(column, -9999.9), tmp_path)


@pytest.mark.parametrize("wrap", [np.asarray, lambda x: da.from_array(x, 70)])
@pytest.mark.parametrize(("column", "name"), [("x", "x0"), ("y", "y")])
def test_arrays(wrap, column, name):
    data = table(column, 9999)
    with pytest.warns(bl.DataWarning, match=f"`{name}` is exactly 9999,"):
        bl.fit(wrap(data[["x"]].to_numpy()), data["y"].to_numpy())


@pytest.mark.parametrize("rows", [1, 30, 170])
@pytest.mark.parametrize("code", [-99, -99.9, 999, -999.99, 9999.9, -99999999, 9999999999])
@pytest.mark.parametrize("column", ["x", "y"])
def test_any_code_in_any_share_of_the_rows(column, code, rows):
    with pytest.warns(bl.DataWarning, match=f"is exactly {code},"):
        bl.fit("y ~ x", table(column, code, rows))


@pytest.mark.parametrize(
    "x",
    [
        np.arange(800, 1000),
        np.arange(-99, 101),
        np.linspace(0, 99.9, N),
        np.round(np.geomspace(1, 999, N)),
        np.round(np.geomspace(1, 99, N)),
        np.resize([0.99, 4.99, 9.99, 19.99, 99.99], N),
        np.resize([0, 1, 2, 9], N),
    ],
)
def test_nines_that_end_an_ordinary_range(x):
    data = table().assign(x=x)
    assert bl.fit("y ~ x", data).n == bl.fit("x ~ y", data.assign(x=x + 0.0)).n == N


def test_the_way_out_works(tmp_path):
    table("y", -9999).to_csv(tmp_path / "rows.csv", index=False)
    data = bl.read_table(tmp_path / "rows.csv", missing_marks=["-9999.0"])
    assert data["y"].isna().sum() == 1
