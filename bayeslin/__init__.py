"""Bayesian linear and basis-function regression: closed form, MAP and NUTS."""

import importlib as _importlib
import typing as _typing

from bayeslin._fit import Fit, fit, load
from bayeslin._fit.comparison import compare
from bayeslin._priors import (
    LKJ,
    AtMeans,
    Beta,
    Exponential,
    Flat,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    InverseGammaOnVariance,
    Jeffreys,
    Laplace,
    LogNormal,
    MultivariateNormal,
    Normal,
    Ridge,
    StudentT,
)
from bayeslin._warnings import (
    BayeslinWarning,
    ConvergenceWarning,
    DataWarning,
    ExtrapolationWarning,
)

if _typing.TYPE_CHECKING:
    from bayeslin import basics, datasets, models, plot
    from bayeslin._classic.descent import gradient_descent
    from bayeslin._classic.local import local, neighbors
    from bayeslin._classic.ridge_path import ridge_path
    from bayeslin._io.files import read_table

__version__ = "0.1.0"

__all__ = [
    "LKJ",
    "AtMeans",
    "BayeslinWarning",
    "Beta",
    "ConvergenceWarning",
    "DataWarning",
    "Exponential",
    "ExtrapolationWarning",
    "Fit",
    "Flat",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "InverseGammaOnVariance",
    "Jeffreys",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Ridge",
    "StudentT",
    "basics",
    "compare",
    "datasets",
    "fit",
    "gradient_descent",
    "load",
    "local",
    "models",
    "neighbors",
    "plot",
    "read_table",
    "ridge_path",
]

# Imported on first use, since several bring in JAX or Matplotlib.
_MODULES = ("basics", "datasets", "models", "plot")
_FUNCTIONS = {
    "gradient_descent": "_classic.descent",
    "local": "_classic.local",
    "neighbors": "_classic.local",
    "read_table": "_io.files",
    "ridge_path": "_classic.ridge_path",
}


def __getattr__(name: str) -> _typing.Any:
    if name in _MODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _FUNCTIONS:
        return getattr(_importlib.import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
