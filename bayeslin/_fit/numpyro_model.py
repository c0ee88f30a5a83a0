"""``Model``: a formula as a NumPyro function, and the way back from its draws to a `Fit`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayeslin._answers.queries import as_table
from bayeslin._diagnostics.convergence import checked
from bayeslin._engines.fitted import Fitted, Options
from bayeslin._engines.nuts import laplace
from bayeslin._fit.result import Fit
from bayeslin._model import Priors, Problem, build_problem
from bayeslin._model.propriety import check_problem
from bayeslin._numpyro import build, design, draws
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import fresh
from bayeslin._numpyro.estimate import Estimate, LeastSquares
from bayeslin._numpyro.model import Regression
from bayeslin._numpyro.primitives import Primitives
from bayeslin._posterior import Draws
from bayeslin._sufficient import Dataset, NewRows
from bayeslin._terms.design import FormulaDesign
from bayeslin._terms.formula import columns_in
from bayeslin._terms.rows import Rows, filled, joined
from bayeslin._warnings import DataWarning, silenced

_FEWEST_DRAWS = 4  # in a chain, for split R-hat


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A NumPyro model, made by `from_formula` or `Fit.numpyro_model`.

    It keeps the knots, levels and priors of the rows that it was made from. Its methods take rows
    as `bayeslin.fit` did: a table, or ``X`` (and ``y``). ``weights``, ``counts`` and ``sigma``
    are column names or arrays for those rows, and default to the model's columns.
    """

    _dataset: Dataset
    _options: Options
    _priors: Priors
    _estimate: Estimate | None  # from the rows, where the sufficient statistics lack the response

    @classmethod
    def _of(cls, dataset: Dataset, options: Options, priors: Priors) -> "Model":
        """Drop the rows, and a noise formula's sufficient statistics where they are the rows."""
        estimate, factor = None, dataset.factor
        if dataset.held is not None and not options.response_absent:
            problem = build_problem(dataset.design, factor, priors)
            estimate = laplace.approximate(problem, dataset.held).estimate
        if factor.lagged is not None and not factor.lagged.compact:
            factor = replace(factor, lagged=factor.lagged.ends())
        dataset = replace(dataset, factor=factor, solution=None, held=None)
        return cls(dataset, replace(options, prior_only=False), priors, estimate)

    @cached_property
    def _problem(self) -> Problem:
        return build_problem(self._dataset.design, self._dataset.factor, self._priors)

    @cached_property
    def _linear(self) -> LeastSquares:
        return LeastSquares(self._problem, self._dataset.design.outcome)

    @cached_property
    def _model(self) -> Regression:
        # Sigma defines some sites, which must mean the same in the model of a saved fit.
        estimate = (self._estimate or self._linear.estimate())._replace(sigma=self._linear.sigma)
        return build.build(self._linear, estimate, self._dataset.design.response)

    @cached_property
    def _part(self) -> Regression:
        return build.for_any_likelihood(self._model, self._linear)

    @property
    def sites(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter's ``sample`` site."""
        return draws.site_shapes(self._model)

    def __call__(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
        trials: Any = None,
    ) -> None:
        """Sample the parameters and the response, which is observed if ``data`` has it.

        Observed rows with a missing value are left out, as in `bayeslin.fit`. Without
        the response, ``trials`` gives each binomial row's number of them, which is otherwise 1.
        """
        rows = self.encode(data, y, weights=weights, counts=counts, sigma=sigma, trials=trials)
        ppl = Primitives()
        coefficients, values = fresh(self._model)(ppl, fresh(rows))
        level = self._record(ppl, coefficients.flat())
        if "thresholds" in values:
            ppl.deterministic("thresholds", values["thresholds"] - level)

    def linear_predictor(self, data: Any, *, sigma: Any = None) -> jax.Array:
        """Sample the coefficients' priors alone, and return the (n,) linear predictor.

        It includes any offset. `Ridge` and `Horseshoe` priors depend on the noise sd: pass your
        own as ``sigma``, or else the site "sigma" is sampled too.
        """
        model, ppl = fresh(self._part), Primitives()
        if not isinstance(data, ModelData):
            mean = replace(self._dataset, design=self._dataset.design.without_noise())
            data = design.encode(self._problem, _new_rows(mean, data, noise=False), observed=False)
        if not self._problem.noise.additive:
            sigma = 1.0
        elif sigma is None and model.needs_sigma:
            sigma = model.response.noise_sd(model.response.sample_parameters(ppl)[1])
        coefficients = model.sample_coefficients(ppl, sigma)
        level = self._record(ppl, coefficients.flat())
        return model.linear_predictor(ppl, coefficients, fresh(data)) - level

    def encode(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
        trials: Any = None,
    ) -> ModelData:
        """Return the rows as a pytree of arrays, which stands for ``data`` under ``jax.jit``."""
        if isinstance(data, ModelData):
            return data
        dataset, roles = self._dataset, {"weights": weights, "sigma": sigma}
        data = _concrete(list(data) if isinstance(data, Iterator) else data)
        if observed := y is not None or _has_response(dataset, data):
            rows = dataset.rows(data, _concrete(y), counts=counts, **roles)
            self._problem.noise.check(dataset.design.response, rows)
        else:
            rows = _new_rows(dataset, data, noise=True, **roles)
        if trials is not None:
            if observed or "trials" not in self._problem.noise.auxiliary:
                raise ValueError(
                    "`trials` is for binomial rows with no response. An observed one gives its "
                    "own, as in cbind(successes, failures) ~ x."
                )
            rows = replace(rows, auxiliary={"trials": _trials(data, trials, len(rows.y))})
        noise = dataset.design.noise
        found = design.encode(self._problem, rows, observed, noise and noise.clock)
        if observed:
            _check_precision(self._model, found, self._linear.sigma, self._problem.noise.discrete)
        return found

    def with_draws(self, draws: Mapping[str, Any], *, scope: str | None = None) -> Fit:
        """Return a `Fit` that holds these draws of the model's `sites`. Other sites are ignored.

        Args:
            draws: Arrays by site. Those of Markov chains, as from
                ``mcmc.get_samples(group_by_chain=True)``, lead with (chains, draws); several chains
                get R-hat and effective sample sizes. Those of an SVI guide lead with (draws,).
            scope: The prefix, if the model ran under ``handlers.scope``.
        """
        if not isinstance(draws, Mapping):
            raise TypeError(
                "`draws` must be a dict of arrays by site, such as "
                f"`mcmc.get_samples(group_by_chain=True)`; found {type(draws).__name__}."
            )
        return Fit(checked(self._fitted(draws, "" if scope is None else f"{scope}/")))

    def _fitted(self, sites: Mapping[str, Any], prefix: str) -> Fitted:
        coefficients, hyper = draws.parameters_of(self._model, sites, prefix)
        phi = design.phi_of(self._problem, coefficients)
        if phi.ndim == 2:
            phi, hyper = phi[None], hyper[None]
        if phi.shape[1] < _FEWEST_DRAWS:
            raise ValueError(
                f"The site `{prefix}{next(iter(self.sites))}` has {phi.shape[1]} draw(s) in a "
                f"chain, and a summary needs {_FEWEST_DRAWS}. The axes are (chains, draws, ...)."
            )
        self._problem.without_intercept(phi, hyper)
        options = self._options.changed(chains=len(phi), draws=phi.shape[1])
        with silenced(DataWarning):  # said when the model was made
            names = self._dataset.design.coefficient_names
            problem = check_problem(self._problem, names, normalised=True)
        # The user's model may differ from the formula's, so phi need not be Normal given sigma.
        posterior = replace(Draws.of(problem, phi, hyper, {}), normal_given_sigma=False)
        return Fitted(self._dataset, options, self._priors, problem, "draws", posterior)

    @cached_property
    def _to_reported(self) -> tuple[Any, np.ndarray]:
        return design.to_reported(self._problem)

    def _record(self, ppl: Primitives, coefficients: Any) -> Any:
        """Add the site "coef", and return the intercept if the likelihood's parameters hold it."""
        matrix, shift = self._to_reported
        values, rows, columns, shift = fresh((matrix.data, *matrix.coords, shift))
        coef = jnp.asarray(shift).at[rows].add(values * coefficients[columns])
        absorbed = self._problem.noise.absorbs_intercept
        ppl.deterministic("coef", coef[int(absorbed) :])
        return coef[0] if absorbed else 0.0

    def __repr__(self) -> str:
        about = self._dataset.design
        sites = (f"  {name}{list(shape) or ''}" for name, shape in self.sites.items())
        return "\n".join([f"NumPyro model of {about.formula or f'{about.response} ~ X'}", *sites])


def _concrete(data: Any) -> Any:
    """Refuse traced values, and take a column that is None to be absent."""
    values = data.values() if isinstance(data, Mapping) else [data]
    if any(isinstance(each, jax.core.Tracer) for each in values):
        raise TypeError(
            "The rows hold traced JAX values, but a formula is evaluated in NumPy. Under `jit`, "
            "pass `model.encode(data)`. For a latent predictor, add its term yourself, as in "
            "`model.linear_predictor(data) + slope * x`."
        )
    return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


def _has_response(dataset: Dataset, data: Any) -> bool:
    if not isinstance(about := dataset.design, FormulaDesign):
        return False
    columns = dataset.tables(as_table(about, data), {}).source.columns
    return set(columns_in([about.parsed.response])) <= set(columns)


def _new_rows(dataset: Dataset, data: Any, noise: bool, **roles: Any) -> Rows:
    """Return every row, with a response of 0. ``noise`` is whether the weights are needed."""
    if noise:
        dataset.roles.require(**roles)
    with silenced(DataWarning):  # an absent column is an error below
        blocks = list(dataset.new_rows(as_table(dataset.design, _concrete(data)), **roles))
    if noise and dataset.design.noise and blocks[0].noise is None:
        raise ValueError(
            f"The rows lack a column that `noise` reads: {dataset.design.noise.text}. Add it, or "
            "use `linear_predictor`, which does not need it."
        )
    return joined([_complete(block, noise) for block in blocks])


def _complete(block: NewRows, noise: bool) -> Rows:
    n = len(block.x)
    precision = filled(block.precision if noise else None, n, 1.0)
    if block.missing.any():
        raise ValueError(
            f"A predictor is missing in {block.missing.sum()} row(s), first at "
            f"{block.index[block.missing][0]!r}, so they have no linear predictor. Drop those "
            "rows, or fill them in."
        )
    if np.isnan(precision).any():
        raise ValueError(
            "The response of these rows needs each one's `weights` or `sigma`, above 0. Add the "
            "model's column, pass them as an argument, or use `linear_predictor`."
        )
    offset, y, counts = filled(block.offset, n, 0.0), np.zeros(n), np.ones(n)
    return Rows(block.x, y, offset, precision, counts, block.index, block.groups, block.noise)


def _trials(data: Any, trials: Any, n: int) -> np.ndarray:
    found = np.asarray(data[trials] if isinstance(trials, str) else trials, float)
    if found.shape not in ((), (n,)) or not ((found >= 0) & (found == np.floor(found))).all():
        raise ValueError(
            f"`trials` must be a whole number, 0 or more, or one for each of {n} rows."
        )
    return np.broadcast_to(found, n).copy()


def _check_precision(model: Regression, data: ModelData, sigma: float, discrete: bool) -> None:
    """Refuse if rounding to float32 would change the log density by about 1 or more."""
    if jnp.result_type(float) == np.float64:
        return
    # A count's log probability is a difference of terms of about this size.
    counts = data.auxiliary.get("trials", data.y) if discrete else 0.0
    size = np.linalg.norm(counts * np.log1p(counts))
    if model.fixed is not None:
        columns = data.x[:, model.columns[0]] / (sigma * data.relative_sd[:, None])
        size = max(size, np.max(np.abs(model.fixed.location) * np.linalg.norm(columns, axis=0)))
    if size * np.finfo(np.float32).eps > 2:
        raise ValueError(
            f"The likelihood of `{model.name}` needs more digits than float32 has: its values, or "
            "a predictor's, are very large beside their noise. Call `numpyro.enable_x64()` first."
        )
