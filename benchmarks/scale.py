"""Time and peak memory of fits to more rows than memory holds, streamed and on Dask workers.

    python benchmarks/scale.py [--quick] [--logistic ROWS]

Rows are drawn as they are read, so nothing is written to disk, and the times include drawing them.
Each of those cases runs in a fresh process, and NUTS's time includes compiling. Last comes a fit to
an array in memory, beside `X.T @ X`. A logistic fit draws its rows again for each pass, and
`--logistic` runs it alone. Needs the `dask` extra, and Linux or macOS.
"""

import argparse
import multiprocessing
import os
import platform
import resource
import sys
import time
import timeit
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import bayeslin as bl

ROWS, COLUMNS, CHUNK_ROWS = 10**8, 20, 200_000


def chunk(start: int, rows: int, columns: int) -> pd.DataFrame:
    """Return the rows from ``start`` on. Every slope is 1, and the noise has sd 1."""
    rng = np.random.default_rng(start)
    values = rng.random((columns + 1, min(CHUNK_ROWS, rows - start)))
    values[0] = values[1:].sum(axis=0) + rng.standard_normal(values.shape[1])
    return pd.DataFrame(values.T, columns=["y", *(f"x{k}" for k in range(columns))], copy=False)


def streamed(rows: int, columns: int, method: str) -> tuple[float, float]:
    """Return the seconds and the peak resident megabytes of a fit to a generator."""
    timed_fit(chunk(0, CHUNK_ROWS, columns), CHUNK_ROWS, "exact")  # loads what is imported lazily
    chunks = (chunk(start, rows, columns) for start in range(0, rows, CHUNK_ROWS))
    return timed_fit(chunks, rows, method), peak_megabytes()


class BinaryRows:
    """Chunks that can be read again, as a file's can. Every log odds ratio is 1."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for start in range(0, self.rows, CHUNK_ROWS):
            table = chunk(start, self.rows, self.columns)
            noise = np.random.default_rng(start + 1).logistic(size=len(table))
            table["y"] = table.to_numpy()[:, 1:].sum(axis=1) + noise > self.columns / 2
            yield table


def logistic(rows: int, columns: int, method: str) -> tuple[float, float]:
    """Return the seconds and the peak resident megabytes of a fit in passes."""
    return timed_fit(BinaryRows(rows, columns), rows, method, "binomial"), peak_megabytes()


def on_workers(rows: int, columns: int, workers: int) -> tuple[float, float]:
    """Return the seconds of a fit on a warm cluster, and its largest worker's peak megabytes."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    def frame(n: int) -> dd.DataFrame:
        make = partial(chunk, rows=n, columns=columns)
        return dd.from_map(make, range(0, n, CHUNK_ROWS), meta=chunk(0, 0, columns))

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        warm_up = 4 * workers * CHUNK_ROWS
        timed_fit(frame(warm_up), warm_up, "exact")
        return timed_fit(frame(rows), rows, "exact"), max(client.run(peak_megabytes).values())


def in_memory(rows: int, correlation: float) -> tuple[float, float]:
    """Return a fit's time over that of ``X.T @ X``, and its extra memory over the size of X."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 50))
    X += np.sqrt(correlation / (1 - correlation)) * rng.normal(size=(rows, 1))
    y = X.sum(axis=1) + rng.normal(size=rows)
    fit, product = (
        min(timeit.repeat(work, number=1, repeat=5))
        for work in (lambda: bl.fit(X, y).summary(), lambda: X.T @ X)
    )
    tracemalloc.start()
    bl.fit(X, y).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return fit / product, peak / X.nbytes


def timed_fit(data: object, rows: int, method: str, likelihood: str = "gaussian") -> float:
    start = time.perf_counter()
    fit = bl.fit("y ~ .", data, likelihood=likelihood, method=method, seed=0, progress=False)
    slopes = fit.summary().loc[fit.coef.index[1:]]
    seconds = time.perf_counter() - start
    if fit.n != rows or ((slopes["mean"] - 1).abs() > 5 * slopes["sd"]).any():
        raise RuntimeError(f"A fit to {rows} rows counted {fit.n} and gave\n{slopes}")
    return seconds


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="use a 25th of the rows")
    parser.add_argument("--logistic", type=float, metavar="ROWS", help="run only that fit")
    arguments = parser.parse_args()
    rows, columns = ROWS // 25 if arguments.quick else ROWS, COLUMNS
    shared = rows * 2 // 5  # Dask draws each row twice, so it gets fewer
    cases = {
        "Stream, exact, a tenth": (streamed, rows // 10, "exact"),
        "Stream, exact": (streamed, rows, "exact"),
        "Stream, NUTS": (streamed, rows, "nuts"),
        "Dask, one worker": (on_workers, shared, 1),
        "Dask, two workers": (on_workers, shared, 2),
    }
    cases = {} if arguments.logistic else cases
    cases["Logistic, in passes"] = logistic, int(arguments.logistic or rows), "collapsed"
    print(f"{columns} columns; Python {platform.python_version()}, {os.cpu_count()} cores\n")
    print("| Fit | Rows | Seconds | Million rows / s | Peak resident MB |")
    print("|---|--:|--:|--:|--:|")
    results = []
    for name, (measure, n, setting) in cases.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(measure, n, columns, setting).result()
        results.append((seconds, peak))
        print(
            f"| {name} | {n:,} | {seconds:.1f} | {n / seconds / 1e6:.2f} | {peak:.0f} |", flush=True
        )
    if arguments.logistic:
        return
    tenth, whole, _, one, two, _ = results
    print(
        f"\nTen times the rows took {whole[0] / tenth[0]:.1f} times as long and "
        f"{whole[1] / tenth[1]:.2f} times the memory. Two one-core workers were "
        f"{one[0] / two[0]:.2f} times as fast as one (memory is the largest worker's).\n"
        f"Estimate, not measured: at the two workers' rate each, 10^10 rows on 100 workers would "
        f"take {two[0] * 2 / shared * 1e10 / 100:.0f} s."
    )
    tall = max(rows // 100, CHUNK_ROWS)
    for correlation in (0, 0.9):
        ratio, extra = in_memory(tall, correlation)
        print(
            f"In memory, {tall:,} x 50, correlation {correlation}: an exact fit and summary "
            f"took {ratio:.2f} times as long as X.T @ X, with extra memory {extra:.1%} of X."
        )


if __name__ == "__main__":
    main()
