"""Encode and decode one prior."""

from typing import Any

import numpy as np

from bayeslin import _priors
from bayeslin._likelihoods import LIKELIHOODS
from bayeslin._priors import Foreign, Prior, StudentT, as_coefficient_prior, as_scale_prior
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take

# Spelled out, so that a change to a class cannot change the format unnoticed.
_FAMILIES = {
    "AtMeans": ("prior",),
    "Beta": ("a", "b"),
    "Exponential": ("rate",),
    "Flat": (),
    "HalfCauchy": ("scale",),
    "HalfNormal": ("scale",),
    "HalfStudentT": ("df", "scale"),
    "Horseshoe": ("expected_nonzero",),
    "InverseGammaOnVariance": ("concentration", "rate"),
    "Jeffreys": (),
    "LKJ": ("concentration",),
    "Laplace": ("loc", "scale"),
    "LogNormal": ("loc", "scale"),
    "MultivariateNormal": ("loc", "covariance_matrix"),
    "Normal": ("loc", "scale"),
    "Ridge": ("penalty", "loc"),
    "StudentT": ("df", "loc", "scale"),
}


def encode(prior: Any, pack: Packer) -> Any:
    """Return a prior, a known number, a likelihood's name or None as data."""
    if isinstance(prior, Foreign):
        from bayeslin._storage import foreign

        return {"family": "NumPyro", "distribution": foreign.encode(prior.distribution, pack)}
    if not isinstance(prior, Prior):
        return prior if isinstance(prior, str | None) else pack(prior)
    family = type(prior).__name__
    if family not in _FAMILIES or type(prior) is not getattr(_priors, family):
        raise ValueError(
            f"The prior `{family}` is a class of your own, and a file holds no code. Use one of "
            "bayeslin's priors, or a NumPyro distribution."
        )
    return {"family": family} | {
        key: encode(getattr(prior, key), pack) for key in _FAMILIES[family]
    }


def decode(record: Any, key: str, unpack: Unpacker, depth: int = 0) -> Any:
    saved = take(record, key, dict, list, int, float, str, None)
    if saved is None or (key == "likelihood" and isinstance(saved, str)):
        return saved
    if not isinstance(saved, dict) or "variable" in saved:
        values = unpack(record, key)
        return values if values.ndim else float(values)
    family = take(saved, "family", str)
    if family == "NumPyro":
        from bayeslin._storage import foreign

        return Foreign(foreign.decode(take(saved, "distribution", dict), unpack))
    require(family in _FAMILIES and depth < 3, f"`{key}` is no known prior")
    given = {name: decode(saved, name, unpack, depth + 1) for name in _FAMILIES[family]}
    return getattr(_priors, family)(**given)


# Those below give an option as the fit reads it, and refuse what has no place there. A NumPyro
# distribution becomes our equivalent, if any, so loading it needs no JAX.


def on_coefficients(prior: Any) -> Any:
    if isinstance(prior, _priors.AtMeans):
        return _priors.AtMeans(as_coefficient_prior(prior.prior, "`intercept_prior`"))
    return None if prior is None else as_coefficient_prior(prior, "`prior`")


def on_scale(prior: Any) -> Any:
    if isinstance(prior, _priors.AtMeans):
        return _priors.AtMeans(on_scale(prior.prior))
    return None if prior is None else as_scale_prior(prior, "a scale's prior")


def on_sigma(prior: Any) -> Any:
    if prior is None or isinstance(prior, Prior) or hasattr(prior, "log_prob"):
        return on_scale(prior)
    require(not np.ndim(prior) and prior > 0, "a known sigma is not one positive number")
    return float(prior)


def on_correlations(prior: Any) -> Any:
    if isinstance(prior, _priors.AtMeans):
        return _priors.AtMeans(on_correlations(prior.prior))
    require(isinstance(prior, _priors.LKJ | None), "a prior on correlations is not LKJ")
    return prior


def on_either(prior: Any) -> Any:
    """A noise formula has priors on coefficients, and on its smooths' sds."""
    if prior is None or isinstance(prior, Prior):
        return prior
    found = on_coefficients(prior)
    return on_scale(prior) if isinstance(found, Foreign) else found


def on_noise(likelihood: Any) -> Any:
    if not isinstance(likelihood, StudentT):
        require(likelihood in (None, *LIKELIHOODS), "the likelihood is unknown")
        return likelihood
    return StudentT(on_sigma(likelihood.df))
