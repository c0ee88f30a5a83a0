"""Bambi, sampled by nutpie, with its own weak default priors."""

import arviz as az
import bambi as bmb
import numpy as np
import pymc as pm

from benchmarks.contestants import CHAINS, CORES, Job
from benchmarks.problems import CURVE_STEP, Problem, smooth_basis


def linear(problem):
    model = bmb.Model(problem.formula, problem.table, extra_namespace={"log": np.log})
    names = ["Intercept", *problem.formula.split(" ~ ")[1].split(" + "), "sigma"]
    return model, lambda found: [found[name] for name in names]


def groups(problem):
    # Bambi's group terms are uncorrelated already. Ten rows a group suit the centred form.
    model = bmb.Model(problem.formula.replace("||", "|"), problem.table, noncentered=False)
    terms = ["1|Subject", "Days|Subject"]
    names = ["Intercept", "Days", *terms, "sigma", *(f"{term}_sigma" for term in terms)]
    return model, lambda found: [found[name] for name in names]


def smooth(problem):
    """Bambi has no penalised spline, so it is given the basis and a prior that learns its sd."""
    X, y = problem.design(problem.table)
    basis = smooth_basis(X[:, 0])

    def penalised(name, **shape):
        return pm.Normal(name, 0, pm.HalfStudentT("sd", nu=3, sigma=2.5 * y.std()), **shape)

    model = bmb.Model(
        "accel ~ times + I(basis)",
        problem.table,
        priors={"I(basis)": bmb.Prior("Penalised", dist=penalised)},
        extra_namespace={"basis": basis},
    )

    def parameters(found):
        design = np.column_stack([np.ones(len(y)), X, basis])[::CURVE_STEP]
        coef = np.dstack([found[name] for name in ("Intercept", "times", "I(basis)")])
        return [coef @ design.T, found["sigma"], found["sd"]]

    return model, parameters


def nuts(problem: Problem, draws: int, adaptation: str = "low_rank") -> Job:
    """``adaptation="low_rank"`` is nutpie's counterpart of a dense mass matrix."""
    build = {"linear": linear, "groups": groups, "smooth": smooth}[problem.kind]

    def work(seed):
        model, parameters = build(problem)
        result = model.fit(
            draws=draws,
            tune=min(400, draws),
            chains=CHAINS,
            cores=CORES,
            inference_method="nutpie",
            nuts={"adaptation": adaptation},
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,  # the summary has them
        )
        az.summary(result)
        return parameters, result.posterior

    return Job(work, lambda result: np.dstack(result[0](result[1])))
