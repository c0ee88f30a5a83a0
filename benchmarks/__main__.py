"""Time bayeslin and its peers on the same data, each in a fresh process, on two cores.

    python -m benchmarks
    python -m benchmarks --only kidiq exact --contestants bayeslin

What a timing includes:

- A fit runs from a table in memory to a summary: design, model, warm-up, draws and the library's
  own diagnostics. The first fit also imports the library and compiles. Starting Python or R and
  loading the table are left out. JAX's disk cache is off unless a line says "warm cache";
  PyTensor's is left on. The repeat time is the median of the later fits, each with a new seed.
- ESS is ArviZ's smallest bulk ESS over the parameters that all contestants share, computed outside
  the timing. "Distance" is a peer's largest distance from bayeslin's answer.
- `first`, and every quick contestant, is the median of several processes. `predict` leaves the fit
  out. `command` is a whole process, with reading and printing. Extra memory is tracemalloc's peak.
- `rows` and `columns` time the pass over the rows, then each method and its summary on the factor.

A process is stopped at the time limit, and scored on the fits that it finished. A full run needs
the `bench` dependency group and 4 GB of memory. The exit status is 1 if a contestant crashed.
"""

import argparse
import json
import os
import platform
import sys
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import psutil

from benchmarks import report
from benchmarks.contestants import CHAINS, CORES
from benchmarks.contests import CONTESTS
from benchmarks.runner import Settings, r_versions, run_contest

LIBRARIES = sorted({entry.library for contest in CONTESTS.values() for entry in contest.entries})
PACKAGES = (
    *("bayeslin", "numpy", "scipy", "pandas", "jax", "numpyro", "arviz"),
    *("bambi", "pymc", "nutpie", "scikit-learn", "statsmodels"),
)


def describe(settings: Settings) -> dict:
    versions = {"Python": platform.python_version()}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        details = Path("/proc/cpuinfo").read_text()
        processor = details.split("model name")[1].splitlines()[0].strip("\t :")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory = psutil.virtual_memory().total / 2**30
    return {
        "hardware": f"{processor}, {cores} cores, {memory:.0f} GiB, {platform.system()}",
        "load": psutil.getloadavg()[0],
        "versions": versions | r_versions(),
        "chains": CHAINS,
        "draws": settings.draws,
        "limit": settings.limit,
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for option, names in (("--only", list(CONTESTS)), ("--contestants", LIBRARIES)):
        shown = {"metavar": "NAME", "help": ", ".join(names)}
        parser.add_argument(option, nargs="+", choices=names, default=names, **shown)
    parser.add_argument("--draws", type=int, default=1000, help="in each chain (1000)")
    parser.add_argument("--limit", type=float, default=150, help="seconds for a process (150)")
    parser.add_argument("--processes", type=int, default=3, help="for a quick contestant (3)")
    parser.add_argument("--out", type=Path, default="build/bench", help="folder (build/bench)")
    given = parser.parse_args()

    if sys.platform == "linux":  # every child inherits this
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    settings = Settings(given.draws, given.limit, given.processes, given.out / "logs")
    settings.logs.mkdir(parents=True, exist_ok=True)
    machine, results = describe(settings), {}
    for name in given.only:
        results[name] = run_contest(name, given.contestants, settings)
        # Written after every contest, so that an interrupted run keeps what it has.
        record = {"machine": machine, "targets": report.judge(results), "results": results}
        (given.out / "results.json").write_text(json.dumps(record, indent=1, default=asdict))
        text = report.markdown(results, machine)
        (given.out / "results.md").write_text(text, encoding="utf-8")
    report.chart(results, given.out / "growth.png")
    print(text, end="")
    return any(r.status == "failed" for found in results.values() for r in found.values())


if __name__ == "__main__":
    sys.exit(main())
