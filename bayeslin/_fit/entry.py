"""The entry points: ``fit`` and ``load``."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

from bayeslin._answers.queries import observations_of, split_sigma
from bayeslin._diagnostics.convergence import checked
from bayeslin._diagnostics.fit_warnings import advise
from bayeslin._engines import Settings
from bayeslin._engines.fitted import Options, refuse_method_of_prior, run
from bayeslin._engines.unused_options import refuse_unused_priors, refuse_unused_tuning
from bayeslin._fit.prior_only import check_stated, placeholder, with_response, without_response
from bayeslin._fit.response_kind import (
    check_options,
    likelihood_of,
    naming_likelihoods,
    refuse_binary,
)
from bayeslin._fit.result import Fit
from bayeslin._model.named_priors import sigma_column
from bayeslin._model.problem import Observations
from bayeslin._priors import Normal
from bayeslin._sufficient import Dataset, compress
from bayeslin._sufficient.dataset import hold
from bayeslin._terms.hints import unknown_argument
from bayeslin._terms.noise import with_noise
from bayeslin._warnings import warn

_Arguments = ParamSpec("_Arguments")


def _with_hints(function: Callable[_Arguments, Fit]) -> Callable[_Arguments, Fit]:
    """Answer an unknown keyword with what to write instead, and leave the signature as it is."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def hinting(*args: _Arguments.args, **keywords: _Arguments.kwargs) -> Fit:
        if unknown := [name for name in keywords if name not in known]:
            raise unknown_argument(unknown[0], known)
        return function(*args, **keywords)

    return hinting


@_with_hints
def fit(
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
    prior_only: bool = False,
    method: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    warmup: int | None = None,
    target_accept: float | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a Bayesian linear model, as ``fit(formula, data)`` or ``fit(X, y)``.

    Args:
        formula: Such as ``"y ~ x + s(t) + (1 | g)"``.
        data: A pandas, Polars or Arrow table, a dict of arrays, a path or glob, an iterable of
            those, or a Dask DataFrame.
        X: In place of ``formula``: (n,) or (n, p), an array or a table of numbers.
        y: In place of ``data``: (n,).
        prior: For every coefficient but the intercept, or a dict by term or coefficient name,
            with ``"*"`` for the rest. The default is weak and free of units;
            `Fit.priors` shows it, and that whole dict may be passed here.
        intercept_prior: For the intercept as reported. Flat if ``prior`` is ``Flat()``.
        sigma: The noise sd, in the response's units: a scale prior, a known number, or known
            for each row, as a column name or an (n,) array.
        scale_prior: For the sd of each smooth and random effect, or a dict by term.
        correlation_prior: For correlated random effects: ``LKJ(2)`` by default, or a dict by
            grouping.
        noise: A formula for heteroscedastic or autocorrelated noise, on the log of its sd, as in
            ``"~ g"``, ``"~ s(x)"`` or ``"~ ar(t, p=2, by=id)"``.
        noise_prior: For its coefficients and partial autocorrelations, or a dict by term.
        likelihood: ``"gaussian"`` (the default), ``StudentT(df)``, ``"binomial"``, ``"poisson"``,
            ``"negative_binomial"``, ``"gamma"``, ``"beta"``, ``"ordinal"``, ``"weibull"``,
            ``"lognormal"``, ``"zero_inflated_poisson"`` or ``"zero_inflated_negative_binomial"``.
        link: In place of the logit, ``"probit"`` or, for the binomial, ``"cloglog"``.
        likelihood_prior: For the likelihood's own parameters, such as ``shape``: a dict of priors
            or known values.
        weights: Relative precisions: row i has variance sigma² / wᵢ. A column name or (n,).
        counts: How many times each row occurred. A column name or (n,).
        intercept: Whether to add one to ``X``. A formula says ``0 +`` instead.
        missing: ``"drop"`` rows that lack a used column, with a warning, or ``"raise"``.
        functions: Your own functions for the formula, by name.
        prior_only: Whether to ignore the response, and return a `Fit` of the prior. With every
            prior stated, the data need no response.
        method: ``"exact"``, ``"collapsed"``, ``"map"`` or ``"nuts"``. ``"auto"`` is the first of
            exact, collapsed and NUTS that applies.
        draws: Kept in each chain.
        chains: Run side by side. Other methods export ``chains * draws`` independent draws.
        warmup: Adaptation steps in each chain; by default 100 to 1,000, by the model.
        target_accept: NUTS's acceptance rate; by default 0.8 to 0.95, by the model.
        seed: One seed gives one result.
        progress: Whether to show a bar; by default on long work, in a terminal or notebook.

    >>> table = {"x": [0, 1, 2, 3, 4], "y": [1, 3, 2, 5, 4]}
    >>> bl.fit("y ~ x", table, prior=bl.Flat()).coef.round(6).to_dict()
    {'Intercept': 1.4, 'x': 0.8}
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
        method=method,
        settings=Settings(draws, chains, warmup, target_accept, seed, progress),
        prior_only=prior_only,
    )
    refuse_method_of_prior(options, {"method": method})
    reading = noise, weights, counts, intercept, missing, functions
    in_passes = method in ("auto", "collapsed", "map") and not prior_only
    dataset, options, observations = specify((formula, X), (data, y), options, *reading, in_passes)
    fitted = run(dataset, options, observations)
    refuse_unused_tuning(fitted.method, vars(options.settings))
    if not prior_only:
        advise(fitted)
    return Fit(checked(check_stated(fitted)))


def specify(
    formula_or_X: tuple[Any, Any],
    data_or_y: tuple[Any, Any],
    options: Options,
    noise: str | None,
    weights: Any,
    counts: Any,
    intercept: bool,
    missing: str,
    functions: Mapping[str, Callable[..., Any]] | None,
    in_passes: bool = False,
) -> tuple[Dataset, Options, Observations | None]:
    """Read the rows that `fit` was given, and check the options against them."""
    prior, sigma, prior_only = options.prior, options.sigma, options.prior_only
    firsts, seconds = ([v for v in pair if v is not None] for pair in (formula_or_X, data_or_y))
    absent = bool(prior_only and firsts and not seconds and not isinstance(firsts[0], str))
    if absent:
        seconds = [placeholder(len(firsts[0]))]
    if len(firsts) != 1 or len(seconds) != 1:
        raise TypeError("Call it as fit('y ~ x', data) or as fit(X, y).")
    (first,), (second,) = firsts, seconds
    if prior_only and isinstance(first, str):
        second, absent = with_response(first, second, functions)
    sigma, row_sigma = split_sigma(sigma_column(prior) if sigma is None else sigma)
    options = replace(options, sigma=sigma, response_absent=absent)
    named = prior if isinstance(prior, Mapping) else {}
    chosen = named.get("likelihood") if options.likelihood is None else options.likelihood
    kind = likelihood_of(first, chosen, options.link, functions)
    check_options(kind, {"weights": weights, "sigma": row_sigma, "noise": noise})
    if noise is not None:
        first = with_noise(first, noise)
    if kind.additive and not kind.gaussian and isinstance(second, Iterator):
        second = list(second)  # it is read twice
    roles = {"weights": weights, "counts": counts, "sigma": row_sigma}
    reading: dict[str, Any] = {"intercept": intercept, "missing": missing, "functions": functions}
    if kind.additive:
        reading |= {"flat": not isinstance(prior, Normal | None), "refined": True}
        with naming_likelihoods(first, second, chosen):
            dataset = compress(
                first, second, progress=options.settings.progress, **roles, **reading
            )
    elif absent:
        dataset = without_response(kind, first, second, counts=counts, **reading)
    else:
        reading |= {"progress": options.settings.progress, "in_passes": in_passes}
        dataset = hold(first, second, kind.categories, counts=counts, **reading)
    if chosen is None:
        refuse_binary(dataset)
    if isinstance(name := getattr(second, "name", None), str) and not isinstance(first, str):
        dataset = replace(dataset, design=replace(dataset.design, response=name))
    if empty := [term.name for term in dataset.design.terms if not term.columns]:
        warn(
            f"`{empty[0]}` has no coefficient, because a category in it has only one level in the "
            "rows used. Remove the term, or add rows."
        )
    if functions and not getattr(dataset.design, "functions", None):
        raise ValueError(
            f"The formula calls none of `functions`: {', '.join(map(str, functions))}. Call one "
            "by that name, or leave `functions` out."
        )
    options = options.routed(dataset)
    refuse_unused_priors(dataset.design, vars(options))
    observations = None
    if kind.additive and not kind.gaussian and not prior_only:
        source = (second,) if isinstance(first, str) else (first, second)
        observations = observations_of(dataset.rows(*source, **roles))
    return dataset, options, observations


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
) -> Fit:
    """Open a file written by `Fit.save`. No code in it is run.

    A formula that calls your own ``functions`` needs them again. A file that is damaged, foreign
    or from a newer release is a ValueError.

    >>> import tempfile
    >>> fit = bl.fit("y ~ x", bl.datasets.sine())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.nc")
    ...     bl.load(f"{folder}/fit.nc").formula
    'y ~ x'
    """
    from bayeslin._storage import read

    return Fit(read(path, functions))
