"""Encode and decode a NumPyro distribution. Only the classes listed here are ever built."""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from bayeslin._jax import float64
from bayeslin._priors import Foreign
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_list

# Each class with its arguments, which it keeps under the same names.
_DISTRIBUTIONS = {
    "AsymmetricLaplace": "loc scale asymmetry",
    "AsymmetricLaplaceQuantile": "loc scale quantile",
    "Beta": "concentration1 concentration0",
    "BetaProportion": "mean concentration",
    "CategoricalLogits": "logits",
    "CategoricalProbs": "probs",
    "Cauchy": "loc scale",
    "Chi2": "df",
    "Dagum": "concentration sharpness scale",
    "DoublyTruncatedPowerLaw": "alpha low high",
    "ExpandedDistribution": "base_dist batch_shape",
    "Exponential": "rate",
    "FoldedDistribution": "base_dist",
    "Gamma": "concentration rate",
    "Gompertz": "concentration rate",
    "Gumbel": "loc scale",
    "HalfCauchy": "scale",
    "HalfNormal": "scale",
    "ImproperUniform": "support batch_shape event_shape",
    "InverseGamma": "concentration rate",
    "Kumaraswamy": "concentration1 concentration0",
    "Laplace": "loc scale",
    "LeftTruncatedDistribution": "base_dist low",
    "Levy": "loc scale",
    "LogNormal": "loc scale",
    "LogUniform": "low high",
    "Logistic": "loc scale",
    "LowerTruncatedPowerLaw": "alpha low",
    "MixtureGeneral": "mixing_distribution component_distributions support",
    "MixtureSameFamily": "mixing_distribution component_distribution",
    "Normal": "loc scale",
    "Pareto": "scale alpha",
    "RightTruncatedDistribution": "base_dist high",
    "SoftLaplace": "loc scale",
    "StudentT": "df loc scale",
    "TransformedDistribution": "base_distribution transforms",
    "TwoSidedTruncatedDistribution": "base_dist low high",
    "Uniform": "low high",
    "Weibull": "scale concentration",
}
_TRANSFORMS = {
    "AffineTransform": "loc scale domain",
    "ExpTransform": "domain",
    "PowerTransform": "exponent",
    "SigmoidTransform": "",
    "SoftplusTransform": "",
}
_CLASSES = {
    name: (getattr(module, name, None), arguments.split())
    for module, table in ((dist, _DISTRIBUTIONS), (transforms, _TRANSFORMS))
    for name, arguments in table.items()
}
_KEPT_AS = {"base_distribution": "base_dist"}
_LISTS = ("component_distributions", "transforms")
_SUPPORTS = ("support", "domain")
_PARTS = ("base_dist", "base_distribution", "mixing_distribution", "component_distribution")
_DEEPEST, _LARGEST = 8, 1 << 20  # bound the recursion and memory that a file can demand
_ADVICE = "Use a family listed in the manual's page on the file format, or a bayeslin prior."


def encode(distribution: Any, pack: Packer) -> dict[str, Any]:
    """Return the distribution as data, once that is seen to give the same density back."""
    with float64():
        saved = _encode(distribution, pack)
        rebuilt = decode(saved, Unpacker(lambda path, _: pack.variables[path.split("/")[1]]))
        if not _same(distribution, rebuilt):
            raise ValueError(
                f"The NumPyro prior `{saved['class']}` has another density when rebuilt from its "
                f"parameters. {_ADVICE}"
            )
    return saved


def decode(saved: Any, unpack: Unpacker) -> Any:
    with float64():  # or some families round their parameters to single precision
        distribution = _decode(saved, unpack, 0)
        require(isinstance(distribution, dist.Distribution), "a prior is not a distribution")
        require(len(distribution.shape()) <= 1, "a prior has too many dimensions")
        _ = Foreign(distribution).bounds  # refuses what is not continuous
        jax.eval_shape(distribution.log_prob, np.zeros(distribution.shape()))
    return distribution


def _encode(part: Any, pack: Packer) -> dict[str, Any]:
    name = type(part).__name__
    if name not in _CLASSES or type(part) is not _CLASSES[name][0]:
        raise ValueError(f"A prior uses `{name}`, which cannot be stored as data. {_ADVICE}")
    saved: dict[str, Any] = {"class": name}
    for key in _CLASSES[name][1]:
        value = getattr(part, _KEPT_AS.get(key, key))
        if key in _PARTS:
            saved[key] = _encode(value, pack)
        elif key in _LISTS:
            saved[key] = [_encode(each, pack) for each in value]
        elif key in _SUPPORTS:
            value = getattr(value, "base_constraint", value)
            ends = {end: getattr(value, f"{end}_bound", None) for end in ("lower", "upper")}
            saved[key] = {end: None if at is None else pack(at) for end, at in ends.items()}
        else:
            saved[key] = list(value) if key.endswith("_shape") else pack(value)
    return saved


def _decode(saved: Any, unpack: Unpacker, depth: int) -> Any:
    name = take(saved, "class", str)
    require(name in _CLASSES and depth < _DEEPEST, "a prior is of no known NumPyro family")
    build, keys = _CLASSES[name]
    given: dict[str, Any] = {}
    for key in keys:
        if key in _PARTS:
            given[key] = _decode(take(saved, key, dict), unpack, depth + 1)
        elif key in _LISTS:
            given[key] = [_decode(each, unpack, depth + 1) for each in take(saved, key, list)]
        elif key in _SUPPORTS:
            given[key] = _support(take(saved, key, dict), unpack)
        elif key.endswith("_shape"):
            given[key] = tuple(take_list(saved, key, int))
        else:
            given[key] = _number(saved, key, unpack)
    # Constructors broadcast their arguments, which must not turn two long vectors into a matrix.
    shapes = [v if isinstance(v, tuple) else _shape(v) for v in given.values()]
    require(np.prod(np.broadcast_shapes(*shapes), dtype=float) <= _LARGEST, "a prior is too large")
    return build(**given)  # type: ignore[misc]


def _shape(value: Any) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray) else getattr(value, "batch_shape", ())


def _number(saved: Any, key: str, unpack: Unpacker) -> Any:
    values = unpack(saved, key, finite=False)
    return values if values.ndim else float(values)


def _support(saved: Any, unpack: Unpacker) -> Any:
    lower, upper = (
        None if saved.get(end) is None else _number(saved, end, unpack)
        for end in ("lower", "upper")
    )
    if upper is None:
        if lower is None:
            return constraints.real
        # NumPyro tells this one from `greater_than(0)` by identity.
        return constraints.greater_than(lower) if np.any(lower) else constraints.positive
    return constraints.less_than(upper) if lower is None else constraints.interval(lower, upper)


def _same(one: Any, other: Any) -> bool:
    if one.shape() != other.shape():
        return False
    ends = zip(Foreign(one).bounds, Foreign(other).bounds, strict=True)
    points = transforms.biject_to(one.support)(np.array([[-6.0], [-1.3], [0.2], [0.9], [5.0]]))
    # The original may have worked its constants out in single precision.
    return all(np.allclose(a, b, rtol=1e-6, atol=0) for a, b in ends) and np.allclose(
        one.log_prob(points), other.log_prob(points), rtol=1e-4, atol=1e-4, equal_nan=True
    )
