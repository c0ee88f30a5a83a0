"""A fit's internals (sufficient statistics, priors and posterior), and `run`, which makes them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bayeslin._engines import Settings, check_method, infer, irls, refined
from bayeslin._engines.disclosure import rounded
from bayeslin._engines.unused_options import refuse_unused_priors, refuse_unused_tuning
from bayeslin._likelihoods.resolve import resolve_likelihood
from bayeslin._model import Priors, Problem, build_problem, resolve_priors
from bayeslin._model.named_priors import route_priors
from bayeslin._model.noise_priors import term_name
from bayeslin._model.prior_draws import check_proper
from bayeslin._model.problem import Observations
from bayeslin._model.resolve import INTERCEPT
from bayeslin._model.variance_components import REST, spelling
from bayeslin._posterior import Draws, Posterior, Weighted
from bayeslin._posterior.diagnostics import batches_of, diagnose
from bayeslin._posterior.prior_sample import PriorSample
from bayeslin._priors import as_coefficient_prior
from bayeslin._solve import solver
from bayeslin._solve.noise_formula import NoiseFormulaSolver
from bayeslin._sufficient import Dataset, Rows
from bayeslin._sufficient.iterative_refinement import Solution
from bayeslin._sufficient.lagged import lagged_of
from bayeslin._threads import on_all_cores
from bayeslin._warnings import silenced

PRIOR_OPTIONS = (
    "prior",
    "intercept_prior",
    "sigma",
    "scale_prior",
    "likelihood",
    "correlation_prior",
    "noise_prior",
    "link",
    "likelihood_prior",
)
_MAX_CELLS = 2.5e8  # in one result: 2 GB
_BY_NAME = ("prior", "scale_prior", "correlation_prior", "noise_prior", "likelihood_prior")


@dataclass(frozen=True, eq=False)
class Options:
    """The choices that need no rows, as the user gave them: None stands for the default."""

    prior: Any = None
    intercept_prior: Any = None
    sigma: Any = None
    scale_prior: Any = None
    likelihood: Any = None
    method: str = "auto"
    settings: Settings = field(default_factory=Settings)
    correlation_prior: Any = None
    noise_prior: Any = None
    link: str | None = None
    likelihood_prior: Any = None
    prior_only: bool = False
    response_absent: bool = False  # so the sufficient statistics are of a placeholder

    def __post_init__(self) -> None:
        check_method(self.method)
        if not isinstance(self.prior_only, bool | np.bool_):
            raise TypeError(f"`prior_only` must be True or False; found {self.prior_only!r}.")
        for name in _BY_NAME:
            if isinstance(value := getattr(self, name), dict):
                object.__setattr__(self, name, dict(value))  # the caller may change theirs

    def routed(self, dataset: Dataset) -> "Options":
        """Return them with whatever ``prior`` names that is no fixed effect in its own option."""
        given = {name: getattr(self, name) for name in PRIOR_OPTIONS}
        return replace(self, **_routed(dataset, given))

    def check_for_noise(self) -> None:
        """Refuse what cannot go with a noise formula."""
        priors = list(self.prior.values()) if isinstance(self.prior, Mapping) else [self.prior]
        for given in filter(None, [*priors, self.intercept_prior]):
            prior = as_coefficient_prior(getattr(given, "prior", given), "`prior`")
            if not prior._gaussian or prior._local:
                raise ValueError(
                    f"`noise` needs coefficients that integrate out, and under {prior} they do "
                    "not. Use Normal, MultivariateNormal, Ridge or Flat, or leave `noise` out."
                )
        if not resolve_likelihood(self.likelihood).gaussian:
            raise ValueError(
                "`noise` is for Gaussian noise, and cannot go with a Student-t `likelihood`. Keep "
                "one: noise that varies in size often explains what looked like outliers."
            )
        if self.method == "exact":
            raise ValueError(
                "There is no exact posterior: a `noise` formula has no closed form. Use "
                '`method="collapsed"`.'
            )

    def changed(self, **changes: Any) -> "Options":
        """Return these options with the changes. A dict of priors is merged into the old one."""
        known = [*PRIOR_OPTIONS, "prior_only", "method", *(each.name for each in fields(Settings))]
        if unknown := changes.keys() - known:
            raise TypeError(
                f"`{min(unknown)}` cannot be changed without the rows: call bl.fit again. "
                f"`refit` takes {', '.join(known)}."
            )
        sampling = {name: changes.pop(name) for name in asdict(self.settings).keys() & changes}
        old = self
        if isinstance(self.prior, Mapping) and INTERCEPT in self.prior:
            slopes = {key: each for key, each in self.prior.items() if key != INTERCEPT}
            old = replace(self, prior=slopes, intercept_prior=self.prior[INTERCEPT])
        if isinstance(new := changes.get("prior"), Mapping) and INTERCEPT in new:
            changes.setdefault("intercept_prior", None)
        if changes.get("likelihood", self.likelihood) != self.likelihood:
            old = replace(old, link=None, likelihood_prior=None)  # which were the old one's
        for name in changes.keys() & _BY_NAME:
            changes[name] = _merged(getattr(old, name), changes[name], name == "noise_prior")
        return replace(old, settings=replace(self.settings, **sampling), **changes)


def _routed(dataset: Dataset, options: Mapping[str, Any]) -> dict[str, Any]:
    return route_priors(dataset.design, options, dataset.roles.sigma is not None)


def check_size(cells: float, what: str, remedy: str) -> None:
    if cells > _MAX_CELLS:
        raise ValueError(
            f"{what} would be {cells:.2g} numbers, which take {8e-9 * cells:,.1f} GB of memory, "
            f"and the limit is {_MAX_CELLS:.2g}. {remedy}"
        )


def refuse_method_of_prior(options: Options, stated: Mapping[str, Any]) -> None:
    if options.prior_only and stated.get("method", "auto") != "auto":
        raise ValueError("`prior_only=True` draws from the prior directly, so leave `method` out.")


def _merged(old: Any, new: Any, of_noise: bool) -> Any:
    if old is None or not isinstance(new, Mapping):
        return new

    def normalised(key: Any) -> str:
        return spelling(term_name(key) if of_noise else str(key))

    old, given = old if isinstance(old, Mapping) else {REST: old}, set(map(normalised, new))
    return {key: each for key, each in old.items() if normalised(key) not in given} | dict(new)


@dataclass(frozen=True, eq=False)
class Fitted:
    dataset: Dataset
    options: Options
    priors: Priors
    problem: Problem
    method: str
    posterior: Posterior

    def __post_init__(self) -> None:
        if (solution := self.solution) is not None:
            phi = refined.phi_of(solution, self.dataset.factor, self.problem.coordinates)
            object.__setattr__(self, "posterior", self.posterior.centred_on(phi))

    @property
    def solution(self) -> Solution | None:
        """The refined least-squares solution, if there is one and it is the posterior's centre."""
        found = self.dataset.solution
        return found if found and refined.applies(self.problem, self.posterior) else None

    @cached_property
    def names(self) -> list[str]:
        return self.dataset.design.coefficient_names

    @property
    def shown(self) -> slice:
        """The coefficients that users see: not an intercept that thresholds have absorbed."""
        return slice(int(self.problem.noise.absorbs_intercept), None)

    @property
    def is_linear(self) -> bool:
        """Whether the mean response is the linear predictor itself."""
        return self.problem.noise.link.name == "identity"

    @property
    def hyper_names(self) -> dict[int, str]:
        """The estimated hyperparameters, by their position in the posterior."""
        return self.problem.hypers.estimated

    @cached_property
    def reported(self) -> tuple[csr_array, np.ndarray]:
        """The matrix and shift that take phi to the coefficients."""
        return self.problem.coordinates.reported()

    def coefficients(self, phi: np.ndarray) -> np.ndarray:
        """Apply `reported` along the last axis."""
        matrix, shift = self.reported
        return (matrix @ phi.reshape(-1, len(shift)).T).T.reshape(phi.shape) + shift

    def rows_of(self, at: Any = slice(None)) -> Any:
        """Return some rows of `reported`, as the posterior takes them."""
        rows = self.reported[0][at]
        return rows if self.problem.coordinates.sparse else rows.toarray()

    @cached_property
    def diagnostics(self) -> np.ndarray | None:
        """For Markov chains: a row for each coefficient and estimated hyperparameter."""
        if not (self.has_chains and isinstance(chains := self.posterior, Draws)):
            return None
        hyper = self.problem.hypers.reported(chains.pooled[1]).reshape(chains.hyper.shape)
        parts = [self.coefficients(chains.phi), hyper[..., list(self.hyper_names)]]
        draws = np.concatenate([part.transpose(2, 0, 1) for part in parts])
        return np.vstack(on_all_cores(diagnose, batches_of(draws)))

    @property
    def has_chains(self) -> bool:
        """Whether the draws are Markov chains. A user's own are if they come as several."""
        if not isinstance(self.posterior, Draws):
            return False
        return self.method == "nuts" or len(self.posterior.phi) > 1

    @property
    def is_prior(self) -> bool:
        return self.options.prior_only

    def require_posterior(self, name: str) -> "Fitted":
        """Return the fit, unless it is of the prior alone."""
        if self.is_prior:
            raise ValueError(
                f"`{name}` needs a posterior, and this fit is of the prior. Call bl.fit without "
                "`prior_only`, on data that have the response."
            )
        return self

    @property
    def from_user_draws(self) -> bool:
        """Whether `Model.with_draws` made it, from a model that may differ from the formula's."""
        return self.method == "draws"

    def require_own_posterior(self, name: str) -> "Fitted":
        """Return the fit, unless its draws are the user's own or the prior's."""
        return self.require_posterior(name).require_refittable(name)

    def require_refittable(self, name: str) -> "Fitted":
        if self.from_user_draws:
            raise ValueError(
                f"`{name}` needs the model that was sampled, and this fit holds only draws from "
                "`with_draws`. For the formula's own model, call bl.fit. For yours, keep its "
                "draws, and pass `numpyro.infer.log_likelihood` to ArviZ for leave-one-out."
            )
        return self

    @property
    def is_point(self) -> bool:
        """Whether the result is one estimate, not a distribution."""
        return self.posterior.is_point

    def with_rows(self, rows: Rows) -> "Fitted":
        """Undo `_without_rows`, so that the posterior can be solved at other nodes."""
        design, factor = self.dataset.design, self.dataset.factor
        if not (factor.lagged and factor.lagged.ends_only):
            return self
        factor = replace(factor, lagged=lagged_of(design, rows))
        problem = build_problem(design, factor, self.priors)
        posterior = replace(self.posterior, hypers=problem.hypers)
        if isinstance(posterior, Weighted):
            posterior = replace(posterior, solver=solver(problem))
        else:
            problem = problem.one_hot()
        dataset = replace(self.dataset, factor=factor)
        return replace(self, dataset=dataset, problem=problem, posterior=posterior)

    def refit(self, **changes: Any) -> "Fitted":
        """Fit the same rows again. Unless a prior is changed, the defaults are not read again."""
        changes = _routed(self.dataset, changes)
        options = self.options.changed(**changes)
        refuse_method_of_prior(options, changes)
        refuse_unused_priors(self.dataset.design, changes)
        kept = self.priors if changes.keys().isdisjoint(PRIOR_OPTIONS) else None
        found = run(self.dataset, options, priors=kept)
        refuse_unused_tuning(found.method, changes)
        return found

    def solve(self, problem: Problem) -> Posterior:
        """Return the posterior of another problem by this fit's method."""
        return infer(problem, self.names, self.method, self.options.settings)[2]


def pose(
    dataset: Dataset,
    options: Options,
    observations: Observations | None = None,
    priors: Priors | None = None,
) -> tuple[Options, Priors, Problem]:
    """Fill in the default priors, and return the problem to solve."""
    options = options.routed(dataset)
    if options.response_absent and not options.prior_only:
        raise ValueError("A posterior needs the response. Call bl.fit on data that have it.")
    if dataset.design.noise is not None:
        if not options.prior_only:
            dataset.require_statistics()
        options.check_for_noise()
    given = {name: getattr(options, name) for name in PRIOR_OPTIONS}
    priors = priors or resolve_priors(dataset.design, dataset.factor, **given)
    likelihood = priors.likelihood
    if likelihood.additive and not (likelihood.gaussian or observations or options.prior_only):
        raise ValueError(
            "A Student-t likelihood needs the rows themselves, and a fit keeps only sufficient "
            "statistics. Call bl.fit with all the rows, or pass likelihood=None to `refit` for "
            "Gaussian noise."
        )
    problem = build_problem(dataset.design, dataset.factor, priors, observations)
    if not likelihood.additive and not options.prior_only:
        rows = dataset.source.sample if dataset.source else dataset.require_rows("fitting again")
        likelihood.check(dataset.design.response, rows)
        problem = replace(problem, rows=rows)
    names = dataset.design.coefficient_names
    for name in set(problem.hypers.estimated.values()).intersection(names):
        raise ValueError(f"The column `{name}` has the name of a parameter. Rename the column.")
    return options, priors, problem


def run(
    dataset: Dataset,
    options: Options,
    observations: Observations | None = None,
    priors: Priors | None = None,
) -> Fitted:
    """Fit the model. ``observations`` are for a Student-t likelihood, and are not kept."""
    options, priors, problem = pose(dataset, options, observations, priors)
    names = dataset.design.coefficient_names
    if options.prior_only:
        check_proper(problem, names)
        size = options.settings.chains * options.settings.draws
        check_size(size * problem.count, "Draws of the prior", "Lower `draws`.")
        drawn = PriorSample.drawn(problem, np.random.default_rng(options.settings.seed), size)
        return Fitted(dataset, options, priors, problem, "prior", drawn)
    if dataset.source is not None:
        return _in_passes(dataset, options, priors, replace(problem, rows=None))
    method, problem, posterior = infer(problem, names, options.method, options.settings)
    if observations is not None:
        problem = replace(problem, observations=None)
    return _without_rows(Fitted(dataset, options, priors, problem, method, posterior))


def _in_passes(dataset: Dataset, options: Options, priors: Priors, problem: Problem) -> Fitted:
    """Fit a large source in passes or, where that would be inexact, in memory if it fits."""
    design, factor, source = dataset.design, dataset.factor, dataset.source
    assert source is not None
    dataset = replace(dataset, source=None)
    with silenced():
        defaults = resolve_priors(design, factor, likelihood=priors.likelihood.option)
    start = build_problem(design, factor, defaults)
    try:
        method, problem, found = irls.infer(
            problem, start, source, options.method, options.settings
        )
    except irls.NeedsRows as error:
        reason = str(error)
    else:
        return Fitted(dataset, options, priors, problem, method, found)
    return run(replace(dataset, held=source.load(reason)), options, priors=priors)


def _without_rows(fitted: Fitted) -> Fitted:
    """Drop a noise formula's sufficient statistics where they are the rows themselves."""
    dataset, posterior, kept = fitted.dataset, fitted.posterior, None
    if (lagged := dataset.factor.lagged) is None or lagged.compact:
        return fitted
    if isinstance(posterior, Weighted):
        assert isinstance(posterior.solver, NoiseFormulaSolver)
        if (kept := posterior.solver.snapshots_at(posterior.node_values)) is None:
            return fitted
        posterior, kept = rounded(posterior, kept)
    dataset = replace(dataset, factor=replace(dataset.factor, lagged=lagged.ends()))
    problem = build_problem(dataset.design, dataset.factor, fitted.priors)
    if isinstance(posterior, Weighted):
        posterior = replace(posterior, solver=solver(problem, kept))
    else:
        problem = problem.one_hot()
    posterior = replace(posterior, hypers=problem.hypers)
    return replace(fitted, dataset=dataset, problem=problem, posterior=posterior)
