"""Linear regression, row by row and on the triangular factor."""

from numbers import Real
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayeslin._numerics.triangular import r_factor
from bayeslin._priors import (
    Exponential,
    Flat,
    Horseshoe,
    Normal,
    Prior,
    Ridge,
    as_coefficient_prior,
    as_scale_prior,
)
from bayeslin.models._laws import Law, normal_log_likelihood

_PRIOR, _INTERCEPT_PRIOR, _SIGMA = Normal(0, 1), Normal(0, 10), Exponential(1)


def linear_regression(
    X: Any,
    y: Any = None,
    *,
    prior: Any = _PRIOR,
    intercept_prior: Any = _INTERCEPT_PRIOR,
    sigma: Any = _SIGMA,
    intercept: bool = True,
) -> None:
    """y ~ Normal(intercept + X @ coef, sigma), for ``X`` (n,) or (n, p) and ``y`` (n,).

    The sites are ``intercept``, ``coef``, ``sigma`` (unless it is a known number), ``scale``
    (if ``prior`` learns one) and ``y``. Leave ``y`` out to predict it. The default priors suit
    data on a unit scale.

    >>> import numpy as np
    >>> from numpyro import handlers
    >>> model = handlers.seed(bl.models.linear_regression, 0)
    >>> list(handlers.trace(model).get_trace(np.ones((5, 2))))
    ['sigma', 'intercept', 'coef', 'rows', 'y']
    """
    X, y = _as_rows(jnp, X, y)
    level, coef, sd = _parameters(X.shape[1], prior, intercept_prior, sigma, intercept)
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Normal(level + X @ coef, sd), obs=y)


def factor_regression(
    factor: Any,
    n: int,
    *,
    prior: Any = _PRIOR,
    intercept_prior: Any = _INTERCEPT_PRIOR,
    sigma: Any = _SIGMA,
    intercept: bool = True,
) -> None:
    """The density of `linear_regression` from the `triangular_factor` of ``n`` rows, in O(p²).

    >>> from numpyro import handlers
    >>> factor = bl.models.triangular_factor([0, 1, 2], [1, 3, 2])
    >>> model = handlers.seed(bl.models.factor_regression, 0)
    >>> list(handlers.trace(model).get_trace(factor, 3, sigma=1.0))
    ['intercept', 'coef', 'y']
    """
    level, coef, sd = _parameters(factor.shape[1] - 2, prior, intercept_prior, sigma, intercept)
    # Q keeps lengths, so this short vector is as long as all n residuals together.
    residual = factor @ jnp.hstack([level, coef, -1.0])
    numpyro.factor("y", normal_log_likelihood(residual @ residual, n, sd))


def triangular_factor(X: Any, y: Any) -> np.ndarray:
    """Return R from the QR factorisation of ``[1, X, y]``: p + 2 columns, at most as many rows.

    >>> bl.models.triangular_factor([0, 1, 2, 3], [1, 3, 2, 5]).shape
    (3, 3)
    """
    X, y = _as_rows(np, X, y)
    rows = np.column_stack([np.ones(len(X)), X, y])
    if not np.isfinite(rows).all():
        raise ValueError("`X` or `y` holds NaN or infinity. Drop those rows, or fill them in.")
    return r_factor(rows)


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


def _parameters(
    size: int, prior: Any, intercept_prior: Any, sigma: Any, intercept: bool
) -> tuple[Any, Any, Any]:
    if not isinstance(sigma, Real) and not hasattr(sigma, "dtype"):
        sigma = numpyro.sample("sigma", _on_scale(sigma))
    level = 0.0
    if intercept:
        level = numpyro.sample("intercept", _on_coefficients(intercept_prior, (), sigma))
    return level, numpyro.sample("coef", _on_coefficients(prior, (size,), sigma)), sigma


def _on_scale(prior: Any) -> Any:
    if isinstance(prior, dist.Distribution):
        return prior
    return Law.of(as_scale_prior(prior, "`sigma`")).distribution()


def _on_coefficients(prior: Any, shape: tuple[int, ...], sigma: Any) -> Any:
    if not isinstance(prior, dist.Distribution):
        prior = as_coefficient_prior(prior, "`prior`")
    if isinstance(prior, Horseshoe):
        raise TypeError("Horseshoe takes its scales from the data: fit it with `bl.fit`.")
    if isinstance(prior, Flat):
        law = dist.ImproperUniform(constraints.real, (), ())
    elif isinstance(prior, Ridge) and np.ndim(prior.penalty) == 2:
        law = dist.MultivariateNormal(prior.loc, precision_matrix=prior.penalty / sigma**2)
    elif isinstance(prior, Ridge):
        if np.min(prior.penalty) == 0:
            raise ValueError(f"{prior} is no distribution where its penalty is 0. Use Flat().")
        law = dist.Normal(prior.loc, sigma / np.sqrt(prior.penalty))
    elif isinstance(prior, Normal) and isinstance(prior.scale, Prior):
        law = dist.Normal(prior.loc, numpyro.sample("scale", _on_scale(prior.scale)))
    else:
        law = Law.of(prior).distribution() if isinstance(prior, Prior) else prior
    return law if law.event_shape else law.expand(shape).to_event()
