"""Priors on coefficients. Locations and scales have the units of the coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import betaln

from bayeslin._priors.base import Prior


def _is_distribution(value: object) -> bool:
    return isinstance(value, Prior) or hasattr(value, "log_prob")


def _check_symmetric(matrix: np.ndarray, label: str) -> np.ndarray:
    """Return the eigenvalues of the matrix, scaled to a unit diagonal so units do not matter."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{label} must be a square matrix, but its shape is {matrix.shape}.")
    size = np.sqrt(np.abs(np.diag(matrix)))
    size[size == 0] = 1
    scaled = matrix / size / size[:, None]
    if not np.allclose(scaled, scaled.T, rtol=0, atol=1e-6):
        raise ValueError(f"{label} must be symmetric, but it differs from its transpose.")
    return np.linalg.eigvalsh(scaled)


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Prior):
    """Independent Normal priors, which do not depend on sigma.

    ``loc`` and ``scale`` are numbers, or one per column. A scale prior as ``scale`` gives the
    coefficients one shared sd, estimated from the data.

    >>> bl.Normal(0, bl.HalfNormal(1))
    Normal(loc=0, scale=HalfNormal(scale=1))
    """

    loc: Any = 0.0
    scale: Any = 1.0

    _gaussian = True

    @property
    def _has_hyperparameters(self) -> bool:
        return isinstance(self.scale, Prior)

    def __post_init__(self) -> None:
        self._check("loc", "any", 1)
        if not _is_distribution(self.scale):
            self._check("scale", max_ndim=1)

    def _precision_root(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(size) / self.scale, np.empty((size, 0))

    def _log_density(self, value: np.ndarray) -> np.ndarray:
        return -(((value - self.loc) / self.scale) ** 2 + np.log(2 * np.pi * self.scale**2)) / 2

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.normal(self.loc, self.scale, size)


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateNormal(Prior):
    """A joint Normal prior on k coefficients: ``loc`` a number or (k,), the covariance (k, k).

    >>> bl.MultivariateNormal(0, [[1, 0.5], [0.5, 1]]).covariance_matrix.shape
    (2, 2)
    """

    loc: Any
    covariance_matrix: Any

    _gaussian = True

    def __post_init__(self) -> None:
        self._check("loc", "any", 1)
        self._check("covariance_matrix", "any", 2)
        label = "`covariance_matrix` of MultivariateNormal"
        if _check_symmetric(np.asarray(self.covariance_matrix), label)[0] <= 1e-15:
            raise ValueError(
                f"{label} must be positive definite, but some combination of the coefficients "
                "has no variance under it. Add a little to its diagonal."
            )

    def _precision_root(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        root = np.linalg.cholesky(self.covariance_matrix)
        return solve_triangular(root, np.eye(size), lower=True), np.empty((size, 0))


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(Prior):
    """The conjugate prior: given sigma, the coefficients are Normal(loc, sigma² / penalty).

    ``penalty`` is a number, one per column or a matrix; where it is zero the prior is flat.
    MAP minimises RSS + penalty·‖coef − loc‖², whatever sigma is.

    >>> bl.Ridge(2)
    Ridge(penalty=2, loc=0)
    """

    penalty: Any
    loc: Any = 0.0

    _gaussian = _scales_with_sigma = True

    def __post_init__(self) -> None:
        self._check("penalty", "any", 2)
        self._check("loc", "any", 1)
        if np.ndim(self.penalty) < 2:
            if np.min(self.penalty) < 0:
                raise ValueError(f"`penalty` of Ridge must be 0 or more, not {self.penalty}.")
        elif _check_symmetric(self.penalty, "`penalty` of Ridge")[0] < -1e-10:
            raise ValueError("`penalty` of Ridge has a negative eigenvalue; all must be 0 or more.")

    def _precision_root(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        penalty, eye = self.penalty, np.eye(size)
        if np.ndim(penalty) < 2:
            kept = np.broadcast_to(penalty, size) > 0
            return (eye * np.sqrt(penalty))[kept], eye[:, ~kept]
        units = np.sqrt(np.where(np.diag(penalty) > 0, np.diag(penalty), 1))
        values, vectors = np.linalg.eigh(penalty / units / units[:, None])
        kept = values > 1e-13
        root = (vectors[:, kept] * np.sqrt(values[kept])).T * units
        return root, vectors[:, ~kept] / units[:, None]


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Prior):
    """Independent Laplace priors (the Bayesian lasso): numbers, or one per column.

    >>> bl.Laplace(0, 0.5)
    Laplace(loc=0, scale=0.5)
    """

    loc: Any = 0.0
    scale: Any = 1.0

    _has_cusp = True

    def __post_init__(self) -> None:
        self._check("loc", "any", 1)
        self._check("scale", max_ndim=1)

    def _t_approximation(self, size: int) -> tuple[np.ndarray, float]:
        return np.eye(size) / self.scale, 4.0  # tails heavy enough not to reject its own draws

    def _log_density(self, value: np.ndarray) -> np.ndarray:
        return -np.abs(value - self.loc) / self.scale - np.log(2 * self.scale)

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.laplace(self.loc, self.scale, size)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Prior):
    """Independent Student-t priors, or, as ``likelihood=``, robust regression.

    As a prior, each parameter is a number or one per column. As a likelihood only ``df`` is
    given: a number, a prior on it, or ``None`` to estimate it with df − 2 ~ Gamma(2, 0.1).

    >>> bl.StudentT(3, 0, 2.5)
    StudentT(df=3, loc=0, scale=2.5)
    """

    df: Any = None
    loc: Any = 0.0
    scale: Any = 1.0

    def __post_init__(self) -> None:
        if self.df is not None and not _is_distribution(self.df):
            self._check("df", max_ndim=1)
        self._check("loc", "any", 1)
        self._check("scale", max_ndim=1)

    def _t_approximation(self, size: int) -> tuple[np.ndarray, float]:
        return np.eye(size) / self.scale, np.min(self.df)

    def _log_density(self, value: np.ndarray) -> np.ndarray:
        spread = self.df * self.scale**2
        kernel = (self.df + 1) * np.log1p((value - self.loc) ** 2 / spread)
        return -(kernel + np.log(spread)) / 2 - betaln(0.5, self.df / 2)

    def _draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return self.loc + self.scale * rng.standard_t(self.df, size)


@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(Prior):
    """The regularised horseshoe, for many columns of which about ``expected_nonzero`` matter.

    It acts on the coefficients of standardised columns, so it is free of units.

    >>> bl.Horseshoe(3)
    Horseshoe(expected_nonzero=3)
    """

    expected_nonzero: float

    _gaussian = _has_hyperparameters = _local = _has_cusp = True

    def __post_init__(self) -> None:
        self._check("expected_nonzero")

    def _check_covers(self, size: int, name: str) -> None:
        if self.expected_nonzero >= size:
            raise ValueError(
                f"{self} covers only {size} coefficient(s). `expected_nonzero` must be below that."
            )


@dataclass(frozen=True, eq=False, repr=False)
class AtMeans(Prior):
    """As ``intercept_prior=``, puts ``prior`` on the mean response at the predictors' means.

    In a dict given as ``prior=``, it puts ``prior`` on a term's overall effect: in ``x * z``, the
    slope of x over all the rows, not where z is 0. Around a prior on correlated random effects or
    on a noise formula's parameters, it likewise puts that at the predictors' means.

    >>> bl.AtMeans(bl.StudentT(3, 8, 10)).loc
    8.0
    """

    prior: Any

    @property
    def loc(self) -> Any:
        """The location of ``prior``."""
        return self.prior.loc

    @property
    def scale(self) -> Any:
        """The scale of ``prior``."""
        return self.prior.scale
