"""Every route gives the rows and the values that were stored."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bayeslin as bl

IDS = [2**60 + 1, 2**60 + 2, 2**60 + 3] * 2 + [None]
Y = [1.0, 5.0, 9.0, 2.0, 6.0, 10.0, 0.0]
ARROW = pa.table({"g": IDS, "y": Y})
FLAT = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}


def csv(folder, ids=IDS):
    rows = "".join(f"{g or ''},{y}\n" for g, y in zip(ids, Y, strict=True))
    (folder / "t.csv").write_text("g,y\n" + rows)
    return folder / "t.csv"


def parquet(folder, ids=ARROW["g"]):
    pq.write_table(pa.table({"g": ids, "y": Y}), folder / "t.parquet")
    return folder / "t.parquet"


def shifted(by):
    return [g and g + by for g in IDS]


ROUTES = {
    "csv": csv,
    "csv, read first": lambda f: bl.read_table(csv(f)),
    "csv, 20 digits": lambda f: csv(f, shifted(2**63)),
    "csv, 30 digits": lambda f: bl.read_table(csv(f, shifted(10**29))),
    "csv, negative": lambda f: csv(f, shifted(-(2**62))),
    "parquet": parquet,
    "parquet, unsigned": lambda f: parquet(f, pa.array(shifted(2**63), pa.uint64())),
    "parquet, decimal": lambda f: parquet(f, [g and Decimal(g) for g in IDS]),
    "arrow": lambda _: ARROW,
    "polars": lambda _: pl.from_arrow(ARROW),
    "lazy polars": lambda _: pl.from_arrow(ARROW).lazy(),
    "stream": lambda _: iter([ARROW[:3], ARROW[3:]]),
    "dask": lambda f: dd.from_pandas(bl.read_table(csv(f)), npartitions=2),
    "lists": lambda _: ARROW.to_pydict(),
    "lists with NaN": lambda _: {"g": [g or np.nan for g in IDS], "y": Y},
    "records": lambda _: ARROW.to_pylist(),
    "dicts": lambda _: {"g": dict(enumerate(IDS)), "y": dict(enumerate(Y))},
    "arrow columns": lambda _: {"g": ARROW["g"], "y": Y},
    "polars columns": lambda _: {"g": pl.Series(IDS), "y": Y},
    "masked": lambda _: {"g": np.ma.masked_equal([g or 0 for g in IDS], 0), "y": Y},
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_long_ids_with_a_missing_value_stay_apart(route, tmp_path):
    with pytest.warns(bl.DataWarning, match="Dropped 1 of 7"):
        fit = bl.fit("y ~ 0 + C(g)", route(tmp_path), **FLAT)
    np.testing.assert_allclose(sorted(fit.summary()["mean"].iloc[:-1]), [1.5, 5.5, 9.5])


@pytest.mark.usefixtures("small_blocks")
def test_a_block_of_missing_values_does_not_round_the_ids_of_another(write):
    path = write("g,y\n" + ",1\n5,1\n" * 1500 + "".join(f"{g},1\n" for g in IDS[:3]) * 300)
    assert bl.read_table(path)["g"].dropna().unique().tolist() == [5, *IDS[:3]]
    assert bl.read_table(write("g,y\n,1\n5,1\n"))["g"].dtype == float


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "**/*"])
def test_a_parquet_folder_gives_the_rows_that_pyarrow_reads(tmp_path, pattern):
    folder = tmp_path / "_out"
    kept = ["a.parquet", "sub/b.parquet"]
    for name in [*kept, "_temporary/0/a.parquet", ".a.parquet", ".trash/a.parquet", "_c.parquet"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"y": Y}), folder / name)
    (folder / "_SUCCESS").touch()
    assert bl.fit("y ~ 1", folder / pattern).n == len(pq.read_table(folder)) == 14
    pq.write_table(pa.table({"y": Y}), folder / "000000_0")
    assert bl.fit("y ~ 1", folder).n == len(pq.read_table(folder)) == 21
    (folder / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        bl.fit("y ~ 1", folder)


@pytest.mark.parametrize(("name", "version"), [("t.dta", 114), ("t.dta", 118), ("stdin", 118)])
def test_a_stata_file_is_named(tmp_path, name, version):
    pd.DataFrame({"y": Y}).to_stata(tmp_path / name, version=version)
    with pytest.raises(ValueError, match=r"Stata file.*pandas\.read_stata"):
        bl.fit("y ~ 1", tmp_path / name)
