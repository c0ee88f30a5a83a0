"""Time one contestant in this process. Each fit is written as it ends, so a kill loses only one."""

import importlib
import json
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.contests import CONTESTS


def main(folder: Path) -> None:
    task = json.loads((folder / "task.json").read_text())
    contest = CONTESTS[task["contest"]]
    entry = contest.entries[task["entry"]]
    data = (entry.data or contest.data)()
    options = entry.options | ({} if contest.kind == "time" else {"draws": task["draws"]})
    module, function = entry.function.split(".")

    start = time.perf_counter()
    library = importlib.import_module(f"benchmarks.contestants.{module}")
    loading = time.perf_counter() - start
    job = getattr(library, function)(data, **options)

    spent = 0.0
    for index in range(task["repeats"] + 1):
        start = time.perf_counter()
        result = job.work(task["seed"] + index)
        seconds = time.perf_counter() - start
        np.asarray(job.read(result), float).tofile(folder / f"{index}.bin")
        del result
        with open(folder / "fits.jsonl", "a") as fits:
            line = {"seconds": seconds + (0 if index else loading), "loading": loading}
            print(json.dumps(line), file=fits)
        spent += seconds if index else 0
        if spent > task["enough"]:
            break

    if any(target.measure == "memory" for target in contest.targets):
        tracemalloc.start()  # it slows allocation, so this fit is not timed
        job.work(0)
        (folder / "memory").write_text(str(tracemalloc.get_traced_memory()[1] / data[0].nbytes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
