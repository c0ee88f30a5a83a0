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
from bayeslin._fit.result import Fit
from bayeslin._model import Priors, Problem, build_problem
from bayeslin._model.propriety import check_problem
from bayeslin._numpyro import build, design, draws
from bayeslin._numpyro.design import ModelData
from bayeslin._numpyro.distributions import fresh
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

    @classmethod
    def _of(cls, fitted: Fitted) -> "Model":
        return cls._without_rows(fitted.dataset, fitted.options, fitted.priors)

    @classmethod
    def _without_rows(cls, dataset: Dataset, options: Options, priors: Priors) -> "Model":
        """Drop a noise formula's sufficient statistics where they are the rows themselves."""
        if (lagged := dataset.factor.lagged) is not None and not lagged.compact:
            dataset = replace(dataset, factor=replace(dataset.factor, lagged=lagged.ends()))
        return cls(replace(dataset, solution=None), replace(options, prior_only=False), priors)

    @cached_property
    def _problem(self) -> Problem:
        return build_problem(self._dataset.design, self._dataset.factor, self._priors)

    @cached_property
    def _model(self) -> Regression:
        return build.build(self._problem, self._dataset.design.response)

    @cached_property
    def _part(self) -> Regression:
        return build.for_any_likelihood(self._model, self._problem)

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
    ) -> None:
        """Sample the parameters and the response, which is observed if ``data`` has it.

        Observed rows with a missing value are left out, as in `bayeslin.fit`.
        """
        rows = self.encode(data, y, weights=weights, counts=counts, sigma=sigma)
        ppl = Primitives()
        self._record(ppl, fresh(self._model)(ppl, fresh(rows)).flat())

    def linear_predictor(self, data: Any, *, sigma: Any = None) -> jax.Array:
        """Sample the coefficients' priors alone, and return the (n,) linear predictor.

        It includes any offset. `Ridge` and `Horseshoe` priors depend on the noise sd: pass your
        own as ``sigma``, or else the site "sigma" is sampled too.
        """
        model, ppl = fresh(self._part), Primitives()
        if not isinstance(data, ModelData):
            mean = replace(self._dataset, design=self._dataset.design.without_noise())
            data = design.encode(self._problem, _new_rows(mean, data, noise=False), observed=False)
        if sigma is None and model.needs_sigma:
            sigma = model.response.sample_parameters(ppl)[1].get("sigma", 1.0)
        coefficients = model.sample_coefficients(ppl, sigma)
        self._record(ppl, coefficients.flat())
        return model.linear_predictor(ppl, coefficients, fresh(data))

    def encode(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        sigma: Any = None,
    ) -> ModelData:
        """Return the rows as a pytree of arrays, which stands for ``data`` under ``jax.jit``."""
        if isinstance(data, ModelData):
            return data
        dataset, roles = self._dataset, {"weights": weights, "sigma": sigma}
        data = _concrete(list(data) if isinstance(data, Iterator) else data)
        if observed := y is not None or _has_response(dataset, data):
            rows = dataset.rows(data, _concrete(y), counts=counts, **roles)
        else:
            rows = _new_rows(dataset, data, noise=True, **roles)
        noise = dataset.design.noise
        found = design.encode(self._problem, rows, observed, noise and noise.clock)
        if observed:
            _check_precision(self._model, found, self._problem.typical_sigma())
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
        options = self._options.changed(chains=len(phi), draws=phi.shape[1])
        with silenced(DataWarning):  # said when the model was made
            names = self._dataset.design.coefficient_names
            problem = check_problem(self._problem.one_hot(), names, normalised=True)
        # The user's model may differ from the formula's, so phi need not be Normal given sigma.
        posterior = replace(Draws.of(problem, phi, hyper, {}), normal_given_sigma=False)
        return Fitted(self._dataset, options, self._priors, problem, "draws", posterior)

    @cached_property
    def _to_reported(self) -> tuple[Any, np.ndarray]:
        return design.to_reported(self._problem)

    def _record(self, ppl: Primitives, coefficients: Any) -> None:
        matrix, shift = self._to_reported
        values, rows, columns, shift = fresh((matrix.data, *matrix.coords, shift))
        ppl.deterministic("coef", jnp.asarray(shift).at[rows].add(values * coefficients[columns]))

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


def _check_precision(model: Regression, data: ModelData, sigma: float) -> None:
    """Refuse if rounding a fixed effect to float32 moves it by its conditional posterior sd."""
    if model.fixed is None or jnp.result_type(float) == np.float64:
        return
    columns = data.x[:, model.columns[0]] / (sigma * data.relative_sd[:, None])
    sizes = np.abs(model.fixed.location) * np.linalg.norm(columns, axis=0)
    if sizes.max() * np.finfo(np.float32).eps > 2:
        raise ValueError(
            f"These rows determine `{model.name}` to more digits than float32 has. Call "
            "`numpyro.enable_x64()` first, or subtract a typical value from it and from any "
            "predictor that lies far from 0."
        )
