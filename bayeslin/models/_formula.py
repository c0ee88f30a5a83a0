"""``from_formula``: the NumPyro model of whatever `bayeslin.fit` takes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from bayeslin._engines.collapsed import prior_obstacle
from bayeslin._engines.ep.mode import check_separation
from bayeslin._engines.ep.sites import RowLikelihoods
from bayeslin._engines.fitted import Options, pose
from bayeslin._fit.entry import specify
from bayeslin._fit.numpyro_model import Model
from bayeslin._model.propriety import check_problem


def from_formula(
    formula: Any = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    prior: Any = None,
    intercept_prior: Any = None,
    sigma: Any = None,
    scale_prior: Any = None,
    correlation_prior: Any = None,
    noise: str | None = None,
    noise_prior: Any = None,
    likelihood: Any = None,
    link: str | None = None,
    likelihood_prior: Any = None,
    weights: Any = None,
    counts: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Model:
    """Return the model that `bayeslin.fit` would fit, as a NumPyro function of the rows.

    The arguments and the default priors are those of `bayeslin.fit`.

    >>> model = bl.models.from_formula("y ~ x", bl.datasets.sine())
    >>> model.sites
    {'sigma': (), 'fixed_effects': (2,)}
    """
    options = Options(
        prior=prior,
        intercept_prior=intercept_prior,
        sigma=sigma,
        scale_prior=scale_prior,
        correlation_prior=correlation_prior,
        noise_prior=noise_prior,
        likelihood=likelihood,
        link=link,
        likelihood_prior=likelihood_prior,
    )
    dataset, options, observations = specify(
        (formula, X), (data, y), options, noise, weights, counts, intercept, missing, functions
    )
    options, priors, problem = pose(dataset, options, observations)
    names = dataset.design.coefficient_names
    problem = replace(problem, likelihood=problem.likelihood.identified())
    check_problem(problem, names, normalised=True)
    if problem.rows is not None and not prior_obstacle(problem):
        check_separation(RowLikelihoods(problem, problem.rows), names)
    return Model._of(dataset, options, priors)
