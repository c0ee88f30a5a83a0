"""Time and memory of local regression on 100,000 rows and 1,000 queries.

Each case runs in a fresh process, so that its peak memory is its own. Needs Linux or macOS.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import bayeslin as bl

ROWS, QUERIES, PEER_QUERIES = 100_000, 1_000, 50
CASES = [
    ("local", 1, {"bandwidth": 0.05}),
    ("local", 1, {}),
    ("local", 1, {"span": 0.3}),
    ("local", 3, {"bandwidth": 0.05}),
    ("local", 3, {}),
    ("local", 3, {"span": 0.05}),
    ("neighbors", 1, {}),
    ("neighbors", 3, {}),
]


def problem(predictors):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(size=(ROWS, predictors)), rng.uniform(size=(QUERIES, predictors))
    return x, np.sin(2 * np.pi * x).sum(axis=1) + rng.normal(0, 0.3, ROWS), new


def measure(method, predictors, options):
    x, y, new = problem(predictors)
    start = time.perf_counter()
    fit = getattr(bl, method)(x, y, **options)
    fitted = time.perf_counter()
    mean = fit.predict(new)["mean"].to_numpy()
    done = time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    error = np.sqrt(np.mean((mean - np.sin(2 * np.pi * new).sum(axis=1)) ** 2))
    line = (
        f"{method} {options}, {predictors} predictors: fit {fitted - start:.2f} s, "
        f"predict {done - fitted:.2f} s, {megabytes:.0f} MB, RMS error {error:.4f}"
    )
    if "bandwidth" in options:
        line += "\n    " + peer(x, y, new, options["bandwidth"], mean)
    return line


def peer(x, y, new, bandwidth, ours):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    model = KernelReg(y, x, "c" * x.shape[1], bw=[bandwidth] * x.shape[1])
    start = time.perf_counter()
    theirs = model.fit(new[:PEER_QUERIES])[0]
    seconds = (time.perf_counter() - start) * QUERIES / PEER_QUERIES
    return (
        f"KernelReg, scaled up from {PEER_QUERIES} queries: {seconds:.1f} s; "
        f"largest difference {np.abs(theirs - ours[:PEER_QUERIES]).max():.0e}"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for case in CASES:
            print(pool.submit(measure, *case).result(), flush=True)
