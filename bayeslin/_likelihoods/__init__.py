"""The likelihoods, one to a file. A new one is registered in `LIKELIHOODS`."""

from bayeslin._likelihoods.base import Likelihood, Values
from bayeslin._likelihoods.beta import Beta
from bayeslin._likelihoods.binomial import Binomial
from bayeslin._likelihoods.gamma import Gamma
from bayeslin._likelihoods.gaussian import CensoredGaussian, Gaussian
from bayeslin._likelihoods.lognormal import Lognormal
from bayeslin._likelihoods.negative_binomial import NegativeBinomial
from bayeslin._likelihoods.ordinal import Ordinal
from bayeslin._likelihoods.poisson import Poisson
from bayeslin._likelihoods.student import Student
from bayeslin._likelihoods.weibull import Weibull
from bayeslin._likelihoods.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

__all__ = ["LIKELIHOODS", "CensoredGaussian", "Gaussian", "Likelihood", "Student", "Values"]

LIKELIHOODS: dict[str, type[Likelihood]] = {
    each.name: each
    for each in (
        Gaussian,
        Binomial,
        Poisson,
        NegativeBinomial,
        Gamma,
        Beta,
        Ordinal,
        Weibull,
        Lognormal,
        ZeroInflatedPoisson,
        ZeroInflatedNegativeBinomial,
    )
}
