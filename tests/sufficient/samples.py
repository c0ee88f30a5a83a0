"""Tables, and the ways to hand them over."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


def sorted_table(n=60, seed=0):
    """Sorted by x, so that levels of g and h come late. The baseline, a, comes first."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(1, 10, n))
    g = np.array(list("adbc"))[np.arange(n) * 4 // n]
    return pd.DataFrame(
        {
            "x": x,
            "z": rng.normal(50, 2, n),
            "g": g,
            "h": 12 - np.arange(n) * 5 // n,
            "w": rng.uniform(0.2, 3, n),
            "k": rng.integers(1, 4, n),
            "y": np.sin(x) + (g == "b") + rng.normal(0, 0.3, n),
        }
    )


def split(table, cuts):
    edges = [0, *sorted(cuts), len(table)]
    return [table.iloc[edges[k] : edges[k + 1]] for k in range(len(edges) - 1)]


def dask_frame(parts):
    dd = pytest.importorskip("dask.dataframe")
    return dd.from_map(lambda k: parts[k], range(len(parts)), meta=parts[0].iloc[:0])


def written(parts, folder, suffix):
    for k, part in enumerate(part for part in parts if len(part) or suffix == "parquet"):
        getattr(part, f"to_{suffix}")(folder / f"{k:02}.{suffix}", index=False)
    return folder


# Each takes the parts of a table and an empty folder.
WHOLE = {
    "polars": lambda parts, _: pl.from_pandas(pd.concat(parts)),
    "arrow": lambda parts, _: pa.Table.from_pandas(pd.concat(parts)),
    "dict": lambda parts, _: {k: v.to_numpy() for k, v in pd.concat(parts).items()},
    "csv": lambda parts, at: written([pd.concat(parts)], at, "csv") / "00.csv",
    "parquet": lambda parts, at: str(written([pd.concat(parts)], at, "parquet") / "00.parquet"),
}
IN_PARTS = {
    "csv glob": lambda parts, at: str(written(parts, at, "csv") / "*.csv"),
    "parquet glob": lambda parts, at: written(parts, at, "parquet") / "*.parquet",
    "folder": lambda parts, at: written(parts, at, "parquet"),
    "list": lambda parts, _: list(parts),
    "mixed list": lambda parts, _: [parts[0], *map(pl.from_pandas, parts[1:])],
    "dask": lambda parts, _: dask_frame(parts),
}
REPEATABLE = WHOLE | IN_PARTS
