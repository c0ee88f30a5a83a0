"""Generalised linear and mixed models, beside the point estimates of R and statsmodels.

    python -m benchmarks.generalised [NAME ...]

Times are seconds by the clock, from a table in memory to the summary of the first default fit in a
fresh process (for a peer, to its estimate), with imports left out. A ratio is our time over the
peer's. The public tables are read from BAYESLIN_REFERENCE. Needs statsmodels, and R with lme4,
glmmTMB, ordinal and survival. The rows that end in x10 have no peer, and need several GB.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeslin as bl
from benchmarks.hyperparameters import in_r
from benchmarks.multilevel import REFERENCE, fresh, head, row, timed
from benchmarks.scale import peak_megabytes


class Case(NamedTuple):
    table: Callable[[], pd.DataFrame]
    formula: str
    likelihood: str
    peers: tuple[str, ...] = ()  # statsmodels, or R code in which `f` and `d` are as in `in_r`


def public(name):
    return partial(pd.read_csv, REFERENCE.parent / "families" / f"{name}.csv")


def grouped(rows):
    """Twenty binary rows to a level, whose intercepts have an sd of 1."""
    rng = np.random.default_rng(0)
    g, x = rng.permutation(rows) % (rows // 20), rng.normal(size=rows)
    eta = 0.5 * x - 0.5 + rng.normal(size=rows // 20)[g]
    return pd.DataFrame({"g": g, "x": x, "y": rng.binomial(1, expit(eta))})


def logistic(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, rows))
    table = pd.DataFrame(x.T, columns=[f"x{k}" for k in range(20)], copy=False)
    table["y"] = rng.binomial(1, expit(np.linspace(-0.5, 0.5, 20) @ x - 0.5))
    return table


def mixed(table, formula, family="binomial"):
    calls = (f"{each}(f, d, family = {family})" for each in ("lme4::glmer", "glmmTMB::glmmTMB"))
    return Case(table, formula, family, tuple(calls))


CASES = {
    "cbpp": mixed(
        public("cbpp"), "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
    ),
    "epil": mixed(public("epil"), "y ~ log(base) + trt + period + (1 | subject)", "poisson"),
    "salamander": mixed(public("salamander"), "Mate ~ Cross + (1 | Male) + (1 | Female)"),
    "toenail": mixed(public("toenail"), "severe ~ treatment * time + (1 | patient)"),
    "VerbAgg": mixed(
        public("VerbAgg"), "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
    ),
    "wine": Case(
        public("wine"),
        "rating ~ temp + contact + (1 | judge)",
        "ordinal",
        ("ordinal::clmm(f, data = transform(d, rating = ordered(rating), judge = factor(judge)))",),
    ),
    "lung": Case(
        public("lung"), "Surv(time, died) ~ age + sex", "weibull", ("survival::survreg(f, d)",)
    ),
    "streams": Case(
        public("streams"),
        "count ~ mined + spp + (1 | site)",
        "zero_inflated_poisson",
        ("glmmTMB::glmmTMB(f, d, family = poisson, ziformula = ~ 1)",),
    ),
    "grouped": mixed(partial(grouped, 200_000), "y ~ x + (1 | g)"),
    "logistic": Case(partial(logistic, 10**6), "y ~ .", "binomial", ("statsmodels",)),
    "grouped_x10": Case(partial(grouped, 2_000_000), "y ~ x + (1 | g)", "binomial"),
    "logistic_x10": Case(partial(logistic, 10**7), "y ~ .", "binomial"),
}


def in_statsmodels(name):
    from statsmodels.api import Logit

    data = CASES[name].table()
    y, X = data.pop("y").to_numpy(), data.assign(Intercept=1.0).to_numpy()
    return timed(lambda: Logit(y, X).fit(disp=False))[0]


def ours(name):
    case, data = CASES[name], CASES[name].table()

    def work():
        fit = bl.fit(case.formula, data, likelihood=case.likelihood, progress=False)
        fit.summary()
        return fit.method

    return *timed(work), round(peak_megabytes())


def against(name, peer, seconds):
    took = fresh(in_statsmodels, name) if peer == "statsmodels" else in_r(CASES[name], peer)[0]
    return f"{peer.split('(')[0].split('::')[-1]}: {took:.3g} ({seconds / took:.2g})"


if __name__ == "__main__":
    if not set(names := sys.argv[1:] or CASES) <= CASES.keys():
        sys.exit(f"{__doc__}\nThe names are {', '.join(CASES)}.")
    head("Model", "Seconds", "Of CPU", "Method", "Peak MB", "Peers' seconds (ratio)")
    for name in names:
        found = fresh(ours, name)
        row(name, *found, "; ".join(against(name, peer, found[0]) for peer in CASES[name].peers))
