"""Simulation-based calibration of the collapsed method on responses that strain EP.

`python -m tests.calibration.generalised 200` prints each case's rank test and estimated errors.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeslin as bl
from tests.calibration.uniformity import p_values, position


class Case(NamedTuple):
    likelihood: str
    rows: int
    intercept: tuple = (0, 1)  # the mean and sd of its prior, or of each threshold's
    slope: float = 1
    size: int = 0  # of a group, if there are groups
    sd: tuple = (0, 0.5)  # of the log of the groups' sd
    own: dict | None = None
    censored: float = 0


SHAPE = {"shape": bl.LogNormal(0.5, 0.5)}
CASES = {
    "binary pairs": Case("binomial", 200, size=2, sd=(np.log(3), 0.2)),
    "rare events": Case("binomial", 2000, (-6, 0.5), 0.5),
    "separation": Case("binomial", 30, (0, 3), 10),
    "20 rows": Case("binomial", 20, size=4),
    "counts near 0": Case("poisson", 100, (-3, 1), size=10),
    "counts near a million": Case("poisson", 60, (14, 0.5), 0.3, size=6),
    "an effect for each row": Case("poisson", 80, (1, 1), size=1),
    "Poisson limit": Case("negative_binomial", 100, (2, 1), own={"shape": bl.LogNormal(8, 3)}),
    "gamma": Case("gamma", 40, size=4, own=SHAPE),
    "beta": Case("beta", 40, (0, 0.5), 0.5, 4, (-1, 0.5), {"precision": bl.LogNormal(3, 0.5)}),
    "rare category": Case("ordinal", 80, (0, 2), size=8),
    "80% censored": Case("weibull", 80, size=8, own=SHAPE, censored=0.8),
    "lognormal": Case("lognormal", 40, own={"sigma": bl.LogNormal(0, 0.5)}, censored=0.5),
    "extra zeros": Case(
        "zero_inflated_poisson", 100, (1, 0.7), 0.5, 10, own={"zero_prob": bl.Beta(2, 4)}
    ),
    "no extra zeros": Case(
        "zero_inflated_poisson", 100, (1, 0.7), 0.5, 10, own={"zero_prob": bl.Beta(1, 100)}
    ),
}


def response(case, rng, eta, truth):
    mean, name = np.exp(eta), case.likelihood
    if name == "binomial":
        return rng.binomial(1, expit(eta))
    if name == "ordinal":
        cuts = [value for key, value in truth.items() if key.startswith("threshold")]
        return 1 + np.searchsorted(cuts, eta + rng.logistic(size=len(eta)))
    if name == "beta":
        a = truth["precision"] * expit(eta)
        return rng.beta(a, truth["precision"] - a).clip(1e-12, 1 - 1e-12)
    if name == "weibull":
        return mean * rng.weibull(truth["shape"], len(eta))
    if name == "lognormal":
        return rng.lognormal(eta, truth["sigma"])
    if "shape" in truth:
        mean = rng.gamma(truth["shape"], mean / truth["shape"])
    if name == "gamma":
        return mean
    return rng.poisson(mean) * (rng.random(len(eta)) >= truth.get("zero_prob", 0))


def simulate(case, rng):
    """Return true values drawn from the prior, and the arguments of their fit."""
    data = pd.DataFrame({"x": rng.normal(0.5, 1, case.rows)})
    truth = {"x": rng.normal(0, case.slope)}
    if case.likelihood == "ordinal":
        cuts = np.sort(rng.normal(*case.intercept, 3))
        truth |= {f"threshold[{k}|{k + 1}]": cut for k, cut in enumerate(cuts, 1)}
    else:
        truth["Intercept"] = rng.normal(*case.intercept)
    for name, prior in (case.own or {}).items():
        beta = isinstance(prior, bl.Beta)
        truth[name] = rng.beta(prior.a, prior.b) if beta else rng.lognormal(prior.loc, prior.scale)
    eta, formula = truth.get("Intercept", 0) + truth["x"] * data["x"].to_numpy(), "y ~ x"
    options = {"prior": bl.Normal(0, case.slope), "intercept_prior": bl.Normal(*case.intercept)}
    if case.size:
        data["g"], truth["sd(1|g)"] = np.arange(case.rows) // case.size, rng.lognormal(*case.sd)
        effects = rng.normal(0, truth["sd(1|g)"], case.rows // case.size)
        eta, truth["1|g[0]"], formula = eta + effects[data["g"]], effects[0], "y ~ x + (1 | g)"
        options["scale_prior"] = bl.LogNormal(*case.sd)
    data["y"] = response(case, rng, eta, truth)
    if case.censored:  # the study ends at a set number of events
        end = np.sort(data["y"])[int((1 - case.censored) * case.rows)]
        data["event"], data["y"] = data["y"] <= end, np.minimum(data["y"], end)
        formula = formula.replace("y", "Surv(y, event)")
    # Choosing by the data alone leaves the ranks uniform.
    if case.likelihood == "ordinal" and data["y"].nunique() < 4:
        return simulate(case, rng)
    options |= {"likelihood": case.likelihood, "likelihood_prior": case.own}
    return truth, (formula, data), options


def calibrate(case, count, seed=0):
    """Return each true value's posterior cdf, and each fit's estimated error."""
    rng, ranks, errors = np.random.default_rng(seed), [], []
    for k in range(count):
        truth, arguments, options = simulate(case, rng)
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            fit = bl.fit(*arguments, **options, method="collapsed", draws=250, seed=k)
        failed = any(each.category is bl.ConvergenceWarning for each in said)
        errors.append(np.inf if failed else fit.diagnostics["error"])
        draws = fit.draws(1000, seed=k)[list(truth)].to_numpy()
        ranks.append(position(np.array(list(truth.values())), draws, rng))
    return np.array(ranks), np.array(errors)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        start = time.process_time()
        ranks, errors = calibrate(CASES[name], int(sys.argv[1]))
        seconds, failed = (time.process_time() - start) / len(ranks), np.isinf(errors)
        print(
            f"{name:24} p = {p_values(ranks).min():.3f}; {failed.sum()} warned; "
            f"median error {np.median(errors):.3f}; {seconds:.2f} s a fit",
            flush=True,
        )
