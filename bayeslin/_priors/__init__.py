"""Prior distributions, as immutable values."""

from bayeslin._priors.base import Prior, ScalePrior
from bayeslin._priors.coefficient import (
    AtMeans,
    Horseshoe,
    Laplace,
    MultivariateNormal,
    Normal,
    Ridge,
    StudentT,
)
from bayeslin._priors.correlation import LKJ, Correlated
from bayeslin._priors.directional import Directional
from bayeslin._priors.foreign import Foreign, as_coefficient_prior, as_scale_prior
from bayeslin._priors.likelihood import Beta, LogNormal
from bayeslin._priors.scale import (
    Exponential,
    Flat,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGammaOnVariance,
    Jeffreys,
)

__all__ = [
    "LKJ",
    "AtMeans",
    "Beta",
    "Correlated",
    "Directional",
    "Exponential",
    "Flat",
    "Foreign",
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
    "Prior",
    "Ridge",
    "ScalePrior",
    "StudentT",
    "as_coefficient_prior",
    "as_scale_prior",
]
