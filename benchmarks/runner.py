"""Run a contestant in a fresh process under a time limit, and score what it left."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks import problems
from benchmarks.contestants import CHAINS, CORES
from benchmarks.contests import CONTESTS, Contest, Entry

ROOT = Path(__file__).resolve().parents[1]
# After its first fit a process repeats until it has done this many, or spent this many seconds.
REPEATS, ENOUGH = 15, 3.0
QUICK = 2.5  # seconds for a repeat fit
IN_R = sorted(path.stem[5:] for path in ROOT.glob("benchmarks/contestants/with_*.R"))
STAGES = ("compression", "exact", "nuts", "ess")


@dataclass
class Result:
    """``status`` is "ok", "limit", "skipped" or "failed"; ``measures`` are medians over fits."""

    status: str
    note: str = ""
    measures: dict[str, float] = field(default_factory=dict)
    fits: list[dict[str, float]] = field(default_factory=list)


class Settings(NamedTuple):
    draws: int
    limit: float
    processes: int
    logs: Path


def run_contest(name: str, libraries: list[str], settings: Settings) -> dict[str, Result]:
    contest, results, ours = CONTESTS[name], {}, None
    entries = {k: entry for k, entry in enumerate(contest.entries) if entry.library in libraries}
    lacking = {k: _lacking(contest, entry) for k, entry in entries.items()}
    ready = [k for k in entries if not lacking[k]]
    runs = {} if contest.kind == "first" else _in_turns(name, ready, settings)
    for index, entry in entries.items():
        if reason := lacking[index]:
            results[entry.label] = Result("skipped", reason)
        elif contest.kind == "first":
            results[entry.label] = _first_fits(name, index, settings)
        else:
            results[entry.label], answer = runs[index]
            if entry.label == "bayeslin":
                ours = answer
            elif ours is not None and answer is not None:
                found, own = results[entry.label].measures, results["bayeslin"].measures
                found["distance"] = _distance(name, ours, answer)
                if contest.kind == "sampling":
                    found["lead"] = own["ess_per_second"] / found["ess_per_second"]
    return results


def _in_turns(name: str, entries: list[int], settings: Settings) -> dict[int, tuple]:
    """Return each entry's median process.

    A shared machine's speed drifts, and a quick contestant sees only a moment of it. So the quick
    ones take turns in several processes.
    """
    runs = {index: [_run(name, index, settings, REPEATS)] for index in entries}

    def seconds(run: tuple) -> float:
        return run[0].measures.get("seconds", np.inf)

    for _ in range(settings.processes - 1):
        for index, done in runs.items():
            if seconds(done[0]) < QUICK:
                done.append(_run(name, index, settings, REPEATS))
    return {index: sorted(done, key=seconds)[len(done) // 2] for index, done in runs.items()}


@cache
def r_versions() -> dict[str, str]:
    """Return the versions of R and of the peers that it has, or nothing without jsonlite."""
    if not shutil.which("Rscript"):
        return {}
    code = (
        'invisible(packageVersion("jsonlite")); cat("R", format(getRversion())); '
        "for (p in commandArgs(TRUE)) try(cat('', p, format(packageVersion(p))))"
    )
    found = subprocess.run(["Rscript", "-e", code, *IN_R], capture_output=True, text=True)
    return dict(zip(*[iter(found.stdout.split())] * 2, strict=True))


def _lacking(contest: Contest, entry: Entry) -> str | None:
    if contest.file and not problems.reference_file(contest.file).exists():
        return f"no {contest.file}.csv; set BAYESLIN_REFERENCE"
    if entry.library in IN_R:
        return None if entry.library in r_versions() else f"needs R, {entry.library} and jsonlite"
    return None if find_spec(entry.library) else f"{entry.library} is not installed"


def _first_fits(name: str, index: int, settings: Settings) -> Result:
    warm, fits = CONTESTS[name].entries[index].warm_cache, []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(settings.processes + warm):
            result = _run(name, index, settings, 0, folder if warm else None)[0]
            if result.status != "ok":
                return Result(result.status, result.note)
            fits += result.fits
    fits = fits[-settings.processes :]  # one more filled the cache
    return Result("ok", measures={"first": median(fit["seconds"] for fit in fits)}, fits=fits)


def _run(
    name: str, index: int, settings: Settings, repeats: int, jax_cache: str | None = None
) -> tuple[Result, np.ndarray | None]:
    """Return the scores, and the last fit's answer."""
    contest, log = CONTESTS[name], settings.logs / f"{name}-{index}.log"
    print(f"{name}: {contest.entries[index].label}", file=sys.stderr, flush=True)
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"JAX_PLATFORMS": "cpu", "BAYESLIN_REFERENCE": str(problems.REFERENCE.resolve())}
    if jax_cache:
        environment["JAX_COMPILATION_CACHE_DIR"] = jax_cache
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        task = {"draws": settings.draws, "repeats": repeats, "enough": ENOUGH, "seed": 1}
        code = _call(_prepare(name, index, task, folder), environment, log, settings.limit)
        fits, answer = _read(folder, contest.kind, settings.draws)
        memory = folder / "memory"
        measures = {"memory": float(memory.read_text())} if memory.exists() else {}
    if code:
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return Result("failed", f"{last[:120]} (see {log.name})", fits=fits), None
    if fits:
        scored = fits[1:] or fits
        measures |= {key: median(fit[key] for fit in scored) for key in fits[0]}
        measures |= {"first": fits[0]["seconds"], "repeats": len(fits) - 1}
        measures["loaded"] = fits[0]["seconds"] - fits[0]["loading"]
    if code == 0:
        return Result("ok", "", measures, fits), answer
    note = f"hit the {settings.limit:g} s limit" + "; scored on its first fit" * (len(fits) == 1)
    return Result("limit", note, measures, fits), answer


def _prepare(name: str, index: int, task: dict, folder: Path) -> list:
    """Write what the contestant reads, and return the command that starts it."""
    contest = CONTESTS[name]
    command = [sys.executable, "-m", "benchmarks.worker", folder]
    task = task | {"contest": name, "entry": index}
    if (entry := contest.entries[index]).library in IN_R:
        problem = contest.data()
        problem.table.to_csv(folder / "table.csv", index=False)
        task |= {"kind": problem.kind, "formula": problem.formula, "chains": CHAINS, "cores": CORES}
        task |= {"knots": problems.KNOTS, "curve_step": problems.CURVE_STEP}
        task |= {"library": entry.library, **entry.options}
        command = ["Rscript", ROOT / "benchmarks/contestants/worker.R", folder]
    (folder / "task.json").write_text(json.dumps(task))
    return command


def _call(command: list, environment: dict[str, str], log: Path, limit: float) -> int | None:
    """Return the exit status, or None if the time ran out."""
    with open(log, "w") as output:
        child = psutil.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output)
    try:
        return child.wait(limit)
    except psutil.TimeoutExpired:
        return None
    finally:
        if child.is_running():
            # R forks its chains, which would go on and slow the next contestant.
            child.suspend()
            for process in [*child.children(recursive=True), child]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            child.wait()


def _read(folder: Path, kind: str, draws: int) -> tuple[list[dict], np.ndarray | None]:
    lines, answer = folder / "fits.jsonl", None
    fits = list(map(json.loads, lines.read_text().splitlines())) if lines.exists() else []
    for index, fit in enumerate(fits):
        answer = np.fromfile(folder / f"{index}.bin")
        if kind == "sampling":
            answer = answer.reshape(CHAINS, draws, -1)
            fit |= _diagnose(answer)
            fit["ess_per_second"] = fit["ess"] / fit["seconds"]
        elif kind == "growth":
            fit |= dict(zip(STAGES, answer.tolist(), strict=True))
    return fits, answer if answer is not None and answer.size else None


def _diagnose(draws: np.ndarray) -> dict[str, float]:
    import arviz as az

    columns = np.moveaxis((draws - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1)), 2, 0)
    return {
        "ess": float(np.min([az.ess(column, method="bulk") for column in columns])),
        "r_hat": float(np.max([az.rhat(column) for column in columns])),
    }


def _distance(name: str, ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return how far a peer's answer is from ours, to show that both solved the same problem."""
    if ours.ndim == 1:
        return float(np.abs(theirs - ours).max() / np.abs(ours).max())
    distances = np.abs(theirs.mean(axis=(0, 1)) - ours.mean(axis=(0, 1))) / ours.std(axis=(0, 1))
    # A smooth's sd is in the units of each library's own basis.
    return float(distances[: -1 if name == "mcycle" else None].max())
