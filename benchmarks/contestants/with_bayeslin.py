"""bayeslin, with its defaults."""

import time

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin._sufficient import compress
from benchmarks.contestants import CHAINS, Job
from benchmarks.problems import CURVE_STEP, SIGNALS, Problem, new_rows


def nuts(problem: Problem, draws: int, copies: int = 1, as_arrays: bool = False) -> Job:
    table = pd.concat([problem.table] * copies, ignore_index=True)
    data = problem.design(table) if as_arrays else (problem.formula, table)
    options = {"prior": bl.Horseshoe(SIGNALS)} if problem.kind == "horseshoe" else {}
    options |= {"draws": draws, "chains": CHAINS, "progress": False}

    def work(seed):
        fit = bl.fit(*data, method="nuts", seed=seed, **options)
        fit.summary()
        return fit

    def read(fit):
        draws = np.dstack(list(fit.to_arviz().posterior.data_vars.values()))
        found = np.split(draws, [len(fit.coef)], axis=2)
        if problem.kind == "smooth":
            # `sample_predictive` shuffles the draws, which would flatter their ESS.
            design = fit._fitted.dataset.rows(table).x[::CURVE_STEP]
            found[0] = found[0][..., :1] + found[0][..., 1:] @ design.T
        return np.dstack(found)

    return Job(work, read)


def exact(data: Problem | tuple[np.ndarray, np.ndarray]) -> Job:
    data = (data.formula, data.table) if isinstance(data, Problem) else data
    return Job(
        lambda seed: bl.fit(*data, method="exact", progress=False).summary(),
        lambda summary: summary["mean"].drop("sigma"),
    )


def default(problem: Problem, noise: str | None = None) -> Job:
    def work(seed):
        fit = bl.fit(problem.formula, problem.table, noise=noise, seed=seed, progress=False)
        fit.summary()
        return fit

    return Job(work, lambda fit: fit.predict(problem.table[:1000:CURVE_STEP])["mean"])


def predict(problem: Problem, rows: int) -> Job:
    fit, new = bl.fit(problem.formula, problem.table), new_rows(problem, rows)
    return Job(
        lambda seed: fit.predict(new),
        lambda found: found[["mean_lower", "mean_upper", "obs_lower", "obs_upper"]].head(100),
    )


def stages(data: tuple[np.ndarray, np.ndarray], draws: int) -> Job:
    """Time the pass over the rows, and each method on its factor, apart."""
    fit = bl.fit(*data, draws=draws, chains=CHAINS, progress=False)

    def work(seed):
        marks = [time.perf_counter()]
        compress(*data, progress=False)
        marks.append(time.perf_counter())
        for method in ("exact", "nuts"):
            summary = fit.refit(method=method, seed=seed).summary()
            marks.append(time.perf_counter())
        return [*np.diff(marks), summary["ess_bulk"].min()]

    return Job(work, list)
