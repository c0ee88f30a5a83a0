"""``from_formula``: the NumPyro model of whatever `bayeslin.fit` takes."""

from collections.abc import Callable, Mapping
from typing import Any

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
    )
    dataset, options, observations = specify(
        (formula, X), (data, y), options, noise, weights, counts, intercept, missing, functions
    )
    options, priors, problem = pose(dataset, options, observations)
    check_problem(problem, dataset.design.coefficient_names, normalised=True)
    return Model._without_rows(dataset, options, priors)
