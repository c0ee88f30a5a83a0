"""Linear regression, row by row and from sufficient statistics."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from bayeslin._model.defaults import Defaults
from bayeslin._numerics.triangular import r_factor
from bayeslin._numpyro.distributions import Density, normal_log_likelihood
from bayeslin._priors import (
    AtMeans,
    Flat,
    Horseshoe,
    Normal,
    Prior,
    Ridge,
    as_coefficient_prior,
    as_scale_prior,
)
from bayeslin._sufficient.array_pass import factor_of
from bayeslin._sufficient.factor import Factor, positive
from bayeslin._terms.design import array_design


def linear_regression(
    X: Any,
    y: Any = None,
    *,
    prior: Any = None,
    intercept_prior: Any = None,
    sigma: Any = None,
    intercept: bool = True,
) -> None:
    """y ~ Normal(intercept + X @ coef, sigma), for ``X`` (n,) or (n, p) and ``y`` (n,).

    The sites are ``intercept``, ``coef``, ``sigma`` (unless it is a known number), ``scale``
    (if ``prior`` estimates one) and ``y``. Leave ``y`` out to predict it. The default priors are
    those of `bayeslin.fit`; without ``y``, those for a response of mean 0 and sd 1.

    >>> import numpy as np
    >>> from numpyro import handlers
    >>> model = handlers.seed(bl.models.linear_regression, 0)
    >>> list(handlers.trace(model).get_trace(np.ones((5, 2))))
    ['sigma', 'coef', 'intercept', 'rows', 'y']
    """
    data, (X, y) = (X, y), _as_rows(jnp, X, y)
    priors = prior, intercept_prior, sigma, intercept
    level, coef, sd = _parameters(X.shape[1], _from_rows, data, *priors)
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Normal(level + X @ coef, sd), obs=y)


def factor_regression(
    factor: Any,
    n: int,
    *,
    prior: Any = None,
    intercept_prior: Any = None,
    sigma: Any = None,
    intercept: bool = True,
) -> None:
    """The density of `linear_regression` from the `triangular_factor` of ``n`` rows, in O(p²).

    >>> from numpyro import handlers
    >>> factor = bl.models.triangular_factor([0, 1, 2], [1, 3, 2])
    >>> model = handlers.seed(bl.models.factor_regression, 0)
    >>> list(handlers.trace(model).get_trace(factor, 3, sigma=1.0))
    ['coef', 'intercept', 'y']
    """
    priors = prior, intercept_prior, sigma, intercept
    level, coef, sd = _parameters(factor.shape[1] - 2, _from_triangle, (factor, n), *priors)
    # Q keeps lengths, so this short vector is as long as all n residuals together.
    residual = factor @ jnp.hstack([level, coef, -1.0])
    numpyro.factor("y", normal_log_likelihood(residual @ residual, n, sd))


def triangular_factor(X: Any, y: Any) -> np.ndarray:
    """Return R from the QR factorisation of ``[1, X, y]``: p + 2 columns, at most as many rows.

    >>> bl.models.triangular_factor([0, 1, 2, 3], [1, 3, 2, 5]).shape
    (3, 3)
    """
    X, y = _finite_rows(X, y)
    return r_factor(np.column_stack([np.ones(len(X)), X, y]))


def _finite_rows(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    X, y = _as_rows(np, X, y)
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise ValueError("`X` or `y` holds NaN or infinity. Drop those rows, or fill them in.")
    return X, y


def _as_rows(xp: Any, X: Any, y: Any) -> tuple[Any, Any]:
    X = xp.asarray(X, dtype=float)
    X = X[:, None] if X.ndim == 1 else X
    if y is None:
        return X, None
    y = xp.asarray(y, dtype=float)
    if X.ndim != 2 or y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"`X` must be (n, p) and `y` (n,), but they are {X.shape} and {y.shape}.")
    # A column would broadcast against the mean to n × n.
    return X, y.ravel()


class _Scales(NamedTuple):
    """The numbers in the default priors."""

    x_mean: Any
    slopes: Any
    y_mean: Any
    width: Any
    rate: Any


def _from_rows(X: Any, y: Any, *, intercept: bool, sigma: float) -> _Scales:
    if y is not None:
        return _scales(factor_of(*_finite_rows(X, y)), intercept, sigma)
    X = np.nan_to_num(_as_rows(np, X, None)[0])
    # Each row twice, with opposite responses, stands for a response of mean 0 and sd 1.
    y = np.repeat([-1.0, 1.0], len(X))
    return _scales(factor_of(np.vstack([X, X]), y), intercept, sigma)


def _from_triangle(r: Any, n: Any, *, intercept: bool, sigma: float) -> _Scales:
    r = np.asarray(r, float)
    r = positive(np.pad(r, ((0, r.shape[1] - len(r)), (0, 0))))
    return _scales(Factor(r, np.zeros(len(r) - 1), int(n), 0.0), intercept, sigma)


def _scales(factor: Factor, intercept: bool, sigma: float) -> _Scales:
    size = len(factor.shift) - 1
    defaults = Defaults(array_design(np.empty((0, size)), intercept=intercept), factor, sigma)
    slopes = defaults.slopes(np.arange(size)).scale if size else np.empty(0)
    centre = defaults.intercept()
    return _Scales(factor.means[:-1], slopes, centre.loc, centre.scale, defaults.sigma().rate)


def _read(size: int, read: Callable[..., _Scales], data: Any, intercept: bool, sigma: Any) -> Any:
    """Call NumPy's code for the defaults, even if the data are arguments of compiled code."""
    kind = jnp.result_type(float)

    def call(data: Any, sigma: Any) -> _Scales:
        found = read(*data, intercept=intercept, sigma=float(sigma))
        return _Scales(*(np.asarray(each, kind) for each in found))

    if not any(isinstance(each, jax.core.Tracer) for each in (*data, sigma)):
        return call(data, sigma)
    shapes = _Scales(*(jax.ShapeDtypeStruct(s, kind) for s in ((size,), (size,), (), (), ())))
    fixed = jax.lax.stop_gradient((tuple(map(_as_array, data)), sigma))
    return jax.pure_callback(call, shapes, *fixed, vmap_method="sequential")


def _as_array(value: Any) -> Any:
    return None if value is None else jnp.asarray(value)


def _parameters(
    size: int,
    read: Callable[..., _Scales],
    data: Any,
    prior: Any,
    intercept_prior: Any,
    sigma: Any,
    intercept: bool,
) -> tuple[Any, Any, Any]:
    if intercept_prior is not None and not intercept:
        raise ValueError("`intercept_prior` was given, but `intercept` is False. Leave it out.")
    if intercept_prior is None and isinstance(prior, Flat):
        intercept_prior = prior
    known = isinstance(sigma, Real) or hasattr(sigma, "dtype")
    at_means = intercept and isinstance(intercept_prior, AtMeans | None)
    if at_means or prior is None or sigma is None:
        error = sigma if known and not np.ndim(sigma) else 0.0
        scales = _read(size, read, data, intercept, error)
    if not known:
        distribution = dist.Exponential(scales.rate) if sigma is None else _on_scale(sigma)
        sigma = numpyro.sample("sigma", distribution)
    prior = dist.Normal(0.0, scales.slopes) if prior is None else prior
    coef = numpyro.sample("coef", _on_coefficients(prior, (size,), sigma))
    if not intercept:
        return 0.0, coef, sigma
    if intercept_prior is None:
        distribution = dist.Normal(scales.y_mean - scales.x_mean @ coef, scales.width)
    elif at_means:
        move = transforms.AffineTransform(-scales.x_mean @ coef, 1.0)
        distribution = dist.TransformedDistribution(
            _on_coefficients(intercept_prior.prior, (), sigma), move
        )
    else:
        distribution = _on_coefficients(intercept_prior, (), sigma)
    return numpyro.sample("intercept", distribution), coef, sigma


def _on_scale(prior: Any) -> Any:
    if isinstance(prior, dist.Distribution):
        return prior
    return Density.of(as_scale_prior(prior, "`sigma`")).distribution()


def _on_coefficients(prior: Any, shape: tuple[int, ...], sigma: Any) -> Any:
    if not isinstance(prior, dist.Distribution):
        prior = as_coefficient_prior(prior, "`prior`")
    if isinstance(prior, Horseshoe):
        raise TypeError(
            "Horseshoe takes its scales from the data: use `bl.models.from_formula(X, y, ...)`."
        )
    if isinstance(prior, Flat):
        distribution = dist.ImproperUniform(constraints.real, (), ())
    elif isinstance(prior, Ridge) and np.ndim(prior.penalty) == 2:
        distribution = dist.MultivariateNormal(prior.loc, precision_matrix=prior.penalty / sigma**2)
    elif isinstance(prior, Ridge):
        if np.min(prior.penalty) == 0:
            raise ValueError(f"{prior} is no distribution where its penalty is 0. Use Flat().")
        distribution = dist.Normal(prior.loc, sigma / np.sqrt(prior.penalty))
    elif isinstance(prior, Normal) and isinstance(prior.scale, Prior):
        distribution = dist.Normal(prior.loc, numpyro.sample("scale", _on_scale(prior.scale)))
    else:
        distribution = Density.of(prior).distribution() if isinstance(prior, Prior) else prior
    return distribution if distribution.event_shape else distribution.expand(shape).to_event()
